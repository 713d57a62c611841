"""Finding a fold's `Scales`, and with them how far each input may speak for a direction.

With a few dozen inputs and an edge of a thousandth of the variance, an unrestrained fit finds directions in pure noise
that seem to pay for their costs. So the weights from the inputs to the expected move get a Gaussian prior that is as
wide as the training rows' evidence, and no wider.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from foxhunt.core.threads import map_slices
from foxhunt.data.series import Floats, Ints
from foxhunt.trader.direction import Strategies, best_direction
from foxhunt.trader.inputs import LEAST_COST, Scales, forecast_parts, raw_inputs, standardise
from foxhunt.trader.settings import TraderSettings

_LEAST_FEATURE_SPREAD = 0.05
_LEAST_FORECAST_SPREAD = 1e-4
_CHUNK = 2**13
_LEEWAY = 5.0
"""Prior variance of the best input's weight about the common direction, in squared standard errors."""
_STRICTER = 1.1
"""An input that is set free alone must pass the bar by this factor, since nothing shrinks it afterwards."""
LAG = 5
"""Turnover is measured over this many rows, since a no-trade band lets quicker wiggles pass."""
_LARGEST_MOVE = 5.0
_ONE_TEST = 0.6
"""The share of the bar that a portfolio's one direction must pass, where each of many inputs must pass it all."""
_MOST_KEPT = 0.95
_USUAL_INPUTS = 50
"""With more than these the bar rises, so that chance admits one no more often."""
_OPEN_PRIOR = 0.01
"""Prior variance of every weight when relevance is switched off."""


class Pooled(NamedTuple):
    """What is known of a portfolio's rows."""

    signed: np.ndarray
    """For each feature, whether it can speak for a direction by itself."""
    size: np.ndarray
    """For each row, its position for a given expected move, against the usual."""
    earlier: Ints
    """The same instrument's row `LAG` rows before, or its first."""


def find_scales(
    features: np.ndarray,
    forecasts: np.ndarray,
    cost: np.ndarray,
    holding: np.ndarray,
    move: np.ndarray,
    blocks: Ints,
    settings: TraderSettings,
    pooled: Pooled | None = None,
) -> Scales:
    """From training rows in time order, with `cost`, `holding` and the following `move` in volatilities.

    `blocks` are the first rows of stretches that count as one piece of evidence each. Moves overlap when decisions
    are rows apart, and a portfolio's instruments share much of theirs.
    """
    rows, bar = len(move), settings.relevance

    def raw(part: slice | Ints) -> np.ndarray:
        return raw_inputs(features[part], forecasts[part], cost[part].astype(np.float32))

    def powers(part: slice) -> Floats:
        values = raw(part).astype(np.float64)
        return np.array([values.sum(0), np.einsum("ij,ij->j", values, values)])

    true_mean, square = np.sum([*map_slices(powers, range(rows), _CHUNK)], 0) / rows
    mean = true_mean.astype(np.float32)
    if pooled is not None:
        # No trend means no position. Centred, an input would bet against whatever its mean was in training.
        mean[np.flatnonzero(pooled.signed)] = 0
    spread = np.sqrt(np.maximum(square - true_mean**2, 0) + (true_mean - mean) ** 2)
    is_forecast = np.repeat([False, True, False], [features.shape[1], forecasts.shape[1], 1])
    spread = np.maximum(spread, np.where(is_forecast, _LEAST_FORECAST_SPREAD, _LEAST_FEATURE_SPREAD))
    scales = Scales(mean, spread.astype(np.float32), None, None, max(cost.mean() + holding.mean(), LEAST_COST))

    def standard(part: slice | Ints) -> Floats:
        inputs = standardise(raw(part), scales, np)
        return np.hstack([inputs, np.ones((len(inputs), 1))])

    def sums_of(some: slice) -> tuple[Floats, ...]:
        """Over `some` of the blocks: the Gram matrix, the link, its noise, the turnover and each block's profits."""
        part = slice(blocks[some.start], blocks[some.stop] if some.stop < len(blocks) else rows)
        x, firsts = standard(part), blocks[some] - part.start
        links = x * move[part, None]
        links = links if len(firsts) == len(x) else np.add.reduceat(links, firsts)
        plain = (x.T @ x, links.sum(0), np.einsum("ij,ij->j", links, links))
        if pooled is None:
            return *plain, np.zeros(()), np.zeros(())
        earned = np.clip(move[part], -_LARGEST_MOVE, _LARGEST_MOVE) * pooled.size[part]
        change = (x - standard(pooled.earlier[part])) * pooled.size[part, None] / LAG
        return *plain, (change * cost[part, None]).T @ change, np.add.reduceat(x * earned[:, None], firsts)

    count, at_once = len(spread) + 1, max(1, _CHUNK // round(rows / len(blocks)))
    *sums, profits = zip(*map_slices(sums_of, range(len(blocks)), at_once), strict=True)
    gram, link, noise, turnover = (np.asarray(sum(each)) for each in sums)
    noise += 1e-30

    one_way, (near, pointing), first = np.zeros(count, bool), forecast_parts(forecasts.shape[1]), features.shape[1]
    one_way[first : first + pointing] = True
    if bar and pooled is None:
        bar = np.sqrt(bar**2 + 2 * np.log(max(count / _USUAL_INPUTS, 1)))
    variance = max(float(np.quantile(noise / np.maximum(np.diag(gram), 1), 0.9)), 1e-12)
    prior = _OPEN_PRIOR * np.eye(count)
    if bar and pooled is not None:
        signed = np.concatenate([pooled.signed, np.zeros(count - 1 - len(pooled.signed), bool), [True]])
        # The mean size of a normal change is sqrt(2 / pi) times its root mean square.
        turnover *= 2 / np.pi * cost.sum(dtype=float) / len(blocks) ** 2
        strategies = Strategies(np.concatenate(profits), turnover, rows / len(blocks))
        prior = _portfolio_prior(gram / variance, strategies, signed | (one_way & (link > 0)), bar)
    elif bar and near and link[first] > bar * np.sqrt(noise[first]):
        # It already sums up the features, and unlike them it follows an edge that changes.
        prior = np.diag(np.arange(count) == first) * (link[first] / gram[first, first]) ** 2
    elif bar:
        prior = _prior(gram, link, noise, variance, one_way, bar)
    if bar:
        prior = _set_free(prior, gram, link, noise, variance, one_way, bar)
    basis, penalty = _whiten(gram / rows, prior * rows / variance)
    weights = basis @ (basis.T @ link) / rows
    aversion = settings.conviction * np.sqrt(max(float(weights @ gram @ weights), 0) / rows)
    scales = scales._replace(basis=basis, penalty=penalty, aversion=aversion)
    return Scales(*(np.asarray(value, np.float32) for value in scales))


def _prior(gram: Floats, link: Floats, noise: Floats, variance: float, one_way: np.ndarray, bar: float) -> Floats:
    """The covariance of the weights.

    Inputs whose link to the move has a t-statistic above `bar` share one wide direction, since they are mostly noisy
    views of one thing, and each gets a little leeway.
    An input marked `one_way` is a forecast of direction, and counts only if it points the right way: cross-fitting
    makes forecasts of pure noise point the wrong one.
    """
    power = np.maximum(np.diag(gram), 1)
    statistic = np.where(one_way, np.maximum(link, 0), link) / np.sqrt(noise)
    chance = expit(statistic**2 - bar**2)
    share = chance * statistic**2 / max((statistic**2).max(), bar**2)
    common = share**2 * link / power
    explained = (common @ link) / max(common @ gram @ common, 1e-300)
    return np.outer(common, common) * (explained * chance.max()) ** 2 + np.diag(_LEEWAY * share**2 * variance / power)


def _portfolio_prior(precision: Floats, strategies: Strategies, signed: np.ndarray, bar: float) -> Floats:
    """One direction, if it earns where it was not fitted, and so wide that its size shrinks to what it earns there."""
    profits, turnover, rows = strategies
    found = best_direction(Strategies(profits[:, signed], turnover[np.ix_(signed, signed)], rows))
    direction = np.zeros(len(signed))
    direction[signed] = found.weights
    kept = np.clip(found.kept, 0, _MOST_KEPT) * (found.t > _ONE_TEST * bar)
    return np.outer(direction, direction) * kept / (1 - kept) / max(direction @ precision @ direction, 1e-300)


def _set_free(
    prior: Floats, gram: Floats, link: Floats, noise: Floats, variance: float, one_way: np.ndarray, bar: float
) -> Floats:
    """`prior`, widened for any input that still passes `bar` given the others."""
    power, precision, pull = np.maximum(np.diag(gram), 1), gram / variance, link / variance
    caution = np.maximum(noise / power / variance, 1)
    for _ in range(len(link)):
        posterior = np.linalg.solve(np.eye(len(link)) + prior @ precision, prior)
        left = pull - precision @ posterior @ pull
        left = np.where(one_way, np.maximum(left, 0), left)
        room = np.maximum(np.diag(precision - precision @ posterior @ precision), 1e-6 * power / variance)
        best = np.argmax(left**2 / room / caution)
        if left[best] ** 2 / room[best] / caution[best] < max(_STRICTER * bar, 1.1) ** 2:
            break
        prior[best, best] += (left[best] ** 2 - room[best]) / room[best] ** 2
    return prior


def _whiten(gram: Floats, prior: Floats) -> tuple[Floats, Floats]:
    """A basis in which the squared error plus the prior's penalty curves equally in every direction, and that penalty.

    The inputs are so alike that gradient descent on their own weights would barely move along their differences.
    """
    size, axes = np.linalg.eigh(prior)
    root = axes * np.sqrt(np.maximum(size, 0))
    curvature, turn = np.linalg.eigh(root.T @ gram @ root + np.eye(len(gram)))
    return root @ turn / np.sqrt(curvature), 1 / curvature
