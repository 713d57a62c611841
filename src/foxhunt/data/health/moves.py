"""A series' moves in units of their usual size, which is what every test of health starts from."""

from functools import cached_property

import numpy as np

from foxhunt.data.series import Floats, Series
from foxhunt.data.stale import Mask

_BLOCK = 100
_MEDIAN_OF_NORMAL = 0.6745
_ORDINARY = 4.0


class Moves:
    """Arrays have a value for each row, and the first is 0."""

    def __init__(self, series: Series) -> None:
        self.series, level = series, series.level()
        self.change = np.diff(level, prepend=level[:1])
        # Ratios mean nothing where prices are back-adjusted or come near zero.
        before = series.price - self.change
        self.positive = series.unadjusted is None and bool((series.price > 0).all() and (before > 0).all())
        self.move = np.log(series.price / before) if self.positive else self.change
        self.usual = usual_size(self.move)
        self.z = self.move / self.usual

    def __len__(self) -> int:
        return len(self.move)

    @cached_property
    def ordinary(self) -> Floats:
        """`z` with the outliers cut down, so that a few bad rows decide no correlation."""
        return np.clip(self.z, -_ORDINARY, _ORDINARY)

    @cached_property
    def place(self) -> Floats:
        """How far the close is above the middle of its bar, in usual moves, beyond what the bar's move explains."""
        bars = self.series.bars
        if bars is None:
            return np.zeros(len(self))
        place = self.scaled(self.series.price - (bars.high + bars.low) / 2)
        return place - self.ordinary * (place @ self.ordinary) / (self.ordinary @ self.ordinary or 1)

    def scaled(self, distance: Floats) -> Floats:
        """A distance between prices, on the scale of `ordinary`."""
        return np.clip(distance / (self.series.price if self.positive else 1) / self.usual, -_ORDINARY, _ORDINARY)


def usual_size(moves: Floats) -> Floats:
    """A robust standard deviation of the moves around each row. Rows that did not move do not count."""
    sizes, edge = np.where(moves == 0, np.nan, np.abs(moves)), max(len(moves) // _BLOCK - 1, 0) * _BLOCK
    medians, counts = np.hstack([_medians(sizes[:edge].reshape(-1, _BLOCK)), _medians(sizes[None, edge:])])
    # A block with few moves may hold nothing but a bad print.
    if (few := counts < 10).any():
        medians[few] = np.median(medians[counts > 0]) if counts.any() else 1.0
    return np.repeat(medians / _MEDIAN_OF_NORMAL, [*[_BLOCK] * (len(medians) - 1), len(moves) - edge])


def _medians(blocks: Floats) -> Floats:
    """Each line's median and count of the values that are not NaN."""
    rising, counts, line = np.sort(blocks), (blocks == blocks).sum(1), np.arange(len(blocks))
    return np.array([(rising[line, (counts - 1) // 2] + rising[line, counts // 2]) / 2, counts])


def correlation(first: Floats, second: Floats) -> float:
    if len(first) < 3:
        return 0.0
    first, second = first - first.sum() / len(first), second - second.sum() / len(second)
    sizes = (first.dot(first) * second.dot(second)) ** 0.5
    return float(first.dot(second) / sizes) if sizes > 1e-9 else 0.0


def and_after(mask: Mask, rows: int = 1) -> Mask:
    """`mask`, and the `rows` after each of its own."""
    return np.convolve(mask, np.ones(rows + 1))[: len(mask)] > 0
