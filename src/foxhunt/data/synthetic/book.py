"""Simulated order books on which only one way of executing pays."""

from typing import Literal

import numpy as np
from pydantic import Field

from foxhunt.core.settings import Section
from foxhunt.data.series import Book, Floats, Series, Source
from foxhunt.data.synthetic.bars import START, autoregression

_TICKS_A_UNIT = 100
_LEVELS = 3


class BookMarket(Section):
    """A three-level book that changes about ten times a second.

    With "sweeps" the mid is a martingale, but impatient traders print through a wide spread: only resting pays.
    With "imbalance" the sizes at the touch show a drift that soon fades and runs away from resting orders.
    """

    rows: int = Field(100_000, ge=2, le=10**8)
    edge: Literal["sweeps", "imbalance", "none"] = "imbalance"
    seed: int = Field(0, ge=0)

    def series(self) -> Series:
        rng = np.random.default_rng(self.seed)
        pressure = autoregression(rng.standard_normal(self.rows), 0.985)
        drift = 0.15 * np.append(0, pressure[:-1]) if self.edge == "imbalance" else 0.0
        best_bid = 10_000 + np.round(np.cumsum(drift + 0.3 * rng.standard_normal(self.rows)))
        spread = 8 if self.edge == "sweeps" else 2
        bid: Floats = (best_bid[:, None] - np.arange(_LEVELS)) / _TICKS_A_UNIT
        ask: Floats = (best_bid[:, None] + spread + np.arange(_LEVELS)) / _TICKS_A_UNIT
        sizes = rng.lognormal(8.5, 0.2, (2, self.rows, _LEVELS))
        sizes[:, :, 0] *= np.exp(np.outer([0.5, -0.5], pressure))

        side = rng.choice([-1, 0, 1], self.rows, p=[0.05, 0.9, 0.05])
        level = (rng.random(self.rows) < (0.3 if self.edge == "sweeps" else 0.0)).astype(int)
        rows = np.arange(self.rows)
        price = np.select([side > 0, side < 0], [ask[rows, level], bid[rows, level]], np.nan)
        traded = side * np.ceil(rng.lognormal(5, 1, self.rows))
        book = Book(bid, np.ceil(sizes[0]), ask, np.ceil(sizes[1]), price, traded)
        time = START + np.cumsum(rng.exponential(1e8, self.rows).astype(np.int64))
        source = Source("simulated", self.rows, symbol=f"simulated {self.edge}", simulated=True)
        return Series(time, (bid[:, 0] + ask[:, 0]) / 2, source, "UTC", book=book)
