"""Many instruments' cleaned bars, and the terms on which each is traded."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from foxhunt.data.hours import typical_step
from foxhunt.data.series import Ints, Series, Source, stamps

Kind = Literal["share", "future", "inverse"]
BENCHMARK = "(benchmark)"
"""The asset class of the one series that a portfolio is measured against. It is never a member."""
MOST_STAMPS, _PARTS = 64, 32
"""In one bar's time. Beyond that many, the stamps of each of so many parts of it share a moment."""


@dataclass(frozen=True)
class Spec:
    """An instrument's line of the instruments table. None means that the table does not say."""

    asset_class: str = ""
    currency: str | None = None
    multiplier: float | None = None
    """Money that one unit earns when the price moves by 1, in the instrument's currency."""
    fee_bps: float | None = None
    fee_per_unit: float | None = None
    """One way, in the instrument's currency."""
    slippage_bps: float | None = None
    quantity_step: float | None = None
    rolls_per_year: float | None = None
    """Each roll costs two trades."""
    kind: Kind | None = None
    borrow_rate: float | None = None
    margin: float | None = None
    """What a position ties up: a share of its value, or if it is above 1, money for each unit."""
    impact: float | None = None
    close_time: str | None = None
    """When a daily bar closes, such as "16:00 America/New_York"."""

    def stated(self) -> dict[str, Any]:
        """The terms that are not blank."""
        return {name: value for name, value in vars(self).items() if value not in (None, "")}


@dataclass(frozen=True)
class Panel:
    """A portfolio's data. Each instrument keeps its own rows: none is filled in where it did not trade."""

    series: tuple[Series, ...]
    """Bars, sorted by `source.symbol`. All have the same `extra` names in one order, and all have a zone or none."""
    specs: tuple[Spec, ...]
    source: Source
    """Of the whole, with the notes of all instruments."""
    currency: str | None = None
    """The account's, into which each series' `fx` converts. None if no currency was named."""

    def __len__(self) -> int:
        return sum(map(len, self.series))

    @property
    def symbols(self) -> tuple[str, ...]:
        return tuple(series.source.symbol for series in self.series)

    @property
    def benchmark(self) -> Series | None:
        return next(
            (one for one, spec in zip(self.series, self.specs, strict=True) if spec.asset_class == BENCHMARK), None
        )

    @property
    def kind(self) -> Literal["bars"]:
        return "bars"

    @property
    def zone(self) -> str | None:
        """The zone that the instruments share, "UTC" if theirs differ, or None for stamps without one."""
        zones = {series.zone for series in self.series}
        return "UTC" if len(zones) > 1 else next(iter(zones), None)

    @cached_property
    def distinct_stamps(self) -> Ints:
        return np.sort(pd.unique(np.concatenate([np.zeros(0, np.int64), *(series.time for series in self.series)])))

    @cached_property
    def time(self) -> Ints:
        """The portfolio's one clock: each stamp that any instrument has, in order.

        Every moment costs a step of all instruments. So where a bar's time holds very many stamps, those of each small
        part of it share one moment, at the last of them. No instrument has two rows at a moment.
        """
        time = self.distinct_stamps
        if len(self.series) <= MOST_STAMPS or not self.interval:
            return time
        _, bar, counts = np.unique(time // self.interval, return_inverse=True, return_counts=True)
        if counts.max() <= MOST_STAMPS:
            return time
        each = np.concatenate([series.time for series in self.series])
        ends = np.append(np.diff(part_of_bar(time, self.interval)) > 0, True)
        twice = np.diff(part_of_bar(each, self.interval)) == 0
        return np.union1d(time[ends | (counts[bar] <= MOST_STAMPS)], each[:-1][twice])

    @cached_property
    def interval(self) -> int | None:
        """The common bar size in nanoseconds: the usual step of the instrument that skips the fewest bars."""
        return min(filter(None, (typical_step(series.time) for series in self.series)), default=None)

    def stamps(self) -> pd.DatetimeIndex:
        return stamps(self.time, self.zone)

    def between(self, first: int | None, stop: int | None) -> Panel:
        """The rows with `first <= time < stop`, in nanoseconds, without the instruments that have none."""
        cut = [series.between(first, stop) for series in self.series]
        specs = tuple(spec for spec, series in zip(self.specs, cut, strict=True) if len(series))
        return replace(self, series=tuple(filter(len, cut)), specs=specs)

    def to_frame(self) -> pd.DataFrame:
        """A long table that `load` reads back, with the instruments' terms, rolls and exchange rates too."""
        tables = [_instrument_table(series, spec) for series, spec in zip(self.series, self.specs, strict=True)]
        table = pd.concat(tables, ignore_index=True)
        closes_only = all(table[name].equals(table["close"]) for name in ("open", "high", "low"))
        return table.drop(columns=["open", "high", "low"]) if closes_only else table


def part_of_bar(time: Ints, interval: int) -> Ints:
    """When the small part of a bar begins that each stamp lies in. Only stamps of one part can share a moment."""
    return np.maximum(time - time % max(interval // _PARTS, 1), time - time % interval)


def _instrument_table(series: Series, spec: Spec) -> pd.DataFrame:
    gap = None if series.roll_gap is None else np.where(series.rolls(), series.roll_gap, np.nan)
    more = {"unadjusted": series.unadjusted, "fx_to_account": series.fx, "roll_gap": gap, **spec.stated()}
    table = series.to_frame().assign(**{name: values for name, values in more.items() if values is not None})
    table.insert(1, "symbol", series.source.symbol)
    return table


Data = Series | Panel
"""What a job runs on. Its `time` has an entry for each moment: a series' row, or a stamp of a panel's clock."""
