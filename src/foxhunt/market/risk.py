"""The risk limits that sit between a policy and its order."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array

from foxhunt.market.fills import to_units
from foxhunt.market.rules import TradingRules

_VOLUME_GAIN = 0.05


class Risk(NamedTuple):
    """What the limits remember from one decision to the next. Results are shares of capital."""

    decisions: Array
    day: Array
    result: Array
    day_start: Array
    peak: Array
    day_stopped: Array
    stopped: Array
    volume: Array
    """Running mean of the units traded in the market between two decisions."""


class Moment(NamedTuple):
    """What the limits are told at a decision."""

    clock: Array
    result: Array
    """Profit so far, as a share of capital."""
    volume: Array
    """Units traded in the market since the last decision."""


class Order(NamedTuple):
    target: Array
    """In lots."""
    units: Array
    """Signed units to trade now."""
    rest: Array


def new_risk() -> Risk:
    zero, no = jnp.zeros(()), jnp.zeros((), bool)
    return Risk(zero, jnp.zeros((), jnp.int64), zero, zero, zero, no, no, zero)


def apply_limits(
    rules: TradingRules, risk: Risk, now: Moment, target: Array, rest: Array, units: Array, lot: Array
) -> tuple[Risk, Order]:
    """Turn a policy's wish into an order, given the `units` held.

    A stop or the close sends a crossing order for flat, whatever the volume. Stops are checked at decisions only, so
    a loss can overshoot them.
    """
    day = rules.limits.day(now.clock)
    same_day = (day == risk.day) & (risk.decisions > 0)
    # A day starts from the last result of the day before, so that a gap at the open counts against it.
    day_start = jnp.where(same_day, risk.day_start, risk.result)
    peak = jnp.maximum(risk.peak, now.result)
    day_stopped = (same_day & risk.day_stopped) | (day_start - now.result >= (rules.limits.daily_loss or jnp.inf))
    stopped = risk.stopped | (peak - now.result >= (rules.limits.max_drawdown or jnp.inf))
    volume = risk.volume + jnp.maximum(_VOLUME_GAIN, 1 / (risk.decisions + 1)) * (now.volume - risk.volume)

    forced = day_stopped | stopped | rules.limits.closing(now.clock)
    wanted = to_units(
        rules.instrument, jnp.where(forced, 0.0, jnp.clip(target, rules.grid.levels[0], rules.grid.levels[-1])), lot
    )
    order = wanted - units
    if rules.limits.volume_share is not None:
        most = rules.limits.volume_share * volume
        if rules.instrument.quantity_step is not None:
            most = jnp.floor(most / rules.instrument.quantity_step) * rules.instrument.quantity_step
        order = jnp.where(forced, order, jnp.clip(order, -most, most))
    # Sums of fills miss a level by rounding, which must not turn into a trade.
    order = jnp.where(abs(order) > 1e-9 * lot, order, 0.0)
    new = Risk(risk.decisions + 1, day, now.result, day_start, peak, day_stopped, stopped, volume)
    return new, Order(wanted / lot + 0.0, order, rest & rules.grid.resting & ~forced & (order != 0))
