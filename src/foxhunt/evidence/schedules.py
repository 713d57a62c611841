"""Profit that lies in overnight gaps on a sparse, regular schedule, as raw dividends and spliced futures make.

One such gap is lost in the day's noise, so the data alone does not show them. The profit does, once the instruments are
looked at together. Arrays of two axes are (instruments, days).
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import ndimage, sparse

from foxhunt.data.hours import typical_step
from foxhunt.data.series import DAY, Floats, Ints, Series
from foxhunt.data.stale import Mask
from foxhunt.evidence.record import TrackRecord
from foxhunt.market.ledger import Leg
from foxhunt.stats.significance import t_statistic

_LEAST_DAYS = 60
_SHARE, _LEAST_T = 0.4, 4.0
"""A schedule must hold this share of the profit. One day of the week, taken once a month, holds a quarter at most."""
_SHARE_IF_TIMED = 0.6
"""A strategy that is timed by the month may have found a season, which pays on several days running."""
_SLOW = 15
"""The days for which a position lasts if it was not timed by the month."""
_WINDOW = 5
"""The days over which a roll by volume wanders."""
_BLOCKS, _MOST_INSTRUMENTS = 8, 64
_TRADING_DAYS = (*range(20, 67), 84, 125, 126, 130, 250, 252, 260)
_CALENDAR_DAYS = (30, 60, 90, 91)
_DAYS_OF_MONTH = (1, 5, 10, 15, 20, 25)
_EXPIRIES = ((3, "Fri"), (3, "Wed"), (0, "Fri"))
"""The third Friday and Wednesday of a month, and the last Friday of the one before."""


class ScheduledGaps(NamedTuple):
    kind: str
    profit: float
    """From timing, on the schedule's days."""
    all_gaps: Floats
    """By moment, the profit from timing in every gap, since some days of a schedule are never found."""


class _Daily(NamedTuple):
    """Profit before costs, of the position less the portfolio's mean exposure."""

    days: Ints
    gaps: NDArray[np.float32]
    side: NDArray[np.int8]
    """The sign of the position that is held into each day."""
    total: Floats
    """By instrument, in the gaps and between them."""
    slow: bool
    all_gaps: Floats


def find_scheduled_gaps(record: TrackRecord) -> ScheduledGaps | None:
    daily = _daily(record)
    if len(daily.days) < _LEAST_DAYS or not daily.gaps.sum() > _SHARE * daily.total.sum() > 0:
        return None
    on_schedule = _held_on_schedule(daily)
    if (profit := daily.gaps[on_schedule].sum()) > _SHARE * daily.total.sum():
        from_drops = daily.gaps[on_schedule & (daily.side < 1)].sum() / profit
        return ScheduledGaps(_kind(from_drops), float(profit), daily.all_gaps)
    return _paid_on_schedule(daily)


def _kind(from_drops: float) -> str:
    return "raw_dividends" if from_drops > 0.85 else "spliced_futures"


def _gaps(series: Series, rows: range) -> Floats:
    """The move into each of `rows` but the first, up to its open. Without opens, the whole move over a night."""
    if series.source.adjusted or series.contract is not None or series.unadjusted is not None:
        return np.zeros(len(rows) - 1)
    part = slice(rows.start, rows.stop)
    time, price = series.time[part], series.price[part]
    if series.bars is not None and (series.bars.open[part] != price).any():
        return series.bars.open[part][1:] - price[:-1]
    return np.diff(price) * ((np.diff(time // DAY) > 0) | (np.diff(time) > 4 * (typical_step(time) or 0)))


def _value_held(leg: Leg, mean_exposure: float) -> Floats:
    """Into each row but the first, as a share of capital, less what the mean exposure would have held."""
    value = np.sign(leg.held) * np.abs(leg.leverage)
    return value[:-1] - mean_exposure * np.abs(value).sum() / (np.abs(leg.exposure).sum() or 1)


def _daily(record: TrackRecord) -> _Daily:
    days, day_of = np.unique(record.clock // DAY, return_inverse=True)
    used = [leg for leg in record.legs if leg.ledger.held.any()]
    mean_exposure = sum(leg.ledger.exposure.sum() for leg in used) / max(sum(len(leg.moments) for leg in used), 1)
    shape, changes, departures = (len(record.instruments), len(days)), 0.0, 0.0
    gaps, side = np.zeros(shape, np.float32), np.zeros(shape, np.int8)
    total, all_gaps = np.zeros(len(gaps)), np.zeros(len(day_of))
    for number, backtest, leg, moments in (leg for leg in used if len(leg.moments) > 1):
        series, part = backtest.data, slice(leg.rows.start, leg.rows.stop)
        price, day = np.abs(series.price[part][:-1]), day_of[moments]
        units = _value_held(leg, mean_exposure) / np.where(price > 0, price, np.inf)
        profit = units * _gaps(series, leg.rows)
        all_gaps[moments[1:]] += profit
        gaps[number] += np.bincount(day[1:], profit, len(days))
        total[number] += units @ np.diff(backtest.venue.level[part])
        nights = np.flatnonzero(np.diff(day))
        side[number, day[nights + 1]] = np.sign(leg.held[nights])
        changes += np.abs(np.diff(leg.target[nights])).sum()
        departures += np.abs(leg.target[nights] - mean_exposure).sum()
    return _Daily(days, gaps, side, total, departures > _SLOW * changes, all_gaps)


def _held_on_schedule(daily: _Daily) -> Mask:
    """The days of positions that are brief and come at nearly equal intervals, as around known ex-dates.

    A long position that lasts several days is taken for a season, such as the turn of the month.
    """
    found = np.zeros(daily.side.shape, bool)
    for side, own in zip(daily.side, found, strict=True):
        departure = side - (np.bincount(side + 1).argmax() - 1)
        starts = np.flatnonzero(np.diff(departure != 0, prepend=False) & (departure != 0))
        if len(starts) < 3 or np.mean(departure != 0) > 1 / 3:
            continue
        waits = np.diff(starts)
        usual = np.median(waits)
        if usual > _SLOW and np.mean(np.abs(waits - usual) <= 0.25 * usual) >= 2 / 3:
            own[:] = departure < 0 if np.count_nonzero(departure) > 1.5 * len(starts) else departure != 0
    return found


def _paid_on_schedule(daily: _Daily) -> ScheduledGaps | None:
    """Each block of days is judged on the schedules that paid best in the others, so the search finds no luck."""
    schedules, families = _schedules(daily.days)
    largest = np.argsort(-np.square(daily.gaps).sum(1))[:_MOST_INSTRUMENTS]
    gaps, total = daily.gaps[largest], daily.total[largest].sum()
    excess = gaps - gaps.mean(1, keepdims=True)
    best, profit = None, (_SHARE if daily.slow else _SHARE_IF_TIMED) * total
    for width in (1, _WINDOW)[: 1 + daily.slow] if total > 0 else ():
        for chosen in _held_out(ndimage.uniform_filter1d(_standardised(excess), width), schedules, families):
            days = ndimage.maximum_filter1d(chosen, width)
            paid = (excess * days).sum(0)[days.any(0)]
            if paid.sum() > profit and t_statistic(paid, centred=True) > _LEAST_T:
                best, profit = days, paid.sum()
        if best is not None:
            from_drops = excess[best & (daily.side[largest] < 1)].sum() / profit
            return ScheduledGaps(_kind(from_drops), float(profit / total * daily.total.sum()), daily.all_gaps)
    return None


def _standardised(values: NDArray[np.floating]) -> Floats:
    return np.clip(values / (values.std(1, keepdims=True) + 1e-30), -5, 5)


def _held_out(profit: Floats, schedules: sparse.csr_array, families: Ints) -> Mask:
    """The days of the best schedules: one for all instruments, their own of one family, and wholly their own."""
    profit = _standardised(np.vstack([profit.sum(0), profit]))
    edges = np.linspace(0, profit.shape[1], _BLOCKS + 1).astype(int)
    sums, counts, sizes = profit @ schedules, schedules.sum(0), np.diff(families, append=schedules.shape[1])
    chosen = np.zeros((3, len(profit) - 1, profit.shape[1]), bool)
    for block in map(slice, edges[:-1], edges[1:]):
        days = schedules[block]
        z = (sums - profit[:, block] @ days) / np.sqrt(np.maximum(counts - days.sum(0), 3))
        # The log-likelihood of each family's best schedule, less what the choice among its members costs.
        family = (np.maximum.reduceat(z[1:], families, 1).clip(min=0) ** 2 / 2 - np.log(sizes)).sum(0).argmax()
        first = families[family]
        picks = z[:1].argmax(1), first + z[1:, first : first + sizes[family]].argmax(1), z[1:].argmax(1)
        for own, pick in zip(chosen, picks, strict=True):
            own[:, block] = days[:, pick].toarray().T > 0
    return chosen


def _schedules(days: Ints) -> tuple[sparse.csr_array, Ints]:
    """Which days each schedule has, as (days, schedules), and the first schedule of each family."""
    rows, columns, families = [], [], [0]
    for day, member, count in _families(days):
        inside = (day >= 0) & (day < len(days))
        rows.append(day[inside])
        columns.append(families[-1] + member[inside])
        families.append(families[-1] + count)
    cells = np.concatenate(rows), np.concatenate(columns)
    matrix = sparse.csr_array((np.ones(len(cells[0]), np.float32), cells), (len(days), families[-1]))
    return matrix, np.array(families[:-1])


def _families(days: Ints) -> Iterator[tuple[Ints, Ints, int]]:
    """Schedules that differ by a shift: places among `days`, the member that each is of, and how many there are."""
    places, calendar = np.arange(len(days)), np.arange(days[0], days[-1] + 1)
    for period in _TRADING_DAYS:
        yield places, places % period, period
    for period in _CALENDAR_DAYS:
        yield np.searchsorted(days, calendar), calendar % period, period
    months = pd.date_range(pd.Timestamp(days[0], unit="D"), pd.Timestamp(days[-1], unit="D"), freq="MS")
    firsts, shifts = months.to_numpy().astype("datetime64[D]"), np.arange(21)
    anchors = [firsts + np.timedelta64(day - 1, "D") for day in _DAYS_OF_MONTH]
    anchors += [np.busday_offset(firsts, nth - 1, "forward", weekday) for nth, weekday in _EXPIRIES]
    for anchor in anchors:
        around = np.searchsorted(days, anchor.astype(np.int64))[:, None] + shifts - len(shifts) // 2
        for cycle in (1, 2, 3, 6, 12):
            yield around, np.arange(len(anchor))[:, None] % cycle * len(shifts) + shifts, cycle * len(shifts)
