"""A portfolio's account, one moment at a time: each instrument's own `Account`, under one sizing and one set of stops.

The backtest of a portfolio and its live agent both run these steps as they stand.
"""

from functools import lru_cache, partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, PyTree

from foxhunt.core.arrays import AnyArray, pick, zeros_of
from foxhunt.features.blocks.risk import FACTORS
from foxhunt.features.feature import RiskModel
from foxhunt.features.filters import ratio
from foxhunt.market import account as single
from foxhunt.market import optimiser
from foxhunt.market.account import Account, Chooser, MarketRow
from foxhunt.market.fills import bar_quote, expected_offers
from foxhunt.market.financing import borrowed_share
from foxhunt.market.instrument import Instrument
from foxhunt.market.liquidity import Liquidity
from foxhunt.market.risk import Order, Risk, check_stops, new_risk, usual_volume, within_volume
from foxhunt.market.rules import Sizing, TradingRules
from foxhunt.market.sizing import Holdings, RiskMeter, Sizer, VolatilityTarget, lots, measure


class MomentBars(NamedTuple):
    """A moment's bars, `as_traded`, with a value for each instrument. One that is not `present` is ignored."""

    present: AnyArray
    price: AnyArray
    open: AnyArray
    spread: AnyArray
    volume: AnyArray
    funding: AnyArray
    roll: AnyArray
    roll_gap: AnyArray
    fx: AnyArray
    """The account's currency per unit of the instrument's, or 0 while no rate is known."""
    volatility: AnyArray
    """In price units, or 0 while it is not known."""
    stale: AnyArray
    """Whether the bar shows no new trading."""
    liquidity: Liquidity | None
    shares: AnyArray
    borrow_rate: AnyArray
    member: AnyArray
    risk: RiskModel | None = None
    """Without it nothing is optimised."""


class PortfolioAccount(NamedTuple):
    """All but `meter` and `stops` have a leading axis of instruments."""

    legs: Account
    time: Array
    """Of the latest row."""
    fx: Array
    volatility: Array
    profit: Array
    """As a share of capital. Each row's is converted at that row's rate."""
    lot: Array
    meter: RiskMeter
    stops: Risk
    model: RiskModel
    """As of each instrument's latest row, where the optimiser needs it."""


@lru_cache(maxsize=8)
def new_account(rules: TradingRules, count: int) -> PortfolioAccount:
    def shaped() -> PortfolioAccount:
        zeros, blank = jnp.zeros(count), jnp.zeros(count, jnp.float32)
        legs = jax.vmap(lambda zero: single.new_account(rules, bar_quote(zero, zero, jnp)))(zeros)
        meter = RiskMeter(*[jnp.zeros(())] * len(RiskMeter._fields))
        model = RiskModel(blank, jnp.zeros((count, FACTORS), jnp.float32), blank, blank, blank, blank, blank)
        return PortfolioAccount(legs, jnp.zeros(count, jnp.int64), zeros, zeros, zeros, zeros, meter, new_risk(), model)

    return zeros_of(shaped)


def settle(
    rules: TradingRules,
    instruments: Instrument,
    account: PortfolioAccount,
    time: Array,
    bars: MomentBars,
    position: Array,
    sizer: Sizer = VolatilityTarget(),  # noqa: B008
) -> PortfolioAccount:
    """Mark the instruments that have a row, and book their fills. `position` is as for one instrument."""

    def one(instrument: Instrument, leg: Account, lot: Array, last: Array, bar: MomentBars, position: Array) -> Account:
        own, gap = rules._replace(instrument=instrument), (time - last) * 1e-9
        return pick(bar.present, single.settle(own, lot, leg, _market_row(own, time, bar), gap, position), leg)

    assert rules.sizing is not None
    before, held = account.legs, sizer.weighed(_holdings(rules, instruments, account, time, bars.present, bars.shares))
    if rules.sizing.optimised and bars.risk is not None:
        held = held._replace(exposure=optimiser.neutralised(rules.sizing, held, account.model, held.exposure))
        account = account._replace(model=jax.vmap(pick)(bars.present, bars.risk, account.model))
    legs = jax.vmap(one)(instruments, before, account.lot, account.time, bars, position)
    moved = ratio(bars.present * (bars.price - before.price - bars.roll_gap), account.volatility)
    fx = jnp.where(bars.present, bars.fx, account.fx)
    scale = instruments.multiplier / rules.limits.capital
    currency = instruments.share * before.units * before.price * (fx - account.fx) * (account.fx > 0)
    paid = instruments.share * before.cost * scale * account.fx
    counted = paid * (time - account.time <= rules.sizing.stale)
    borrowed = jnp.maximum(paid, 0) * borrowed_share(counted.sum(), jnp.maximum(counted, 0).sum(), jnp)
    interest = bars.present * borrowed * rules.financing.interest(time, (time - account.time) * 1e-9, jnp)
    return account._replace(
        legs=legs,
        time=jnp.where(bars.present, time, account.time),
        fx=fx,
        volatility=jnp.where(bars.present, bars.volatility, account.volatility),
        profit=account.profit + ((legs.profit - before.profit) * fx + currency) * scale - interest,
        meter=measure(account.meter, held, held.exposure * moved),
    )


def decide(
    rules: TradingRules,
    instruments: Instrument,
    account: PortfolioAccount,
    time: Array,
    clock: Array,
    bars: MomentBars,
    policy: Chooser,
    signal: PyTree,
    sizer: Sizer = VolatilityTarget(),  # noqa: B008
    on_paper: bool = False,
) -> PortfolioAccount:
    """Ask the policy about each instrument that has a row, size the answers together, and send the orders.

    The policy goes from exposure to exposure, with a lot of 1. It never sees a lot move, or a position rounded.
    `on_paper` nothing is ordered and the stops stand still, but the exposures move, and so the sizer's measure of them.
    """
    assert rules.sizing is not None
    legs, levels, rows = account.legs, rules.grid.levels, market_rows(rules, instruments, time, bars)
    stops, forced = check_stops(rules.limits, account.stops, clock, account.profit.sum())
    forced &= not on_paper
    optimised = bars.risk is not None and sizer.is_optimised(rules.sizing)

    def ask(instrument: Instrument, signal: PyTree, row: MarketRow, exposure: Array) -> Array:
        own = rules._replace(instrument=instrument._replace(quantity_step=None))
        seen = expected_offers(instrument, row.seen)
        seen = seen._replace(cost=optimiser.POLICY_COST * seen.cost) if optimised else seen
        return policy(own, signal, seen, exposure, jnp.ones(()))[0]

    free = bars.present & (~legs.under_way | rules.fills.withdraws)
    now = _holdings(rules, instruments, account, time, free, bars.shares)
    wish = jnp.clip(jax.vmap(ask)(instruments, signal, rows, now.exposure), levels[0], levels[-1])
    now = now._replace(exposure=jnp.where(free, jnp.where(now.active & ~forced, wish, 0.0), now.exposure))
    if on_paper:
        return account._replace(legs=legs._replace(order=legs.order._replace(target=now.exposure)))
    volume = usual_volume(legs.risk, bars.volume)

    def tradable(wanted: Array | float) -> Array:
        no_larger = jnp.clip(wanted, jnp.minimum(legs.units, 0), jnp.maximum(legs.units, 0))
        wanted = jnp.where(bars.member, wanted, no_larger)
        return jnp.where(forced, -legs.units, within_volume(rules.limits, wanted - legs.units, volume, now.step))

    if not optimised:
        lot, wanted = sizer.size(rules.sizing, account.meter, sizer.weighed(now))
        order = tradable(wanted)
    else:
        cost = jax.vmap(expected_offers)(instruments, rows.seen).cost[..., 0].mean(-1) * free
        ends = [jnp.where(free, legs.units + tradable(end), now.units) for end in (-jnp.inf, jnp.inf)]
        lot, wanted = _optimised(rules.sizing, sizer, account, sizer.weighed(now), cost, *ends)
        order = wanted - legs.units
    order = jnp.where(abs(order) > 1e-12 * abs(legs.units), order, 0.0)
    sent = jax.vmap(partial(single.send, rules))(legs, rows, Order(now.exposure, order, jnp.zeros_like(bars.present)))
    risk = legs.risk._replace(decisions=legs.risk.decisions + 1, volume=volume)
    sent = jax.vmap(pick)(free, sent, legs)._replace(risk=risk)
    # A stop also withdraws an order that waits for the end of a halt, unless that order shrinks the position.
    lapses = forced & (legs.order.units * legs.units >= 0) & rules.fills.withdraws
    legs = legs._replace(under_way=legs.under_way & ~lapses)
    return account._replace(
        legs=jax.vmap(pick)(bars.present, sent, legs),
        lot=jnp.where(free, lot, account.lot),
        stops=pick(bars.present.any(), stops, account.stops),
    )


def _optimised(
    sizing: Sizing, sizer: Sizer, account: PortfolioAccount, now: Holdings, cost: Array, low: Array, high: Array
) -> tuple[Array, Array]:
    """Each instrument's lot, and the units to hold. A unit's `cost` is in price units."""
    model, point = account.model, ratio(now.risk, account.volatility)
    if isinstance(sizer, VolatilityTarget):
        chosen = now._replace(exposure=optimiser.neutralised(sizing, now, model, now.exposure))
        caps = sizing._replace(max_leverage=None, max_weight=None) if sizing.benchmark else sizing
        lot = lots(caps, account.meter, chosen)
        ideal = chosen.exposure * lot
    else:  # The user's own units are measured against a benchmark, and not added to it.
        sizing, lot = sizing._replace(benchmark=False, buffer=0.0), sizer.lot
        now = now._replace(risk=point * model.volatility, active=now.active & (model.volatility > 0))
        ideal = ratio(optimiser.neutralised(sizing, now, model, now.exposure * lot * now.risk), now.risk)
        cost = 0 * cost
    return lot, optimiser.positions(sizing, now, model, ideal, cost * point, low, high)


def market_rows(rules: TradingRules, instruments: Instrument, time: Array, bars: MomentBars) -> MarketRow:
    return jax.vmap(lambda own, bar: _market_row(rules._replace(instrument=own), time, bar))(instruments, bars)


def _market_row(rules: TradingRules, time: Array, bar: MomentBars) -> MarketRow:
    """No order rests in a portfolio, so how far the bar reached does not matter."""
    assert bar.liquidity is not None
    on_bar = partial(rules.on_bar, bar=bar.liquidity, shares=bar.shares, fx=bar.fx, xp=jnp)
    seen = on_bar(bar_quote(bar.price, bar.spread, jnp), opening=False)
    opening = on_bar(bar_quote(bar.open, bar.spread, jnp), opening=True)
    marks = {"roll": bar.roll, "roll_gap": bar.roll_gap, "stale": bar.stale, "borrow_rate": bar.borrow_rate}
    return MarketRow(time, seen, opening, jnp.full(2, jnp.inf), bar.volume, bar.funding, **marks)


def _holdings(
    rules: TradingRules, instruments: Instrument, account: PortfolioAccount, time: Array, present: Array, shares: Array
) -> Holdings:
    assert rules.sizing is not None
    legs, money = account.legs, account.fx / rules.limits.capital
    scale = instruments.multiplier * instruments.worth(legs.price) * money
    risk, value = account.volatility * scale, abs(legs.price) * scale
    active = (risk > 0) & (time - account.time <= rules.sizing.stale)
    coming = legs.units + (legs.under_way & ~present) * legs.order.units
    units = jnp.where(abs(coming) > abs(legs.units), coming, legs.units)
    step, margin = jnp.asarray(instruments.quantity_step) / shares, instruments.unit_margin(legs.price) * money
    return Holdings(active, present, legs.order.target, units, risk, value, step, margin)
