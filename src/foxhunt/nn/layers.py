"""Dense layers and the gated residual block. Each acts on the last axis, whatever comes before it."""

from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, DTypeLike, Float, PRNGKeyArray

EPSILON = 1e-5

Weights = Array | np.ndarray
"""A saved model's stay on the host."""


def xavier(key: PRNGKeyArray, inputs: int, outputs: int) -> Float[Array, "inputs outputs"]:
    limit = (6 / (inputs + outputs)) ** 0.5
    return jax.random.uniform(key, (inputs, outputs), jnp.float32, -limit, limit)


def product(
    x: Float[Array, "*batch inputs"], weight: Float[Weights, "inputs outputs"]
) -> Float[Array, "*batch outputs"]:
    """In the precision of `weight`. With more than one axis of rows, XLA would copy them all to find its gradient."""
    if x.ndim > 2:
        return product(x.reshape(-1, len(weight)), weight).reshape(*x.shape[:-1], -1)
    return x.astype(weight.dtype) @ weight


@partial(jax.custom_jvp, nondiff_argnums=(1,))
def elu(x: Array, dtype: DTypeLike) -> Array:
    """Its slope is taken from its result, so training keeps only that, in `dtype`."""
    return jax.nn.elu(x).astype(dtype)


@elu.defjvp
def _elu_slope(dtype: DTypeLike, primals: tuple, tangents: tuple) -> tuple:
    y = elu(*primals, dtype)
    return y, (tangents[0] * (jnp.minimum(y.astype(tangents[0].dtype), 0) + 1)).astype(dtype)


def mix(
    skip: Float[Array, "*batch width"],
    both: Float[Array, "*batch twice"],
    bias: Float[Weights, " twice"],
    gain: Float[Weights, " width"],
    shift: Float[Weights, " width"],
) -> Float[Array, "*batch width"]:
    """`LayerNorm(skip + GLU(both + bias))`, in the type of `skip`."""
    value, gate = jnp.split(both + bias, 2, axis=-1)
    y = skip + value * jax.nn.sigmoid(gate)
    y = y - y.mean(-1, keepdims=True)
    return (y * jax.lax.rsqrt((y * y).mean(-1, keepdims=True) + EPSILON) * gain + shift).astype(skip.dtype)


class Dense(eqx.Module):
    weight: Float[Array, "inputs outputs"]
    bias: Float[Array, " outputs"]

    def __init__(self, inputs: int, outputs: int, key: PRNGKeyArray | None) -> None:
        """Xavier weights, or zeros without a key."""
        self.weight = jnp.zeros((inputs, outputs), jnp.float32) if key is None else xavier(key, inputs, outputs)
        self.bias = jnp.zeros(outputs, jnp.float32)

    def __call__(self, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
        return product(x, self.weight) + self.bias


class GRN(eqx.Module):
    """`LayerNorm(skip(x) + GLU(W_b ELU(W_a x + b_a) + b_b))`, with the identity as skip unless it is learned."""

    a: Dense
    b: Dense
    skip: Float[Array, "inputs width"] | None
    gain: Float[Array, " width"]
    shift: Float[Array, " width"]

    def __init__(self, inputs: int, width: int, key: PRNGKeyArray, *, learned_skip: bool) -> None:
        key_a, key_b, key_skip = jax.random.split(key, 3)
        self.a = Dense(inputs, width, key_a)
        self.b = Dense(width, 2 * width, key_b)
        self.skip = xavier(key_skip, inputs, width) if learned_skip else None
        self.gain = jnp.ones(width, jnp.float32)
        self.shift = jnp.zeros(width, jnp.float32)

    def __call__(self, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch width"]:
        both = product(elu(self.a(x), self.b.weight.dtype), self.b.weight)
        return self._mix(x if self.skip is None else product(x, self.skip), both)

    def _mix(self, skip: Array, both: Array) -> Array:
        return mix(skip, both, self.b.bias, self.gain, self.shift)
