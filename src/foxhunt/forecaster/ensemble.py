"""A fold's ensemble of forecasters: training it, and forecasting with it over a history or row by row."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PyTree
from numpy.typing import NDArray

from foxhunt.core.arrays import AnyArray, gathered, in_chunks, in_lanes
from foxhunt.core.devices import Device, tuned
from foxhunt.core.errors import ConfigError
from foxhunt.core.long_tables import device_of
from foxhunt.core.threads import parallel_map
from foxhunt.data.pool import rows_of
from foxhunt.features.feature import Feature, Observation
from foxhunt.forecaster.batches import ForecastData, ForecastMember, held_out, left_out
from foxhunt.forecaster.labels import (
    OUTPUTS,
    Examples,
    ForecastTargets,
    base_outputs,
    class_frequencies,
    outputs_of,
    probabilities,
)
from foxhunt.forecaster.learner import ForecastLearner
from foxhunt.forecaster.mirror import Mirror
from foxhunt.forecaster.network import CfCNetwork, elapsed
from foxhunt.forecaster.settings import ForecasterSettings
from foxhunt.forecaster.sparse import model as regression
from foxhunt.forecaster.sparse.model import Sparse
from foxhunt.forecaster.trust import fit_trust
from foxhunt.forecaster.validation import STRETCHES, scored_rows, stretch_length
from foxhunt.nn.recurrence import Kernel, why_not_fused
from foxhunt.training.parts import Split, bounds, unsplit
from foxhunt.training.splits import Fold
from foxhunt.training.trainer import Trainer

LANES = {"cpu": (128, 16), "gpu": (128, 512)}
"""The rows and the instruments of a panel that one call forecasts."""
_CHUNK = {"cpu": 1024, "gpu": 16_384}


class Ensemble(NamedTuple):
    networks: CfCNetwork
    """Every array has a leading axis of members."""
    trust: Float[Array | np.ndarray, "horizons 3"]
    """The factor on each output that validation supports."""
    bucket_of: Int[Array, "members channels"]
    median_gap: Float[Array | np.ndarray, ""]
    """Of the positive gaps between training rows, in seconds."""
    frequencies: Float[Array, "horizons 3"]
    """Of down, flat and up in the training rows."""
    sparse: Sparse | None = None
    """The regression that the networks add to, where the data and the settings allow one."""


class EnsembleState(NamedTuple):
    """What an ensemble with a sparse regression keeps between rows. Any other keeps the first part alone."""

    recurrent: Float[Array, "members channels"]
    gain: regression.GainState


class Forecast(NamedTuple):
    """Of one row, or of many with a leading axis."""

    probabilities: AnyArray
    """float32 of shape (horizons, 3): down, flat, up."""
    move: AnyArray
    """float32 of shape (horizons,): the expected move in units of volatility * sqrt(horizon)."""
    near: AnyArray = None
    """float32 of shape (1,): the sparse regression's move from the next open to the one after, in volatilities."""
    relative: AnyArray = None
    """Of ranking networks, this and the next are as in `Ranking`."""
    score: AnyArray = None


class Prepared(NamedTuple):
    """What the trainer is handed, all on the host."""

    learner: ForecastLearner
    members: ForecastMember
    data: ForecastData

    def awaiting_known(self, folds: int) -> "Prepared":
        """With the shapes that it will have once each fold's `known` moves are."""
        shape = (len(self.data.x), folds, len(self.learner.settings.learned_horizons))
        return self._replace(data=self.data._replace(explained=np.broadcast_to(np.float32(0), shape)))


def recurrence_used(settings: ForecasterSettings, device: Device) -> Kernel:
    if settings.kernel == "scan":
        return "scan"
    obstacle = why_not_fused(device, settings.channels)
    if obstacle and settings.kernel == "fused":
        raise ConfigError(
            f'forecaster.kernel is "fused", but that kernel cannot run here: {obstacle}. Set it to "auto".'
        )
    return "scan" if obstacle else "fused"


def train(
    prepared: Prepared, trainer: Trainer, known: Sequence[np.ndarray] = (), moment: np.ndarray | None = None
) -> list[Ensemble]:
    """One ensemble a fold, learned from its training rows and chosen on its validation rows.

    The networks learn what each fold's `known` moves leave over: see `forecast`. A panel gives each row's `moment`.
    The health records have an axis of folds x members, a fold's members side by side.
    """
    (learner, members, data), settings = prepared, prepared.learner.settings
    if known:
        explained = np.zeros((len(data.x), len(known), len(settings.learned_horizons)), np.float32)
        for fold, own in enumerate(known):
            explained[: len(own), fold] = own[:, 1:]
        data = data._replace(explained=explained)
    results = trainer.train("forecaster", learner, members, data)

    def of_fold(first: int) -> Ensemble:
        best = jax.tree.map(lambda leaf: leaf[first : first + settings.members], results)
        median_gap, frequencies = (
            np.asarray(members.median_gap[first]),
            members.frequencies[first, : len(settings.horizons)],
        )
        trust = np.ones((len(settings.horizons), OUTPUTS), np.float32)
        if settings.shrink:
            targets = ForecastTargets(*(part[0] for part in best.targets))
            eras: tuple[np.ndarray, ...] = ()
            if moment is not None:
                at = moment[scored_rows(settings, learner.stretch, np.asarray(members.validation[first]))]
                length = max(settings.horizons[0], -(-np.ptp(at) // STRETCHES))
                eras = (at - at.min()) // length, np.array(settings.horizons)[:, None] / length
            trust = fit_trust(best.outputs.mean(0), targets, base_outputs(frequencies, np), *eras)
        return Ensemble(best.network, trust, best.bucket_of, median_gap, frequencies)

    return parallel_map(of_fold, range(0, len(members.fold), settings.members))


def prepare(
    settings: ForecasterSettings,
    examples: Examples,
    folds: list[Fold],
    seed: int,
    device: Device,
    features: Sequence[Feature] = (),
) -> Prepared:
    """Without `features` the mirror image is unknown, and training goes without it."""
    observed, split = examples.observed, examples.pool.spells
    gap, labels = np.asarray(observed.gap), examples.labels(settings.learned_horizons, settings.flat_band)

    def of_fold(number: int, fold: Fold) -> list[tuple]:
        members, validation = [], bounds(split(fold.validation))
        gaps = gap[rows_of(split(fold.train))]
        median_gap = np.float32(np.median(gaps[gaps > 0]) if (gaps > 0).any() else 1)
        frequencies = class_frequencies(labels.classes, split(fold.train), settings.learned_horizons)
        for index in range(settings.members):
            key = np.random.SeedSequence([seed % 2**64, number, index]).generate_state(2)
            hole = left_out(fold, index, settings)
            sides = split(range(fold.train.start, hole.start)), split(range(hole.stop, fold.train.stop))
            train = bounds(part for pair in zip(*sides, strict=True) for part in pair)
            members.append((key, train, validation, median_gap, frequencies, np.int32(number)))
        return members

    members = list(chain(*parallel_map(of_fold, range(len(folds)), folds)))
    stretch = stretch_length(settings, max(sum(map(len, split(fold.validation))) for fold in folds))
    # Only the embedding is told which image it sees.
    mirror = Mirror.of(features) if features and settings.mirror and settings.embedding else None
    learner = ForecastLearner(settings, recurrence_used(settings, device), stretch, mirror)
    data = ForecastData._make([observed.x, gap.astype(np.float32), *labels, None])
    return Prepared(learner, ForecastMember._make(map(np.stack, zip(*members, strict=True))), data)


def has_sparse(settings: ForecasterSettings, features: Sequence[Feature]) -> bool:
    return bool(settings.terms) and any(feature.outcome for feature in features)


def blank(settings: ForecasterSettings, inputs: int, sparse: bool = False) -> Ensemble:
    """An ensemble of zeros, with the structure, shapes and types that `train` gives."""
    members, horizons = settings.members, len(settings.horizons)
    network = jax.eval_shape(lambda: CfCNetwork(settings, inputs, jax.random.key(0)))
    return Ensemble._make(
        [
            jax.tree.map(lambda leaf: np.zeros((members, *leaf.shape), leaf.dtype), network),
            np.zeros((horizons, OUTPUTS), np.float32),
            np.zeros((members, settings.channels), np.int32),
            np.zeros((), np.float32),
            np.zeros((horizons, 3), np.float32),
            regression.blank(settings.terms, len(settings.learned_horizons)) if sparse else None,
        ]
    )


def start(ensemble: Ensemble) -> PyTree:
    """The state before the first row."""
    recurrent = jnp.zeros(ensemble.bucket_of.shape, jnp.float32)
    return recurrent if ensemble.sparse is None else EnsembleState(recurrent, regression.start(ensemble.sparse))


def step(
    settings: ForecasterSettings,
    ensemble: Ensemble,
    state: Array | EnsembleState,
    x: Array,
    gap: Array,
    known: Array | None = None,
) -> tuple[PyTree, Forecast]:
    """Take in one row's features, and the seconds since the row before. `known` is as for `forecast`."""
    dt = elapsed(settings, jnp.asarray(gap, jnp.float32), ensemble.median_gap)

    def member(network: CfCNetwork, h: Array) -> tuple[Array, Array]:
        inputs, h = network.step(h, x, dt)
        return h, network.read(inputs)

    with jax.default_matmul_precision("highest"):
        recurrent, outputs = jax.vmap(member)(
            ensemble.networks, state.recurrent if isinstance(state, EnsembleState) else state
        )
    if ensemble.sparse is None or not isinstance(state, EnsembleState):
        return recurrent, _as_forecast(ensemble, outputs.mean(0), known)
    gain, moves = regression.step(ensemble.sparse, state.gain, x)
    return EnsembleState(recurrent, gain), _as_forecast(
        ensemble, outputs.mean(0), moves if known is None else moves + known
    )


def forecast(
    settings: ForecasterSettings,
    ensemble: Ensemble,
    observed: Observation,
    stop: int,
    device: Device,
    cross_fit: Fold | None = None,
    split: Split = unsplit,
    known: np.ndarray | None = None,
) -> Forecast:
    """`step` over each instrument's rows before the moment `stop`, as numpy arrays. Its later rows get zeros.

    With `cross_fit`, the fold that the ensemble was trained on, each training row gets the forecast of the one member
    that never trained on it, and of sparse terms that were admitted and weighed without it. `known` has moves
    that are added to the networks': the next one's, and then each learned horizon's.
    """
    kernel, parts = recurrence_used(settings, device), split(range(stop))
    count = parts[-1].stop
    moves = known
    if (sparse := ensemble.sparse) is not None:
        x = observed.x[:count]
        moves = regression.cross_fitted(sparse, x) if cross_fit else regression.history(sparse, x)[0]
        moves = moves if known is None else moves + known[:count]
    forecaster_of = np.full(count, -1, np.int8)
    for member in range(settings.members):
        for block in split(held_out(cross_fit, member, settings.members)) if cross_fit else ():
            forecaster_of[block.start : block.stop] = member
    shape = LANES[device.platform] if len(parts) > 1 else (_CHUNK[device.platform], 1)
    blank = np.zeros((settings.members, shape[1], settings.channels), np.float32)
    networks, blank = jax.device_put((ensemble._replace(sparse=None), blank), device)

    def chunk(state: Array, rows: NDArray[np.int64]) -> tuple[Array, Forecast]:
        gap = observed.gap[rows].astype(np.float32)
        inputs = (
            gathered(rows, observed.x),
            gap,
            forecaster_of[rows],
            None if moves is None else gathered(rows, moves),
        )
        return tuned(_chunk, device, 2)(settings, kernel, networks, state, *jax.device_put(inputs, device))

    if len(parts) > 1:
        return in_lanes(chunk, blank, parts, shape)
    return in_chunks(chunk, blank, count, shape[0], device_of(observed.x) if moves is None else None)[1]


def _chunk(
    settings: ForecasterSettings,
    kernel: Kernel,
    ensemble: Ensemble,
    state: Array,
    x: Array,
    gap: Array,
    forecaster_of: Array,
    moves: Array | None,
) -> tuple[Array, Forecast]:
    """Rows have a shape of (time,) or (time, lanes). `forecaster_of` names each one's member, or is -1 for the mean."""
    lanes = (len(x), state.shape[1])
    dt = elapsed(settings, gap, ensemble.median_gap).reshape(lanes)

    def member(network: CfCNetwork, h: Array) -> tuple[Array, Array]:
        inputs, h = network.run(h, x.reshape(*lanes, -1), dt, kernel)
        return h, network.read(inputs.reshape(gap.size, -1))

    with jax.default_matmul_precision("highest"):
        state, outputs = jax.vmap(member)(ensemble.networks, state)
    chosen = jnp.concatenate([outputs, outputs.mean(0, keepdims=True)])[forecaster_of.ravel(), jnp.arange(gap.size)]
    return state, _as_forecast(ensemble, chosen.reshape(*gap.shape, *chosen.shape[1:]), moves)


def _as_forecast(ensemble: Ensemble, outputs: Array, moves: Array | None) -> Forecast:
    """From the networks' `outputs` and the sparse regression's `moves`."""
    outputs = base_outputs(ensemble.frequencies) + ensemble.trust * outputs
    if moves is not None:
        outputs += outputs_of(moves[..., 1 : 1 + len(ensemble.trust)])
    return Forecast(probabilities(outputs), outputs[..., 2], None if moves is None else moves[..., :1])
