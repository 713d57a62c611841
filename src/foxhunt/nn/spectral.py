"""Spectral normalisation by power iteration."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


def spectral_cap(
    weight: Float[Array, "inputs outputs"], direction: Float[Array, " outputs"]
) -> tuple[Float[Array, "inputs outputs"], Float[Array, " outputs"]]:
    """`weight` scaled down to a largest singular value of at most 1, and `direction` after one more iteration.

    `direction` is the running estimate of the top right singular vector. Gradients pass through the singular value.
    """
    fixed = jax.lax.stop_gradient(weight)
    left = (fixed * direction).sum(1)
    left = left * jax.lax.rsqrt((left * left).sum() + 1e-12)
    right = (weight * left[:, None]).sum(0)
    largest = jnp.sqrt((right * right).sum() + 1e-12)
    return weight / jnp.maximum(largest, 1.0), jax.lax.stop_gradient(right / largest)
