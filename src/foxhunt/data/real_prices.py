"""From adjusted prices back to those that were paid, so that value, fees and units are real."""

from dataclasses import replace

import numpy as np

from foxhunt.core.caching import remembered
from foxhunt.data.series import Bars, Floats, Series

_LEAST_SPLIT = 1.15
"""A smaller step in the adjustment is taken for a dividend. A position's value is the same either way."""


def as_traded(series: Series) -> Series:
    """The bars at real prices, with what a holder does not earn, or earns beside them, as gaps.

    A future that is back-adjusted by difference gets the held contract's prices. A share that is adjusted by a ratio
    gets its own, scaled only for later splits, and each dividend is a gap below 0.
    """
    plain = series.bars is None or (series.unadjusted is None and series.factor is None)
    return series if plain else _unadjusted(series)


@remembered
def _unadjusted(series: Series) -> Series:
    bars = series.bars
    assert bars is not None
    if series.unadjusted is not None:
        offset = series.unadjusted - series.price
        moved = replace(bars, open=bars.open + offset, high=bars.high + offset, low=bars.low + offset)
        gap = np.diff(offset, prepend=offset[0]) + (0 if series.roll_gap is None else series.roll_gap)
        return replace(series, price=series.unadjusted, bars=moved, roll_gap=gap)
    assert series.factor is not None
    split, dividend = actions(series.factor / np.append(series.factor[0], series.factor[:-1]))
    shares = np.cumprod(split) / np.prod(split)
    scale = shares / series.factor
    per_share = scale if series.source.volume_adjusted else shares
    volume = None if bars.volume is None else bars.volume / per_share
    spread = None if bars.spread is None else bars.spread * per_share
    moved = Bars(bars.open * scale, bars.high * scale, bars.low * scale, volume, spread)
    price = series.price * scale
    gap = -dividend * np.append(0.0, price[:-1])
    return replace(series, price=price, bars=moved, roll_gap=gap, factor=None, shares=shares)


def actions(step: Floats) -> tuple[Floats, Floats]:
    """From the ratio of each adjustment factor to the one before: new shares for old, and the dividend's yield."""
    size = np.maximum(step, 1 / step)
    halves = np.round(2 * size) / 2
    ratio = np.where(abs(size / halves - 1) < 0.03, halves, np.round(60 * size) / 60)
    split = np.where(size < _LEAST_SPLIT, 1.0, ratio ** np.sign(step - 1))
    return split, np.where(abs(step - split) > 1e-12, 1 - split / step, 0.0)
