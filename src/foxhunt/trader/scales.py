"""Finding a fold's `Scales` from its training rows: each input's mean and spread, and the evidence for a direction."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from foxhunt.core.arrays import gathered
from foxhunt.core.threads import map_slices
from foxhunt.data.pool import rows_of
from foxhunt.data.series import Floats, Ints
from foxhunt.stats.significance import standard_error
from foxhunt.trader.data import TraderData
from foxhunt.trader.direction import Strategies
from foxhunt.trader.inputs import RELATIVE, Scales, blank_scales, forecast_parts, raw_inputs, standardise, touch_cost
from foxhunt.trader.network import Shape
from foxhunt.trader.relevance import InputRoles, InputSums, prior_of, whiten
from foxhunt.trader.settings import TraderSettings

_LEAST_FEATURE_SPREAD = 0.05
_LEAST_FORECAST_SPREAD = 1e-4
_CHUNK = 2**13
_WIDE = 40
"""Instruments at a time, from which on a slight lean of all to one side outweighs their relative bets."""
_SAMPLE = 2**14
"""Rows that are enough to measure means, spreads and costs."""
_BLOCK = 4
"""The fewest rows that count as one piece of evidence. Markets that close at different hours share moves."""
_MOST_BLOCKS = 2**13
_LAG = 5
"""Turnover is measured over this many decisions, since a no-trade band lets quicker wiggles pass."""
_LARGEST_MOVE = 5.0


class TrainingRows(NamedTuple):
    """A fold's, read a few at a time."""

    settings: TraderSettings
    shape: Shape
    data: TraderData
    forecasts: np.ndarray
    steps: Ints
    """The start and stop of each instrument's rows."""
    every: int

    def cost(self, rows: Ints) -> np.ndarray:
        return touch_cost(gathered(rows, self.data.transitions.seen.cost)) * self.data.inverse_volatility[rows]

    def raw(self, rows: Ints) -> np.ndarray:
        return raw_inputs(gathered(rows, self.data.features), self.forecasts[rows], self.cost(rows).astype(np.float32))

    def standard(self, rows: Ints, scales: Scales) -> Floats:
        """The inputs, and then a constant."""
        x = np.ones((len(rows), len(scales.mean) + 1))
        x[:, :-1] = standardise(self.raw(rows), scales, np)
        return x

    def size(self, rows: Ints) -> Floats:
        """The position for a given expected move, against the usual."""
        if self.shape.crowding is None or not self.settings.conviction:
            return np.ones(len(rows))
        return np.exp(-self.settings.crowding * self.data.features[rows, self.shape.crowding])


def find_scales(training: TrainingRows, forgetting: float = 0.0) -> Scales:
    """With `forgetting`, the oldest rows count for exp(-forgetting) as much as the latest in choosing a direction."""
    rows, blocks = _in_blocks(training)
    sample = rows if len(rows) <= _SAMPLE else rows[np.sort(np.random.default_rng(0).integers(len(rows), size=_SAMPLE))]
    roles = _roles(training.shape, training.forecasts.shape[1])
    if len(rows) < _WIDE * np.ptp(training.steps, axis=1).max():
        roles = roles._replace(relative=())
    scales = _means_and_spreads(training, sample, roles)
    sums, profits = _sum_up(training, scales, rows, blocks)

    def strategies() -> Strategies:
        in_block, turnover = len(rows) / len(blocks), _turnover(training, scales, sample)
        weight = np.exp(forgetting * np.linspace(-1, 0, len(blocks)))
        return Strategies(
            profits * (weight / weight.mean())[:, None], turnover * in_block**2, in_block * training.every
        )

    prior = prior_of(sums, strategies, roles, training.settings.relevance)

    basis, penalty = whiten(sums.gram / len(rows), prior * len(rows) / sums.variance)
    weights = basis @ (basis.T @ sums.link) / len(rows)
    usual_drift = np.sqrt(max(float(weights @ sums.gram @ weights), 0) / len(rows))
    scales = scales._replace(basis=basis, penalty=penalty, aversion=training.settings.conviction * usual_drift)
    return Scales(*(np.asarray(value, np.float32) for value in scales))


def _in_blocks(training: TrainingRows) -> tuple[np.ndarray, Ints]:
    """All rows in time order, and where each stretch of time begins that counts as one piece of evidence.

    Moves overlap when decisions are rows apart, and instruments share much of theirs.
    """
    rows = rows_of(range(*own) for own in training.steps).astype(np.int32)
    moment = training.data.moment[rows]
    rows = rows[np.argsort(moment.astype(np.min_scalar_type(moment.max())), kind="stable")]
    moment = training.data.moment[rows]
    span = moment[-1] - moment[0] + 1
    least_rows = max(_BLOCK, 2 * training.every)
    length = round(max(least_rows * span / np.ptp(training.steps, axis=1).max(), span / _MOST_BLOCKS))
    return rows, np.flatnonzero(np.diff(moment // length, prepend=-1))


def _roles(shape: Shape, forecasts: int) -> InputRoles:
    (near, pointing), place = forecast_parts(forecasts, shape.ranked), np.arange(shape.inputs + 1) - len(shape.signed)
    signed = np.concatenate([shape.signed, np.zeros(forecasts + 1, bool), [True]])
    relative = tuple(np.flatnonzero((place >= 0) & (place < min(RELATIVE * shape.ranked, forecasts))).tolist())
    one_way = (place >= 0) & (place < pointing)
    return InputRoles(signed, one_way, len(shape.signed) if near else None, shape.classic, relative)


def _means_and_spreads(training: TrainingRows, rows: Ints, roles: InputRoles) -> Scales:
    raw = training.raw(rows)
    # No trend means no position. Centred, a signed input would bet against whatever its mean was in training.
    mean = np.where(roles.signed[:-1], 0, raw.mean(0, float)).astype(np.float32)
    least = np.full(len(mean), _LEAST_FEATURE_SPREAD)
    least[len(training.shape.signed) : -1] = _LEAST_FORECAST_SPREAD
    spread = np.maximum(np.sqrt(np.square(raw - mean).mean(0, float)), least).astype(np.float32)
    return blank_scales(len(mean))._replace(mean=mean, spread=spread)


def _sum_up(training: TrainingRows, scales: Scales, rows: Ints, blocks: Ints) -> tuple[InputSums, Floats]:
    """Also what holding each input as a position earned in each block."""
    data, edges = training.data, np.append(blocks, len(rows))

    def own(some: slice) -> tuple[Floats, Floats, Floats]:
        part, firsts = rows[edges[some.start] : edges[some.stop]], blocks[some] - blocks[some.start]
        x, move = training.standard(part, scales), data.transitions.move[part] * data.inverse_volatility[part]
        earned = np.clip(move, -_LARGEST_MOVE, _LARGEST_MOVE) * training.size(part)
        places = np.arange(len(part)), np.append(firsts, len(part))
        return x.T @ x, *(csr_array((own.astype(float), *places)) @ x for own in (move, earned))  # type: ignore[return-value]

    at_once = max(1, _CHUNK // round(len(rows) / len(blocks)))
    grams, links, profits = zip(*map_slices(own, range(len(blocks)), at_once), strict=True)
    link = np.concatenate(links)
    return InputSums(np.asarray(sum(grams)), link.sum(0), standard_error(link) ** 2 + 1e-30), np.concatenate(profits)


def _turnover(training: TrainingRows, scales: Scales, rows: Ints) -> Floats:
    """`Strategies.turnover` for one row, which is taken as a decision of its own."""
    earlier = np.maximum(rows - _LAG * training.every, training.steps[training.data.instrument[rows], 0])
    change = (training.standard(rows, scales) - training.standard(earlier, scales)) / _LAG
    change *= training.size(rows)[:, None]
    # Where orders may rest, trading need not cost anything.
    cost = training.cost(rows) * (not training.shape.resting)
    # The mean size of a normal change is sqrt(2 / pi) times its root mean square.
    return 2 / np.pi * cost.mean() * (change * cost[:, None]).T @ change / len(rows)
