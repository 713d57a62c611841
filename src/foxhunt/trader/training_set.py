"""What a job's traders train on. It is laid out before the forecasts exist, so that it can be compiled meanwhile."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

import jax
import numpy as np
from jaxtyping import Array, Float

from foxhunt.core.caching import remembered
from foxhunt.core.errors import DataError
from foxhunt.core.long_tables import device_of, new_table
from foxhunt.core.threads import cpu_cores, in_turn, map_slices, parallel_map
from foxhunt.data.pool import join
from foxhunt.features.feature import Observation
from foxhunt.features.feature_set import Features
from foxhunt.features.labels import direction_labels
from foxhunt.market.fill_models import Queue
from foxhunt.market.portfolio import Portfolio
from foxhunt.market.queue_table import stride
from foxhunt.market.rules import TradingRules
from foxhunt.market.transitions import last_step, record
from foxhunt.nn.precision import Precision
from foxhunt.trader.data import RowRanges, TraderData, TraderMember
from foxhunt.trader.inputs import Scales, blank_scales, per_volatility
from foxhunt.trader.learner import TraderLearner
from foxhunt.trader.network import Shape
from foxhunt.trader.scales import TrainingRows, find_scales
from foxhunt.trader.settings import TraderSettings
from foxhunt.trader.validation import stretch_length
from foxhunt.training.parts import bounds
from foxhunt.training.splits import Fold

_CHUNK = 2**16


class TrainingSet(NamedTuple):
    learner: TraderLearner
    members: TraderMember
    """Each fold's seeds in turn."""
    data: TraderData

    def given(self, forecasts: Sequence[Float[np.ndarray, "rows inputs"]], forgetting: float = 0.0) -> "TrainingSet":
        """Ready to train, with each fold's forecasts from row 0 to at least the end of its validation part."""
        count, *shape = self.data.forecasts.shape

        def part(rows: slice) -> np.ndarray:
            own = np.zeros((rows.stop - rows.start, *shape), np.float32)
            for fold, values in enumerate(one[rows] for one in forecasts):
                own[: len(values), fold] = values
            return own

        table = new_table(count, part(slice(0, 0)), device_of(self.data.features))
        at_once = _CHUNK * cpu_cores()
        for first in range(0, count, at_once):
            rows = range(first, min(first + at_once, count))
            for start, values in zip(rows[::_CHUNK], map_slices(part, rows, _CHUNK), strict=True):
                table[start : start + len(values)] = values
        if isinstance(table, np.ndarray):
            forecasts = table.swapaxes(0, 1)  # type: ignore[assignment]
        scales = parallel_map(self._scales, range(len(forecasts)), forecasts, [forgetting] * len(forecasts))
        members = self.members._replace(scales=jax.tree.map(lambda *each: np.stack(each)[self.members.fold], *scales))
        return TrainingSet(self.learner, members, self.data._replace(forecasts=cast(Array, table)))

    def _scales(self, fold: int, forecasts: np.ndarray, forgetting: float) -> Scales:
        learner = self.learner
        steps = np.asarray(self.members.train.steps[fold * learner.settings.seeds])
        return find_scales(
            TrainingRows(learner.settings, learner.shape, self.data, forecasts, steps, learner.every), forgetting
        )


def blank_training_set(
    settings: TraderSettings,
    portfolio: Portfolio,
    features: Features,
    observed: Observation,
    forecast_inputs: int,
    folds: list[Fold],
    seed: int,
    precision: Precision,
    precompile: Callable[..., object] = lambda *_: None,
) -> TrainingSet:
    """A training set whose forecasts and scales are still zeros: see `TrainingSet.given`.

    `precompile` is given its parts as soon as their shapes are known, which is after one instrument's transitions.
    """
    pool, every = portfolio.pool, portfolio.rules.grid.decide_every
    inverse_volatility = per_volatility(observed.volatility, every).astype(np.float32)
    labels = direction_labels(portfolio.level, portfolio.boundary, settings.auxiliary_horizon)
    forecasts = np.broadcast_to(np.float32(0), (len(pool), len(folds), forecast_inputs))
    shape, members = shape_of(features, forecast_inputs, portfolio.rules), []
    scales = blank_scales(shape.inputs)
    for index, fold in enumerate(folds):
        parts = (_part(portfolio, features, fold.train), _part(portfolio, features, fold.validation))
        lot = np.float32(portfolio.lot(fold.test.start))
        members += [
            TraderMember._make([np.uint32(seed), np.int32(index), np.int32(number), *parts, lot, scales])
            for number in range(settings.seeds)
        ]
    spell = np.maximum(pool.spell_bounds[:, 0].searchsorted(np.arange(len(pool)), "right") - 1, 0)
    places = (spell.astype(np.int32), pool.moment.astype(np.int32))
    learner = TraderLearner(settings, shape, every, stretch_length(len(folds[0].validation) // every), precision)
    first, others = record(portfolio.venues[0], device_of(observed.x)), portfolio.venues[1:]
    alike = jax.tree.map(lambda own: np.broadcast_to(own[0], (len(pool), *own.shape[1:])), first) if others else first
    data = TraderData._make([observed.x, forecasts, inverse_volatility, labels, alike, *places])
    precompile(learner, stacked := jax.tree.map(lambda *leaves: np.stack(leaves), *members), data)
    with in_turn():
        transitions = jax.tree.map(lambda *each: join(each), first, *map(record, others))
    return TrainingSet(learner, stacked, data._replace(transitions=transitions))


def shape_of(features: Features, forecast_inputs: int, rules: TradingRules) -> Shape:
    inputs = len(features.names) + forecast_inputs + 1
    crowding = next((column for column, feature in enumerate(features.described) if feature.crowding), None)
    signed = tuple(feature.sign < 0 or feature.users for feature in features.described)
    classic = tuple(column for column, feature in enumerate(features.described) if feature.classic)
    grid, queued = rules.grid, isinstance(rules.fills, Queue)
    return Shape(
        inputs,
        (*features.regime, inputs - 1),
        grid.levels,
        grid.resting,
        crowding,
        signed,
        queued,
        ranked=features.ranked,
        classic=classic,
    )


def require_steps(portfolio: Portfolio, features: Features, folds: list[Fold]) -> None:
    """Raise DataError if a part is too short for a whole decision."""
    for fold in folds:
        _part(portfolio, features, fold.train)
        _part(portfolio, features, fold.validation)


@remembered
@in_turn()
def _part(portfolio: Portfolio, features: Features, moments: range) -> RowRanges:
    pool, steps = portfolio.pool, []
    parts = pool.spells(moments)
    for number, rows in zip(pool.instrument[pool.spell_bounds[:, 0]], parts, strict=True):
        venue, start = portfolio.venues[number], pool.starts[number]
        last = start + last_step(venue, rows.stop - start)
        if isinstance(venue.rules.fills, Queue):
            last -= last % stride(venue.rules.grid.decide_every)
        steps.append(range(max(rows.start, start + features.warm_up), last + 1))
    if not any(steps):
        raise DataError(
            f"Too few rows: a part of {len(moments):,} rows holds no whole decision, with one every "
            f"{portfolio.rules.grid.decide_every} rows. Give more data, "
            "or lower market.decide_every or market.latency_ms."
        )
    return RowRanges._make([bounds(steps), bounds(parts)[:, 1]])
