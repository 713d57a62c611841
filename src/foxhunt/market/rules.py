"""The rules of one market with every default settled: what rewards, backtests and live use all go by."""

from types import ModuleType
from typing import NamedTuple

import numpy as np

from foxhunt.core.arrays import AnyArray, ArrayT
from foxhunt.core.errors import ConfigError
from foxhunt.data.series import DAY, MINUTE, Series
from foxhunt.market.fill_models import FillModel
from foxhunt.market.fills import SIDES, Frictions, Quote
from foxhunt.market.financing import Financing
from foxhunt.market.instrument import Instrument
from foxhunt.market.liquidity import Liquidity

_LATE_ROWS = 5 * MINUTE
"""How long after the usual close a straggling row still belongs to the day that is ending."""
_USUAL_ORDER = 0.5
"""In a portfolio, as a share of the position that has an equal part of the risk."""


class AccountLimits(NamedTuple):
    """Losses are shares of capital, and times are nanoseconds."""

    capital: float
    max_units: float | None
    volume_share: float | None
    daily_loss: float | None
    max_drawdown: float | None
    close: int | None
    """Time of day of the day's last row, where a limit needs it."""
    flat_lead: int | None
    """How long before `close` every order is for flat. None if positions may be held overnight."""

    def day(self, clock: ArrayT) -> ArrayT:
        """The number of the trading day that a time on the market's clock falls in."""
        return (clock if self.close is None else clock - self.close - _LATE_ROWS) // DAY

    def closing(self, clock: ArrayT) -> ArrayT:
        """Whether a time on the market's clock is too near the close to hold a position."""
        if self.flat_lead is None or self.close is None:
            return clock != clock
        return (clock - self.close + self.flat_lead) % DAY < self.flat_lead + _LATE_ROWS

    def boundaries(self, series: Series) -> np.ndarray:
        """True where no label may look in from the row before: a roll, or a close that nothing is held over."""
        if self.flat_lead is None:
            return series.rolls()
        day = self.day(series.clock())
        return series.rolls() | (np.diff(day, prepend=day[:1]) != 0)


class Grid(NamedTuple):
    """What a policy may choose, and how often."""

    levels: tuple[float, ...]
    decide_every: int
    resting: bool


class Sizing(NamedTuple):
    """How a portfolio's exposures become units."""

    target_volatility: float
    buffer: float
    max_leverage: float | None
    max_weight: float | None
    rows_per_year: float
    """Of one instrument, in the training rows."""
    stale: int
    """An instrument with no row for this many nanoseconds no longer takes a share of the risk."""
    instruments: float = 1.0
    """How many members there were at the end of the training rows."""
    optimised: bool = False
    """Whether the optimiser chooses the units. It alone keeps the limits below."""
    neutral: tuple[str, ...] = ()
    max_net: float | None = None
    long_only: bool = False
    benchmark: bool = False

    @property
    def row_volatility(self) -> float:
        return float(self.target_volatility / self.rows_per_year**0.5)


class TradingRules(NamedTuple):
    instrument: Instrument
    limits: AccountLimits
    grid: Grid
    fills: FillModel
    sizing: Sizing | None = None
    """None for a single instrument, which trades a fixed `lot`."""
    financing: Financing = Financing()

    def in_shares(self, shares: AnyArray) -> "TradingRules":
        """At a row where a unit is this many real shares, whose quantity step it is."""
        step = self.instrument.quantity_step
        return self._replace(instrument=self.instrument._replace(quantity_step=None if step is None else step / shares))

    def on_bar(
        self, quote: Quote, bar: Liquidity, shares: AnyArray, fx: AnyArray, opening: bool, xp: ModuleType = np
    ) -> Quote:
        """The quote at a bar's close, or at its `opening`, with what an order pays and finds there.

        A bar that is locked at its upper limit offers nothing to a buyer, and one at its lower nothing to a seller.
        """
        instrument, limits, price = self.instrument, self.limits, quote.reference
        money = instrument.multiplier * instrument.worth(price) * fx
        if self.sizing is None:
            usual, unit = (limits.max_units, 1.0) if limits.max_units else (limits.capital, money * abs(price))
        else:
            risk = self.sizing.target_volatility / (self.sizing.rows_per_year * self.sizing.instruments) ** 0.5
            usual, unit = _USUAL_ORDER * risk * limits.capital, money * bar.volatility
        impact = instrument.impact * (bar.opening_impact if opening else bar.impact)
        usual_impact = impact * xp.sqrt(usual / xp.where(unit > 0, unit, np.inf))
        locked = bar.locked * (opening and not self.fills.idealised)
        size = xp.where(locked[..., None, None] * SIDES[:, None] > 0, 0.0, quote.size)
        return quote._replace(size=size, frictions=Frictions(shares, impact, usual_impact, bar.volatility))

    def share(self, profit: ArrayT) -> ArrayT:
        """Profit in price units as a share of capital."""
        return profit * self.instrument.multiplier / self.limits.capital

    def borrowed(self, cost: AnyArray, xp: ModuleType = np) -> AnyArray:
        """Of what a lone instrument's position `cost`, the part beyond the capital. Both are in price units."""
        return self.instrument.share * xp.maximum(cost - self.limits.capital / self.instrument.multiplier, 0)

    def lot(self, price: float) -> float:
        """Units at an exposure of 1, given the last price before trading starts."""
        limits, step = self.limits, self.instrument.quantity_step
        if limits.max_units is None and price <= 0:
            raise ConfigError(
                f"The last price before a test part is {price:g}, so the capital cannot size a position. "
                "Give the size with --max-units."
            )
        lot = limits.max_units or limits.capital / (price * self.instrument.multiplier * self.instrument.worth(price))
        if step is None:
            return float(lot)
        steps = np.floor(lot / step + 1e-9)
        if steps < 1:
            raise ConfigError(
                f"A lot of {lot:g} units is less than market.quantity_step ({step:g}), so nothing could "
                "be traded. Raise --capital or --max-units."
            )
        return float(steps * step)


def row_volume(series: Series) -> np.ndarray:
    """Units traded in the market at each row, 0 where the data does not say."""
    volume = series.bars.volume if series.bars else series.book.trade_size if series.book else None
    return np.broadcast_to(0.0, len(series)) if volume is None else np.abs(volume) if series.book else volume
