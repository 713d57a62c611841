"""Record what a release stores and offers, so that every later release can be held to it. It uses the public API only.

    python tests/store/record.py FORMAT_VERSION [MARKET...]

Run it once, with the released version installed, when a format version is released. What it wrote is never edited.
"""

import json
import os
import shutil
import signal
import sys
import tempfile
import threading
import time
import warnings
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

sys.path.insert(0, str(Path(__file__).parents[1]))
from markets import TINY
from public import interface

import foxhunt

TRUSTING = TINY | {"forecaster": TINY["forecaster"] | {"shrink": False}}
"""Networks this small may earn no trust on validation, and nothing would then depend on them."""
SESSIONS = TRUSTING | {
    "holdout": 0.05,
    "split": {"folds": 1, "test_fraction": 0.1},
    "data": {"timezone": "America/New_York", "features": ["a", "b", "mood", "flow"]}
    | {"join": ["flow.parquet"], "join_delay": ["10min"], "join_stamp": ["known"], "join_age": ["1h"]},
    # The last two do nothing on one instrument's bars.
    "market": TINY["market"] | {"buffer": 0.2, "latency_ms": 25},
    "risk": {"flat_before_close": 10, "daily_loss": 0.01},
}
PORTFOLIO = TRUSTING | {
    "split": {"folds": 1, "test_fraction": 0.1},
    "data": {"portfolio": True, "features": ["carry", "survey"], "currency": "USD"}
    | {"instruments": "instruments.csv", "fx": "fx.parquet", "join": ["survey.parquet"], "join_delay": ["2d"]},
    "market": TINY["market"] | {"capital": 1e7, "carry_rate": 0.01},
    "risk": {"max_leverage": 2.0, "max_weight": 0.6},
}
STOCKS = TRUSTING | {
    "split": {"folds": 1, "test_fraction": 0.1},
    "data": {"portfolio": True, "instruments": "groups.csv", "signals": ["value"]},
    "forecaster": TRUSTING["forecaster"] | {"ranking_channels": 16, "ranking_steps": 200, "epochs": 1},
    "market": TINY["market"] | {"capital": 1e6, "quantity_step": 1},
    "risk": {"neutral": ["beta", "group"], "max_weight": 0.4},
}
TABLES = {"fx": "fx.parquet", "join": "survey.parquet"}
QUEUE = TINY | {
    "split": {"folds": 1, "test_fraction": 0.06},
    "market": {"fee_bps": 0.1, "maker_fee_bps": -0.2, "decide_every": 10, "latency_ms": 150, "max_units": 600},
}


def slow(rng, shape, pole):
    return lfilter([np.sqrt(1 - pole**2)], [1, -pole], rng.standard_normal(shape))


def save(table, name):
    table.to_parquet(name, compression="zstd", index=False)
    return table


def sessions(days=100):
    """Five-minute bars whose moves follow a product of two columns, a category, a joined table and a long lag."""
    rng, rows = np.random.default_rng(0), 78 * days
    dates = pd.bdate_range("2023-11-13", periods=days).to_numpy()
    stamps = (dates[:, None] + pd.to_timedelta(570 + 5 * np.arange(78), "min").to_numpy()).ravel()
    a, b, flow, mood, hidden = slow(rng, (5, rows), 0.97).round(1)
    known = np.roll(flow[::3].repeat(3), 2)
    drift = 0.25 * a * b + 0.25 * known * (mood > 0) + 0.3 * hidden
    noise = rng.standard_normal(rows)
    drift += 0.15 * np.roll(np.convolve(noise, np.ones(4))[:rows], 6) - 0.1 * np.roll(
        np.convolve(noise, np.ones(8))[:rows], 14
    )
    close = np.round(100 + 0.1 * np.cumsum(np.roll(drift, 2) + noise), 2) + 300
    opened = np.round(np.append(close[0], close[:-1]) + rng.integers(-2, 3, rows) / 100, 2)
    table = pd.DataFrame({"time": stamps, "open": opened, "close": close, "a": a, "b": b})
    table["high"] = np.round(np.maximum(opened, close) + rng.integers(0, 8, rows) / 100, 2)
    table["low"] = np.round(np.minimum(opened, close) - rng.integers(0, 8, rows) / 100, 2)
    table["volume"] = 100 * rng.integers(1, 30, rows)
    table["mood"] = np.where(mood > 0, "eager", np.where(mood < -1, "afraid", "calm"))
    save(pd.DataFrame({"time": stamps, "flow": flow})[::3], "flow.parquet")
    return save(table, "data.parquet")


def portfolio(days=1300):
    """Ragged daily closes in three currencies, two of them futures, with a weekly survey that foretells their drift."""
    rng = np.random.default_rng(0)
    table = foxhunt.simulate(instruments=6, rows=days, ragged=True, strength=0.08, persistence=0.97)
    terms = table.groupby("symbol").asset_class.first().to_frame().assign(currency="USD")
    terms.loc[["S001", "S003"], ["multiplier", "fee_per_unit", "rolls_per_year", "quantity_step"]] = [50, 0.5, 4, 1]
    terms.loc[["S003", "S004"], "currency"] = ["EUR", "JPY"]
    terms.to_csv("instruments.csv")
    dates = pd.Series(table.time.unique()).sort_values(ignore_index=True)
    rates = np.array([[1.2], [110]]) * np.exp(np.cumsum(rng.normal(0, 0.005, (2, len(dates))), 1))
    save(pd.DataFrame({"time": dates, "EURUSD": rates[0].round(4), "USDJPY": rates[1].round(2)}), "fx.parquet")
    survey = slow(rng, len(dates), 0.97).round(1)
    save(pd.DataFrame({"time": dates, "survey": survey})[::5], "survey.parquet")
    lift = pd.Series(np.exp(np.cumsum(0.002 * np.roll(survey, 5))), dates)
    close = (table.close * table.time.map(lift)).round(3)
    table = table[["time", "symbol"]].assign(close=close, carry=rng.normal(size=len(table)).round(1))
    return save(table.sort_values(["time", "symbol"], ignore_index=True), "data.parquet")


def stocks(days=620):
    """Bars of 22 shares in groups, with dividends, a split, a changing membership, borrowing fees and a signal."""
    rng = np.random.default_rng(0)
    table = foxhunt.simulate(instruments=22, rows=days, edge="reversal", strength=0.15).drop(columns="asset_class")
    day, number = table.groupby("symbol").cumcount(), pd.factorize(table.symbol)[0]
    factor = 1.004 ** ((days - day + 9 * number) // 63) * np.where((number == 3) & (day < days - 40), 2, 1)
    opened = table.groupby("symbol").close.shift().fillna(table.close) * np.exp(rng.normal(0, 0.004, len(table)))
    ranges = {"high": np.maximum(opened, table.close) * 1.003, "low": np.minimum(opened, table.close) * 0.997}
    raw = (pd.DataFrame({"open": opened, **ranges, "close": table.close}).mul(factor, axis=0)).round(2)
    table = table.assign(**raw, adj_close=(raw.close / factor).round(5), volume=(table.volume // 1000).astype(int))
    table["member"] = ~((number == 5) & (day > days - 30)) & ~((number == 6) & (day < days - 50))
    table["borrow_rate"] = np.where(number % 7 == 0, 0.08, 0.005)
    table["value"] = -table.groupby("symbol").adj_close.pct_change(3).round(3) + rng.normal(0, 0.02, len(table)).round(
        3
    )
    table["weight"] = np.sign(table.groupby("symbol").adj_close.pct_change(20).fillna(0)) * 0.08
    groups = pd.DataFrame({"symbol": table.symbol.unique()})
    groups.assign(asset_class=np.where(groups.index % 2, "Banks", "Mines")).to_csv("groups.csv", index=False)
    index = 100 * (1 + table.groupby("symbol").adj_close.pct_change().groupby(table.time).mean().fillna(0)).cumprod()
    save(index.round(3).rename("close").reset_index(), "index.parquet")
    return save(table.sort_values(["time", "symbol"], ignore_index=True), "data.parquet")


def record_agent(steps, history, ready, more=0, run="run", **tables):
    """Save a state after the first decision that is `ready`, once 20 steps are past, and keep all later answers.

    With `more`, every so many of the later such decisions are saved too, under their row's number.
    """
    agent, answers, saved, count = foxhunt.Agent(run, **tables), [], False, 0
    prefix = "" if run == "run" else f"{run}-"
    agent.warm_up(history)
    for number, (row, given) in enumerate(steps):
        decisions = agent.step(given)
        decisions = decisions if isinstance(decisions, dict) else {"": decisions}
        if saved:
            for symbol, decision in decisions.items():
                answer = asdict(decision) | {"row": row, "symbol": symbol, "faults": json.dumps(decision.faults)}
                answers.append(answer.pop("forecasts") | answer.pop("quantiles") | answer)
            count += (chosen := any(map(ready, decisions.values())))
            if more and chosen and count % more == 0:
                agent.save(f"{row}.state")
        elif saved := number >= 20 and any(map(ready, decisions.values())):
            agent.save(f"{prefix}agent.state")
    save(pd.DataFrame(answers), f"{prefix}answers.parquet")


def is_trading(decision):
    return decision.units and decision.position


def rows_of(table):
    return zip(table.index, table.to_dict("records"), strict=True)


def stop_in_the_traders_training(folder):
    """As Ctrl-C does."""

    def watch():
        while not (folder / "checkpoint" / "trader.safetensors").exists():
            time.sleep(0.001)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=watch, daemon=True).start()


def record_sessions():
    """A run with sparse terms, its holdout, an agent's state, judged positions and an unfinished run, in one study."""
    data = sessions()
    run = foxhunt.run("data.parquet", "run", config=SESSIONS)
    foxhunt.predict(run, "data.parquet", holdout=True, report="holdout", join="flow.parquet")
    record_agent(rows_of(data[-200:]), data[:-200], is_trading, join="flow.parquet")

    save(data[["time"]].assign(exposure=np.sign(data.a * data.b))[-1200::3], "positions.parquet")
    foxhunt.judge("data.parquet", "judged", positions="positions.parquet", config=SESSIONS)

    stop_in_the_traders_training(Path("stopped"))
    with suppress(KeyboardInterrupt):
        foxhunt.run("data.parquet", "stopped", config=SESSIONS | {"seed": 1, "checkpoint_seconds": 0})


def record_portfolio():
    """A run, an agent's state, and an update over the next 60 days with what its fresh model makes of the last 30."""
    data = portfolio()
    dates = data.time.unique()
    foxhunt.run(data[data.time < dates[-90]], "run", config=PORTFOLIO)
    moments = [(rows.index[0], rows) for _, rows in data[data.time >= dates[-50]].groupby("time")]
    record_agent(moments, data[data.time < dates[-50]], is_trading, **TABLES)
    foxhunt.update("run", data[data.time < dates[-30]], "updated")
    save(foxhunt.predict("updated", data, start=dates[-30], **TABLES), "predicted.parquet")


def record_queue():
    """A run whose orders wait in the queue, and the state of an agent whose order is waiting."""
    data = save(foxhunt.simulate(edge="queues", rows=30_000), "data.parquet")
    foxhunt.run("data.parquet", "run", config=QUEUE)
    record_agent(rows_of(data[-800:]), data[:-800], lambda decision: decision.keep and decision.position, more=10)


def record_stocks():
    """Ranking networks with a signal under the optimiser, a rule against an index, a ridge, and a column of weights."""
    data, shared = stocks(), {key: STOCKS[key] for key in ("split", "market", "evidence")}
    foxhunt.run("data.parquet", "run", config=STOCKS)
    judged = {"config": shared, "portfolio": True}
    foxhunt.judge("data.parquet", "trend", rule="trend", long_only=True, benchmark="index.parquet", **judged)
    foxhunt.judge("data.parquet", "ridge", rule="ridge", **judged)
    dates = data.time.unique()
    foxhunt.judge("data.parquet", "column", positions="weight", test_from=dates[-60], **judged)
    moments = [(rows.index[0], rows) for _, rows in data[data.time >= dates[-45]].groupby("time")]
    for run in ("run", "ridge", "column"):
        record_agent(moments, data[data.time < dates[-45]], is_trading, run=run)


MARKETS = {"sessions": record_sessions, "portfolio": record_portfolio, "queue": record_queue, "stocks": record_stocks}

if __name__ == "__main__":
    released, version = Path(__file__).resolve().parent / "released", int(sys.argv[1])
    warnings.simplefilter("ignore", foxhunt.DataWarning)
    for name in sys.argv[2:] or MARKETS:
        with tempfile.TemporaryDirectory(prefix="release-") as scratch:
            os.chdir(scratch)
            MARKETS[name]()
            unwanted = shutil.ignore_patterns("report.html", ".lock", "lock")
            shutil.copytree(scratch, released / f"{version}-{name}", ignore=unwanted)
            os.chdir(released)
    (released / f"{version}-interface.json").write_text(json.dumps(interface(), indent=1) + "\n")
