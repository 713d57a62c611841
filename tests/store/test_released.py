"""Run folders that released versions stored, from simulated data. Add one for each new format, and never edit one."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import foxhunt
from foxhunt.config import read_toml
from foxhunt.store.journal import Journal
from foxhunt.store.tensors import save_tree
from foxhunt.training import Watcher

RELEASED = sorted((Path(__file__).parent / "released").glob("*/run"))


def test_there_are_stored_runs():
    assert {folder.parent.name for folder in RELEASED} >= {"1-bars", "1-book"}


@pytest.mark.parametrize("folder", RELEASED, ids=lambda folder: folder.parent.name)
def test_a_stored_run_opens_whole_and_its_model_decides_as_it_did(folder, tmp_path):
    run = foxhunt.open_run(shutil.copytree(folder, tmp_path / "run"))
    stored = run.decisions
    assert stored.net.sum() == pytest.approx(run.summary["net_return"])
    assert len(run.fills) >= run.summary["trades"] > 5
    assert run.verdict in run.report().read_text(encoding="utf-8")

    again = foxhunt.predict(run, folder.parent / "data.parquet", start=stored.row[0])
    forecasts = stored.filter(regex="^p_").columns
    np.testing.assert_allclose(again[forecasts], stored[forecasts], atol=1e-4)
    np.testing.assert_allclose(again.q05, stored.q05, rtol=1e-2, atol=1e-3)
    assert (again.target == stored.target).mean() > 0.99


def test_a_stopped_run_goes_on_under_its_stored_name_and_ends_as_the_unbroken_one_did(tmp_path, capsys):
    stored = RELEASED[0].parent.with_name("1-bars")
    folder, unbroken = shutil.copytree(stored / "stopped", tmp_path / "run"), foxhunt.open_run(stored / "run")
    given = {"config": folder / "config.toml", "resume": True, "device": "cpu"}
    with pytest.raises(foxhunt.ConfigError, match="mixed_precision was at its default and is now False"):
        foxhunt.run(
            stored / "data.parquet",
            folder,
            **given | {"config": read_toml(given["config"]) | {"mixed_precision": False}},
        )
    run = foxhunt.run(stored / "data.parquet", folder, progress=True, **given)
    assert "Resuming the trader after epoch 1 of 5" in capsys.readouterr().err
    assert run.summary["trial"] == unbroken.summary["trial"]
    np.testing.assert_allclose(run.decisions.p_up_10, unbroken.decisions.p_up_10, atol=1e-3)
    assert (run.decisions.target == unbroken.decisions.target).mean() > 0.9


def test_a_checkpoint_with_fewer_validation_rows_is_filled_up_with_unscored_ones(tmp_path):
    def state(rows, value):
        part = np.full((2, rows, 3), value, np.float32)
        return {"best": {"outputs": part, "targets": {"value": part, "known": part}}, "h": np.ones((2, 3))}

    save_tree(tmp_path / "checkpoint" / "forecaster.safetensors", state(3, 1), {"epoch": 2, "group": 1})
    journal = Journal(tmp_path, 1, 0, Watcher())
    known = journal.restore("forecaster", state(4, 0))[2]["best"]["targets"]["known"]
    assert known.mean((0, 2)).tolist() == [1, 1, 1, 0]
    with pytest.raises(foxhunt.StoreError, match=r"best\.outputs is"):
        journal.restore("forecaster", state(2, 0))
