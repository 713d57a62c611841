"""Many instruments' rows, each cleaned on its own, checked against each other and made into a panel."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from foxhunt.core.errors import ConfigError, DataError
from foxhunt.data.assemble import assemble
from foxhunt.data.categories import decoded
from foxhunt.data.cleaning.futures import as_contracts
from foxhunt.data.cleaning.order import check_repeats
from foxhunt.data.cleaning.symbols import by_instrument, by_security
from foxhunt.data.closes import at_closing_times
from foxhunt.data.describe import span_text
from foxhunt.data.fx import convert, pair_name, with_quote_currencies
from foxhunt.data.joins.files import JoinedTables
from foxhunt.data.names import PORTFOLIO_NAMES
from foxhunt.data.notes import Notes, listed, quoted
from foxhunt.data.panel import Panel, Spec
from foxhunt.data.readers.specs import read_specs
from foxhunt.data.readers.universe import UniverseReader
from foxhunt.data.rows import EXTRA, Rows
from foxhunt.data.series import Series, Source
from foxhunt.data.settings import DataSettings, bar_size

_MOST_INSTRUMENTS, _MOST_CELLS = 10_000, 10**9
_SAME_SIZE = 1.25
"""Months differ in length, and so do days when the clocks change."""


def read_panel(
    items: list[object],
    settings: DataSettings,
    instruments: object,
    fx: object,
    known: Mapping[str, Spec],
    least_rows: int,
    outside: JoinedTables,
) -> Panel:
    if settings.symbol is not None:
        raise ConfigError("--symbol chooses one instrument, and --portfolio takes them all. Leave one flag out.")
    if settings.resample and bar_size(settings.resample).kind != "time":
        raise ConfigError(f"--resample {settings.resample} gives instruments no common bars. Use a time, such as 5min.")
    notes = Notes()
    specs = {**known, **({} if instruments is None else read_specs(instruments, settings, notes))}
    universe = UniverseReader(settings, notes)
    rates = None if fx is None else read_rates(fx, settings)
    rates_are_traded = bool(specs.keys() & (rates or ()))
    universe.read(items, skipped=(instruments, None if rates_are_traded else fx, *outside.sources))
    for symbol in list(universe.pieces):
        if len(securities := by_security(symbol, universe.pieces[symbol])) > 1:
            universe.pieces |= securities
            notes.say("Where the ids show another company under a ticker, it goes on as TICKER.2, and so on.")
    settings = _checked(universe, outside)
    groups = by_instrument(universe.pieces, specs)
    if len(groups) > _MOST_INSTRUMENTS:
        raise DataError(
            f"The data holds {len(groups):,} instruments, and a portfolio takes at most {_MOST_INSTRUMENTS:,}. "
            "Leave out the least traded."
        )
    series = _long_enough(_cleaned(universe, groups, settings), groups, least_rows, notes)
    _check_same(series, lambda one: "no zone" if one.zone is None else "a zone", "Pass --timezone for those without.")
    _check_same(series, lambda one: f"the bar's {one.source.stamp}", "Stamp them alike, or see --stamp.")
    _check_bar_sizes(series)
    if any(one.member is not None for one in series.values()):
        notes.say("Only members are bought, learned from, or counted in any statistic across instruments.")

    by_case = {symbol.casefold(): spec for symbol, spec in specs.items()}
    found = {symbol: specs.get(symbol) or by_case.get(symbol.casefold()) for symbol in series}
    if instruments is not None and (unknown := [symbol for symbol, spec in found.items() if spec is None]):
        raise DataError(
            f"The instruments table has no line for {listed(unknown)}. Add one for each, with blank cells for what "
            "the flags should give, or take those rows out of the data."
        )
    terms = tuple(Spec(**series[symbol].source.terms | (spec or Spec()).stated()) for symbol, spec in found.items())
    first = next(iter(series.values())).source
    source = Source(
        format=" and ".join(dict.fromkeys(one.source.format for one in series.values())),
        rows_read=notes.rows_read,
        files=tuple(universe.files),
        stamp=first.stamp,
        side=first.side if all(one.source.side == first.side for one in series.values()) else None,
        symbols=tuple(series),
    )
    panel = with_quote_currencies(Panel(tuple(series.values()), terms, source), known)
    panel = convert(at_closing_times(panel, notes), rates, settings.currency, notes)
    if len(panel.time) * len(series) > _MOST_CELLS:
        raise DataError(
            f"The data holds {len(series):,} instruments at {len(panel.time):,} moments, and their product may be at "
            f"most {_MOST_CELLS:,}. Give fewer instruments, or longer bars with --resample."
        )
    if len(panel.time) < len(panel.distinct_stamps):
        notes.say(
            "The instruments have very many different stamps. Those within a 32nd of a bar are decided together, at "
            "the last of them."
        )
    return replace(panel, source=replace(panel.source, notes=notes.sentences(), counts=notes.counts(bars=True)))


def read_rates(fx: object, settings: DataSettings) -> dict[str, Series]:
    spelling = settings.model_dump(include={"portfolio", "timezone", "date_order", "decimal", "encoding"})
    universe = UniverseReader(DataSettings(**spelling, returns="none"), Notes(), "currency ccy currencypair name")
    universe.read([fx])
    pieces, universe.pieces = universe.pieces, {}
    for symbol, own in pieces.items():
        name = pair_name(symbol, settings.fx_unit)
        universe.pieces.setdefault(name, []).extend(replace(rows, symbols=(name,)) for rows in own)
    return _cleaned(universe, {symbol: [symbol] for symbol in universe.pieces}, universe.settings)


def _checked(universe: UniverseReader, outside: JoinedTables) -> DataSettings:
    """Refuse rows that make no bars, or lack a feature. Returns the settings with only the data's own features."""
    pieces = [rows for own in universe.pieces.values() for rows in own]
    held = {name.removeprefix(EXTRA) for rows in pieces for name in rows.columns if name.startswith(EXTRA)}
    settings = outside.without_its_features(universe.settings, held)
    for rows in pieces:
        if rows.kind != "bars" and not settings.resample:
            raise DataError(
                f"{rows.label} holds {'order books' if rows.kind == 'book' else 'ticks'}, and a portfolio is made of "
                "bars. Join the rows into bars, as with --resample 1min, or run one instrument without --portfolio."
            )
    if pieces and (lacking := [name for name in settings.features if name not in held]):
        raise DataError(f"--features names {listed(lacking)}, which is not a column of any instrument. Check the name.")
    return settings


def _cleaned(universe: UniverseReader, groups: Mapping[str, list[str]], settings: DataSettings) -> dict[str, Series]:
    """Each instrument that has a row left. The pieces are given up one by one, to spare memory."""
    series, notes = {}, {symbol: Notes() for symbol in groups}
    for symbol, members in groups.items():
        pieces = as_contracts([_without_empty(rows) for member in members for rows in universe.pieces.pop(member)])
        try:
            check_repeats(pieces)
            one = assemble(symbol, pieces, settings, notes[symbol])
        except (DataError, ConfigError) as error:
            raise type(error)(f"{quoted(symbol)}: {error}") from None
        if one is not None:
            extra = {name: one.extra.get(name, np.full(len(one), np.nan)) for name in settings.features}
            fx = None if one.fx is None else pd.Series(one.fx).ffill().to_numpy()
            series[symbol] = decoded(replace(one, extra=extra, fx=fx), universe.notes)
    universe.notes.count("calendar_spreads", sum(len(rows) for own in universe.pieces.values() for rows in own))
    universe.notes.gather(notes)
    return series


def _without_empty(rows: Rows) -> Rows:
    """In a long table, a column that only other instruments fill is not this one's."""
    optional = ("open", "high", "low", "volume", "spread", "funding", "borrow_rate", *PORTFOLIO_NAMES)
    empty = [name for name in optional if name in rows.columns and np.isnan(rows.columns[name]).all()]
    return rows.having(**dict.fromkeys(empty))


def _long_enough(series: dict[str, Series], symbols: Collection[str], least: int, notes: Notes) -> dict[str, Series]:
    kept = {symbol: one for symbol, one in series.items() if len(one) >= least}
    if not kept:
        raise DataError(
            f"No instrument has the {least:,} rows that a portfolio needs of each: the longest of {len(symbols):,} has "
            f"{max(map(len, series.values()), default=0):,}. Give a longer history, or check --columns symbol=NAME."
        )
    if short := [symbol for symbol in symbols if symbol not in kept]:
        notes.say(f"Left out {listed(short, 50)}, with fewer than {least:,} rows.")
    return kept


def _check_same(series: Mapping[str, Series], trait: Callable[[Series], str], advice: str) -> None:
    groups: dict[str, list[str]] = {}
    for symbol, one in series.items():
        groups.setdefault(trait(one), []).append(symbol)
    if len(groups) > 1:
        sides = ", but ".join(f"those of {listed(symbols, 6)} give {what}" for what, symbols in groups.items())
        raise DataError(f"The instruments' stamps cannot share a clock: {sides}. {advice}")


def _check_bar_sizes(series: Mapping[str, Series]) -> None:
    """A quiet instrument skips bars, so its size lies between its short steps and its usual one."""
    steps = {
        symbol: np.quantile(np.diff(one.time), [0.02, 0.5], method="lower").tolist()
        for symbol, one in series.items()
        if len(one) > 10
    }
    if not steps:
        return
    typical = sorted(steps, key=lambda symbol: steps[symbol][1])[(len(steps) - 1) // 2]
    least, most = steps[typical]
    odd = [
        symbol for symbol, (short, usual) in steps.items() if short > _SAME_SIZE * most or _SAME_SIZE * usual < least
    ]
    if odd:
        sizes = "; ".join(f"{quoted(symbol)} has {span_text(steps[symbol][1])}" for symbol in (*odd[:6], typical))
        largest = span_text(max(steps[symbol][1] for symbol in (*odd, typical)))
        raise DataError(
            f"The instruments' bars differ in size: {sizes}. Give bars of one size, or pass --resample {largest}."
        )
