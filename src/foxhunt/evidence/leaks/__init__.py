"""Finding a column that knows the future.

An honest signal knows something of the drift. A leak knows the noise as well, and each module here has one way in
which that shows. What past prices say of the future is allowed for, so that they alone accuse nothing. A column is
checked in all instruments together, where a faint leak is plain, and in each alone.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple, TypeVar

import numpy as np

from foxhunt.core import progress
from foxhunt.core.caching import remembered
from foxhunt.core.text import counted
from foxhunt.core.threads import parallel_map
from foxhunt.data.categories import commonest, with_indicators
from foxhunt.data.panel import Data
from foxhunt.data.pool import Pool, join
from foxhunt.data.series import Floats, Ints
from foxhunt.evidence.leaks import tracking, turns
from foxhunt.evidence.leaks.hindsight import picked_in_hindsight, whole_sample_anchor
from foxhunt.evidence.leaks.market import CheckedColumn, PricePath, Symptom
from foxhunt.evidence.leaks.marks import sure_marks
from foxhunt.stats.regression import inverse

_MOST_ROWS, _MOST_SLOW_ROWS = 50_000, 600_000
"""The latest rows of each instrument that are checked, and those in which a slow rule is."""
_MOST_ALONE = 12
"""Among more instruments, a slow rule that leaks in only one of them hardly moves the result."""
_SHORT = 10_000
T = TypeVar("T")
_MOST_INSTRUMENTS, _GAINERS = 600, 40
"""Of a wider panel, a sample is checked, and alone the few in which the column would have earned or lost most."""
_ANCHORS = ("mean", "trend", "hedge ratio")
_TRACKED = ("value", "change", "distance from the price")


class Leak(NamedTuple):
    column: str
    form: str
    """What tracks the future: the column's "value", "change", "distance from the price", "marks" or "turns". Or the
    statistic of the whole sample that it was made with: a "mean", "trend" or "hedge ratio", or a season's result."""
    horizon: int
    correlation: float
    """Of ranks, with the move over `horizon` rows or into the last of them. For marks, the share that were right, and
    for turns the mean move that follows them, in usual moves."""
    symbol: str = ""
    """The instrument of a portfolio in which it was found, unless it was in all together."""

    def symptom(self) -> str:
        rows = counted(self.horizon, "row")
        if self.form == "marks":
            return f"{self.correlation:.0%} of the rows that it marks foretell the next {rows}, as swing points do"
        if self.form == "turns":
            return (
                f"it turns about {rows} before the end of the moves that turn it, as a rule taken too early does. "
                "A missing shift, a stamp at the start of its period and a clock in the wrong zone all do that"
            )
        if self.form in _ANCHORS:
            return f"it measures the price against a {self.form} of the whole sample, which later prices went into"
        if self.form in _TRACKED:
            return f"its {self.form} has a rank correlation of {self.correlation:.2f} with moves up to {rows} ahead"
        start = "it knows from the start how each instrument will do"
        if self.form == "whole period":
            return f"{start}, as when the instruments or the universe were chosen at the end"
        return f"{start} in each {self.form}, as a choice made on the whole sample does"


@remembered
def find_leaks(data: Data, horizons: tuple[int, ...], stop: int) -> list[Leak]:
    """The user's feature columns that leak, judged on the moments before `stop`."""
    pool = Pool(data)
    if not pool.series[0].extra and not pool.series[0].categories:
        return []
    parts = zip(pool.series, pool.parts(range(stop)), strict=True)
    common = commonest([series.take(slice(len(part))).categories for series, part in parts])
    tables = [with_indicators(series, common).extra for series in pool.series]
    found = (find_leak(pool, name, join(table[name] for table in tables), horizons, stop) for name in tables[0])
    return [leak for leak in found if leak]


def position_leaks(pool: Pool, name: str, standing: Floats, lines: Floats) -> list[Leak]:
    """The positions as they stand, and sparse lines alone too: a day's line may know the whole of its day."""
    found, given = find_leak(pool, name, standing, positions=True), np.flatnonzero(np.isfinite(lines))
    gaps = np.diff(given)[np.diff(pool.instrument[given]) == 0]
    if not found and len(gaps) and (gap := int(np.median(gaps))) > 1:
        found = _first(name, pool, _tracked(_columns(pool, lines, len(pool.time), _MOST_SLOW_ROWS), [gap]))
    return [found] if found else []


@progress.task("Looking for leaks")
def find_leak(
    pool: Pool,
    name: str,
    values: Floats,
    horizons: Sequence[int] = (),
    stop: int | None = None,
    positions: bool = False,
) -> Leak | None:
    """Judge any column, which has a value or NaN for each row of `pool`. `horizons` are more distances to look at."""
    cut = partial(_columns, pool, values, len(pool.time) if stop is None else stop)

    def symptoms() -> Iterator[tuple[Symptom | None, PricePath | None]]:
        if not (columns := cut(_MOST_ROWS)):
            return
        yield from _tracked(columns, horizons)
        gainers = cut(_MOST_ROWS, _gainers(pool, values)) if len(columns) >= _MOST_INSTRUMENTS else []
        yield from islice(_tracked(gainers, horizons), 1, None)
        if pool.data.kind == "bars":
            longer = columns if max(map(len, pool.series)) <= _MOST_ROWS else cut(_MOST_SLOW_ROWS)
            yield from _turned_early(longer)
            yield whole_sample_anchor(longer, positions), None
            yield picked_in_hindsight(longer), None
        marks = _each(lambda *column: next(sure_marks(*column), None), columns + gainers)
        yield from zip(marks, (market for market, _ in columns + gainers), strict=True)

    return _first(name, pool, symptoms())


def _each(measure: Callable[[PricePath, Floats], T], columns: Sequence[CheckedColumn]) -> list[T]:
    """On short columns, threads would only wait for each other."""
    short = all(len(market) < _SHORT for market, _ in columns)
    return parallel_map(measure, *zip(*columns, strict=True), threads=1 if short else None) if columns else []


def _first(name: str, pool: Pool, symptoms: Iterator[tuple[Symptom | None, PricePath | None]]) -> Leak | None:
    """Each of `symptoms` comes with the one instrument that shows it, or None if all do together."""
    for symptom, market in symptoms:
        if symptom:
            return Leak(name, *symptom, market.series.source.symbol if market and len(pool.series) > 1 else "")
    return None


def _gainers(pool: Pool, values: Floats) -> Ints:
    """Taken as a weight or as units, and held from each row or from the next."""
    moves = pool.joined(lambda series: np.append(np.diff(series.level()), 0))
    earned = (np.roll(own, -lag) for own in (moves, moves * inverse(abs(pool.price))) for lag in (0, 1))
    totals = np.array([np.bincount(pool.instrument, np.nan_to_num(values * own)) for own in earned])
    return np.unique(np.argsort(-abs(totals))[:, :_GAINERS])


def _columns(pool: Pool, values: Floats, stop: int, most: int, among: Ints | None = None) -> list[CheckedColumn]:
    """Of each instrument that has moves and values other than 0, its latest `most` rows."""
    columns, parts = list[CheckedColumn](), pool.parts(range(stop))
    if among is None:
        wide = len(parts) > _MOST_INSTRUMENTS
        among = np.random.default_rng(0).permutation(len(parts)) if wide else np.arange(len(parts))
    for series, part in ((pool.series[number], parts[number]) for number in among):
        own = values[part.start : part.stop]
        if len(columns) < _MOST_INSTRUMENTS and len(known := np.flatnonzero(np.isfinite(own))) and own[known].any():
            end = min(len(own), known[-1] + 1 + tracking.FARTHEST_ROW)
            rows = slice(max(end - most, 0), end)
            series = series.take(rows)
            if len(series) > tracking.LEAST_ROWS and np.diff(series.level()).any():
                market = PricePath(series, pool.moment[part.start : part.stop][rows])
                columns.append((market, np.where(np.isfinite(own[rows]), own[rows], np.nan)))
    return columns


def _tracked(
    columns: Sequence[CheckedColumn], horizons: Sequence[int]
) -> Iterator[tuple[Symptom | None, PricePath | None]]:
    horizons = sorted({*tracking.HORIZONS, *horizons})
    each = _each(partial(tracking.measure, horizons=horizons), columns)
    book = any(market.series.kind == "book" for market, _ in columns)

    def strongest(forms: dict[str, tracking.Tracking]) -> Symptom | None:
        symptoms = (symptom for form in forms.items() for symptom in tracking.too_close(*form, horizons, book))
        return max(symptoms, key=lambda symptom: abs(symptom.correlation), default=None)

    by_form = {form: [own[form] for own in each if form in own] for form in _TRACKED}
    yield strongest({form: tracking.together(own) for form, own in by_form.items() if own}), None
    yield from ((strongest(forms), market) for forms, (market, _) in zip(each, columns, strict=True))


def _turned_early(columns: Sequence[CheckedColumn]) -> Iterator[tuple[Symptom | None, PricePath | None]]:
    """The column's side is tried too, since resizing a position hides its turns among many small changes."""
    longest, sides = turns.reach([market for market, _ in columns]), [np.sign(own) for _, own in columns]
    plain = all(np.array_equal(side, own, equal_nan=True) for side, (_, own) in zip(sides, columns, strict=True))
    for form in [sides] if plain else [sides, [own for _, own in columns]]:
        each = [(turns.measure(market, own, longest), market) for (market, _), own in zip(columns, form, strict=True)]
        yield turns.early_turns([own for own, _ in each if own], longest), None
        if 1 < len(each) <= _MOST_ALONE:
            yield from ((turns.early_turns([own], longest, len(each)), market) for own, market in each if own)
