"""Any strategy as one pure step: the guard, the features, the forecast, the policy, and then the account.

Its arrays are of one instrument, or have a leading axis of instruments, and the row then says which are `present`.
The two differ only in their `Broker`, and in what they do about a bad row. All of it needs `exact_on_host`.
"""

from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree

from foxhunt.core.arrays import AnyArray, pick
from foxhunt.data import stale
from foxhunt.data.roles import BOOK_FIELDS
from foxhunt.features.feature import BlockState, Observation, Row
from foxhunt.features.feature_set import WARM_UP
from foxhunt.forecaster.ensemble import Forecast
from foxhunt.live.guard import Guard, GuardedRow, GuardFinding, GuardState
from foxhunt.live.guard.rows import ClockState, Stamp, new_clock
from foxhunt.market import liquidity
from foxhunt.market.account import Account, Chooser
from foxhunt.market.fill_models import AfterLatency
from foxhunt.market.liquidity import Liquidity, LiquidityState
from foxhunt.market.risk import Risk
from foxhunt.strategy.forecasts import Networks
from foxhunt.strategy.stages import Situation, View, expected_move, where_present
from foxhunt.strategy.strategy import Strategy
from foxhunt.trader.committee import QUANTILES


class AgentState(NamedTuple):
    volatility: Array
    features: BlockState
    memory: PyTree
    """The forecaster's."""
    policy: PyTree
    account: PyTree
    outlook: Array
    """The latest decision's disagreement and quantiles, if the policy is a committee."""
    staleness: stale.StaleState
    liquidity: LiquidityState
    clock: ClockState
    guard: GuardState
    rows: AnyArray = None
    """Only one instrument's step keeps this count, and the `time` of its last row."""
    time: AnyArray = None


class Answer(NamedTuple):
    """For one instrument, or for each with a leading axis. `Decision` says what the fields mean."""

    status: AnyArray
    decided: AnyArray
    target: AnyArray
    units: AnyArray
    rest: AnyArray
    position: AnyArray
    profit: AnyArray
    stopped: AnyArray
    keep: AnyArray
    forecasts: AnyArray
    """By horizon, in the order of `forecast_names`."""
    disagreement: AnyArray
    quantiles: AnyArray
    suspended: AnyArray
    gap: AnyArray
    faults: AnyArray


class Broker(Protocol):
    """The account, as one row or one moment meets it."""

    @property
    def shares(self) -> AnyArray:
        """The real shares that a unit is."""

    def guarded(self, row: Row) -> GuardedRow: ...

    def under(self, row: Row, observed: Observation, is_stale: AnyArray, bar: Liquidity | None) -> "Broker":
        """With what the step has found out about the row. The methods below need that."""

    def rewound(self, account: PyTree, last: Array) -> PyTree:
        """As if the row before had come at the time `last`."""

    def settle(self, account: PyTree, row: Row, observed: Observation, position: Array) -> PyTree:
        """Book the fills. `position` is the units held, or NaN to fill orders as the backtest does."""

    def terms(self) -> tuple[Array, AnyArray, Array]:
        """The `cost`, `lot` and `unit_weight` of a `Situation`."""

    def decide(self, account: PyTree, row: Row, choose: Chooser, signal: PyTree) -> tuple[PyTree, Array, Array]:
        """The account after any orders, whether a decision was due, and whether one was made."""

    def statement(self, account: PyTree) -> tuple[Account, Array, Risk]:
        """Each instrument's account, and the profit and the stops of the whole."""


class Seen(NamedTuple):
    """A row, once it is taken in."""

    state: AgentState
    observed: Observation
    forecast: Forecast
    broker: Broker


class Turn(NamedTuple):
    """What came of a row, if it is accepted."""

    state: AgentState
    observed: Observation
    forecast: Forecast
    decided: Array
    stamp: Stamp
    found: GuardFinding
    doubting_clock: ClockState
    """This and the next take their places in the old state if the row is refused for its stamp or its price."""
    doubting_guard: GuardState


def start(strategy: Strategy, guard: Guard, account: PyTree, *instruments: int) -> AgentState:
    zeros = jnp.zeros(instruments)
    return AgentState(
        volatility=zeros,
        features=strategy.features.start(*instruments),
        memory=strategy.forecaster.start(*instruments),
        policy=strategy.policy.start(*instruments),
        account=account,
        outlook=jnp.zeros((*instruments, 1 + len(QUANTILES))),
        staleness=stale.new_memory(zeros),
        liquidity=liquidity.new_memory(zeros),
        clock=new_clock(),
        guard=jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, instruments + leaf.shape), guard.start()),
    )


def advance(strategy: Strategy, guard: Guard, broker: Broker, state: AgentState, row: Row, position: Array) -> Turn:
    """Take in a row as the features do, and decide."""
    time, grid = row["time"], strategy.rules.grid
    clock, doubting_clock, stamp = guard.check_stamp(state.clock, time)
    last, features = time - guard.interval, state.features
    rewound = (features | {"time": jnp.minimum(features["time"], last)}, broker.rewound(state.account, last))
    features, account = pick(stamp.rewinds, rewound, (features, state.account))

    if "present" in row:  # An instrument whose price is absurd has no row at this moment. The others go on.
        watched, doubting, found = jax.vmap(guard.check, (0, None, 0))(state.guard, time, broker.guarded(row))
        watched = where_present(row, jax.vmap(pick)(found.absurd, doubting, watched), state.guard)
        row = row | {"present": row["present"] & ~found.absurd}
    else:
        watched, doubting, found = guard.check(state.guard, time, broker.guarded(row))
    state = state._replace(features=features, account=account, clock=clock, guard=watched)
    seen = observe(strategy, broker, state, row | {"extra": found.extra}, position / broker.shares)
    state, observed, forecast, broker = seen
    memory, view = consult(strategy, seen, found.suspended)
    account, due, decided = broker.decide(state.account, row, strategy.policy.choose, view.signal)
    target = broker.statement(account)[0].order.target
    outlook = state.outlook if view.opinion is None else view.outlook(grid.levels, target, jnp)
    memory, outlook = (jax.vmap(pick) if due.ndim else pick)(due, (memory, outlook), (state.policy, state.outlook))
    state = state._replace(policy=memory, account=account, outlook=outlook)
    return Turn(state, observed, forecast, decided, stamp, found, doubting_clock, doubting)


def consult(strategy: Strategy, seen: Seen, suspended: Array) -> tuple[PyTree, View]:
    """The policy's memory and view."""
    (state, observed, forecast, broker), every = seen, strategy.rules.grid.decide_every
    ready = state.features["count"] > WARM_UP
    now = Situation(
        forecast, observed.x, observed.volatility, ready, suspended, *broker.terms(), every, observed.signals
    )
    return strategy.policy.step(state.policy, now)


def observe(strategy: Strategy, broker: Broker, state: AgentState, row: Row, position: Array) -> Seen:
    """The part of `advance` that also runs over history, which has been screened and brings no decision."""
    features, observed = strategy.features.step(state.features, row)
    columns = {f"user:{name}": row["extra"][..., place] for place, name in enumerate(strategy.features.extra)}
    memory, forecast = strategy.forecaster.step(state.memory, row | columns, observed)
    if isinstance(fills := strategy.rules.fills, AfterLatency):
        top = [*(row[name][0] for name in BOOK_FIELDS), row["trade_size"]]
        staleness, is_stale = stale.book_step(state.staleness, top, row["time"] - state.time, fills.pause, jnp)
        liquid, found = state.liquidity, None
    else:
        bar = stale.Bar(*(row[name] for name in stale.Bar._fields))
        staleness, is_stale = stale.step(state.staleness, bar, row["roll_gap"], jnp)
        ranged = state.staleness.ranged > 0
        liquid, found = liquidity.step(state.liquidity, bar, row["roll_gap"], row["time"], ranged, jnp)
    own = {"volatility": observed.volatility, "staleness": staleness, "liquidity": liquid}
    own = where_present(row, own, {name: getattr(state, name) for name in own})
    broker = broker.under(row, observed, is_stale, found)
    account = broker.settle(state.account, row, observed, position)
    return Seen(state._replace(features=features, memory=memory, account=account, **own), observed, forecast, broker)


def answer(strategy: Strategy, broker: Broker, turn: Turn, status: Array) -> Answer:
    legs, profit, stops = broker.statement(turn.state.account)
    horizons, forecast = np.array(strategy.forecaster.horizons, float), turn.forecast
    volatility, outlook = turn.observed.volatility / broker.shares, turn.state.outlook / broker.shares[..., None]
    moves = expected_move(forecast.move[..., : len(horizons)], volatility[..., None], horizons)[..., None]
    return Answer(
        status=status,
        decided=turn.decided,
        target=legs.order.target,
        units=jnp.where(turn.decided, legs.order.units * broker.shares, 0.0),
        rest=legs.order.rest,
        position=legs.units * broker.shares,
        profit=jnp.broadcast_to(profit, status.shape),
        stopped=jnp.broadcast_to(stops.stopped | stops.day_stopped, status.shape),
        keep=turn.decided & (legs.place is not None and legs.place.keep),
        forecasts=moves if forecast.probabilities is None else jnp.concatenate([forecast.probabilities, moves], -1),
        disagreement=outlook[..., 0],
        quantiles=outlook[..., 1:],
        suspended=turn.found.suspended,
        gap=turn.found.gap,
        faults=turn.found.faults,
    )


def forecast_names(strategy: Strategy) -> list[str]:
    kinds = ("p_down", "p_flat", "p_up", "move") if isinstance(strategy.forecaster, Networks) else ("move",)
    return [f"{kind}_{horizon}" for horizon in strategy.forecaster.horizons for kind in kinds]


def guarded_bar(row: Row) -> GuardedRow:
    extremes = jnp.stack([row["low"] - row["spread"] / 2, row["high"] + row["spread"] / 2], -1)
    return GuardedRow(row["price"], extremes, row["roll_gap"], row["volume"], row["extra"])
