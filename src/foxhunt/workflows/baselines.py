"""What any strategy's test is set beside: simple rules, and the simple forecasts that the diagnosis reads."""

from collections.abc import Sequence

import numpy as np

from foxhunt.core.errors import ConfigError, DataError
from foxhunt.data.pool import Pool
from foxhunt.data.series import Floats, Ints
from foxhunt.evidence.assess import FoldResult
from foxhunt.evidence.gross import GrossReturns
from foxhunt.evidence.inputs import measure_inputs
from foxhunt.evidence.settings import EvidenceSettings
from foxhunt.evidence.signal import in_training
from foxhunt.forecaster.ensemble import Forecast
from foxhunt.market.band import band_targets
from foxhunt.market.ledger import Ledger
from foxhunt.market.portfolio import AnyBacktest, Portfolio, PortfolioBacktest
from foxhunt.market.sizing import VolatilityTarget
from foxhunt.stats.regression import inverse
from foxhunt.strategy.forecasts import Networks
from foxhunt.strategy.market import Market
from foxhunt.strategy.policies import Follow
from foxhunt.strategy.rules import classic_signals, fit_rule, middle
from foxhunt.strategy.stages import Policy, Stretch, expected_move
from foxhunt.strategy.strategy import Strategy
from foxhunt.training.splits import Fold

_CARRY_COLUMNS = ("carry", "roll_yield")
_MOST_EARLIER = 2_000_000
"""Of the rows before a test, the diagnosis reads about this many of the latest."""


class Baselines:
    """A portfolio is set beside the classic signals and `ridge`, and one instrument beside forecasts in a band."""

    def __init__(self, settings: EvidenceSettings, market: Market, horizons: Sequence[int]) -> None:
        self.market, self.horizons, self.sized = market, horizons, market.portfolio.rules.sizing is not None
        carry = carry_column(settings, market.pool)
        names = ("twelve_month_sign", "trend_and_carry" if carry else "trend") if self.sized else ()
        self.classic = {name: classic_signals(carry)[name].history(market, len(market.pool.time)) for name in names}

    def compared(
        self, strategy: Strategy, forecast: Forecast, backtest: AnyBacktest, ledger: Ledger, fold: Fold
    ) -> FoldResult:
        """A strategy that is one of the rules is not set beside itself."""
        market, rows, horizon = self.market, backtest.decision_rows, middle(self.horizons)
        exposures, moves, signals = {name: own.move[rows, 0] for name, own in self.classic.items()}, {}, {}
        itself = strategy.recipe.name if strategy.recipe.kind == "rule" else None
        nearest = _nearest(forecast) if isinstance(strategy.forecaster, Networks) else None
        if nearest is not None:
            signals["forecast"] = nearest[rows]
        if strategy.recipe.kind in ("run", "model"):
            move = forecast.move[rows, strategy.forecaster.horizons.index(horizon)]
            moves["forecast_band"] = expected_move(move, market.observed.volatility[rows], horizon)

        learns, name = bool(fold.train and market.features.names), "ridge" if self.sized else "linear_band"
        if learns and (stages := fit_rule(name, market, fold, self.horizons, None)):
            linear = Stretch(market, backtest, strategy.sizer, stages[0].history(market, fold.test.stop))
            if self.sized:
                exposures[name] = np.nan_to_num(stages[1].history(linear).signal[0])
            else:
                moves[name] = expected_move(linear.forecast.move[:, 0], linear.volatility, horizon)
        if self.sized:
            signals |= {name: move * inverse(market.observed.volatility[rows]) for name, move in moves.items()}
        else:
            exposures |= {name: band_targets(backtest.legs[0], move) for name, move in moves.items()}
            signals |= {name: move for name, move in moves.items() if name != itself}

        pre_test, inputs = [], None
        if learns:
            moments = _MOST_EARLIER * len(market.pool.time) // len(market.pool)
            before = GrossReturns(market.backtest(range(fold.validation.stop)[-moments:], strategy.sizer))
            if nearest is not None:
                pre_test.append(in_training("forecast", before, nearest[before.rows]))
            test = GrossReturns(backtest)
            inputs = measure_inputs(before, test, market.observed, market.features.families, self.horizons)
            signals["linear"] = inputs.forecast[:: backtest.rules.grid.decide_every]
            pre_test += inputs.pre_test
        warmed = isinstance(backtest, PortfolioBacktest) and backtest.opening is not None
        own_lots = warmed or (self.sized and strategy.sizer != VolatilityTarget())
        return FoldResult(
            backtest,
            ledger,
            fold,
            strategies={name: exposure for name, exposure in exposures.items() if name != itself},
            baseline_backtest=market.backtest(fold.test, VolatilityTarget()) if own_lots else None,
            signals=signals,
            pre_test=pre_test,
            inputs=inputs,
            band_horizon=horizon,
            score=score_of(market, forecast, rows, strategy.policy),
        )


def score_of(market: Market, forecast: Forecast, rows: Ints, policy: Policy | None) -> Floats | None:
    """How a forecast or a signal ranks a portfolio's members at these rows. Given amounts rank by their weight."""
    if market.portfolio.rules.sizing is None:
        return None
    score = forecast.move[rows][:, 0] if forecast.score is None else forecast.score[rows]
    if isinstance(policy, Follow) and policy.size != "exposure":
        portfolio = market.portfolio
        score = score * (
            portfolio.unit_weight[rows] / portfolio.shares[rows] if policy.size == "units" else policy.scale
        )
    return np.where(market.observed.volatility[rows] > 0, score, np.nan)


def carry_column(settings: EvidenceSettings, pool: Pool) -> str | None:
    """The one that the settings name, or else one that has a usual name, if the data has it."""
    columns = pool.series[0].extra
    if settings.carry is not None:
        return settings.carry if settings.carry in columns else None
    return next((name for name in columns if name.lower() in _CARRY_COLUMNS), None)


def require_carry(settings: EvidenceSettings, pool: Pool) -> None:
    if settings.carry is not None and carry_column(settings, pool) is None:
        raise ConfigError(
            f"evidence.carry is {settings.carry!r}, which is not read. Add --features {settings.carry!r}."
        )


def require_benchmark(portfolio: Portfolio, first: int) -> None:
    """One that is given must cover the test, from the moment `first` on."""
    data, sizing = portfolio.pool.data, portfolio.rules.sizing
    if sizing and (index := getattr(data, "benchmark", None)):
        times = np.concatenate([data.time[[first]], index.time[index.time > data.time[first]], data.time[-1:]])
        if index.time[0] > times[0] + sizing.stale or np.diff(times).max() > sizing.stale:
            raise DataError(
                f"--benchmark runs from {index.stamps()[0]} to {index.stamps()[-1]}, and does not cover the whole test "
                f"from {data.stamps()[first]} on. Give more of it, or set --test-from or --end."
            )


def _nearest(forecast: Forecast) -> Floats:
    """That of the regressions or the ranking networks, or else that of the shortest horizon. In volatilities."""
    if forecast.relative is not None and forecast.relative.any():
        return forecast.relative.sum(1)
    return (forecast.near if forecast.near is not None and forecast.near.any() else forecast.move)[:, 0]
