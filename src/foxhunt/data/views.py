"""Parts of the data: its instruments, or a stretch of its rows by number or by time."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from datetime import date
from typing import TypeVar, cast

import numpy as np
import pandas as pd

from foxhunt.core.errors import ConfigError
from foxhunt.core.text import counted
from foxhunt.data.hours import typical_step
from foxhunt.data.panel import Data, Panel
from foxhunt.data.series import Series

RowOrTime = int | np.integer | str | date | np.datetime64 | None
D = TypeVar("D", bound=Data)


def instruments(data: Data) -> tuple[Series, ...]:
    return data.series if isinstance(data, Panel) else (data,)


def with_instruments(data: D, each: Iterable[Series]) -> D:
    """`data` with these in place of its `instruments`."""
    return cast(D, replace(data, series=tuple(each)) if isinstance(data, Panel) else next(iter(each)))


def without_columns(data: D, names: Collection[str]) -> D:
    """Less these of the user's columns. Data that has none of them is not copied."""
    if not any(name in one.extra for one in instruments(data)[:1] for name in names):
        return data
    kept = ({name: values for name, values in one.extra.items() if name not in names} for one in instruments(data))
    return with_instruments(data, (replace(one, extra=own) for one, own in zip(instruments(data), kept, strict=True)))


def interval(data: Data) -> int | None:
    """The usual nanoseconds between an instrument's rows."""
    return data.interval if isinstance(data, Panel) else typical_step(data.time)


def head(data: D, moments: int) -> D:
    """The rows of the first `moments` entries of `data.time`."""
    if moments >= len(data.time):
        return data
    if isinstance(data, Series):
        return cast(D, data.take(slice(moments)))
    return cast(D, data.between(None, int(data.time[moments - 1] + 1 if moments else 0)))


def period(data: D, start: str | None, end: str | None) -> D:
    """The rows from `start` to `end`, both included, on the market's clock. A date as the end takes in all its day."""
    if start is None and end is None:
        return data
    first = None if start is None else instant(data, start, "--start")
    stop = None if end is None else instant(data, end, "--end", after=True)
    cut = data.between(first, stop)
    if not len(cut):
        stamps = data.stamps()
        raise ConfigError(f"--start and --end leave no rows: the data runs from {stamps[0]} to {stamps[-1]}.")
    notes = [f"--start and --end left out {counted(len(data) - len(cut), 'row')}."] * (len(cut) < len(data))
    return cast(D, replace(cut, source=replace(cut.source, notes=(*cut.source.notes, *notes))))


def instant(data: Data, time: RowOrTime, flag: str, *, after: bool = False) -> int:
    """`time` as `data.time` counts it, or the first instant `after` the year, day or second that it spells."""
    try:
        if (moment := pd.Timestamp(time)) is pd.NaT:
            raise ValueError(time)
        if after:
            moment += pd.Period(time).end_time.as_unit("us") - pd.Period(time).start_time + pd.Timedelta(1, "us")
        if data.zone is not None and moment.tz is None:
            moment = moment.tz_localize(data.zone)
        # Nanoseconds reach only from 1677 to 2262.
        earliest, latest = (pd.Timestamp(year, tz=moment.tz) for year in ("1700", "2200"))
        zoned, value = moment.tz is not None, min(max(moment, earliest), latest).as_unit("ns").value
    except (ValueError, TypeError, AttributeError):
        raise ConfigError(f"{flag} is {time!r}, but must be a date or a time, such as 2025-06-01T09:30.") from None
    if data.zone is None and zoned:
        raise ConfigError(f"{flag} is {time!r}, with a zone, but the data has none. Drop it, or give --timezone.")
    return value


def first_row(data: Data, start: RowOrTime) -> int:
    """The moment that `start` names: a row number, or the first at or after a time."""
    if start is None:
        return 0
    if isinstance(start, int | np.integer) or (isinstance(start, str) and start.isdigit()):
        row = int(start)
    else:
        row = int(np.searchsorted(data.time, instant(data, start, "--start")))
    if not 0 <= row < len(data.time):
        hint = " A whole number is read as a row: write a day as 2025-06-01." if str(start).isdigit() else ""
        extent = f"{len(data.time):,} rows up to {data.stamps()[-1]}"
        raise ConfigError(f"--start is {start}, outside the data: {extent}.{hint}")
    return row
