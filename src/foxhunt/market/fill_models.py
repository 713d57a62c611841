"""When an order meets the market. Each model says so twice: row by row for the account, and for a history at once."""

from dataclasses import dataclass
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from foxhunt.data.series import Ints


@dataclass(frozen=True)
class NextOpen:
    """An order meets the open of the next bar."""

    latency: ClassVar[int] = 0
    lag: ClassVar[int] = 0
    """Rows between the one whose quote an order meets and the first that shows what became of it."""

    def travel(self, under_way: Array, due: Array, time: Array) -> tuple[Array, Array]:
        """At a row stamped `time`: whether the order is still under way, and whether this is the quote it meets."""
        return jnp.zeros_like(under_way), under_way

    def arrival(self, time: Ints, rows: Ints) -> Ints:
        """The row whose quote an order decided at each of `rows` meets."""
        return rows + 1

    def last_arriving(self, time: Ints, stop: int) -> int:
        """The last row whose order is known to have arrived before the row `stop`."""
        return stop - 2


@dataclass(frozen=True)
class AfterLatency:
    """An order meets the book that is in force `latency` nanoseconds on. Only a later row shows which that was."""

    latency: int
    lag: ClassVar[int] = 1

    def travel(self, under_way: Array, due: Array, time: Array) -> tuple[Array, Array]:
        still = under_way & (time <= due)
        return still, still

    def arrival(self, time: Ints, rows: Ints) -> Ints:
        return np.searchsorted(time, time[rows] + self.latency, side="right") - 1

    def last_arriving(self, time: Ints, stop: int) -> int:
        return int(np.searchsorted(time, time[stop - 1] - self.latency)) - 1


FillModel = NextOpen | AfterLatency
