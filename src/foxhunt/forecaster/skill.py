"""Scoring forecasts on the test rows, beside two baselines that learned from the same training rows.

Skill is the share of the class frequencies' log loss that a forecast removes: 0 for knowing nothing, 1 for certainty.
Labels of nearby rows overlap, so intervals come from resampling long blocks of rows, never single rows.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foxhunt.core.threads import parallel_map
from foxhunt.forecaster.labels import DOWN, FLAT, UP, Examples, class_frequencies, labelled_rows
from foxhunt.forecaster.linear import LinearModel
from foxhunt.forecaster.settings import ForecasterSettings
from foxhunt.stats.significance import bootstrap
from foxhunt.training.splits import Fold

CLASSES = ("down", "flat", "up")
CONFIDENCE = 0.95

_BINS = 10
_RESAMPLES = 2000
_HORIZONS_PER_BLOCK = 5
_FEWEST_BLOCKS, _MOST_BLOCKS = 8, 100
_LEAST_PROBABILITY = 1e-12
# Past these digits lies the rounding of float32 probabilities, which is alike in all rows and so looks significant.
_DIGITS = 6


def fit_linear(settings: ForecasterSettings, examples: Examples, folds: Sequence[Fold]) -> list[list[LinearModel]]:
    """The linear baseline of each horizon and fold."""
    x, horizons, split = examples.observed.x, settings.horizons, examples.pool.spells
    classes = examples.labels(horizons, settings.flat_band).classes

    def fit(fold: Fold) -> Iterator[LinearModel]:
        shares = class_frequencies(classes, split(fold.train), horizons)
        for labels, horizon, frequencies in zip(classes.T, horizons, shares, strict=True):
            train, validation = (labelled_rows(labels, split(part), horizon) for part in (fold.train, fold.validation))
            yield LinearModel.fit(x, labels, train, validation, frequencies)

    return list(map(list, zip(*parallel_map(lambda fold: list(fit(fold)), folds), strict=True)))


def score_forecasts(
    settings: ForecasterSettings,
    examples: Examples,
    folds: Sequence[Fold],
    probabilities: Sequence[NDArray[np.float32]],
    linear_models: Sequence[Sequence[LinearModel]] = (),
) -> dict[str, Any]:
    """Scores of all folds' test rows together, ready for JSON.

    `probabilities` holds each fold's forecasts from row 0 on. The result is `{"confidence", "horizons"}`. Each item
    of "horizons" has "horizon", "rows", "class_shares", and the `score` of the "forecaster", the "linear" model and the
    class "frequencies". Where no test row has a label, "rows" is 0 and the rest is None.
    """
    pool, classes = examples.pool, examples.labels(settings.horizons, settings.flat_band).classes
    # The rows of one moment are not separate evidence, so blocks are measured in moments.
    moments = range(folds[0].test.start, folds[-1].test.stop)
    abreast = round(sum(map(len, pool.spells(moments))) / len(moments))
    shares = [class_frequencies(classes, pool.spells(fold.train), settings.horizons) for fold in folds]
    linear_models = linear_models or fit_linear(settings, examples, folds)

    def tested(column: int, fold: Fold, frequencies: NDArray, forecast: NDArray, model: LinearModel) -> tuple:
        """The labels of the fold's test rows, and what each model said of them."""
        test = labelled_rows(classes[:, column], pool.spells(fold.test), settings.horizons[column])
        test = test[np.argsort(pool.moment[test].astype(np.min_scalar_type(len(pool.time))), kind="stable")]
        linear = model.predict(examples.observed.x, test)
        return classes[test, column], forecast[test, column], linear, np.broadcast_to(frequencies[column], linear.shape)

    horizons = []
    for column, horizon in enumerate(settings.horizons):
        parts = parallel_map(partial(tested, column), folds, shares, probabilities, linear_models[column])
        truth, *models = map(np.concatenate, zip(*parts, strict=True))
        entry: dict[str, Any] = {"horizon": horizon, "rows": len(truth), "class_shares": None}
        if len(truth):
            entry["class_shares"] = dict(
                zip(CLASSES, (np.bincount(truth, minlength=3) / len(truth)).tolist(), strict=True)
            )
        scores = [None] * 3
        if len(truth):
            scores = parallel_map(partial(score, truth, frequencies=models[-1], horizon=horizon * abreast), models)  # type: ignore[arg-type]
        entry |= dict(zip(("forecaster", "linear", "frequencies"), scores, strict=True))
        horizons.append(entry)
    return {"confidence": CONFIDENCE, "horizons": horizons}


def score(truth: NDArray[np.int8], forecast: NDArray, frequencies: NDArray, horizon: int) -> dict[str, Any]:
    """One model's scores. `forecast` and `frequencies` have the shape (rows, 3), in time order.

    "direction_skill" is the skill at telling up from down on the rows that moved. It leaves out what is known about
    whether the price moves at all, which earns nothing.
    """
    loss, plain = log_loss(truth, forecast), log_loss(truth, frequencies)
    direction, plain_direction = _direction_loss(truth, forecast), _direction_loss(truth, frequencies)
    confusion = np.bincount(3 * truth + forecast.argmax(1), minlength=9).reshape(3, 3)
    return {
        "log_loss": float(loss.mean()),
        "skill": share(plain - loss, plain),
        "skill_interval": share_interval(plain - loss, plain, horizon),
        "direction_skill": share(plain_direction - direction, plain_direction),
        "direction_skill_interval": share_interval(plain_direction - direction, plain_direction, horizon),
        "macro_f1": macro_f1(confusion),
        "mcc": matthews(confusion),
        **calibration(truth, forecast),
    }


def log_loss(truth: NDArray[np.int8], forecast: NDArray) -> NDArray[np.float64]:
    """Of each row, in nats."""
    given = np.take_along_axis(forecast, truth[:, None], 1)[:, 0].astype(np.float64)
    return -np.log(np.maximum(given, _LEAST_PROBABILITY))


def share(gain: NDArray[np.float64], whole: NDArray[np.float64]) -> float:
    return round(float(gain.sum() / whole.sum()), _DIGITS) if whole.any() else 0.0


def share_interval(gain: NDArray[np.float64], whole: NDArray[np.float64], horizon: int) -> list[float] | None:
    """A block-bootstrap interval for `share`, or None if the rows make too few blocks of five horizons."""
    blocks = min(len(gain) // (_HORIZONS_PER_BLOCK * horizon), _MOST_BLOCKS)
    if blocks < _FEWEST_BLOCKS:
        return None
    sums = np.add.reduceat(np.column_stack([gain, whole]), np.arange(blocks) * len(gain) // blocks)
    gains, wholes = np.concatenate([*bootstrap(sums, _RESAMPLES, np.random.default_rng(0), run=1)]).sum(1).T
    tail = (1 - CONFIDENCE) / 2
    return np.quantile(gains / np.where(wholes > 0, wholes, 1), [tail, 1 - tail]).round(_DIGITS).tolist()


def macro_f1(confusion: NDArray[np.intp]) -> float:
    """The mean F1 of the classes that occur or are predicted. Rows of `confusion` are the truth."""
    either = confusion.sum(0) + confusion.sum(1)
    return float((2 * confusion.diagonal()[either > 0] / either[either > 0]).mean())


def matthews(confusion: NDArray[np.intp]) -> float:
    """Matthews' correlation for several classes. 0 if either side never varies."""
    joint = confusion / confusion.sum()
    true, said = joint.sum(1), joint.sum(0)
    if min(np.count_nonzero(true), np.count_nonzero(said)) < 2:
        return 0.0
    return float((joint.trace() - true @ said) / np.sqrt((1 - true @ true) * (1 - said @ said)))


def calibration(truth: NDArray[np.int8], forecast: NDArray) -> dict[str, Any]:
    """For each class, how often it came true in each tenth of probability; and the mean distance between the two."""
    tables, error = {}, 0.0
    for index, name in enumerate(CLASSES):
        said = forecast[:, index]
        bins = np.minimum((said * _BINS).astype(np.intp), _BINS - 1)
        rows, expected, came = (np.bincount(bins, weights, _BINS) for weights in (None, said, truth == index))
        error += np.abs(expected - came).sum() / len(truth) / len(CLASSES)
        tables[name] = [
            {"rows": int(rows[i]), "forecast": float(expected[i] / rows[i]), "observed": float(came[i] / rows[i])}
            for i in np.flatnonzero(rows)
        ]
    return {"calibration_error": float(error), "calibration": tables}


def _direction_loss(truth: NDArray[np.int8], forecast: NDArray) -> NDArray[np.float64]:
    moves = np.maximum(forecast[:, DOWN].astype(np.float64) + forecast[:, UP], _LEAST_PROBABILITY)
    return np.where(truth == FLAT, 0, log_loss(truth, forecast) + np.log(moves))
