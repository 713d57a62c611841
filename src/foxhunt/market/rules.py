"""The rules of one market with every default settled: what rewards, backtests and live use all go by."""

from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd
from jaxtyping import Array

from foxhunt.core.errors import ConfigError
from foxhunt.data.hours import daily_close
from foxhunt.data.series import DAY, MINUTE, Series
from foxhunt.market.fill_models import AfterLatency, FillModel, NextOpen
from foxhunt.market.instrument import Instrument
from foxhunt.market.settings import MarketSettings, RiskSettings

_LATE_ROWS = 5 * MINUTE
"""How long after the usual close a straggling row still belongs to the day that is ending."""
_PLACEHOLDER_BPS = 0.5
_BP = 1e-4

T = TypeVar("T", Array, np.ndarray)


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

    def day(self, clock: T) -> T:
        """The number of the trading day that a time on the market's clock falls in."""
        return (clock if self.close is None else clock - self.close - _LATE_ROWS) // DAY

    def closing(self, clock: T) -> T:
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


class TradingRules(NamedTuple):
    instrument: Instrument
    limits: AccountLimits
    grid: Grid
    fills: FillModel

    def share(self, profit: T) -> T:
        """Profit in price units as a share of capital."""
        return profit * self.instrument.multiplier / self.limits.capital

    def lot(self, price: float) -> float:
        """Units at an exposure of 1, given the last price before trading starts."""
        limits, step = self.limits, self.instrument.quantity_step
        if limits.max_units is None and price <= 0:
            raise ConfigError(
                f"The last price before a test part is {price:g}, so the capital cannot size a position. "
                "Give the size with --max-units."
            )
        lot = limits.max_units or limits.capital / (price * self.instrument.multiplier)
        if step is None:
            return float(lot)
        steps = np.floor(lot / step + 1e-9)
        if steps < 1:
            raise ConfigError(
                f"A lot of {lot:g} units is less than market.quantity_step ({step:g}), so nothing could "
                "be traded. Raise --capital or --max-units."
            )
        return float(steps * step)


def resolve_rules(
    market: MarketSettings, risk: RiskSettings, series: Series, train_rows: int
) -> tuple[TradingRules, list[str]]:
    """The rules for `series`, of which only the first `train_rows` are looked at, and what had to be assumed."""
    book = series.book is not None
    notes = []
    fee_bps, slippage_bps = market.fee_bps, market.slippage_bps
    if fee_bps is None:
        fee_bps = 0.0 if market.fee_per_unit else _PLACEHOLDER_BPS
        if fee_bps:
            notes.append(f"The fee of {fee_bps} bp is a placeholder: give your own with --fee-bps or market.fee_bps.")
    if slippage_bps is None:
        slippage_bps = 0.0 if series.bars is None or series.bars.spread is not None else _PLACEHOLDER_BPS
        if slippage_bps:
            notes.append(
                f"The data has no spread, and the slippage of {slippage_bps} bp is a placeholder: "
                "give your own with --slippage-bps or market.slippage_bps."
            )
    if risk.volume_share is not None and not row_volume(series)[:train_rows].any():
        raise ConfigError("risk.volume_share needs traded volume, and the data has none. Remove the limit.")

    every = market.decide_every or (100 if book else 1)
    close, flat_lead = _hours(risk, series, train_rows, every)
    if close is not None and risk.close_time is None:
        notes.append(f"The day's last row is taken to be at {pd.Timestamp(close):%H:%M}.")
    levels = np.clip(market.levels, 0 if market.long_only else -risk.max_exposure, risk.max_exposure)
    maker_per_unit = market.fee_per_unit if market.maker_fee_per_unit is None else market.maker_fee_per_unit
    instrument = Instrument(
        multiplier=market.multiplier,
        quantity_step=market.quantity_step,
        taker_rate=fee_bps * _BP,
        taker_per_unit=market.fee_per_unit / market.multiplier,
        maker_rate=(fee_bps if market.maker_fee_bps is None else market.maker_fee_bps) * _BP,
        maker_per_unit=maker_per_unit / market.multiplier,
        slippage_rate=slippage_bps * _BP,
        carry_rate=market.carry_rate,
    )
    stops = (risk.daily_loss, risk.max_drawdown)
    limits = AccountLimits(market.capital, market.max_units, risk.volume_share, *stops, close, flat_lead)
    resting = book if market.resting is None else market.resting
    grid = Grid(tuple(float(level) + 0.0 for level in np.unique(levels)), every, resting)
    fills = AfterLatency(round(market.latency_ms * 10**6)) if book else NextOpen()
    return TradingRules(instrument, limits, grid, fills), notes


def row_volume(series: Series) -> np.ndarray:
    """Units traded in the market at each row, 0 where the data does not say."""
    volume = series.bars.volume if series.bars else series.book.trade_size if series.book else None
    return np.zeros(len(series)) if volume is None else np.abs(volume)


def _hours(risk: RiskSettings, series: Series, train_rows: int, every: int) -> tuple[int | None, int | None]:
    if risk.close_time is not None:
        close: int | None = pd.Timestamp(f"1970-01-01 {risk.close_time}").value
    elif risk.flat_before_close is not None or risk.daily_loss is not None:
        close = daily_close(series, train_rows)
    else:
        close = None
    if risk.flat_before_close is None:
        return close, None
    if close is None:
        raise ConfigError(
            "risk.flat_before_close needs a daily close, and the training rows show none. "
            'Give it with risk.close_time, such as "15:59".'
        )
    # One more decision must fit in before the last row, or its order would fill the next morning.
    interval = int(np.median(np.diff(series.time[:train_rows])))
    return close, round(risk.flat_before_close * MINUTE) + every * interval
