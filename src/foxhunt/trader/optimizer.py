"""AdamW with clipping, arranged to take few kernels and few passes over memory.

Between epochs each moment is one flat vector, which is how checkpoints hold it. Within an epoch it is in pieces: each
large tensor alone, so that its gradient is never copied, and all small ones together, so that they share their kernels.
"""

from typing import TypeAlias

import jax
import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array

from foxhunt.trader.network import Network

Moments: TypeAlias = optax.ScaleByAdamState

_ADAM = optax.scale_by_adam(b2=0.99)
_LARGE = 2**14


def new_moments(network: Network) -> Moments:
    return _ADAM.init(_flat(jax.tree.leaves(network)))


def in_pieces(moments: Moments, like: Network) -> Moments:
    mu, nu = (_pieces(_unflat(moment, jax.tree.leaves(like))) for moment in (moments.mu, moments.nu))
    return Moments(moments.count, mu, nu)


def joined(moments: Moments, like: Network) -> Moments:
    mu, nu = (_flat(_leaves(moment, jax.tree.leaves(like))) for moment in (moments.mu, moments.nu))
    return Moments(moments.count, mu, nu)


def descend(
    network: Network, gradient: Network, moments: Moments, rate: Array, decay: float, limit: Array
) -> tuple[Network, Moments, Array]:
    """One step, with `moments` in pieces, and the gradient's norm before it was cut to `limit`. Only matrices decay."""
    weights, structure = jax.tree.flatten(network)
    pieces = _pieces(jax.tree.leaves(gradient))
    norm = optax.tree.norm(pieces)
    change, moments = _ADAM.update(optax.tree.scale(jnp.minimum(limit / (norm + 1e-12), 1), pieces), moments)
    steps = zip(weights, _leaves(change, weights), strict=True)
    changed = [weight - rate * (step + decay * (weight.ndim == 2) * weight) for weight, step in steps]
    return jax.tree.unflatten(structure, changed), moments, norm


def _pieces(leaves: list[Array]) -> list[Array]:
    return [_flat([leaf for leaf in leaves if leaf.size < _LARGE]), *(leaf for leaf in leaves if leaf.size >= _LARGE)]


def _leaves(pieces: list[Array], like: list[Array]) -> list[Array]:
    together, *alone = pieces
    small, large = iter(_unflat(together, [leaf for leaf in like if leaf.size < _LARGE])), iter(alone)
    return [next(small if leaf.size < _LARGE else large) for leaf in like]


def _flat(leaves: list[Array]) -> Array:
    """One vector of a round length, which the compiler must build once and may then stream through."""
    padding = jnp.zeros(-sum(leaf.size for leaf in leaves) % 4096, jnp.float32)
    return jax.lax.optimization_barrier(jnp.concatenate([*(leaf.ravel() for leaf in leaves), padding]))


def _unflat(vector: Array, like: list[Array]) -> list[Array]:
    unpadded, unflatten = ravel_pytree(like)
    return list(unflatten(vector[: unpadded.size]))
