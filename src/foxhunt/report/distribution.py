"""The trader's learned distribution of returns, against the returns that followed."""

import tomllib
from pathlib import Path

import numpy as np
import pandas as pd

from foxhunt.data.series import Floats
from foxhunt.evidence.summary import Summary
from foxhunt.report.charts import FOX, INK, PERCENT, axis, band, bars, dots, faint, line
from foxhunt.report.folder import lines_by, of_symbol, read_table
from foxhunt.report.page import Chart
from foxhunt.report.portfolio import featured
from foxhunt.stats.averages import fading_sum
from foxhunt.stats.regression import inverse

QUANTILES = {"q05": 0.05, "q25": 0.25, "q50": 0.5, "q75": 0.75, "q95": 0.95}

_POINTS = 250
_UNSEEN = 0.05
"""The share of a discounted sum that may lie beyond the fold's end for it to count as known."""


def distribution(folder: Path, summary: Summary) -> list[Chart]:
    """The bands are those of the best instrument, and the check of the tails takes in all."""
    path, (table, outcome) = folder / "decisions.parquet", outcomes(folder, summary)
    known, (symbol, where) = np.isfinite(outcome), next(iter(featured(summary).items()))
    rows, own = known if known.any() else ~known, of_symbol(table, symbol).index
    shown = own[known[own]] if known[own].any() else own
    shown, fan, below = shown[:: 1 + len(shown) // _POINTS], {}, []
    for name in QUANTILES:
        quantile = read_table(path, [name])[name].to_numpy()
        fan[name] = quantile[shown]
        below.append(np.mean(outcome[rows] < quantile[rows]))
    # A trader that learns no quantiles leaves nothing to draw.
    if not (fan["q95"] > fan["q05"]).any():
        return []

    time = table.time.iloc[shown]
    traces = [*band(time, fan["q05"], fan["q95"], FOX, 0.14), *band(time, fan["q25"], fan["q75"], FOX, 0.3)]
    traces.append(line(time, fan["q50"], "Median", FOX))
    if known.any():
        traces.append(dots(time, outcome[shown], "What followed", INK, size=3.5))
    caption = f"The trader's 50% and 90% bands for its discounted profit from each decision on{where}."
    layout = {"yaxis": axis("Price units, per unit of lot")}
    charts = [Chart("The learned return distribution", caption, traces, layout, wide=not known.any())]
    if known.any():
        labels = [f"{level:.0%}" for level in QUANTILES.values()]
        traces = [bars(labels, below, "Outcomes below it", faint(FOX, 0.8))]
        traces.append(dots(labels, list(QUANTILES.values()), "Ideal", INK, "diamond", 9))
        caption = "How often the discounted profit fell below each quantile that the trader gave."
        layout = {"yaxis": PERCENT, "xaxis": axis("Quantile", type="category")}
        charts.append(Chart("Are its tails honest?", caption, traces, layout))
    return charts


def outcomes(folder: Path, summary: Summary) -> tuple[pd.DataFrame, Floats]:
    """The decisions, and the discounted profit from each on, in price units per unit of lot. NaN where not known."""
    table = read_table(folder / "decisions.parquet", ["time", "symbol", "fold", "net", "lot", "fx"])
    outcome, every = np.full(len(table), np.nan), summary["decide_every"]
    if (discount := _discount(folder)) is None:
        return table, outcome
    # A fixed lot and a single multiplier are in the summary, and not in the tables.
    lots = dict(zip(table.fold.unique(), (fold["lot"] for fold in summary["folds"]), strict=True))
    fills, lot = read_table(folder / "fills.parquet", ["symbol", "multiplier"]), table.get("lot", table.fold.map(lots))
    # An instrument without a fill earned nothing, whatever its multiplier.
    multiplier = summary["multiplier"] or table.symbol.map(fills.groupby("symbol").multiplier.first()).astype(float)
    per_lot = np.asarray(table.net * summary["capital"] / multiplier) * inverse(np.asarray(table.get("fx", 1.0)))
    per_lot, lot = np.nan_to_num(per_lot), lot.to_numpy()
    for lines in lines_by(table, "symbol", "fold").values():
        rewards = np.diff(np.append(0.0, np.cumsum(per_lot[lines[1:]] * inverse(lot[lines[:-1]])))[::every])
        known = lines[::every][: np.count_nonzero(discount ** np.arange(len(rewards), 0, -1.0) <= _UNSEEN)]
        outcome[known] = np.where(lot[known] > 0, fading_sum(rewards[::-1], discount)[::-1][: len(known)], np.nan)
    return table, outcome


def _discount(folder: Path) -> float | None:
    try:
        return float(tomllib.loads((folder / "config.toml").read_text(encoding="utf-8"))["trader"]["discount"])
    except (OSError, ValueError, KeyError):
        return None
