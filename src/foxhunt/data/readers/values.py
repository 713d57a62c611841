"""A table's numeric columns, in price units."""

import re
import zlib
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from foxhunt.core.errors import DataError
from foxhunt.data import names
from foxhunt.data.categories import as_codes, holds_categories
from foxhunt.data.notes import Notes, quoted
from foxhunt.data.parsing.dates import BAD_TIME, midnights
from foxhunt.data.parsing.numerals import Numbers
from foxhunt.data.readers.layout import Layout
from foxhunt.data.readers.prints import F_LAST, Columns
from foxhunt.data.readers.scales import DATABENTO_UNDEFINED, decimals, divisor, last_decimal
from foxhunt.data.roles import BOOK_FIELDS, PRICES, first_named, is_numeric_role
from foxhunt.data.rows import EXTRA, FACTOR
from foxhunt.data.series import QUEUE_EVENTS, Floats
from foxhunt.data.settings import DataSettings
from foxhunt.data.table import by_label

_SIGNS = {"b": 1, "buy": 1, "buyer": 1, "1": 1, "a": -1, "s": -1, "sell": -1, "seller": -1, "-1": -1}
_SCALED = (*PRICES, "bid_price_1", "ask_price_1", "bid_close", "ask_close")
_LEAST_SPLIT = 1.2
_MOST_BORROW = 5.0
_ANSWERS = dict.fromkeys(("1", "true", "t", "yes", "y", "x"), 1.0)
_ANSWERS |= dict.fromkeys(("0", "false", "f", "no", "n", ""), 0.0)


class ValueReader:
    """Reads the numeric columns of one layout."""

    def __init__(self, layout: Layout, settings: DataSettings, notes: Notes, symbols: np.ndarray | None) -> None:
        self.symbols = symbols
        self.layout, self.roles, self.settings, self.notes = layout, layout.roles, settings, notes
        numeric = [index for role, index in layout.roles.items() if is_numeric_role(role)]
        self.numbers = Numbers(layout.table, numeric, settings.decimal, notes)
        self.divisor = self._divisor()
        self._counts_ticks = layout.vendor.name in ("MetaTrader 4", "HistData", "Dukascopy")

    def read(self) -> Columns:
        readers = {"book": self._book, "quote bars": self._quote_bars, "quotes": self._quotes, "bars": self._bars}
        columns = readers[self.layout.shape]()
        if self.layout.shape != "book" and "volume" not in columns and (volume := self._volume()) is not None:
            columns["volume"] = volume
        if "funding" in self.roles:
            columns["funding"] = self._amount("funding")
        columns |= {role: self._price(role) for role in names.PORTFOLIO_NAMES if role in self.roles}
        others = {"borrow_rate": self._borrow_rate, "delisting_return": self._delisting, "member": self._member}
        columns |= {role: read(self.roles[role]) for role, read in others.items() if role in self.roles}
        if "volume" in columns and self._counts_ticks:
            columns["tick_counts"] = np.ones(len(columns["volume"]))
        for name, index in self.layout.features.items():
            columns[EXTRA + name] = self._feature(name, index)
        return columns

    def _borrow_rate(self, index: int) -> Floats:
        table, rates = self.layout.table, self.numbers.read_returns(index)
        unit = f"{table.names[index]} {table.first(index)}".lower()
        rates = rates / (1e4 if "bps" in unit else 100 if re.search("%|pct|percent", unit) else 1)
        for row in np.flatnonzero(np.abs(rates) > _MOST_BORROW)[:1]:
            raise DataError(
                f"{table.where(row)}: {quoted(table.names[index])} is {rates[row]:g}, which is {rates[row]:.0%} a year "
                "to borrow. If it is in percent, add % to its name. To leave it out, pass --columns borrow_rate=."
            )
        self.notes.say(f"Short positions pay the yearly rate in {quoted(table.names[index])}.")
        return np.maximum(rates, 0)

    def _delisting(self, index: int) -> Floats:
        """Values below -1 are codes for a return that is not known."""
        table, returns = self.layout.table, self.numbers.read_returns(index)
        returns = returns / (100 if "%" in f"{table.names[index]}{table.first(index)}" else 1)
        return np.where(returns >= -1, returns, np.nan)

    def _member(self, index: int) -> Floats:
        member = self._by_label("member", lambda text: _ANSWERS.get(text.removesuffix(".0"), np.nan))
        for row in np.flatnonzero(np.isnan(member))[:1]:
            raise DataError(
                f"{self.layout.table.where(row)}: {quoted(self.layout.table.names[index])} must be true or false, or "
                "1 or 0. If it does not say what is in the universe, pass --columns member=."
            )
        return member

    def _feature(self, name: str, index: int) -> Floats:
        if name not in self.settings.features:  # An instrument of a wide table.
            return self._closes(index)
        if holds_categories(column := self.layout.table.columns[index]):
            return as_codes(name, column, self.notes)
        if not np.isnan(values := self.numbers.read_feature(index)).all():
            self.notes.numeric.add(name)
        return values

    def _closes(self, index: int) -> Floats:
        """They may turn out to be returns."""
        returns = index == self.roles.get("return") or self.settings.returns not in (None, "none")
        if returns or str(self.layout.table.first(index)).endswith("%"):
            return self.numbers.read_returns(index)
        return self.numbers.read(index)

    def _divisor(self) -> float:
        vendor, table = self.layout.vendor.name.split(" ")[0], self.layout.table
        if vendor not in ("Databento", "Lean"):
            return 1.0
        columns = [self.roles[role] for role in _SCALED if role in self.roles]
        found = divisor(vendor, table, columns, np.concatenate([self.numbers.read(i) for i in columns]))
        if found != 1 and not table.form.startswith("DBN"):
            self.notes.say(f"Divided the prices by {found:,.0f}, {vendor}'s fixed-point scale.")
        return found

    def _price(self, role: str, minor: bool = False) -> Floats:
        values = self._closes(self.roles[role]) if role == "close" else self.numbers.read(self.roles[role], minor=minor)
        if self.layout.vendor.name == "Databento":
            values[np.abs(values) >= DATABENTO_UNDEFINED] = np.nan
        return values if self.divisor == 1 else values / self.divisor

    def _amount(self, role: str, minor: bool = False) -> Floats:
        return self.numbers.read(self.roles[role], suffixes=True, minor=minor)

    def _volume(self) -> Floats | None:
        volume = self._amount("volume") if "volume" in self.roles else None
        if "tick_volume" in self.roles and (volume is None or not volume[0] > 0):
            self._counts_ticks = True
            self.notes.say("Used the tick volume, since the first bar has no traded volume.")
            return self._amount("tick_volume")
        return volume

    def _bars(self) -> Columns:
        columns = {role: self._price(role) for role in PRICES if role in self.roles}
        headings = self.layout.names
        if headings[self.roles["close"]] in names.CRSP_PRICES:  # A minus marks a midpoint, on a day without trades.
            columns = {role: np.abs(values) for role, values in columns.items()}
        spread = self._spread(columns) if "spread" in self.roles else None
        if spread is None and {"bid_price_1", "ask_price_1"} <= self.roles.keys():
            spread = self._price("ask_price_1") - self._price("bid_price_1")
        if "adj_close" in self.roles and self.settings.adjust:
            columns = self._adjusted(columns, self._price("adj_close"))
        if "return" in self.roles:
            name = headings[self.roles["return"]]
            of_vendor = names.VENDORS_RETURNS.get(name, set()) & set(headings)
            is_total = name in names.TOTAL_RETURN_NAMES.split() or of_vendor
            with suppress(DataError):  # A column of words holds no returns.
                columns["total_return" if is_total else "return"] = self._closes(self.roles["return"])
        if {"forward", "forward_expiry"} <= self.roles.keys():
            columns["forward"] = self._price("forward")
        for i, power in self.layout.factors.items():
            columns[f"{FACTOR}{power}:{self.layout.table.names[i]}"] = self.numbers.read(i)
        meanings = {"expiry": _month, "forward_expiry": _month, "security": _number}
        columns |= {role: self._by_label(role, meaning) for role, meaning in meanings.items() if role in self.roles}
        if "series" in self.roles and self._by_label("series", lambda text: text == "eq").any():
            columns["ordinary"] = self._by_label("series", lambda text: text.upper() in names.ORDINARY_SERIES)
        return columns if spread is None else columns | {"spread": spread}

    def _adjusted(self, prices: Columns, adjusted: Floats) -> Columns:
        close = prices["close"]
        if np.isnan(adjusted).all():
            self.notes.say("The adjusted close is empty, so the plain close is used.")
            return prices
        if np.array_equal(adjusted, close, equal_nan=True):
            self.notes.say("The adjusted close equals the close throughout.")
            return prices | {"factor": np.ones(len(close))}
        if (turned := adjusted * close < 0).any():
            row = int(turned.argmax())
            signs = ("negative", "positive")[:: 1 if close[row] > 0 else -1]
            raise DataError(
                f"{self.layout.table.where(row)}: the adjusted close is {signs[0]} where the close is {signs[1]} "
                f"({adjusted[row]:g} and {close[row]:g}), which would turn the moves upside down. Pass --no-adjust."
            )
        if self.settings.portfolio and self.symbols is not None:
            has_any = np.bincount(self.symbols, ~np.isnan(adjusted)) > 0
            adjusted = np.where(has_any[self.symbols], adjusted, close)
            if not has_any.all():
                self.notes.say("Used the plain close of instruments whose adjusted close is empty.")
        factor = adjusted / np.where(close == 0, np.nan, close)
        self.notes.say("Used the adjusted close, and scaled open, high and low with it. --no-adjust does not.")
        columns = {role: values * factor for role, values in prices.items()} | {"close": adjusted}
        columns |= {"adjusted": (np.abs(factor - 1) > 0).astype(float), "factor": factor}
        if "adj_volume" in self.roles:
            columns["volume"] = self._amount("adj_volume")
        elif "volume" in self.roles and self._shows_splits(factor):
            self.notes.say("Scaled the volume against the prices, so that a split makes no step in it.")
            columns["volume"] = self._amount("volume") / factor
        return columns | ({"volume_adjusted": np.ones(len(close))} if "volume" in columns else {})

    def _shows_splits(self, factor: Floats) -> bool:
        """Whether the adjustment steps where a column of splits says so. Then the close and the volume are raw."""
        column = first_named(self.layout.names, names.SPLIT_NAMES)
        if column is None:
            return False
        split = by_label(self.layout.table.columns[column], lambda text: not re.fullmatch(r"([01]([.,]0*)?)?", text))
        return bool(((np.abs(np.diff(np.log(factor))) > np.log(_LEAST_SPLIT)) & (split[1:] | split[:-1])).any())

    def _spread(self, prices: Columns) -> Floats | None:
        spread = self._price("spread")
        if self.settings.spread_unit is not None:
            return spread * self.settings.spread_unit
        if not self.layout.vendor.points and _measures_the_bar(spread, prices):
            self.notes.say("The column named spread measures the bar's own range, so it is no cost. See --spread-unit.")
            return None
        widest = np.fmax(np.abs(prices["close"]) / 25, 3 * (prices.get("high", np.inf) - prices.get("low", 0)))
        if (spread % 1 > 0).any() and np.mean(spread > widest) > 0.8:
            raise DataError(
                f"{self.layout.table.label}: the spread is over 4% of the price and far wider than the bars. Pass "
                "--spread-unit 1 if it is ask less bid in price units, or leave it out with --columns spread=."
            )
        if (spread % 1 > 0).any() or not (spread > 0).any():
            return spread
        table, values = self.layout.table, np.column_stack(list(prices.values()))
        if not self.layout.vendor.points:
            if places := last_decimal(values, set()):
                raise DataError(
                    f"{table.label}: the spread is in whole numbers but the prices are not, so it may "
                    f"count points. Pass --spread-unit {10.0**-places:.{places}f} if it does, --spread-unit 1 if it "
                    "is in price units, or --columns spread= to leave it out."
                )
            return spread
        codes = np.zeros(len(spread), int) if self.symbols is None else self.symbols
        written = [pair for role in prices for pair in zip(codes, decimals(table, self.roles[role]), strict=False)]
        points = np.ones(codes.max() + 1)
        for code in np.unique(codes):
            points[code] = 10.0 ** -last_decimal(values[codes == code], {n for own, n in written if own == code})
        sizes = " or ".join(f"{point:g}" for point in np.unique(points[codes]))
        self.notes.say(f"Took the spread as points of {sizes}, the last decimal of the prices (see --spread-unit).")
        return spread * points[codes]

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
        columns |= {role: self.numbers.read_feature(self.roles[role]) for role in QUEUE_EVENTS if role in self.roles}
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
            price[~traded], size[~traded] = np.nan, 0.0
            flags = np.nan_to_num(self.numbers.read(self.roles["flags"])) if "flags" in self.roles else np.zeros(1)
            ends = np.broadcast_to(flags.astype(np.int64) & F_LAST > 0, len(price))
            columns |= {"is_trade": traded, "ends_event": ends, "trade_amount": np.abs(self._amount("trade_size"))}
        return columns | {"trade_price": price, "trade_size": size}

    def _by_label(self, role: str, meaning: Callable[[str], float]) -> np.ndarray:
        return by_label(self.layout.table.columns[self.roles[role]], lambda text: meaning(text.lower()))


def _measures_the_bar(spread: Floats, prices: Columns) -> bool:
    """Whether a spread is high less low or close less open, in price units or relative to the price."""
    ranges = [np.abs(prices[a] - prices[b]) for a, b in (("high", "low"), ("close", "open")) if {a, b} <= prices.keys()]
    sizes = (size * scale for size in ranges for scale in (1, 1 / prices["close"], 100 / prices["close"]))
    fits = any(np.mean(np.abs(np.abs(spread) - size) <= 0.1 * size) > 0.8 for size in sizes)
    # In a quiet market, the range and a true spread are both one tick.
    return fits and np.unique(spread, return_counts=True)[1].max() < len(spread) / 2


def _number(text: str) -> float:
    """Stands for a label in every file alike."""
    return float(zlib.crc32(text.encode())) if text else np.nan


def _month(text: str) -> float:
    """A contract's month, counted from 1970. A name such as CLH21 gets a negative number, and other values none."""
    match = re.match(rf"{names.YEAR_MONTH}(?=(\d\d)?$)|\d{{4}}-\d\d", text)
    day = midnights([match[0].replace("-", "") + "01" if match else text or "?"], "dmy")
    if day[0] != BAD_TIME:
        return float(day.view("datetime64[ns]").astype("datetime64[M]").astype(int)[0])
    return -_number(text) if re.search(r"[a-z].*\d|\d{4}[a-z]", text) else np.nan
