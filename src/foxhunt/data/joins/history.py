"""What one outside table has said so far, and what of that each row of the data may know."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from foxhunt.core.errors import DataError
from foxhunt.data.categories import category
from foxhunt.data.cleaning.symbols import outright
from foxhunt.data.funding import require_shares, times_due
from foxhunt.data.joins.files import JoinedFile, symbol_key
from foxhunt.data.joins.rules import Clock, Column, Rule
from foxhunt.data.joins.timing import earlier, on_clock
from foxhunt.data.notes import Notes, quoted
from foxhunt.data.parsing.dates import NO_TIME
from foxhunt.data.parsing.numerals import Numbers
from foxhunt.data.roles import columns_text
from foxhunt.data.series import DAY, HOUR, MINUTE, SECOND, Floats, Ints
from foxhunt.data.table import by_label

_PAYMENTS = ""
"""The heading under which funding payments are kept, which no column has."""


class Track(NamedTuple):
    """One column's values for one symbol, in the order in which they became known."""

    known: Ints
    stamp: Ints
    value: np.ndarray

    def take(self, index: np.ndarray | slice) -> "Track":
        return Track(*(part[index] for part in self))


Tracks = dict[tuple[str, str], Track]
"""By symbol and heading. The symbol is empty in a table that all instruments share."""


@dataclass(frozen=True)
class History:
    rule: Rule
    clock: Clock
    tracks: Tracks = field(default_factory=dict)

    @cached_property
    def symbols(self) -> set[str]:
        return {symbol for symbol, _ in self.tracks}

    def having(self, files: Sequence[JoinedFile], notes: Notes, *, whole: bool = True) -> "History":
        """With these rows too. Unless they are a `whole` table, they may lack columns."""
        pieces: dict[tuple[str, str], list[Track]] = {}
        for file in files:
            for key, track in self._read(file, notes, whole).items():
                pieces.setdefault(key, [self.tracks[key]] if key in self.tracks else []).append(track)
        merged = {key: _merged(own, files[0].table.label, key[1], notes, whole) for key, own in pieces.items()}
        return History(self.rule, self.clock, self.tracks | merged)

    def key(self, *symbols: str) -> str | None:
        """What the table calls the instrument that goes by any of these names, or None if it has no row of it."""
        roots = (match["root"] for symbol in symbols if (match := outright(symbol)))
        keys = map(symbol_key, chain(symbols, roots)) if self.rule.symbol else [""]
        return next((key for key in keys if key in self.symbols), None)

    def at(self, key: str | None, column: Column, time: Ints) -> np.ndarray:
        """The value in force when each of these rows closes: NaN, or None for a category, where there is none."""
        blank = None if column.kind == "category" else np.nan
        track = self.tracks.get((key, column.heading)) if key is not None else None
        if track is None:
            return np.full(len(time), blank)
        now = earlier(time, self.rule.delay, self.clock) + self.clock.closes_after
        latest = np.searchsorted(track.known, now, "right") - 1
        value, usable = track.value[latest], (latest >= 0) & (now - track.known[latest] <= self.rule.age)
        if column.kind == "return":
            before = np.searchsorted(track.stamp, track.stamp[latest]) - 1
            usable &= (before >= 0) & (track.value[before] != 0)
            value = (value - track.value[before]) / np.where(usable, abs(track.value[before]), 1)
        return np.where(usable, value, blank)  # type: ignore[arg-type]

    def payments(self, key: str | None) -> Track | None:
        return None if key is None else self.tracks.get((key, _PAYMENTS))

    def funding(self, key: str | None, time: Ints, last: int | None, every: str | None) -> Floats:
        """For each row, the sum of the rates that fell due since an order could fill on the row before, stamped `last`.

        That is what the position which is held into the row has paid. With `every`, a rate is paid once for each
        such time that has passed since the rate before.
        """
        if (track := self.payments(key)) is None:
            return np.zeros(len(time))
        fills = np.append(time[0] if last is None else last, time) + self.clock.fills_after
        first, stop = np.searchsorted(track.known, fills[[0, -1]], "right")
        due, rate = track.known[first:stop], track.value[first:stop]
        if every is not None and len(due):
            times = np.append(track.known[first - 1] if first else due[0] - 1, due)
            rate = rate * np.where(np.diff(times) > self.rule.age, 1, times_due(times, every))
        return np.bincount(np.searchsorted(fills, due) - 1, rate, len(time)).astype(float)

    def since(self, time: int) -> "History":
        """Without what no row from this stamp on can need."""
        now, kept = time + min(self.clock.fills_after, 0) - self.rule.delay - HOUR, {}
        for key, track in self.tracks.items():
            latest = max(int(np.searchsorted(track.known, now, "right")) - 1, 0)
            kept[key] = track.take(slice(max(int(np.searchsorted(track.stamp, track.stamp[latest])) - 1, 0), None))
        return History(self.rule, self.clock, kept)

    def stored(self) -> list[Any]:
        return [[*key, *(part.tolist() for part in track)] for key, track in self.tracks.items()]

    def restored(self, stored: list[Any]) -> "History":
        """With what was `stored` too. Where the two differ, this holds."""
        words, tracks = {column.heading for column in self.rule.columns if column.kind == "category"}, dict(self.tracks)
        for name, heading, known, stamp, value in stored:
            symbol = symbol_key(name)
            track = Track(np.array(known), np.array(stamp), np.array(value, object if heading in words else float))
            own = [tracks[symbol, heading]] if (symbol, heading) in tracks else []
            tracks[symbol, heading] = _merged([*own, track], "", heading, Notes(), whole=False)
        return History(self.rule, self.clock, tracks)

    def _read(self, file: JoinedFile, notes: Notes, whole: bool) -> Tracks:
        rule, label = self.rule, file.table.label
        stamp = on_clock(file.stamps, rule.dated, rule.zone, self.clock, label, exact=rule.span == 0)
        stamped, known = stamp != NO_TIME, stamp + rule.span
        ticker = file.payment_times if rule.funding else None
        due = known + 1 if ticker is None else on_clock(ticker, False, rule.zone, self.clock, label)
        # A venue's stamps often run some milliseconds past the hour at which it pays.
        due = np.where(due == NO_TIME, due, due // SECOND * SECOND)
        said = due if ticker is None else np.minimum(stamp, due + MINUTE)
        if file.publication is not None:
            published = on_clock(file.publication, rule.published_dated, rule.zone, self.clock, label)
            stamped &= published != NO_TIME
            published = published + (DAY - 1) * rule.published_dated
            known = np.maximum(known, published) if file.close else published
        elif rule.published and not file.stamps_ends:
            raise DataError(f"{label}: there is no {quoted(rule.published)}, which the model's table had. Add it.")
        if not stamped.all():
            notes.say(f"Left out {np.sum(~stamped):,} rows of {label} that do not say when they were known.")
        rows = np.flatnonzero(stamped)
        # In a file that runs newest first, the first version of a value is the last.
        steps = np.diff(stamp[rows])
        rows = rows[::-1] if np.sum(steps < 0) > np.sum(steps > 0) else rows
        groups = self._by_symbol(file, rows)

        tracks, columns = {}, self._columns(file, notes, whole)
        for heading, value in columns.items():
            track = Track(known, stamp, value)
            if heading == _PAYMENTS:
                require_shares(value, label)
                track = Track(due, said, value := np.where(due == NO_TIME, np.nan, value))
            for symbol, own in groups.items():
                # A blank word says that there is none. A blank number says nothing.
                if len(given := own if value.dtype == object else own[~np.isnan(value[own])]):
                    tracks[symbol, heading] = track.take(given)
        return tracks

    def _by_symbol(self, file: JoinedFile, rows: Ints) -> dict[str, Ints]:
        if self.rule.symbol is None:
            return {"": rows}
        if (symbols := file.symbols(self.rule.symbol)) is None:
            raise DataError(f"{file.table.label}: there is no {quoted(self.rule.symbol)}. {columns_text(file.table)}")
        keys = np.array([symbol_key(name) for name in symbols[1]], object)[symbols[0][rows]]
        return {key: rows[own] for key, own in pd.Series(keys).groupby(keys).indices.items() if key}

    def _columns(self, file: JoinedFile, notes: Notes, whole: bool) -> dict[str, np.ndarray]:
        table, found = file.table, {}
        wanted = {column.heading: (column.heading, column.kind == "category") for column in self.rule.columns}
        wanted |= {} if self.rule.funding is None else {_PAYMENTS: (self.rule.funding, False)}
        numbers = Numbers(table, file.values.values(), file.settings.decimal, notes)
        for key, (heading, words) in wanted.items():
            if (index := file.find(heading)) is not None:
                found[key] = by_label(table.columns[index], category, object) if words else numbers.read_feature(index)
            elif whole:
                raise DataError(
                    f"{table.label}: there is no column {quoted(heading)}, which is needed. {columns_text(table)} "
                    "Give a model its tables in the order in which it was trained on them."
                )
        return found


def _merged(pieces: list[Track], label: str, heading: str, notes: Notes, whole: bool) -> Track:
    """Of two values with the same times the first holds, and a revision counts only until a later stamp is known.

    Of the estimates of one funding payment, the last is the rate that was settled.
    """
    track = Track(*map(np.concatenate, zip(*pieces, strict=True)))
    track = track.take(np.lexsort((track.stamp, track.known)))
    repeats = (np.diff(track.known) == 0) & (np.diff(track.stamp) == 0)
    if (differ := repeats & (track.value[1:] != track.value[:-1])).any():
        which = f"{label} has several values of {quoted(heading or 'funding')} for one stamp"
        which += f", first at {pd.Timestamp(track.stamp[differ.argmax()])}."
        if whole and 2 * differ.sum() > max(np.sum(~repeats), 4):
            raise DataError(
                f"{which} If they are revisions, add a column named published, with the time of each. If they are of "
                "instruments, name that column symbol. If they are of different things, give each its own column."
            )
        notes.say(f"{which} The first holds, since nothing says when the others were known.")
    track = track.take(np.append(True, ~repeats))
    if heading == _PAYMENTS:
        track = track.take(np.append(np.diff(track.known) > 0, True))
    return track.take(track.stamp == np.maximum.accumulate(track.stamp))
