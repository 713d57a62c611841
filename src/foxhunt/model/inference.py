"""A model's forecasts and decisions over a stretch of rows."""

import jax
import numpy as np
import pandas as pd

from foxhunt.core.devices import Device
from foxhunt.data.series import Series
from foxhunt.features.feature import Observation
from foxhunt.features.feature_set import WARM_UP
from foxhunt.forecaster.ensemble import Forecast
from foxhunt.forecaster.settings import ForecasterSettings
from foxhunt.market.backtest import Backtest
from foxhunt.market.fills import offers
from foxhunt.market.ledger import Ledger
from foxhunt.market.venue import Venue
from foxhunt.model.pair import Model, trader_forecasts
from foxhunt.trader.committee import QUANTILE_NAMES, opinions
from foxhunt.trader.inputs import per_volatility, raw_inputs, touch_cost
from foxhunt.trader.policy import between, choose


class Trading:
    """What `model` makes of `rows`, and the trades that follow from it. `forecast` covers the rows from 0 on."""

    def __init__(
        self, model: Model, venue: Venue, observed: Observation, forecast: Forecast, rows: range, device: Device
    ) -> None:
        self.grid, self.backtest = model.rules.grid, Backtest(venue, rows, model.lot)
        at = self.backtest.decision_rows
        # At 0 the policy keeps its position, as it must until the features have warmed up.
        self.inverse_volatility = per_volatility(observed.volatility[at], self.grid.decide_every) * (at >= WARM_UP)
        cost = touch_cost(offers(model.rules.instrument, venue.seen(at)).cost) * self.inverse_volatility
        forecasts = trader_forecasts(model.trader, Forecast(*(part[at] for part in forecast)))
        raw = raw_inputs(observed.x[at], forecasts, cost.astype(np.float32))
        self.opinion = opinions(model.trader, model.committee, raw, device)

    def ledger(self, seed: int | None = None) -> Ledger:
        """Of the committee, or of one of its seeds alone."""
        values = self.opinion.values if seed is None else jax.tree.map(lambda leaf: leaf[:, seed], self.opinion.by_seed)
        return self.backtest.trade(choose, (values, self.inverse_volatility))

    def outlook(self, ledger: Ledger) -> pd.DataFrame:
        """At each row, the latest decision's disagreement and the quantiles of its target's return, in price units."""
        every, inverse = self.grid.decide_every, self.inverse_volatility
        weights = between(self.grid.levels, ledger.target[::every], np)
        values = np.column_stack([self.opinion.disagreement, (weights[:, :, None] * self.opinion.quantiles).sum(1)])
        values = values * np.divide(1, inverse, out=np.zeros_like(inverse), where=inverse > 0)[:, None]
        return pd.DataFrame(np.repeat(values, every, 0)[: len(ledger.rows)], columns=["disagreement", *QUANTILE_NAMES])


def forecast_table(
    settings: ForecasterSettings, series: Series, observed: Observation, forecast: Forecast, rows: range, fold: int
) -> pd.DataFrame:
    """A line for each of `rows`. Expected moves are in price units."""
    part = slice(rows.start, rows.stop)
    table = {"row": np.arange(rows.start, rows.stop), "time": series.stamps()[part], "fold": fold}
    table["price"] = series.price[part]
    for index, horizon in enumerate(settings.horizons):
        for outcome, name in enumerate(("down", "flat", "up")):
            table[f"p_{name}_{horizon}"] = forecast.probabilities[part, index, outcome]
        table[f"move_{horizon}"] = forecast.move[part, index] * observed.volatility[part] * horizon**0.5
    return pd.DataFrame(table)
