"""Many episodes stepping together over the training rows."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from foxhunt.market import transitions
from foxhunt.trader.data import Part, TraderData, allowed_values, last_rows
from foxhunt.trader.policy import Values, unpack
from foxhunt.training.parts import locate

DRAWS = 4
"""Uniform numbers that one episode needs for a step."""


class Episodes(NamedTuple):
    row: Array
    held: Array


class Moves(NamedTuple):
    action: Array
    after: Array
    """The exposure once the order is resolved."""
    reward: Array
    """In volatilities per unit of lot."""


def random_rows(part: Part, uniform: Array) -> Array:
    count = (part.steps[:, 1] - part.steps[:, 0]).sum()
    return locate(part.steps, jnp.minimum((uniform * count).astype(jnp.int32), count - 1))[0]


def act(
    levels: tuple[float, ...],
    data: TraderData,
    lot: Array,
    episodes: Episodes,
    values: Values,
    explore: tuple[Array, Array] | None = None,
) -> Moves:
    """Every episode's best action and its outcome. `explore` says which take a random one, and by what uniform draw."""
    q = jax.vmap(partial(allowed_values, levels, data, lot))(values, episodes.row, episodes.held)
    action = q.argmax(1).astype(jnp.int32)
    if explore is not None:
        random = jnp.minimum((explore[1] * q.shape[1]).astype(jnp.int32), q.shape[1] - 1)
        action = jnp.where(explore[0] & ~data.transitions.closing[episodes.row], random, action)
    step = jax.vmap(transitions.step, (None, 0, None, 0, 0, 0))
    after, reward = step(data.transitions, episodes.row, lot, episodes.held, *unpack(levels, action))
    return Moves(action, after, reward * data.inverse_volatility[episodes.row])


def advance(
    data: TraderData, episodes: Episodes, after: Array, part: Part, every: int, length: int, draws: Float[Array, "2 n"]
) -> Episodes:
    """On to the next decision. An episode that ends, by chance or with its part, starts flat at a random row."""
    row = episodes.row + every
    over = (row > last_rows(data, part, episodes.row)) | (draws[0] < 1 / length)
    return Episodes(jnp.where(over, random_rows(part, draws[1]), row), jnp.where(over, 0.0, after))
