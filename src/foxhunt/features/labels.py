"""Where labels may look, and the trader's direction label."""

import numpy as np
from numpy.typing import NDArray

SKIP = -1


def reachable(boundary: NDArray[np.bool_], horizon: int) -> NDArray[np.bool_]:
    """True at t if row t + `horizon` exists and no boundary lies between.

    `boundary[t]` says that one lies between rows t - 1 and t: a roll, or a close that nothing is held over. The end of
    a train, validation or test part differs by fold, so whoever reads a label checks `t + horizon < stop` there.
    """
    stretch = np.cumsum(boundary)
    ok = np.zeros(len(boundary), bool)
    ok[: max(len(ok) - horizon, 0)] = stretch[horizon:] == stretch[:-horizon]
    return ok


def direction_labels(price: NDArray[np.float64], boundary: NDArray[np.bool_], horizon: int) -> NDArray[np.int32]:
    """1 if the price `horizon` rows on is strictly higher, 0 if it is lower or equal, -1 across a boundary."""
    labels = np.full(len(price), SKIP, np.int32)
    rows = np.flatnonzero(reachable(boundary, horizon))
    labels[rows] = price[rows + horizon] > price[rows]
    return labels
