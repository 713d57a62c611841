"""The account's fast path over a history: a step for each decision instead of each row, in float64."""

from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree

from foxhunt.core.arrays import AnyArray, in_chunks, pick
from foxhunt.core.devices import exact_on_host
from foxhunt.core.threads import in_turn
from foxhunt.data.series import Floats, Ints, Series
from foxhunt.market import queue, queue_backtest
from foxhunt.market.account import Chooser
from foxhunt.market.fill_models import Queue
from foxhunt.market.fills import SIDES, Offers, execute, expected_offers, holding_cost, offers, on_side, snap, walk
from foxhunt.market.financing import cost_after, exposed
from foxhunt.market.layout import Layout
from foxhunt.market.ledger import Ledger, Leg, Outcomes, Traded, build_ledger, financed
from foxhunt.market.risk import Order, Risk, RiskInputs, apply_limits, earlier_volume, new_risk
from foxhunt.market.rules import TradingRules
from foxhunt.market.venue import Venue
from foxhunt.stats.regression import inverse

_CHUNK = 4096
_QUEUE_CHUNK_ROWS = 2**14
_MOST_KEPT = 2**17
_BAND = 0.5
"""In lots, at an impact of one volatility. It is the best width for a trend that moves by 0.07 lots a row."""


class Mark(NamedTuple):
    """A price on the scale of `Venue.level`, and the running totals at its row of holding costs and of interest."""

    level: AnyArray
    holding: AnyArray
    interest: AnyArray


class Step(NamedTuple):
    """Everything about one decision that does not depend on the position."""

    row: AnyArray
    clock: AnyArray
    volume: AnyArray
    price: AnyArray
    shares: AnyArray
    mark: Mark
    seen: Offers
    arrival: AnyArray
    known: AnyArray
    """The first row whose decision knows how the order fared. A deliberate delay does not hold it up."""
    held_up: AnyArray
    """By side."""
    arrives: AnyArray
    """False if the stretch ends first, or the next decision withdraws the order."""
    arrival_price: AnyArray
    arrival_mark: Mark
    met: Offers
    resting_row: AnyArray
    resting_mark: Mark
    """By side, with the level of the arrival."""
    resting_impact: AnyArray
    span: queue_backtest.Span | None


class Balance(NamedTuple):
    units: Array
    cash: Array
    """In price units, with holding costs counted from row 0: see `_worth`."""
    cost: Array
    busy_until: Array
    """No decision is made before this row, since the last order is still under way."""
    target: Array
    risk: Risk
    working: queue_backtest.Working | None


@dataclass(frozen=True)
class Backtest:
    """Trades `rows` of a venue with a fixed lot, starting flat and paying to end flat at the last row's price."""

    venue: Venue
    rows: range
    lot: float
    until: int | None = None
    """The first row that may not be read, even for the price at which a halt ends."""

    @property
    def rules(self) -> TradingRules:
        return self.venue.rules

    @property
    def data(self) -> Series:
        return self.venue.series

    @property
    def clock(self) -> Ints:
        return self.venue.clock

    @property
    def legs(self) -> list["Backtest"]:
        return [self]

    @property
    def layout(self) -> Layout:
        return Layout([np.arange(len(self.rows))], len(self.rows))

    @property
    def decision_rows(self) -> Ints:
        return np.arange(self.rows.start, self.rows.stop, self.rules.grid.decide_every)

    @property
    def data_rows(self) -> Ints:
        return np.arange(self.rows.start, self.rows.stop)

    @property
    def usual_lot(self) -> Floats:
        """At each row, the share of capital that a lot earns on a move of one price unit."""
        return self.rules.share(self.lot * self.worth)

    @property
    def worth(self) -> Floats:
        return self.rules.instrument.worth(self.data.price[self.rows.start : self.rows.stop])

    @property
    def touch_costs(self) -> Floats:
        """At each decision and by side, what a unit of a usual crossing order pays, in price units."""
        return expected_offers(self.rules.instrument, self.venue.seen(self.decision_rows, levels=1)).cost[..., 0]

    @property
    def queued(self) -> bool:
        return isinstance(self.rules.fills, Queue)

    @property
    def chunk(self) -> int:
        """How many `steps` to make at once."""
        return min(_QUEUE_CHUNK_ROWS // self.rules.grid.decide_every + 1, _CHUNK) if self.queued else _CHUNK

    def trade(self, policy: Chooser, signals: PyTree, late: int = 0) -> Leg:
        """Follow `policy`, whose `signals` have a leading axis of `decision_rows`. Orders arrive `late` rows late."""

        def chunk(account: Balance, index: Ints) -> tuple[Balance, Outcomes]:
            inputs = self._kept_steps(index, late), jax.tree.map(lambda leaf: leaf[index], signals)
            return _scan(self.rules, policy, self.lot, account, inputs)

        with exact_on_host():
            _, outcomes = in_chunks(chunk, self.new_balance(), len(self.decision_rows), self.chunk)
        return self.ledger(outcomes)

    brief = trade

    def _kept_steps(self, index: Ints, late: int) -> Step:
        """Many policies trade one backtest, and its steps take longer to make than to trade."""
        if late or self.queued or len(self.rows) > _MOST_KEPT:
            return self.steps(index, late)
        with in_turn():
            if (first := int(index[0])) not in (kept := vars(self).setdefault("_steps", {})):
                kept[first] = jax.device_put(self.steps(index))
            return cast(Step, kept[first])

    def orders(self, policy: Chooser, signals: PyTree, held: Floats) -> tuple[Floats, Floats, Floats]:
        """The exposure, the order and the lot of the last decision, from the units `held`, each in an array of one."""
        count, every = len(self.decision_rows), self.rules.grid.decide_every
        step, signal = jax.tree.map(itemgetter(-1), (self.steps(np.array([count - 1])), signals))
        usual = earlier_volume(self.venue.volume[: max(step.row + 1 - every, 0)], every)
        risk = new_risk()._replace(decisions=jnp.asarray(step.row // every * 1.0), volume=jnp.asarray(usual))
        order = _order(self.rules, policy, self.lot, risk, held[0], step, signal)
        return np.array([order.target]), np.array([order.units]), np.array([self.lot])

    def new_balance(self) -> Balance:
        working = queue_backtest.new_working(self.venue) if self.queued else None
        zero = jnp.zeros(())
        return Balance(zero, zero, zero, jnp.full((), -1, jnp.int64), zero, new_risk(), working)

    def ledger(self, outcomes: Outcomes) -> Leg:
        """From the outcomes of all decisions."""
        executions = outcomes.queue and queue_backtest.executions(outcomes.queue, self.decision_rows)
        leg = build_ledger(self.venue, self.rows, self.lot, outcomes, until=self.until, executions=executions)
        return financed([leg], [self.venue], self.layout, self.data.time[self.rows.start : self.rows.stop], None)[0]

    def follow(self, target: Floats, rest: np.ndarray | None = None) -> Leg:
        """Send fixed orders. `target` and `rest` have a value for each of `rows`; those at decision rows count."""
        every = self.rules.grid.decide_every
        rest = np.zeros(len(target), bool) if rest is None else np.asarray(rest, bool)
        return self.trade(as_given, (np.asarray(target, np.float64)[::every], rest[::every]))

    def moves(self) -> Floats:
        """What a unit held long earns into each row after the first, before costs but with funding and its currency."""
        venue, part = self.venue, slice(self.rows.start, self.rows.stop)
        carry, fx = venue.carry[part][1:], venue.fx[part]
        currency = (
            self.rules.instrument.share * self.data.price[part][:-1] * np.diff(fx) * inverse(fx[1:]) * (fx[:-1] > 0)
        )
        return np.diff(venue.level[part]) - (carry[:, 1] - carry[:, 0]) / 2 + currency

    def ordered(self, ledger: Ledger) -> Floats:
        """The positions that were asked for, in `usual_lot`s. Here an order may fail to fill."""
        return ledger.legs[0].target

    def market_exposure(self, traded: Traded) -> tuple[Floats, Floats]:
        """The risk held after each row, and what a unit of it earns up to the next."""
        return traded.units, self.rules.share(np.append(self.moves(), 0) * self.worth)

    def mark(self, rows: Ints | int) -> Mark:
        return Mark(self.venue.level[rows], self.venue.holding_in_money[rows], self.venue.interest_so_far[rows])

    def steps(self, index: Ints, late: int = 0) -> Step:
        """The decisions with these numbers, which must not fall."""
        venue, rules, last = self.venue, self.venue.rules, self.rows.stop - 1
        rows = self.rows.start + index * rules.grid.decide_every
        due = venue.arrival(rows, late)
        arrival = np.minimum(due, last)
        resting_row = np.full((len(rows), 2), -1)
        if rules.grid.resting and not self.queued:
            resting_row = venue.resting_fill(arrival, np.minimum(rows + rules.grid.decide_every + late, last))
        previous = np.maximum(rows - rules.grid.decide_every, -1)
        traded = np.cumsum(np.append(0.0, venue.volume[previous[0] + 1 : rows[-1] + 1]))
        known, arrives = venue.arrival(rows) + rules.fills.lag, (due <= last) & (rows < last)
        if rules.fills.withdraws:
            arrives &= known <= rows + rules.grid.decide_every
        seen, met = venue.seen(rows), venue.met(arrival)
        level = venue.arrival_level(arrival)
        return Step(
            row=rows,
            clock=venue.clock[rows],
            volume=traded[rows - previous[0]] - traded[previous - previous[0]],
            price=seen.reference,
            shares=venue.shares[rows],
            mark=self.mark(rows),
            seen=expected_offers(rules.instrument, seen),
            arrival=arrival,
            known=rows if rules.fills.withdraws else known,
            held_up=(venue.held_up(rows)[:, None] | (venue.locked[arrival, None] * SIDES > 0)) & (rows < last)[:, None],
            arrives=arrives,
            arrival_price=met.reference,
            arrival_mark=self.mark(arrival)._replace(level=level),
            met=offers(rules.instrument, met),
            resting_row=resting_row,
            resting_mark=self.mark(resting_row)._replace(level=np.column_stack([level, level])),
            resting_impact=met.frictions and rules.instrument.impact * venue.liquidity.opening_impact[resting_row],
            span=queue_backtest.spans(venue, rows, due, last) if self.queued else None,
        )


def as_given(
    rules: TradingRules, signal: tuple[Array, Array], seen: Offers, units: Array, lot: Array
) -> tuple[Array, Array]:
    """The policy whose signal is the order itself. A target of NaN keeps the position."""
    target, rest = signal
    return jnp.where(jnp.isnan(target), units / lot, target), rest


def beyond_impact(
    rules: TradingRules, signal: tuple[Array, Array], seen: Offers, units: Array, lot: Array
) -> tuple[Array, Array]:
    """`as_given`, but for a change that is not worth its impact. The band grows with the cube root of that cost."""
    target, rest = as_given(rules, signal, seen, units, lot)
    if seen.drag is None:
        return target, rest
    small = (abs(target - units / lot) < _BAND * seen.drag ** (1 / 3)) & (target != 0)
    return jnp.where(small, units / lot, target), rest


def result(rules: TradingRules, account: Balance, mark: Mark) -> Array:
    """Profit so far as a share of capital."""
    return rules.share(account.cash + _worth(rules, account.units, account.cost, mark))


def decide_and_fill(
    rules: TradingRules, policy: Chooser, lot: Array, account: Balance, inputs: tuple[Step, PyTree]
) -> tuple[Balance, Outcomes]:
    """One decision: ask the policy, apply the limits, and fill the order."""
    step, signal = inputs
    free, rules = step.row >= account.busy_until, rules.in_shares(step.shares)
    now = RiskInputs(step.clock, result(rules, account, step.mark), step.volume, step.price)
    now = now._replace(result=jnp.where(free, now.result, account.risk.result))
    seen = step.seen
    if account.working and step.span:
        seen = seen._replace(standing=queue.standing(account.working.place, step.span.touch))
    target, rest = policy(rules, signal, seen, account.units, lot)
    risk, order = apply_limits(rules, account.risk, now, target, rest, account.units, lot)
    if account.working:
        return _in_the_queue(rules, lot, account._replace(risk=risk), step, order)
    target = jnp.where(free, order.target, account.target)
    sent = jnp.where(free, order.units, 0.0)
    rest = order.rest & free

    met = step.met
    if met.impact is not None:
        met = met._replace(impact=jnp.where(rest, on_side(sent, step.resting_impact), met.impact))
    filled, fees = execute(sent * step.arrives, rest, met, step.resting_row >= 0)
    units = snap(account.units + filled, target, lot)
    cost = cost_after(rules.instrument, account.cost, account.units, units, step.arrival_price)
    mark = pick(rest, jax.tree.map(partial(on_side, sent), step.resting_mark), step.arrival_mark)
    paid = _worth(rules, units, cost, mark) - _worth(rules, account.units, account.cost, mark)
    paid += fees * rules.instrument.worth(step.arrival_price)
    busy_until = jnp.where(sent != 0, step.known, account.busy_until)
    taken = jnp.where(rest, 0.0, walk(filled, step.met.size))
    fill_row = jnp.where(rest, on_side(sent, step.resting_row), step.arrival)
    outcomes = Outcomes(
        target, rest, step.arrival, fill_row, filled, taken, units, on_side(sent, step.held_up) & (sent != 0)
    )
    return Balance(units, account.cash - paid, cost, busy_until, target, risk, None), outcomes


def _in_the_queue(
    rules: TradingRules, lot: Array, account: Balance, step: Step, order: Order
) -> tuple[Balance, Outcomes]:
    assert account.working
    assert step.span
    free = ~account.working.under_way
    sent = pick(free, queue_backtest.send(account.working, order, step.span, lot), account.working)
    working, units, paid, fills = queue_backtest.work(rules, lot, sent, account.units, step.span)
    busy_until, target = jnp.where(working.under_way, working.arrival + 1, -1), sent.order.target
    held_up = step.held_up[0] & free & sent.under_way
    outcomes = Outcomes(target, sent.order.rest, None, None, None, None, units, held_up, fills)
    return Balance(units, account.cash - paid, account.cost, busy_until, target, account.risk, working), outcomes


def _worth(rules: TradingRules, units: Array, cost: Array, mark: Mark) -> Array:
    """A position's value, less what it would have paid for being held since row 0. Only its changes matter."""
    value = exposed(rules.instrument, units, cost) * mark.level
    return value - holding_cost(units, mark.holding) - rules.borrowed(cost, jnp) * mark.interest


@partial(jax.jit, static_argnums=(0, 1))
def _order(
    rules: TradingRules, policy: Chooser, lot: Array, risk: Risk, units: Array, step: Step, signal: PyTree
) -> Order:
    rules, now = rules.in_shares(step.shares), RiskInputs(step.clock, risk.result, step.volume, step.price)
    return apply_limits(rules, risk, now, *policy(rules, signal, step.seen, units, lot), units, lot)[1]


@partial(jax.jit, static_argnums=(0, 1))
def _scan(
    rules: TradingRules, policy: Chooser, lot: Array, account: Balance, inputs: PyTree
) -> tuple[Balance, Outcomes]:
    return jax.lax.scan(partial(decide_and_fill, rules, policy, lot), account, inputs)
