"""A fold's traders together: training them, and the opinion that they share."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PyTree

from foxhunt.core.arrays import in_chunks
from foxhunt.core.devices import Device, tuned
from foxhunt.trader.inputs import Scales, blank_scales, standardise
from foxhunt.trader.network import QNetwork, Shape
from foxhunt.trader.policy import PositionValues, acting_values
from foxhunt.trader.settings import TraderSettings
from foxhunt.trader.training_set import TrainingSet
from foxhunt.training.trainer import Trainer

QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
QUANTILE_NAMES = tuple(f"q{round(100 * level):02}" for level in QUANTILES)
_CHUNK = {"cpu": 4096, "gpu": 32_768}
_UNWANTED = 1e4
"""The value of a lot to a committee that stands aside, in volatilities: below any cost of closing it."""


class Committee(NamedTuple):
    networks: QNetwork
    """With a leading axis of seeds."""
    scales: Scales
    aside: np.bool_ = np.False_
    """Whether it wants no position, whatever its networks say."""


class Opinion(NamedTuple):
    """In volatilities, with a leading axis of rows."""

    values: PositionValues
    """The mean over the seeds: the policy that is reported and shipped."""
    by_seed: PositionValues
    """With an axis of seeds after that of rows."""
    disagreement: Array
    """Standard deviation of the expected move over all heads and seeds."""
    quantiles: Array
    """(levels, `QUANTILES`) of the discounted return from each position."""


def blank(settings: TraderSettings, shape: Shape) -> Committee:
    """The names, shapes and types of a committee's tensors."""
    keys = jax.eval_shape(lambda: jax.random.split(jax.random.key(0), settings.seeds))
    return Committee(jax.eval_shape(jax.vmap(partial(QNetwork, settings, shape)), keys), blank_scales(shape.inputs))


def fit(training_set: TrainingSet, trainer: Trainer) -> list[Committee]:
    """One committee for each fold."""
    networks, seeds = trainer.train("trader", *training_set), training_set.learner.settings.seeds
    return [
        Committee(_pick(networks, slice(first, first + seeds)), _pick(training_set.members.scales, first))
        for first in range(0, len(training_set.members.fold), seeds)
    ]


def opinion(settings: TraderSettings, committee: Committee, raw: Float[Array, "rows inputs"]) -> Opinion:
    """What the committee makes of rows of `raw_inputs`."""
    x = standardise(raw, committee.scales)

    def one(network: QNetwork) -> tuple[PositionValues, Array, Array]:
        trunk = network.trunk(x)
        heads = network.heads(x, trunk, committee.scales)
        mean = (heads.value[..., None] + heads.advantage(network.shape.levels)).mean(1)
        quantiles = mean[..., None] + network.distribution(trunk, jnp.asarray(QUANTILES, jnp.float32)).offsets
        values = acting_values(settings, network, trunk, heads)
        if values.resting is not None:
            values = values._replace(resting=values.resting * ~committee.aside)
        if values.front is not None:
            values = values._replace(front=values.front * ~committee.aside)
        unwanted = -_UNWANTED * np.abs(network.shape.levels, dtype=np.float32)
        return values._replace(advantage=jnp.where(committee.aside, unwanted, values.advantage)), heads.drift, quantiles

    by_seed, drift, quantiles = jax.vmap(one, out_axes=1)(committee.networks)
    values = jax.tree.map(lambda leaf: leaf.mean(1), by_seed)
    return Opinion(values, by_seed, drift.std((1, 2)), _rising(quantiles.mean(1)))


def opinions(settings: TraderSettings, committee: Committee, raw: np.ndarray, device: Device) -> Opinion:
    """`opinion` of any number of rows, in full float32."""

    def chunk(committee: Committee, rows: np.ndarray) -> tuple[Committee, Opinion]:
        inputs = jax.device_put(raw.take(rows, 0).astype(np.float32, copy=False), device)
        return committee, tuned(opinion, device, 1)(settings, committee, inputs)

    with jax.default_matmul_precision("highest"):
        return in_chunks(chunk, jax.device_put(committee, device), len(raw), _CHUNK[device.platform])[1]


def _rising(quantiles: Array) -> Array:
    """Learned quantiles can cross. Each is raised to the largest before it."""
    return jnp.where(np.tri(quantiles.shape[-1], dtype=bool), quantiles[..., None, :], -jnp.inf).max(-1)


def _pick(tree: PyTree, index: int | slice) -> PyTree:
    return jax.tree.map(lambda leaf: np.asarray(leaf[index]), tree)
