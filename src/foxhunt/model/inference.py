"""A trained agent: everything needed to turn rows into decisions."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd

from foxhunt.core.devices import Device
from foxhunt.data.series import Floats, Series
from foxhunt.data.settings import DataSettings
from foxhunt.evidence.assess import FoldResult
from foxhunt.features.feature_set import WARM_UP, Features, Observation
from foxhunt.forecaster.ensemble import Ensemble, Forecast
from foxhunt.forecaster.settings import ForecasterSettings
from foxhunt.market.backtest import Backtest
from foxhunt.market.fills import offers
from foxhunt.market.ledger import Ledger
from foxhunt.market.rules import TradingRules
from foxhunt.market.venue import Venue
from foxhunt.trader.committee import QUANTILES, Committee, Opinion, opinions
from foxhunt.trader.inputs import forecast_inputs, per_volatility, raw_inputs, touch_cost
from foxhunt.trader.policy import between, choose
from foxhunt.trader.settings import TraderSettings
from foxhunt.training.splits import Fold


@dataclass(frozen=True)
class Origin:
    """The data that a model learned from, so that other data can be compared with it."""

    symbol: str
    zone: str | None
    first_time: int
    last_time: int
    """Of the last row that training or validation used."""
    interval: int | None
    """The typical time between rows, in nanoseconds."""
    fold: int
    reading: DataSettings


@dataclass(frozen=True)
class Model:
    features: Features
    forecaster: ForecasterSettings
    trader: TraderSettings
    rules: TradingRules
    lot: float
    ensemble: Ensemble
    committee: Committee
    origin: Origin


class Traded(NamedTuple):
    result: FoldResult
    decisions: pd.DataFrame
    validation: dict[str, float] | None
    """The committee's result on the validation rows: the only figures that may choose between runs."""


def trader_forecasts(settings: TraderSettings, forecast: Forecast, xp: Any = np) -> Any:
    """The part of the trader's inputs that comes from the forecaster: none, if that is switched off."""
    inputs = forecast_inputs(forecast.probabilities, forecast.move, xp)
    return inputs if settings.forecasts else inputs[..., :0]


def forecast_width(forecaster: ForecasterSettings, trader: TraderSettings) -> int:
    """The number of `trader_forecasts`."""
    horizons = len(forecaster.horizons)
    return len(trader_forecasts(trader, Forecast(np.zeros((horizons, 3)), np.zeros(horizons))))


def model_inputs(
    model: Model, venue: Venue, observed: Observation, forecast: Forecast, rows: Any
) -> tuple[Any, Floats]:
    """The trader's `raw_inputs` at `rows`, and their `per_volatility`, which is 0 until the features have warmed up."""
    inverse_volatility = per_volatility(observed.volatility[rows], model.rules.decide_every) * (rows >= WARM_UP)
    cost = touch_cost(offers(model.rules, venue.seen(rows)).cost) * inverse_volatility
    forecasts = trader_forecasts(model.trader, Forecast(*(part[rows] for part in forecast)))
    return raw_inputs(observed.x[rows], forecasts, cost.astype(np.float32)), inverse_volatility


def trade(model: Model, venue: Venue, observed: Observation, forecast: Forecast, fold: Fold, device: Device) -> Traded:
    """The committee, and each of its seeds alone, over the fold's test rows. `forecast` covers the rows from 0 on."""

    def think(rows: range) -> tuple[Backtest, Opinion, Floats]:
        backtest = Backtest(venue, rows, model.lot)
        raw, inverse_volatility = model_inputs(model, venue, observed, forecast, backtest.decision_rows)
        return backtest, opinions(model.trader, model.committee, raw, device), inverse_volatility

    def ledger_of(backtest: Backtest, opinion: Opinion, inverse_volatility: Floats) -> Ledger:
        return backtest.trade(choose, (opinion.values, inverse_volatility))

    backtest, opinion, inverse_volatility = think(fold.test)
    ledger = ledger_of(backtest, opinion, inverse_volatility)
    seeds = [
        backtest.trade(
            choose, (jax.tree.map(lambda leaf, seed=seed: leaf[:, seed], opinion.by_seed), inverse_volatility)
        )
        for seed in range(model.trader.seeds)
    ]
    in_sample = ledger_of(*think(fold.train[-len(fold.test) :])) if fold.train else None
    validation = _figures(ledger_of(*think(fold.validation))) if fold.validation else None

    table = forecast_table(model.forecaster, venue.series, observed, forecast, fold.test, model.origin.fold)
    moves = table[[f"move_{horizon}" for horizon in model.forecaster.horizons]].to_numpy()
    orders = {name: getattr(ledger, name) for name in ("target", "exposure", "net", "carry", "rest")}
    decisions = pd.concat(
        [
            table.iloc[:, :4],
            pd.DataFrame(orders),
            table.iloc[:, 4:],
            _outlook(model, opinion, inverse_volatility, ledger),
        ],
        axis=1,
    )
    return Traded(FoldResult(fold, backtest, ledger, seeds, in_sample, moves), decisions, validation)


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


def _figures(ledger: Ledger) -> dict[str, float]:
    total, scale = float(ledger.net.sum()), float(np.sqrt(ledger.net @ ledger.net))
    return {"net_return": total, "t_statistic": total / scale if scale else 0.0, "trades": ledger.trades}


def _outlook(model: Model, opinion: Opinion, inverse_volatility: Floats, ledger: Ledger) -> pd.DataFrame:
    """At each row, the latest decision's disagreement and the quantiles of its target's return, in price units."""
    every = model.rules.decide_every
    scale = np.divide(1, inverse_volatility, out=np.zeros_like(inverse_volatility), where=inverse_volatility > 0)
    weights = between(model.rules.levels, ledger.target[::every], np)
    quantiles = (weights[:, :, None] * opinion.quantiles).sum(1) * scale[:, None]
    names = ["disagreement", *(f"q{round(100 * level):02}" for level in QUANTILES)]
    values = np.column_stack([opinion.disagreement * scale, quantiles])
    return pd.DataFrame(np.repeat(values, every, axis=0)[: len(ledger.rows)], columns=names)
