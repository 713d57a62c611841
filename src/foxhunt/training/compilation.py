"""Compiling a learner: for the devices that its members are placed on, for padded data, in the background."""

from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, lru_cache
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np
from jaxtyping import Array, PyTree

from foxhunt.core.devices import Device, compiler_options
from foxhunt.core.long_tables import DeviceTable, padded
from foxhunt.core.threads import cpu_cores
from foxhunt.training.traces import traced

Health = dict[str, Any]

_ALIGNMENT, _LARGE, _PIECE = 64, 2**27, 2**16


class Learner(Protocol):
    """Pure functions of one member. It must be hashable, and those with the same `repr` share their compilations.

    `member` is a tree of small arrays (row ranges, a seed). `data` is a tree of arrays that all members share, with a
    leading axis of rows. Rows of zeros are added at its end, so its length must mean nothing.
    """

    def __hash__(self) -> int: ...

    @property
    def epochs(self) -> int: ...

    @property
    def options(self) -> Mapping[str, Mapping[str, Any]]:
        """By platform, XLA options that make an epoch faster to compile or to run."""

    def start(self, member: PyTree, data: PyTree) -> PyTree:
        """The state before training: a tree of plain arrays that holds everything that training changes."""

    def epoch(self, state: PyTree, member: PyTree, data: PyTree) -> tuple[PyTree, Health]:
        """One epoch, and its health record: small arrays by name. A value that is not finite stops the run."""

    def is_finished(self, health: Health) -> bool:
        """Whether all members' records of an epoch show that more epochs would not help."""

    def result(self, state: PyTree) -> PyTree:
        """The part of a finished state that is kept. It is given many members' states at once."""

    def working_bytes(self, data: PyTree) -> int:
        """About how much device memory one member's epoch needs."""


class Placement(NamedTuple):
    """The members that one call trains: a group of `group` on each of `devices`, which never talk to each other."""

    devices: tuple[Device, ...]
    group: int

    @property
    def size(self) -> int:
        return len(self.devices) * self.group

    def sharding(self, *, split: bool) -> jax.sharding.Sharding:
        """Of arrays whose leading axis is `split` among the devices, or that are whole on each."""
        if len(self.devices) == 1:
            return jax.sharding.make_single_device_sharding(self.devices[0])
        return jax.NamedSharding(jax.sharding.Mesh(self.devices, ("members",)), jax.P("members") if split else jax.P())

    def shard(self, members: PyTree) -> PyTree:
        """Arrays with a leading axis of `size`, as the programs take them."""
        return jax.device_put(members, self.sharding(split=True))

    def replicate(self, data: PyTree) -> PyTree:
        """`data` as the programs take it: padded, so that data of about the same length shares them."""

        def one(rows: np.ndarray | DeviceTable) -> jax.Array:
            if isinstance(rows, np.ndarray) and rows.nbytes > _LARGE and self.devices[0].platform != "cpu":
                # In one piece, the host would keep a buffer of that size for good.
                table = DeviceTable(len(rows), rows, self.devices[0])
                for first in range(0, len(rows), _PIECE):
                    table[first : first + _PIECE] = rows[first : first + _PIECE]
                return one(table)
            if isinstance(rows, DeviceTable):
                return jax.device_put(rows.array, self.sharding(split=False))
            # JAX takes an aligned array on the CPU as it is, with no second copy.
            shape = (padded(len(rows)), *rows.shape[1:])
            memory = np.zeros(np.prod(shape) * rows.itemsize + _ALIGNMENT, np.uint8)
            whole = np.ndarray(shape, rows.dtype, memory, -memory.ctypes.data % _ALIGNMENT)
            whole[: len(rows)] = rows
            return jax.block_until_ready(jax.device_put(whole, self.sharding(split=False)))

        return jax.tree.map(one, data)


class Programs(NamedTuple):
    """`start` and `epoch` for a placement. `epoch` reuses the memory of the state that it is given."""

    start: Future[Callable[..., PyTree]]
    epoch: Future[Callable[..., tuple[PyTree, Health]]]


def compile_programs(learner: Learner, members: PyTree, data: PyTree, placement: Placement) -> Programs:
    """Return as soon as both are traced. Only the shapes of `members` and `data` matter."""
    inputs, structure = jax.tree.flatten(_inputs(members, data, placement))
    return _compiled(learner, placement, structure, tuple(inputs))


@lru_cache(maxsize=32)
def _compiled(learner: Learner, placement: Placement, structure: Any, shapes: tuple) -> Programs:
    (start, epoch), device, inputs = _jitted(learner, placement), placement.devices[0], structure.unflatten(shapes)
    state = _shaped(start.eval_shape(*inputs), lambda _: placement.size, placement.sharding(split=True))
    (own, states), given = jax.tree.flatten(state), list(shapes)

    def flat_epoch(own: list[Array], given: list[Array]) -> tuple[list[Array], Health]:
        state, health = epoch(jax.tree.unflatten(states, own), *structure.unflatten(given))
        return jax.tree.leaves(state), health

    def compiled_epoch(lowered: jax.stages.Lowered) -> Callable[..., tuple[PyTree, Health]]:
        program = lowered.compile(compiler_options(device, learner.options))

        def call(state: PyTree, *inputs: PyTree) -> tuple[PyTree, Health]:
            own, health = program(jax.tree.leaves(state), jax.tree.leaves(inputs))
            return jax.tree.unflatten(states, own), health

        return call

    first = _compilers().submit(start.lower(*inputs).compile, compiler_options(device, {}, runs_once=True))
    alone = len(placement.devices) == 1
    kept = traced(flat_epoch, f"{learner!r} {structure}", device, own, given) if alone else flat_epoch
    return Programs(first, _compilers().submit(compiled_epoch, jax.jit(kept, donate_argnums=0).lower(own, given)))


def state_shapes(learner: Learner, members: PyTree, data: PyTree, placement: Placement) -> PyTree:
    """Of all members together. Naming the `placement` that will be compiled saves tracing twice."""
    state = _jitted(learner, placement)[0].eval_shape(*_inputs(members, data, placement))
    return _shaped(state, lambda _: len(jax.tree.leaves(members)[0]), None)


@cache
def _compilers() -> ThreadPoolExecutor:
    """One compilation keeps about two cores busy. More of them at once would only take more memory."""
    return ThreadPoolExecutor(max(1, cpu_cores() // 2), "compiler")


def _inputs(members: PyTree, data: PyTree, placement: Placement) -> tuple[PyTree, PyTree]:
    own = _shaped(members, lambda _: placement.size, placement.sharding(split=True))
    return own, _shaped(data, padded, placement.sharding(split=False))


def _shaped(tree: PyTree, leading: Callable[[int], int], sharding: jax.sharding.Sharding | None) -> PyTree:
    """The shapes and types of `tree`, with each leading axis changed."""

    def one(leaf: jax.ShapeDtypeStruct) -> jax.ShapeDtypeStruct:
        dtype = jax.dtypes.canonicalize_dtype(leaf.dtype)
        return jax.ShapeDtypeStruct((leading(leaf.shape[0]), *leaf.shape[1:]), dtype, sharding=sharding)

    return jax.tree.map(one, tree)


@cache
def _jitted(learner: Learner, placement: Placement) -> tuple[Any, Any]:
    def on_each_device(function: Callable[..., PyTree], own: int) -> Callable[..., PyTree]:
        if len(placement.devices) == 1:
            return _for_each_member(function)
        mesh, split = jax.sharding.Mesh(placement.devices, ("members",)), jax.P("members")
        specs = (*[split] * own, jax.P())
        return jax.shard_map(_for_each_member(function), mesh=mesh, in_specs=specs, out_specs=split, check_vma=False)

    return jax.jit(on_each_device(learner.start, 1)), on_each_device(learner.epoch, 2)


def _for_each_member(function: Callable[..., PyTree]) -> Callable[..., PyTree]:
    """`vmap` over all arguments but the last. A group of one is unwrapped instead, which XLA lays out much better."""

    def batched(*arguments: PyTree) -> PyTree:
        *own, data = arguments
        if len(jax.tree.leaves(own)[0]) > 1:
            return jax.vmap(lambda *one: function(*one, data))(*own)
        return jax.tree.map(lambda leaf: leaf[None], function(*jax.tree.map(lambda leaf: leaf[0], own), data))

    return batched
