"""Simulated daily closes of many instruments, with an edge that is too weak to show in any one of them."""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field
from scipy.signal import lfilter

from foxhunt.core.settings import Section
from foxhunt.data.panel import Panel, Spec
from foxhunt.data.series import Bars, Floats, Ints, Series, Source

_ASSET_CLASSES = ("Equity", "Bond", "Commodity", "FX")
_SLOW_DRIFT, _LEAD = (0.0026, 0.99), (0.00034, 0.85)
"""The default strength and persistence, at which fifty instruments allow an annual Sharpe ratio of about 1.8."""
_SWIFT = (0.003, 0.7)
"""The same for the two edges that only a ranking of many instruments shows."""
_WITH_VOLUME = ("reversal", "heavy_volume")
_CLOSING_HOURS = 3
_FACTOR_RISE = 0.5 / np.sqrt(252)
"""A day's rise of a ragged universe's factor, in its own volatilities."""
_TWIN_NOISE = 0.05
_MISSING_DAYS = 0.02


class _Paths(NamedTuple):
    """Of shape (instruments, days), as shares of the price."""

    returns: Floats
    next_drift: Floats
    """The next day's drift, as far as the moves up to this day reveal it."""
    traded: NDArray[np.bool_]
    heavy: Floats
    """The volume's standard score."""


class PanelMarket(Section):
    """Weekday closes that are martingales, apart from a planted drift and a ragged universe's rise.

    With "momentum" each instrument has a hidden autoregressive drift of its own. With "ranking" those drifts sum to
    zero, in volatilities, and a strong common factor hides them in any one price. With "leader" the first
    instrument's moves spread into all the others over the following days. With "reversal" a part of each
    instrument's own move is taken back. With "heavy_volume" it goes on after heavy volume, and turns after light.
    """

    instruments: int = Field(50, ge=2, le=10_000)
    rows: int = Field(5_000, ge=2, le=50_000)
    """Days."""
    edge: Literal["momentum", "ranking", "leader", "reversal", "heavy_volume", "none"] = "momentum"
    strength: float | None = Field(None, ge=0, le=1)
    """The drift's variance over that of an instrument's own noise. By default 0.0026, 0.00034 for a leader, and
    0.003 for the last two."""
    persistence: float | None = Field(None, gt=-1, lt=1)
    """The share of the drift that is left a day later. By default 0.99, 0.85 for a leader, and 0.7 for the last two."""
    volatility: float = Field(0.01, gt=0, le=0.02)
    """Of a day, as a share of the price. Each instrument has between half and twice this."""
    ragged: bool = False
    """Add a shared rising factor, late listings, delistings, missing days, twins and closes at different hours."""
    seed: int = Field(0, ge=0)

    def panel(self) -> Panel:
        paths = self._paths()
        time = pd.bdate_range("2000-01-03", periods=self.rows).as_unit("ns").asi8
        digits = max(3, len(str(self.instruments - 1)))
        series = []
        for i, traded in enumerate(paths.traded):
            symbol, close = f"S{i:0{digits}}", 100 * np.cumprod(1 + paths.returns[i])[traded]
            source = Source("simulated", len(close), symbol=symbol, simulated=True)
            bars = Bars(close, close, close)
            if self.edge in _WITH_VOLUME:
                bars = replace(bars, volume=np.ceil(np.exp(17 + paths.heavy[i, traded] / 2) / (close / 100)))
            series.append(Series(time[traded], close, source, bars=bars, contracts=(symbol,)))
        specs = tuple(Spec(_ASSET_CLASSES[i % len(_ASSET_CLASSES)]) for i in self._originals())
        return Panel(tuple(series), specs, Source("simulated", int(paths.traded.sum()), simulated=True))

    def expected(self) -> tuple[Floats, ...]:
        """At each row of each instrument, the expected move from its next close to the one after, as a share of price.

        That is the bar over which an order decided at the row is held. It uses the model and the moves so far, and
        leaves out the factor's rise, which is no edge.
        """
        paths, (_, persistence) = self._paths(), self._drift()
        moves = []
        for next_drift, traded in zip(paths.next_drift, paths.traded, strict=True):
            days = np.flatnonzero(traded)
            later = np.append(days, days[-1] + np.array([1, 2]))
            share = (persistence ** (later[1:-1] - days) - persistence ** (later[2:] - days)) / (1 - persistence)
            moves.append(next_drift[days] * share)
        return tuple(moves)

    def _drift(self) -> tuple[float, float]:
        """The strength and the persistence."""
        strength, persistence = _LEAD if self.edge == "leader" else _SWIFT if self.edge in _WITH_VOLUME else _SLOW_DRIFT
        strength = strength if self.strength is None else self.strength
        return 0.0 if self.edge == "none" else strength, persistence if self.persistence is None else self.persistence

    def _originals(self) -> Ints:
        """Each instrument's own number, or for a twin that of the one it copies. The leader has no twin."""
        numbers = np.arange(self.instruments)
        return numbers - (self.ragged & (numbers % 10 == 2))

    def _paths(self) -> _Paths:
        rng, shape, originals = np.random.default_rng(self.seed), (self.instruments, self.rows), self._originals()
        strength, persistence = self._drift()
        loading = 2.0 if self.edge == "ranking" else 1.0 if self.edge in _WITH_VOLUME else 0.6 if self.ragged else 0.0
        scale = self.volatility * 2 ** rng.uniform(-1, 1, (self.instruments, 1))[originals] / np.hypot(1, loading)
        noise = rng.standard_normal(shape)
        noise = np.sqrt(1 - _TWIN_NOISE**2) * noise[originals] + _TWIN_NOISE * rng.standard_normal(shape)
        factor = loading * self._factor(rng)[originals]
        traded = self._traded(rng)

        shock_size = np.sqrt(strength * (1 - persistence**2))
        heavy = rng.standard_normal(shape) if self.edge in _WITH_VOLUME else noise
        if self.edge in _WITH_VOLUME:
            follows = heavy if self.edge == "heavy_volume" else -1
            next_drift = lfilter([shock_size], [1, -persistence], noise * follows)
            drift = np.pad(next_drift[:, :-1], ((0, 0), (1, 0)))
        elif self.edge == "leader":
            lead = (noise[0] + factor[0]) / np.hypot(1, loading)
            next_drift = np.outer(originals > 0, lfilter([shock_size], [1, -persistence], lead))
            drift = np.pad(next_drift[:, :-1], ((0, 0), (1, 0)))
        else:
            shocks = rng.standard_normal(shape)
            shocks[:, 0] /= np.sqrt(1 - persistence**2)  # The drift starts at its usual size.
            drift = lfilter([shock_size], [1, -persistence], shocks)[originals]
            seen = drift + noise
            if self.edge == "ranking":
                drift, seen = drift - drift.mean(axis=0), seen - seen.mean(axis=0)
            next_drift = _kalman(seen * np.maximum.accumulate(traded, axis=1), shock_size, persistence)
        returns = scale * (drift + noise + factor + self.ragged * loading * _FACTOR_RISE)
        return _Paths(np.clip(returns, -0.9, 0.9), scale * next_drift, traded, heavy)

    def _factor(self, rng: np.random.Generator) -> Floats:
        """The common factor's move between each instrument's closes, of unit variance.

        An instrument that closes later in the day shows a part of it that the others only show on the next date.
        """
        hours = rng.integers(_CLOSING_HOURS if self.ragged else 1, size=self.instruments)
        level = np.cumsum(rng.standard_normal((self.rows + 1) * _CLOSING_HOURS)) / np.sqrt(_CLOSING_HOURS)
        return np.diff(level.reshape(-1, _CLOSING_HOURS).T)[hours]

    def _traded(self, rng: np.random.Generator) -> NDArray[np.bool_]:
        """A third list late and a fifth delist, whatever their prices do. The first instrument trades every day."""
        if not self.ragged:
            return np.ones((self.instruments, self.rows), bool)
        days, column = np.arange(self.rows), (self.instruments, 1)
        first = (rng.random(column) < 1 / 3) * (rng.uniform(0, 0.5, column) * self.rows).astype(int)
        stop = np.where(rng.random(column) < 1 / 5, rng.uniform(0.7, 1, column), 1) * self.rows
        traded = (days > first) & (days < stop) & (rng.random((self.instruments, self.rows)) > _MISSING_DAYS)
        traded[0] = True
        return np.asarray(traded | (days == first))


def _kalman(moves: Floats, shock_size: float, persistence: float) -> Floats:
    """The next day's drift by the steady-state Kalman filter, from moves whose noise has unit variance."""
    half = (1 - persistence**2 - shock_size**2) / 2
    variance = np.hypot(half, shock_size) - half
    gain = variance / (1 + variance)
    return np.asarray(lfilter([persistence * gain], [1, -persistence * (1 - gain)], moves))
