"""Each member's coming moves against the others' of the same period, as ranks and as sizes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from foxhunt.core.threads import parallel_map
from foxhunt.data.pool import Pool
from foxhunt.data.series import Floats, Ints
from foxhunt.stats.cross_section import demeaned, ranks, standardised

HORIZONS = (1, 2, 5, 20)
"""Of the heads. All count rows from the next open but the second, which runs from the next close to the one after."""
TRADED = np.array([0, 2, 3])
"""The heads whose moves an order can catch."""
REACH = 28
"""The most periods that a label looks ahead."""
RANK, SIZE = 0, 1

_LARGEST_MOVE, _LARGEST_SCORE = 4.0, 3.0
_FEWEST = 3


class Outcome(NamedTuple):
    """A head's move after each row of the pool, in price units or NaN, and the last row that it reads."""

    move: Floats
    last: Ints


def cross_sectional_labels(
    pool: Pool, volatility: Floats, outcome: Callable[[int], Outcome]
) -> Float[np.ndarray, "rows heads 2"]:
    """The standardised rank and the size of each move beyond the members' mean, or NaN.

    The size of a move that can be traded is in the instrument's own volatilities over its horizon. A move that a halt
    draws out has no label, so that no label reads further than `REACH`.
    """
    period, price = pool.period[pool.moment], pool.price
    labels = np.full((len(pool), len(HORIZONS), 2), np.nan, np.float16)

    def label(head: int, horizon: int) -> None:
        move, last = outcome(head)
        known = (volatility > 0) & (price > 0) & np.isfinite(move) & (period[last] - period <= horizon * 1.25 + 3)
        rows = np.flatnonzero(known & (np.bincount(period, known)[period] >= _FEWEST))
        group, returns = period[rows], move[rows] / price[rows]
        del move, last
        labels[rows, head, RANK] = standardised(ranks(returns, group), group)
        if head in TRADED:
            own = volatility[rows] / price[rows] * horizon**0.5
            size = demeaned(np.clip(returns, -2 * _LARGEST_MOVE * own, 2 * _LARGEST_MOVE * own), group) / own
            size = np.clip(size, -_LARGEST_MOVE, _LARGEST_MOVE)
        else:
            size = np.clip(standardised(returns, group), -_LARGEST_SCORE, _LARGEST_SCORE)
        labels[rows, head, SIZE] = demeaned(size, group)

    parallel_map(label, range(len(HORIZONS)), HORIZONS, threads=pool.threads)
    return labels
