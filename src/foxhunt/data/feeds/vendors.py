"""Databento's MBO schema, and Tardis's incremental L2 updates, as messages."""

from collections.abc import Mapping

import numpy as np

from foxhunt.core.errors import DataError
from foxhunt.data.feeds import messages
from foxhunt.data.feeds.messages import CLEAR, ENDS_EVENT, IMPLIED, SET, SNAPSHOT, TRADE, UNSOUND, Feed, cleared_before
from foxhunt.data.notes import Notes, quoted
from foxhunt.data.parsing.dates import NO_TIME
from foxhunt.data.parsing.numerals import Numbers
from foxhunt.data.parsing.stamps import StampReader
from foxhunt.data.readers.extract import symbols_of
from foxhunt.data.readers.layout import Layout
from foxhunt.data.readers.prints import F_LAST
from foxhunt.data.readers.scales import DATABENTO_UNDEFINED, divisor
from foxhunt.data.readers.vendors import Vendor
from foxhunt.data.roles import plain
from foxhunt.data.rows import Rows
from foxhunt.data.settings import DataSettings
from foxhunt.data.table import Table, is_text, labels

_F_TOP_OF_BOOK, _F_SNAPSHOT, _F_MAYBE_BAD_BOOK = 64, 32, 4
_MBO = {"tsevent", "action", "side", "price", "size", "orderid", "flags"}
_TARDIS = {"timestamp", "localtimestamp", "side", "price", "amount", "issnapshot"}
_NAMING = {"symbol": "symbol", "instrumentid": "instrument_id", "publisherid": "venue", "exchange": "venue"}
_ACTIONS = {
    "a": messages.ADD,
    "c": messages.CANCEL,
    "m": messages.MODIFY,
    "f": messages.FILL,
    "t": TRADE,
    "r": CLEAR,
    "n": messages.IGNORE,
}


def read_feed(table: Table, settings: DataSettings, notes: Notes) -> Feed | None:
    """The messages of a table of updates, or None for any other table."""
    names = set(map(plain, table.names))
    if names >= _MBO:
        return _mbo(_Columns(table, settings, notes))
    return _levels(_Columns(table, settings, notes)) if names >= _TARDIS else None


class _Columns:
    """A table's columns by their plain names."""

    def __init__(self, table: Table, settings: DataSettings, notes: Notes) -> None:
        if settings.features or settings.columns:
            raise DataError(f"{table.label}: a feed of messages has fixed columns. Leave out --features and --columns.")
        self.table, self.settings, self.notes = table, settings, notes
        self.index = {plain(name): index for index, name in enumerate(table.names)}

    def numbers(self, name: str) -> np.ndarray:
        return Numbers(self.table, [self.index[name]], self.settings.decimal, self.notes).read(self.index[name])

    def meaning(self, name: str, meanings: Mapping[str, int]) -> np.ndarray:
        codes, words = labels(self.table.columns[self.index[name]])
        for code, word in enumerate(words):
            if word.lower() not in meanings:
                self.refuse(codes == code, f"the {name} is {quoted(word)}, but must be one of {', '.join(meanings)}")
        return np.array([meanings[word.lower()] for word in words], np.int8)[codes]

    def refuse(self, bad: np.ndarray, problem: str) -> None:
        if bad.any():
            where = self.table.where(int(bad.argmax()))
            raise DataError(f"{where}: {problem}. A book needs every message, so fetch the file again.")

    def rows(self, vendor: str, stamp: str, arrival: str, columns: dict[str, np.ndarray]) -> Rows:
        reader = StampReader(self.table, self.settings, self.notes, None, None)
        time, arrived = (reader.read(self.index.get(name, self.index[stamp]), None).time for name in (stamp, arrival))
        self.refuse((time == NO_TIME) | (arrived == NO_TIME), "the message has no time")
        priced = ~np.isin(columns["action"], (CLEAR, messages.IGNORE)) & (columns["side"] != 0)
        sound = np.isfinite(columns["price"]) & np.isfinite(columns["size"]) & (columns["size"] >= 0)
        self.refuse(priced & ~sound, "the message needs a price, and a size of 0 or more")
        columns = {"time": time, "lag": arrived - time, **columns}
        roles = {role: self.index[name] for name, role in _NAMING.items() if name in self.index}
        symbols, codes = symbols_of(Layout(self.table, Vendor(vendor), "book", roles, list(self.index), {}))
        zone = self.settings.timezone or "UTC"
        rows = Rows(self.table.label, f"{vendor} {self.table.form}", "book", columns, zone, "end", symbols)
        return rows.having(symbol=codes)


def _mbo(read: _Columns) -> Feed:
    table, given = read.table, np.nan_to_num(read.numbers("flags")).astype(np.int64)
    if (given & _F_TOP_OF_BOOK).any():
        raise DataError(f"{table.label}: this publisher sends only its best quotes, not orders. Export it as mbp-1.")
    action, side = read.meaning("action", _ACTIONS), read.meaning("side", {"b": 1, "a": -1, "n": 0})
    price, ids = read.numbers("price"), table.columns[read.index["orderid"]]
    price[np.abs(price) >= DATABENTO_UNDEFINED] = np.nan
    price = price / divisor("Databento", table, [read.index["price"]], price)
    edits = np.isin(action, (messages.ADD, messages.CANCEL, messages.MODIFY))
    read.refuse(edits & (side == 0), "the order has no side")
    read.refuse(edits & np.asarray(ids.is_null()), "the order has no id")
    # Ids may be too long for a float, so they are compared as integers or as they are written.
    order = np.asarray(ids.fill_null("" if is_text(ids) else 0))
    flags = SNAPSHOT * (given & _F_SNAPSHOT > 0) | UNSOUND * (given & _F_MAYBE_BAD_BOOK > 0)
    columns = {"action": action, "side": side, "price": price, "size": read.numbers("size"), "order": order}
    if "instrumentid" in read.index:
        columns["instrument_id"] = read.numbers("instrumentid")
    rows = read.rows("Databento", "tsevent", "tsrecv", columns | {"flags": flags})
    # Nasdaq marks a trade as the last of its event, and then sends the book's change under the same stamp.
    goes_on = np.isin(action, (TRADE, messages.FILL)) & np.append(np.diff(rows.time) == 0, False)
    advice = "Request the data from midnight UTC, where Databento puts a snapshot, or export it as mbp-10."
    return Feed(rows.having(flags=flags | ENDS_EVENT * ((given & F_LAST > 0) & ~goes_on)), "orders", advice)


def _levels(read: _Columns) -> Feed:
    snapshot = read.meaning("issnapshot", {"true": 1, "false": 0, "1": 1, "0": 0}) > 0
    columns = {"action": np.full(len(snapshot), SET), "side": read.meaning("side", {"bid": 1, "ask": -1})}
    columns |= {"price": read.numbers("price"), "size": read.numbers("amount"), "flags": SNAPSHOT * snapshot}
    rows = read.rows("Tardis", "timestamp", "localtimestamp", columns)
    if "symbol" in rows.columns:
        rows = rows.take(np.argsort(rows.columns["symbol"], kind="stable"))
    # The rows of one message share their time of arrival, and those of a snapshot their stamp too.
    snapshot, symbol = rows.columns["flags"] > 0, rows.columns.get("symbol", np.zeros(len(rows)))
    parts = (rows.arrival(), rows.time * snapshot, snapshot, symbol)
    starts = np.append(True, np.any([np.diff(part) != 0 for part in parts], 0))
    # A snapshot among updates marks a new connection. Some exchanges send nothing but snapshots, and each is a book.
    beside_update = (np.diff(snapshot[starts]) != 0) & (np.diff(symbol[starts]) == 0)
    reconnects = snapshot & (np.append(beside_update, False) | np.append(False, beside_update))[np.cumsum(starts) - 1]
    rows = rows.having(flags=SNAPSHOT * reconnects | ENDS_EVENT * np.append(starts[1:], True))
    advice = "Name a whole day's file, which begins with one."
    return Feed(cleared_before(rows, np.flatnonzero(starts & snapshot), IMPLIED), "levels", advice)
