"""A fold's ranking networks: training them, how far they are trusted, and their forecasts."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from foxhunt.core import progress
from foxhunt.core.arrays import AnyArray, gathered, in_lanes
from foxhunt.core.devices import Device, tuned
from foxhunt.core.threads import parallel_map
from foxhunt.data.pool import Pool
from foxhunt.data.series import Ints
from foxhunt.features.blocks.volatility import BLENDED_WARM_UP
from foxhunt.features.feature import Observation
from foxhunt.features.filters import ratio
from foxhunt.forecaster.ensemble import LANES, recurrence_used
from foxhunt.forecaster.ranking.labels import HORIZONS, RANK, REACH, SIZE, TRADED
from foxhunt.forecaster.ranking.learner import ABREAST, LABELLED, WINDOWS, RankData, RankLearner, RankMember
from foxhunt.forecaster.ranking.network import RankNetwork
from foxhunt.forecaster.settings import ForecasterSettings
from foxhunt.forecaster.trust import belief
from foxhunt.nn.recurrence import Kernel
from foxhunt.stats.averages import fading_sum
from foxhunt.stats.cross_section import demeaned
from foxhunt.stats.regression import inverse
from foxhunt.stats.significance import block_sums, t_statistic
from foxhunt.training.splits import Fold
from foxhunt.training.trainer import Trainer

_FIXED = {"horizons": HORIZONS, "streams": WINDOWS * ABREAST, "steps_per_epoch": 100, "tau_range": (0.22, 7.4)}
_FIXED |= {"learning_rate": 3e-3, "tau_rate": 1.0, "weight_decay": 0.5, "ample_rows": 10**6, "dropout": 0.2}
_FIXED |= {"averaging": 0.03}
_MOST_PASSES = 40
"""Over the rows of a small panel."""
_AMONG = 8
_SCORED = 3
"""The score is the mean of the heads of this many of the first horizons."""


class Ranker(NamedTuple):
    networks: RankNetwork
    """Every array has a leading axis of members."""
    trust: Float[np.ndarray, " traded"]
    """What turns the size that each head of `TRADED` gives into an expected move."""


class Ranking(NamedTuple):
    """Of one row, or of many with a leading axis."""

    score: AnyArray
    relative: AnyArray
    """For each head that can be traded, the expected move beyond the members' mean, in volatility * sqrt(horizon)."""

    def moves(self, horizons: Sequence[int]) -> AnyArray:
        """`relative` over one row, and then over `horizons`. Nothing more is expected after the longest head's."""
        own, wanted = np.array(HORIZONS)[TRADED], np.array([1, *horizons])
        weights = np.array([np.interp(wanted, own, unit) for unit in np.diag(np.sqrt(own))]) / np.sqrt(wanted)
        return self.relative @ weights.astype(np.float32)


def own_settings(settings: ForecasterSettings, rows: int = 0) -> ForecasterSettings:
    """`settings` as the ranking networks take them, with fewer steps for few `rows`."""
    steps = min(settings.ranking_steps, _MOST_PASSES * rows // (WINDOWS * ABREAST * LABELLED))
    epochs = max(round(steps / _FIXED["steps_per_epoch"]), 1)  # type: ignore[operator]
    return settings.model_copy(update=_FIXED | {"channels": settings.ranking_channels, "epochs": epochs})


def blank(settings: ForecasterSettings, inputs: int) -> Ranker:
    network = jax.eval_shape(lambda: RankNetwork(own_settings(settings), inputs, jax.random.key(0)))
    networks = jax.tree.map(lambda leaf: np.zeros((settings.members, *leaf.shape), leaf.dtype), network)
    return Ranker(networks, np.zeros(len(TRADED), np.float32))


def precompile(settings: ForecasterSettings, pool: Pool, inputs: int, folds: Sequence[Fold], trainer: Trainer) -> None:
    """Only shapes matter to the compiler, so it need not wait for the features."""

    def blank(count: int, dtype: type, *shape: int) -> Any:
        return np.broadcast_to(dtype(0), (count, *shape))

    row, member = partial(blank, len(pool)), partial(blank, len(folds) * settings.members)
    data = RankData(row(np.float16, inputs), row(np.float16, len(HORIZONS), 2), *[row(np.int32)] * 3)
    places = (member(np.int32, *shape) for shape in ((2, 2), (1, 2), (3,), ()))
    trainer.precompile(_learner(settings, pool, folds, trainer), RankMember(member(np.uint32, 2), *places), data)


def precompile_inference(settings: ForecasterSettings, inputs: int, device: Device) -> None:
    networks, factors = blank(settings, inputs).networks, np.zeros((1, inputs), np.float16)
    _outputs(own_settings(settings), networks, factors, [range(1)], device, np.zeros(1))


def _learner(settings: ForecasterSettings, pool: Pool, folds: Sequence[Fold], trainer: Trainer) -> RankLearner:
    rows = sum(max(len(part) - BLENDED_WARM_UP - REACH, 0) for part in pool.spells(range(folds[0].test.start)))
    return RankLearner(own := own_settings(settings, rows), recurrence_used(own, trainer.devices[0]))


def train(
    settings: ForecasterSettings,
    pool: Pool,
    observed: Observation,
    labels: np.ndarray,
    folds: Sequence[Fold],
    seed: int,
    trainer: Trainer,
) -> list[tuple[Ranker, Ranking]]:
    """Each fold's networks, and their ranking up to the end of its test.

    Each network learns from all rows before the test but one block of time. Those rows get the forecast of the one
    network that left them out, and the trust rests on that.
    """
    period, order = pool.period[pool.moment].astype(np.int32), pool.by_time([range(len(pool))])
    order = order[observed.volatility[order] > 0]
    ends = [np.append(pool.period, pool.period[-1] + 1)[fold.test.start] for fold in folds]
    in_order, members, blocks = period[order], [], []
    for number, end in enumerate(ends):
        count = int(in_order.searchsorted(end - REACH))
        blocks.append([0, *in_order[count * np.arange(1, settings.members) // settings.members], end])
        width = np.int32(np.ceil(np.bincount(in_order[:count])[in_order[:count]].mean()))
        for index, (start, stop) in enumerate(pairwise(blocks[-1])):
            places = np.minimum(in_order.searchsorted([0, start - REACH, stop + REACH, end, start, stop]), count)
            key = np.random.SeedSequence([seed % 2**64, number, index, 1]).generate_state(2)
            places, periods = places.astype(np.int32).reshape(3, 2), np.array([start, stop, end], np.int32)
            members.append((key, places[:2], places[2:], periods, width))
    own, device = (learner := _learner(settings, pool, folds, trainer)).settings, trainer.devices[0]
    first, order = pool.starts[pool.instrument].astype(np.int32), np.pad(order, (0, len(pool) - len(order)))
    data = RankData._make([observed.factors, labels, period, first, order.astype(np.int32)])
    stacked = RankMember._make(map(np.stack, zip(*members, strict=True)))
    trained = trainer.train("ranker", learner, stacked, data).network
    del data, first, order, in_order

    def finished(number: int) -> tuple[Ranker, Ranking]:
        networks = jax.tree.map(lambda leaf: leaf[number * own.members : (number + 1) * own.members], trained)
        periods = np.arange(period.max() + 1)
        unseen = periods >= ends[number] - REACH
        maker = np.where(unseen, -1, np.searchsorted(blocks[number], periods, "right") - 1)
        maker = maker.astype(np.int8)[period]
        outputs = _outputs(own, networks, observed.factors, pool.parts(range(folds[number].test.stop)), device, maker)
        rows = np.flatnonzero(period[: len(outputs)] + REACH < ends[number])
        ranker = Ranker(networks, _trust(outputs, labels, period, rows, settings.shrink))
        return ranker, _centred(_ranking(ranker, outputs), pool, observed)

    with progress.task("Ranking the instruments"):
        return parallel_map(finished, range(len(folds)), threads=pool.threads)


def history(
    settings: ForecasterSettings, ranker: Ranker, pool: Pool, observed: Observation, stop: int, device: Device
) -> Ranking:
    """`step` and `centre` up to the moment `stop`."""
    maker, parts = np.broadcast_to(-1, len(observed.gap)), pool.parts(range(stop))
    outputs = _outputs(own_settings(settings), ranker.networks, observed.factors, parts, device, maker)
    return _centred(_ranking(ranker, outputs), pool, observed)


def start(ranker: Ranker) -> Array:
    return jnp.zeros(ranker.networks.cell.bias.shape, jnp.float32)


def step(ranker: Ranker, h: Float[Array, "instruments members channels"], factors: Array) -> tuple[Array, Ranking]:
    def member(network: RankNetwork, h: Array) -> tuple[Array, Array]:
        embedded, h = network.step(h, factors)
        return h, network.read(embedded, h)

    with jax.default_matmul_precision("highest"):
        h, outputs = jax.vmap(member, (0, 1), 1)(ranker.networks, h)
    return h, _ranking(ranker, outputs.mean(1))


def centre(sums: Array, ranking: Ranking, counted: Array) -> tuple[Array, Ranking]:
    """Take the members' mean out of the relative moves. Training never sees it, so it would be a bet at random.

    `sums` are of the moves and of the members `counted`. Where few have a row at once, they reach back to earlier ones.
    """
    now = counted @ jnp.column_stack([ranking.relative, counted]).astype(sums.dtype)
    sums = jnp.exp(-now[-1] / _AMONG) * sums + now
    return sums, ranking._replace(relative=ranking.relative - ratio(sums[:-1], sums[-1]).astype(jnp.float32))


def _centred(ranking: Ranking, pool: Pool, observed: Observation) -> Ranking:
    moment, counted = pool.moment[: len(ranking.score)], observed.volatility[: len(ranking.score)] > 0
    now = np.column_stack([np.bincount(moment, counted * own) for own in (*ranking.relative.T, 1.0)])
    sums = np.column_stack([fading_sum(own, np.exp(-now[:, -1] / _AMONG)) for own in now.T])
    return ranking._replace(
        relative=ranking.relative - (sums[:, :-1] * inverse(sums[:, -1:])).astype(np.float32)[moment]
    )


def _ranking(ranker: Ranker, outputs: AnyArray) -> Ranking:
    return Ranking(outputs[:, :_SCORED].mean((1, 2)), outputs[:, TRADED, SIZE] * ranker.trust)


def _outputs(
    own: ForecasterSettings,
    networks: RankNetwork,
    factors: np.ndarray,
    parts: Sequence[range],
    device: Device,
    maker: np.ndarray,
) -> np.ndarray:
    """`maker` names the member whose outputs each row gets, or is -1 for their mean."""
    shape, kernel = LANES[device.platform], recurrence_used(own, device)
    networks, h = jax.device_put((networks, np.zeros((own.members, shape[1], own.channels), np.float32)), device)

    def chunk(h: Array, rows: Ints) -> tuple[Array, Array]:
        inputs = jax.device_put((gathered(rows, factors), maker[rows].astype(np.int8)), device)
        return tuned(_chunk, device, 1)(kernel, networks, h, *inputs)

    return np.asarray(in_lanes(chunk, h, parts, shape))


def _chunk(kernel: Kernel, networks: RankNetwork, h: Array, x: Array, maker: Array) -> tuple[Array, Array]:
    def member(own: tuple[RankNetwork, Array]) -> tuple[Array, Array]:
        embedded, states = own[0].run(own[1], x, kernel)
        return states[-1], own[0].read(embedded, states)

    with jax.default_matmul_precision("highest"):
        h, outputs = jax.lax.map(member, (networks, h))
    share = jnp.where(maker < 0, 1 / len(h), maker == jnp.arange(len(h))[:, None, None]).astype(jnp.float32)
    return h, (share[..., None, None] * outputs).sum(0)


def _trust(outputs: np.ndarray, labels: np.ndarray, period: np.ndarray, rows: Ints, shrink: bool) -> np.ndarray:
    """Each move's regression on its head's size, as far as the evidence in time bears that out."""
    trust = np.zeros(len(TRADED), np.float32)
    for place, head in enumerate(TRADED):
        known = rows[np.isfinite(labels[rows, head, RANK])]
        if len(known):
            said = demeaned(outputs[known, head, SIZE].astype(float), period[known])
            gains = block_sums(np.bincount(period[known], said * labels[known, head, SIZE]), 2 * HORIZONS[head])
            trust[place] = max(gains.sum(), 0) / (said @ said + 1e-30) * (belief(t_statistic(gains)) if shrink else 1)
    return trust
