"""The outside tables of a live agent: those it was given, and the rows that come later."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from foxhunt.core.errors import ConfigError, DataError
from foxhunt.data.categories import indicator_name
from foxhunt.data.describe import span_text
from foxhunt.data.joins.attach import attach
from foxhunt.data.joins.files import JoinedFile, read_joined_files
from foxhunt.data.joins.history import History
from foxhunt.data.joins.plan import choices, revised
from foxhunt.data.joins.timing import adapted
from foxhunt.data.load import join_sources
from foxhunt.data.notes import Notes, listed, quoted
from foxhunt.data.readers.files import file_version
from foxhunt.data.series import Floats
from foxhunt.data.settings import DataSettings
from foxhunt.data.views import D
from foxhunt.live.fields import defaults
from foxhunt.strategy.strategy import Strategy


class JoinedTables:
    """The tables are joined by the model's own rules. A file is read again when it changes."""

    def __init__(self, strategy: Strategy, settings: DataSettings, join: object, warn: Callable[[str], None]) -> None:
        self._strategy, self._settings, self._warn = strategy, settings, warn
        self._sources, joins = join_sources(settings, join), strategy.origin.joins
        rules = joins.rules if joins else ()
        if self._sources and len(self._sources) != len(rules):
            raise ConfigError(
                f"--join names {len(self._sources)} table(s), but the model was trained with {len(rules)}. "
                "Give the same tables, in the same order."
            )
        chosen = zip(rules, choices(settings, len(rules)), strict=True)
        clock = adapted(joins.clock, settings.timezone or joins.clock.zone, settings.stamp) if joins else None
        self._histories = [History(revised(rule, own), clock) for rule, own in chosen if clock]
        self._slot = {name: index for index, name in enumerate(defaults(strategy.features))}
        self._read_by_model = {*strategy.features.extra, *(name for name, _ in strategy.features.categories)}
        self._versions = list(map(file_version, self._sources))
        for place, source in enumerate(self._sources):
            self._histories[place] = self._histories[place].having(self._read(source), Notes())

    def add(self, rows: Any, table: int | None, last_time: int | None) -> None:
        """Take in later rows of the table in place `table`, or of the one that has such columns."""
        if not self._histories:
            raise DataError("The model was trained without --join, so it has no use for an outside table.")
        rows = [rows] if isinstance(rows, Mapping) else rows
        if isinstance(rows, list | tuple):
            if not rows or not all(isinstance(row, Mapping) for row in rows):
                raise DataError("The rows to join must be a dict of columns and values, a list of such, or a table.")
            rows = pd.DataFrame(rows)
        files = self._read(rows)
        place = self._place(files[0], table)
        before = self._histories[place]
        self._histories[place] = after = before.having(files, notes := Notes(), whole=False)
        for note in notes.sentences():
            self._warn(note)
        if last_time is not None:
            self._check_payments(before, after, last_time + before.clock.fills_after)
            self._histories[place] = after.since(last_time)

    def onto(self, data: D) -> D:
        """History with the joined columns. It keeps those that it was loaded with, if the agent has no tables."""
        self._refresh()
        if not self._histories or (data.source.joins and not any(history.tracks for history in self._histories)):
            return data
        for number, history in enumerate(self._histories, 1):
            if not history.tracks:
                raise DataError(f"The model needs its joined table {number}, of {_headings(history)}. Give --join.")
        return attach(data, self._histories, self._settings)

    def fill(self, vector: Floats, symbol: str, time: int, last_time: int | None) -> None:
        """Write into a row's `vector` what was known at its close, and the funding due since the instrument's last."""
        if not self._histories:
            return
        self._refresh()
        times = np.array([time])
        for history in self._histories:
            key = history.key(symbol, self._settings.symbol or "")
            for column in (column for column in history.rule.columns if column.name in self._read_by_model):
                value = history.at(key, column, times)[0]
                if column.kind == "category":
                    for pair in self._strategy.features.categories:
                        if pair[0] == column.name:
                            vector[self._slot[f"user:{indicator_name(pair)}"]] = value == pair[1]
                    continue
                vector[self._slot[f"user:{column.name}"]] = np.nan_to_num(value) if column.kind == "flag" else value
                if column.kind == "number" and np.isnan(value):
                    age = span_text(history.rule.age)
                    self._warn(
                        f"A row has no value of {quoted(column.name)} from the last {age}. It counts as unknown."
                    )
            if not history.tracks:
                self._warn(f"The model needs a joined table of {_headings(history)}, and has none. Give --join.")
            elif key is None:
                self._warn(f"The joined table of {_headings(history)} has no rows of {quoted(symbol)}.")
            if history.payments(key) is not None:
                vector[self._slot["funding"]] = history.funding(key, times, last_time, self._settings.funding_every)[0]

    def facts(self, last_time: int | None) -> dict[str, Any]:
        """What a saved state keeps."""
        kept = [history if last_time is None else history.since(last_time) for history in self._histories]
        return {"joined": [history.stored() for history in kept], "tables": list(map(_headings, kept))} if kept else {}

    def restore(self, facts: Mapping[str, Any]) -> None:
        """The state may be that of a model with other tables."""
        for place, (history, stored) in enumerate(zip(self._histories, facts.get("joined", ()), strict=False)):
            if facts["tables"][place] == _headings(history):
                self._histories[place] = history.restored(stored)

    def _read(self, source: object) -> list[JoinedFile]:
        return read_joined_files(source, "The table to join", self._settings, Notes())

    def _refresh(self) -> None:
        for place, source in enumerate(self._sources):
            if (version := file_version(source)) == self._versions[place]:
                continue
            self._versions[place], before = version, self._histories[place]
            try:
                read = replace(before, tracks={}).having(self._read(source), Notes())
            except DataError as error:
                self._warn(f"--join has changed and cannot be read, so its earlier values stay in use. {error}")
            else:
                self._histories[place] = read.restored(before.stored())

    def _place(self, file: JoinedFile, table: object) -> int:
        count = len(self._histories)
        if table is not None and (type(table) is not int or not 1 <= table <= count):
            raise DataError(f"The table is {table!r:.40}, but must be a number from 1 to {count}.")
        fitting = [
            place
            for place, history in enumerate(self._histories)
            if table in (None, place + 1) and any(file.find(name) is not None for name in history.rule.headings)
        ]
        if len(fitting) == 1:
            return fitting[0]
        tables = "; ".join(f"{n} has {_headings(history)}" for n, history in enumerate(self._histories, 1))
        fault = "fit several tables. Give the `table`" if fitting else "have no column of that table. Check the names"
        raise DataError(f"The rows to join {fault}: {tables}.")

    def _check_payments(self, before: History, after: History, paid_until: int) -> None:
        for key in after.symbols:
            if (new := after.payments(key)) is not None:
                old = before.payments(key)
                if ((new.known <= paid_until) & (True if old is None else new.known > old.known[-1])).any():
                    self._warn("A funding rate came after the row that pays it, so the agent's profit leaves it out.")


def _headings(history: History) -> str:
    return listed(history.rule.headings)
