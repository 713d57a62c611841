"""The section on what the models expected, against what happened."""

from pathlib import Path
from typing import Any

import numpy as np

from foxhunt.core.text import counted
from foxhunt.evidence.summary import Summary
from foxhunt.report.charts import FOX, GREY, INK, PERCENT, Trace, axis, bars, colour, dots, faint, line
from foxhunt.report.distribution import QUANTILES, distribution
from foxhunt.report.folder import column_names, lines_by, read_table
from foxhunt.report.headline import number, scored_horizons
from foxhunt.report.page import Card, Chart, PageSection, Table

_MODELS = {"forecaster": ("Forecaster", FOX), "linear": ("Linear model", GREY)}
_MOST_ROWS = 200_000
_GROUPS = 10
_NEVER = 0.01
_LEAST_ROWS = 30
"""A frequency or a mean of fewer rows is mostly noise, and is not drawn."""

Scores = list[dict[str, Any]]


def section(folder: Path, summary: Summary) -> PageSection:
    path = folder / ("decisions.parquet" if summary.get("verdict") else "forecasts.parquet")
    scores = scored_horizons(summary)
    blocks: list[Card] = []
    if scores:
        whole = "The share of the class frequencies' log loss that a forecast of down, flat or up removes."
        direction = "The same for up against down alone, which is the part that can earn money."
        blocks += [_skill(scores, "skill", "Skill", whole), _skill(scores, "direction_skill", "Direction", direction)]
        blocks.append(_calibration(scores))
    names = column_names(path)
    blocks += _expected_moves(path, summary["data"], [int(name[5:]) for name in names if name.startswith("move_")])
    if summary.get("trades") and QUANTILES.keys() <= set(names):
        blocks += distribution(folder, summary)
    return PageSection("Forecast", "What it expected", [*blocks, *([_scores(scores)] if scores else [])])


def _skill(scores: Scores, key: str, title: str, caption: str) -> Chart:
    labels, traces = [counted(entry["horizon"], "row") for entry in scores], []
    for model, (name, code) in _MODELS.items():
        skill = np.array([entry[model][key] for entry in scores])
        ends = np.array([entry[model][f"{key}_interval"] or [np.nan, np.nan] for entry in scores])
        error = {"array": ends[:, 1] - skill, "arrayminus": skill - ends[:, 0], "color": INK, "thickness": 1}
        # With caps, a missing interval would be drawn as one of no length.
        traces.append(bars(labels, skill, name, faint(code, 0.8), error_y=error | {"width": 0}))
    return Chart(title, caption, traces, {"yaxis": PERCENT, "xaxis": axis("Horizon")}, height=270)


def _calibration(scores: Scores) -> Chart:
    traces, reach = [], []
    for index, entry in enumerate(scores):
        name = counted(entry["horizon"], "row")
        for side, symbol in (("up", "triangle-up"), ("down", "triangle-down"), ("flat", "circle")):
            bins = [item for item in entry["forecaster"]["calibration"][side] if item["rows"] >= _LEAST_ROWS]
            # Where the price always moves, "never flat" is true but would squeeze the rest into a corner.
            bins = [item for item in bins if max(item["forecast"], item["observed"]) > _NEVER]
            said, came, rows = ([item[key] for item in bins] for key in ("forecast", "observed", "rows"))
            style = {"legendgroup": name, "showlegend": side == "up", "text": [f"{side}, {n:,} rows" for n in rows]}
            traces += [dots(said, came, name, faint(colour(index), 0.8), symbol, 10, **style)] if bins else []
            reach += said
    layout = {"xaxis": axis("Forecast", **PERCENT), "yaxis": axis("Came true", **PERCENT), "hovermode": "closest"}
    diagonal = _diagonal(min(reach, default=0) - 0.02, max(reach, default=1) + 0.02)
    caption = "Honest probabilities lie on the line. Triangles are up and down, and circles flat."
    return Chart("Calibration", caption, [diagonal, *traces], layout)


def _expected_moves(path: Path, data: dict[str, Any], horizons: list[int]) -> list[Chart]:
    """Each instrument is measured in its own typical moves, so that all can be pooled."""
    # A portfolio's folder does not say where its prices jump between contracts.
    rolled, levels = {entry["symbol"] for entry in data.get("instruments", []) if entry["rolls"]}, []
    rolls, gaps = [roll["row"] for roll in data["rolls"]], np.cumsum([0.0, *(roll["gap"] for roll in data["rolls"])])
    table = read_table(path, ["row", "symbol", "price"])
    level = table.price.to_numpy() - gaps[np.searchsorted(rolls, table.row, side="right")]
    for symbol, lines in lines_by(table, "symbol").items() if horizons else ():
        if symbol not in rolled and (moves := np.diff(level[lines])).any():
            levels.append((lines, level[lines], np.sqrt(np.mean(moves**2))))
    stride, traces = 1 + sum(len(lines) for lines, _, _ in levels) // _MOST_ROWS, list[Trace]()
    for index, horizon in enumerate(horizons):
        expected, each = read_table(path, [f"move_{horizon}"]).to_numpy()[:, 0], [np.zeros((0, 2))]
        for lines, level, unit in levels:
            rows = np.arange(0, len(lines) - horizon, stride)
            each.append(np.stack([expected[lines[rows]], level[rows + horizon] - level[rows]], 1) / unit)
        pairs = np.concatenate(each)
        # A fold whose forecaster is not trusted expects exactly nothing, and such rows have no order.
        pairs = pairs[pairs[:, 0] != 0]
        if len(pairs) < _GROUPS * _LEAST_ROWS:
            continue
        pairs = pairs[np.argsort(pairs[:, 0], kind="stable")]
        said, came = np.transpose([group.mean(0) for group in np.array_split(pairs, _GROUPS)])
        traces.append(line(said, came, counted(horizon, "row"), colour(index)) | {"mode": "lines+markers"})
    if not traces:
        return []
    reach = [value for trace in traces for value in trace["x"]]
    layout = {"xaxis": axis("Expected move"), "yaxis": axis("Mean move that followed"), "hovermode": "closest"}
    caption = "Test rows at which a move was expected, in tenths by that move. The unit is a typical move over one row."
    if rolled:
        caption += f" It leaves out {counted(len(rolled), 'instrument')} with gaps between contracts."
    return [Chart("Expected against actual moves", caption, [_diagonal(min(reach), max(reach)), *traces], layout)]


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
