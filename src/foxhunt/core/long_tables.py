"""Tables with so many rows that the host should not hold them: they stay on the device, and are read in pieces."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import DTypeLike, NDArray

LONG = 2**21
"""Rows from which a book's tables stay on the device. Below it, compiling the transfers costs more than it saves."""

_COARSEST = 2**18
_WRITE, _READ, _SHORT_READ = 2**16, 2**14, 2**10


class LongTable:
    """Indexed like a NumPy array whose first index picks rows, and answers with one. `read` gives any few rows."""

    def __init__(self, count: int, read: Callable[[NDArray[np.int64]], np.ndarray], like: np.ndarray) -> None:
        self.read, self.shape, self.dtype = read, (count, *like.shape[1:]), like.dtype

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def nbytes(self) -> int:
        return int(np.prod(self.shape)) * self.dtype.itemsize

    def __getitem__(self, index: Any) -> np.ndarray:
        rows, *within = index if isinstance(index, tuple) else (index,)
        if isinstance(rows, slice):
            rows = np.arange(*rows.indices(len(self)))
        elif rows.dtype == bool:
            rows = np.flatnonzero(rows)
        if len(rows) and not 0 <= rows.min() <= rows.max() < len(self):
            raise IndexError(f"Rows {rows.min()} to {rows.max()} are not all among the table's {len(self)}.")
        own = (slice(None), *within)
        out = np.empty((len(rows), *np.empty((0, *self.shape[1:]))[own].shape[1:]), self.dtype)
        for first in range(0, len(rows), _READ):
            out[first : first + _READ] = self.read(rows[first : first + _READ])[own]
        return out

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)


class DeviceTable(LongTable):
    """It is written once, from the first row to the last. `array` is `padded` with zeros, as training needs."""

    def __init__(self, count: int, like: np.ndarray, device: jax.Device) -> None:
        self.device, self.shape, self.dtype = device, (count, *like.shape[1:]), like.dtype
        self.array = jnp.zeros((padded(count), *like.shape[1:]), like.dtype, device=device)
        self._waiting: list[np.ndarray] = []
        self._sent = 0

    def read(self, rows: NDArray[np.int64]) -> np.ndarray:  # type: ignore[override]
        index = np.zeros(_SHORT_READ if len(rows) <= _SHORT_READ else _READ, np.int32)
        index[: len(rows)] = rows
        return np.asarray(_take(self.array, index))[: len(rows)]

    def __setitem__(self, rows: slice, values: np.ndarray) -> None:
        assert rows.start == self._sent + sum(map(len, self._waiting))
        self._waiting.append(values)
        size, stop = min(_WRITE, len(self.array)), rows.start + len(values)
        while stop - self._sent >= size or self._sent < stop == len(self):
            whole = np.concatenate(self._waiting) if len(self._waiting) > 1 else self._waiting[0]
            block = np.zeros((size, *self.shape[1:]), self.dtype)
            block[: len(whole)] = whole[:size]
            self.array = jax.block_until_ready(_put(self.array, block, np.int32(self._sent)))
            self._waiting, self._sent = [whole[size:].copy()], self._sent + size


def new_table(count: int, like: np.ndarray, device: jax.Device | None) -> np.ndarray | DeviceTable:
    """For `count` rows like those of `like`, on `device` if one is given. Only the host has 64-bit numbers."""
    if device is None or like.dtype.itemsize > 4:
        return np.empty((count, *like.shape[1:]), like.dtype)
    return DeviceTable(count, like, device)


def device_of(table: object) -> jax.Device | None:
    """Where tables that are as long as this one belong."""
    return table.device if isinstance(table, DeviceTable) else None


def derived(function: Callable[[Any], np.ndarray], tables: Any, rows: Any = slice(None), lazily: bool = False) -> Any:
    """`function` of a tree of tables' `rows`, row by row. Of long tables, rows are only computed when they are read."""

    def at(index: Any) -> np.ndarray:
        return function(jax.tree.map(lambda table: table[index], tables))

    first = jax.tree.leaves(tables)[0]
    if not (lazily or isinstance(first, LongTable)) or not isinstance(rows, slice):
        return at(rows)
    start, stop, step = rows.indices(len(first))
    return LongTable(len(range(start, stop, step)), lambda index: at(start + step * index), at(slice(1)))


def padded(rows: int) -> int:
    """The next power of two, or for long data the next multiple of a large one."""
    step = min(1 << (rows - 1).bit_length(), _COARSEST)
    return -(-rows // step) * step


@jax.jit
def _take(array: jax.Array, rows: jax.Array) -> jax.Array:
    return array[rows]


@partial(jax.jit, donate_argnums=0)
def _put(array: jax.Array, block: jax.Array, first: jax.Array) -> jax.Array:
    return jax.lax.dynamic_update_slice_in_dim(array, block, first, 0)
