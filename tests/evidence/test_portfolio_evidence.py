"""One verdict on many instruments, and where their profit came from."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from judged import closes, judged_portfolio, panel_of, portfolio_of, slow, walks
from markets import bars, classic_rules

from foxhunt.data.panel import Spec
from foxhunt.data.series import DAY
from foxhunt.data.synthetic.panel import PanelMarket
from foxhunt.evidence.study.same_market import Sketch
from foxhunt.evidence.survivorship import only_survivors

DAYS = 800


def noise(count, seed=0):
    return np.random.default_rng(seed).normal(size=(count, DAYS))


@pytest.mark.parametrize("hours", [np.zeros(20, int), np.arange(20)], ids=["together", "staggered"])
def test_twenty_twins_are_no_more_proof_than_one(hours):
    signal = slow(np.random.default_rng(1), 400, 5)
    moves, exposure = noise(1)[0, :400] + 0.3 * np.roll(signal, 2), np.sign(signal)
    one = judged_portfolio(walks([moves]), exposure).summary
    twins = judged_portfolio(walks([moves] * 20, hours), np.tile(exposure, 20)).summary
    assert one["t_statistic"] > 2
    for name in ("t_statistic", "sharpe"):
        assert twins[name] == pytest.approx(one[name], rel=0.25)
    assert 0.5 < twins["independent_bets"] / one["independent_bets"] < 1.1
    assert twins["portfolio"]["volatility"] == pytest.approx(0.15, rel=0.25)


def test_holding_a_rising_universe_is_no_edge():
    summary = judged_portfolio(walks(noise(20) + 0.1), 1.0).summary
    assert summary["t_statistic"] > 8
    assert summary["verdict"] == "no edge"
    assert summary["drift_return"] == pytest.approx(summary["net_return"], rel=0.02)
    assert summary["baselines"]["buy_and_hold"]["net_return"] == pytest.approx(summary["net_return"], rel=1e-12)
    assert "constant" in summary["warning_kinds"]


def test_choosing_well_what_to_hold_is_an_edge():
    rises = np.arange(20)[:, None] % 4 > 0
    panel = walks(noise(20) + np.where(rises, 0.1, -0.1))
    summary = judged_portfolio(panel, np.repeat(np.where(rises, 1, -1), DAYS)).summary
    assert summary["verdict"] == "edge"
    assert summary["drift_return"] == pytest.approx(summary["net_return"] / 4, rel=0.2)


def test_instruments_that_are_never_held_change_nothing():
    rising, coins = noise(10) + 0.1, np.repeat(noise(10, 1)[:, ::20] > 0, 20, 1)
    alone = judged_portfolio(walks(rising), coins).summary
    beside = judged_portfolio(walks(np.r_[rising, -rising]), np.r_[coins, 0 * coins]).summary
    assert alone["t_statistic"] > 4 > 2 > alone["timing_t_statistic"]
    for name in ("net_return", "timing_return", "independent_bets"):
        assert beside[name] == pytest.approx(alone[name], rel=1e-6)
    assert (beside["verdict"], beside["diagnosis"]) == (alone["verdict"], alone["diagnosis"])


def test_one_lucky_holding_is_one_bet_however_often_it_is_resized():
    chosen = np.arange(20) == 0
    moves, volatility = noise(20) + 0.3 * chosen[:, None], np.tile(1 + 0.3 * np.sin(np.arange(DAYS) / 3), 20)
    summary = judged_portfolio(walks(moves), np.repeat(chosen, DAYS), volatility, folds=1).summary
    assert summary["trades"] > 100
    assert (summary["verdict"], summary["independent_bets"]) == ("inconclusive", 1)
    assert "concentration" in summary["warning_kinds"]


def test_the_tables_add_up_and_the_rate_of_exits_decides_the_survivorship_warning():
    panel = PanelMarket(instruments=20, rows=DAYS, ragged=True).panel()
    exposure = np.sign(slow(np.random.default_rng(0), len(panel), 5))
    panel = replace(panel, specs=tuple(replace(spec, fee_bps=3.0, rolls_per_year=4.0) for spec in panel.specs))
    summary, curves, _ = judged_portfolio(panel, exposure)
    found, total = summary["portfolio"], pytest.approx(summary["net_return"])
    instruments = pd.DataFrame(found["instruments"])
    for name in ("instruments", "groups", "years"):
        assert pd.DataFrame(found[name]).net_return.sum() == total
    np.testing.assert_allclose(instruments.long + instruments.short, instruments.net_return)
    assert found["long_return"] + found["short_return"] == total
    assert found["without_best"]["net_return"] + instruments.net_return.max() == total
    assert instruments.costs.sum() == pytest.approx(sum(summary["costs"].values()))
    assert (instruments.trades.sum(), instruments.rows.sum()) == (summary["trades"], len(panel))
    assert (curves.long_leverage + curves.short_leverage)[1:].mean() == pytest.approx(found["mean_leverage"])
    assert found["delisted"] > 0
    assert "survivorship" not in summary["warning_kinds"]
    one_exit = [*walks(noise(50)).series, closes(1000 + np.cumsum(noise(1)[0, :700]))]
    assert only_survivors(one_exit)
    assert "survivorship" in judged_portfolio(walks(noise(20)), 1.0).summary["warning_kinds"]


@pytest.mark.parametrize("start", [100, -100])
@pytest.mark.parametrize("opens", [True, False])
def test_in_a_steady_rise_longs_earn_and_shorts_lose_whatever_the_sign_of_the_price(start, opens):
    price = start + np.arange(12.0)
    series = bars(price, time=np.arange(12) * DAY) if opens else closes(price)
    summary, curves, _ = judged_portfolio(panel_of([series]), np.tile([1, -1], 6), folds=1)
    assert summary["portfolio"]["long_return"] > 0.02
    assert summary["portfolio"]["short_return"] < -0.02
    assert curves.long_leverage[2] > 0 == curves.short_leverage[2]


def test_a_leak_in_one_instrument_of_many_is_named():
    moves, column = noise(20), noise(20, 1)
    column[7] = np.roll(moves[7], -2)
    series = [replace(one, extra={"tip": own}) for one, own in zip(walks(moves).series, column, strict=True)]
    summary = judged_portfolio(panel_of(series), np.sign(column)).summary
    assert summary["verdict"] == "inconclusive"
    assert [(leak["column"], leak["symbol"]) for leak in summary["leaks"]] == [("tip", "S07")]
    assert '"tip" is a likely leak in S07' in summary["warnings"][0]


@pytest.mark.parametrize("bouncing", [1, 20])
def test_bid_ask_bounce_is_vetoed_in_any_instrument_and_earns_nothing_from_closes(bouncing):
    chosen = np.arange(20)[:, None] < bouncing
    prices = 1000 + np.cumsum(noise(20), 1) + chosen * np.sign(noise(20, 1))
    exposure = -np.sign(np.diff(prices, prepend=1000)) * chosen
    summary = judged_portfolio(panel_of([bars(own, time=np.arange(DAYS) * DAY) for own in prices]), exposure).summary
    assert summary["t_statistic"] > 5
    assert [check["name"] for check in summary["checks"] if not check["passed"]] == ["bounce"]
    assert abs(judged_portfolio(panel_of([closes(own) for own in prices]), exposure).summary["t_statistic"]) < 2.5


def test_the_classic_rules_follow_a_rise_and_a_carry():
    rows = np.arange(400.0)
    series = [closes(1000 + side * rows, extra={"carry": np.full(400, -side)}) for side in (1.0, -1.0)]
    portfolio = portfolio_of(panel_of(series, [Spec()] * 2))
    rules = {name: own.reshape(2, -1) for name, own in classic_rules(portfolio, "carry").items()}
    trend = classic_rules(portfolio, None)["trend"].reshape(2, -1)
    np.testing.assert_array_equal(rules["twelve_month_sign"], np.outer([1, -1], rows >= 365))
    assert trend[0, -1] == pytest.approx(-trend[1, -1])
    assert 0.5 < trend[0, -1] < 1
    np.testing.assert_allclose(rules["trend_and_carry"], 0.6 * trend + 0.4 * np.array([[-0.5], [0.5]]))


def test_a_panel_less_an_instrument_or_some_days_is_the_same_market():
    panel = PanelMarket(instruments=20, rows=DAYS, ragged=True).panel()
    sketch = Sketch.of(panel)
    assert sketch.matches(Sketch.of(replace(panel, series=panel.series[1:], specs=panel.specs[1:])))
    assert sketch.matches(Sketch.of(panel.between(None, panel.time[-5])))
    assert not sketch.matches(Sketch.of(PanelMarket(instruments=20, rows=DAYS, ragged=True, seed=1).panel()))
