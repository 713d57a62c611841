"""Making a strategy for each fold of a job, by its recipe."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from foxhunt.core import progress
from foxhunt.core.errors import DataError
from foxhunt.core.threads import parallel_map
from foxhunt.data.series import Floats
from foxhunt.evidence.gross import GrossReturns, in_blocks
from foxhunt.forecaster.ensemble import Forecast
from foxhunt.market.ledger import Earnings
from foxhunt.stats.significance import t_statistic
from foxhunt.strategy.blend import POLES, Blend, smoothed
from foxhunt.strategy.market import Market
from foxhunt.strategy.policies import Band, Trader
from foxhunt.strategy.rules import fit_rule, middle
from foxhunt.strategy.stages import Policy, Stretch
from foxhunt.strategy.strategy import Recipe, Strategy
from foxhunt.strategy.trading import Trading
from foxhunt.training.splits import Fold
from foxhunt.training.trainer import Trainer
from foxhunt.workflows.job import Job
from foxhunt.workflows.training import NetworkTraining


class Fitted(NamedTuple):
    """A strategy that is ready for its test."""

    strategy: Strategy
    forecast: Forecast
    """At the pool's rows, up to the end of that test."""
    in_sample: Earnings | None = None
    validation: dict[str, float] | None = None
    """Its result on the validation rows: the only figures that may choose between runs."""

    @classmethod
    def on(cls, market: Market, strategy: Strategy) -> "Fitted":
        return cls(strategy, strategy.forecaster.history(market, len(market.pool.time)))


def training_for(job: Job, recipe: Recipe) -> NetworkTraining | None:
    """The networks that the recipe needs trained, if any."""
    trains = recipe.kind == "run" or recipe == Recipe("rule", "forecast_band")
    return NetworkTraining(job, recipe.kind == "run") if trains else None


def fit_networks(training: NetworkTraining, trainer: Trainer, recipe: Recipe) -> list[Fitted]:
    """The networks' forecasts are traded by the traders if there are any, and else in a band."""
    job, (forecasters, forecasts, traders) = training.job, training.run(trainer)
    horizons = job.config.forecaster.horizons
    band = Band(middle(horizons), column=horizons.index(middle(horizons)))
    policies: Sequence[Policy] = traders or [band] * len(forecasters)
    strategies = [job.strategy(n, *stages, recipe) for n, stages in enumerate(zip(forecasters, policies, strict=True))]
    fitted = _reviewed(job, list(map(Fitted, strategies, forecasts)))
    if traders and job.market.features.signals:
        return _reviewed(
            job, [_with_signals(job.market, own, fold) for own, fold in zip(fitted, job.to_fit, strict=True)]
        )
    return fitted


def fit_rules(job: Job, recipe: Recipe) -> list[Fitted]:
    """A rule that trains no networks. One that reads the carry has it as its only column."""
    strategies, market = [], job.market
    for number, fold in enumerate(job.to_fit):
        stages = fit_rule(
            recipe.name, market, fold, job.config.forecaster.horizons, next(iter(market.features.extra), None)
        )
        if stages is None:
            raise DataError(f"There are too few training rows to fit {recipe.name}. Give more data.")
        strategies.append(job.strategy(number, *stages, recipe))
    if market.features.names:
        return _reviewed(job, [Fitted.on(market, strategy) for strategy in strategies])
    first = Fitted.on(market, strategies[0])
    return [first._replace(strategy=strategy) for strategy in strategies]


def review(market: Market, fitted: Fitted, fold: Fold) -> Fitted:
    """Trade the latest training rows, as many as are tested, and the validation rows.

    A trader that lost on both stands aside, in its test and once it is saved.
    """
    strategy, policy = fitted.strategy, fitted.strategy.policy
    parts = (fold.train[-len(fold.test or fold.validation) :], fold.validation)
    in_sample, validation = (
        Trading(strategy, market, fitted.forecast, rows, until=rows.stop).earnings() for rows in parts
    )
    if (
        isinstance(policy, Trader)
        and policy.settings.stand_aside
        and not policy.blend
        and max(in_sample.net.sum(), validation.net.sum()) < 0
    ):
        strategy = replace(strategy, policy=replace(policy, committee=policy.committee._replace(aside=np.True_)))
    return Fitted(strategy, fitted.forecast, in_sample, validation_figures(validation))


def validation_figures(ledger: Earnings) -> dict[str, float]:
    return {
        "net_return": float(ledger.net.sum()),
        "t_statistic": float(t_statistic(ledger.net)),
        "trades": ledger.trades,
    }


def _with_signals(market: Market, fitted: Fitted, fold: Fold) -> Fitted:
    """Weigh the trader and each of the user's signals by what it would have made alone before the test.

    The trader learned from the training rows, so it is credited there with no more than its pace on validation.
    """
    strategy, trader = fitted.strategy, fitted.strategy.policy
    assert isinstance(trader, Trader)
    backtest = market.backtest(range(fold.train.start, fold.validation.stop), strategy.sizer, fold.validation.stop)
    stretch, gross = Stretch(market, backtest, strategy.sizer, fitted.forecast), GrossReturns(backtest)
    exposures, cost = trader.exposures(stretch) * (stretch.volatility > 0)[:, None], gross.terms()[1]
    exposures = np.clip(exposures, *np.array(strategy.rules.grid.levels)[[0, -1]])

    def profit(exposure: Floats, pole: float) -> Floats:
        position = gross.each_row(smoothed(exposure, pole, stretch.instrument))
        return in_blocks(gross.timing(position) - gross.by_moment(gross.traded(position) * cost))

    profits = np.array([[profit(own, pole) for own in exposures.T] for pole in POLES]).transpose(2, 0, 1)
    own, unseen = profits[..., 0], max(len(profits) * len(fold.validation) // len(backtest.rows), 1)
    own -= np.maximum(own.mean(0) - own[-unseen:].mean(0), 0)
    blend = Blend.fit(profits, exposures, stretch.instrument)
    sizer = market.portfolio.sizer(max(fold.test.start, 1))  # A signal may rightly take one side in all instruments.
    return fitted._replace(strategy=replace(strategy, policy=replace(trader, blend=blend), sizer=sizer))


@progress.task("Trading the validation rows")
def _reviewed(job: Job, fitted: list[Fitted]) -> list[Fitted]:
    return parallel_map(review, [job.market] * len(fitted), fitted, job.to_fit, threads=job.market.threads)
