"""The section on what the models expected, against what happened."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from foxhunt.data.series import Floats
from foxhunt.evidence.wording import counted
from foxhunt.report.charts import FOX, GREY, INK, PERCENT, Trace, axis, band, bars, colour, dots, faint, line
from foxhunt.report.folder import column_names, read_table
from foxhunt.report.headline import Summary, number, scored_horizons
from foxhunt.report.page import Block, Chart, Section, Table

_QUANTILES = {"q05": 0.05, "q25": 0.25, "q50": 0.5, "q75": 0.75, "q95": 0.95}
_MODELS = {"forecaster": ("Forecaster", FOX), "linear": ("Linear model", GREY)}
_FAN_DECISIONS = 200
_MOST_ROWS = 200_000
_GROUPS = 10
_LEAST_ROWS = 30
"""A frequency or a mean of fewer rows is mostly noise, and is not drawn."""

Scores = list[dict[str, Any]]


def section(folder: Path, summary: Summary) -> Section:
    path = folder / ("decisions.parquet" if summary.get("verdict") else "forecasts.parquet")
    scores = scored_horizons(summary)
    blocks: list[Block] = []
    if scores:
        whole = "The share of the class frequencies' log loss that a forecast of down, flat or up removes."
        direction = "The same for up against down alone, which is the part that can earn money."
        blocks += [_skill(scores, "skill", "Skill", whole), _skill(scores, "direction_skill", "Direction", direction)]
        blocks.append(_calibration(scores))
    level = _level(read_table(path, ["row", "price"]), summary)
    names = column_names(path)
    blocks += _expected_moves(path, level, [int(name[5:]) for name in names if name.startswith("move_")])
    if _QUANTILES.keys() <= set(names):
        blocks += _distribution(path, level, summary)
    return Section("Forecast", "What it expected", [*blocks, *([_scores(scores)] if scores else [])])


def _level(table: pd.DataFrame, summary: Summary) -> Floats:
    """The price without the gaps between contracts."""
    rolls = summary["data"].get("rolls", [])
    passed = np.searchsorted([roll["row"] for roll in rolls], table.row, side="right")
    return table.price.to_numpy() - np.cumsum([0.0, *(roll["gap"] for roll in rolls)])[passed]


def _skill(scores: Scores, key: str, title: str, caption: str) -> Chart:
    labels, traces = [counted(entry["horizon"], "row") for entry in scores], []
    for model, (name, code) in _MODELS.items():
        skill = np.array([entry[model][key] for entry in scores])
        ends = np.array([entry[model][f"{key}_interval"] or [np.nan, np.nan] for entry in scores])
        error = {"array": ends[:, 1] - skill, "arrayminus": skill - ends[:, 0], "color": INK, "thickness": 1}
        traces.append(bars(labels, skill, name, faint(code, 0.8), error_y=error))
    return Chart(title, caption, traces, {"yaxis": PERCENT, "xaxis": axis("Horizon")}, height=270)


def _calibration(scores: Scores) -> Chart:
    traces, reach = [], [1 / 3]
    for index, entry in enumerate(scores):
        name = counted(entry["horizon"], "row")
        for side, symbol in (("up", "triangle-up"), ("down", "triangle-down"), ("flat", "circle")):
            bins = [item for item in entry["forecaster"]["calibration"][side] if item["rows"] >= _LEAST_ROWS]
            said, came, rows = ([item[key] for item in bins] for key in ("forecast", "observed", "rows"))
            style = {"legendgroup": name, "showlegend": side == "up", "text": [f"{side}, {n:,} rows" for n in rows]}
            traces += [dots(said, came, name, faint(colour(index), 0.8), symbol, 10, **style)] if bins else []
            reach += said
    layout = {"xaxis": axis("Forecast", **PERCENT), "yaxis": axis("Came true", **PERCENT), "hovermode": "closest"}
    caption = "Honest probabilities lie on the line. Triangles are up and down, and circles flat."
    return Chart("Calibration", caption, [_diagonal(min(reach) - 0.02, max(reach) + 0.02), *traces], layout)


def _expected_moves(path: Path, level: Floats, horizons: list[int]) -> list[Chart]:
    traces: list[Trace] = []
    for index, horizon in enumerate(horizons):
        rows = np.arange(0, len(level) - horizon, 1 + len(level) // _MOST_ROWS)
        if len(rows) < _GROUPS * _LEAST_ROWS:
            continue
        expected = read_table(path, [f"move_{horizon}"]).to_numpy()[rows, 0]
        pairs = np.stack([expected, level[rows + horizon] - level[rows]], 1)[np.argsort(expected, kind="stable")]
        said, came = np.transpose([group.mean(0) for group in np.array_split(pairs, _GROUPS)])
        traces.append(line(said, came, counted(horizon, "row"), colour(index)) | {"mode": "lines+markers"})
    if not traces:
        return []
    reach = [value for trace in traces for value in trace["x"]]
    layout = {"xaxis": axis("Expected move"), "yaxis": axis("Mean move that followed"), "hovermode": "closest"}
    caption = "Test rows in tenths, by the move that the forecaster expected, in price units."
    return [Chart("Expected against actual moves", caption, [_diagonal(min(reach), max(reach)), *traces], layout)]


def _distribution(path: Path, level: Floats, summary: Summary) -> list[Chart]:
    every, first = summary["decide_every"], summary["folds"][0]["test"][0]
    rows = np.concatenate([np.arange(f["test"][0], f["test"][1] - every, every) for f in summary["folds"]]) - first
    picked, latest = rows[:: 1 + len(rows) // _MOST_ROWS], rows[-_FAN_DECISIONS:]
    move, below, fan = level[picked + every] - level[picked], [], {}
    for name in _QUANTILES:
        quantile = read_table(path, [name])[name].to_numpy()
        # A trader that learns no quantiles leaves nothing here to draw.
        if not len(rows) or not np.isfinite(quantile[picked]).all():
            return []
        below.append(np.mean(move < quantile[picked]))
        fan[name] = quantile[latest]
    x = np.arange(-len(latest), 0)
    traces = [
        *band(x, fan["q05"], fan["q95"], FOX, 0.14),
        *band(x, fan["q25"], fan["q75"], FOX, 0.3),
        line(x, fan["q50"], "Median", FOX),
        dots(x, level[latest + every] - level[latest], "What happened", INK, size=3.5),
    ]
    caption = "The trader's 50% and 90% bands for the move up to its next decision."
    layout = {"xaxis": axis("Decisions before the end"), "yaxis": axis("Price units")}
    labels, levels = [f"{level:.0%} quantile" for level in _QUANTILES.values()], list(_QUANTILES.values())
    coverage = [
        bars(labels, below, "Moves below it", faint(FOX, 0.8)),
        dots(labels, levels, "Ideal", INK, "diamond", 9),
    ]
    honest = "Over the whole test period, how often the move fell below each predicted quantile."
    return [
        Chart("The learned return distribution", caption, traces, layout),
        Chart("Are its tails honest?", honest, coverage, {"yaxis": PERCENT, "xaxis": {"type": "category"}}),
    ]


def _scores(scores: Scores) -> Table:
    rows = [
        [
            f"{name}, {counted(entry['horizon'], 'row')}",
            *(f"{entry[model][key]:+.2%}" for key in ("skill", "direction_skill")),
            *(number(entry[model][key], ".3f") for key in ("log_loss", "macro_f1", "mcc", "calibration_error")),
        ]
        for entry in scores
        for model, (name, _) in _MODELS.items()
    ]
    header = ["", "Skill", "Direction", "Log loss", "Macro F1", "MCC", "Calibration error"]
    return Table("Every forecast score", header, rows, wide=True, folded=True)


def _diagonal(low: float, high: float) -> Trace:
    return line([low, high], [low, high], "", GREY, 1, "dot", showlegend=False, hoverinfo="skip")
