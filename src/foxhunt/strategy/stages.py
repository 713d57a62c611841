"""What a forecaster and a policy must offer, and what passes between them. Sizers are in `market.sizing`.

Each stage says what it does twice: over a `history` at once, and as a `step` with a memory of fixed size for live use.
A step's arrays are of one instrument, or have a leading axis of instruments, whose memories must start as zeros.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from types import ModuleType
from typing import NamedTuple, Protocol

import jax
import numpy as np
from jaxtyping import Array, PyTree

from foxhunt.core.arrays import AnyArray, gathered, pick
from foxhunt.data.series import Floats, Ints
from foxhunt.features.feature import Observation, Row
from foxhunt.features.feature_set import WARM_UP
from foxhunt.forecaster.ensemble import Forecast
from foxhunt.market.account import Chooser
from foxhunt.market.portfolio import AnyBacktest
from foxhunt.market.sizing import Sizer
from foxhunt.strategy.market import Market
from foxhunt.trader.committee import Opinion
from foxhunt.trader.policy import between


class Forecaster(Protocol):
    @property
    def horizons(self) -> tuple[int, ...]:
        """Of its expected moves, in rows. With none, its one `move` is a signal: a size for the policy to follow."""

    def history(self, market: Market, stop: int) -> Forecast:
        """At each row of the pool, up to the moment `stop` at least."""

    def start(self, *instruments: int) -> PyTree: ...

    def step(self, memory: PyTree, row: Row, observed: Observation) -> tuple[PyTree, Forecast]:
        """`row` is as the features take it, and also has each of the user's columns as `user:NAME`."""


class Situation(NamedTuple):
    """What a policy knows at a live decision."""

    forecast: Forecast
    x: Array
    volatility: Array
    ready: Array
    """Whether the features have warmed up."""
    suspended: Array
    """Whether the guard wants no position."""
    cost: Array
    """Of crossing with a small order, by side and in price units."""
    lot: Array
    """Real units at an exposure of 1, where the sizer fixes them."""
    unit_weight: Array
    """The value of a real unit, as a share of capital."""
    decide_every: int
    signals: AnyArray = None


@dataclass(frozen=True, eq=False)
class Stretch:
    """The `Situation` at every decision of a backtest. Each part is made when a policy first asks for it."""

    market: Market
    backtest: AnyBacktest
    sizer: Sizer
    forecasts: Forecast
    """This and `suspensions` have a value for each row of the pool."""
    suspensions: np.ndarray | None = None

    @cached_property
    def rows(self) -> Ints:
        return self.backtest.decision_rows

    @cached_property
    def instrument(self) -> Ints:
        return self.market.pool.instrument[self.rows]

    @cached_property
    def forecast(self) -> Forecast:
        return jax.tree.map(partial(gathered, self.rows), self.forecasts)

    @property
    def x(self) -> np.ndarray:
        return gathered(self.rows, self.market.observed.x)

    @property
    def volatility(self) -> Floats:
        return self.market.observed.volatility[self.rows]

    @property
    def signals(self) -> np.ndarray:
        return self.market.observed.signals[self.rows]

    @property
    def ready(self) -> np.ndarray:
        return self.rows >= WARM_UP

    @property
    def suspended(self) -> np.ndarray:
        return np.zeros(len(self.rows), bool) if self.suspensions is None else self.suspensions[self.rows]

    @cached_property
    def cost(self) -> Floats:
        return self.backtest.touch_costs

    @property
    def lot(self) -> Floats:
        return self.sizer.among(self.market.pool.symbols).lot[self.instrument] * self.market.portfolio.shares[self.rows]

    @property
    def unit_weight(self) -> Floats:
        return self.market.portfolio.unit_weight[self.rows] / self.market.portfolio.shares[self.rows]

    @property
    def decide_every(self) -> int:
        return self.backtest.rules.grid.decide_every


class View(NamedTuple):
    """What a policy makes of a situation, before it knows the position."""

    signal: PyTree
    """What its `choose` takes."""
    opinion: Opinion | None = None
    """A committee's, in units of `scale` price units."""
    scale: AnyArray = None
    parts: AnyArray = None
    """What the model and each of the user's signals add to the exposure, where there are any."""

    def outlook(self, levels: tuple[float, ...], target: AnyArray, xp: ModuleType) -> AnyArray:
        """The disagreement, and then the quantiles of the return of `target`, in price units."""
        assert self.opinion is not None
        weights, quantiles = between(levels, target, xp), self.opinion.quantiles
        quantiles = (
            np.einsum("rl,rlq->rq", weights, quantiles) if xp is np else (weights[..., None] * quantiles).sum(-2)
        )
        return xp.concatenate([self.opinion.disagreement[..., None], quantiles], -1) * self.scale[..., None]


class Policy(Protocol):
    @property
    def choose(self) -> Chooser:
        """From a view's signal and the position held to the exposure wanted. The account calls it."""

    def history(self, stretch: Stretch) -> View: ...

    def start(self, *instruments: int) -> PyTree: ...

    def step(self, memory: PyTree, now: Situation) -> tuple[PyTree, View]:
        """The memory lasts from one decision to the next."""


def where_present(row: Row, new: PyTree, old: PyTree) -> PyTree:
    """An instrument that has no row at this moment keeps its `old` memory."""
    return jax.vmap(pick)(row["present"], new, old) if "present" in row else new


def expected_move(move: AnyArray, volatility: AnyArray, horizon: AnyArray) -> AnyArray:
    """A forecast's `move` in price units."""
    return move * volatility * horizon**0.5
