"""A linear readout from the filter banks, for what the sparse regression leaves over: long lags, and many weak inputs.

Each bank's weights have a Gaussian prior whose width is that bank's own evidence, and 0 unless it is clear.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from foxhunt.core.arrays import AnyArray
from foxhunt.data.series import Floats, Ints
from foxhunt.features.feature_set import WARM_UP, Features
from foxhunt.forecaster.settings import ForecasterSettings
from foxhunt.forecaster.sparse.model import DELAY, CrossFit
from foxhunt.stats.regression import inverse, ridge
from foxhunt.training.splits import Fold

_BAR = 7.0
"""Twice the log odds that a bank would need if it were the only one tried."""
_WIDTHS = 2.0 ** np.arange(-4, 12)
"""Of a weight's prior variance, over the variance of its estimate."""
_MOST_ROWS, _MOST_BANKS, _BLOCKS = 2**18, 8, 8
_LARGEST_MOVE = 5.0


class Readout(NamedTuple):
    weights: Float[np.ndarray, "taps 1+horizons"]
    """For the move that a decision earns, and then for each learned horizon's."""
    mean: Float[np.ndarray, " 1+horizons"]
    cross_fit: CrossFit | None = None

    def moves(self, taps: AnyArray) -> AnyArray:
        """In volatilities over their horizons. Float64 keeps a row's result from depending on the rows beside it."""
        return (taps.astype(float) @ self.weights.astype(float) - self.mean).astype(np.float32)

    def history(self, taps: np.ndarray, cross_fit: bool = False) -> np.ndarray:
        """With `cross_fit`, each training row's moves are by a fit that did not see it."""
        if not self.weights.any():
            return np.zeros((len(taps), len(self.mean)), np.float32)
        moves, fits = self.moves(taps), self.cross_fit
        for block, *fit in zip(fits.blocks, fits.weights, fits.means, strict=True) if cross_fit and fits else ():
            moves[block.start : block.stop] = Readout(*fit).moves(taps[block.start : block.stop])
        return np.asarray(moves)


def has_readout(settings: ForecasterSettings, features: Features) -> bool:
    return bool(settings.terms) and settings.filter_banks and "filter_banks" in features.blocks


def blank(taps: int, horizons: int) -> Readout:
    return Readout(np.zeros((taps, 1 + horizons), np.float32), np.zeros(1 + horizons, np.float32))


def fit_readout(taps: np.ndarray, banks: Sequence[Ints], left: Floats, horizons: Sequence[int], fold: Fold) -> Readout:
    """`left` is the move that a decision at each row earns, less what was expected of it."""
    train = range(max(fold.train.start, WARM_UP), fold.train.stop - DELAY)[-_MOST_ROWS:]
    nothing, left = blank(taps.shape[1], len(horizons)), np.clip(left, -_LARGEST_MOVE, _LARGEST_MOVE)
    if len(train) < 10 * _BLOCKS or not left[train.start : train.stop].any():
        return nothing
    x, move = taps[train.start : train.stop], left[train.start : train.stop]
    x, move = x - (mean := x.mean(0)), (move - move.mean()).astype(np.float32)
    spread = np.sqrt(np.einsum("ij,ij->j", x, x, dtype=float) / len(x))
    x *= (scale := inverse(spread * (spread > 1e-6)).astype(np.float32))
    parts = [slice(*bounds) for bounds in pairwise(len(x) * np.arange(_BLOCKS + 1) // _BLOCKS)]
    variance = float(np.mean(move**2))
    grams = np.array([x[part].T @ x[part] for part in parts], float) / variance
    links = np.array([move[part] @ x[part] for part in parts], float) / variance
    # Taps that go with the size of the moves hold less evidence than their number of rows says.
    caution = np.maximum(move**2 @ x**2 / (len(x) * variance), 1)
    whole, evidence = _fit(grams.sum(0), links.sum(0), banks, caution)

    checked = slice(fold.validation.start, fold.validation.stop - DELAY)
    said = (taps[checked] - mean) @ (whole * scale)
    if not whole.any() or said @ (left[checked] - said / 2) / variance + evidence < 0:
        return nothing
    others = (
        _fit(grams.sum(0) - gram, links.sum(0) - link, banks, caution)[0]
        for gram, link in zip(grams, links, strict=True)
    )
    fits = np.array([_over_horizons(x, grams.sum(0) * variance, own, horizons) for own in (whole, *others)])
    weights = (fits * scale[:, None]).astype(np.float32)
    means = mean @ weights
    return Readout(weights[0], means[0], CrossFit([train[part] for part in parts], weights[1:], means[1:]))


def _fit(precision: Floats, pull: Floats, banks: Sequence[Ints], caution: Floats) -> tuple[Floats, float]:
    """The weights, and their log odds against none. The bank with the most evidence is admitted, until none has any."""
    prior, evidence, bar = np.zeros(len(pull)), 0.0, _BAR + 2 * np.log(len(banks))
    weights, room = np.zeros(len(pull)), precision
    for _ in range(_MOST_BANKS):
        left, tried = pull - precision @ weights, []
        for bank in banks:
            sizes, axes = np.linalg.eigh(room[np.ix_(bank, bank)])
            widths = _WIDTHS[:, None] / max(np.diag(precision)[bank].sum(), 1)
            spread = 1 + widths * np.maximum(sizes, 0)
            odds = ((left[bank] @ axes) ** 2 / caution[bank].max() * widths / spread - np.log(spread)).sum(1)
            tried.append((odds.max(), widths[odds.argmax(), 0]))
        if (best := max(tried))[0] < bar:
            break
        prior[banks[tried.index(best)]] += best[1]
        posterior = np.linalg.solve(np.eye(len(pull)) + prior[:, None] * precision, np.diag(prior))
        weights, room = posterior @ pull, precision - precision @ posterior @ precision
        evidence += (best[0] - bar) / 2
    return weights, evidence


def _over_horizons(x: np.ndarray, gram: Floats, weights: Floats, horizons: Sequence[int]) -> Floats:
    """A horizon's weights are fitted to the sum of the coming rows' expected moves, which has far less noise."""
    total, rows = np.append(0.0, np.cumsum(x @ weights.astype(np.float32), dtype=float)), np.arange(len(x))
    coming = np.array([total[np.minimum(rows + horizon, len(x))] - total[:-1] for horizon in horizons], np.float32)
    return np.column_stack([weights, ridge(gram, (coming @ x).T, 1e-3 * len(x)) / np.sqrt(horizons)])
