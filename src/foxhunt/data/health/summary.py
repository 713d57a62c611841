"""The data's health for `inspect`, the summary and the report: each defect's count and first places."""

from typing import Any

import numpy as np
import pandas as pd

from foxhunt.core import progress
from foxhunt.core.text import counted
from foxhunt.data.health.defects import KINDS, find_defects
from foxhunt.data.notes import listed
from foxhunt.data.panel import Data, Panel
from foxhunt.data.series import Series, stamps
from foxhunt.data.stale import Mask
from foxhunt.data.views import instruments

_FIRST = 3


@progress.task("Checking the data")
def health(data: Data) -> list[dict[str, Any]]:
    """An entry for each kind of defect that any instrument has. It is empty for sound data."""
    many = isinstance(data, Panel)
    found = [(series, find_defects(series)) for series in instruments(data)]
    return [
        _entry(name, having, many)
        for name in KINDS
        if (having := [(series, defects[name]) for series, defects in found if name in defects])
    ]


def _entry(name: str, having: list[tuple[Series, Mask]], many: bool) -> dict[str, Any]:
    places = [place for series, rows in having for place in _places(series, rows, many)]
    places = sorted(places, key=lambda place: place["time"])[:_FIRST]
    count = sum(int(rows.sum()) for _, rows in having)
    symbols = [series.source.symbol for series, _ in having] if many else []
    where = f" of {listed(symbols, _FIRST)}" if many else ""
    what = KINDS[name].what
    if name == "unapplied":
        what += f" ({listed(dict.fromkeys(column for series, _ in having for column in series.source.unapplied))})"
    told = "; ".join(_told(place, name in ("unit_change", "split", "unapplied")) for place in places)
    text = f"{what[0].upper()}{what[1:]}: {counted(count, 'row')}{where}, first {told}."
    return {"kind": name, "rows": count, "symbols": symbols, "first": places, "text": text}


def _places(series: Series, rows: Mask, many: bool) -> list[dict[str, Any]]:
    """The first runs of suspect rows."""
    edges = np.flatnonzero(np.diff(rows, prepend=False, append=False))[: 2 * _FIRST].reshape(-1, 2)
    return [
        {
            **({"symbol": series.source.symbol} if many else {}),
            "row": int(first),
            "rows": int(stop - first),
            "time": stamps(series.time[[first]], series.zone)[0].isoformat(),
            "price_before": float(series.price[max(first - 1, 0)]),
            "price": float(series.price[first]),
        }
        for first, stop in edges
    ]


def _told(place: dict[str, Any], with_prices: bool) -> str:
    time = pd.Timestamp(place["time"])
    text = f"on {time.date()}" if time == time.normalize() else f"at {place['time'].replace('+00:00', 'Z')}"
    text += f" in {listed([place['symbol']])}" if "symbol" in place else ""
    return text + f", from {place['price_before']:g} to {place['price']:g}" * with_prices
