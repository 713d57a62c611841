"""Training many members (folds x seeds) at once: the loop over epochs that the forecaster and the trader share."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta
from operator import itemgetter
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import PyTree

from foxhunt.core import progress
from foxhunt.core.devices import Device, device_memory
from foxhunt.core.errors import TrainingError
from foxhunt.core.threads import parallel_map
from foxhunt.training.compilation import Health, Learner, Placement, compile_programs, state_shapes


class Restored(NamedTuple):
    epochs: int
    group: int
    """Members to a group."""
    states: PyTree
    finished: bool


class Watcher:
    """Told of each epoch. Whatever writes during training does so from a subclass."""

    def restore(self, stage: str, like: PyTree) -> Restored | None:
        """If this stage was begun before. The states are shaped as `like`."""
        return None

    def begin(self, stage: str, done: int, epochs: int) -> None:
        """A stage starts, or goes on after `done` epochs."""

    def epoch(
        self, stage: str, done: int, epochs: int, health: Health, group: int, states: Callable[[], PyTree]
    ) -> None:
        """An epoch ended well. Arrays have a leading axis of members; `states()` fetches them to the host.

        After the last epoch, a state has None for every array that is no part of the result.
        """


@dataclass(frozen=True)
class Trainer:
    """Runs learners on `devices`.

    Members are batched in groups of one size, a group to a device, and one compiled call takes all devices through an
    epoch. On GPUs the groups are as large as memory allows. On the CPU a group is one member, and each core takes one.
    """

    devices: list[Device]
    watcher: Watcher = field(default_factory=Watcher)
    group: int | None = None

    @property
    def on_gpu(self) -> bool:
        return bool(self.devices[0].platform == "gpu")

    def precompile(self, learner: Learner, members: PyTree, data: PyTree) -> None:
        """A later stage will train on arrays of these shapes. Start compiling it."""
        compile_programs(learner, members, data, self._placement(learner, members, data))

    def train(self, stage: str, learner: Learner, members: PyTree, data: PyTree) -> PyTree:
        """Every member's result, on the host. `members` and the result have a leading axis of members."""
        count, placement = _count(members), self._placement(learner, members, data)
        restored = self.watcher.restore(stage, state_shapes(learner, members, data, placement))
        done, group, saved, finished = restored or (0, placement.group, None, False)
        if done:
            progress.say(f"Resuming the {stage} after epoch {done} of {learner.epochs}.")
        if finished or done == learner.epochs:
            self.watcher.begin(stage, done, learner.epochs)
            return learner.result(saved)
        placement = self._placement(learner, members, data, group)
        programs = compile_programs(learner, members, data, placement)

        # The last round repeats its last member if it must, so that every round has the one compiled shape.
        rounds = [
            np.minimum(np.arange(first, first + placement.size), count - 1) for first in range(0, count, placement.size)
        ]

        def shard(tree: PyTree) -> list[PyTree]:
            return [placement.shard(jax.tree.map(itemgetter(index), jax.device_get(tree))) for index in rounds]

        def gather(parts: list[PyTree]) -> PyTree:
            return jax.tree.map(lambda *leaves: np.concatenate(leaves)[:count], *jax.device_get(parts))

        def advance(index: int) -> Health:
            states[index], health = programs.epoch.result()(states[index], sharded[index], shared)
            return jax.block_until_ready(health)

        sharded, shared = shard(members), placement.replicate(data)
        with progress.task(f"Compiling the {stage}"):
            states = shard(saved) if restored else [programs.start.result()(own, shared) for own in sharded]
            programs.epoch.result()
        self.watcher.begin(stage, done, learner.epochs)
        began = time.monotonic()
        with progress.task(f"Training the {stage}", learner.epochs, done) as count_up:
            for number in range(done + 1, learner.epochs + 1):
                health = gather(parallel_map(advance, range(len(rounds)), threads=1 if self.on_gpu else None))
                _require_finite(stage, number, health)
                last = number if learner.is_finished(health) else learner.epochs
                if number == last:
                    states[:] = [_only_result(learner, state) for state in states]
                self.watcher.epoch(stage, number, last, health, group, lambda: gather(states))
                count_up(1)
                left = timedelta(seconds=round((time.monotonic() - began) / (number - done) * (last - number)))
                progress.say(f"{stage}: epoch {number} of {learner.epochs}, {left} left", only_in_a_log=True)
                if number == last < learner.epochs:
                    progress.say(f"The {stage} stops after epoch {number}: it only gets worse on validation.")
                    break
        return gather([learner.result(state) for state in states])

    def _placement(self, learner: Learner, members: PyTree, data: PyTree, group: int | None = None) -> Placement:
        count = _count(members)
        group = min(group or self.group or self._group_size(learner, count, data), count)
        return Placement(tuple(self.devices[: -(-count // group)]), group)

    def _group_size(self, learner: Learner, count: int, data: PyTree) -> int:
        if not self.on_gpu:
            return 1
        # The card's size, not what happens to be free: the same machine must always form the same groups.
        room = device_memory(self.devices[0]) - sum(leaf.nbytes for leaf in jax.tree.leaves(data))
        most = max(1, int(0.7 * room) // learner.working_bytes(data))
        rounds = -(-count // (most * len(self.devices)))
        return -(-count // (rounds * len(self.devices)))


def _count(members: PyTree) -> int:
    return len(jax.tree.leaves(members)[0])


def _only_result(learner: Learner, state: PyTree) -> PyTree:
    kept = set(map(id, jax.tree.leaves(learner.result(state))))
    return jax.tree.map(lambda leaf: leaf if id(leaf) in kept else None, state)


def _require_finite(stage: str, epoch: int, health: Health) -> None:
    broken = {name: np.argwhere(~np.isfinite(values)) for name, values in health.items()}
    names = [name for name, where in broken.items() if len(where)]
    if names:
        raise TrainingError(
            f"Training the {stage} stopped in epoch {epoch}: {', '.join(names)} of member {broken[names[0]][0][0]} "
            f"is not finite. Try a lower {stage}.learning_rate."
        )
