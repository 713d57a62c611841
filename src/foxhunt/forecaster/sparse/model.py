"""The fitted terms as a step, with a gain that follows whether they still work.

The gain is the mean of a belief over a few values. Each outcome updates it by Bayes' rule, and at each row there is a
small chance that the market has changed. So an edge that dies is let go, and one that turns is followed.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from foxhunt.core.arrays import in_chunks
from foxhunt.core.devices import exact_on_host, host, tuned
from foxhunt.data.series import Ints
from foxhunt.forecaster.sparse.terms import RegressionTerms

GAINS = np.array([-1.0, -0.5, 0.0, 0.5, 1.0, 1.5])
DELAY = 2
"""Rows from a decision to the one that shows what it earned."""

_AFTER_A_CHANGE = np.array([0.2, 0.05, 0.3, 0.15, 0.25, 0.05])
_LARGEST_SURPRISE = 3.0
"""One row changes the log odds of a gain by at most this."""
_CHUNK = 8192

GainState = dict[str, Array]


@jax.tree_util.register_static
@dataclass(frozen=True, eq=False)
class CrossFit:
    """For each block of the rows that chose the terms, the fit that the other blocks give. It is never stored."""

    blocks: list[range]
    weights: np.ndarray
    means: np.ndarray


class Sparse(NamedTuple):
    terms: RegressionTerms
    weights: Float[np.ndarray, "terms 1+horizons"]
    """For the move that a decision earns, and then for each learned horizon's."""
    mean: Float[np.ndarray, " 1+horizons"]
    """Taken off each horizon's move, since the class frequencies already hold the market's drift."""
    outcome: np.int32
    """Which feature shows the move that was earned."""
    variance: np.float32
    """Of that move, where the terms expect something of it."""
    hazard: np.float32
    """The chance of a change at each row."""
    belief: Float[np.ndarray, " gains"]
    """In each of `GAINS`, to start from."""
    rows: np.int32
    """How many of the latest training rows chose the terms. 0 if there are none."""
    cross_fit: CrossFit | None = None


def blank(terms: int, horizons: int) -> Sparse:
    """With no terms, so that it always expects 0."""
    weights, whole = np.zeros((terms, 1 + horizons), np.float32), np.int32(0)
    variance, hazard, belief = np.float32(1), np.float32(0), (GAINS == 1).astype(np.float32)
    return Sparse(RegressionTerms.of(gate=np.zeros(terms)), weights, weights[0], whole, variance, hazard, belief, whole)


def describe_terms(sparse: Sparse, names: tuple[str, ...]) -> dict[str, Any]:
    """For a summary: what the terms read, weightiest first, the rows that chose them, and their gain at the end."""
    read = sparse.terms.take(np.flatnonzero(sparse.weights[:, 0])).describe(names)
    return {"reads": list(dict.fromkeys(read)), "rows": int(sparse.rows), "gain": float(sparse.belief @ GAINS)}


def start(sparse: Sparse) -> GainState:
    return jax.device_put({"belief": sparse.belief.astype(float), "expected": np.zeros(DELAY)})


def step(sparse: Sparse, state: GainState, x: Array) -> tuple[GainState, Array]:
    """The expected moves, in volatilities over their horizons. It needs `exact_on_host`."""
    said = GAINS * state["expected"][-1]
    surprise = said * (x[sparse.outcome] - said / 2) / sparse.variance
    belief = state["belief"] * jnp.exp(jnp.clip(surprise, -_LARGEST_SURPRISE, _LARGEST_SURPRISE))
    belief = belief / belief.sum()
    belief += sparse.hazard * (_AFTER_A_CHANGE - belief)
    moves = (sparse.terms.values(x, jnp)[:, None] * sparse.weights).sum(0) - sparse.mean
    new = {"belief": belief, "expected": jnp.concatenate([moves[:1], state["expected"][:-1]])}
    return new, ((belief * GAINS).sum() * moves).astype(jnp.float32)


def history(sparse: Sparse, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`step` over the rows `x`, and the belief after the last of them."""
    if not sparse.rows or not len(x):
        return np.zeros((len(x), len(sparse.mean)), np.float32), sparse.belief

    def chunk(state: GainState, rows: Ints) -> tuple[GainState, tuple[Array, Array]]:
        return tuned(_scan, host(), 0, plain_sums=True)(sparse._replace(cross_fit=None), state, x[rows])

    with exact_on_host():
        moves, beliefs = in_chunks(chunk, start(sparse), len(x), _CHUNK)[1]
    return np.asarray(moves), np.asarray(beliefs[-1])


def cross_fitted(sparse: Sparse, x: np.ndarray) -> np.ndarray:
    """The moves of `history`, but on the rows that chose the terms by a fit that did not see them."""
    moves, fits = history(sparse, x)[0], sparse.cross_fit
    if fits is None:
        return moves
    belief = history(sparse, x[: fits.blocks[0].start])[1]
    for block, weights, mean in zip(fits.blocks, fits.weights, fits.means, strict=True):
        rows = slice(block.start, block.stop)
        moves[rows], belief = history(sparse._replace(weights=weights, mean=mean, belief=belief), x[rows])
    return moves


def _scan(sparse: Sparse, state: GainState, x: Array) -> tuple[GainState, tuple[Array, Array]]:
    def one(state: GainState, row: Array) -> tuple[GainState, tuple[Array, Array]]:
        state, moves = step(sparse, state, row)
        return state, (moves, state["belief"].astype(jnp.float32))

    return jax.lax.scan(one, state, x)
