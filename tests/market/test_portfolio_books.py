"""A portfolio's ledger against its account, its fills, and the ledger of one instrument."""

from dataclasses import replace
from functools import partial
from operator import itemgetter

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from judged import closes, panel_of, portfolio_of, traded
from markets import bars, cash_of, classic_rules, with_stale_bars

from foxhunt.core.devices import exact_on_host
from foxhunt.data.panel import Spec
from foxhunt.data.series import DAY
from foxhunt.evidence.baselines import one_row_late
from foxhunt.market import portfolio_account
from foxhunt.market.backtest import Backtest, as_given
from foxhunt.market.instrument import stacked
from foxhunt.market.portfolio import PortfolioBacktest
from foxhunt.market.sizing import FixedLots
from foxhunt.market.venue import Venue
from foxhunt.workflows.tables import fill_table

CAPITAL, DAYS = 100_000.0, 90
COSTS = {"fee_bps": 2.0, "slippage_bps": 1.0, "carry_rate": 0.03, "risk": {"max_leverage": 3.0}}
SPECS = [
    Spec(),
    Spec(multiplier=20.0, fee_per_unit=1.5, quantity_step=1.0),
    Spec(multiplier=5.0, rolls_per_year=12.0, slippage_bps=3.0),
    Spec(multiplier=2.0, fee_bps=5.0),
]


def awkward(seed, stale=False):
    """Ragged calendars; then a perpetual, raw contracts, and back-adjusted prices without and with their contracts."""
    rng, series = np.random.default_rng(seed), []
    for number in range(len(SPECS)):
        days, halt = np.arange(rng.choice([0, 25]), rng.choice([65, DAYS])), rng.integers(30, 50)
        days = days[(rng.random(len(days)) > 0.1) & ((days < halt) | (days >= halt + rng.choice([0, 20])))]
        rows = len(days)
        level = 100 + np.cumsum(rng.normal(size=rows))
        contract = np.minimum(np.cumsum(np.append(False, rng.random(rows - 1) < 0.1)), 9).astype(np.int32)
        adjustment = rng.normal(0, 3, 10)[contract]
        named = {"contract": contract, "contracts": tuple("ABCDEFGHIJ")}
        price, more = [
            (level, {"funding": rng.normal(0, 1e-3, rows)}),
            (level + adjustment, named | {"roll_gap": np.diff(adjustment, prepend=adjustment[0])}),
            (level - 102, {"unadjusted": level + adjustment}),
            (level - 102, named | {"unadjusted": level + adjustment}),
        ][number]
        fx = np.where(np.arange(rows) < 5, np.nan, rng.uniform(0.7, 0.9, rows)) if number % 2 else None
        time, spread = days * DAY + rng.choice([0, DAY // 3]), rng.uniform(0, 0.1, rows)
        series.append(bars(price, price + rng.normal(0, 0.5, rows), time, spread=spread, fx=fx, **more))
    panel = panel_of([with_stale_bars(one, rng) for one in series] if stale else series, SPECS)
    return panel, np.repeat(rng.choice([-1, -0.5, 0, 0.5, 1], len(panel)), 3)[: len(panel)]


@partial(jax.jit, static_argnums=0)
def step(rules, instruments, account, time, now, exposure):
    account = portfolio_account.settle(rules, instruments, account, time, now, exposure * np.nan)
    return portfolio_account.decide(rules, instruments, account, time, time, now, as_given, (exposure, exposure > 9))


def moment_by_moment(portfolio, exposure):
    """What each instrument earns into each moment, by the account."""
    pool = portfolio.pool
    columns, profits = portfolio.bars._replace(volatility=np.ones(len(pool))), []
    with exact_on_host():
        account = portfolio_account.new_account(portfolio.rules, len(SPECS))
        for moment, time in enumerate(pool.time):
            row, own = np.full(len(SPECS), -1), np.flatnonzero(pool.moment == moment)
            row[pool.instrument[own]] = own
            now = jax.tree.map(itemgetter(row), columns)._replace(present=row >= 0)
            account = step(portfolio.rules, stacked(portfolio.instruments), account, time, now, exposure[row])
            profits.append(np.asarray(account.profit))
    return np.diff(profits, axis=0, prepend=0)


def assert_brief_is_the_ledger(portfolio, exposure):
    backtest, ledger = traded(portfolio, exposure)
    signal = (exposure * 1.0, np.zeros(len(exposure), bool))
    brief = backtest.brief(as_given, signal)
    np.testing.assert_allclose(brief.net, ledger.net, atol=1e-12)
    np.testing.assert_allclose(brief.units, ledger.units, rtol=1e-9)
    assert brief.trades == ledger.trades


@pytest.mark.parametrize("stale", [False, True])
@settings(max_examples=8)
@given(seed=st.integers(0, 10**6))
def test_the_ledger_is_the_account_moment_by_moment(stale, seed):
    panel, exposure = awkward(seed, stale)
    portfolio = portfolio_of(panel, **COSTS)
    (backtest, ledger), pool = traded(portfolio, exposure), portfolio.pool
    expected = moment_by_moment(portfolio, exposure)
    for number, (leg, places) in enumerate(zip(ledger.legs, backtest.layout.split(backtest.layout.place), strict=True)):
        # Only the ledger knows which row is an instrument's last, and pays there to end flat.
        series, instrument, held = pool.series[number], portfolio.instruments[number], leg.units[-2]
        quoted = series.price[-1] - np.sign(held) * series.bars.spread[-1] / 2
        paid = quoted * (1 - np.sign(held) * instrument.slippage_rate)
        cost = abs(series.price[-1] - paid) + paid * instrument.taker_rate + instrument.taker_per_unit
        rate = 1 if series.fx is None else series.fx[-1]
        expected[places[-1], number] -= abs(held) * cost * instrument.multiplier * rate / CAPITAL
        np.testing.assert_allclose(leg.net, expected[places, number], atol=1e-12)
    assert ledger.trades > 20
    assert (ledger.orders_held_up > 0) == stale
    np.testing.assert_allclose(ledger.net, expected.sum(1), atol=1e-12)
    assert_brief_is_the_ledger(portfolio, exposure)


@settings(max_examples=8)
@given(seed=st.integers(0, 10**6))
def test_the_ledger_is_the_account_for_levered_shares_and_inverse_contracts(seed):
    rng, series = np.random.default_rng(seed), []
    for number in range(4):
        days = np.flatnonzero((rng.random(DAYS) > 0.1) | (np.arange(DAYS) > DAYS - 9))
        rows, locked = len(days), (rng.random(len(days)) < 0.1) & (days < DAYS - 9)
        close = 100 * np.exp(np.cumsum(np.where(locked, rng.choice([-0.05, 0.05], rows), rng.normal(0, 0.01, rows))))
        more = {"fx": rng.uniform(0.7, 0.9, rows), "borrow_rate": rng.choice([np.nan, 0.5], rows)} if number else {}
        opened, volume = np.where(locked, close, close + rng.normal(0, 0.5, rows)), rng.uniform(1e4, 1e5, rows)
        series.append(bars(close, opened, days * DAY, volume, roll_gap=-1.0 * (rng.random(rows) < 0.03), **more))
    panel = panel_of(series, [Spec(kind="inverse", multiplier=10.0), *[Spec()] * 3])
    portfolio = portfolio_of(panel, impact=1, borrow_rate=0.1, financing_rate=0.2, target_volatility=0.5)
    pool = portfolio.pool
    exposure = rng.choice([-1, 0, 1, 1, 1], len(pool))[np.arange(len(pool)) // 3] * (pool.moment < DAYS - 6)
    ledger = traded(portfolio, exposure)[1]
    np.testing.assert_allclose(ledger.net, moment_by_moment(portfolio, exposure).sum(1), atol=1e-12)
    assert min(ledger.impact.sum(), ledger.borrow.sum(), ledger.financing.sum(), ledger.orders_held_up) > 0
    assert_brief_is_the_ledger(portfolio, np.where(exposure == 0, 1, exposure))


@pytest.mark.parametrize("seed", range(4))
def test_each_symbols_books_balance_from_its_fills(seed):
    panel, exposure = awkward(seed)
    panel = replace(panel, series=tuple(replace(series, fx=None) for series in panel.series))
    backtest, ledger = traded(portfolio_of(panel, **COSTS), exposure)
    fills = fill_table(backtest, ledger)
    assert fills.row.is_monotonic_increasing
    np.testing.assert_array_equal(panel.stamps()[fills.row], fills.time)
    for series, leg in zip(panel.series, ledger.legs, strict=True):
        own = fills[fills.symbol == series.source.symbol]
        assert own.time.isin(series.stamps()).all()
        assert own.units.sum() == pytest.approx(0, abs=1e-8)
        assert cash_of(own, own.multiplier.iloc[0]) / CAPITAL == pytest.approx((leg.net + leg.carry).sum(), abs=1e-12)


@pytest.mark.parametrize("stale", [False, True])
def test_a_portfolio_of_one_is_the_single_ledger_of_the_same_units(stale):
    panel, exposure = awkward(1, stale)
    series = replace(panel.series[1], fx=None)
    portfolio = portfolio_of(panel_of([series]), **COSTS)
    _, ledger = traded(portfolio, exposure[: len(series)])
    units, rules = ledger.legs[0].units, portfolio.rules._replace(sizing=None)
    lot = np.abs(units).max()
    single = Backtest(Venue(series, rules), range(len(series)), lot).follow(units / lot)
    assert single.trades == ledger.trades > 10
    for name in ("net", "fees", "spread", "slippage", "carry", "traded"):
        np.testing.assert_allclose(getattr(ledger, name), getattr(single, name), atol=1e-12)


def test_with_closes_only_an_order_fills_at_the_instruments_next_close():
    late = closes([100, 110, 113, 120], [0, 3, 4, 5])
    portfolio = portfolio_of(panel_of([late, *[closes(np.full(6, 50.0))] * 3]))
    backtest, ledger = traded(portfolio, np.append([1, 0, 0, 0], np.zeros(18)))
    fills, units = fill_table(backtest, ledger), ledger.legs[0].units[0]
    assert fills[["row", "price"]].to_numpy().tolist() == [[3, 110], [4, 113]]
    np.testing.assert_allclose(ledger.net, [0, 0, 0, 0, 3 * units / CAPITAL, 0])
    np.testing.assert_allclose(ledger.leverage, [0, 0, 0, 110 * units / CAPITAL, 0, 0], atol=1e-12)


def test_fees_and_leverage_go_by_the_unadjusted_price():
    adjusted = closes([-5, -5, -3, -3], unadjusted=np.array([200.0, 200, 250, 250]))
    portfolio = portfolio_of(panel_of([adjusted] * 4, [Spec(fee_bps=10.0)] * 4))
    leg = traded(portfolio, np.tile([1, 0, 0, 0], 4))[1].legs[0]
    share = leg.units[0] / CAPITAL
    np.testing.assert_allclose(leg.fees / share, [0, 0.2, 0.25, 0])
    np.testing.assert_allclose(leg.leverage / share, [0, 200, 0, 0])
    np.testing.assert_allclose(leg.net / share, [0, -0.2, 2 - 0.25, 0])


def test_an_instrument_is_not_traded_before_it_has_a_rate_and_then_risks_the_same_money():
    foreign = closes(np.full(6, 100.0), fx=np.array([np.nan, np.nan, np.nan, 0.5, 0.5, 0.5]))
    _, ledger = traded(portfolio_of(panel_of([foreign, *[closes(np.full(6, 100.0))] * 3])), 1.0)
    assert np.isfinite(ledger.net).all()
    assert not ledger.legs[0].units[:3].any()
    assert ledger.legs[0].units[3] == pytest.approx(2 * ledger.legs[1].lot[3])


@pytest.mark.parametrize("changed", range(4))
@pytest.mark.parametrize("cut", [False, True])
def test_no_instruments_future_changes_an_earlier_order_or_baseline(changed, cut):
    panel, exposure = awkward(changed)
    panel = replace(panel, series=tuple(replace(one, extra={"carry": np.sin(one.price)}) for one in panel.series))
    series, now = list(panel.series), 55 * DAY
    one, later = series[changed], series[changed].time >= now
    other = replace(one, price=one.price + 30 * later, extra={"carry": one.extra["carry"] + 9 * later})
    series[changed] = one.between(None, now) if cut else other
    wishes = np.split(exposure, np.cumsum([len(one) for one in panel.series])[:-1])

    def decided(panel):
        portfolio = portfolio_of(panel, **COSTS)
        own = np.concatenate([wish[: len(one)] for wish, one in zip(wishes, panel.series, strict=True)])
        legs, pool = traded(portfolio, own)[1].legs, portfolio.pool
        columns = [np.concatenate([getattr(leg, name) for leg in legs]) for name in ("units", "lot", "target")]
        table = np.stack([*columns, *classic_rules(portfolio, "carry").values()], 1)
        early = pool.time[pool.moment] < now
        # An instrument's last row has no order.
        early[pool.starts[changed] + (~later).sum() - 1] = False
        return table[early], table[pool.time[pool.moment] >= now]

    (before, then), (after, otherwise) = decided(panel), decided(replace(panel, series=tuple(series)))
    np.testing.assert_array_equal(before, after)
    assert not np.array_equal(then, otherwise)


def test_one_row_late_an_order_sets_out_when_it_would_have_filled():
    volume = np.array([5, 6, 7, 0, 8, 9, 5, 6.0])
    prices = np.array([100, 101, 103, 103, 106, 110, 115, 121.0])
    portfolio = portfolio_of(panel_of([bars(prices, prices, np.arange(8) * DAY, volume)]))
    backtest = PortfolioBacktest(portfolio, range(8), np.ones(8), FixedLots(1.0))
    ledger = backtest.trade(as_given, (np.array([0, 0, 1, 1, 1, 1, 1, 1.0]), np.zeros(8, bool)))
    assert ledger.net.sum() * CAPITAL == pytest.approx(121 - 106)
    assert one_row_late(backtest, ledger).net.sum() * CAPITAL == pytest.approx(121 - 110)
