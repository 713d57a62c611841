"""Trees of arrays: choosing between two, and running a compiled function over any number of rows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, pairwise
from typing import Any, TypeAlias, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from foxhunt.core.long_tables import new_table

AnyArray: TypeAlias = Any
"""What NumPy computes over a history and JAX inside a compiled step. mypy cannot follow sums of the two's union."""

ArrayT = TypeVar("ArrayT", jax.Array, np.ndarray)
"""For a function that answers NumPy's arrays with NumPy's, and JAX's with JAX's."""

State = TypeVar("State")
Out = TypeVar("Out")


def in_chunks(
    step: Callable[[State, NDArray[np.int64]], tuple[State, Out]],
    state: State,
    count: int,
    size: int,
    device: jax.Device | None = None,
) -> tuple[State, Out]:
    """Carry `state` through `step(state, rows)` for rows 0 to `count`, and join its outputs on the host or on `device`.

    Every call gets `size` row numbers, the last filled up with repeats of the final row. So one compilation serves any
    length, and a row's bits do not depend on what follows it.

    >>> in_chunks(lambda calls, rows: (calls + 1, 10 * rows), 0, count=5, size=2)
    (3, array([ 0, 10, 20, 30, 40]))
    """
    for first in range(0, count, size):
        state, part = step(state, np.minimum(np.arange(first, first + size), count - 1))
        if not first:
            whole = jax.tree.map(lambda leaf: new_table(count, leaf, device), part)
        for into, values in zip(jax.tree.leaves(whole), jax.device_get(jax.tree.leaves(part)), strict=True):
            into[first : first + size] = values[: count - first]
    return state, whole


def in_lanes(
    step: Callable[[State, NDArray[np.int64]], tuple[State, Out]],
    state: State,
    parts: Sequence[range],
    shape: tuple[int, int],
) -> Out:
    """`in_chunks` for many `parts` at once, each from the same `state`. Calls get row numbers of (time, lanes).

    Rows up to the last of all parts that lie in none of them get zeros.
    """
    (length, lanes), count = shape, parts[-1].stop
    bounds = np.array(sorted(((part.start, part.stop) for part in parts if part), key=lambda own: own[0] - own[1]))

    def pieces() -> Iterator[tuple[NDArray[np.int64], Out]]:
        for first in range(0, len(bounds), lanes):
            (starts, stops), carried = np.pad(bounds[first : first + lanes], ((0, lanes), (0, 0)))[:lanes].T, state
            for offset in range(0, stops[0] - starts[0], length):
                rows = starts + np.arange(offset, offset + length)[:, None]
                carried, part = step(carried, np.where(rows < stops, rows, starts))
                yield np.where(rows < stops, rows, -1), part

    return scattered(count, pieces())


def scattered(count: int, pieces: Iterable[tuple[NDArray[np.int64], Out]]) -> Out:
    """`count` rows of zeros, with each of `pieces` written at its rows. A row of -1 is left out."""
    whole = None
    # Each is written once the next is under way, so that JAX computes meanwhile.
    for (rows, part), _ in pairwise(chain(pieces, [(np.zeros(0, np.int64), None)])):
        part = jax.device_get(part)
        if whole is None:
            whole = jax.tree.map(
                lambda leaf, axes=rows.ndim: np.zeros((count + 1, *leaf.shape[axes:]), leaf.dtype), part
            )
        for into, values in zip(jax.tree.leaves(whole), jax.tree.leaves(part), strict=True):
            into[rows] = values
    return cast(Out, jax.tree.map(lambda leaf: leaf[:count], whole))


def pick(condition: jax.Array, yes: Out, no: Out) -> Out:
    """`jnp.where` over trees."""
    return jax.tree.map(lambda one, other: jnp.where(condition, one, other), yes, no)


def carried(values: np.ndarray, fresh: np.ndarray) -> np.ndarray:
    """At each place the latest of `values` where `fresh` held, and zero before the first."""
    return np.concatenate([np.zeros(1, values.dtype), values[fresh]])[np.cumsum(fresh)]


def gathered(rows: NDArray[np.int64], values: AnyArray) -> np.ndarray:
    """`values[rows]`, but quicker."""
    if not isinstance(values, np.ndarray):
        return cast(np.ndarray, values[rows])
    if values.strides[0] == 0:
        return np.broadcast_to(values[0], rows.shape + values.shape[1:])
    return values.take(rows, 0) if values.flags.c_contiguous else values[rows]


def zeros_of(make: Callable[[], Out]) -> Out:
    """NumPy's zeros in the shapes of what `make` gives. JAX would compile a program for each."""
    return cast(Out, jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), jax.eval_shape(make)))
