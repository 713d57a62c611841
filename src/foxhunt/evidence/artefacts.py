"""Profit that comes from how the data was put together, and that nobody could have earned."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from foxhunt.data.interest import cash_yield
from foxhunt.data.series import YEAR, Floats
from foxhunt.evidence.asynchrony import lead_profit
from foxhunt.evidence.leaks import Leak
from foxhunt.evidence.record import TrackRecord
from foxhunt.evidence.survivorship import small_tilt_profit
from foxhunt.evidence.suspects import Suspect, Without

_MATERIAL = 0.15
"""Of the profit from timing."""
_PLAIN_LEAK = 0.8
"""A correlation that no artefact explains."""
_FALLEN = 0.8
"""Of its highest close in a year."""
_LAST_ROWS = 2
"""A position that is sold on an instrument's very last bar may have known that it was the last."""


class Artefact(NamedTuple):
    what: str
    remedy: str
    vouch: str
    """The word for `--vouch` by which the user rules it out."""
    looks_like: tuple[str, ...]
    """The forms of leak that it can be mistaken for."""
    profit: Callable[[TrackRecord], Floats | None]
    certain: bool = True
    """Whether the profit is known to be there. If not, the result need only stand without it."""


def _unseen_losses(record: TrackRecord) -> Floats | None:
    """By moment, the value of shares that were held when they vanished after a fall, with no word of what was paid."""
    sizing, lost = record.rules.sizing, np.zeros(len(record.net))
    if sizing is None:
        return None
    for _, backtest, leg, moments in record.legs:
        series = backtest.data
        vanishes = leg.rows.stop == len(series) and record.data.time[-1] - series.time[-1] > sizing.stale
        left_the_universe = series.member is not None and not series.member[-1]
        if vanishes and backtest.rules.instrument.share and series.delisting_return is None and not left_the_universe:
            fallen = series.price[-1] < _FALLEN * series.price[series.time > series.time[-1] - YEAR].max()
            value = leg.held[-_LAST_ROWS:].max() * series.price[-1] * backtest.venue.fx[-1]
            lost[moments[-1]] += fallen * max(backtest.rules.share(value), 0)
    return lost if lost.any() else None


def _interest_earned(record: TrackRecord) -> Floats | None:
    """By moment, the steady return of cash-like instruments, less the interest that was paid to hold them."""
    earned = []
    for _, backtest, leg, _ in record.legs:
        series, part = backtest.data, slice(leg.rows.start, leg.rows.stop)
        steady = cash_yield(series)[part] > 0 if backtest.rules.instrument.share else np.zeros(len(leg.rows), bool)
        earned.append(np.maximum(leg.net[steady].sum(), 0) * steady / max(steady.sum(), 1))
    return record.by_moment(earned) if any(own.any() for own in earned) else None


ARTEFACTS = {
    "asynchrony": Artefact(
        "instruments that seem to lead others, as those do that close at later hours or are stamped differently",
        "Stamp every bar with the time at which it closes, in one zone, and pass --stamp end. If all bars of a stamp "
        "do close together, pass --vouch stamps.",
        "stamps",
        ("value", "change"),
        lead_profit,
    ),
    "survivorship": Artefact(
        "a lasting tilt toward small or fallen instruments in a universe of survivors, which hardly any ever leaves",
        "Add the instruments that were delisted or dropped. If the list was fixed before the first row, pass --vouch "
        "universe.",
        "universe",
        ("whole period",),
        small_tilt_profit,
    ),
    "failures": Artefact(
        "shares that vanish after a fall, whose holders may have lost everything",
        "Add a column delisting_return with what holders got. If they got the last price, pass --vouch exits.",
        "exits",
        (),
        _unseen_losses,
        certain=False,
    ),
    "interest": Artefact(
        "the steady return of a cash-like instrument, which is the interest rate and no edge",
        "Leave that instrument out, or give your own rate with --financing-rate.",
        "",
        ("whole period",),
        _interest_earned,
    ),
}


def find_artefacts(record: TrackRecord, without: Without) -> Iterator[Suspect]:
    """A result rests on an artefact that made most of its timing, or without which it is within luck."""
    timing = float((record.net - record.drift).sum())
    for name, artefact in ARTEFACTS.items():
        if (made := artefact.profit(record)) is not None and made.sum() > _MATERIAL * timing * artefact.certain:
            small = made.sum() < timing / 2 or not artefact.certain
            stands = small and min(part.low for part in without(made)) > 0
            yield Suspect(name, float(made.sum()), not stands)


def settle_doubts(
    leaks: Sequence[Leak], defects: Sequence[Suspect], artefacts: Sequence[Suspect], vouch: Collection[str]
) -> tuple[list[Leak], list[Suspect], list[str]]:
    """The leaks and the suspects that count, and in words the doubts that the user vouches for.

    Where two explain the same profit, only the more exact cause is kept: a defect first, then an artefact.
    """
    if any(defect.decisive for defect in defects):
        leaks, artefacts = [leak for leak in leaks if abs(leak.correlation) > _PLAIN_LEAK], []
    vouched = [f'"{leak.column}", which looks like a leak: {leak.symptom()}' for leak in leaks if leak.column in vouch]
    for artefact in (ARTEFACTS[one.kind] for one in artefacts if one.decisive):
        if artefact.vouch in vouch:
            vouched.append(f"the {artefact.vouch}, though the profit seems to rest on {artefact.what}")
    leaks = [leak for leak in leaks if leak.column not in vouch]
    artefacts = [one for one in artefacts if ARTEFACTS[one.kind].vouch not in vouch]
    explained = {form for one in artefacts if one.decisive for form in ARTEFACTS[one.kind].looks_like}
    leaks = [leak for leak in leaks if leak.form not in explained or abs(leak.correlation) > _PLAIN_LEAK]
    return leaks, [*defects, *(one for one in artefacts if not leaks or one.kind != "survivorship")], vouched
