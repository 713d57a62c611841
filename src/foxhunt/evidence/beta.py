"""Telling the profit of timing from the profit of just being in a market that moved."""

import numpy as np

from foxhunt.core.caching import remembered
from foxhunt.data.panel import BENCHMARK
from foxhunt.data.series import Floats
from foxhunt.market.layout import Layout
from foxhunt.market.ledger import Ledger, Traded
from foxhunt.market.portfolio import AnyBacktest, PortfolioBacktest
from foxhunt.stats.regression import inverse
from foxhunt.stats.significance import block_sums, standard_error

_FEW = 20
_SELDOM = 0.25
"""An instrument that is held less than this share as much as the usual one counts for less in the passive portfolio."""


def beta_profit(backtest: AnyBacktest, traded: Traded) -> Floats:
    """What the policy's mean exposure to the market earned at each row, before costs but with funding.

    The market is the passive portfolio: long at equal risk in every instrument that the policy has traded so far. With
    a benchmark it is the mix of members that tracks it, with their dividends. A portfolio's beta beyond that counts
    too, where it gained.
    """
    if isinstance(backtest, PortfolioBacktest) and backtest.rules.sizing and backtest.rules.sizing.benchmark:
        market = market_return(backtest)
        return market + _gain_from_beta(traded.net - market, market)
    (risk, earns), layout = backtest.market_exposure(traded), backtest.layout
    weights = passive_weights(layout, risk)
    held, listed = layout.standing(risk), layout.standing(layout.closed(weights))
    market = np.append(0.0, layout.by_moment(layout.late(weights * earns))[1:] / np.maximum(listed[:-1], 1))
    drift = np.append(0.0, passive_position(held[:-1])) * market
    return drift + _gain_from_beta(traded.net - drift, market) if len(layout.sizes) > 1 else drift


@remembered
def market_return(backtest: PortfolioBacktest) -> Floats:
    """At each moment, the members' mean return, at their weights in the benchmark if there is one."""
    rows, risk, pool, layout = backtest.decision_rows, backtest.risk, backtest.portfolio.pool, backtest.layout
    if risk is not None and backtest.rules.sizing and backtest.rules.sizing.benchmark:
        weights = layout.closed(risk.benchmark[rows])
    else:
        weights = layout.closed((backtest.volatility[rows] > 0) & pool.member[rows])
    earned = layout.by_moment(layout.late(weights * _returns(backtest)))
    return np.append(0.0, earned[1:] * inverse(layout.standing(weights)[:-1].round(9)))


def benchmark_return(backtest: PortfolioBacktest) -> Floats:
    pool, layout = backtest.portfolio.pool, backtest.layout
    is_index = np.array([spec.asset_class == BENCHMARK for spec in pool.specs])[pool.instrument[backtest.decision_rows]]
    return layout.by_moment(layout.late(is_index * _returns(backtest)))


def _returns(backtest: PortfolioBacktest) -> Floats:
    """From each row to the next. A back-adjusted price near 0 must not make one huge."""
    return np.clip(backtest.moves * inverse(abs(backtest.portfolio.pool.price[backtest.decision_rows])), -1, 10)


def _gain_from_beta(left: Floats, market: Floats) -> Floats:
    sums = [block_sums(own, max(len(left) // 1024, 1)) for own in (left, market)]
    centred = sums[1] - sums[1].mean()
    beta = sums[0] @ centred / (centred @ centred) if len(centred) > _FEW and centred.any() else 0.0
    return beta * market * (beta * market.sum() > 0)


def passive_weights(layout: Layout, positions: Floats) -> Floats:
    """How much each instrument counts in the passive portfolio at each of its rows, from 0 to 1.

    It goes by the positions so far. Those of the whole period would know the prices to come.
    """
    if len(layout.sizes) == 1:  # A fast path.
        return np.ones(len(positions))
    size = layout.trailing(abs(positions), len(positions)) / (np.arange(1, len(positions) + 1) - layout.first)
    usual = _SELDOM * layout.standing(size**2) * inverse(layout.standing(size))
    return np.minimum(size / np.maximum(usual, 1e-300)[layout.place], 1)


def passive_position(held: Floats) -> Floats:
    """The benchmark that timing is measured against: a slow position with the same mean as `held`, and no hindsight.

    The plain mean would not do, as it depends on the prices to come: a policy that buys dips has a high mean exposure
    just when the market fell, so taking that mean's profit away flatters it. With m[t] the mean of `held` up to row t
    of n, this position is m[t] plus the sum over s <= t of (held[s] - m[s]) / (n - s). A constant drift then cancels.
    """
    count = len(held)
    so_far = np.cumsum(held) / np.arange(1, count + 1)
    return so_far + np.cumsum((held - so_far) / np.arange(count, 0, -1))


def count_bets(exposure: Floats) -> int:
    """Positions held, where one lasts until the exposure goes flat or crosses its own mean."""
    side = np.where(exposure == 0, 0, np.where(exposure >= exposure.mean() - 1e-12, 1, -1))
    return int(np.sum((np.diff(side, prepend=0) != 0) & (side != 0)))


def portfolio_bets(ledger: Ledger, moments: int = 1) -> float:
    """The mean instrument's bets, times the number of unrelated instruments that their profits amount to.

    Twenty identical instruments count as one, and hedged ones as no more than their number. Their profits are
    compared over runs of `moments`.
    """
    bets = [count_bets(exposure) for exposure in ledger.chosen_exposures if exposure.any()]
    if not bets:
        return 0.0
    together = np.sum(block_sums(ledger.net, moments) ** 2)
    apart = sum(standard_error(leg.net) for leg in ledger.legs) ** 2
    unrelated = np.clip(apart / together, 1, len(bets)) if together else 1
    return float(np.mean(bets) * unrelated)


def effective_periods(returns: Floats) -> float:
    """How many periods of equal weight the result amounts to: few, if it all happened in a few."""
    squares = np.sum(returns**2)
    return float(np.abs(returns).sum() ** 2 / squares) if squares else 0.0
