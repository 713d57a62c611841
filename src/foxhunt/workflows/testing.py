"""A model's test: its trading on a fold's rows, the tables of its decisions and fills, and the evidence."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from foxhunt.config import Config
from foxhunt.core.devices import Device
from foxhunt.core.memory import release_memory
from foxhunt.core.text import counted
from foxhunt.data.series import Floats
from foxhunt.evidence.assess import Evidence, FoldResult, assess
from foxhunt.evidence.baselines import in_parallel
from foxhunt.evidence.settings import EvidenceSettings
from foxhunt.evidence.study.trial import Trial
from foxhunt.features.feature import Observation
from foxhunt.forecaster.ensemble import Forecast
from foxhunt.market.ledger import Earnings
from foxhunt.market.portfolio import Portfolio
from foxhunt.model.inference import Trading
from foxhunt.model.pair import Model
from foxhunt.training.splits import Fold
from foxhunt.workflows.baselines import Baselines, middle
from foxhunt.workflows.tables import decision_table, expected_move, fill_table, forecast_table


class Review(NamedTuple):
    """How a model did on the rows before its test."""

    model: Model
    """As it is tested and shipped: standing aside, if it lost on both."""
    in_sample: Earnings | None = None
    validation: dict[str, float] | None = None
    """The committee's result on the validation rows: the only figures that may choose between runs."""


class Tested(NamedTuple):
    result: FoldResult
    decisions: pd.DataFrame
    fills: pd.DataFrame
    review: Review


class Tester:
    """The market that models are tested on."""

    def __init__(self, settings: EvidenceSettings, portfolio: Portfolio, observed: Observation, device: Device) -> None:
        self.portfolio, self.observed, self.device = portfolio, observed, device
        self.baselines = Baselines(settings, portfolio, observed)

    def review(self, model: Model, forecast: Forecast, fold: Fold) -> Review:
        """Trade the latest training rows, as many as are tested, and the validation rows."""
        parts = (fold.train[-len(fold.test or fold.validation) :], fold.validation)
        in_sample, validation = (self._trading(model, forecast, rows).ledger().earnings for rows in parts)
        if model.trader.stand_aside and in_sample.net.sum() < 0 and validation.net.sum() < 0:
            model = replace(model, committee=model.committee._replace(aside=np.True_))
        return Review(model, in_sample, validation_figures(validation))

    def _trading(self, model: Model, forecast: Forecast, rows: range) -> Trading:
        return Trading(model, self.portfolio, self.observed, forecast, rows, self.device)

    def test(self, review: Review, forecast: Forecast, fold: Fold) -> Tested:
        """The committee, and each of its seeds alone, over the fold's test rows. `forecast` covers rows from 0 on."""
        portfolio, observed, model = self.portfolio, self.observed, review.model
        test = self._trading(model, forecast, fold.test)
        ledger, count = test.ledger(), model.trader.seeds
        seeds = in_parallel(lambda _, seed: test.ledger(seed).earnings, [test.backtest] * count, range(count))
        horizons, at = model.forecaster.horizons, test.backtest.decision_rows
        move = expected_move(model.forecaster, observed, forecast, at, middle(horizons))
        result = self.baselines.beside(test.backtest, ledger, fold, model.features, horizons, move, _nearest(forecast))
        signals = {**result.signals, "drift": test.drift}
        result = replace(result, seed_ledgers=seeds, in_sample=review.in_sample, signals=signals)
        release_memory()
        table = forecast_table(model.forecaster, portfolio.pool, observed, forecast, fold.test, model.origin.fold)
        decisions = decision_table(portfolio, table, ledger, test.outlook(ledger))
        return Tested(result, decisions, fill_table(test.backtest, ledger), review)


def _nearest(forecast: Forecast) -> Floats:
    """The sparse regression's forecast if it has one, else that of the shortest horizon."""
    return (forecast.near if forecast.near is not None and forecast.near.any() else forecast.move)[:, 0]


def judge_tests(config: Config, model: Model, tested: Sequence[Tested], rivals: Sequence[Trial]) -> Evidence:
    results = [part.result for part in tested]
    evidence = assess(config.evidence, results, rivals, config.seed, model.forecaster.horizons)
    multiplier = None if model.rules.sizing else model.rules.instrument.multiplier
    account = {"capital": model.rules.limits.capital, "multiplier": multiplier}
    summary = {**evidence.summary, "features": list(model.features.names), **account}
    summary["trusted"] = [bool(part.review.model.ensemble.trust[:, 1:].any()) for part in tested]
    if aside := _standing_aside([part.review.model for part in tested], model):
        summary |= {"warnings": [aside, *summary["warnings"]], "warning_kinds": ["aside", *summary["warning_kinds"]]}
    return evidence._replace(summary=summary)


def _standing_aside(tested: Sequence[Model], shipped: Model) -> str | None:
    count = sum(bool(model.committee.aside) for model in tested)
    if not count and not shipped.committee.aside:
        return None
    where = [f"in {count} of {counted(len(tested), 'fold')}"] * bool(count)
    where += ["in the saved model, which will hold no position"] * bool(shipped.committee.aside)
    return (
        f"The trader stands aside {' and '.join(where)}, because it lost money both on its latest training rows and "
        "on validation. Set trader.stand_aside to false to see it trade."
    )


def validation_figures(ledger: Earnings) -> dict[str, float]:
    total, scale = float(ledger.net.sum()), float(np.sqrt(ledger.net @ ledger.net))
    return {"net_return": total, "t_statistic": total / scale if scale else 0.0, "trades": ledger.trades}
