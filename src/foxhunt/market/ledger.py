"""The books of one stretch of trading, in float64."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from foxhunt.data.series import Floats


@dataclass(frozen=True)
class Ledger:
    """Arrays have one value for each of `rows`. Profit and costs are shares of capital, and costs are positive."""

    rows: range
    target: Floats
    """The exposure last ordered, after the risk limits."""
    rest: np.ndarray
    """Whether that order rests instead of crossing."""
    exposure: Floats
    """Held once this row's order is resolved, in lots."""
    leverage: Floats
    """Signed value of the position at this row's price, over capital."""
    net: Floats
    """Profit since the row before, after all the costs below."""
    fees: Floats
    spread: Floats
    """Paid against the mid (or the open) for the spread and for walking the book; negative where resting earned it."""
    slippage: Floats
    carry: Floats
    traded: Floats
    """Value bought or sold at this row, over capital."""
    fills: pd.DataFrame
    """`row`, `time`, `contract`, `units`, `price`, `fee`, and `reason`: cross, rest, roll or close."""
    trades: int
    """Orders that filled in whole or in part, the closing one included. Rolls are not counted."""
    orders_rested: int
    rested_filled: int
