"""The commands `stream` and `export`. They import JAX only when called."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from foxhunt.cli.flags import Reading, options
from foxhunt.core.errors import DataError, FoxhuntError
from foxhunt.core.files import sole_use
from foxhunt.core.stopping import catching_signals
from foxhunt.live.onnx.export import export as write_graph

if TYPE_CHECKING:
    from foxhunt.live.agent import Agent, Decision


def stream(
    run: Path,
    /,
    *,
    warm_up: list[str] | None = None,
    state: Path | None = None,
    max_units: float | None = None,
    reading: Reading | None = None,
) -> None:
    """Decide row by row: JSON Lines on standard input, and one answer for each line on standard output.

    A line is a bar or a book, spelt as in the data files, with the units really held as `position`. Without that,
    orders are taken to fill as in the backtest. A bad line is answered with an `error`, and changes nothing.

    Args:
        run: A run folder.
        warm_up: History to take in first, without trading it. Repeat the flag for several files.
        state: A file that keeps the agent's state: read if it exists, and written before each order and at the end.
        max_units: Units held at full exposure, instead of the model's.
    """
    from foxhunt.live.agent import Agent

    refusal = f"Another stream is using {state}. Stop it, or choose another --state."
    with nullcontext() if state is None else sole_use(Path(f"{state}.lock"), refusal):
        saved = state if state is not None and state.exists() else None
        agent = Agent(run, state=saved, max_units=max_units, **options(reading))
        if warm_up:
            agent.warm_up(warm_up)
        _serve(agent, state)


def export(run: Path, /, *, out: Path, max_units: float | None = None, overwrite: bool = False) -> None:
    """Write a run's model as one ONNX graph, which needs only onnxruntime.

    Args:
        run: A run folder.
        out: The .onnx file to write.
        max_units: Units held at full exposure, instead of the model's.
        overwrite: Replace the file.
    """
    path = write_graph(run, out, max_units=max_units, overwrite=overwrite)
    print(f"Wrote {str(path)!r}, {path.stat().st_size:,} bytes.")


def _serve(agent: "Agent", state: Path | None) -> None:
    def save() -> None:
        if state is not None:
            agent.save(state)

    save()
    stopped, signals = False, _Signals()
    with catching_signals(signals.handle):
        try:
            for number, line in enumerate(getattr(sys.stdin, "buffer", sys.stdin), 1):
                with signals.held():
                    try:
                        decision = agent.step(*_row_and_position(line))
                    except FoxhuntError as error:
                        record = {"line": number, "error": str(error)}
                    else:
                        record = {"line": number, **_record(decision)}
                        # On the disk first, so that no crash can make the agent repeat an order or forget a stop.
                        if decision.units or decision.stopped != stopped:
                            save()
                        stopped = decision.stopped
                    print(json.dumps(record), flush=True)
        finally:
            with signals.held():
                save()


def _row_and_position(line: bytes | str) -> tuple[dict[str, Any], Any]:
    try:
        row = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise DataError(f"The line is not JSON: {error}.") from None
    if not isinstance(row, dict):
        raise DataError('The line must be a JSON object, such as {"time": "2025-06-02T09:30:00Z", "close": 101.5}.')
    key = next((key for key in row if key.lower() == "position"), "")
    return row, row.pop(key) if key else None


def _record(decision: "Decision") -> dict[str, Any]:
    """Flat, so that forecasts and quantiles have the names of the columns of decisions.parquet."""
    record = {field.name: getattr(decision, field.name) for field in fields(decision)}
    forecasts, quantiles = record.pop("forecasts"), record.pop("quantiles")
    return {**record, "time": decision.time.isoformat(), **forecasts, **quantiles}


class _Signals:
    """Ctrl-C and SIGTERM end the stream between two lines, never inside one."""

    def __init__(self) -> None:
        self._busy, self._waiting = False, 0

    @contextmanager
    def held(self) -> Iterator[None]:
        self._busy = True
        try:
            yield
        finally:
            self._busy = False
        if self._waiting:
            raise SystemExit(128 + self._waiting)

    def handle(self, number: int) -> None:
        """A second signal does not wait, since a reader that has stalled would keep the first waiting for ever."""
        if not self._busy or self._waiting:
            raise SystemExit(128 + number)
        self._waiting = number
