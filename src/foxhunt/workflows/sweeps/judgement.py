"""Once no trial is left to run: choose, judge every trial among all the others, and write that into its own folder."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import cast

import numpy as np
import pandas as pd

from foxhunt.core.files import write_json
from foxhunt.core.text import counted
from foxhunt.evidence.study.folder import Study
from foxhunt.evidence.study.recount import recount
from foxhunt.evidence.study.trial import Trial
from foxhunt.evidence.summary import Summary, SweepSummary, SweepTrial
from foxhunt.evidence.warnings import with_warnings
from foxhunt.report import write_report
from foxhunt.report.folder import read_table
from foxhunt.store.folder import remove
from foxhunt.store.formats import FORMAT
from foxhunt.workflows.results import Run
from foxhunt.workflows.sweeps.trials import Task

_BEST_FIRST = ("edge", "inconclusive", "no edge")
_FIGURES = ("verdict", "net_return", "sharpe", "sharpe_period", "trades", "deflated_sharpe", "overfitting_probability")
_COSTS = ("fee", "slippage", "carry", "latency", "spread_unit", "funding", "impact", "borrow", "financing")


def conclude(tasks: Sequence[Task], errors: Mapping[str, str], study: Study) -> SweepSummary:
    """What `sweep.json` holds. It depends on the trials' folders and the study, not on the order of the work."""
    finished = [task for task in tasks if task.finished]
    summaries = {task.key: Run(task.folder).summary for task in finished}
    groups = list(contests(tasks))
    contest_of = {task.key: number for number, group in enumerate(groups) for task in group}
    chosen = {task.key for group in groups if (task := choose(group, summaries))}

    # Results come from the folders, since the study may be a new one that lacks them.
    returns, own = {}, {}
    for task in finished:
        curves, summary = read_table(task.folder / "curves.parquet", ["row", "trader"]), summaries[task.key]
        returns[task.key], edges = np.diff(curves.trader), task.series.time[curves.row.to_numpy()]
        own[task.key] = Trial.of(summary["verdict"], summary["net_return"], edges, returns[task.key])
    known = {trial.key: trial for trial in study.counted([task.key for task in tasks])} | own
    # Trials that an earlier verdict counted stay counted, even if the study has lost them.
    forgotten = [Trial()] * (max((summary["trials"] for summary in summaries.values()), default=0) - len(known))
    count, costs = len(known) + len(forgotten), list(_varied_costs(tasks))

    for task in finished:
        rivals = [trial for key, trial in known.items() if key != task.key]
        trials = [own[task.key], *rivals, *forgotten]
        group = groups[contest_of[task.key]]
        peers = [own[key] for key in sorted(other.key for other in group) if key in own and key != task.key]
        summary = recount(task.config.evidence, summaries[task.key], returns[task.key], trials, peers)
        notes = [_standing(task, summary, task.key in chosen, len(group), count), *costs]
        summary = with_warnings(summary, [("sweep", text) for text in notes], drop="sweep")
        _rewrite(task, summary, changed=summary != summaries[task.key])
        study.record(task.key, replace(own[task.key], verdict=summary["verdict"]))
        summaries[task.key] = summary

    verdicts = {summaries[key]["verdict"] for key in chosen}
    rows = [
        _row(task, contest_of[task.key], task.key in chosen, summaries.get(task.key), errors.get(task.key))
        for task in tasks
    ]
    return {
        "format_version": FORMAT,
        "verdict": next((word for word in _BEST_FIRST if word in verdicts), None),
        "counted": count,
        "warnings": [*_failures(len(tasks) - len(finished)), *costs, *_moved_tests(groups)],
        "trials": rows,
    }


def contests(tasks: Sequence[Task]) -> Iterator[list[Task]]:
    """Groups of one instrument's trials, in each of which every first validation part ends before any test begins.

    An instrument has one, unless the search moves the start of its test period. Results have no say in them.
    """
    for instrument in dict.fromkeys(task.instrument for task in tasks):
        left = [task for task in tasks if task.instrument == instrument]
        while left:
            start = min(task.tested_from for task in left)
            yield [task for task in left if task.validated_until <= start]
            left = [task for task in left if task.validated_until > start]


def validated(summary: Summary) -> float | None:
    """The first fold's t-statistic alone: a later fold validates on rows that an earlier one tests on."""
    folds = summary.get("validation") or summary.get("strategy", {}).get("validation")
    return float(folds[0]["t_statistic"]) if folds else None


def _score(summary: Summary) -> float:
    """Positions come with no validation. The best result is taken, which the count of trials allows for."""
    return (summary["t_statistic"] or 0.0) if (t := validated(summary)) is None else t


def choose(contest: Sequence[Task], summaries: Mapping[str, Summary]) -> Task | None:
    """The finished trial that validated best, and of equals the first in the plan."""
    finished = [task for task in contest if task.key in summaries]
    return max(finished, key=lambda task: _score(summaries[task.key]), default=None)


def _rewrite(task: Task, summary: Summary, *, changed: bool) -> None:
    """The old report is removed first, so that a crash cannot leave one that disagrees with the summary."""
    if changed:
        remove(task.folder / "report.html")
        write_json(task.folder / "summary.json", summary)
    if not (task.folder / "report.html").exists():
        write_report(task.folder)
    remove(task.folder / "checkpoint")


def _row(task: Task, contest: int, chosen: bool, summary: Summary | None, error: str | None) -> SweepTrial:
    first = summary["folds"][0]["test"][0] if summary else task.first_fold.test.start
    return {
        "name": task.folder.name,
        "key": task.key,
        "instrument": task.instrument,
        "varied": task.varied,
        "contest": contest,
        "test_start": pd.Timestamp(int(task.series.time[first]), tz=task.series.zone and "UTC").isoformat(),
        "chosen": chosen,
        "validation": summary and validated(summary),
        **cast(SweepTrial, {name: summary and summary.get(name) for name in _FIGURES}),
        "error": None if summary else error,
    }


def _standing(task: Task, summary: Summary, chosen: bool, among: int, count: int) -> str:
    counts = f"Its verdict counts {counted(count, 'trial')}."
    if task.update:
        return f"A sweep updated this run together with others. {counts}"
    if validated(summary) is None:
        best = "the best" if chosen else "not the best"
        return f"These positions were {best} of the {among:,} that a sweep judged on their instrument. {counts}"
    if chosen:
        return f"A sweep chose this trial on validation, out of {among:,} on its instrument. {counts}"
    return f"A sweep made this trial and did not choose it. To pick it for its test result is hindsight. {counts}"


def _failures(count: int) -> Iterator[str]:
    if count:
        yield f"{counted(count, 'trial')} failed. A failed trial is counted, but cannot be chosen."


def _varied_costs(tasks: Sequence[Task]) -> Iterator[str]:
    names = [
        name
        for name, value in tasks[0].varied.items()
        if any(word in name for word in _COSTS) and any(task.varied[name] != value for task in tasks)
    ]
    if names:
        yield (
            f"The search varies {', '.join(names)}, and validation favours low costs. "
            "A trial's result holds only if its costs are the ones that you pay."
        )


def _moved_tests(groups: Sequence[Sequence[Task]]) -> Iterator[str]:
    instruments = [group[0].instrument for group in groups]
    if split := [name for name in dict.fromkeys(instruments) if instruments.count(name) > 1]:
        yield (
            f"The search moves the test period of {', '.join(split)}, so some trials validate on rows that others "
            "test on. They are not compared: each test period has its own choice."
        )
