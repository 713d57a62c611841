"""Where the profit came from: the part of it that the data's defects made."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from foxhunt.data.health.defects import KINDS, find_defects
from foxhunt.data.health.moves import and_after
from foxhunt.data.series import HOUR, Floats
from foxhunt.data.stale import Mask
from foxhunt.evidence.record import TrackRecord
from foxhunt.evidence.schedules import find_scheduled_gaps
from foxhunt.evidence.significance import Estimate
from foxhunt.market.ledger import Leg
from foxhunt.stats.significance import standard_error

_MATERIAL = 0.1
"""Of the profit from timing. Less than this on suspect rows is not worth a word."""
_FEW_ROWS, _CLEARLY = 0.01, 3.0
"""Some bad rows are never found. So if defects made most of the profit, they must be this rare, and the rest must have
this t-statistic."""


Without = Callable[..., list[Estimate]]
"""Estimates the profit and the timing that are left without a part of the net profit."""


class Suspect(NamedTuple):
    kind: str
    timing: float
    """The profit from timing that it made."""
    decisive: bool
    """Whether the result rests on it."""


def find_suspects(record: TrackRecord, profit: Estimate, timing: Estimate, without: Without) -> list[Suspect]:
    """The defects that made much of the profit, the largest first.

    A result rests on them if it does not stand with all their rows left out. What they lost is never given back.
    """
    if min(profit.total, timing.total) <= 0:
        return []
    found = _on_suspect_rows(record, profit, timing, without)
    if any(suspect.decisive for suspect in found) or min(profit.low, timing.low) <= 0:
        return found
    # The data alone does not show these, so the result must stand on the unfavourable answer.
    doubted = [("sampled_funding", (unpaid := _unpaid_funding(record)).sum(), unpaid)]
    doubted += filter(None, [find_scheduled_gaps(record)])
    for kind, made, by_moment in doubted:
        if made > _MATERIAL * timing.total:
            stands = all(part.low > 0 and (part.t > _CLEARLY or made < timing.total / 2) for part in without(by_moment))
            found.append(Suspect(kind, float(made), not stands))
    return found


def _unpaid_funding(record: TrackRecord) -> Floats:
    """By moment, what more is owed if a rate that is charged once a row is one of several payments.

    They are taken to come every 8 hours, or as often as hourly where prices make up for that much funding.
    """
    owed, length = [], len(record.net)
    for instrument, _, leg, moments in record.legs:
        series, part = record.instruments[instrument], slice(leg.rows.start, leg.rows.stop)
        if series.source.funding_in_doubt and series.funding is not None and len(leg.rows) > 1:
            rate, price, hours = series.funding[part][1:], series.price[part], np.diff(series.time[part]) / HOUR
            owed.append((moments[1:], rate, np.diff(price) / price[:-1], hours, leg.leverage[:-1], leg.leverage[1:]))
    if not owed:
        return np.zeros(length)
    at, rate, move, hours, before, during = map(np.concatenate, zip(*owed, strict=True))
    slope = rate @ move / (rate @ rate or 1)
    error = standard_error(np.bincount(at, rate * (move - slope * rate))) / (rate @ rate or 1)
    payments = np.clip(slope + error if slope > _CLEARLY * error else 0, np.median(hours) / 8, np.median(hours))
    # A row's rate is charged to the position held into it, but may be that of the row's own hours.
    more = [np.bincount(at, rate * (payments * held - before), length).astype(float) for held in (before, during)]
    return max(more, key=np.sum)


def _on_suspect_rows(record: TrackRecord, profit: Estimate, timing: Estimate, without: Without) -> list[Suspect]:
    defects, legs = list(map(find_defects, record.instruments)), record.legs

    def earned_on(kinds: Sequence[str]) -> tuple[Floats, Floats]:
        """By moment, the net profit on these kinds' rows, and their share of all rows."""
        rows = [_rows(defects[leg.instrument], kinds, leg.ledger) for leg in legs]
        made = record.by_moment(own * leg.ledger.net for own, leg in zip(rows, legs, strict=True))
        return made, record.by_moment(rows) / np.maximum(record.by_moment(map(np.ones_like, rows)), 1)

    def timing_on(kind: str) -> float:
        made, share = earned_on([kind])
        return float(made.sum() - share @ record.drift)

    present = [kind for kind in KINDS if any(kind in own for own in defects)]
    gains = {kind: timing_on(kind) for kind in present}
    gaining = sorted((kind for kind in present if gains[kind] > 0), key=lambda kind: -gains[kind])
    if sum(gains[kind] for kind in gaining) < _MATERIAL * timing.total:
        return []
    made, share = earned_on(gaining)
    rest = without(made, share * record.drift)
    gain = timing.total - rest[1].total
    most = gain > timing.total / 2
    # A time of day is suspect on every day, so none of its rows is missed.
    scattered = earned_on([kind for kind in gaining if kind != "one_sided"])[1].mean()
    clear = scattered < _FEW_ROWS and min(part.t for part in rest) > _CLEARLY
    stands = min(part.low for part in rest) > 0 and (clear or not most)
    # A result that luck explains anyway is blamed on a defect only if that made more than luck could.
    blamed = min(profit.low, timing.low) > 0 or (most and gain > 2 * rest[1].error and profit.t > 0.5)
    if not (stands or blamed):
        return []
    return [Suspect(kind, gains[kind], not stands) for kind in gaining if gains[kind] >= gains[gaining[0]] / 3]


def _rows(defects: dict[str, Mask], kinds: Sequence[str], leg: Leg) -> Mask:
    """Of the leg's rows, those whose profit these kinds put in doubt."""
    found = np.zeros(len(leg.rows), bool)
    for kind in defects.keys() & kinds:
        rows = defects[kind][leg.rows.start : leg.rows.stop]
        if KINDS[kind].stale:
            # From a fill at a stale price up to the row on which the price catches up.
            index = np.arange(len(rows))
            filled, fresh = (np.maximum.accumulate(np.where(own, index, -1)) for own in (leg.traded > 0, ~rows))
            rows = and_after(filled > fresh)
        found |= rows
    return found
