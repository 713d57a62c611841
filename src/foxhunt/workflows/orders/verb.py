"""The verb `orders`."""

import json
import os
import warnings
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from foxhunt.core.errors import ConfigError, DataWarning, StoreError, naming_arguments
from foxhunt.core.files import write_bytes, write_table
from foxhunt.core.progress import showing
from foxhunt.core.text import strict
from foxhunt.data import load as reading
from foxhunt.store.launch import warn_if_aside
from foxhunt.store.models import open_model
from foxhunt.workflows.inputs import require_no_input, require_run_kept
from foxhunt.workflows.orders.book import order_book, require_usual_sizes
from foxhunt.workflows.orders.freshness import require_fresh


@naming_arguments()
@showing()
def orders(
    run: str | os.PathLike[str],
    data: Any,
    out: str | os.PathLike[str] | None = None,
    *,
    held: Any,
    equity: Any = None,
    fills: Any = None,
    as_of: str | date | None = None,
    closes_at: str | None = None,
    largest: float = 5.0,
    max_units: float | None = None,
    guard: Literal["flat", "warn", "off"] = "flat",
    **options: Any,
) -> pd.DataFrame:
    """What the strategy of `run` would order at the last bar of `data`, from an account that has `held`.

    `held` is a file or a table of `symbol` and `units`, or a dict. A strategy with a stop also needs the account's
    `equity` by date, or its `fills`. `as_of` is the time now, and `closes_at` when a daily bar closes. No order may be
    over `largest` times the backtest's largest position. `options` are as for `Agent`, with `capital` among them.

    `out` is replaced, as CSV, Parquet or JSON. It is removed first, so that a refusal leaves no old orders behind.
    """
    if not largest > 0:
        raise ConfigError(f"--largest is {largest!r}, but must be above 0.")
    tables, options = reading.split_tables(data, options)
    folder, (strategy, settings, _) = Path(run), open_model(run, max_units, **options)
    if out is not None:
        named = [settings.instruments, settings.fx, settings.join, settings.benchmark, options.get("financing_rate")]
        require_no_input([Path(out)], data, tables, held, equity, fills, named)
        require_run_kept(Path(out), folder)
        _remove_earlier_orders(Path(out))
    warn_if_aside(strategy)
    series = reading.load(
        data, settings, least_rows=1, known=strategy.known_terms, trained=strategy.origin.joins, **tables
    )
    require_fresh(series, as_of, closes_at)
    usual = partial(require_usual_sizes, folder, open_model(run).strategy, strategy, largest)
    table, doubts = order_book(strategy, series, settings, guard, held, fills, equity, usual)
    for text in doubts:
        warnings.warn(text, DataWarning, stacklevel=4)
    if out is not None and Path(out).suffix.lower() == ".json":
        write_bytes(Path(out), as_json(table).encode())
    elif out is not None:
        write_table(Path(out), table)
    return table


def as_json(table: pd.DataFrame) -> str:
    lines = table.drop(columns="time").to_dict("records")
    return json.dumps(strict({"time": table.time.iloc[0].isoformat(), "orders": lines}), indent=2)


def _remove_earlier_orders(path: Path) -> None:
    """Any other file is somebody's work."""
    if path.exists():
        content = path.read_bytes() if path.is_file() else b""
        if not path.is_file() or (content and not all(word in content for word in (b"wanted", b"held", b"order"))):
            raise StoreError(f"{path} already exists, and holds no orders. Choose another --out.")
        path.unlink()
