"""`layers.mix` as one kernel each way, where XLA needs a dozen. Importing this needs jax-triton."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from foxhunt.nn.layers import EPSILON
from foxhunt.nn.triton import mixing_programs
from foxhunt.nn.triton.launch import launch

_FORWARD_TILE, _BACK_TILE = 1024, 4096
"""Elements that a program takes."""


@jax.custom_vjp
def mix(skip: Array, both: Array, bias: Array, gain: Array, shift: Array) -> Array:
    """See `layers.mix`. `skip` and `both` have one axis of rows."""
    count, options = _tiling(skip, _FORWARD_TILE)
    return launch(mixing_programs.forward, (skip, both, bias, gain, shift), (skip,), count, num_warps=4, **options)[0]


def _forward(*arrays: Array) -> tuple[Array, tuple]:
    return mix(*arrays), arrays[:4]


def _backward(kept: tuple, d_out: Array) -> tuple:
    skip, both = kept[:2]
    count, options = _tiling(skip, _BACK_TILE)
    like = (skip, both, jax.ShapeDtypeStruct((count, 4, skip.shape[1]), jnp.float32))
    d_skip, d_both, shares = launch(mixing_programs.back, (*kept, d_out), like, count, num_warps=8, **options)
    sums = shares.sum(0)
    return d_skip, d_both, sums[:2].ravel(), sums[2], sums[3]


mix.defvjp(_forward, _backward)


def _tiling(skip: Array, elements: int) -> tuple[int, dict[str, Any]]:
    rows, width = skip.shape
    padded = 1 << (width - 1).bit_length()
    tile = max(elements // padded, 1)
    return -(-rows // tile), {"ROWS": rows, "WIDTH": width, "TILE": tile, "PADDED": padded, "EPSILON": EPSILON}
