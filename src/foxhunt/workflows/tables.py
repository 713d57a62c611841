"""The tables of a run folder. A portfolio's have a line for each instrument's row, in the order of time."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from foxhunt.core.threads import in_turn, parallel_map
from foxhunt.data.panel import Panel
from foxhunt.data.pool import Pool, join, rows_of
from foxhunt.data.series import Ints, stamps
from foxhunt.forecaster.ensemble import Forecast
from foxhunt.market.ledger import REASONS, Ledger, fill_frame
from foxhunt.market.portfolio import AnyBacktest, Portfolio, PortfolioBacktest
from foxhunt.strategy.market import Market
from foxhunt.strategy.stages import Policy, expected_move
from foxhunt.workflows.baselines import score_of


def row_table(pool: Pool, moments: range, fold: int) -> pd.DataFrame:
    """One instrument's rows after another's."""
    rows = _rows(pool, moments)
    table = {"row": pool.moment[rows], "time": stamps(pool.time[pool.moment[rows]], pool.data.zone), "fold": fold}
    frame = pd.DataFrame(table | {"price": join(series.price for series in pool.given)[rows]})
    if isinstance(pool.data, Panel):
        frame.insert(2, "symbol", pd.array(pool.symbols, dtype="str")[pool.instrument[rows]])
    return frame


def forecast_table(
    market: Market, horizons: Sequence[int], forecast: Forecast, moments: range, fold: int, policy: Policy | None = None
) -> pd.DataFrame:
    """`row_table`, with any probabilities and the expected move in price units for each horizon."""
    rows, table = _rows(market.pool, moments), row_table(market.pool, moments, fold)
    volatility = market.observed.volatility[rows] / market.portfolio.shares[rows] if horizons else None
    if (score := score_of(market, forecast, rows, policy)) is not None:
        table["score"] = score
    for index, horizon in enumerate(horizons):
        for outcome, name in enumerate(() if forecast.probabilities is None else ("down", "flat", "up")):
            table[f"p_{name}_{horizon}"] = forecast.probabilities[rows, index, outcome]
        table[f"move_{horizon}"] = expected_move(forecast.move[rows, index], volatility, horizon)
    return table


def decision_table(
    portfolio: Portfolio, forecasts: pd.DataFrame, ledger: Ledger, outlook: pd.DataFrame
) -> pd.DataFrame:
    """`forecasts` and `outlook` have the ledger's rows, one instrument's after another's."""
    names = ("target", "exposure", "net", "carry", "rest", *(("units", "lot") if portfolio.rules.sizing else ()))
    orders = pd.DataFrame({name: join(getattr(leg, name) for leg in ledger.legs) for name in names})
    orders["carry"] += join(leg.borrow + leg.financing - leg.dividends for leg in ledger.legs)
    rows = _rows(portfolio.pool, ledger.rows)
    if portfolio.rules.sizing:
        orders[["units", "lot"]] *= portfolio.shares[rows, None]
        orders["fx"] = portfolio.bars.fx[rows]
    orders["weight"] = ledger.units * portfolio.unit_weight[rows]
    split = forecasts.columns.get_loc("price") + 1
    return in_time_order(pd.concat([forecasts.iloc[:, :split], orders, forecasts.iloc[:, split:], outlook], axis=1))


@in_turn()
def fill_table(backtest: AnyBacktest, ledger: Ledger) -> pd.DataFrame:
    """A future's prices are on the scale of its data, and money is in each instrument's own currency."""
    if not isinstance(backtest, PortfolioBacktest):
        return ledger.legs[0].fills
    portfolio, pool, each, contracts = backtest.portfolio, backtest.portfolio.pool, [], list[str]()
    for number, leg in zip(backtest.parts, ledger.legs, strict=True):
        fills, given = leg.list_fills(), pool.given[number]
        if given.unadjusted is not None:
            # The first of a roll's two fills is in the old contract, and so has the adjustment of the row before.
            rolls = fills["reason"] == REASONS.index("roll")
            quoted = fills["row"] - (rolls & (np.cumsum(rolls) % 2 == 1))
            fills["price"] += given.price[quoted] - given.unadjusted[quoted]
        each.append(fills | {"row": pool.starts[number] + fills["row"], "contract": fills["contract"] + len(contracts)})
        contracts += given.contracts
    order = np.argsort(
        pool.moment[rows := join(own["row"] for own in each)].astype(np.min_scalar_type(len(pool.time))), kind="stable"
    )
    columns = {name: join(own[name] for own in each)[order] for name in each[0]} | {"row": pool.moment[rows[order]]}
    table, instrument = fill_frame(columns, contracts, pool.data.zone), pool.instrument[rows[order]]
    table.insert(2, "symbol", pd.array(pool.symbols, dtype="str")[instrument])
    return table.assign(multiplier=np.array([own.multiplier for own in portfolio.instruments])[instrument])


def in_time_order(table: pd.DataFrame) -> pd.DataFrame:
    if "symbol" not in table:
        return table
    order = np.argsort(table.row.to_numpy(np.min_scalar_type(table.row.max())), kind="stable")
    columns = parallel_map(lambda name: table[name].array.take(order), table)
    return pd.DataFrame(dict(zip(table, columns, strict=True)), copy=False)


def by_instrument(table: pd.DataFrame, pool: Pool) -> pd.DataFrame:
    """From the order of time back to that of the pool's rows."""
    if "symbol" not in table:
        return table
    return table.iloc[np.argsort(pd.Index(pool.symbols).get_indexer(table.symbol), kind="stable")].reset_index(
        drop=True
    )


def _rows(pool: Pool, moments: range) -> Ints:
    return rows_of(pool.parts(moments))
