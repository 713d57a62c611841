"""Training a ranking network on windows of (time, instrument), by its correlation across each moment's members."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray, UInt32

from foxhunt.forecaster.phases import ForecasterState, PhasedLearner
from foxhunt.forecaster.ranking.labels import REACH
from foxhunt.forecaster.ranking.network import RankNetwork
from foxhunt.training.compilation import Health
from foxhunt.training.parts import locate

ABREAST, LABELLED, WINDOWS = 32, 32, 8
"""A step has this many instruments in a window, labelled rows of each, and windows."""

_BURN_IN = 16
_CHECKS = 4
"""Validation takes as many rows as this many steps."""
_INPUT_DROPOUT = 0.25
_WEIGHTS = np.array([1, 1, 1, 0.3], np.float32)[:, None]
"""The longest horizon's labels mostly repeat each other."""
_ANCHOR = 0.03
"""A correlation leaves the outputs' mean and spread open. This holds them near 0 and 1."""


class RankData(NamedTuple):
    factors: Float[Array, "rows inputs"]
    labels: Float[Array, "rows heads 2"]
    period: Int[Array, " rows"]
    first: Int[Array, " rows"]
    """The first row of each row's instrument."""
    order: Int[Array, " rows"]
    """The members' rows in the order of time, and then zeros."""


class RankMember(NamedTuple):
    key: UInt32[Array, " 2"]
    train: Int[Array, "2 2"]
    """The places in `order` before the block that it leaves out, and after it."""
    held_out: Int[Array, "1 2"]
    periods: Int[Array, " 3"]
    """Where that block starts and stops, and where the test starts."""
    width: Int[Array, ""]
    """The usual number of members."""


class Windows(NamedTuple):
    x: Float[Array, "time batch inputs"]
    labels: Float[Array, "labelled batch heads 2"]


class RankCheckpoint(NamedTuple):
    network: RankNetwork
    step: Int[Array, ""]
    skill: Float[Array, ""]


@dataclass(frozen=True)
class RankLearner(PhasedLearner):
    def working_bytes(self, data: RankData) -> int:
        return 50 * WINDOWS * ABREAST * (_BURN_IN + LABELLED) * (data.factors.shape[1] + 4 * self.settings.channels)

    def is_finished(self, health: Health) -> bool:
        return False

    def _network(self, data: RankData, key: PRNGKeyArray) -> RankNetwork:
        return RankNetwork(self.settings, data.factors.shape[1], key)

    def _blank_checkpoint(self, network: RankNetwork, bucket_of: Array, step: Array, skill: Array) -> RankCheckpoint:
        return RankCheckpoint(network, step, skill)

    def _batch(self, state: ForecasterState, member: RankMember, data: RankData) -> tuple[Array, Windows]:
        key_rows, key_inputs = jax.random.split(jax.random.fold_in(jax.random.wrap_key_data(member.key), state.step))
        x, labels = _windows(key_rows, member, data, unseen=False)
        kept = jax.random.bernoulli(key_inputs, 1 - _INPUT_DROPOUT, x.shape[1:])
        return state.h, Windows(x * (kept / (1 - _INPUT_DROPOUT)).astype(jnp.float32), labels)

    def _loss(
        self, network: RankNetwork, state: ForecasterState, member: RankMember, batch: Windows
    ) -> tuple[Array, tuple]:
        embedded, h = (part[_BURN_IN:] for part in network.run(state.h, batch.x, self.kernel))
        key, dropout = (
            jax.random.fold_in(jax.random.wrap_key_data(state.dropout_key), state.step),
            self.settings.dropout,
        )
        kept = jax.random.bernoulli(key, 1 - dropout, h.shape[1:]) / jnp.float32(1 - dropout)
        correlation, drift = _correlations(network.read(embedded, h, kept), batch.labels)
        loss = (_WEIGHTS * (_ANCHOR * drift - correlation)).mean()
        return loss, (state.h, abs(h).mean((0, 1)), {"correlation": correlation.mean(1)})

    def _checkpoint(
        self, state: ForecasterState, member: RankMember, data: RankData
    ) -> tuple[RankCheckpoint, Array, Array]:
        """The latest is kept. Choosing by the block that is left out would flatter the forecasts made for it."""

        def check(key: PRNGKeyArray) -> Array:
            x, labels = _windows(key, member, data, unseen=True)
            parts = (part[_BURN_IN:] for part in state.average.run(state.h, x, self.kernel))
            return _correlations(state.average.read(*parts), labels)[0].mean(1)

        skills = jax.lax.map(check, jax.random.split(jax.random.key(0), _CHECKS)).mean(0)
        return RankCheckpoint(state.average, state.step, skills.mean()), skills, jnp.bool_(True)


def _windows(key: PRNGKeyArray, member: RankMember, data: RankData, *, unseen: bool) -> Windows:
    """Each ends at a random time, with random members of that time. A label must not reach into the other rows."""
    places, (key_time, key_members) = member.held_out if unseen else member.train, jax.random.split(key)
    count = (places[:, 1] - places[:, 0]).sum()
    first = jax.random.randint(key_time, (WINDOWS, 1), 0, jnp.maximum(count - member.width, 1), jnp.int32)
    # One from each of equal parts of the members, so that few are drawn twice.
    spaced = (jnp.arange(ABREAST) + jax.random.uniform(key_members, (WINDOWS, ABREAST))) * member.width / ABREAST
    last = data.order[locate(places, jnp.minimum(first + spaced.astype(jnp.int32), count - 1).ravel())[0]]
    rows = jnp.maximum(last + jnp.arange(1 - _BURN_IN - LABELLED, 1)[:, None], data.first[last])
    period, (start, stop, end) = data.period[rows[_BURN_IN:]], member.periods
    allowed = (period >= start) if unseen else (period + REACH < start) | (period >= stop + REACH)
    labels = jnp.where((allowed & (period + REACH < end))[..., None, None], data.labels[rows[_BURN_IN:]], jnp.nan)
    return Windows(data.factors[rows], labels.astype(jnp.float32))


def _correlations(outputs: Array, labels: Array) -> tuple[Float[Array, "heads 2"], Float[Array, "heads 2"]]:
    """The mean over the moments of Pearson's, and of how far the outputs are from a mean of 0 and a spread of 1."""
    outputs, labels = (part.reshape(-1, ABREAST, *part.shape[2:]) for part in (outputs, labels))
    known = ~jnp.isnan(labels)
    count, labels = known.sum(1, keepdims=True), jnp.where(known, labels, 0.0)

    def mean(values: Array) -> Array:
        return (known * values).sum(1, keepdims=True) / jnp.maximum(count, 1)

    centre = mean(outputs)
    outputs, labels = outputs - centre, labels - mean(labels)
    spread = jnp.sqrt(mean(outputs**2) + 1e-6)
    correlation = mean(outputs * labels) / (spread * jnp.sqrt(mean(labels**2) + 1e-6))
    weight = count * (count > 2) / jnp.maximum((count * (count > 2)).sum(0), 1)
    return (weight * correlation).sum((0, 1)), (weight * (centre**2 + (spread - 1) ** 2)).sum((0, 1))
