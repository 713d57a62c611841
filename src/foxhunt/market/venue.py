"""A series as an order meets it: its arrival, the quote there, whether it fills resting, what holding costs."""

from functools import cached_property

import numpy as np

from foxhunt.data.series import BOOK_EVENTS, WORTHLESS, Floats, Ints, Series
from foxhunt.data.stale import Mask
from foxhunt.market import liquidity
from foxhunt.market.fills import (
    SIDES,
    Quote,
    bar_quote,
    book_quote,
    borrow_cost,
    can_rest,
    carry_cost,
    resting_price,
    roll_cost,
    unseen_roll_cost,
)
from foxhunt.market.liquidity import Liquidity
from foxhunt.market.queue import Events, Tick
from foxhunt.market.rules import TradingRules, row_volume


class Venue:
    """Methods take arrays of rows and answer in float64."""

    def __init__(self, series: Series, rules: TradingRules) -> None:
        self.series, self.rules = series, rules
        self.level, self.clock, self.volume = series.level(), series.clock(), row_volume(series)
        self.rolls = np.flatnonzero(series.rolls())

    @cached_property
    def stale(self) -> Mask:
        """The rows whose quote no order can meet."""
        return self.rules.fills.stale(self.series)

    @cached_property
    def liquidity(self) -> Liquidity:
        return liquidity.history(self.series)

    @cached_property
    def locked(self) -> Floats:
        """1 where nothing can be bought, and -1 where nothing can be sold."""
        if self.series.bars is None or self.rules.fills.idealised:
            return np.broadcast_to(0.0, len(self.series))
        return self.liquidity.locked

    @cached_property
    def shares(self) -> Floats:
        """The real shares that a unit is at each row."""
        return np.broadcast_to(1.0, len(self.series)) if self.series.shares is None else self.series.shares

    @cached_property
    def fx(self) -> Floats:
        """It is 0 while no exchange rate is known."""
        return np.broadcast_to(1.0, len(self.series)) if self.series.fx is None else np.nan_to_num(self.series.fx)

    def arrival(self, rows: Ints, late: int = 0) -> Ints:
        """Where an order decided at each row meets a real price, or the number of rows if it never does.

        One that is `late` sets out again that many rows after it would have arrived.
        """
        arrival = _next(self._real, self.rules.fills.arrival(self.series.time, rows))
        return _next(self._open, arrival + late) if late else arrival

    def open_arrival(self, rows: Ints) -> Ints:
        """`arrival`, or the next row after it that is not locked: the first from which any position can earn."""
        return _next(self._open, self.rules.fills.arrival(self.series.time, rows))

    def held_up(self, rows: Ints) -> Mask:
        """Whether an order decided at each row has to wait for a real price."""
        return self.arrival(rows) > self.rules.fills.arrival(self.series.time, rows)

    def last_arriving(self, stop: int) -> int:
        """The last row whose order is known to have its `open_arrival` before `stop`. Below 0 if there is none."""
        known = int(np.searchsorted(self._open[:-1], stop - self.rules.fills.lag))
        return self.rules.fills.last_arriving(self.series.time, int(self._open[known - 1])) if known else -1

    def seen(self, rows: Ints, levels: int | None = None, frictions: bool = True) -> Quote:
        """The market as a decision at each row sees it."""
        series, book = self.series, self.series.book
        if book is None:
            return self._on_bar(series.price, rows, False, frictions)
        sides = (book.bid_price, book.bid_size, book.ask_price, book.ask_size)
        return book_quote(series.price[rows], [side[rows, :levels] for side in sides])

    def met(self, rows: Ints, frictions: bool = True) -> Quote:
        """The market as an order arriving at each row finds it."""
        bars = self.series.bars
        return self.seen(rows) if bars is None else self._on_bar(bars.open, rows, True, frictions)

    def exit_quote(self, row: int, side: int, halted: bool = False, until: int | None = None) -> tuple[Quote, bool]:
        """The market for a position that must be closed at `row`, by a sale (`side` 0) or a purchase (1).

        One that is stuck there, as in a halt, gets the first price before the row `until` at which it could leave. On
        a book that is none better than the mark. The answer also says whether the exit had to be assumed.
        """
        quote, series, book = self.seen(np.array([row]), frictions=False), self.series, self.series.book
        if book is None:
            ending = np.nan if series.delisting_return is None else series.delisting_return[row]
            if ending >= -1 or (ending == WORTHLESS and self.rules.instrument.share and side == 0):
                return quote.shifted(quote.reference * max(ending, -1)), False
            if not (halted or self.stale[row] or self.locked[row] * SIDES[side] > 0):
                return quote, False
            free = ~self.stale[row:until] & (self.locked[row:until] * SIDES[side] <= 0)
            if self.rules.fills.idealised or not free[1:].any():
                return quote, True
            first_free = np.array([row + 1 + free[1:].argmax()])
            return quote.shifted(self.arrival_level(first_free) - self.level[row]), False
        if quote.size[0, side, 0] > 0:
            return quote, False
        rows = np.array([row, row + np.argmax((book.bid_size, book.ask_size)[side][row:, 0] > 0)])
        later = self.seen(rows[1:]).shifted(np.diff(self.level[rows] - self.series.price[rows]))
        return Quote(quote.reference, (np.minimum, np.maximum)[side](later.price, quote.price), later.size), True

    def arrival_level(self, rows: Ints) -> Floats:
        """The reference price of `met`, on the scale of `level`."""
        bars = self.series.bars
        return self.level[rows] if bars is None else self.level[rows] + (bars.open[rows] - self.series.price[rows])

    def resting_fill(self, arrival: Ints, expiry: Ints) -> Ints:
        """By side, the first row up to `expiry` where the market trades or quotes through a resting order, or -1.

        Touching the order's price is not enough, since others are ahead in the queue. A roll or a gap in the feed
        cancels the order.
        """
        next_break = self._breaks[np.searchsorted(self._breaks[:-1], arrival, side="right")]
        first, stop = arrival + self.rules.fills.lag, np.minimum(expiry + 1, next_break)
        met = self.met(arrival)
        limit = resting_price(met) * SIDES
        found = [_first_below(self._reach[side], first, stop, limit[:, side]) for side in (0, 1)]
        return np.where(can_rest(met), np.stack(found, -1), -1)

    def ticks(self, rows: Ints) -> Tick:
        book, time, before = self.series.book, self.series.time, np.maximum(rows - 1, 0)
        assert book is not None
        events = (
            np.full(rows.shape, BOOK_EVENTS[name]) if (values := getattr(book, name)) is None else values[rows]
            for name in Events._fields
        )
        price, size = (book.bid_price[rows], book.ask_price[rows]), (book.bid_size[rows], book.ask_size[rows])
        broken = self.stale[before] | (self._breaks[np.searchsorted(self._breaks, rows)] == rows)
        return Tick(price, size, Events(*events), time[rows] > time[before], broken)

    def roll_legs(self) -> tuple[Quote, Quote]:
        """The old and the new contract's quotes at each of `rolls`. Both have the new contract's spread."""
        new = self.met(self.rolls)
        gap = np.zeros(len(self.rolls)) if self.series.roll_gap is None else self.series.roll_gap[self.rolls]
        return new.shifted(-gap), new

    @cached_property
    def carry(self) -> Floats:
        """(rows, sides): what a unit held short or long into each row pays for it, in price units."""
        series, instrument = self.series, self.rules.instrument
        if series.funding is None and not instrument.carry_rate and not instrument.rolls_per_year:
            return np.broadcast_to(0.0, (len(series), 2))
        seconds, funding = self._seconds, np.zeros(len(series)) if series.funding is None else series.funding
        paid = carry_cost(instrument, self._last_price, seconds, funding)
        if instrument.rolls_per_year:
            paid += unseen_roll_cost(instrument, self.seen(np.arange(len(series))), seconds)
        return paid

    @cached_property
    def borrow(self) -> Floats:
        """As `carry`: the fee for borrowing a share."""
        instrument, given = self.rules.instrument, self.series.borrow_rate
        if not instrument.share or (given is None and not instrument.borrow_rate):
            return np.broadcast_to(0.0, (len(self.series), 2))
        return borrow_cost(instrument, self._last_price, self._seconds, np.nan if given is None else given, np)

    @cached_property
    def holding(self) -> Floats:
        """(rows, sides): the running total of `carry`, of `borrow` and of both legs of each roll."""
        return self._running_total(1.0)

    @cached_property
    def holding_in_money(self) -> Floats:
        """The same where it is to be added to profit, which for an inverse contract is not in price units."""
        instrument = self.rules.instrument
        return self._running_total(instrument.worth(self._last_price)[:, None]) if instrument.inverse else self.holding

    @cached_property
    def interest(self) -> Floats:
        """On money that is borrowed into each row, as a share of it."""
        return self.rules.financing.interest(self.series.time, self._seconds)

    @cached_property
    def interest_so_far(self) -> Floats:
        return np.cumsum(self.interest)

    def _running_total(self, scale: Floats | float) -> Floats:
        if not len(self.rolls) and not self.carry.any() and not self.borrow.any():
            return self.carry
        paid = self.carry + self.borrow
        paid[self.rolls] += roll_cost(self.rules.instrument, *self.roll_legs())
        return np.cumsum(paid * scale, axis=0)

    def _on_bar(self, price: Floats, rows: Ints, opening: bool, frictions: bool) -> Quote:
        quote = bar_quote(price[rows], self._spread[rows])
        if not frictions:
            return quote
        bar = Liquidity(*(column[rows] for column in self.liquidity))
        return self.rules.on_bar(quote, bar, self.shares[rows], self.fx[rows], opening)

    @property
    def _seconds(self) -> Floats:
        return np.diff(self.series.time, prepend=self.series.time[0]) / 1e9

    @property
    def _last_price(self) -> Floats:
        return np.append(self.series.price[0], self.series.price[:-1])

    @cached_property
    def _open(self) -> Ints:
        """The rows that are neither stale nor locked, and then the number of rows."""
        return np.flatnonzero(np.append(~self.stale & (self.locked == 0), True)) if self.locked.any() else self._real

    @cached_property
    def _breaks(self) -> Ints:
        """The rows that follow a roll, a dividend or a gap in the feed, and then the number of rows."""
        series = self.series
        adjusted = series.roll_gap is not None and series.roll_gap != 0
        return np.flatnonzero(np.append(series.rolls() | series.after_gaps() | adjusted, True))

    @cached_property
    def _real(self) -> Ints:
        """The rows that are not stale, and then the number of rows."""
        return np.flatnonzero(np.append(~self.stale, True))

    @cached_property
    def _spread(self) -> Floats:
        bars = self.series.bars
        return np.broadcast_to(0.0, len(self.series)) if bars is None or bars.spread is None else bars.spread

    @cached_property
    def _reach(self) -> tuple[Floats, Floats]:
        """For each row, minus the highest price bid or paid, and the lowest price asked or paid."""
        bars, book = self.series.bars, self.series.book
        if bars is not None:
            short = np.where(self.stale, np.inf, self._spread / 2)
            return -(bars.high - short), bars.low + short
        assert book is not None
        trade = np.nan if book.trade_price is None else book.trade_price
        bid = np.where(book.bid_size[:, 0] > 0, book.bid_price[:, 0], -np.inf)
        ask = np.where(book.ask_size[:, 0] > 0, book.ask_price[:, 0], np.inf)
        return -np.fmax(bid, trade), np.fmin(ask, trade)


def _next(among: Ints, rows: Ints) -> Ints:
    if among[-1] == len(among) - 1:  # No row is left out.
        return np.minimum(rows, among[-1])
    return among[np.searchsorted(among[:-1], rows)]


def _first_below(values: Floats, first: Ints, stop: Ints, limit: Floats) -> Ints:
    """For each query, the first index in [first, stop) whose value is below its limit, or -1."""
    found = np.full(len(first), -1)
    live = np.flatnonzero(first < stop)
    if not len(live):
        return found
    offset = first[live].min()
    at, stop, limit = first[live] - offset, stop[live] - offset, limit[live]
    # minima[p][i] is the least of the 2**p values from i on; a query skips each run that is never below its limit.
    minima = [np.append(values[offset : offset + stop.max()], -np.inf)]
    while 2 ** len(minima) <= (stop - at).max():
        half, last = 2 ** (len(minima) - 1), minima[-1]
        minima.append(np.minimum(last, np.append(last[half:], np.full(half, -np.inf))))
    for power in reversed(range(len(minima))):
        at = at + 2**power * (minima[power][at] >= limit)
    found[live] = np.where(at < stop, at + offset, -1)
    return found
