"""`run` and `forecast`: train the networks, and for a run the traders too, and test them."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import pandas as pd

from foxhunt.config import Config
from foxhunt.config.scope import Scope, idle_notes
from foxhunt.core import progress
from foxhunt.core.files import parquet_writer
from foxhunt.core.memory import release_memory
from foxhunt.core.text import counted
from foxhunt.core.threads import workers
from foxhunt.data.describe import fingerprint
from foxhunt.data.panel import Data
from foxhunt.data.views import head
from foxhunt.evidence.study.folder import Study
from foxhunt.store.identity import trial_settings
from foxhunt.strategy.strategy import Recipe
from foxhunt.training.trainer import Trainer
from foxhunt.workflows.fitting import fit_networks
from foxhunt.workflows.job import plan
from foxhunt.workflows.lifecycle import (
    HELD_OUT,
    Request,
    Results,
    conclude,
    execute,
    provenance,
    resumable_trainer,
    study_of,
)
from foxhunt.workflows.results import Run
from foxhunt.workflows.tables import forecast_table, in_time_order
from foxhunt.workflows.testing import FoldTest, Tester
from foxhunt.workflows.training import NetworkTraining


def execute_run(command: Literal["run", "forecast"], data: Data, config: Config, request: Request) -> Run:
    """Train, judge and write the run folder, or go on with doing so."""
    folder, study, trades, notes = request.folder, study_of(config, request.folder), command == "run", []

    def training_on(moments: int) -> NetworkTraining:
        return NetworkTraining(plan(head(data, moments), config, trades=trades, networks=True), trades)

    # The rows must suffice before the study is asked to remember a holdout.
    training = training_on(round(len(data.time) * (1 - (config.holdout or 0))))
    holdout = study.holdout(data, config.holdout)
    if holdout is not None and holdout.first_row < len(data.time):
        training = training_on(holdout.first_row)
        notes.append(f"The last {len(data) - len(training.job.data):,} rows, from {holdout.time} on, {HELD_OUT}")
    job, scope = training.job, Scope.of(config, command, data)
    notes += [*idle_notes(scope), *(job.assumptions if trades else ())]
    settings = trial_settings(
        scope, data_hash := fingerprint(job.data), study.knows, folder if request.resume else None
    )

    def work() -> Results:
        _introduce(training, notes)
        with resumable_trainer(job, folder) as trainer:
            if trades:
                results = _run(training, trainer, study, study.begin(job.data, settings, folder.name), request)
            else:
                results = _forecast(training, trainer)
        results.summary["assumptions"] = notes
        return results

    return execute(request, config, {"command": command, "data": data_hash, "rows": len(job.data), **settings}, work)


def _run(training: NetworkTraining, trainer: Trainer, study: Study, key: str, request: Request) -> Results:
    job, fitted = training.job, fit_networks(training, trainer, Recipe())
    latest, tester = fitted[-1].strategy, Tester(job.config, job.market, fitted[0].strategy)
    del fitted[len(job.folds) :]
    validation, forecasters = [own.validation for own in fitted], [own.strategy.forecaster for own in fitted]
    with workers(job.market.threads) as pool:
        forecasters += [latest.forecaster] * job.config.refit
        scores = pool.submit(training.scores, forecasters, [own.forecast for own in fitted])  # type: ignore[arg-type]
        folds = pool.map(tester.test, fitted, job.folds)
        del fitted  # Each fold's forecasts are freed once it is tested.
        tested, forecast = _save_decisions(request.folder, folds), scores.result()
    results = conclude("run", job.config, job.market, tested, latest, study.rivals(key))
    study.record(key, results.trial)
    results.summary |= {"trial": key, "precision": training.precision, "validation": validation, "forecast": forecast}
    results.summary |= request.addendum([part.result for part in tested]) if request.addendum else {}
    return results


def _save_decisions(folder: Path, folds: Iterable[FoldTest]) -> list[FoldTest]:
    """The folds without their decisions, which are their largest table and go to the disk as each fold ends."""
    kept = []
    with parquet_writer(folder / "decisions.parquet") as write:
        for fold in folds:
            write(fold.decisions)
            kept.append(fold._replace(decisions=pd.DataFrame()))
            del fold
            release_memory()
    return kept


def _forecast(training: NetworkTraining, trainer: Trainer) -> Results:
    job, (forecasters, forecasts, _) = training.job, training.run(trainer)
    tables = [
        forecast_table(job.market, forecasters[0].horizons, forecast, fold.test, number)
        for number, (forecast, fold) in enumerate(zip(forecasts, job.folds, strict=True))
    ]
    summary = provenance("forecast", job.market, forecasters[0]) | {"forecast": training.scores(forecasters, forecasts)}
    return Results(summary, {"forecasts": in_time_order(pd.concat(tables, ignore_index=True))})


def _introduce(training: NetworkTraining, notes: list[str]) -> None:
    job, data, device = training.job, training.job.data, training.devices[0]
    what, folds = "bars" if data.kind == "bars" else "book rows", counted(len(job.folds), "fold")
    what += f" of {count} instruments" if (count := len(job.market.pool.series)) > 1 else ""
    progress.say(f"{len(data):,} {what} ({data.source.format}), {folds}, preset {job.config.preset}.")
    for note in (*data.source.notes, *notes):
        progress.say(f"  {note}")
    how = "the fused kernel" if training.recurrence == "fused" else "the scan"
    progress.say(
        f"Training on the {'CPU' if device.platform == 'cpu' else device.device_kind}; the recurrence runs as {how}."
    )
