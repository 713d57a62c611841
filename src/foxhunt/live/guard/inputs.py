"""Inputs that have died or shifted. Each is held against its own past, since nothing else is known of a user's column.

Arrays have a value for each input.
"""

from enum import IntEnum
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from foxhunt.features.feature_set import WARM_UP

_LEAST_SILENCE = np.array([[5.0], [20.0]])
"""Rows without a value, and rows without a new value, that are never too many."""
_LONGER = 3.0
"""An input is dead after this many times its longest silence."""
_FORGETTING = 0.005
"""Rows that the longest silence loses with each row, so that an outage does not excuse the next."""
_YOUNG = 100.0
"""Until an input has changed this often, little is known of its habits."""
_MEAN_GAIN, _PACE_GAIN = 0.001, 0.1
_MARGIN = np.log([[4.0], [3.0], [3.0]])
"""How far beyond its record each measure must go."""
_CREEP = 0.03
"""The most that a record grows with one change. A trend stays within it, and a break does not."""
_CALM_ROWS = 16.0
_TINY, _ROUNDING = 1e-30, 1e-13


class Fault(IntEnum):
    NONE = 0
    DEAD = 1
    SHIFTED = 2


class InputRules(NamedTuple):
    may_shift: np.ndarray
    expected: bool
    patience: float
    """Rows for which a shifted input is hidden from the model. After as many again, it is the new normal."""


class InputState(NamedTuple):
    value: Array
    counts: Array
    """Of values, and of changes."""
    silence: Array
    """Rows since the last of each."""
    longest: Array
    learned: Array
    """Changes that the mean and the records are made of."""
    mean: Array
    pace: Array
    """The recent mean of the logarithm of a change's size."""
    records: Array
    """The highest of each measure: the logarithm of the distance from the mean, the pace, and minus the pace."""
    alarm: Array
    """Calm rows that it takes to end a shift."""
    shifted_rows: Array


def new_memory(count: int) -> InputState:
    leading = {"counts": (2,), "silence": (2,), "longest": (2,), "records": (3,)}
    return InputState._make(jnp.zeros((*leading.get(name, ()), count)) for name in InputState._fields)


def step(watch: InputRules, memory: InputState, values: Array, counts: Array) -> tuple[InputState, Array, Array]:
    """Take in the `values` that `counts` marks. Gives each input's `Fault`, and whether to hide it from the model."""
    known = jnp.isfinite(values) & counts
    values = jnp.where(known, values, memory.value)
    # Values that differ by rounding alone are the same. Their difference would pass for a collapse of the pace.
    rounding = _ROUNDING * (abs(values) + (memory.learned > 0) * jnp.exp(memory.pace))
    changed = known & (abs(values - memory.value) > rounding) & (memory.counts[0] > 0)
    after, dead = _silences(watch, memory, jnp.stack([known, changed]), counts)
    after = _shifts(watch, after, values, known, changed)._replace(value=values)
    shifted = after.alarm > 0
    faults = jnp.where(dead, float(Fault.DEAD), shifted * float(Fault.SHIFTED))
    return after, faults, shifted & (after.shifted_rows <= watch.patience)


def _silences(watch: InputRules, memory: InputState, heard: Array, counts: Array) -> tuple[InputState, Array]:
    limit = jnp.maximum(_LEAST_SILENCE, _LONGER * memory.longest) * (1 + _YOUNG / jnp.maximum(memory.counts, 1))
    # The wait for the first value is no habit: a column may begin later than the prices.
    ended = jnp.minimum(memory.silence, limit) * (heard & (memory.counts > 0))
    longest = jnp.maximum(memory.longest - _FORGETTING * counts, ended)
    silence = jnp.where(heard, 0.0, memory.silence + counts)
    absent = (memory.counts[0] == 0) & (silence[0] > WARM_UP // 2) & watch.expected
    dead = absent | ((silence > limit) & (memory.counts > 0)).any(0)
    return memory._replace(counts=memory.counts + heard, silence=silence, longest=longest), dead


def _shifts(watch: InputRules, memory: InputState, values: Array, known: Array, changed: Array) -> InputState:
    distance, size = jnp.log(jnp.maximum(abs(jnp.stack([values - memory.mean, values - memory.value])), _TINY))
    gain = 1 / (memory.learned + 1)
    pace = memory.pace + changed * jnp.maximum(_PACE_GAIN, gain) * (size - memory.pace)
    measures, young = jnp.stack([distance, pace, -pace]), memory.learned < _YOUNG
    beyond = (measures - memory.records) / _MARGIN
    breaks = (beyond > jnp.where(memory.alarm > 0, 0.5, 1.0)).any(0) & known & ~young & watch.may_shift

    settles = memory.shifted_rows >= 2 * watch.patience
    alarm = jnp.where(breaks, _CALM_ROWS, jnp.maximum(memory.alarm - known, 0)) * ~settles
    learns = changed & (alarm == 0) & ~settles
    grown = jnp.maximum(memory.records, jnp.where(young, measures, jnp.minimum(measures, memory.records + _CREEP)))
    # The first few changes give no mean and no pace to speak of.
    records = jnp.where(learns, jnp.where(memory.learned < 1 / _PACE_GAIN, measures, grown), memory.records)
    return memory._replace(
        learned=(memory.learned + learns) * ~settles,
        mean=memory.mean + learns * jnp.maximum(_MEAN_GAIN, gain) * (values - memory.mean),
        pace=pace,
        records=records,
        alarm=alarm,
        shifted_rows=(memory.shifted_rows + 1) * (alarm > 0),
    )
