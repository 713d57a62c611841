"""What a member of the ensemble learns from, and how it is judged."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from foxhunt.forecaster import validation
from foxhunt.forecaster.batches import ForecastData, ForecastMember, SequenceBatch, gather, training_rows
from foxhunt.forecaster.labels import OUTPUTS, ForecastTargets, base_outputs
from foxhunt.forecaster.mirror import Mirror
from foxhunt.forecaster.network import CfCNetwork
from foxhunt.forecaster.phases import ForecasterState, PhasedLearner
from foxhunt.training.compilation import Health

_STALLED_EPOCHS = 2


class Checkpoint(NamedTuple):
    """A phase-2 network as it would ship."""

    network: CfCNetwork
    outputs: Float[Array, "time stretches horizons 3"]
    targets: ForecastTargets
    """Its outputs on the validation rows, and the right answers."""
    bucket_of: Int[Array, " channels"]
    step: Int[Array, ""]
    skill: Float[Array, ""]


@dataclass(frozen=True)
class ForecastLearner(PhasedLearner):
    stretch: int
    """Rows in each stretch of validation."""
    mirror: Mirror | None

    def working_bytes(self, data: ForecastData) -> int:
        s = self.settings
        widths = data.x.shape[1] * (1 + s.knots) + s.embedding + s.channels + 2 * len(s.horizons) * s.head_width
        batch = 10 * max(s.streams, validation.STRETCHES) * s.sequence * widths
        return 4 * (batch + 16 * widths**2 + 40 * validation.STRETCHES * self.stretch * len(s.learned_horizons))

    def is_finished(self, health: Health) -> bool:
        """Once each fold's members are learning their rows by heart: past their best, and worse than no forecast."""
        by_fold = {name: own.reshape(-1, self.settings.members, *own.shape[1:]).mean(1) for name, own in health.items()}
        stalled = by_fold["stalled_epochs"] >= max(_STALLED_EPOCHS, self.epochs // 4)
        by_heart = (by_fold["phase"] == 2) & stalled & (by_fold["validation_skill"] < 0).all(1)
        return self.settings.stop_early and bool(by_heart.all())

    def _network(self, data: ForecastData, key: PRNGKeyArray) -> CfCNetwork:
        return CfCNetwork(self.settings, data.x.shape[1], key)

    def _blank_checkpoint(self, network: CfCNetwork, bucket_of: Array, step: Array, skill: Array) -> Checkpoint:
        labelled, horizons = self.stretch // self.settings.label_stride, len(self.settings.horizons)
        blank = jnp.zeros((labelled, validation.STRETCHES, horizons, OUTPUTS), jnp.float32)
        return Checkpoint(network, blank, ForecastTargets(blank, blank), bucket_of, step, skill)

    def _batch(self, state: ForecasterState, member: ForecastMember, data: ForecastData) -> tuple[Array, SequenceBatch]:
        rows, limit, continues = training_rows(self.settings, member, state.step)
        batch = gather(self.settings, member, data, rows, limit)
        return state.h * continues[:, None], batch if self.mirror is None else batch.half_mirrored(self.mirror)

    def _checkpoint(
        self, state: ForecasterState, member: ForecastMember, data: ForecastData
    ) -> tuple[Checkpoint, Array, Array]:
        """The best on validation is kept."""
        settings = self.settings
        outputs, targets = validation.validation_outputs(
            settings, self.kernel, self.stretch, state.average, member, data
        )
        skills = validation.skill(outputs, targets, member.frequencies[: len(settings.horizons)])
        candidate = Checkpoint(state.average, outputs, targets, state.buckets.bucket_of, state.step, skills.mean())
        return candidate, skills, candidate.skill > state.best.skill

    def _loss(
        self, network: CfCNetwork, state: ForecasterState, member: ForecastMember, batch: SequenceBatch
    ) -> tuple[Array, tuple]:
        settings = self.settings
        inputs, h = network.run(state.h, batch.x, batch.dt, self.kernel, settings.label_stride, batch.mirrored)
        magnitude = jnp.abs(inputs[..., : settings.channels]).mean((0, 1))
        if settings.dropout:
            # One mask serves a whole sequence: its rows share their labels, so fresh masks would average out.
            key = jax.random.fold_in(jax.random.wrap_key_data(state.dropout_key), state.step)
            kept = jax.random.bernoulli(key, 1 - settings.dropout, inputs.shape[1:])
            inputs = inputs * (kept / (1 - settings.dropout))
        outputs = network.read_all(inputs)
        if batch.mirrored is not None:
            outputs = outputs * (1 - 2 * batch.mirrored[:, None, None] * jnp.array([0, 1, 1]))
        losses = batch.targets.losses(base_outputs(member.frequencies) + outputs).sum((0, 1))
        losses = losses / jnp.maximum(batch.targets.known[..., :1].sum((0, 1)), 1)
        # The longer the horizon, the more its labels repeat each other, and the sooner they are learned by heart.
        weights = np.sqrt(settings.horizons[0] / np.array(settings.learned_horizons))[:, None]
        reported = losses[: len(settings.horizons)]
        figures = {"loss": reported[:, :2].sum(1), "move_loss": reported[:, 2]}
        return (losses * weights).mean(0).sum(), (h, magnitude, figures)
