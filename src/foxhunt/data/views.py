"""Other views of a series: a stretch of its rows, and a plain table that `load` reads back."""

from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from foxhunt.core.errors import ConfigError
from foxhunt.data.panel import Panel, Spec
from foxhunt.data.series import Series

RowOrTime = int | np.integer | str | date | np.datetime64 | None


def head(series: Series, rows: int) -> Series:
    """The first `rows` rows."""
    return series.take(slice(rows))


def between(series: Series, first: int | None, stop: int | None) -> Series:
    """The rows with `first <= time < stop`, in nanoseconds. None leaves that end open."""
    return series.between(first, stop)


def to_frame(data: Series | Panel) -> pd.DataFrame:
    """A panel's is a long table, which holds its specs, rolls and exchange rates too."""
    if isinstance(data, Series):
        return _table(data)
    tables = [_instrument_table(series, spec) for series, spec in zip(data.series, data.specs, strict=True)]
    table = pd.concat(tables, ignore_index=True)
    closes_only = all(table[name].equals(table["close"]) for name in ("open", "high", "low"))
    return table.drop(columns=["open", "high", "low"]) if closes_only else table


def _instrument_table(series: Series, spec: Spec) -> pd.DataFrame:
    gap = None if series.roll_gap is None else np.where(series.rolls(), series.roll_gap, np.nan)
    more = {"unadjusted": series.unadjusted, "fx_to_account": series.fx, "roll_gap": gap}
    more |= {name: value for name, value in vars(spec).items() if value != ""}
    table = _table(series).assign(**{name: values for name, values in more.items() if values is not None})
    table.insert(1, "symbol", series.source.symbol)
    return table


def _table(series: Series) -> pd.DataFrame:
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
