"""Files and tables in, one cleaned series out."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from foxhunt.data.series import Bars, Book, Series, Source
from foxhunt.data.settings import DataSettings
from foxhunt.errors import DataError


def load(data: Any, settings: DataSettings | None = None) -> Series:
    """Read plain bars, wide books or a LOBSTER pair."""
    settings = settings or DataSettings()
    if isinstance(data, Series):
        return data
    frame = pd.concat([_frame(item) for item in (data if isinstance(data, list | tuple) else [data])])
    stamps = frame[next(n for n in ("time", "timestamp", "datetime", "open_time", "date") if n in frame)]
    index = pd.DatetimeIndex(pd.to_datetime(stamps, unit="ms") if stamps.dtype.kind == "i" else stamps)
    time, zone = index.as_unit("ns").asi8, "UTC" if index.tz or stamps.dtype.kind == "i" else None
    source = Source("table", len(frame))

    def column(name: str) -> Any:
        return frame[name].to_numpy(float) if name in frame else None

    if "close" in frame:
        bars = Bars(*(column(name) for name in ("open", "high", "low", "volume", "spread")))
        extra = {name: column(name) for name in settings.features}
        return Series(time, column("close"), source, zone, bars=bars, funding=column("funding"), extra=extra)
    if "bid_price_1" not in frame:
        raise DataError("The table has no close column and no bid_price_1 column.")
    keep = column("bid_price_1") < column("ask_price_1")
    frame = frame[keep]
    sides = [frame.filter(like=n).to_numpy(float) for n in ("bid_price", "bid_size", "ask_price", "ask_size")]
    book = Book(sides[0], sides[1], sides[2], sides[3], column("trade_price"), column("trade_size"))
    return Series(time[keep], (book.bid_price[:, 0] + book.ask_price[:, 0]) / 2, source, zone, book=book)


def _frame(item: Any) -> pd.DataFrame:
    if isinstance(item, pd.DataFrame):
        return item.reset_index().rename(columns=str.lower)
    path = Path(item)
    if match := re.search(r"(\d{4}-\d\d-\d\d)_\d+_\d+_(message|orderbook)_", path.name):
        events, levels = (
            pd.read_csv(path.with_name(path.name.replace(match[2], kind)), header=None)
            for kind in ("message", "orderbook")
        )
        names = ("ask_price", "ask_size", "bid_price", "bid_size")
        frame = pd.DataFrame({f"{names[i % 4]}_{i // 4 + 1}": levels[i] / (1 if i % 2 else 1e4) for i in levels})
        traded = events[1].isin((4, 5))
        frame["time"] = pd.Timestamp(match[1]) + pd.to_timedelta(np.rint(events[0] * 1e9).astype("int64"))
        frame["trade_price"] = (events[4] / 1e4).where(traded)
        frame["trade_size"] = (-events[5] * events[3]).where(traded, 0)
        return frame
    frame = pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path, float_precision="round_trip")
    return frame.rename(columns=str.lower)
