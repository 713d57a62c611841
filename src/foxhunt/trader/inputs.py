"""What the trader sees of a row, and on what scales."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

_LIMIT = 8.0
LEAST_COST = 1e-3
"""In volatilities: smaller costs are not told apart."""


class Scales(NamedTuple):
    """Found once for each fold, from its training rows alone."""

    mean: Any
    spread: Any
    basis: Any
    """Turns the network's direction weights into weights on the inputs and then a constant. See `relevance`."""
    penalty: Any
    """The prior's share of the curvature along each direction weight: 1 where the training rows have no say."""
    span: Any
    """The usual cost of trading and holding a lot, in volatilities, which bounds what its future is worth."""


def blank_scales(inputs: int) -> Scales:
    sizes = ((inputs,), (inputs,), (inputs + 1, inputs + 1), (inputs + 1,), ())
    return Scales(*(np.zeros(size, np.float32) for size in sizes))


def per_volatility(volatility: Any, decide_every: int, xp: Any = np) -> Any:
    """What turns price units into volatilities over one decision. 0 until the price has moved."""
    return xp.where(volatility > 0, 1 / xp.where(volatility > 0, volatility * decide_every**0.5, 1.0), 0.0)


def forecast_inputs(probabilities: Any, move: Any, xp: Any = np) -> Any:
    """For each horizon: P(up) - P(down), the expected move, and P(flat)."""
    return xp.concatenate([probabilities[..., 2] - probabilities[..., 0], move, probabilities[..., 1]], -1)


def touch_cost(cost: Any) -> Any:
    """The cost of a small crossing order, averaged over both sides, from `Offers.cost`."""
    return cost[..., 0].mean(-1)


def raw_inputs(features: Any, forecasts: Any, cost: Any, xp: Any = np) -> Any:
    """`cost` is `touch_cost` in volatilities."""
    return xp.concatenate([features, forecasts, xp.log(cost + LEAST_COST)[..., None]], -1)


def standardise(raw: Any, scales: Scales, xp: Any = jnp) -> Array:
    return xp.clip((raw - scales.mean) / scales.spread, -_LIMIT, _LIMIT)
