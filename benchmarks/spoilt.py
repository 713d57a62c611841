"""Whether spoilt data passes for an edge, and whether sound data is ever blamed.

    python benchmarks/spoilt.py spoilt|power [--only NAME...] [--shapes daily hourly 5min portfolio] [--paths N]
                                             [--rules] [--preset quick] [--device D] [--workers N]
    python benchmarks/spoilt.py real --data DATA [--only NAME...] [--rules] ...

spoilt  Random walks, spoilt in each way of `spoilers.py` at each of its strengths. None should be `edge`, and each veto
        should name the right cause.
power   True edges, each clean and with one bad bar in a thousand. None should be vetoed.
real    Real files: the defects found in each, and its vetoes, of which there should be none.

Every run is `foxhunt.run`, from a table to the verdict. With --rules nothing is trained: a ridge regression on recent
moves, jumps, the bar's shape, the calendar and the feature column trades in the trader's place, at no cost. It takes
about a second a run, and exploits most defects harder.
"""

import argparse
import itertools
import multiprocessing
import os
import tempfile
import zlib
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
from planted import FEES_ONLY, pin
from portfolio_calibration import volatility_of
from spoilers import EDGES, SPOILERS, a_few_bad_bars, walk, with_edge

import foxhunt
from foxhunt.data.health.summary import health
from foxhunt.data.pool import Pool
from foxhunt.data.synthetic import ZooEdge
from foxhunt.evidence.assess import FoldResult, assess
from foxhunt.evidence.baselines import crossing
from foxhunt.evidence.settings import EvidenceSettings
from foxhunt.evidence.verdict import DATA_VETOES
from foxhunt.market.backtest import Backtest
from foxhunt.market.portfolio import PortfolioBacktest
from foxhunt.market.resolve import resolve_portfolio
from foxhunt.market.settings import MarketSettings, RiskSettings

SHAPES = {"daily": (5000, 1), "hourly": (12_000, 1), "5min": (40_000, 1), "portfolio": (3000, 8)}
"""Rows, and instruments. Half of a portfolio's are spoilt."""
SIMULATED = {
    "simulated_momentum": {"edge": "momentum", "strength": 0.05, "persistence": 0.9, "rows": 30_000},
    "simulated_reversion": {"edge": "reversion", "strength": 0.022, "persistence": 0.9, "rows": 30_000},
    **{f"zoo_{edge}": {"edge": edge, "strength": 0.005, "rows": 100_000} for edge in get_args(ZooEdge)},
    "simulated_strong": {"edge": "momentum", "strength": 0.2, "persistence": 0.97, "rows": 12_000},
}
PORTFOLIO = {"portfolio": True}
REAL = {
    "nq": ("bars/nq_2024q*", {}),
    "nq_ninjatrader": ("bars/NQ_03-25*", {}),
    "gold": ("bars/XAUUSD*", {}),
    "bitcoin": ("bars/BTCUSDT*", {}),
    "bitcoin_perpetual": ("bars/BTC-PERP*", {}),
    "eurusd": ("bars/EURUSD*", {}),
    "gbpusd": ("bars/GBPUSD*", {}),
    "spy": ("bars/SPY*", {}),
    "goog": ("books/GOOG_*orderbook*", {}),
    "aapl": ("books/AAPL_2012*orderbook*", {}),
    "sgx": ("books/SGX_CN_2014-01-09*", {}),
    "crypto": ("panels/crypto-daily.parquet", PORTFOLIO),
    "etfs": ("panels/etf-daily.parquet", PORTFOLIO),
    "treasuries": ("panels/treasuries-1m.parquet", PORTFOLIO),
    "futures": ("panels/futures-daily.parquet", PORTFOLIO | {"features": ["roll_yield"]}),
}
TEST_SHARE = 0.4


def rule_inputs(series):
    """Causal inputs, and the move that an order sent at each row is first held over."""
    level, bars, stamps = pd.Series(series.level()), series.bars, pd.DatetimeIndex(series.clock())
    scale = level.diff().abs().replace(0, np.nan).ffill().rolling(100, 5).median().fillna(np.inf)
    move, first = level.diff() / scale, level + (0 if bars is None else bars.open - series.price)
    jump = np.sign(move) * (move.abs() > 4)
    columns = [own.shift(lag) for own in (move.clip(-4, 4), jump) for lag in range(4)]
    columns += [move.clip(-4, 4).ewm(span=span).mean() for span in (15, 50)]
    columns += [1.0 * (level >= level.rolling(50).max()) - (level <= level.rolling(50).min())]
    if bars is not None:
        columns += [((series.price - own) / scale).clip(-4, 4) for own in (bars.open, (bars.high + bars.low) / 2)]
    columns += [pd.Series(own).expanding().rank(pct=True) for own in series.extra.values()]
    coming = stamps + (stamps[1] - stamps[0])
    columns += [coming.hour == hour for hour in range(24)] + [coming.day_of_week == day for day in range(7)]
    columns += [(coming.day <= 3) | (coming.day >= 30)]
    held_over = ((first.shift(-2) - first.shift(-1)) / scale).clip(-15, 15)
    return np.nan_to_num(np.column_stack([*columns, held_over]).astype(float))


def by_rule(data):
    pool = Pool(data)
    start = round((1 - TEST_SHARE) * len(pool.time))
    resolved, _ = resolve_portfolio(MarketSettings(fee_bps=0, **FEES_ONLY), RiskSettings(), pool, start)
    table, train = pool.joined(rule_inputs), pool.moment < start - 2
    x = (table[:, :-1] - table[train, :-1].mean(0)) / (table[train, :-1].std(0) + 1e-9)
    forecast = x @ np.linalg.solve(x[train].T @ x[train] + 30 * np.eye(x.shape[1]), x[train].T @ table[train, -1])
    exposure = np.clip(forecast / (2 * forecast[train].std()), -1, 1)
    rows = range(start, len(pool.time))
    if resolved.rules.sizing:
        backtest = PortfolioBacktest(resolved, rows, pool.joined(volatility_of))
    else:
        backtest = Backtest(resolved.venues[0], rows, resolved.lot(start))
    result = FoldResult(backtest, crossing(backtest, exposure[backtest.decision_rows]))
    return assess(EvidenceSettings(random_draws=0), [result], [], 0).summary


def outcome(options, data, costs=True, **reading):
    loaded = foxhunt.load(data, **reading)
    if options is None:
        summary = by_rule(loaded)
    else:
        with tempfile.TemporaryDirectory() as folder:
            low = {} if costs else {"fee_bps": 0.2, **FEES_ONLY}
            summary = foxhunt.run(data, Path(folder) / "run", **options, **low, **reading).summary
    return {
        "verdict": summary["verdict"],
        "net": round(summary["net_return"], 3),
        "t": round(summary["t_statistic"], 1),
        "vetoes": [c["name"] for c in summary["checks"] if c["name"] in DATA_VETOES],
        "health": {defect["kind"]: defect["rows"] for defect in health(loaded)},
    }


def generator(*case):
    return np.random.default_rng(zlib.crc32(repr(case).encode()))


def spoilt(options, name, strength, shape, path):
    rng, spoiler, (rows, instruments) = generator(name, strength, shape, path), SPOILERS[name], SHAPES[shape]
    clock = shape if instruments == 1 else spoiler.clocks[0]
    tables = [walk(rng, rows, clock) for _ in range(instruments)]
    tables[::2] = [spoiler.spoil(table, rng, strength) for table in tables[::2]]
    table = pd.concat([own.assign(symbol=f"S{number}") for number, own in enumerate(tables)])
    table = table.drop(columns="mean", errors="ignore")
    found = outcome(options, table, False, portfolio=instruments > 1, features=["tip"] * ("tip" in table))
    right = bool(set(found["vetoes"]) & set(spoiler.causes))
    cause = "none" if not found["vetoes"] else "right" if right else "wrong"
    return {"name": name, "strength": strength, "shape": shape, "cause": cause} | found


def power(options, name, bad_bars, shape, path):
    rng = generator(name, shape, path)
    if name in SIMULATED:
        table = foxhunt.simulate(**SIMULATED[name], seed=1000 + path)
    else:
        table = with_edge(rng, 40_000, shape, name, 0.005).drop(columns="mean")
    table = a_few_bad_bars(table, rng) if bad_bars else table
    features = [column for column in "abcd" if column in table]
    return {"name": name, "bad_bars": bad_bars, "shape": shape} | outcome(options, table, False, features=features)


def real(options, name, folder):
    files, reading = REAL[name]
    if name == "futures":
        tables = {"instruments": "futures-instruments.csv", "fx": "futures-fx-daily.parquet"}
        reading = reading | {key: str(folder / "panels" / file) for key, file in tables.items()}
    return {"name": name} | outcome(options, str(folder / files), **reading)


def tasks(arguments):
    if arguments.name == "real":
        return [(name, arguments.data) for name in REAL]
    if arguments.name == "power":
        markets = [*itertools.product(EDGES, ("hourly", "5min")), *itertools.product(SIMULATED, ["5min"])]
        cells = [(name, bad_bars, shape) for name, shape in markets for bad_bars in (False, True)]
    else:
        cells = [
            (name, strength, shape)
            for name, spoiler in SPOILERS.items()
            for strength in spoiler.strengths
            for shape in (*spoiler.clocks, "portfolio")
        ]
    return [(*cell, path) for path in range(arguments.paths) for cell in cells if cell[2] in arguments.shapes]


def conclude(name, table):
    table = table.assign(runs=1, edge=table.verdict == "edge", vetoed=table.vetoes.map(bool))
    if name == "spoilt":
        table = table.assign(right_cause=table.cause == "right", wrong_cause=table.cause == "wrong")
    counts = [column for column in ("runs", "edge", "vetoed", "right_cause", "wrong_cause") if column in table]
    groups = table.groupby(["name", "bad_bars"] if name == "power" else "name", sort=False)[counts].sum()
    totals = ", ".join(f"{column} {table[column].sum()}" for column in counts)
    return f"{groups.to_string()}\n\n{totals}. Called edge: {table.edge.mean():.1%}."


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    jobs = {"spoilt": spoilt, "power": power, "real": real}
    parser.add_argument("name", choices=jobs)
    parser.add_argument("--only", nargs="+", choices=[*SPOILERS, *EDGES, *SIMULATED, *REAL], metavar="NAME")
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--paths", type=int, default=1)
    parser.add_argument("--rules", action="store_true")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--preset", default="quick")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--workers", type=int, default=1)
    arguments = parser.parse_args()
    if arguments.name == "real" and arguments.data is None:
        parser.error("real needs --data")
    options = None if arguments.rules else {"preset": arguments.preset, "device": arguments.device}
    context = multiprocessing.get_context("spawn")
    cores, pinned = context.Queue(), arguments.workers > 1 and hasattr(os, "sched_getaffinity")
    for core in sorted(os.sched_getaffinity(0)) * arguments.workers if pinned else []:
        cores.put(core)
    chosen, results = [task for task in tasks(arguments) if not arguments.only or task[0] in arguments.only], []
    with ProcessPoolExecutor(arguments.workers, context, pin if pinned else None, (cores,)) as pool:
        for future in [pool.submit(jobs[arguments.name], options, *task) for task in chosen]:
            results.append(future.result())
            print(*(f"{key}={value}" for key, value in results[-1].items()), flush=True)
    print(conclude(arguments.name, pd.DataFrame(results)))
