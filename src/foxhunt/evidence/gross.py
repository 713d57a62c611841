"""What any position would earn before costs, with no limit, stop or rounding to hide it."""

import numpy as np

from foxhunt.core.arrays import carried
from foxhunt.core.threads import in_turn
from foxhunt.data.pool import join
from foxhunt.data.series import Floats
from foxhunt.evidence.beta import passive_position, passive_weights
from foxhunt.market.backtest import Backtest
from foxhunt.market.fills import expected_offers, taker_fee
from foxhunt.market.portfolio import AnyBacktest
from foxhunt.stats.regression import inverse
from foxhunt.stats.significance import block_sums

_CHUNK = 65_536
_MOST_BLOCKS = 1024


class GrossReturns:
    """A backtest's rows, one instrument's after another's. A position is in lots, and a profit a share of capital.

    A position is taken where an order would arrive, so nothing is earned from a move that no order could catch.
    """

    def __init__(self, backtest: AnyBacktest) -> None:
        with in_turn():
            self.backtest, self.layout, self.move = backtest, backtest.layout, join(map(_moves, backtest.legs))
        self.rows, self.lot, self.by_moment = backtest.data_rows, backtest.usual_lot, self.layout.by_moment
        self._listed = np.maximum(self.by_moment(self.lot > 0), 1)

    def each_row(self, by_decision: Floats) -> Floats:
        return np.repeat(by_decision, self.backtest.rules.grid.decide_every)[: len(self.rows)]

    def timing(self, position: Floats, earns: Floats | None = None) -> Floats:
        """By moment, the profit less what the mean position made from the market's drift. A lot `earns` its move."""
        earns = self.lot * self.move if earns is None else earns
        weight: Floats | float = 1.0
        listed = self._listed
        # Instruments that are never held are left out of the market.
        if not np.logical_or.reduceat(position != 0, self.layout.starts).all():
            weight = passive_weights(self.layout, position)
            listed = np.maximum(self.by_moment(weight), 1)
        drift = passive_position(self.by_moment(position) / listed) * self.by_moment(weight * earns)
        return less_drift(self.by_moment(position * earns), drift)

    def traded(self, position: Floats) -> Floats:
        """At each row, the share of capital that a move of one price unit makes on what is bought or sold."""
        held = position * self.lot
        return np.abs(held - self.layout.late(held))

    def standardised(self, signal: Floats) -> Floats:
        """The signal divided by its root mean square so far."""
        size = np.cumsum(self.by_moment(np.square(signal, dtype=float))) / np.maximum(np.cumsum(self._listed), 1)
        return signal * inverse(np.sqrt(size))[self.layout.place]

    def in_band(self, standard: Floats) -> Floats:
        """Take the side of a signal that is larger than usual, and else keep the position."""
        large = np.abs(standard) > 1
        side = np.sign(standard) * large
        large[self.layout.starts] = True
        return carried(side, large)

    @in_turn()
    def terms(self) -> tuple[Floats, Floats, Floats, Floats]:
        """For one unit at each row: its price, the cost of crossing, the fee in that, and the cost of holding."""
        legs = self.backtest.legs
        prices = [leg.data.price[leg.rows.start : leg.rows.stop] for leg in legs]
        fees = join(taker_fee(leg.rules.instrument, price) for leg, price in zip(legs, prices, strict=True))
        holding = join((leg.venue.carry + leg.venue.borrow)[leg.rows.start : leg.rows.stop].mean(1) for leg in legs)
        crossing = (
            _crossing(self.backtest) if isinstance(self.backtest, Backtest) else self.backtest.touch_costs.mean(1)
        )
        return np.abs(join(prices)), crossing, fees, holding


def less_drift(profit: Floats, drift: Floats) -> Floats:
    """The profit from timing. A constant position leaves only rounding errors, which are set to 0."""
    return np.where(np.abs(profit - drift) > 1e-9 * np.abs(profit), profit - drift, 0.0)


def in_blocks(by_moment: Floats) -> Floats:
    """Sums over runs of moments, long enough that markets which close at different hours show a move only once."""
    return block_sums(by_moment, max(len(by_moment) // _MOST_BLOCKS, 8))


def _moves(leg: Backtest) -> Floats:
    """From where each row's order arrives to where the next one's does. 0 where no position may be held."""
    venue = leg.venue
    arrival = np.minimum(
        venue.open_arrival(np.arange(leg.rows.start, leg.rows.stop + 1).clip(max=leg.rows[-1])), leg.rows[-1]
    )
    stretch = np.cumsum(leg.rules.limits.boundaries(leg.data))[arrival]
    return np.diff(venue.arrival_level(arrival)) * (np.diff(stretch) == 0)


def _crossing(leg: Backtest) -> Floats:
    chunks = (np.arange(first, min(first + _CHUNK, leg.rows.stop)) for first in leg.rows[::_CHUNK])
    return join(expected_offers(leg.rules.instrument, leg.venue.seen(chunk)).cost[:, :, 0].mean(1) for chunk in chunks)
