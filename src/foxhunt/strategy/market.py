"""What a strategy trades and sees: the instruments under their rules, and their features."""

from dataclasses import dataclass
from functools import cached_property

from foxhunt.core.devices import Device
from foxhunt.data.panel import Data
from foxhunt.data.pool import Pool
from foxhunt.data.series import Floats
from foxhunt.features.feature import Observation
from foxhunt.features.feature_set import Features
from foxhunt.market.backtest import Backtest
from foxhunt.market.portfolio import AnyBacktest, Portfolio, PortfolioBacktest
from foxhunt.market.sizing import Sizer


@dataclass(frozen=True, eq=False)
class Market:
    portfolio: Portfolio
    features: Features
    device: Device
    with_positions: Data | None = None
    """The data with the user's positions among its columns. They are no part of the market that a study knows."""
    long: bool = False
    """Whether its tables stay on the device, and a job's steps take turns so as to spare the host's memory."""

    @property
    def pool(self) -> Pool:
        return self.portfolio.pool

    @cached_property
    def observed(self) -> Observation:
        return self.features.history(self._inputs, self.device if self.long else None)

    @property
    def threads(self) -> int | None:
        """How many folds may be worked on at once."""
        return 1 if self.long else self.pool.threads

    def forget_factors(self) -> None:
        """They are the largest table of a wide panel, and only its ranking networks read them."""
        vars(self)["observed"] = self.observed._replace(factors=None)

    def column(self, name: str) -> Floats:
        """One of the user's, at each row of the pool."""
        return self._inputs.joined(lambda series: series.extra[name])

    def backtest(self, moments: range, sizer: Sizer, until: int | None = None) -> AnyBacktest:
        """A fixed lot of one instrument takes the fast path, which alone can trade books and resting orders."""
        if self.portfolio.rules.sizing is None:
            return Backtest(self.portfolio.venues[0], moments, sizer.lot, until)
        return PortfolioBacktest(
            self.portfolio, moments, self.observed.volatility, sizer, until, risk=self.observed.risk
        )

    @cached_property
    def _inputs(self) -> Pool:
        return self.pool if self.with_positions is None else Pool(self.with_positions)
