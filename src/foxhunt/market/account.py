"""The account, one row at a time: the definition of orders, fills and profit.

Live trading runs it as it stands. The backtest, the ledger and training's transitions are faster ways to the same
numbers, and are tested against it.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree

from foxhunt.core.arrays import AnyArray, pick
from foxhunt.market import queue
from foxhunt.market.fill_models import Queue
from foxhunt.market.fills import (
    SIDES,
    Offers,
    Quote,
    borrow_cost,
    can_rest,
    carry_cost,
    execute,
    expected_offers,
    fill_cost,
    holding_cost,
    maker_fee,
    offers,
    resting_price,
    roll_cost,
    snap,
    unseen_roll_cost,
)
from foxhunt.market.financing import cost_after, exposed
from foxhunt.market.risk import Order, Risk, RiskInputs, apply_limits, new_risk
from foxhunt.market.rules import TradingRules

Chooser = Callable[[TradingRules, PyTree, Offers, Array, Array], tuple[Array, Array]]
"""`(rules, this decision's signal, offers seen, units held, lot) -> (target in lots, rest)`, in jax.numpy."""


class MarketRow(NamedTuple):
    """One row, as an order sees it."""

    time: Array
    seen: Quote
    """Where the row ends. Its reference is the row's price."""
    opening: Quote
    """Where the row begins: at a bar's open. A book has only one moment."""
    reach: Array
    """Minus the highest price bid or paid, and the lowest price asked or paid."""
    volume: Array
    funding: Array
    roll: Array
    roll_gap: Array
    stale: AnyArray = False
    """Whether it is a bar that shows no new trading."""
    after_gap: AnyArray = False
    """Whether it is the first book after a gap in the feed."""
    events: queue.Events | None = None
    borrow_rate: AnyArray = np.nan
    """The data's own, if it has one."""


class Account(NamedTuple):
    units: Array
    profit: Array
    """In price units, marked at `price`."""
    price: Array
    order: Order
    """The latest decision. Its units are those that may still fill."""
    under_way: Array
    """Whether that order has yet to reach the market, or waits there for a real price."""
    due: Array
    """The time at which it does, where there is a latency."""
    met: Quote
    """The market that it met, or would meet if no other row came first."""
    risk: Risk
    wait: Array
    """Rows until the next decision."""
    volumes: Array
    """Of the rows since the last decision, if a limit needs them."""
    place: queue.Place | None = None
    """Of the order that is resting, where orders wait in a queue."""
    cost: AnyArray = 0.0
    """Of the position: see `cost_after`."""


def new_account(rules: TradingRules, quote: Quote) -> Account:
    """Flat. `quote` gives the shapes of a quote."""
    zero, no = jnp.zeros(()), jnp.zeros((), bool)
    met = jax.tree.map(jnp.zeros_like, quote._replace(frictions=None))
    volumes = jnp.zeros(1 if rules.limits.volume_share is None else rules.grid.decide_every)
    place = queue.no_place() if isinstance(rules.fills, Queue) else None
    due = jnp.zeros((), jnp.int64)
    return Account(zero, zero, zero, Order(zero, zero, no), no, due, met, new_risk(), zero, volumes, place, zero)


def settle(
    rules: TradingRules, lot: Array | float, account: Account, row: MarketRow, gap: Array, position: Array
) -> Account:
    """Mark the account to a row that came `gap` seconds after the last, and book the fills.

    With a `position` of NaN, the order fills by the fill model. Any other is the truth, and its change is priced as
    the order's fill, or else as crossing now. What is held before the first decision came at no cost.
    """
    instrument, order, price = rules.instrument, account.order, row.seen.reference
    under_way, meets_now = rules.fills.travel(account.under_way, account.due, row.time, gap, row.stale | row.after_gap)
    arrives = account.under_way & ~under_way
    opening, frictions = row.opening._replace(frictions=None), row.opening.frictions
    costs = offers(instrument, pick(meets_now, opening, account.met)._replace(frictions=frictions))
    met = pick(meets_now, opening, account.met.shifted(row.roll_gap))

    wanted = jnp.where(order.rest & (row.roll | row.after_gap | (row.roll_gap != 0)) & ~meets_now, 0.0, order.units)
    through = (row.reach < resting_price(met) * SIDES) & can_rest(met)
    through &= jnp.logical_not(row.stale) & (account.place is None)
    filled, _ = execute(wanted * jnp.where(order.rest, ~under_way, arrives), order.rest, costs, through)
    if (place := account.place) is not None:
        place = pick(arrives, queue.arrive(place, order, account.met), place)
        place, rested = queue.advance(rules, place, _tick(rules, row, gap))
        filled += rested
    units = jnp.where(jnp.isnan(position), snap(account.units + filled, order.target, lot), position)

    change = units - account.units
    ordered = change * order.units > 0
    unasked = fill_cost(change, False, offers(instrument, row.seen)) * (account.risk.decisions > 0)
    reference = jnp.where(ordered, met.reference, price)
    cost = cost_after(instrument, account.cost, account.units, units, reference)
    before, after = exposed(instrument, account.units, account.cost), exposed(instrument, units, cost)
    earned = before * (price - account.price - row.roll_gap)
    paid = jnp.where(ordered, fill_cost(change, order.rest, costs), unasked)
    gain = (after - before) * (price - reference) - paid * instrument.worth(reference)
    left = jnp.where(ordered, jnp.sign(wanted) * jnp.maximum(abs(wanted) - abs(change), 0), wanted)
    if place is not None:
        # A position that is given and not foreseen is rather due to a crossing order than to the one that it replaces.
        in_queue = (change * place.left > 0) & (order.rest | ~ordered | (abs(change - filled) < 1e-6 * abs(change)))
        made = change * (price - place.price) - abs(change) * maker_fee(instrument, place.price)
        gain, left = jnp.where(in_queue, made, gain), queue.less(wanted, change, lot)
        place = place._replace(left=queue.less(place.left, jnp.where(in_queue, change, 0.0), lot))
    earned += gain
    # A crossing order that is heard of late was already held into this row.
    late = arrives & ordered & ~order.rest & bool(rules.fills.lag)
    rolling = jnp.where(row.roll, roll_cost(instrument, row.opening.shifted(-row.roll_gap), row.opening), 0.0)
    rolling += unseen_roll_cost(instrument, row.seen, gap)
    carry = carry_cost(instrument, account.price, gap, row.funding)
    carry += borrow_cost(instrument, account.price, gap, row.borrow_rate, jnp)
    earned -= holding_cost(jnp.where(late, units, account.units), carry + rolling) * instrument.worth(account.price)
    if rules.sizing is None:  # A portfolio borrows as a whole.
        borrowed = rules.borrowed(jnp.where(late, cost, account.cost), jnp)
        earned -= borrowed * rules.financing.interest(row.time, gap, jnp)

    return account._replace(
        units=units,
        profit=account.profit + earned,
        price=price,
        order=order._replace(units=left),
        # A position that is given can show a fill where the data shows no trade.
        under_way=under_way & ~(ordered & row.stale),
        met=met,
        volumes=jnp.append(account.volumes[1:], row.volume),
        place=place,
        cost=cost,
    )


def _tick(rules: TradingRules, row: MarketRow, gap: Array) -> queue.Tick:
    assert isinstance(rules.fills, Queue)
    assert row.events is not None
    broken = row.roll | row.after_gap | rules.fills.paused(gap)
    return queue.Tick(row.seen.price, row.seen.size, row.events, gap > 0, broken)


def count_down(rules: TradingRules, account: Account, trading: Array) -> tuple[Account, Array]:
    """The account a row on, and whether that row is due a decision. The grid starts at the first row for `trading`.

    At a decision's time, only a crossing order that is still under way lives on. An order in a queue never expires.
    """
    due, order = (account.wait == 0) & (trading | (account.risk.decisions > 0)), account.order
    expired = Order(order.target, jnp.where(account.under_way & ~order.rest, order.units, 0.0), jnp.zeros((), bool))
    wait = jnp.where(due, rules.grid.decide_every - 1.0, jnp.maximum(account.wait - 1, 0))
    return account._replace(wait=wait, order=pick(due & (account.place is None), expired, order)), due & trading


def decide(
    rules: TradingRules, lot: Array, account: Account, row: MarketRow, clock: Array, policy: Chooser, signal: PyTree
) -> Account:
    """Ask the policy, apply the limits and send the order, unless the last is under way and cannot be withdrawn."""
    free, rules = ~account.under_way | rules.fills.withdraws, rules.in_shares(row.seen.shares)
    seen, touch = expected_offers(rules.instrument, row.seen), resting_price(row.seen)
    if account.place is not None:
        seen = seen._replace(standing=queue.standing(account.place, touch))
    target, rest = policy(rules, signal, seen, account.units, lot)
    result = jnp.where(free, rules.share(account.profit), account.risk.result)
    now = RiskInputs(clock, result, account.volumes.sum(), row.seen.reference)
    risk, order = apply_limits(rules, account.risk, now, target, rest, account.units, lot)
    sent = send(rules, account, row, order)
    if account.place is not None:
        place, order, travels = queue.amend(account.place, order, touch, lot)
        sent = sent._replace(order=order, under_way=travels, place=place)
    return pick(free, sent, account)._replace(risk=risk)


def send(rules: TradingRules, account: Account, row: MarketRow, order: Order) -> Account:
    due, met = row.time + rules.fills.latency, row.seen._replace(frictions=None)
    return account._replace(order=order, under_way=order.units != 0, due=due, met=met)


def has_decided(rules: TradingRules, before: Account, after: Account) -> Array:
    """Whether a decision that was due took effect. One that repeats the order that is waiting leaves it as it is."""
    return ~before.under_way | (rules.fills.withdraws & (after.order.units != before.order.units))
