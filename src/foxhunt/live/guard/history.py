"""The guard over a history, for warming up and for `predict`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, PyTree

from foxhunt.core.arrays import in_chunks, pick
from foxhunt.core.devices import exact_on_host
from foxhunt.core.text import counted
from foxhunt.data.panel import Panel
from foxhunt.data.real_prices import as_traded
from foxhunt.data.series import Ints, Series, stamps
from foxhunt.live.guard import Guard, GuardedRow, GuardFinding, GuardState
from foxhunt.live.guard.rows import CONFIRMATIONS, ClockState, longest_close, new_clock

_CHUNK = 2048


class Screened(NamedTuple):
    """One instrument's history, as the model may see it."""

    series: Series
    kept: np.ndarray
    """For each of the rows given."""
    faults: np.ndarray
    """This and `suspended` are of the rows that were screened and kept."""
    suspended: np.ndarray
    clock: ClockState
    memory: GuardState


def screen(
    guard: Guard, series: Series, first: int = 0, start: tuple[ClockState, GuardState] | None = None
) -> Screened:
    """A lone instrument's rows from `first` on. Earlier ones are left as they are."""
    strays = 0 if first else _strays(guard, series.time, start[0] if start else None)
    return _screen(guard, series, first + strays, start, None, strays)


def screen_panel(
    guard: Guard, panel: Panel, after: int | None = None, clock: ClockState | None = None, memories: Any = None
) -> tuple[Panel, list[Screened], ClockState]:
    """The moments `after` that time. `memories` has those of known symbols. Stamps are judged for all together."""
    time = panel.distinct_stamps if after is None else panel.distinct_stamps[panel.distinct_stamps > after]
    with exact_on_host():
        wrong, time = np.split(time, [_strays(guard, time, clock)])
        clock = new_clock() if clock is None else clock
        if len(time):
            clock, ahead = _over(partial(_stamps, guard), clock, time)
            wrong = np.append(wrong, time[ahead])
    each = []
    for symbol, series in zip(panel.symbols, panel.series, strict=True):
        first = 0 if after is None else int(series.time.searchsorted(after, "right"))
        start = (clock, memories[symbol]) if symbol in (memories or ()) else None
        each.append(_screen(guard, series, first, start, np.isin(series.time, wrong)))
    left = [number for number, one in enumerate(each) if len(one.series)]
    series_left, specs = tuple(each[n].series for n in left), tuple(panel.specs[n] for n in left)
    return replace(panel, series=series_left, specs=specs), each, clock


def refusals(given: tuple[Series, ...], each: list[Screened]) -> list[str]:
    """A sentence about the rows that were left out, if there are any."""
    times = np.concatenate([series.time[~one.kept] for series, one in zip(given, each, strict=True)])
    if not len(times):
        return []
    return [
        f"The guard refused {counted(len(times), 'row')} for an absurd stamp or price, first at "
        f'{stamps(times, given[0].zone).min()}. To take every row as it is, set guard to "off".'
    ]


def _strays(guard: Guard, time: Ints, clock: ClockState | None) -> int:
    """The first few rows, if they lie absurdly far before the rest. A stream would have refused them as late, but a
    table is sorted.
    """
    if guard.mode == "off" or (clock is not None and clock.time != 0) or len(time) <= 2 * CONFIRMATIONS:
        return 0
    leaps = np.diff(time[: CONFIRMATIONS + 1]) > longest_close(guard.interval)
    return int(np.flatnonzero(leaps).max(initial=-1)) + 1


def _screen(
    guard: Guard,
    series: Series,
    first: int,
    start: tuple[ClockState, GuardState] | None,
    wrong: np.ndarray | None,
    strays: int = 0,
) -> Screened:
    """`wrong` marks the rows whose stamps are refused, where those have been judged already."""
    kept, names = np.arange(len(series)) >= strays, guard.inputs[:-1]
    with exact_on_host():
        clock, memory = start or (new_clock(), guard.start())
        if first == len(series):
            return Screened(series, kept, np.zeros((0, len(guard.inputs))), kept[:0], clock, memory)
        rows = jax.tree.map(lambda column: column[first:], (series.time, _seen(as_traded(series), names), wrong))
        (clock, memory, _), (kept[first:], found) = _over(partial(_rows, guard), (clock, memory, np.zeros(())), rows)
    extra = {name: np.append(series.extra[name][:first], found.extra[:, n]) for n, name in enumerate(names)}
    series = _only(replace(series, extra=series.extra | extra), kept)
    return Screened(series, kept, found.faults[kept[first:]], found.suspended[kept[first:]], clock, memory)


def _seen(series: Series, names: tuple[str, ...]) -> GuardedRow:
    zeros, bars, book = np.zeros(len(series)), series.bars, series.book
    if bars is not None:
        half, volume = zeros if bars.spread is None else bars.spread / 2, zeros if bars.volume is None else bars.volume
        extremes = (bars.low - half, bars.high + half)
    else:
        assert book is not None
        trade, volume = series.price if book.trade_price is None else book.trade_price, zeros
        extremes = (np.fmin(series.price, trade), np.fmax(series.price, trade))
    extra = np.array([series.extra[name] for name in names]).reshape(-1, len(series)).T
    gap = zeros if series.roll_gap is None else series.roll_gap
    return GuardedRow(series.price, np.stack(extremes, 1), gap, volume, extra)


def _only(series: Series, kept: np.ndarray) -> Series:
    """Funding and a roll's gap that fall on a refused row move to the next."""
    if kept.all():
        return series
    following, count = np.cumsum(kept) - kept, int(kept.sum())
    owed = {name: values for name in ("funding", "roll_gap") if (values := getattr(series, name)) is not None}
    moved: dict[str, Any] = {name: np.bincount(following, values, count + 1)[:count] for name, values in owed.items()}
    return replace(series.take(kept), **moved)  # type: ignore[arg-type]


def _over(scan: Callable[..., tuple[PyTree, PyTree]], state: PyTree, rows: PyTree) -> tuple[PyTree, PyTree]:
    def chunk(state: PyTree, at: Ints) -> tuple[PyTree, PyTree]:
        return scan(state, np.diff(at, prepend=-1) > 0, jax.tree.map(lambda column: column[at], rows))

    state, out = in_chunks(chunk, jax.device_get(state), len(jax.tree.leaves(rows)[0]), _CHUNK)
    return jax.device_get(state), out


@partial(jax.jit, static_argnums=0)
def _stamps(guard: Guard, clock: ClockState, real: Array, times: Array) -> tuple[ClockState, Array]:
    def one(clock: ClockState, row: tuple[Array, Array]) -> tuple[ClockState, Array]:
        accepted, doubting, stamp = guard.check_stamp(clock, row[1])
        return pick(row[0], pick(stamp.ahead, doubting, accepted), clock), stamp.ahead

    return jax.lax.scan(one, clock, (real, times))


@partial(jax.jit, static_argnums=0)
def _rows(guard: Guard, state: PyTree, real: Array, rows: PyTree) -> tuple[PyTree, tuple[Array, GuardFinding]]:
    def one(state: PyTree, row: PyTree) -> tuple[PyTree, tuple[Array, GuardFinding]]:
        (clock, memory, owed), (real, (time, seen, wrong)) = state, row
        seen = seen._replace(roll_gap=seen.roll_gap + owed)
        on_time, doubted_time, stamp = guard.check_stamp(clock, time)
        accepted, doubting, found = guard.check(memory, time, seen)
        kept = ~found.absurd & ~(stamp.ahead if wrong is None else wrong)
        doubting = doubting if wrong is None else pick(wrong, memory, doubting)
        after = pick(kept, (on_time, accepted, 0.0), (doubted_time, doubting, seen.roll_gap))
        return pick(real, after, state), (kept, found)

    return jax.lax.scan(one, state, (real, rows))
