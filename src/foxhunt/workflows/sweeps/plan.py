"""A plan's instruments and search, spelt out as the settings of each trial."""

import itertools
import json
import math
import os
import random
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import Field, StrictFloat, StrictInt, model_validator

from foxhunt.config import Config, checked, configure, merge, nest, read_toml
from foxhunt.core.errors import ConfigError
from foxhunt.core.settings import Section
from foxhunt.workflows.judging.settings import PositionSettings, split_settings

PlanSource = str | os.PathLike[str] | Mapping[str, Any]
Dotted = dict[str, Any]

_MOST_TRIALS = 10_000
_ONE_FOR_ALL = ("evidence", "study", "holdout", "device")
"""Settings that all trials must share, so that none gets an easier test than the others."""
_WORK = ("positions", "model", "update")
_OF_AN_UPDATE = ("device", "study", "split.end")


@dataclass(frozen=True, eq=False)
class Candidate:
    """A trial as the plan states it."""

    instrument: str
    source: Any
    varied: Dotted
    """The values that the search gave it."""
    config: Config
    positions: Any = None
    model: Any = None
    update: str | None = None
    """With one of these three, the trial is not a `run`."""
    reading: PositionSettings = field(default_factory=PositionSettings)
    """How `positions` are read."""


class _Range(Section):
    low: StrictInt | StrictFloat = 0
    high: StrictInt | StrictFloat = 0
    log: bool = False

    @model_validator(mode="after")
    def _is_a_range(self) -> "_Range":
        if self.model_fields_set and (not {"low", "high"} <= self.model_fields_set or self.low >= self.high):
            raise ValueError("a range needs a low and a high above it")
        if self.log and self.low <= 0:
            raise ValueError("a range with log = true needs a low above 0")
        return self

    def at(self, share: float) -> float:
        whole = isinstance(self.low, int) and isinstance(self.high, int)
        low, high = self.low, self.high + whole
        value = low * (high / low) ** share if self.log else low + (high - low) * share
        # Rounding keeps the last bits of a machine's power function out of a trial's name.
        return min(max(math.floor(value) if whole else float(f"{value:.6g}"), self.low), self.high)


class _Random(Section):
    trials: int = Field(10, ge=1, le=_MOST_TRIALS)
    seed: int = Field(0, ge=0)
    over: Dotted = Field(default_factory=dict)


class _Plan(Section):
    instruments: dict[str, Dotted] = Field(default_factory=dict)
    settings: Dotted = Field(default_factory=dict)
    grid: Dotted = Field(default_factory=dict)
    random: _Random | None = None


def read_plan(source: PlanSource) -> list[Candidate]:
    """Every instrument under every point of the search, with its settings checked. No data is read."""
    plan = checked(_Plan, source if isinstance(source, Mapping) else read_toml(source))
    if not plan.instruments:
        raise ConfigError('The plan has no instrument. Add a table such as [instruments.btc] with source = "FILE".')
    base, points = dict(_dotted(plan.settings)), _points(plan)
    _refuse_own_rules(points[0], "The search")
    candidates = []
    for name, table in plan.instruments.items():
        if table.get("source") is None:
            raise ConfigError(f'The instrument {name!r} has no source. Give it source = "FILE", or a list of files.')
        own = dict(_dotted({key: value for key, value in table.items() if key != "source"}))
        _refuse_own_rules(own, f"The instrument {name!r}")
        _refuse_twice(own, points[0], f"the instrument {name!r} and the search")
        for varied in points:
            settings, shown = base | own | varied, _shown(varied, points)
            work = {key: settings.pop(key) for key in _WORK if key in settings}
            try:
                work["reading"], settings = split_settings(settings, "positions" in work)
                _require_one_job({key: work[key] for key in _WORK if key in work}, settings, varied)
                config = configure(_nested(settings))
            except ConfigError as error:
                raise ConfigError(f"For {describe(name, shown)}: {error}") from None
            candidates.append(Candidate(name, table["source"], _as_settled(shown, config), config, **work))
    return candidates


def model_name(model: object) -> str:
    """Its class and parameters, the same in any process."""
    if type(model).__repr__ is not object.__repr__:
        return " ".join(repr(model).split())
    parameters = ", ".join(f"{name}={value!r}" for name, value in getattr(model, "__dict__", {}).items())
    return f"{type(model).__name__}({parameters})"


def _shown(varied: Dotted, points: list[Dotted]) -> Dotted:
    """With a name in place of a model or a table of positions."""
    shown = dict(varied)
    if "model" in varied:
        shown["model"] = model_name(varied["model"])
    if isinstance(given := varied.get("positions", ""), str | os.PathLike):
        return shown | {"positions": os.fspath(given)} if "positions" in varied else shown
    tables = list(dict.fromkeys(id(point["positions"]) for point in points))
    return shown | {"positions": f"table {tables.index(id(given)) + 1}"}


def _require_one_job(work: Dotted, settings: Dotted, varied: Dotted) -> None:
    if len(work) > 1:
        raise ConfigError(f"A trial cannot have both {' and '.join(work)}. Leave one out.")
    if "update" not in work:
        return
    if not isinstance(work["update"], str):
        raise ConfigError(f"update is {work['update']!r}, but must be the path of a run folder.")
    if others := [*varied, *(name for name in settings if name not in _OF_AN_UPDATE)]:
        raise ConfigError(
            f"An update keeps the settings of its run, so the plan cannot set or vary {others[0]}. It takes only "
            f"{', '.join(_OF_AN_UPDATE)}, and an instrument for each run."
        )


def describe(instrument: str, varied: Dotted) -> str:
    settings = ", ".join(f"{name} = {json.dumps(own, ensure_ascii=False, default=str)}" for name, own in varied.items())
    return f"{instrument} with {settings}" if varied else instrument


def _points(plan: _Plan) -> list[Dotted]:
    grid = dict(_dotted(plan.grid))
    for name, values in grid.items():
        if not _is_choice(values):
            raise ConfigError(f"In the grid, {name} is {values!r}, but must be a list of the values to try.")
    draws = _draws(plan.random) if plan.random else [{}]
    _refuse_twice(grid, draws[0], "the grid and the random search")
    count = len(plan.instruments) * len(draws) * math.prod(map(len, grid.values()))
    if count > _MOST_TRIALS:
        raise ConfigError(f"The plan has {count:,} trials, and the most is {_MOST_TRIALS:,}. Try a random search.")
    return [
        dict(zip(grid, values, strict=True)) | draw for draw in draws for values in itertools.product(*grid.values())
    ]


def _draws(search: _Random) -> list[Dotted]:
    """Each value has a generator of its own, so that a longer search begins with the shorter one."""
    draws: list[Dotted] = [{} for _ in range(search.trials)]
    spaces = dict(_dotted(search.over))
    if not spaces:
        raise ConfigError("The random search has nothing to vary. Name the settings in the table [random.over].")
    for name, space in spaces.items():
        if isinstance(space, Mapping):
            try:
                space = checked(_Range, space)
            except ConfigError as error:
                raise ConfigError(f"The range of {name} is wrong: {str(error).removeprefix('In : ')}") from None
        elif not _is_choice(space):
            raise ConfigError(f"In random.over, {name} is {space!r}, but must be a list or {{low = ..., high = ...}}.")
        for number, draw in enumerate(draws):
            share = random.Random(f"{search.seed} {number} {name}").random()
            draw[name] = space.at(share) if isinstance(space, _Range) else space[int(share * len(space))]
    return draws


def _is_choice(values: object) -> bool:
    """A table among the values could hide a setting from the checks on names."""
    return isinstance(values, list | tuple | range) and bool(values) and not any(isinstance(v, Mapping) for v in values)


def _dotted(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML nests a.b and keeps "a.b" whole; here they are the same. A range stays in one piece."""
    for name, value in table.items():
        if isinstance(value, Mapping) and value.keys().isdisjoint(_Range.model_fields):
            yield from _dotted(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", os.fspath(value) if isinstance(value, os.PathLike) else value


def _nested(settings: Dotted) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for name, value in settings.items():
        if inner := [other for other in settings if other.startswith(f"{name}.")]:
            raise ConfigError(f"{name} cannot be both a value and the table that holds {inner[0]}.")
        nested = merge(nested, nest(tuple(name.split(".")), value))
    return nested


def _as_settled(varied: Dotted, config: Config) -> Dotted:
    """The varied values as the settings hold them, which is plain JSON."""
    settled = config.dotted()
    return {name: settled.get(name, value) for name, value in varied.items()}


def _refuse_own_rules(settings: Dotted, owner: str) -> None:
    for name in settings:
        if name.partition(".")[0] in _ONE_FOR_ALL:
            raise ConfigError(f"{owner} sets {name}, which must be the same for all trials. Move it to [settings].")


def _refuse_twice(first: Dotted, second: Dotted, owners: str) -> None:
    if both := sorted(first.keys() & second.keys()):
        raise ConfigError(f"Both {owners} set {both[0]}. Leave it out of one.")
