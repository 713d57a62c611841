"""All instruments' rows end to end, so that one model can learn from them, and the one clock that they share."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

import numpy as np

from foxhunt.core.caching import remembered
from foxhunt.data.panel import Panel, Spec
from foxhunt.data.real_prices import as_traded
from foxhunt.data.series import DAY, Floats, Ints, Series

_CELLS, _LARGE = 2**16, 2**22
_MOST_MOMENTS = 512
"""In a stretch. The last is padded to the full size, which a short fold of few instruments would mostly pay for."""


class Pool:
    """A single instrument is a pool of one, whose moments are its rows.

    A moment is an index into `time`. Folds are ranges of moments, so they are cut at the same times for all.
    """

    def __init__(self, data: Series | Panel) -> None:
        self.data, self.time = data, data.time
        self.given = data.series if isinstance(data, Panel) else (data,)
        self.series = tuple(map(as_traded, self.given))
        self.specs = data.specs if isinstance(data, Panel) else (Spec(),)
        self.symbols = tuple(series.source.symbol for series in self.given)
        self.starts = np.cumsum([0, *map(len, self.series)])

    def __len__(self) -> int:
        return int(self.starts[-1])

    @cached_property
    def moment(self) -> Ints:
        """Of each row."""
        if isinstance(self.data, Series):
            return np.arange(len(self))
        return self.joined(lambda series: np.searchsorted(self.time, series.time))

    @cached_property
    def price(self) -> Floats:
        return self.joined(lambda series: series.price)

    @cached_property
    def instrument(self) -> Ints:
        if len(self.series) == 1:
            return np.broadcast_to(np.int64(0), len(self))
        return np.repeat(np.arange(len(self.series)), np.diff(self.starts))

    @cached_property
    def period(self) -> Ints:
        """Of each moment. Bars that cover the same day or hour share one, however they are stamped."""
        own = self.time // min(getattr(self.data, "interval", None) or 1, DAY)
        return np.unique(own[self.moment[self.member]]).searchsorted(own)

    @property
    def threads(self) -> int | None:
        """How many steps over all its rows may run at once. More of them would take too much memory."""
        return 2 if len(self) > _LARGE else None

    def joined(self, column: Callable[[Series], np.ndarray]) -> np.ndarray:
        return join(map(column, self.series))

    @remembered
    def parts(self, moments: range) -> list[range]:
        """Each instrument's rows at these moments. One that has none gets an empty range among its own rows."""
        return self._within(np.column_stack([self.starts[:-1], self.starts[1:]]), moments)

    @cached_property
    def member(self) -> np.ndarray:
        return self.joined(lambda one: np.broadcast_to(True, len(one)) if one.member is None else one.member)

    @cached_property
    def spell_bounds(self) -> Ints:
        """The start and stop of each run of an instrument's rows as a member. Without members, all its rows are one."""
        if self.member.all():
            return np.column_stack([self.starts[:-1], self.starts[1:]])
        edges = np.union1d(self.starts, 1 + np.flatnonzero(np.diff(self.member)))
        return np.column_stack([edges[:-1], edges[1:]])[self.member[edges[:-1]]]

    @remembered
    def spells(self, moments: range) -> list[range]:
        """The rows of each of `spell_bounds` at these moments: all that may be learned from."""
        return self._within(self.spell_bounds, moments)

    def _within(self, bounds: Ints, moments: range) -> list[range]:
        """Of each start and stop, the rows at these moments. It bisects all at once."""
        low, high = bounds.T[:, :, None].repeat(2, 2)
        while (left := low < high).any():
            middle = (low + high) // 2
            later = left & (self.moment[middle * left] < [moments.start, moments.stop])
            low, high = np.where(later, middle + 1, low), np.where(later, high, middle)
        return list(map(range, *low.T.tolist()))

    def by_time(self, parts: Iterable[range]) -> Ints:
        """The rows of `parts` in the order of their moments, and of the instruments within each."""
        rows = rows_of(parts)
        return rows[np.argsort(self.moment[rows].astype(np.min_scalar_type(len(self.time))), kind="stable")]

    def grids(self, moments: range) -> Iterator[tuple[Ints, Ints]]:
        """Stretches of one size: their times, and the row of each instrument at each, or -1 where it has none."""
        size, (rows, edges) = min(max(_CELLS // len(self.series), 16), _MOST_MOMENTS), self._in_time
        for first in range(moments.start, moments.stop, size):
            own = rows[edges[first] : edges[min(first + size, moments.stop)]]
            grid = np.full((size, len(self.series)), -1)
            grid[self.moment[own] - first, self.instrument[own]] = own
            yield self.time[np.minimum(np.arange(first, first + size), moments.stop - 1)], grid

    @cached_property
    def _in_time(self) -> tuple[Ints, Ints]:
        """All rows `by_time`, and where each moment begins among them."""
        return self.by_time([range(len(self))]).astype(np.int32), np.append(0, np.cumsum(np.bincount(self.moment)))


def rows_of(parts: Iterable[range], short_by: int = 0) -> Ints:
    """The rows of these ranges end to end, without the last few of each."""
    starts, stops = np.array([(part.start, part.stop - short_by) for part in parts], np.int64).reshape(-1, 2).T
    if len(starts) == 1:
        return np.arange(starts[0], stops[0])
    sizes = np.maximum(stops - starts, 0)
    return np.repeat(starts - np.cumsum(sizes) + sizes, sizes) + np.arange(sizes.sum())


def join(arrays: Iterable[np.ndarray]) -> np.ndarray:
    """End to end, with no copy of a lone array, nor of one value that is broadcast throughout."""
    first, *others = arrays
    if not others:
        return first
    one = first[:1].tobytes()
    if all(own.strides[0] == 0 and own[:1].tobytes() == one for own in (first, *others)) and len(first):
        return np.broadcast_to(first[0], (len(first) + sum(map(len, others)), *first.shape[1:]))
    return np.concatenate([first, *others])
