"""What the trader sees of a row, and the scales that it takes from its training rows."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from scipy.special import expit

_LIMIT = 8.0
_LEAST_FEATURE_SPREAD = 0.05
_LEAST_FORECAST_SPREAD = 1e-4
_LEAST_SPAN = 1e-3
_CHUNK_BLOCKS = 2**18


class Scales(NamedTuple):
    """Found once for each fold, from its training rows alone."""

    mean: Any
    spread: Any
    relevance: Any
    """For each input and then for a constant, the share of it that may speak for a direction."""
    span: Any
    """The usual cost of trading and holding a lot, in volatilities: about the most that a position's future is worth."""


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
    return xp.concatenate([features, forecasts, xp.log(cost + _LEAST_SPAN)[..., None]], -1)


def standardise(raw: Any, scales: Scales, xp: Any = jnp) -> Array:
    return xp.clip((raw - scales.mean) / scales.spread, -_LIMIT, _LIMIT)


def find_scales(
    features: np.ndarray,
    forecasts: np.ndarray,
    cost: np.ndarray,
    holding: np.ndarray,
    move: np.ndarray,
    every: int,
    bar: float,
) -> Scales:
    """From training rows, with `cost`, `holding` and the following `move` in volatilities.

    With a few dozen inputs and an edge of a thousandth of the variance, any fit finds directions in pure noise that
    would pay for their costs. So an input's weight on the direction is the chance that its link to the move is real:
    near 0 below a t-statistic of `bar`, near 1 above it. The statistic sums over blocks, since moves overlap.
    """
    block = 1 if every == 1 else 2 * every
    size = block * max(1, _CHUNK_BLOCKS // block)
    parts = [slice(first, first + size) for first in range(0, len(move), size)]

    def raw(part: slice) -> np.ndarray:
        return raw_inputs(features[part], forecasts[part], cost[part]).astype(np.float64)

    mean = sum(raw(part).sum(0) for part in parts) / len(move)
    spread = np.sqrt(sum(((raw(part) - mean) ** 2).sum(0) for part in parts) / len(move))
    is_forecast = np.repeat([False, True, False], [features.shape[1], forecasts.shape[1], 1])
    spread = np.maximum(spread, np.where(is_forecast, _LEAST_FORECAST_SPREAD, _LEAST_FEATURE_SPREAD))
    scales = Scales(mean, spread, None, max(cost.mean() + np.abs(holding).mean(), _LEAST_SPAN))

    total, power = np.zeros((2, len(spread) + 1))
    for part in parts:
        x = np.pad(standardise(raw(part), scales, np), ((0, 0), (0, 1)), constant_values=1)
        sums = np.add.reduceat(x * move[part, None], np.arange(0, len(x), block))
        total, power = total + sums.sum(0), power + (sums**2).sum(0)
    statistic = total / np.sqrt(np.maximum(power, 1e-30))
    # A forecast of direction counts only if it points the right way: cross-fitting makes pure noise point the wrong one.
    directed = slice(features.shape[1], features.shape[1] + forecasts.shape[1] * 2 // 3)
    statistic[directed] = np.maximum(statistic[directed], 0)
    relevance = expit((statistic**2 - bar**2) / 2) if bar else np.ones_like(statistic)
    return Scales(*(np.asarray(value, np.float32) for value in scales._replace(relevance=relevance)))
