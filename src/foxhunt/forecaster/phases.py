"""Training one network through both phases, under the controllers. An epoch is windows of steps, then a validation."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree, UInt32

from foxhunt.core.arrays import pick
from foxhunt.core.devices import OLD_EMITTERS, OVERLAPPING, PLAIN_SUMS
from foxhunt.forecaster import controllers
from foxhunt.forecaster.buckets import Buckets, form_buckets
from foxhunt.forecaster.controllers import NEVER, REMEDIES, Network, Settling, Vitals
from foxhunt.forecaster.settings import ForecasterSettings
from foxhunt.nn.recurrence import Kernel
from foxhunt.nn.signal import Signal, new_signal, observe
from foxhunt.stats.averages import running_mean
from foxhunt.training.compilation import Health

REASONS = ("none", "settled", "stalled", "budget")
"""Why phase 1 ended, by the value of `transition_reason` in a health record."""

_ADAM = optax.scale_by_adam(b2=0.99)
_LARGEST_GRADIENT = 1.0
_STALLED_EPOCHS = 2
_MOST_DECAY = 10


class ForecasterState(NamedTuple):
    step: Int[Array, ""]
    network: Network
    adam: optax.ScaleByAdamState
    average: Network
    untrained: Network
    """The first weights, for Controller D. Drawing new ones inside an epoch would cost seconds of compilation."""
    dropout_key: UInt32[Array, " 2"]
    h: Float[Array, "streams channels"]
    transition_step: Int[Array, ""]
    transition_reason: Int[Array, ""]
    buckets: Buckets
    """In phase 1, the buckets that a transition would form now."""
    settling: Settling
    head_ratios: Signal
    vitals: Vitals
    peak_skill: Float[Array, ""]
    stalled_epochs: Int[Array, ""]
    best: PyTree
    """The phase-2 network that would ship, with its `step` and its `skill`."""

    @property
    def in_phase_two(self) -> Array:
        return self.transition_step != NEVER


@dataclass(frozen=True)
class PhasedLearner(ABC):
    """A member has a `key`, and in `train` the starts and stops of what it learns from."""

    settings: ForecasterSettings
    kernel: Kernel
    options: ClassVar[dict[str, Any]] = {"gpu": OVERLAPPING, "cpu": PLAIN_SUMS | OLD_EMITTERS}

    @abstractmethod
    def _network(self, data: PyTree, key: PRNGKeyArray) -> Network: ...

    @abstractmethod
    def _blank_checkpoint(self, network: Network, bucket_of: Array, step: Array, skill: Array) -> PyTree: ...

    @abstractmethod
    def _batch(self, state: ForecasterState, member: PyTree, data: PyTree) -> tuple[Array, PyTree]:
        """The recurrent state that the step starts from, and its batch."""

    @abstractmethod
    def _loss(self, network: Network, state: ForecasterState, member: PyTree, batch: PyTree) -> tuple[Array, tuple]:
        """Beside it, the last recurrent state, each channel's mean size, and figures for the health record."""

    @abstractmethod
    def _checkpoint(self, state: ForecasterState, member: PyTree, data: PyTree) -> tuple[PyTree, Array, Array]:
        """Of the averaged weights, with their skill at each horizon, and whether they take the place of the best."""

    @property
    def epochs(self) -> int:
        return self.settings.epochs

    def start(self, member: PyTree, data: PyTree) -> ForecasterState:
        settings, horizons = self.settings, len(self.settings.horizons)
        key_weights, key_dropout = jax.random.split(jax.random.wrap_key_data(member.key))
        network = self._network(data, key_weights)
        buckets = form_buckets(network.cell.log_tau, horizons)
        zero, worst = jnp.zeros((), jnp.int32), jnp.float32(jnp.finfo(jnp.float32).min)
        return ForecasterState(
            step=zero,
            network=network,
            adam=_ADAM.init(network),
            average=network,
            untrained=network,
            dropout_key=jax.random.key_data(key_dropout),
            h=jnp.zeros((settings.streams, settings.channels), jnp.float32),
            transition_step=zero + NEVER,
            transition_reason=zero,
            buckets=buckets,
            settling=Settling.start(network.cell.log_tau),
            head_ratios=new_signal((horizons,)),
            vitals=Vitals.start(horizons),
            peak_skill=worst,
            stalled_epochs=zero,
            best=self._blank_checkpoint(network, buckets.bucket_of, zero, worst),
        )

    def epoch(self, state: ForecasterState, member: PyTree, data: PyTree) -> tuple[ForecasterState, Health]:
        def step(state: ForecasterState, _: None) -> tuple[ForecasterState, Health]:
            h, batch = self._batch(state, member, data)
            return self.step(state._replace(h=h), member, batch)

        def window(state: ForecasterState, _: None) -> tuple[ForecasterState, Health]:
            state, records = jax.lax.scan(step, state, length=self.settings.window_steps)
            state = self.revive_dead_buckets(state)
            return self.end_phase_one_if_due(state, records["learning_rate"].sum()), records

        state, records = jax.lax.scan(window, state, length=self.settings.windows_per_epoch)
        state, skill = self.validate(state, member, data)
        return state, {
            **{name: values.mean((0, 1)) for name, values in records.items()},
            "step": state.step,
            "validation_skill": skill,
            "phase": 1 + state.in_phase_two,
            "transition_step": state.transition_step,
            "transition_reason": state.transition_reason,
            "tau_motion": state.settling.motion.value,
            "tau": jnp.exp(state.buckets.spread(state.network.cell.log_tau)),
            "tau_bounds": jnp.exp(state.buckets.bounds),
            "bucket_activity": state.vitals.activity.value,
            **{f"{remedy}_step": state.vitals.event_steps[:, index] for index, remedy in enumerate(REMEDIES)},
            "checkpoint_step": state.best.step,
            "stalled_epochs": state.stalled_epochs,
        }

    @abstractmethod
    def is_finished(self, health: Health) -> bool: ...

    def result(self, state: ForecasterState) -> PyTree:
        return state.best

    def step(self, state: ForecasterState, member: PyTree, batch: PyTree) -> tuple[ForecasterState, Health]:
        """One update: mask, Adam, Controller C, Controller B, zero the off-bucket weights, and feed Controller D."""
        settings, buckets, late = self.settings, state.buckets, state.in_phase_two
        routed = late & settings.route_buckets
        gradient, (h, magnitude, losses) = jax.grad(self._loss, has_aux=True)(state.network, state, member, batch)
        gradient = controllers.zero_off_bucket(gradient, buckets, routed)
        norm = optax.tree.norm(gradient)
        gradient = optax.tree.scale(_LARGEST_GRADIENT / jnp.maximum(norm, _LARGEST_GRADIENT), gradient)
        direction, adam = _ADAM.update(gradient, state.adam)
        rate = self._learning_rate(state.step)
        update = optax.tree.scale(-rate, self._decay_and_hasten(direction, state.network, member))

        ratios = observe(state.head_ratios, controllers.signal_to_noise(adam.mu.heads, adam.nu.heads))
        scales = jnp.where(late & settings.balance_heads, controllers.head_scales(ratios.value), 1)
        network = optax.apply_updates(state.network, controllers.scale_head_updates(update, scales))
        network, clamped = controllers.clamp_taus(network, buckets, late & settings.clamp_taus)
        network = controllers.zero_off_bucket(network, buckets, routed)
        vitals = pick(late, state.vitals.after_step(buckets, magnitude), state.vitals)

        # The average is short while training is young, or it would be mostly the random start.
        span = jnp.clip(state.step / 3, 1, max(settings.averaging * settings.steps, 1))
        average = jax.tree.map(lambda mean, new: running_mean(mean, new, 1 - 1 / span), state.average, network)
        state = state._replace(
            step=state.step + 1, network=network, adam=adam, average=average, h=h, head_ratios=ratios, vitals=vitals
        )
        return state, {
            **losses,
            "gradient_norm": norm,
            "learning_rate": rate,
            "head_scale": scales,
            "taus_clamped": clamped,
        }

    def end_phase_one_if_due(self, state: ForecasterState, rates: Array) -> ForecasterState:
        """Controller A and the transition, after a window whose learning rates summed to `rates`."""
        settings, log_tau = self.settings, state.network.cell.log_tau
        settling = state.settling.after_window(log_tau, rates)
        causes = [
            settling.settled & settings.end_when_settled,
            (state.stalled_epochs >= _STALLED_EPOCHS) & settings.end_when_settled,
            state.step >= settings.phase_one_share * settings.steps,
        ]
        reason = jnp.select(causes, list(range(1, len(REASONS))), 0)
        now = ~state.in_phase_two & (reason > 0)
        buckets = pick(state.in_phase_two, state.buckets, form_buckets(log_tau, len(settings.horizons)))

        def route(tree: Network) -> Network:
            return controllers.zero_off_bucket(tree, buckets, now & settings.route_buckets)

        def confine(network: Network) -> Network:
            return route(controllers.clamp_taus(network, buckets, now & settings.clamp_taus)[0])

        return state._replace(
            network=confine(state.network),
            average=confine(state.average),
            # Old momentum would bring the off-bucket weights back.
            adam=state.adam._replace(mu=route(state.adam.mu), nu=route(state.adam.nu)),
            buckets=buckets,
            settling=settling,
            transition_step=jnp.where(now, state.step, state.transition_step),
            transition_reason=jnp.where(now, reason, state.transition_reason),
        )

    def revive_dead_buckets(self, state: ForecasterState) -> ForecasterState:
        """Controller D's remedies."""
        if not self.settings.revive_buckets:
            return state
        vitals, due = state.vitals.prescribe(self.settings.window_steps, state.step)
        buckets = controllers.widen(state.buckets, due[:, REMEDIES.index("widened")])
        which = due[buckets.bucket_of, REMEDIES.index("revived")]
        low, high = buckets.bounds[buckets.bucket_of].T
        # A bucket's channels lie scattered among the rest, so going by index spreads them between the bounds.
        log_tau = low + (high - low) * (jnp.arange(len(low)) + 0.5) / len(low)
        fresh = eqx.tree_at(lambda n: n.cell.log_tau, state.untrained, log_tau)
        mu, nu = (
            controllers.replace_channels(moment, optax.tree.zeros_like(fresh), which)
            for moment in (state.adam.mu, state.adam.nu)
        )
        return state._replace(
            network=controllers.replace_channels(state.network, fresh, which),
            average=controllers.replace_channels(state.average, fresh, which),
            adam=state.adam._replace(mu=mu, nu=nu),
            buckets=buckets,
            vitals=vitals,
        )

    def validate(
        self, state: ForecasterState, member: PyTree, data: PyTree
    ) -> tuple[ForecasterState, Float[Array, " horizons"]]:
        candidate, skills, kept = self._checkpoint(state, member, data)
        state = state._replace(
            best=pick(state.in_phase_two & kept, candidate, state.best),
            peak_skill=jnp.maximum(candidate.skill, state.peak_skill),
            stalled_epochs=jnp.where(candidate.skill > state.peak_skill, 0, state.stalled_epochs + 1),
        )
        return state, skills

    def _learning_rate(self, step: Array) -> Array:
        steps, peak = self.settings.steps, self.settings.learning_rate
        return optax.cosine_decay_schedule(peak, steps, 0.1)(step) * jnp.minimum((step + 1) / (1 + steps // 40), 1)

    def _decay_and_hasten(self, direction: Network, network: Network, member: PyTree) -> Network:
        """Add the matrices' weight decay to Adam's direction, and speed up the time constants."""
        rows = (member.train[:, 1] - member.train[:, 0]).sum()
        strength = self.settings.weight_decay * jnp.clip(self.settings.ample_rows / rows, 1, _MOST_DECAY)

        def decay(path: tuple, direction: Array, weight: Array) -> Array:
            matrix = path[-1].name not in ("bias", "gain", "shift", "log_tau", "mirrored")
            return direction + strength * weight if matrix else direction

        direction = jax.tree.map_with_path(decay, direction, network)
        return eqx.tree_at(lambda n: n.cell.log_tau, direction, direction.cell.log_tau * self.settings.tau_rate)
