"""Rows whose columns have known meanings: what readers produce and cleaning works on."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from foxhunt.data.panel import Spec
from foxhunt.data.series import Floats, Ints

EXTRA = "extra:"
"""The prefix of the user's own feature columns."""
FACTOR = "factor:"
"""The prefix of a column of adjustment factors. Its power, a colon and its heading follow."""


@dataclass(frozen=True)
class Rows:
    label: str
    """The file or files, for messages."""
    format: str
    kind: Literal["bars", "ticks", "book"]
    """Ticks are bars of one price, which may share a stamp."""
    columns: dict[str, np.ndarray]
    """By role, "time" among them. A book's prices and sizes have a column for each level."""
    zone: str | None = None
    stamp: Literal["start", "end"] = "start"
    symbols: tuple[str, ...] = ("",)
    """What the column "symbol" indexes. Without that column, the first serves throughout."""
    side: Literal["bid", "ask"] | None = None
    """The side of the market that the prices are, where they are known not to be trades or mids."""
    publisher: int | None = None
    """Databento's number for the feed."""
    specs: tuple[Spec, ...] = ()
    """The terms of each of `symbols`, where the table has columns for them."""

    def __len__(self) -> int:
        return len(self.time)

    @property
    def time(self) -> Ints:
        return self.columns["time"]

    def arrival(self) -> Ints:
        """When each row arrived: its stamp, plus the column "lag" if there is one."""
        return self.time + self.columns["lag"] if "lag" in self.columns else self.time

    def price(self) -> Floats:
        """The close, or a book's mid."""
        if self.kind == "book":
            return (self.columns["bid_price"][:, 0] + self.columns["ask_price"][:, 0]) / 2
        return self.columns["close"]

    def take(self, index: np.ndarray | slice) -> Rows:
        if isinstance(index, np.ndarray) and index.dtype == bool and index.all():
            return self
        return replace(self, columns={name: values[index] for name, values in self.columns.items()})

    def by_symbol(self) -> Iterator[Rows]:
        """Each symbol's rows, in the order in which they were read."""
        if "symbol" not in self.columns:
            yield self
            return
        order = np.argsort(self.columns["symbol"], kind="stable")
        ends = np.cumsum(np.bincount(self.columns["symbol"], minlength=len(self.symbols)))
        for i, own in enumerate(np.split(order, ends[:-1])):
            yield replace(self.having(symbol=None).take(own), symbols=(self.symbols[i],), specs=self.specs[i : i + 1])

    def having(self, **columns: np.ndarray | None) -> Rows:
        """The same rows with columns added, replaced, or removed by None."""
        merged = {**self.columns, **columns}
        return replace(self, columns={name: values for name, values in merged.items() if values is not None})


def concatenate(pieces: list[Rows]) -> Rows:
    """Pieces of one kind, in the order given. A column that a piece lacks has no values there."""
    if len(pieces) == 1:
        return pieces[0]
    columns = {}
    for name in dict.fromkeys(name for piece in pieces for name in piece.columns):
        arrays = [piece.columns.get(name, np.full(len(piece), np.nan)) for piece in pieces]
        if arrays[0].ndim == 2:
            depth = min(array.shape[1] for array in arrays)
            arrays = [array[:, :depth] for array in arrays]
        columns[name] = np.concatenate(arrays)
    return replace(pieces[0], columns=columns)
