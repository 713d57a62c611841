"""The orders that a strategy would send at the last bar, and the checks that they must pass."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from foxhunt.core.devices import host
from foxhunt.core.errors import DataError
from foxhunt.data.cleaning.symbols import outright
from foxhunt.data.notes import listed
from foxhunt.data.panel import BENCHMARK, Data
from foxhunt.data.pool import Pool
from foxhunt.data.series import DAY, Floats, Series
from foxhunt.data.settings import DataSettings
from foxhunt.data.views import instruments, interval
from foxhunt.live.guard import Guard
from foxhunt.market.trace import what_moved
from foxhunt.market.venue import Venue
from foxhunt.report.folder import read_table
from foxhunt.store.launch import GuardMode, with_lot
from foxhunt.strategy.market import Market
from foxhunt.strategy.strategy import Strategy, fit_to
from foxhunt.strategy.trading import Trading
from foxhunt.workflows.baselines import score_of
from foxhunt.workflows.orders.account import read_held, stop_in_force, units_by_instrument
from foxhunt.workflows.predict import screened

_MOST_BROKEN = 0.1
_REMEMBERED = 2500
"""Decisions on paper. The sizer has forgotten all but a millionth of any before them."""


def order_book(
    strategy: Strategy,
    given: Data,
    settings: DataSettings,
    guard: GuardMode,
    held: Any,
    fills: Any,
    equity: Any,
    largest: Callable[[pd.DataFrame], None],
) -> tuple[pd.DataFrame, list[str]]:
    """A line for each instrument that is held or has a latest bar, in real units at real prices, and any warnings.

    `largest` is shown the orders' sizes, and may refuse them.
    """
    lines, (given, warnings) = read_held(held, settings), fit_to(strategy, given)
    data, suspended = _sound(strategy, given, guard)
    strategy = _sized_for(strategy, data)
    if strategy.rules.sizing and not strategy.rules.sizing.optimised:  # Nothing then reads the risk model.
        blocks = tuple(name for name in strategy.features.blocks if name != "risk")
        strategy = replace(strategy, features=replace(strategy.features, blocks=blocks))
    watched, market = strategy.market(data, host()).portfolio, _without_stops(strategy).market(data, host())
    pool, venues = market.pool, market.portfolio.venues
    real = units_by_instrument(lines, pool.symbols, strategy.universe is None)
    shares = np.array([venue.shares[-1] for venue in venues])
    trace = _decide(strategy, market, real / shares, suspended)
    exposure, order, lot = (trace.pop(name).to_numpy() for name in ("exposure", "order", "lot"))
    has_bar, order = ~np.isnan(order), np.nan_to_num(order) * shares
    if stop := stop_in_force(watched, fills, equity, settings):
        exposure, order = 0 * exposure, -real * has_bar

    contracts, ends = [_contract(venue.series) for venue in venues], pool.starts[1:] - 1
    weight = market.portfolio.unit_weight[ends] / shares
    table = pd.DataFrame(
        {
            "time": data.stamps()[-1],
            "symbol": pool.symbols,
            "contract": contracts,
            "held": real,
            "wanted": np.round(real + order, 9) + 0.0,
            "order": np.round(order, 9) + 0.0,
            "price": [venue.series.price[-1] for venue in venues] / shares,
            "weight": (real + order) * weight,
            **trace,
            "exposure": exposure,
        }
    )
    if sizing := strategy.rules.sizing:
        table["ideal"], steps = exposure * lot * shares + 0.0, [own.quantity_step or 0 for own in watched.instruments]
        table["moved_by"] = what_moved(sizing, strategy.sizer, table.assign(step=steps))
    others = {name for name, _ in lines if outright(name)} - set(contracts)
    unready = market.observed.volatility[ends] == 0
    each = zip(venues, table.itertuples(), unready & (not strategy.position_columns), strict=True)
    table["note"] = [stop or _note(strategy, *own, others) for own in each]
    table.loc[suspended[ends] & has_bar, "note"] = "no position, since an input is broken"
    sizes = {"weight": abs(order * weight), "units": abs(order), "exposure": abs(order) / strategy.sizer.lot}
    largest(pd.DataFrame(sizes, pool.symbols))
    traded = np.array([spec.asset_class != BENCHMARK for spec in pool.specs])
    return table[(has_bar & traded) | (real != 0)].reset_index(drop=True), warnings


def require_usual_sizes(folder: Path, stored: Strategy, launched: Strategy, times: float, orders: pd.DataFrame) -> None:
    """Refuse an order of over so many `times` the largest position in the backtest, at the size that is now asked for.

    `orders` has their sizes by symbol, in each of the measures that a run's decisions may have.
    """
    if not (folder / "decisions.parquet").exists():
        return
    past = read_table(folder / "decisions.parquet", ["symbol", *orders])
    measure = next(name for name in orders if name in past)
    most = past[measure].abs().groupby(past.get("symbol", np.full(len(past), orders.index[0]))).max()
    then, now = (
        one.rules.sizing.target_volatility * one.rules.limits.capital if one.rules.sizing else one.sizer.lot
        for one in (stored, launched)
    )
    scale = {"weight": now / then * stored.rules.limits.capital / launched.rules.limits.capital, "units": now / then}
    usual = np.fmax(most.reindex(orders.index), most[most > 0].median()) * scale.get(measure, 1)
    if most.any() and len(large := orders.units[orders[measure] > times * usual]):
        raise DataError(
            f"The order for {listed(name or 'the instrument' for name in large.index)}, of {large.iloc[0]:,.6g} units, "
            f"is over {times:g} times the largest position in the backtest. Check --held, --capital and the prices. If "
            "it is right, raise --largest."
        )


def _sound(strategy: Strategy, given: Data, guard: GuardMode) -> tuple[Data, np.ndarray]:
    """What the guard lets through, and where it wants no position. Among many, a few may lack an input."""
    data, _, suspended, notes = screened(Guard.of(strategy, guard), given, len(given.time) - 1)
    ends = {one.source.symbol: one.time[-1] for one in instruments(data)}
    recent = given.time[-1] - (interval(given) or 1)
    latest = [one for one in instruments(given) if one.time[-1] > recent]
    if refused := [one.source.symbol or "the data" for one in latest if ends.get(one.source.symbol) != one.time[-1]]:
        raise DataError(
            f"The last bar of {listed(refused)} has an absurd stamp or price. Correct it, or pass --guard 'off' if "
            "it is true."
        )
    pool = Pool(data)
    last = pool.starts[1:] - 1
    broken = suspended[last[(pool.time[pool.moment[last]] >= recent - 3 * DAY) & pool.member[last]]]
    if broken.sum() > _MOST_BROKEN * len(broken):
        raise DataError(f"{notes[-1].split('. For that')[0].rstrip('.')}. Mend the data, or pass --guard 'warn'.")
    return data, suspended


def _sized_for(strategy: Strategy, data: Data) -> Strategy:
    """A lot of shares keeps its value if the prices that it came from have since been scaled, as for a split."""
    origin, rules, series = strategy.origin, strategy.rules, Pool(data).series[0]
    row = int(series.time.searchsorted(origin.last_time))
    if not origin.last_price or not rules.instrument.share or rules.limits.max_units or strategy.sets_units:
        return strategy
    if origin.last_time not in series.time[row : row + 1] or series.price[row] <= 0:
        return strategy
    return with_lot(strategy, strategy.sizer.lot * origin.last_price / series.price[row])


def _without_stops(strategy: Strategy) -> Strategy:
    """They go by the real account's history."""
    limits = strategy.rules.limits._replace(daily_loss=None, max_drawdown=None)
    return replace(strategy, rules=strategy.rules._replace(limits=limits))


def _decide(strategy: Strategy, market: Market, held: Floats, suspended: np.ndarray) -> pd.DataFrame:
    rules, origin, data, time = strategy.rules, strategy.origin, market.pool.data, market.pool.time
    tested = int(time.searchsorted(origin.on_paper_from or origin.last_time))
    since = max(tested, len(time) - _REMEMBERED * rules.grid.decide_every)
    if rules.sizing:
        first = int(time.searchsorted(time[-1] - (interval(data) or 1) * 0.9, "right"))
        origin = replace(origin, on_paper_from=int(time[min(since, first)]))
    else:
        first = len(time) - 1 - max(len(time) - 1 - since, 0) // rules.grid.decide_every * rules.grid.decide_every
    forecast = strategy.forecaster.history(market, len(time))
    trace = Trading(replace(strategy, origin=origin), market, forecast, range(first, len(time)), suspended).orders(held)
    if (score := score_of(market, forecast, market.pool.starts[1:] - 1, strategy.policy)) is not None:
        trace.insert(0, "score", score)
    return trace


def _contract(series: Series) -> str:
    name = series.contracts[0 if series.contract is None else series.contract[-1]]
    return name if outright(name) else ""


def _note(strategy: Strategy, venue: Venue, line: Any, unready: bool, other_contracts: set[str]) -> str:
    """Why an order is withheld or needs care."""
    series = venue.series
    if np.isnan(line.exposure):
        return f"withheld: its last bar is of {series.stamps()[-1]}"
    old = [name for name in other_contracts if (of := outright(name)) and of["root"] in line.contract]
    if line.contract and old:
        return f"roll what is held of {old[0]} into {line.contract}"
    if series.member is not None and not series.member[-1]:
        return "not a member, so it is not bought"
    if not venue.fx[-1]:
        return "withheld: there is no exchange rate"
    if unready:
        return "withheld: too little history"
    if venue.locked[-1] * line.order > 0 or (venue.stale[-1] and line.order and series.bars):
        return "the last bar was locked or stale, so this may not fill"
    if line.exposure and not line.wanted and venue.rules.instrument.quantity_step:
        return "withheld: it rounds to no units"
    return "the strategy stands aside" * strategy.stands_aside
