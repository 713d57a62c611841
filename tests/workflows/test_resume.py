import errno
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import tomli_w
from markets import TINY

import foxhunt
from foxhunt.store.folder import claim
from foxhunt.store.journal import Journal
from foxhunt.store.tensors import read_tensors

EAGER = TINY | {"checkpoint_seconds": 0}


def assert_resumes_to(made, folder):
    resumed = foxhunt.run(made.data, folder, config=TINY, resume=True)
    pd.testing.assert_frame_equal(resumed.decisions, made.run.decisions, check_exact=True)
    for name in ("health.jsonl", "model/model.json"):
        assert (folder / name).read_bytes() == (made.run.folder / name).read_bytes()


def after_epoch(monkeypatch, stage, epoch, action):
    original = Journal.epoch

    def hooked(self, *news):
        original(self, *news)
        if news[:2] == (stage, epoch):
            action()

    monkeypatch.setattr(Journal, "epoch", hooked)


def epochs_trained(monkeypatch):
    trained, original = [], Journal.epoch
    monkeypatch.setattr(Journal, "epoch", lambda self, *news: (trained.append(news[:2]), original(self, *news)))
    return trained


def test_a_killed_run_resumes_to_the_same_bits(bars_run, tmp_path):
    bars_run.data.to_parquet(tmp_path / "bars.parquet")
    (tmp_path / "tiny.toml").write_text(tomli_w.dumps(EAGER))
    command = [
        sys.executable,
        "-m",
        "foxhunt",
        "run",
        "bars.parquet",
        "--out",
        "run",
        "--config",
        "tiny.toml",
        "--resume",
    ]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        assert any("forecaster: epoch 2" in line for line in process.stderr)
        process.kill()
    with (tmp_path / "run" / "health.jsonl").open("a") as health:
        health.write('{"stage": "trad')
    assert_resumes_to(bars_run, tmp_path / "run")


@pytest.mark.parametrize(("number", "stop"), [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, SystemExit)])
def test_a_signal_saves_the_epoch_under_way_and_stops(bars_run, tmp_path, monkeypatch, number, stop):
    with monkeypatch.context() as patch, pytest.raises(stop):
        after_epoch(patch, "trader", 2, lambda: os.kill(os.getpid(), number))
        foxhunt.run(bars_run.data, tmp_path / "run", config=TINY | {"checkpoint_seconds": 1e6})
    trained = epochs_trained(monkeypatch)
    assert_resumes_to(bars_run, tmp_path / "run")
    assert trained == [("trader", 4), ("trader", 5)]


def test_a_finished_stage_keeps_only_its_result_and_resumes_from_that(bars_run, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        after_epoch(patch, "trader", 5, lambda: os.kill(os.getpid(), signal.SIGINT))
        foxhunt.run(bars_run.data, tmp_path / "run", config=TINY)
    for stage, result in (("forecaster", "best."), ("trader", "kept.network.")):
        names = read_tensors(tmp_path / "run" / "checkpoint" / f"{stage}.safetensors").tensors
        assert names and all(name.startswith(result) for name in names)
    trained = epochs_trained(monkeypatch)
    assert_resumes_to(bars_run, tmp_path / "run")
    assert trained == []


def test_a_full_disk_leaves_the_last_good_checkpoint(bars_run, tmp_path, monkeypatch):
    def full(path, content):
        path.write_text("half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(foxhunt.StoreError, match="No space left"):
        after_epoch(patch, "trader", 3, lambda: patch.setattr(Path, "write_bytes", full))
        foxhunt.run(bars_run.data, tmp_path / "run", config=EAGER)
    assert len(list((tmp_path / "run" / "checkpoint").iterdir())) == 2
    trained = epochs_trained(monkeypatch)
    assert_resumes_to(bars_run, tmp_path / "run")
    assert trained == [("trader", 4), ("trader", 5)]


def test_other_data_or_settings_are_refused_by_name(bars_run, tmp_path):
    folder = shutil.copytree(bars_run.run.folder, tmp_path / "run")
    with pytest.raises(foxhunt.ConfigError, match=r"seed was 0 and is now 4; market.fee_bps was 1.0 and is now 3.0"):
        foxhunt.run(bars_run.data, folder, config=TINY, resume=True, seed=4, fee_bps=3)
    with pytest.raises(foxhunt.ConfigError, match="data was"):
        foxhunt.run(bars_run.data.assign(volume=1), folder, config=TINY, resume=True)
    assert_resumes_to(bars_run, folder)


def test_two_writers_cannot_share_a_folder(bars_run, tmp_path):
    with claim(tmp_path / "run", {"command": "run"}), pytest.raises(foxhunt.StoreError, match="Another process"):
        foxhunt.run(bars_run.data, tmp_path / "run", config=TINY, overwrite=True)
    assert json.loads((tmp_path / "run" / "job.json").read_text())["job"] == {"command": "run"}


def test_overwriting_removes_the_run_and_nothing_else(bars_run, tmp_path):
    folder = shutil.copytree(bars_run.run.folder, tmp_path / "run")
    (folder / "notes.txt").write_text("mine")
    with claim(folder, {}, overwrite=True):
        assert {path.name for path in folder.iterdir()} == {".lock", "job.json", "notes.txt"}
