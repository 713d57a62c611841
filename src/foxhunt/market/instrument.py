"""What is traded, and what trading it costs."""

from typing import NamedTuple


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
