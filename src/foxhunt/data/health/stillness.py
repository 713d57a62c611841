"""Bars and books whose prices were carried forward."""

import numpy as np

from foxhunt.data import stale
from foxhunt.data.health.moves import Moves
from foxhunt.data.series import MINUTE
from foxhunt.data.stale import Mask

_LEAST_RUN, _LEAST_FREEZE = 3, MINUTE


def untraded(moves: Moves) -> Mask:
    return np.zeros(len(moves), bool) if moves.series.bars is None else stale.stale_kinds(moves.series)[0]


def repeated(moves: Moves) -> Mask:
    """Copies of a bar that has a range, with its volume or without. A bar of one price may well come twice."""
    bars, close = moves.series.bars, moves.series.price
    if bars is None:
        return np.zeros(len(moves), bool)
    same = np.all([np.diff(column, prepend=np.nan) == 0 for column in (bars.open, bars.high, bars.low, close)], 0)
    # Where prices take few values, bars match by chance, and then only an equal volume marks a copy.
    coarse = np.mean((moves.change == 0) & ~same) > 0.02
    return (stale.stale_kinds(moves.series)[1] if coarse else same) & (bars.high > bars.low)


def frozen(moves: Moves) -> Mask:
    """Runs of unchanged books, or of bars with no range at the last close, that are too long to be chance."""
    series, ranged = moves.series, (bars := moves.series.bars) is not None and bars.high > bars.low
    still = stale.unchanged(series.book) if series.book else (moves.change == 0) & np.logical_not(ranged)
    still[0] = False
    if not still.any():
        return still
    run = np.cumsum(~still)
    length = np.bincount(run, still)
    if series.book:
        # Deeper levels and other venues add rows that leave the top as it was, but not for long.
        still &= np.bincount(run, still * np.diff(series.time, prepend=0))[run] >= _LEAST_FREEZE
    # Chance is judged by how often a bar that moved is followed by one that does not.
    chance = np.clip(np.mean(length[1:] > 0), 1e-9, 1 - 1e-9)
    sizes = np.abs(moves.change[moves.change != 0]).astype(np.float32)
    if still.sum() > 5 * np.unique(sizes, return_counts=True)[1].max(initial=1):
        # It stands still far more often than it makes any one move.
        return still
    return still & (length[run] >= max(_LEAST_RUN, np.log(0.1 / len(moves)) / np.log(chance)))
