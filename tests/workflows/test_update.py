import hashlib
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from markets import followed_by, longer_panel, tiny_bars

import foxhunt
from foxhunt.cli import main
from foxhunt.config import configure
from foxhunt.data.views import head
from foxhunt.evidence.study.folder import Study
from foxhunt.store.journal import Journal
from foxhunt.store.models import open_model
from foxhunt.workflows.history import FinishedRun
from foxhunt.workflows.lifecycle import settled_hash

RELEASED = Path(__file__).parents[1] / "store" / "released"


def contents(folder):
    return {path: hashlib.sha256(path.read_bytes()).digest() for path in Path(folder).rglob("*") if path.is_file()}


def assert_extends(new, old):
    for name in ("decisions", "fills"):
        stored = getattr(old, name)
        pd.testing.assert_frame_equal(getattr(new, name)[: len(stored)][stored.columns], stored)
    assert (new.summary["trial"], new.summary["trials"]) == (old.summary["trial"], old.summary["trials"])
    assert new.decisions.net.sum() == pytest.approx(new.summary["net_return"])
    for now, then in zip(new.summary["folds"][:-1], old.summary["folds"], strict=True):
        assert (now["test"], now["trades"], now["seed_returns"]) == (then["test"], then["trades"], then["seed_returns"])
        assert now["net_return"] == pytest.approx(then["net_return"], abs=1e-12)
    assert "rebooked" not in new.summary["warning_kinds"]
    assert (new.summary["diagnosis"] is None) == (new.verdict == "edge") and new.summary["inputs"]["ranked"]
    assert len(new.summary["trusted"]) == len(new.summary["folds"])


@pytest.mark.long
def test_a_released_run_is_updated_through_its_holdout_and_a_stop_loses_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(RELEASED / "1-futures", tmp_path / "work"))
    before, old, study = contents("run"), foxhunt.open_run("run"), Study(".foxhunt-study")
    series, known = foxhunt.load("data.parquet", config="run/config.toml"), contents(study.folder)

    def stop(self, stage, done, *more, epoch=Journal.epoch):
        epoch(self, stage, done, *more)
        if (stage, done) == ("trader", 2):
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Journal, "epoch", stop)
        foxhunt.update("run", "data.parquet", "first", end="2024-03-04")
    assert contents(study.folder) == known
    with pytest.raises(foxhunt.ConfigError, match="rows was"):
        foxhunt.update("run", "data.parquet", "first", resume=True)
    main(["update", "run", "data.parquet", "--out", "first", "--end", "2024-03-04", "--resume"])
    printed = capsys.readouterr()
    assert "Resuming the forecaster after epoch 3" in printed.err
    assert "Its later rows stay held out" in printed.out and "No test has judged the fresh model" in printed.out
    first = foxhunt.open_run("first")
    assert_extends(first, old)
    assert study.holdout(series).first_row == first.summary["data"]["rows"] < len(series)
    unbroken = foxhunt.update("run", "data.parquet", "unbroken", end="2024-03-04")
    weights = [(run.folder / "model" / "weights.safetensors").read_bytes() for run in (first, unbroken, old)]
    assert weights[0] == weights[1] != weights[2]

    second = foxhunt.update(first, "data.parquet", tmp_path / "elsewhere" / "second")
    assert_extends(second, first)
    assert study.holdout(series) is None
    assert configure(second.folder / "config.toml").study == str(study.folder.resolve())
    fresh = open_model(second).strategy
    assert fresh.origin.last_time == series.time[-1] and "calendar" in fresh.features.blocks
    new = second.decisions[second.decisions.fold == 2].reset_index(drop=True)
    said = foxhunt.predict(first, "data.parquet", start=new.row[0])
    pd.testing.assert_frame_equal(new.drop(columns="fold"), said.drop(columns="fold"))
    assert study.seen_since(series, len(series) - 1, "another") == 1
    assert contents("run") == before


@pytest.mark.long
def test_twelve_updates_keep_every_decision_and_are_one_trial(bars_run, untrained, tmp_path, monkeypatch):
    monkeypatch.setattr("foxhunt.workflows.lifecycle.write_report", lambda folder: None)
    monkeypatch.setattr("foxhunt.workflows.training.score_forecasts", lambda *_: {})
    old, data = untrained(bars_run.run), followed_by(bars_run.data, tiny_bars(rows=240, seed=1))
    for month in range(1, 13):
        new = foxhunt.update(old, data[: len(bars_run.data) + 20 * month], tmp_path / str(month))
        assert_extends(new, old)
        old = new
    assert [update["fold"] for update in new.summary["updates"]] == list(range(2, 14))
    assert len(new.summary["assumptions"]) == len(bars_run.run.summary["assumptions"]) + 2
    assert np.array_equal(new.decisions.row, np.arange(new.decisions.row[0], len(data)))
    assert len(list((tmp_path / ".foxhunt-study" / "trials").iterdir())) == 1


@pytest.mark.long
def test_a_portfolio_is_updated_and_a_new_instrument_joins_after_its_end(portfolio_run, untrained, tmp_path):
    old, (data, tables) = untrained(portfolio_run.run), longer_panel(portfolio_run.data, portfolio_run.tables)
    data = pd.concat([data, data[data.symbol == data.symbol.iloc[-1]].assign(symbol="NEW")])
    new = foxhunt.update(old, data, tmp_path / "new", **tables)
    assert_extends(new, old)
    assert set(new.decisions.fold[new.decisions.symbol == "NEW"]) == {2}
    assert new.summary["forecast"]["horizons"][0]["rows"] > old.summary["forecast"]["horizons"][0]["rows"]
    assert new.summary["updates"][0]["comparison"]["agreement"] > 0.99
    FinishedRun(new.folder).extended_by(FinishedRun(new.folder).read(longer_panel(data, tables)[0], None, tables))

    with pytest.raises(foxhunt.DataError, match=r"lacks .S000"):
        foxhunt.update(old, data[data.symbol != "S000"], tmp_path / "bad", **tables)
    terms = pd.concat([portfolio_run.tables["instruments"], pd.DataFrame({"symbol": ["NEW"]})])
    with pytest.raises(foxhunt.DataError, match=r"`fee_bps` of S000 was None and is now 9"):
        foxhunt.update(old, data, tmp_path / "bad", instruments=terms.assign(fee_bps=9), **tables)


def test_a_books_resting_orders_are_replayed_as_they_were(untrained, tmp_path):
    old, data = untrained(RELEASED / "1-depth" / "run"), pd.read_parquet(RELEASED / "1-depth" / "data.parquet")
    later = data[-500:].assign(time=lambda rows: rows.time + (data.time.iloc[-1] - data.time.iloc[-501]))
    assert_extends(foxhunt.update(old, [data, later], tmp_path / "new"), old)


def test_orders_that_fare_otherwise_today_are_kept_and_booked_anew(bars_run, untrained, tmp_path):
    old = untrained(bars_run.run)
    old.decisions.assign(net=old.decisions.net + 1e-4).to_parquet(old.folder / "decisions.parquet")
    new = foxhunt.update(old.folder, followed_by(bars_run.data, tiny_bars(rows=20)), tmp_path / "new")
    assert "rebooked" in new.summary["warning_kinds"]
    pd.testing.assert_frame_equal(new.decisions[:-20], bars_run.run.decisions)


def test_the_watch_goes_on_through_an_update_and_begins_again_after_an_alarm(bars_run, untrained, tmp_path):
    dead = followed_by(bars_run.data, tiny_bars(rows=4000, seed=1, edge="none"))
    early = foxhunt.update(untrained(bars_run.run), dead[:12_500], tmp_path / "early")
    answer = foxhunt.monitor(early, dead)
    assert (answer["status"], answer["rows"]) == ("decayed", 4000)
    answer = foxhunt.monitor(foxhunt.update(early, dead[:15_900], tmp_path / "late"), dead)
    assert (answer["status"], answer["rows"]) == ("too early", 100)
    assert "began again" in answer["notes"][0]


def changed(data, row, column="close"):
    return data.assign(**{column: data[column].mask(data.index == row, (data.high + data.low) / 2)})


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: changed(data, 9000), "the price at 2020-02-01 06:00"),
        (lambda data: changed(data, 10), "an earlier row or another column"),
        (lambda data: changed(data, 9000, "volume"), "an earlier row or another column"),
        (lambda data: data.drop(index=5), "`rows` was 12000 and is now 11999"),
        (lambda data: data[100:], "`first_time` was"),
        (lambda data: data.drop(columns="volume"), "`fields` was"),
        (lambda data: data[12_000:], "give the old files and the new ones together"),
        (lambda data: data[:12_000], "has 0 rows after"),
        (lambda data: data.assign(time=data.time.dt.tz_localize(None)), "time zone"),
    ],
)
def test_data_that_does_not_extend_the_runs_is_refused(bars_run, tmp_path, spoil, cause):
    with pytest.raises(foxhunt.DataError, match=cause):
        foxhunt.update(bars_run.run, spoil(followed_by(bars_run.data, tiny_bars(rows=100))), tmp_path / "new")
    assert not list(tmp_path.iterdir())


def test_earlier_rows_are_left_out_and_a_joined_last_bar_may_be_completed(bars_run):
    history, data = FinishedRun(bars_run.run.folder), followed_by(bars_run.data, tiny_bars(rows=100))
    earlier = data[:50].assign(time=data.time - pd.Timedelta(days=1))
    assert len(history.extended_by(history.read([earlier, data], None, {}))) == len(data)
    completed = foxhunt.load(changed(data, 11_999))
    with pytest.raises(foxhunt.DataError, match="the price at"):
        history.extended_by(completed)
    history.config = configure(resample="5min")
    history.summary["settled_hash"] = settled_hash(head(foxhunt.load(data), 12_000), history.config)
    assert len(history.extended_by(completed)) == len(data)


def test_an_update_never_writes_into_its_run_and_needs_one_with_a_model(bars_run, tmp_path):
    for out in (bars_run.run.folder, bars_run.run.folder / "next"):
        with pytest.raises(foxhunt.ConfigError, match="leaves the run"):
            foxhunt.update(bars_run.run, bars_run.data, out, overwrite=True)
    with pytest.raises(foxhunt.StoreError, match="holds no model"):
        foxhunt.update(RELEASED / "1-forecast" / "run", bars_run.data, tmp_path / "new")
