"""Train a forecaster and a trader on your own bars or order books, and learn whether they earn money after costs.

The names below are the public API. Every module under `foxhunt` is private, and may change in any release.
"""

from typing import TYPE_CHECKING, Any

from foxhunt._version import __version__
from foxhunt.api import demo, forecast, inspect, load, predict, run, simulate
from foxhunt.errors import ConfigError, DataError, DataWarning, FoxhuntError, StoreError, TrainingError
from foxhunt.live.environment import make_env
from foxhunt.live.export import export
from foxhunt.results import Run, open_run
from foxhunt.sweeps import Sweep, sweep

if TYPE_CHECKING:
    from foxhunt.live.agent import Agent, Decision

__all__ = [
    "Agent",
    "ConfigError",
    "DataError",
    "DataWarning",
    "Decision",
    "FoxhuntError",
    "Run",
    "StoreError",
    "Sweep",
    "TrainingError",
    "__version__",
    "demo",
    "export",
    "forecast",
    "inspect",
    "load",
    "make_env",
    "open_run",
    "predict",
    "run",
    "simulate",
    "sweep",
]


def __getattr__(name: str) -> Any:
    """These bring JAX with them, which reading data does not need."""
    if name in ("Agent", "Decision"):
        from foxhunt.live import agent

        return getattr(agent, name)
    raise AttributeError(f"module 'foxhunt' has no attribute {name!r}")
