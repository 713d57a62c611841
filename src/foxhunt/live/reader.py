"""From a row spelt as the user's files are to the step's time and vector.

The file readers say what each key means, once for each set of keys. Plain numbers and stamps are then copied directly,
and whatever else a vendor writes goes through those readers as a table of one row.
"""

import re
import sys
import warnings
from collections.abc import Hashable, Mapping, Sequence
from datetime import datetime
from functools import cache
from traceback import walk_stack
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from foxhunt.core.errors import DataError, DataWarning
from foxhunt.data.categories import category, indicator_name
from foxhunt.data.cleaning.sides import to_mids
from foxhunt.data.describe import span_text
from foxhunt.data.funding import LARGEST_RATE, require_shares, times_due
from foxhunt.data.hours import typical_step
from foxhunt.data.notes import Notes
from foxhunt.data.readers.containers import from_frame
from foxhunt.data.readers.documents import flatten
from foxhunt.data.readers.extract import read_layout
from foxhunt.data.readers.layout import Layout, find_layout
from foxhunt.data.readers.updates import DELTA_WORDS, OF_LEVELS, refusal
from foxhunt.data.roles import BOOK_FIELDS, PRICES, plain
from foxhunt.data.rows import EXTRA
from foxhunt.data.series import SECOND, Floats, Ints
from foxhunt.data.settings import DataSettings, bar_size
from foxhunt.live.fields import DEPTH, defaults
from foxhunt.strategy.strategy import Strategy

PACE_ROWS = 64
"""Rows that it takes to tell their interval."""

_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d:\d\d)?)?")
_SIDE = re.compile(r"\b(bids|asks)\.")
_NUMBERS = (float, int, np.floating, np.integer)
_LISTS = (list, tuple, np.ndarray)
_LISTED = ("timestamp", *PRICES, "volume")
"""A bar as ccxt lists it."""
_LABELS = {"time", "symbol", "instrument_id", "venue", "arrival"}
_LABELS |= {"return", "expiry", "security", "series", "forward", "forward_expiry"}
_EPOCHS = (6.4e17, 4.1e18)
"""From 1990 to 2100, in nanoseconds. No date in digits lies in there, whatever its unit."""
_MOST_PLANS = 64
_LABEL = "The row"


class ParsedRow(NamedTuple):
    time: int
    zoned: bool
    vector: Floats
    contract: str | None
    gives_roll: bool
    factor: float = np.nan
    """Its adjusted price over its real one, if it gives both."""


class _Plan(NamedTuple):
    """How to read the rows that have one set of keys."""

    direct: bool
    time: Hashable
    """The key of the stamp, unless it takes the file readers to make sense of it."""
    keys: list[Hashable]
    slots: np.ndarray
    blank: Floats
    copies: list[int]
    """The slots of those of open, high and low that the row lacks."""
    contract: Hashable
    roll_gap: Hashable
    prices: list[Hashable]
    arrival: Hashable
    indicators: list[tuple[Hashable, str, int]]
    """Of each category: its column's key, the word, and its slot."""


class RowReader:
    def __init__(self, strategy: Strategy, settings: DataSettings) -> None:
        self._strategy, self._settings = strategy, settings
        fields = defaults(strategy.features)
        self._slot = {name: index for index, name in enumerate(fields)}
        self._blank = np.array(list(fields.values()))
        self._plans: dict[tuple, _Plan] = {}
        self._latest: tuple[tuple, tuple[int, bool] | None] = (), None
        self._warned: set[str] = set()
        self._unknown = [name for name in ("volume", "spread") if name in fields and name not in strategy.origin.fields]
        # A portfolio's instruments differ in what they lack, so there a blank has to stay one.
        self._blank_is_zero = ("funding", *(() if strategy.universe else self._unknown))

    def read(self, row: object, last_time: int | None, own_time: int | None = None) -> ParsedRow:
        """`last_time` settles which pass of the hour a stamp belongs to when the clocks go back.

        Funding is due from then on, or from `own_time`: in a portfolio, that of the same instrument's last row.
        """
        try:
            return self._read(flat(row), last_time, last_time if own_time is None else own_time)
        except OverflowError:
            raise DataError(f"{_LABEL} holds a number too large to compute with.") from None

    def _read(self, row: Mapping[Any, Any], last_time: int | None, own_time: int | None) -> ParsedRow:
        plan = self._plans.get(keys := tuple(row)) or self._plan(keys, row)
        values, vector = [row[key] for key in plan.keys], plan.blank.copy()
        stamp, factor = None if plan.time is None else self._stamp(row[plan.time], last_time), np.nan
        if plan.direct and stamp is not None and all(map(_is_number, map(type, values))):
            vector[plan.slots] = values
        else:
            for key in plan.prices:
                if isinstance(row[key], bool):
                    raise DataError(f"{_LABEL}'s {key} is {row[key]}, but must be a number.")
            stamp, factor = self._through_the_file_readers(row, vector, stamp)
        for key, word, slot in plan.indicators:
            vector[slot] = category(row[key]) == word
        if plan.copies:
            vector[plan.copies] = vector[self._slot["close"]]
        for name in self._blank_is_zero:
            if vector[self._slot[name]] != vector[self._slot[name]]:
                vector[self._slot[name]] = 0.0
        time, zoned = stamp
        if plan.arrival is not None and last_time is not None and time < last_time:
            time = self._arrived_late(time, row[plan.arrival], last_time)
        if not -_EPOCHS[1] < time < _EPOCHS[1]:
            raise DataError(f"{_LABEL} is stamped {pd.Timestamp(time)}, which cannot be right.")
        if abs(vector[funding := self._slot["funding"]]) > LARGEST_RATE:
            require_shares(vector[[funding]], _LABEL)
        if (every := self._settings.funding_every) is not None:
            is_tick = "is_tick" in self._slot and vector[self._slot["is_tick"]] != 0
            vector[funding] *= self._payments(time, own_time, every, is_tick)
        if zoned and self._strategy.origin.zone is None and self._settings.timezone is None:
            self.warn(
                "The rows' stamps have a zone, but those in training had none. They are read in UTC: if the training "
                "data was on another clock, send stamps on that clock, without a zone."
            )
        contract = None if plan.contract is None else str(row[plan.contract])
        gap = None if plan.roll_gap is None else row[plan.roll_gap]
        if gives_roll := not (gap is None or (isinstance(gap, float) and gap != gap)):
            vector[self._slot["roll_gap"]] = number(gap, "roll_gap")
        factor = np.nan if self._strategy.rules.fills.idealised else factor
        return ParsedRow(time, zoned, vector, contract, gives_roll, factor)

    def _arrived_late(self, time: int, arrival: Any, last_time: int) -> int:
        """As in a file, a row that has arrived in its turn is taken, whatever its own stamp."""
        arrived, _ = self._stamp(arrival, last_time) or (time, False)
        return time if arrived < last_time else last_time if last_time - time < SECOND else arrived

    def warn(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            warnings.warn(text, DataWarning, stacklevel=_depth())

    def check_pace(self, time: Ints) -> None:
        trained = self._strategy.origin.interval
        by_the_clock = self._strategy.features.kind != "book" and trained and trained % 10**9 == 0
        if trained and by_the_clock and len(time) >= PACE_ROWS and (step := typical_step(time)) not in (None, trained):
            self.warn(f"The interval between rows is {span_text(step or 0)}, but was {span_text(trained)} in training.")

    def _plan(self, keys: tuple, row: Mapping[Any, Any]) -> _Plan:
        layout = find_layout(_table(row), self._settings, Notes())
        self._require_fit(layout)
        key_of = dict(zip(map(str, keys), keys, strict=True))
        roles = {role: key_of.get(layout.table.names[index]) for role, index in layout.roles.items()}
        roles |= {f"user:{name}": key_of.get(layout.table.names[index]) for name, index in layout.features.items()}
        kept = [pair for pair in self._strategy.features.categories if pair[0] in layout.features]
        indicators = [(roles[f"user:{p[0]}"], p[1], self._slot[f"user:{indicator_name(p)}"]) for p in kept]
        roles = {role: key for role, key in roles.items() if role in self._slot or not role.startswith("user:")}
        copied = {role: key for role, key in roles.items() if role in self._slot}
        others = {role for role in roles.keys() - copied.keys() - _LABELS if not role.startswith(BOOK_FIELDS)}
        direct = layout.shape == "book" or (layout.shape == "bars" and "bid_price_1" not in roles)
        direct &= not others and None not in roles.values() and layout.vendor.name != "Databento"
        direct &= "borrow_rate" not in roles
        direct &= "spread" not in roles or (self._settings.spread_unit is None and layout.side is None)

        blank, copies = self._blank.copy(), []
        if layout.shape != "book":
            quoted = layout.shape == "quote bars"
            copies = [self._slot[name] for name in PRICES[:3] if (f"bid_{name}" if quoted else name) not in roles]
            is_tick = len(copies) == 3 and not quoted and "clos" not in plain(str(roles.get("close")))
            size = self._settings.resample
            blank[self._slot["is_tick"]] = is_tick if size is None else bar_size(size).kind != "time"
        copied = copied if direct else {}
        roll_gap = next((key for key in keys if plain(str(key)) == "rollgap"), None)
        slots = np.array([self._slot[role] for role in copied], int)
        prices = [key for role, key in roles.items() if key is not None and (role in PRICES or "_price" in role)]
        named = (roles.get("symbol"), roll_gap, prices, roles.get("arrival"))
        time = None if "date" in roles or re.search("utc|gmt", str(roles["time"]).lower()) else roles["time"]
        plan = _Plan(direct, time, list(copied.values()), slots, blank, copies, *named, indicators)
        if len(self._plans) >= _MOST_PLANS:
            self._plans.clear()
        # Which key is the time can depend on the values, so a row that lacks a stamp is no pattern for later ones.
        if not any(value is None and re.search("time|date", str(key).lower()) for key, value in row.items()):
            self._plans[keys] = plan
        return plan

    def _require_fit(self, layout: Layout) -> None:
        features, roles = self._strategy.features, layout.roles.keys()
        if (kind := "book" if layout.shape == "book" else "bars") != features.kind.replace("portfolio", "bars"):
            raise DataError(f"The model was trained on {features.kind} data, but this row is {kind} data.")
        returns = layout.roles.get("return")
        if returns == layout.roles.get("close", -1):
            raise DataError("Live rows must hold prices, not returns. Give each row's close.")
        if self._settings.returns not in (None, "none") and not roles & {"return", "open", "bid_price_1"}:
            raise DataError("Live rows must hold prices, not returns. If this close is a price, pass --returns 'none'.")
        if layout.vendor.points and "spread" in roles and self._settings.spread_unit is None:
            raise DataError(
                "MetaTrader's spread counts points, and one row cannot show their size: give --spread-unit."
            )
        if kind == "book":
            if layout.levels < features.levels:
                self.warn(f"A row has fewer levels than the model's {features.levels}. The others count as empty.")
            if "trade_size" in roles and "trade_size" not in self._strategy.origin.fields:
                self.warn("The model was trained without signed trades, but a row has a trade_size. Leave it out.")
            return
        given = {"volume": roles & {"volume", "tick_volume"}, "spread": roles & {"spread", "bid_price_1", "bid_close"}}
        for name, present in given.items():
            if not present and name not in self._unknown:
                self.warn(f"The model was trained with a {name}, but a row has none. It counts as 0.")

    def _stamp(self, value: Any, last_time: int | None) -> tuple[int, bool] | None:
        """Nanoseconds and whether the zone is known, for an epoch, a datetime or ISO text. None for other forms."""
        if type(value) not in (str, pd.Timestamp):
            return self._read_stamp(value, last_time)
        # All the rows of a portfolio's moment have one stamp.
        if (key := (type(value), value, last_time)) != self._latest[0]:
            self._latest = key, self._read_stamp(value, last_time)
        return self._latest[1]

    def _read_stamp(self, value: Any, last_time: int | None) -> tuple[int, bool] | None:
        value = int(value) if isinstance(value, str) and re.fullmatch("[0-9]{10,19}", value) else value
        if _is_number(value.__class__) and value is not None:
            unit = next((u for u in (SECOND, 10**6, 10**3, 1) if _EPOCHS[0] < float(value) * u < _EPOCHS[1]), None)
            return None if unit is None else (int(value) * unit + round(value % 1 * unit / 1000) * 1000, True)
        if not (_ISO.fullmatch(value) if isinstance(value, str) else isinstance(value, datetime | np.datetime64)):
            return None
        try:
            stamp = pd.Timestamp(value)
            if stamp is pd.NaT:
                return None
            if stamp.tzinfo is not None or self._settings.timezone is None:
                return stamp.value, stamp.tzinfo is not None
            first, second = sorted(
                stamp.tz_localize(self._settings.timezone, ambiguous=dst).value for dst in (True, False)
            )
        except Exception as error:  # A time that the clocks skipped raises another type in each version of pandas.
            raise DataError(f"{_LABEL}'s time, {value}, cannot be read: {error}") from None
        if last_time is None:
            return first, True
        # Only the second pass goes back by most of an hour, or, on hourly bars, repeats a stamp.
        back = last_time - first
        repeats = back == 0 and (self._strategy.origin.interval or 0) >= second - first
        return (second if back > (second - first) // 4 or repeats else first), True

    def _through_the_file_readers(
        self, row: Mapping[Any, Any], vector: Floats, stamp: tuple[int, bool] | None
    ) -> tuple[tuple[int, bool], float]:
        """The stamp, and the row's factor of adjustment."""
        numeric = tuple(name for name in self._settings.features if f"user:{name}" in self._slot)
        settings = self._settings.model_copy(
            update={"spread_unit": self._settings.spread_unit or 1.0, "features": numeric}
        )
        with np.errstate(all="ignore"):
            layout = find_layout(_table(row), settings, notes := Notes())
            rows = to_mids(read_layout(layout, settings, notes), Notes())
        for name in notes.categories:
            raise DataError(f"{_LABEL}'s {name} is {next(iter(notes.categories[name]))!r:.60}, which is not a number.")
        columns = {name: values[0] for name, values in rows.columns.items()}
        if "bid" in columns:
            columns["spread"] = columns["ask"] - columns["bid"]
        for name, value in columns.items():
            if name in BOOK_FIELDS:
                first = self._slot[f"{name}_1"]
                vector[first : first + min(len(value), DEPTH)] = value[:DEPTH]
            elif (slot := self._slot.get(name.replace(EXTRA, "user:", 1))) is not None:
                vector[slot] = value
        return stamp or (int(columns["time"]), rows.zone is not None), float(columns.get("factor", np.nan))

    def _payments(self, time: int, last_time: int | None, every: str, is_tick: bool) -> int:
        """How many times funding fell due between the start of the last row and the start of this one."""
        if last_time is None or time < last_time:
            return 0
        stamps_end = self._settings.stamp == "end" and self._strategy.features.kind != "book" and not is_tick
        return times_due(np.array([last_time, time]) - (self._strategy.origin.interval or 0) * stamps_end, every)[0]


def roll_gap(parsed: ParsedRow, given: float, last_contract: str | None, refused: Sequence[Any] | None) -> float:
    """Of a new contract's first row. `refused` is the contract and the gap of such a row that the guard refused."""
    if parsed.gives_roll:
        return given
    if refused and refused[0] == parsed.contract:
        return refused[1]
    raise DataError(
        f"The row is of {parsed.contract!r:.40}, but the last was of {last_contract!r:.40}. For a roll, "
        "give roll_gap: the new contract's open (or mid) less the old one's price at that moment."
    )


def number(value: Any, name: str) -> float:
    try:
        if not isinstance(value, bool | np.bool_) and np.isfinite(result := float(value)):
            return result
    except (TypeError, ValueError, OverflowError):
        pass
    raise DataError(f"The {name} is {value!r:.60}, but must be a finite number.")


def _depth() -> int:
    """The `stacklevel` at which a warning of the caller points at the user's own code."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(sys._getframe(1)))
    return next((depth for depth, name in enumerate(modules, 1) if not name.startswith("foxhunt.")), 1)


@cache
def _is_number(kind: type) -> bool:
    return kind is type(None) or (issubclass(kind, _NUMBERS) and kind is not bool)


@cache
def _is_nested(kind: type) -> bool:
    return issubclass(kind, (*_LISTS, dict))


def flat(row: Any) -> Mapping[Any, Any]:
    """A mapping of single values. Nested values get keys as in a JSON file, and a book's lists one for each level."""
    if type(row) is not dict:
        if isinstance(row, pd.Series):
            row = ({"date": row.name} if isinstance(row.name, datetime) else {}) | row.to_dict()
        elif hasattr(row, "_asdict"):
            row = row._asdict()
        elif _is_listed(row):
            return dict(zip(_LISTED, row, strict=True))
        elif not isinstance(row, Mapping):
            raise DataError(
                f"A row must map the names of columns to values, or be the six numbers {', '.join(_LISTED)}, "
                f"but this is a {type(row).__name__}."
            )
    if not any(map(_is_nested, map(type, row.values()))):
        return row
    if nested := {key: row[key] for key in row if isinstance(row[key], dict) or _is_levels(key, row[key])}:
        leaves = flatten(nested)
        others = {_SIDE.sub(lambda side: "asks." if side[0] == "bids." else "bids.", key): None for key in leaves}
        row = {key: value for key, value in row.items() if key not in nested} | others | leaves
    levels = any(re.search(r"(?i)(^|\.)(bids|asks)($|\.)", str(key)) for key in row)
    if levels and any(isinstance(value, str) and plain(value) in DELTA_WORDS for value in row.values()):
        raise refusal(_LABEL, OF_LEVELS)
    single = {}
    for key, value in row.items():
        if not isinstance(value, _LISTS):
            single[key] = value
        elif (side := str(key).lower()) in ("bids", "asks"):
            for level, pair in enumerate(value[:DEPTH], 1):
                if not isinstance(pair, _LISTS) or len(pair) < 2:
                    raise DataError(f"{_LABEL}'s {key} must be a list of [price, size] pairs, best first.")
                single[f"{side[:3]}_price_{level}"], single[f"{side[:3]}_size_{level}"] = pair[:2]
        elif side.startswith(("bid", "ask")):
            single |= {f"{side.removesuffix('s')}_{level}": item for level, item in enumerate(value[:DEPTH], 1)}
    # One side may show fewer levels than the other.
    for key in list(single):
        if isinstance(key, str) and key[:3] in ("bid", "ask") and key not in row:
            single.setdefault(("ask" if key[:3] == "bid" else "bid") + key[3:], None)
    return single


def framed(history: Any) -> Any:
    """Bars as ccxt lists them, or a dict of such lists by symbol, as tables. Any other history stays as it is."""
    if isinstance(history, dict):
        return {symbol: framed(own) for symbol, own in history.items()}
    listed = isinstance(history, list) and history and all(map(_is_listed, history))
    return pd.DataFrame(history, columns=list(_LISTED)) if listed else history


def _is_listed(row: Any) -> bool:
    return isinstance(row, _LISTS) and len(row) == len(_LISTED) and all(map(_is_number, map(type, row)))


def _is_levels(key: Any, value: Any) -> bool:
    """Whether this lists a book's levels in one of the ways that only JSON does."""
    return isinstance(value, list) and (key in ("b", "a") or any(isinstance(level, dict) for level in value[:1]))


def _table(row: Mapping[Any, Any]) -> Any:
    single = {str(key): [None if isinstance(value, (*_LISTS, Mapping)) else value] for key, value in row.items()}
    if not single:
        raise DataError(f"{_LABEL} is empty.")
    return from_frame(pd.DataFrame(single), _LABEL)
