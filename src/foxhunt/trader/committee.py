"""A fold's traders together: training them, and the opinion that they share."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from foxhunt.devices import Device
from foxhunt.errors import DataError
from foxhunt.evidence.splits import Fold
from foxhunt.features.labels import direction_labels
from foxhunt.features.stream import REGIME, WARM_UP, Observation
from foxhunt.market.tape import last_step, record
from foxhunt.market.terms import Terms
from foxhunt.market.venue import Venue
from foxhunt.trader.inputs import Scales, per_volatility, standardise, touch_cost
from foxhunt.trader.learner import TraderLearner
from foxhunt.trader.network import Network, Shape
from foxhunt.trader.policy import Values, acting_values
from foxhunt.trader.relevance import find_scales
from foxhunt.trader.settings import TraderSettings
from foxhunt.trader.validation import LONGEST_STRETCH
from foxhunt.trader.world import Member, Part, World
from foxhunt.training import Trainer

QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
_CHUNK = 4096


class Committee(NamedTuple):
    networks: Network
    """With a leading axis of seeds."""
    scales: Scales


class Opinion(NamedTuple):
    """In volatilities, with a leading axis of rows."""

    values: Values
    """The mean over the seeds: the policy that is reported and shipped."""
    by_seed: Values
    """With an axis of seeds after that of rows."""
    disagreement: Any
    """Standard deviation of the expected move over all heads and seeds."""
    quantiles: Any
    """(levels, `QUANTILES`) of the discounted return from each position."""


def shape_of(feature_names: Sequence[str], forecast_inputs: int, terms: Terms) -> Shape:
    inputs = len(feature_names) + forecast_inputs + 1
    return Shape(inputs, (*(feature_names.index(name) for name in REGIME), inputs - 1), terms.levels, terms.resting)


def blank(settings: TraderSettings, shape: Shape) -> Committee:
    """The names, shapes and types of a committee's tensors."""
    keys = jax.random.split(jax.random.key(0), settings.seeds)
    sizes = ((shape.inputs,), (shape.inputs,), (shape.inputs + 1,) * 2, (shape.inputs + 1,), ())
    scales = Scales(*(jax.ShapeDtypeStruct(size, np.float32) for size in sizes))
    return Committee(jax.eval_shape(jax.vmap(partial(Network, settings, shape)), keys), scales)


def prepare(
    settings: TraderSettings,
    venue: Venue,
    feature_names: Sequence[str],
    observed: Observation,
    forecasts: Float[np.ndarray, "folds rows inputs"],
    folds: list[Fold],
    seed: int,
) -> tuple[TraderLearner, Member, World]:
    """The learner, the members (each fold's seeds in turn) and the data that they share."""
    series, terms, every = venue.series, venue.terms, venue.terms.decide_every
    unit = per_volatility(observed.volatility, every).astype(np.float32)
    labels = direction_labels(series.price, terms.boundaries(series), settings.auxiliary_horizon)
    world = World(observed.x, forecasts, unit, labels, record(venue))
    members = []
    for index, fold in enumerate(folds):
        train, validation = (_part(venue, rows) for rows in (fold.train, fold.validation))
        rows, tape = slice(train.first, train.last + 1), world.tape
        costs = (touch_cost(tape.seen.cost[rows]), np.abs(tape.holding[rows]).mean(1), tape.move[rows])
        cost, holding, move = (values * unit[rows] for values in costs)
        scales = find_scales(
            world.features[rows], forecasts[index, rows], cost, holding, move, every, settings.relevance
        )
        lot = np.float32(terms.lot(series.price[fold.test.start - 1]))
        members += [
            Member(np.uint32(seed), np.int32(index), np.int32(number), train, validation, lot, scales)
            for number in range(settings.seeds)
        ]
    stretch = int(np.clip(len(folds[0].validation) // every // 4, 1, LONGEST_STRETCH))
    learner = TraderLearner(settings, shape_of(feature_names, forecasts.shape[2], terms), every, stretch)
    return learner, jax.tree.map(lambda *leaves: np.stack(leaves), *members), world


def require_steps(venue: Venue, folds: list[Fold]) -> None:
    """Raise DataError if a part is too short for a whole decision."""
    for fold in folds:
        _part(venue, fold.train)
        _part(venue, fold.validation)


def fit(learner: TraderLearner, members: Member, world: World, trainer: Trainer) -> list[Committee]:
    """One committee for each fold."""
    networks, seeds = trainer.train("trader", learner, members, world), learner.settings.seeds
    return [
        Committee(_pick(networks, slice(first, first + seeds)), _pick(members.scales, first))
        for first in range(0, len(members.fold), seeds)
    ]


def opinion(settings: TraderSettings, committee: Committee, raw: Float[Array, "rows inputs"]) -> Opinion:
    """What the committee makes of rows of `raw_inputs`."""
    x = standardise(raw, committee.scales)

    def one(network: Network) -> tuple[Values, Array, Array]:
        trunk = network.trunk(x)
        heads = network.heads(x, trunk, committee.scales)
        mean = (heads.value[..., None] + heads.advantage(network.shape.levels)).mean(1)
        quantiles = mean[..., None] + network.distribution(trunk, jnp.asarray(QUANTILES, jnp.float32)).offsets
        return acting_values(settings, network, trunk, heads), heads.drift, quantiles

    by_seed, drift, quantiles = jax.vmap(one, out_axes=1)(committee.networks)
    values = jax.tree.map(lambda leaf: leaf.mean(1), by_seed)
    return Opinion(values, by_seed, drift.std((1, 2)), _rising(quantiles.mean(1)))


def opinions(settings: TraderSettings, committee: Committee, raw: np.ndarray, device: Device) -> Opinion:
    """`opinion` in full float32, in chunks of one size so that a row's bits do not depend on the number of rows."""
    committee, parts = jax.device_put(committee, device), []
    with jax.default_matmul_precision("highest"):
        for first in range(0, len(raw), _CHUNK):
            chunk = raw[np.minimum(np.arange(first, first + _CHUNK), len(raw) - 1)].astype(np.float32)
            parts.append(_compiled_opinion(settings, committee, jax.device_put(chunk, device)))
    return jax.tree.map(lambda *leaves: np.concatenate(leaves)[: len(raw)], *jax.device_get(parts))


_compiled_opinion = jax.jit(opinion, static_argnums=0)


def _rising(quantiles: Array) -> Array:
    """Learned quantiles can cross. Each is raised to the largest before it."""
    return jnp.where(np.tri(quantiles.shape[-1], dtype=bool), quantiles[..., None, :], -jnp.inf).max(-1)


def _pick(tree: Any, index: int | slice) -> Any:
    return jax.tree.map(lambda leaf: np.asarray(leaf[index]), tree)


def _part(venue: Venue, rows: range) -> Part:
    first, last = max(rows.start, WARM_UP), last_step(venue, rows.stop)
    if last < first:
        raise DataError(
            f"Too few rows: a part of {len(rows):,} rows holds no whole decision, with one every "
            f"{venue.terms.decide_every} rows. Give more data, or lower market.decide_every or market.latency_ms."
        )
    return Part(np.int32(first), np.int32(last), np.int32(rows.stop))
