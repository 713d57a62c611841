"""Small made-up markets, and ways to write them down."""

import numpy as np
import pandas as pd

from foxhunt.data.load import load
from foxhunt.data.settings import DataSettings


def bars(rows=60, start="2024-01-10 09:00", every="5h", seed=0):
    rng = np.random.default_rng(seed)
    close = np.round(1234 + np.cumsum(rng.normal(0, 3, rows)), 2)
    opens = np.round(close + rng.normal(0, 1, rows), 2)
    return pd.DataFrame(
        {
            "time": pd.date_range(start, periods=rows, freq=every),
            "open": opens,
            "high": np.round(np.maximum(opens, close) + 0.5, 2),
            "low": np.round(np.minimum(opens, close) - 0.5, 2),
            "close": close,
            "volume": rng.integers(1, 2_000_000, rows),
        }
    )


def book(rows=60, start="2024-01-10 09:00", every="5h", levels=2, seed=0):
    rng = np.random.default_rng(seed)
    bid = 1234 + 0.25 * np.cumsum(rng.integers(-2, 3, rows))
    columns = {"time": pd.date_range(start, periods=rows, freq=every)}
    for level in range(levels):
        for side, price in (("bid", bid - 0.25 * level), ("ask", bid + 0.25 * (level + 1))):
            columns[f"{side}_price_{level + 1}"] = price
            columns[f"{side}_size_{level + 1}"] = rng.integers(1, 5000, rows)
    return pd.DataFrame(columns)


def read(data, **settings):
    return load(data, DataSettings(**settings))


def stamps(series):
    return [stamp.isoformat() for stamp in series.stamps()]


def noted(series, words):
    return any(words in note for note in series.source.notes)
