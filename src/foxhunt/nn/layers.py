"""Dense layers and the gated residual block. Each acts on the last axis, whatever comes before it."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray


def xavier(key: PRNGKeyArray, inputs: int, outputs: int) -> Float[Array, "inputs outputs"]:
    limit = (6 / (inputs + outputs)) ** 0.5
    return jax.random.uniform(key, (inputs, outputs), jnp.float32, -limit, limit)


class Dense(eqx.Module):
    weight: Float[Array, "inputs outputs"]
    bias: Float[Array, " outputs"]

    def __init__(self, inputs: int, outputs: int, key: PRNGKeyArray | None) -> None:
        """Xavier weights, or zeros without a key."""
        self.weight = jnp.zeros((inputs, outputs), jnp.float32) if key is None else xavier(key, inputs, outputs)
        self.bias = jnp.zeros(outputs, jnp.float32)

    def __call__(self, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
        return x @ self.weight + self.bias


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
        value, gate = jnp.split(self.b(jax.nn.elu(self.a(x))), 2, axis=-1)
        y = (x if self.skip is None else x @ self.skip) + value * jax.nn.sigmoid(gate)
        y = y - y.mean(-1, keepdims=True)
        return y * jax.lax.rsqrt((y * y).mean(-1, keepdims=True) + 1e-5) * self.gain + self.shift
