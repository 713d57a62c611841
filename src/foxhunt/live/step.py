"""A model as one pure step, `(state, row) -> (state, answer)`. The streaming agent and the ONNX graph are this step."""

from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from foxhunt.core.devices import exact_on_host
from foxhunt.data.series import DAY, MINUTE, Ints, wall_clock
from foxhunt.features.feature_set import WARM_UP, Observation
from foxhunt.forecaster import ensemble
from foxhunt.forecaster.ensemble import Forecast
from foxhunt.live import fields
from foxhunt.live.fields import Market, Status
from foxhunt.live.packing import pack, unpack
from foxhunt.market.account import Account, expire, new_account, pick, send, settle
from foxhunt.market.fills import offers
from foxhunt.market.risk import Moment, Risk, apply_limits, new_risk
from foxhunt.model.inference import Model, trader_forecasts
from foxhunt.trader.committee import QUANTILES, opinion
from foxhunt.trader.inputs import per_volatility, raw_inputs, touch_cost
from foxhunt.trader.policy import between, choose

_ZERO_REACH = 20.0
"""Vendors write 0 for "no price". It counts as a price only within this many volatilities of the last."""
_LAST_DAY = 47_482
"""The year 2100, up to which the changes of the market's clock are known to the step."""


class State(NamedTuple):
    rows: Array
    time: Array
    volatility: Array
    features: dict[str, Array]
    memory: Array
    """The forecasters' recurrent state."""
    account: Account
    risk: Risk
    wait: Array
    """Rows until the next decision."""
    volumes: Array
    """Of the last `decide_every` rows, if a limit needs them."""
    outlook: Array
    """The latest decision's disagreement and quantiles."""


class Answer(NamedTuple):
    status: Any
    decided: Any
    target: Any
    units: Any
    rest: Any
    position: Any
    profit: Any
    stopped: Any
    forecasts: Any
    """(horizons, 4): P(down), P(flat), P(up), and the expected move in price units."""
    disagreement: Any
    quantiles: Any


class LiveStep:
    """`model` on the clock of `zone`. Its steps need `exact_on_host`."""

    def __init__(self, model: Model, zone: str | None) -> None:
        self.model, self.zone = model, zone
        self.fields = fields.defaults(model.features)
        self.forecast_names = [
            f"{name}_{horizon}"
            for horizon in model.forecaster.horizons
            for name in ("p_down", "p_flat", "p_up", "move")
        ]
        self.quantile_names = [f"q{round(100 * level):02}" for level in QUANTILES]
        with exact_on_host():
            self.like = jax.eval_shape(self._start)
            self.initial = np.asarray(jax.jit(lambda: pack(self._start()))())

    def step(self, packed: Array, time: Array, row: Array, position: Array, trading: Array) -> tuple[Array, Answer]:
        """Take in a row of `fields`. `position` is the units held, or NaN to fill orders as the backtest does.

        A row that is not for `trading` brings no decision. The grid of decisions starts at the first that is.
        """
        before = unpack(self.like, packed)
        market = fields.read(self.model.features, time, row)
        state, observed, forecast = self._observe(before, market, position)
        on_grid = (state.wait == 0) & trading
        state = self._count_down(state, trading)
        acted, decided = self._decide(state, market, observed, forecast)
        state, decided = pick(on_grid, acted, state), decided & on_grid

        after = pack(state)
        status = _judge(before, market, jnp.isfinite(after).all() & ~jnp.isinf(position))
        accepted = status == Status.ACCEPTED.value
        shown, decided = pick(accepted, state, before), decided & accepted
        move = forecast.move * observed.volatility * np.sqrt(self.model.forecaster.horizons)
        answer = Answer(
            status=status,
            decided=decided,
            target=shown.account.order.target,
            units=jnp.where(decided, shown.account.order.units, 0.0),
            rest=shown.account.order.rest,
            position=shown.account.units,
            profit=self._result(shown.account),
            stopped=shown.risk.stopped | shown.risk.day_stopped,
            forecasts=jnp.where(accepted, jnp.concatenate([forecast.probabilities, move[:, None]], 1), np.nan),
            disagreement=shown.outlook[0],
            quantiles=shown.outlook[1:],
        )
        return jnp.where(accepted, after, packed), answer

    def watch(self, packed: Array, time: Array, row: Array) -> Array:
        """`step` over a row of clean history. It leaves out the heads and the committee, which only answers need."""
        market = fields.read(self.model.features, time, row)
        state, _, _ = self._observe(unpack(self.like, packed), market, jnp.full((), np.nan))
        return pack(self._count_down(state, jnp.zeros((), bool)))

    def _start(self) -> State:
        model, zero, whole = self.model, jnp.zeros(()), jnp.zeros((), jnp.int64)
        account = new_account(fields.read(model.features, whole, jnp.zeros(len(self.fields))).seen)
        volumes = jnp.zeros(1 if model.rules.volume_share is None else model.rules.decide_every)
        memories = (model.features.start(), ensemble.start(model.ensemble))
        return State(zero, whole, zero, *memories, account, new_risk(), zero, volumes, jnp.zeros(1 + len(QUANTILES)))

    def _observe(self, state: State, market: Market, position: Array) -> tuple[State, Observation, Forecast]:
        model, is_book = self.model, self.model.features.kind == "book"
        features, observed = model.features.step(state.features, market.row)
        x, gap = jnp.asarray(observed.x), jnp.asarray(observed.gap)
        memory, forecast = ensemble.step(model.forecaster, model.ensemble, state.memory, x, gap)
        begun = state.risk.decisions > 0
        state = state._replace(
            rows=state.rows + 1,
            time=market.row["time"],
            volatility=jnp.asarray(observed.volatility),
            features=features,
            memory=memory,
            account=settle(model.rules, model.lot, is_book, state.account, market, gap, position, begun),
            volumes=jnp.append(state.volumes[1:], market.volume),
        )
        return state, observed, forecast

    def _count_down(self, state: State, trading: Array) -> State:
        due = (state.wait == 0) & (trading | (state.risk.decisions > 0))
        wait = jnp.where(due, self.model.rules.decide_every - 1.0, jnp.maximum(state.wait - 1, 0))
        return state._replace(wait=wait, account=pick(due, expire(state.account), state.account))

    def _decide(self, state: State, market: Market, observed: Observation, forecast: Forecast) -> tuple[State, Array]:
        """The state after a row of the grid, and whether an order could be sent: none is while one is under way."""
        model, rules, account = self.model, self.model.rules, state.account
        inverse_volatility = per_volatility(observed.volatility, rules.decide_every, jnp) * (state.rows > WARM_UP)
        seen = offers(rules, market.seen)
        cost = (touch_cost(seen.cost) * inverse_volatility).astype(np.float32)
        raw = raw_inputs(observed.x, trader_forecasts(model.trader, forecast, jnp), cost, jnp)
        view = jax.tree.map(lambda leaf: leaf[0], opinion(model.trader, model.committee, raw[None]))

        # XLA would turn a division by a constant into a product, and a whole lot into 0.9999999999999999 of one.
        lot, free = jax.lax.optimization_barrier(np.float64(model.lot)), ~account.under_way
        target, rest = choose(rules, (view.values, inverse_volatility), seen, account.units, lot)
        result = jnp.where(free, self._result(account), state.risk.result)
        now = Moment(self._clock(state.time), result, state.volumes.sum())
        risk, order = apply_limits(rules, state.risk, now, target, rest & rules.resting, account.units, lot)
        account = pick(free, send(rules, account, market, order), account)

        quantiles = (between(rules.levels, account.order.target)[:, None] * view.quantiles).sum(0)
        outlook = jnp.append(view.disagreement, quantiles) * jnp.where(
            inverse_volatility > 0, 1 / inverse_volatility, 0.0
        )
        return state._replace(account=account, risk=risk, outlook=outlook), free

    def _result(self, account: Account) -> Array:
        return account.profit * self.model.rules.multiplier / self.model.rules.capital

    def _clock(self, time: Array) -> Array:
        rules = self.model.rules
        if self.zone in (None, "UTC") or (rules.daily_loss is None and rules.flat_lead is None):
            return time
        first, moments, jumps = self._clock_changes
        return time + first + jnp.where(time >= moments, jumps, 0.0).sum().astype(np.int64)

    @cached_property
    def _clock_changes(self) -> tuple[int, Ints, np.ndarray]:
        """The clock's offset in 1970, the moments at which it changes, and by how much."""
        days = np.arange(_LAST_DAY) * DAY
        offsets = wall_clock(days, self.zone) - days
        changing = days[np.append(0, np.flatnonzero(np.diff(offsets)))]
        moments = np.unique(changing[:, None] + np.arange(0, DAY + 1, 15 * MINUTE))
        jumps = np.diff(wall_clock(moments, self.zone) - moments, prepend=offsets[0])
        kept = np.append(0, 1 + np.flatnonzero(jumps[1:]))
        return int(offsets[0]), moments[kept], jumps[kept].astype(np.float64)


def _judge(before: State, market: Market, stays_finite: Array) -> Array:
    time, seen = market.row["time"], before.rows > 0
    faults = {
        Status.NOT_FINITE: ~market.finite,
        Status.LATE: seen & (time < before.time),
        Status.REPEATED: seen & (time == before.time) & ~market.may_repeat,
        Status.CROSSED: market.crossed,
        Status.ZERO_PRICE: market.zero & seen & (before.account.price > _ZERO_REACH * before.volatility),
    }
    status = jnp.where(stays_finite, Status.ACCEPTED.value, Status.NOT_FINITE.value)
    for fault, found in reversed(faults.items()):
        status = jnp.where(found, fault.value, status)
    return status
