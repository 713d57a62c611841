"""Is the diagnosis right, and are the right inputs named? Simulated markets whose cause is known.

    python benchmarks/diagnosis.py causes [--by run|model] [--paths N] [--workers N]
    python benchmarks/diagnosis.py inputs [--paths N] [--workers N]
    python benchmarks/diagnosis.py cost

`causes` has 10 markets for each of these. A verdict of `edge` has no diagnosis, and counts as wrong.

no signal        A martingale of hourly bars, with a fee or none, and with 1.4 years of test.
too little data  The same rows five minutes apart, so six weeks of test; half have an edge with a Sharpe ratio of 1.
costs            An edge, in past prices or in one of four columns, at a fee that no trade of it can repay.
faded            An edge that ends between 35% and 62% of the way through the rows. The test begins at 60%.
trader           An edge that pays, and a trader that is kept from learning it.
bad data         A martingale that is smoothed, turned into Heikin-Ashi bars, has bad prints, or has a leaking column.

`--by run` trains foxhunt's own models, and `--by model` judges a ridge regression in their place.
`inputs` weighs the inputs as a run does: of 21 useless columns, or of one useful column among 20 useless ones.
`cost` is the time that the diagnosis adds to a job of 100,000 bars.
"""

import argparse
import cProfile
import pstats
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import spoilers
from planted import FEES_ONLY, FIRST_SEED, in_workers
from scipy.signal import lfilter

import foxhunt
from foxhunt.config import configure
from foxhunt.evidence.gross import GrossReturns
from foxhunt.evidence.inputs import measure_inputs, rank_inputs
from foxhunt.workflows.job import plan

ROWS = 30_000
CAUSES = ("no signal", "too little data", "costs", "faded", "trader", "bad data")
COLUMNS = ["a", "b", "c", "d"]
UNLEARNED = {"trader": {"relevance": 1e6, "forecasts": False}}
QUICK = {"evidence": {"bootstrap_draws": 200, "random_draws": 0}}
DIAGNOSING = ("measure_inputs", "rank_inputs", "measure_signals", "profit_by", "diagnose", "after_costs")


class Ridge:
    """With `blind`, it expects no move whatever it sees."""

    def __init__(self, blind=False):
        self.blind = blind

    def fit(self, x, y):
        self.weights = np.linalg.solve(x.T @ x + len(x) * np.eye(x.shape[1]), x.T @ y) * (not self.blind)

    def predict(self, x):
        return x @ self.weights


def slow(rng, memory, rows=ROWS):
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.standard_normal(rows))


def market(cause, seed):
    """The bars, and their fee in basis points."""
    rng, variant = np.random.default_rng([CAUSES.index(cause), seed]), seed % 10
    clock = "5min" if cause == "too little data" else "hourly"
    columns = {name: slow(rng, 0.8 if cause == "costs" else 0.95) for name in COLUMNS}
    known = np.append(0, columns[rng.choice(COLUMNS)][:-1])
    drift, fee = np.zeros(ROWS), 1.0
    if cause == "no signal":
        fee = float(variant % 3)
    elif cause == "too little data":
        drift = known * (variant % 2) / np.sqrt(365 * 288)
    elif cause == "costs":
        drift, fee = 0.1 * known if variant % 2 else 0.2 * slow(rng, 0.9), rng.uniform(25, 50)
    elif cause == "faded":
        drift = 0.15 * known * (np.arange(ROWS) < ROWS * np.interp(variant, [0, 9], [0.35, 0.62]))
    elif cause == "trader":
        drift = 0.1 * known
    bars = spoilers.walk(rng, ROWS, clock, lambda time, noise: drift).assign(**columns)
    if cause == "bad data":
        bars, fee = spoilt(bars, rng, variant % 4), 0.2
    return bars.drop(columns="mean"), fee


def spoilt(bars, rng, how):
    if how == 0:
        return spoilers.heikin_ashi(bars, rng, 6)
    if how == 1:
        return spoilers.exponential_closes(bars, rng, 0.6).assign(**bars[[*COLUMNS, "mean"]])
    if how == 2:
        return spoilers.with_closes(
            bars, bars.close * (1 + 15 * spoilers.usual(bars) * spoilers.runs(bars, rng, 0.01, 1))
        )
    return bars.assign(d=bars.close.pct_change(3).shift(-3).fillna(0))


def summary_of(cause, seed, by="run", device="cpu"):
    bars, fee = market(cause, seed)
    with tempfile.TemporaryDirectory() as folder:
        options = {
            "out": Path(folder, "run"),
            "features": COLUMNS,
            "fee_bps": fee,
            **FEES_ONLY,
            "preset": "quick",
        }
        if by == "model":
            return foxhunt.judge(bars, model=Ridge(blind=cause == "trader"), config=QUICK, **options).summary
        return foxhunt.run(bars, config=UNLEARNED if cause == "trader" else {}, device=device, **options).summary


def trial(cause, seed, by="run", device="cpu"):
    summary = summary_of(cause, seed, by, device)
    return {
        "cause": cause,
        "seed": seed,
        "diagnosis": summary["diagnosis"] or "edge",
        "trades": summary["trades"],
        "signal_t": summary["signal"]["sources"][0]["t_statistic"],
        "fall_t": max(fall["t_of_fall"] for fall in summary["signal"]["falls"]),
    }


def inputs(strength, seed, rows=12_000):
    """The columns remember from one row to hundreds. One of them, times `strength`, is the next move's drift."""
    rng = np.random.default_rng([round(1000 * strength), seed])
    columns = {f"c{number}": slow(rng, 1 - 10 ** rng.uniform(-2.5, 0), rows) for number in range(21)}
    useful = rng.choice(list(columns))
    bars = spoilers.walk(rng, rows, "hourly", lambda time, noise: strength * np.append(0, columns[useful][:-1]))
    job = plan(foxhunt.load(bars.assign(**columns), features=list(columns)), configure(preset="quick"), trades=False)
    seen, weighed = job.market.observed, []
    for fold in job.folds:
        parts = (range(fold.validation.stop), fold.test)
        before, test = (
            GrossReturns(job.market.backtest(part, job.market.portfolio.sizer(fold.test.start))) for part in parts
        )
        weighed.append(measure_inputs(before, test, seen, job.market.features.families, job.config.forecaster.horizons))
    ranked = rank_inputs(job.config.evidence, weighed)["ranked"]
    return {
        "strength": strength,
        "first": ranked[0]["name"] == useful,
        "named": any(entry["named"] for entry in ranked if entry["name"] == useful),
        "any named": any(entry["named"] for entry in ranked),
        "a useless column named": any(e["named"] and e["users"] and e["name"] != useful for e in ranked),
    }


def cost(rows=100_000):
    profile, bars = cProfile.Profile(time.process_time), foxhunt.simulate(rows=rows)
    with tempfile.TemporaryDirectory() as folder:
        profile.runcall(foxhunt.judge, bars, Path(folder, "run"), model=Ridge())
    spent = pstats.Stats(profile).get_stats_profile().func_profiles
    return {name: spent[name].cumtime for name in DIAGNOSING}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("name", choices=["causes", "inputs", "cost"])
    parser.add_argument("--by", choices=["run", "model"], default="run")
    parser.add_argument("--paths", type=int, help="markets of each kind: by default 10 for causes, and 250 for inputs")
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--workers", type=int, default=1)
    given = parser.parse_args()
    seeds = range(given.first_seed, given.first_seed + (given.paths or (10 if given.name == "causes" else 250)))
    if given.name == "causes":
        work = [(cause, seed, given.by, given.device) for seed in seeds for cause in CAUSES]
        table = in_workers(trial, work, given.workers)
        print(pd.crosstab(table.cause, table.diagnosis).to_string())
        print(f"Right on {(table.cause == table.diagnosis).sum()} of {len(table)}.")
    elif given.name == "inputs":
        work = [(0.0, seed) for seed in seeds]
        work += [(strength, seed) for strength in (0.05, 0.07, 0.1) for seed in seeds[: len(seeds) // 5]]
        groups = in_workers(inputs, work, given.workers).groupby("strength")
        print(groups.sum().assign(markets=groups.size()).to_string())
    else:
        seconds = cost()
        print(seconds, f"\n{sum(seconds.values()):.2f} CPU seconds in all.")
