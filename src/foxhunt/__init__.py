"""Train a forecaster and a trader on your own bars or order books, and learn whether they earn money after costs.

The names below are the public API. Every module under `foxhunt` is private, and may change in any release.
"""

from foxhunt._version import __version__
from foxhunt.api import demo, forecast, inspect, load, predict, run, simulate
from foxhunt.errors import ConfigError, DataError, DataWarning, FoxhuntError, StoreError, TrainingError
from foxhunt.results import Run, open_run

__all__ = [
    "ConfigError",
    "DataError",
    "DataWarning",
    "FoxhuntError",
    "Run",
    "StoreError",
    "TrainingError",
    "__version__",
    "demo",
    "forecast",
    "inspect",
    "load",
    "open_run",
    "predict",
    "run",
    "simulate",
]
