"""Exponential moving averages. A pole is the share of its weight that a value keeps with each later row."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.linalg.blas import dtbsv

Values = TypeVar("Values", bound=Any)
"""An array of NumPy's, or of JAX's inside a compiled step."""


def poles(*half_lives: float) -> NDArray[np.float64]:
    """Of averages with these half-lives, in rows."""
    return 0.5 ** (1 / np.array(half_lives, np.float64))


def running_mean(mean: Values, x: Values, pole: Values | ArrayLike, count: Values | None = None) -> Values:
    """`mean` after one more row `x`. It is the plain mean while `count`, the number of earlier rows, is small."""
    gain: Any = 1 - pole  # type: ignore[operator]
    return mean + (gain if count is None else (1 / (count + 1)).clip(min=gain)) * (x - mean)


def unit_filter(state: Values, x: Values, pole: NDArray[np.float64]) -> Values:
    """A moving average after one more row, scaled to a variance of 1 when `x` is white with a variance of 1."""
    return pole * state + np.sqrt(1 - pole**2) * x


def fading_sum(values: ArrayLike, pole: ArrayLike) -> NDArray[np.float64]:
    """At each row of a history, `pole` times the sum before it, plus the row's own value. Each row may have its own."""
    sums = np.array(values, np.float64)
    bands = np.zeros((len(sums) + 1, 2))
    bands[:-1, 1] = np.negative(pole)
    return dtbsv(1, bands[1:].T, sums, lower=1, diag=1, overwrite_x=1) if len(sums) else sums


def moving_sum(values: ArrayLike, rows: int) -> NDArray[np.float64]:
    """At each row of a history, the sum over the latest `rows`, or over as many as there are."""
    total = np.cumsum(values, dtype=float)
    total[rows:] = total[rows:] - total[:-rows]
    return total
