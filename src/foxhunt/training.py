"""Training many members (folds x seeds) at once: the loop over epochs that the forecaster and the trader share."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Protocol

import jax
import numpy as np
from jaxtyping import PyTree

from foxhunt.devices import Device, compiler_options, cpu_cores
from foxhunt.errors import TrainingError

Health = dict[str, Any]


class Learner(Protocol):
    """Pure functions of one member. It must be hashable, and equal learners share their compilations.

    `member` is a tree of small arrays (row ranges, a seed) and `data` a tree of arrays that all members share.
    A learner whose kernels are mostly too small to fill a GPU says so with a true attribute `small_kernels`.
    """

    def __hash__(self) -> int: ...

    @property
    def epochs(self) -> int: ...

    def start(self, member: Any, data: Any) -> Any:
        """The state before training: a tree of plain arrays that holds everything that training changes."""

    def epoch(self, state: Any, member: Any, data: Any) -> tuple[Any, Health]:
        """One epoch, and its health record: small arrays by name. A value that is not finite stops the run."""

    def result(self, state: Any) -> Any:
        """What is kept of a finished state."""

    def working_bytes(self, data: Any) -> int:
        """About how much device memory one member's epoch needs."""


class Watcher:
    """Told of each epoch. Whatever prints or writes during training does so from a subclass."""

    def restore(self, stage: str, like: PyTree) -> tuple[int, int, PyTree] | None:
        """Epochs done, members to a group, and all members' states shaped as `like`, if this stage was begun before."""
        return None

    def begin(self, stage: str, done: int, epochs: int) -> None:
        """A stage starts, or goes on after `done` epochs."""

    def epoch(
        self, stage: str, done: int, epochs: int, health: Health, group: int, states: Callable[[], PyTree]
    ) -> None:
        """An epoch ended well. Arrays have a leading axis of members; `states()` fetches them to the host."""


@dataclass(frozen=True)
class Trainer:
    """Runs learners on `devices`.

    Members are batched in groups of one size, and a group's epoch is one compiled call. On GPUs the groups are as large
    as memory allows and are dealt over the devices. On the CPU a group is one member, and the cores share them out.
    """

    devices: list[Device]
    watcher: Watcher = field(default_factory=Watcher)
    group: int | None = None

    @property
    def on_gpu(self) -> bool:
        return bool(self.devices[0].platform == "gpu")

    def train(self, stage: str, learner: Learner, members: PyTree, data: PyTree) -> PyTree:
        """Every member's result, on the host. `members` and the result have a leading axis of members."""
        count = len(jax.tree.leaves(members)[0])
        start, epoch, result = compiled(learner)
        restored = self.watcher.restore(stage, jax.eval_shape(start, members, data))
        done, size, saved = restored or (0, self.group or self._group_size(learner, data, count), None)
        size = min(size, count)
        # The last group repeats its last member if it must, so that every group has the one compiled shape.
        groups = [np.minimum(np.arange(first, first + size), count - 1) for first in range(0, count, size)]
        homes = [self.devices[index % len(self.devices)] for index in range(len(groups))]
        shared = {device: jax.device_put(data, device) for device in set(homes)}

        def deal(tree: PyTree) -> list[PyTree]:
            return [jax.device_put(_take(tree, group), home) for group, home in zip(groups, homes, strict=True)]

        def gather(parts: list[PyTree]) -> PyTree:
            return jax.tree.map(lambda *leaves: np.concatenate(leaves)[:count], *jax.device_get(parts))

        dealt = deal(members)
        states = deal(saved) if restored else [start(m, shared[home]) for m, home in zip(dealt, homes, strict=True)]
        self.watcher.begin(stage, done, learner.epochs)
        if done < learner.epochs:
            # Compiling up front keeps the threads below from each compiling the same program.
            programs = {
                home: epoch.lower(states[homes.index(home)], dealt[homes.index(home)], shared[home]).compile(
                    compiler_options(home, getattr(learner, "small_kernels", False))
                )
                for home in shared
            }

        def advance(index: int) -> Health:
            states[index], health = programs[homes[index]](states[index], dealt[index], shared[homes[index]])
            return jax.block_until_ready(health)

        with ThreadPoolExecutor(len(self.devices) if self.on_gpu else cpu_cores()) as pool:
            for number in range(done + 1, learner.epochs + 1):
                health = gather(list(pool.map(advance, range(len(groups)))))
                _require_finite(stage, number, health)
                self.watcher.epoch(stage, number, learner.epochs, health, size, lambda: gather(states))
        return gather([result(state) for state in states])

    def _group_size(self, learner: Learner, data: PyTree, count: int) -> int:
        if not self.on_gpu:
            return 1
        # The card's size, not what happens to be free: the same machine must always form the same groups.
        room = self.devices[0].memory_stats()["bytes_limit"] - sum(leaf.nbytes for leaf in jax.tree.leaves(data))
        most = max(1, int(0.7 * room) // learner.working_bytes(data))
        rounds = -(-count // (most * len(self.devices)))
        return -(-count // (rounds * len(self.devices)))


@cache
def compiled(learner: Learner) -> tuple[Any, Any, Any]:
    """`start`, `epoch` and `result` for a group of members. `epoch` reuses the memory of the state that it is given."""
    return (
        jax.jit(_for_each_member(learner.start)),
        jax.jit(_for_each_member(learner.epoch), donate_argnums=0),
        jax.vmap(learner.result),
    )


def _for_each_member(function: Callable[..., PyTree]) -> Callable[..., PyTree]:
    """`vmap` over all arguments but the last. A group of one is unwrapped instead, which XLA lays out much better."""

    def batched(*arguments: PyTree) -> PyTree:
        *own, data = arguments
        if len(jax.tree.leaves(own)[0]) > 1:
            return jax.vmap(lambda *one: function(*one, data))(*own)
        return jax.tree.map(lambda leaf: leaf[None], function(*jax.tree.map(lambda leaf: leaf[0], own), data))

    return batched


def _take(tree: PyTree, index: np.ndarray) -> PyTree:
    return jax.tree.map(lambda leaf: np.asarray(leaf)[index], tree)


def _require_finite(stage: str, epoch: int, health: Health) -> None:
    broken = {name: np.argwhere(~np.isfinite(values)) for name, values in health.items()}
    names = [name for name, where in broken.items() if len(where)]
    if names:
        raise TrainingError(
            f"Training the {stage} stopped in epoch {epoch}: {', '.join(names)} of member {broken[names[0]][0][0]} "
            f"is not finite. Try a lower {stage}.learning_rate."
        )
