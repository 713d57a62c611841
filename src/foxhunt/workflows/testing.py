"""A model's test: its trading on a fold's rows, the table of its decisions, and the evidence."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from foxhunt.config import Config
from foxhunt.core.devices import Device
from foxhunt.evidence.assess import Evidence, FoldResult, assess
from foxhunt.evidence.baselines import linear_forecast
from foxhunt.evidence.study.trial import Trial
from foxhunt.features.feature import Observation
from foxhunt.forecaster.ensemble import Forecast
from foxhunt.market.ledger import Ledger
from foxhunt.market.venue import Venue
from foxhunt.model.inference import Trading, forecast_table
from foxhunt.model.pair import Model
from foxhunt.training.splits import Fold


class Tested(NamedTuple):
    result: FoldResult
    decisions: pd.DataFrame
    validation: dict[str, float] | None
    """The committee's result on the validation rows: the only figures that may choose between runs."""


def try_out(
    model: Model, venue: Venue, observed: Observation, forecast: Forecast, fold: Fold, device: Device
) -> Tested:
    """The committee, and each of its seeds alone, over the fold's test rows. `forecast` covers the rows from 0 on."""

    def trading(rows: range) -> Trading:
        return Trading(model, venue, observed, forecast, rows, device)

    test, horizons = trading(fold.test), model.forecaster.horizons
    ledger, seeds = test.ledger(), [test.ledger(seed) for seed in range(model.trader.seeds)]
    in_sample = trading(fold.train[-len(fold.test) :]).ledger() if fold.train else None
    validation = _figures(trading(fold.validation).ledger()) if fold.validation else None

    table = forecast_table(model.forecaster, venue.series, observed, forecast, fold.test, model.origin.fold)
    orders = pd.DataFrame({name: getattr(ledger, name) for name in ("target", "exposure", "net", "carry", "rest")})
    decisions = pd.concat([table.iloc[:, :4], orders, table.iloc[:, 4:], test.outlook(ledger)], axis=1)
    middle = horizons[(len(horizons) - 1) // 2]
    bands = {"forecast_band": (middle, table[f"move_{middle}"].to_numpy()[:: venue.rules.grid.decide_every])}
    if (linear := linear_forecast(test.backtest, fold, observed, middle)) is not None:
        bands["linear_band"] = (middle, linear)
    return Tested(FoldResult(test.backtest, ledger, fold, seeds, in_sample, bands), decisions, validation)


def judge_tests(config: Config, model: Model, tested: Sequence[Tested], rivals: Sequence[Trial]) -> Evidence:
    results = [part.result for part in tested]
    evidence = assess(config.evidence, results, rivals, config.seed, model.forecaster.horizons)
    account = {"capital": model.rules.limits.capital, "multiplier": model.rules.instrument.multiplier}
    return evidence._replace(summary={**evidence.summary, "features": list(model.features.names), **account})


def _figures(ledger: Ledger) -> dict[str, float]:
    total, scale = float(ledger.net.sum()), float(np.sqrt(ledger.net @ ledger.net))
    return {"net_return": total, "t_statistic": total / scale if scale else 0.0, "trades": ledger.trades}
