"""Reading what the report needs from a run folder."""

import json
from collections.abc import Iterator, Set
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from foxhunt.core.errors import StoreError
from foxhunt.evidence.summary import Summary
from foxhunt.store.formats import read_json

StageHealth = dict[str, np.ndarray]
"""One stage's figures by name, of shape (epochs, members, ...). `epoch` has the first axis only."""


def read_summary(folder: Path) -> Summary:
    return cast(Summary, read_json(folder / "summary.json"))


def column_names(path: Path) -> list[str]:
    with _opened(path) as file:
        return list(file.schema_arrow.names)


def read_table(path: Path, columns: list[str] | None = None) -> pd.DataFrame:
    """Of `columns`, those that the file has. Among them the symbols are categories, which are quicker to group."""
    with _opened(path, categories={"symbol"}.intersection(columns or ())) as file:
        return file.read(columns and [name for name in columns if name in file.schema_arrow.names]).to_pandas()


def of_symbol(table: pd.DataFrame, symbol: str) -> pd.DataFrame:
    """A table with no `symbol` is of one instrument."""
    return table[table.symbol == symbol] if "symbol" in table else table


def lines_by(table: pd.DataFrame, *names: str) -> dict[Any, np.ndarray]:
    """The numbers of the lines that share their values in those of these columns that the table has."""
    known = [name for name in names if name in table]
    return table.groupby(known, observed=True).indices if known else {"": np.arange(len(table))}


@contextmanager
def _opened(path: Path, categories: Set[str] = frozenset()) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(path, read_dictionary=list(categories & {*pq.read_schema(path).names})) as file:
            yield file
    except (OSError, pa.ArrowException):
        raise StoreError(f"{path} is missing or damaged, so the report cannot be built. Run the job again.") from None


def read_health(folder: Path) -> dict[str, StageHealth]:
    """By stage. An epoch that was repeated after a resume counts once, and a line that a crash cut short not at all."""
    path = folder / "health.jsonl"
    stages: dict[str, dict[int, dict[str, Any]]] = {}
    for text in path.read_bytes().splitlines() if path.exists() else []:
        try:
            record = json.loads(text)
        except ValueError:
            continue
        stages.setdefault(record.pop("stage"), {})[record["epoch"]] = record
    return {
        stage: {name: np.array([records[epoch][name] for epoch in sorted(records)]) for name in records[min(records)]}
        for stage, records in stages.items()
    }


def member_names(health: StageHealth) -> list[str]:
    return [f"fold {f}, member {m}" for f, m in zip(health["fold"][0], health["member"][0], strict=True)]


def figures(health: StageHealth) -> StageHealth:
    """Without the entries that only say whose record it is."""
    return {name: values for name, values in health.items() if values.ndim > 1 and name not in ("fold", "member")}
