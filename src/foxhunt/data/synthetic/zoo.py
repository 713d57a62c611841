"""Simulated bars with an edge of the kinds that traders look for, whose expected move is known at every bar."""

from functools import cached_property

import numpy as np
import pandas as pd
from pydantic import Field

from foxhunt.core.settings import Section
from foxhunt.data.series import Bars, Floats, Series, Source
from foxhunt.data.synthetic import ZooEdge
from foxhunt.data.synthetic.bars import BLOCK, BestStrategy, best_band, hold_outside, student_noise
from foxhunt.data.synthetic.edges import COLUMNS, EDGES, WITH_SESSIONS, World, smoothed

_ZONE = "America/New_York"
_SESSION_BARS = 78
_NIGHT = 3.0
"""The volatility of a night, in that of a bar."""
_ROUNDS = 12
"""A rule reads moves that hold its own drift, so the two are found by turns."""
_MOST_FEEDBACK = 0.03
"""A trend that predicts more than this share of the variance would feed on itself. Its rule then reads the noise."""


class ZooMarket(Section):
    """Five-minute bars on New York's clock. The seed draws the edge's parameters as well as the path."""

    rows: int = Field(100_000, ge=2, le=10**7)
    edge: ZooEdge = "trend"
    strength: float | None = Field(None, ge=0, le=1)
    """The expected move's variance over the noise's. By default it is drawn from 0.002 to 0.005."""
    volatility: float = Field(0.001, gt=0, le=0.02)
    """Standard deviation of a bar's noise, as a share of the price."""
    seed: int = Field(0, ge=0)

    def series(self) -> Series:
        return self._path[0]

    def best_strategy(self, series: Series, cost: float) -> BestStrategy:
        """The best no-trade band on the true expected move, when a trade costs the share `cost` of its value."""
        drift = self._path[1]
        held = hold_outside(drift, best_band(drift, np.linspace(0, 4 * drift.std(), 41), cost / self.volatility))
        return BestStrategy(held, drift * self.volatility, float(drift.var() / (1 + drift.var())))

    @cached_property
    def _path(self) -> tuple[Series, Floats]:
        """The bars, and the move expected from each one's next open to the open after that, in volatilities."""
        rng = np.random.default_rng([self.seed, list(EDGES).index(self.edge)])
        times, drawn = self._times(), rng.uniform(0.002, 0.005)
        strength = drawn if self.strength is None else self.strength
        clock, night = times.tz_localize(None), np.zeros(len(times), bool)
        night[:: _SESSION_BARS + 1] = self.edge in WITH_SESSIONS

        def slow(half_life: float) -> Floats:
            return smoothed(rng.standard_normal(len(times)), half_life)

        noise = student_noise(rng, len(times)) * np.where(night, _NIGHT, 1)
        if self.edge == "regime":
            noise *= np.exp(0.35 * slow(300) - 0.35**2)
        volume = (slow(40) + rng.standard_normal(len(times))) / np.sqrt(2)
        memory = 20 if self.edge == "column_change" else 1
        columns = {name: slow(memory * rng.uniform(10, 60)) for name in COLUMNS.get(self.edge, "")}
        wicks = 1 + np.random.default_rng([self.seed, 1, 1]).exponential(self.volatility / 3, (2, len(times)))
        rule = EDGES[self.edge](rng, World(clock, night, volume, columns, wicks[0] - wicks[1]))
        drift = np.zeros(len(times))
        for _ in range(_ROUNDS if strength < _MOST_FEEDBACK else 1):
            drift = rule(noise + drift)
            drift = drift * np.sqrt(strength / (np.mean(drift**2) or 1))

        prices = 100 * np.cumprod(np.append(1, 1 + np.clip(self.volatility * (drift + noise), -0.9, 0.9)))
        rows = np.flatnonzero(~night)[: self.rows]
        opened, close = prices[rows], prices[rows + 1]
        high, low = np.maximum(opened, close) * wicks[0, rows], np.minimum(opened, close) / wicks[1, rows]
        bars = Bars(opened, high, low, np.ceil(np.exp(6 + 0.6 * volume[rows])) * BLOCK)
        source = Source("simulated", self.rows, symbol=f"simulated {self.edge}", simulated=True)
        series = Series(times[rows].as_unit("ns").asi8, close, source, _ZONE, bars, extra=columns)
        return series, np.append(np.add.reduceat(drift[: rows[-1] + 1], rows)[1:], 0.0)

    def _times(self) -> pd.DatetimeIndex:
        """Of each step of the price. A session has one before its first bar, which stands for the night."""
        if self.edge not in WITH_SESSIONS:
            return pd.date_range("2020-01-01", periods=self.rows, freq="5min", tz=_ZONE)
        days = pd.bdate_range("1990-01-01", periods=-(-self.rows // _SESSION_BARS)).to_numpy()
        starts = pd.timedelta_range("09:25:00", periods=_SESSION_BARS + 1, freq="5min").to_numpy()
        return pd.DatetimeIndex((days[:, None] + starts).ravel()).tz_localize(_ZONE)
