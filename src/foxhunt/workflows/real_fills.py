"""A broker's fills beside the modelled ones: what trading really cost."""

import os
from typing import Any

import numpy as np
import pandas as pd

from foxhunt.core.errors import DataError
from foxhunt.data.notes import listed
from foxhunt.data.panel import Data, Panel
from foxhunt.data.pool import Pool
from foxhunt.data.series import Floats, Series
from foxhunt.market.fills import taker_fee
from foxhunt.market.portfolio import Portfolio
from foxhunt.report.folder import of_symbol


def read_fills(given: Any, data: Data) -> pd.DataFrame:
    """`time` in nanoseconds, a portfolio's `symbol`, `units`, `price` and `fee`, which is NaN where it is not given."""
    many = isinstance(data, Panel)
    try:
        if isinstance(given, pd.DataFrame):
            table = given
        elif os.fspath(given).lower().endswith(".parquet"):
            table = pd.read_parquet(given)
        else:
            table = pd.read_csv(given, dtype={"symbol": str})
        needed = ["time", "units", "price", *["symbol"] * many]
        if missing := [name for name in needed if name not in table]:
            raise DataError(f"The fills lack {listed(missing)}. They need {listed(needed)}, with sales below zero.")
        fills = table.reindex(columns=["units", "price", "fee"]).astype(float).reset_index(drop=True)
        fills["time"] = instants(table.time, data.zone)
    except DataError:
        raise
    except (OSError, ValueError, TypeError) as error:
        raise DataError(
            f"The fills cannot be read: {error}. Give a CSV or Parquet file, with ISO 8601 times."
        ) from None
    if (bad := np.flatnonzero(~np.isfinite(fills[["units", "price"]]).all(axis=1) | table.time.isna().to_numpy())).size:
        raise DataError(f"Fill {bad[0] + 1} lacks its time, units or price. Complete it, or take it out.")
    return fills.assign(symbol=table.symbol.astype(str).to_numpy()) if many else fills


def extra_costs(real: pd.DataFrame, modelled: pd.DataFrame, portfolio: Portfolio) -> pd.DataFrame:
    """Each real fill that has a modelled one on its side within a decision of it, with its `moment`.

    `extra` is what it cost beyond that one, and `value` is what it traded, both as shares of capital.
    """
    pool, rules, parts = portfolio.pool, portfolio.rules, []
    modelled = modelled[modelled.reason.isin(["cross", "rest"])]
    for number, (series, instrument) in enumerate(zip(pool.series, portfolio.instruments, strict=True)):
        moments = pool.moment[pool.starts[number] : pool.starts[number + 1]]
        own, theirs = (of_symbol(table, series.source.symbol) for table in (real, modelled))
        own = own.assign(row=_row_at(series, own.time.to_numpy()), side=np.sign(own.units)).sort_values("row")
        both = pd.merge_asof(
            own[own.row < len(series)],
            _orders(theirs.assign(row=moments.searchsorted(theirs.row))),
            on="row",
            by="side",
            direction="nearest",
            tolerance=rules.grid.decide_every,
        ).dropna(subset="paid")
        size, fx = both.units.abs(), 1.0 if series.fx is None else series.fx[both.row]
        price, paid = (real_prices(pool, number, both.row, both[name]) for name in ("price", "paid"))
        fee, point = (both.fee - size * both.charged).fillna(0), instrument.multiplier * instrument.worth(price)
        money = pd.DataFrame({"extra": both.units * (price - paid) * point + fee, "value": size * abs(price) * point})
        parts.append(money.mul(fx / rules.limits.capital, axis=0).assign(moment=moments[both.row]))
    return pd.concat(parts, ignore_index=True)


def real_prices(pool: Pool, number: int, rows: Any, prices: pd.Series) -> pd.Series:
    """Prices of a back-adjusted future, on whichever of its two scales each is, as those of the real contract."""
    real, adjusted = pool.series[number].price[rows], pool.given[number].price[rows]
    if pool.given[number].unadjusted is None:
        return prices
    return prices.where(abs(prices - real) <= abs(prices - adjusted), prices + real - adjusted)


def profit_of(fills: pd.DataFrame, portfolio: Portfolio) -> Floats:
    """At each moment, what real fills have made so far, as a share of capital. A missing fee is the modelled one."""
    pool, made = portfolio.pool, np.zeros(len(portfolio.pool.time))
    for number, venue in enumerate(portfolio.venues):
        series, instrument = venue.series, venue.rules.instrument
        own = of_symbol(fills, series.source.symbol)
        row = _row_at(series, own.time.to_numpy()).clip(0, len(series) - 1)
        units, price = own.units / venue.shares[row], real_prices(pool, number, row, own.price) * venue.shares[row]
        net, gross = (np.bincount(row, values, len(series)) for values in (units, abs(units)))
        modelled = abs(units) * taker_fee(instrument, price) * instrument.multiplier * instrument.worth(price)
        fee = own.fee.fillna(modelled)
        # The two fills of a roll cancel, and its gap is no profit.
        rolls = series.rolls() | (series.roll_gap is not None and series.roll_gap != 0)
        traded = ~rolls[row] | (abs(net) == gross)[row]
        earned = np.append(0.0, np.cumsum(net)[:-1] * np.diff(venue.level))
        earned += np.bincount(row, traded * units * (series.price[row] - price), len(series))
        money = earned * instrument.multiplier * instrument.worth(series.price) - np.bincount(row, fee, len(series))
        made[pool.moment[pool.starts[number] : pool.starts[number + 1]]] += money * venue.fx
    return np.cumsum(made) / portfolio.rules.limits.capital


def _orders(fills: pd.DataFrame) -> pd.DataFrame:
    """The mean price and the fee of a unit, over all the levels that an order took."""
    fills = fills.assign(side=np.sign(fills.units), size=fills.units.abs(), value=fills.units.abs() * fills.price)
    sums = fills.groupby(["row", "side"])[["size", "value", "fee"]].sum()
    return pd.DataFrame({"paid": sums.value / sums["size"], "charged": sums.fee / sums["size"]}).reset_index()


def _row_at(series: Series, time: np.ndarray) -> np.ndarray:
    """The bar that each time lies in, or the book that stood then. Past the data's end, its length."""
    if series.kind == "bars" and series.source.stamp == "end":
        return series.time.searchsorted(time)
    end = series.time[-1] + np.diff(series.time[-2:]).sum()
    return np.where(time > end, len(series), series.time.searchsorted(time, "right") - 1)


def instants(times: pd.Series, zone: str | None) -> np.ndarray:
    """Times without a zone are on the market's clock."""
    if times.empty:
        return np.zeros(0, np.int64)
    zoned = pd.Timestamp(times.iloc[0]).tz is not None
    if zoned and zone is None:
        raise DataError("The fills' times have a zone, but the data has none. Write them on the data's own clock.")
    index = pd.DatetimeIndex(pd.to_datetime(times, format="ISO8601", utc=zoned))
    return (index if zoned or zone is None else index.tz_localize(zone)).as_unit("ns").asi8
