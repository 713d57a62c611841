"""The step of one instrument, with its whole state in one vector. The streaming agent and the ONNX graph are this step.

It refuses a bad row by itself, since a graph has nobody to do that for it.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree

from foxhunt.core.arrays import AnyArray, pick
from foxhunt.core.devices import exact_on_host
from foxhunt.data.series import Floats
from foxhunt.features.feature import Observation, Row
from foxhunt.live import fields
from foxhunt.live.compiling import as_one_kernel
from foxhunt.live.fields import ZERO_REACH, CheckedRow, Status
from foxhunt.live.guard import Guard, GuardedRow
from foxhunt.live.guard.rows import MOST_LOTS
from foxhunt.live.instrument.clock import wall_time
from foxhunt.live.instrument.packing import HALF, pack, unpack
from foxhunt.live.step import AgentState, Answer, Turn, advance, answer, guarded_bar, observe, start
from foxhunt.market.account import Account, Chooser, MarketRow, count_down, decide, has_decided, new_account, settle
from foxhunt.market.fills import expected_offers
from foxhunt.market.liquidity import Liquidity
from foxhunt.market.risk import Risk
from foxhunt.market.rules import TradingRules
from foxhunt.strategy.strategy import Strategy

CHUNK = 1024
"""Rows of history that `compiled_watch` takes at once."""
_LAST = ("clock", "guard", "rows", "time")
"""The state's last fields. The guard's two alone remember a row that was refused."""


@dataclass(frozen=True)
class InstrumentBroker:
    """One account with a fixed lot. The grid of decisions starts at the first row that is for `trading`."""

    rules: TradingRules
    lot: float
    zone: str | None
    market: MarketRow
    trading: Array
    shares: Array

    def guarded(self, row: Row) -> GuardedRow:
        if "high" in row:
            return guarded_bar(row)
        price, reach = row["price"], self.market.reach
        extremes = jnp.stack([jnp.minimum(price, reach[1]), jnp.maximum(price, -reach[0])])
        return GuardedRow(price, extremes, row["roll_gap"], self.market.volume, row["extra"])

    def rewound(self, account: Account, last: Array) -> Account:
        return account._replace(due=self.market.time - 1)

    def under(self, row: Row, observed: Observation, is_stale: AnyArray, bar: Liquidity | None) -> "InstrumentBroker":
        """The first book after one that stood frozen follows a gap in the feed."""
        market = self.market
        if bar is None:
            return replace(self, market=market._replace(after_gap=market.after_gap | is_stale))
        on_bar = partial(self.rules.on_bar, bar=bar, shares=self.shares, fx=1.0, xp=jnp)
        seen, opening = on_bar(market.seen, opening=False), on_bar(market.opening, opening=True)
        return replace(self, market=market._replace(seen=seen, opening=opening, stale=is_stale))

    def settle(self, account: Account, row: Row, observed: Observation, position: Array) -> Account:
        return settle(self.rules, self.lot, account, self.market, observed.gap, position)

    def terms(self) -> tuple[Array, AnyArray, Array]:
        seen, instrument = self.market.seen, self.rules.instrument
        weight = self.rules.share(seen.reference * instrument.worth(seen.reference)) / self.shares
        return expected_offers(instrument, seen).cost[..., 0], self._exact_lot() * self.shares, weight

    def decide(self, account: Account, row: Row, choose: Chooser, signal: PyTree) -> tuple[Account, Array, Array]:
        account, due = count_down(self.rules, account, self.trading)
        limits, time = self.rules.limits, self.market.time
        clock = time if limits.daily_loss is None and limits.flat_lead is None else wall_time(time, self.zone)
        sent = decide(self.rules, self._exact_lot(), account, self.market, clock, choose, signal)
        return pick(due, sent, account), due, due & has_decided(self.rules, account, sent)

    def statement(self, account: Account) -> tuple[Account, Array, Risk]:
        return account, self.rules.share(account.profit), account.risk

    def _exact_lot(self) -> Array:
        """XLA would turn a division by a constant into a product, and a whole lot into 0.9999999999999999 of one."""
        return jax.lax.optimization_barrier(np.float64(self.lot))


@dataclass(frozen=True)
class InstrumentStep:
    """`strategy` on the clock of `zone`. Equal steps can share their compiled programs."""

    identity: str
    rules: TradingRules
    guard: Guard
    zone: str | None
    strategy: Strategy = field(compare=False)

    @cached_property
    def fields(self) -> dict[str, float]:
        return fields.defaults(self.strategy.features)

    @cached_property
    def like(self) -> AgentState:
        """The shapes and types of the state."""
        with exact_on_host():
            return jax.eval_shape(self._start)

    @cached_property
    def initial(self) -> Floats:
        with exact_on_host():
            return np.asarray(jax.jit(lambda: pack(self._start()))())

    def step(self, packed: Array, time: Array, vector: Array, position: Array, trading: Array) -> tuple[Array, Answer]:
        """Take in a `vector` of `fields`. A row that is not for `trading` brings no decision."""
        before, (reading, broker) = unpack(self.like, packed), self._read(time, vector, trading)
        turn = advance(self.strategy, self.guard, broker, before, reading.row, position)
        state = turn.state._replace(rows=before.rows + 1, time=time)

        after = pack([part for name, part in state._asdict().items() if name not in _LAST])
        status = self._status(before, reading, turn, after, position)
        accepted = status == Status.ACCEPTED.value
        doubts = (status == Status.ABSURD_STAMP.value) | (status == Status.ABSURD_PRICE.value)
        clock = pick(doubts | (status == Status.LATE.value), turn.doubting_clock, before.clock)
        refused = before._replace(clock=clock, guard=pick(doubts, turn.doubting_guard, before.guard))
        pairs = [(after, packed[: len(after)]), *zip(_last_parts(state), _last_parts(refused), strict=True)]

        found = jax.tree.map(lambda leaf: jnp.where(accepted, leaf, jnp.zeros_like(leaf)), turn.found)
        turn = turn._replace(state=pick(accepted, state, before), decided=turn.decided & accepted, found=found)
        said = answer(self.strategy, broker, turn, status)
        said = said._replace(forecasts=jnp.where(accepted, said.forecasts, np.nan))
        return jnp.concatenate([jnp.where(accepted, *pair) for pair in pairs]), said

    def blank_input(self) -> Floats:
        """What `compiled_step` takes: the state, the two halves of the time, the position and the row."""
        return np.zeros(len(self.initial) + 3 + len(self.fields))

    @cached_property
    def compiled_step(self) -> Callable[[Floats], Array]:
        """One vector in, and the state and the answer out as one, make a call cheapest.

        It is run once now, so that the first row waits no longer than the others.
        """
        size = len(self.initial)

        def flat(vector: Array) -> Array:
            high, low, position = vector[size : size + 3]
            time = high.astype(np.int64) * HALF + low.astype(np.int64)
            state, said = self.step(vector[:size], time, vector[size + 3 :], position, jnp.ones((), bool))
            return jnp.concatenate([state, *(jnp.ravel(part).astype(np.float64) for part in said)])

        compiled = as_one_kernel(flat, self.blank_input())
        with jax.enable_x64(True):
            compiled(self.blank_input())
        return compiled

    @cached_property
    def compiled_watch(self) -> Callable[..., Array]:
        """From the state, the times and vectors of rows of screened history, and how many of those count."""

        def one(packed: Array, time: Array, vector: Array) -> Array:
            (reading, broker), before = self._read(time, vector, jnp.zeros((), bool)), unpack(self.like, packed)
            state = observe(self.strategy, broker, before, reading.row, jnp.full((), np.nan)).state
            account = count_down(self.rules, state.account, broker.trading)[0]
            return pack(state._replace(account=account, rows=before.rows + 1, time=time))

        def watch(packed: Array, times: Array, vectors: Array, count: Array) -> Array:
            return jax.lax.fori_loop(0, count, lambda at, state: one(state, times[at], vectors[at]), packed)

        times = np.zeros(CHUNK, np.int64)
        return as_one_kernel(watch, self.initial, times, np.zeros((CHUNK, len(self.fields))), times[0])

    def _start(self) -> AgentState:
        zero, whole = jnp.zeros(()), jnp.zeros((), jnp.int64)
        quote = fields.read(self.strategy.features, whole, jnp.zeros(len(self.fields))).market.seen
        return start(self.strategy, self.guard, new_account(self.rules, quote))._replace(rows=zero, time=whole)

    def _read(self, time: Array, vector: Array, trading: Array) -> tuple[CheckedRow, InstrumentBroker]:
        features = self.strategy.features
        reading = fields.read(features, time, vector)
        clock = wall_time(time, (features.zone or self.zone) if features.interval else None)
        lot, shares = self.strategy.sizer.lot, reading.row["shares"]
        broker = InstrumentBroker(self.rules, lot, self.zone, reading.market, trading, shares)
        return reading._replace(row=reading.row | {"clock": clock}), broker

    def _status(self, before: AgentState, reading: CheckedRow, turn: Turn, after: Array, position: Array) -> Array:
        """The first fault that the row has."""
        time, seen, guard = reading.market.time, before.clock.time != 0, turn.state.guard
        finite = jnp.isfinite(after).all() & jnp.isfinite(guard.price.variance + guard.inputs.mean.sum())
        far_from_zero = (before.rows > 0) & (before.account.price > ZERO_REACH * before.volatility)
        most = jnp.maximum(MOST_LOTS * self.strategy.sizer.lot, 2 * abs(before.account.units))
        faults = [
            (Status.NOT_FINITE, ~reading.finite),
            (Status.LATE, seen & (time < before.time) & ~turn.stamp.rewinds),
            (Status.REPEATED, seen & (time == before.time) & ~reading.may_repeat),
            (Status.CROSSED, reading.crossed),
            (Status.ZERO_PRICE, reading.zero & far_from_zero),
            (Status.NOT_FINITE, ~finite | jnp.isinf(position) | jnp.isinf(turn.forecast.move[0])),
            (Status.ABSURD_POSITION, (abs(position) > most * reading.row["shares"]) & (self.guard.mode != "off")),
            (Status.ABSURD_STAMP, turn.stamp.ahead),
            (Status.ABSURD_PRICE, turn.found.absurd),
        ]
        status = jnp.asarray(Status.ACCEPTED.value)
        for fault, found in reversed(faults):
            status = jnp.where(found, fault.value, status)
        return status


def _last_parts(state: AgentState) -> list[Array]:
    """In parts of a few leaves, each of which XLA computes in one call instead of a call for each leaf."""
    inputs = state.guard.inputs
    return [pack(part) for part in (state.clock, state.guard.price, inputs[:5], inputs[5:], (state.rows, state.time))]
