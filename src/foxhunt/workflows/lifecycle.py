"""What `run`, `judge`, `update` and `predict` all do with their tests: weigh the evidence, and write a run folder."""

import platform
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from foxhunt._version import __version__
from foxhunt.config import Config
from foxhunt.core import progress
from foxhunt.core.devices import find_devices, host
from foxhunt.core.files import write_bytes, write_json, write_table
from foxhunt.core.memory import release_memory
from foxhunt.core.text import counted
from foxhunt.core.threads import parallel_map
from foxhunt.data.describe import describe, fingerprint
from foxhunt.data.panel import Data
from foxhunt.data.views import head
from foxhunt.evidence.assess import FoldResult, assess
from foxhunt.evidence.diagnosis import diagnose
from foxhunt.evidence.leaks import Leak, position_leaks
from foxhunt.evidence.study.folder import Study
from foxhunt.evidence.study.trial import Trial
from foxhunt.evidence.summary import Summary
from foxhunt.evidence.warnings import with_warnings
from foxhunt.forecaster.ensemble import recurrence_used
from foxhunt.report import write_report
from foxhunt.store.folder import claim, remove
from foxhunt.store.formats import FORMAT
from foxhunt.store.journal import Journal
from foxhunt.store.models import save_model
from foxhunt.strategy.blend import MODEL
from foxhunt.strategy.forecasts import Networks, Recorded
from foxhunt.strategy.market import Market
from foxhunt.strategy.stages import Forecaster
from foxhunt.strategy.strategy import Strategy
from foxhunt.training.trainer import Trainer
from foxhunt.workflows.job import Job
from foxhunt.workflows.results import Run
from foxhunt.workflows.testing import FoldTest

HELD_OUT = "are held out."
_NOT_OUT_OF_SAMPLE = (
    "These positions were made elsewhere, so foxhunt cannot tell whether they were fitted or chosen on these rows. If "
    "they were, the result flatters them. Say how many other strategies you tried with --trials."
)

Addendum = Callable[[list[FoldResult]], Summary]
"""More for the summary, made from the folds' results."""


@dataclass(frozen=True)
class Request:
    """Where a job's results go, and how."""

    folder: Path
    resume: bool = False
    overwrite: bool = False
    addendum: Addendum | None = None


@dataclass
class Results:
    """What a run folder holds."""

    summary: Summary
    tables: dict[str, pd.DataFrame]
    saved: Strategy | None = None
    trial: Trial = field(default_factory=Trial)
    """What the study is to keep of them."""


def execute(request: Request, config: Config, identity: Mapping[str, Any], work: Callable[[], Results]) -> Run:
    """Write the folder with the results of `work`, unless it holds this job already finished."""
    folder = request.folder
    with claim(folder, identity, resume=request.resume, overwrite=request.overwrite):
        if (folder / "summary.json").exists():
            progress.say(
                f"The {'update' if identity['command'] == 'update' else 'run'} in {folder} is already finished."
            )
        else:
            write_bytes(folder / "config.toml", config.to_toml().encode())
            with single_threaded_algebra():
                results = work()
            release_memory()
            if results.saved:
                save_model(folder / "model", results.saved)
            with progress.task("Writing the tables"):
                parallel_map(
                    write_table, [folder / f"{name}.parquet" for name in results.tables], results.tables.values()
                )
            # The summary goes last, since it is what marks a folder as finished.
            write_json(folder / "summary.json", results.summary)
        write_report(folder)
        remove(folder / "checkpoint")
    return Run(folder)


def single_threaded_algebra() -> threadpool_limits:
    """The host's linear algebra is small: more threads only spin, and make its bits depend on their number."""
    return threadpool_limits(1, "blas")


@contextmanager
def resumable_trainer(job: Job, folder: Path) -> Iterator[Trainer]:
    journal = Journal(folder, len(job.to_fit), job.config.checkpoint_seconds)
    with journal.saving_on_signals():
        yield Trainer(find_devices(job.config.device), journal)


def conclude(
    command: str,
    config: Config,
    market: Market,
    tested: Sequence[FoldTest],
    latest: Strategy,
    rivals: Sequence[Trial],
    leaks: Sequence[Leak] = (),
) -> Results:
    """The verdict on the folds' tests, each of whose `rivals` raises the bar. `latest` is saved if it can be."""
    rules, results = latest.rules, [part.result for part in tested]
    leaks = [*leaks, *_column_leaks(market, tested[-1].strategy, results[0].ledger.rows.start)]
    evidence = assess(config.evidence, results, rivals, config.seed, latest.forecaster.horizons, leaks)
    summary = evidence.summary | {
        "capital": rules.limits.capital,
        "multiplier": None if rules.sizing else rules.instrument.multiplier,
        "settled_hash": settled_hash(market.pool.data, config),
        **provenance(command, market, latest.forecaster),
    }
    if latest.features.names:
        summary["features"] = list(latest.features.names)
    if isinstance(latest.forecaster, Networks):
        summary["trusted"] = [_trusted(part.strategy.forecaster) for part in tested]
    if blends := [blend for part in tested if (blend := getattr(part.strategy.policy, "blend", None))]:
        summary["signal_weights"] = dict(zip((MODEL, *latest.features.signals), blends[-1].weights, strict=True))
    if aside := _standing_aside([part.strategy for part in tested], latest):
        summary = with_warnings(summary, [("aside", aside)], first=True)
    if latest.recipe.kind != "run":
        summary = diagnose(config.evidence, _of_a_judged(summary, latest))

    tables = {"curves": evidence.curves}
    for name in ("fills", "decisions") if len(tested[-1].decisions) else ("fills",):
        tables[name] = pd.concat([getattr(part, name) for part in tested], ignore_index=True)
    return Results(summary, tables, None if isinstance(latest.forecaster, Recorded) else latest, evidence.trial)


def provenance(command: str, market: Market, forecaster: Forecaster) -> Summary:
    """The part of summary.json that says what was run on what. Only networks run anywhere but on the CPU."""
    data, networks = describe(market.pool.data), forecaster if isinstance(forecaster, Networks) else None
    device = market.device if networks else host()
    libraries = {name: version(name) for name in ("jax", "jaxlib", "equinox", "optax", "numpy", "pandas")}
    return {
        "format_version": FORMAT,
        "command": command,
        "data": data,
        "data_hash": data["fingerprint"],
        "device": "cpu" if device.platform == "cpu" else f"gpu ({device.device_kind})",
        "recurrence": recurrence_used(networks.settings, device) if networks else "",
        "versions": {"foxhunt": __version__, "python": platform.python_version(), **libraries},
    }


def study_of(config: Config, folder: Path) -> Study:
    return Study(config.study or folder.resolve().parent / ".foxhunt-study")


def settled_hash(data: Data, config: Config) -> str | None:
    """Where rows were joined into bars, the hash of all but the last bar, which later rows may yet change."""
    return fingerprint(head(data, len(data.time) - 1)) if config.data.resample else None


def _column_leaks(market: Market, strategy: Strategy, first: int) -> Iterator[Leak]:
    """Of a stored strategy's column of positions, from the moment `first` on."""
    for name in strategy.position_columns:
        positions = np.where(market.pool.moment >= first, market.column(name), np.nan)
        yield from position_leaks(market.pool, name, positions, positions)


def _of_a_judged(summary: Summary, strategy: Strategy) -> Summary:
    summary = summary | {"strategy": strategy.recipe._asdict()}
    if strategy.recipe.kind != "positions":
        return summary
    summary["strategy"]["size"] = "units" if strategy.sets_units else "exposure"
    # Given units follow no volatility target.
    return with_warnings(summary, [("not_out_of_sample", _NOT_OUT_OF_SAMPLE)], drop="volatility" * strategy.sets_units)


def _trusted(forecaster: Forecaster) -> bool | None:
    if not isinstance(forecaster, Networks):
        return None
    return bool(forecaster.ensemble.trust[:, 1:].any() or (forecaster.ranker and forecaster.ranker.trust.any()))


def _standing_aside(tested: Sequence[Strategy], saved: Strategy) -> str | None:
    count = sum(strategy.stands_aside for strategy in tested)
    if not count and not saved.stands_aside:
        return None
    where = [f"in {count} of {counted(len(tested), 'fold')}"] * bool(count)
    where += ["in the saved model, which will hold no position"] * saved.stands_aside
    return (
        f"The trader stands aside {' and '.join(where)}, because it lost money both on its latest training rows and "
        "on validation. Set trader.stand_aside to false to see it trade."
    )
