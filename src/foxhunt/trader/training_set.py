"""What a job's traders train on. It is laid out before the forecasts exist, so that it can be compiled meanwhile."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from foxhunt.core.errors import DataError
from foxhunt.core.threads import parallel_map
from foxhunt.features.feature import Observation
from foxhunt.features.feature_set import WARM_UP, Features
from foxhunt.features.labels import direction_labels
from foxhunt.market.rules import TradingRules
from foxhunt.market.transitions import last_step, record
from foxhunt.market.venue import Venue
from foxhunt.nn.precision import Precision
from foxhunt.trader.data import Member, Part, TraderData
from foxhunt.trader.inputs import Scales, blank_scales, per_volatility, touch_cost
from foxhunt.trader.learner import TraderLearner
from foxhunt.trader.network import Shape
from foxhunt.trader.relevance import find_scales
from foxhunt.trader.settings import TraderSettings
from foxhunt.trader.validation import stretch_length
from foxhunt.training.splits import Fold


class TrainingSet(NamedTuple):
    learner: TraderLearner
    members: Member
    """Each fold's seeds in turn."""
    data: TraderData

    def given(self, forecasts: Sequence[Float[np.ndarray, "rows inputs"]]) -> "TrainingSet":
        """Ready to train, with each fold's forecasts from row 0 to at least the end of its validation part."""
        table = np.zeros(self.data.forecasts.shape, np.float32)
        for fold, part in enumerate(forecasts):
            table[: len(part), fold] = part
        scales = parallel_map(self._scales, range(len(forecasts)), forecasts)
        members = self.members._replace(scales=jax.tree.map(lambda *each: np.stack(each)[self.members.fold], *scales))
        return TrainingSet(self.learner, members, self.data._replace(forecasts=table))

    def _scales(self, fold: int, forecasts: np.ndarray) -> Scales:
        settings, data, transitions, train = self.learner.settings, self.data, self.data.transitions, self.members.train
        rows = slice(train.first[fold * settings.seeds], train.last[fold * settings.seeds] + 1)
        prices = (
            touch_cost(transitions.seen.cost[rows]),
            np.abs(transitions.holding[rows]).mean(1),
            transitions.move[rows],
        )
        cost, holding, move = (values * data.inverse_volatility[rows] for values in prices)
        every = self.learner.every
        return find_scales(data.features[rows], forecasts[rows], cost, holding, move, every, settings.relevance)


def outline(
    settings: TraderSettings,
    venue: Venue,
    features: Features,
    observed: Observation,
    forecast_inputs: int,
    folds: list[Fold],
    seed: int,
    precision: Precision,
) -> TrainingSet:
    """A training set whose forecasts and scales are still zeros: see `TrainingSet.given`."""
    series, rules, every = venue.series, venue.rules, venue.rules.grid.decide_every
    inverse_volatility = per_volatility(observed.volatility, every).astype(np.float32)
    labels = direction_labels(series.price, rules.limits.boundaries(series), settings.auxiliary_horizon)
    forecasts = np.broadcast_to(np.float32(0), (len(series), len(folds), forecast_inputs))
    shape, members = shape_of(features, forecast_inputs, rules), []
    for index, fold in enumerate(folds):
        parts = (_part(venue, fold.train), _part(venue, fold.validation))
        lot = np.float32(rules.lot(series.price[fold.test.start - 1]))
        members += [
            Member(np.uint32(seed), np.int32(index), np.int32(number), *parts, lot, blank_scales(shape.inputs))
            for number in range(settings.seeds)
        ]
    return TrainingSet(
        TraderLearner(settings, shape, every, stretch_length(len(folds[0].validation) // every), precision),
        jax.tree.map(lambda *leaves: np.stack(leaves), *members),
        TraderData(observed.x, forecasts, inverse_volatility, labels, record(venue)),
    )


def shape_of(features: Features, forecast_inputs: int, rules: TradingRules) -> Shape:
    inputs = len(features.names) + forecast_inputs + 1
    return Shape(inputs, (*features.regime, inputs - 1), rules.grid.levels, rules.grid.resting)


def require_steps(venue: Venue, folds: list[Fold]) -> None:
    """Raise DataError if a part is too short for a whole decision."""
    for fold in folds:
        _part(venue, fold.train)
        _part(venue, fold.validation)


def _part(venue: Venue, rows: range) -> Part:
    first, last = max(rows.start, WARM_UP), last_step(venue, rows.stop)
    if last < first:
        raise DataError(
            f"Too few rows: a part of {len(rows):,} rows holds no whole decision, with one every "
            f"{venue.rules.grid.decide_every} rows. Give more data, or lower market.decide_every or market.latency_ms."
        )
    return Part(np.int32(first), np.int32(last), np.int32(rows.stop))
