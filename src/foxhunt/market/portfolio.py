"""The instruments that are traded together, and their backtest on one clock. One instrument is a portfolio of one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree

from foxhunt.core.arrays import carried, gathered, in_chunks
from foxhunt.core.devices import exact_on_host, host, tuned
from foxhunt.core.threads import cached_in_turn, in_turn
from foxhunt.data.panel import Panel
from foxhunt.data.pool import Pool, join, rows_of
from foxhunt.data.series import Floats, Ints, Series, wall_clock
from foxhunt.data.views import interval
from foxhunt.features.feature import RiskModel
from foxhunt.market import portfolio_account
from foxhunt.market.account import Chooser
from foxhunt.market.backtest import Backtest
from foxhunt.market.fills import expected_offers, slipped, taker_fee
from foxhunt.market.financing import exposed
from foxhunt.market.instrument import Instrument, stacked
from foxhunt.market.layout import Layout
from foxhunt.market.ledger import Ledger, Outcomes, Traded, build_ledger, combine, financed
from foxhunt.market.liquidity import Liquidity
from foxhunt.market.portfolio_account import MomentBars, PortfolioAccount
from foxhunt.market.risk import earlier_volume
from foxhunt.market.rules import TradingRules
from foxhunt.market.sizing import FixedLots, Sizer, VolatilityTarget
from foxhunt.market.venue import Venue
from foxhunt.stats.regression import inverse

_CHUNK = 2**14


class Portfolio:
    """A venue for each instrument of `pool`. `instruments` take the place of that in `rules`."""

    def __init__(self, pool: Pool, rules: TradingRules, instruments: Sequence[Instrument] = ()) -> None:
        self.pool, self.rules, self.instruments = pool, rules, instruments or [rules.instrument]
        pairs = zip(pool.series, self.instruments, strict=True)
        self.venues = [Venue(series, rules._replace(instrument=instrument)) for series, instrument in pairs]

    @classmethod
    def of_one(cls, series: Series, rules: TradingRules) -> "Portfolio":
        return cls(Pool(series), rules)

    def joined(self, column: Callable[[Venue], np.ndarray]) -> np.ndarray:
        return join(map(column, self.venues))

    @cached_in_turn
    def level(self) -> Floats:
        return self.joined(lambda venue: venue.level)

    @cached_in_turn
    def boundary(self) -> np.ndarray:
        """True where no label may look in from the row before, as at an instrument's first and once it has left."""
        boundary = self.joined(lambda venue: venue.rules.limits.boundaries(venue.series))
        boundary[1:] |= self.pool.member[:-1] & ~self.pool.member[1:]
        boundary[self.pool.starts[1:-1]] = True
        return boundary

    @cached_in_turn
    def unit_weight(self) -> Floats:
        """The value of one unit at each row, as a share of capital. It is 0 while no exchange rate is known."""
        return self.pool.price * self.point_weight

    @cached_in_turn
    def point_weight(self) -> Floats:
        """What one unit earns at each row on a move of one price unit, as a share of capital."""
        return self.joined(lambda one: one.rules.share(one.rules.instrument.worth(one.series.price)) * one.fx)

    @cached_in_turn
    def shares(self) -> Floats:
        return self.joined(lambda venue: venue.shares)

    @cached_in_turn
    def bars(self) -> MomentBars:
        """Of every row of the pool, without the volatility."""

        def column(values: Callable[[Series], Floats | None], absent: float = 0.0) -> Floats:
            return self.pool.joined(lambda one: np.broadcast_to(absent, len(one)) if (v := values(one)) is None else v)

        liquidity = Liquidity(*map(join, zip(*(venue.liquidity for venue in self.venues), strict=True)))
        for venue, part in zip(self.venues, map(slice, self.pool.starts, self.pool.starts[1:]), strict=True):
            venue.liquidity = Liquidity(*(column[part] for column in liquidity))  # They share one copy.
        return MomentBars(
            present=None,
            price=self.pool.price,
            open=column(lambda series: series.bars.open if series.bars else None),
            spread=column(lambda series: series.bars.spread if series.bars else None),
            volume=self.joined(lambda venue: venue.volume),
            funding=column(lambda series: series.funding),
            roll=self.pool.joined(Series.rolls),
            roll_gap=column(lambda series: series.roll_gap),
            fx=self.joined(lambda venue: venue.fx),
            volatility=None,
            stale=self.joined(lambda venue: venue.stale),
            liquidity=liquidity,
            shares=self.shares,
            borrow_rate=column(lambda series: series.borrow_rate, np.nan),
            member=self.pool.member,
        )

    @cached_in_turn
    def entries(self) -> tuple[Ints, Floats]:
        """At each row, the first later one at whose open any order could fill, and that open on the scale of `level`.

        Where there is none, the row is that after the instrument's last.
        """

        def own(venue: Venue, start: int) -> tuple[Ints, Floats]:
            arrival = venue.open_arrival(np.arange(len(venue.series)))
            level = venue.arrival_level(np.minimum(arrival, len(arrival) - 1))
            return start + arrival, np.where(arrival < len(arrival), level, np.nan)

        rows, levels = zip(*map(own, self.venues, self.pool.starts), strict=True)
        return join(rows), join(levels)

    def coming_moves(self, horizon: int, delay: int = 0, rows: Ints | None = None) -> tuple[Floats, Ints]:
        """What a unit earns over `horizon` rows, if it is ordered `delay` rows after each of `rows`, or of all rows.

        That is NaN where the instrument's rows end first. Beside it is the last row that it reads.
        """
        (entry, level), rows = self.entries, np.arange(len(self.pool)) if rows is None else rows
        last = self.pool.starts[1:][self.pool.instrument[rows]] - 1
        start, end = (np.minimum(rows + delay + more, last) for more in (0, horizon))
        return level[end] - level[start], np.minimum(entry[end], last)

    def lot(self, start: int) -> float:
        """Of one instrument whose trading begins at the row `start`. A portfolio's policy goes by lots of 1."""
        return 1.0 if self.rules.sizing else self.rules.lot(self.pool.series[0].price[start - 1])

    def sizer(self, start: int) -> Sizer:
        """The one that the settings ask for, for trading that begins at the moment `start`."""
        return VolatilityTarget() if self.rules.sizing else FixedLots(self.lot(start))


@dataclass(frozen=True)
class PortfolioBacktest:
    """Trades the moments `rows`, starting flat. Each instrument pays to end flat at its own last row among them."""

    portfolio: Portfolio
    rows: range
    volatility: Floats
    sizer: Sizer = VolatilityTarget()  # noqa: RUF009
    until: int | None = None
    """The first moment that may not be read, even for the price at which a halt ends."""
    opening: PortfolioAccount | None = None
    """Flat, but with the exposures that were decided on paper before `rows`, and the sizer's measure of them."""
    risk: RiskModel | None = None
    """At each row of the pool."""
    lot = None
    """Each instrument has its own at each row: see its ledger."""

    @property
    def rules(self) -> TradingRules:
        return self.portfolio.rules

    @property
    def data(self) -> Series | Panel:
        return self.portfolio.pool.data

    @cached_in_turn
    def clock(self) -> Ints:
        return wall_clock(self.data.time, self.data.zone)

    @cached_in_turn
    def parts(self) -> dict[int, range]:
        """The rows of the pool, for each instrument that has any."""
        return {number: part for number, part in enumerate(self.portfolio.pool.parts(self.rows)) if part}

    @cached_in_turn
    def legs(self) -> list[Backtest]:
        venues, starts = self.portfolio.venues, self.portfolio.pool.starts
        return [Backtest(venues[n], range(p.start - starts[n], p.stop - starts[n]), 1.0) for n, p in self.parts.items()]

    @cached_in_turn
    def decision_rows(self) -> Ints:
        """Rows of the pool: one instrument's after another's."""
        return rows_of(self.parts.values())

    @property
    def data_rows(self) -> Ints:
        return self.decision_rows

    @property
    def usual_lot(self) -> Floats:
        """At each row, the share of capital that a lot earns on a move of one price unit, if it has an equal risk."""
        assert self.rules.sizing is not None
        risk = self.rules.sizing.target_volatility / np.sqrt(self.rules.sizing.rows_per_year * max(self.members, 1))
        return risk * inverse(self.volatility[self.decision_rows])

    @cached_in_turn
    def members(self) -> int:
        return sum(bool(self.portfolio.pool.member[part.start : part.stop].any()) for part in self.parts.values())

    @cached_in_turn
    def layout(self) -> Layout:
        moment = self.portfolio.pool.moment
        return Layout(
            [moment[part.start : part.stop] - self.rows.start for part in self.parts.values()], len(self.rows)
        )

    @cached_in_turn
    def touch_costs(self) -> Floats:
        """As `Backtest.touch_costs`."""
        bars, rows, terms = self.portfolio.bars, self.decision_rows, stacked(self.portfolio.instruments)

        def chunk(_: None, index: Ints) -> tuple[None, Array]:
            own = jax.tree.map(partial(gathered, self.portfolio.pool.instrument[rows[index]]), terms)
            return None, tuned(_touch_costs, host(), 1)(
                self.rules, own, jax.tree.map(partial(gathered, rows[index]), bars)
            )

        with exact_on_host():
            return np.asarray(in_chunks(chunk, None, len(rows), _CHUNK)[1])

    @cached_in_turn
    def moves(self) -> Floats:
        """From each row to its instrument's next, what a unit held long earns: see `Backtest.moves`."""
        return join(np.append(leg.moves(), 0) for leg in self.legs)

    def trade(self, policy: Chooser, signals: PyTree) -> Ledger:
        """Follow `policy`, whose `signals` have a leading axis of `decision_rows`."""
        return self._ledger(self._run(policy, signals, on_paper=False)[1])

    def brief(self, policy: Chooser, signals: PyTree) -> Traded:
        """What `trade` earns, as the account itself counts it. That is several times quicker than its books."""
        (account, answers, profit), layout = self._run(policy, signals, on_paper=False), self.layout
        held, net = answers[:, 1], np.diff(profit, prepend=0)
        left, cost = held[layout.stops - 1], np.asarray(account.legs.cost)[list(self.parts)]
        np.add.at(net, layout.place[layout.stops - 1], self._exit_profits(left, cost))
        trades = np.count_nonzero(abs(held - layout.late(held)) > 1e-12 * abs(held)) + np.count_nonzero(left)
        return Traded(net=net, trades=int(trades), units=layout.closed(np.roll(held, -1)))

    def _exit_profits(self, units: Floats, cost: Floats) -> Floats:
        """What each leg's closing fill adds to a position that is marked at its last row, as a share of capital."""
        portfolio, rows, bars = self.portfolio, self.decision_rows[self.layout.stops - 1], self.portfolio.bars
        assert bars.liquidity is not None
        terms, side = stacked([portfolio.instruments[number] for number in self.parts]), -np.sign(units)
        reference = np.where(units < 0, *self._exit_prices.T[::-1])
        price = slipped(terms, reference + side * bars.spread[rows] / 2, side)
        paid = side * (price - reference) + taker_fee(terms, price, bars.shares[rows])
        paid += terms.impact * bars.liquidity.impact[rows] * np.sqrt(abs(units)) * (reference != 0)
        earned = exposed(terms, units, cost) * (reference - bars.price[rows]) - abs(units) * paid * terms.worth(
            reference
        )
        return earned * terms.multiplier * bars.fx[rows] / self.rules.limits.capital

    @cached_in_turn
    def _exit_prices(self) -> Floats:
        """(legs, sides)."""
        pairs = zip(self.legs, self._stuck, strict=True)
        quotes = ([leg.venue.exit_quote(leg.rows[-1], side, *stuck)[0] for side in (0, 1)] for leg, stuck in pairs)
        return np.array([[quote.reference[0] for quote in own] for own in quotes])

    def holding(self, target: Floats, units: Floats, lot: Floats) -> Ledger:
        """The ledger of decisions that are on record: at each, the exposure, the real units after it, and the lot."""
        shares = self.portfolio.shares[self.decision_rows]
        held = self.layout.late(units / shares)
        # The last row's decision records the close, and no order.
        order = self.layout.closed((units / shares - held) * (abs(units / shares - held) > 1e-12 * abs(held)))
        return self._ledger(np.column_stack([target, held, order, lot / shares]))

    @in_turn()
    def _ledger(self, answers: Floats) -> Ledger:
        ledgers = []
        for leg, own, stuck in zip(self.legs, self.layout.split(answers), self._stuck, strict=True):
            target, held, order, lot = own.T.copy()
            ledgers.append(build_ledger(leg.venue, leg.rows, lot, _arriving(leg, target, held, order), *stuck))
        time, stale = self.data.time[self.rows.start : self.rows.stop], self.rules.sizing and self.rules.sizing.stale
        ledgers = financed(ledgers, [leg.venue for leg in self.legs], self.layout, time, stale)
        return combine(self.rows, ledgers, self.layout)

    @cached_in_turn
    def _stuck(self) -> list[tuple[bool, int | None]]:
        """For each leg, `halted` and `until` as `Venue.exit_quote` takes them."""
        ends = None if self.until is None else self.portfolio.pool.parts(range(self.until))
        return [(self._halted(leg), ends and len(ends[n])) for n, leg in zip(self.parts, self.legs, strict=True)]  # type: ignore[misc]

    def on_paper(self, policy: Chooser, signals: PyTree) -> PortfolioAccount:
        """The `opening` of a backtest that follows this one."""
        return self._run(policy, signals, on_paper=True)[0]

    def orders(self, policy: Chooser, signals: PyTree, held: Floats) -> tuple[Floats, Floats, Floats]:
        """For each instrument, the exposure, the order and the lot of its one decision from `held`, or NaN."""
        venues, pool = self.portfolio.venues, self.portfolio.pool
        account = self.opening or portfolio_account.new_account(self.rules, len(venues))
        usual = np.array([earlier_volume(venue.volume[:-1], 1) for venue in venues])
        with exact_on_host():
            risk = account.legs.risk._replace(volume=jnp.array(usual), decisions=jnp.diff(pool.starts) - 1.0)
            opening = account._replace(legs=account.legs._replace(units=jnp.array(held), risk=risk))
        answers, each = (
            replace(self, opening=opening)._run(policy, signals, False)[1],
            np.full((len(venues), 4), np.nan),
        )
        each[pool.instrument[self.decision_rows]] = answers
        return each[:, 0], each[:, 2], each[:, 3]

    def _run(self, policy: Chooser, signals: PyTree, on_paper: bool) -> tuple[PortfolioAccount, Floats, Floats]:
        """The last account; each decision's target, units held, order and lot; and the profit up to each moment."""
        portfolio, sizer, rows = self.portfolio, self.sizer.among(self.portfolio.pool.symbols), self.decision_rows
        risk = self.risk if self.rules.sizing and self.rules.sizing.optimised else None
        bars = portfolio.bars._replace(volatility=self.volatility, risk=risk)
        # From a row of the pool to its place among the decisions.
        shift = np.zeros(len(portfolio.venues), np.int64)
        shift[list(self.parts)] = self.layout.starts - rows[self.layout.starts]
        answers, profits, instruments = np.empty((len(rows) + 1, 4)), [], stacked(portfolio.instruments)
        scan = tuned(_scan, host(), 3)
        with exact_on_host():
            account = self.opening or portfolio_account.new_account(self.rules, len(portfolio.venues))
            for time, grid in portfolio.pool.grids(self.rows):
                present = grid >= 0
                at, now = np.where(present, grid + shift, -1), jax.tree.map(partial(gathered, grid), bars)
                now = now._replace(present=present, volatility=sizer.volatility(now.volatility))
                inputs = (time, wall_clock(time, self.data.zone), now, jax.tree.map(partial(gathered, at), signals))
                account, (out, profit) = scan(self.rules, policy, on_paper, instruments, account, inputs, sizer)
                answers[at] = out
                profits.append(np.asarray(profit))
        return account, answers[:-1], np.concatenate(profits)[: len(self.rows)]

    def ordered(self, ledger: Ledger) -> Floats:
        """The positions that the sizer asked for, in `usual_lot`s."""
        return ledger.units * self.portfolio.point_weight[self.decision_rows] * inverse(self.usual_lot)

    def market_exposure(self, traded: Traded) -> tuple[Floats, Floats]:
        """The risk held after each row, and what a unit of it earns up to its instrument's next."""
        volatility = self.volatility[self.decision_rows]
        risk = traded.units * self.portfolio.point_weight[self.decision_rows] * volatility
        return risk, self.moves * inverse(volatility)

    def _halted(self, leg: Backtest) -> bool:
        """Whether the instrument's bars have stopped while others go on, so that nobody could have known to leave."""
        assert self.rules.sizing is not None
        time, stop = leg.data.time, leg.rows.stop
        resumes = time[stop] if stop < len(time) else self.data.time[-1]
        missed = stop < len(time) and self.data.time[self.rows[-1]] - time[stop - 1] >= (interval(self.data) or 1)
        return bool(resumes - time[stop - 1] > self.rules.sizing.stale or (missed and self.rules.fills.withdraws))


AnyBacktest = Backtest | PortfolioBacktest


def _arriving(leg: Backtest, target: Floats, held: Floats, order: Floats) -> Outcomes:
    """From the units that the account `held` at each row."""
    venue, rows, last = leg.venue, leg.decision_rows, leg.rows[-1]
    due = venue.arrival(rows)
    resolved = rows + 1 if leg.rules.fills.withdraws else due
    # Between orders the account's units may differ by rounding, which must not turn into a trade.
    units = carried(held[np.minimum(resolved, last) - rows[0]], order != 0)
    filled, arrival, rest = np.diff(units, prepend=0), np.minimum(due, last), np.zeros(len(rows), bool)
    waits = (due > rows + 1) | (venue.locked[np.minimum(rows + 1, last)] * order > 0)
    held_up = waits & ((order if leg.rules.fills.withdraws else filled) != 0) & (rows < last)
    return Outcomes(target, rest, arrival, arrival, filled, np.abs(filled)[:, None], units, held_up)


def _touch_costs(rules: TradingRules, instruments: Instrument, bars: MomentBars) -> Array:
    seen = portfolio_account.market_rows(rules, instruments, jnp.zeros(()), bars).seen
    return jax.vmap(expected_offers)(instruments, seen).cost[..., 0]


def _scan(
    rules: TradingRules,
    policy: Chooser,
    on_paper: bool,
    instruments: Instrument,
    account: PortfolioAccount,
    inputs: PyTree,
    sizer: Sizer,
) -> tuple[PortfolioAccount, PyTree]:
    def moment(account: PortfolioAccount, inputs: PyTree) -> tuple[PortfolioAccount, PyTree]:
        time, clock, bars, signal = inputs
        unsaid = jnp.full(len(bars.price), jnp.nan)
        account = portfolio_account.settle(rules, instruments, account, time, bars, unsaid, sizer)
        account = portfolio_account.decide(
            rules, instruments, account, time, clock, bars, policy, signal, sizer, on_paper
        )
        legs = account.legs
        return account, (
            jnp.stack([legs.order.target, legs.units, legs.order.units, account.lot], 1),
            account.profit.sum(),
        )

    return jax.lax.scan(moment, account, inputs)
