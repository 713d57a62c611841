"""How well a portfolio's score ranks the coming returns, from the first open at which an order could fill."""

from collections.abc import Sequence

import numpy as np

from foxhunt.data.pool import join
from foxhunt.data.series import Floats, Ints
from foxhunt.evidence.summary import RankIC, RankingSummary
from foxhunt.market.portfolio import PortfolioBacktest
from foxhunt.stats.cross_section import demeaned, ranks, standardised
from foxhunt.stats.significance import block_sums, t_statistic

_HORIZONS, _DELAYS = (1, 5, 20), (1, 2, 5, 10)
_QUANTILES, _PARTS, _FEWEST = 5, 12, 5
_MOST_ROWS = 2**19
"""Of more, only every few periods are measured."""


def measure_ranking(backtests: Sequence[PortfolioBacktest], scores: Sequence[Floats]) -> RankingSummary | None:
    """Each fold has a score, or NaN, at each decision. None if too few instruments are ever ranked together."""
    portfolio, rows, score = backtests[0].portfolio, join(one.decision_rows for one in backtests), join(scores)
    pool, last_moment = portfolio.pool, backtests[-1].rows[-1]
    period, price, every = pool.period[pool.moment[rows]], pool.price[rows], 1 + len(rows) // _MOST_ROWS
    kept = np.isfinite(score) & (price > 0) & (period % every == 0)
    kept &= np.bincount(period, kept)[period] >= _FEWEST
    rows, period, price, rank = rows[kept], period[kept], price[kept], ranks(score[kept], period[kept])
    if not len(rows) or (rank == 0.5).all():
        return None

    def returns(horizon: int, delay: int = 0) -> tuple[Ints, Floats]:
        move, last = portfolio.coming_moves(horizon, delay, rows)
        known = np.flatnonzero(np.isfinite(move) & (pool.moment[last] <= last_moment))
        return known, move[known] / price[known]

    def by_period(known: Ints, coming: Floats) -> tuple[Ints, Floats]:
        group = period[known]
        products = standardised(rank[known], group) * standardised(ranks(coming, group), group)
        periods = np.flatnonzero(np.bincount(group) >= _FEWEST)
        return periods, np.bincount(group, products)[periods] / np.bincount(group)[periods]

    def figures(horizon: int, delay: int = 0) -> RankIC:
        each = by_period(*returns(horizon, delay))[1]
        t = t_statistic(block_sums(each, -(-2 * horizon // every))) if len(each) else 0.0
        return {"rows": delay or horizon, "rank_ic": each.sum() / max(len(each), 1), "t_statistic": t}

    known, coming = returns(1)
    (periods, each), quantile = by_period(known, coming), (rank[known] * _QUANTILES).astype(int)
    starts, counts = pool.data.stamps()[pool.period.searchsorted(periods)], np.bincount(quantile, minlength=_QUANTILES)
    parts = [part for part in np.array_split(np.arange(len(each)), _PARTS) if len(part)]
    return {
        "by_horizon": [figures(horizon) for horizon in _HORIZONS],
        "by_delay": [figures(1, delay) for delay in _DELAYS],
        "over_time": [{"first_time": starts[part[0]].isoformat(), "rank_ic": each[part].mean()} for part in parts],
        "by_quantile": list(np.bincount(quantile, demeaned(coming, period[known]), _QUANTILES) / np.maximum(counts, 1)),
    }
