"""The study folder: every trial made on a data set, and its holdout. Several processes may share it."""

import hashlib
import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from filelock import FileLock

from foxhunt.core.errors import ConfigError, StoreError
from foxhunt.core.files import write_bytes
from foxhunt.data.describe import fingerprint
from foxhunt.data.panel import Data, Panel
from foxhunt.data.revisions import outline, same_history
from foxhunt.evidence.study.same_market import Sketch, member_sketches, share_instruments
from foxhunt.evidence.study.trial import Trial

DEFAULT_NAME = ".foxhunt-study"
used_folders: dict[Path, str] = {}
"""The studies that this process has written to, each with the working directory that it last had then."""


class Holdout(NamedTuple):
    first_row: int
    """Rows of the series from this one on are kept out. It is the series' length if the series ends before them."""
    time: str
    """The first stamp kept out, in ISO 8601."""
    seen_by: int
    """Trials that had used these rows before they were set aside."""
    scored: int
    """How many different models have been scored on it."""


def trial_key(data: str, settings: Mapping[str, Any]) -> str:
    """The name of the trial of `settings` on the data whose fingerprint is `data`."""
    return hashlib.sha256(json.dumps([data, settings], sort_keys=True, default=str).encode()).hexdigest()[:24]


class Study:
    """JSON files under `folder`: one for each trial, holdout, sweep and data set.

    A run calls `holdout`, cuts its series there, then calls `begin`, trains, and calls `rivals` and `record`.
    """

    def __init__(self, folder: Path | str) -> None:
        self.folder = Path(folder)

    def begin(self, series: Data, settings: Mapping[str, Any], label: str = "") -> str:
        """Count a trial from now on, finished or not, and return its key.

        `settings` is the JSON that decides the result, seed included. The same data and settings are the same trial.
        """
        with self._locked():
            data = self._register(series)
            key = trial_key(data, settings)
            if not self.knows(key):
                entry = {"data": data, "last": int(series.time[-1]), "trial": asdict(Trial(key, label))}
                self._write("trials", key, entry)
        return key

    def extend(self, key: str, series: Data, label: str = "") -> None:
        """The trial `key` now reaches to the end of `series`, which has its rows and more. It stays one trial."""
        with self._locked():
            data, last = self._register(series), int(series.time[-1])
            new = {"data": data, "last": last, "trial": asdict(Trial(key, label))}
            entry: dict[str, Any] = self._read("trials", key) if self.knows(key) else new
            if last >= entry["last"]:
                self._write("trials", key, entry | {"extended": data, "last": last})

    def rivals(self, key: str) -> list[Trial]:
        """Every other trial that counts against the trial `key`."""
        return [trial for trial in self.counted([key]) if trial.key != key]

    def counted(self, keys: Collection[str]) -> list[Trial]:
        """In the order of their keys, all trials on the data of the trials `keys`, or of a sweep that one is in."""
        with self._locked():
            sweeps = [set(self._read("sweeps", name)) for name in self._names("sweeps")]
            joined = set(keys).union(*(sweep for sweep in sweeps if not sweep.isdisjoint(keys)))
            entries = [self._read("trials", key) for key in joined.intersection(self._names("trials"))]
            data = {name for entry in entries for name in _data_of(entry)}
            trials = [entry["trial"] for entry in self._trials(set().union(*map(self._same_as, data)))]
        return [Trial(**t | {"time": tuple(t["time"]), "result": tuple(t["result"])}) for t in trials]

    def join(self, keys: Collection[str]) -> None:
        """Make the trials `keys` count against each other, whatever their data: they are one search."""
        with self._locked():
            self._write("sweeps", trial_key("", dict.fromkeys(keys)), sorted(keys))

    def knows(self, key: str) -> bool:
        return self._path("trials", key).exists()

    def record(self, key: str, trial: Trial) -> None:
        """Keep the result of the trial that `begin` named `key`."""
        with self._locked():
            entry = self._read("trials", key)
            trial = replace(trial, key=key, label=entry["trial"]["label"])
            self._write("trials", key, entry | {"trial": asdict(trial)})

    def holdout(self, series: Data, fraction: float | None = None, *, keep: bool = True) -> Holdout | None:
        """The rows that runs on this data must keep out, after setting the last `fraction` aside if one is given.

        A holdout is a moment in time. It takes in rows added later, and can move earlier. Only `release` ends it.
        Without `keep`, nothing is written.
        """
        if fraction is not None and not 0 < fraction < 1:
            raise ConfigError(
                f"The holdout is {fraction:g}, but must be a share of the rows between 0 and 1, such as 0.2."
            )
        with self._locked() if keep else nullcontext():
            data = self._register(series) if keep else fingerprint(series)
            same = self._same_market(series, data)
            entries = self._holdouts(same)
            if fraction is not None:
                start = int(series.time[min(round(len(series.time) * (1 - fraction)), len(series.time) - 1)])
                if all(start < entry["start"] for entry in entries.values()):
                    seen_by = sum(entry["last"] >= start for entry in self._trials(same))
                    scored = entries.get(data, {}).get("scored", [])
                    entries[data] = {"start": start, "seen_by": seen_by, "scored": scored}
                    if keep:
                        self._write("holdouts", data, entries[data])
            return _combined(series, entries) if entries else None

    def score_holdout(self, series: Data, model: str) -> Holdout:
        """Record that the model named `model`, such as a trial's key, is about to be scored on the holdout."""
        with self._locked():
            entries = self._holdouts(self._same_as(self._register(series)))
            if not entries:
                raise ConfigError(f"The study in {self.folder} has no holdout for this data. Set one with --holdout.")
            data = min(entries, key=lambda name: entries[name]["start"])
            entries[data]["scored"].append({"model": model, "when": pd.Timestamp.now("UTC").isoformat()})
            self._write("holdouts", data, entries[data])
            return _combined(series, entries)

    def release(self, series: Data) -> None:
        """Stop holding out the rows of `series`. A holdout ends once all the rows that it began with are released."""
        with self._locked():
            for data, entry in self._holdouts(self._same_as(self._register(series))).items():
                if (last := int(series.time[-1])) >= entry["start"]:
                    ended = last >= Sketch(*self._read("sketches", data)).last
                    self._write("holdouts", data, entry | {"start": last + 1, "ended": ended})

    def holds_any_out(self) -> bool:
        return any(not self._read("holdouts", name).get("ended") for name in self._names("holdouts"))

    def seen_since(self, series: Data, row: int, key: str) -> int:
        """How many trials on this data, other than `key`, reached `row` or beyond."""
        with self._locked():
            trials = self._trials(self._same_as(self._register(series)))
        return sum(entry["last"] >= int(series.time[row]) and entry["trial"]["key"] != key for entry in trials)

    def history_of(self, series: Data) -> tuple[bool, int]:
        """Whether this market has a holdout, and how many trials were made on it. Nothing is written."""
        same = self._same_market(series, fingerprint(series))
        return bool(self._holdouts(same)), len(self._trials(same))

    def _register(self, series: Data) -> str:
        """The name of this data, however it is adjusted. New data also records which known ones are its market."""
        data = fingerprint(series)
        if not self._is_registered(series, data):
            same, own = self._same_market(series, data) - {data}, outline(series)
            for name in sorted(same.intersection(self._names("outlines"))):
                if same_history(self._read("outlines", name), own):
                    return name
            self._write("outlines", data, own)
            self._write("sketches", data, Sketch.of(series))
            if members := member_sketches(series):
                self._write("members", data, members)
            self._write("data", data, sorted(same))
        return data

    def _is_registered(self, series: Data, data: str) -> bool:
        kinds = ("data", "members") if isinstance(series, Panel) else ("data",)
        return all(self._path(kind, data).exists() for kind in kinds)

    def _same_market(self, series: Data, data: str) -> set[str]:
        """The names of the data sets that are the same market as `series`, whose own name is `data`."""
        same = self._same_as(data) if self._path("data", data).exists() else {data}
        if self._is_registered(series, data):
            return same
        sketch, members, portfolios = Sketch.of(series), member_sketches(series), self._names("members")
        for name in set(self._names("sketches")) - same:
            other = Sketch(*self._read("sketches", name))
            others = [Sketch(*entry) for entry in self._read("members", name)] if name in portfolios else [other]
            if sketch.matches(other) or share_instruments(members or [sketch], others):
                same.add(name)
        return same

    def _same_as(self, data: str) -> set[str]:
        return {data, *self._read("data", data), *(n for n in self._names("data") if data in self._read("data", n))}

    def _trials(self, same: set[str]) -> list[dict[str, Any]]:
        return [entry for name in self._names("trials") if same & _data_of(entry := self._read("trials", name))]

    def _holdouts(self, same: set[str]) -> dict[str, dict[str, Any]]:
        names = sorted(same & {*self._names("holdouts")})
        return {name: entry for name in names if not (entry := self._read("holdouts", name)).get("ended")}

    @contextmanager
    def _locked(self) -> Iterator[None]:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            used_folders[self.folder.resolve()] = str(Path.cwd())
            with FileLock(self.folder / "lock"):
                yield
        except OSError as error:
            raise StoreError(f"The study folder {self.folder} cannot be used: {error}. Choose another.") from None

    def _path(self, kind: str, name: str) -> Path:
        return self.folder / kind / f"{name}.json"

    def _names(self, kind: str) -> list[str]:
        return sorted(path.stem for path in (self.folder / kind).glob("*.json"))

    def _read(self, kind: str, name: str) -> Any:
        path = self._path(kind, name)
        try:
            return json.loads(path.read_bytes())
        except OSError as error:
            raise StoreError(f"The study folder {self.folder} cannot be used: {error}. Choose another.") from None
        except ValueError:
            raise StoreError(f"{path} is damaged. Restore it, or delete it and the study will forget it.") from None

    def _write(self, kind: str, name: str, value: object) -> None:
        write_bytes(self._path(kind, name), json.dumps(value, allow_nan=False).encode())


def _data_of(trial: Mapping[str, Any]) -> set[str]:
    return {trial["data"], trial.get("extended", trial["data"])}


def _combined(series: Data, entries: Mapping[str, Mapping[str, Any]]) -> Holdout:
    earliest = min(entries.values(), key=lambda entry: entry["start"])
    return Holdout(
        first_row=int(np.searchsorted(series.time, earliest["start"])),
        time=pd.Timestamp(earliest["start"], tz=None if series.zone is None else "UTC").isoformat(),
        seen_by=earliest["seen_by"],
        scored=len({scoring["model"] for entry in entries.values() for scoring in entry["scored"]}),
    )
