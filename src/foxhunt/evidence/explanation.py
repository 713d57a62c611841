"""Why a portfolio holds what it holds, and its profit by signal and by factor. Each table adds up to the net return."""

from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any, cast

import jax
import numpy as np
import pandas as pd

from foxhunt.data.panel import BENCHMARK
from foxhunt.data.pool import join
from foxhunt.data.series import Floats, Ints
from foxhunt.evidence.beta import market_return
from foxhunt.evidence.metrics import Periods
from foxhunt.evidence.record import TrackRecord
from foxhunt.evidence.summary import Attribution
from foxhunt.features.feature import RiskModel
from foxhunt.market.ledger import COSTS, Ledger
from foxhunt.market.portfolio import PortfolioBacktest
from foxhunt.market.trace import what_moved
from foxhunt.stats.averages import fading_sum, poles
from foxhunt.stats.regression import inverse

_MOST_LATEST = 30
_BIAS_POLE, _BIAS_PRIOR = float(poles(60)[0]), 10


def explain(
    record: TrackRecord, periods: Periods, score: Floats | None, parts: Mapping[str, Floats]
) -> tuple[Attribution, Floats]:
    """More of the summary's `portfolio`, and the curve of the market. `score` and `parts` are the last fold's."""
    folds = cast(list[tuple[PortfolioBacktest, Ledger]], record.folds)
    market = record.net - record.excess if record.has_benchmark else join(market_return(own) for own, _ in folds)
    net, moves, pool = periods.sums(record.net), periods.sums(market), folds[0][0].portfolio.pool
    figures: Attribution = {"beta": float((net - net.mean()) @ moves * inverse(moves.var() * len(moves)))}
    groups = pd.Series([spec.asset_class for spec in pool.specs], pool.symbols)
    surprise = np.repeat(net - net.mean(), np.diff(periods.edges)) * inverse(net.var() * len(net))
    shares = pd.Series([leg.ledger.net @ surprise[leg.moments] for leg in record.legs])
    shares = shares.groupby(groups[[leg.backtest.data.source.symbol for leg in record.legs]].to_numpy()).sum()
    figures["risk_by_group"] = shares.drop(BENCHMARK, errors="ignore").to_dict()
    if folds[0][0].risk is not None:
        figures |= _by_the_risk_model(record, folds)
    return figures | _latest(*folds[-1], score, parts), np.append(0.0, np.cumsum(moves))


def profit_by_signal(record: TrackRecord, parts: Sequence[Mapping[str, Floats]]) -> dict[str, float]:
    """What each one's part of the exposure made at the lots that were traded. The rest is from limits and rounding."""
    made = dict.fromkeys(parts[0], 0.0)
    for (backtest, ledger), gross, own in zip(record.folds, record.gross, parts, strict=True):
        earns = gross.lot * gross.move
        if isinstance(backtest, PortfolioBacktest):
            lots = join(np.asarray(leg.lot) for leg in ledger.legs)
            earns = lots * backtest.portfolio.point_weight[gross.rows] * gross.move
        made = {name: total + gross.each_row(own[name]) @ earns for name, total in made.items()}
    return _adding_up(record, made, "(limits and sizing)")


def _adding_up(record: TrackRecord, made: dict[str, float], rest: str) -> dict[str, float]:
    costs = -sum(record.column(name).sum() for name in COSTS)
    return made | {rest: record.net.sum() - costs - sum(made.values()), "(costs)": costs}


def _by_the_risk_model(record: TrackRecord, folds: Sequence[tuple[PortfolioBacktest, Ledger]]) -> Attribution:
    """Each period's moves are regressed on the loadings that were known before them, a factor at a time."""
    (first, _), rows = folds[0], join(gross.rows for gross in record.gross)
    pool, sizing = first.portfolio.pool, record.rules.sizing
    assert sizing is not None
    model: RiskModel = jax.tree.map(itemgetter(rows), first.risk)
    period = np.unique(pool.period[pool.moment[rows]], return_inverse=True)[1]
    held = record.column("units") * first.portfolio.point_weight[rows] * model.volatility
    left = join(gross.move for gross in record.gross) * inverse(model.volatility)
    cell = np.unique(period * len(pool.series) + model.group.astype(int), return_inverse=True)[1]
    earned, counted = np.bincount(period, held * left), pool.member[rows] | (held != 0)

    def taken_out(loading: Floats, among: Ints) -> float:
        nonlocal left
        factor = np.bincount(among, counted * loading * left) * inverse(np.bincount(among, counted * loading**2))
        left = left - loading * factor[among]
        return float(held @ (loading * factor[among]))

    market, *others = (taken_out(loading, period) for loading in model.loadings.T)
    made = {"the market": market, "statistical factors": sum(others)}
    if len({spec.asset_class for spec in pool.specs} - {BENCHMARK}) > 1:
        made["groups"] = taken_out(model.group_loading, cell)

    variance = np.bincount(period, held**2 * model.specific)
    variance += sum(np.bincount(period, held * loading) ** 2 for loading in model.loadings.T)
    variance += np.bincount(period, held * model.group_loading * np.bincount(cell, held * model.group_loading)[cell])
    # The model is corrected by how far it has erred on this portfolio so far, up to two rows before.
    errors, weights = (fading_sum(own, _BIAS_POLE) for own in (earned**2 * inverse(variance), variance > 0))
    bias = np.append([1.0, 1.0], (np.minimum(errors, 9 * weights) + _BIAS_PRIOR) / (weights + _BIAS_PRIOR))[:-2]
    predicted = np.sqrt(np.mean(variance * bias) * sizing.rows_per_year)
    return {"by_factor": _adding_up(record, made, "instruments' own moves"), "predicted_volatility": predicted}


def _latest(
    backtest: PortfolioBacktest, ledger: Ledger, score: Floats | None, parts: Mapping[str, Floats]
) -> Attribution:
    """At each instrument's last decision before the test closes everything."""
    portfolio, pool, sizing = backtest.portfolio, backtest.portfolio.pool, backtest.rules.sizing
    assert sizing is not None
    time, ends = pool.time[pool.moment[backtest.decision_rows]], np.cumsum([len(leg.rows) for leg in ledger.legs])
    at = ends[(np.diff(ends, prepend=0) > 2) & (time[ends - 1] >= time.max() - sizing.stale)] - 2
    rows = backtest.decision_rows[at]
    target, lot, units, held = (
        join(getattr(leg, name) for leg in ledger.legs)[at] for name in ("target", "lot", "units", "held")
    )
    steps = np.array([own.quantity_step or 0.0 for own in portfolio.instruments])[pool.instrument[rows]]
    shares, symbols = portfolio.shares[rows], np.array(pool.symbols, object)[pool.instrument[rows]]
    lines = pd.DataFrame({"symbol": symbols, "score": np.nan if score is None else score[at]})
    lines = lines.assign(**{f"from_{name}": own[at] for name, own in parts.items()})
    lines = lines.assign(exposure=target, ideal=target * lot * shares, held=held * shares, wanted=units * shares)
    lines = lines.assign(weight=units * portfolio.unit_weight[rows], step=steps)
    lines = lines.assign(moved_by=what_moved(sizing, backtest.sizer, lines)).drop(columns="step")[units != 0]
    largest = lines.sort_values("weight", key=abs, ascending=False, kind="stable")[:_MOST_LATEST]
    least = backtest.rules.limits.capital * steps * inverse(lot * shares)
    when = pool.data.stamps()[pool.moment[rows].max(initial=0)].isoformat()
    latest: Any = {"time": when, "count": len(lines), "positions": largest.to_dict("records")}
    return {"latest": latest, "least_capital": dict(zip(symbols[least > 0], least[least > 0], strict=True))}
