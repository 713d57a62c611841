"""Prices that nobody could trade at: bars that show no new trading, and books that stand still or stop.

A bar is judged from its own row and a small `StaleState` of those before. `step` keeps that memory row by row, and the
masks work it out for a history at once.
"""

from collections.abc import Sequence
from dataclasses import replace
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from foxhunt.core.caching import remembered
from foxhunt.data.hours import typical_step
from foxhunt.data.series import MINUTE, Book, Floats, Ints, Series
from foxhunt.stats.averages import fading_sum, poles

Mask = NDArray[np.bool_]

_POLE = float(poles(30)[0])
_TRADED_SHARE = 0.15
"""Volume is real if more than this share of the recent bars that moved had some."""
_COARSE_SHARE = 0.1
"""A price moves by few ticks if more than this share of its recent moves were as large as the move before."""
_FINE = -1.0
"""It takes about ten unlike moves to show that it does not."""
_ROUNDING = 1e-10
_LONG_GAP, _LONG_STEPS = 5 * MINUTE, 5


class Bar(NamedTuple):
    """One bar, or many. Its volume is 0 where the data has none."""

    open: Any
    high: Any
    low: Any
    price: Any
    volume: Any


class StaleState(NamedTuple):
    """All zeros before the first bar."""

    bar: Bar
    move: Any
    """The size of the latest move between two closes. Of a book, the nanoseconds for which it has not changed."""
    traded: Any
    """Above 0 if the volume is real."""
    coarse: Any
    """Below `_FINE` if the price moves by so many ticks that it seldom repeats by chance."""
    ranged: Any
    """1 once a bar has had a range. Until then the data is closes only."""


class _Likeness(NamedTuple):
    """How a bar compares with the one before."""

    has_range: Any
    copied: Any
    frozen: Any
    move: Any


def new_memory(zero: Any) -> StaleState:
    return StaleState(Bar(*[zero] * len(Bar._fields)), zero, zero, zero, zero)


def step(memory: StaleState, bar: Bar, roll_gap: Any, xp: ModuleType) -> tuple[StaleState, Any]:
    """The memory after `bar`, and whether that bar is stale."""
    like = _compare(memory.bar, bar, roll_gap)

    def faded(score: Any, counts: Any, vote: Any) -> Any:
        return xp.where(counts, _POLE * score + vote, score)

    after = StaleState(
        bar=bar,
        move=xp.where(like.move > 0, like.move, memory.move),
        traded=faded(memory.traded, *_volume_vote(bar, like)),
        coarse=faded(memory.coarse, *_tick_vote(bar, like, memory.move)),
        ranged=xp.where(like.has_range, 1.0, memory.ranged),
    )
    return after, _untraded(memory, bar) | _repeated(memory, bar, like)


def stale(series: Series) -> Mask:
    """Bars on which nothing can fill."""
    return np.logical_or(*stale_kinds(series))


@remembered
def stale_kinds(series: Series) -> tuple[Mask, Mask]:
    """Bars with no volume where the volume is real, and bars that copy the last or stand still at its close."""
    memory, bar, like = _history(series)
    return _untraded(memory, bar), _repeated(memory, bar, like)


def long_gap(interval: int | None) -> int:
    """The nanoseconds without a row that mean a close or a halt, for books that usually come `interval` apart."""
    return max(_LONG_GAP, _LONG_STEPS * (interval or 0))


def book_step(
    memory: StaleState, top: Sequence[Any], elapsed: Any, pause: int, xp: ModuleType
) -> tuple[StaleState, Any]:
    """`with_freezes_as_gaps`, row by row. `top` has the five numbers that `unchanged` compares."""
    same = abs(xp.stack(top) - xp.stack(memory.bar)).sum() == 0
    return memory._replace(bar=Bar(*top), move=xp.where(same, memory.move + elapsed, 0.0)), memory.move >= pause


def unchanged(book: Book) -> Mask:
    """The rows whose best quotes, sizes and trade are those of the row before."""
    top = [side[:, 0] for side in (book.bid_price, book.ask_price, book.bid_size, book.ask_size)]
    columns = top if book.trade_size is None else [*top, book.trade_size]
    return np.append(False, np.all([column[1:] == column[:-1] for column in columns], 0))


def with_freezes_as_gaps(book: Book, time: Ints) -> Book:
    """A book that has stood unchanged for a `long_gap` was filled forward, and is no better than a gap in the feed."""
    changed_at = np.maximum.accumulate(np.where(unchanged(book), time[0], time))
    after = np.append(False, (time - changed_at >= long_gap(typical_step(time)))[:-1])
    gaps = np.fmax(after, 0.0 if book.after_gap is None else book.after_gap)
    return replace(book, after_gap=gaps) if after.any() else book


def _untraded(memory: StaleState, bar: Bar) -> Any:
    return (bar.volume == 0) & (memory.traded > 0)


def _repeated(memory: StaleState, bar: Bar, like: _Likeness) -> Any:
    """Real trading repeats prices too, if it moves by few ticks. Holding orders up there would bias their fills."""
    own_volume, fine = (bar.volume > 0) & (bar.volume != memory.bar.volume), memory.coarse < _FINE
    return (like.copied & (fine | ~own_volume)) | (like.frozen & ~own_volume & (fine | (memory.ranged > 0)))


def _same(one: Any, other: Any, bar: Bar) -> Any:
    return abs(one - other) <= _ROUNDING * abs(bar.price)


def _compare(last: Bar, bar: Bar, roll_gap: Any) -> _Likeness:
    opened, high, low, close = (_same(now - roll_gap, then, bar) for now, then in zip(bar[:4], last[:4], strict=True))
    has_range, move = ~_same(bar.high, bar.low, bar), abs(bar.price - roll_gap - last.price)
    return _Likeness(has_range, has_range & opened & high & low & close, ~has_range & close, move * ~close)


def _volume_vote(bar: Bar, like: _Likeness) -> tuple[Any, Any]:
    """Whether the bar counts, and what it adds. One that stands still without volume says nothing against it."""
    return (bar.volume > 0) | ~(like.copied | like.frozen), (bar.volume > 0) - np.float64(_TRADED_SHARE)


def _tick_vote(bar: Bar, like: _Likeness, last_move: Any) -> tuple[Any, Any]:
    return like.move > 0, _same(like.move, last_move, bar) - np.float64(_COARSE_SHARE)


def _history(series: Series) -> tuple[StaleState, Bar, _Likeness]:
    """The memory before each bar. Books count as bars that never had a price."""
    bars, zeros = series.bars, np.zeros(len(series))
    bar = Bar(*[zeros] * len(Bar._fields))
    if bars is not None:
        bar = Bar(bars.open, bars.high, bars.low, series.price, zeros if bars.volume is None else bars.volume)

    def before(counts: Mask, values: Floats) -> Floats:
        """Of `values`, one for each row that counts, the latest before each row."""
        return np.append(0.0, values)[np.cumsum(counts) - counts]

    def faded(counts: Mask, votes: Floats) -> Floats:
        return before(counts, fading_sum(votes[counts], _POLE))

    last = Bar(*(np.append(0.0, column)[:-1] for column in bar))
    like = _compare(last, bar, zeros if series.roll_gap is None else series.roll_gap)
    move = before(like.move > 0, like.move[like.move > 0])
    ranged = np.cumsum(like.has_range) > like.has_range
    memory = StaleState(last, move, faded(*_volume_vote(bar, like)), faded(*_tick_vote(bar, like, move)), ranged)
    return memory, bar, like
