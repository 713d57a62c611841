"""The books of one stretch of trading, in float64."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import itemgetter
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from foxhunt.core.arrays import AnyArray
from foxhunt.data.pool import join
from foxhunt.data.series import Floats, Ints, Series, stamps
from foxhunt.market.fills import Quote, maker_fee, resting_price, slipped, taker_fee
from foxhunt.market.financing import borrowed_shares, costs_of, exposed
from foxhunt.market.layout import Layout
from foxhunt.market.venue import Venue
from foxhunt.stats.regression import inverse

REASONS = ("roll", "rest", "cross", "close")
_IS_ORDER = np.isin(REASONS, ("rest", "cross"))
COSTS = ("fees", "spread", "slippage", "impact", "carry", "borrow", "financing")
_SUMMED = ("net", "traded", *COSTS)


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
    held_up: AnyArray
    """Whether an order was sent that had to wait for a real price."""
    queue: Any = None
    """Where orders wait in a queue, the fills up to the next decision, which take the place of those above."""


class Rested(NamedTuple):
    """The fills of resting orders."""

    arrival: Ints
    """The row at which the order joined, which tells one order from another."""
    row: Ints
    units: Floats
    price: Floats
    reference: Floats
    """The mid on arrival."""


_NONE_RESTED = Rested(*np.zeros((2, 0), np.int64), *np.zeros((3, 0)))


@dataclass(frozen=True, kw_only=True)
class Earnings:
    """All that is kept of a ledger that is only there for comparison."""

    net: Floats
    """Profit since the row before, after all costs."""
    trades: int
    """Orders that filled in whole or in part, the closing one included. Rolls are not counted."""


@dataclass(frozen=True, kw_only=True)
class Traded(Earnings):
    """Enough of a ledger to tell timing from drift."""

    units: Floats
    """Held once each row's order is resolved. A portfolio has one instrument's rows after another's."""

    @property
    def earnings(self) -> Earnings:
        return Earnings(net=self.net, trades=self.trades)


@dataclass(frozen=True, kw_only=True)
class Ledger(Traded):
    """Arrays have one value for each of `rows`. Profit and costs are shares of capital, and costs are positive."""

    rows: range
    exposure: Floats
    """Held once this row's order is resolved, in lots. A portfolio's is the mean of its instruments'."""
    leverage: Floats
    """Value of the position at this row's price, over capital: signed for one instrument, gross for a portfolio."""
    fees: Floats
    spread: Floats
    """Paid against the mid (or the open) for the spread and for walking the book; negative where resting earned it."""
    slippage: Floats
    impact: Floats
    carry: Floats
    borrow: Floats
    financing: Floats
    traded: Floats
    """Value bought or sold at this row, over capital."""
    orders_rested: int = 0
    rested_filled: int = 0
    orders_held_up: int = 0
    """Orders that met a stale price, and waited for a real one."""
    assumed_exits: int = 0
    """Positions closed at a price that no order could have got: a stale bar's, the last of all, or an empty side's."""
    parts: Sequence["Leg"] = ()

    @property
    def legs(self) -> Sequence["Leg"]:
        """Each instrument's own ledger."""
        return self.parts

    @property
    def chosen_exposures(self) -> list[Floats]:
        """The exposure that each instrument held. A portfolio's lots move with volatility, which is left out of it."""
        return [np.where(leg.exposure != 0, leg.target, 0.0) for leg in self.parts] or [self.exposure]


@dataclass(frozen=True, kw_only=True)
class Leg(Ledger):
    """One instrument's ledger, which is also that of a portfolio of one."""

    target: Floats
    """The exposure last ordered, after the risk limits."""
    rest: np.ndarray
    """Whether that order rests instead of crossing."""
    held: Floats
    """Units at the row's end, before any closing order."""
    paid: Floats
    """What those cost, as a share of capital, if they are paid in full."""
    dividends: Floats
    lot: Floats | float
    rested: Rested
    series: Series
    list_fills: Callable[[], dict[str, np.ndarray]]
    """The columns of `fills`, with numbers for its words."""

    @property
    def legs(self) -> Sequence["Leg"]:
        return (self,)

    @cached_property
    def fills(self) -> pd.DataFrame:
        """`row`, `time`, `contract`, `units`, `price`, `fee`, and `reason`: cross, rest, roll or close."""
        return fill_frame(self.list_fills(), self.series.contracts, self.series.zone)


class _Fills(NamedTuple):
    row: Ints
    units: Floats
    reference: Floats
    quoted: Floats
    price: Floats
    fee: Floats
    """Per unit, in price units."""
    impact: Floats
    """The same. `price` does not hold it."""
    old_leg: Ints
    reason: Ints


def build_ledger(
    venue: Venue,
    rows: range,
    lot: Floats | float,
    outcomes: Outcomes,
    halted: bool = False,
    until: int | None = None,
    executions: Outcomes | None = None,
) -> Leg:
    """Itemise the fills, and mark the position to market at every row. The last row closes whatever is left.

    A `lot` that moves has a value for each decision. Each row's money is converted at that row's rate. `halted` and
    `until` are as for `Venue.exit_quote`. `executions` has a line for each fill, where a decision may have several.
    Interest is left to `financed`.
    """
    series, rules, count = venue.series, venue.rules, len(rows)
    part = slice(rows.start, rows.stop)
    done = outcomes if executions is None else executions
    moved = np.flatnonzero(done.filled)
    # The position at a row's end is that after the last fill up to it.
    latest = np.searchsorted(done.fill_row[moved], np.arange(rows.start, rows.stop), side="right")
    held = np.append(0.0, done.units[moved])[latest]
    left, before = held[-1], np.append(0.0, held[:-1])
    last_quote, assumed = venue.exit_quote(rows[-1], int(left < 0), halted, until)

    rested = _rested(venue, done) if done.rest.any() else _NONE_RESTED
    rested_filled, kinds = len(np.unique(rested.arrival)), []
    if len(venue.rolls):
        kinds.append(_roll_fills(venue, rows, before))
    if rested_filled:
        # Against the price on arrival, so that `spread` shows the half spread earned and not the move that filled it.
        kinds.append(_fills(venue, "rest", rested.row, rested.units, rested.reference, rested.price))
    kinds += [_crossing_fills(venue, done), _closing_fills(venue, rows[-1], last_quote, left)]
    fills = _Fills._make(map(np.concatenate, zip(*kinds, strict=True)))
    order = np.argsort(fills.row, kind="stable")
    fills = _Fills._make(map(itemgetter(order[fills.units[order] != 0]), fills))
    (row, units, reference), place = fills[:3], fills.row - rows.start
    instrument, price, fx = rules.instrument, series.price[part], venue.fx[part]
    share, worth = instrument.multiplier / rules.limits.capital * fx, instrument.worth(reference)
    last_price, ordered = np.append(price[0], price[:-1]), _IS_ORDER[fills.reason]

    cost = nothing = np.broadcast_to(0.0, count)
    if instrument.inverse or (instrument.share and any(rules.financing.rates)):
        size, value = (np.bincount(place, ordered * abs(units) * own, count) for own in (1, reference))
        cost = costs_of(instrument, held, np.where(size > 0, value * inverse(size), price))

    def by_row(values: Floats) -> np.ndarray:
        return np.bincount(place, values, count) * share if values.any() else nothing

    def each_row(values: np.ndarray, last: float | None = None) -> np.ndarray:
        values = values.repeat(rules.grid.decide_every)[:count]
        return values if last is None else np.append(values[:-1], last)

    # The old position earns the whole row's move, and each order's fill the part of it after its reference price.
    earning, bought = exposed(instrument, held, cost), np.where(fills.reason == REASONS.index("roll"), 0.0, units)
    if instrument.inverse:
        coins = np.diff(earning, prepend=0) / np.where(held != before, held - before, 1)
        bought *= np.where(ordered, coins[place], earning[-1] / (left or 1))
    earned = np.append(0.0, earning[:-1] * np.diff(venue.level[part])) * share
    earned += by_row(bought * (series.price[row] - reference))
    if instrument.share and series.fx is not None:
        earned += rules.share(before * last_price) * np.diff(fx, prepend=fx[0])

    def holding(by_side: Floats) -> Floats:
        if not by_side[part].any():
            return nothing
        return abs(before) * np.where(before > 0, *by_side[part].T[::-1]) * share * instrument.worth(last_price)

    costs = {
        "fees": by_row(np.abs(units) * fills.fee * worth),
        "spread": by_row(units * (fills.quoted - reference) * worth),
        "slippage": by_row(units * (fills.price - fills.quoted) * worth),
        "impact": by_row(np.abs(units) * fills.impact * worth),
        "carry": holding(venue.carry),
        "borrow": holding(venue.borrow),
    }
    repeated = outcomes.held_up[1:] & outcomes.held_up[:-1] & (np.diff(outcomes.target) == 0) & rules.fills.withdraws
    return Leg(
        rows=rows,
        target=each_row(outcomes.target),
        rest=each_row(outcomes.rest),
        units=each_row(outcomes.units, 0.0),
        held=held,
        paid=instrument.share * cost * share,
        financing=nothing,
        dividends=nothing
        if series.shares is None or series.roll_gap is None
        else -before * series.roll_gap[part] * share,
        lot=lot,
        rested=rested,
        series=series,
        exposure=each_row(outcomes.units / np.where(lot > 0, lot, np.inf), 0.0),
        leverage=np.append(held[:-1], 0.0) * price * instrument.worth(price) * share,
        net=earned - sum(costs.values()),
        traded=by_row(np.abs(units * fills.price) * worth),
        list_fills=lambda: _listed(venue, fills),
        trades=len(moved) - len(rested.row) + rested_filled + int(left != 0),
        orders_rested=int((outcomes.rest if outcomes.queue is None else outcomes.queue.placed).sum()),
        rested_filled=rested_filled,
        orders_held_up=int(outcomes.held_up.sum() - repeated.sum()),
        assumed_exits=int(left != 0 and assumed),
        **cast(dict[str, Any], costs),
    )


def financed(legs: list[Leg], venues: Sequence[Venue], layout: Layout, time: Ints, stale: int | None) -> list[Leg]:
    """With the interest on what they cost beyond the capital, which the long ones share by what each cost."""
    if sum(leg.paid.max() for leg in legs) <= 1:
        return legs
    borrowed = borrowed_shares(time, layout, join(leg.paid for leg in legs), stale)

    def with_interest(leg: Leg, venue: Venue, at: Ints) -> Leg:
        interest = np.append(0.0, leg.paid[:-1].clip(0)) * borrowed[at] * venue.interest[leg.rows.start : leg.rows.stop]
        return replace(leg, net=leg.net - interest, financing=interest)

    return list(map(with_interest, legs, venues, layout.split(layout.place)))


def combine(rows: range, legs: Sequence[Leg], layout: Layout) -> Ledger:
    """The instruments' ledgers on one clock."""

    def column(name: str) -> Floats:
        return join(getattr(leg, name) for leg in legs)

    exposure, leverage, listed = (
        layout.standing(own).round(12) + 0.0
        for own in (column("exposure"), abs(column("leverage")), layout.closed(np.ones(len(layout.place))))
    )
    return Ledger(
        rows=rows,
        units=column("units"),
        exposure=exposure / np.maximum(listed, 1),
        leverage=leverage,
        trades=sum(leg.trades for leg in legs),
        orders_held_up=sum(leg.orders_held_up for leg in legs),
        assumed_exits=sum(leg.assumed_exits for leg in legs),
        parts=legs,
        **{name: layout.by_moment(column(name)) for name in _SUMMED},  # type: ignore[arg-type]
    )


def fill_frame(columns: dict[str, Any], contracts: Sequence[str], zone: str | None) -> pd.DataFrame:
    words = {"contract": contracts, "reason": REASONS}
    texts = {name: pd.array(known, dtype="str")[columns[name]] for name, known in words.items()}
    return pd.DataFrame(columns | texts | {"time": stamps(columns["time"], zone)}, copy=False)


def _listed(venue: Venue, fills: _Fills) -> dict[str, np.ndarray]:
    """In real shares, at real prices."""
    series, row, instrument = venue.series, fills.row, venue.rules.instrument
    return {
        "row": row,
        "time": series.time[row],
        "contract": np.zeros(len(row), int) if series.contract is None else series.contract[row - fills.old_leg],
        "units": fills.units * venue.shares[row],
        "price": (fills.price + np.sign(fills.units) * fills.impact) / venue.shares[row],
        "fee": np.abs(fills.units) * fills.fee * instrument.multiplier * instrument.worth(fills.reference),
        "reason": fills.reason,
    }


def _fills(
    venue: Venue, reason: str, row: Ints | int, units: Floats, reference: Floats, quoted: Floats, old: Any = 0
) -> _Fills:
    """Fills at the `quoted` prices, from arrays that broadcast."""
    rests, instrument = reason == "rest", venue.rules.instrument
    price = quoted if rests else slipped(instrument, quoted, np.sign(units))
    fee, impact = (maker_fee if rests else taker_fee)(instrument, price, venue.shares[row]), np.zeros(())
    if instrument.impact and reason != "roll":
        known = venue.liquidity.impact if reason == "close" else venue.liquidity.opening_impact
        impact = instrument.impact * known[row] * np.sqrt(abs(units)) * (reference != 0)
    columns = (row, units, reference, quoted, price, fee, impact, np.int8(old), np.int8(REASONS.index(reason)))
    return _Fills._make(np.full(price.shape, column).ravel() for column in columns)


def _pick_side(pairs: np.ndarray, units: Floats) -> np.ndarray:
    return pairs[np.arange(len(units)), (units > 0).astype(int)]


def _filled(outcomes: Outcomes, rest: bool) -> Outcomes:
    chosen = np.flatnonzero((outcomes.filled != 0) & (outcomes.rest == rest))
    return Outcomes(*(None if field is None else field[chosen] for field in outcomes))


def _rested(venue: Venue, outcomes: Outcomes) -> Rested:
    done = _filled(outcomes, rest=True)
    met = venue.met(done.arrival, frictions=False)
    return Rested(done.arrival, done.fill_row, done.filled, _pick_side(resting_price(met), done.filled), met.reference)


def _crossing_fills(venue: Venue, outcomes: Outcomes) -> _Fills:
    """A line for each level that an order took from."""
    crossed = _filled(outcomes, rest=False)
    quote = venue.met(crossed.arrival, frictions=False)
    units = np.sign(crossed.filled)[:, None] * crossed.taken
    prices = _pick_side(quote.price, crossed.filled)
    return _fills(venue, "cross", crossed.fill_row[:, None], units, quote.reference[:, None], prices)


def _roll_fills(venue: Venue, rows: range, before: Floats) -> _Fills:
    """Out of the old contract and into the new one, at the touch."""
    inside = (venue.rolls >= rows.start) & (venue.rolls < rows.stop)
    row: Ints = venue.rolls[inside]
    units = before[row - rows.start]
    old, new = venue.roll_legs()
    legs = np.stack([-units, units], 1)
    reference = np.stack([old.reference[inside], new.reference[inside]], 1)
    quoted = np.stack([_pick_side(old.price[inside, :, 0], -units), _pick_side(new.price[inside, :, 0], units)], 1)
    return _fills(venue, "roll", row[:, None], legs, reference, quoted, np.array([1, 0]))


def _closing_fills(venue: Venue, row: int, quote: Quote, held: float) -> _Fills:
    """Walk the last row's levels. The stretch must end flat, so the worst price shown takes whatever is left."""
    side = int(held < 0)
    reached = np.minimum(np.cumsum(quote.size[0, side]), abs(held))
    reached[-1] = abs(held)
    units = -np.sign(held) * np.diff(reached, prepend=0)
    return _fills(venue, "close", row, units, quote.reference, quote.price[0, side])
