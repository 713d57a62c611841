import json

import numpy as np
import pandas as pd
import pytest
from data.samples import read

from foxhunt.core.errors import DataError
from foxhunt.data.describe import describe
from foxhunt.data.hours import daily_close
from foxhunt.data.series import HOUR, MINUTE


def check(path, want):
    series = read(path, symbol=want.get("most_traded"))
    got = describe(series)
    assert (got["kind"], got["rows_read"]) == (want["kind"], want["rows"])
    assert (got["zone"] is None) == (want["timezone_in_file"] is None)
    own = want["by_symbol"][want["most_traded"]] if "by_symbol" in want else want
    assert got["rows"] == own["rows"] - want.get("crossed", 0) - want.get("locked", 0)
    for end, row in (("first", 0), ("last", -1)):
        assert pd.Timestamp(got[f"{end}_time"]).isoformat() == pd.Timestamp(own[f"{end}_ts"]).isoformat()
        if want["kind"] == "bars":
            assert got[f"{end}_price"] == own[f"{end}_close"]
        else:
            touch = series.book.bid_price[row, 0], series.book.ask_price[row, 0]
            assert (*touch, got["levels"]) == (want[f"{end}_bid"], want[f"{end}_ask"], want["levels"])
    if "volume" in own:
        assert series.bars.volume.sum() == own["volume"]
    json.dumps(got, allow_nan=False)


@pytest.mark.parametrize("listing", ["formats/expected.json", "expected_long.json"])
def test_every_file_matches_its_listing(market_data, listing):
    files = json.loads((market_data / listing).read_text())["files"]
    assert files
    for name, want in files.items():
        try:
            check((market_data / listing).parent / name, want)
        except AssertionError as error:
            raise AssertionError(name) from error


def test_nq_2024_rolls_four_times_on_the_previous_days_volume(market_data):
    series = read(market_data / "bars" / "nq_2024q*", timezone="UTC")
    assert series.contracts == ("NQH4", "NQM4", "NQU4", "NQZ4", "NQH5")
    raw = pd.concat(pd.read_csv(path) for path in series.source.files)
    volume = raw.groupby([raw.ts_event.str[:10], "symbol"]).volume.sum().unstack()
    for roll in describe(series)["rolls"]:
        before = volume[volume.index < roll["time"][:10]]
        assert before[roll["to"]].iloc[-1] > before[roll["from"]].iloc[-1]
        assert before[roll["to"]].iloc[-2] < before[roll["from"]].iloc[-2]
        assert 200 < roll["gap"] < 350
    assert np.abs(np.diff(series.level())[series.rolls()[1:]]).max() < 20


def test_two_products_need_a_symbol(market_data):
    path = market_data / "formats" / "databento_es_2024-07-01.ohlcv-1m.dbn.zst"
    with pytest.raises(DataError, match=r"ESU4.*NQU4.*--symbol"):
        read(path)
    assert read(path, symbol="nq").price[0] == read(path, symbol="4358").price[0] == 20016.25


def test_vendors_facts(market_data):
    formats = market_data / "formats"
    mt5 = read(formats / "mt5_XAUUSD_M1.csv").bars
    assert (mt5.volume[0], mt5.spread[0]) == (285, pytest.approx(0.92))
    assert read(formats / "kraken_XBTUSD_1440.csv").bars.volume[0] == 0.1
    assert read(formats / "investing_Bitcoin_daily.csv").bars.volume[-1] == 44_870
    assert read(formats / "cryptodatadownload_Coinbase_BTCUSD_1h.csv").bars.volume[-1] == 61.25
    assert read(formats / "histdata_ascii_SPXUSD_M1.csv").bars.volume is None
    assert read(formats / "ninjatrader_NQ_03-25.Last.txt").source.stamp == "end"
    lean = read(market_data / "bars" / "EURUSD_1h_lean_quotes.csv.gz")
    assert (lean.price[0], lean.bars.spread[0]) == pytest.approx((1.31985, 0.001))


@pytest.mark.parametrize(
    ("name", "zone", "close"),
    [
        ("nq_2024q1.ohlcv-1m.csv.gz", "America/Chicago", 15 * HOUR + 59 * MINUTE),
        ("SPY_1min_2024.csv.gz", "America/New_York", 19 * HOUR + 59 * MINUTE),
        ("BTCUSDT-5m-2025.csv.gz", None, None),
        ("GBPUSD_m1_bid_2012-02.csv.gz", None, None),
    ],
)
def test_daily_close(market_data, name, zone, close):
    series = read(market_data / "bars" / name, timezone=zone)
    assert daily_close(series, len(series) // 2) == close


@pytest.mark.parametrize(
    "name", ["GOOG_2012-06-21_34200000_57600000_message_10.csv.gz", "es_2024-07-01.mbp-1.dbn.zst", "AAPL_2024*"]
)
def test_buyers_pay_more_than_the_mid_before_their_trade(market_data, name):
    series = read(market_data / "books" / name)
    rows = np.flatnonzero(series.book.trade_size[1:]) + 1
    paid = np.sign(series.book.trade_size[rows]) * (series.book.trade_price[rows] - series.price[rows - 1])
    assert len(rows) > 50
    assert np.mean(paid > 0) > 0.85
