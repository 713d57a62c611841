"""A fold's ensemble of forecasters: training it, and forecasting with it over a history or row by row."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from numpy.typing import NDArray

from foxhunt.core.arrays import AnyArray, in_chunks
from foxhunt.core.devices import Device, exact_on_host, tuned
from foxhunt.core.errors import ConfigError
from foxhunt.features.feature import Feature, Observation
from foxhunt.forecaster.batches import Data, Member, held_out, left_out
from foxhunt.forecaster.labels import OUTPUTS, Targets, base_outputs, class_frequencies, make_labels, probabilities
from foxhunt.forecaster.learner import ForecastLearner
from foxhunt.forecaster.mirror import Mirror
from foxhunt.forecaster.network import Network, elapsed
from foxhunt.forecaster.settings import ForecasterSettings
from foxhunt.forecaster.trust import fit_trust
from foxhunt.forecaster.validation import stretch_length
from foxhunt.nn.recurrence import Kernel, why_not_fused
from foxhunt.training.splits import Fold
from foxhunt.training.trainer import Trainer

_CHUNK = {"cpu": 1024, "gpu": 16_384}


class Ensemble(NamedTuple):
    networks: Network
    """Every array has a leading axis of members."""
    trust: Float[Array | np.ndarray, "horizons 3"]
    """The factor on each output that validation supports."""
    bucket_of: Int[Array, "members channels"]
    median_gap: Float[Array | np.ndarray, ""]
    """Of the positive gaps between training rows, in seconds."""
    frequencies: Float[Array, "horizons 3"]
    """Of down, flat and up in the training rows."""


class Forecast(NamedTuple):
    """Of one row, or of many with a leading axis."""

    probabilities: AnyArray
    """float32 of shape (horizons, 3): down, flat, up."""
    move: AnyArray
    """float32 of shape (horizons,): the expected move in units of volatility * sqrt(horizon)."""


def recurrence_used(settings: ForecasterSettings, device: Device) -> Kernel:
    if settings.kernel == "scan":
        return "scan"
    obstacle = why_not_fused(device, settings.channels)
    if obstacle and settings.kernel == "fused":
        raise ConfigError(
            f'forecaster.kernel is "fused", but that kernel cannot run here: {obstacle}. Set it to "auto".'
        )
    return "scan" if obstacle else "fused"


def fit(
    settings: ForecasterSettings,
    observed: Observation,
    price: NDArray[np.float64],
    boundary: NDArray[np.bool_],
    folds: list[Fold],
    seed: int,
    trainer: Trainer,
    features: Sequence[Feature] = (),
) -> list[Ensemble]:
    """One ensemble a fold, learned from its training rows and chosen on its validation rows.

    Without `features` the mirror image is unknown, and training goes without it.
    The health records have an axis of folds x members, a fold's members side by side.
    """
    learner, members, data = prepare(settings, observed, price, boundary, folds, seed, trainer.devices[0], features)
    results = trainer.train("forecaster", learner, members, data)
    ensembles = []
    for first in range(0, len(folds) * settings.members, settings.members):
        best = jax.tree.map(lambda leaf, first=first: leaf[first : first + settings.members], results)
        median_gap, frequencies = (
            np.asarray(members.median_gap[first]),
            members.frequencies[first, : len(settings.horizons)],
        )
        trust = np.ones((len(settings.horizons), OUTPUTS), np.float32)
        if settings.shrink:
            targets = Targets(*(part[0] for part in best.targets))
            with exact_on_host():
                base = np.asarray(base_outputs(frequencies))
            trust = fit_trust(best.outputs.mean(0), targets, base, settings.doubt)
        ensembles.append(Ensemble(best.network, trust, best.bucket_of, median_gap, frequencies))
    return ensembles


def prepare(
    settings: ForecasterSettings,
    observed: Observation,
    price: NDArray[np.float64],
    boundary: NDArray[np.bool_],
    folds: list[Fold],
    seed: int,
    device: Device,
    features: Sequence[Feature] = (),
) -> tuple[ForecastLearner, Member, Data]:
    """What `fit` hands the trainer: the learner, a `Member` of stacked arrays, and the `Data`, all on the host."""
    gap = np.asarray(observed.gap)
    labels = make_labels(
        price, np.asarray(observed.volatility), boundary, settings.learned_horizons, settings.flat_band
    )
    members = []
    for number, fold in enumerate(folds):
        gaps = gap[fold.train.start : fold.train.stop]
        median_gap = np.float32(np.median(gaps[gaps > 0]) if (gaps > 0).any() else 1)
        frequencies = class_frequencies(labels.classes, fold.train, settings.learned_horizons)
        for index in range(settings.members):
            key = np.random.SeedSequence([seed % 2**64, number, index]).generate_state(2)
            parts = (fold.train, left_out(fold, index, settings), fold.validation)
            members.append((key, *(np.array([p.start, p.stop], np.int32) for p in parts), median_gap, frequencies))
    stretch = stretch_length(settings, max(len(fold.validation) for fold in folds))
    # Only the embedding is told which image it sees.
    mirror = Mirror.of(features) if features and settings.mirror and settings.embedding else None
    learner = ForecastLearner(settings, recurrence_used(settings, device), stretch, mirror)
    data = Data._make([observed.x, gap.astype(np.float32), *labels])
    return learner, Member._make(map(np.stack, zip(*members, strict=True))), data


def blank(settings: ForecasterSettings, inputs: int) -> Ensemble:
    """An ensemble of zeros, with the structure, shapes and types that `fit` gives."""
    members, horizons = settings.members, len(settings.horizons)
    network = jax.eval_shape(lambda: Network(settings, inputs, jax.random.key(0)))
    return Ensemble._make(
        [
            jax.tree.map(lambda leaf: np.zeros((members, *leaf.shape), leaf.dtype), network),
            np.zeros((horizons, OUTPUTS), np.float32),
            np.zeros((members, settings.channels), np.int32),
            np.zeros((), np.float32),
            np.zeros((horizons, 3), np.float32),
        ]
    )


def start(ensemble: Ensemble) -> Float[Array, "members channels"]:
    """The state before the first row."""
    return jnp.zeros(ensemble.bucket_of.shape, jnp.float32)


def step(
    settings: ForecasterSettings, ensemble: Ensemble, state: Array, x: Array, gap: Array
) -> tuple[Array, Forecast]:
    """Take in one row's features, and the seconds since the row before."""
    dt = elapsed(settings, jnp.asarray(gap, jnp.float32), ensemble.median_gap)

    def member(network: Network, h: Array) -> tuple[Array, Array]:
        inputs, h = network.step(h, x, dt)
        return h, network.read(inputs)

    with jax.default_matmul_precision("highest"):
        state, outputs = jax.vmap(member)(ensemble.networks, state)
    return state, _as_forecast(ensemble, outputs.mean(0))


def forecast(
    settings: ForecasterSettings,
    ensemble: Ensemble,
    observed: Observation,
    stop: int,
    device: Device,
    cross_fit: Fold | None = None,
) -> Forecast:
    """`step` over rows 0 to `stop`, as numpy arrays.

    With `cross_fit`, the fold that the ensemble was trained on, each training row gets the forecast of the one member
    that never trained on it.
    """
    kernel, speaker = recurrence_used(settings, device), np.full(stop, -1, np.int8)
    if cross_fit is not None:
        for member in range(settings.members):
            block = held_out(cross_fit, member, settings.members)
            speaker[block.start : block.stop] = member
    ensemble, state = jax.device_put((ensemble, np.zeros(ensemble.bucket_of.shape, np.float32)), device)

    def chunk(state: Array, rows: NDArray[np.int64]) -> tuple[Array, Forecast]:
        inputs = (observed.x[rows], observed.gap[rows].astype(np.float32), speaker[rows])
        return tuned(_chunk, device, 2)(settings, kernel, ensemble, state, *jax.device_put(inputs, device))

    return in_chunks(chunk, state, stop, _CHUNK[device.platform])[1]


def _chunk(
    settings: ForecasterSettings, kernel: Kernel, ensemble: Ensemble, state: Array, x: Array, gap: Array, speaker: Array
) -> tuple[Array, Forecast]:
    """`speaker` names the member whose forecast each row gets, or is -1 for the mean."""
    dt = elapsed(settings, gap, ensemble.median_gap)

    def member(network: Network, h: Array) -> tuple[Array, Array]:
        inputs, h = network.run(h[None], x[:, None], dt[:, None], kernel)
        return h[0], network.read(inputs[:, 0])

    with jax.default_matmul_precision("highest"):
        state, outputs = jax.vmap(member)(ensemble.networks, state)
    choices = jnp.concatenate([outputs, outputs.mean(0, keepdims=True)])
    return state, _as_forecast(ensemble, choices[speaker, jnp.arange(len(x))])


def _as_forecast(ensemble: Ensemble, outputs: Array) -> Forecast:
    outputs = base_outputs(ensemble.frequencies) + ensemble.trust * outputs
    return Forecast(probabilities(outputs), outputs[..., 2])
