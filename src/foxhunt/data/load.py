"""Files and tables in, one cleaned series or a panel of them out."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np

from foxhunt.core import progress
from foxhunt.core.errors import ConfigError, DataError
from foxhunt.core.memory import require_memory
from foxhunt.data.assemble import assemble
from foxhunt.data.benchmark import with_benchmark
from foxhunt.data.categories import decoded
from foxhunt.data.cleaning.symbols import choose, join_daily_ids
from foxhunt.data.feeds.reading import read_inputs
from foxhunt.data.joins.attach import join_tables
from foxhunt.data.joins.files import JoinedTables
from foxhunt.data.joins.rules import Joins
from foxhunt.data.notes import OR_PORTFOLIO, Notes, listed
from foxhunt.data.panel import Data, Panel, Spec
from foxhunt.data.portfolio import read_panel
from foxhunt.data.readers.files import LESS_DATA, is_path
from foxhunt.data.readers.universe import is_by_symbol
from foxhunt.data.series import Series
from foxhunt.data.settings import JOIN_SETTINGS, DataSettings


@progress.task("Reading the data")
def load(
    data: Any,
    settings: DataSettings | None = None,
    *,
    instruments: object = None,
    fx: object = None,
    join: object = None,
    benchmark: object = None,
    trained: Joins | None = None,
    known: Mapping[str, Spec] = {},
    least_rows: int = 64,
) -> Data:
    """One instrument's bars, ticks or order books, or with `settings.portfolio` a panel of every instrument's bars.

    `data` is a path, a folder, a glob, a pandas, Polars or Arrow table, a list of these, or for a panel a dict by
    symbol. A Series or a Panel is not cleaned again. What was dropped, repaired or assumed is in `source.notes`.
    Whatever cannot be read with certainty raises DataError, naming the setting that would settle it.

    `instruments`, `fx`, `join` and `benchmark` take the place of the settings' paths, and `trained` says how a
    model's tables were joined. `known` has specs for symbols that the instruments table lacks. A panel leaves out an
    instrument with fewer than `least_rows` rows.
    """
    items, settings = _items(data), settings or DataSettings()
    settings = settings.model_copy(update={"portfolio": settings.portfolio or isinstance(items[0], Panel)})
    instruments, fx = settings.instruments if instruments is None else instruments, settings.fx if fx is None else fx
    benchmark = settings.benchmark if benchmark is None else benchmark
    given = {"instruments": instruments, "fx": fx, "currency": settings.currency, "benchmark": benchmark}
    for name, value in given.items():
        if value is not None and not settings.portfolio:
            raise ConfigError(f"--{name} is a setting of portfolios. Add --portfolio, or leave --{name} out.")
    try:
        with np.errstate(all="ignore"):
            outside = JoinedTables.read(join_sources(settings, join), settings)
            if len(items) == 1 and isinstance(items[0], Panel if settings.portfolio else Series):
                found: Data = items[0]
            elif settings.portfolio:
                found = read_panel(items, settings, instruments, fx, known, least_rows, outside)
            else:
                found = _read_series(items, settings, outside)
            found = join_tables(found, outside, settings, trained)
            return with_benchmark(found, _index(benchmark, found, settings)) if isinstance(found, Panel) else found
    except MemoryError as error:
        raise DataError(f"Memory ran out while reading the data. {LESS_DATA}") from error


def load_series(data: Any, settings: DataSettings, **options: Any) -> Series:
    if settings.portfolio or isinstance(_items(data)[0], Panel):
        raise ConfigError("This takes one instrument, not a portfolio. Choose one with --symbol, without --portfolio.")
    return cast(Series, load(data, settings, **options))


def load_panel(data: Any, settings: DataSettings, **options: Any) -> Panel:
    return cast(Panel, load(data, settings.model_copy(update={"portfolio": True}), **options))


def join_sources(settings: DataSettings, join: object) -> list[object]:
    return list(settings.join if join is None else join if isinstance(join, list | tuple) else [join])


def unjoined(settings: DataSettings) -> DataSettings:
    return settings.model_copy(update=dict.fromkeys(("join", *JOIN_SETTINGS), ()))


def split_tables(data: Any, options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options that are tables in memory, as keywords of `load`, and the rest. A Panel needs no `portfolio`."""
    names = [
        name
        for name in ("instruments", "fx", "benchmark")
        if not isinstance(options.get(name), str | os.PathLike | None)
    ]
    names += ["join"] * (not all(map(is_path, join_sources(DataSettings(), options.get("join")))))
    settings = {name: value for name, value in options.items() if name not in names}
    if isinstance(_items(data)[0], Panel):
        settings["portfolio"] = True
    return {name: options[name] for name in names}, settings


def _index(given: object, panel: Panel, settings: DataSettings) -> Series | str | None:
    if given is None or (isinstance(given, str) and given in panel.symbols):
        return given
    spelling = settings.model_dump(include={"timezone", "date_order", "decimal", "encoding", "resample"})
    try:
        return load_series(given, DataSettings(**spelling))
    except DataError as error:
        raise DataError(f"--benchmark is no symbol of the data, and cannot be read as a table: {error}") from None


def _items(data: Any) -> list[Any]:
    items = list(data) if isinstance(data, list | tuple) else [data]
    if not items:
        raise DataError("No data was given. Name a file, a folder or a glob, or pass a table.")
    return items


def _read_series(items: list[Any], settings: DataSettings, outside: JoinedTables) -> Series:
    for item in filter(is_by_symbol, items):
        raise DataError(f"The data holds the symbols {listed(item)}. Pass the data of one, {OR_PORTFOLIO}.")
    notes = Notes()
    files, names = read_inputs(items, settings, outside, notes)
    if len(files) > 1:
        held = sum(values.nbytes for rows in files for values in rows.columns.values())
        require_memory(2 * held, f"Joining {len(files)} files", LESS_DATA)
    files = join_daily_ids(files, notes)
    series = assemble(*choose(list(filter(len, files)), settings.symbol, notes), settings, notes)
    if series is None:
        raise DataError(f"{files[0].label}: no row is left after cleaning. {' '.join(notes.sentences())}")
    symbols = tuple(dict.fromkeys(symbol for rows in files for symbol in rows.symbols if symbol))
    source = replace(series.source, rows_read=notes.rows_read, files=names, symbols=symbols)
    return decoded(replace(series, source=source), notes)
