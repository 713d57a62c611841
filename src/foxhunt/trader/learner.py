"""One trader's training: act, store, sample, learn. An epoch of it is one compiled call."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree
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
_ADAM = optax.scale_by_adam(b2=0.99)
_SIGNALS = ("gradient_norm", "td_error", "aux_accuracy")
_COUNTS = ("n_down", "n_up", "n_skip")


class Draws(NamedTuple):
    """The random numbers of one update."""

    chance: Array
    jitter: Array
    hindsight: Array
    tau: Array
    next_tau: Array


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
            optimizer=_ADAM.init(ravel_pytree(network)[0]),
            replay=replay.new_replay(settings.replay),
            episodes=collector.Episodes(rows, jnp.zeros(settings.episodes)),
            signals={name: signal.new_signal() for name in _SIGNALS},
            kept=validation.Kept(target, jnp.zeros((), jnp.int32), jnp.zeros(validation.STRETCHES)),
        )

    def update(self, member: Member, world: World, state: State, draws: Draws) -> tuple[State, dict[str, Array]]:
        settings, levels = self.settings, self.shape.levels
        progress = state.step / self._updates
        chance, jitter, hindsight, tau, next_tau = draws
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
        network, optimizer, norm = self._descend(state, *uncap(gradient))

        counts = dict(zip(_COUNTS, ((batch.label == label).sum() for label in (0, 1, SKIP)), strict=True))
        accuracy = figures.pop("right") / jnp.maximum(counts["n_down"] + counts["n_up"], 1)
        seen = {"gradient_norm": norm, "td_error": figures["td_error"], "aux_accuracy": accuracy}
        state = State(
            step=state.step + 1,
            network=network,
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
        draws = self._draw(_key(member, state.step))
        state, log = jax.lax.scan(partial(self.update, member, data), state, draws)
        rewards, held_out = validation.validate(settings, self.every, self.stretch, state.target, member, data)
        kept = validation.keep(state.kept, state.target, state.step // settings.updates_per_epoch, rewards)
        counts = {name: log[name].sum() for name in _COUNTS}
        return state._replace(kept=kept), {
            **{name: values.mean(0) for name, values in log.items()},
            **counts,
            **held_out,
            "q_min": log["q_min"].min(),
            "q_max": log["q_max"].max(),
            "mask_frac": counts["n_skip"] / sum(counts.values()),
            "aux_accuracy": state.signals["aux_accuracy"].value,
            "directions_admitted": (1 - member.scales.penalty).sum(),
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

    def _descend(self, state: State, gradient: Network) -> tuple[Network, optax.OptState, Array]:
        """One step of AdamW, and the gradient's norm. The moments are one flat vector, which takes fewer kernels."""
        peak, updates = self.settings.learning_rate, self._updates
        rate = optax.warmup_cosine_decay_schedule(peak / 10, peak, updates // 30, updates, peak / 50)(state.step)
        flat, unflatten = ravel_pytree(gradient)
        norm = jnp.sqrt((flat * flat).sum())
        flat *= jnp.minimum(_CLIP * _usual(state.signals["gradient_norm"], norm) / (norm + 1e-12), 1)
        change, optimizer = _ADAM.update(flat, state.optimizer)

        def apply(weight: Array, change: Array) -> Array:
            return weight - rate * (change + self.settings.weight_decay * (weight.ndim == 2) * weight)

        return jax.tree.map(apply, state.network, unflatten(change)), optimizer, norm

    def _draw(self, key: Array) -> Draws:
        """An epoch's random numbers. Quantile levels come one from each equal slice of (0, 1)."""
        settings, n = self.settings, self.settings.quantiles
        ends = np.cumsum([collector.DRAWS * settings.episodes, settings.batch, settings.batch, n, n])
        uniform = jax.random.uniform(key, (settings.updates_per_epoch, ends[-1]))
        chance, jitter, hindsight, *levels = jnp.split(uniform, ends[:-1], 1)
        tau, next_tau = ((jnp.arange(n) + level) / max(n, 1) for level in levels)
        chance = chance.reshape(len(chance), collector.DRAWS, -1)
        return Draws(chance, jitter, hindsight < settings.hindsight_fraction, tau, next_tau)


def _key(member: Member, step: Array | int) -> Array:
    parts = jnp.array([_STREAM, member.fold, member.number, step + 1], jnp.int32)
    return jax.lax.scan(lambda key, part: (jax.random.fold_in(key, part), None), jax.random.key(member.seed), parts)[0]


def _usual(running: signal.Signal, before_any: Array | float) -> Array:
    return jnp.where(running.started, running.value, before_any)
