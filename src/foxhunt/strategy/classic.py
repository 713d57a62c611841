"""The classic signals, which learn nothing. Each is an exposure from -1 to 1."""

from dataclasses import dataclass
from types import ModuleType
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, PyTree

from foxhunt.core.arrays import AnyArray
from foxhunt.core.threads import parallel_map
from foxhunt.data.series import DAY, Floats, Series
from foxhunt.features.feature import Observation, Row
from foxhunt.forecaster.ensemble import Forecast
from foxhunt.stats.averages import fading_sum
from foxhunt.strategy.market import Market
from foxhunt.strategy.stages import where_present

_YEAR = 365
_FAST = np.array([8, 16, 32, 64])
"""The span of each crossover's fast average, in rows. The slow one's is four times that."""
_SPANS = np.array([*_FAST, *4 * _FAST, 20])
"""Of the fast averages, of the slow ones, and of the carry's."""
_CARRY_SHARE = 0.4


@dataclass(frozen=True)
class Constant:
    exposure: float
    horizons: ClassVar[tuple[int, ...]] = ()

    def history(self, market: Market, stop: int) -> Forecast:
        return Forecast(None, np.broadcast_to(self.exposure, (len(market.pool), 1)))

    def start(self, *instruments: int) -> None:
        return None

    def step(self, memory: None, row: Row, observed: Observation) -> tuple[None, Forecast]:
        return None, Forecast(None, jnp.full((*row["price"].shape, 1), self.exposure))


@dataclass(frozen=True)
class YearSign:
    """The sign of the move since the last close of the day a year before. It is 0 until there is a year of history."""

    horizons: ClassVar[tuple[int, ...]] = ()

    def history(self, market: Market, stop: int) -> Forecast:
        def own(series: Series) -> Floats:
            level, day = series.level(), series.time // DAY
            earlier = np.searchsorted(day, day - _YEAR, side="right") - 1
            return _sign(level - level[earlier], series.price, np) * (earlier >= 0)

        return Forecast(None, market.pool.joined(own)[:, None])

    def start(self, *instruments: int) -> dict[str, Array]:
        scalars = {name: jnp.zeros(instruments) for name in ("seen", "first_day", "day", "rolled", "level")}
        return scalars | {"closes": jnp.zeros((*instruments, _YEAR + 1))}

    def step(self, memory: dict[str, Array], row: Row, observed: Observation) -> tuple[PyTree, Forecast]:
        """`closes` is a ring with each day's last level. A day without rows repeats the one before."""
        rolled = memory["rolled"] + row["roll_gap"]
        level, day = row["price"] - rolled, jnp.broadcast_to(row["time"] // DAY, rolled.shape).astype(np.float64)
        age = day[..., None] - np.arange(_YEAR + 1.0)
        age -= (_YEAR + 1) * jnp.floor((age + 0.5) / (_YEAR + 1))
        closes = jnp.where(age < (day - memory["day"])[..., None], memory["level"][..., None], memory["closes"])
        closes = jnp.where(age == 0, level[..., None], closes)
        first = jnp.where(memory["seen"] > 0, memory["first_day"], day)
        new = {"seen": jnp.ones_like(day), "first_day": first, "day": day, "rolled": rolled, "level": level}
        sign = _sign(level - jnp.where(age == _YEAR, closes, 0.0).sum(-1), row["price"], jnp) * (day - first >= _YEAR)
        return where_present(row, new | {"closes": closes}, memory), Forecast(None, sign[..., None])


@dataclass(frozen=True)
class Trend:
    """The mean of four crossovers of moving averages, in volatilities, mixed with the column `carry` if it is named.

    Each part gives half a lot at its mean size over all instruments and rows so far, and never more than a whole one.
    """

    carry: str | None = None
    horizons: ClassVar[tuple[int, ...]] = ()

    def history(self, market: Market, stop: int) -> Forecast:
        pool, level = market.pool, market.portfolio.level
        follows, age = np.diff(pool.instrument, prepend=-1) == 0, np.arange(len(pool)) - pool.starts[pool.instrument]

        def average(span: int) -> Floats:
            pole = (span - 1) / (span + 1)
            return fading_sum(level, pole * follows) / np.cumsum(pole ** np.arange(age.max() + 1))[age]

        def part(values: Floats) -> Floats:
            known, size = ~np.isnan(values), abs(np.nan_to_num(values))
            total, count = (np.cumsum(np.bincount(pool.moment, own))[pool.moment] for own in (size, known))
            return _lots(values, total, count, np)

        means = dict(zip(spans := set(_SPANS[:-1]), parallel_map(average, spans), strict=True))
        volatility = np.where(market.observed.volatility > 0, market.observed.volatility, np.nan)
        trend = sum(parallel_map(lambda fast: part((means[fast] - means[4 * fast]) / volatility), _FAST)) / len(_FAST)
        if not self.carry:
            return Forecast(None, np.reshape(trend, (-1, 1)))
        carry = pd.Series(market.column(self.carry)).groupby(pool.instrument).ewm(span=_SPANS[-1]).mean().to_numpy()
        carry = carry + 0 * volatility
        return Forecast(None, _mixed(trend, part(carry), carry, np)[:, None])

    def start(self, *instruments: int) -> dict[str, Array]:
        own = {name: jnp.zeros((*instruments, len(_SPANS))) for name in ("means", "weights")}
        return own | {"rolled": jnp.zeros(instruments)} | dict.fromkeys(("size", "count"), jnp.zeros(len(_FAST) + 1))

    def step(self, memory: dict[str, Array], row: Row, observed: Observation) -> tuple[PyTree, Forecast]:
        rolled = memory["rolled"] + row["roll_gap"]
        carry = row[f"user:{self.carry}"] if self.carry else jnp.full_like(rolled, np.nan)
        values = jnp.where(
            np.arange(len(_SPANS)) < 2 * len(_FAST), (row["price"] - rolled)[..., None], carry[..., None]
        )
        known = ~jnp.isnan(values)
        weights = memory["weights"] * ((_SPANS - 1) / (_SPANS + 1)) + known
        means = memory["means"] + jnp.where(known, (values - memory["means"]) / jnp.maximum(weights, 1), 0.0)
        seen, scale = jnp.where(weights > 0, means, np.nan), observed.volatility[..., None]
        scale = jnp.where(scale > 0, scale, np.nan)
        crossovers = (seen[..., : len(_FAST)] - seen[..., len(_FAST) : -1]) / scale
        parts = jnp.concatenate([crossovers, seen[..., -1:] + 0 * scale], -1)

        counts = ~jnp.isnan(parts) & jnp.asarray(row.get("present", True))[..., None]
        sums = {"size": jnp.where(counts, abs(parts), 0.0), "count": counts * 1.0}
        pooled = {name: memory[name] + value.reshape(-1, len(_FAST) + 1).sum(0) for name, value in sums.items()}
        own = {"means": means, "weights": weights, "rolled": rolled}
        own = where_present(row, own, {name: memory[name] for name in own})
        lots = _lots(parts, pooled["size"], pooled["count"], jnp)
        mixed = _mixed(lots[..., :-1].mean(-1), lots[..., -1], parts[..., -1], jnp)
        return own | pooled, Forecast(None, mixed[..., None])


def _sign(move: AnyArray, price: AnyArray, xp: ModuleType) -> AnyArray:
    """The rounding of the rolls' gaps is no move."""
    return xp.sign(move) * (abs(move) > 1e-9 * abs(price))


def _lots(part: AnyArray, size: AnyArray, count: AnyArray, xp: ModuleType) -> AnyArray:
    """`size` and `count` are the sums so far of the part's absolute value, and of the rows that had one."""
    return xp.clip(xp.where(xp.isnan(part), 0.0, part) * count / (2 * xp.where(size > 0, size, np.inf)), -1, 1)


def _mixed(trend: AnyArray, carry_lots: AnyArray, carry: AnyArray, xp: ModuleType) -> AnyArray:
    return xp.where(xp.isnan(carry), trend, (1 - _CARRY_SHARE) * trend + _CARRY_SHARE * carry_lots)
