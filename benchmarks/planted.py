"""Whole runs on simulated markets, where the right answer is known.

    python benchmarks/planted.py edge|noise|verdicts|ablation [--preset P] [--paths N] [--workers N] [--device D]

edge      The committee's share of the best causal strategy's net profit, on weak momentum and mean reversion, with
          the volatility and the fee scaled together. The fee is set to take a third of that strategy's gross.
noise     Trades per 1,000 bars on martingales with fees.
verdicts  How often a run says `edge`: on 40 markets without one, with the trader unrestrained and trading for free,
          and on 24 with an edge whose best strategy has a t-statistic of about 7 in the test period.
ablation  The share of the best strategy's profit with each of the trader's mechanisms switched off in turn.

A share is of the profit made. An expected share scores both sides' orders by the best forecast of each bar instead of
by its outcome, which takes the luck of the test period out; the ablation uses that.
"""

import argparse
import multiprocessing
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import optimize, stats
from scipy.signal import lfilter

import foxhunt
from foxhunt.data.synthetic.bars import BarMarket
from foxhunt.report.distribution import outcomes

FIRST_SEED = 1000
"""Settings are chosen on markets with lower seeds."""
FEES_ONLY = {"slippage_bps": 0, "impact": 0, "borrow_rate": 0, "financing_rate": 0}
"""Any other cost would hide a false edge, and the simulators' best strategies know of none."""
EDGES = {"momentum": {"persistence": 0.98}, "reversion": {"persistence": 0.9}}
SWITCHES = {
    "nothing": {},
    "hindsight": {"hindsight_fraction": 0},
    "priorities": {"priority": 0},
    "auxiliary head": {"auxiliary": 0},
    "ensemble": {"heads": 1},
    "spectral norm": {"spectral_norm": "off"},
    "forecasts": {"forecasts": False},
    "relevance": {"relevance": 0},
    "mixed precision": {},
}


def run(data, options, **more):
    with tempfile.TemporaryDirectory() as folder:
        done = foxhunt.run(data, Path(folder) / "run", **FEES_ONLY, **options, **more)
        return done.summary, done.decisions


def profit(target, price, fee):
    """Gross and net by row, for a lot worth 1 at the first row. On these markets a bar opens at the last close."""
    gross = target[:-1] * np.diff(price) / price[0]
    return gross, gross - fee * np.abs(np.diff(target, prepend=0) * price)[:-1] / price[0]


def third_of_gross(market):
    """The fee that takes a third of the best strategy's gross, found on another path."""
    other = market.model_copy(update={"seed": 1, "rows": 400_000, "volatility": 1e-5})
    series = other.series()

    def excess(cost):
        gross, net = profit(other.best_strategy(series, cost * 1e-5).target, series.price, cost * 1e-5)
        return 1 - net.sum() / gross.sum() - 1 / 3

    return optimize.brentq(excess, 0.01, 2, xtol=0.01) * market.volatility


def against_best(market, fee, options, **more):
    series = market.series()
    summary, decisions = run(series, options, fee_bps=fee * 1e4, **more)
    best = market.best_strategy(series, fee)
    folds = [fold.row.to_numpy() for _, fold in decisions.groupby("fold")]
    gross, net = np.hstack([profit(best.target[rows], series.price[rows], fee) for rows in folds])
    rows = decisions.row.to_numpy()
    expected = [t @ best.drift[rows] - fee * np.abs(np.diff(t)).sum() for t in (decisions.target, best.target[rows])]
    return {
        "expected_share": expected[0] / expected[1],
        "net": summary["net_return"],
        "best": net.sum(),
        "share": summary["net_return"] / net.sum(),
        "fee_share": 1 - net.sum() / gross.sum(),
        "predictable": best.predictable,
        "best_t": net.mean() / net.std() * len(net) ** 0.5,
        "verdict": summary["verdict"],
    }


def edge(options, kind, volatility, seed):
    market = BarMarket(rows=200_000, edge=kind, volatility=volatility, seed=seed, **EDGES[kind])
    return {"edge": kind, "volatility": volatility} | against_best(market, third_of_gross(market), options)


def noise(options, fee_bps, seed):
    summary, decisions = run(BarMarket(rows=200_000, edge="none", seed=seed).series(), options, fee_bps=fee_bps)
    return {"fee_bps": fee_bps, "trades_per_1000": 1000 * summary["trades"] / len(decisions)}


def verdict(options, kind, seed):
    rows = 30_000
    if kind in EDGES:
        market = BarMarket(
            rows=rows, edge=kind, strength={"momentum": 0.05, "reversion": 0.022}[kind], persistence=0.9, seed=seed
        )
        return {"market": kind} | against_best(market, 5e-5, options)
    rng = np.random.default_rng(seed)
    moves = rng.standard_t(4, rows) / 2**0.5
    if kind == "clustered":
        moves *= np.exp(0.7 * lfilter([0.1], [1, -0.995], rng.standard_normal(rows)) - 0.49)
    close = 100 * np.cumprod(1 + 1e-3 * (moves + 0.03 * (kind == "drift")))
    table = pd.DataFrame({"time": pd.date_range("2020", periods=rows, freq="5min"), "close": close})
    table["open"] = table.close.shift(fill_value=100)
    summary, _ = run(table, options, fee_bps=0, config={"trader": {"relevance": 0}})
    return {"market": kind, "verdict": summary["verdict"], "trades": summary["trades"]}


def ablation(options, switch, seed):
    kind = list(EDGES)[seed % 2]
    market = BarMarket(rows=200_000, edge=kind, seed=seed, **EDGES[kind])
    config = {"trader": SWITCHES[switch], "mixed_precision": switch != "mixed precision"}
    return {"off": switch, "seed": seed} | against_best(market, third_of_gross(market), options, folds=1, config=config)


def tasks(name, paths):
    if name == "edge":
        cells = [(kind, volatility) for kind in EDGES for volatility in (1e-4, 1e-3, 1e-2)] * paths
    elif name == "noise":
        cells = [(0.2,), (1.0,)] * paths
    elif name == "verdicts":
        cells = [("martingale",)] * 14 + [("clustered",), ("drift",)] * 13 + [(kind,) for kind in EDGES] * 12
    else:
        return [(switch, FIRST_SEED + path) for path in range(paths) for switch in SWITCHES]
    return [(*cell, FIRST_SEED + number) for number, cell in enumerate(cells)]


def coverage(run):
    """The share of outcomes inside the 90% band, over the decisions that were followed by any profit or loss."""
    outcome, band = outcomes(run.folder, run.summary)[1], run.decisions
    known = np.isfinite(outcome) & (outcome != 0)
    return float(((band.q05 <= outcome) & (outcome <= band.q95))[known].mean()) if known.any() else None


def interval(values):
    half = stats.t.ppf(0.975, len(values) - 1) * values.sem()
    return f"{values.mean():+.3f} ({values.mean() - half:+.3f} to {values.mean() + half:+.3f})"


def conclude(name, table):
    if name == "edge":
        return table.groupby(["edge", "volatility"]).agg(
            share=("share", "mean"),
            expected=("expected_share", "mean"),
            least=("share", "min"),
            fees=("fee_share", "mean"),
            r2=("predictable", "mean"),
        )
    if name == "noise":
        return table.groupby("fee_bps").trades_per_1000.agg(["count", "mean", "max"])
    if name == "verdicts":
        market = table.market.mask(table.best_t >= 6, "planted, t of 6 or more").mask(
            table.best_t < 6, "planted, weaker"
        )
        return table.groupby([market, "verdict"]).size()
    shares = table.pivot(index="seed", columns="off", values="expected_share")[list(SWITCHES)]
    return pd.DataFrame({"share": shares.apply(interval), "change": shares.sub(shares.nothing, axis=0).apply(interval)})


def pin(cores):
    """One core a worker, or each would start a thread for every core of the machine."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {cores.get()})


def in_workers(job, tasks, workers):
    """A table of `job(*task)` for each task. Each result is printed as it comes."""
    context, results = multiprocessing.get_context("spawn"), []
    cores, pinned = context.Queue(), workers > 1 and hasattr(os, "sched_getaffinity")
    for core in sorted(os.sched_getaffinity(0)) * workers if pinned else []:
        cores.put(core)
    with ProcessPoolExecutor(workers, context, pin if pinned else None, (cores,)) as pool:
        for future in [pool.submit(job, *task) for task in tasks]:
            results.append(future.result())
            shown = {name: round(float(v), 4) if isinstance(v, float) else v for name, v in results[-1].items()}
            print(shown, flush=True)
    return pd.DataFrame(results)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    jobs = {"edge": edge, "noise": noise, "verdicts": verdict, "ablation": ablation}
    parser.add_argument("name", choices=jobs)
    parser.add_argument("--preset", default="standard")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--paths", type=int, default=3)
    parser.add_argument("--workers", type=int, default=1)
    arguments = parser.parse_args()
    options = {"preset": arguments.preset, "device": arguments.device}
    work = [(options, *task) for task in tasks(arguments.name, arguments.paths)]
    print(conclude(arguments.name, in_workers(jobs[arguments.name], work, arguments.workers)).to_string())
