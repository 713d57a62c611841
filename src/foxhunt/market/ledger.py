"""The books of one stretch of trading, in float64."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from foxhunt.core.arrays import AnyArray
from foxhunt.data.series import Floats, Ints
from foxhunt.market.fills import maker_fee, resting_price, slipped, taker_fee
from foxhunt.market.venue import Venue


class Outcomes(NamedTuple):
    """What became of each decision."""

    target: AnyArray
    rest: AnyArray
    arrival: AnyArray
    fill_row: AnyArray
    filled: AnyArray
    """Signed units."""
    taken: AnyArray
    """Units taken from each level by crossing."""
    units: AnyArray
    """Held afterwards."""


@dataclass(frozen=True)
class Ledger:
    """Arrays have one value for each of `rows`. Profit and costs are shares of capital, and costs are positive."""

    rows: range
    target: Floats
    """The exposure last ordered, after the risk limits."""
    rest: np.ndarray
    """Whether that order rests instead of crossing."""
    exposure: Floats
    """Held once this row's order is resolved, in lots."""
    leverage: Floats
    """Signed value of the position at this row's price, over capital."""
    net: Floats
    """Profit since the row before, after all the costs below."""
    fees: Floats
    spread: Floats
    """Paid against the mid (or the open) for the spread and for walking the book; negative where resting earned it."""
    slippage: Floats
    carry: Floats
    traded: Floats
    """Value bought or sold at this row, over capital."""
    fills: pd.DataFrame
    """`row`, `time`, `contract`, `units`, `price`, `fee`, and `reason`: cross, rest, roll or close."""
    trades: int
    """Orders that filled in whole or in part, the closing one included. Rolls are not counted."""
    orders_rested: int
    rested_filled: int


def build_ledger(venue: Venue, rows: range, lot: float, outcomes: Outcomes) -> Ledger:
    """Itemise the fills, and mark the position to market at every row. The last row closes whatever is left."""
    series, rules, count = venue.series, venue.rules, len(rows)
    part = slice(rows.start, rows.stop)
    moved = np.flatnonzero(outcomes.filled)
    # The position at a row's end is that after the last fill up to it.
    latest = np.searchsorted(outcomes.fill_row[moved], np.arange(rows.start, rows.stop), side="right")
    held = np.append(0.0, outcomes.units[moved])[latest]
    left, held[-1] = held[-1], 0.0
    before = np.append(0.0, held[:-1])

    fills = pd.concat(
        [_roll_fills(venue, rows, before), *_order_fills(venue, outcomes), _closing_fills(venue, rows[-1], left)],
        ignore_index=True,
    )
    fills = fills[fills.units != 0].sort_values("row", kind="stable", ignore_index=True)
    row, units, reference = fills.row.to_numpy(), fills.units.to_numpy(), fills.reference.to_numpy()
    share = rules.instrument.multiplier / rules.limits.capital

    def by_row(values: Floats) -> np.ndarray:
        return np.bincount(row - rows.start, values, count) * share

    # The old position earns the whole row's move, and each order's fill the part of it after its reference price.
    earned = before * np.diff(venue.level[part], prepend=venue.level[rows.start]) * share
    earned += by_row(np.where(fills.reason == "roll", 0.0, units * (series.price[row] - reference)))
    costs = {
        "fees": by_row(np.abs(units) * fills.fee),
        "spread": by_row(units * (fills.quoted - reference)),
        "slippage": by_row(units * (fills.price - fills.quoted)),
        "carry": np.abs(before) * np.where(before > 0, venue.carry[part, 1], venue.carry[part, 0]) * share,
    }

    def each_row(values: np.ndarray) -> np.ndarray:
        return np.repeat(values, rules.grid.decide_every)[:count]

    exposure = each_row(outcomes.units / lot)
    exposure[-1] = 0.0
    code = np.zeros(len(row), int) if series.contract is None else series.contract[row - fills.old_leg.to_numpy()]
    table = {
        "row": row,
        "time": series.stamps()[row],
        "contract": pd.array(np.array(series.contracts, object)[code], dtype="str"),
        "units": units,
        "price": fills.price,
        "fee": np.abs(units) * fills.fee * rules.instrument.multiplier,
        "reason": fills.reason.astype("str"),
    }
    return Ledger(
        rows=rows,
        target=each_row(outcomes.target),
        rest=each_row(outcomes.rest),
        exposure=exposure,
        leverage=held * series.price[part] * share,
        net=earned - sum(costs.values()),
        traded=by_row(np.abs(units * fills.price)),
        fills=pd.DataFrame(table),
        trades=len(moved) + int(left != 0),
        orders_rested=int(outcomes.rest.sum()),
        rested_filled=int(outcomes.rest[moved].sum()),
        **costs,
    )


def _table(
    venue: Venue,
    reason: str,
    row: ArrayLike,
    units: ArrayLike,
    reference: ArrayLike,
    quoted: Floats,
    old_leg: ArrayLike = 0,
) -> pd.DataFrame:
    """Fills at the `quoted` prices, from arrays that broadcast. Here `fee` is per unit, in price units."""
    rests = reason == "rest"
    price = quoted if rests else slipped(venue.rules.instrument, quoted, np.sign(units))
    fee = (maker_fee if rests else taker_fee)(venue.rules.instrument, price)
    names = ("row", "units", "reference", "quoted", "price", "fee", "old_leg")
    columns = np.broadcast_arrays(row, units, reference, quoted, price, fee, old_leg)
    return pd.DataFrame({name: column.ravel() for name, column in zip(names, columns, strict=True)}).assign(
        reason=reason
    )


def _pick_side(pairs: np.ndarray, units: Floats) -> np.ndarray:
    return pairs[np.arange(len(units)), (units > 0).astype(int)]


def _order_fills(venue: Venue, outcomes: Outcomes) -> list[pd.DataFrame]:
    """A line for each filled resting order, and for each level that a crossing order took from."""
    rested = Outcomes(*(field[(outcomes.filled != 0) & outcomes.rest] for field in outcomes))
    limit = _pick_side(resting_price(venue.met(rested.arrival)), rested.filled)
    # Against the price on arrival, so that `spread` shows the half spread earned and not the move that filled it.
    rests = _table(venue, "rest", rested.fill_row, rested.filled, venue.met(rested.arrival).reference, limit)

    crossed = Outcomes(*(field[(outcomes.filled != 0) & ~outcomes.rest] for field in outcomes))
    quote = venue.met(crossed.arrival)
    units = np.sign(crossed.filled)[:, None] * crossed.taken
    prices = _pick_side(quote.price, crossed.filled)
    crosses = _table(venue, "cross", crossed.fill_row[:, None], units, quote.reference[:, None], prices)
    return [rests, crosses]


def _roll_fills(venue: Venue, rows: range, before: Floats) -> pd.DataFrame:
    """Out of the old contract and into the new one, at the touch."""
    inside = (venue.rolls >= rows.start) & (venue.rolls < rows.stop)
    row: Ints = venue.rolls[inside]
    units = before[row - rows.start]
    old, new = venue.roll_legs()
    legs = np.stack([-units, units], 1)
    reference = np.stack([old.reference[inside], new.reference[inside]], 1)
    quoted = np.stack([_pick_side(old.price[inside, :, 0], -units), _pick_side(new.price[inside, :, 0], units)], 1)
    return _table(venue, "roll", row[:, None], legs, reference, quoted, np.array([1, 0]))


def _closing_fills(venue: Venue, row: int, held: float) -> pd.DataFrame:
    """Walk the last row's levels. The stretch must end flat, so the worst price shown takes whatever is left."""
    quote, side = venue.seen(np.array([row])), int(held < 0)
    reached = np.minimum(np.cumsum(quote.size[0, side]), abs(held))
    reached[-1] = abs(held)
    return _table(
        venue, "close", row, -np.sign(held) * np.diff(reached, prepend=0), quote.reference, quote.price[0, side]
    )
