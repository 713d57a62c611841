import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from foxhunt.errors import ConfigError, DataError, TrainingError
from foxhunt.evidence.splits import SplitSettings, refit_fold, walk_forward
from foxhunt.training import Trainer, Watcher


@dataclass(frozen=True)
class Countdown:
    epochs: int = 3

    def start(self, member, data):
        return member * 1.0

    def epoch(self, state, member, data):
        return state - data, {"loss": jnp.sqrt(state - data)}

    def result(self, state):
        return state

    def working_bytes(self, data):
        return 1


class Saver(Watcher):
    def epoch(self, stage, done, epochs, health, group, states):
        self.saved = done, states().tolist()


@pytest.mark.parametrize("group", [1, 2, 5])
def test_any_grouping_gives_each_member_its_own_result(group):
    trainer = Trainer(jax.local_devices(), group=group)
    assert trainer.train("trader", Countdown(), np.arange(10, 15), np.float32(2)).tolist() == [4, 5, 6, 7, 8]


def test_a_value_that_is_not_finite_is_named_and_never_saved():
    saver = Saver()
    with pytest.raises(TrainingError, match="epoch 3: loss of member 1"):
        Trainer(jax.local_devices(), saver).train("trader", Countdown(), np.array([9, 5]), np.float32(2))
    assert saver.saved == (2, [5, 1])


def test_members_are_dealt_over_several_devices():
    program = """
import jax, numpy as np
from foxhunt import training
from test_training import Countdown
used, original = set(), training.compiler_options
training.compiler_options = lambda device, small: used.add(device.id) or original(device, small)
result = training.Trainer(jax.devices(), group=2).train("trader", Countdown(), np.arange(10, 17), np.float32(2))
print(result.astype(int).tolist(), sorted(used))
"""
    env = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "3"}
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=Path(__file__).parent, env=env, capture_output=True, text=True
    )
    assert done.stdout.strip() == "[4, 5, 6, 7, 8, 9, 10] [0, 1, 2]", done.stderr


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
