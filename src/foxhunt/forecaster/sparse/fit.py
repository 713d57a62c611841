"""Choosing a fold's terms on its training rows, and on its validation rows how far back to look."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from foxhunt.core.devices import Device
from foxhunt.core.threads import map_slices
from foxhunt.data.series import Floats
from foxhunt.features.feature import Feature
from foxhunt.features.feature_set import WARM_UP
from foxhunt.forecaster.settings import ForecasterSettings
from foxhunt.forecaster.sparse.effects import Effects, single_effects
from foxhunt.forecaster.sparse.model import DELAY, CrossFit, Sparse, blank, history
from foxhunt.forecaster.sparse.search import Search, Shortlist, best_of
from foxhunt.forecaster.sparse.sums import CHUNK, CarrierSums, added
from foxhunt.forecaster.sparse.terms import RegressionTerms
from foxhunt.stats.regression import centred, ridge
from foxhunt.training.splits import Fold

_BAR = 2.7
"""The t-statistic that a term would need if it were the only one tried."""
_MOST_ROWS = 2**20
_LEAST_ROWS = 1000
_HALVINGS = 3
_SEARCHES = 4
_NEAR_THE_BAR = 0.8
"""The search's t-statistics are rough, so a term with this share of its bar is looked at exactly."""
_MARGIN = 2.0
"""The log likelihood on validation by which a shorter window must beat a longer one."""
_BLOCKS = 8
"""For cross-fitting. With fewer, each fit loses more evidence; with more, the fits' differences betray their blocks."""
_RIDGE = 1e-3


class TermFit(NamedTuple):
    terms: RegressionTerms
    weights: Floats
    bars: Floats
    evidence: float


def fit_sparse(
    settings: ForecasterSettings, x: np.ndarray, features: Sequence[Feature], fold: Fold, device: Device
) -> Sparse:
    """The terms of the window that does best on validation, if the evidence of both parts together is for them."""
    best, outcome = blank(settings.terms, len(settings.learned_horizons)), [f.outcome for f in features].index(True)
    train = range(max(fold.train.start, WARM_UP), fold.train.stop - DELAY)[-_MOST_ROWS:]
    seen, move = x[train.start : train.stop], x[train.start + DELAY : train.stop + DELAY, outcome].astype(float)
    if not move.any():
        return best
    search, most = Search(seen, features, device), -np.inf
    checked = np.arange(fold.validation.start, fold.validation.stop - DELAY)
    for window, noise, shortlist in _promising(settings, search, move):
        found = _fit(settings, search, move, window, noise, shortlist)
        if not len(found.weights):
            continue
        sparse = _as_model(settings, found, search, move, window, train)
        sparse = sparse._replace(outcome=np.int32(outcome), hazard=np.float32(settings.forgetting / len(train)))
        moves, belief = history(sparse, x[train.stop - len(window) : fold.validation.stop])
        said = moves[checked - fold.validation.stop, 0].astype(float)
        gain = said @ (x[checked + DELAY, outcome] - said / 2) / sparse.variance
        if gain > most + _MARGIN and gain + found.evidence > 0:
            best, most = sparse._replace(belief=belief), gain
    return best


def _promising(
    settings: ForecasterSettings, search: Search, move: Floats
) -> list[tuple[range, CarrierSums, Shortlist]]:
    """The windows worth a fit: all the rows, and their latest half, quarter and eighth.

    The evidence for a steady edge grows with the rows. A window is left out if a longer one shows that it does.
    """
    count, halvings = len(move), range(_HALVINGS * bool(settings.forgetting), 0, -1)
    firsts = [count - (count >> times) for times in halvings if count >> times >= _LEAST_ROWS] + [0]
    pieces = [range(first, stop) for stop, first in pairwise([count, *firsts])]
    links = accumulate(search.sums.carried(piece, move, 1) for piece in pieces)
    noises = list(accumulate(search.sums.carried(piece, (move**2 + np.mean(move**2)) / 2, 2) for piece in pieces))
    windows, strongest = [], 0.0
    for first, link, noise in reversed(list(zip(firsts, links, noises, strict=True))):
        shortlist = search.shortlist(link, noise)
        strength = shortlist.t[0] ** 2 / np.sqrt(count - first)
        near = abs(shortlist.t) > _NEAR_THE_BAR * _bars(shortlist, first)
        if strength > strongest and near.any():
            windows.append((range(first, count), noise, shortlist))
            strongest = strength
    return windows


def _bars(shortlist: Shortlist, first: int) -> Floats:
    """Bonferroni's, in effect: each family of terms is as likely to pass by chance as one term at `_BAR`."""
    return np.sqrt(_BAR**2 + 2 * np.log(shortlist.rivals * (_HALVINGS if first else 1)))


def _fit(
    settings: ForecasterSettings, search: Search, move: Floats, window: range, noise: CarrierSums, shortlist: Shortlist
) -> TermFit:
    """Fit the shortlist, and search again in what it leaves over, until that brings nothing new."""
    own, left = move[window.start :], move.copy()
    for searches_left in reversed(range(_SEARCHES)):
        moments, bars = search.sums.moments(window, shortlist.terms, move), _bars(shortlist, window.start)
        gram, (weights, evidence) = moments.gram, _effects(moments, own, bars)
        size = weights**2 * np.diag(gram)
        kept = np.argsort(-size, kind="stable")[: min(settings.terms, np.count_nonzero(size))]
        found = TermFit(shortlist.terms.take(kept), weights[kept], bars[kept], evidence)
        if not len(kept) or not searches_left:
            break
        left[window.start :] = own - search.sums.expected(window, found.terms, found.weights)
        more = search.shortlist(search.sums.carried(window, left, 1), noise)
        if not (abs(more.t) > _NEAR_THE_BAR * _bars(more, window.start)).any():
            break
        old = Shortlist(found.terms, shortlist.rivals[kept], np.full(len(kept), np.inf))
        shortlist = best_of([old, more], len(kept) + len(more.t) // 2)
    return found


def _effects(moments: Sequence[Floats], move: Floats, bars: Floats) -> Effects:
    gram, link, variance = moments
    # Where the moves happened to be small, that may only be because the rare large ones did not come.
    return single_effects(gram, link, np.maximum(variance, np.diag(gram) * np.mean(move**2)) + 1e-30, bars)


def _as_model(
    settings: ForecasterSettings, found: TermFit, search: Search, moves: Floats, window: range, train: range
) -> Sparse:
    """The `window` is of the rows `train`. Each block of it is also fitted anew without it, bars and all."""
    x, move, rows = search.x[window.start :], moves[window.start :], train[window.start :]
    parts = [slice(*bounds) for bounds in pairwise(len(x) * np.arange(_BLOCKS + 1) // _BLOCKS)]
    moments = (search.sums.moments(window[part], found.terms, moves) for part in parts)
    each = [np.array(own) for own in zip(*moments, strict=True)]
    others = (_effects([own.sum(0) - own[block] for own in each], move, found.bars) for block in range(_BLOCKS))
    fits = np.array([found.weights, *(effects.weights for effects in others)])

    look_ahead, term_means = _look_ahead(found.terms, x, each[0].sum(0), settings.learned_horizons)
    ahead, count = np.einsum("hij,fj->fih", look_ahead, fits), len(found.weights)
    weights = np.pad(np.dstack([fits, ahead]), ((0, 0), (0, settings.terms - count), (0, 0))).astype(np.float32)
    means = np.pad(term_means @ ahead, ((0, 0), (1, 0))).astype(np.float32)
    model = blank(settings.terms, len(settings.learned_horizons))
    expected = search.sums.expected(window, found.terms, found.weights)
    return model._replace(
        terms=RegressionTerms.joined(found.terms, model.terms.take(np.arange(count, settings.terms))),
        weights=weights[0],
        mean=means[0],
        variance=np.float32(max(np.average(move**2, weights=expected**2), np.mean(move**2))),
        rows=np.int32(len(x)),
        cross_fit=CrossFit([rows[part] for part in parts], weights[1:], means[1:]),
    )


def _look_ahead(
    terms: RegressionTerms, x: np.ndarray, gram: Floats, horizons: tuple[int, ...]
) -> tuple[Floats, Floats]:
    """For each horizon the matrix that turns weights for one row's move into its own, and the terms' means.

    A horizon's weights are fitted to the sum of the coming rows' expected moves, which has far less noise.
    """

    def own(part: slice) -> tuple[np.ndarray, ...]:
        values, count = terms.columns(x[part.start : part.stop + max(horizons)]), part.stop - part.start
        total = np.pad(np.pad(values.cumsum(1), ((0, 0), (1, 0))), ((0, 0), (0, max(horizons))), "edge")
        coming = np.array([total[:, horizon : horizon + count] - total[:, :count] for horizon in horizons])
        return values[:, :count] @ coming.mT, values[:, :count].sum(1), coming.sum(2)

    links, sums, coming = added(map_slices(own, range(len(x)), CHUNK))
    spread, penalty = centred(gram, sums, sums, len(x)), _RIDGE * np.diag(gram)
    fits = [ridge(spread, centred(link, sums, own, len(x)), penalty) for link, own in zip(links, coming, strict=True)]
    return np.array(fits) / np.sqrt(horizons)[:, None, None], sums / len(x)
