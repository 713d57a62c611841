"""Whether the data ends with the latest bar that has closed: no earlier, and no later."""

from datetime import date

import numpy as np
import pandas as pd

from foxhunt.core.errors import DataError
from foxhunt.data.closes import at_closing_time
from foxhunt.data.panel import Data
from foxhunt.data.series import DAY, MINUTE, Ints
from foxhunt.data.views import instant, instruments, interval

_WEEK, _WEEKS = 7 * DAY, 4
_LEAST_DELAY = 15 * MINUTE


def require_fresh(data: Data, as_of: str | date | None, closes_at: str | None) -> None:
    """`as_of` is the time now, where a date means its end. `closes_at` is when a bar with only a date has closed."""
    step, last = interval(data) or DAY, data.stamps()[-1]
    now = pd.Timestamp.now("UTC").value if as_of is None else instant(data, str(as_of), "--as-of", after=True)
    dated = step >= DAY and not (data.time % DAY).any()
    if closes_at and step >= DAY:
        latest = max(instruments(data), key=lambda series: series.time[-1]).take(slice(-1, None))
        end = int(at_closing_time(latest, closes_at).time[0])
    else:
        end = int(data.time[-1]) + (DAY if dated else step * (data.kind == "bars" and data.source.stamp == "start"))
    zone = "" if data.zone or as_of or dated else " Its stamps have no zone and were read as UTC: see --timezone."
    if now < end:
        hint = " If the market has closed, say when, as in --closes-at '16:00 America/New_York'." * (step >= DAY)
        raise DataError(f"The last bar, of {last}, is not finished. Leave it out, or wait for its close.{hint}{zone}")
    if now - end > _LEAST_DELAY and (missed := _bars_missed(data.time, step, now - end)) > 1:
        raise DataError(
            f"The data is stale: it ends at {last}, and {missed:,} bars would have closed since. Fetch it again. To "
            f"see the orders of an earlier day, or after a long holiday, give --as-of.{zone}"
        )


def _bars_missed(time: Ints, step: int, waited: int) -> int:
    """In the time `waited` after the last bar: the usual number in that part of the weeks before."""
    if step > DAY or time[-1] - time[0] < _WEEK:
        return waited // step
    weeks, rest = divmod(waited, _WEEK)
    starts = time[-1] - _WEEK * np.arange(1, _WEEKS + 1)
    starts = starts[starts >= time[0]]

    def usual(length: int) -> int:
        counts = (np.unique(time[(time > start) & (time <= start + length)] // step).size for start in starts)
        return int(np.median([*counts]))

    return weeks * usual(_WEEK) + usual(rest)
