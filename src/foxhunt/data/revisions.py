"""Telling a history that was only adjusted anew, by a difference or a ratio, from one whose moves were revised."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from foxhunt.data.panel import Data
from foxhunt.data.series import Floats, Series
from foxhunt.data.views import instruments

_ROUNDING = 0.05
"""Of the usual move: what a vendor's few decimals may do to one."""
_SAMPLES = 16
_SAME_PATH = 1e-3


class Change(NamedTuple):
    """The new prices are the old ones times `ratio`, plus `shift`."""

    ratio: float
    shift: float
    revised: int | None
    """The first row whose move is not explained by those."""


def compare_prices(old: Floats, new: Floats, by_ratio: bool = True) -> Change:
    """Of the same rows. The last price sets the adjustment, since later rows go on from it."""
    if np.allclose(old, new, 1e-12, 0):
        return Change(1.0, 0.0, None)
    changes = [Change(1.0, new[-1] - old[-1], None)]
    if by_ratio and min(old.min(), new.min()) > 0:
        changes.insert(0, Change(new[-1] / old[-1], 0.0, None))
    misses = [abs(np.diff(new / change.ratio - old, prepend=new[0] / change.ratio - old[0])) for change in changes]
    change, miss = min(zip(changes, misses, strict=True), key=lambda pair: pair[1].sum())
    usual = abs(np.diff(old)).sum() / max(len(old) - 1, 1)
    revised = np.flatnonzero(miss > _ROUNDING * usual + 1e-9 * abs(old))
    if not len(revised):
        return change
    # A corrected last price is no adjustment of those before it.
    same_start = np.isclose(old[0], new[0], 1e-9, 0)
    return (Change(1.0, 0.0, None) if same_start else change)._replace(revised=int(revised[0]))


def readjusted(series: Series, change: Change) -> Series:
    """`series` as it was before its prices underwent `change`. Its real prices stay as they are."""
    if series.bars is None or change[:2] == (1, 0):
        return series

    def back(prices: Floats) -> Floats:
        return (prices - change.shift) / change.ratio

    bars = replace(series.bars, open=back(series.bars.open), high=back(series.bars.high), low=back(series.bars.low))
    factor = None if series.factor is None else series.factor / change.ratio
    return replace(series, price=back(series.price), bars=bars, factor=factor)


def outline(data: Data) -> dict[str, Any]:
    """What an adjustment leaves of the data: a hash of all but prices and volumes, and a few prices of each."""
    digest, prices = hashlib.sha256(repr(getattr(data, "specs", None)).encode()), []
    for series in instruments(data):
        others = (series.funding, series.unadjusted, series.fx, series.member, series.borrow_rate)
        for values in (series.time, *series.extra.values(), *(own for own in others if own is not None)):
            digest.update(np.ascontiguousarray(values).tobytes())
        digest.update(repr([series.source.symbol, series.kind, *series.extra, *series.categories]).encode())
        rows = np.linspace(0, len(series) - 1, _SAMPLES).astype(int)
        prices.append([abs(np.diff(series.price)).sum(), *series.price[rows]])
    return {"rest": digest.hexdigest(), "prices": np.array(prices).tolist()}


def same_history(old: Mapping[str, Any], new: Mapping[str, Any]) -> bool:
    """Whether two outlines are of one history, which has been adjusted anew in at least one instrument."""
    if old["rest"] != new["rest"]:
        return False
    pairs = list(zip(np.array(old["prices"]), np.array(new["prices"]), strict=True))
    changes = [compare_prices(then[1:], now[1:]) for then, now in pairs]
    paths = (
        np.isclose(then[0] * one.ratio, now[0], _SAME_PATH) for (then, now), one in zip(pairs, changes, strict=True)
    )
    return all(paths) and all(one.revised is None for one in changes) and any(one[:2] != (1, 0) for one in changes)
