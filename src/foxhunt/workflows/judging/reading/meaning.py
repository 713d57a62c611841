"""What a table's lines and numbers stand for, where it does not say. A table that could mean two things is refused."""

from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from foxhunt.core.errors import DataError
from foxhunt.data.notes import Notes, listed
from foxhunt.data.series import DAY
from foxhunt.data.table import labels
from foxhunt.workflows.judging.reading import names
from foxhunt.workflows.judging.reading.columns import file_words, size_named
from foxhunt.workflows.judging.reading.entries import CASH, Entries
from foxhunt.workflows.judging.settings import Form, Size

_ROUNDING = 0.021
"""How far weights that were rounded for print may be from adding up."""
_LEVERAGE = (0.02, 10.0)
"""The least and the most that a book is likely to be worth, long and short added up, as a multiple of capital."""
_PERCENT = (10.0, 400.0)
_MOST_EXPOSURE = 4.0
_FEWEST_RESTATED = 20
_MOST_SIDES = 4
_SIZE_FILES = {"weight", "weights", "units", "exposure", "exposures"}


def are_trades(entries: Entries, given: Form | None) -> bool:
    """Whether the lines are to be added up. The first sign that applies decides."""
    if entries.of_a_run:
        return False
    columns, sides, size = entries.columns, entries.sides, entries.table["size"]
    table = entries.table.assign(time=entries.stamps.time[entries.table.line]).sort_values("time", kind="stable")
    size_is = partial(columns.is_named, entries.size_column)
    words, bought = file_words(columns.table), sides is not None and sides.of_trades
    of_fills, priced, quantity = columns.has(names.OF_FILLS), "price" in table, size_is(names.QUANTITY)
    kinds = (columns.words(i) for i in columns.left if columns.is_named(i, "type event activitytype"))
    of_fills = of_fills or any(np.isin(words, names.FILL_WORDS.split()).any() for words in kinds)
    called_trades = bool(words & set(names.TRADE_FILES.split()))
    called_positions = bool(words & set(names.POSITION_FILES.split())) or columns.has(names.SIZES["value"])
    unsigned = sides is None and not (size < 0).any()
    signs: list[tuple[bool, bool | None]] = [
        (entries.exits is not None, True),
        (given is not None, given == "trades"),
        (size_is(f"{names.FILLED} {names.CHANGES}"), None if unsigned else True),
        (entries.size in ("exposure", "weight", "percent") or size_is(names.SIZES[None]), None if bought else False),
        (entries.wide, None if called_trades else False),
        (bought and of_fills, True),
        ((size == 0).any() or _is_restated(table), None if bought or (of_fills and quantity) else False),
        (bought, True),
        (columns.has(f"{names.FILLED} {names.CHANGES}") and not quantity, False),
        (sides is not None and sides.of_positions, None if of_fills else False),
        (
            of_fills or (called_trades and (priced or quantity)) or (priced and _round_trips(table) > 1),
            None if unsigned else True,
        ),
        (called_trades, None),
        (called_positions, False),
        (priced or columns.has("position") or (quantity and (size < 0).any()), None),
    ]
    if (answer := next((answer for applies, answer in signs if applies), False)) is None:
        raise DataError(
            f"{columns.table.label}: the lines may be trades, which add up, or the positions to hold. "
            "Add --positions-are 'trades', or else --positions-are 'standing' or --positions-are 'holdings'."
        )
    return answer


def _round_trips(table: pd.DataFrame) -> int:
    """With how many different sizes the running total comes back to zero."""
    total = table.groupby("instrument")["size"].cumsum()
    return int(table["size"][total.abs() < 1e-9 * table["size"].abs().max()].abs().nunique())


def _is_restated(table: pd.DataFrame) -> bool:
    """Whether the lines come at least daily, like clockwork, and mostly say nearly the same as the one before."""
    steps = table.groupby("instrument")[["size", "time"]].diff().dropna()
    regular = len(steps) >= _FEWEST_RESTATED and 0 < steps.time.median() <= DAY
    alike = steps["size"].abs() <= 0.25 * table["size"][steps.index].abs()
    return bool(regular and (alike & (steps.time == steps.time.median())).mean() > 0.5)


def are_holdings(table: pd.DataFrame, kind: Size, label: str) -> bool:
    """Whether each time lists the whole book. It is asked only where a name that is held is left out of a list."""
    invested = kind not in ("units", "value") and _add_up(table, 100.0 if kind == "percent" else 1.0)
    table = table[table.instrument != CASH].dropna(subset="size").sort_values("time", kind="stable")
    size, counts = table["size"], table.groupby("time").size()
    before = size.groupby(table.instrument).shift()
    carried = pd.Series(pd.factorize(table.time)[0], table.index).groupby(table.instrument).diff() == 1
    repeated, zero, weights = (size == before) & (before != 0), size == 0, kind in ("weight", "percent")
    # Whoever lists holdings leaves out what is sold, and writes a zero only for a book that is empty.
    empty = zero.groupby(table.time).transform("all")
    closes = (zero & ~empty).any() or (zero.any() and not repeated.any())
    steady = counts[table.time[~empty].unique()].nunique() == 1 and counts.max() > 1
    reversals = ((size * before).dropna() < 0).mean()
    sparse = not steady and 2 * counts.median() <= table.instrument.nunique()
    signs: list[tuple[bool, bool | None]] = [
        ((zero & (before.fillna(0) != 0) & ~carried).any(), False),
        (invested and (weights or (size % 1).any()), True),
        (closes, None if weights and carried[table.time > table.time.min()].mean() > 0.9 else False),
        (steady and ((repeated & carried).any() or (len(counts) > 3 and carried.any())), True),
        (repeated.any(), None),
        (reversals > (0.3 if sparse else 0.9) or (kind == "exposure" and before.notna().any()), False),
    ]
    if (answer := next((answer for applies, answer in signs if applies), None)) is not None:
        return answer
    raise DataError(
        f"{label}: some dates leave out a name that was held, which may mean that it is sold or that it is kept. Add "
        "--positions-are 'holdings' if each date lists the whole book, or --positions-are 'standing' if a line stands "
        "until the next for its symbol."
    )


def _add_up(table: pd.DataFrame, whole: float) -> bool:
    """Whether nearly every list is fully invested: net, gross, or on each side of a neutral book."""
    size = table["size"] / whole
    net, gross = size.groupby(table.time).sum(), size.abs().groupby(table.time).sum()
    neutral = (net.abs() < _ROUNDING) & (((gross - 1).abs() < _ROUNDING) | ((gross - 2).abs() < 2 * _ROUNDING))
    whole_numbers = whole == 1 and (size.dropna() % 1 == 0).all() and (size < 0).any()
    full = ((net - 1).abs() < _ROUNDING) | neutral | ((gross - 1).abs() < _ROUNDING)
    return not whole_numbers and bool(full[gross > 0].mean() >= 0.9)


def settle_size(entries: Entries, table: pd.DataFrame, trades: bool, capital: float) -> Size:
    """What the sizes count. `table` has each line's `time`, and the `unit_value` of its instrument then."""
    columns, kind, column = entries.columns, entries.size, entries.size_column
    if column is not None and columns.is_in_percent(column):
        return "weight"
    if kind is None and entries.wide:
        words = file_words(columns.table)
        kind = next(filter(None, map(size_named, sorted(words & _SIZE_FILES))), None)
    amount = columns.is_named(column, "amount") and not columns.has(names.MONEY)
    if amount and not (entries.exits is not None or (trades and _round_trips(table.sort_values("time")))):
        raise _unsettled(columns.table.label, ["units", "value"])
    size = table["size"].abs()
    if kind not in (None, "weight") or not size.max() > 0:
        return kind or "exposure"
    gross, value = (
        sums[sums > 0].median() for sums in (x.groupby(table.time).sum() for x in (size, size * table.unit_value))
    )
    small, many = size.max() <= _MOST_EXPOSURE, table.instrument.nunique() > 1
    likely: dict[Size, bool]
    if kind == "weight":
        likely = {
            "weight": gross <= 3 * _LEVERAGE[1],
            "percent": gross <= _PERCENT[1] and (gross > _PERCENT[0] or not small),
        }
    elif (many or entries.wide) and (_add_up(table, 1.0) or _within_capital(table)):
        return "weight"
    elif many and _add_up(table, 100.0) and table["size"].groupby(table.time).sum().median() > 100 * (1 - _ROUNDING):
        return "percent"
    else:
        signs = size.dropna().isin((0, 1)).all()
        likely = {
            "exposure": small,
            "weight": small and many and not signs,
            "percent": not small and size.max() <= 100 and _PERCENT[0] <= gross <= _PERCENT[1],
            "units": _LEVERAGE[0] <= value / capital <= _LEVERAGE[1],
            "value": _LEVERAGE[0] <= gross / capital <= _LEVERAGE[1],
        }
    found = [name for name, fits in likely.items() if fits]
    if len(found) != 1:
        raise _unsettled(columns.table.label, found or list(likely))
    return found[0]


def _within_capital(table: pd.DataFrame) -> bool:
    """Whether the sizes are fractions, and neither side of the book ever exceeds the capital."""
    sides = table["size"].abs().groupby([table.time, table["size"] > 0]).sum()
    return bool(sides.max() <= 1 + _ROUNDING and (np.nan_to_num(table["size"]) % 1).any())


def _unsettled(label: str, sizes: list[Size]) -> DataError:
    return DataError(
        f"{label}: its numbers do not show what they count. Add "
        f"{' or '.join(f'--positions-size {size!r}' for size in sizes)}. A weight of 1 and a percent of 100 are the "
        "whole capital, a value is money, and an exposure is in lots."
    )


def check_unused(entries: Entries, trades: bool, notes: Notes) -> None:
    """Refuse a column that may change what the lines mean, and name the others."""
    columns = entries.columns
    unused = [i for i in columns.left if columns.names[i] and not pa.types.is_nested(columns.table.columns[i].type)]
    for column in unused:
        if not columns.is_named(column, names.HARMLESS) and (doubt := _doubt(entries, column, trades)):
            raise columns.refusal(column, doubt)
    if unused:
        notes.say(f"These columns of the positions were not used: {listed(columns.names[i] for i in unused)}.")


def _doubt(entries: Entries, column: int, trades: bool) -> str | None:
    columns, size = entries.columns, entries.table["size"].fillna(0)
    codes, texts = labels(columns.table.columns[column])
    values = sorted({texts[code] for code in np.unique(codes[entries.table.line[size != 0]])} - {""})
    if not values:
        return None
    if columns.is_named(column, names.SCALES):
        idle = trades or set(values) <= {"1", "1.0"}
        return None if idle else "may scale the positions. Work it into their sizes."
    if columns.is_named(column, names.OPTION_TERMS):
        return None if values == ["0"] else "shows options, which foxhunt cannot trade."
    if columns.is_named(column, names.BOOKS):
        idle = trades or len(values) == 1
        return None if idle else f"holds several books, {listed(values)}. Add them up, or keep one."
    if columns.holds_stamps(column):
        idle = entries.exits is None and (trades or columns.is_named(column, f"{names.TIME} createdat updatedat"))
        return None if idle else "holds other times, which may be when a position begins or ends."
    few_words = columns.holds_words(column) and 1 < len(values) <= _MOST_SIDES
    signs = len(values) > 1 and {value.removesuffix(".0") for value in values} <= {"1", "+1", "0", "-1"}
    if entries.sides is None and not (size < 0).any() and (few_words or signs):
        return f"holds {listed(values)}, which may be sides. Write long and short, or buy and sell."
    return None
