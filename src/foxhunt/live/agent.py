"""A saved model, one row at a time."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array

from foxhunt.core.arrays import AnyArray, in_chunks
from foxhunt.core.devices import exact_on_host
from foxhunt.core.errors import DataError
from foxhunt.data.describe import span_text
from foxhunt.data.hours import typical_step
from foxhunt.data.load import load
from foxhunt.data.series import Floats, Ints, Series
from foxhunt.live import fields
from foxhunt.live.fields import Status
from foxhunt.live.packing import HALF
from foxhunt.live.reader import Parsed, Reader, number
from foxhunt.live.state import load_state, save_state
from foxhunt.live.step import LiveStep
from foxhunt.model.pair import Model, fit_to
from foxhunt.store.formats import FORMAT
from foxhunt.store.models import open_model
from foxhunt.trader.committee import QUANTILE_NAMES

PathLike = str | os.PathLike[str]

_CHUNK = 1024
_PACE_ROWS = 64
_MOST_PROGRAMS = 8
_FAULTS = {
    Status.NOT_FINITE: "holds a value that is missing, not finite or too large to compute with",
    Status.LATE: "is late: the last row was at {last}",
    Status.REPEATED: "repeats the stamp of the last bar",
    Status.CROSSED: "is crossed, locked or one-sided: the bid must be below the ask, and both need a size",
    Status.ZERO_PRICE: "has a price of 0, far from the last, which is taken to mean no price",
}


@dataclass(frozen=True, slots=True)
class Decision:
    """The answer to one row. If it is `decided`, cancel any resting order and send `units` by `execution`."""

    time: pd.Timestamp
    decided: bool
    """False between decision rows, and while an order is under way."""
    target: float
    """The exposure last ordered, in lots, after the risk limits."""
    units: float
    """Signed units to trade now. 0 unless `decided`."""
    execution: Literal["cross", "rest"]
    position: float
    """The units held before this order: those given, or else the paper position."""
    profit: float
    """So far, as a share of capital, with fills priced as in the backtest. The stops go by it."""
    stopped: bool
    """Whether the daily loss stop or the drawdown stop is in force."""
    forecasts: dict[str, float]
    """`p_down_H`, `p_flat_H`, `p_up_H` and `move_H` (in price units) for each horizon H."""
    disagreement: float
    quantiles: dict[str, float]
    """`q05` to `q95` of the target's discounted return at the latest decision, in price units."""


class Agent:
    """The model of `run`, a Run or its folder, deciding row by row exactly as `predict` does.

    `state` is a file that `save` wrote. `max_units` replaces the stored lot, and `options` are the settings of
    reading, such as `timezone` and `columns`, for history and rows alike. An agent is not safe to share among threads.
    """

    def __init__(
        self, run: PathLike, *, state: PathLike | None = None, max_units: float | None = None, **options: Any
    ) -> None:
        self._model, self._settings, self._identities = open_model(run, max_units, **options)
        self._program = _shared(_Program(self._identities[FORMAT], self._model, self._settings.timezone))
        self._live_step, self._reader = self._program.live_step, Reader(self._model, self._settings)
        self._roll = list(self._live_step.fields).index("is_roll")
        self._state = self._live_step.initial
        self._time: int | None = None
        self._contract: str | None = None
        self._first_times: list[int] = []
        if state is not None:
            self._state, facts = load_state(Path(state), self._live_step, self._identities)
            self._time, self._contract = facts["time"], facts["contract"]
        self._step = self._program.step

    def warm_up(self, data: Any) -> None:
        """Take in history, in any form that `load` reads, without trading it.

        Rows up to the last one seen are skipped, so after a restart the same call catches up on what was missed.
        """
        series, notes = fit_to(self._model, load(data, self._settings))
        assert isinstance(series, Series)
        for note in notes:
            self._reader.warn(note)
        self._check_pace(series.time)
        first = 0 if self._time is None else int(np.searchsorted(series.time, self._time, side="right"))
        if first == len(series):
            return

        def chunk(state: AnyArray, rows: Ints) -> tuple[AnyArray, None]:
            vectors = fields.vectors(self._model.features, series, first + rows)
            return self._program.watch(state, series.time[first + rows], vectors, rows[-1] + 1 - rows[0]), None

        with exact_on_host():
            state, _ = in_chunks(chunk, self._state, len(series) - first, _CHUNK)
        if not np.isfinite(state := np.asarray(state)).all():
            raise DataError("The history holds values too large to compute with. Nothing of it was taken in.")
        self._state, self._time = state, int(series.time[-1])
        self._contract = None if series.contract is None else series.contracts[series.contract[-1]]

    def step(self, row: Any, position: float | None = None) -> Decision:
        """Answer one finished bar or one book: a dict, a pandas row or a named tuple, spelt as in the data files.

        `position` is the signed units really held. Without it, orders are taken to fill as they do in the backtest.
        A row that is late, repeated, crossed or not finite raises DataError and changes nothing.
        """
        held = np.nan if position is None else number(position, "position")
        parsed = self._parse(row)
        with jax.enable_x64(True):
            out = np.asarray(
                self._step(np.concatenate([self._state, (*divmod(parsed.time, HALF), held), parsed.vector]))
            )
        size, live_step = len(self._state), self._live_step
        status, decided, target, units, rest, held, profit, stopped, *more = out[size:].tolist()
        time = _stamp(parsed.time, parsed.zoned)
        if status:
            fault = _FAULTS[Status(int(status))].format(last=_stamp(self._time or 0, parsed.zoned))
            raise DataError(f"The row at {time} {fault}.")
        if len(self._first_times) < _PACE_ROWS:
            self._first_times.append(parsed.time)
            self._check_pace(np.array(self._first_times))
        self._state, self._time, self._contract = out[:size], parsed.time, parsed.contract or self._contract
        count = len(live_step.forecast_names)
        return Decision(
            time=time,
            decided=bool(decided),
            target=target,
            units=units,
            execution="rest" if rest else "cross",
            position=held,
            profit=profit,
            stopped=bool(stopped),
            forecasts=dict(zip(live_step.forecast_names, more[:count], strict=True)),
            disagreement=more[count],
            quantiles=dict(zip(QUANTILE_NAMES, more[count + 1 :], strict=True)),
        )

    def save(self, path: PathLike) -> None:
        """Write the state atomically. `Agent(run, state=path)` goes on from it."""
        save_state(Path(path), self._live_step, self._identities, self._state, time=self._time, contract=self._contract)

    def _parse(self, row: Any) -> Parsed:
        try:
            parsed = self._reader.read(row, self._time)
        except OverflowError:
            raise DataError("The row holds a number too large to compute with.") from None
        if None not in (parsed.contract, self._contract) and parsed.contract != self._contract:
            if not parsed.gives_roll:
                raise DataError(
                    f"The row is of {parsed.contract!r:.40}, but the last was of {self._contract!r:.40}. For a roll, "
                    "give roll_gap: the new contract's open (or mid) less the old one's price at that moment."
                )
            parsed.vector[self._roll] = 1.0
        return parsed

    def _check_pace(self, time: np.ndarray) -> None:
        trained = self._model.origin.interval
        by_the_clock = self._model.features.kind == "bars" and trained and trained % 10**9 == 0
        if (
            trained
            and by_the_clock
            and len(time) >= _PACE_ROWS
            and (interval := typical_step(time)) not in (None, trained)
        ):
            self._reader.warn(
                f"The interval between rows is {span_text(interval or 0)}, but was {span_text(trained)} in training."
            )


@dataclass(frozen=True)
class _Program:
    """A model's compiled steps, shared by its agents. One vector in and one out make a call cheapest."""

    identity: str
    model: Model = field(compare=False)
    zone: str | None

    @cached_property
    def live_step(self) -> LiveStep:
        return LiveStep(self.model, self.zone)

    @cached_property
    def step(self) -> Callable[[Floats], Array]:
        """Compiled and run once now, so that the first row waits no longer than the others."""
        blank = np.zeros(len(self.live_step.initial) + 3 + len(self.live_step.fields))
        with exact_on_host():
            compiled = jax.jit(self._step).lower(jnp.asarray(blank)).compile()
            compiled(blank)
        return compiled

    def _step(self, vector: Array) -> Array:
        size = len(self.live_step.initial)
        high, low, position = vector[size : size + 3]
        time = high.astype(np.int64) * HALF + low.astype(np.int64)
        state, answer = self.live_step.step(vector[:size], time, vector[size + 3 :], position, jnp.ones((), bool))
        return jnp.concatenate([state, *(jnp.ravel(part).astype(np.float64) for part in answer)])

    @partial(jax.jit, static_argnums=0)
    def watch(self, state: Array, times: Array, rows: Array, count: Array) -> Array:
        return jax.lax.fori_loop(0, count, lambda at, state: self.live_step.watch(state, times[at], rows[at]), state)


_shared = lru_cache(_MOST_PROGRAMS)(lambda program: program)


def _stamp(time: int, zoned: bool) -> pd.Timestamp:
    return pd.Timestamp(time, tz="UTC" if zoned else None)
