"""The fused recurrence: the programs of recurrence_programs.py as JAX functions. Importing this needs jax-triton."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from foxhunt.nn.triton import recurrence_programs
from foxhunt.nn.triton.launch import launch

_WARP = 32


def sweep_forward(w_rec: Array, bias: Array, rate: Array, h: Array, drive: Array, dt: Array, *, keep: bool) -> tuple:
    """See `recurrence.sweep_forward`."""
    kept = drive.shape if keep else (1,)
    arrays, shapes = (w_rec, bias, rate, h, drive, dt), (drive.shape, h.shape, kept, kept)
    states, last, before, target = _sweep(recurrence_programs.forward, arrays, shapes, KEEP=keep)
    return states, last, (before, target) if keep else ()


def sweep_back(
    w_rec: Array, rate: Array, dt: Array, kept: tuple, d_states: Array, d_last: Array, *, timed: bool
) -> tuple:
    """See `recurrence.sweep_back`."""
    before, target = kept
    arrays, shapes = (w_rec, rate, dt, before, target, d_states, d_last), (before.shape, *[d_last.shape] * 3, dt.shape)
    d_drive, d_first, d_bias, d_rate, d_dt = _sweep(recurrence_programs.back, arrays, shapes, TIMED=timed)
    d_w_rec = before.reshape(-1, len(rate)).T @ d_drive.reshape(-1, len(rate))
    return d_w_rec, d_bias.sum(0), d_rate.sum(0), d_first, d_drive, d_dt if timed else None


def _sweep(program: Any, arrays: tuple[Array, ...], shapes: tuple[tuple[int, ...], ...], **flags: bool) -> tuple:
    if any(array.dtype != jnp.float32 for array in arrays):
        raise TypeError(f"The fused kernel takes float32, but got {[str(array.dtype) for array in arrays]}.")
    time, batch, channels = shapes[0]
    width = max(_WARP, 1 << (channels - 1).bit_length())
    like = [jax.ShapeDtypeStruct(shape, jnp.float32) for shape in shapes]
    sizes = {"TIME": time, "BATCH": batch, "CHANNELS": channels, "WIDTH": width}
    return launch(program, arrays, like, batch, num_warps=width // _WARP, **sizes, **flags)
