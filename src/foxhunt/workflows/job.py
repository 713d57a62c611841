"""A series, its folds and its settings, and the steps that train models on them."""

from functools import cached_property
from typing import Any, Literal

from foxhunt.config import Config
from foxhunt.core.devices import find_devices
from foxhunt.core.memory import require_memory
from foxhunt.core.threads import parallel_map
from foxhunt.data.hours import typical_step
from foxhunt.data.series import Series
from foxhunt.features.feature import Observation
from foxhunt.features.feature_set import Features
from foxhunt.forecaster import ensemble
from foxhunt.forecaster.ensemble import Ensemble, Forecast
from foxhunt.forecaster.skill import score_forecasts
from foxhunt.market.rules import resolve_rules
from foxhunt.market.venue import Venue
from foxhunt.model.pair import Model, Origin, forecast_width, trader_forecasts
from foxhunt.nn.precision import fastest_precision
from foxhunt.trader import committee
from foxhunt.trader.training_set import TrainingSet, outline, require_steps
from foxhunt.training.splits import Fold, refit_fold, walk_forward
from foxhunt.training.trainer import Trainer
from foxhunt.workflows.outputs import provenance

Command = Literal["run", "forecast"]


class Job:
    """A series cut into folds under some settings. Making one checks all that can be checked before training."""

    def __init__(self, command: Command, series: Series, config: Config) -> None:
        self.command, self.series, self.config = command, series, config
        longest = max(*config.forecaster.horizons, config.trader.auxiliary_horizon if command == "run" else 0)
        self.folds = walk_forward(len(series), config.split, longest)
        refit = [refit_fold(self.folds[-1])] if config.refit and command == "run" else []
        self.trained = self.folds + refit
        self.rules, self.assumptions = resolve_rules(config.market, config.risk, series, self.folds[0].train.stop)
        self.features = Features.of(series)
        _require_room(self)
        self.venue = Venue(series, self.rules)
        self.devices = find_devices(config.device)
        self.recurrence = ensemble.recurrence_used(config.forecaster, self.devices[0])
        self.precision = fastest_precision(self.devices[0]) if config.mixed_precision else "float32"
        if command == "run":
            self.lots = [self.rules.lot(series.price[fold.test.start - 1]) for fold in self.trained]
            require_steps(self.venue, self.trained)

    @cached_property
    def observed(self) -> Observation:
        return self.features.history(self.series)

    def fit_forecasters(self, trainer: Trainer) -> tuple[list[Ensemble], list[Forecast]]:
        """Each fold's ensemble, and its forecasts from row 0 to the fold's end, cross-fitted on the training rows."""
        settings, boundary = self.config.forecaster, self.rules.limits.boundaries(self.series)
        # The worth of the mirror image is measured on books only.
        features = self.features.described if self.series.kind == "book" else ()
        ensembles = ensemble.fit(
            settings, self.observed, self.venue.level, boundary, self.trained, self.config.seed, trainer, features
        )

        def forecast(members: Ensemble, fold: Fold) -> Forecast:
            return ensemble.forecast(settings, members, self.observed, fold.test.stop, self.devices[0], cross_fit=fold)

        return ensembles, parallel_map(forecast, ensembles, self.trained)

    def outline_traders(self) -> TrainingSet:
        config, seen = self.config, (self.venue, self.features, self.observed)
        width = forecast_width(config.forecaster, config.trader)
        return outline(config.trader, *seen, width, self.trained, config.seed, self.precision)

    def fit_traders(
        self, training_set: TrainingSet, ensembles: list[Ensemble], forecasts: list[Forecast], trainer: Trainer
    ) -> list[Model]:
        config, series, models = self.config, self.series, []
        training_set = training_set.given([trader_forecasts(config.trader, forecast) for forecast in forecasts])
        for index, (fold, traders) in enumerate(zip(self.trained, committee.fit(training_set, trainer), strict=True)):
            time = series.time[: fold.validation.stop]
            origin = Origin(
                series.source.symbol, series.zone, int(time[0]), int(time[-1]), typical_step(time), index, config.data
            )
            parts = (self.rules, self.lots[index], ensembles[index], traders, origin)
            models.append(Model(self.features, config.forecaster, config.trader, *parts))
        return models

    def summary(self, ensembles: list[Ensemble], forecasts: list[Forecast]) -> dict[str, Any]:
        """What `run` and `forecast` both report."""
        tested = [
            forecast.probabilities[fold.test.start :] for forecast, fold in zip(forecasts, self.folds, strict=False)
        ]
        market = (self.observed, self.venue.level, self.rules.limits.boundaries(self.series))
        scores = score_forecasts(self.config.forecaster, *market, self.folds, ensembles[: len(self.folds)], tested)
        return {**provenance(self.command, self.series, self.devices[0], self.recurrence), "forecast": scores}


def _require_room(job: Job) -> None:
    """Features and transitions on the host and again for training, each fold's forecasts, ledgers and tables."""
    config, series = job.config, job.series
    levels = 1 if series.book is None else series.book.bid_price.shape[1]
    horizons, members = len(config.forecaster.horizons), len(job.trained) * config.trader.seeds
    per_row = 8 * (len(job.features.names) + 4 * levels + 20) + 52 * horizons * len(job.trained)
    per_row += 300 + 40 * config.trader.seeds
    needed = 2**29 + len(series) * per_row + members * (80 * config.trader.replay + 800 * config.trader.width**2)
    advice = "Use fewer rows (--resample), --folds or --seeds, or a machine with more memory."
    require_memory(needed, f"Training on {len(series):,} rows", advice)
