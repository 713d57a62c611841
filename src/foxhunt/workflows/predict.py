"""A saved strategy on any data."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from foxhunt.config import Config, checked, flatten, merge
from foxhunt.core.devices import Device
from foxhunt.core.errors import DataError
from foxhunt.core.text import counted
from foxhunt.data.describe import fingerprint, span_text
from foxhunt.data.panel import Data, Panel
from foxhunt.data.pool import join
from foxhunt.data.series import Ints
from foxhunt.data.views import interval
from foxhunt.evidence.diagnosis import not_out_of_sample
from foxhunt.evidence.study.holdout import Look
from foxhunt.evidence.study.trial import Trial
from foxhunt.evidence.warnings import with_warnings
from foxhunt.live.guard import Fault, Guard
from foxhunt.live.guard.history import refusals, screen, screen_panel
from foxhunt.stats.drift import drifted
from foxhunt.store import launch
from foxhunt.store.launch import GuardMode
from foxhunt.strategy.forecasts import Networks
from foxhunt.strategy.market import Market
from foxhunt.strategy.policies import Trader
from foxhunt.strategy.strategy import Strategy, fit_to
from foxhunt.training.splits import Fold
from foxhunt.workflows.fitting import Fitted
from foxhunt.workflows.lifecycle import Request, conclude, execute
from foxhunt.workflows.testing import FoldTest, Tester

_LEAST_SPREAD = 0.25
"""Features are of order 1, and a slow one may barely have moved in training."""
_ENOUGH_ROWS = 1000


class Prediction:
    """`strategy` trading `series` from the row `start` on, starting flat. Earlier rows only warm it up.

    It sees the rows through the same `guard` as an agent. `options` are those that the model was launched with.
    """

    def __init__(
        self,
        strategy: Strategy,
        series: Data,
        start: int,
        device: Device,
        config: Config,
        guard: GuardMode = "flat",
        options: Mapping[str, Any] | None = None,
    ) -> None:
        changes = launch.tables(options or {})
        if isinstance(networks := strategy.forecaster, Networks):  # The kernel that trained them may not run here.
            settings = networks.settings.model_copy(update={"kernel": "auto"})
            strategy = replace(strategy, forecaster=replace(networks, settings=settings))
        self.config = checked(Config, merge(config.model_dump(), changes)) if any(changes.values()) else config
        self.changes = ", ".join(f"{name} = {value}" for name, value in flatten(changes))
        given, self.warnings = fit_to(strategy, series)
        series, places, suspended, notes = screened(Guard.of(strategy, guard), given, start)
        self.rows = range(int(places.searchsorted(start)), len(places))
        if not self.rows:
            raise DataError(f"No row is left to trade. {notes[0]}")
        self.market = strategy.market(series, device)
        self.warnings += notes + _unlike(strategy, self.market, self.rows.start)
        fold, fitted = Fold(range(0), range(0), self.rows), Fitted.on(self.market, strategy)
        self.tested = Tester(config, self.market, strategy).test(fitted, fold, suspended)
        for table in (self.tested.decisions, self.tested.fills):
            table["row"] = places[table["row"].to_numpy(int)]
        self.decisions = _with_what_is_held(self.tested, self.market)

    def write_report(self, folder: Path, look: Look, overwrite: bool) -> None:
        """A run folder with the evidence and the report, but no model."""
        strategy, data = self.tested.strategy, self.market.pool.data
        results = conclude("predict", self.config, self.market, [self.tested], strategy, [Trial()] * look.rivals)
        summary = with_warnings(results.summary, [("unlike_training", text) for text in self.warnings], first=True)
        launched = self.changes and f"Set at launch: {self.changes}."
        summary["assumptions"] = [note for note in (look.note, launched) if note]
        if overlap := _overlap(strategy, data, self.rows.start):
            summary["reasons"] = [overlap, *summary["reasons"]]
            summary["verdict"] = "inconclusive" if summary["verdict"] == "edge" else summary["verdict"]
            summary = not_out_of_sample(summary)
        identity = {"command": "predict", "data": fingerprint(data)}
        results = replace(results, summary=summary, saved=None)
        execute(Request(folder, overwrite=overwrite), self.config, identity, lambda: results)


def _with_what_is_held(tested: FoldTest, market: Market) -> pd.DataFrame:
    """A test pays to end flat, but the account that it stands for still holds its positions at the last row."""
    decisions, pool = tested.decisions.copy(), market.pool
    backtest, ledger = tested.result.backtest, tested.result.ledger
    last_lines = decisions.drop_duplicates("symbol", keep="last") if "symbol" in decisions else decisions[-1:]
    line_of = dict(zip(last_lines.get("symbol", pool.symbols), last_lines.index, strict=True))
    stale = backtest.rules.sizing.stale if backtest.rules.sizing else 0
    for own, leg in zip(backtest.legs, ledger.legs, strict=True):
        if pool.time[-1] - own.data.time[-1] <= stale and (units := leg.held[-1]):
            lot, shares = np.ravel(leg.lot)[-1], own.venue.shares[-1]
            weight = own.rules.share(units * own.data.price[-1] * own.worth[-1]) * own.venue.fx[-1]
            held = {"exposure": units / (lot or np.inf), "units": units * shares, "weight": weight}
            for name in held.keys() & set(decisions):
                decisions.loc[line_of[own.data.source.symbol], name] = held[name]
    return decisions


def screened(guard: Guard, given: Data, start: int) -> tuple[Data, Ints, np.ndarray, list[str]]:
    """What the guard lets through, its moments' places in `given`, which of its rows are suspended, and what to say."""
    if isinstance(given, Panel):
        panel, each, _ = screen_panel(guard, given)
        data, places, notes = cast(Data, panel), given.time.searchsorted(panel.time), refusals(given.series, each)
    else:
        each = [screen(guard, given)]
        data, places, notes = each[0].series, np.flatnonzero(each[0].kept), refusals((given,), each)
    suspended, faults = join(one.suspended for one in each), join(one.faults for one in each)
    traded = join(one.series.time for one in each) >= given.time[start]
    broken = [
        f"{name} was {fault.name.lower()} in {counted(count, 'row')}"
        for name, column in zip(guard.inputs, faults[traded].T, strict=True)
        for fault in (Fault.DEAD, Fault.SHIFTED)
        if (count := int((column == fault).sum()))
    ]
    if broken:
        flat = int(suspended[traded].sum())
        acted = f" For that, the guard wanted no position in {counted(flat, 'row')}." * bool(flat)
        notes.append(f"Broken inputs: {', '.join(broken)}.{acted}")
    return data, places, suspended, notes


def _overlap(strategy: Strategy, series: Data, start: int) -> str | None:
    time = series.time[start:]
    count = int(((time >= strategy.origin.first_time) & (time <= strategy.origin.last_time)).sum())
    if not count or not strategy.features.names:  # Without features it has learned nothing.
        return None
    return (
        f"{count:,} of these rows overlap the period that the model was trained and validated on, up to "
        f"{pd.Timestamp(strategy.origin.last_time)}. Results there are not out of sample: use --start."
    )


def _unlike(strategy: Strategy, market: Market, start: int) -> list[str]:
    pool, data, warm_up = market.pool, market.pool.data, strategy.features.warm_up
    warnings = [overlap] if (overlap := _overlap(strategy, data, start)) else []
    if len(pool.time) <= warm_up and not strategy.position_columns:
        warnings.append(f"The model stays flat for its first {warm_up} rows, and the data has only {len(pool.time)}.")
    trained, now = strategy.origin.interval, interval(data)
    # The pace of a book varies from hour to hour; that of bars is a setting of the export.
    if trained and now and not 1 / (slack := 1.2 if data.kind == "bars" else 10) < now / trained < slack:
        warnings.append(f"The interval between rows is {span_text(now)}, but was {span_text(trained)} in training.")

    # One moment's rows share what the universe does, so it takes enough moments to tell a drift.
    if not isinstance(strategy.policy, Trader) or len(pool.time) - start < _ENOUGH_ROWS:
        return warnings
    x = market.observed.x[(pool.moment >= max(start, warm_up)) & (market.observed.volatility > 0)]
    if len(x) >= _ENOUGH_ROWS:
        scales = strategy.policy.committee.scales
        mean, spread = scales.mean[: x.shape[1]], scales.spread[: x.shape[1]]
        usual = np.maximum(spread, _LEAST_SPREAD)
        sample = x[:: max(1, len(x) // 100_000)]
        shifted = drifted(sample, (mean, mean), (np.where(spread > 0.1, 1e-9, 0), usual), usual)
        inputs = zip(strategy.features.described, shifted, strict=True)
        if names := [one.name for one, odd in inputs if odd and not one.daily]:
            warnings.append(f"Feature drift: {', '.join(names)} lay far from the values seen in training.")
    return warnings
