"""Profit from prices that bounce: noise around the true price, which the next row takes back."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from foxhunt.data.health.moves import Moves, correlation
from foxhunt.data.pool import join
from foxhunt.data.series import Series
from foxhunt.evidence.record import TrackRecord, TradedLeg
from foxhunt.stats.regression import ridge

_FROM_REVERSAL = 0.25
_SMALL = 1.5
"""In usual moves."""
_PLAIN_REVERSAL = -0.09
_LEAST_Z = 2.0
_FRESH = 0.06
"""The share of a bar's variance that comes before its open. A night has 15% to 40%, and a futures market's pause 3%."""


def lives_on_reversal(record: TrackRecord) -> bool:
    """Whether moves tend to undo the one before, and that explains much of what was foreseen."""
    each = groupby(sorted(record.legs, key=lambda leg: leg.instrument), lambda leg: leg.instrument)
    explained, foreseen = np.sum([_reversal(list(legs)) for _, legs in each], 0)
    return bool(explained > _FROM_REVERSAL * foreseen > 0)


def opens_afresh(series: Series) -> bool:
    """Whether the price really moves between a close and the next open, by more than a bounce would move it."""
    if series.bars is None or len(series) < 3 or (series.bars.open == series.price).all():
        return False
    moves = Moves(series)
    gap = moves.scaled(moves.change - (series.price - series.bars.open))[1:]
    # Two independent errors in place of a real move would make the gap undo half of its own variance.
    real = gap @ gap + 2 * min(float(gap @ moves.ordinary[:-1]), 0)
    return bool(real > _FRESH * moves.ordinary @ moves.ordinary)


def _reversal(legs: Sequence[TradedLeg]) -> tuple[float, float]:
    """What one instrument's orders earned from the reversal of its last move, and what in all. Both in usual moves."""
    moves = Moves(legs[0].backtest.data)
    rows = join(np.array(leg.ledger.rows[:-1], int) for leg in legs)
    target, coming = join(leg.ledger.target[:-1] for leg in legs), moves.ordinary[rows + 1]
    if not _bounces(moves):
        return 0.0, target @ coming
    last, series = np.stack([moves.ordinary[rows], moves.place[rows]], 1), moves.series
    if series.bars and opens_afresh(series):
        # An order that fills at a new price does not earn the close's error.
        last *= (series.bars.open[rows + 1] == series.price[rows])[:, None]
    return target @ last @ np.minimum(ridge(last.T @ last, last.T @ coming), 0), target @ coming


def _bounces(moves: Moves) -> bool:
    z, book = moves.ordinary, moves.series.book
    if book is not None:
        # Quotes can be traded, so their flicker is real unless it is wider than the spread. This is Roll's measure.
        spread = np.median(book.ask_price[:, 0] - book.bid_price[:, 0])
        if -np.mean(moves.change[1:] * moves.change[:-1]) < (spread / 2) ** 2:
            return False
    if min(correlation(z[1:], z[:-1]), correlation(z[1:], moves.place[:-1])) < _PLAIN_REVERSAL:
        return True
    # Bounce takes back a part of small moves too. A market that only overshoots after large ones is another matter.
    small = np.flatnonzero(np.abs(z[:-1]) < _SMALL)
    return bool(correlation(z[small], z[small + 1]) * np.sqrt(len(small)) < -_LEAST_Z)
