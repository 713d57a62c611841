"""Where a backtest's rows lie in time. Arrays have one instrument's rows after another's."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from foxhunt.data.pool import join
from foxhunt.data.series import Floats, Ints


class Layout:
    """`places` has, for each instrument, the place of each of its rows among the `moments`."""

    def __init__(self, places: Sequence[Ints], moments: int) -> None:
        self.place, self.moments, self.sizes = join(places), moments, np.array([len(own) for own in places])
        self.stops = np.cumsum(self.sizes)
        self.starts = self.stops - self.sizes

    @cached_property
    def first(self) -> Ints:
        """At each row, its instrument's first."""
        return np.repeat(self.starts, self.sizes)

    def split(self, values: np.ndarray) -> list[np.ndarray]:
        return [values[start:stop] for start, stop in zip(self.starts, self.stops, strict=True)]

    def by_moment(self, values: np.ndarray) -> Floats:
        return np.bincount(self.place, values, self.moments).astype(float, copy=False)

    def standing(self, levels: Floats) -> Floats:
        """At each moment, the sum of levels that last from one of an instrument's rows to its next."""
        return np.cumsum(self.by_moment(levels - self.late(levels)))

    def late(self, values: np.ndarray) -> np.ndarray:
        """Each instrument's values a row later, and 0 at its first."""
        late = np.roll(values, 1)
        late[self.starts] = 0
        return late

    def closed(self, values: np.ndarray) -> Floats:
        """With 0 at each instrument's last row."""
        closed = values.astype(float)
        closed[self.stops - 1] = 0
        return closed

    def trailing(self, values: Floats, rows: int) -> Floats:
        """Each instrument's sum over its latest `rows`."""
        total, index = np.append(0.0, np.cumsum(values, dtype=float)), np.arange(1, len(values) + 1)
        return total[1:] - total[np.maximum(index - rows, self.first)]

    def coming(self, values: Floats, rows: int) -> Floats:
        """Each instrument's sum over this row and the next, `rows` in all."""
        total, stop = np.append(0.0, np.cumsum(values, dtype=float)), np.repeat(self.stops, self.sizes)
        return total[np.minimum(np.arange(len(values)) + rows, stop)] - total[:-1]
