"""The continuous front month."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from foxhunt.core.errors import DataError
from foxhunt.data.notes import Notes
from foxhunt.data.rows import Rows, concatenate
from foxhunt.data.series import DAY, Floats, Ints, wall_clock


def front_month(contracts: list[Rows], notes: Notes) -> Rows:
    """Join cleaned contracts, given nearest expiry first, adding the columns "contract" and "roll_gap".

    Each day holds the contract that traded most on the day before, but never one that expires before the one held.
    The first day has no day before, so it holds the nearest expiry.
    """
    days_of = [wall_clock(rows.time, rows.zone) // DAY for rows in contracts]
    days = np.unique(np.concatenate(days_of))
    day_index = [np.searchsorted(days, own) for own in days_of]
    present = np.array([np.bincount(index, minlength=len(days)) for index in day_index])
    volume = np.array(
        [np.bincount(index, _traded(rows), len(days)) for rows, index in zip(contracts, day_index, strict=True)]
    )
    held = np.full(len(days), np.argmax(present[:, 0] > 0))
    for day in range(1, len(days)):
        eligible = (slice(held[day - 1], None), day - 1)
        # Without any volume, the number of rows stands in for it. A tie keeps the nearer contract.
        held[day] = held[day - 1] + np.argmax(volume[eligible] if volume[eligible].any() else present[eligible])

    pieces: list[Rows] = []
    old = None
    for number, rows in enumerate(contracts):
        piece = rows.take(held[day_index[number]] == number)
        notes.count("other_contracts", len(rows) - len(piece))
        if len(piece):
            gap = np.zeros(len(piece))
            if old is not None:
                gap[0] = _opening(piece)[0] - _price_at(old, int(piece.time[0]))
            pieces.append(piece.having(contract=np.full(len(piece), len(pieces), np.int32), roll_gap=gap))
            old = rows
    names = tuple(piece.symbols[0] for piece in pieces)
    rolls = "".join(f", then {piece.symbols[0]} from {_day(piece)}" for piece in pieces[1:][:12])
    notes.say(
        f"Built the front month, rolling on the previous day's volume: {names[0]}, the nearest expiry on the first day"
        f"{rolls}{', and so on' if len(pieces) > 13 else ''}."
    )
    joined = replace(concatenate(pieces), symbols=names)
    return joined if len(pieces) > 1 else joined.having(contract=None, roll_gap=None)


def vendor_rolls(rows: Rows, notes: Notes) -> Rows:
    """A series that is rolled already, but not adjusted, with the columns "contract" and "roll_gap".

    Its rolls are where it has a roll_gap, where its expiry changes, or, in Databento's continuous symbols such as
    NQ.v.0, where its instrument id does.
    """
    columns, symbol = rows.columns, rows.symbols[0]
    held = columns.get("instrument_id" if re.fullmatch(r"\w+\.[cnv]\.\d+", symbol) else "expiry")
    if (gap := columns.get("roll_gap")) is not None:
        rolls = ~np.isnan(gap) if np.isnan(gap).any() else gap != 0
    elif held is not None and (rolls := (pd.Series(held).ffill().diff().abs() > 0).to_numpy()).any():
        gap = _opening(rows) - np.roll(rows.price(), 1)
        if {"forward", "expiry"} <= columns.keys():  # The next contract's price shows the gap without the day's move.
            own = pd.Series(held).ffill()
            premium = pd.Series(columns["forward"] - rows.price()).groupby([own, columns["forward_expiry"]]).ffill()
            known = (np.roll(columns["forward_expiry"], 1) == held) & premium.shift().notna()
            gap = np.where(known, premium.shift(), gap)
        elif rolls.mean() > 0.5 and len(rows) > 10:
            raise DataError(
                f"{rows.label}: the contract changes on most rows, so their moves cannot be told from the gaps between "
                "contracts. Give back-adjusted prices, and leave the column out with --columns expiry=."
            )
        notes.say(f"Took the {rolls.sum()} changes of contract as rolls, whose gaps count as no profit.")
    else:
        return rows
    rolled = rows.having(contract=np.cumsum(rolls, dtype=np.int32), roll_gap=np.where(rolls, gap, 0.0))
    firsts = [0, *np.flatnonzero(rolls)]
    if held is not None and "expiry" in columns and "roll_gap" not in columns:
        months = pd.Series(held).ffill().bfill().to_numpy()
        if (months >= 0).all():
            return replace(rolled, symbols=tuple(_name(symbol, int(month)) for month in months[firsts]))
    numbers = range(1, len(firsts) + 1) if held is None or "expiry" in columns else held[firsts]
    return replace(rolled, symbols=tuple(f"{symbol} ({number:.0f})".strip() for number in numbers))


def _name(symbol: str, month: int) -> str:
    """Such as "NIFTY 03-25", for a month that is counted from 1970."""
    root = re.sub(r"\W", "", symbol) or "contract"
    return f"{root} {month % 12 + 1:02}-{(month // 12 + 70) % 100:02}"


def as_contracts(pieces: list[Rows]) -> list[Rows]:
    """Where one symbol has several expiries at a time, a piece for each, under a name such as "NIFTY 03-25"."""
    if not pieces or not all("expiry" in rows.columns for rows in pieces) or len({r.symbols for r in pieces}) > 1:
        return pieces
    time, months = (np.concatenate([rows.columns[name] for rows in pieces]) for name in ("time", "expiry"))
    if not (np.abs(months) < 10**4).all() or pd.Series(months).groupby(time).nunique().max() < 2:
        return pieces
    return [
        replace(rows.take(rows.columns["expiry"] == month), symbols=(_name(pieces[0].symbols[0], month),))
        for rows in pieces
        for month in np.unique(rows.columns["expiry"]).astype(int)
    ]


def _day(rows: Rows) -> str:
    return str(pd.Timestamp(wall_clock(rows.time[:1], rows.zone)[0]).date())


def _traded(rows: Rows) -> Floats | Ints:
    return np.abs(rows.columns.get("volume", rows.columns.get("trade_size", np.zeros(len(rows)))))


def _opening(rows: Rows) -> Floats:
    return rows.price() if rows.kind == "book" else rows.columns["open"]


def _price_at(rows: Rows, time: int) -> float:
    """A contract's price when the row stamped `time` opens: the open of its own such row, else its last close."""
    row = int(np.searchsorted(rows.time, time))
    return float(_opening(rows)[row] if row < len(rows) and rows.time[row] == time else rows.price()[row - 1])
