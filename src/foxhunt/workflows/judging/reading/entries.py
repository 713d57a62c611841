"""What each line of a table says: when, in which instrument, and how much."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from foxhunt.core.errors import DataError
from foxhunt.core.text import counted
from foxhunt.data.notes import Notes, listed, quoted
from foxhunt.data.parsing.dates import NO_TIME
from foxhunt.data.parsing.stamps import Stamps, looks_like_clock
from foxhunt.data.roles import columns_text, plain
from foxhunt.data.table import is_text, labels
from foxhunt.workflows.judging.reading import names
from foxhunt.workflows.judging.reading.columns import Columns, size_named
from foxhunt.workflows.judging.reading.sides import Sides, read_sides
from foxhunt.workflows.judging.settings import Size

CASH = -1
"""In place of an instrument's number."""

_RESTS = {"cross": 0.0, "": 0.0, "rest": 1.0}
_OF_A_RUN = ("fold", "target", "rest")
"""The columns by which a run's decisions are known."""
_OF_A_RUNS_FILLS = ("row", "units", "price", "reason")


@dataclass(frozen=True)
class Entries:
    columns: Columns
    table: pd.DataFrame
    """`line` (the row of the source), `instrument`, a signed `size`, `rest`, `fold`, and perhaps more."""
    stamps: Stamps
    """Like the next two, with a value for each row of the source."""
    exits: Stamps | None
    known: Stamps | None
    time_column: int
    size: Size | None
    """What the sizes count, if the table says."""
    size_column: int | None = None
    sides: Sides | None = None
    wide: bool = False
    of_a_run: bool = False


class Symbols:
    """Finds the data's instruments under other spellings: BTC-USDT, BTC/USDT and btcusdt are one."""

    def __init__(self, have: list[str]) -> None:
        self.have = have
        self._numbers = {name: n for spelt in (_key, str) for n, name in enumerate(map(spelt, have))}

    def find(self, name: str) -> int | None:
        number = self._numbers.get(name, self._numbers.get(_key(name))) if name else None
        return CASH if number is None and (name == "$" or plain(name) in names.CASH.split()) else number

    def unknown(self, label: str, symbols: list[str]) -> DataError:
        holds = listed(self.have) if any(self.have) else "one instrument with no name"
        return DataError(
            f"{label}: there are positions in {listed(symbols)}, but the data holds {holds}. "
            "Add their data, or leave them out."
        )


def _key(symbol: str) -> str:
    return re.sub(r"[-/_ .']", "", symbol.casefold())


def read_entries(columns: Columns, symbols: Symbols, file_symbol: str, notes: Notes) -> Entries:
    entries = _times(columns)
    words = [i for i in columns.left if columns.holds_words(i) or not columns.is_named(i, "name stock asset market")]
    symbol = columns.take("symbol", names.SYMBOL, [i for i in words if symbols.find(columns.names[i]) is None])
    symbol = _by_content(columns, symbols) if symbol is None else symbol
    wide = {} if symbol is not None or "size" in columns.chosen else _wide_columns(columns, symbols)
    if any(number != CASH for number, _ in wide.values()):
        entries = _wide(entries, wide, symbols)
    else:
        entries = _long(entries, notes)
        numbers = _instruments(columns, symbol, file_symbol, symbols, entries.table.line.to_numpy())
        entries = replace(entries, table=entries.table.assign(instrument=numbers))
    if entries.size in ("units", "value", None):
        columns.require_plain_points(wide if entries.wide else {entries.size_column or 0} - {entries.time_column})
    line = entries.table.line.to_numpy()
    if (blank := entries.stamps.time[line] == NO_TIME).any():
        raise DataError(
            f"{columns.table.where(line[blank.argmax()])}: the position has no time. Give it one, or remove it."
        )
    return entries


def _times(columns: Columns) -> Entries:
    stamped = [i for i in columns.left if columns.holds_stamps(i)]
    days = [i for i in stamped if not looks_like_clock(columns.table.first(i))]
    exit_time, exit_date = _exit_columns(columns, stamped, days)
    spellings = f"{names.TIME} {names.ENTRY_TIME}" if exit_time is None else f"{names.ENTRY_TIME} {names.TIME}"
    time = columns.take("time", spellings, stamped)
    time = columns.take_first("date", days) if time is None else time
    if time is None and (time := columns.take("time", names.TIME)) is None:
        raise columns.missing("the time", "time=NAME")
    date, clocks = None, [i for i in stamped if i not in days]
    if looks_like_clock(columns.table.first(time)) or {"time", "date"} <= columns.chosen.keys():
        date = columns.take("date", spellings, days)
        date = columns.take_first("date", days) if date is None else date
    elif not re.search(r":(?!00:00(\.0*)?$|00(\.0*)?$)", str(columns.table.first(time))):
        clock = columns.take_first("", clocks)
        time, date = (time, None) if clock is None else (clock, time)
    known = columns.take("", names.KNOWN_TIME, days)
    exits = None if exit_time is None else columns.stamps(exit_time, exit_date)
    published = None if known is None else columns.stamps(known)
    return Entries(columns, pd.DataFrame(), columns.stamps(time, date), exits, published, time, None)


def _exit_columns(columns: Columns, stamped: list[int], days: list[int]) -> tuple[int | None, int | None]:
    """The time at which a round trip ends, and its date if that has a column of its own."""
    # A name such as close_time is the end of a round trip only beside its start.
    if "exit_time" not in columns.chosen and (
        len(days) + ("time" in columns.chosen) < 2 or columns.has(names.FILL_TIME)
    ):
        return None, None
    # MetaTrader gives both ends one name, to which pandas adds a number.
    twins = [i for i in days[1:] if columns.names[i].removesuffix(".1") == columns.names[days[0]]]
    time = columns.take_first("exit_time", twins) if twins else columns.take("exit_time", names.EXIT_TIME, stamped)
    clock = time is not None and looks_like_clock(columns.table.first(time))
    return time, columns.take("", names.EXIT_TIME, days) if clock else None


def _by_content(columns: Columns, symbols: Symbols) -> int | None:
    """A column of the data's symbols, under any name."""
    for i in columns.left if any(symbols.have) else ():
        if columns.holds_words(i) and not columns.is_named(i, names.SIDE):
            texts = set(labels(columns.table.columns[i])[1]) - {""}
            if 2 * sum(symbols.find(text) not in (None, CASH) for text in texts) > len(texts):
                columns.left.remove(i)
                return i
    return None


def _wide_columns(columns: Columns, symbols: Symbols) -> dict[int, tuple[int, Size | None]]:
    """The columns that are named for an instrument, as SPY, weight_SPY or SPY units."""
    found: dict[int, tuple[int, Size | None]] = {}
    for i in columns.left:
        name = columns.names[i]
        cuts = [(name[: cut.start()], name[cut.end() :]) for cut in re.finditer(r"[ _.]", name)]
        for symbol, word in [(name, ""), *cuts, *((after, before) for before, after in cuts)]:
            if (not word or size_named(word)) and (number := symbols.find(symbol)) is not None:
                found.setdefault(i, (number, size_named(word)))
    return found


def _wide(entries: Entries, wide: dict[int, tuple[int, Size | None]], symbols: Symbols) -> Entries:
    """A line for each cell that holds a number."""
    columns, label = entries.columns, entries.columns.table.label
    others = [i for i in columns.left if i not in wide and columns.names[i] and not columns.holds_stamps(i)]
    others = [i for i in others if not columns.is_named(i, f"{names.TOTAL} {names.HARMLESS} unnamed0")]
    if held := [i for i in others if not columns.holds_words(i) and np.nan_to_num(columns.numbers(i)).any()]:
        raise symbols.unknown(label, [columns.names[i] for i in held])
    numbers = [number for number, _ in wide.values() if number != CASH]
    if len(set(numbers)) < len(numbers):
        raise DataError(f"{label}: several columns are of one instrument. Keep one. {columns_text(columns.table)}")
    columns.left = [i for i in columns.left if i not in wide and (columns.holds_words(i) or columns.holds_stamps(i))]
    for i in filter(lambda i: is_text(columns.table.columns[i]), wide):
        if errors := [text for text in labels(columns.table.columns[i])[1] if text.startswith("#") and text != "#N/A"]:
            raise DataError(
                f"{label}: {quoted(columns.names[i])} holds {listed(errors)}. Correct or empty those cells."
            )
    size = np.column_stack([columns.numbers(i) for i in wide])
    line, place = np.nonzero(~np.isnan(size))
    instrument = np.array([number for number, _ in wide.values()])[place]
    table = pd.DataFrame({"line": line, "instrument": instrument, "size": size[line, place], "rest": 0.0, "fold": 0.0})
    named = next((kind for _, kind in wide.values() if kind), None)
    kind = "weight" if any(map(columns.is_in_percent, wide)) else named
    return replace(entries, table=table, size=kind, wide=True, size_column=max(wide, key=columns.is_in_percent))


def _long(entries: Entries, notes: Notes) -> Entries:
    columns, count = entries.columns, len(entries.columns.table)
    table = pd.DataFrame({"line": np.arange(count), "rest": 0.0, "fold": 0.0})
    if all(map(columns.has, _OF_A_RUN)):
        notes.say("The positions are a run's decisions: its targets were followed, and each fold starts and ends flat.")
        fold, size, rest = (columns.numbers(columns.take("", name) or 0) for name in _OF_A_RUN)
        table, columns.left = table.assign(size=size, rest=rest, fold=fold)[entries.stamps.time != NO_TIME], []
        return replace(entries, table=table, size="exposure", of_a_run=True)

    sides = read_sides(columns)
    column, kind = _size_column(columns, sides)
    size = np.ones(count) if column is None else _sizes(columns, column)
    kept = (entries.stamps.time != NO_TIME) | ~np.isnan(size) & (column is not None)
    kept &= ~_not_traded(columns, notes)
    status = columns.take("", names.STATUS)
    if columns.is_named(column, names.FILLED):
        kept &= np.nan_to_num(size) != 0
    elif status is not None and not columns.has("leavesqty"):
        kept &= _executed(columns, status, kept, notes)
    table["size"] = size if sides is None else sides.signed(size, kept)
    if (price := columns.take("price", names.PRICE)) is not None and not columns.holds_words(price):
        table["price"] = columns.numbers(price)
    if (multiplier := columns.take("", names.MULTIPLIER)) is not None:
        table["multiplier"] = columns.numbers(multiplier)
    if all(map(columns.has, _OF_A_RUNS_FILLS)):
        table["crossed"] = columns.words(columns.take("", "reason") or 0) == "cross"
    if (execution := columns.take("", "execution")) is not None:
        words = columns.words(execution)
        if unknown := set(words) - _RESTS.keys():
            raise DataError(
                f"{columns.table.label}: execution holds {listed(sorted(unknown))}, but must be cross or rest."
            )
        table["rest"] = pd.Series(words).map(_RESTS)
    return replace(entries, table=table[kept], size=kind, size_column=column, sides=sides)


def _not_traded(columns: Columns, notes: Notes) -> np.ndarray:
    """True for a statement's lines that move only money, and for orders that it marks as cancelled in any column."""
    found = np.zeros(len(columns.table), bool)
    for i, column in enumerate(columns.table.columns):
        if is_text(column) and columns.is_named(i, f"{names.SIDE} {names.SIDE_OR_OTHER} activitytype"):
            found |= np.isin(columns.words(i), names.TRANSFER_WORDS.split())
        elif is_text(column) and columns.is_named(i, "commission comment"):
            found |= np.isin(columns.words(i), names.CANCELLED_WORDS.split())
        elif is_text(column) and columns.is_named(i, names.SYMBOL):
            found |= np.asarray(column.to_pandas() == "Total")
    if found.any():
        notes.say(f"Left out {counted(found.sum(), 'line')} of transfers, cancelled orders or totals.")
    return found


def _size_column(columns: Columns, sides: Sides | None) -> tuple[int | None, Size | None]:
    label = columns.table.label
    if "size" not in columns.chosen and columns.has("exposure") and columns.has("units"):
        raise DataError(
            f"{label}: positions need a column named exposure (in lots) or units, and not both. "
            "Choose one, as in --positions-columns 'size=units'."
        )
    # The names that the manual gives come first, and the volume of bars last.
    beside_bars = [i for i in columns.left if not (columns.is_named(i, "volume") and columns.has("close"))]
    # Beside its weights, a fund's numbers of shares are those of the fund's own capital.
    weights = "" if sides and sides.of_trades else f"{names.SIZES['weight']} {names.SIZES['percent']}"
    column = columns.take("size", " ".join(["exposure units", weights, *names.SIZES.values()]), beside_bars)
    if column is None:
        numeric = [i for i in columns.left if not (columns.holds_words(i) or columns.holds_stamps(i))]
        no_sizes = f"{names.HARMLESS} {names.PRICE}"
        numeric = [i for i in numeric if columns.names[i] and not columns.is_named(i, no_sizes)]
        if not numeric and sides is not None and not sides.of_trades and any(columns.names):
            return None, "exposure"
        if len(numeric) != 1 or columns.is_named(numeric[0], f"close {names.SCALES}"):
            raise columns.missing("the exposure, units or weight", "size=NAME")
        column = columns.left.pop(columns.left.index(numeric[0]))
    kind = size_named(columns.names[column])
    if columns.is_in_percent(column):
        return column, "weight"
    return column, "percent" if "%" in columns.names[column] else kind


def _sizes(columns: Columns, column: int) -> np.ndarray:
    """Binance writes the coin after the number, as in 0.5BTC. The symbol tells where a coin such as 1INCH begins."""
    table, pair = columns.table, [i for i in range(len(columns.names)) if columns.is_named(i, names.SYMBOL)]
    if pair and is_text(table.columns[column]):

        def number(text: str | None, symbol: object) -> str | None:
            coins = (str(symbol)[:end] for end in range(len(str(symbol)), 1, -1))
            coin = next((coin for coin in coins if text and text.endswith(coin) and not coin.isdecimal()), "")
            return text and text.removesuffix(coin)

        cells = map(number, table.columns[column].to_pylist(), table.columns[pair[0]].to_pylist())
        table.columns[column] = pa.chunked_array([list(cells)], pa.string())
    return columns.numbers(column)


def _executed(columns: Columns, column: int, kept: np.ndarray, notes: Notes) -> np.ndarray:
    """False for the orders that the status in `column` shows never to have filled."""
    words = columns.words(column)
    void = np.isin(words, names.VOID_WORDS.split()) | (words == "open") & ("filled" in set(words))
    if unknown := set(words[kept & ~void]) - {"", *names.DONE_WORDS.split()}:
        raise columns.refusal(column, f"holds {listed(sorted(unknown))}, which does not say how much was filled.")
    if void.any():
        notes.say(f"Left out {counted(void.sum(), 'order')} that did not fill.")
    return ~void


def _instruments(
    columns: Columns, column: int | None, file_symbol: str, symbols: Symbols, line: np.ndarray
) -> np.ndarray:
    label, one = columns.table.label, len(symbols.have) == 1
    if column is not None:
        codes, texts = labels(columns.table.columns[column])
    elif file_symbol or one:
        codes, texts = np.zeros(len(columns.table), int), [file_symbol]
    else:
        raise DataError(
            f"{label}: a portfolio's positions need a column named symbol, or a column for each of "
            f"{listed(symbols.have)}. {columns_text(columns.table)}"
        )
    found = {code: symbols.find(texts[code]) for code in np.unique(codes[line])}
    unknown = [code for code, number in found.items() if number is None]
    unnamed = symbols.have == [""] or (column is None and not file_symbol) or columns.is_named(column, "column")
    if one and unnamed and len(unknown) == 1 and 0 not in found.values():
        found[unknown.pop()] = 0
    if unknown:
        raise symbols.unknown(label, [texts[code] for code in unknown])
    return pd.Series(codes[line]).map(found).to_numpy(np.int64)
