"""Files and tables in, one cleaned series out."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from foxhunt.core.errors import DataError
from foxhunt.core.memory import require_memory
from foxhunt.data.cleaning.futures import front_month, vendor_rolls
from foxhunt.data.cleaning.order import check_alike, join
from foxhunt.data.cleaning.resample import resample
from foxhunt.data.cleaning.rules import clean, flag_splits
from foxhunt.data.cleaning.symbols import by_expiry, choose
from foxhunt.data.notes import Notes
from foxhunt.data.readers.containers import from_frame, read_part
from foxhunt.data.readers.extract import extract
from foxhunt.data.readers.files import LESS_DATA, find, parts
from foxhunt.data.readers.lobster import pair_up, read_pair
from foxhunt.data.roles import BOOK_FIELDS
from foxhunt.data.rows import EXTRA, Rows
from foxhunt.data.series import HOUR, Bars, Book, Series, Source
from foxhunt.data.settings import DataSettings, bar_size


def load(data: Any, settings: DataSettings | None = None) -> Series:
    """Read one instrument's bars, ticks or order books.

    `data` is a path, a folder, a glob, a pandas, Polars or Arrow table, or a list of these. A Series is returned as
    it is. What was dropped, repaired or assumed is in `source.notes`. Whatever cannot be read with certainty raises
    DataError, naming the setting that would settle it.
    """
    if isinstance(data, Series):
        return data
    items = list(data) if isinstance(data, list | tuple) else [data]
    if len(items) == 1 and isinstance(items[0], Series):
        return items[0]
    if not items:
        raise DataError("No data was given. Name a file, a folder or a glob, or pass a table.")
    try:
        with np.errstate(all="ignore"):
            return _load(items, settings or DataSettings())
    except MemoryError as error:
        raise DataError(f"Memory ran out while reading the data. {LESS_DATA}") from error


def _load(items: list[Any], settings: DataSettings) -> Series:
    notes, names = Notes(), list[str]()
    files, sizes = zip(*_read_all(items, settings, notes, names), strict=True)
    if len(files) > 1:
        held = sum(values.nbytes for rows in files for values in rows.columns.values())
        require_memory(2 * held, f"Joining {len(files)} files", LESS_DATA)
    symbols = tuple(dict.fromkeys(symbol for rows in files for symbol in rows.symbols if symbol))
    symbol, pieces = choose([rows for rows in files if len(rows)], settings.symbol, notes)
    pieces = check_alike(pieces, notes) if pieces else []

    several = len({piece.symbols for piece in pieces}) > 1
    groups = by_expiry(pieces).values() if several else filter(None, [pieces])
    contracts = [rows for group in groups if len(rows := clean(join(group, notes), notes))]
    if not contracts:
        raise DataError(f"{files[0].label}: no row is left after cleaning. {' '.join(notes.sentences())}")
    rows = front_month(contracts, notes) if several else vendor_rolls(contracts[0], notes)
    if "funding" in rows.columns:
        rows = _with_funding_paid_once(rows, settings.funding_every, notes)
    if rows.kind == "bars" and "contract" not in rows.columns:
        flag_splits(rows, notes)
    if settings.resample:
        rows = resample(rows, settings.resample, notes)

    bid = rows.columns.get("bid_close")
    source = Source(
        format=" and ".join(dict.fromkeys(piece.format for piece in pieces)),
        rows_read=sum(sizes),
        files=tuple(names),
        symbol=symbol,
        notes=notes.sentences(),
        counts=notes.counts(bars=rows.kind != "book"),
        stamp=rows.stamp,
        symbols=symbols,
        bid_closes=None if bid is None else (float(bid[0]), float(bid[-1])),
    )
    return _series(rows, source)


def _read_all(items: list[Any], settings: DataSettings, notes: Notes, names: list[str]) -> Iterator[tuple[Rows, int]]:
    """Each table's rows and how many it held. The files read are added to `names`."""
    paths: dict[Path, Path] = {}
    for number, item in enumerate(items, 1):
        if isinstance(item, str | os.PathLike):
            paths |= {path.resolve(): path for path in find(os.fspath(item))}
        else:
            yield extract(from_frame(item, "The table" if len(items) == 1 else f"Table {number}"), settings, notes)
    if len(paths) > 1:
        size = sum(path.stat().st_size for path in paths.values())
        require_memory(size, f"Reading {len(paths):,} files", LESS_DATA)
    for found in pair_up([part for path in paths.values() for part in parts(path)]):
        if isinstance(found, tuple):
            names += [part.label for part in found]
            yield read_pair(*found, settings, notes)
        else:
            names.append(found.label)
            yield extract(read_part(found, settings, notes), settings, notes)


def _with_funding_paid_once(rows: Rows, every: str | None, notes: Notes) -> Rows:
    rate = rows.columns["funding"]
    if every is not None:
        # The payment at 08:00 is due on the first row whose close is at or after it.
        step = int(np.median(np.diff(rows.time[:100]))) if rows.stamp == "start" and len(rows) > 1 else 0
        period = (rows.time + step) // int(bar_size(every).amount)
        notes.say(f"Funding is paid every {every}, at the rate on the row that reaches that time.")
        return rows.having(funding=rate * np.diff(period, prepend=period[0]))
    repeats = (rate[1:] != 0) & (rate[1:] == rate[:-1]) & (np.diff(rows.time) < HOUR)
    if repeats.mean() > 0.5 if len(repeats) else False:
        notes.say(
            "The funding rate repeats from row to row and is charged on every one. "
            "If it is paid less often, pass --funding-every, as in --funding-every 8h."
        )
    return rows


def _series(rows: Rows, source: Source) -> Series:
    columns = {name: np.ascontiguousarray(values) for name, values in rows.columns.items()}
    price = np.ascontiguousarray(rows.price())
    if not np.isfinite(price).all():
        raise DataError(f"{rows.label}: some prices are too large to compute with. The file is corrupt.")
    bars = book = None
    if rows.kind == "book":
        levels = {field: columns[field] for field in BOOK_FIELDS}
        book = Book(**levels, trade_price=columns.get("trade_price"), trade_size=columns.get("trade_size"))
    else:
        # Of several contracts, one may lack a volume or a spread that the others have.
        volume, spread = (
            np.nan_to_num(columns[name]) if name in columns and "contract" in columns else columns.get(name)
            for name in ("volume", "spread")
        )
        bars = Bars(columns["open"], columns["high"], columns["low"], volume, spread)
    return Series(
        time=columns["time"],
        price=price,
        source=source,
        zone=rows.zone,
        bars=bars,
        book=book,
        contracts=rows.symbols if any(rows.symbols) else (source.symbol,),
        contract=columns.get("contract"),
        roll_gap=columns.get("roll_gap"),
        funding=columns.get("funding"),
        extra={name.removeprefix(EXTRA): values for name, values in columns.items() if name.startswith(EXTRA)},
    )
