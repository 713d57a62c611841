import os
import subprocess
import sys
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from markets import TINY, tiny_bars

import foxhunt
from foxhunt.core.errors import ConfigError, DataError, TrainingError
from foxhunt.training import compilation
from foxhunt.training.compilation import Placement
from foxhunt.training.splits import SplitSettings, refit_fold, walk_forward
from foxhunt.training.trainer import Restored, Trainer, Watcher

TWO = np.float32([2, 0, 0])


@dataclass(frozen=True)
class Countdown:
    epochs: int = 3
    options: ClassVar = {name: {"xla_option_of_another_release": True} for name in ("cpu", "gpu")}

    def start(self, member, data):
        return member * 1.0

    def epoch(self, state, member, data):
        return state - data[0], {"loss": jnp.sqrt(state - data[0])}

    def is_finished(self, health):
        return False

    def result(self, state):
        return state

    def working_bytes(self, data):
        return 1


class Saver(Watcher):
    def epoch(self, stage, done, epochs, health, group, states):
        self.saved = done, states().tolist()


@pytest.mark.parametrize("group", [1, 2, 5, 9])
def test_any_grouping_gives_each_member_its_own_result(group):
    trainer = Trainer(jax.local_devices(), group=group)
    assert trainer.train("trader", Countdown(), np.arange(10, 15), TWO).tolist() == [4, 5, 6, 7, 8]


def test_a_value_that_is_not_finite_is_named_and_never_saved():
    saver = Saver()
    with pytest.raises(TrainingError, match="epoch 3: loss of member 1"):
        Trainer(jax.local_devices(), saver).train("trader", Countdown(), np.array([9, 5]), TWO)
    assert saver.saved == (2, [5, 1])


TRACED = []


@dataclass(frozen=True)
class Noted(Countdown):
    def epoch(self, state, member, data):
        TRACED.append(self.epochs)
        return super().epoch(state, member, data)


def test_a_stage_is_traced_once_and_a_later_process_finds_that_trace(tmp_path):
    trainer, members, before = Trainer(jax.local_devices()[:1]), np.array([9, 8]), jax.config.jax_compilation_cache_dir

    def afresh(learner, data=TWO):
        compilation._compiled.cache_clear()
        return trainer.train("trader", learner, members, data).tolist()

    jax.config.update("jax_compilation_cache_dir", str(tmp_path))
    try:
        trainer.precompile(Noted(2), members * 0, TWO * 0)
        assert TRACED == [2]
        assert trainer.train("trader", Noted(2), members, TWO).tolist() == afresh(Noted(2)) == [5, 4]
        assert TRACED == [2]
        (kept,) = tmp_path.glob("traced-*")
        kept.write_bytes(kept.read_bytes()[:-9])
        assert afresh(Noted(2)) == afresh(Noted(2), np.float32([2, 0, 0, 0, 0])) == [5, 4]
        assert afresh(Noted(1)) == [7, 6]
        assert TRACED == [2, 2, 2, 1], "a damaged file, other shapes and another learner are traced anew"
    finally:
        jax.config.update("jax_compilation_cache_dir", before)


@dataclass(frozen=True)
class Impatient(Countdown):
    def is_finished(self, health):
        return health["loss"].max() < 3


class Keeper(Watcher):
    kept = None

    def restore(self, stage, like):
        return self.kept

    def epoch(self, stage, done, epochs, health, group, states):
        self.kept = Restored(done, group, states(), finished=done == epochs)


def test_a_stage_that_stops_early_is_saved_as_finished():
    trainer = Trainer(jax.local_devices()[:1], Keeper())
    for _ in range(2):
        assert trainer.train("trader", Impatient(5), np.array([12, 11]), TWO).tolist() == [8, 7]
        assert trainer.watcher.kept.epochs == 2


@pytest.mark.parametrize(("rows", "padded"), [(1, 1), (3000, 4096), (4096, 4096), (2**19 + 1, 3 * 2**18)])
def test_data_is_sent_whole_and_padded_with_zeros(rows, padded):
    data = {"x": np.ones((rows, 2), np.float32), "flag": np.ones(rows, bool), "none": np.ones((rows, 3, 0), np.int8)}
    for name, sent in Placement((jax.devices()[0],), 1).replicate(data).items():
        assert sent.shape == (padded, *data[name].shape[1:])
        np.testing.assert_array_equal(sent[:rows], data[name], strict=True)
        assert not np.asarray(sent)[rows:].any()


@pytest.mark.long
def test_a_whole_job_on_three_devices_matches_that_on_one(bars_run, tmp_path):
    program = """
import sys, jax, foxhunt
from markets import TINY, tiny_bars
used, gather = [], jax.device_get
def noting(tree):
    if isinstance(tree, list) and isinstance(tree[0], dict) and "gradient_norm" in tree[0]:
        used.append([[shard.device.id for shard in part["gradient_norm"].addressable_shards] for part in tree])
    return gather(tree)
jax.device_get = noting
foxhunt.run(tiny_bars(), sys.argv[1], config=TINY)
print(used)
"""
    if jax.default_backend() != "cpu":
        pytest.skip("compares simulated devices with the CPU")
    env = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "3"}
    command = [sys.executable, "-c", program, tmp_path / "run"]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], env=env, capture_output=True, text=True)
    assert done.stdout.strip() == str([[[0, 1, 2]] * 2] * (3 + 5)), done.stderr
    # The program for several devices rounds differently, which soon makes a trader sample other steps.
    ours, alone = foxhunt.open_run(tmp_path / "run"), bars_run.run
    health = [pd.read_json(run.folder / "health.jsonl", lines=True).gradient_norm.tolist() for run in (ours, alone)]
    np.testing.assert_allclose(health[0][:3], health[1][:3], rtol=1e-3)
    np.testing.assert_allclose(ours.decisions.p_up_10, alone.decisions.p_up_10, atol=1e-4)
    assert (ours.decisions.target == alone.decisions.target).mean() > 0.9


@pytest.mark.long
def test_data_of_about_the_same_length_needs_no_new_programs(bars_run, tmp_path, monkeypatch):
    lowered, original = [], jax.stages.Lowered.compile

    def compile_and_note(self, *options):
        if threading.current_thread().name.startswith("compiler"):
            lowered.append(self.as_text())
        return original(self, *options)

    monkeypatch.setattr(jax.stages.Lowered, "compile", compile_and_note)
    monkeypatch.setattr("foxhunt.workflows.lifecycle.write_report", lambda folder: None)
    compilation._compiled.cache_clear()
    for rows in (12_000, 16_000):
        foxhunt.run(tiny_bars(rows=rows), tmp_path / str(rows), config=TINY)
        assert len(lowered) == len(set(lowered)) == 4


@pytest.mark.parametrize(("rows", "folds"), [(2003, 1), (10_001, 3), (99_999, 7)])
def test_folds_are_purged_and_their_test_parts_tile_the_end(rows, folds):
    cut = walk_forward(rows, SplitSettings(folds=folds), 100)
    assert [row for fold in cut for row in fold.test] == list(range(cut[0].test.start, rows))
    for train, validation, test in cut:
        assert (train.start, validation.start - train.stop, test.start - validation.stop) == (0, 100, 100)
    refit = refit_fold(cut[-1])
    assert (refit.validation.stop, refit.validation.start - refit.train.stop, len(refit.test)) == (rows, 100, 0)


def test_too_few_rows_and_too_small_a_gap_are_refused():
    with pytest.raises(DataError, match="at least 1,961"):
        walk_forward(1000, SplitSettings(), 100)
    with pytest.raises(ConfigError, match="gap"):
        walk_forward(10_000, SplitSettings(gap=99), 100)
