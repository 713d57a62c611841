"""One trader's training: act, store, sample, learn. An epoch of it is one compiled call."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array

from foxhunt.features.labels import SKIP
from foxhunt.nn import signal
from foxhunt.trader import collector, losses, replay, validation
from foxhunt.trader.network import Network, Shape, cap_weights, new_directions
from foxhunt.trader.policy import evaluate
from foxhunt.trader.settings import TraderSettings
from foxhunt.trader.world import Member, World, labels_within, observe

_STREAM = 2
"""Keeps the trader's random numbers apart from the forecaster's."""
_FIRST_BETA = 0.6
_CLIP = 3.0
"""Gradients are clipped at this many times their usual norm."""
_PRIORITY_FLOOR = 0.2
"""The share of the usual TD error added to every step's, which bounds the importance weights."""
_SIGNALS = ("gradient_norm", "td_error", "aux_accuracy")
_COUNTS = ("n_down", "n_up", "n_skip")


class State(NamedTuple):
    step: Array
    network: Network
    directions: dict[str, Array]
    target: Network
    """A running mean of the network with its weights capped. It values the next step, and it is what ships."""
    optimizer: optax.OptState
    replay: replay.Replay
    episodes: collector.Episodes
    signals: dict[str, signal.Signal]
    kept: validation.Kept


@dataclass(frozen=True)
class TraderLearner:
    settings: TraderSettings
    shape: Shape
    every: int
    """Rows between decisions."""
    stretch: int
    """Decisions in each stretch of validation."""

    @property
    def epochs(self) -> int:
        return self.settings.epochs

    @property
    def _updates(self) -> int:
        return self.settings.epochs * self.settings.updates_per_epoch

    def start(self, member: Member, data: World) -> State:
        settings = self.settings
        network_key, row_key = jax.random.split(_key(member, -1))
        network = Network(settings, self.shape, network_key)
        target, directions = cap_weights(network, new_directions(network, settings))
        rows = collector.random_rows(member.train, jax.random.uniform(row_key, (settings.episodes,)))
        return State(
            step=jnp.zeros((), jnp.int32),
            network=network,
            directions=directions,
            target=target,
            optimizer=self._optimizer().init(network),
            replay=replay.new_replay(settings.replay),
            episodes=collector.Episodes(rows, jnp.zeros(settings.episodes)),
            signals={name: signal.new_signal() for name in _SIGNALS},
            kept=validation.Kept(target, jnp.zeros((), jnp.int32), jnp.zeros(validation.STRETCHES)),
        )

    def update(self, state: State, member: Member, world: World) -> tuple[State, dict[str, Array]]:
        settings, levels = self.settings, self.shape.levels
        progress = state.step / self._updates
        chance, jitter, hindsight, tau, next_tau = self._draw(member, state.step)
        online, uncap, directions = jax.vjp(lambda net: cap_weights(net, state.directions), state.network, has_aux=True)

        # Act.
        episodes = state.episodes
        values = evaluate(settings, online, member.scales, observe(world, member, episodes.row))
        explores = chance[0] < jnp.maximum(1 - 3 * progress, settings.exploration)
        moves = collector.act(levels, world, member.lot, episodes, values, (explores, chance[1]))

        # Store. A new step is taken to be a little more surprising than usual until it has been learned from.
        labels = labels_within(world, member.train, episodes.row, settings.auxiliary_horizon)
        usual_error = jnp.maximum(_usual(state.signals["td_error"], 1.0), 1e-6)
        steps = replay.Steps(episodes.row, episodes.held, moves.action, labels)
        memory = replay.store(state.replay, steps, (2 * usual_error) ** settings.priority)

        # Sample. Beta reaches 1 halfway, since skewed rewards bias the values until it does.
        place, batch, weight = replay.sample(
            memory, jitter, jnp.minimum(_FIRST_BETA + 2 * (1 - _FIRST_BETA) * progress, 1)
        )
        hindsight = hindsight < settings.hindsight_fraction
        targets = losses.targets_of(
            settings, self.every, world, member, batch, online, state.target, hindsight, next_tau
        )

        # Learn.
        x, mask = (
            observe(world, member, batch.row),
            losses.bootstrap_mask(member, batch.row, self.every, settings.heads),
        )
        gradient, (td_error, figures) = jax.grad(losses.loss, 1, has_aux=True)(
            settings, online, member, x, batch, targets, weight, mask, tau
        )
        (gradient,) = uncap(gradient)
        norm = optax.tree.norm(gradient)
        shrink = jnp.minimum(_CLIP * _usual(state.signals["gradient_norm"], norm) / (norm + 1e-12), 1)
        change, optimizer = self._optimizer().update(optax.tree.scale(shrink, gradient), state.optimizer, state.network)

        counts = dict(zip(_COUNTS, ((batch.label == label).sum() for label in (0, 1, SKIP)), strict=True))
        accuracy = figures.pop("right") / jnp.maximum(counts["n_down"] + counts["n_up"], 1)
        seen = {"gradient_norm": norm, "td_error": figures["td_error"], "aux_accuracy": accuracy}
        state = State(
            step=state.step + 1,
            network=optax.apply_updates(state.network, change),  # type: ignore[arg-type]
            directions=directions,
            target=optax.incremental_update(online, state.target, settings.target_rate),  # type: ignore[arg-type]
            optimizer=optimizer,
            replay=replay.reprioritise(memory, place, (td_error + _PRIORITY_FLOOR * usual_error) ** settings.priority),
            episodes=collector.advance(
                episodes, moves.after, member.train, self.every, settings.episode_length, chance[2:]
            ),
            signals={name: signal.observe(state.signals[name], seen[name]) for name in _SIGNALS},
            kept=state.kept,
        )
        return state, {
            **figures,
            **counts,
            "gradient_norm": norm,
            "reward": moves.reward.mean(),
            "turnover": abs(moves.after - episodes.held).mean(),
            "action_shares": jax.nn.one_hot(moves.action % len(levels), len(levels)).mean(0),
            "rest_share": (moves.action >= len(levels)).mean(),
        }

    def epoch(self, state: State, member: Member, data: World) -> tuple[State, dict[str, Array]]:
        settings = self.settings
        state, log = jax.lax.scan(lambda s, _: self.update(s, member, data), state, length=settings.updates_per_epoch)
        rewards, held_out = validation.validate(settings, self.every, self.stretch, state.target, member, data)
        kept = validation.keep(state.kept, state.target, state.step // settings.updates_per_epoch, rewards)
        counts = {name: log[name].sum() for name in _COUNTS}
        return state._replace(kept=kept), {
            "fold": member.fold,
            "member": member.number,
            **{name: values.mean(0) for name, values in log.items()},
            **counts,
            **held_out,
            "q_min": log["q_min"].min(),
            "q_max": log["q_max"].max(),
            "mask_frac": counts["n_skip"] / sum(counts.values()),
            "aux_accuracy": state.signals["aux_accuracy"].value,
            "relevant_inputs": member.scales.relevance.sum(),
            "kept_epoch": kept.epoch,
        }

    def result(self, state: State) -> Network:
        return state.kept.network

    def working_bytes(self, data: World) -> int:
        settings = self.settings
        rows = validation.STRETCHES * self.stretch + 8 * settings.batch + settings.episodes
        pairs = settings.batch * len(self.shape.levels) * settings.quantiles**2
        return 4 * (
            rows * (8 * settings.width + 3 * self.shape.inputs)
            + 4 * pairs
            + 10 * settings.replay
            + 64 * settings.width**2
        )

    def _optimizer(self) -> optax.GradientTransformation:
        peak, updates = self.settings.learning_rate, self._updates
        schedule = optax.warmup_cosine_decay_schedule(peak / 10, peak, updates // 30, updates, peak / 50)
        return optax.adamw(schedule, b2=0.99, weight_decay=self.settings.weight_decay, mask=_matrices)

    def _draw(self, member: Member, step: Array) -> tuple[Array, Array, Array, Array, Array]:
        """All of an update's random numbers from one draw. Quantile levels come one from each equal slice of (0, 1)."""
        settings, n = self.settings, self.settings.quantiles
        ends = np.cumsum([collector.DRAWS * settings.episodes, settings.batch, settings.batch, n, n])
        chance, jitter, hindsight, *levels = jnp.split(jax.random.uniform(_key(member, step), (ends[-1],)), ends[:-1])
        tau, next_tau = ((jnp.arange(n) + uniform) / max(n, 1) for uniform in levels)
        return chance.reshape(collector.DRAWS, -1), jitter, hindsight, tau, next_tau


def _key(member: Member, step: Array | int) -> Array:
    key = jax.random.key(member.seed)
    for part in (_STREAM, member.fold, member.number, step + 1):
        key = jax.random.fold_in(key, part)
    return key


def _usual(running: signal.Signal, before_any: Array | float) -> Array:
    return jnp.where(running.started, running.value, before_any)


def _matrices(network: Network) -> Network:
    return jax.tree.map(lambda leaf: leaf.ndim == 2, network)
