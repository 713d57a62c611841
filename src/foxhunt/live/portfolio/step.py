"""The step of a portfolio, which takes in a moment: a row of any number of its instruments.

Each instrument has a slot. A slot that has never had a row is all zeros and has no part in the others' results, so
spare ones let the universe grow without another compilation.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree

from foxhunt.core.arrays import AnyArray, pick, zeros_of
from foxhunt.data.pool import join
from foxhunt.data.series import Floats, Series
from foxhunt.features.feature import Observation, Row
from foxhunt.features.feature_set import Features
from foxhunt.live.compiling import quickly_compiled
from foxhunt.live.fields import Status
from foxhunt.live.guard import Guard, GuardedRow
from foxhunt.live.guard.rows import ClockState, Stamp
from foxhunt.live.step import AgentState, Answer, advance, answer, consult, guarded_bar, observe, start
from foxhunt.market.account import Account, Chooser, has_decided
from foxhunt.market.fills import expected_offers
from foxhunt.market.instrument import Instrument
from foxhunt.market.liquidity import Liquidity
from foxhunt.market.portfolio_account import MomentBars, PortfolioAccount, decide, market_rows, new_account, settle
from foxhunt.market.risk import Risk
from foxhunt.market.rules import TradingRules
from foxhunt.market.sizing import Sizer
from foxhunt.strategy.stages import where_present
from foxhunt.strategy.strategy import Strategy

_SPARE = 1.25
_SLOTS_AT_ONCE = 16
_MOST_RISK, _MOST_VALUE = 1.0, 1000.0
"""As multiples of capital: an absurd position's usual move over one row, or else its value."""


class MomentRows(NamedTuple):
    """Rows `as_traded`, as the features and as the account take them."""

    columns: dict[str, AnyArray]
    bars: MomentBars

    @classmethod
    def of(cls, features: Features, series: Series, roll: np.ndarray, fx: Floats) -> "MomentRows":
        assert series.bars is not None
        given = (series.bars.spread, series.bars.volume, series.funding, series.roll_gap)
        spread, volume, funding, gap = (np.zeros(len(series)) if column is None else column for column in given)
        present, absent = np.ones(len(series), bool), {"shares": 1.0, "borrow_rate": np.nan, "member": True}
        more: dict[str, AnyArray] = {
            name: np.full(len(series), value) if (own := getattr(series, name)) is None else own
            for name, value in absent.items()
        }
        bars = MomentBars(
            present, series.price, series.bars.open, spread, volume, funding, roll, gap, fx, None, None, None, **more
        )
        return cls(features.columns(series), bars)

    @classmethod
    def joined(cls, each: Sequence["MomentRows"]) -> "MomentRows":
        return jax.tree.map(lambda *columns: join(columns), *each)

    def in_slots(self, grid: np.ndarray) -> "MomentRows":
        """`grid` has the number of each slot's row, or -1 where it has none."""
        columns, bars = jax.tree.map(lambda column: column[grid], self)
        return MomentRows(columns, bars._replace(present=grid >= 0))


class Slots(NamedTuple):
    """What holds for each instrument from one moment to the next."""

    instruments: Instrument
    labels: dict[str, AnyArray]
    sizer: Sizer


class Checks(NamedTuple):
    """Of a whole moment."""

    finite: Array
    """Whether the new state is. If not, it must be dropped."""
    stamp: Stamp
    doubting: ClockState
    """What takes the old clock's place if the stamp is refused."""


def slots_for(instruments: int) -> int:
    """
    >>> [slots_for(count) for count in (8, 17, 75)]
    [16, 32, 96]
    """
    return int(np.ceil(_SPARE * instruments / _SLOTS_AT_ONCE)) * _SLOTS_AT_ONCE


@dataclass(frozen=True)
class PortfolioBroker:
    """An account for each instrument, under one sizer and one set of stops."""

    rules: TradingRules
    slots: Slots
    bars: MomentBars
    clock: AnyArray
    """The moment on the market's clock."""

    @property
    def shares(self) -> AnyArray:
        return self.bars.shares

    def guarded(self, row: Row) -> GuardedRow:
        return guarded_bar(row)

    def under(self, row: Row, observed: Observation, is_stale: AnyArray, bar: Liquidity | None) -> "PortfolioBroker":
        found = {"volatility": self.slots.sizer.volatility(observed.volatility), "stale": is_stale, "liquidity": bar}
        return replace(self, bars=self.bars._replace(present=row["present"], risk=observed.risk, **found))

    def rewound(self, account: PortfolioAccount, last: Array) -> PortfolioAccount:
        return account._replace(time=jnp.minimum(account.time, last))

    def settle(self, account: PortfolioAccount, row: Row, observed: Observation, position: Array) -> PortfolioAccount:
        return settle(self.rules, self.slots.instruments, account, row["time"], self.bars, position, self.slots.sizer)

    def terms(self) -> tuple[Array, AnyArray, Array]:
        bars, instruments = self.bars, self.slots.instruments
        cost = jax.vmap(expected_offers)(instruments, market_rows(self.rules, instruments, self.clock, bars).seen).cost
        capital = self.rules.limits.capital
        value = bars.price * instruments.worth(bars.price) * instruments.multiplier / capital * bars.fx
        return cost[..., 0], self.slots.sizer.lot * bars.shares, value / bars.shares

    def decide(
        self, account: PortfolioAccount, row: Row, choose: Chooser, signal: PyTree, on_paper: bool = False
    ) -> tuple[PortfolioAccount, Array, Array]:
        due, (instruments, _, sizer) = row["present"], self.slots
        sent = decide(
            self.rules, instruments, account, row["time"], self.clock, self.bars, choose, signal, sizer, on_paper
        )
        return sent, due, due & has_decided(self.rules, account.legs, sent.legs)

    def statement(self, account: PortfolioAccount) -> tuple[Account, Array, Risk]:
        return account.legs, account.profit.sum(), account.stops


@dataclass(frozen=True)
class PortfolioStep:
    """Its calls need `exact_on_host`. They are compiled once for each `identity`, rules, guard and number of slots."""

    identity: str
    rules: TradingRules
    guard: Guard
    strategy: Strategy = field(compare=False)

    def start(self, slots: int) -> AgentState:
        return zeros_of(lambda: start(self.strategy, self.guard, new_account(self.rules, slots), slots))

    def grown(self, state: AgentState, slots: int) -> AgentState:
        def pad(leaf: AnyArray, larger: np.ndarray) -> np.ndarray:
            larger[tuple(map(slice, leaf.shape))] = leaf
            return larger

        return jax.tree.map(pad, state, self.start(slots))

    def with_slots_of(self, state: AgentState, other: AgentState, places: Sequence[int]) -> AgentState:
        """`state`, with what `other` holds for the instruments at these `places`."""
        taken = np.isin(np.arange(len(state.volatility)), places)

        def take(own: np.ndarray, theirs: np.ndarray, larger: np.ndarray) -> np.ndarray:
            chosen = np.zeros(np.shape(own), bool)
            for axis in np.flatnonzero(np.greater(larger.shape, chosen.shape)):
                np.moveaxis(chosen, axis, 0)[taken] = True
            return np.where(chosen, theirs, own)

        return jax.tree.map(take, state, other, self.start(len(taken) + 1))

    @quickly_compiled
    def step(
        self, state: AgentState, slots: Slots, time: AnyArray, clock: AnyArray, rows: MomentRows, position: AnyArray
    ) -> tuple[AgentState, Answer, Checks]:
        """Take in a moment and decide. A bar whose price is absurd is left out, and any other fault spoils them all."""
        broker = PortfolioBroker(self.rules, slots, rows.bars, clock)
        turn = advance(self.strategy, self.guard, broker, state, _row(slots, time, rows), position)
        faults = {
            Status.ABSURD_POSITION: self._absurd(state, slots.instruments, rows.bars, position),
            Status.NOT_FINITE: jnp.isinf(turn.forecast.move[:, 0]),
            Status.ABSURD_PRICE: turn.found.absurd,
        }
        status = jnp.select(list(faults.values()), [fault.value for fault in faults], Status.ACCEPTED.value)
        said = answer(self.strategy, broker, turn, status)
        checks = Checks(_is_finite(turn.state), turn.stamp, turn.doubting_clock)
        return turn.state, said._replace(forecasts=said.forecasts.reshape(len(status), -1)), checks

    @quickly_compiled
    def watch(
        self, state: AgentState, slots: Slots, times: AnyArray, rows: MomentRows, count: AnyArray
    ) -> tuple[AgentState, Array]:
        """Take in the first `count` of these screened moments with no orders. Say whether the state stays finite."""
        strategy, since = self.strategy, self.strategy.origin.on_paper_from

        def moment(at: Array, before: AgentState) -> AgentState:
            now = jax.tree.map(lambda leaf: leaf[at], rows)
            broker, row = PortfolioBroker(self.rules, slots, now.bars, times[at]), _row(slots, times[at], now)
            seen = observe(strategy, broker, before, row, jnp.full_like(now.bars.price, np.nan))

            def on_paper() -> AgentState:
                memory, view = consult(strategy, seen, jnp.zeros_like(row["present"]))
                decide = cast(PortfolioBroker, seen.broker).decide
                account, _, _ = decide(seen.state.account, row, strategy.policy.choose, view.signal, on_paper=True)
                return seen.state._replace(account=account, policy=where_present(row, memory, before.policy))

            def watching() -> AgentState:
                """As in the backtest, the account opens with the first decision."""
                opened = before.account.stops.decisions > 0
                return seen.state._replace(account=pick(opened, seen.state.account, before.account))

            return watching() if since is None else jax.lax.cond(times[at] >= since, on_paper, watching)

        state = jax.lax.fori_loop(0, count, moment, state)
        return state, _is_finite(state)

    def _absurd(self, state: AgentState, instruments: Instrument, bars: MomentBars, position: AnyArray) -> Array:
        legs, capital = state.account.legs, self.rules.limits.capital
        size = abs(position) / bars.shares * instruments.multiplier * instruments.worth(bars.price) * bars.fx / capital
        price = jnp.where(legs.price != 0, legs.price, bars.price)
        large = (size * state.volatility * (legs.price != 0) > _MOST_RISK) | (size * abs(price) > _MOST_VALUE)
        return large & (abs(position) > 2 * abs(legs.units) * bars.shares) & (self.guard.mode != "off")


def _row(slots: Slots, time: AnyArray, rows: MomentRows) -> Row:
    return {"time": time, "present": rows.bars.present, **rows.columns, **slots.labels}


def _is_finite(state: AgentState) -> Array:
    return jnp.stack([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(state)]).all()
