"""The fused recurrence: launching the programs of kernel_programs.py from JAX, under any number of `vmap`s.

Importing this needs jax-triton. `recurrence.why_not_fused` says whether it can be used.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import jax_triton
from jax.custom_batching import custom_vmap
from jaxtyping import Array

from foxhunt.nn import kernel_programs

Shape = tuple[int, ...]

_WARP = 32


def sweep_forward(w_rec: Array, bias: Array, rate: Array, h: Array, drive: Array, dt: Array, *, keep: bool) -> tuple:
    """See `recurrence.sweep_forward`."""
    kept = drive.shape if keep else (1,)
    launch = _launcher(kernel_programs.forward, (drive.shape, h.shape, kept, kept), KEEP=keep)
    return _as_one_member(launch, w_rec, bias, rate, h, drive, dt)[: 4 if keep else 2]


def sweep_back(
    w_rec: Array, rate: Array, dt: Array, before: Array, target: Array, d_states: Array, d_last: Array, *, timed: bool
) -> tuple:
    """See `recurrence.sweep_back`."""
    launch = _launcher(kernel_programs.back, (before.shape, *[d_last.shape] * 3, dt.shape), TIMED=timed)
    return _as_one_member(launch, w_rec, rate, dt, before, target, d_states, d_last)[: 5 if timed else 4]


def _as_one_member(launch: Callable[..., tuple], *arrays: Array) -> tuple:
    if any(array.dtype != jnp.float32 for array in arrays):
        raise TypeError(f"The fused kernel takes float32, but got {[str(array.dtype) for array in arrays]}.")
    return tuple(out[0] for out in launch(*(array[None] for array in arrays)))


def _launcher(program: Any, shapes: tuple[Shape, ...], **flags: bool) -> Callable[..., tuple]:
    """`program` as a function of arrays that lead with an axis of members. `vmap` folds its own axis into that one."""
    time, batch, channels = shapes[0]
    width = max(_WARP, 1 << (channels - 1).bit_length())

    @custom_vmap
    def launch(*arrays: Array) -> tuple:
        members = len(arrays[0])
        return jax_triton.triton_call(
            *arrays,
            kernel=program,
            out_type=tuple(jax.ShapeDtypeStruct((members, *shape), jnp.float32) for shape in shapes),
            grid=(batch, members),
            num_warps=width // _WARP,
            num_stages=1,
            TIME=time,
            BATCH=batch,
            CHANNELS=channels,
            WIDTH=width,
            **flags,
        )

    @launch.def_vmap
    def _(size: int, mapped: list[bool], *arrays: Array) -> tuple[tuple, tuple]:
        full = (a if has else jnp.broadcast_to(a, (size, *a.shape)) for a, has in zip(arrays, mapped, strict=True))
        outs = launch(*(array.reshape(-1, *array.shape[2:]) for array in full))
        return tuple(out.reshape(size, -1, *out.shape[1:]) for out in outs), (True,) * len(outs)

    return launch
