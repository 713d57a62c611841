"""What an order fills and what it costs. Rewards, the backtest and live decisions all use these few functions.

Arrays with an axis of sides have selling at 0 and buying at 1. Costs are in price units per unit traded, measured from
the quote's reference price.
"""

from collections.abc import Sequence
from types import ModuleType
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from foxhunt.core.arrays import AnyArray
from foxhunt.data.series import SECOND, YEAR
from foxhunt.market.instrument import Instrument

SIDES = np.array([-1.0, 1.0])
UNLIMITED = 1e30
"""The size on offer where the data gives none."""

_YEAR = YEAR / SECOND


class Frictions(NamedTuple):
    """What a bar's orders pay beside its prices."""

    shares: AnyArray
    """The real shares that a unit is, each of which pays the fee per unit."""
    impact: AnyArray
    """A unit of an order of q pays this x sqrt(q)."""
    usual_impact: AnyArray
    """What a unit of an order of the usual size pays."""
    volatility: AnyArray


class Quote(NamedTuple):
    """The market at one moment, or at many with a leading axis."""

    reference: AnyArray
    """The mid, or a bar's open or close."""
    price: AnyArray
    """(sides, levels): the bids that a seller meets and the asks that a buyer meets. Never NaN."""
    size: AnyArray
    frictions: Frictions | None = None

    @property
    def shares(self) -> AnyArray:
        return np.ones(()) if self.frictions is None else self.frictions.shares

    def shifted(self, by: AnyArray) -> "Quote":
        """The same quote at prices higher `by` an amount, as it would stand in another contract."""
        return self._replace(reference=self.reference + by, price=self.price + by[..., None, None])


class Standing(NamedTuple):
    """Our order in the queue at the touch, which a decision may keep."""

    left: AnyArray
    """Signed units, or 0 if there is none."""
    progress: AnyArray
    """The share of the queue that is not ahead of it: 0 at the back, and 1 at the front."""


class Offers(NamedTuple):
    """A quote with our costs worked in. Holding no prices, it loses nothing in float32."""

    cost: AnyArray
    """(sides, levels): spread, slippage and taker fee of a unit taken there."""
    size: AnyArray
    maker: AnyArray
    """(sides,): maker fee less the half spread earned, for a unit that rests and fills."""
    standing: Standing | None = None
    """At a decision, where orders wait in a queue."""
    impact: AnyArray = None
    """As in `Frictions`, unless `cost` already holds it."""
    drag: AnyArray = None
    """The part of `cost` that is impact, in volatilities."""


def bar_quote(price: AnyArray, spread: AnyArray, xp: ModuleType = np) -> Quote:
    prices = price[..., None, None] + spread[..., None, None] / 2 * SIDES[:, None]
    return Quote(price, prices, xp.full(prices.shape, UNLIMITED))


def book_quote(mid: AnyArray, sides: Sequence[AnyArray], xp: ModuleType = np) -> Quote:
    """`sides` are the bids' prices and sizes, then the asks'. An empty level takes its side's worst price."""
    price, size = xp.stack(sides[::2], -2), xp.stack(sides[1::2], -2)
    empty = xp.isnan(price)
    worst = xp.where(empty, -xp.inf, price * SIDES[:, None]).max(-1, keepdims=True) * SIDES[:, None]
    return Quote(mid, xp.where(empty, worst, price), xp.where(empty, 0.0, size))


def slipped(instrument: Instrument, price: AnyArray, side: AnyArray) -> AnyArray:
    """The price paid for crossing to `price`, where `side` is -1 to sell and 1 to buy."""
    return price + side * instrument.slippage_rate * abs(price)


def taker_fee(instrument: Instrument, price: AnyArray, shares: AnyArray = 1.0) -> AnyArray:
    return instrument.taker_rate * abs(price) + instrument.taker_per_unit * shares / instrument.worth(price)


def maker_fee(instrument: Instrument, price: AnyArray, shares: AnyArray = 1.0) -> AnyArray:
    return instrument.maker_rate * abs(price) + instrument.maker_per_unit * shares / instrument.worth(price)


def carry_cost(instrument: Instrument, price: AnyArray, seconds: AnyArray, funding: AnyArray) -> AnyArray:
    """By side, what a unit that was worth `price` pays for being held for `seconds` and through a `funding` rate."""
    return abs(price)[..., None] * (instrument.carry_rate * (seconds / _YEAR)[..., None] + funding[..., None] * SIDES)


def borrow_cost(instrument: Instrument, price: AnyArray, seconds: AnyArray, rate: AnyArray, xp: ModuleType) -> AnyArray:
    """By side, the fee for borrowing a share. `rate` is the data's own, or NaN."""
    rate = xp.where(xp.isnan(rate), instrument.borrow_rate, rate) * instrument.share
    return (abs(price) * rate * seconds / _YEAR)[..., None] * (SIDES < 0)


def unseen_roll_cost(instrument: Instrument, quote: Quote, seconds: AnyArray) -> AnyArray:
    """What a unit, long or short, pays over `seconds` toward the rolls that the data does not show."""
    round_trip = offers(instrument, quote).cost[..., 0].sum(-1)
    return (instrument.rolls_per_year * round_trip * seconds / _YEAR)[..., None]


def roll_cost(instrument: Instrument, old: Quote, new: Quote) -> AnyArray:
    """By side of the position, what a unit pays to leave one contract and enter the next, at the touch."""
    return offers(instrument, old).cost[..., ::-1, 0] + offers(instrument, new).cost[..., 0]


def resting_price(quote: Quote) -> AnyArray:
    """A resting seller joins the best ask, and a resting buyer the best bid."""
    return quote.price[..., ::-1, 0]


def can_rest(quote: Quote) -> AnyArray:
    """By side, whether there is a best price to join. On an empty side an order would not rest but cross."""
    return quote.size[..., ::-1, 0] > 0


def offers(instrument: Instrument, quote: Quote) -> Offers:
    paid = slipped(instrument, quote.price, SIDES[:, None])
    limit, shares = resting_price(quote), quote.shares[..., None]
    cost = (paid - quote.reference[..., None, None]) * SIDES[:, None] + taker_fee(instrument, paid, shares[..., None])
    maker = (limit - quote.reference[..., None]) * SIDES + maker_fee(instrument, limit, shares)
    return Offers(cost, quote.size, maker, impact=quote.frictions and quote.frictions.impact)


def expected_offers(instrument: Instrument, quote: Quote) -> Offers:
    """What a policy goes by: every order is taken to have the impact of one of the usual size."""
    seen = offers(instrument, quote)
    if quote.frictions is None:
        return seen
    usual, volatility = quote.frictions.usual_impact, quote.frictions.volatility
    drag = usual / (volatility + (volatility == 0))
    return Offers(seen.cost + usual[..., None, None], seen.size, seen.maker + usual[..., None], drag=drag)


def on_side(order: AnyArray, pair: AnyArray) -> Array:
    """The entry of `pair`, an array with sides first, for the side of a signed `order`."""
    return jnp.where(order > 0, pair[1], pair[0])


def walk(order: Float[Array, ""], size: Float[Array, "2 levels"]) -> Float[Array, " levels"]:
    """Units that a crossing order takes from each level. What the levels cannot supply is not filled."""
    size = on_side(order, size)
    ahead = jnp.where(np.tri(len(size), k=-1, dtype=bool), size, 0).sum(-1)
    return jnp.clip(abs(order) - ahead, 0, size)


def crossing_cost(order: Float[Array, ""], seen: Offers) -> Array:
    """The expected cost of a whole order. Any part beyond the levels shown is priced at the last of them."""
    taken, cost = walk(order, seen.size), on_side(order, seen.cost)
    return (taken * cost).sum() + (abs(order) - taken.sum()) * cost[-1]


def execute(order: Float[Array, ""], rest: Array, met: Offers, through: Array) -> tuple[Array, Array]:
    """Signed units filled and their whole cost. `through` says, by side, whether a resting order would be filled."""
    depth = on_side(order, met.size).sum()
    filled = jnp.where(rest, order * on_side(order, through), jnp.clip(order, -depth, depth))
    return filled, fill_cost(filled, rest, met)


def fill_cost(filled: Float[Array, ""], rest: Array | bool, met: Offers) -> Array:
    cost = jnp.where(rest, abs(filled) * on_side(filled, met.maker), crossing_cost(filled, met))
    return cost if met.impact is None else cost + met.impact * abs(filled) * jnp.sqrt(abs(filled))


def holding_cost(units: Array, by_side: Array) -> Array:
    """What a position pays, where a unit held short or long pays `by_side`."""
    return abs(units) * on_side(units, by_side)


def snap(units: Array, target: Array, lot: Array | float) -> Array:
    """Sums of fills miss their target by rounding."""
    return jnp.where(abs(units - target * lot) <= 1e-9 * lot, target * lot, units)


def to_units(instrument: Instrument, exposure: AnyArray, lot: AnyArray) -> Array:
    """Exposure x lot, rounded to the quantity step."""
    units, step = jnp.asarray(exposure * lot), instrument.quantity_step
    return units if step is None else jnp.round(units / step) * step
