"""Running a policy over a stretch of rows, one decision at a time, in float64."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree

from foxhunt.core.devices import exact_on_host
from foxhunt.data.series import Floats, Ints
from foxhunt.market.fills import Offers, execute, offers, on_side, walk
from foxhunt.market.ledger import Ledger, Outcomes, build_ledger
from foxhunt.market.risk import Moment, Risk, apply_limits, new_risk
from foxhunt.market.rules import TradingRules
from foxhunt.market.venue import Venue

Policy = Callable[[TradingRules, Any, Offers, Array, Array], tuple[Array, Array]]
"""`(terms, this decision's signal, offers seen, units held, lot) -> (target in lots, rest)`, in jax.numpy."""

_CHUNK = 4096


class Step(NamedTuple):
    """Everything about one decision that does not depend on the position."""

    row: Any
    clock: Any
    volume: Any
    level: Any
    holding: Any
    seen: Offers
    arrival: Any
    known: Any
    """The first row whose decision knows how the order fared. A deliberate delay does not hold it up."""
    arrives: Any
    """False if the stretch ends first."""
    arrival_level: Any
    arrival_holding: Any
    met: Offers
    resting_row: Any
    resting_holding: Any


class Account(NamedTuple):
    units: Array
    cash: Array
    """In price units, with holding costs counted from row 0: see `_worth`."""
    busy_until: Array
    """No decision is made before this row, since the last order is still under way."""
    target: Array
    risk: Risk


@dataclass(frozen=True)
class Backtest:
    """Trades `rows` of a venue with a fixed lot, starting flat and paying to end flat at the last row's price."""

    venue: Venue
    rows: range
    lot: float

    @property
    def decision_rows(self) -> Ints:
        return np.arange(self.rows.start, self.rows.stop, self.venue.rules.decide_every)

    def trade(self, policy: Policy, signals: PyTree, late: int = 0) -> Ledger:
        """Follow `policy`, whose `signals` have a leading axis of `decision_rows`. Orders arrive `late` rows late."""
        count, parts = len(self.decision_rows), []
        with exact_on_host():
            account = new_account()
            for first in range(0, count, _CHUNK):
                index = np.minimum(np.arange(first, first + _CHUNK), count - 1)
                inputs = self.steps(index, late), jax.tree.map(lambda leaf, index=index: leaf[index], signals)
                account, outcomes = _scan(self.venue.rules, policy, self.lot, account, inputs)
                parts.append(jax.device_get(outcomes))
        outcomes = jax.tree.map(lambda *leaves: np.concatenate(leaves)[:count], *parts)
        return build_ledger(self.venue, self.rows, self.lot, outcomes)

    def follow(self, target: Floats, rest: np.ndarray | None = None) -> Ledger:
        """Send fixed orders. `target` and `rest` have a value for each of `rows`; those at decision rows count."""
        every = self.venue.rules.decide_every
        rest = np.zeros(len(target), bool) if rest is None else np.asarray(rest, bool)
        return self.trade(as_given, (np.asarray(target, np.float64)[::every], rest[::every]))

    def steps(self, index: Ints, late: int = 0) -> Step:
        """The decisions with these numbers, which must not fall."""
        venue, rules, last = self.venue, self.venue.rules, self.rows.stop - 1
        rows = self.rows.start + index * rules.decide_every
        due = venue.arrival(rows) + late
        arrival = np.minimum(due, last)
        resting_row = np.full((len(rows), 2), -1)
        if rules.resting:
            resting_row = venue.resting_fill(arrival, np.minimum(rows + rules.decide_every + late, last))
        previous = np.maximum(rows - rules.decide_every, -1)
        traded = np.cumsum(np.append(0.0, venue.volume[previous[0] + 1 : rows[-1] + 1]))
        return Step(
            row=rows,
            clock=venue.clock[rows],
            volume=traded[rows - previous[0]] - traded[previous - previous[0]],
            level=venue.level[rows],
            holding=venue.holding[rows],
            seen=offers(rules, venue.seen(rows)),
            arrival=arrival,
            # A book's order arrives after the stamp of the row then in force, so only the next row can know.
            known=due - late + (venue.series.book is not None),
            arrives=(due <= last) & (rows < last),
            arrival_level=venue.arrival_level(arrival),
            arrival_holding=venue.holding[arrival],
            met=offers(rules, venue.met(arrival)),
            resting_row=resting_row,
            resting_holding=venue.holding[resting_row],
        )


def as_given(
    rules: TradingRules, signal: tuple[Array, Array], seen: Offers, units: Array, lot: Array
) -> tuple[Array, Array]:
    """The policy whose signal is the order itself."""
    return signal


def new_account() -> Account:
    return Account(jnp.zeros(()), jnp.zeros(()), jnp.full((), -1, jnp.int64), jnp.zeros(()), new_risk())


def result(rules: TradingRules, account: Account, level: Array, holding: Array) -> Array:
    """Profit so far as a share of capital, at a row with this level and running total of holding costs."""
    return (account.cash + _worth(account.units, level, holding)) * rules.multiplier / rules.capital


def decide_and_fill(
    rules: TradingRules, policy: Policy, lot: Array, account: Account, inputs: tuple[Step, Any]
) -> tuple[Account, Outcomes]:
    """One decision: ask the policy, apply the limits, and fill the order."""
    step, signal = inputs
    free = step.row >= account.busy_until
    now = Moment(step.clock, result(rules, account, step.level, step.holding), step.volume)
    now = now._replace(result=jnp.where(free, now.result, account.risk.result))
    target, rest = policy(rules, signal, step.seen, account.units, lot)
    risk, order = apply_limits(rules, account.risk, now, target, rest & rules.resting, account.units, lot)
    target = jnp.where(free, order.target, account.target)
    sent = jnp.where(free, order.units, 0.0)
    rest = order.rest & free

    filled, cost = execute(sent * step.arrives, rest, step.met, step.resting_row >= 0)
    units = account.units + filled
    units = jnp.where(abs(units - target * lot) <= 1e-9 * lot, target * lot, units)
    holding = jnp.where(rest, on_side(sent, step.resting_holding), step.arrival_holding)
    paid = _worth(units, step.arrival_level, holding) - _worth(account.units, step.arrival_level, holding) + cost
    busy_until = jnp.where(sent != 0, step.known, account.busy_until)
    taken = jnp.where(rest, 0.0, walk(filled, step.met.size))
    fill_row = jnp.where(rest, on_side(sent, step.resting_row), step.arrival)
    outcomes = Outcomes(target, rest, step.arrival, fill_row, filled, taken, units)
    return Account(units, account.cash - paid, busy_until, target, risk), outcomes


def _worth(units: Array, level: Array, holding: Array) -> Array:
    """A position's value, less what it would have paid for being held since row 0. Only its changes matter."""
    return units * level - abs(units) * on_side(units, holding)


@partial(jax.jit, static_argnums=(0, 1))
def _scan(
    rules: TradingRules, policy: Policy, lot: Array, account: Account, inputs: PyTree
) -> tuple[Account, Outcomes]:
    return jax.lax.scan(partial(decide_and_fill, rules, policy, lot), account, inputs)
