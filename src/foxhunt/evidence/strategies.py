"""The classic rules that a portfolio's trader is compared with. Each gives a causal exposure for every row."""

import numpy as np
import pandas as pd

from foxhunt.data.pool import join
from foxhunt.data.series import DAY, Floats, Series
from foxhunt.market.portfolio import Portfolio

_YEAR = 365 * DAY
_CROSSOVERS = (8, 16, 32, 64)
"""The span of the fast average, in rows. The slow one's is four times that."""
_CARRY_SHARE = 0.4
_CARRY_SPAN = 20


def classic_rules(portfolio: Portfolio, volatility: Floats, carry: str | None) -> dict[str, Floats]:
    """By name. `carry` is the user's column that holds it, if there is one."""
    rules = {"twelve_month_sign": portfolio.pool.joined(_twelve_month_sign)}
    scale = np.divide(1, volatility, out=np.zeros_like(volatility), where=volatility > 0)
    levels = [pd.Series(venue.level) for venue in portfolio.venues]
    crossovers = (
        join((x.ewm(span=n).mean() - x.ewm(span=4 * n).mean()).to_numpy() for x in levels) for n in _CROSSOVERS
    )
    trend = np.mean([_forecast(portfolio, np.where(scale > 0, gap * scale, np.nan)) for gap in crossovers], 0)
    if carry is None:
        return rules | {"trend": trend}
    smooth = portfolio.pool.joined(
        lambda series: pd.Series(series.extra[carry]).ewm(span=_CARRY_SPAN).mean().to_numpy()
    )
    mixed = (1 - _CARRY_SHARE) * trend + _CARRY_SHARE * _forecast(portfolio, smooth)
    return rules | {"trend_and_carry": np.where(np.isnan(smooth), trend, mixed)}


def _twelve_month_sign(series: Series) -> Floats:
    """Flat until there is a year of history."""
    level, earlier = series.level(), np.searchsorted(series.time, series.time - _YEAR, side="right") - 1
    return np.where(earlier >= 0, np.sign(level - level[earlier]), 0.0)


def _forecast(portfolio: Portfolio, signal: Floats) -> Floats:
    """Half a lot at the signal's mean size over the pool so far, and never more than a whole one. NaN is flat."""
    moment, known = portfolio.pool.moment, np.nan_to_num(signal)
    size, count = (np.cumsum(np.bincount(moment, values))[moment] for values in (np.abs(known), np.isfinite(signal)))
    return np.clip(np.divide(known * count, 2 * size, out=np.zeros_like(known), where=size > 0), -1, 1)
