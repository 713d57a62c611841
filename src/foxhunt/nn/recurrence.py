"""The closed-form continuous-time recurrence: its definition, and two faster ways to run and differentiate it.

    a = exp(-dt / tau)        h = a * h + (1 - a) * tanh(drive + h @ w_rec + bias)

`reference` is that formula under `lax.scan`, differentiated by JAX. `recur` computes the same with a hand-written
backward pass, whose two sweeps over time are either the scans below or the Triton kernels of `triton/recurrence.py`.
"""

import importlib
from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax.custom_derivatives import CustomVJPPrimal, SymbolicZero
from jaxtyping import Array, Float

from foxhunt.core.devices import Device
from foxhunt.nn.support import why_no_kernels

Kernel = Literal["scan", "fused"]
States = Float[Array, "time batch channels"]
State = Float[Array, "batch channels"]
Elapsed = Float[Array, "time batch"]

WIDEST_FUSED = 128
"""The most channels whose recurrent weights fit in the registers of one kernel program."""


class Cell(NamedTuple):
    w_rec: Float[Array, "channels channels"]
    bias: Float[Array, " channels"]
    log_tau: Float[Array, " channels"]


def advance(cell: Cell, h: Array, drive: Array, dt: Array) -> Array:
    """One row. `drive` is the input's share of the pre-activation, and `dt` has the shape of `h` less its last axis."""
    a = jnp.exp(-dt[..., None] * jnp.exp(-cell.log_tau))
    return a * h + (1 - a) * jnp.tanh(drive + h @ cell.w_rec + cell.bias)


def reference(cell: Cell, h: State, drive: States, dt: Elapsed) -> tuple[States, State]:
    """The state after every row, and the last of them."""

    def row(h: State, inputs: tuple[Array, Array]) -> tuple[State, State]:
        h = advance(cell, h, *inputs)
        return h, h

    last, states = jax.lax.scan(row, h, (drive, dt))
    return states, last


def recur(cell: Cell, h: State, drive: States, dt: Elapsed, kernel: Kernel = "scan") -> tuple[States, State]:
    """What `reference` returns, with the same gradients, sooner."""
    return _recur(kernel, cell.w_rec, cell.bias, jnp.exp(-cell.log_tau), h, drive, dt)


def why_not_fused(device: Device, channels: int) -> str | None:
    """What keeps the fused kernel from running there, or None."""
    too_wide = f"it holds at most {WIDEST_FUSED} channels" if channels > WIDEST_FUSED else None
    return too_wide or why_no_kernels(device)


def sweep_forward(w_rec: Array, bias: Array, rate: Array, h: State, drive: States, dt: Elapsed, *, keep: bool) -> tuple:
    """The states, the last state, and with `keep` what `sweep_back` needs.

    On a CPU, fresh memory costs as much as the arithmetic. So one array holds the drive, then its tanh, and in the
    backward sweep its gradient.
    """

    def row(carry: tuple, inputs: tuple[Array, Array]) -> tuple[tuple, State]:
        (before, rows), (index, dt) = carry, inputs
        target = jnp.tanh(_row(rows, index) + before @ w_rec + bias)
        h = target + jnp.exp(-dt[:, None] * rate) * (before - target)
        return (h, _with_row(rows, target, index) if keep else rows), h

    (last, target), states = jax.lax.scan(row, (h, drive), (jnp.arange(len(dt)), dt))
    return states, last, (h, states, target) if keep else ()


def sweep_back(
    w_rec: Array, rate: Array, dt: Elapsed, kept: tuple, d_states: States, d_last: State, *, timed: bool
) -> tuple:
    """Gradients of `w_rec`, the bias, the rate, the first state, the drive and, with `timed`, dt."""
    sweep = partial(_sweep_back, timed=timed)
    on_cpu, elsewhere = partial(sweep, by_row=True), partial(sweep, by_row=False)
    return jax.lax.platform_dependent(w_rec, rate, dt, kept, d_states, d_last, cpu=on_cpu, default=elsewhere)


def _sweep_back(
    w_rec: Array, rate: Array, dt: Elapsed, kept: tuple, d_states: States, d_last: State, *, timed: bool, by_row: bool
) -> tuple:
    """The gradient of `w_rec` is summed `by_row`, which saves memory, or is one large product, which saves kernels."""
    (first, states, target), transposed = kept, w_rec.T

    def row(carry: tuple, inputs: tuple) -> tuple[tuple, Array | None]:
        (d_w_rec, d_bias, d_rate, d_h, rows, target), (index, dt, d_state) = carry, inputs
        earlier = jnp.maximum(index - 1, 0)
        before = jnp.where(index > 0, _row(states, earlier), first)
        d_h = d_h + d_state
        a = jnp.exp(-dt[:, None] * rate)
        d_drive = d_h * (1 - a) * (1 - target * target)
        d_exponent = d_h * a * (target - before)
        d_w_rec = d_w_rec + before.T @ d_drive if by_row else d_w_rec
        sums = (d_w_rec, d_bias + d_drive, d_rate + d_exponent * dt[:, None])
        # Reading the next row only after this one is written lets XLA write in place.
        rows = _with_row(rows, d_drive, index)
        return (*sums, d_h * a + d_drive @ transposed, rows, _row(rows, earlier)), d_exponent @ rate if timed else None

    zeros, inputs = jnp.zeros_like(d_last), (jnp.arange(len(dt)), dt, d_states)
    start = (jnp.zeros_like(w_rec), zeros, zeros, d_last, target, target[-1])
    (d_w_rec, d_bias, d_rate, d_first, d_drive, _), d_dt = jax.lax.scan(row, start, inputs, reverse=True)
    if not by_row:
        d_w_rec = jnp.tensordot(jnp.concatenate([first[None], states[:-1]]), d_drive, ((0, 1), (0, 1)))
    return d_w_rec, d_bias.sum(0), d_rate.sum(0), d_first, d_drive, d_dt


_row = partial(jax.lax.dynamic_index_in_dim, keepdims=False, allow_negative_indices=False)
_with_row = partial(jax.lax.dynamic_update_index_in_dim, axis=0, allow_negative_indices=False)


def _sweeps(kernel: Kernel) -> tuple[Callable[..., tuple], Callable[..., tuple]]:
    if kernel == "scan":
        return sweep_forward, sweep_back
    fused = importlib.import_module("foxhunt.nn.triton.recurrence")
    return fused.sweep_forward, fused.sweep_back


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _recur(kernel: Kernel, *arrays: Array) -> tuple[States, State]:
    return _sweeps(kernel)[0](*arrays, keep=False)[:2]


def _forward(kernel: Kernel, *primals: CustomVJPPrimal) -> tuple[tuple[States, State], tuple]:
    w_rec, bias, rate, h, drive, dt = (primal.value for primal in primals)
    states, last, kept = _sweeps(kernel)[0](w_rec, bias, rate, h, drive, dt, keep=True)
    # The gradient of dt costs a sum over channels at every row. The shape of this tree says whether it is wanted.
    timed = () if primals[-1].perturbed else None
    return (states, last), ((w_rec, rate, dt, kept), timed)


def _backward(kernel: Kernel, kept: tuple, cotangents: tuple) -> tuple:
    known, timed = kept
    d_states, d_last = (jnp.zeros(d.shape, d.dtype) if isinstance(d, SymbolicZero) else d for d in cotangents)
    return _sweeps(kernel)[1](*known, d_states, d_last, timed=timed is not None)


_recur.defvjp(_forward, _backward, symbolic_zeros=True)
