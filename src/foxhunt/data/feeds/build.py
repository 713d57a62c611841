"""From the messages of one or many files to each instrument's books."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from foxhunt.core.errors import DataError
from foxhunt.core.memory import require_memory
from foxhunt.data.cleaning.rules import ages, is_market
from foxhunt.data.feeds import messages
from foxhunt.data.feeds.messages import CLEAR, IMPLIED, SNAPSHOT, Feed, cleared_before
from foxhunt.data.notes import Notes
from foxhunt.data.readers.files import LESS_DATA
from foxhunt.data.roles import BOOK_FIELDS
from foxhunt.data.rows import Rows, concatenate
from foxhunt.data.series import stamps

if TYPE_CHECKING:
    from foxhunt.data.feeds.replay import Replayed

_BYTES_A_MESSAGE = 500
_MOST_FAULTS = 0.02
"""The share of messages that may contradict the book."""
_GAPS_NAMED = 5
_CARRIED = ("time", "lag", "instrument_id")


def build_books(feeds: list[Feed], notes: Notes) -> Iterator[Rows]:
    """Each instrument's books. A book runs on from one file to the next."""
    by_symbol: dict[str, list[Feed]] = {}
    for feed in feeds:
        for rows in feed.rows.by_symbol():
            by_symbol.setdefault(rows.symbols[0], []).append(replace(feed, rows=rows))
    for own_feeds in by_symbol.values():
        count = sum(int(np.sum(feed.rows.columns["flags"] & IMPLIED == 0)) for feed in own_feeds)
        require_memory(count * _BYTES_A_MESSAGE, f"Building a book from {count:,} messages", LESS_DATA)
        notes.rows_read += count
        yield _books(replace(own_feeds[0], rows=_in_sequence(own_feeds)), notes)


def replayed(rows: Rows) -> "Replayed":
    from foxhunt.data.feeds.replay import replay

    columns = rows.columns
    order = pd.factorize(columns["order"])[0] if "order" in columns else np.zeros(len(rows), np.int64)
    kinds = {"action": np.int8, "side": np.int8, "price": np.float64, "size": np.float64, "flags": np.int8}
    action, side, price, size, flags = (np.require(columns[name], kind, ["C", "W"]) for name, kind in kinds.items())
    return replay(action, side, price, size, flags, order)


def _in_sequence(feeds: list[Feed]) -> Rows:
    pieces = sorted((feed.rows for feed in feeds), key=lambda rows: int(rows.arrival()[-1]))
    for earlier, later in pairwise(pieces):
        if later.arrival()[0] < earlier.arrival()[-1]:
            raise DataError(
                f"{earlier.label} and {later.label} overlap in time, and a message cannot be applied twice. "
                "Name files that follow one another."
            )
    rows = concatenate(pieces)
    if "instrument_id" not in rows.columns or rows.symbols[0].isdecimal():
        return rows.having(instrument_id=None)
    # A new id under the same symbol is another book, such as the next contract's.
    changes = np.flatnonzero(np.abs(np.diff(rows.columns["instrument_id"])) > 0) + 1
    return cleared_before(rows, changes, IMPLIED | SNAPSHOT) if len(changes) else rows


def _books(feed: Feed, notes: Notes) -> Rows:
    rows, action = feed.rows, feed.rows.columns["action"]
    if feed.holds == "levels":
        if not (action == CLEAR).any():
            raise DataError(f"{rows.label}: these updates of book levels hold no snapshot. {feed.advice}")
        start = int(np.argmax(action == CLEAR))
        notes.count("before_snapshot", start)
        rows = rows.take(slice(start, None))
    found = replayed(rows)
    _check(replace(feed, rows=rows), found, notes)

    columns = {name: rows.columns[name][found.message] for name in _CARRIED if name in rows.columns}
    columns |= dict(zip(BOOK_FIELDS, found.levels, strict=True))
    columns["after_gap"] = found.after_gap.astype(float)
    if found.events[1].any():
        columns |= {"trade_price": found.events[0], "trade_size": found.events[1]}
    if feed.holds == "orders":
        sound = is_market(columns["bid_price"][:, 0], columns["ask_price"][:, 0])
        age = np.where(found.events[3] > 0, ages(sound, np.searchsorted(found.message, found.joined)), 0.0)
        columns |= {"cancel_price": found.events[2], "cancel_size": found.events[3], "cancel_age": age}
    rows = replace(rows, columns=columns)
    notes.say(f"Built the best {found.levels.shape[2]} levels of the book from updates of its {feed.holds}.")
    _name_gaps(rows, notes)
    return rows


def _check(feed: Feed, found: "Replayed", notes: Notes) -> None:
    action, side, flags = (feed.rows.columns[name] for name in ("action", "side", "flags"))
    edits = np.isin(action, (messages.CANCEL, messages.MODIFY, messages.FILL, messages.EXECUTE)).sum()
    for faults, among, what in (
        (found.unknown, edits, "changes name an order that was never added"),
        (found.off_touch, np.sum(action == messages.EXECUTE), "executions are not at the best price"),
    ):
        if faults > max(3, _MOST_FAULTS * among):
            raise DataError(
                f"{feed.rows.label}: no book can be built, as {faults:,} of {among:,} {what}. {feed.advice}"
            )
    if not len(found.message):
        raise DataError(f"{feed.rows.label}: no book can be built, as no message follows the snapshot. {feed.advice}")
    notes.count("unknown_orders", found.unknown)
    notes.count("off_book_trades", np.sum((action == messages.TRADE) & (side == 0)))
    notes.count("halted", np.count_nonzero(flags & messages.HALTED))
    notes.count("unsound", np.count_nonzero(flags & messages.UNSOUND))
    notes.count("unfinished_event", len(flags) - 1 - np.flatnonzero(flags & messages.ENDS_EVENT)[-1])


def _name_gaps(rows: Rows, notes: Notes) -> None:
    after = np.flatnonzero(rows.columns["after_gap"])
    if len(after):
        ends = (stamps(rows.time[after[:_GAPS_NAMED] - back], rows.zone) for back in (1, 0))
        spans = "; ".join(f"{start} to {end}" for start, end in zip(*ends, strict=True))
        more = f"; and {len(after) - _GAPS_NAMED:,} more" * (len(after) > _GAPS_NAMED)
        notes.say(f"The feed has a gap, a halt or a reset, across which nothing fills: {spans}{more}.")
