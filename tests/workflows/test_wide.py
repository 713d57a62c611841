"""Panels of very many instruments, or of very many stamps."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from markets import FREE

import foxhunt
from foxhunt.data.pool import Pool
from foxhunt.data.views import head
from foxhunt.evidence import leaks


def with_own_stamps(count, rows=80):
    bars = foxhunt.simulate(instruments=count, rows=rows, edge="none")
    seconds = np.random.default_rng(0).choice(86_400, count, replace=False)[pd.factorize(bars.symbol)[0]]
    return bars.assign(time=bars.time + pd.to_timedelta(seconds, unit="s"))


@pytest.mark.parametrize(("count", "moments"), [(64, 64), (150, 32), (400, 32)])
def test_many_stamps_share_a_few_moments_and_no_row_is_seen_before_its_stamp(count, moments):
    panel = foxhunt.load(with_own_stamps(count), portfolio=True)
    pool, stamps = Pool(panel), np.concatenate([series.time for series in panel.series])
    assert 0.9 * moments <= len(panel.time) / 80 <= moments
    wait = pool.time[pool.moment] - stamps
    assert wait.min() == 0 and wait.max() <= (count > 64) * panel.interval / 32
    assert any("decided together" in note for note in panel.source.notes) == (count > 64)
    assert len(head(panel, 1000)) == np.sum(pool.moment < 1000)


def test_an_instrument_never_has_two_rows_at_one_moment():
    bars = with_own_stamps(100)
    twice = bars[bars.symbol == "S007"].iloc[[30, 50]]
    bars = pd.concat([bars, twice.assign(time=twice.time + pd.Timedelta(milliseconds=1), close=99.0)])
    pool = Pool(foxhunt.load(bars.sort_values("time"), portfolio=True))
    assert len(pool) == 8002
    assert all(np.diff(pool.moment[start:stop]).min() > 0 for start, stop in pairwise(pool.starts))


def test_units_earn_the_same_whatever_time_of_day_each_instrument_is_stamped_at(tmp_path):
    bars = with_own_stamps(70, rows=120)
    bars["units"] = np.random.default_rng(1).integers(-9, 9, len(bars))
    options = {"positions": "units", "portfolio": True, "config": {"evidence": {"random_draws": 1}}, **FREE}
    own = foxhunt.judge(bars, tmp_path / "own" / "run", **options)
    shared = foxhunt.judge(bars.assign(time=bars.time.dt.normalize()), tmp_path / "shared" / "run", **options)
    assert own.summary["trades"] == shared.summary["trades"] > 7000
    assert own.summary["net_return"] == pytest.approx(shared.summary["net_return"], rel=1e-9)


def test_a_universe_past_the_limit_is_refused_before_it_is_cleaned(monkeypatch):
    symbols = np.repeat([f"S{number}" for number in range(31)], 2)
    bars = pd.DataFrame({"time": pd.to_datetime(["2020-01-01", "2020-01-02"] * 31), "symbol": symbols, "close": 1.0})
    monkeypatch.setattr("foxhunt.data.portfolio._MOST_INSTRUMENTS", 30)
    monkeypatch.setattr("foxhunt.data.portfolio._cleaned", None)
    with pytest.raises(foxhunt.DataError, match="holds 31 instruments, and a portfolio takes at most 30"):
        foxhunt.load(bars, portfolio=True)


def test_a_leak_in_any_one_instrument_of_a_panel_too_wide_to_check_whole_is_named(monkeypatch):
    monkeypatch.setattr(leaks, "_MOST_INSTRUMENTS", 8)
    monkeypatch.setattr(leaks, "_GAINERS", 2)
    pool = Pool(foxhunt.load(foxhunt.simulate(instruments=40, rows=400, edge="none"), portfolio=True))
    honest, next_move = np.random.default_rng(0).normal(size=len(pool)), np.diff(pool.price, append=0)
    assert leaks.find_leak(pool, "mine", honest, positions=True) is None
    for number in range(0, 40, 7):
        column = np.where(pool.instrument == number, np.sign(next_move), honest)
        assert leaks.find_leak(pool, "mine", column, positions=True).symbol == pool.symbols[number]
