"""Forecasts that are learned from the features, or that the user gives."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, PyTree

from foxhunt.core import progress
from foxhunt.core.errors import DataError
from foxhunt.core.long_tables import LongTable
from foxhunt.core.text import counted
from foxhunt.data.pool import join
from foxhunt.data.series import Floats, Ints
from foxhunt.features.feature import Observation, Row
from foxhunt.features.feature_set import WARM_UP
from foxhunt.features.labels import reachable, scaled_moves
from foxhunt.forecaster import ensemble
from foxhunt.forecaster.ensemble import Ensemble, Forecast
from foxhunt.forecaster.ranking import ensemble as ranking
from foxhunt.forecaster.ranking.ensemble import Ranker, Ranking
from foxhunt.forecaster.readout import Readout
from foxhunt.forecaster.settings import ForecasterSettings
from foxhunt.stats.regression import ridge
from foxhunt.strategy.market import Market
from foxhunt.strategy.stages import where_present
from foxhunt.training.splits import Fold

_MOST_FIT_ROWS = 100_000
_PENALTIES = (1e-3, 1e-2, 1e-1, 1.0, 10.0, 100.0)


@dataclass(frozen=True, eq=False)
class Networks:
    """The CfC networks. They add to a wide panel's ranking networks, or to one instrument's regressions."""

    settings: ForecasterSettings
    ensemble: Ensemble
    ranker: Ranker | None = None
    readout: Readout | None = None

    @property
    def horizons(self) -> tuple[int, ...]:
        return self.settings.horizons

    @progress.task("Forecasting")
    def history(
        self, market: Market, stop: int, cross_fit: Fold | None = None, ranked: Ranking | None = None
    ) -> Forecast:
        """Given the fold that they were trained on and its ranking, no training row's forecast has seen that row."""
        observed, parts = market.observed, market.pool.parts
        if self.ranker and not ranked:
            ranked = ranking.history(self.settings, self.ranker, market.pool, observed, stop, market.device)
        known = self.readout and self.readout.history(observed.factors[:stop], cross_fit is not None)
        known = ranked.moves(self.settings.learned_horizons) if ranked else known
        given = (self.settings, self.ensemble, observed, stop, market.device)
        return _with(ensemble.forecast(*given, cross_fit, parts, known), ranked)

    def start(self, *instruments: int) -> PyTree:
        memory = ensemble.start(self.ensemble)
        memory = (memory, ranking.start(self.ranker)) if self.ranker else memory
        memory = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, instruments + leaf.shape), memory)
        return (*memory, jnp.zeros(len(self.ranker.trust) + 1)) if self.ranker else memory

    def step(self, memory: PyTree, row: Row, observed: Observation) -> tuple[PyTree, Forecast]:
        step = partial(ensemble.step, self.settings, self.ensemble)
        step = jax.vmap(step) if observed.gap.ndim else step
        if self.ranker is None:
            new, forecast = step(
                memory, observed.x, observed.gap, self.readout and self.readout.moves(observed.factors)
            )
            return where_present(row, new, memory), forecast
        h, ranked = ranking.step(self.ranker, memory[1], observed.factors)
        sums, ranked = ranking.centre(memory[2], ranked, row["present"] & (observed.volatility > 0))
        new, forecast = step(memory[0], observed.x, observed.gap, ranked.moves(self.settings.learned_horizons))
        return (*where_present(row, (new, h), memory[:2]), sums), _with(forecast, ranked)


def _with(forecast: Forecast, ranked: Ranking | None) -> Forecast:
    return forecast._replace(near=None, **ranked._asdict()) if ranked else forecast


@dataclass(frozen=True)
class Linear:
    """A ridge regression on the features."""

    horizons: tuple[int]
    weights: tuple[float, ...]
    usual_size: float
    """The root mean square of its forecasts in training."""

    @classmethod
    def fit(cls, market: Market, fold: Fold, horizon: int) -> Self | None:
        """On the fold's training rows, with the penalty chosen on validation. None if those are too few."""
        x, volatility = market.observed.x, market.observed.volatility
        usable = reachable(market.portfolio.boundary, horizon) & (volatility > 0)

        def examples(moments: range) -> tuple[Floats, Floats]:
            parts = market.pool.spells(moments)
            stride = 1 + sum(map(len, parts)) // _MOST_FIT_ROWS
            rows = join(np.arange(max(part.start, WARM_UP), part.stop - horizon, stride) for part in parts)
            rows = rows[usable[rows]]
            return x[rows].astype(np.float64), scaled_moves(market.portfolio.level, volatility, rows, horizon)

        (inputs, label), (held_inputs, held_label) = examples(fold.train), examples(fold.validation)
        if len(label) < 2 * x.shape[1] or not len(held_label):
            return None
        gram, link = inputs.T @ inputs / len(label), inputs.T @ label / len(label)
        fits = [ridge(gram, link, penalty) for penalty in _PENALTIES]
        weights = min(fits, key=lambda fit: float(np.sum((held_inputs @ fit - held_label) ** 2)))
        return cls((horizon,), tuple(weights.tolist()), float(np.sqrt(weights @ gram @ weights)))

    def history(self, market: Market, stop: int) -> Forecast:
        x, weights = market.observed.x, np.array(self.weights)[:, None]
        return Forecast(None, LongTable(len(x), lambda rows: x[rows] @ weights, weights))

    def start(self, *instruments: int) -> None:
        return None

    def step(self, memory: None, row: Row, observed: Observation) -> tuple[None, Forecast]:
        return None, Forecast(None, (observed.x * np.array(self.weights)).sum(-1, keepdims=True))


@dataclass(frozen=True)
class PositionColumn:
    """The user's positions, from a column of the data. It may be blank only before an instrument's first."""

    name: str
    horizons: ClassVar[tuple[int, ...]] = ()

    def history(self, market: Market, stop: int) -> Forecast:
        values, pool = market.column(self.name), market.pool
        begun = pd.Series(~np.isnan(values)).groupby(pool.instrument).cummax().to_numpy(bool)
        if len(bad := np.flatnonzero(begun & ~np.isfinite(values))):
            first: Ints = bad[pool.moment[bad].argmin()]
            where = f"{pool.symbols[pool.instrument[first]]} {pool.data.stamps()[pool.moment[first]]}".strip()
            raise DataError(
                f"The column {self.name!r} has {counted(len(bad), 'position')} left blank, NaN or infinite, first at "
                f"{where}. Write 0 to be flat, or repeat the position to keep it."
            )
        return Forecast(None, values[:, None])

    def start(self, *instruments: int) -> Array:
        return jnp.zeros(instruments, bool)

    def step(self, begun: Array, row: Row, observed: Observation) -> tuple[Array, Forecast]:
        """A later blank is an infinite forecast, for which its row is refused."""
        value = row[f"user:{self.name}"]
        forecast = Forecast(None, jnp.where(begun & jnp.isnan(value), np.inf, value)[..., None])
        return where_present(row, begun | ~jnp.isnan(value), begun), forecast


@dataclass(frozen=True, eq=False)
class Recorded:
    """Forecasts that were made elsewhere, as by the user's own estimator. They cannot be stored, or go on live."""

    horizons: tuple[int, ...]
    move: Floats
    """With a value for each row of the pool and each horizon."""

    def history(self, market: Market, stop: int) -> Forecast:
        return Forecast(None, self.move)

    def start(self, *instruments: int) -> None:
        raise TypeError("Recorded forecasts end with their rows.")

    def step(self, memory: None, row: Row, observed: Observation) -> tuple[None, Forecast]:
        raise TypeError("Recorded forecasts end with their rows.")
