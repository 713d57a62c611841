"""The kinds of defect, and the rows of a series that have each."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np

from foxhunt.core.caching import remembered
from foxhunt.core.threads import in_turn
from foxhunt.data.health import jumps, one_sided, smoothing, stillness
from foxhunt.data.health.moves import Moves
from foxhunt.data.series import Series
from foxhunt.data.stale import Mask

_SHORT = 50_000


class Kind(NamedTuple):
    find: Callable[[Moves], Mask] | None
    """None for a defect that shows only in a strategy's profit."""
    what: str
    remedy: str
    explained_by: tuple[str, ...] = ()
    """Kinds listed earlier, whose rows look like this one's too."""
    stale: bool = False
    """The move across such rows is real, and only a fill on them is not."""


def _unapplied(moves: Moves) -> Mask:
    return np.isin(moves.series.time, [time for times in moves.series.source.unapplied.values() for time in times])


_TRADED_PRICES = "Export the prices that were traded."
_DROP = "Drop those rows instead of filling them."
_ADJUST = "Give adjusted prices, or each row's contract. If yours are adjusted already, name the close adj_close."
KINDS = {
    "heikin_ashi": Kind(smoothing.heikin_ashi, "Heikin-Ashi bars, whose prices are averages", "Export ordinary bars."),
    "unit_change": Kind(
        jumps.unit_changes, "changes of unit, as between pounds and pence", "Put all prices in one unit."
    ),
    "spikes": Kind(
        jumps.spikes,
        "spikes that revert within a few bars, as bad prints do",
        "Check them against another source, and drop those that were not traded.",
        ("unit_change",),
    ),
    "split": Kind(jumps.splits, "jumps like an unadjusted split", "Use adjusted prices.", ("unit_change", "spikes")),
    "unapplied": Kind(
        _unapplied, "dividends or adjustments that were not applied", "Use adjusted prices, without that column."
    ),
    "untraded": Kind(stillness.untraded, "bars without trades", _DROP, stale=True),
    "repeated": Kind(stillness.repeated, "bars that repeat the bar before", _DROP, ("untraded",), stale=True),
    "frozen": Kind(stillness.frozen, "frozen prices", _DROP, ("untraded",), stale=True),
    "smoothed": Kind(smoothing.smoothed, "smoothed, averaged or interpolated prices", _TRADED_PRICES, ("heikin_ashi",)),
    "stale_open": Kind(
        smoothing.stale_opens, "opens that lag the close before", _TRADED_PRICES, ("heikin_ashi", "smoothed")
    ),
    "one_sided": Kind(
        one_sided.spread_dips,
        "a move at one time of day that soon reverts, as bids or asks make when the spread widens",
        "Give bars of both bid and ask, or each bar's own spread.",
    ),
    "raw_dividends": Kind(
        None, "overnight drops on a regular schedule, as unadjusted dividends or futures rolls make", _ADJUST
    ),
    "spliced_futures": Kind(
        None, "overnight gaps on a regular schedule, as futures spliced without adjusting their rolls make", _ADJUST
    ),
    "sampled_funding": Kind(
        None,
        "funding that is charged once a row, though it may be paid several times",
        "Say how often it is paid, as in --funding-every 8h. For daily totals, give 1d.",
    ),
}
"""By the name that each has in the data's `health`, among the verdict's checks and among the warnings."""


@remembered
def find_defects(series: Series) -> dict[str, Mask]:
    """For each kind that the series has, the rows into which the move is suspect."""
    found: dict[str, Mask] = {}
    if len(series) < 2:
        return found
    with np.errstate(all="ignore"), in_turn() if len(series) < _SHORT else nullcontext():
        moves = Moves(series)
        for name, kind in KINDS.items():
            rows = kind.find(moves) if kind.find else np.zeros(len(series), bool)
            for other in found.keys() & kind.explained_by:
                rows = _unexplained(rows, found[other])
            if rows.any():
                found[name] = rows
    return found


def _unexplained(rows: Mask, other: Mask) -> Mask:
    """Without `other`, and without the runs of rows that start on it or mostly lie on it."""
    starts = rows & ~np.append(False, rows[:-1])
    run = np.cumsum(starts) * rows
    explained = (np.bincount(run, other & starts) > 0) | (np.bincount(run, other & rows) > 0.5 * np.bincount(run))
    return rows & ~other & ~explained[run]
