"""All of a job's settings, from a preset, a TOML file and keyword options, each overriding the one before."""

import os
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

import tomli_w
from pydantic import (
    BaseModel,
    Field,
    ModelWrapValidatorHandler,
    PrivateAttr,
    TypeAdapter,
    ValidationError,
    model_validator,
)
from pydantic_core import ErrorDetails

from foxhunt.core.errors import ConfigError
from foxhunt.core.names import did_you_mean, similar_names
from foxhunt.core.settings import Section
from foxhunt.data.settings import DataSettings
from foxhunt.evidence.settings import EvidenceSettings
from foxhunt.forecaster.settings import PRESETS as FORECASTER_PRESETS
from foxhunt.forecaster.settings import ForecasterSettings
from foxhunt.market.settings import MarketSettings, RiskSettings
from foxhunt.trader.settings import PRESETS as TRADER_PRESETS
from foxhunt.trader.settings import TraderSettings
from foxhunt.training.splits import SplitSettings

ConfigSource = str | os.PathLike[str] | Mapping[str, Any] | None

OPTIONS = {
    **{name: (name,) for name in ("preset", "seed", "device", "refit", "study", "holdout")},
    **{name: ("data", name) for name in DataSettings.model_fields},
    **{name: ("market", name) for name in MarketSettings.model_fields},
    "seeds": ("trader", "seeds"),
    **{name: ("split", name) for name in ("folds", "start", "end", "test_from")},
    **{name: ("risk", name) for name in ("max_leverage", "max_weight", "max_net", "neutral")},
    "horizons": ("forecaster", "horizons"),
    "vouch": ("evidence", "vouch"),
}
"""The settings that have a short name, and where each lives in the TOML file. The common ones have it as a flag."""

PORTFOLIO_DEFAULTS = {
    "market": {"levels": (-1.0, -0.75, -0.5, -0.25, 0.0, 0.25, 0.5, 0.75, 1.0)},
    "forecaster": {"horizons": (10, 30, 60)},
    "trader": {"conviction": 2.0},
}
"""Where a portfolio starts from other settings than one instrument does."""

RETIRED: dict[str, Any] = {
    "feature_version": 2,
    "forecaster.term_bar": 2.7,
    "forecaster.move_weight": 1.0,
    "forecaster.doubt": 2.0,
    "forecaster.window": 25,
    "trader.follow_costs": True,
    "trader.smooth_pasting": True,
    "trader.updates_per_round": 5,
    "trader.target_rate": 0.2,
    "trader.episode_length": 128,
    "trader.exploration": 0.1,
    "trader.kappa": 0.01,
}
"""Settings of earlier releases, with their last defaults. A file may still name them, to no effect."""

_UNKNOWN = object()
S = TypeVar("S", bound=BaseModel)


class Config(Section):
    preset: Literal["quick", "standard", "full"] = "standard"
    """The sizes of the models and of their training. It means the same on every device."""
    seed: int = Field(0, ge=0, lt=2**32)
    """The seed of every random number. The same data, settings, seed, devices and versions give the same result."""
    device: Literal["auto", "cpu", "gpu"] = "auto"
    """Where to train. "auto" takes the GPUs if there are any, and otherwise the CPU."""
    mixed_precision: bool = True
    """Train the trader's trunk in bfloat16 on NVIDIA GPUs from Ampere on. Decisions are always made in float32."""
    refit: bool = False
    """Save a model trained on the latest rows too, which no test has judged, instead of the last fold's model."""
    study: str | None = None
    """The folder that counts the trials made on each data set. By default .foxhunt-study beside the run folder."""
    holdout: float | None = Field(None, gt=0, lt=1)
    """The last share of the rows to keep out of this and every later run in the study."""
    checkpoint_seconds: float = Field(30.0, ge=0)
    """The least time between two checkpoints, in seconds."""
    data: DataSettings = DataSettings()
    """How the data is read. Most files need none of these."""
    split: SplitSettings = SplitSettings()
    """How the rows are cut into walk-forward folds."""
    market: MarketSettings = MarketSettings()
    """The account, the positions that the trader may take, and the costs."""
    risk: RiskSettings = RiskSettings()
    """Limits on the trader's orders, in the backtest and live. A limit that is not set does not apply."""
    forecaster: ForecasterSettings = ForecasterSettings()
    """The forecaster's labels, network and training."""
    trader: TraderSettings = TraderSettings()
    """The trader's network and training."""
    evidence: EvidenceSettings = EvidenceSettings()
    """How much evidence a verdict needs."""
    _retired: dict[str, Any] = PrivateAttr({})

    @model_validator(mode="wrap")
    @classmethod
    def _set_retired_aside(cls, given: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        if not isinstance(given, Mapping):
            return validate(given)
        config = validate(_without_retired(given))
        retired = ((name, value) for name, value in flatten(given) if name in RETIRED)
        config._retired = {name: TypeAdapter(type(RETIRED[name])).validate_python(value) for name, value in retired}
        return config

    @property
    def retired(self) -> dict[str, Any]:
        """What was given for settings of earlier releases."""
        return self._retired

    def dotted(self) -> dict[str, Any]:
        """Every setting by its dotted name, as JSON holds it."""
        return dict(flatten(self.model_dump(mode="json")))

    def to_toml(self) -> str:
        return tomli_w.dumps(self.model_dump(mode="json", exclude_none=True))


def configure(source: ConfigSource = None, **options: Any) -> Config:
    """`source` is a TOML file or a dict laid out like one. An option that is None is not set.

    An option is a short name of `OPTIONS`, a setting's dotted name, or a table's name with a dict of its settings.
    """
    given = read_settings(source)
    if "preset" in given and options.get("preset") not in (None, given["preset"]):
        given = _without_sizes(given)
    chosen: dict[tuple[str, ...], Any] = {}
    for path, value in _settings_in(options):
        if path in chosen:
            raise given_twice(".".join(path), chosen[path], value)
        chosen[path], given = value, merge(given, nest(path, _as_setting(path[-1], value)))
    defaults = _sizes(str(given.get("preset", "standard")))
    if checked(Config, {"data": given.get("data", {})}).data.portfolio:
        defaults = merge(defaults, PORTFOLIO_DEFAULTS)
    return checked(Config, merge(defaults, given))


def setting_names(model: type[BaseModel] = Config) -> list[str]:
    """Every setting's dotted name."""
    return [name for name, _ in flatten(model().model_dump())]


def short_name(setting: str) -> str | None:
    """The keyword option of the setting with this dotted name, if it has one."""
    return next((name for name, path in OPTIONS.items() if ".".join(path) == setting), None)


def no_such_setting(name: str, model: type[BaseModel] = Config) -> str:
    return f"There is no setting {name!r}.{did_you_mean(similar_names(name, setting_names(model)))}"


def given_twice(name: str, first: object, second: object) -> ConfigError:
    return ConfigError(f"{name} is given twice, as {first!r} and as {second!r}. Leave one out.")


def _settings_in(options: Mapping[str, Any]) -> Iterator[tuple[tuple[str, ...], Any]]:
    """The path and value of each setting that `options` give. Validation finds a table's unknown keys."""
    for name, value in options.items():
        path = OPTIONS.get(name) or tuple(name.split("."))
        if path[0] not in Config.model_fields and name not in RETIRED:
            raise ConfigError(no_such_setting(name) if path[1:] else _no_such_option(name))
        if name not in OPTIONS and isinstance(value, Mapping) and value:
            yield from _settings_in({f"{name}.{key}": item for key, item in value.items()})
        elif value is not None:
            yield path, value


def _no_such_option(name: str) -> str:
    def spelt(setting: str) -> str:
        table, _, key = setting.rpartition(".")
        return short_name(setting) or (f'{table}={{"{key}": ...}}, a setting of [{table}]' if table else key)

    return f"There is no option {name!r}.{did_you_mean(map(spelt, similar_names(name, setting_names())))}"


def read_settings(source: ConfigSource) -> dict[str, Any]:
    return dict(source) if isinstance(source, Mapping) else read_toml(source) if source is not None else {}


def data_settings(source: ConfigSource, options: Mapping[str, Any]) -> DataSettings:
    """For a command that only reads data: `options` must all be about reading."""
    for name in options:
        if name.removeprefix("data.") not in DataSettings.model_fields:
            meant = [key[5:] for key in similar_names(name, setting_names()) if key.startswith("data.")]
            raise ConfigError(f"{name!r} is not an option of reading data.{did_you_mean(meant)}")
    return configure(source, **options).data


def checked(model: type[S], values: Mapping[str, Any]) -> S:
    """`model` made from `values`, or a ConfigError that names every fault."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise ConfigError(" ".join(_explain(model, fault) for fault in error.errors())) from None


def read_toml(path: str | os.PathLike[str]) -> dict[str, Any]:
    try:
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"The settings file {path} cannot be read: {error.strerror}.") from None
    except ValueError as error:
        raise ConfigError(f"The settings file {path} is not TOML in UTF-8: {error}.") from None


def _sizes(preset: str) -> dict[str, dict[str, Any]]:
    return {
        "forecaster": FORECASTER_PRESETS.get(preset, {}),
        "trader": TRADER_PRESETS.get(preset, {}),
        "split": {"folds": {"quick": 2, "full": 5}.get(preset, SplitSettings().folds)},
    }


def _without_sizes(given: dict[str, Any]) -> dict[str, Any]:
    """Less what only repeats its own preset. A run's config.toml spells that out, and would override any other."""
    own = merge(Config().model_dump(), _sizes(str(given["preset"])))
    return given | {
        table: {name: value for name, value in given[table].items() if value != own[table].get(name, _UNKNOWN)}
        for table in _sizes("standard")
        if isinstance(given.get(table), Mapping)
    }


def _without_retired(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    return {
        name: _without_retired(value, f"{name}.") if isinstance(value, Mapping) else value
        for name, value in table.items()
        if f"{prefix}{name}" not in RETIRED
    }


def _as_setting(name: str, value: object) -> Any:
    if name in ("vouch", "neutral", "signals") and isinstance(value, str | list | tuple):
        texts = [value] if isinstance(value, str) else value
        return tuple(part.strip() for text in texts for part in str(text).split(","))
    if name in ("features", "columns") and isinstance(value, str):
        return (value,)
    if name == "columns" and isinstance(value, Mapping):
        return tuple(f"{role}={column}" for role, column in value.items())
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def nest(path: tuple[str, ...], value: object) -> Any:
    return {path[0]: nest(path[1:], value)} if path else value


def merge(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for name, value in over.items():
        under = merged.get(name)
        merged[name] = merge(under, value) if isinstance(under, Mapping) and isinstance(value, Mapping) else value
    return merged


def flatten(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in table.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _explain(model: type[BaseModel], fault: ErrorDetails) -> str:
    name = ".".join(str(part) for part in fault["loc"])
    message = fault["msg"].removeprefix("Value error, ").rstrip(".")
    if fault["type"] == "extra_forbidden":
        return no_such_setting(name, model)
    if fault["type"] == "value_error":
        return f"In {name}: {message}."
    return f"{name} is {fault['input']!r}: {message[0].lower()}{message[1:]}."
