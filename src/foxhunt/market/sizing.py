"""The sizers, which turn exposures in lots into units under the caps.

Arrays have a value for each instrument. Risk and value are in the account's currency, as shares of capital.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from foxhunt.core.arrays import AnyArray
from foxhunt.features.filters import ratio
from foxhunt.market.rules import Sizing
from foxhunt.stats.averages import poles

_POLE = float(poles(125)[0])
_OVERLAP = 0.5
"""The weight of the covariance between profits a row apart. Markets that close at different hours show one move at
different moments, so profits taken a moment at a time would look unrelated."""
_FIRST_CORRELATION = 0.2
"""Assumed between positions until their own is measured. It errs toward small sizes."""
_FIRST_WEIGHT = 10.0
_COMMON_BETS = 2
"""What instruments with a correlation of a third amount to at the most, less one."""
_BEST_HEDGE = 0.05
"""Positions are never trusted to cancel to less than this share of the variance that they would have if unrelated."""
_LARGEST_SURGE = 2.0
"""Conviction may raise the variance to this many times its usual level, and no further."""


class RiskMeter(NamedTuple):
    """Fading sums over the rows in which anything was held, for lots that each risk 1 / instruments."""

    rows: Array
    variance: Array
    """Of what the exposures earned."""
    unrelated: Array
    """What that would have been if the instruments were unrelated."""
    recent: Array
    """What the exposures earned of late, fading by `_OVERLAP` with each row."""


class Holdings(NamedTuple):
    """What sizing needs to know of each instrument, as of its latest row."""

    active: Array
    present: Array
    """Whether it has a row now, and no order that still waits. No other can be given an order."""
    exposure: Array
    units: Array
    """Held. For an instrument with no row now, those on their way if they are more."""
    risk: Array
    """A unit's volatility over a row."""
    value: Array
    """Of a unit."""
    step: Array
    """The quantity step, or 0."""
    margin: AnyArray = 0.0
    """What a unit ties up."""

    def in_steps(self, units: Array, rounding: Callable[[Array], Array]) -> Array:
        """`units` as a whole number of steps, where there is a step."""
        return jnp.where(self.step > 0, rounding(ratio(units, self.step)) * self.step, units)


class Sizer(Protocol):
    @property
    def lot(self) -> AnyArray:
        """Units at an exposure of 1, as the policy counts them."""

    def among(self, symbols: Sequence[str]) -> "Sizer":
        """For a compiled step over these instruments: a tree of arrays, with a `lot` for each."""

    def volatility(self, estimate: AnyArray) -> AnyArray:
        """What it goes by. An instrument is not traded while that is 0."""

    def weighed(self, now: Holdings) -> Holdings:
        """With the exposures that it sizes, in place of the policy's."""

    def size(self, sizing: Sizing, meter: RiskMeter, now: Holdings) -> tuple[Array, Array]:
        """Each instrument's lot, and the units to hold."""

    def is_optimised(self, sizing: Sizing) -> bool:
        """Whether the optimiser chooses the units instead."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class VolatilityTarget:
    """An equal share of risk for each instrument, scaled to the target. A position within the buffer is left alone."""

    lot: AnyArray = 1.0
    relative: AnyArray = False
    """Whether the exposures are views of the instruments against each other."""

    def among(self, symbols: Sequence[str]) -> "VolatilityTarget":
        return VolatilityTarget(np.ones(len(symbols)), np.bool_(self.relative))

    def weighed(self, now: Holdings) -> Holdings:
        """What relative views have in common is one bet, however many they are, and is shrunk to the risk of a few."""
        held = now.active & (now.exposure != 0)
        mean = (held * now.exposure).sum() / (held.sum() + _COMMON_BETS)
        return now._replace(exposure=now.exposure - self.relative * held * mean)

    def volatility(self, estimate: AnyArray) -> AnyArray:
        return estimate

    def size(self, sizing: Sizing, meter: RiskMeter, now: Holdings) -> tuple[Array, Array]:
        lot = lots(sizing, meter, now)
        return lot, positions(sizing, now, lot)

    def is_optimised(self, sizing: Sizing) -> bool:
        return sizing.optimised


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class FixedLots:
    """The same `lot` at every row, with no buffer. Instruments may have their own, `by_symbol`."""

    lot: AnyArray
    by_symbol: Mapping[str, float] = field(default_factory=dict)

    def among(self, symbols: Sequence[str]) -> "FixedLots":
        return FixedLots(np.array([self.by_symbol.get(symbol, self.lot) for symbol in symbols], np.float64))

    def volatility(self, estimate: AnyArray) -> AnyArray:
        """It need not wait until one is known."""
        return 0 * estimate + 1

    def weighed(self, now: Holdings) -> Holdings:
        return now

    def size(self, sizing: Sizing, meter: RiskMeter, now: Holdings) -> tuple[Array, Array]:
        exact = sizing._replace(buffer=0.0)
        lot = within_caps(exact, now, self.lot)
        return lot, positions(exact, now, lot)

    def is_optimised(self, sizing: Sizing) -> bool:
        return bool(sizing.neutral) or sizing.max_net is not None


def measure(meter: RiskMeter, held: Holdings, earned: Array) -> RiskMeter:
    """After a moment at which the exposures `held` earned this many volatilities each."""
    count = held.active.sum() * 1.0
    unrelated = ratio((held.active * held.exposure**2).sum(), count**2)
    rows = ratio((held.active & held.present).sum(), count) * (unrelated > 0)
    profit, recent, kept = ratio((held.active * earned).sum(), count), meter.recent * _OVERLAP**rows, _POLE**rows
    return RiskMeter(
        rows=meter.rows * kept + rows,
        variance=meter.variance * kept + profit * (profit + 2 * recent),
        unrelated=meter.unrelated * kept + rows * unrelated,
        recent=recent + profit,
    )


def lots(sizing: Sizing, meter: RiskMeter, now: Holdings) -> Array:
    """Units at an exposure of 1: an equal share of risk, scaled so that the exposures meet the volatility target."""
    count, exposure = now.active.sum() * 1.0, now.active * now.exposure
    unrelated = ratio((exposure**2).sum(), count**2)
    assumed = (1 - _FIRST_CORRELATION) * unrelated + _FIRST_CORRELATION * ratio(abs(exposure).sum(), count) ** 2
    prior = _FIRST_WEIGHT * jnp.exp(-meter.rows / _FIRST_WEIGHT)
    variance = (meter.variance + prior * assumed) / (meter.rows + prior)
    usual = (meter.unrelated + prior * unrelated) / (meter.rows + prior)
    variance = jnp.maximum(variance, _BEST_HEDGE * usual) * jnp.maximum(ratio(unrelated, _LARGEST_SURGE * usual), 1)
    yearly_risk = jnp.sqrt(variance * sizing.rows_per_year) * count * now.risk
    return within_caps(sizing, now, now.active * sizing.target_volatility * ratio(jnp.ones(()), yearly_risk))


def within_caps(sizing: Sizing, now: Holdings, lot: Array) -> Array:
    """`lot`, cut so that the exposures break no cap."""
    # Aiming below a cap leaves prices room to move before it forces a trade.
    aim, exposure = 1 - sizing.buffer, now.active * now.exposure
    if sizing.max_weight is not None:
        lot /= jnp.maximum(abs(exposure) * lot * now.value / (aim * sizing.max_weight), 1)
    for size, most in _totals(sizing, now):
        lot /= jnp.maximum((abs(exposure) * lot * size).sum() / (aim * most), 1)
    return lot


def _totals(sizing: Sizing, now: Holdings) -> list[tuple[Array, float]]:
    """For each cap on all positions together, what a unit counts toward it, and the cap."""
    return [(now.margin, 1.0), *([] if sizing.max_leverage is None else [(now.value, sizing.max_leverage)])]


def positions(sizing: Sizing, now: Holdings, lot: Array) -> Array:
    """The units to hold. A position that is within the buffer of its ideal stays as it is, unless it breaks a cap."""
    ideal = now.exposure * lot
    # Lots grow as exposures shrink, so a buffer in whole lots would keep faint exposures from ever being traded.
    buffer = sizing.buffer * abs(now.active * now.exposure).max() * lot
    stays = (abs(ideal - now.units) <= buffer + now.step / 2) & (ideal * now.units >= 0) & (ideal != 0)
    units = jnp.where(stays, now.units, now.in_steps(ideal, jnp.round))
    if sizing.max_weight is not None:
        units = jnp.where(abs(units) * now.value > sizing.max_weight, now.in_steps(ideal, jnp.trunc), units)
    for size, most in _totals(sizing, now):
        room = most - (abs(now.units) * size * (now.active & ~now.present)).sum()
        gross = (abs(units) * size * now.present).sum()
        cut = ratio(jnp.maximum(room, 0) * (1 - sizing.buffer), gross)
        units = jnp.where(gross > room, now.in_steps(units * cut, jnp.trunc), units)
    return units
