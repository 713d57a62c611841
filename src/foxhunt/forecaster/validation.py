"""Judging a member on its validation rows: its skill, and how far each of its outputs deserves trust."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from foxhunt.forecaster.batches import Data, Member, gather
from foxhunt.forecaster.labels import Targets, base_outputs
from foxhunt.forecaster.network import Network
from foxhunt.forecaster.settings import ForecasterSettings
from foxhunt.nn.recurrence import Kernel

STRETCHES = 32

_WARM_UP = 256
_MOST_TRUST = 1.25
_TRUST_SPREAD = 0.3
_TINY = 1e-20


def stretch_length(settings: ForecasterSettings, validation_rows: int) -> int:
    """Rows in each stretch, in whole sequences."""
    return -(-min(validation_rows, settings.validation_rows) // (STRETCHES * settings.sequence)) * settings.sequence


def validation_outputs(
    settings: ForecasterSettings, kernel: Kernel, length: int, network: Network, member: Member, data: Data
) -> tuple[Float[Array, "time stretches horizons 3"], Targets]:
    """Run stretches of `length` rows, spread over the validation part, each after a warm-up on the rows before it."""
    start, stop = member.validation
    spacing = -((start - stop) // STRETCHES)
    firsts = start + spacing * jnp.arange(STRETCHES)
    warm = -(-_WARM_UP // settings.sequence)
    offsets = jnp.arange(-warm * settings.sequence, length).reshape(-1, settings.sequence, 1)

    def piece(h: Array, offset: Array) -> tuple[Array, tuple[Array, Targets]]:
        rows = jnp.clip(firsts + offset, 0, stop - 1)
        batch = gather(settings, member, data, rows, jnp.broadcast_to(stop * (offset < spacing), rows.shape))
        inputs, h = network.run(h, batch.x, batch.dt, kernel, settings.label_stride)
        return h, (network.read(inputs), batch.targets)

    _, pieces = jax.lax.scan(piece, jnp.zeros((STRETCHES, settings.channels), jnp.float32), offsets)
    return jax.tree.map(lambda leaf: leaf[warm:].reshape(-1, *leaf.shape[2:]), pieces)


def skill(outputs: Array, targets: Targets, frequencies: Array) -> Float[Array, " horizons"]:
    """The share of the class frequencies' log loss that `outputs` remove."""
    base = base_outputs(frequencies)
    plain, ours = (targets.losses(o)[..., :2].sum((0, 1, 3)) for o in (base, base + outputs))
    return (plain - ours) / (plain + _TINY)


def trust(outputs: Array, targets: Targets, frequencies: Array, doubt: float) -> Float[Array, "horizons 3"]:
    """The factor, from 0 to 1.25, by which each output should be scaled.

    It is the factor with the least validation loss, drawn toward 1 as far as it is uncertain, and then toward 0 unless
    the output beats chance by `doubt` standard errors. Labels overlap, so errors are taken over whole stretches. Chance
    is tested for all horizons together: the longest has too few independent labels to prove itself alone.
    """
    base = base_outputs(frequencies)

    def newton(factor: Array, _: None) -> tuple[Array, Array]:
        slope, curvature = targets.slopes(base + factor * outputs)
        by_stretch, curvature = (slope * outputs).sum(0), (curvature * outputs**2).sum((0, 1)) + _TINY
        variance = ((by_stretch - by_stretch.mean(0)) / curvature) ** 2
        return jnp.clip(factor - by_stretch.sum(0) / curvature, 0, 2), variance.sum(0)

    best, variances = jax.lax.scan(newton, jnp.zeros_like(base), length=4)
    factor = 1 + (best - 1) * _TRUST_SPREAD**2 / (_TRUST_SPREAD**2 + variances[-1])

    gain = -(targets.slopes(base)[0] * outputs).sum(0)
    pooled = (gain / (gain.std(0) + _TINY)).sum(1)
    z = pooled.mean(0) / (pooled.std(0, ddof=1) + _TINY) * np.sqrt(len(pooled))
    return jnp.minimum(factor, _MOST_TRUST) * jnp.where(z > doubt, 1 - (doubt / jnp.maximum(z, _TINY)) ** 2, 0)
