"""What a job's traders train on. It is laid out before the forecasts exist, so that it can be compiled meanwhile."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from foxhunt.cores import side_by_side
from foxhunt.errors import DataError
from foxhunt.evidence.splits import Fold
from foxhunt.features.labels import direction_labels
from foxhunt.features.stream import REGIME, WARM_UP, Observation
from foxhunt.market.tape import last_step, record
from foxhunt.market.terms import Terms
from foxhunt.market.venue import Venue
from foxhunt.nn.narrow import Precision
from foxhunt.trader.inputs import Scales, blank_scales, per_volatility, touch_cost
from foxhunt.trader.learner import TraderLearner
from foxhunt.trader.network import Shape
from foxhunt.trader.relevance import find_scales
from foxhunt.trader.settings import TraderSettings
from foxhunt.trader.validation import stretch_length
from foxhunt.trader.world import Member, Part, World


class Course(NamedTuple):
    learner: TraderLearner
    members: Member
    """Each fold's seeds in turn."""
    world: World

    def given(self, forecasts: Sequence[Float[np.ndarray, "rows inputs"]]) -> "Course":
        """Ready to train, with each fold's forecasts from row 0 to at least the end of its validation part."""
        table = np.zeros(self.world.forecasts.shape, np.float32)
        for fold, part in enumerate(forecasts):
            table[: len(part), fold] = part
        scales = side_by_side(self._scales, range(len(forecasts)), forecasts)
        members = self.members._replace(scales=jax.tree.map(lambda *each: np.stack(each)[self.members.fold], *scales))
        return Course(self.learner, members, self.world._replace(forecasts=table))

    def _scales(self, fold: int, forecasts: np.ndarray) -> Scales:
        settings, world, tape, train = self.learner.settings, self.world, self.world.tape, self.members.train
        rows = slice(train.first[fold * settings.seeds], train.last[fold * settings.seeds] + 1)
        prices = (touch_cost(tape.seen.cost[rows]), np.abs(tape.holding[rows]).mean(1), tape.move[rows])
        cost, holding, move = (values * world.unit[rows] for values in prices)
        every = self.learner.every
        return find_scales(world.features[rows], forecasts[rows], cost, holding, move, every, settings.relevance)


def outline(
    settings: TraderSettings,
    venue: Venue,
    feature_names: Sequence[str],
    observed: Observation,
    forecast_inputs: int,
    folds: list[Fold],
    seed: int,
    precision: Precision,
) -> Course:
    """A course whose forecasts and scales are still zeros: see `Course.given`."""
    series, terms, every = venue.series, venue.terms, venue.terms.decide_every
    unit = per_volatility(observed.volatility, every).astype(np.float32)
    labels = direction_labels(series.price, terms.boundaries(series), settings.auxiliary_horizon)
    forecasts = np.broadcast_to(np.float32(0), (len(series), len(folds), forecast_inputs))
    shape, members = shape_of(feature_names, forecast_inputs, terms), []
    for index, fold in enumerate(folds):
        parts = (_part(venue, fold.train), _part(venue, fold.validation))
        lot = np.float32(terms.lot(series.price[fold.test.start - 1]))
        members += [
            Member(np.uint32(seed), np.int32(index), np.int32(number), *parts, lot, blank_scales(shape.inputs))
            for number in range(settings.seeds)
        ]
    return Course(
        TraderLearner(settings, shape, every, stretch_length(len(folds[0].validation) // every), precision),
        jax.tree.map(lambda *leaves: np.stack(leaves), *members),
        World(observed.x, forecasts, unit, labels, record(venue)),
    )


def shape_of(feature_names: Sequence[str], forecast_inputs: int, terms: Terms) -> Shape:
    inputs = len(feature_names) + forecast_inputs + 1
    return Shape(inputs, (*(feature_names.index(name) for name in REGIME), inputs - 1), terms.levels, terms.resting)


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
            f"{venue.terms.decide_every} rows. Give more data, or lower market.decide_every or market.latency_ms."
        )
    return Part(np.int32(first), np.int32(last), np.int32(rows.stop))
