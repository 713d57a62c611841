"""The user's own positions, traded as they stand."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from foxhunt.config import Config
from foxhunt.core.devices import host
from foxhunt.core.errors import ConfigError, DataError
from foxhunt.core.text import counted
from foxhunt.data.load import load
from foxhunt.data.notes import Notes
from foxhunt.data.panel import Data, Panel
from foxhunt.data.pool import Pool, join
from foxhunt.data.series import Floats, Series
from foxhunt.data.views import instant, instruments, period, with_instruments, without_columns
from foxhunt.evidence.leaks import position_leaks
from foxhunt.market.portfolio import Portfolio
from foxhunt.market.resolve import resolve_portfolio
from foxhunt.market.sizing import FixedLots
from foxhunt.strategy.forecasts import PositionColumn, Recorded
from foxhunt.strategy.market import Market
from foxhunt.strategy.policies import Follow
from foxhunt.strategy.strategy import Recipe, Strategy
from foxhunt.training.splits import Fold, walk_forward
from foxhunt.workflows.baselines import require_carry
from foxhunt.workflows.fitting import Fitted
from foxhunt.workflows.job import Job, standard_features
from foxhunt.workflows.judging.execute import Judged, Submission, known_by
from foxhunt.workflows.judging.reading.lines import LineReader, Lines
from foxhunt.workflows.judging.settings import PositionSettings
from foxhunt.workflows.results import Run
from foxhunt.workflows.testing import FoldTest

_SIZE, _REST, _FOLD, _LINE = _COLUMNS = tuple(f"\0{name}" for name in ("size", "rest", "fold", "line"))
"""Positions travel among the data's own columns while it is cut, under names that no file has."""
_LIMITS_OF_SIZE = ("volume_share", "max_weight", "max_leverage", "max_net", "neutral")


def of_positions(
    data: Any, tables: dict[str, Any], config: Config, positions: Any, reading: PositionSettings
) -> Submission:
    """Text names a column of the data, unless it names a file or has the look of a path."""
    if isinstance(positions, Run):
        positions = positions.decisions
    notes, column, live = Notes(), None, None
    if isinstance(positions, str) and not (os.path.isfile(positions) or _looks_like_a_path(positions)):  # noqa: PTH113
        name = column = positions
        series = _with_column(data, tables, config, column)
        given, live = LineReader(series, config, reading, notes).of_column(column), _following(column, config, reading)
    elif isinstance(positions, str | os.PathLike) or hasattr(positions, "columns") or hasattr(positions, "to_frame"):
        name = Path(positions).name if isinstance(positions, str | os.PathLike) else "positions"
        series = load(data, config.data, **tables)
        given = LineReader(series, config, reading, notes).of_table(positions)
    else:
        raise ConfigError(
            f"--positions is of the type {type(positions).__name__}, which has no times. Give the name of a column of "
            "the data, a file, a table, or a Series indexed by time."
        )
    attached = period(attach(series, given, column), config.split.start, config.split.end)
    fit = partial(_candidate, config=config, name=name, in_units=given.in_units, live=live, said=notes.sentences())
    return Submission(attached, detach(attached), fit)


def attach(data: Data, lines: Lines, column: str | None) -> Data:
    """`data` with the line that stands at each row, in real shares, in place of the lines' own `column`."""
    pool = Pool(data)
    values = np.full((3, len(pool)), np.nan)
    values[:, pool.starts[lines.instrument] + lines.row] = lines.size, lines.rest, lines.fold
    standing = [*pd.DataFrame(values.T).groupby(pool.instrument).ffill().to_numpy().T, values[0].copy()]
    if lines.in_units:
        shares = pool.joined(lambda one: np.ones(len(one)) if one.shares is None else one.shares)
        standing[0], standing[-1] = standing[0] * shares, standing[-1] * shares

    def own(series: Series, start: int) -> Series:
        extra = {name: values for name, values in series.extra.items() if name != column}
        added = (values[start : start + len(series)] for values in standing)
        return replace(series, extra=extra | dict(zip(_COLUMNS, added, strict=True)))

    return with_instruments(data, list(map(own, instruments(data), pool.starts)))


def detach(data: Data) -> Data:
    return without_columns(data, _COLUMNS)


def _looks_like_a_path(text: str) -> bool:
    return Path(text).suffix[1:].isalpha() or os.sep in text or "*" in text


def _with_column(data: Any, tables: dict[str, Any], config: Config, column: str) -> Data:
    features = tuple(dict.fromkeys((*config.data.features, column)))
    try:
        return load(data, config.data.model_copy(update={"features": features}), **tables)
    except DataError as error:
        raise DataError(str(error).replace(f"--features names {column!r}", f"--positions names {column!r}")) from None


def _following(column: str, config: Config, reading: PositionSettings) -> Follow | None:
    """The policy that reads the column row by row. Trades have none, since a position takes all of them to tell."""
    size = reading.positions_size or (column.lower() if column.lower() in ("units", "weight") else "exposure")
    shares = {"weight": 1.0, "percent": 0.01, "value": 1 / config.market.capital}
    if reading.positions_are == "trades":
        return None
    return Follow("weight" if size in shares else size, shares.get(size, 1.0), waits=False)  # type: ignore[arg-type]


def _candidate(
    attached: Data, config: Config, name: str, in_units: bool, live: Follow | None, said: Sequence[str]
) -> Judged:
    """Traded from the first line, or from `split.test_from` if that is later, to the data's end.

    Positions that a policy can read `live` from the column `name` are saved as a strategy.
    """
    pool = Pool(detach(attached))
    size, rest, fold, line = (join(series.extra[key] for series in instruments(attached)) for key in _COLUMNS)
    shares = pool.joined(lambda one: np.ones(len(one)) if one.shares is None or not in_units else one.shares)
    periods, size, line = _periods(pool, config, fold), size / shares, line / shares
    standing = np.where(pool.moment >= periods[0].start, size, np.nan)
    size, rest = np.nan_to_num(standing), (rest == 1) & (pool.moment >= periods[0].start)
    portfolio, assumed = _portfolio(pool, config, periods, size, rest, in_units)
    require_carry(config.evidence, pool)
    features, folds = standard_features(portfolio, range(1)), [Fold(range(0), range(0), part) for part in periods]
    job = Job(config, Market(portfolio, features.volatility_only(), host()), folds, folds, [*said, *assumed])

    sizing, notes, lots = portfolio.rules.sizing, [], None
    if sizing and in_units:
        lots = dict(zip(pool.symbols, np.maximum.reduceat(np.abs(size), pool.starts[:-1]).tolist(), strict=True))
        notes.append("The units were traded as given. Only the baselines are sized for the volatility target.")
    elif sizing:
        notes.append(
            f"Exposures were sized for a yearly volatility of {sizing.target_volatility:.0%}, and positions left alone "
            f"within market.buffer ({sizing.buffer:g}) of their ideal. Give units to trade exact amounts."
        )

    def strategy(job: Job, number: int, forecaster: Any, policy: Follow, lots: dict[str, float] | None) -> Strategy:
        made = job.strategy(number, forecaster, policy, Recipe("positions", name))
        return made if lots is None else replace(made, sizer=FixedLots(1.0, lots))

    size_is: Literal["units", "exposure"] = "units" if in_units else "exposure"
    given, follow = Recorded((), np.column_stack([size * shares, rest])), Follow(size_is, waits=False)
    fitted = [Fitted.on(job.market, strategy(job, number, given, follow, lots)) for number in range(len(folds))]
    latest = fitted[-1].strategy
    if live is not None:
        held = lots and {symbol: lot for symbol, lot in lots.items() if lot}
        latest = strategy(job.with_features(features.volatility_only(name)), 0, PositionColumn(name), live, held)
    leaks = position_leaks(pool, name, standing, np.where(np.isnan(standing), np.nan, line))
    wished = [size[part.start : part.stop] for moments in periods for part in pool.parts(moments) if part]
    identity = known_by(size, rest, size=size_is)
    altered = partial(_altered, config, wished, in_units)
    return Judged(job, fitted, latest, "positions", identity, notes=notes, leaks=leaks, warnings=altered)


def _periods(pool: Pool, config: Config, fold: Floats) -> list[range]:
    date, given = config.split.test_from, np.isfinite(fold)
    first = 0 if date is None else int(pool.time.searchsorted(instant(pool.data, date, "--test-from")))
    starts = np.unique(np.maximum(pd.Series(pool.moment[given]).groupby(fold[given]).min(), first))
    if not len(starts) or starts[0] >= len(pool.time) - 1:
        raise DataError(
            f"No row is left to trade between the first position and the data's end, at {pool.data.stamps()[-1]}. "
            "Give earlier positions, and check --end, --test-from and the study's holdout."
        )
    return [range(*bounds) for bounds in pairwise([*map(int, starts), len(pool.time)])]


def _portfolio(
    pool: Pool, config: Config, periods: list[range], size: Floats, rest: np.ndarray, in_units: bool
) -> tuple[Portfolio, list[str]]:
    """The rules of a run, except that no default thins or clips the positions."""
    market, many = config.market, isinstance(pool.data, Panel)
    if rest.any() and (many or market.resting is False):
        why = "a portfolio's orders always cross" if many else "market.resting is false"
        raise ConfigError(f"Some positions have the execution rest, but {why}. Leave out the column execution.")
    changes: dict[str, object] = {"resting": True} if rest.any() else {}
    if in_units and not many and market.max_units is None and size.any():
        changes["max_units"] = max(float(np.abs(size).max()), market.quantity_step or 0)
    try:
        longest = max(*config.forecaster.horizons, config.trader.auxiliary_horizon)
        settled = walk_forward(len(pool.time), config.split, longest, periods[0].start)[0].train.stop
    except DataError:  # Only the calendar is read from these rows: the hours, and the pace of the rows.
        settled = len(pool.time)
    portfolio, notes = resolve_portfolio(market.model_copy(update=changes), config.risk, pool, settled)

    rules, grid = portfolio.rules, portfolio.rules.grid
    moved = (np.diff(size, prepend=0) != 0) | (np.diff(rest * 1, prepend=0) != 0)
    skipped = (np.flatnonzero(moved[part.start : part.stop]) % grid.decide_every for part in periods)
    if market.decide_every is None and not many and any(map(np.any, skipped)):
        grid = grid._replace(decide_every=1)
    lot = 1.0 if many or not in_units else portfolio.lot(max(periods[0].start, 1))
    limit = config.risk.max_exposure
    reach = limit if limit < 1 else max(1.0 if many and in_units else float(np.abs(size).max()) / lot, 1.0)
    underweights = rules.sizing and rules.sizing.benchmark and not in_units
    levels = (0.0, reach) if market.long_only and not underweights else (-reach, 0.0, reach)
    return Portfolio(pool, rules._replace(grid=grid._replace(levels=levels)), portfolio.instruments), notes


def _altered(config: Config, wished: list[Floats], in_units: bool, tested: list[FoldTest]) -> Iterator[tuple[str, str]]:
    """A warning if the account did not hold what was asked, with the causes that can apply."""
    results = [part.result for part in tested]
    market, risk, rules = config.market, config.risk, results[0].backtest.rules
    legs = [leg for result in results for leg in result.ledger.legs]
    held = "units" if in_units else "target" if rules.sizing else "exposure"
    # The last row closes everything, and the order of the row before may have nowhere to fill.
    differs = join(
        (abs(getattr(leg, held) - own) > 1e-6 * abs(own))[:-2] for leg, own in zip(legs, wished, strict=True)
    )
    steps = any(leg.rules.instrument.quantity_step for leg in results[-1].backtest.legs)
    limits = [f"risk.{name}" for name in risk.model_dump(exclude_defaults=True)]
    sizes = [name for name in limits if name.removeprefix("risk.") in _LIMITS_OF_SIZE]
    causes = {
        **dict.fromkeys(set(limits) - {"risk.close_time"}, True),
        "market.long_only": market.long_only,
        "market.decide_every": rules.grid.decide_every > 1 and market.decide_every,
        "rounding to the quantity step": steps,
        "resting orders that did not fill": any(leg.orders_rested > leg.rested_filled for leg in legs),
        "the margin": any(leg.rules.instrument.margin for leg in results[-1].backtest.legs),
        "instruments that were no members": results[-1].backtest.legs[0].data.member is not None,
        "orders that waited for a real price": any(leg.orders_held_up for leg in legs),
        "the book's depth and the latency": results[0].backtest.data.kind == "book",
        "rows before an instrument's volatility or exchange rate is known": rules.sizing,
    }
    if differs.any():
        text = f"On {counted(differs.sum(), 'row')} of {len(differs):,}, the account did not hold the position given."
        yield "altered", f"{text} What can cause that here: {', '.join(sorted(filter(causes.get, causes)))}."
    if held == "target" and sizes:
        yield "altered", f"The units that the exposures ask for are cut wherever they break {' or '.join(sizes)}."
