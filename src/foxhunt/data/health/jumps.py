"""Moves that never happened: bad prints, changes of unit, and splits."""

import numpy as np

from foxhunt.data.cleaning.rules import split_jumps
from foxhunt.data.health.moves import Moves, and_after
from foxhunt.data.stale import Mask

_FEW_BARS, _LONGEST = 5, 12
_LONE_SPIKE = 8.0
"""In usual moves: a jump this large that comes back is suspect, even if it is the only one."""
_REPEATED_SPIKES = ((2.5, 8.0), (4.0, 12.0), (7.0, np.inf))
"""Ranges of size in which jumps are suspect if far more of them are undone than repeated."""
_LAGS = np.vstack([np.eye(_LONGEST), np.arange(_LONGEST) < _FEW_BARS, np.ones(_LONGEST)])
"""The sets of lags at which returns are counted: each alone, the first few, and all."""
_HUGE = 25.0
_MANY_PAIRS, _LEAST_UNIT = 8, 0.1


def spikes(moves: Moves) -> Mask:
    """The rows from a jump to its return, which follows within a few bars."""
    found, series, size = np.zeros(len(moves), bool), moves.series, np.abs(moves.z)
    if series.book is not None:
        # A mid that jumps because one side stepped away offers no price to trade at.
        spread = series.book.ask_price[:, 0] - series.book.bid_price[:, 0]
        size = size * (np.abs(moves.change) > np.maximum(spread, np.roll(spread, 1)))
    rows = np.flatnonzero(size > _REPEATED_SPIKES[0][0])
    size, later = size[rows], np.append(moves.move, np.full(_LONGEST, np.nan))
    echo = later[rows[:, None] + np.arange(1, _LONGEST + 1)] / moves.move[rows, None]
    back = (size[:, None] > _LONE_SPIKE) & (np.abs(1 + np.cumsum(echo, 1)) < 0.25) & (np.arange(_LONGEST) < _FEW_BARS)
    # In a wild market a jump is as often repeated as undone.
    undone, repeated = np.abs(echo + 1) < 0.4, np.abs(echo - 1) < 0.4
    for least, most in _REPEATED_SPIKES:
        among = (size > least) & (size < most)
        count, by_chance = _LAGS @ undone[among].sum(0), _LAGS @ repeated[among].sum(0)
        bar = np.maximum(2.5 * by_chance, by_chance + 4 * np.sqrt(count + by_chance)).clip(min=0.04 * among.sum())
        back |= _LAGS[count > bar].any(0) & undone & (size[:, None] > least)
    returned = -1
    for row, bars in zip(rows[back.any(1)], 1 + back.argmax(1)[back.any(1)], strict=True):
        # The return of one spike does not start another.
        if row > returned:
            returned = row + bars
            found[row : returned + 1] = True
    return found


def unit_changes(moves: Moves) -> Mask:
    """Jumps by a power of ten that are no split, and huge jumps that the next such jump undoes, long after."""
    found, rows = np.zeros(len(moves), bool), np.flatnonzero(np.abs(moves.z) > _HUGE)
    if not len(rows):
        return found
    jump = moves.move[rows]
    undone = np.abs(jump[1:] + jump[:-1]) < 0.1 * np.abs(jump[:-1])
    lasting = ~spikes(moves)[rows] if undone.any() else np.zeros(len(rows), bool)
    pairs = undone & lasting[1:] & lasting[:-1]
    if pairs.sum() < max(_MANY_PAIRS, len(rows) / 4):
        # Two real crashes may match by chance.
        pairs &= moves.positive & (np.abs(jump[1:]) > _LEAST_UNIT) & (np.abs(moves.z[rows[1:]]) > 2 * _HUGE)
    found[rows[_both(pairs)]] = True
    if moves.positive:
        tens = np.abs(jump) / np.log(10)
        round_ratio = (tens > 0.5) & (np.abs(tens - tens.round()) < 0.05)
        no_split = _both(undone) | (tens > 1.5) | ~splits(moves)[rows]
        found[rows[round_ratio & no_split]] = True
    return found


def splits(moves: Moves) -> Mask:
    series, found = moves.series, np.zeros(len(moves), bool)
    if series.bars is not None and series.contract is None and series.unadjusted is None:
        found[split_jumps(series.time, series.bars.open, series.bars.low, series.price)[0]] = True
    return found


def _both(pairs: Mask) -> Mask:
    """Both members of each pair of neighbours."""
    return and_after(np.append(pairs, False))
