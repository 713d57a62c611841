"""From a table to rows: stamps in nanoseconds, oldest first, and numbers in price units."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd

from foxhunt.core.errors import DataError
from foxhunt.data.health.actions import action_columns
from foxhunt.data.notes import Notes, quoted
from foxhunt.data.parsing.dates import BAD_TIME, NO_TIME
from foxhunt.data.parsing.stamps import SAYS_UTC, StampReader, to_utc
from foxhunt.data.readers.column_order import check_order
from foxhunt.data.readers.layout import Layout
from foxhunt.data.readers.prints import Columns, on_the_book_after
from foxhunt.data.readers.values import ValueReader
from foxhunt.data.readers.vendors import from_file_name
from foxhunt.data.roles import PRICES
from foxhunt.data.rows import Rows
from foxhunt.data.series import DAY, MINUTE, Ints
from foxhunt.data.settings import DataSettings
from foxhunt.data.table import by_label, categories, labels

_LONGEST_LAG = 10 * MINUTE
"""A column that is usually further than this from the stamps is on another clock, and no time of arrival."""


def read_layout(layout: Layout, settings: DataSettings, notes: Notes) -> Rows:
    """The rows that have a stamp."""
    table, vendor, roles = layout.table, layout.vendor, layout.roles
    day = settings.date or from_file_name(vendor, table, "day")
    reader = StampReader(table, settings, notes, vendor.date_order, day)
    stamps = reader.read(roles["time"], roles.get("date"), milliseconds=bool(day) and vendor.name.startswith("Lean"))
    symbols, codes = symbols_of(layout)
    columns = {"time": stamps.time, **ValueReader(layout, settings, notes, codes).read()}
    if layout.by_position:
        own = np.flatnonzero((stamps.time != NO_TIME) & (True if codes is None else codes == codes[0]))
        check_order(table, roles, own[np.argsort(stamps.time[own], kind="stable")], settings.decimal)
    if "total_return" not in columns and not any(layout.factors.values()):
        columns |= action_columns(table, roles, settings.adjust)
    if codes is not None:
        columns["symbol"] = codes
    if "instrument_id" in roles:
        ids = table.columns[roles["instrument_id"]]
        columns["instrument_id"] = by_label(ids, lambda text: float(text) if text.isdecimal() else np.nan)

    time_name = layout.names[roles["time"]]
    says_utc = re.search(rf"(time ?zone|stamps|times)\W+(are |in |is )*{SAYS_UTC}", table.title.lower())
    kind = _kind(layout, stamps.time)
    stamp = "end" if kind != "bars" or time_name in ("closetime", "endtime") else vendor.stamp
    name = " ".join(filter(None, (vendor.name, table.form)))
    zone = stamps.zone or ("UTC" if says_utc and not stamps.written_in else None)
    if vendor.utc and settings.timezone and (stamps.time[stamps.time != NO_TIME] % DAY).any():
        zone = "UTC"
        notes.say(f"{vendor.clock}, so --timezone only sets the market's clock.")
    if kind != "bars" and "arrival" in roles:
        columns |= _lag(reader, roles["arrival"], stamps.time)
    publisher = table.first(roles["venue"]) if "venue" in roles else None
    feed = int(str(publisher)) if str(publisher).isdecimal() else None
    rows = Rows(table.label, name, kind, columns, zone, settings.stamp or stamp, symbols, layout.side, feed)
    if vendor.note and not (settings.stamp and "--stamp" in vendor.note):
        notes.say(vendor.note)

    stamped = stamps.time != NO_TIME
    notes.rows_read += int(stamped.sum())
    if not stamped.all():
        # A line with neither a stamp nor a price is blank.
        unstamped = int(np.sum(np.isfinite(rows.price()) & ~stamped))
        notes.count("missing_time", unstamped)
        notes.rows_read += unstamped
        if not len(rows := rows.take(stamped)):
            raise DataError(f"{table.label}: no row has a stamp in {quoted(table.heading(roles['time']))}.")
    seen = rows.arrival()
    newest_first = 2 * np.count_nonzero(seen[1:] < seen[:-1]) > np.count_nonzero(seen[1:] != seen[:-1])
    if newest_first:
        rows = rows.take(slice(None, None, -1))
        notes.say("The rows run newest first, and were reversed.")

    def where(row: int) -> str:
        origin = np.flatnonzero(stamped)
        return table.where(int(origin[::-1][row] if newest_first else origin[row]))

    rows = in_zone(rows, settings, notes, vendor.clock, where, stamps.written_in)
    if (ordinary := rows.columns.get("ordinary")) is not None:
        rows = rows.having(ordinary=None).take(ordinary)
        notes.count("other_series", len(ordinary) - len(rows))
    return on_the_book_after(rows) if "is_trade" in columns else rows


def _lag(reader: StampReader, column: int, time: Ints) -> Columns:
    """The column "lag": how long after its stamp each row arrived. None if `column` does not hold such times."""
    try:
        arrival = reader.read(column, None).time
    except DataError:
        return {}
    known = (arrival != NO_TIME) & (time != NO_TIME)
    lag = np.where(known, arrival - time, 0)
    return {"lag": lag} if known.any() and np.median(np.abs(lag[known])) < _LONGEST_LAG else {}


def in_zone(
    rows: Rows, settings: DataSettings, notes: Notes, clock: str, where: Callable[[int], str], stated: str | None = None
) -> Rows:
    """Apply the zone that the file has `stated`, or --timezone. `clock` is what is known of the vendor's."""
    if rows.zone is not None:
        return replace(rows, zone=settings.timezone or rows.zone)
    zone = stated or settings.timezone
    if zone is None:
        hint = f" ({clock})" if clock else ""
        notes.say(f"The stamps have no zone and are kept as written{hint}. --timezone names one.")
        return rows
    time = to_utc(np.ascontiguousarray(rows.time), zone, rows.columns.get("symbol"), rows.kind != "bars", notes)
    if (skipped := time == BAD_TIME).any():
        row = int(skipped.argmax())
        raise DataError(
            f"{where(row)}: {pd.Timestamp(rows.time[row])} never happened in {zone}, whose clocks went forward then. "
            "The stamps are in another zone: check --timezone."
        )
    notes.say(f"Read the stamps as clock times in {zone}.")
    return replace(rows.having(time=time), zone=settings.timezone or zone)


def _kind(layout: Layout, time: np.ndarray) -> Literal["bars", "ticks", "book"]:
    if layout.shape == "book":
        return "book"
    if layout.shape == "quote bars" or layout.roles.keys() & set(PRICES[:3]):
        return "bars"
    named_close = "close" in layout.roles and "clos" in layout.names[layout.roles["close"]]
    return "bars" if named_close or not (time[time != NO_TIME] % MINUTE).any() else "ticks"


def symbols_of(layout: Layout) -> tuple[tuple[str, ...], np.ndarray | None]:
    """The symbols, and each row's index into them. One symbol on several venues counts as several."""
    table, roles = layout.table, layout.roles
    role = "symbol" if "symbol" in roles and table.first(roles["symbol"]) is not None else "instrument_id"
    if role in roles:
        codes, names = labels(table.columns[roles[role]])
        if "" in names and "security" in roles:  # A company's last rows often lack its ticker.
            owners, ids = labels(table.columns[roles["security"]])
            last = pd.Series(codes).mask(codes == names.index("")).groupby(owners).ffill()
            codes, used = pd.factorize(last.fillna(pd.Series(owners + len(names))).astype(int))
            names = [(names + ids)[code] for code in used]
    else:
        ticker = next(filter(None, table.tickers), None) or from_file_name(layout.vendor, table, "symbol")
        codes, names = None, [ticker or ""]
    # On plain trades the venue only says where each took place.
    if "venue" in roles and (layout.shape == "book" or "open" in roles):
        venue_codes, venue_texts = categories(table.columns[roles["venue"]])
        venues = venue_texts.to_pylist()
        if sum(map(bool, venues)) > 1:
            joint = venue_codes.astype(np.int64) + (0 if codes is None else codes.astype(np.int64) * len(venues))
            pairs, joint_codes = np.unique(joint, return_inverse=True)
            owners = pairs // len(venues)
            shared = np.bincount(owners)[owners] > 1
            names = [
                names[owner] + (f"@{venues[pair % len(venues)]}" if several else "")
                for pair, owner, several in zip(pairs, owners, shared, strict=True)
            ]
            codes = joint_codes
    return tuple(names), codes if len(names) > 1 else None
