"""Other views of a series: a stretch of its rows, and a plain table that `load` reads back."""

from typing import Any

import numpy as np
import pandas as pd

from foxhunt.data.series import Series


def head(series: Series, rows: int) -> Series:
    """The first `rows` rows."""
    return series.take(slice(rows))


def between(series: Series, first: int | None, stop: int | None) -> Series:
    """The rows with `first <= time < stop`, in nanoseconds. None leaves that end open."""
    return series.between(first, stop)


def to_frame(series: Series) -> pd.DataFrame:
    columns: dict[str, Any] = {"time": series.stamps()}
    if bars := series.bars:
        columns |= {"open": bars.open, "high": bars.high, "low": bars.low, "close": series.price}
        columns |= {"volume": bars.volume, "spread": bars.spread}
    if book := series.book:
        for level in range(book.bid_price.shape[1]):
            for name in ("bid_price", "bid_size", "ask_price", "ask_size"):
                columns[f"{name}_{level + 1}"] = getattr(book, name)[:, level]
        columns |= {"trade_price": book.trade_price, "trade_size": book.trade_size}
    if series.contract is not None:
        columns["contract"] = np.array(series.contracts, object)[series.contract]
    columns |= {"funding": series.funding, **series.extra}
    return pd.DataFrame({name: values for name, values in columns.items() if values is not None})
