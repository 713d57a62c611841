"""Profit from a universe that was chosen at its end, in which whatever was small or had fallen must have risen."""

from collections.abc import Sequence

import numpy as np

from foxhunt.data.health.moves import correlation
from foxhunt.data.pool import Pool, join
from foxhunt.data.series import DAY, Floats, Series
from foxhunt.evidence.record import TrackRecord
from foxhunt.market.layout import Layout

_YEAR, _GONE = 365.25 * DAY, 14 * DAY
_USUAL_EXITS = 0.01
"""The share of its instruments that a universe with no hindsight loses in a year, at the least. Indices lose 4%."""
_FEW_INSTRUMENTS = 8
_LASTING = 0.5
"""In years: the span over which a tilt is averaged."""
_TILTED = -0.25


def only_survivors(each: Sequence[Series]) -> bool:
    """Whether these instruments leave the data at a lower rate than they leave any real market."""
    times = [series.time if series.member is None else series.time[series.member] for series in each]
    first, last = (np.array([own[row] for own in times if len(own)]) for row in (0, -1))
    return bool(np.sum(last.max() - last > _GONE) <= _USUAL_EXITS * np.sum((last - first) / _YEAR))


def small_tilt_profit(record: TrackRecord) -> Floats | None:
    """By moment, what the lasting part of the choice among survivors made, if it leans toward the small or fallen."""
    held = {leg.instrument: leg.backtest.data for leg in record.legs if leg.ledger.trades}
    futures = all(series.contract is not None or series.unadjusted is not None for series in held.values())
    if len(held) < _FEW_INSTRUMENTS or futures or not only_survivors(list(held.values())):
        return None
    pool, rows = Pool(record.data), join(fold.rows for fold in record.gross)
    counted = join(np.full(len(leg.moments), leg.instrument in held) for leg in record.legs)
    instrument, moment = pool.instrument[rows], pool.moment[rows]

    def relative(values: Floats) -> Floats:
        """Less the mean at its moment of the instruments that are ever held, and 0 for the others."""
        mean = np.bincount(moment, values * counted) / np.maximum(np.bincount(moment, counted), 1)
        return (values - mean[moment]) * counted

    def own_changes(values: Floats) -> Floats:
        return values - (np.bincount(instrument, values) / np.maximum(np.bincount(instrument), 1))[instrument]

    window = max(round(_LASTING * _YEAR * max(map(len, pool.series)) / (pool.time[-1] - pool.time[0])), 1)
    order, tilt = np.argsort(instrument, kind="stable"), relative(join(record.ordered))
    each = Layout(np.split(moment[order], np.flatnonzero(np.diff(instrument[order])) + 1), len(pool.time))
    tilt[order] = each.trailing(tilt[order], window) / each.trailing(np.ones(len(rows)), window)

    log_price = np.log(pool.price.clip(1e-12))
    volume = pool.joined(lambda one: np.ones(len(one)) if not one.bars or one.bars.volume is None else one.bars.volume)
    since_listing = log_price - log_price[pool.starts[pool.instrument]]
    sizes = [relative(own[rows]) for own in (log_price, log_price + np.log1p(np.nan_to_num(volume)), since_listing)]
    # A company's size is not in the data, but it moves with the price.
    leanings = [*(correlation(tilt, size) for size in sizes), correlation(own_changes(tilt), own_changes(sizes[0]))]
    if min(leanings) > _TILTED:
        return None
    return record.by_moment([tilt * join(fold.lot * fold.move for fold in record.gross)])
