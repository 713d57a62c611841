"""Nothing fills at a price that nobody could get."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from judged import closes, panel_of, portfolio_of
from markets import FREE, MINUTE, backtest, bars, book, with_stale_bars

import foxhunt
from foxhunt.data import stale
from foxhunt.data.series import HOUR, SECOND
from foxhunt.evidence.baselines import crossing, one_row_late
from foxhunt.market.portfolio import PortfolioBacktest

ROWS = 2000


def walk(seed=0, rows=ROWS, tick=1e-6):
    rng = np.random.default_rng(seed)
    return bars(np.round((500 + np.cumsum(rng.normal(size=rows))) / tick) * tick, volume=1 + rng.random(rows))


def with_volume(series, volume):
    return replace(series, bars=replace(series.bars, volume=volume))


def forward_filled(series, missing):
    source = np.maximum.accumulate(np.arange(len(series)) * ~missing)
    columns = {name: column[source] for name, column in vars(series.bars).items() if column is not None}
    return replace(series, price=series.price[source], bars=replace(series.bars, **columns))


def some(share, seed=1):
    return (np.random.default_rng(seed).random(ROWS) < share) & (np.arange(ROWS) > 30)


def halted(price, dead):
    volume = 1.0 + np.arange(len(price))
    volume[dead] = 0
    return bars(price, price, volume=volume)


def fills_of(ledger):
    return ledger.fills[["row", "units", "price"]].to_numpy().tolist()


@pytest.mark.parametrize("share", [0.01, 0.5])
def test_bars_without_volume_are_stale_where_the_volume_is_real(share):
    series = with_volume(walk(), walk().bars.volume * ~some(share))
    np.testing.assert_array_equal(stale.stale_kinds(series)[0], some(share))
    assert not stale.stale_kinds(series)[1].any()


def test_a_thin_market_that_mostly_stands_still_has_real_volume():
    series = forward_filled(walk(), some(0.95))
    np.testing.assert_array_equal(
        stale.stale_kinds(with_volume(series, series.bars.volume * ~some(0.95)))[0], some(0.95)
    )


@pytest.mark.parametrize("volume", [None, np.zeros(ROWS), 7.0 * some(0.02)], ids=["none", "zeros", "nearly all zeros"])
def test_a_column_of_zeros_is_no_volume(volume):
    assert not stale.stale(with_volume(walk(), volume)).any()


def test_volume_that_the_feed_stops_giving_stops_counting():
    untraded = stale.stale_kinds(with_volume(walk(), 5.0 * (np.arange(ROWS) < 1000)))[0]
    assert untraded[1000:1050].all()
    assert not untraded[1100:].any()


@pytest.mark.parametrize("form", ["whole", "no volume", "own volume", "closes", "closes and volume", "frozen"])
def test_a_forward_fill_is_found_in_each_form(form):
    missing, true = some(0.1), walk()
    series = forward_filled(true, missing)
    series = {
        "whole": series,
        "no volume": with_volume(series, None),
        "own volume": with_volume(series, true.bars.volume),
        "closes": closes(series.price),
        "closes and volume": closes(series.price, volume=series.bars.volume),
        "frozen": bars(series.price),
    }[form]
    np.testing.assert_array_equal(stale.stale_kinds(series)[1], missing)


def test_a_price_that_moves_by_few_ticks_may_repeat():
    series = walk(tick=2.0)
    assert (np.diff(series.price) == 0).mean() > 0.4
    assert not stale.stale(series).any()
    assert not stale.stale(closes(series.price)).any()


@given(st.integers(0, 10**6), st.sampled_from([1e-6, 0.2, 2.0]), st.sampled_from([0, 0.15, 1]), st.booleans())
def test_row_by_row_gives_the_masks_of_the_history(seed, tick, with_trades, closes_only):
    rng = np.random.default_rng(seed)
    series = with_stale_bars(walk(seed, 150, tick), rng)
    volume = series.bars.volume * (rng.random(150) < with_trades)
    series = closes(series.price, volume=volume) if closes_only else with_volume(series, volume)
    memory, found, own = stale.new_memory(np.float64(0)), [], series.bars
    for bar in zip(own.open, own.high, own.low, series.price, own.volume, strict=True):
        memory, is_stale = stale.step(memory, stale.Bar(*bar), 0.0, np)
        found.append(is_stale)
    np.testing.assert_array_equal(found, stale.stale(series))


def test_fading_each_bar_earns_nothing_from_repeats():
    series = forward_filled(walk(), some(0.2))
    market = backtest(series, **FREE)
    fade = -np.sign(series.price - series.bars.open)
    ledger = market.follow(fade)
    assert abs(ledger.net.sum()) < 2 * np.sqrt(ledger.net @ ledger.net)
    assert ledger.orders_held_up > 100
    for books in (ledger, one_row_late(market, ledger)):
        assert not some(0.2)[books.fills.row[books.fills.reason != "close"]].any()


def test_an_order_waits_and_a_later_one_takes_its_place():
    ledger = backtest(halted([10, 11, 12, 13, 14, 15], [1, 2]), **FREE).follow([1, -1, -1, 0, 0, 0])
    assert fills_of(ledger) == [[3, -1, 13], [4, 1, 14]]
    assert (ledger.orders_held_up, ledger.assumed_exits) == (2, 0)


def test_a_stop_waits_too_and_bears_the_loss():
    series = halted([100, 100, 97, 90, 80, 70, 71], [3, 4])
    ledger = backtest(series, risk={"max_drawdown": 2}, **FREE).follow(np.ones(7))
    assert fills_of(ledger) == [[1, 1, 100], [5, -1, 70]]


def test_no_resting_order_fills_on_a_stale_bar():
    series = bars([100, 100, 100, 100, 100], low=[100, 100, 90, 100, 100], volume=np.array([1.0, 2, 0, 3, 4]))
    for volume, filled in ((series.bars.volume, 0), (1.0 + np.arange(5), 1)):
        market = backtest(with_volume(series, volume), resting=True, decide_every=4, **FREE)
        assert market.follow(np.ones(5), np.ones(5, bool)).rested_filled == filled


def test_an_exit_on_a_stale_last_bar_is_counted():
    ledger = backtest(halted([10, 11, 12, 13], [2, 3]), **FREE).follow([1, 0, 0, 0])
    assert ledger.fills.reason.tolist() == ["cross", "close"]
    assert (ledger.orders_held_up, ledger.assumed_exits) == (1, 1)


@pytest.mark.parametrize(
    ("step", "gap", "row"),
    [(SECOND, 4 * MINUTE, 3), (SECOND, 5 * MINUTE, 4), (HOUR, 2 * HOUR, 3), (HOUR, 17 * HOUR, 4)],
)
def test_the_last_book_before_a_long_gap_fills_nothing(step, gap, row):
    bid, time = 50.0 + np.arange(8), np.cumsum([0, step, step, step, gap, step, step, step])
    ledger = backtest(book(bid, bid + 1, time=time), decide_every=1, **FREE).follow(np.arange(8) >= 3)
    assert fills_of(ledger)[0] == [row, 1, bid[row] + 1]
    assert ledger.orders_held_up == row - 3


@pytest.mark.parametrize(("ending", "exits"), [("goes on", 0), ("delists", 1), ("halts", 0), ("dies", 1)])
def test_a_portfolio_says_which_exits_it_assumed(ending, exits):
    others = [closes(walk(seed, 80).price) for seed in range(1, 4)]
    days, price = np.arange(80), walk(0, 80).price
    kept = {"delists": days < 30, "halts": (days < 30) | (days > 70)}.get(ending, days >= 0)
    price = np.where((days > 30) & (ending == "dies"), price[30], price)
    portfolio = portfolio_of(panel_of([closes(price[kept], days[kept]), *others]))
    market = PortfolioBacktest(portfolio, range(60), np.ones(len(portfolio.pool)))
    assert crossing(market, np.ones(len(market.decision_rows))).assumed_exits == exits


def test_a_frozen_book_is_found_alike_row_by_row():
    rng = np.random.default_rng(0)
    size = np.repeat(np.arange(1.0, 41), rng.integers(1, 12, 40))
    time = pd.date_range("2024-01-01", periods=len(size), freq="1min")
    top = {"bid_price_1": 99.0, "ask_price_1": 101.0, "bid_size_1": size, "ask_size_1": 1.0}
    series, memory, found = foxhunt.load(pd.DataFrame({"time": time, **top})), stale.new_memory(0.0), []
    for own in size:
        memory, after_freeze = stale.book_step(memory, [99.0, 101.0, own, 1.0, 0.0], MINUTE, 5 * MINUTE, np)
        found.append(after_freeze)
    # The row before this one was the fifth copy, or a later one.
    assert (
        found
        == series.after_gaps().tolist()
        == [row > 5 and size[row - 1] == size[row - 6] for row in range(len(size))]
    )
