"""What is traded, and what trading it costs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Instrument(NamedTuple):
    """Rates are plain shares of the value traded, and `*_per_unit` fees are in price units."""

    multiplier: float
    quantity_step: float | None
    taker_rate: float
    taker_per_unit: float
    maker_rate: float
    maker_per_unit: float
    slippage_rate: float
    carry_rate: float
    """A year's cost of holding, as a share of the value held."""
    rolls_per_year: float = 0.0
    """Of back-adjusted prices, whose rolls the data does not show. Their two trades are charged as time passes."""


def stacked(instruments: Sequence[Instrument]) -> Instrument:
    """One whose fields are arrays, with a quantity step of 0 where there is none."""
    return Instrument._make(np.array([value or 0.0 for value in field]) for field in zip(*instruments, strict=True))
