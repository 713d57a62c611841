"""From the ideal positions to the nearest that keep every limit, under the risk model and the account's costs.

The solver's positions are each instrument's volatility over a row, as a share of the portfolio's target.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from foxhunt.features.feature import RiskModel
from foxhunt.features.filters import ratio
from foxhunt.market.rules import Sizing
from foxhunt.market.sizing import Holdings
from foxhunt.market.solver import Problem, in_steps, solve

LEAST_INVESTED = 0.98
_PATIENCE = 0.4
"""Risk aversion at the target volatility: that of a Sharpe ratio of 1 whose positions last this share of a year."""
_WIDEST_BAND = 0.2
"""The policy has found its positions worth their cost, so on average at most this share of one is left untraded."""
POLICY_COST = 0.25
"""The share of a trade's cost that a policy still weighs, since the optimiser weighs all of it again."""
_INSIDE = 1 - 1e-6
_FAR = 1e3
_STRETCHES = 2.0 ** np.arange(0, 4.5, 0.5)
"""Of the active weights, to make up for the shorts that a long-only portfolio cannot hold."""


def neutralised(sizing: Sizing, now: Holdings, model: RiskModel, risks: Array) -> Array:
    """`risks` less their least-squares part along each direction that must be neutral. Each is in volatilities."""
    if not (sizing.neutral or sizing.benchmark):
        return risks
    value, group = now.active * ratio(now.value, now.risk), model.group.astype(int)

    def within_groups(column: Array) -> Array:
        if "group" not in sizing.neutral and "dollar" not in sizing.neutral and not sizing.benchmark:
            return column
        among = group * ("group" in sizing.neutral)
        sums = jax.ops.segment_sum(jnp.stack([value * column, value**2], 1), among, len(group))[among]
        return column - value * ratio(*sums.T)

    left = within_groups(given := risks * now.active)
    if "beta" in sizing.neutral or sizing.benchmark:
        beta = within_groups(now.active * model.beta.astype(float))
        left -= beta * ratio(beta @ left, beta @ beta + 1e-12)
    return left * (left @ left > 1e-12 * given @ given)


def positions(
    sizing: Sizing, now: Holdings, model: RiskModel, ideal: Array, cost: Array, low: Array, high: Array
) -> Array:
    """The units to hold, from `low` to `high`. A unit `cost`s this share of capital, and `ideal` is in units too.

    With a benchmark, `ideal` is what is wanted beyond the benchmark's own weights.
    """
    model = jax.tree.map(lambda leaf: leaf.astype(float), model)
    size = now.active * now.risk / sizing.row_volatility
    value, group, held = ratio(now.value, size), model.group.astype(int), now.units * size
    specific, beta = jnp.where(model.specific > 0, model.specific, 1.0), model.beta
    target, base = ideal * size, jnp.zeros_like(size)
    if sizing.benchmark:
        weights = model.benchmark * now.active
        base = ratio(ratio(weights, weights.sum()), value)
        target = base + target * (_stretch(base, target, value, specific) if sizing.long_only else 1)
    elif sizing.max_net is not None:
        net, along = value @ target, value * (target != 0)
        target -= along * ratio(net - jnp.clip(net, -sizing.max_net, sizing.max_net), along @ along)

    low, high = _bounds(sizing, now, ideal, low, high)
    limits = [(value, *_net(sizing, base.any()))]
    limits += [(beta, beta @ base, beta @ base)] if "beta" in sizing.neutral else []
    limits += [(ratio(now.margin + 0 * size, size), 0.0, _INSIDE)]
    limits += [(value, 0.0, _INSIDE * (sizing.max_leverage or _FAR**2))]
    columns, *bounds = (jnp.stack(part, -1) for part in zip(*limits, strict=True))
    # Limits of one length can share one tolerance.
    length = jnp.sqrt((columns**2).sum(0)) + 1e-12
    columns, by_group = columns / length, "group" in sizing.neutral
    buffer = sizing.buffer / 2 * specific * abs(ideal * size).max()
    toll = now.active * ratio(cost, now.risk) / (_PATIENCE * sizing.rows_per_year**0.5)
    toll /= jnp.maximum(ratio(toll.sum(), _WIDEST_BAND * specific @ abs(ideal * size)), 1)
    problem = Problem(
        *(target, held, jnp.maximum(low * size, -_FAR), jnp.minimum(high * size, _FAR)),
        jnp.maximum(toll, buffer),
        *(specific, model.loadings, model.group_loading, group),
        *(columns[:, :-2], columns[:, -2:], jnp.stack(bounds) / length),
        columns[:, 0] if by_group else None,
        jax.ops.segment_sum(columns[:, 0] * base * _INSIDE**2, group, len(group)) if by_group else None,
    )
    y = in_steps(problem, solve(problem), now.step * size)
    units = jnp.where(now.step > 0, jnp.round(ratio(y, now.step * size)) * now.step, ratio(y, size))
    return jnp.clip(jnp.where(now.active & (y == held), now.units, units), low, high)


def _net(sizing: Sizing, invested: Array) -> tuple[Array | float, Array | float]:
    if sizing.benchmark:
        return LEAST_INVESTED * invested, _INSIDE * min(1, sizing.max_net or 1) * invested
    most = 0.0 if "dollar" in sizing.neutral else _FAR**2 if sizing.max_net is None else _INSIDE * sizing.max_net
    return -most, most


def _bounds(sizing: Sizing, now: Holdings, ideal: Array, low: Array, high: Array) -> tuple[Array, Array]:
    """In units. The limits' own give way to those given, which say what can be traded at all."""
    if sizing.max_weight is None:
        most = _FAR * ratio(jnp.ones(()), now.risk)
    else:
        most = ratio(jnp.array(sizing.max_weight), now.value)
    most = now.active * now.in_steps(most, jnp.floor)
    # A position takes the side that the policy chose, unless a limit needs hedges.
    hedges = sizing.benchmark or (bool(sizing.neutral) & ideal.any())
    own = -most * (hedges | (ideal < 0)) * (not sizing.long_only), most * (hedges | (ideal > 0))
    return jnp.clip(own[0], low, high), jnp.clip(own[1], low, high)


def _stretch(base: Array, active: Array, value: Array, specific: Array) -> Array:
    """The multiple of the `active` positions at which, cut off at no position, they still take their own risk."""

    def risk(stretch: Array) -> Array:
        wanted, y = base + stretch * active, base + stretch * active
        for _ in range(6):
            long = value * (y > 0)
            y = wanted - value * ratio(long @ wanted - 1, long @ long)
        return specific @ (jnp.maximum(y, 0) - base) ** 2

    return jnp.interp(specific @ active**2, jax.lax.cummax(jax.vmap(risk)(jnp.array(_STRETCHES))), _STRETCHES)
