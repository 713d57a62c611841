"""A strategy's decisions over a stretch of rows."""

from dataclasses import replace
from operator import itemgetter

import jax
import numpy as np
import pandas as pd

from foxhunt.core.devices import exact_on_host
from foxhunt.data.pool import join
from foxhunt.data.series import Floats
from foxhunt.forecaster.ensemble import Forecast
from foxhunt.market.ledger import Earnings, Ledger
from foxhunt.market.portfolio import PortfolioBacktest
from foxhunt.strategy.blend import MODEL
from foxhunt.strategy.market import Market
from foxhunt.strategy.stages import Stretch
from foxhunt.strategy.strategy import Strategy
from foxhunt.trader.committee import QUANTILE_NAMES


class Trading:
    """What `strategy` makes of these `moments`, starting flat. `forecast` and `suspended` cover the pool's rows.

    No price is read from the moment `until` on. A portfolio first decides on paper, from where its own test began, so
    that its sizes do not depend on the day on which it starts to trade.
    """

    def __init__(
        self,
        strategy: Strategy,
        market: Market,
        forecast: Forecast,
        moments: range,
        suspended: np.ndarray | None = None,
        until: int | None = None,
    ) -> None:
        self.backtest, self._choose = market.backtest(moments, strategy.sizer, until), strategy.policy.choose
        self._sources = (MODEL, *strategy.features.signals)
        since = strategy.origin.on_paper_from
        first = moments.start if since is None else min(int(market.pool.time.searchsorted(since)), moments.start)
        whole = self.backtest if first == moments.start else market.backtest(range(first, moments.stop), strategy.sizer)
        self.view = strategy.policy.history(Stretch(market, whole, strategy.sizer, forecast, suspended))
        if isinstance(whole, PortfolioBacktest) and whole is not self.backtest:
            earlier = market.pool.moment[whole.decision_rows] < moments.start
            before, self.view = (jax.tree.map(itemgetter(rows), self.view) for rows in (earlier, ~earlier))
            opening = replace(whole, rows=range(first, moments.start)).on_paper(self._choose, before.signal)
            self.backtest = replace(whole, rows=moments, until=until, opening=opening)
        self._instrument = market.pool.instrument[self.backtest.decision_rows]

    @property
    def seeds(self) -> int:
        """How many traders the policy is a committee of."""
        return 0 if self.view.opinion is None else self.view.opinion.by_seed.advantage.shape[1]

    @property
    def signals(self) -> dict[str, np.ndarray]:
        """How far a committee prefers its longest position to its shortest, whether or not that is worth a trade."""
        if self.view.opinion is None:
            return {}
        advantage = np.asarray(self.view.opinion.values.advantage)
        return {"drift": advantage[:, -1] - advantage[:, 0]}

    @property
    def parts(self) -> dict[str, Floats]:
        """At each decision, what the model and each of the user's signals add to the exposure wanted."""
        return {} if self.view.parts is None else dict(zip(self._sources, self.view.parts.T, strict=True))

    def ledger(self) -> Ledger:
        return self.backtest.trade(self._choose, self.view.signal)

    def earnings(self, seed: int | None = None) -> Earnings:
        """Of the policy, or of one of a committee's traders alone."""
        signal, opinion = self.view.signal, self.view.opinion
        if seed is not None and opinion is not None:
            signal = (jax.tree.map(lambda leaf: leaf[:, seed], opinion.by_seed), signal[1])
        return self.backtest.brief(self._choose, signal).earnings

    def orders(self, held: Floats) -> pd.DataFrame:
        """Each instrument's last decision, if the account has `held`: its `parts`, exposure, order and lot."""
        with exact_on_host():
            exposure, order, lot = self.backtest.orders(self._choose, self.view.signal, held)
        parts = pd.DataFrame({f"from_{name}": own for name, own in self.parts.items()}, self._instrument)
        return parts.groupby(level=0).last().reindex(range(len(held))).assign(exposure=exposure, order=order, lot=lot)

    def outlook(self, ledger: Ledger) -> pd.DataFrame:
        """At each row, the `parts` or a committee's `View.outlook` of the latest decision."""
        levels, every, _ = self.backtest.rules.grid
        if self.view.opinion is None:
            rows = len(self.backtest.data_rows) if self.parts else 0
            return pd.DataFrame({f"from_{name}": np.repeat(own, every)[:rows] for name, own in self.parts.items()})
        values = self.view.outlook(levels, join(leg.target[::every] for leg in ledger.legs), np)
        shares = join(leg.venue.shares[leg.rows.start : leg.rows.stop] for leg in self.backtest.legs)
        return pd.DataFrame(
            np.repeat(values, every, 0)[: len(shares)] / shares[:, None], columns=["disagreement", *QUANTILE_NAMES]
        )
