"""Record what a release stores and offers, so that every later release can be held to it. It uses the public API only.

    python tests/store/record.py FORMAT_VERSION

Run it once, on the released commit itself, when a format version is released. What it wrote is never edited.
"""

import json
import os
import shutil
import sys
import tempfile
import warnings
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
import tomli_w
from scipy.signal import lfilter

sys.path.insert(0, str(Path(__file__).parents[1]))
from markets import TINY, tiny_bars
from public import interface

import foxhunt

SAVED_AFTER = 150
"""Rows that an agent trades before its state is saved. As many again, and more, are recorded after that."""
SHORT = {"folds": 1, "test_fraction": 0.2}
CENTS = dict.fromkeys(("open", "high", "low", "close"), 2)
FUTURES = TINY | {
    "holdout": 0.2,
    "split": {"folds": 1},
    "data": {"timezone": "America/New_York", "features": ["signal", "sparse"]},
    "market": {"multiplier": 20, "max_units": 4, "quantity_step": 1, "fee_bps": 0.05, "fee_per_unit": 1.2}
    | {"slippage_bps": 0.1, "carry_rate": 0.05, "capital": 500_000},
    "risk": {"daily_loss": 0.004, "max_drawdown": 0.5, "volume_share": 0.01},
}
DEPTH = TINY | {
    "split": {"folds": 1, "test_fraction": 0.25},
    "market": {"fee_bps": 0.1, "maker_fee_bps": -0.2, "decide_every": 10, "latency_ms": 150, "max_units": 900},
}


def futures(rows=7800):
    """Two contracts on New York's clock, with no zone in the stamps, that cross a change of the clocks and a roll."""
    rng = np.random.default_rng(0)
    days = pd.bdate_range("2023-11-13", periods=rows // 78)
    time = (days.to_numpy()[:, None] + pd.to_timedelta(570 + 5 * np.arange(78), "min").to_numpy()).ravel()
    signal = lfilter([np.sqrt(1 - 0.95**2)], [1, -0.95], rng.standard_normal(rows))
    close = 16_000 + np.round(np.cumsum(8 * (0.35 * np.append(0, signal[:-1]) + rng.standard_normal(rows))) * 4) / 4
    opened = np.append(16_000, close[:-1]) + rng.integers(-2, 3, rows) / 4
    table = pd.DataFrame({"time": time, "open": opened, "close": close})
    table["high"] = np.maximum(opened, close) + rng.integers(0, 12, rows) / 4
    table["low"] = np.minimum(opened, close) - rng.integers(0, 12, rows) / 4
    table["volume"] = rng.integers(100, 900, rows)
    table["spread"] = rng.integers(1, 6, rows) / 4
    table["funding_rate"] = np.where(np.arange(rows) % 26 == 0, 2e-5, 0.0)
    table["signal"] = np.round(50 + 10 * signal, 1)
    table["sparse"] = np.where(rng.random(rows) < 0.3, np.round(rng.standard_normal(rows), 1), np.nan)
    roll = 68 * 78
    later = table[roll - 78 :].assign(symbol="NQM4", volume=table.volume[roll - 78 :] + 10)
    later[["open", "high", "low", "close"]] += 150
    return pd.concat([table[: roll + 78].assign(symbol="NQH4"), later], ignore_index=True)


def depth(rows=9000, levels=6):
    """A thin book whose sizes show a drift, and whose wide spread is now and then swept."""
    rng = np.random.default_rng(1)
    pressure = lfilter([np.sqrt(1 - 0.97**2)], [1, -0.97], rng.standard_normal(rows))
    best = 10_000 + np.round(np.cumsum(0.3 * np.append(0, pressure[:-1]) + 0.4 * rng.standard_normal(rows)))
    spread, steps = rng.integers(3, 6, rows), np.cumsum(rng.exponential(100, rows).astype(int))
    table = {"time": pd.Timestamp("2024-05-06T13:30Z") + pd.to_timedelta(steps, "ms")}
    for level in range(levels):
        for side, price, lean in (("bid", best - level, 0.4), ("ask", best + spread + level, -0.4)):
            table[f"{side}_price_{level + 1}"] = price / 100
            table[f"{side}_size_{level + 1}"] = 100 * np.ceil(rng.lognormal(1 + lean * pressure * (level < 2), 0.3))
    side = rng.choice([-1, 0, 1], rows, p=[0.1, 0.8, 0.1])
    traded = np.where(side > 0, best + spread, best) + side * (rng.random(rows) < 0.5)
    return pd.DataFrame(table | {"trade_price": np.where(side != 0, traded / 100, np.nan), "trade_size": 100.0 * side})


def record_agent(folder, history, rows, execution):
    """A state saved with a position held and an order just sent, and the answers that followed it."""
    agent = foxhunt.Agent(folder / "run")
    agent.warm_up(history)
    answers, saved = [], None
    for number, row in enumerate(rows.to_dict("records")):
        decision = agent.step(row)
        if saved is not None:
            answer = asdict(decision)
            answers.append({"row": rows.index[number], **answer.pop("forecasts"), **answer.pop("quantiles"), **answer})
        elif number >= SAVED_AFTER and decision.units and decision.position and decision.execution == execution:
            agent.save(saved := folder / "agent.state")
    pd.DataFrame(answers).to_parquet(folder / "answers.parquet")


def record(root, version):
    homes = {name: Path(f"{version}-{name}") for name in ("futures", "depth", "sweep", "forecast")}
    for home in homes.values():
        home.mkdir()

    data, home = futures(), homes["futures"]
    data.to_parquet(home / "data.parquet", compression="zstd")
    run = foxhunt.run(home / "data.parquet", home / "run", config=FUTURES)
    foxhunt.predict(run, home / "data.parquet", holdout=True, report=home / "holdout")
    record_agent(home, data[:-600], data[-600:], "cross")

    data, home = depth(), homes["depth"]
    data.to_parquet(home / "data.parquet", compression="zstd")
    foxhunt.run(home / "data.parquet", home / "run", config=DEPTH)
    record_agent(home, data[:-600], data[-600:], "rest")

    home = homes["forecast"]
    tiny_bars(rows=4000).round(CENTS).to_parquet(home / "data.parquet", compression="zstd")
    foxhunt.forecast(home / "data.parquet", home / "run", config=TINY | {"split": SHORT})

    os.chdir(homes["sweep"])
    tiny_bars(rows=4000).round(CENTS).to_parquet("data.parquet", compression="zstd")
    settings = TINY | {"split": SHORT, "risk": {"flat_before_close": 10, "close_time": "15:55"}}
    plan = {"settings": settings, "instruments": {"planted": {"source": "data.parquet"}}, "grid": {"seed": [0, 1]}}
    Path("plan.toml").write_text(tomli_w.dumps(plan))
    foxhunt.sweep("plan.toml", "sweep")
    os.chdir("..")

    for home in homes.values():
        shutil.copytree(home, root / home, ignore=shutil.ignore_patterns("report.html", ".lock", "lock"))
    (root / f"{version}-interface.json").write_text(json.dumps(interface(), indent=1) + "\n")


if __name__ == "__main__":
    released = Path(__file__).resolve().parent / "released"
    warnings.simplefilter("ignore", foxhunt.DataWarning)
    with tempfile.TemporaryDirectory(prefix="release-") as scratch:
        os.chdir(scratch)
        record(released, int(sys.argv[1]))
