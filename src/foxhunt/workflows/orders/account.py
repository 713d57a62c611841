"""What the user says of their account: what it holds, and the history that its stops go by."""

import re
from collections.abc import Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from foxhunt.core.devices import exact_on_host
from foxhunt.core.errors import ConfigError, DataError
from foxhunt.data.cleaning.symbols import outright
from foxhunt.data.notes import Notes, listed, quoted
from foxhunt.data.parsing.numerals import Numbers
from foxhunt.data.parsing.stamps import StampReader
from foxhunt.data.readers.containers import from_frame, read_part
from foxhunt.data.readers.files import all_parts, is_path
from foxhunt.data.readers.header import find_list_head
from foxhunt.data.roles import columns_text, first_named, plain
from foxhunt.data.series import Floats, Ints, wall_clock
from foxhunt.data.settings import DataSettings
from foxhunt.data.table import Table, labels
from foxhunt.market.portfolio import Portfolio
from foxhunt.market.risk import check_stops, new_risk
from foxhunt.workflows.real_fills import profit_of, read_fills

_SYMBOL, _UNITS = "symbol ticker instrument contract", "units quantity qty shares contracts position"
_SIDE = "side direction longshort"
_TIME, _EQUITY = "time date datetime timestamp", "equity nav netliquidation netliquidationvalue balance value"
_FLOW = "deposit deposits flow cashflow"


def read_held(given: Any, settings: DataSettings) -> list[tuple[str, float]]:
    """Each line's symbol, which is empty if there is no such column, and its units."""
    if isinstance(given, int | float | np.number):
        given = {"": given}
    if isinstance(given, Mapping | pd.Series):
        given = pd.Series(given, dtype=float).rename_axis("symbol").rename("units").reset_index()
    if (table := _table(given, "--held", _UNITS, settings)) is None:
        return []
    units, symbol = _numbers(table, _UNITS, settings), first_named(table.names, _SYMBOL)
    if (side := first_named(table.names, _SIDE)) is not None and not (units < 0).any():
        units = units * np.where([bool(re.match("(?i)s", text)) for text in _texts(table, side)], -1, 1)
    symbols = [""] * len(units) if symbol is None else _texts(table, symbol)
    for row in np.flatnonzero(~np.isfinite(units) & (np.array(symbols) != ""))[:1]:
        raise DataError(f"{table.where(row)}: {quoted(symbols[row])} has no units. Write 0 if none are held.")
    return [(name, own) for name, own in zip(symbols, units.tolist(), strict=True) if own and own == own]


def units_by_instrument(lines: list[tuple[str, float]], symbols: tuple[str, ...], lone: bool) -> Floats:
    """A contract counts toward its root. A `lone` instrument without a symbol takes the one that is held."""
    place = {symbol.casefold(): n for n, symbol in enumerate(symbols)} | {symbol: n for n, symbol in enumerate(symbols)}
    if lone:
        root = outright(symbols[0])
        place |= {"": 0} | ({root["root"]: 0} if root else {})
        if not symbols[0] and len({name for name, _ in lines}) == 1:
            place[lines[0][0]] = 0
    held, unknown = np.zeros(len(symbols)), []
    for name, units in lines:
        spellings = (name, name.casefold(), contract["root"] if (contract := outright(name)) else name)
        if (found := next((place[own] for own in spellings if own in place), None)) is None:
            unknown.append(name)
        else:
            held[found] += units
    if unknown:
        raise DataError(
            f"--held has {listed(unknown)}, of which the data has no prices. Spell the symbols as the data does, add "
            "their prices, or take out what this strategy does not manage."
        )
    return held


def stop_in_force(portfolio: Portfolio, fills: Any, equity: Any, settings: DataSettings) -> str | None:
    """Which stop the account's own history has set off, in words."""
    limits, pool = portfolio.rules.limits, portfolio.pool
    if limits.daily_loss is None and limits.max_drawdown is None:
        return None
    if (fills is None) == (equity is None):
        raise ConfigError(
            "This strategy has a stop, which goes by the account's history. Give either --equity or --fills."
        )
    if fills is not None:
        clock, result = wall_clock(pool.time, pool.data.zone), profit_of(read_fills(fills, pool.data), portfolio)
    else:
        clock, result = _read_equity(equity, portfolio, settings)
    with exact_on_host():
        history = jnp.asarray(clock), jnp.asarray(result)
        risk = jax.lax.scan(lambda risk, now: check_stops(limits, risk, *now), new_risk(), history)[0]
    if risk.stopped:
        return "the drawdown stop is in force"
    return "the daily loss stop is in force" if risk.day_stopped else None


def _read_equity(given: Any, portfolio: Portfolio, settings: DataSettings) -> tuple[Ints, Floats]:
    """Times on the market's clock, and the profit so far as a share of capital. Deposits are no profit."""
    given = given.rename("equity").reset_index() if isinstance(given, pd.Series) else given
    if (table := _table(given, "--equity", _EQUITY, settings)) is None:
        raise DataError("--equity has no lines. Give the account's value on each day, up to the last bar.")
    stamps = StampReader(table, settings, Notes(), None, None).read(first_named(table.names, _TIME) or 0, None)
    zone, value = portfolio.pool.data.zone, _numbers(table, _EQUITY, settings)
    flows = 0 * value if first_named(table.names, _FLOW) is None else np.nan_to_num(_numbers(table, _FLOW, settings))
    for row in np.flatnonzero(~np.isfinite(value))[:1]:
        raise DataError(f"{table.where(row)}: the equity is missing. Complete the line, or take it out.")
    clock, order = wall_clock(stamps.time, zone if stamps.zone else None), np.argsort(stamps.time, kind="stable")
    limits, last = portfolio.rules.limits, wall_clock(portfolio.pool.time[-1:], zone)
    if limits.day(clock.max()) < limits.day(last)[0]:
        raise DataError(f"--equity ends at {pd.Timestamp(clock.max())}, before the last bar. Add the latest value.")
    profit = value[order] - np.cumsum(flows[order])
    return clock[order], (profit - profit[0]) / limits.capital


def _table(given: Any, flag: str, needed: str, settings: DataSettings) -> Table | None:
    """None for a header alone."""
    if not is_path(given):
        return from_frame(given, flag) if len(given) else None
    part, *others = all_parts([given])
    if others:
        raise DataError(f"{flag} {given} stands for {1 + len(others)} files. Name one.")
    words = re.findall(rb"\w+", content := part.read().replace(b"\0", b""))
    if len(content.strip().splitlines()) == 1 and any(plain(word.decode()) in needed.split() for word in words):
        return None
    is_heading = {*needed.split(), *_SYMBOL.split(), *_TIME.split()}.__contains__
    head_of = partial(find_list_head, is_heading=lambda name: is_heading(plain(name)))
    table = read_part(part, DataSettings(encoding=settings.encoding), Notes(), head_of)
    return table if len(table) else None


def _numbers(table: Table, names: str, settings: DataSettings) -> Floats:
    if (column := first_named(table.names, names)) is None:
        raise DataError(f"{table.label}: there is no column named {names.split()[0]}. {columns_text(table)}")
    return Numbers(table, [column], settings.decimal, Notes()).read(column)


def _texts(table: Table, column: int) -> list[str]:
    codes, texts = labels(table.columns[column])
    return [texts[code] for code in codes]
