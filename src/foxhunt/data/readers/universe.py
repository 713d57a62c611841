"""The rows of many instruments, from long tables, wide ones, or a table for each, sorted out by symbol."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from foxhunt.core.errors import DataError
from foxhunt.data.categories import holds_categories
from foxhunt.data.cleaning.symbols import ID_ADVICE, is_by_id, outright
from foxhunt.data.names import BAR_NAMES, ROLE_NAMES, SYMBOL_NAMES
from foxhunt.data.notes import Notes, listed, quoted
from foxhunt.data.panel import Panel
from foxhunt.data.readers.containers import from_frame, read_part
from foxhunt.data.readers.extract import read_layout
from foxhunt.data.readers.files import FilePart, all_parts, is_path, stem
from foxhunt.data.readers.header import find_any_head
from foxhunt.data.readers.layout import Layout, is_contract_month, settle_time
from foxhunt.data.readers.lobster import pair_up
from foxhunt.data.readers.specs import extract_with_specs
from foxhunt.data.readers.vendors import Vendor
from foxhunt.data.roles import PRICES, columns_text, explicit_roles, first_named, inner_names, plain, roles_of
from foxhunt.data.rows import EXTRA, Rows
from foxhunt.data.series import Series
from foxhunt.data.settings import DataSettings
from foxhunt.data.table import Table, is_text

_FILLER = (
    r"(\d+ ?(s|sec|m|min|minute|h|hr|hour|d|day|w|wk|week)s?|[mhdw]\d\d?|(19|20)\d\d([-_]?\d\d){0,2}|q[1-4]|to"
    r"|part[-_]?\d+|\(\d+\)|daily|hourly|weekly|minute|day|eod|intraday"
    r"|data|prices?|bars|ohlcv?|history|historical|adjusted|full)"
)
"""What a file's name may hold beside its symbol."""


def is_by_symbol(item: object) -> bool:
    """Whether this is a dict of each symbol's data, and not a dict of one table's columns."""

    def is_data(symbol: object, value: object) -> bool:
        if isinstance(value, pd.Series):
            return isinstance(value.index, pd.DatetimeIndex) and plain(str(symbol)) != "close"
        if isinstance(value, list | tuple):
            return bool(value) and all(is_path(piece) and Path(piece).exists() for piece in value)
        return is_path(value) or isinstance(value, Series | pd.DataFrame) or hasattr(type(value), "schema")

    return isinstance(item, Mapping) and bool(item) and all(is_data(*pair) for pair in item.items())


@dataclass
class UniverseReader:
    """Gathers what is read."""

    settings: DataSettings
    notes: Notes
    symbol_names: str = SYMBOL_NAMES
    """What a symbol column may be called, beside the usual names."""
    pieces: dict[str, list[Rows]] = field(default_factory=dict)
    files: list[str] = field(default_factory=list)

    def read(self, items: list[object], skipped: tuple[object, ...] = ()) -> None:
        """`skipped` are the job's other tables, which may lie in the same folder."""
        parts = all_parts(items, skipped)
        folders = len({Path(part.label).parent for part in parts}) > 1
        for part in pair_up(parts):
            if isinstance(part, tuple):
                raise DataError(
                    f"{part[0].label} holds order books. A portfolio is made of bars: leave out --portfolio."
                )
            self._add(self._table(part), symbol_of(part, folders), alone=len(parts) == 1)
        for number, item in enumerate(items, 1):
            if isinstance(item, Mapping) and is_by_symbol(item):
                for symbol, data in item.items():
                    for table in self._tables(data, f"The table of {quoted(symbol)}"):
                        self._add_one(table, str(symbol).strip())
            elif not is_path(item):
                for table in self._tables(item, "The table" if len(items) == 1 else f"Table {number}"):
                    self._add(table, "", alone=len(items) == 1)

    def _table(self, part: FilePart) -> Table:
        self.files.append(part.label)
        return read_part(part, self.settings, self.notes)

    def _tables(self, data: object, label: str) -> Iterator[Table]:
        if isinstance(data, Series | Panel):
            raise DataError(f"{label} is loaded already. For a portfolio, pass the files or tables that it came from.")
        if isinstance(data, list | tuple):
            yield from (table for piece in data for table in self._tables(piece, label))
        elif is_path(data):
            yield from map(self._table, all_parts([data]))
        else:
            yield from_frame(data, label)

    def _add_one(self, table: Table, symbol: str) -> None:
        """A table that the user has named. Only contracts of that root keep the symbols that they have in it."""
        for rows in self._extract(table).by_symbol():
            contract = outright(rows.symbols[0])
            self._keep(rows if contract and contract["root"] == symbol else replace(rows, symbols=(symbol,)))

    def _add(self, table: Table, file_symbol: str, alone: bool) -> None:
        if table.tickers:
            for columns in table.by_ticker().values():
                self._keep(self._listed(self._extract(table.select(columns))))
            return
        chosen = explicit_roles(table, self.settings.columns)
        column = chosen["symbol"] if "symbol" in chosen else self._symbol_column(table)
        if column is None and (layout := _wide_layout(table, chosen, alone)):
            wide = read_layout(layout, self.settings, self.notes)
            self.notes.rows_read += len(wide) * (len(layout.features) - 1)
            self.notes.say("Read each column as the closes of one instrument.")
            if words := [name for i, name in enumerate(table.names) if name and i not in layout.roles.values()]:
                self.notes.say(f"Did not use the columns {listed(words)}, which hold words.")
            for key, i in layout.features.items():
                closes = {"time": wide.time, "close": wide.columns[EXTRA + key]}
                self._keep(self._listed(replace(wide, columns=closes, symbols=(table.names[i].strip(),))))
            return
        rows = self._extract(table, () if column is None else (f"symbol={column + 1}",))
        if rows.symbols == ("",):
            if not file_symbol:
                raise DataError(
                    f"{table.label} does not say which instrument it holds. Name its symbol column with "
                    "--columns symbol=NAME, or pass a dict of tables by symbol."
                )
            self.notes.say("Took the symbols from the files' names.")
            rows = replace(rows, symbols=(file_symbol,))
        for own_rows in rows.by_symbol():
            self._keep(own_rows)

    def _symbol_column(self, table: Table) -> int | None:
        """In a wide table, SYM and COIN are symbols themselves."""
        names = [
            name if (is_text(column) and not _is_price(table.first(i))) or not name.isupper() or len(name) > 4 else ""
            for i, (name, column) in enumerate(zip(table.names, table.columns, strict=True))
        ]
        names = [name * (not is_contract_month(table, i)) for i, name in enumerate(names)]
        return first_named(names, f"{ROLE_NAMES['symbol']} {self.symbol_names}")

    def _extract(self, table: Table, columns: tuple[str, ...] = ()) -> Rows:
        """A feature that this table lacks is left to the others."""
        names = set(map(plain, table.names))
        features = tuple(name for name in self.settings.features if plain(name) in names or name.isdecimal())
        own = self.settings.model_copy(update={"features": features, "columns": self.settings.columns + columns})
        rows = extract_with_specs(table, own, self.notes)
        if is_by_id(rows):
            self.notes.say(ID_ADVICE)
        return rows

    def _listed(self, rows: Rows) -> Rows:
        """Where instruments share the lines of a table, a blank is no row."""
        priced = rows.take(~np.isnan(rows.price()))
        self.notes.rows_read -= len(rows) - len(priced)
        return priced

    def _keep(self, rows: Rows) -> None:
        if rows.symbols[0]:
            self.pieces.setdefault(rows.symbols[0], []).extend([rows] if len(rows) else [])
        else:
            self.notes.count("missing_symbol", len(rows))


def _is_price(value: object) -> bool:
    return value is None or bool(re.fullmatch(r"[-+]?\d+[.,]\d+", str(value)))


def _wide_layout(table: Table, chosen: dict[str, int | None], alone: bool) -> Layout | None:
    """For a time column beside a column of closes for each symbol. C, V, T and LOW are tickers as well as roles."""
    inner = inner_names(table.names)
    meanings = [roles_of(name) for name in inner]
    spelled = [roles_of(name) if len(name) > 3 or not name.isascii() else set() for name in inner]
    played, known = set().union(*meanings), sum(map(bool, meanings))
    prices = any(role.endswith("close") or "price" in role for roles in spelled for role in roles)
    all_known = all(roles or not name for name, roles in zip(table.names, meanings, strict=True))
    terse = all_known or (set(PRICES) <= played and 3 * known >= len(meanings))
    beside = first_named(table.names, BAR_NAMES["return"]) is not None and len(table.names) < 4
    if prices or terse or beside or chosen.keys() - {"time", "date", "symbol"}:
        return None
    roles = {role: i for i, found in reversed(list(enumerate(spelled))) for role in found & {"time", "date"}}
    roles |= {role: i for role, i in chosen.items() if i is not None}
    names = [plain(name) for name in table.names]
    settle_time(table, roles, names, chosen, Vendor(""))
    closes = {f"close {i}": i for i, name in enumerate(table.names) if name and i not in roles.values()}
    if len(closes) < (1 if alone else 2):
        return None
    stamps = pa.table({role: table.columns[i] for role, i in roles.items()}).drop_null()
    if stamps.group_by(list(roles)).aggregate([]).num_rows < 0.7 * len(stamps):
        raise DataError(
            f"{table.label}: the stamps repeat, so this is a long table, with a row for each instrument and time. "
            f"Name its columns with --columns symbol=NAME,close=NAME. {columns_text(table)}"
        )
    closes = {key: i for key, i in closes.items() if not holds_categories(table.columns[i])} or closes
    first = min(closes.values())
    names[first] = "close"
    return Layout(table, Vendor(""), "bars", roles | closes | {"close": first}, names, closes)


def read_side_tables(
    parts: list[FilePart], settings: DataSettings, notes: Notes, is_time: Callable[[str], bool]
) -> list[tuple[Table, str]]:
    """The files of a table beside the data, each with the symbol in its name if the names give several."""
    head_of, settings = partial(find_any_head, is_heading=is_time), settings.model_copy(update={"sheet": None})
    symbols = [symbol_of(part, folders=True) for part in parts]
    symbols = symbols if len(set(symbols)) > 1 else [""] * len(parts)
    return [(read_part(part, settings, notes, head_of), symbol) for part, symbol in zip(parts, symbols, strict=True)]


def symbol_of(part: FilePart, folders: bool) -> str:
    """AAPL from aapl_1d.csv.gz or 2024_AAPL.csv, and among several `folders` from AAPL/2024.csv."""
    name = stem(part.name)
    if outright(name):
        return name
    name = re.sub(rf"(?i)([-_ ,]+{_FILLER})+$", "", name)
    name = re.sub(rf"(?i)^({_FILLER}[-_ ]+)+", "", name)
    if folders and re.fullmatch(rf"(?i){_FILLER}|[\da-f]{{32}}-\d+", name):
        name = Path(part.label).parent.name.removeprefix("symbol=").removeprefix("ticker=")
    return name.upper()
