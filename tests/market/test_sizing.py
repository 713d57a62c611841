"""How a portfolio turns exposures into units: equal risk, the target, the buffer, the caps and the stops."""

import numpy as np
import pytest
from judged import closes, panel_of, portfolio_of, slow, traded, walks

from foxhunt.data.panel import Spec
from foxhunt.data.series import HOUR, Bars, Series, Source

DAYS, CAPITAL = 1500, 100_000.0


def units_of(ledger):
    """(instruments, rows), without the last row, at which all are closed."""
    return np.array([leg.units[:-1] for leg in ledger.legs])


def noise(count, days=DAYS, correlation=0.0):
    rng = np.random.default_rng(count)
    return np.sqrt(correlation) * rng.normal(size=days) + np.sqrt(1 - correlation) * rng.normal(size=(count, days))


def signals(count, memory, days=DAYS):
    rng = np.random.default_rng(memory)
    return np.array([slow(rng, days, memory) for _ in range(count)])


def yearly(ledger, moments, per_year):
    """From sums over runs of `moments`, of which a year has `per_year`."""
    return np.add.reduceat(ledger.net, np.arange(0, len(ledger.net), moments)).std() * np.sqrt(per_year)


POLICIES = {
    "passive": lambda count: np.ones((count, DAYS)),
    "fast": lambda count: np.sign(signals(count, 2)),
    "slow": lambda count: np.clip(signals(count, 100) / 2, -1, 1),
    "faint": lambda count: 0.03 * np.sign(signals(count, 30)),
    "neutral": lambda count: np.sign(signals(count, 30) - np.median(signals(count, 30), 0)),
    "sparse": lambda count: 1.0 * (signals(count, 30) == signals(count, 30).max(0)),
    "timing": lambda count: np.tile(np.sign(signals(1, 10)), (count, 1)),
}


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize(("count", "correlation"), [(2, 0.0), (4, 0.9), (50, 0.3)])
def test_realised_volatility_is_near_its_target(policy, count, correlation):
    _, ledger = traded(portfolio_of(walks(noise(count, DAYS, correlation))), POLICIES[policy](count))
    assert yearly(ledger, 1, 365) == pytest.approx(0.15, rel=0.15)


def test_twins_that_close_at_different_hours_meet_the_target():
    level = np.cumsum(noise(1, 4 * DAYS + 4)[0]) / 2
    moves = np.diff(level.reshape(-1, 4).T)
    _, ledger = traded(portfolio_of(walks(moves, [0, 6, 12, 18])), 1.0)
    assert yearly(ledger, 4 * 5, 365 / 5) == pytest.approx(0.15, rel=0.2)


def test_hourly_bars_with_nights_meet_the_target():
    time = (np.arange(DAYS) // 6 * 24 + np.arange(DAYS) % 6) * HOUR
    prices = 1000 + np.cumsum(noise(4, DAYS, 0.3), 1)
    panel = panel_of([Series(time, own, Source("test", DAYS), bars=Bars(own, own, own)) for own in prices])
    _, ledger = traded(portfolio_of(panel, rows_per_year=6 * 365.0), POLICIES["slow"](4))
    assert yearly(ledger, 1, 6 * 365) == pytest.approx(0.15, rel=0.15)


def test_the_first_lots_share_the_target_equally():
    specs = [Spec(multiplier=size) for size in (1.0, 10.0, 1.0, 50.0)]
    panel, volatility = panel_of([closes([100.0] * 3)] * 4, specs), np.array([1, 1, 4, 0.5])
    _, ledger = traded(portfolio_of(panel), 1.0, np.repeat(volatility, 3))
    # Four positions, at the assumed correlation of 0.2, have 4 + 12 x 0.2 times the variance of one.
    risk = 0.15 * CAPITAL / np.sqrt(365 * 6.4)
    np.testing.assert_allclose(units_of(ledger)[:, 0] * volatility * [1, 10, 1, 50], risk)


def test_a_position_moves_only_when_it_leaves_the_buffer():
    exposure = POLICIES["slow"](4)
    exposure[0] = 1
    _, ledger = traded(portfolio_of(walks(noise(4))), exposure)
    for leg, wishes in zip(ledger.legs, exposure, strict=True):
        held, expected = 0.0, []
        for wish, lot in zip(wishes[:-1], leg.lot, strict=False):
            if abs(wish * lot - held) > 0.1 * lot or wish * held < 0:
                held = wish * lot
            expected.append(held)
        np.testing.assert_allclose(leg.units[:-1], expected)
        assert 5 < leg.trades < DAYS / 2


def test_caps_hold_at_the_prices_of_the_decision_and_one_move_beyond_them_at_the_fill():
    panel = walks(5 * noise(4, 400))
    risk = {"max_leverage": 1.0, "max_weight": 0.4}
    _, ledger = traded(portfolio_of(panel, risk), np.clip(signals(4, 10, 400), -1, 1), 1.0)
    prices = np.array([series.price for series in panel.series])
    weights = np.abs(units_of(ledger)) * prices[:, :-1] / CAPITAL
    assert 0.35 < weights.max() <= 0.4
    assert 0.9 < weights.sum(0).max() <= 1
    assert ledger.leverage.max() <= (prices[:, 1:] / prices[:, :-1]).max()


def test_a_sale_that_waits_for_a_shut_market_makes_no_room_under_the_cap():
    shut, rows = closes([100.0] * 5, [0, 1, 2, 8, 9]), closes([100.0] * 10)
    exposure = np.concatenate([[1, 1, 0, 0, 0], *[np.arange(10) >= 3] * 3])
    portfolio = portfolio_of(panel_of([shut, *[rows] * 3]), {"max_leverage": 1.0, "max_weight": 0.4})
    _, ledger = traded(portfolio, exposure, 0.01)
    assert 0.8 < ledger.leverage.max() <= 1


def test_long_only_in_whole_contracts_within_the_volume():
    rows = [closes(1000 + np.cumsum(own), volume=np.full(300, 250.0)) for own in noise(4, 300)]
    portfolio = portfolio_of(panel_of(rows), {"volume_share": 0.1}, long_only=True, quantity_step=10)
    units = units_of(traded(portfolio, np.sign(signals(4, 30, 300)))[1])
    assert units.min() == 0
    assert units.max() > 100
    assert not (units % 10).any()
    assert np.abs(np.diff(units, prepend=0)).max() == 20


@pytest.mark.parametrize(("loss", "back"), [(10, True), (60, False)])
def test_one_instruments_loss_stops_them_all_for_a_day_or_for_good(loss, back):
    moves = np.zeros((4, 12))
    moves[0, 4] = -loss
    # The last position is smaller than the buffer by the time that the stop comes.
    exposure = np.ones((4, 12))
    exposure[3] = 0.11
    volatility = np.ones((4, 12))
    volatility[3, 2:] = 0.5
    portfolio = portfolio_of(walks(moves), {"daily_loss": 0.02, "max_drawdown": 0.15})
    ledger = traded(portfolio, exposure, volatility)[1]
    units = units_of(ledger)
    assert 0 < units[3, 3] < 0.1 * ledger.legs[3].lot[3]
    assert units[:, 3].all()
    assert not units[:, 4].any()
    assert units[:, 5:].all() if back else not units[:, 5:].any()


def test_losses_that_are_small_apart_trip_the_stop_together_and_not_when_they_cancel():
    def stopped(moves):
        panel = walks(np.outer(moves, np.arange(8) == 4))
        return not units_of(traded(portfolio_of(panel, {"daily_loss": 0.02, "max_drawdown": 0.15}), 1.0)[1])[:, 4].any()

    assert stopped([-3, -3, -3, -3])
    assert not stopped([-3, 0, 0, 0])
    assert not stopped([-20, 20, 0, 0])


def test_a_halted_instrument_gives_up_its_share_keeps_its_position_and_bears_the_gap():
    moves, days = noise(4, 300), np.r_[:200, 260:300]
    moves[0, 230] = -100
    series = [closes((1000 + np.cumsum(moves[0]))[days], days), *walks(moves).series[1:]]
    _, ledger = traded(portfolio_of(panel_of(series)), 1.0)
    halted, other = ledger.legs[:2]
    assert other.lot[214] / other.lot[213] == pytest.approx(4 / 3, rel=0.03)
    assert other.lot[260] / other.lot[259] == pytest.approx(3 / 4, rel=0.03)
    assert halted.net[200] == pytest.approx(halted.units[198] * moves[0, 200:261].sum() / CAPITAL)


def test_a_price_with_no_volatility_is_not_traded_and_takes_no_share():
    moves = noise(4) * np.array([[0], [1], [1], [1]])
    _, ledger = traded(portfolio_of(walks(moves)), 1.0, np.repeat([0, 1, 1, 1], DAYS))
    assert ledger.legs[0].trades == 0
    assert yearly(ledger, 1, 365) == pytest.approx(0.15, rel=0.1)
