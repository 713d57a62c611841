"""The main job, from a series to a finished run folder. This is the one place that joins the parts."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import pandas as pd
from threadpoolctl import threadpool_limits

from foxhunt.config import Config
from foxhunt.cores import side_by_side
from foxhunt.data.describe import fingerprint
from foxhunt.data.hours import typical_step
from foxhunt.data.memory import require_memory
from foxhunt.data.series import Series
from foxhunt.data.views import head
from foxhunt.devices import find_devices
from foxhunt.evidence.assess import FoldResult, assess
from foxhunt.evidence.skill import score_forecasts
from foxhunt.evidence.splits import Fold, refit_fold, walk_forward
from foxhunt.evidence.study import Study
from foxhunt.features.stream import Features, Observation
from foxhunt.forecaster import ensemble
from foxhunt.forecaster.ensemble import Ensemble, Forecast
from foxhunt.market.terms import settle
from foxhunt.market.venue import Venue
from foxhunt.model import Model, Origin, Traded, forecast_table, forecast_width, trade, trader_forecasts
from foxhunt.nn.narrow import fastest_precision
from foxhunt.progress import Progress
from foxhunt.results import Run
from foxhunt.store.files import write_bytes
from foxhunt.store.folder import claim, remove
from foxhunt.store.journal import Journal
from foxhunt.store.models import save_model
from foxhunt.store.outputs import provenance, write_results
from foxhunt.trader import committee
from foxhunt.trader.course import Course, outline, require_steps
from foxhunt.training import Trainer

Command = Literal["run", "forecast"]
Addendum = Callable[[list[FoldResult]], dict[str, Any]]
"""More for the summary, made from the folds' results."""


class Job:
    """A series cut into folds under some settings. Making one checks all that can be checked before training."""

    def __init__(self, command: Command, series: Series, config: Config) -> None:
        self.command, self.series, self.config = command, series, config
        longest = max(*config.forecaster.horizons, config.trader.auxiliary_horizon if command == "run" else 0)
        self.folds = walk_forward(len(series), config.split, longest)
        refit = [refit_fold(self.folds[-1])] if config.refit and command == "run" else []
        self.trained = self.folds + refit
        self.terms, self.assumptions = settle(config.market, config.risk, series, self.folds[0].train.stop)
        self.features = Features.of(series)
        _require_room(self)
        self.venue = Venue(series, self.terms)
        self.devices = find_devices(config.device)
        self.recurrence = ensemble.recurrence_used(config.forecaster, self.devices[0])
        self.precision = fastest_precision(self.devices[0]) if config.mixed_precision else "float32"
        if command == "run":
            self.lots = [self.terms.lot(series.price[fold.test.start - 1]) for fold in self.trained]
            require_steps(self.venue, self.trained)

    @cached_property
    def observed(self) -> Observation:
        return self.features.history(self.series)

    def fit_forecasters(self, trainer: Trainer) -> tuple[list[Ensemble], list[Forecast]]:
        """Each fold's ensemble, and its forecasts from row 0 to the fold's end, cross-fitted on the training rows."""
        settings, boundary = self.config.forecaster, self.terms.boundaries(self.series)
        # Names let training use the mirror image, whose worth is measured on books only.
        names = self.features.names if self.series.kind == "book" else ()
        ensembles = ensemble.fit(
            settings, self.observed, self.venue.level, boundary, self.trained, self.config.seed, trainer, names
        )

        def forecast(members: Ensemble, fold: Fold) -> Forecast:
            return ensemble.forecast(settings, members, self.observed, fold.test.stop, self.devices[0], cross_fit=fold)

        return ensembles, side_by_side(forecast, ensembles, self.trained)

    def outline_traders(self) -> Course:
        config, seen = self.config, (self.venue, self.features.names, self.observed)
        width = forecast_width(config.forecaster, config.trader)
        return outline(config.trader, *seen, width, self.trained, config.seed, self.precision)

    def fit_traders(
        self, course: Course, ensembles: list[Ensemble], forecasts: list[Forecast], trainer: Trainer
    ) -> list[Model]:
        config, series, models = self.config, self.series, []
        course = course.given([trader_forecasts(config.trader, forecast) for forecast in forecasts])
        for index, (fold, traders) in enumerate(zip(self.trained, committee.fit(course, trainer), strict=True)):
            time = series.time[: fold.validation.stop]
            origin = Origin(
                series.source.symbol, series.zone, int(time[0]), int(time[-1]), typical_step(time), index, config.data
            )
            parts = (self.terms, self.lots[index], ensembles[index], traders, origin)
            models.append(Model(self.features, config.forecaster, config.trader, *parts))
        return models

    def summary(self, ensembles: list[Ensemble], forecasts: list[Forecast]) -> dict[str, Any]:
        """What `run` and `forecast` both report."""
        tested = [
            forecast.probabilities[fold.test.start :] for forecast, fold in zip(forecasts, self.folds, strict=False)
        ]
        market = (self.observed, self.venue.level, self.terms.boundaries(self.series))
        scores = score_forecasts(self.config.forecaster, *market, self.folds, ensembles[: len(self.folds)], tested)
        return {**provenance(self.command, self.series, self.devices[0], self.recurrence), "forecast": scores}


@dataclass(frozen=True)
class Request:
    """Where a job's results go, and how."""

    folder: Path
    resume: bool = False
    overwrite: bool = False
    progress: bool = False
    addendum: Addendum | None = None


def study_of(config: Config, folder: Path) -> Study:
    return Study(config.study or folder.resolve().parent / ".foxhunt-study")


def carry_out(command: Command, series: Series, config: Config, request: Request) -> Run:
    """Train, judge and write the run folder, or go on with doing so."""
    folder, study, notes = request.folder, study_of(config, request.folder), []
    # The rows must suffice before the study is asked to remember a holdout.
    job = Job(command, head(series, round(len(series) * (1 - (config.holdout or 0)))), config)
    holdout = study.holdout(series, config.holdout)
    if holdout is not None and holdout.first_row < len(series):
        notes.append(f"The last {len(series) - holdout.first_row:,} rows, from {holdout.time} on, are held out.")
        job = Job(command, head(series, holdout.first_row), config)

    identity = {"command": command, "data": fingerprint(job.series), "rows": len(job.series), **config.deciding()}
    with (
        claim(folder, identity, resume=request.resume, overwrite=request.overwrite),
        Progress(request.progress) as progress,
    ):
        if (folder / "summary.json").exists():
            progress.say(f"The run in {folder} is already finished.")
            Run(folder).report()
        else:
            write_bytes(folder / "config.toml", config.to_toml().encode())
            notes += job.assumptions if command == "run" else []
            _introduce(job, notes, progress)
            journal = Journal(folder, len(job.trained), config.checkpoint_seconds, progress)
            # The host's linear algebra is small: more threads only spin, and make its bits depend on their number.
            with journal.saving_on_signals(), threadpool_limits(1, "blas"):
                trainer = Trainer(job.devices, journal)
                if command == "run":
                    _run(job, trainer, study, request, notes)
                else:
                    _forecast(job, trainer, folder, notes)
        remove(folder / "checkpoint")
    return Run(folder)


def _run(job: Job, trainer: Trainer, study: Study, request: Request, notes: list[str]) -> None:
    config = job.config
    key = study.begin(job.series, config.deciding(), request.folder.name)
    ensembles, forecasts, models = _train(job, trainer)
    save_model(request.folder / "model", models[-1])

    def test(model: Model, forecast: Forecast, fold: Fold) -> Traded:
        return trade(model, job.venue, job.observed, forecast, fold, job.devices[0])

    traded = side_by_side(test, models, forecasts, job.folds)
    results = [part.result for part in traded]
    seen = (job.series, job.observed, job.features.names, config.forecaster.horizons)
    evidence = assess(config.evidence, *seen, results, study.rivals(key), config.seed)
    study.record(key, evidence.trial)
    summary = {
        **evidence.summary,
        "capital": job.terms.capital,
        "multiplier": job.terms.multiplier,
        "assumptions": notes,
        "trial": key,
        "precision": job.precision,
        "validation": [part.validation for part in traded],
        **job.summary(ensembles, forecasts),
        **(request.addendum(results) if request.addendum else {}),
    }
    decisions = pd.concat([part.decisions for part in traded], ignore_index=True)
    fills = pd.concat([result.ledger.fills for result in results], ignore_index=True)
    write_results(request.folder, summary, decisions=decisions, fills=fills, curves=evidence.curves)


def _train(job: Job, trainer: Trainer) -> tuple[list[Ensemble], list[Forecast], list[Model]]:
    course = job.outline_traders()
    trainer.foresee(*course)
    ensembles, forecasts = job.fit_forecasters(trainer)
    return ensembles, forecasts, job.fit_traders(course, ensembles, forecasts, trainer)


def _forecast(job: Job, trainer: Trainer, folder: Path, notes: list[str]) -> None:
    ensembles, forecasts = job.fit_forecasters(trainer)
    tables = [
        forecast_table(job.config.forecaster, job.series, job.observed, forecast, fold.test, index)
        for index, (forecast, fold) in enumerate(zip(forecasts, job.folds, strict=True))
    ]
    summary = {**job.summary(ensembles, forecasts), "assumptions": notes}
    write_results(folder, summary, forecasts=pd.concat(tables, ignore_index=True))


def _introduce(job: Job, notes: list[str], progress: Progress) -> None:
    series, device = job.series, job.devices[0]
    what = "bars" if series.kind == "bars" else "book rows"
    progress.say(
        f"{len(series):,} {what} ({series.source.format}), {len(job.folds)} fold(s), preset {job.config.preset}."
    )
    for note in (*series.source.notes, *notes):
        progress.say(f"  {note}")
    how = "the fused kernel" if job.recurrence == "fused" else "the scan"
    progress.say(
        f"Training on the {'CPU' if device.platform == 'cpu' else device.device_kind}; the recurrence runs as {how}."
    )


def _require_room(job: Job) -> None:
    """Features and the tape on the host and again for training, each fold's forecasts, and the ledgers and tables."""
    config, series = job.config, job.series
    levels = 1 if series.book is None else series.book.bid_price.shape[1]
    horizons, members = len(config.forecaster.horizons), len(job.trained) * config.trader.seeds
    per_row = 8 * (len(job.features.names) + 4 * levels + 20) + 52 * horizons * len(job.trained)
    per_row += 300 + 40 * config.trader.seeds
    needed = 2**29 + len(series) * per_row + members * (80 * config.trader.replay + 800 * config.trader.width**2)
    advice = "Use fewer rows (--resample), --folds or --seeds, or a machine with more memory."
    require_memory(needed, f"Training on {len(series):,} rows", advice)
