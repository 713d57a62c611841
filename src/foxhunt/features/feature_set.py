"""Features as one fixed-state step, `(state, row) -> (state, observation)`, and that step over a whole history."""

from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from foxhunt.core.devices import exact_on_host
from foxhunt.data.series import DAY, Series
from foxhunt.features.filters import Row, State, Tick, log_ratio, poles, ratio, running_mean
from foxhunt.features.v1 import bars, book

REGIME = ("volatility_fast", "volatility_slow", "spread", "activity")
"""Features that every kind of data has, and that describe the market's state rather than its direction."""
WARM_UP = 32
"""Rows before the volatility estimate is fit to scale a label or a reward."""

_LIMIT = 8.0
_LARGEST_CHANGE = 20.0
_FLOOR = 0.25
_ROUNDING = 1e-15
"""A smaller move, as a share of the price, is only the rounding of a mid or of a roll's gap."""
_EXTRA_POLE = float(poles(5000)[0])
_DEEPEST = 10
_CHUNK = 8192


class Observation(NamedTuple):
    """One row's features, or every row's with a leading axis."""

    x: Array | np.ndarray
    """float32, scale-free, within +-8."""
    volatility: Array | np.ndarray
    """float64 price units per row. 0 until the price has moved."""
    gap: Array | np.ndarray
    """float64 seconds since the row before."""


@dataclass(frozen=True)
class Features:
    """The definition of the features for one kind of data. Its steps need `exact_on_host`."""

    kind: str
    levels: int = 0
    extra: tuple[str, ...] = ()

    @classmethod
    def of(cls, series: Series) -> "Features":
        levels = 0 if series.book is None else min(series.book.bid_price.shape[1], _DEEPEST)
        return cls(series.kind, levels, tuple(series.extra))

    @property
    def _own(self) -> ModuleType:
        return bars if self.kind == "bars" else book

    @property
    def names(self) -> tuple[str, ...]:
        common = ("volatility_fast", "volatility_slow", "day_sin", "day_cos") if self.kind == "bars" else REGIME[:2]
        return (*self._own.names(self.levels), *common, *(f"user:{name}" for name in self.extra))

    def columns(self, series: Series) -> dict[str, np.ndarray]:
        """The rows of `series` as `step` takes them, a leading axis on every field."""
        return {
            "time": series.time,
            "price": series.price,
            "roll_gap": np.zeros(len(series)) if series.roll_gap is None else series.roll_gap,
            "extra": np.array([series.extra[name] for name in self.extra]).reshape(-1, len(series)).T,
            **self._own.columns(series, self.levels),
        }

    def start(self) -> State:
        scalars = {name: jnp.zeros(()) for name in ("count", "price")}
        extra = {f"extra_{name}": jnp.zeros(len(self.extra)) for name in ("count", "mean", "variance")}
        own = {f"{self.kind}_{name}": value for name, value in self._own.start(self.levels).items()}
        return {**scalars, **extra, **own, "time": jnp.zeros((), jnp.int64), "variance": jnp.zeros(3)}

    def step(self, state: State, row: Row) -> tuple[State, Observation]:
        """Take in one row. Nothing but `state` is known of the past, and nothing at all of the future."""
        count, seen = state["count"], state["count"] > 0
        move = jnp.where(seen, row["price"] - state["price"] - row["roll_gap"], 0.0)
        move = jnp.where(abs(move) > _ROUNDING * abs(row["price"]), move, 0.0)
        variance = _variances(state["variance"], move, self._own.VOLATILITY_HALF_LIFE, count)
        fast, usual, slow = jnp.sqrt(variance)
        volatility = jnp.maximum(usual, _FLOOR * slow)
        change = jnp.clip(ratio(move, volatility), -_LARGEST_CHANGE, _LARGEST_CHANGE)
        gap = jnp.where(seen, row["time"] - state["time"], 0).astype(jnp.float64) * 1e-9
        tick = Tick(count, change, volatility, gap, seen & (row["roll_gap"] == 0))

        prefix = f"{self.kind}_"
        own = {name.removeprefix(prefix): value for name, value in state.items() if name.startswith(prefix)}
        own, own_x = self._own.step(own, row, tick)
        common = [log_ratio(fast, volatility), log_ratio(volatility, slow)]
        # A book seldom covers enough days to learn a daily pattern: there the time would only name the row.
        if self.kind == "bars":
            angle = (row["time"] % DAY).astype(jnp.float64) * (2 * np.pi / DAY)
            common += [jnp.sin(angle), jnp.cos(angle)]
        extra, extra_x = _standardise_extra(state, row["extra"])

        x = jnp.clip(jnp.concatenate([own_x, jnp.stack(common), extra_x]), -_LIMIT, _LIMIT)
        new = {"count": count + 1, "price": row["price"], "time": row["time"], "variance": variance, **extra}
        new |= {prefix + name: value for name, value in own.items()}
        return new, Observation(x.astype(jnp.float32), volatility, gap)

    def history(self, series: Series) -> Observation:
        """`step` over every row, in chunks of one size so that one compilation serves any length."""
        columns, rows = self.columns(series), len(series)
        out = Observation(np.empty((rows, len(self.names)), np.float32), np.empty(rows), np.empty(rows))
        with exact_on_host():
            state = self.start()
            for first in range(0, rows, _CHUNK):
                index = np.minimum(np.arange(first, first + _CHUNK), rows - 1)
                state, chunk = _scan(self, state, {name: column[index] for name, column in columns.items()})
                for whole, part in zip(out, chunk, strict=True):
                    whole[first : first + _CHUNK] = np.asarray(part)[: rows - first]  # type: ignore[index]
        return out


@partial(jax.jit, static_argnums=0)
def _scan(features: Features, state: State, rows: Row) -> tuple[State, Observation]:
    return jax.lax.scan(features.step, state, rows)


def _variances(variance: Array, move: Array, life: float, count: Array) -> Array:
    """The fast, usual and slow running variances of the moves.

    The slow one is a floor, or the first move after a long standstill would look infinitely large. But if the price
    keeps moving by less than the floor, its scale has really shrunk, and the slow one follows as quickly as the usual.
    """
    shrunk = (move != 0) & (variance[1] < _FLOOR**2 * variance[2])
    pole = jnp.where(shrunk, poles(life / 20, life, life), poles(life / 20, life, life * 20))
    return running_mean(variance, move**2, pole, jnp.maximum(count - 1, 0))


def _standardise_extra(state: State, values: Array) -> tuple[State, Array]:
    """Running z-scores of the user's columns. A missing value counts as the mean and teaches nothing."""
    known = jnp.isfinite(values)
    count = state["extra_count"]
    values = jnp.where(known, values, state["extra_mean"])
    mean = running_mean(state["extra_mean"], values, _EXTRA_POLE, count)
    variance = running_mean(state["extra_variance"], (values - mean) ** 2, _EXTRA_POLE, count)
    variance = jnp.where(known, variance, state["extra_variance"])
    new = {"extra_count": count + known, "extra_mean": mean, "extra_variance": variance}
    return new, ratio(values - mean, jnp.sqrt(variance))
