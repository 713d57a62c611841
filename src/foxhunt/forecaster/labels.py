"""What the forecaster is asked to predict, and how its three outputs answer it.

An output's last axis holds the log-odds of flat, the log-odds of up given that the price moves, and the expected move.
The first two are offsets from the class frequencies, so zeros mean "nothing known". The log loss of the three classes
is the sum of these two binary ones, which lets knowing *whether* the price moves be judged apart from *which way*.
"""

from collections.abc import Sequence
from types import ModuleType
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from numpy.typing import NDArray

from foxhunt.core.arrays import AnyArray
from foxhunt.data.pool import Pool, rows_of
from foxhunt.features.feature import Observation
from foxhunt.features.feature_set import WARM_UP
from foxhunt.features.labels import SKIP, reachable

DOWN, FLAT, UP = 0, 1, 2
OUTPUTS = 3
IS_MOVE = np.array([False, False, True])

_CHUNK = 2**16
_ROUNDING = 1e-6
_LARGEST_MOVE = 6.0
_LOG_ODDS_OF_A_MOVE = 1.65


class Labels(NamedTuple):
    """Both have the shape (rows, horizons)."""

    classes: NDArray[np.int8]
    """DOWN, FLAT, UP, or SKIP."""
    move: NDArray[np.float32]
    """In units of volatility * sqrt(horizon), within +-6, and 0 where the class is SKIP."""


def make_labels(
    price: NDArray[np.float64],
    volatility: NDArray,
    boundary: NDArray[np.bool_],
    horizons: tuple[int, ...],
    flat_band: float,
) -> Labels:
    """Labels from the price at t to the price at t + horizon. The ends of a fold's parts are left to the reader."""
    shape = (len(price), len(horizons))
    labels = Labels(np.full(shape, SKIP, np.int8), np.zeros(shape, np.float32))
    scaled = (volatility > 0) & (np.arange(len(price)) >= WARM_UP)
    for column, horizon in enumerate(horizons):
        labelled = reachable(boundary, horizon) & scaled
        for first in range(0, len(price), _CHUNK):
            rows = first + np.flatnonzero(labelled[first : first + _CHUNK])
            move = (price[rows + horizon] - price[rows]) / (volatility[rows] * np.sqrt(horizon))
            labels.classes[rows, column] = FLAT + np.sign(move) * (np.abs(move) > flat_band + _ROUNDING)
            labels.move[rows, column] = np.clip(move, -_LARGEST_MOVE, _LARGEST_MOVE)
    return labels


class Examples(NamedTuple):
    """Every row of a pool, with what its labels are made from."""

    observed: Observation
    price: NDArray[np.float64]
    boundary: NDArray[np.bool_]
    """Rows that no label may reach across."""
    pool: Pool

    def labels(self, horizons: tuple[int, ...], flat_band: float) -> Labels:
        return make_labels(self.price, np.asarray(self.observed.volatility), self.boundary, horizons, flat_band)


def labelled_rows(classes: NDArray[np.int8], parts: Sequence[range], horizon: int) -> NDArray[np.intp]:
    """The rows of `parts` whose label, in one horizon's column `classes`, lies wholly inside its part."""
    rows = rows_of(parts, horizon)
    return rows[classes[rows] != SKIP]


def class_frequencies(
    classes: NDArray[np.int8], parts: Sequence[range], horizons: tuple[int, ...]
) -> NDArray[np.float32]:
    """Shares of down, flat and up by horizon. One extra count each keeps an unseen class possible."""
    columns = zip(classes.T, horizons, strict=True)
    counts = 1 + np.stack([np.bincount(c[labelled_rows(c, parts, horizon)], minlength=3) for c, horizon in columns])
    return (counts / counts.sum(1, keepdims=True)).astype(np.float32)


def base_outputs(frequencies: AnyArray, xp: ModuleType = jnp) -> AnyArray:
    """What the outputs are offsets from."""
    down, flat, up = frequencies[:, DOWN], frequencies[:, FLAT], frequencies[:, UP]
    return xp.stack([xp.log(flat / (down + up)), xp.log(up / down), xp.zeros_like(up)], -1)


def outputs_of(move: Float[Array, "*batch"]) -> Float[Array, "*batch 3"]:
    """The offsets that go with an expected move, if the outcome is about normal."""
    return move[..., None] * np.array([0, _LOG_ODDS_OF_A_MOVE, 1], np.float32)


def probabilities(outputs: Float[Array, "*batch 3"]) -> Float[Array, "*batch 3"]:
    """Down, flat and up, from outputs that include their base."""
    flat, up = outputs[..., 0], outputs[..., 1]
    moves = jax.nn.sigmoid(-flat)
    return jnp.stack([moves * jax.nn.sigmoid(-up), jax.nn.sigmoid(flat), moves * jax.nn.sigmoid(up)], -1)


class ForecastTargets(NamedTuple):
    """The right answer for each output, and 1 where there is one."""

    value: Float[Array, "*batch 3"]
    known: Float[Array, "*batch 3"]

    @classmethod
    def of(cls, classes: Int[Array, "*batch"], move: Float[Array, "*batch"]) -> "ForecastTargets":
        known = classes != SKIP
        value = jnp.stack([classes == FLAT, classes == UP, jnp.where(known, move, 0.0)], -1)
        return cls(value, jnp.stack([known, known & (classes != FLAT), known], -1).astype(value.dtype))

    def less(self, move: Array) -> "ForecastTargets":
        """What is left to learn once an expected `move` is known. A log loss takes any real number as its answer."""
        known = outputs_of(move)
        return self._replace(value=self.value - jnp.where(IS_MOVE, known, jax.nn.sigmoid(known) - 0.5))

    def losses(self, outputs: Float[Array, "*batch 3"]) -> Float[Array, "*batch 3"]:
        """Two log losses and half a squared error, or 0 where there is no answer."""
        binary = jax.nn.softplus(outputs) - self.value * outputs
        return self.known * jnp.where(IS_MOVE, 0.5 * (outputs - self.value) ** 2, binary)
