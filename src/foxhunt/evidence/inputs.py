"""Which inputs mattered, by ridge regressions that are fitted before each fold's test and scored on it.

All of them come from one matrix of products, so that dozens of families cost little more than one.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from foxhunt.core.arrays import gathered
from foxhunt.core.text import strict
from foxhunt.data.series import Floats, Ints
from foxhunt.evidence.baselines import in_parallel
from foxhunt.evidence.gross import GrossReturns, in_blocks
from foxhunt.evidence.settings import EvidenceSettings
from foxhunt.evidence.signal import PreTestResult, before_the_test, in_proportion
from foxhunt.evidence.summary import Inputs, RankedInput
from foxhunt.features.feature import Observation
from foxhunt.features.feature_set import WARM_UP
from foxhunt.stats.regression import centred, inverse, ridge
from foxhunt.stats.significance import t_statistic

Families = Mapping[tuple[str, bool], Sequence[int]]

_MOST_FIT_ROWS = 200_000
_PENALTY = 0.3
"""On the matrix of correlations. Nothing is tuned."""
_LARGEST_MOVE = 8.0
_LEAST_SPREAD = 0.25
"""Inputs are of order 1. A slow one that barely moved in the fit must not be blown up, or it swamps the rest later."""
_CHUNK = 8192
_PARTS = 6
_ROUNDING = 1e-18


class InputImportance(NamedTuple):
    """One fold's sums, with leading axes of families and horizons."""

    families: list[tuple[str, bool]]
    horizons: list[int]
    timing: Floats
    """By block, the profit from holding each family's forecast for its horizon."""
    products: Floats
    """The sums of forecast times move, of the forecast squared, and of the move squared."""
    profit: float
    """Of the regression on all inputs, before costs."""
    without: Floats
    """The same when it is fitted without each family."""
    forecast: Floats
    """That regression's, at each test row."""
    pre_test: list[PreTestResult]


class _Ridge:
    """Regressions on any of the inputs. `sums` are the products of a constant, `inputs` inputs and the labels."""

    def __init__(self, sums: Floats, inputs: int) -> None:
        own, count = slice(1, 1 + inputs), max(sums[0, 0], 1)
        covariance = centred(sums, sums[0], sums[0], count) / count
        self.mean, self.scale = sums[0, own] / count, np.maximum(np.diag(covariance)[own], _LEAST_SPREAD**2) ** -0.5
        self.gram = covariance[own, own] * np.outer(self.scale, self.scale)
        self.pull = self.scale[:, None] * covariance[own, 1 + inputs :]

    def weights(self, columns: Ints) -> Floats:
        """(inputs, horizons), for forecasts whose variance is 1 on the rows of the fit."""
        gram, weights = self.gram[columns][:, columns], np.zeros(self.pull.shape)
        own = ridge(gram, self.pull[columns], _PENALTY)
        variance = (own * (gram @ own)).sum(0)
        weights[columns] = own * inverse(np.sqrt(np.where(variance > _ROUNDING, variance, 0)))
        return weights * self.scale[:, None]

    def forecasts(self, x: np.ndarray, rows: Ints, weights: Floats) -> np.ndarray:
        """(columns of `weights`, rows)."""
        forecast, mean = np.empty((weights.shape[1], len(rows)), np.float32), self.mean.astype(np.float32)
        for first in range(0, len(rows), _CHUNK):
            chunk = slice(first, first + _CHUNK)
            forecast[:, chunk] = weights.T.astype(np.float32) @ (x[rows[chunk]] - mean).T
        return forecast


def measure_inputs(
    before: GrossReturns, test: GrossReturns, observed: Observation, families: Families, horizons: Sequence[int]
) -> InputImportance:
    """Fit on the rows `before`, and score on those of the `test`, for one row ahead and for each of `horizons`."""
    horizons, x, every = sorted({1, *horizons}), observed.x, np.arange(observed.x.shape[1])
    part = before.layout.place * _PARTS // len(before.backtest.rows)
    *early, last = _fits(before, observed, horizons, part)

    # Whether there was a signal before the test: each part is forecast by the fit to those before it.
    walked = np.zeros(len(part))
    for number, fit in enumerate(early, 1):
        walked[part == number] = fit.forecasts(x, before.rows[part == number], fit.weights(every)[:, :1])[0]
    pre_test = before_the_test("linear", before, walked, _PARTS)

    members = list(map(np.array, families.values()))
    sums = _each_alone(last, members, test, observed, horizons)
    kept = [every, *(np.setdiff1d(every, columns) for columns in members)]
    forecasts = last.forecasts(x, test.rows, np.column_stack([last.weights(columns)[:, 0] for columns in kept]))
    profit = np.array([test.timing(in_proportion(own.astype(float))).sum() for own in forecasts])
    return InputImportance(list(families), horizons, *sums, profit[0], profit[1:], forecasts[0].astype(float), pre_test)


def _each_alone(
    fit: _Ridge, members: Sequence[Ints], test: GrossReturns, observed: Observation, horizons: Sequence[int]
) -> tuple[Floats, Floats]:
    """`InputImportance.timing` and `InputImportance.products`, for families with these `members`."""
    moves, known = _in_volatilities(test, observed), observed.volatility[test.rows] > 0
    coming = [move - move.mean() for move in (test.layout.coming(moves, ahead) for ahead in horizons)]
    x = observed.x

    def alone(columns: Ints) -> tuple[list[Floats], list[tuple[float, ...]]]:
        weights, forecast = fit.weights(columns)[columns].T, np.empty((len(horizons), len(known)))
        for chunk in (slice(first, first + _CHUNK) for first in range(0, len(known), _CHUNK)):
            own = gathered(test.rows[chunk], x).take(columns, 1)
            forecast[:, chunk] = weights @ (own - fit.mean[columns]).T * known[chunk]
        # Overlapping outcomes are regrouped by the row that moved, which leaves sums that are unrelated on noise.
        held = (test.layout.trailing(own, ahead) for own, ahead in zip(forecast, horizons, strict=True))
        timing = [in_blocks(test.timing(position, moves)) for position in held]
        pairs = zip((own - own.mean() for own in forecast), coming, strict=True)
        return timing, [(own @ move, own @ own, move @ move) for own, move in pairs]

    timing, products = zip(*in_parallel(alone, [test.backtest], members), strict=True)
    return np.array(timing), np.array(products)


def _fits(gross: GrossReturns, observed: Observation, horizons: Sequence[int], part: Ints) -> Iterator[_Ridge]:
    """A fit to the first `part` of the rows, then one to the first two, and so on."""
    at = np.flatnonzero((observed.volatility[gross.rows] > 0) & (np.arange(len(part)) - gross.layout.first >= WARM_UP))
    at, moves = at[:: 1 + len(at) // _MOST_FIT_ROWS], _in_volatilities(gross, observed)
    labels = np.column_stack([gross.layout.coming(moves, ahead)[at] for ahead in horizons])
    sums: Any = 0.0
    for mine in (part[at] == number for number in range(_PARTS)):
        table = np.column_stack([np.ones(mine.sum()), observed.x[gross.rows[at[mine]]], labels[mine]])
        sums = sums + table.T @ table
        yield _Ridge(sums, observed.x.shape[1])


def rank_inputs(settings: EvidenceSettings, folds: Sequence[InputImportance]) -> Inputs:
    """The summary's `inputs`, the strongest first. One is `named` if it clears Bonferroni's bar for all the looks."""
    timing, products = np.concatenate([fold.timing for fold in folds], -1), np.sum([f.products for f in folds], 0)
    t = t_statistic(np.moveaxis(timing, -1, 0))
    correlation = products[..., 0] * inverse(np.sqrt(products[..., 1] * products[..., 2]))
    bar, profit = -special.ndtri(settings.tail(t.size)), sum(fold.profit for fold in folds)
    lost = profit - np.sum([fold.without for fold in folds], 0)
    ranked: list[RankedInput] = [
        {
            "name": folds[0].families[index][0],
            "users": folds[0].families[index][1],
            "named": t[index].max() > bar,
            "correlation": correlation[index],
            "t_statistic": t[index],
            "profit_lost": lost[index],
        }
        for index in np.argsort(-t.max(1), kind="stable")
    ]
    return strict({"horizons": folds[0].horizons, "bar": bar, "linear_profit": profit, "ranked": ranked})


def _in_volatilities(gross: GrossReturns, observed: Observation) -> Floats:
    return np.clip(gross.move * inverse(observed.volatility[gross.rows]), -_LARGEST_MOVE, _LARGEST_MOVE)
