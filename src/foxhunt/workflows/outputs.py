"""Writing a job's results into its folder."""

import platform
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from foxhunt._version import __version__
from foxhunt.core.devices import Device
from foxhunt.core.files import write_json, write_table
from foxhunt.data.describe import describe
from foxhunt.data.panel import Data
from foxhunt.report import write_report
from foxhunt.store.formats import FORMAT


def provenance(command: str, series: Data, device: Device, recurrence: str) -> dict[str, Any]:
    """The part of summary.json that says what was run on what."""
    data = describe(series)
    libraries = {name: version(name) for name in ("jax", "jaxlib", "equinox", "optax", "numpy", "pandas")}
    return {
        "format_version": FORMAT,
        "command": command,
        "data": data,
        "data_hash": data["fingerprint"],
        "device": "cpu" if device.platform == "cpu" else f"gpu ({device.device_kind})",
        "recurrence": recurrence,
        "versions": {"foxhunt": __version__, "python": platform.python_version(), **libraries},
    }


def write_results(folder: Path, summary: Mapping[str, Any], **tables: pd.DataFrame) -> None:
    """The summary goes after the tables, since it is what marks a folder as finished."""
    for name, table in tables.items():
        write_table(folder / f"{name}.parquet", table)
    write_json(folder / "summary.json", summary)
    write_report(folder)
