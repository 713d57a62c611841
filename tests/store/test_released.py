"""Run folders that released versions stored, from simulated data. Add one for each new format, and never edit one."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import foxhunt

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
