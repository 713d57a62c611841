"""The `foxhunt` command. Results go to standard output; progress, warnings and errors to standard error."""

import json as json_text
import os
import sys
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

import pandas as pd
from cyclopts import App, CycloptsError, Parameter, UnknownOptionError
from rich.console import Console

import foxhunt
from foxhunt.api import Edge
from foxhunt.cli import live
from foxhunt.cli.compare import compare
from foxhunt.cli.flags import Account, Device, Judging, Launch, Reading, Trading, Training, options
from foxhunt.cli.monitor import monitor
from foxhunt.cli.orders import orders
from foxhunt.cli.positions import PositionTable
from foxhunt.cli.sweep import sweep
from foxhunt.cli.unknown import unknown_flag
from foxhunt.core import progress
from foxhunt.core.errors import ConfigError, DataWarning, FoxhuntError, TrainingError, naming_flags
from foxhunt.core.text import printable

_RESUMABLE = {"demo", "run", "forecast", "update", "sweep"}

app = App(
    name="foxhunt",
    help="Train a forecaster and a trader on your own bars or order books, and see if they earn money after costs.",
    version=foxhunt.__version__,
    default_parameter=Parameter(negative=()),
    suppress_keyboard_interrupt=False,
    result_action="return_value",
)


@app.command(sort_key=0)
def demo(*, out: Path = Path("runs/demo"), training: Training | None = None) -> None:
    """Do the whole job on a simulated market.

    Args:
        out: The run folder to write.
    """
    _show(foxhunt.demo(out, **options(training)))


@app.command(sort_key=1)
def inspect(*data: str, json: bool = False, config: Path | None = None, reading: Reading | None = None) -> None:
    """Say what is read from the data, and how.

    Args:
        data: Files, folders or globs.
        json: Print JSON.
        config: A TOML file of settings.
    """
    found = foxhunt.inspect(list(data), config=config, **options(reading))
    if json:
        print(json_text.dumps(found, indent=2))
        return
    for name, value in found.items():
        if (
            name not in ("notes", "health", *(("instruments", "symbols") if "instruments" in found else ()))
            and value not in (None, [], {}, "")
            and value is not False
        ):
            print(printable(f"{name.replace('_', ' '):<18}{_words(value)}"))
    if "instruments" in found:
        _print_instruments(found["instruments"])
    for note in found["notes"]:
        print(printable(f"- {note}"))
    for defect in found["health"]:
        print(printable(f"! {defect['text']}"))


@app.command(sort_key=2)
def run(
    *data: str,
    out: Path,
    training: Training | None = None,
    trading: Trading | None = None,
    reading: Reading | None = None,
) -> None:
    """Train walk-forward, and judge the result out of sample after costs.

    Args:
        data: Files, folders or globs: of one instrument, or with --portfolio of many.
        out: The run folder to write.
    """
    _show(foxhunt.run(list(data), out, **options(training, trading, reading)))


@app.command(sort_key=3)
def judge(
    *data: str,
    out: Path,
    positions: str | None = None,
    rule: str | None = None,
    trials: int = 0,
    table: PositionTable | None = None,
    judging: Judging | None = None,
    account: Account | None = None,
    reading: Reading | None = None,
) -> None:
    """Judge your own positions, or a simple rule, after costs.

    Args:
        data: Files, folders or globs: of one instrument, or with --portfolio of many.
        positions: A column of the data that holds exposure in lots. Or a table of exposures, units or weights, long or
            wide; lists of holdings; or a list of trades. A line is decided on seeing its row, and fills after it.
        rule: A baseline to judge as a strategy of its own: trend, trend_and_carry, twelve_month_sign, buy_and_hold,
            flat, ridge, linear_band or forecast_band.
        out: The run folder to write.
        trials: How many other strategies you tried elsewhere. Each raises the bar.
    """
    if (positions is None) == (rule is None):
        raise ConfigError("Say what to judge, with either --positions or --rule.")
    given = options(table, judging, account, reading)
    _show(foxhunt.judge(list(data), out, positions=positions, rule=rule, trials=trials, **given))


@app.command(sort_key=3)
def forecast(*data: str, out: Path, training: Training | None = None, reading: Reading | None = None) -> None:
    """Train and score the forecaster alone.

    Args:
        data: Files, folders or globs: of one instrument, or with --portfolio of many.
        out: The folder to write.
    """
    _show(foxhunt.forecast(list(data), out, **options(training, reading)))


@app.command(sort_key=4)
def predict(
    run: Path,
    /,
    *data: str,
    out: Path | None = None,
    report: Path | None = None,
    start: str | None = None,
    holdout: bool = False,
    max_units: float | None = None,
    device: Device = "auto",
    overwrite: bool = False,
    launch: Launch | None = None,
    reading: Reading | None = None,
) -> None:
    """Run a saved model on any data, starting flat.

    Args:
        run: A run folder.
        data: Files, folders or globs: of one instrument, or with --portfolio of many.
        out: The Parquet or CSV file for the decisions.
        report: A folder for the evidence and the report.
        start: The row number or time to start trading at. Earlier rows warm the model up.
        holdout: Score the study's holdout. The study records that.
        max_units: Units held at full exposure, instead of the model's.
        device: Where to compute.
        overwrite: Replace the file or folder.
    """
    if out is None and report is None:
        raise ConfigError("Say where the result goes: --out FILE.parquet, --report FOLDER, or both.")
    where: dict[str, Any] = {"start": start, "holdout": holdout, "report": report, "overwrite": overwrite}
    decisions = foxhunt.predict(
        run, list(data), out, max_units=max_units, device=device, **where, **options(launch, reading)
    )
    if report is not None:
        _show(foxhunt.open_run(report))
    if out is not None:
        print(
            printable(
                f"Wrote {len(decisions):,} rows to {out}; their net return is {decisions.net.sum():+.2%} of capital."
            )
        )


@app.command(sort_key=4)
def update(
    run: Path,
    /,
    *data: str,
    out: Path,
    end: str | None = None,
    device: Device | None = None,
    resume: bool = False,
    overwrite: bool = False,
    reading: Reading | None = None,
) -> None:
    """Extend a run's walk-forward over new rows, and train a fresh model.

    Args:
        run: A run folder, which is left as it is.
        data: The run's data with later rows added.
        out: The run folder to write.
        end: Leave out the rows after this date or time.
        device: Where to train. By default as the run did.
        resume: Go on with the update in the folder, from its last checkpoint.
        overwrite: Replace the run in the folder.
    """
    how = {"end": end, "device": device, "resume": resume, "overwrite": overwrite, **options(reading)}
    _show(foxhunt.update(run, list(data), out, **how))


app.command(orders, sort_key=4)
app.command(monitor, sort_key=4)
app.command(compare, sort_key=4)


@app.command(sort_key=5)
def report(run: Path, /, *, tensorboard: bool = False) -> None:
    """Build a run's report.html again.

    Args:
        run: A run folder.
        tensorboard: Also write the health records as TensorBoard events.
    """
    opened = foxhunt.open_run(run)
    if tensorboard:
        from foxhunt.report.tensorboard import write_tensorboard

        write_tensorboard(run)
    opened.report()
    _show(opened)


app.command(live.stream, sort_key=6)
app.command(live.export, sort_key=7)
app.command(sweep, sort_key=8)


@app.command(sort_key=9)
def simulate(
    *,
    out: Path,
    edge: Edge = "momentum",
    rows: int | None = None,
    seed: int = 0,
    strength: float | None = None,
    persistence: float | None = None,
    volatility: float | None = None,
    book: bool = False,
    instruments: int | None = None,
    ragged: bool = False,
    best_for_bps: float | None = None,
    overwrite: bool = False,
) -> None:
    """Write a simulated market with a planted edge.

    Args:
        out: The CSV or Parquet file to write.
        edge: Bars have momentum or reversion. On books, sweeps pay for resting and imbalance for crossing.
            Queues has real queues and a signal below the spread; informed has takers who know too much to rest against.
            Many instruments have momentum, ranking, leader, reversal or heavy_volume.
            The rest are the zoo: bars on New York's clock.
        rows: Its length. By default 100,000, or 5,000 days of many instruments.
        seed: Which path of the market.
        strength: The hidden drift's variance over the noise's. By default 0.01, and less in the zoo or for many.
        persistence: The share of the drift left a bar later. By default 0.98 for one instrument.
        volatility: Of a bar, as a share of the price. By default 0.001, or 0.01 for many instruments.
        book: With no edge, write a book instead of bars.
        instruments: Write a long table of this many instruments' daily closes.
        ragged: Give them a shared rise, late listings, delistings, missing days, twins and different closing hours.
        best_for_bps: Add the column best_target: the best causal strategy at this one-way cost.
        overwrite: Replace the file.
    """
    market = {"rows": rows, "seed": seed, "strength": strength, "persistence": persistence, "volatility": volatility}
    table = foxhunt.simulate(
        out,
        edge=edge,
        book=book,
        instruments=instruments,
        ragged=ragged,
        best_for_bps=best_for_bps,
        overwrite=overwrite,
        **market,
    )
    print(printable(f"Wrote {len(table):,} simulated rows to {out}."))


def main(arguments: list[str] | None = None) -> None:
    """Exit status 2 means bad input or settings, 1 a failure of training, 3 decay, and 130 or 143 a stop by signal."""
    progress.from_the_command_line = True
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", DataWarning)
            warnings.showwarning = _warn
            app(arguments, exit_on_error=False, print_error=False)
    except UnknownOptionError as error:
        _fail(f"error: {unknown_flag(app, error)}", 2)
    except (CycloptsError, FoxhuntError) as error:
        _fail(f"error: {naming_flags(error)}", 1 if isinstance(error, TrainingError) else 2)
    except KeyboardInterrupt:
        _stop(130, arguments)
    except SystemExit as end:
        if end.code != 143:
            raise
        _stop(143, arguments)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    finally:
        progress.from_the_command_line = False


def _show(run: foxhunt.Run) -> None:
    from foxhunt.report.terminal import print_summary

    print_summary(run.summary, Console())
    for note in (*run.summary["data"]["notes"], *run.summary["assumptions"]):
        print(printable(f"- {note}"))
    print(printable(f"Report: {run.folder / 'report.html'}"))


def _print_instruments(instruments: list[dict[str, Any]]) -> None:
    """A line for each, without the columns that are empty for all."""
    table = pd.DataFrame(instruments, dtype=object).drop(columns=["first_price", "longest_gaps", "fields"])
    for name in ("first_time", "last_time"):
        table[name] = table[name].str[:19].str.removesuffix("T00:00:00")
    table = table.loc[:, table.astype(bool).any()].map(lambda cell: "" if cell is None else printable(_words(cell)))
    print(table.to_string(index=False))


def _words(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} {_words(item)}" for name, item in value.items())
    if isinstance(value, list):
        return ("; " if isinstance(value[0], dict) else ", ").join(map(_words, value))
    return f"{value:,}" if isinstance(value, int) else str(value)


def _stop(status: int, arguments: list[str] | None) -> NoReturn:
    """All is saved by now, so a job does not wait for a compilation that other threads may have under way."""
    if not _RESUMABLE.intersection((sys.argv[1:] if arguments is None else arguments)[:1]):
        sys.exit(status)
    print("Stopped. Add --resume to the same command to go on.", file=sys.stderr, flush=True)
    with suppress(OSError):
        sys.stdout.flush()
    os._exit(status)


def _warn(message: Warning | str, *_: Any, **__: Any) -> None:
    print(printable(f"warning: {naming_flags(message)}"), file=sys.stderr)


def _fail(message: str, status: int) -> NoReturn:
    print(printable(message), file=sys.stderr)
    sys.exit(status)
