"""The verbs of the public API. Those that train import JAX only when called, so that reading data starts fast."""

import os
import warnings
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

import pandas as pd

from foxhunt.config import Config, ConfigSource, checked, configure, data_settings, merge, read_settings
from foxhunt.core.errors import ConfigError, DataWarning, StoreError, naming_arguments
from foxhunt.core.files import write_table
from foxhunt.core.notebook import folder_for
from foxhunt.core.progress import showing
from foxhunt.data import load as reading
from foxhunt.data.describe import describe
from foxhunt.data.panel import Data, Panel
from foxhunt.data.series import Series
from foxhunt.data.settings import DataSettings
from foxhunt.data.synthetic import ZooEdge
from foxhunt.data.views import RowOrTime, first_row, period, without_columns
from foxhunt.store.folder import require_free, stored_job
from foxhunt.workflows.inputs import require_no_input, require_run_kept, run_files
from foxhunt.workflows.judging.settings import split_settings
from foxhunt.workflows.results import Run

if TYPE_CHECKING:
    from foxhunt.evidence.assess import FoldResult
    from foxhunt.evidence.summary import Summary
    from foxhunt.workflows.lifecycle import Addendum

PathLike = str | os.PathLike[str]
Edge = Literal[
    "momentum",
    "reversion",
    "none",
    "sweeps",
    "imbalance",
    "queues",
    "informed",
    "ranking",
    "leader",
    "reversal",
    "heavy_volume",
    ZooEdge,
]

_DEMO_COSTS = {"fee_bps": 2.0, "slippage_bps": 0.0}
_MOST_TRIALS = 1_000_000
_TABLES = ("instruments", "fx", "join", "benchmark")
_CALLER = 4  # The `stacklevel` of whoever called a verb, past its decorators.


@naming_arguments()
@showing()
def load(data: Any, *, config: ConfigSource = None, **options: Any) -> Series | Panel:
    """Read and clean one instrument's bars, ticks or books, or a portfolio's bars, for any verb that takes `data`.

    `data` is a path, a folder, a glob, a pandas, Polars or Arrow table, or a list of these. `options` are the
    settings of reading, such as `symbol`, `timezone`, `resample` and `features`. With `portfolio`, `data` may also
    be a dict by symbol, and `instruments` and `fx` are paths or tables. `join` is an outside table or a list of
    them, as paths or in memory. The result's `to_frame()` is what was read, as a DataFrame.
    """
    tables, options = reading.split_tables(data, options)
    return reading.load(data, data_settings(config, options), **tables)


@naming_arguments()
@showing()
def inspect(data: Any, *, config: ConfigSource = None, **options: Any) -> dict[str, Any]:
    """What `load` reads, and each thing that it drops, repairs or assumes."""
    return describe(load(data, config=config, **options))


@naming_arguments()
def run(
    data: Any,
    out: PathLike | None = None,
    *,
    config: ConfigSource = None,
    resume: bool = False,
    overwrite: bool = False,
    progress: bool | None = None,
    **options: Any,
) -> Run:
    """Train a forecaster and a trader walk-forward, judge them out of sample after costs, and write the folder `out`.

    `config` is a TOML file or a dict laid out like one. `options` override it, and are named as the command's flags:
    `preset`, `seed`, `seeds`, `folds`, `fee_bps`, `slippage_bps`, `capital`, `device`, and so on. Any other setting
    goes in a dict named after its table, as in `risk={"daily_loss": 0.02}`.

    Without `out` the folder is a temporary one. `progress` shows by itself in a notebook or at a prompt.
    """
    return _train("run", data, config, options, out, resume, overwrite, progress)


@naming_arguments()
def forecast(
    data: Any,
    out: PathLike | None = None,
    *,
    config: ConfigSource = None,
    resume: bool = False,
    overwrite: bool = False,
    progress: bool | None = None,
    **options: Any,
) -> Run:
    """`run` for the forecaster alone: its out-of-sample forecasts and their scores, with no trading."""
    return _train("forecast", data, config, options, out, resume, overwrite, progress)


@naming_arguments()
def judge(
    data: Any,
    out: PathLike | None = None,
    *,
    positions: Any = None,
    model: Any = None,
    rule: str | None = None,
    trials: int = 0,
    config: ConfigSource = None,
    overwrite: bool = False,
    progress: bool | None = None,
    **options: Any,
) -> Run:
    """Put your own `positions` or `model`, or a simple `rule`, through the fills, costs, checks and verdict of `run`.

    `positions` names a column of the data that holds exposure in lots. Or it is a file, table or Series of exposures,
    units or weights, long or wide; lists of holdings; a list of trades; or a Run. A line is decided on seeing its row,
    and fills after it. Where a table could mean two things, the error names the option that settles it:
    `positions_are`, `positions_size`, `positions_columns`, `positions_timezone` or `positions_stamp`.

    `model` has `fit(X, y)` and `predict(X)`. A copy is fitted for each fold on what `make_features` gives, with the
    middle horizon's label, and its forecasts are traded in a band chosen on validation. It is not stored.

    `rule` names a baseline, such as "trend" or "ridge", which is tested on the folds of a run. A rule, and positions
    from a column, are saved as a strategy for `predict`, `Agent`, `monitor` and `update`.

    `trials` counts the other strategies that you tried elsewhere. `config` and `options` are those of `run`.
    """
    if sum(given is not None for given in (positions, model, rule)) != 1:
        raise ConfigError("Say what to judge, with either --positions, --rule or `model`.")
    if not isinstance(trials, Integral) or not 0 <= trials <= _MOST_TRIALS:
        raise ConfigError(f"--trials is {trials!r}, but must be a whole number from 0 to {_MOST_TRIALS:,}.")
    about_positions, options = split_settings(options, positions is not None)
    tables, options = reading.split_tables(data, options)
    settings, folder = configure(config, **options), folder_for(out, "judge")
    given = positions.folder / "decisions.parquet" if isinstance(positions, Run) else positions
    require_no_input(run_files(folder), data, given, tables, _tables_named(settings.data))
    if (folder / "model").exists() and not _is_judged(folder):
        raise StoreError(f"{folder} holds a trained model, which would be lost. Choose another --out.")
    if (folder / "summary.json").exists() and not overwrite:
        raise StoreError(f"{folder} already holds a run. Choose another --out, or add --overwrite.")
    require_free(folder, resume=False, overwrite=overwrite)
    from foxhunt.workflows.judging.estimator import fit_estimator, require_estimator
    from foxhunt.workflows.judging.execute import Submission, execute_judge
    from foxhunt.workflows.judging.positions import of_positions
    from foxhunt.workflows.judging.rule import fit_named_rule, require_rule

    with showing(progress):
        if positions is not None:
            asked = of_positions(data, tables, settings, positions, about_positions)
        else:
            require_estimator(model) if rule is None else require_rule(rule)
            fit = partial(fit_named_rule, name=rule) if rule else partial(fit_estimator, model=model)
            series = _read_period(data, settings, tables)
            asked = Submission(series, series, partial(fit, config=settings))
        return execute_judge(asked, _in_study(settings, out, asked.market), folder, int(trials), overwrite)


@naming_arguments()
@showing()
def make_features(data: Any, *, config: ConfigSource = None, **options: Any) -> pd.DataFrame:
    """The causal features that `run` reads, and for each of `horizons` a column such as `label_30`.

    The index is the time, and for a portfolio the symbol too. A label is the coming move in volatilities of its
    horizon, within +-5. It is NaN while the features warm up, across a roll, and at the data's end.
    """
    from foxhunt.workflows.dataset import dataset
    from foxhunt.workflows.job import plan

    tables, options = reading.split_tables(data, options)
    settings = configure(config, **options)
    return dataset(plan(_read_period(data, settings, tables), settings, trades=False))


@naming_arguments()
def demo(
    out: PathLike = "runs/demo",
    *,
    config: ConfigSource = None,
    resume: bool = False,
    overwrite: bool = False,
    progress: bool | None = None,
    **options: Any,
) -> Run:
    """`run` on a simulated market with planted momentum, beside the best strategy that cannot see ahead."""
    from foxhunt.data.synthetic.bars import BarMarket

    given = read_settings(config)
    if options.get("preset") is None:
        given.setdefault("preset", "quick")
    settings = merge({"market": _DEMO_COSTS}, given)
    market = BarMarket()
    series = market.series()

    def best_strategy(results: "list[FoldResult]") -> "Summary":
        backtests = [result.backtest.legs[0] for result in results]
        costs, first = backtests[0].rules.instrument, series.time.searchsorted(backtests[0].data.time[0])
        target = market.best_strategy(series, costs.taker_rate + costs.slippage_rate).target[first:]
        return {
            "best_strategy": {"net_return": float(sum(one.follow(target[one.rows]).net.sum() for one in backtests))}
        }

    return _train("run", series, settings, options, out, resume, overwrite, progress, best_strategy)


@naming_arguments()
def simulate(
    out: PathLike | None = None,
    *,
    edge: Edge = "momentum",
    book: bool = False,
    instruments: int | None = None,
    ragged: bool = False,
    best_for_bps: float | None = None,
    overwrite: bool = False,
    **market: Any,
) -> pd.DataFrame:
    """A simulated market with a planted `edge`, also written to `out` (CSV or Parquet) if that is given.

    The edges "sweeps" and "imbalance" are of order books, and so is "none" with `book`. So are "queues" and "informed",
    whose books have single orders that wait their turn. `market` takes `rows` and
    `seed`, and for bars `strength`, `persistence` and `volatility`. With `best_for_bps`, bars get a column
    `best_target`: the best strategy that cannot see ahead, at that one-way cost. The edges of the zoo, such as
    "hour", "breakout" and "sign_change", draw their parameters from `seed`; with `best_for_bps` they also get
    `expected_move`, the true expected return of an order at that row.

    With `instruments` it is a long table of that many instruments' daily closes, with `rows` days and the edge
    "momentum", "ranking", "leader", "reversal", "heavy_volume" or "none". `ragged` adds the untidiness of a real
    universe.
    """
    from foxhunt.data.synthetic.bars import BarMarket
    from foxhunt.data.synthetic.book import BookMarket
    from foxhunt.data.synthetic.panel import PanelMarket
    from foxhunt.data.synthetic.queues import QueueMarket
    from foxhunt.data.synthetic.zoo import ZooMarket

    _require_new(out, overwrite)
    kind: type = BookMarket if book or edge in ("sweeps", "imbalance") else BarMarket
    kind = QueueMarket if edge in ("queues", "informed") else kind
    if edge in get_args(ZooEdge):
        if book or instruments is not None or market.get("persistence") is not None:
            raise ConfigError(
                f"--edge {edge!r} makes one instrument's bars: leave out --book, --instruments, --persistence."
            )
        kind = ZooMarket
    if instruments is not None:
        if kind in (BookMarket, QueueMarket):
            raise ConfigError("--instruments makes bars, not books. Leave out --book, or choose an edge of bars.")
        kind, market = PanelMarket, market | {"instruments": instruments, "ragged": ragged}
    elif ragged or edge in ("ranking", "leader", "reversal", "heavy_volume"):
        raise ConfigError(f"{'--ragged' if ragged else f'--edge {edge!r}'} needs a portfolio. Add --instruments 50.")
    model: Any = checked(kind, {"edge": edge, **{name: value for name, value in market.items() if value is not None}})
    if best_for_bps is not None and (kind not in (BarMarket, ZooMarket) or not best_for_bps >= 0):
        raise ConfigError("--best-for-bps needs a market of bars of one instrument, and a cost of 0 or more.")
    series = model.panel() if kind is PanelMarket else model.series()
    table = series.to_frame()
    if kind is ZooMarket:
        table["time"] = table["time"].dt.tz_convert(series.zone)
    if best_for_bps is not None:
        best = model.best_strategy(series, best_for_bps * 1e-4)
        table = table.assign(best_target=best.target, **({"expected_move": best.drift} if kind is ZooMarket else {}))
    if out is not None:
        write_table(Path(out), table)
    return table


@naming_arguments()
@showing()
def predict(
    run: Run | PathLike,
    data: Any,
    out: PathLike | None = None,
    *,
    start: RowOrTime = None,
    holdout: bool = False,
    report: PathLike | None = None,
    max_units: float | None = None,
    device: Literal["auto", "cpu", "gpu"] = "auto",
    overwrite: bool = False,
    guard: Literal["flat", "warn", "off"] = "flat",
    **options: Any,
) -> pd.DataFrame:
    """The decisions of a run's saved model on `data`, starting flat, also written to `out` if that is given.

    Rows before `start`, a row number or a time, only warm the model up; `holdout` starts where the study's holdout
    does. `report` names a folder for the evidence and report of a run. `max_units`, `guard` and `options`, which
    are costs, limits and the settings of reading, are as for `Agent`. Data unlike the training data, or overlapping it
    or the holdout, raises a DataWarning.
    """
    from foxhunt.core.devices import find_devices
    from foxhunt.evidence.study.holdout import Look, look_at_holdout, look_from
    from foxhunt.store.launch import warn_if_aside
    from foxhunt.store.models import open_model
    from foxhunt.workflows.lifecycle import study_of
    from foxhunt.workflows.predict import Prediction

    if holdout and start is not None:
        raise ConfigError("--holdout and --start both say where to begin. Choose one.")
    tables, options = reading.split_tables(data, options)
    folder, (strategy, settings, _) = Path(run), open_model(run, max_units, **options)
    warn_if_aside(strategy)
    outputs = [*([] if out is None else [Path(out)]), *([] if report is None else run_files(Path(report)))]
    require_no_input(outputs, data, tables, _tables_named(settings))
    if out is not None:
        require_run_kept(Path(out), folder)
    _require_new(out, overwrite)
    if report is not None:
        require_free(Path(report), resume=False, overwrite=overwrite)
        if Path(report).resolve() == folder.resolve():
            raise ConfigError("--report names the run's own folder, whose model it would replace. Choose another.")
    series = reading.load(data, settings, known=strategy.known_terms, trained=strategy.origin.joins, **tables)
    if (folder / "model.json").exists() and (folder.resolve().parent / "config.toml").exists():
        folder = folder.resolve().parent
    config = configure(folder / "config.toml") if (folder / "config.toml").exists() else Config()

    study, look = study_of(config, folder), Look(first_row(series, start))
    market = without_columns(series, strategy.position_columns)
    if holdout:
        look = look_at_holdout(study, market, Run(folder).summary["trial"])
    else:
        try:
            trial = Run(folder).summary["trial"] if (folder / "summary.json").exists() else str(folder)
            look = look_from(study, market, trial, look.first_row)
        except StoreError as error:
            warnings.warn(f"Earlier trials on these rows are not counted. {error}", DataWarning, stacklevel=_CALLER)
        if look.note:
            warnings.warn(look.note, DataWarning, stacklevel=_CALLER)
    chosen = find_devices(configure(device=device).device)[0]
    prediction = Prediction(strategy, series, look.first_row, chosen, config, guard, options)
    for text in prediction.warnings:
        warnings.warn(text, DataWarning, stacklevel=_CALLER)
    if out is not None:
        write_table(Path(out), prediction.decisions)
    if report is not None:
        prediction.write_report(Path(report), look, overwrite)
    return prediction.decisions


@naming_arguments()
def update(
    run: Run | PathLike,
    data: Any,
    out: PathLike | None = None,
    *,
    end: str | None = None,
    device: Literal["auto", "cpu", "gpu"] | None = None,
    resume: bool = False,
    overwrite: bool = False,
    progress: bool | None = None,
    **options: Any,
) -> Run:
    """Extend a run's walk-forward over the rows that `data` adds to its own, up to `end`, and write the folder `out`.

    The run's saved model trades the new rows, and then a fresh one is trained on all rows. It stays the same trial,
    and a holdout that the new rows cover ends. `options` are the settings of reading, where they differ from the run's.
    """
    folder = folder_for(out, "update", resume)
    require_free(folder, resume=resume, overwrite=overwrite)
    require_no_input(run_files(folder), data, [options.get(name) for name in _TABLES])
    from foxhunt.workflows.history import FinishedRun
    from foxhunt.workflows.lifecycle import Request
    from foxhunt.workflows.update import execute_update

    with showing(progress):
        history = FinishedRun(Path(run), device)
        return execute_update(history, history.read(data, end, options), Request(folder, resume, overwrite))


@naming_arguments()
@showing()
def monitor(
    run: Run | PathLike,
    data: Any,
    *,
    fills: Any = None,
    report: PathLike | None = None,
    end: str | None = None,
    device: Literal["auto", "cpu", "gpu"] | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Hold what a run's model makes of the rows after its backtest, up to `end`, against what that backtest promised.

    The answer's `status` is "healthy", "decayed" or "too early", with `reasons`. It may be asked for every day.
    `fills` is a file or a DataFrame of real fills, `report` names an HTML file, and `options` are of reading.
    """
    from foxhunt.workflows.history import FinishedRun
    from foxhunt.workflows.monitor import execute_monitor

    require_no_input([] if report is None else [Path(report)], data, fills)
    history = FinishedRun(Path(run), device)
    return execute_monitor(history, history.read(data, end, options), fills, None if report is None else Path(report))


def _train(
    command: Literal["run", "forecast"],
    data: Any,
    source: ConfigSource,
    options: dict[str, Any],
    out: PathLike | None,
    resume: bool,
    overwrite: bool,
    progress: bool | None,
    addendum: "Addendum | None" = None,
) -> Run:
    tables, options = reading.split_tables(data, options)
    config = configure(source, **options)
    folder = folder_for(out, command, resume)
    require_free(folder, resume=resume, overwrite=overwrite)
    require_no_input(run_files(folder), data, tables, _tables_named(config.data))
    with showing(progress):
        series = _read_period(data, config, tables)
        from foxhunt.workflows.lifecycle import Request
        from foxhunt.workflows.run import execute_run

        return execute_run(
            command, series, _in_study(config, out, series), Request(folder, resume, overwrite, addendum)
        )


def _in_study(config: Config, out: PathLike | None, data: Data) -> Config:
    """A job in a temporary folder joins the study that knows its market, so that the holdout and the count hold."""
    from foxhunt.evidence.study.nearby import nearby_study

    nearby = nearby_study([data]) if out is None and config.study is None else None
    return config if nearby is None else config.model_copy(update={"study": str(nearby)})


def _is_judged(folder: Path) -> bool:
    """Whether its strategy was saved by `judge`, which can make it again."""
    return stored_job(folder).get("command") == "judge"


def _read_period(data: Any, config: Config, tables: dict[str, Any]) -> Data:
    return period(reading.load(data, config.data, **tables), config.split.start, config.split.end)


def _tables_named(settings: DataSettings) -> list[Any]:
    return [getattr(settings, name) for name in _TABLES]


def _require_new(out: PathLike | None, overwrite: bool) -> None:
    if out is not None and Path(out).exists() and not overwrite:
        raise StoreError(f"{out} already exists. Choose another --out, or replace it with --overwrite.")
