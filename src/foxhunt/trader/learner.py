"""One trader's training: sample, learn, act, store. An epoch of it is one compiled call."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, PyTree

from foxhunt.core.devices import OVERLAPPING
from foxhunt.nn import signal
from foxhunt.nn.precision import Precision
from foxhunt.nn.spectral import Singular
from foxhunt.trader import collector, health, losses, optimizer, replay, validation
from foxhunt.trader.data import TraderData, TraderMember, labels_within, moments, observe
from foxhunt.trader.network import QNetwork, Shape, cap_weights, in_precision, new_directions, singular_vectors
from foxhunt.trader.policy import PositionValues, acting_values, mean_values
from foxhunt.trader.settings import TraderSettings

_STREAM = 2
"""Keeps the trader's random numbers apart from the forecaster's."""
_TARGET_RATE = 0.2
"""The share of the way that the target network moves toward the learning one at each update."""
_EPISODE_LENGTH = 128
"""Decisions in an episode, on average, before it starts afresh, flat, at a random row."""
_EXPLORATION = 0.1
"""The share of random actions, once it has fallen from 1 over the first third of training."""
_FIRST_BETA = 0.6
_CLIP = 3.0
"""Gradients are clipped at this many times their usual norm."""
_PRIORITY_FLOOR = 0.2
"""The share of the usual TD error added to every step's, which bounds the importance weights."""
_SLOWEST = 0.01
"""The least gain of the signals, for each update."""
_SIGNALS = ("gradient_norm", "td_error", "aux_accuracy")


class Draws(NamedTuple):
    """The random numbers of one round."""

    chance: Array
    jitter: Array
    hindsight: Array
    tau: Array
    next_tau: Array


class TraderState(NamedTuple):
    step: Array
    network: QNetwork
    directions: dict[str, Array]
    target: QNetwork
    """A running mean of the network with its weights capped. It values the next step, and it is what ships."""
    optimizer: optimizer.Moments
    replay: replay.Replay
    episodes: collector.Episodes
    signals: signal.Signal
    """One element for each of `_SIGNALS`."""
    kept: validation.KeptCheckpoint


@dataclass(frozen=True)
class TraderLearner:
    settings: TraderSettings
    shape: Shape
    every: int
    """Rows between decisions."""
    stretch: int
    """Decisions in each stretch of validation."""
    precision: Precision
    """Of the updates. Validation always uses the float32 weights."""
    options: ClassVar[dict[str, Any]] = {"gpu": {**OVERLAPPING, "xla_allow_excess_precision": False}}
    """Without the latter, XLA would keep in float32 what was rounded to save memory traffic."""

    @property
    def epochs(self) -> int:
        return self.settings.epochs

    @property
    def _updates(self) -> int:
        return self.settings.epochs * self.settings.updates_per_epoch

    def start(self, member: TraderMember, data: TraderData) -> TraderState:
        settings = self.settings
        network_key, row_key = jax.random.split(_key(member, -1))
        network = QNetwork(settings, self.shape, network_key)
        singular = singular_vectors(network, new_directions(network, settings))
        target, count = cap_weights(network, singular), settings.round_updates * settings.episodes
        rows = collector.random_rows(member.train, jax.random.uniform(row_key, (count,)))
        episodes = collector.new_episodes(data, self.every, rows)
        staying_flat = self._steps(member, data, episodes, jnp.full_like(rows, self.shape.levels.index(0)))
        return TraderState(
            step=jnp.zeros((), jnp.int32),
            network=network,
            directions=_right(singular),
            target=target,
            optimizer=optimizer.new_moments(network),
            replay=replay.store(replay.new_replay(settings.replay), staying_flat, jnp.ones(())),
            episodes=episodes,
            signals=signal.new_signal((len(_SIGNALS),)),
            kept=validation.KeptCheckpoint(target, jnp.zeros((), jnp.int32), jnp.zeros(validation.STRETCHES)),
        )

    def round(
        self, member: TraderMember, data: TraderData, state: TraderState, draws: Draws
    ) -> tuple[TraderState, health.RoundLog]:
        """Several updates. All that needs no gradient is done once for them all, in a few large kernels."""
        settings, levels, episodes = self.settings, self.shape.levels, state.episodes
        progress, usual, count = state.step / self._updates, _usual(state.signals), settings.round_updates
        singular = singular_vectors(state.network, state.directions)
        capped = cap_weights(state.network, singular)
        target = optax.incremental_update(capped, state.target, 1 - (1 - _TARGET_RATE) ** count)

        # Sample. Beta reaches 1 halfway, since skewed rewards bias the values until it does.
        beta = jnp.minimum(_FIRST_BETA + 2 * (1 - _FIRST_BETA) * progress, 1)
        place, steps, weight = replay.sample(state.replay, draws.jitter, beta)
        steps, weight = _interleaved((steps, weight), count)
        x, acting, following = self._look(member, data, in_precision(capped, self.precision), episodes.row, steps.row)

        # Learn.
        valuing = in_precision(target, self.precision)  # type: ignore[arg-type]
        targets = losses.targets_of(
            settings, data, member, steps, following, valuing, draws.hindsight, draws.next_tau, self.every
        )
        mask = losses.bootstrap_mask(member, moments(data, member.train, steps.row), self.every, settings.heads)
        batches = jax.tree.map(
            lambda rows: rows.reshape(count, -1, *rows.shape[1:]),
            losses.ReplayBatch(x, steps.label, targets, weight, mask),
        )
        rates = jax.vmap(self._learning_rate)(state.step + jnp.arange(count))
        update = partial(self._update, member, singular, _CLIP * usual["gradient_norm"])
        (network, adam), (by_step, norms) = jax.lax.scan(
            update, (state.network, state.optimizer), (batches, draws.tau, rates)
        )
        td_error, figures = losses.figures_of(by_step)
        figures["gradient_norm"] = norms.mean()
        priority = (td_error.T.ravel() + _PRIORITY_FLOOR * usual["td_error"]) ** settings.priority
        memory = replay.reprioritise(state.replay, place, priority)

        # Act.
        explores = draws.chance[0] < jnp.maximum(1 - 3 * progress, _EXPLORATION)
        moves = collector.act(levels, data, member.lot, episodes, acting, (explores, draws.chance[1]), self.every)

        # Store. A new step is taken to be more surprising than usual until it has been learned from.
        taken = self._steps(member, data, episodes, moves.action + 2 * len(levels) * moves.age)
        observed = jnp.stack([figures[name] for name in _SIGNALS])
        state = TraderState(
            step=state.step + count,
            network=network,
            directions=_right(singular),
            target=target,  # type: ignore[arg-type]
            optimizer=adam,
            replay=replay.store(memory, taken, (2 * usual["td_error"]) ** settings.priority),
            episodes=collector.advance(
                data, episodes, moves, member.train, self.every, _EPISODE_LENGTH, draws.chance[2:]
            ),
            signals=signal.observe(state.signals, observed, min(_SLOWEST * count, 0.5)),
            kept=state.kept,
        )
        return state, health.entry(figures, steps.label, episodes.held, moves)

    def _update(
        self,
        member: TraderMember,
        singular: dict[str, Singular],
        limit: Array,
        state: tuple[QNetwork, optimizer.Moments],
        given: tuple[losses.ReplayBatch, Array, Array],
    ) -> tuple[tuple[QNetwork, optimizer.Moments], tuple[Array, Array]]:
        """One step of gradient descent, the loss's figures for each step of the batch, and the gradient's norm."""
        (network, adam), (batch, tau, rate) = state, given

        def loss(network: QNetwork) -> tuple[Array, Array]:
            online = in_precision(cap_weights(network, singular), self.precision)
            return losses.loss(self.settings, online, member, batch, tau)

        gradient, by_step = jax.grad(loss, has_aux=True)(network)
        network, adam, norm = optimizer.descend(network, gradient, adam, rate, self.settings.weight_decay, limit)
        return (network, adam), (by_step, norm)

    def epoch(self, state: TraderState, member: TraderMember, data: TraderData) -> tuple[TraderState, dict[str, Array]]:
        settings, draws = self.settings, self._draw(_key(member, state.step))
        state, log = jax.lax.scan(partial(self.round, member, data), state, draws)
        rewards, held_out = validation.validate(settings, self.every, self.stretch, state.target, member, data)
        number = state.step // settings.updates_per_epoch
        kept = validation.keep(state.kept, state.target, number, settings.epochs, rewards)
        return state._replace(kept=kept), {
            **health.record(log, settings.round_updates * settings.batch, len(self.shape.levels)),
            **held_out,
            "aux_accuracy": state.signals.value[_SIGNALS.index("aux_accuracy")],
            "directions_admitted": (1 - member.scales.penalty).sum(),
            "kept_epoch": kept.epoch,
        }

    def is_finished(self, health: dict[str, Any]) -> bool:
        return False

    def result(self, state: TraderState) -> QNetwork:
        return state.kept.network

    def working_bytes(self, data: TraderData) -> int:
        settings = self.settings
        rows = validation.STRETCHES * self.stretch + settings.round_updates * (8 * settings.batch + settings.episodes)
        pairs = settings.batch * len(self.shape.levels) * settings.quantiles**2
        return 4 * (
            rows * (8 * settings.width + 3 * self.shape.inputs)
            + 4 * pairs
            + 10 * settings.replay
            + 64 * settings.width**2
        )

    def _look(
        self, member: TraderMember, data: TraderData, online: QNetwork, acting: Array, learning: Array
    ) -> tuple[Array, PositionValues, losses.Following]:
        """The inputs of the rows to learn from, the values to act on, and the decisions that follow the former.

        The last two need no gradient, and share one pass through the network.
        """
        count, following = len(acting), learning + self.every
        x = observe(data, member, jnp.concatenate([acting, following]))
        trunk = online.trunk(x)
        heads = online.heads(x, trunk, member.scales)
        now = jax.tree.map(lambda leaf: leaf[:count], acting_values(self.settings, online, trunk, heads))
        then = jax.tree.map(lambda leaf: leaf[count:], mean_values(heads, self.shape.levels))
        return observe(data, member, learning), now, losses.Following(following, x[count:], then)

    def _steps(
        self, member: TraderMember, data: TraderData, episodes: collector.Episodes, action: Array
    ) -> replay.Steps:
        labels = labels_within(data, member.train, episodes.row, self.settings.auxiliary_horizon)
        return replay.Steps(episodes.row, episodes.held, action, labels)

    def _learning_rate(self, step: Array) -> Array:
        peak, updates = self.settings.learning_rate, self._updates
        return jnp.asarray(optax.warmup_cosine_decay_schedule(peak / 10, peak, updates // 30, updates, peak / 50)(step))

    def _draw(self, key: Array) -> Draws:
        """An epoch's random numbers. Quantile levels come one from each equal slice of (0, 1)."""
        settings, n = self.settings, self.settings.quantiles
        count, rounds = settings.round_updates, settings.updates_per_epoch // settings.round_updates
        ends = np.cumsum([*(count * np.array([collector.DRAWS * settings.episodes, *[settings.batch] * 2, n])), n])
        chance, jitter, hindsight, tau, next_tau = jnp.split(jax.random.uniform(key, (rounds, ends[-1])), ends[:-1], 1)
        tau, next_tau = ((jnp.arange(n) + level) / max(n, 1) for level in (tau.reshape(rounds, count, n), next_tau))
        chance = chance.reshape(rounds, collector.DRAWS, -1)
        return Draws(chance, jitter, hindsight < settings.hindsight_fraction, tau, next_tau)


def _key(member: TraderMember, step: Array | int) -> Array:
    parts = jnp.array([_STREAM, member.fold, member.number, step + 1], jnp.int32)
    return jax.lax.scan(lambda key, part: (jax.random.fold_in(key, part), None), jax.random.key(member.seed), parts)[0]


def _interleaved(drawn: PyTree, batches: int) -> PyTree:
    """Draws come in the replay's order. They are dealt out like cards, so that each batch covers all of it."""
    return jax.tree.map(lambda rows: rows.reshape(-1, batches).T.ravel(), drawn)


def _right(singular: dict[str, Singular]) -> dict[str, Array]:
    return {name: right for name, (_, right) in singular.items()}


def _usual(signals: signal.Signal) -> dict[str, Array]:
    """Each signal's level by name, or 1 before its first observation."""
    return dict(zip(_SIGNALS, jnp.where(signals.started, jnp.maximum(signals.value, 1e-6), 1.0), strict=True))
