"""How often the verdict alone says `edge` of a portfolio that has none.

    python benchmarks/portfolio_calibration.py [--panels 500] [--seed 0] [--staggered]

Each panel shares a rising factor, and has late listings, delistings, missing days, twins and closes at different
hours of one date. Nothing is trained: causal but blind policies are forced to trade it at no cost, so that only the
verdict stands between luck and `edge`. With --staggered, the instruments' stamps differ by hours too.
"""

import argparse
import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
from planted import FEES_ONLY

from foxhunt.data.pool import Pool
from foxhunt.data.series import HOUR
from foxhunt.data.synthetic.panel import PanelMarket
from foxhunt.evidence.baselines import crossing
from foxhunt.evidence.findings import Findings
from foxhunt.evidence.record import TrackRecord
from foxhunt.evidence.settings import EvidenceSettings
from foxhunt.evidence.verdict import judge
from foxhunt.market.portfolio import Portfolio, PortfolioBacktest
from foxhunt.market.resolve import resolve_portfolio
from foxhunt.market.settings import MarketSettings, RiskSettings

FOLDS, INSTRUMENTS, DAYS = 3, 20, 2500
WEEKDAYS = 365.25 * 5 / 7


def smooth(table, rows):
    """Each column's exponential average, scaled to keep the variance of white noise."""
    return table.fillna(0).ewm(alpha=1 / rows, adjust=False).mean() * np.sqrt(2 * rows - 1)


def chance(moves, rng, rows):
    return smooth(pd.DataFrame(rng.standard_normal(moves.shape)), rows)


def ranks(moves, rows):
    """From -1 to 1, among the instruments that have a row."""
    rank = smooth(moves, rows).where(moves.notna()).rank(axis=1)
    return rank.sub(rank.mean(axis=1), axis=0).div(rank.max(axis=1) / 2, axis=0)


def others(moves):
    return moves.fillna(0).rsub(moves.sum(axis=1), axis=0)


POLICIES = {
    "passive": lambda moves, rng: moves.notna() * 1.0,
    "long-biased": lambda moves, rng: 0.6 + 0.4 * chance(moves, rng, 20),
    "slow random": lambda moves, rng: chance(moves, rng, 250) / 2,
    "trend": lambda moves, rng: np.sign(smooth(moves, rng.choice([10, 60, 250]))),
    "buys dips": lambda moves, rng: (0.5 - smooth(moves, rng.choice([10, 60, 250]))).clip(lower=0),
    "buys winners": lambda moves, rng: ranks(moves, rng.choice([20, 250])),
    "buys losers": lambda moves, rng: -ranks(moves, rng.choice([1, 20, 250])),
    "follows the others": lambda moves, rng: np.sign(others(moves)),
    "concentrated": lambda moves, rng: (chance(moves, rng, 250).rank(axis=1) <= 3) * 1.0,
    "times the market": lambda moves, rng: (smooth(others(moves), rng.choice([20, 250])) > 0) * 1.0,
}
"""From a table of moves in volatilities, by moment and instrument, to one of exposures."""


def volatility_of(series):
    return pd.Series(series.price).diff().pow(2).ewm(span=60, min_periods=20).mean().pow(0.5).fillna(0).to_numpy()


def verdict_of(panel, policy, rng):
    pool = Pool(panel)
    resolved, _ = resolve_portfolio(MarketSettings(fee_bps=0, **FEES_ONLY), RiskSettings(), pool, len(pool.time))
    # One pace for all panels lets them share a compilation.
    sizing = resolved.rules.sizing._replace(rows_per_year=WEEKDAYS)
    portfolio = Portfolio(pool, resolved.rules._replace(sizing=sizing), resolved.instruments)
    volatility, moves = pool.joined(volatility_of), np.full((len(pool.time), INSTRUMENTS), np.nan)
    change = pool.joined(lambda series: np.diff(series.price, prepend=np.nan))
    moves[pool.moment, pool.instrument] = change / np.where(volatility > 0, volatility, np.nan)
    exposure = policy(pd.DataFrame(moves), rng).fillna(0).to_numpy()[pool.moment, pool.instrument]
    edges = np.linspace(0, len(pool.time), FOLDS + 1).astype(int)
    backtests = [PortfolioBacktest(portfolio, range(*ends), volatility) for ends in itertools.pairwise(edges)]
    traded = [(backtest, crossing(backtest, exposure[backtest.decision_rows])) for backtest in backtests]
    settings = EvidenceSettings()
    found = Findings(settings, TrackRecord(traded), (), 1, rng)
    return {
        "panels": 1,
        "edge": judge(settings, found)["verdict"] == "edge",
        "plain t > 1.96": found.record.net.sum() > 1.96 * np.linalg.norm(found.record.net),
        "timing t": found.timing.t,
    }


def without_edge(count, seed, staggered):
    for number, policy in zip(range(count), itertools.cycle(POLICIES), strict=False):
        rng = np.random.default_rng([seed, number])
        own_seed = int(rng.integers(2**32))
        panel = PanelMarket(instruments=INSTRUMENTS, rows=DAYS, edge="none", ragged=True, seed=own_seed).panel()
        if staggered:
            series = (replace(one, time=one.time + 8 * HOUR * rng.integers(3)) for one in panel.series)
            panel = replace(panel, series=tuple(series))
        yield {"policy": policy} | verdict_of(panel, POLICIES[policy], rng)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--panels", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--staggered", action="store_true")
    arguments = parser.parse_args()
    table = pd.DataFrame(without_edge(arguments.panels, arguments.seed, arguments.staggered))
    by_policy = table.groupby("policy", sort=False)
    timing = by_policy["timing t"].agg(["mean", "std"]).add_prefix("timing t, ").round(2)
    print(by_policy[["panels", "edge", "plain t > 1.96"]].sum().join(timing).to_string(), end="\n\n")
    print(f"edge: {table.edge.sum()} of {len(table)}; a plain t-test: {table['plain t > 1.96'].sum()}")


if __name__ == "__main__":
    main()
