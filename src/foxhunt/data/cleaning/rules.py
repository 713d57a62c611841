"""The cleaning rules. Whether and how a row is kept depends on that row and earlier ones, never on later ones.

A whole file is refused where so many rows break a rule that its columns cannot mean what they seemed to.
"""

import numpy as np
import pandas as pd

from foxhunt.core.errors import DataError
from foxhunt.data.notes import OR_PORTFOLIO, Notes
from foxhunt.data.roles import PRICES
from foxhunt.data.rows import Rows
from foxhunt.data.series import DAY, QUEUE_EVENTS, WORTHLESS, Floats, Ints

_SPLIT_RATIOS = np.log([1.5, 2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 30, 40, 50, 100])
_RECENT_ROWS = 20
_STUB = 0.2


def clean(rows: Rows, notes: Notes, for_bars: bool = False) -> Rows:
    """One contract's rows, which are in time order. None may be left. Books that are `for_bars` need both sides."""
    if "funding" in rows.columns:
        rows = rows.having(funding=np.nan_to_num(rows.columns["funding"]))
    rows = _clean_book(rows, notes, for_bars) if rows.kind == "book" else _clean_bars(rows, notes)
    if rows.kind != "bars":
        notes.count("repeated_stamps", np.sum(rows.time[1:] == rows.time[:-1]))
    return rows


def _keep(rows: Rows, kept: np.ndarray) -> Rows:
    """Funding that falls on a dropped row is still paid, on the next row. A gap moves there too."""
    result = rows.take(kept)
    if len(result) == len(rows):
        return result
    next_kept, count = np.cumsum(kept) - kept, len(result)
    carried = rows.columns.keys() & {"funding", "after_gap"}
    return result.having(**{name: np.bincount(next_kept, rows.columns[name], count + 1)[:count] for name in carried})


def _clean_bars(rows: Rows, notes: Notes) -> Rows:
    if "bid" in rows.columns:
        # MetaTrader's ticks leave a side empty while it has not changed.
        bid, ask = (pd.Series(rows.columns[side]).ffill().to_numpy() for side in ("bid", "ask"))
        quoted = ~np.isnan(rows.columns["bid"]) | ~np.isnan(rows.columns["ask"])
        rows = rows.having(close=np.where(quoted, (bid + ask) / 2, np.nan), spread=ask - bid, bid=None, ask=None)
    zero, rows = rows.columns["close"] == 0, _without_zero_markers(rows, notes)
    priced = ~np.isnan(rows.columns["close"])
    if rows.kind == "bars" and priced.any():
        rows = _with_ending(rows, int(np.flatnonzero(priced)[-1]), zero, notes)
    notes.count("missing_prices", len(rows) - np.count_nonzero(priced))
    rows = _keep(rows, priced)
    if not len(rows):
        return rows
    if rows.kind == "bars":
        rows = _without_duplicates(rows, notes)
    rows = _with_sound_range(rows, notes)
    if (volume := rows.columns.get("volume")) is not None:
        rows = rows.having(volume=_sound_volume(volume, notes))
    if (spread := rows.columns.get("spread")) is not None:
        rows = rows.having(spread=_sound_spread(spread, rows.label, notes))
    return rows


def _with_ending(rows: Rows, last: int, zero: np.ndarray, notes: Notes) -> Rows:
    """What follows the `last` price moves to its row: a delisting return, or zeros up to the end."""
    given, ending = rows.columns.get("delisting_return", np.full(len(rows), np.nan))[last:], np.full(len(rows), np.nan)
    if np.isfinite(given).any():
        ending[last] = given[np.isfinite(given)][0]
        notes.say("A position that is held to an instrument's last price gets its delisting return.")
    elif zero[last + 1 :].any():
        ending[last] = WORTHLESS
        notes.say("Prices that end in zeros are a total loss to a holder. If they are only missing, leave them blank.")
    return rows.having(delisting_return=None if np.isnan(ending[last]) else ending)


def _without_zero_markers(rows: Rows, notes: Notes) -> Rows:
    """Vendors write 0 for "no price". It is a real price only if the market has been within a few moves of it."""
    names = [name for name in PRICES if name in rows.columns]
    if "unadjusted" in rows.columns or all(rows.columns[name].all() for name in names):
        return rows
    prices = pd.DataFrame({name: rows.columns[name] for name in names})
    zero = prices == 0
    others = prices.mask(zero)
    close = others["close"]
    moves = close.dropna().diff().abs().rolling(_RECENT_ROWS, min_periods=1).max().reindex(close.index).ffill()
    reach = 3 * np.fmax(moves, others.max(axis=1) - others.min(axis=1))
    distance = np.fmin(close.ffill().abs(), others.abs().min(axis=1))
    real = (distance <= reach) | (others < 0).any(axis=1).cummax()
    marker = zero.to_numpy() & ~real.to_numpy()[:, None]
    notes.count("zero_prices", marker.any(axis=1).sum())
    return rows.having(**{name: np.where(marker[:, i], np.nan, rows.columns[name]) for i, name in enumerate(names)})


def _without_duplicates(rows: Rows, notes: Notes) -> Rows:
    repeated = np.concatenate([[False], rows.time[1:] == rows.time[:-1]])
    if not repeated.any():
        return rows
    close = rows.columns["close"]
    conflicts = np.flatnonzero(repeated & (close != np.roll(close, 1)))
    if len(conflicts) > max(3, len(rows) // 5):
        raise DataError(
            f"{rows.label}: {len(conflicts):,} of {len(rows):,} bars repeat a stamp with another price, first at "
            f"{pd.Timestamp(rows.time[conflicts[0]])}. If there are several instruments, name their column with "
            f"--columns symbol=NAME and choose with --symbol, {OR_PORTFOLIO}. "
            "If the time of day is in a column of its own, pass --columns date=NAME,time=NAME."
        )
    notes.count("duplicates", repeated.sum())
    return rows.take(~repeated)


def _with_sound_range(rows: Rows, notes: Notes) -> Rows:
    """A missing open becomes the bar's own close: the previous close is a price that an order can no longer get."""
    close = rows.columns["close"]
    absent = [name for name in PRICES if name not in rows.columns]
    if rows.kind == "ticks":
        notes.say(
            "Each tick is a bar of one price. Trades bounce between bid and ask, which looks like an edge unless the "
            "costs cover the spread: --resample joins ticks into bars."
        )
    elif absent:
        fills = ", so orders fill at the next close" if "open" in absent else ""
        notes.say(f"There is no {' or '.join(absent)} column{fills}.")
    opens = rows.columns.get("open", close)
    high = rows.columns["high"] if "high" in rows.columns else np.fmax(opens, close)
    low = rows.columns["low"] if "low" in rows.columns else np.fmin(opens, close)
    if ((high >= opens) & (high >= close) & (low <= opens) & (low <= close)).all():
        return rows.having(open=opens, high=high, low=low)

    inverted = high < low
    outside = ~inverted & ((np.fmax(opens, close) > high) | (np.fmin(opens, close) < low))
    if np.sum(inverted | outside) > max(3, len(rows) // 2):
        raise DataError(
            f"{rows.label}: in {np.sum(inverted | outside):,} of {len(rows):,} bars, high and low do not enclose open "
            "and close, so the columns are not what they seem. Name them with --columns, as in "
            "--columns open=2,high=3,low=4,close=5."
        )
    notes.count("repaired_prices", np.sum(np.isnan(opens) | np.isnan(high) | np.isnan(low)))
    notes.count("high_below_low", inverted.sum())
    notes.count("outside_range", outside.sum())
    prices = (opens, high, low, close)
    return rows.having(
        open=np.where(np.isnan(opens), close, opens), high=np.fmax.reduce(prices), low=np.fmin.reduce(prices)
    )


def _sound_volume(volume: Floats, notes: Notes) -> Floats | None:
    positive = np.count_nonzero(volume > 0)
    if not positive:
        notes.say("The volume is zero or empty throughout, so there is none.")
        return None
    if positive == len(volume):
        return volume
    known = volume >= 0
    notes.count("missing_volume", np.sum(~known))
    notes.count("zero_volume", known.sum() - positive)
    return np.where(known, volume, 0.0)


def _sound_spread(spread: Floats, label: str, notes: Notes) -> Floats | None:
    if np.sum(spread < 0) > max(3, len(spread) // 2):
        raise DataError(f"{label}: the spread is negative in most rows, so bid and ask are swapped. See --columns.")
    if not (spread > 0).any():
        notes.say("The spread is zero or empty throughout, so there is none.")
        return None
    known = spread >= 0
    notes.count("missing_spread", np.sum(~known))
    notes.count("zero_spread", np.sum(spread == 0))
    return spread if known.all() else pd.Series(spread).where(known).ffill().fillna(0.0).to_numpy()


def is_market(bid: Floats, ask: Floats) -> np.ndarray:
    """Whether a book with these best prices is kept. A side alone is, unless it is a stub, far behind the market."""
    if not (alone := np.isnan(bid) != np.isnan(ask)).any():
        return bid < ask
    mid = pd.Series((bid + ask) / 2).where(bid < ask).ffill().bfill().to_numpy()
    return (bid < ask) | (alone & ~(np.fmax(mid - bid, ask - mid) > _STUB * np.abs(mid)))


def ages(kept: np.ndarray, joined: Ints) -> Floats:
    """For each row, how many `kept` rows before it an order took its place, at the row `joined`."""
    before = np.cumsum(kept) - kept
    return (before - before[np.minimum(joined, len(kept) - 1)]).astype(float)


def _clean_book(rows: Rows, notes: Notes, for_bars: bool) -> Rows:
    columns: dict[str, np.ndarray] = {}
    empty_level, disordered = np.zeros(len(rows), bool), np.zeros(len(rows), bool)
    for side, outwards in (("bid", -1), ("ask", 1)):
        price, size = rows.columns[f"{side}_price"], rows.columns[f"{side}_size"]
        usable = ~np.isnan(price) & (size > 0)
        empty_level |= ~usable[:, 1:].all(axis=1)
        wrong = usable[:, 1:] & usable[:, :-1] & (outwards * np.diff(price) < 0)
        disordered |= wrong.any(axis=1)
        usable[:, 1:] &= ~wrong
        usable = np.logical_and.accumulate(usable, axis=1)
        whole = usable.all()
        columns[f"{side}_price"] = price if whole else np.where(usable, price, np.nan)
        columns[f"{side}_size"] = size if whole else np.where(usable, size, 0.0)
    if "trade_price" in rows.columns:
        price, size = rows.columns["trade_price"], np.nan_to_num(rows.columns["trade_size"])
        none = np.isnan(price) | ((price == 0) & (size == 0))
        columns |= {"trade_price": np.where(none, np.nan, price), "trade_size": np.where(none, 0.0, size)}
    columns |= {name: np.nan_to_num(rows.columns[name]) for name in QUEUE_EVENTS[1:] if name in rows.columns}

    bid, ask = columns["bid_price"][:, 0], columns["ask_price"][:, 0]
    for broken, what in ((bid > ask, "the bid is above the ask"), (disordered, "the levels are not best first")):
        if broken.sum() > max(3, 0.9 * len(rows)):
            raise DataError(
                f"{rows.label}: {what} in {broken.sum():,} of {len(rows):,} books, so the columns are not what they "
                "seem. Name them with --columns, as in --columns bid_price_1=NAME."
            )
    if np.sum(np.abs(np.diff(1 * np.isnan(bid) - np.isnan(ask))) == 2) > max(3, 0.1 * len(rows)):
        raise DataError(f"{rows.label}: the rows quote the bid and the ask by turns. Fill each side forward.")
    kept = bid < ask if for_bars else is_market(bid, ask)
    notes.count("empty_levels", np.sum(empty_level & kept))
    notes.count("disordered_levels", np.sum(disordered & kept))
    notes.count("crossed", np.sum(bid > ask))
    notes.count("locked", np.sum(bid == ask))
    notes.count("one_sided", np.sum(np.isnan(bid + ask) & ~kept))
    notes.count("empty_side", np.sum(np.isnan(bid + ask) & kept))
    for name, other in (("bid_price", ask), ("ask_price", bid)):
        if (empty := np.isnan(columns[name][:, 0])).any():
            columns[name][empty, 0] = other[empty]
    return _keep(rows.having(**columns), kept)


def split_jumps(time: Ints, opens: Floats, low: Floats, close: Floats) -> tuple[Ints, Floats]:
    """The rows that open with an overnight jump by a round ratio that dwarfs the usual move, and new shares for old."""
    mornings = 1 + np.flatnonzero(np.diff(time // DAY))
    if not len(mornings) or low.min() <= 0:
        return mornings[:0], np.zeros(0)
    jumps = np.log(close[mornings - 1] / opens[mornings])
    large = np.abs(jumps) > _SPLIT_RATIOS.min() - 0.06
    if large.any() and len(mornings) > 2:
        large &= np.abs(jumps) > 8 * np.median(np.abs(np.diff(np.log(close[np.append(mornings - 1, -1)]))))
    mornings, jumps = mornings[large], jumps[large]
    nearest = _SPLIT_RATIOS[np.abs(np.abs(jumps)[:, None] - _SPLIT_RATIOS).argmin(axis=1)]
    found = np.abs(np.abs(jumps) - nearest) < 0.06
    return mornings[found], np.exp(np.sign(jumps) * nearest)[found]


def flag_splits(rows: Rows, notes: Notes) -> None:
    """Note the jumps that look like splits. Nothing is changed."""
    opens, close = rows.columns["open"], rows.columns["close"]
    found, ratios = split_jumps(rows.time, opens, rows.columns["low"], close)
    notes.count("possible_splits", len(found))
    for row, ratio in zip(found[:5], ratios, strict=False):
        name = f"{ratio:.3g}-for-1" if ratio > 1 else f"1-for-{1 / ratio:.3g}"
        notes.say(
            f"On {pd.Timestamp(rows.time[row]).date()} the price jumps from {close[row - 1]:g} to {opens[row]:g}, like "
            f"an unadjusted {name} split. If it is one, use adjusted prices: the jump would count as profit or loss."
        )
