"""What an order fills and what it costs. Rewards, the backtest and live decisions all use these few functions.

Arrays with an axis of sides have selling at 0 and buying at 1. Costs are in price units per unit traded, measured from
the quote's reference price.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from foxhunt.market.rules import TradingRules

SIDES = np.array([-1.0, 1.0])
UNLIMITED = 1e30
"""The size on offer where the data gives none."""

_YEAR = 365 * 86_400


class Quote(NamedTuple):
    """The market at one moment, or at many with a leading axis."""

    reference: Any
    """The mid, or a bar's open or close."""
    price: Any
    """(sides, levels): the bids that a seller meets and the asks that a buyer meets. Never NaN."""
    size: Any


class Offers(NamedTuple):
    """A quote with our costs worked in. Holding no prices, it loses nothing in float32."""

    cost: Any
    """(sides, levels): spread, slippage and taker fee of a unit taken there."""
    size: Any
    maker: Any
    """(sides,): maker fee less the half spread earned, for a unit that rests and fills."""


def bar_quote(price: Any, spread: Any, xp: Any = np) -> Quote:
    prices = price[..., None, None] + spread[..., None, None] / 2 * SIDES[:, None]
    return Quote(price, prices, xp.full(prices.shape, UNLIMITED))


def book_quote(mid: Any, bid_price: Any, bid_size: Any, ask_price: Any, ask_size: Any, xp: Any = np) -> Quote:
    """An empty level takes the worst price shown on its side, with size 0."""
    price, size = xp.stack([bid_price, ask_price], -2), xp.stack([bid_size, ask_size], -2)
    empty = xp.isnan(price)
    worst = xp.where(empty, -xp.inf, price * SIDES[:, None]).max(-1, keepdims=True) * SIDES[:, None]
    return Quote(mid, xp.where(empty, worst, price), xp.where(empty, 0.0, size))


def slipped(rules: TradingRules, price: Any, side: Any) -> Any:
    """The price paid for crossing to `price`, where `side` is -1 to sell and 1 to buy."""
    return price + side * rules.slippage_rate * abs(price)


def taker_fee(rules: TradingRules, price: Any) -> Any:
    return rules.taker_rate * abs(price) + rules.taker_per_unit


def maker_fee(rules: TradingRules, price: Any) -> Any:
    return rules.maker_rate * abs(price) + rules.maker_per_unit


def carry_cost(rules: TradingRules, price: Any, seconds: Any, funding: Any) -> Any:
    """By side, what a unit that was worth `price` pays for being held for `seconds` and through a `funding` rate."""
    return abs(price)[..., None] * (rules.carry_rate * (seconds / _YEAR)[..., None] + funding[..., None] * SIDES)


def roll_cost(rules: TradingRules, old: Quote, new: Quote) -> Any:
    """By side of the position, what a unit pays to leave one contract and enter the next, at the touch."""
    return offers(rules, old).cost[..., ::-1, 0] + offers(rules, new).cost[..., 0]


def resting_price(quote: Quote) -> Any:
    """A resting seller joins the best ask, and a resting buyer the best bid."""
    return quote.price[..., ::-1, 0]


def offers(rules: TradingRules, quote: Quote) -> Offers:
    paid, limit = slipped(rules, quote.price, SIDES[:, None]), resting_price(quote)
    cost = (paid - quote.reference[..., None, None]) * SIDES[:, None] + taker_fee(rules, paid)
    return Offers(cost, quote.size, (limit - quote.reference[..., None]) * SIDES + maker_fee(rules, limit))


def on_side(order: Any, pair: Any) -> Array:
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
    return filled, jnp.where(rest, abs(filled) * on_side(order, met.maker), crossing_cost(filled, met))


def to_units(rules: TradingRules, exposure: Any, lot: Any) -> Array:
    """Exposure x lot, rounded to the quantity step."""
    units = jnp.asarray(exposure * lot)
    return units if rules.quantity_step is None else jnp.round(units / rules.quantity_step) * rules.quantity_step
