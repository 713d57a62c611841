"""`judge`: a strategy that foxhunt's trader has no part in, through the same test, study and verdict."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from foxhunt.config import Config
from foxhunt.config.scope import Scope, Work, idle_notes
from foxhunt.core.threads import in_the_background
from foxhunt.data.describe import fingerprint
from foxhunt.data.health.summary import health
from foxhunt.data.panel import Data
from foxhunt.data.views import head
from foxhunt.evidence.leaks import Leak
from foxhunt.evidence.study.trial import Trial
from foxhunt.evidence.warnings import with_warnings
from foxhunt.store.identity import trial_settings
from foxhunt.strategy.strategy import Strategy
from foxhunt.workflows.fitting import Fitted
from foxhunt.workflows.job import Job
from foxhunt.workflows.lifecycle import HELD_OUT, Request, Results, conclude, execute, single_threaded_algebra, study_of
from foxhunt.workflows.results import Run
from foxhunt.workflows.testing import FoldTest, Tester


class Judged(NamedTuple):
    """What is judged, and what must be said of it."""

    job: Job
    fitted: list[Fitted]
    latest: Strategy
    work: Work
    identity: dict[str, Any]
    """With the data and the settings, it names the trial."""
    described: dict[str, Any] = {}  # noqa: RUF012
    """More for the summary's `strategy`."""
    notes: Sequence[str] = ()
    leaks: Sequence[Leak] = ()
    warnings: Callable[[list[FoldTest]], Iterable[tuple[str, str]]] = lambda tested: ()


class Submission(NamedTuple):
    data: Data
    market: Data
    """`data` as the study knows it, without any positions."""
    fit: Callable[[Data], Judged]
    """It is given `data` up to the study's holdout."""


def execute_judge(
    asked: Submission,
    config: Config,
    folder: Path,
    trials: int,
    overwrite: bool,
    identity: dict[str, Any] | None = None,
) -> Run:
    """`trials` were made elsewhere, and count beside the study's. A sweep gives the strategy its own `identity`."""
    data, study, notes = asked.data, study_of(config, folder), []
    # A job that fails must leave nothing behind, so the holdout is kept and the folder claimed once there is a result.
    holdout = study.holdout(asked.market, config.holdout, keep=False)
    if holdout is not None and holdout.first_row < len(data.time):
        data = head(data, max(holdout.first_row, 1))
        notes.append(f"The last {len(asked.market) - len(data):,} rows, from {holdout.time} on, {HELD_OUT}")
    with single_threaded_algebra():
        candidate = asked.fit(data)
        job, scope = candidate.job, Scope.of(config, candidate.work, data)
        in_the_background(health, job.data)  # The verdict finds the results cached.
        tested = list(map(Tester(config, job.market, candidate.latest).test, candidate.fitted, job.folds))
        settings = trial_settings(scope, fingerprint(job.data), study.knows, **identity or candidate.identity)
        key = study.begin(job.data, settings, folder.name)
        rivals = [*study.rivals(key), *[Trial()] * trials]
        results = conclude("judge", config, job.market, tested, candidate.latest, rivals, candidate.leaks)

    results.summary = with_warnings(results.summary, candidate.warnings(tested))
    results.summary["strategy"] |= {**candidate.described, "trials_elsewhere": trials}
    results.summary |= {"assumptions": [*notes, *idle_notes(scope), *job.assumptions, *candidate.notes], "trial": key}

    def record() -> Results:
        study.holdout(asked.market, config.holdout)
        study.record(key, results.trial)
        return results

    identity = {"command": "judge", "data": fingerprint(job.data), **settings}
    return execute(Request(folder, overwrite=overwrite), config, identity, record)


def known_by(*arrays: np.ndarray, size: str | None = None) -> dict[str, Any]:
    """The identity of a strategy that is nothing but its numbers."""
    return {"strategy": hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest(), "size": size}
