"""Other views of a series: a stretch of its rows, and a plain table that `load` reads back."""

from dataclasses import fields, replace
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from foxhunt.core.errors import ConfigError
from foxhunt.data.series import Series

RowOrTime = int | np.integer | str | date | np.datetime64 | None


def head(series: Series, rows: int) -> Series:
    """The first `rows` rows."""

    def cut(part: Any) -> Any:
        arrays = {field.name: getattr(part, field.name) for field in fields(part)}
        return replace(part, **{name: a[:rows] for name, a in arrays.items() if isinstance(a, np.ndarray)})

    extra = {name: values[:rows] for name, values in series.extra.items()}
    return replace(
        cut(series), bars=series.bars and cut(series.bars), book=series.book and cut(series.book), extra=extra
    )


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


def first_row(series: Series, start: RowOrTime) -> int:
    """The row that `start` names: a row number, or the first row at or after a time."""
    if start is None:
        return 0
    if isinstance(start, int | np.integer) or (isinstance(start, str) and start.isdigit()):
        row = int(start)
    else:
        try:
            moment = pd.Timestamp(start)
            if series.zone is not None and moment.tz is None:
                moment = moment.tz_localize(series.zone)
        except (ValueError, TypeError):
            raise ConfigError(
                f"--start is {start!r}, but must be a row number or a time such as 2025-06-01T09:30."
            ) from None
        if series.zone is None and moment.tz is not None:
            raise ConfigError(f"--start is {start!r}, with a zone, but the data has none. Drop it, or give --timezone.")
        row = int((series.stamps() < moment).sum()) if moment is not pd.NaT else -1
    if not 0 <= row < len(series):
        hint = " A whole number is read as a row: write a day as 2025-06-01." if str(start).isdigit() else ""
        extent = f"{len(series):,} rows up to {series.stamps()[-1]}"
        raise ConfigError(f"--start is {start}, outside the data: {extent}.{hint}")
    return row
