"""A stretch of time as the device sees it: a range of rows for each instrument."""

from collections.abc import Callable, Iterable

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

_FEW = 64
Split = Callable[[range], list[range]]
"""From a range of moments to each instrument's rows."""


def unsplit(moments: range) -> list[range]:
    """The `Split` of a single instrument."""
    return [moments]


def bounds(parts: Iterable[range]) -> Int[np.ndarray, "parts 2"]:
    return np.array([[part.start, max(part.stop, part.start)] for part in parts], np.int32)


def locate(parts: Int[Array, "parts 2"], place: Array) -> tuple[Array, Array]:
    """The row at each `place` along the `parts` laid end to end, and which part it is in.

    >>> [found.tolist() for found in locate(jnp.array([[5, 7], [9, 9], [20, 30]]), jnp.array([0, 1, 2]))]
    [[5, 6, 20], [0, 0, 2]]
    """
    if len(parts) == 1:
        return place + parts[0, 0], jnp.zeros_like(place)
    ends = jnp.cumsum(parts[:, 1] - parts[:, 0])
    method = "compare_all" if len(parts) <= _FEW else "scan_unrolled"
    part = jnp.searchsorted(ends[:-1], place, "right", method=method).astype(jnp.int32)
    return place + (parts[:, 1] - ends)[part], part
