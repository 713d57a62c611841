"""How often the verdict alone says `edge` where there is none.

    python benchmarks/calibration.py [--markets 1000] [--seed 0] [--power]

Each market is a martingale, with or without a constant drift. Nothing is trained: simple policies are forced to trade
it at no cost, so that only the verdict stands between luck and `edge`. Several of them fool a plain t-test.
With --power, the markets have a planted edge instead, and the policy is the simulator's best strategy.
"""

import argparse
import itertools

import numpy as np
import pandas as pd
from planted import FEES_ONLY
from scipy.signal import lfilter

from foxhunt.data.series import MINUTE, Bars, Series, Source
from foxhunt.data.synthetic.bars import BarMarket
from foxhunt.evidence.findings import Findings
from foxhunt.evidence.record import TrackRecord
from foxhunt.evidence.settings import EvidenceSettings
from foxhunt.evidence.verdict import judge
from foxhunt.market.backtest import Backtest
from foxhunt.market.resolve import resolve_rules
from foxhunt.market.settings import MarketSettings, RiskSettings
from foxhunt.market.venue import Venue

FOLDS = 3


def smooth(values, rows):
    """An exponential average, scaled to keep the variance of white noise."""
    pole = 1 - 1 / rows
    return lfilter([np.sqrt(1 - pole**2)], [1, -pole], values)


def noise(kind, rows, rng):
    """Moves of mean 0 and variance about 1, whatever came before."""
    if kind == "fat tails":
        return rng.standard_t(3, rows) / np.sqrt(3)
    if kind == "clustered":
        return rng.standard_normal(rows) * np.exp(0.7 * smooth(rng.standard_normal(rows), 200) - 0.49)
    if kind == "crashes":
        return 0.5 * rng.standard_normal(rows) - 19 * ((rng.random(rows) < 0.002) - 0.002)
    return rng.standard_normal(rows)


def take_profit(moves, rng):
    """Hold a random side until it is a little ahead, however long that takes: nearly every trade wins."""
    target, side, gain = np.empty(len(moves)), 1.0, 0.0
    for row, move in enumerate(moves):
        gain += side * move
        if gain > 2:
            side, gain = rng.choice([-1.0, 1.0]), 0.0
        target[row] = side
    return target


POLICIES = {
    "random": lambda moves, rng: np.clip(np.round(2 * smooth(rng.standard_normal(len(moves)), 10)) / 2, -1, 1),
    "trend": lambda moves, rng: np.sign(smooth(moves, rng.choice([5, 30, 200]))),
    "mostly long": lambda moves, rng: np.where(smooth(moves, 20) > -1, 1.0, 0.0),
    "buys dips": lambda moves, rng: np.clip(np.round(1 - 2 * smooth(moves, rng.choice([50, 200]))) / 2, 0, 1),
    "rare trades": lambda moves, rng: -np.sign(smooth(moves, 5)) * (np.abs(smooth(moves, 5)) > 2.2),
    "takes profit": take_profit,
}
NOISES = ("normal", "fat tails", "clustered", "crashes")


def market_of(moves):
    close = 10_000 + np.cumsum(moves)
    open_ = np.append(10_000.0, close[:-1])
    bars = Bars(open_, np.maximum(open_, close), np.minimum(open_, close))
    return Series(np.arange(len(close)) * 5 * MINUTE, close, Source("simulated", len(close)), "UTC", bars)


def verdict_of(series, target, rng):
    rules, _ = resolve_rules(MarketSettings(fee_bps=0, **FEES_ONLY), RiskSettings(), series, len(series))
    venue, edges = Venue(series, rules), np.linspace(0, len(series), FOLDS + 1).astype(int)
    backtests = [Backtest(venue, range(a, b), rules.lot(series.price[a])) for a, b in itertools.pairwise(edges)]
    traded = [(backtest, backtest.follow(target[backtest.rows.start : backtest.rows.stop])) for backtest in backtests]
    settings = EvidenceSettings()
    found = Findings(settings, TrackRecord(traded), (10, 30, 100), 1, rng)
    return {
        "markets": 1,
        "edge": judge(settings, found)["verdict"] == "edge",
        "plain t > 1.96": found.record.net.sum() > 1.96 * np.linalg.norm(found.record.net),
        "t": found.profit.t,
    }


def without_edge(count, seed):
    kinds = itertools.cycle(itertools.product(NOISES, POLICIES, (False, True)))
    for number, (kind, policy, drifts) in zip(range(count), kinds, strict=False):
        rng = np.random.default_rng([seed, number])
        rows = int(rng.choice([3_000, 6_000, 12_000]))
        # Buy and hold has a t-statistic of 2 to 8 on a market that drifts.
        moves = noise(kind, rows, rng) + drifts * rng.uniform(2, 8) / np.sqrt(rows)
        labels = {"noise": kind, "policy": policy, "drift": "constant" if drifts else "none"}
        yield labels | verdict_of(market_of(moves), POLICIES[policy](moves, rng), rng)


def with_edge(count, seed):
    for number in range(count):
        rng = np.random.default_rng([seed, number])
        edge, rows = ("momentum", "reversion")[number % 2], int(rng.choice([3_000, 6_000, 12_000]))
        market = BarMarket(rows=rows, edge=edge, strength=rng.uniform(0.002, 0.02), seed=int(rng.integers(2**32)))
        series = market.series()
        yield {"planted": edge} | verdict_of(series, market.best_strategy(series, 0.0).target, rng)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--markets", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--power", action="store_true")
    arguments = parser.parse_args()
    table = pd.DataFrame((with_edge if arguments.power else without_edge)(arguments.markets, arguments.seed))
    table["t-statistic"] = pd.cut(table.t, [-np.inf, 2, 3, 4, 6, np.inf])
    for by in ("planted", "t-statistic") if arguments.power else ("drift", "noise", "policy"):
        print(table.groupby(by)[["markets", "edge", "plain t > 1.96"]].sum(), end="\n\n")
    print(f"edge: {table.edge.sum()} of {len(table)}; a plain t-test: {table['plain t > 1.96'].sum()}")


if __name__ == "__main__":
    main()
