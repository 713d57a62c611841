"""Costs and contract terms: from the instruments table, or from columns beside the bars."""

import re
from collections import Counter, defaultdict
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from foxhunt.core.errors import DataError
from foxhunt.data.categories import category
from foxhunt.data.names import KIND_NAMES, NO_TERM, PER_DOLLAR, TERM_NAMES, VAGUE_TERM_NAMES
from foxhunt.data.notes import Notes, listed, quoted
from foxhunt.data.panel import Spec
from foxhunt.data.parsing.numerals import Numbers, blank_to_null
from foxhunt.data.parsing.stamps import looks_like_stamp
from foxhunt.data.readers.containers import from_frame, read_part
from foxhunt.data.readers.extract import read_layout, symbols_of
from foxhunt.data.readers.files import all_parts, is_path
from foxhunt.data.readers.header import find_list_head
from foxhunt.data.readers.layout import find_layout
from foxhunt.data.roles import columns_text, first_named, plain, term_of
from foxhunt.data.rows import Rows
from foxhunt.data.settings import CURRENCY, DataSettings
from foxhunt.data.table import Table, by_label, labels

_TEXT = ("asset_class", "currency", "kind", "close_time")
_ABOVE_ZERO = ("multiplier", "quantity_step", "tick_size", "tick_value")
_MINOR_CODES = {"GBp": "GBX", "ZAc": "ZAC", "ILa": "ILA", "USd": "USX"}  # Pence are no pounds.
_SYMBOL = "symbol ticker instrument root code"


def read_specs(source: object, settings: DataSettings, notes: Notes) -> dict[str, Spec]:
    """The instruments table, from a path or a DataFrame."""
    pairs = settings.instrument_columns
    if is_path(source):
        part, *others = all_parts([source])
        if others:
            raise DataError(f"--instruments {source} stands for {1 + len(others)} files. Name one.")
        head_of = partial(find_list_head, is_heading=lambda n: bool(term_of(n, pairs)) or plain(n) in _SYMBOL.split())
        table = read_part(part, DataSettings(encoding=settings.encoding), Notes(), head_of)
    else:
        table = from_frame(source, "The instruments table")
    terms = {i: term for i, name in enumerate(table.names) if (term := term_of(name, pairs))}
    column = next((i for i, term in terms.items() if term == "symbol"), first_named(table.names, _SYMBOL))
    if column is None and table.names[0]:
        raise DataError(f"{table.label}: there is no column named symbol. Add one. {columns_text(table)}")
    unused = [i for i, name in enumerate(table.names) if name and i != column and i not in terms]
    _refuse_vague(table, unused, {*terms.values()})
    if unused:
        notes.say(f"Did not use the columns {listed((table.names[i] for i in unused), 8)} of the instruments table.")
    codes, symbols = labels(table.columns[column or 0])
    terms = {i: term for i, term in terms.items() if term in TERM_NAMES}
    owners = np.array(symbols, object)[codes]
    return _specs(table.take(np.flatnonzero(owners != "")), owners[owners != ""], terms, settings, notes)


def _refuse_vague(table: Table, unused: list[int], given: set[str]) -> None:
    if unknown := [table.names[i] for i in unused if _may_be_term(table, i, given)]:
        raise DataError(
            f"{table.label}: {listed(unknown)} may be a cost or a term, but the name does not say which, or in what "
            f"unit. Say it, as in --instrument-columns {quoted('multiplier=' + unknown[0])}, or leave it out with "
            f"--instrument-columns {quoted('ignore=' + unknown[0])}. The terms are {', '.join(TERM_NAMES)}."
        )


def _may_be_term(table: Table, column: int, given: set[str]) -> bool:
    """Whether the column holds amounts other than 0, such as $12.50 or 5,000 bushels, or the missing currencies."""
    name, values = plain(table.names[column]), table.columns[column]
    cells = [] if pa.types.is_nested(values.type) else blank_to_null(values.cast("string")).drop_null().to_pylist()
    if "currency" not in given and 2 * sum(cell in PER_DOLLAR for cell in cells) > len(cells):
        return True
    # Beside what a point is worth, the contract's size says nothing more.
    if re.search(NO_TERM, name) or (name in ("contractsize", "contractunit") and given & {"multiplier", "tick_value"}):
        return False
    amounts = [cell for cell in cells if re.match(r"([A-Z]{3} |[A-Z]{0,2}[$€£¥₹] ?)?[-+(]?[.,]?\d", cell)]
    return 2 * len(amounts) > len(cells) and any(re.search("[1-9]", c) and not looks_like_stamp(c) for c in amounts)


def extract_with_specs(table: Table, settings: DataSettings, notes: Notes) -> Rows:
    """The table's rows, with each symbol's terms from the columns beside its prices."""
    layout = find_layout(table, settings, notes)
    rows = read_layout(layout, settings, notes)
    table, vague = layout.table, VAGUE_TERM_NAMES.split()
    unused = [i for i, name in enumerate(layout.names) if name in vague and i not in layout.features.values()]
    unused = [i for i in unused if not term_of(table.names[i], settings.instrument_columns)]
    # A term has one value for each symbol, unlike the fees that were paid on each row.
    steady = [i for i in unused if len(table.columns[i].drop_null().unique()) <= len(rows.symbols)]
    _refuse_vague(table, steady, {*layout.terms.values()})
    if not layout.terms:
        return rows
    symbols, codes = symbols_of(layout)
    codes = np.zeros(len(table), int) if codes is None else codes
    keys = {"symbol": codes} | {str(i): table.columns[i] for i in layout.terms}
    distinct = pa.table(keys | {"row": np.arange(len(table))}).group_by(list(keys)).aggregate([("row", "min")])
    first = np.array([row for row in np.sort(distinct["row_min"]) if symbols[codes[row]] or not any(symbols)])
    specs = _specs(table.take(first), np.array(symbols, object)[codes[first]], layout.terms, settings, notes)
    return replace(rows, specs=tuple(specs.get(symbol, Spec()) for symbol in symbols))


def _specs(
    table: Table, symbols: np.ndarray, terms: dict[int, str], settings: DataSettings, notes: Notes
) -> dict[str, Spec]:
    """`symbols` has the symbol of each of the table's rows."""
    numbers = Numbers(table, [i for i, term in terms.items() if term not in _TEXT], settings.decimal, notes)
    cells: dict[str, dict[int, Any]] = {symbol: {} for symbol in symbols}
    for i, term in terms.items():
        values = _words(table.columns[i], term == "asset_class") if term in _TEXT else numbers.read(i).tolist()
        for row, (symbol, value) in enumerate(zip(symbols, values, strict=True)):
            if value is not None and value == value:
                where = f"{table.where(row)}: {quoted(symbol) if symbol else 'the instrument'}"
                value = _checked(term, value, where)
                if cells[symbol].setdefault(i, value) != value and term != "asset_class":
                    raise DataError(
                        f"{where} is listed again with another {term}. Keep one, or pass --instrument-columns "
                        f"{quoted('ignore=' + table.names[i])}."
                    )
    return {symbol: _spec([(terms[i], value) for i, value in own.items()], symbol) for symbol, own in cells.items()}


def _words(column: pa.ChunkedArray, any_case: bool) -> list[str | None]:
    """With `any_case`, "EQUITY" and "Equity." take the spelling that is commonest among them."""
    words = list(by_label(column, category, object))
    counts = Counter(filter(None, words))
    usual = {w.casefold().rstrip("."): w for w in sorted(counts, key=lambda w: (counts[w], -len(w), w))}
    return [usual[word.casefold().rstrip(".")] if word and any_case else word for word in words]


def _checked(term: str, value: Any, where: str) -> Any:
    if term == "currency":
        if not re.fullmatch(CURRENCY, value):
            raise DataError(f"{where} has the currency {quoted(value)}. Write a code such as USD or EUR.")
        return _MINOR_CODES.get(value, value.upper())
    if term == "kind":
        kinds = (kind for kind, names in KIND_NAMES.items() if plain(value) in (kind, *names.split()))
        if not (kind := next(kinds, None)):
            raise DataError(f"{where} is of the kind {quoted(value)}. Write share, future or inverse.")
        return kind
    if term == "borrow_rate" and value > 1:
        raise DataError(f"{where} has the borrow_rate {value:g}, which is {value:.0%} a year. Write 1% as 0.01.")
    if term not in _TEXT and (value <= 0 if term in _ABOVE_ZERO else value < 0):
        least = "above 0" if term in _ABOVE_ZERO else "0 or more"
        raise DataError(f"{where} has the {term} {value:g}, which must be {least}. Correct or empty the cell.")
    return value


def _spec(cells: list[tuple[str, Any]], symbol: str) -> Spec:
    """Of two columns for one term the first holds, but fees add up."""
    terms, fees = dict(reversed(cells)), defaultdict[str, Any](float)
    if "multiplier" not in terms and {"tick_value", "tick_size"} <= terms.keys():
        terms["multiplier"] = round(terms["tick_value"] / terms["tick_size"], 9)
    if "multiplier" not in terms and (unscaled := terms.keys() & {"tick_value", "half_spread"}):
        raise DataError(
            f"The terms of {quoted(symbol)} have a {min(unscaled).replace('_', ' ')}, but no multiplier. "
            "Add it, which is 1 for shares, or both the tick size and the tick value."
        )
    if "margin_percent" in terms:
        terms["margin"] = terms["margin_percent"] / 100
    per_unit = {"fee_per_unit": 1, "fee_round_trip": 0.5, "half_spread": terms.get("multiplier", 1)}
    scales = per_unit | {"fee_bps": 1, "fee_percent": 100, "fee_fraction": 1e4}
    for term, value in cells:
        if term in scales:
            fees["fee_per_unit" if term in per_unit else "fee_bps"] += scales[term] * value
    return Spec(**{term: value for term, value in (terms | fees).items() if term in vars(Spec())})
