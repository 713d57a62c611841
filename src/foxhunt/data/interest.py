"""Interest rates: a user's table of them, and the yield of an instrument that is as good as cash."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd

from foxhunt.core.caching import remembered
from foxhunt.core.errors import DataError
from foxhunt.data.series import DAY, YEAR, Floats, Series
from foxhunt.data.settings import DataSettings
from foxhunt.stats.averages import moving_sum

_PERCENT = r"(?i)%|pct|percent|^(DFF|EFFR|SOFR|FEDFUNDS|DTB\d|DGS\d\w*|TB3MS|\^?IRX)$"
_SURELY_A_SHARE, _SURELY_PERCENT = 0.25, 1.0
_CASH_VOLATILITY = 0.015
_HIGHEST_YIELD = 1.0
"""A new share that rises by its limit day after day is as steady as interest, but far quicker."""
_CASH_ROWS = 60


def rate_or_table(given: object) -> object:
    """A number as it is, and a file or a table of yearly rates as the pairs of a time and a rate where that changes."""
    from foxhunt.data.load import load_panel

    if given is None or isinstance(given, float | int | np.number | list | tuple):
        return given
    with suppress(TypeError, ValueError):
        return float(given if isinstance(given, str) else "")
    table = {str(given.name or "rate"): given} if isinstance(given, pd.Series) else given
    series, *others = load_panel(table, DataSettings(returns="none"), least_rows=1).series
    if others:
        raise DataError("--financing-rate has several columns of rates. Give a table of dates and one rate.")
    rates, name = series.price, series.source.symbol
    if re.search(_PERCENT, name) or rates.max() > _SURELY_PERCENT:
        rates = rates / 100
    elif rates.max() > _SURELY_A_SHARE:
        raise DataError(
            f"--financing-rate reaches {rates.max():g}, which may be in percent. Add % to the name of its column, and "
            "write the rates in percent."
        )
    changes = np.diff(rates, prepend=np.nan) != 0
    return tuple(zip((stamp.isoformat() for stamp in series.stamps()[changes]), rates[changes].tolist(), strict=True))


@remembered
def cash_yield(series: Series) -> Floats:
    """At each row, the yearly return of its latest quarter if it was as steady as interest, and else 0."""
    if series.price.min() <= 0 or series.time[-1] - series.time[0] < _CASH_ROWS * DAY:
        return np.zeros(len(series))
    last = np.flatnonzero(np.append(np.diff(series.time // DAY), 1))
    moves = np.diff(series.level()[last]) / series.price[last[:-1]]
    spans = np.diff(series.time[last] // DAY) * DAY / YEAR
    count, total, squares, years = (moving_sum(own, _CASH_ROWS) for own in (moves * 0 + 1, moves, moves**2, spans))
    earned = total / years
    variance = (squares - total**2 / count).clip(min=0) / np.maximum(count - 1, 1) * count / years
    like_interest = (earned > 2 * variance**0.5) & (earned <= _HIGHEST_YIELD)
    steady = (count >= 20) & (variance < _CASH_VOLATILITY**2) & like_interest
    if not steady.any():
        return np.broadcast_to(0.0, len(series))
    return np.append([0.0, 0.0], earned * steady)[np.searchsorted(last, np.arange(len(series)), "right")]
