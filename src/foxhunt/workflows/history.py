"""A finished run as the start of later work: its model, its settings, and whether data still begins with its rows."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from foxhunt.config import configure, data_settings
from foxhunt.core.errors import DataError, StoreError
from foxhunt.core.text import counted
from foxhunt.data import load as reading
from foxhunt.data.describe import describe, fingerprint
from foxhunt.data.notes import listed
from foxhunt.data.panel import Data
from foxhunt.data.revisions import compare_prices, readjusted
from foxhunt.data.series import Series
from foxhunt.data.views import head, instruments, period, with_instruments, without_columns
from foxhunt.report.folder import of_symbol
from foxhunt.store.models import open_model
from foxhunt.strategy.strategy import fit_to
from foxhunt.training.splits import Fold, refit_fold
from foxhunt.workflows.lifecycle import settled_hash
from foxhunt.workflows.results import Run

_ADVICE = "Add the new rows to the very files that the run read, or make a new run on this data."
_MOST_REVISIONS = 3
_ROUNDING = 0.01


class FinishedRun:
    """What `run`, `judge` or `update` left in `folder`. Nothing there is changed."""

    def __init__(self, folder: Path, device: str | None = None) -> None:
        self.run = Run(folder)
        self.summary = self.run.summary
        if self.summary["command"] not in ("run", "update", "judge"):
            raise StoreError(
                f"{folder} was written by `{self.summary['command']}`, and holds no model. Give the folder of a run."
            )
        self.strategy = open_model(folder).strategy
        self.config = configure(folder / "config.toml", device=device, factors=self.strategy.origin.reading.factors)
        self.folds = [
            Fold(range(*fold["train"]), range(*fold["validation"]), range(*fold["test"]))
            for fold in self.summary["folds"]
        ]
        self.last_time = _nanoseconds(self.summary["data"]["last_time"])
        self.revisions: list[str] = []
        """What `read` found to have changed in the test period, beyond any adjustment."""
        self._readjusted = False

    def read(self, data: Any, end: str | None, options: Mapping[str, Any]) -> Data:
        """`data` up to `end`, read as the run's was but for `options`. A known instrument keeps its terms."""
        tables, options = reading.split_tables(data, options)
        settings = data_settings({"data": self.config.data.model_dump(exclude=set(tables))}, options)
        own = (name for name in self.strategy.origin.reading.features if name in self.strategy.position_columns)
        settings = settings.model_copy(update={"features": tuple(dict.fromkeys((*settings.features, *own)))})
        series = reading.load(
            data, settings, known=self.strategy.known_terms, trained=self.strategy.origin.joins, **tables
        )
        series, notes = fit_to(self.strategy, period(series, None, end))
        if (series.zone is None) != (self.strategy.origin.zone is None):
            raise DataError(
                f"The run's stamps had {'a' if series.zone is None else 'no'} time zone, unlike these, so their times "
                "cannot be compared. Give the data as the run read it."
            )
        return _with_notes(self._on_its_scale(series), notes)

    def _on_its_scale(self, data: Data) -> Data:
        """With any later adjustment of the run's prices undone. A revision of their moves is left, and named."""
        decisions, each, notes = self.run.decisions, [], []
        lines = dict(iter(decisions.groupby("symbol"))) if "symbol" in decisions else None
        for series in instruments(data):
            own = decisions if lines is None else lines.get(series.source.symbol, decisions[:0])
            time = pd.DatetimeIndex(own.time).as_unit("ns").asi8
            # The last bar may have been unfinished.
            _, then, now = np.intersect1d(time[:-1], series.time, return_indices=True)
            if series.bars is not None and len(now) > 1:
                change = compare_prices(own.price.to_numpy()[then], series.price[now], series.unadjusted is None)
                if change.revised is not None:
                    whose = f" of {series.source.symbol}" * bool(series.source.symbol)
                    when = own.time.iloc[then[change.revised]]
                    notes.append(f"The move{whose} at {when} has been revised since the run.")
                self._readjusted |= change[:2] != (1, 0)
                series = readjusted(series, change)
            each.append(series)
        self.revisions = notes[:_MOST_REVISIONS]
        notes = ["The history has been adjusted anew since the run, and is put back on its scale."] * self._readjusted
        return _with_notes(with_instruments(data, each), notes + self.revisions)

    def first_new(self, series: Data) -> int:
        """The first moment of `series` after the run's data."""
        rows, time = self.folds[-1].test.stop, series.time
        # A book can have more rows with the stamp of the run's last.
        if rows <= len(time) and time[rows - 1] == self.last_time:
            return rows
        return int(time.searchsorted(self.last_time, "right"))

    def next_fold(self, moments: int) -> Fold:
        """The saved model's training and validation rows, and as its test the rows after the run's."""
        last = self.folds[-1]
        fitted = refit_fold(last) if self.config.refit and last.train else last
        return fitted._replace(test=range(last.test.stop, moments))

    def extended_by(self, series: Data) -> Data:
        """`series` without the earlier rows that the run lacked. It must begin with the run's rows, and add some."""
        series, moments = self._from_its_start(series), self.folds[-1].test.stop
        market = without_columns(series, self.strategy.position_columns)
        before = head(market, moments)
        hashes = {fingerprint(before), fingerprint(_before_any_roll(before))}
        settled = self.summary.get("settled_hash")
        if self.summary["data_hash"] not in hashes and not (settled and settled == settled_hash(before, self.config)):
            difference = self._difference(head(market, self.first_new(series)))
            if difference or not self._readjusted:
                why = difference or "the test period's prices agree, so an earlier row or another column has changed"
                raise DataError(f"The data does not begin with the rows of {self.run.folder}: {why}. {_ADVICE}")
        if len(series.time) < moments + 2:
            raise DataError(
                f"The data has {counted(len(series.time) - moments, 'row')} after the run's last, at "
                f"{self.summary['data']['last_time']}, and an update needs 2 or more. Add the later rows."
            )
        return series

    def _from_its_start(self, series: Data) -> Data:
        """An instrument that the run lacked joins after its end, since it would change what the rest saw."""
        data = self.summary["data"]
        if isinstance(series, Series):
            cut: Data = series.between(_nanoseconds(data["first_time"]), None)
        else:
            firsts = {one["symbol"]: _nanoseconds(one["first_time"]) for one in data["instruments"]}
            each = tuple(one.between(firsts.get(one.source.symbol, self.last_time + 1), None) for one in series.series)
            cut = replace(series, series=each).between(None, None)
        if not len(cut) or cut.time[0] > self.last_time:
            raise DataError(
                f"The data has none of the run's rows, from {data['first_time']} to {data['last_time']}. An update "
                "trains on them too: give the old files and the new ones together."
            )
        left_out = len(series) - len(cut)
        return _with_notes(cut, [f"Left out {counted(left_out, 'earlier row')} that the run lacked."] * bool(left_out))

    def _difference(self, before: Data) -> str | None:
        """The first that can be named. The run keeps its test rows' prices, and of the rest only a hash."""
        then, now = self.summary["data"], describe(before)
        pairs = [("", then, now)]
        if "instruments" in now:
            found = {one["symbol"]: one for one in now["instruments"]}
            if missing := [one["symbol"] for one in then["instruments"] if one["symbol"] not in found]:
                return f"it lacks {listed(missing)}"
            pairs = [(f" of {one['symbol']}", one, found[one["symbol"]]) for one in then["instruments"]]
        facts = ("first_time", "last_time", "rows", "fields", "features", "first_price", "asset_class", "currency")
        terms = ("multiplier", "fee_bps", "fee_per_unit", "slippage_bps", "quantity_step", "rolls_per_year")
        for whose, old, new in pairs:
            if self._readjusted and np.isclose(old["first_price"], new["first_price"], _ROUNDING):
                new = new | {"first_price": old["first_price"]}
            for name in (name for name in (*facts, *terms) if name in old and old[name] != new.get(name)):
                return f"up to the run's end, `{name}`{whose} was {old[name]} and is now {new.get(name)}"
        if self._readjusted:
            return next((text[0].lower() + text[1:-1] for text in self.revisions), None)
        decisions = self.run.decisions
        for one in instruments(before):
            own = of_symbol(decisions, one.source.symbol)
            prices = one.price[len(one) - len(own) :]
            for line in np.flatnonzero(own.price.to_numpy() != prices)[:1]:
                whose = f" of {one.source.symbol}" * bool(one.source.symbol)
                return f"the price{whose} at {own.time.iloc[line]} was {own.price.iloc[line]} and is now {prices[line]}"
        return None


def _before_any_roll(data: Data) -> Data:
    """As it was read while no second contract had come: with no columns for rolls."""

    def own(series: Series) -> Series:
        rolled = series.rolls().any() or (series.roll_gap is not None and series.roll_gap.any())
        return series if rolled else replace(series, contract=None, roll_gap=None)

    return with_instruments(data, map(own, instruments(data)))


def _with_notes(series: Data, notes: list[str]) -> Data:
    return replace(series, source=replace(series.source, notes=(*series.source.notes, *notes)))


def _nanoseconds(stamp: str) -> int:
    return int(pd.Timestamp(stamp).as_unit("ns").value)
