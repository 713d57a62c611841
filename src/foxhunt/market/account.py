"""The backtest's account, kept one row at a time: it learns of a fill only when the rows show it."""

from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array

from foxhunt.live.fields import Market
from foxhunt.market.fills import (
    SIDES,
    Quote,
    carry_cost,
    crossing_cost,
    execute,
    offers,
    on_side,
    resting_price,
    roll_cost,
)
from foxhunt.market.risk import Order
from foxhunt.market.rules import TradingRules

_Tree = TypeVar("_Tree")


class Account(NamedTuple):
    units: Array
    profit: Array
    """In price units, marked at `price`."""
    price: Array
    order: Order
    """The latest decision. Its units are those that may still fill."""
    under_way: Array
    """Whether that order has yet to reach the market."""
    due: Array
    """On books, the time at which it does."""
    met: Quote
    """The market that it met, or would meet if no other row came first."""


def new_account(quote: Quote) -> Account:
    """Flat. `quote` gives the shapes of a quote."""
    zero, no = jnp.zeros(()), jnp.zeros((), bool)
    met = Quote(*(jnp.zeros(part.shape) for part in quote))
    return Account(zero, zero, zero, Order(zero, zero, no), no, jnp.zeros((), jnp.int64), met)


def send(rules: TradingRules, account: Account, market: Market, order: Order) -> Account:
    due = market.row["time"] + rules.latency
    return account._replace(order=order, under_way=order.units != 0, due=due, met=market.seen)


def expire(account: Account) -> Account:
    """At the time of the next decision, only a crossing order that is still under way lives on."""
    order = account.order
    units = jnp.where(account.under_way & ~order.rest, order.units, 0.0)
    return account._replace(order=Order(order.target, units, jnp.zeros((), bool)))


def settle(
    rules: TradingRules,
    lot: float,
    is_book: bool,
    account: Account,
    market: Market,
    gap: Array,
    position: Array,
    begun: Array,
) -> Account:
    """Mark the account to a row that came `gap` seconds after the last, and book the fills.

    With a `position` of NaN, the order fills as it would in the backtest. Any other is the truth, and its change is
    priced as the order's fill, or else as crossing now. What is held before trading has `begun` came at no cost.
    """
    order, price, roll_gap = account.order, market.row["price"], market.row["roll_gap"]
    under_way = account.under_way & (market.row["time"] <= account.due) & is_book
    arrives = account.under_way & ~under_way
    meets_now = under_way if is_book else arrives
    met = pick(meets_now, market.opening, _shifted(account.met, roll_gap))
    costs = offers(rules, met)

    wanted = jnp.where(order.rest & market.roll & ~meets_now, 0.0, order.units)
    through = market.reach < resting_price(met) * SIDES
    filled, _ = execute(wanted * jnp.where(order.rest, ~under_way, arrives), order.rest, costs, through)
    paper = account.units + filled
    paper = jnp.where(abs(paper - order.target * lot) <= 1e-9 * lot, order.target * lot, paper)
    units = jnp.where(jnp.isnan(position), paper, position)

    change = units - account.units
    ordered = change * order.units > 0
    as_ordered = jnp.where(order.rest, abs(change) * on_side(change, costs.maker), crossing_cost(change, costs))
    unasked = crossing_cost(change, offers(rules, market.seen)) * begun
    earned = account.units * (price - account.price - roll_gap)
    earned += jnp.where(ordered, change * (price - met.reference) - as_ordered, -unasked)
    # On a book, a crossing order is seen to have arrived only a row after it filled.
    held = jnp.where(arrives & ordered & ~order.rest & is_book, units, account.units)
    earned -= abs(held) * on_side(held, _holding_cost(rules, market, account.price, gap))

    left = jnp.where(ordered, jnp.sign(wanted) * jnp.maximum(abs(wanted) - abs(change), 0), wanted)
    return Account(units, account.profit + earned, price, order._replace(units=left), under_way, account.due, met)


def pick(condition: Array, yes: _Tree, no: _Tree) -> _Tree:
    return jax.tree.map(lambda one, other: jnp.where(condition, one, other), yes, no)


def _shifted(quote: Quote, by: Array) -> Quote:
    return Quote(quote.reference + by, quote.price + by, quote.size)


def _holding_cost(rules: TradingRules, market: Market, last_price: Array, gap: Array) -> Array:
    """By side, what a unit pays for being held into this row: one row of `Venue.holding`."""
    rolling = roll_cost(rules, _shifted(market.opening, -market.row["roll_gap"]), market.opening)
    return carry_cost(rules, last_price, gap, jnp.asarray(market.funding)) + jnp.where(market.roll, rolling, 0.0)
