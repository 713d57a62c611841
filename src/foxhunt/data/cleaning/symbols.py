"""Choosing one instrument from files that may hold several, and splitting a future into its contracts."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from foxhunt.core.errors import DataError
from foxhunt.data.cleaning.futures import as_contracts
from foxhunt.data.hours import typical_step
from foxhunt.data.notes import OR_PORTFOLIO, Notes, listed, quoted
from foxhunt.data.rows import Rows
from foxhunt.data.series import DAY, HOUR, Ints

ID_ADVICE = (
    "An instrument id holds for one day, and may mean another instrument on the next. For several days of several "
    "instruments, export the data with its symbols (Databento's map_symbols)."
)
_FUTURES_PUBLISHER = 1
"""CME Globex, among Databento's publishers."""

_MONTH_CODES = "FGHJKMNQUVXZ"
_CODE = rf"(?P<root>\d?[A-Z][A-Z0-9]{{0,4}}?)(?P<month>[{_MONTH_CODES}])(?P<year>20\d\d|\d\d?)"
_OUTRIGHT = (re.compile(_CODE), re.compile(r"(?P<root>\w+)[ _](?P<month>0[1-9]|1[0-2])-(?P<year>\d\d)"))
_GENERIC = re.compile(r"\w\w1")
_SHARE_CLASS = re.compile(r"[A-Z]{4}([3-8]|11|3[1-9])")
_COMBINATION = re.compile(rf"[{_MONTH_CODES}]\d\d?[- ]|^\w+:")


def outright(symbol: str) -> re.Match[str] | None:
    """The root, month and year of a futures contract such as NQH4 or "NQ 03-25"."""
    return next(filter(None, (pattern.fullmatch(symbol) for pattern in _OUTRIGHT)), None)


def is_by_id(rows: Rows) -> bool:
    """Whether Databento's instrument ids stand in for the symbols."""
    ids = rows.columns.get("instrument_id")
    return ids is not None and len(ids) > 0 and f"{ids[0]:.0f}" in rows.symbols and "Databento" in rows.format


def join_daily_ids(files: list[Rows], notes: Notes) -> list[Rows]:
    """An instrument id holds for one day, so ids that follow one another from day to day are one instrument."""
    if not all(map(is_by_id, files)) or len({symbol for rows in files for symbol in rows.symbols}) < 2:
        return files
    time, ids = (np.concatenate([rows.columns[name] for rows in files]) for name in ("time", "instrument_id"))
    price = np.concatenate([rows.price() for rows in files])
    order = np.argsort(time, kind="stable")
    order = order[~np.isnan(price[order])]
    time, ids, price = time[order], ids[order], price[order]
    new_id, new_day = np.diff(ids) != 0, np.diff(time // DAY) != 0
    overnight = new_day | (np.diff(time) >= 4 * HOUR)
    near = np.abs(np.diff(price)) <= 0.5 * np.abs(price[:-1])
    # A future keeps its id, so there a new one is another contract, and the jump to it no profit.
    rolled = files[0].publisher == _FUTURES_PUBLISHER and (new_day & ~new_id).any()
    if not new_id.any() or rolled or (new_id & ~(overnight & near)).any():
        if new_day.any() and not rolled:
            notes.say(ID_ADVICE)
        return files
    notes.say(f"Took the {len(set(ids))} instrument ids, which follow one another from day to day, as one instrument.")
    return [replace(rows.having(symbol=None), symbols=(f"{ids[0]:.0f}",)) for rows in files]


def choose(files: list[Rows], wanted: str | None, notes: Notes) -> tuple[str, list[Rows]]:
    """The instrument's name, and its rows from each file, one piece for each symbol."""
    files, held = _named_by_file(files, wanted), dict[str, list[Rows]]()
    for rows in filter(len, (own for file in files for own in file.by_symbol())):
        held.setdefault(rows.symbols[0], []).append(rows)
    symbols = sorted(filter(None, held), key=lambda symbol: -sum(map(len, held[symbol])))
    named = {wanted, wanted.upper().removesuffix(".FUT")} if wanted else ()
    groups = by_instrument({symbol: held[symbol] for symbol in symbols}, named)
    combinations = set(symbols).difference(*groups.values())
    label = files[0].label if len(files) == 1 else "The data"
    if wanted is None and len(groups) > 1:
        names = [members[0] if len(members) == 1 else root for root, members in groups.items()]
        advice = f"Choose one with --symbol, {OR_PORTFOLIO}." + f" {ID_ADVICE}" * is_by_id(files[0])
        raise DataError(f"{label} holds several symbols: {listed(names)}. {advice}")
    name, members = next(iter(groups.items()), (wanted or "", [""]))
    if wanted is not None and symbols:
        options = {**{f"{root}.FUT": members for root, members in groups.items()}, **groups}
        options |= {symbol: [symbol] for symbol in symbols}
        name = wanted if wanted in options else next((key for key in options if key.lower() == wanted.lower()), "")
        by_id = (symbol for symbol in symbols if _has_instrument_id(held[symbol], wanted))
        members = options.get(name) or list(by_id)[:1]
        if not members:
            raise DataError(f"{label} has no symbol {quoted(wanted)}, only {listed(symbols)}. Check --symbol.")
    if len(symbols) == 1:
        # With a single instrument, a file or a row that names none belongs to it.
        held = {symbols[0]: [replace(rows.having(symbol=None), symbols=(symbols[0],)) for rows in files]}
    for symbol in held.keys() - members:
        notes.count("calendar_spreads" if symbol in combinations else "other_symbols", sum(map(len, held[symbol])))
    pieces = [rows for symbol in members for rows in held.get(symbol, ())]
    if len(members) == 1 and len(by_security(members[0], pieces)) > 1:
        raise DataError(
            f"{label}: the column of ids shows several securities under one symbol. Choose one by its id, with "
            f"--columns symbol=NAME and --symbol, {OR_PORTFOLIO}. If they are one, pass --columns security=."
        )
    return (members[0] or name) if len(members) == 1 else name, as_contracts(pieces)


def by_security(symbol: str, pieces: list[Rows]) -> dict[str, list[Rows]]:
    """A ticker that passes to another company goes on as TICKER.2, so that nothing is held from one into the other.

    An id that takes over at once, and at about the same price, is the same security under a new code.
    """
    if not pieces or not all("security" in rows.columns for rows in pieces):
        return {symbol: pieces}
    ids = np.concatenate([rows.columns["security"] for rows in pieces])
    if not np.fmin.reduce(ids) < np.fmax.reduce(ids) or np.isfinite(pieces[0].columns.get("expiry", np.nan)).any():
        return {symbol: pieces}
    time, price = (np.concatenate([rows.columns[name] for rows in pieces]) for name in ("time", "close"))
    table = pd.DataFrame({"time": time, "price": np.abs(price), "id": ids}).sort_values("time", kind="stable")
    table["id"] = table.id.ffill().bfill()
    lives = table.groupby("id", sort=False)
    first, before = lives.first(), lives.last().shift()
    soon = (first.time - before.time).between(1, (typical_step(table.time.to_numpy()) or 0) + 4 * DAY)
    numbers = table.id.map((~(soon & (first.price / before.price).between(0.9, 1.1))).cumsum()).sort_index().to_numpy()
    found: dict[str, list[Rows]] = {}
    for rows, own in zip(pieces, np.split(numbers, np.cumsum([len(rows) for rows in pieces])), strict=False):
        for number in np.unique(own):
            name = symbol if number == 1 else f"{symbol}.{number}"
            found.setdefault(name, []).append(replace(rows.take(own == number), symbols=(name,)))
    return found


def _futures(pieces: Mapping[str, list[Rows]], named: Collection[str]) -> dict[str, list[str]]:
    """The contracts of each root. PETR4 and CMIG4 are classes of shares, though MESH4 is a future."""
    roots: dict[str, list[str]] = {}
    for symbol in pieces:
        if match := outright(symbol):
            roots.setdefault(match["root"], []).append(symbol)

    def are_shares(members: list[str]) -> bool:
        """A future comes in several months, and one of its contracts is always due within about half a year."""
        times = [np.zeros(0, np.int64), *(rows.time for symbol in members for rows in pieces[symbol])]
        months = np.unique(_months(np.concatenate(times)))
        waits = np.min([_expiry(symbol, months) - months for symbol in members], axis=0)
        return len({symbol[3] for symbol in members}) == 1 < len(members) or np.mean(waits > 6) > 0.5

    return {
        root: members
        for root, members in roots.items()
        if root in named or not (all(map(_SHARE_CLASS.fullmatch, members)) and are_shares(members))
    }


def by_instrument(symbols: Mapping[str, list[Rows]], named: Collection[str]) -> dict[str, list[str]]:
    """The symbols by instrument: futures contracts under their root, and no calendar spreads.

    A symbol that the user has `named` as an instrument stays one, however much it looks like a contract.
    """
    roots = _futures({symbol: pieces for symbol, pieces in symbols.items() if symbol not in named}, named)
    rest = set(symbols).difference(*roots.values())
    spreads = {symbol for symbol in rest if symbol not in named and _COMBINATION.search(symbol)}
    futures = {
        root: members
        for root, members in roots.items()
        # A lone contract among shares is none, and NG1 and NQ1 are continuous series, not two months of N.
        if root in named or ((len(members) > 1 or rest == spreads) and not all(map(_GENERIC.fullmatch, members)))
        if root not in rest
    }
    alone = set(symbols).difference(*futures.values(), spreads if futures else ())
    return dict(sorted((futures | {symbol: [symbol] for symbol in alone}).items()))


def _named_by_file(files: list[Rows], wanted: str | None) -> list[Rows]:
    """Among several files without a symbol column, a name may give the contract, or the symbol that is wanted."""
    bare = [rows for rows in files if rows.symbols == ("",)]
    if len(bare) < 2:
        return files

    def symbol_of(rows: Rows) -> str:
        name = Path(rows.label).name
        code = re.search(rf"(?<![A-Za-z0-9]){_CODE}(?![A-Za-z0-9])", name)
        # M1 and H4 after a currency pair are MetaTrader's periods.
        if code and len(code["root"]) <= 3:
            return code[0]
        return wanted if wanted and re.search(rf"(?i)(?<![a-z0-9]){re.escape(wanted)}(?![a-z0-9])", name) else ""

    symbols = {id(rows): symbol_of(rows) for rows in bare}
    if not (all(symbols.values()) or wanted in symbols.values()):
        return files
    return [
        replace(rows, symbols=(symbols[id(rows)] or Path(rows.label).name,)) if id(rows) in symbols else rows
        for rows in files
    ]


def _has_instrument_id(pieces: list[Rows], wanted: str) -> bool:
    return wanted.isdecimal() and any(float(wanted) in rows.columns.get("instrument_id", ()) for rows in pieces)


def _months(time: Ints) -> Ints:
    return time.view("datetime64[ns]").astype("datetime64[M]").astype(np.int64)


def _expiry(symbol: str, months: Ints) -> Ints:
    """The contract's month, as seen in each of these months. All are counted from 1970."""
    match = outright(symbol)
    if match is None:
        raise DataError(f"{quoted(symbol)} is not a futures contract, though the other symbols are. Check --symbol.")
    month = int(match["month"]) - 1 if match["month"].isdigit() else _MONTH_CODES.index(match["month"])
    earliest = months - 4  # Some contracts trade for three months past the one that they are named for.
    return earliest + ((int(match["year"]) - 1970) * 12 + month - earliest) % (12 * 10 ** len(match["year"]))


def by_expiry(pieces: list[Rows]) -> dict[int, list[Rows]]:
    """Pieces by their contract's month, counted from 1970. NQH4 is March of 2014 or of 2024, as the stamps tell."""
    contracts: dict[int, list[Rows]] = {}
    for rows in pieces:
        expiry = _expiry(rows.symbols[0], _months(rows.time))
        for value in np.unique(expiry):
            contracts.setdefault(int(value), []).append(rows.take(expiry == value))
    return dict(sorted(contracts.items()))
