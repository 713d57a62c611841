"""The user's own model, fitted fold by fold and traded in a no-trade band."""

import copy
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from foxhunt.config import Config
from foxhunt.core import progress
from foxhunt.core.errors import ConfigError, DataError, TrainingError
from foxhunt.data.panel import Data
from foxhunt.data.series import Floats, Ints
from foxhunt.strategy.forecasts import Recorded
from foxhunt.strategy.market import Market
from foxhunt.strategy.policies import Band
from foxhunt.strategy.rules import middle
from foxhunt.strategy.stages import expected_move
from foxhunt.strategy.strategy import Recipe
from foxhunt.strategy.trading import Trading
from foxhunt.training.splits import Fold
from foxhunt.workflows.dataset import labels, warmed_up
from foxhunt.workflows.fitting import Fitted, validation_figures
from foxhunt.workflows.job import plan
from foxhunt.workflows.judging.execute import Judged, known_by

_WIDTHS = (1.0, 0.5, 2.0, 0.25, 4.0, 8.0)
"""Of the band, in round trips' costs. A tie goes to the earliest."""


def require_estimator(model: Any) -> None:
    if isinstance(model, type) or not all(callable(getattr(model, name, None)) for name in ("fit", "predict")):
        raise ConfigError(
            f"`model` is {model!r:.60}, but must be an object with fit(X, y) and predict(X), such as Ridge()."
        )
    for part in _parts(_fresh(model), set()):
        state = getattr(part, "__dict__", {}).items()
        # By scikit-learn's convention, what a fit has learned is named with a trailing underscore.
        learned = any(name.endswith("_") and name[0] != "_" and value is not None for name, value in state)
        if type(part).__name__ == "FrozenEstimator" or (learned and hasattr(part, "fit")):
            raise _keeps_a_fit(part)


def _fresh(model: Any) -> Any:
    """scikit-learn's own copy forgets an earlier fit, unless it is frozen."""
    return model.__sklearn_clone__() if hasattr(model, "__sklearn_clone__") else copy.deepcopy(model)


def _parts(value: Any, seen: set[int]) -> Iterator[Any]:
    """`value` and what it holds, such as a pipeline's steps."""
    if id(value) in seen:
        return
    seen.add(id(value))
    yield value
    is_model = not isinstance(value, type) and (hasattr(value, "fit") or hasattr(value, "predict"))
    held = getattr(value, "__dict__", {}) if is_model else value
    for part in held.values() if isinstance(held, dict) else held if isinstance(held, list | tuple) else ():
        yield from _parts(part, seen)


def _require_unfitted(model: Any, inputs: pd.DataFrame) -> None:
    """A model of any family has been fitted if it holds arrays, and can already forecast."""
    forecasts = np.zeros(1)
    if any(isinstance(part, np.ndarray | pd.Series) for part in _parts(model, set())):
        with suppress(Exception):  # Each library has its own error for a model that is not fitted.
            forecasts = np.asarray(model.predict(inputs), float)
    if np.ptp(forecasts) > 0:
        raise _keeps_a_fit(model)


def _keeps_a_fit(model: Any) -> ConfigError:
    return ConfigError(
        f"`model` holds a {type(model).__name__} that keeps an earlier fit, which may have seen the test rows. Give a "
        "model that is not fitted, or judge the fitted one's positions with --positions."
    )


def fit_estimator(data: Data, config: Config, model: Any) -> Judged:
    job, horizon = plan(data, config, trades=False), middle(config.forecaster.horizons)
    recipe = Recipe("model", type(model).__name__)
    market, label, tested = job.market, labels(job.market, horizon), np.zeros(len(data))
    fitted, widths = [], []
    for number, fold in enumerate(job.folds):
        progress.say(f"Fitting fold {number + 1} of {len(job.folds)}.")
        forecaster = Recorded((horizon,), _forecasts(market, model, fold, label, horizon)[:, None])
        each = [Fitted.on(market, job.strategy(number, forecaster, Band(horizon, width), recipe)) for width in _WIDTHS]
        tried = [
            validation_figures(Trading(one.strategy, market, one.forecast, fold.validation).earnings()) for one in each
        ]
        best = int(np.argmax([figures["net_return"] for figures in tried]))
        fitted.append(each[best]._replace(validation=tried[best]))
        widths.append(_WIDTHS[best])
        rows = market.pool.by_time(market.pool.parts(fold.test))
        tested[rows] = expected_move(forecaster.move[rows, 0], market.observed.volatility[rows], horizon)

    described = {"horizon": horizon, "band_widths": widths, "validation": [one.validation for one in fitted]}
    note = (
        f"{recipe.name} forecast the move over {horizon} rows. The bands chosen on validation were "
        f"{', '.join(f'{width:g}' for width in widths)} times the cost of a round trip."
    )
    return Judged(job, fitted, fitted[-1].strategy, "estimator", known_by(tested), described, [note])


def _forecasts(market: Market, model: Any, fold: Fold, label: Floats, horizon: int) -> Floats:
    """At the fold's validation and test rows, by a copy of `model` fitted on its training rows."""
    pool = market.pool

    def inputs(rows: Ints) -> pd.DataFrame:
        return pd.DataFrame(market.observed.x[rows], columns=list(market.features.names))

    train = pool.by_time(part[:-horizon] for part in pool.spells(fold.train))
    train = train[np.isfinite(label[train])]
    if not len(train):
        raise DataError(f"No training row has a label {horizon} rows ahead. Give more data, or shorter --horizons.")
    _require_unfitted(_fresh(model), inputs(train[-1000:]))
    fitted = _fresh(model)
    fitted.fit(inputs(train), label[train])

    expected = np.zeros(len(pool))
    for moments in (fold.validation, fold.test):
        rows = pool.by_time(pool.parts(moments))
        said = np.asarray(fitted.predict(inputs(rows)), float).reshape(-1)
        if len(said) != len(rows) or not np.isfinite(said).all():
            raise TrainingError(
                f"{type(model).__name__}.predict gave {np.isfinite(said).sum():,} finite numbers for {len(rows):,} "
                "rows. It must give one for each row."
            )
        expected[rows] = said
    return expected * warmed_up(market)
