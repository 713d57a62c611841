"""The section on what a portfolio holds, and why."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from foxhunt.evidence.summary import Attribution, Summary
from foxhunt.report.charts import PERCENT, PLUM, RED, TEAL, bars, plain, values
from foxhunt.report.headline import moment, number, share
from foxhunt.report.page import Card, Chart, PageSection, Table

_MOST_ROWS, _MOST_TIMES = 24, 300


def section(decisions: pd.DataFrame, summary: Summary) -> PageSection:
    return PageSection("Holdings", "What it holds, and why", [*_cards(decisions, summary)] if summary["trades"] else [])


def _cards(decisions: pd.DataFrame, summary: Summary) -> Iterator[Card]:
    """With whatever the run has: an earlier release stored less."""
    portfolio = summary.get("portfolio", {})
    if portfolio.get("latest", {}).get("count"):
        yield _latest(portfolio)
    if portfolio and "weight" in decisions:
        yield _over_time(decisions)
    if by_signal := summary.get("profit_by", {}).get("signal"):
        weights = ", ".join(f"{name} {weight:.2f}" for name, weight in summary["signal_weights"].items())
        yield _split("Profit by signal", f"Of the exposures that were traded. Latest weights: {weights}.", by_signal)
    if "by_factor" in portfolio:
        expected, real = portfolio["predicted_volatility"], portfolio["volatility"]
        caption = f"Of the positions held. The risk model expected a volatility of {expected:.1%}. It was {real:.1%}."
        yield _split("Profit by factor", caption, portfolio["by_factor"])
    if len(risk := portfolio.get("risk_by_group", {})) > 1:
        largest = dict(sorted(risk.items(), key=lambda item: -abs(item[1]))[:_MOST_ROWS])
        yield _split("Risk by group", "Each one's share of the variance of the net profit.", largest)
    if least := portfolio.get("least_capital"):
        rows = [[symbol, f"{capital:,.0f}"] for symbol, capital in sorted(least.items(), key=lambda item: -item[1])]
        caption = "The capital at which full exposure is one whole step, at the latest decision."
        yield Table("The least capital for each instrument", ["", "Capital"], rows, caption, wide=True, folded=True)


def _latest(portfolio: Attribution) -> Table:
    latest = portfolio["latest"]
    parts = [name for name in latest["positions"][0] if name.startswith("from_")]
    rows = [
        [
            line["symbol"],
            *(number(line[name], "+.2f") for name in ("score", *parts, "exposure")),
            *(number(line[name], ",.6g") for name in ("ideal", "wanted")),
            number(line["wanted"] - line["held"], "+,.6g"),
            share(line["weight"]),
            line["moved_by"],
        ]
        for line in latest["positions"]
    ]
    sources = [f"From {name[5:]}" for name in parts]
    header = ["", "Score", *sources, "Exposure", "Ideal", "Units", "Order", "Weight", "Moved by"]
    caption = (
        f"The largest {len(rows)} of {latest['count']:,} at {moment(latest['time'])}. The policy turns forecasts "
        "into an exposure, and the lot turns that into ideal units. The last column names what moved it from those."
    )
    return Table("The latest positions", header, rows, caption, wide=True)


def _over_time(decisions: pd.DataFrame) -> Chart:
    shown = decisions.weight.abs().groupby(decisions.symbol).sum().nlargest(_MOST_ROWS).index
    rows = decisions.row - decisions.row.min()
    stretch = rows // (1 + rows.max() // _MOST_TIMES)
    times, chosen = decisions.time.groupby(stretch).first(), decisions.symbol.isin(shown)
    grid = decisions.weight[chosen].groupby([decisions.symbol[chosen], stretch[chosen]]).mean().unstack()
    grid = grid.reindex(index=shown, columns=times.index).fillna(0.0)
    reach, places = float(np.quantile(grid.abs(), 0.99)) or 1.0, list(range(len(shown)))
    colours = {"colorscale": [[0, PLUM], [0.5, "#f4f4f4"], [1, TEAL]], "zmin": -reach, "zmax": reach}
    trace = {"type": "heatmap", "x": values(times), "y": places, "z": grid.round(4).to_numpy().tolist(), **colours}
    trace |= {"colorbar": {"tickformat": ".0%", "thickness": 10}, "hovertemplate": "%{x}: %{z:.1%}<extra></extra>"}
    caption = f"The weights of the {len(shown)} instruments that were held most, as shares of capital."
    return Chart("Positions over time", caption, [trace], _labelled(list(shown)), True, 130 + 17 * len(shown))


def _split(title: str, caption: str, parts: Mapping[str, float]) -> Chart:
    colours, names = [TEAL if value > 0 else RED for value in parts.values()], [name or "No group" for name in parts]
    hover = {"hovertext": list(map(plain, names)), "hovertemplate": "%{hovertext}: %{x}<extra></extra>"}
    trace = bars(list(parts.values()), list(range(len(parts))), title, colours, orientation="h", **hover)
    layout = _labelled(names) | {"xaxis": PERCENT | {"showgrid": True, "zeroline": True}}
    return Chart(title, caption, [trace], layout, height=130 + 20 * len(parts))


def _labelled(names: list[str]) -> dict[str, object]:
    """Rows stand at numbers and only carry their names, so that Plotly cannot take "0700" for one."""
    ticks = {"tickvals": list(range(len(names))), "ticktext": [plain(name[:24]) for name in names]}
    return {"yaxis": ticks | {"autorange": "reversed", "showgrid": False, "zeroline": False}, "hovermode": "closest"}
