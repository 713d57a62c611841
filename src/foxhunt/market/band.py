"""The no-trade band: a forecast is acted on only where it is larger than the cost of acting."""

import numpy as np

from foxhunt.core.arrays import carried
from foxhunt.data.series import Floats
from foxhunt.market.backtest import Backtest


def band_targets(backtest: Backtest, expected_move: Floats) -> Floats:
    """The side of the latest forecast that was larger than a round trip's cost."""
    return carried(np.sign(expected_move), np.abs(expected_move) > backtest.touch_costs.sum(1))
