"""A sweep from start to end."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from foxhunt.core.errors import TrainingError
from foxhunt.core.files import write_json
from foxhunt.core.progress import say
from foxhunt.core.text import counted
from foxhunt.evidence.study.folder import Study
from foxhunt.evidence.study.nearby import nearby_study
from foxhunt.report.comparison import write_comparison
from foxhunt.store.folder import SWEEP_RECORD, SWEEP_TRIALS, locked
from foxhunt.workflows.judging.positions import detach
from foxhunt.workflows.lifecycle import study_of
from foxhunt.workflows.sweeps.cluster import Cluster
from foxhunt.workflows.sweeps.folder import Sweep, begin, require_free
from foxhunt.workflows.sweeps.judgement import conclude
from foxhunt.workflows.sweeps.plan import Candidate, describe
from foxhunt.workflows.sweeps.trials import attempt, check, enrol, prepare


def run_sweep(
    candidates: Sequence[Candidate], folder: Path, cluster: Cluster | None, *, named: bool, resume: bool
) -> Sweep:
    config = candidates[0].config
    checked = check(candidates, here=cluster is None)
    markets = {id(entry.series): detach(entry.series) for entry in checked}
    nearby = None if named or config.study else nearby_study(list(markets.values()))
    # Workers have working directories of their own.
    study = Study(nearby or study_of(config, folder).folder.resolve())
    with cluster.connected(config.device) if cluster else nullcontext(), locked(folder):
        require_free(folder, resume=resume)
        tasks = prepare(checked, folder.resolve(), study)
        begin(folder, {task.key: task.folder.name for task in tasks})
        enrol(tasks, study)
        left = [task for task in tasks if not task.finished]
        say(f"{counted(len(tasks), 'trial')}, {len(left):,} to run {'on the cluster' if cluster else 'here'}.")

        errors = {}
        # Here they run one after another in this process, where trials of the same sizes share their compilations.
        here = ((task, attempt(task.command, task.series, task.config, task.folder)) for task in left)
        outcomes = cluster.run(left) if cluster else here
        for number, (task, error) in enumerate(outcomes, len(tasks) - len(left) + 1):
            outcome = f"failed: {error}" if error else "is finished."
            say(f"Trial {number:,} of {len(tasks):,}, {describe(task.instrument, task.varied)}, {outcome}")
            if error:
                errors[task.key] = error

        summary = conclude(tasks, errors, study)
        write_json(folder / SWEEP_RECORD, summary)
        if summary["verdict"] is None:
            raise TrainingError(
                f"Every trial failed; {folder / SWEEP_RECORD} says why. The first: {errors[tasks[0].key]}"
            )
        write_comparison(folder / "report.html", summary, folder / SWEEP_TRIALS)
    return Sweep(folder)
