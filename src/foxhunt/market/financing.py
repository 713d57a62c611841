"""What positions cost when they were opened, and the interest on the part of that which the capital does not cover."""

from types import ModuleType
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from foxhunt.core.arrays import AnyArray
from foxhunt.data.series import YEAR, Floats, Ints
from foxhunt.market.instrument import Instrument
from foxhunt.market.layout import Layout
from foxhunt.stats.averages import fading_sum


class Financing(NamedTuple):
    """The yearly rate on borrowed money. It is the first of `rates`, and then each later one after its time."""

    rates: tuple[float, ...] = (0.0,)
    times: tuple[int, ...] = ()

    def interest(self, time: AnyArray, seconds: AnyArray, xp: ModuleType = np) -> AnyArray:
        """On money that was borrowed for the `seconds` up to `time`, as a share of it."""
        rate: AnyArray = self.rates[0]
        if self.times and xp is np:
            rate = np.array(self.rates)[np.searchsorted(self.times, time)]
        elif self.times:
            rate += xp.where(np.array(self.times) < time, np.diff(self.rates), 0.0).sum()
        return rate * seconds * (1e9 / YEAR)


def cost_after(instrument: Instrument, cost: Array, before: Array, after: Array, price: Array) -> Array:
    """What a position cost, once its units have changed at `price`. Of an inverse contract it is in the base currency.

    A sale takes off the mean cost of what is sold. So a gain on paper borrows nothing, and a realised one is paid out.
    """
    kept = _kept(before, after, jnp)
    return kept * cost + (after - kept * before) * _unit_cost(instrument, price)


def costs_of(instrument: Instrument, held: Floats, price: Floats) -> Floats:
    """`cost_after` over a history of positions."""
    before = np.append(0.0, held[:-1])
    kept = _kept(before, held, np)
    return fading_sum((held - kept * before) * _unit_cost(instrument, price), kept)


def exposed(instrument: Instrument, units: AnyArray, cost: AnyArray) -> AnyArray:
    """What earns a move of the price: the units, or for an inverse contract the coins that they were opened for."""
    return (1 - instrument.inverse) * units + instrument.inverse * cost


def borrowed_share(net: AnyArray, longs: AnyArray, xp: ModuleType = np) -> AnyArray:
    """Of what the `longs` cost. `net` is that less what short sales brought in. Both are shares of capital."""
    return xp.maximum(net - 1, 0) / xp.maximum(longs, 1)


def borrowed_shares(time: Ints, layout: Layout, paid: Floats, stale: int | None) -> Floats:
    """`borrowed_share` going into each moment. What was `paid` at a row counts until the next, or until it is stale."""
    starts, stops = layout.place + 1, np.roll(layout.place, -1) + 1
    stops[layout.stops - 1] = len(time)
    if stale is not None:
        stops = np.maximum(np.minimum(stops, time.searchsorted(time + stale, "right")[layout.place]), starts)

    def standing(values: Floats) -> Floats:
        return np.cumsum(np.bincount(starts, values, len(time) + 1) - np.bincount(stops, values, len(time) + 1))[:-1]

    return borrowed_share(standing(paid), standing(np.maximum(paid, 0)))


def _kept(before: AnyArray, after: AnyArray, xp: ModuleType) -> AnyArray:
    same_side = before * after > 0
    return xp.where(same_side, xp.minimum(after / xp.where(same_side, before, 1.0), 1), 0.0)


def _unit_cost(instrument: Instrument, price: AnyArray) -> AnyArray:
    return price * instrument.worth(price) ** 2
