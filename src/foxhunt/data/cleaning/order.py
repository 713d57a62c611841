"""One symbol's rows from one file or many, as a single run in time order."""

from dataclasses import replace

import numpy as np
import pandas as pd

from foxhunt.core.errors import DataError
from foxhunt.data.cleaning.merge import with_trades
from foxhunt.data.notes import OR_PORTFOLIO, Notes
from foxhunt.data.rows import EXTRA, Rows, concatenate
from foxhunt.data.series import HOUR, MINUTE, SECOND


def check_alike(files: list[Rows], notes: Notes) -> list[Rows]:
    """Refuse files that cannot form one series."""
    # A file of ticks whose few stamps all fall on the minute looks like bars.
    if any(rows.kind == "ticks" for rows in files) and not any("open" in rows.columns for rows in files):
        files = [replace(rows, kind="ticks", stamp="end") if rows.kind == "bars" else rows for rows in files]
    if books := [rows for rows in files if rows.kind == "book"]:
        # Trades need a book of their contract, and add nothing to one that has its own.
        bare = {rows.symbols for rows in books if not np.any(rows.columns.get("trade_size", 0))}
        if spare := [rows.label for rows in files if rows.kind == "ticks" and rows.symbols not in bare]:
            notes.say(f"Left out trades in {spare[0]} that have no book, or whose book has trades of its own.")
        files = books + [
            rows for rows in files if rows.kind == "bars" or (rows.kind == "ticks" and rows.symbols in bare)
        ]
    first = files[0]
    for rows in files[1:]:
        both = f"{first.label} and {rows.label} cannot be joined"
        if (rows.kind == "bars") != (first.kind == "bars"):
            raise DataError(f"{both}: one holds {first.kind} and the other {rows.kind}. Name files of one kind.")
        if (rows.zone is None) != (first.zone is None):
            raise DataError(f"{both}: only one says which zone its stamps are in. Pass --timezone for the other.")
        if rows.stamp != first.stamp:
            raise DataError(f"{both}: one stamps its bars at their start and the other at their end. See --stamp.")
    if len(depths := {rows.columns["bid_price"].shape[1] for rows in books}) > 1:
        notes.say(f"The files have different depths, so only the first {min(depths)} levels are used.")
    return files


def join(pieces: list[Rows], notes: Notes) -> Rows:
    """Where files overlap, the one that starts earlier wins. Trades beside books are merged into them."""
    if len({rows.kind for rows in pieces}) > 1:
        if by_arrival := all("lag" in rows.columns for rows in pieces):
            pieces = [rows.having(seen=rows.arrival(), stamped=rows.time) for rows in pieces]
        both = [join([rows for rows in pieces if rows.kind == kind], notes) for kind in ("book", "ticks")]
        books, trades = (rows if by_arrival else rows.having(seen=rows.time, stamped=rows.time) for rows in both)
        return _as_they_arrived(with_trades(books, trades, notes), notes)
    pieces = sorted((_in_order(rows, notes) for rows in pieces), key=lambda rows: int(rows.time[0]))
    kept, latest = [pieces[0]], pieces[0]
    for rows in pieces[1:]:
        end = latest.time[-1]
        if rows.time[0] < end or (rows.time[0] == end and rows.time[-1] == end):
            _check_same_market(latest, rows)
            if rows.kind != "bars":
                notes.count("overlap", np.sum(rows.time <= end))
                rows = rows.take(rows.time > end)
        if len(rows):
            kept.append(rows)
            latest = rows if rows.time[-1] > end else latest
    joined = concatenate(kept)
    if len(pieces) > 1:
        joined = replace(joined, label=f"{pieces[0].label} and {len(pieces) - 1} more")
        if (joined.time[1:] < joined.time[:-1]).any():
            joined = joined.take(np.argsort(joined.time, kind="stable"))
    return joined


def check_repeats(pieces: list[Rows]) -> None:
    """Refuse two bars of one symbol and stamp that differ in any value that both have."""
    for symbols in dict.fromkeys(piece.symbols for piece in pieces):
        own = [piece for piece in pieces if piece.symbols == symbols and piece.kind == "bars"]
        if not own or (np.diff(np.concatenate([piece.time for piece in own])) > 0).all():
            continue
        rows = concatenate(own)
        rows = rows.take(~np.isnan(rows.price()))
        rows = rows.take(np.argsort(rows.time, kind="stable"))
        repeats = np.flatnonzero(np.diff(rows.time) == 0)
        for name, values in rows.columns.items():
            for row in repeats[np.abs(values[repeats] - values[repeats + 1]) > 0][:1]:
                raise DataError(
                    f"{rows.label} has two rows of {symbols[0]} at {pd.Timestamp(rows.time[row])}, with "
                    f"{name.removeprefix(EXTRA)} {values[row]} and {values[row + 1]}. Remove the wrong one. If they "
                    "are of different instruments, name the column that tells them apart with --columns symbol=NAME."
                )


def _as_they_arrived(rows: Rows, notes: Notes) -> Rows:
    """Nothing is seen before it arrives. The column "lag" is each row's arrival less its own stamp."""
    arrival = rows.arrival()
    rows = rows.having(lag=None)
    if (back := arrival[1:] < arrival[:-1]).any():
        notes.count("arrival_order", back.sum())
        order = np.argsort(arrival, kind="stable")
        rows, arrival = rows.take(order), arrival[order]
    # One stamp from the future must not hold up every row after it.
    ahead = rows.time - arrival >= SECOND + max(0, np.median((rows.time - arrival)[:100]))
    time = np.where(ahead, arrival, rows.time)
    late = np.maximum.accumulate(time) - time >= SECOND
    time = np.where(late, arrival, time)
    held = np.maximum.accumulate(time)
    notes.count("late_arrivals", np.sum(ahead | late))
    notes.count("late_stamps", np.sum((held > time) & ~late))
    return rows.having(time=held)


def _in_order(rows: Rows, notes: Notes) -> Rows:
    if "lag" in rows.columns:
        return _as_they_arrived(rows, notes)
    time = rows.time
    back = time[1:] < time[:-1]
    if not back.any():
        return rows
    held = np.maximum.accumulate(time)
    # A feed's own order is the order of events, even where its stamps jitter.
    if rows.kind != "bars" and (held - time).max() < SECOND:
        notes.count("late_stamps", np.sum(held > time))
        return rows.having(time=held)
    steps = (time[:-1] - time[1:])[back]
    if rows.zone is None and ((steps >= 30 * MINUTE) & (steps <= HOUR)).all() and _in_autumn(time[1:][back]):
        raise DataError(
            f"{rows.label}: the stamps step back to {pd.Timestamp(time[1:][back][0])}, as they do when the clocks "
            "change. Pass the file's zone with --timezone, so that both passes of that hour are kept in order."
        )
    notes.count("out_of_order", back.sum())
    return rows.take(np.argsort(time, kind="stable"))


def _in_autumn(time: np.ndarray) -> bool:
    """Whether all are in the small hours of a Sunday on which clocks go back in either hemisphere."""
    stamps = pd.DatetimeIndex(time.view("datetime64[ns]"))
    return bool(((stamps.day_of_week == 6) & (stamps.hour <= 3) & stamps.month.isin((3, 4, 10, 11))).all())


def _check_same_market(earlier: Rows, later: Rows) -> None:
    """Files that cover the same period must agree there, or they hold different instruments or intervals."""
    shared = later.take(later.time <= earlier.time[-1])
    first, last = (np.searchsorted(earlier.time, shared.time, side) for side in ("left", "right"))  # type: ignore[call-overload]
    found, prices = last > first, earlier.price()
    mine = shared.price()
    agree = found & ((prices[np.minimum(first, len(prices) - 1)] == mine) | (prices[last - 1] == mine) | np.isnan(mine))
    # A file that only fills another's gap shares no stamps with it, and no rows of the other lie between its own.
    fills_gap = not found.any() and first[0] == first[-1] and later.kind == "bars"
    if not fills_gap and len(shared) > 1 and agree.mean() < 0.5:
        raise DataError(
            f"{earlier.label} and {later.label} cover the same period with different prices, so they hold different "
            "instruments or intervals. Name the files of one, choose by file name with --symbol, "
            f"{OR_PORTFOLIO}."
        )
