"""Prices that were computed from other prices, so that nobody could trade at them."""

from collections.abc import Callable

import numpy as np

from foxhunt.data.health.moves import Moves, and_after, correlation
from foxhunt.data.stale import Mask
from foxhunt.stats.averages import moving_sum

_LEAST_STRETCH = 200
_MOST_HALVINGS = 4
_LEAST_Z = 4.5
_CARRIED_OVER = 0.09
"""The correlation of a move with the next from which smoothing is suspected. It predicts 0.8% of the variance."""
_BEYOND_ANY_DRIFT = 0.55
_BOOKS_CARRY_OVER = 0.2
"""One order moves a book's mid in several rows."""
_WINDOW = 21


def heikin_ashi(moves: Moves) -> Mask:
    """Stretches in which most opens lie in the middle of the body before."""
    bars, close = moves.series.bars, moves.series.price
    if bars is None:
        return np.zeros(len(moves), bool)
    body, miss = np.abs(close - bars.open)[:-1], np.abs(bars.open[1:] - (close + bars.open)[:-1] / 2)
    fits = moving_sum(np.append(False, miss < 0.15 * body), _WINDOW) * (np.arange(len(moves)) >= _WINDOW - 1)
    # On a coarse grid of prices, a bar that bounces back by one tick of two fits by chance, but seldom for long.
    return and_after(fits[::-1] > 0.8 * _WINDOW, _WINDOW)[::-1]


def smoothed(moves: Moves) -> Mask:
    """Stretches in which each move spills into the next, and rows that lie on a straight line."""
    least = _CARRIED_OVER if moves.series.book is None else _BOOKS_CARRY_OVER

    def spills(rows: slice) -> bool:
        z, bar = moves.ordinary[rows], _bar(moves, rows, least)
        first, second = correlation(z[1:], z[:-1]), correlation(z[2:], z[:-2])
        # A trend hides under fresh noise, so older moves tell of it too. An average has no such noise.
        no_trend = first > _BEYOND_ANY_DRIFT or second - first**2 < 0.4 * first * (1 - first**2) - 1 / np.sqrt(len(z))
        # Beside a true high and low, an averaged close shows on which side of it the true one lies.
        return (first > bar and no_trend) or (first > 0 and correlation(z[1:], moves.place[rows][:-1]) > bar)

    return _stretches(len(moves), spills) | _interpolated(moves)


def stale_opens(moves: Moves) -> Mask:
    """Stretches in which the open has not caught up with the last move, and the bar's body then makes up for it."""
    bars = moves.series.bars
    if bars is None:
        return np.zeros(len(moves), bool)
    body = moves.series.price - bars.open
    gap, body = moves.scaled(moves.change - body), moves.scaled(body)

    def lags(rows: slice) -> bool:
        last = moves.ordinary[rows][:-1]
        weaker = min(-correlation(gap[rows][1:], last), correlation(body[rows][1:], last))
        return weaker > _bar(moves, rows, _CARRIED_OVER)

    return _stretches(len(moves), lags)


def _bar(moves: Moves, rows: slice, least: float) -> float:
    """The correlation that counts in a stretch. Among many stretches, luck lifts some above `least`."""
    error = 1 / np.sqrt(np.count_nonzero(moves.change[rows]) or 1)
    return float(max(least + 3 * error * (rows != slice(0, len(moves))), _LEAST_Z * error))


def _stretches(count: int, spoilt: Callable[[slice], bool]) -> Mask:
    """The whole, and each half, quarter and so on, that is `spoilt`: data is often spliced from several sources."""
    found = np.zeros(count, bool)
    for parts in 2 ** np.arange(_MOST_HALVINGS + 1):
        if parts == 1 or count // parts >= _LEAST_STRETCH:
            for part in range(parts):
                rows = slice(part * count // parts, (part + 1) * count // parts)
                found[rows] |= found[rows].all() or spoilt(rows)
    return found


def _interpolated(moves: Moves) -> Mask:
    """Runs of equal moves, if they are far more common than runs of nearly equal ones, and than even zigzags."""
    change, found = moves.change, np.zeros(len(moves), bool)
    if moves.series.book is not None or not change.any():
        return found
    # Rounding makes equal moves differ by a tick.
    tolerance = np.maximum(1.5 * np.abs(change[change != 0]).min(), 0.02 * np.abs(change))
    misses = np.abs(change + np.outer([-1, 1], np.roll(change, 1))) / tolerance
    misses[:, np.abs(change) < 4 * tolerance] = np.inf
    for turns, (bend, zigzag) in enumerate((misses, np.maximum(misses, np.roll(misses, 1, 1))), 1):
        by_chance = np.maximum(np.sum((bend > 1) & (bend <= 3)) / (3**turns - 1), np.sum(zigzag <= 1))
        if np.sum(bend <= 1) > 2 * by_chance + _LEAST_Z * np.sqrt(by_chance + 2):
            found |= and_after(bend[::-1] <= 1, turns)[::-1]
    return found
