"""What a user can say about their files. Every field is optional: most files need none."""

import datetime
import os
import re
import zoneinfo
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from foxhunt.core.settings import Section
from foxhunt.data.series import DAY, HOUR, MINUTE, SECOND

CURRENCY = "[A-Za-z]{3,5}"
JOIN_SETTINGS = ("join_delay", "join_age", "join_stamp", "join_timezone", "join_funding")
"""Each has one value for all joined tables or one for each, in which "auto" is the default."""

_SPANS = {
    "ms": SECOND // 1000,
    **dict.fromkeys(("s", "sec", "second"), SECOND),
    **dict.fromkeys(("m", "min", "minute"), MINUTE),
    **dict.fromkeys(("h", "hr", "hour"), HOUR),
    **dict.fromkeys(("d", "day"), DAY),
    **dict.fromkeys(("w", "week"), 7 * DAY),
}


class BarSize(NamedTuple):
    """`amount` is in nanoseconds, rows or units of volume."""

    kind: Literal["time", "ticks", "volume"]
    amount: float


def bar_size(text: str) -> BarSize:
    """Read "5min", "500ticks" or "1000volume"."""
    match = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?([a-z]+)", text.strip().lower())
    # To pandas and most vendors a capital M is a month, which has no fixed length.
    if match and float(match[1]) > 0 and not text.strip().endswith("M"):
        amount, unit = float(match[1]), match[2]
        span = _SPANS.get(unit) or _SPANS.get(unit.removesuffix("s"))
        if span and 1 <= amount * span <= 366 * DAY:
            return BarSize("time", round(amount * span))
        if unit in ("tick", "ticks") and amount.is_integer():
            return BarSize("ticks", amount)
        if unit in ("vol", "volume"):
            return BarSize("volume", amount)
    raise ValueError(f"{text!r} is not a bar size. Write it like 30s, 5min, 4h, 1d, 500ticks or 1000volume")


def time_span(text: str) -> int:
    """Read "8h", "1d" or "0", in nanoseconds."""
    if re.fullmatch(r"0 ?[a-z]*", text.strip()):
        return 0
    with suppress(ValueError):
        if (size := bar_size(text)).kind == "time":
            return int(size.amount)
    raise ValueError(f"{text!r} is not a span of time from 0 to 366d. Write it like 15min, 8h or 1d")


def _zone(name: str) -> str:
    # "localtime" is the host's zone, which must never matter.
    known = {zone.lower(): zone for zone in zoneinfo.available_timezones() - {"localtime"}}
    if name.lower() not in known:
        raise ValueError(f"{name!r} is not an IANA time zone. Write it like America/New_York, Etc/GMT+5 or UTC")
    return known[name.lower()]


def _currency(code: str) -> str:
    if not re.fullmatch(CURRENCY, code):
        raise ValueError(f"{code!r} is not a currency code. Write it like USD or EUR")
    return code.upper()


def _rate_unit(text: str) -> str:
    if not (match := re.fullmatch(rf"(per|in)[- ]({CURRENCY})", text)):
        raise ValueError(f"{text!r} does not say which way the rates run. Write it like per-EUR or in-USD")
    return f"{match[1]}-{match[2].upper()}"


def _encoding(name: str) -> None:
    try:
        "".encode(name)
    except (LookupError, ValueError):
        raise ValueError(f"{name!r} is not a text encoding. Write it like utf-8, gbk or cp1251") from None


def _period(text: str) -> None:
    if bar_size(text).kind != "time":
        raise ValueError(f"{text!r} is not a span of time. Write it like 8h")


def _role_pairs(pairs: tuple[str, ...]) -> tuple[str, ...]:
    split = tuple(piece for pair in pairs for piece in re.split(r",\s*(?=\w+=)", pair))
    for pair in split:
        if "=" not in pair:
            raise ValueError(f"{pair!r} is not role=name. Write it like close=Settle or time=1")
    return split


def _as_text(item: object) -> object:
    """What a caller in Python may give in place of a path or a span."""
    if isinstance(item, datetime.timedelta):
        return f"{item // datetime.timedelta(milliseconds=1)}ms"
    return os.fspath(item) if isinstance(item, os.PathLike) else "0" if item == 0 else item


def _accepted_by(parse: Callable[[str], object]) -> AfterValidator:
    """Keeps the text as it is written."""
    return AfterValidator(lambda text: (parse(text), text)[1])


_EACH = BeforeValidator(lambda given: tuple(map(_as_text, given if isinstance(given, list | tuple) else [given])))
_Spans = Annotated[tuple[Annotated[str, _accepted_by(lambda text: text == "auto" or time_span(text))], ...], _EACH]
_Zones = Annotated[tuple[Annotated[str, AfterValidator(lambda z: z if z == "auto" else _zone(z))], ...], _EACH]
_Path = Annotated[str, BeforeValidator(_as_text)]
_Roles = Annotated[tuple[str, ...], AfterValidator(_role_pairs)]


class DataSettings(Section):
    symbol: str | None = None
    """The instrument to take from files that hold several. A futures root, such as NQ, gives the front month."""
    timezone: Annotated[str, AfterValidator(_zone)] | None = None
    """The market's IANA zone, such as America/New_York. Stamps without a zone are read in it."""
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    """The order of day, month and year, for dates such as 01/02/2024 that the data cannot settle."""
    date: Annotated[str, AfterValidator(lambda day: day and str(datetime.date.fromisoformat(day)))] | None = None
    """The day, as YYYY-MM-DD, of a file whose stamps hold only the time of day."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, for numbers such as 1,234 that the data cannot settle."""
    stamp: Literal["start", "end"] | None = None
    """Which end of its bar a stamp marks. The default is the vendor's habit, else the start."""
    resample: Annotated[str, _accepted_by(bar_size)] | None = None
    """Join rows into bars of a time (5min), a number of rows (500ticks) or a volume (1000volume)."""
    features: tuple[str, ...] = ()
    """Columns of your own to give the models: numbers, true and false, or categories. A row's value must be known
    when that row closes."""
    signals: tuple[str, ...] = ()
    """Columns that hold your own forecasts, whose sign is taken as given. They are combined with the model's."""
    columns: _Roles = ()
    """What columns mean, each as role=name or role=number (from 1), such as close=Settle. role= leaves a role out."""
    encoding: Annotated[str, _accepted_by(_encoding)] | None = None
    """The encoding of text files that are not in Unicode, such as cp1252, gbk or shift_jis."""
    sheet: str | None = None
    """The sheet of a workbook. The default is the first that holds a table."""
    adjust: bool = True
    """Scale bars to the adjusted close, where there is one."""
    factors: Literal["multiply", "divide", "none"] | None = None
    """How a column of cumulative factors, such as adj_factor, adjusts the prices. With none it does not."""
    returns: Literal["fraction", "percent", "log", "gross", "none"] | None = None
    """The data holds returns, to be compounded into prices: 1% is 0.01, 1, 0.00995 or 1.01. With none it holds none."""
    spread_unit: float | None = Field(default=None, gt=0)
    """The price of one unit of the spread column: 1 for price units, 0.00001 for points of a five-digit quote."""
    funding_every: Annotated[str, _accepted_by(_period)] | None = None
    """How often funding is paid, such as 8h, where the funding column repeats the rate on the rows between."""
    portfolio: bool = False
    """Read every instrument in the data, to be traded together by one model."""
    instruments: _Path | None = None
    """A portfolio's table of costs and contract terms, with a line for each symbol."""
    instrument_columns: _Roles = ()
    """What the columns of those terms mean, each as term=name, such as multiplier=Size. ignore=name leaves one out."""
    fx: _Path | None = None
    """A table of exchange rates, such as EURUSD, for a portfolio in several currencies."""
    fx_unit: Annotated[str, AfterValidator(_rate_unit)] | None = None
    """Of rates under one code, such as JPY: per-EUR if they are yen for a euro, or in-USD if dollars for a yen."""
    currency: Annotated[str, AfterValidator(_currency)] | None = None
    """The currency of a portfolio's account. The default is the one that all instruments share, else USD."""
    benchmark: _Path | None = None
    """An index's file, or a symbol of the data. The portfolio is fully invested, and judged against it."""
    join: Annotated[tuple[str, ...], _EACH] = ()
    """Outside tables, such as funding rates, a calendar or another market, joined as of when each value was known."""
    join_delay: _Spans = ()
    """How much later than that a joined value may be used, such as 1d. One for all tables, or one for each."""
    join_age: _Spans = ()
    """How long a joined value stays in use. The default is three of the table's steps, and at least 7d."""
    join_stamp: Annotated[tuple[Literal["auto", "start", "end", "known"], ...], _EACH] = ()
    """What a joined table's stamps mark: the start of a period, its end, or the very time when the value was known."""
    join_timezone: _Zones = ()
    """The zone of a joined table's stamps, where they have none. The default is `timezone`."""
    join_funding: Annotated[tuple[Literal["auto", "cost", "input", "both"], ...], _EACH] = ()
    """Whether a joined table's funding rates are paid by the account, given to the models, or both, the default."""

    @model_validator(mode="before")
    @classmethod
    def _read_signals_too(cls, given: Any) -> Any:
        if isinstance(given, dict):
            features, signals = given.get("features", ()), given.get("signals", ())
            if isinstance(features, list | tuple) and isinstance(signals, list | tuple):
                return given | {"features": (*features, *(name for name in signals if name not in features))}
        return given
