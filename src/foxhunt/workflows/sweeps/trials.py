"""Trials: checked before any of them trains, and each carried out as an ordinary command."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from foxhunt.config import Config
from foxhunt.config.scope import Scope, Work
from foxhunt.core.errors import ConfigError, DataError, FoxhuntError
from foxhunt.data.describe import fingerprint
from foxhunt.data.load import load
from foxhunt.data.panel import Data
from foxhunt.data.views import head, period
from foxhunt.evidence.study.folder import Study, trial_key
from foxhunt.store.folder import SWEEP_TRIALS
from foxhunt.store.identity import trial_settings
from foxhunt.training.splits import Fold
from foxhunt.workflows.history import FinishedRun
from foxhunt.workflows.job import plan
from foxhunt.workflows.judging.estimator import fit_estimator, require_estimator
from foxhunt.workflows.judging.execute import Judged, Submission, execute_judge
from foxhunt.workflows.judging.positions import detach, of_positions
from foxhunt.workflows.lifecycle import Request
from foxhunt.workflows.run import execute_run
from foxhunt.workflows.sweeps.folder import recorded_trials
from foxhunt.workflows.sweeps.plan import Candidate, Dotted, describe, model_name
from foxhunt.workflows.training import NetworkTraining
from foxhunt.workflows.update import execute_update

Command = Callable[[Data, Config, Request], object]
"""What a trial does with its data: `run`, `judge` or `update`."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Task(Candidate):
    """A trial with its data. `prepare` gives it its `key`, its `folder` and the settings of its `identity`."""

    series: Data
    rows: int
    """Of `series`, those before the holdout."""
    first_fold: Fold
    command: Command
    identity: dict[str, Any] = field(default_factory=dict)
    """What names it in the study, beside its data."""
    key: str = ""
    folder: Path = Path()

    @property
    def work(self) -> Work:
        return "positions" if self.positions is not None else "run" if self.model is None else "estimator"

    @property
    def finished(self) -> bool:
        return (self.folder / "summary.json").exists()

    @property
    def validated_until(self) -> int:
        """A time by which the first validation part has ended, whichever end of its bar a stamp marks."""
        return int(self.series.time[self.first_fold.validation.stop])

    @property
    def tested_from(self) -> int:
        return int(self.series.time[self.first_fold.test.start - 1])


def check(candidates: Sequence[Candidate], *, here: bool) -> list[Task]:
    """Read all the data and try each trial's settings on it. Unless trials run `here`, this machine needs no GPU."""
    read: dict[tuple, Data] = {}
    models: dict[str, object] = {}

    def task(candidate: Candidate) -> Task:
        config, identity, fit = candidate.config, {}, None
        if candidate.update is not None:
            return _update(candidate, Path(candidate.update).resolve())
        if candidate.positions is not None:
            series, _, fit = of_positions(candidate.source, {}, config, candidate.positions, candidate.reading)
            # The same numbers are another strategy if they count something else.
            identity["strategy"] = fingerprint(series) + (candidate.reading.positions_size or "")
        else:
            reading = (candidate.instrument, config.data, config.split.start, config.split.end)
            if reading not in read:
                read[reading] = period(load(candidate.source, config.data), *reading[2:])
            series = read[reading]
        if (model := candidate.model) is not None:
            require_estimator(model)
            if models.setdefault(name := model_name(model), model) is not model:
                raise ConfigError(f"Two models print as {name:.80}, so their trials cannot be told apart.")
            fit, identity["strategy"] = partial(fit_estimator, config=_on_cpu(config), model=model), name
        command = partial(_judge, fit, identity) if fit else partial(execute_run, "run")
        rows = round(len(series.time) * (1 - (config.holdout or 0)))
        fold = _first_fold(candidate, series, rows, here)
        return Task(**vars(candidate), series=series, rows=rows, first_fold=fold, command=command, identity=identity)

    tasks = []
    for candidate in candidates:
        with _naming(candidate):
            tasks.append(task(candidate))
    return tasks


def _judge(fit: Callable[[Data], Judged], identity: Dotted, series: Data, config: Config, request: Request) -> None:
    execute_judge(Submission(series, detach(series), fit), config, request.folder, 0, overwrite=True, identity=identity)


def _update(candidate: Candidate, run: Path) -> Task:
    """An update keeps its run's settings, and stays the same trial."""
    history = FinishedRun(run, candidate.config.device)
    series = history.extended_by(history.read(candidate.source, candidate.config.split.end, {}))
    return Task(
        **vars(replace(candidate, config=history.config)),
        series=series,
        rows=len(series.time),
        first_fold=history.folds[0],
        command=lambda series, config, request: execute_update(FinishedRun(run, config.device), series, request),
        key=history.summary["trial"],
    )


def prepare(checked: Sequence[Task], folder: Path, study: Study) -> list[Task]:
    """The distinct trials. Every holdout is set before any is read, so that no trial's rows depend on the order."""
    fresh = [task for task in checked if not task.update]
    data = {id(task.series): detach(task.series) for task in fresh}
    for series in data.values():
        study.holdout(series, fresh[0].config.holdout)
    rows, hashes = {}, {}
    for name, series in data.items():
        holdout = study.holdout(series)
        rows[name] = len(series.time) if holdout is None else holdout.first_row
        hashes[name] = fingerprint(head(series, rows[name]))

    tasks: dict[str, Task] = {}
    begun = {row["key"] for row in recorded_trials(folder)}
    for task in checked:
        series, name = task.series, id(task.series)
        if rows.get(name, task.rows) != task.rows:
            with _naming(task):
                task = replace(task, rows=rows[name], first_fold=_first_fold(task, series, rows[name], False))
        if task.update:
            mark = trial_key(fingerprint(series), {"trial": task.key})
        else:
            scope = Scope.of(task.config, task.work, series)
            named = trial_settings(scope, hashes[name], lambda key: key in begun or study.knows(key), **task.identity)
            task = replace(task, identity=named, key=(mark := trial_key(hashes[name], named)))
        stem = re.sub(r"[^A-Za-z0-9]+", "-", task.instrument)[:40].strip("-") or "trial"
        config = task.config.model_copy(update={"study": str(study.folder)})
        task = replace(task, config=config, folder=folder / SWEEP_TRIALS / f"{stem}-{mark[:10]}")
        if (first := tasks.setdefault(task.key, task).instrument) != task.instrument:
            raise ConfigError(
                f"The instruments {first!r} and {task.instrument!r} have the same data and settings. Remove one."
            )
    return list(tasks.values())


def enrol(tasks: Sequence[Task], study: Study) -> None:
    """Count every trial from now on, so that even the first to finish is judged as one of them all."""
    for task in tasks:
        if study.knows(task.key):
            continue
        if task.update:
            study.extend(task.key, task.series, task.folder.name)
        else:
            study.begin(detach(head(task.series, task.rows)), task.identity, task.folder.name)
    study.join([task.key for task in tasks])


def attempt(command: Command, series: Data, config: Config, folder: Path) -> str | None:
    """Run a trial or go on with it. If it fails, say why: no fault of one trial may cost the others."""
    try:
        command(series, config, Request(folder, resume=True))
    except Exception as error:
        return str(error) if isinstance(error, FoxhuntError) else f"{type(error).__name__}: {error}"
    return None


def _first_fold(candidate: Candidate, series: Data, rows: int, here: bool) -> Fold:
    if candidate.positions is not None:
        return Fold(range(0), range(0), range(1, rows))
    config = candidate.config if here else _on_cpu(candidate.config)
    job = plan(head(series, rows), config, trades=candidate.model is None)
    return (job if candidate.model is not None else NetworkTraining(job, with_traders=True).job).folds[0]


def _on_cpu(config: Config) -> Config:
    forecaster = config.forecaster.model_copy(update={"kernel": "scan"})
    return config.model_copy(update={"device": "cpu", "forecaster": forecaster})


@contextmanager
def _naming(candidate: Candidate) -> Iterator[None]:
    try:
        yield
    except (ConfigError, DataError) as error:
        raise type(error)(f"For {describe(candidate.instrument, candidate.varied)}: {error}") from None
