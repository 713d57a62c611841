"""From a table to rows: stamps in nanoseconds, oldest first, and numbers in price units."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd

from foxhunt.core.errors import DataError
from foxhunt.data.notes import Notes, quoted
from foxhunt.data.parsing.dates import BAD_TIME, NO_TIME
from foxhunt.data.parsing.numerals import Numbers
from foxhunt.data.parsing.stamps import StampReader, to_utc
from foxhunt.data.readers.layout import Layout, find_layout
from foxhunt.data.readers.vendors import from_file_name
from foxhunt.data.roles import BOOK_FIELDS, PORTFOLIO_NAMES, PRICES, is_numeric_role
from foxhunt.data.rows import EXTRA, Rows
from foxhunt.data.series import MINUTE, Floats
from foxhunt.data.settings import DataSettings
from foxhunt.data.table import Table, categories, labels

Columns = dict[str, np.ndarray]

_SIGNS = {"b": 1, "buy": 1, "buyer": 1, "1": 1, "a": -1, "s": -1, "sell": -1, "seller": -1, "-1": -1}
_DATABENTO_SCALE, _DATABENTO_UNDEFINED = 1e9, 9e18
_SAYS_UTC = r"(?<![a-z])(utc|gmt)(?![a-z]| ?[-+]\d)"


def extract(table: Table, settings: DataSettings, notes: Notes) -> tuple[Rows, int]:
    """The rows that have a stamp, and how many rows were read."""
    return read_layout(find_layout(table, settings, notes), settings, notes)


def read_layout(layout: Layout, settings: DataSettings, notes: Notes) -> tuple[Rows, int]:
    table, vendor, roles = layout.table, layout.vendor, layout.roles
    day = settings.date or from_file_name(vendor, table, "day")
    stamps = StampReader(table, settings, notes, vendor.date_order, day).read(roles["time"], roles.get("date"))
    symbols, codes = _symbols(layout)
    columns = {"time": stamps.time, **_Values(layout, settings, notes, codes).read()}
    if codes is not None:
        columns["symbol"] = codes
    if "instrument_id" in roles:
        id_codes, ids = categories(table.columns[roles["instrument_id"]])
        numbers = [float(text) if text.isdecimal() else np.nan for text in ids.to_pylist()]
        columns["instrument_id"] = np.array(numbers)[id_codes]

    time_name = layout.names[roles["time"]]
    says_utc = (
        time_name == "gmttime"
        or re.search(_SAYS_UTC, table.names[roles["time"]].lower())
        or re.search(rf"(time ?zone|stamps|times)\W+(are |in |is )*{_SAYS_UTC}", table.title.lower())
    )
    kind = _kind(layout, stamps.time)
    stamp = "end" if kind != "bars" or time_name in ("closetime", "endtime") else vendor.stamp
    name = " ".join(filter(None, (vendor.name, table.form)))
    zone = stamps.zone or ("UTC" if says_utc and not stamps.written_in else None)
    rows = Rows(table.label, name, kind, columns, zone, settings.stamp or stamp, symbols)
    if vendor.note and not (settings.stamp and "--stamp" in vendor.note):
        notes.say(vendor.note)

    stamped = stamps.time != NO_TIME
    rows_read = len(rows)
    if not stamped.all():
        # A line with neither a stamp nor a price is blank.
        priced = np.isfinite(rows.price())
        notes.count("missing_time", np.sum(priced & ~stamped))
        rows_read, rows = int(np.sum(stamped | priced)), rows.take(stamped)
        if not len(rows):
            raise DataError(f"{table.label}: no row has a stamp in {quoted(table.heading(roles['time']))}.")
    newest_first = 2 * np.count_nonzero(rows.time[1:] < rows.time[:-1]) > np.count_nonzero(
        rows.time[1:] != rows.time[:-1]
    )
    if newest_first:
        rows = rows.take(slice(None, None, -1))
        notes.say("The rows run newest first, and were reversed.")

    def where(row: int) -> str:
        origin = np.flatnonzero(stamped)
        return table.where(int(origin[::-1][row] if newest_first else origin[row]))

    rows = in_zone(rows, settings, notes, vendor.clock, where, stamps.written_in)
    return (_print_on_the_book_after(rows) if "is_trade" in columns else rows), rows_read


def in_zone(
    rows: Rows, settings: DataSettings, notes: Notes, clock: str, where: Callable[[int], str], stated: str | None = None
) -> Rows:
    """Apply the zone that the file has `stated`, or --timezone. `clock` is what is known of the vendor's."""
    if rows.zone is not None:
        return replace(rows, zone=settings.timezone or rows.zone)
    zone = stated or settings.timezone
    if zone is None:
        hint = f" ({clock})" if clock else ""
        notes.say(f"The stamps have no zone and are kept as written{hint}. --timezone names one.")
        return rows
    time = to_utc(np.ascontiguousarray(rows.time), zone, rows.columns.get("symbol"), rows.kind != "bars")
    if (skipped := time == BAD_TIME).any():
        row = int(skipped.argmax())
        raise DataError(
            f"{where(row)}: {pd.Timestamp(rows.time[row])} never happened in {zone}, whose clocks went forward then. "
            "The stamps are in another zone: check --timezone."
        )
    notes.say(f"Read the stamps as clock times in {zone}.")
    return replace(rows.having(time=time), zone=settings.timezone or zone)


def _kind(layout: Layout, time: np.ndarray) -> Literal["bars", "ticks", "book"]:
    if layout.shape == "book":
        return "book"
    if layout.shape == "quote bars" or layout.roles.keys() & set(PRICES[:3]):
        return "bars"
    named_close = "close" in layout.roles and "clos" in layout.names[layout.roles["close"]]
    return "bars" if named_close or not (time[time != NO_TIME] % MINUTE).any() else "ticks"


def _symbols(layout: Layout) -> tuple[tuple[str, ...], np.ndarray | None]:
    """The symbols, and each row's index into them. One symbol on several venues counts as several."""
    table, roles = layout.table, layout.roles
    role = "symbol" if "symbol" in roles and table.first(roles["symbol"]) is not None else "instrument_id"
    if role in roles:
        codes, names = labels(table.columns[roles[role]])
    else:
        ticker = next(filter(None, table.tickers), None) or from_file_name(layout.vendor, table, "symbol")
        codes, names = None, [ticker or ""]
    # On plain trades the venue only says where each took place.
    if "venue" in roles and (layout.shape == "book" or "open" in roles):
        venue_codes, venue_texts = categories(table.columns[roles["venue"]])
        venues = venue_texts.to_pylist()
        if sum(map(bool, venues)) > 1:
            joint = venue_codes.astype(np.int64) + (0 if codes is None else codes.astype(np.int64) * len(venues))
            pairs, joint_codes = np.unique(joint, return_inverse=True)
            owners = pairs // len(venues)
            shared = np.bincount(owners)[owners] > 1
            names = [
                names[owner] + (f"@{venues[pair % len(venues)]}" if several else "")
                for pair, owner, several in zip(pairs, owners, shared, strict=True)
            ]
            codes = joint_codes
    return tuple(names), codes if len(names) > 1 else None


class _Values:
    """Reads the numeric columns of one layout."""

    def __init__(self, layout: Layout, settings: DataSettings, notes: Notes, symbols: np.ndarray | None) -> None:
        self.symbols = symbols
        self.layout, self.roles, self.settings, self.notes = layout, layout.roles, settings, notes
        numeric = [index for role, index in layout.roles.items() if is_numeric_role(role)]
        self.numbers = Numbers(layout.table, numeric, settings.decimal, notes)
        self.fixed_point = layout.vendor.name == "Databento" and self._is_fixed_point()

    def read(self) -> Columns:
        readers = {"book": self._book, "quote bars": self._quote_bars, "quotes": self._quotes, "bars": self._bars}
        columns = readers[self.layout.shape]()
        if self.layout.shape != "book" and (volume := self._volume()) is not None:
            columns["volume"] = volume
        if "funding" in self.roles:
            columns["funding"] = self._amount("funding")
        columns |= {role: self._price(role) for role in PORTFOLIO_NAMES if role in self.roles}
        for name, index in self.layout.features.items():
            columns[EXTRA + name] = self.numbers.read(index, suffixes=True)
        return columns

    def _is_fixed_point(self) -> bool:
        """Databento writes prices in billionths unless asked not to."""
        if self.layout.table.form.startswith("DBN"):
            return True
        role = "close" if "close" in self.roles else "bid_price_1"
        prices = self.numbers.read(self.roles[role]) if role in self.roles else np.zeros(0)
        prices = prices[~np.isnan(prices)]
        if fixed := bool(len(prices) and not (prices % 1).any() and np.abs(prices).max() >= 1e7):
            self.notes.say("Divided the prices by 1,000,000,000, Databento's fixed-point scale.")
        return fixed

    def _price(self, role: str, minor: bool = False) -> Floats:
        values = self.numbers.read(self.roles[role], minor=minor)
        if self.layout.vendor.name == "Databento":
            values[np.abs(values) >= _DATABENTO_UNDEFINED] = np.nan
        return values / _DATABENTO_SCALE if self.fixed_point else values

    def _amount(self, role: str, minor: bool = False) -> Floats:
        return self.numbers.read(self.roles[role], suffixes=True, minor=minor)

    def _volume(self) -> Floats | None:
        volume = self._amount("volume") if "volume" in self.roles else None
        if "tick_volume" in self.roles and (volume is None or not volume[0] > 0):
            self.notes.say("Used the tick volume, since the first bar has no traded volume.")
            return self._amount("tick_volume")
        return volume

    def _bars(self) -> Columns:
        columns = {role: self._price(role) for role in PRICES if role in self.roles}
        if "adj_close" in self.roles and self.settings.adjust:
            adjusted = self._price("adj_close")
            if np.isnan(adjusted).all():
                self.notes.say("The adjusted close is empty, so the plain close is used.")
            elif np.array_equal(adjusted, columns["close"], equal_nan=True):
                self.notes.say("The adjusted close equals the close throughout.")
            else:
                if self.settings.portfolio and self.symbols is not None:
                    has_any = np.bincount(self.symbols, ~np.isnan(adjusted)) > 0
                    adjusted = np.where(has_any[self.symbols], adjusted, columns["close"])
                    if not has_any.all():
                        self.notes.say("Used the plain close of instruments whose adjusted close is empty.")
                factor = adjusted / np.where(columns["close"] == 0, np.nan, columns["close"])
                columns = {role: values * factor for role, values in columns.items()} | {"close": adjusted}
                self.notes.say("Used the adjusted close, and scaled open, high and low with it. --no-adjust does not.")
        if "spread" in self.roles:
            columns["spread"] = self._spread(columns["close"])
        elif {"bid_price_1", "ask_price_1"} <= self.roles.keys():
            columns["spread"] = self._price("ask_price_1") - self._price("bid_price_1")
        return columns

    def _spread(self, close: Floats) -> Floats:
        spread, unit = self._price("spread"), self.settings.spread_unit
        if unit is None:
            early = close[:1000][np.isfinite(close[:1000])]
            places = next((n for n in range(9) if np.allclose(np.round(early, n), early, rtol=1e-12, atol=0)), 9)
            unit = 10.0**-places if self.layout.vendor.points else 1.0
            if self.layout.vendor.points:
                self.notes.say(
                    f"Took the spread as points of {unit:g}, the last decimal of the prices (see --spread-unit). "
                    "The prices are the bid's, as written."
                )
            elif places and (spread > 0).any() and not (spread % 1 > 0).any():
                raise DataError(
                    f"{self.layout.table.label}: the spread is in whole numbers but the prices are not, so it may "
                    f"count points. Pass --spread-unit {10.0**-places:.{places}f} if it does, --spread-unit 1 if it "
                    "is in price units, or --columns spread= to leave it out."
                )
        return spread * unit

    def _quote_bars(self) -> Columns:
        both = [name for name in PRICES if {f"bid_{name}", f"ask_{name}"} <= self.roles.keys()]
        sides = {name: (self._price(f"bid_{name}"), self._price(f"ask_{name}")) for name in both}
        bid, ask = sides["close"]
        self.notes.say(
            "Bars are the mid of bid and ask, with the closing spread. The first and last price shown are the bid's."
        )
        return {name: (low + high) / 2 for name, (low, high) in sides.items()} | {"spread": ask - bid, "bid_close": bid}

    def _quotes(self) -> Columns:
        bid, ask = self._price("bid_price_1"), self._price("ask_price_1")
        self.notes.say("The quotes have no sizes, so each is read as a price, the mid, with a spread.")
        return {"bid": bid, "ask": ask, "close": (bid + ask) / 2}

    def _book(self) -> Columns:
        columns: Columns = {}
        for field in BOOK_FIELDS:
            read = self._price if "price" in field else self._amount
            columns[field] = np.column_stack([read(f"{field}_{n + 1}", n > 0) for n in range(self.layout.levels)])
        if not {"trade_price", "trade_size"} <= self.roles.keys():
            return columns
        price, size = self._price("trade_price"), self._amount("trade_size")
        if "side" in self.roles and not (size < 0).any():
            size *= self._by_label("side", lambda text: _SIGNS.get(text, 0))
        elif np.sum(size > 0) > 50 and not (size < 0).any():
            self.notes.say("The trade sizes have no sign and there is no side column, so the aggressor is unknown.")
            size = np.zeros_like(size)
        if "action" in self.roles:
            traded = self._by_label("action", lambda text: text in ("t", "trade"))
            # Auction crosses come without a side.
            self.notes.count("off_book_trades", np.sum(traded & (size == 0)))
            price[~traded | (size == 0)] = np.nan
            columns["is_trade"] = traded
        return columns | {"trade_price": price, "trade_size": size}

    def _by_label(self, role: str, meaning: Callable[[str], int]) -> np.ndarray:
        codes, texts = categories(self.layout.table.columns[self.roles[role]])
        return np.array([meaning(text.strip().lower()) for text in texts.to_pylist()])[codes]


def _print_on_the_book_after(rows: Rows) -> Rows:
    """Databento reports a trade with the book before it, then the book's change on a row of the same stamp.

    The print moves to that second row. Left on the first, it would foretell a change that has already happened.
    """
    trade, price, size = (rows.columns[name].copy() for name in ("is_trade", "trade_price", "trade_size"))
    paired = trade[:-1] & ~trade[1:] & (rows.time[:-1] == rows.time[1:])
    if "symbol" in rows.columns:
        paired &= np.diff(rows.columns["symbol"]) == 0
    first = np.flatnonzero(paired)
    price[first + 1], size[first + 1] = price[first], size[first]
    price[first] = np.nan
    return rows.having(is_trade=None, trade_price=price, trade_size=size)
