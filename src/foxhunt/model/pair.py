"""A trained forecaster and trader: everything needed to turn rows into decisions."""

from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any

import numpy as np

from foxhunt.core.arrays import AnyArray
from foxhunt.core.errors import DataError
from foxhunt.data.series import Series
from foxhunt.data.settings import DataSettings
from foxhunt.features.feature_set import Features
from foxhunt.forecaster.ensemble import Ensemble, Forecast
from foxhunt.forecaster.settings import ForecasterSettings
from foxhunt.market.rules import TradingRules
from foxhunt.trader.committee import Committee
from foxhunt.trader.inputs import forecast_inputs
from foxhunt.trader.settings import TraderSettings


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

    def carried_over(self) -> dict[str, Any]:
        """The settings of reading that belong to the model. Stamps without a zone are on its clock."""
        carried = self.reading.model_dump(include={"features", "resample", "timezone", "adjust", "funding_every"})
        return carried if self.zone in (None, "UTC") else carried | {"timezone": self.zone}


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


def trader_forecasts(settings: TraderSettings, forecast: Forecast, xp: ModuleType = np) -> AnyArray:
    """The part of the trader's inputs that comes from the forecaster: none, if that is switched off."""
    inputs = forecast_inputs(forecast.probabilities, forecast.move, xp)
    return inputs if settings.forecasts else inputs[..., :0]


def forecast_width(forecaster: ForecasterSettings, trader: TraderSettings) -> int:
    """The number of `trader_forecasts`."""
    horizons = len(forecaster.horizons)
    return len(trader_forecasts(trader, Forecast(np.zeros((horizons, 3)), np.zeros(horizons))))


def fit_to(model: Model, series: Series) -> tuple[Series, list[str]]:
    """`series` with the fields that the model reads, and what had to be made up for that."""
    features, warnings = model.features, []
    if series.kind != features.kind:
        raise DataError(f"The model was trained on {features.kind} data, but this is {series.kind} data.")
    if missing := [name for name in features.extra if name not in series.extra]:
        raise DataError(f"The model reads the column(s) {', '.join(missing)}, which the data lacks.")
    if series.book is not None and (lacking := features.levels - series.book.bid_price.shape[1]) > 0:
        book, pad = series.book, ((0, 0), (0, lacking))
        warnings.append(
            f"The book has a depth of {book.bid_price.shape[1]} levels, but training had {features.levels}. "
            "The missing levels count as empty."
        )
        prices = {name: np.pad(getattr(book, name), pad, constant_values=np.nan) for name in ("bid_price", "ask_price")}
        sizes = {name: np.pad(getattr(book, name), pad) for name in ("bid_size", "ask_size")}
        series = replace(series, book=replace(book, **prices, **sizes))
    return series, warnings
