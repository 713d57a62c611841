"""A strategy's test: its trading on a fold's rows, beside the baselines, and the tables of its decisions and fills."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from foxhunt.config import Config
from foxhunt.core import progress
from foxhunt.core.memory import release_memory
from foxhunt.evidence.assess import FoldResult
from foxhunt.evidence.baselines import in_parallel
from foxhunt.market.ledger import Ledger
from foxhunt.strategy.forecasts import Networks
from foxhunt.strategy.market import Market
from foxhunt.strategy.strategy import Strategy
from foxhunt.strategy.trading import Trading
from foxhunt.training.splits import Fold
from foxhunt.workflows.baselines import Baselines
from foxhunt.workflows.fitting import Fitted
from foxhunt.workflows.tables import decision_table, fill_table, forecast_table


class FoldTest(NamedTuple):
    strategy: Strategy
    result: FoldResult
    decisions: pd.DataFrame
    fills: pd.DataFrame


class Tester:
    """Tests strategies like this one on `market`."""

    def __init__(self, config: Config, market: Market, like: Strategy) -> None:
        horizons = like.forecaster.horizons if isinstance(like.forecaster, Networks) else config.forecaster.horizons
        self.market, self.baselines = market, Baselines(config.evidence, market, horizons)

    @progress.task("Testing a fold")
    def test(self, fitted: Fitted, fold: Fold, suspended: np.ndarray | None = None) -> FoldTest:
        """The strategy over the fold's test rows, and each trader of a committee alone."""
        strategy, trading = (
            fitted.strategy,
            Trading(fitted.strategy, self.market, fitted.forecast, fold.test, suspended),
        )
        backtest, ledger = trading.backtest, trading.ledger()
        seeds = in_parallel(trading.earnings, [backtest], range(trading.seeds))
        result = self.baselines.compared(strategy, fitted.forecast, backtest, ledger, fold)
        signals = {**result.signals, **trading.signals}
        result = replace(result, seed_ledgers=seeds, in_sample=fitted.in_sample, signals=signals, parts=trading.parts)
        release_memory()
        return FoldTest(strategy, result, *tables(self.market, fitted, trading, ledger))


def tables(market: Market, fitted: Fitted, trading: Trading, ledger: Ledger) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The decisions and the fills."""
    strategy = fitted.strategy
    horizons, fold = strategy.forecaster.horizons, strategy.origin.fold
    forecasts = forecast_table(market, horizons, fitted.forecast, ledger.rows, fold, strategy.policy)
    decisions = decision_table(market.portfolio, forecasts, ledger, trading.outlook(ledger))
    return decisions, fill_table(trading.backtest, ledger)
