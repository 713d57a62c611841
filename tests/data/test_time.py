import time

import numpy as np
import pandas as pd
import pytest
from data.samples import bars, book, read, stamps
from pydantic import ValidationError

from foxhunt.core.errors import DataError
from foxhunt.data.describe import describe
from foxhunt.data.hours import daily_close
from foxhunt.data.series import HOUR, MINUTE
from foxhunt.data.settings import DataSettings


def closes(times, heading="time"):
    return f"{heading};close\n" + "".join(f"{stamp};{100.5 + i}\n" for i, stamp in enumerate(times))


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("1706712300", "2024-01-31T14:45:00+00:00"),
        ("1706712300.25", "2024-01-31T14:45:00.250000+00:00"),
        ("1706712300123", "2024-01-31T14:45:00.123000+00:00"),
        ("1706712300123456", "2024-01-31T14:45:00.123456+00:00"),
        ("1706712300123456789", "2024-01-31T14:45:00.123456789+00:00"),
        ("-315619200", "1960-01-01T00:00:00+00:00"),
        ("20240131", "2024-01-31T00:00:00"),
        ("202401311445", "2024-01-31T14:45:00"),
        ("20240131 144500123", "2024-01-31T14:45:00.123000"),
        ("20240131 144500 1234567", "2024-01-31T14:45:00.123456700"),
        ("20240131  14:45:00", "2024-01-31T14:45:00"),
        ("20240131 09:45:00 US/Eastern", "2024-01-31T14:45:00+00:00"),
        ("2024-01-31T09:45:00-05:00", "2024-01-31T14:45:00+00:00"),
        ("2024-01-31 14:45:00 UTC", "2024-01-31T14:45:00+00:00"),
        ("2024-01-31 09:45 EST", "2024-01-31T14:45:00+00:00"),
        ("31.01.2024 15:45:00.000 GMT+0100", "2024-01-31T14:45:00+00:00"),
        ("2024/01/31 14:45:00,5", "2024-01-31T14:45:00.500000"),
        ("2024-01-31 12-AM", "2024-01-31T00:00:00"),
        ("1/31/2024 12:05 pm", "2024-01-31T12:05:00"),
        ("Jan 31, 2024", "2024-01-31T00:00:00"),
        ("31-Mar-98", "1998-03-31T00:00:00"),
        ("2024-01-31 24:00", "2024-02-01T00:00:00"),
    ],
)
def test_spellings(write, written, meant):
    assert stamps(read(write(closes([written])))) == [meant]


def test_epoch_units_may_change_within_a_file(write):
    series = read(write(closes([1735689540000, 1735689600000000])))
    assert stamps(series) == ["2024-12-31T23:59:00+00:00", "2025-01-01T00:00:00+00:00"]


@pytest.mark.parametrize(
    ("written", "meant"),
    [("000100", "00:01:00"), ("0100", "01:00:00"), ("93000", "09:30:00"), ("093000250", "09:30:00.250000")],
)
def test_digits_beside_a_date(write, written, meant):
    assert stamps(read(write(f"date,time,close\n20240102,{written},1.5\n"))) == [f"2024-01-02T{meant}"]


def test_a_heading_can_state_utc(write):
    assert read(write(closes(["2024-01-31 14:45"], "Time (UTC)"))).zone == "UTC"
    assert read(write(closes(["2024-01-31 14:45"], "Time (UTC+2)"))).zone is None


def test_a_date_order_that_the_data_cannot_settle_needs_the_flag(write):
    path = write(closes(["01/02/2024", "01/03/2024", "01/04/2024"]))
    with pytest.raises(DataError, match=r"line 2.*--date-order dmy or --date-order mdy"):
        read(path)
    assert stamps(read(path, date_order="dmy"))[1] == "2024-03-01T00:00:00"
    assert stamps(read(path, date_order="mdy"))[1] == "2024-01-03T00:00:00"


def test_the_sequence_of_rows_settles_the_date_order(write):
    assert stamps(read(write(closes(["11/01/2024", "12/01/2024", "01/02/2024"]))))[2] == "2024-02-01T00:00:00"


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["13/01/2024", "14/01/2024", "01/15/2024"], "line 4"),
        (["2024-01-02", "2024-02-30"], "line 3.*2024-02-30"),
        (["2024-01-02 10:00Z", "2024-01-02 11:00"], "line 3.*no zone"),
        (["2024-01-02 10:00 IST"], "--timezone"),
        (["09:30:00", "09:31:00"], "--date YYYY"),
        (["34200.0151", "34200.0599"], "--date YYYY"),
        (["1.70671E+12", "1.70672E+12"], "rounded"),
        (range(5), "--columns time="),
    ],
)
def test_unusable_stamps(write, times, message):
    with pytest.raises(DataError, match=message):
        read(write(closes(times)))


@pytest.mark.parametrize("written", ["09:30:00.25", "34200.25"])
def test_times_of_day_take_the_date_flag(write, written):
    assert stamps(read(write(closes([written])), date="2024-01-02")) == ["2024-01-02T09:30:00.250000"]


@pytest.mark.parametrize("market", [bars, book])
@pytest.mark.parametrize("every", ["1h", "10min"])
@pytest.mark.parametrize("start", ["2024-03-10 03:00Z", "2024-11-03 03:00Z"])
@pytest.mark.parametrize("order", [1, -1])
def test_clock_changes(market, every, start, order):
    frame = market(start=start, every=every)
    local = frame.assign(time=frame.time.dt.tz_convert("America/New_York").dt.tz_localize(None))
    series = read(local[::order], timezone="america/new_york")
    assert (series.stamps() == frame.time).all()
    assert (series.price == read(frame).price).all()
    assert series.zone == "America/New_York"


def test_an_hour_that_repeats_or_never_happened_names_the_flag(write):
    with pytest.raises(DataError, match="--timezone"):
        read(write(closes(["2024-11-03 01:00", "2024-11-03 01:50", "2024-11-03 01:00", "2024-11-03 01:50"])))
    with pytest.raises(DataError, match=r"line 3.*never happened.*--timezone"):
        read(write(closes(["2024-03-10 01:30", "2024-03-10 02:30"])), timezone="America/New_York")


def test_timezone_never_moves_an_instant():
    frame = bars(start="2024-01-10 09:00Z")
    series = read(frame, timezone="Asia/Tokyo")
    assert (series.stamps() == frame.time).all()
    assert series.clock()[0] - series.time[0] == 9 * HOUR


def test_the_hosts_zone_never_matters(write, monkeypatch):
    paths = write(closes(["10/03/2024 02:30", "13/03/2024 02:30"]), "a"), write(closes([1710037800]), "b")
    before = [describe(read(path)) for path in paths]
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "America/New_York")
        time.tzset()
        after = [describe(read(path)) for path in paths]
    time.tzset()
    assert before == after


@pytest.mark.parametrize("setting", [{"timezone": "Mars/Base"}, {"timezone": "localtime"}, {"resample": "1M"}])
def test_bad_settings(setting):
    with pytest.raises(ValidationError):
        DataSettings(**setting)


def session(hours, start="2024-01-08", days=20):
    frame = bars(days * 288, start, "5min")
    return frame[frame.time.dt.hour.isin(hours) & (frame.time.dt.day_of_week < 5)]


def test_daily_close_is_not_the_lunch_break():
    series = read(session([9, 10, 13, 14]))
    assert daily_close(series, len(series)) == 14 * HOUR + 55 * MINUTE


def test_daily_close_uses_only_the_rows_given():
    early = session(range(9, 16))
    series = read([early, session(range(9, 18), "2024-02-05", 60)])
    assert daily_close(series, len(early)) == 15 * HOUR + 55 * MINUTE
    assert daily_close(series, len(series)) == 17 * HOUR + 55 * MINUTE
    assert daily_close(series, 100) is None


@pytest.mark.parametrize("frame", [session(range(24)), bars(every="1D"), bars(3000, every="5min")])
def test_no_daily_close(frame):
    assert daily_close(read(frame), len(frame)) is None


def test_closes_and_gaps_are_told_apart():
    frame = session(range(9, 16), days=12)
    facts = describe(read(frame[~np.isin(np.arange(len(frame)), range(100, 111))]))
    assert (facts["market_closes"], facts["gaps"], facts["interval"]) == (9, 1, "5min")
    assert facts["longest_gaps"] == [{"after": "2024-01-09T10:15:00", "length": "1h"}]
    assert pd.Timestamp(facts["first_time"]) == frame.time.iloc[0]
