"""The closed-form continuous-time recurrence: its definition, and two faster ways to run and differentiate it.

    a = exp(-dt / tau)        h = a * h + (1 - a) * tanh(drive + h @ w_rec + bias)

`reference` is that formula under `lax.scan`, differentiated by JAX. `recur` computes the same with a hand-written
backward pass, whose two sweeps over time are either the scans below or the Triton kernels of `kernel.py`.
"""

import importlib
from functools import cache, partial
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, Float

from foxhunt.devices import Device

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
    if device.platform != "gpu" or "cuda" not in device.client.platform_version.lower():
        return "it needs an NVIDIA GPU"
    if float(device.compute_capability) < 8:
        return f"it needs Ampere or newer, and this GPU has compute capability {device.compute_capability}"
    if channels > WIDEST_FUSED:
        return f"it holds at most {WIDEST_FUSED} channels"
    return _import_failure()


@cache
def _import_failure() -> str | None:
    try:
        importlib.import_module("foxhunt.nn.kernel")
    except Exception as error:  # Mismatched versions of JAX, Triton and jax-triton fail with errors of any type.
        return f"jax-triton, from the `cuda` extra, did not import ({type(error).__name__}: {error})"
    return None


def sweep_forward(w_rec: Array, bias: Array, rate: Array, h: State, drive: States, dt: Elapsed, *, keep: bool) -> tuple:
    """The states and the last state. With `keep`, also each row's state before it and its tanh, for `sweep_back`."""

    def row(before: State, inputs: tuple[Array, Array]) -> tuple[State, tuple]:
        drive, dt = inputs
        target = jnp.tanh(drive + before @ w_rec + bias)
        h = target + jnp.exp(-dt[:, None] * rate) * (before - target)
        return h, (h, target) if keep else (h,)

    last, (states, *kept) = jax.lax.scan(row, h, (drive, dt))
    return (states, last, jnp.concatenate([h[None], states[:-1]]), *kept) if keep else (states, last)


def sweep_back(
    w_rec: Array,
    rate: Array,
    dt: Elapsed,
    before: States,
    target: States,
    d_states: States,
    d_last: State,
    *,
    timed: bool,
) -> tuple:
    """Gradients of the drive, the first state, each sequence's share of the bias and rate, and with `timed`, dt."""
    transposed = w_rec.T

    def row(carry: tuple, inputs: tuple) -> tuple[tuple, tuple]:
        (d_h, d_bias, d_rate), (dt, before, target, d_state) = carry, inputs
        d_h = d_h + d_state
        a = jnp.exp(-dt[:, None] * rate)
        d_drive = d_h * (1 - a) * (1 - target * target)
        d_exponent = d_h * a * (target - before)
        carry = (d_h * a + d_drive @ transposed, d_bias + d_drive, d_rate + d_exponent * dt[:, None])
        return carry, (d_drive, d_exponent @ rate) if timed else (d_drive,)

    zeros = jnp.zeros_like(d_last)
    sums, (d_drive, *d_dt) = jax.lax.scan(row, (d_last, zeros, zeros), (dt, before, target, d_states), reverse=True)
    return d_drive, *sums, *d_dt


def _sweeps(kernel: Kernel) -> tuple[Any, Any]:
    if kernel == "scan":
        return sweep_forward, sweep_back
    fused = importlib.import_module("foxhunt.nn.kernel")
    return fused.sweep_forward, fused.sweep_back


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _recur(kernel: Kernel, *arrays: Array) -> tuple[States, State]:
    return _sweeps(kernel)[0](*arrays, keep=False)


def _forward(kernel: Kernel, *primals: Any) -> tuple[tuple[States, State], tuple]:
    w_rec, bias, rate, h, drive, dt = (primal.value for primal in primals)
    states, last, before, target = _sweeps(kernel)[0](w_rec, bias, rate, h, drive, dt, keep=True)
    # The gradient of dt costs a sum over channels at every row. The shape of this tree says whether it is wanted.
    timed = () if primals[-1].perturbed else None
    return (states, last), ((w_rec, rate, dt, before, target), timed)


def _backward(kernel: Kernel, kept: tuple, cotangents: tuple) -> tuple:
    (w_rec, rate, dt, before, target), timed = kept
    d_states, d_last = (jnp.zeros(d.shape, d.dtype) if isinstance(d, SymbolicZero) else d for d in cotangents)
    d_drive, d_h, d_bias, d_rate, *d_dt = _sweeps(kernel)[1](
        w_rec, rate, dt, before, target, d_states, d_last, timed=timed is not None
    )
    # One large product after the sweep is far cheaper than a small one at every row.
    d_w_rec = before.reshape(-1, len(rate)).T @ d_drive.reshape(-1, len(rate))
    return d_w_rec, d_bias.sum(0), d_rate.sum(0), d_h, d_drive, d_dt[0] if d_dt else None


_recur.defvjp(_forward, _backward, symbolic_zeros=True)
