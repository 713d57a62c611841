"""What the trader sees of a row, and on what scales."""

from types import ModuleType
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from foxhunt.core.arrays import ArrayT

_LIMIT = 8.0
RELATIVE = 3
"""The moves that ranking networks expect."""
LEAST_COST = 1e-3
"""In volatilities: smaller costs are not told apart."""


class Scales(NamedTuple):
    """Found once for each fold, from its training rows alone."""

    mean: Float[np.ndarray, " inputs"]
    spread: Float[np.ndarray, " inputs"]
    basis: Float[np.ndarray, "inputs+1 inputs+1"]
    """Turns the network's direction weights into weights on the inputs and then a constant. See `relevance`."""
    penalty: Float[np.ndarray, " inputs+1"]
    """The prior's share of the curvature along each direction weight: 1 where the training rows have no say."""
    span: Float[np.ndarray, ""] | float
    """The usual cost of a lot, in volatilities. Only a model whose `Form` does not follow costs has it."""
    aversion: Float[np.ndarray, ""] | float = 0.0
    """The expected move, in volatilities, at which a whole lot is just worth its variance. 0 is risk-neutral."""


def blank_scales(inputs: int) -> Scales:
    sizes = ((inputs,), (inputs,), (inputs + 1, inputs + 1), (inputs + 1,), (), ())
    return Scales(*(np.zeros(size, np.float32) for size in sizes))


def per_volatility(volatility: ArrayT, decide_every: int, xp: ModuleType = np) -> ArrayT:
    """What turns price units into volatilities over one decision. 0 until the price has moved."""
    return xp.where(volatility > 0, 1 / xp.where(volatility > 0, volatility * decide_every**0.5, 1.0), 0.0)


def forecast_inputs(probabilities: ArrayT, move: ArrayT, near: ArrayT | None = None, xp: ModuleType = np) -> ArrayT:
    """Any `near` or relative moves. Then for each horizon: P(up) - P(down), the expected move, and P(flat)."""
    by_horizon: list[ArrayT] = [probabilities[..., 2] - probabilities[..., 0], move, probabilities[..., 1]]
    return xp.concatenate(by_horizon if near is None else [near, *by_horizon], -1)


def forecast_parts(width: int, ranked: bool) -> tuple[int, int]:
    """Of that many `forecast_inputs`, how many are the near move, and how many of the first speak of a direction."""
    relative = min(RELATIVE * ranked, width)
    horizons, near = divmod(width - relative, 3)
    return near, relative + near + 2 * horizons


def touch_cost(cost: ArrayT) -> ArrayT:
    """The cost of a small crossing order, averaged over both sides, from `Offers.cost`."""
    return (cost[..., 0, 0] + cost[..., 1, 0]) / 2


def raw_inputs(features: ArrayT, forecasts: ArrayT, cost: ArrayT, xp: ModuleType = np) -> ArrayT:
    """`cost` is `touch_cost` in volatilities."""
    return xp.concatenate([features, forecasts, xp.log(cost + LEAST_COST)[..., None]], -1)


def standardise(raw: ArrayT, scales: Scales, xp: ModuleType = jnp) -> ArrayT:
    return xp.clip((raw - scales.mean) / scales.spread, -_LIMIT, _LIMIT)


def unstandardised(x: Array, scales: Scales, column: int) -> Array:
    return x[:, column] * scales.spread[column] + scales.mean[column]


def cost_of(x: Array, scales: Scales) -> Array:
    """Each row's `touch_cost` in volatilities, and at least `LEAST_COST`, from its standardised inputs."""
    return jnp.exp(unstandardised(x, scales, -1))
