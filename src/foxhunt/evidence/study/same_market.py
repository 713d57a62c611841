"""Whether two series are the same market over a shared stretch of time.

A hash would let a researcher reset the count of trials, without meaning to, by adding a day of rows, resampling, or
adding a column. So data sets are compared by a sketch of their price paths.
"""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from foxhunt.data.panel import Data, Panel
from foxhunt.data.pool import Pool, join

_POINTS = 4096
_MEMBER_POINTS, _ALL_MEMBERS_POINTS = 512, 2**17
_PROBED_MEMBERS = 3
_COMPARED_POINTS = 128
_LEAST_MOVES = 12
_LEAST_CORRELATION = 0.9


class Sketch(NamedTuple):
    symbol: str
    first: int
    last: int
    step: int
    """A power of two nanoseconds, so that the marks of any two sketches line up."""
    levels: list[float]
    """The price level at each multiple of `step` from `first` to `last`."""

    @classmethod
    def of(cls, series: Data, points: int = _POINTS) -> "Sketch":
        first, last = int(series.time[0]), int(series.time[-1])
        step = 1 << ((last - first) // points).bit_length()
        level = _index(series) if isinstance(series, Panel) else series.level()
        symbol = "portfolio" if isinstance(series, Panel) else series.source.symbol
        levels = level[np.searchsorted(series.time, _marks(first, last, step), side="right") - 1]
        # Simulated markets share their symbol and their calendar, whatever the seed.
        return cls("" if series.source.simulated else symbol, first, last, step, levels.tolist())

    def matches(self, other: "Sketch") -> bool:
        """True if they overlap in time and their prices move together there. The symbol decides a short overlap."""
        first, last = max(self.first, other.first), min(self.last, other.last)
        if first >= last:
            return False
        step = max(self.step, other.step, 1 << ((last - first) // _COMPARED_POINTS).bit_length())
        own, others = (np.diff(sketch._at(_marks(first, last, step))) for sketch in (self, other))
        named_alike = bool(self.symbol) and self.symbol == other.symbol
        if min(np.count_nonzero(own), np.count_nonzero(others)) < _LEAST_MOVES:
            return self == other or named_alike
        # Signed square roots keep one shared jump from making two markets alike.
        own, others = (np.sign(moves) * np.sqrt(np.abs(moves)) for moves in (own, others))
        likeness = own @ others / (np.linalg.norm(own) * np.linalg.norm(others))
        return bool(likeness >= (_LEAST_CORRELATION / 2 if named_alike else _LEAST_CORRELATION))

    def _at(self, marks: np.ndarray) -> np.ndarray:
        return np.array(self.levels)[marks // self.step + -self.first // self.step]


def member_sketches(data: Data) -> list[Sketch]:
    """Coarser ones, of each instrument of a portfolio."""
    each = data.series if isinstance(data, Panel) else ()
    points = min(_MEMBER_POINTS, _ALL_MEMBERS_POINTS // max(len(each), 1))
    return [Sketch.of(series, max(points, _COMPARED_POINTS)) for series in each]


def share_instruments(own: Sequence[Sketch], others: Sequence[Sketch]) -> bool:
    """Whether two sets of instruments have any in common, as a portfolio has with one member or a few."""
    fewer, more = sorted((own, others), key=len)
    by_symbol = {sketch.symbol: sketch for sketch in more if sketch.symbol}
    named = [sketch.matches(by_symbol[sketch.symbol]) for sketch in fewer if sketch.symbol in by_symbol]
    if named:
        return 2 * sum(named) > len(named)
    # Under other names, a few are compared with all: every pair would take too long.
    return any(one.matches(other) for one, other in product(fewer[:_PROBED_MEMBERS], more))


def _index(panel: Panel) -> np.ndarray:
    """The instruments' moves added up at equal risk, which adding or dropping a few of them hardly changes."""
    pool = Pool(panel)
    moves = (np.diff(series.level(), prepend=series.level()[0]) for series in panel.series)
    return np.cumsum(np.bincount(pool.moment, join(own / (np.abs(own).mean() or 1) for own in moves)))


def _marks(first: int, last: int, step: int) -> np.ndarray:
    return np.arange(-(-first // step), last // step + 1, dtype=np.int64) * step
