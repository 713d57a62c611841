"""The section on the signal before costs and on the inputs, and the charts of when the profit was made."""

import pandas as pd

from foxhunt.core.text import counted
from foxhunt.evidence.diagnosis import signal_name
from foxhunt.evidence.summary import Inputs, RankingSummary, Summary
from foxhunt.report.charts import FOX, INK, PERCENT, RED, TEAL, Points, axis, bars, dots, line
from foxhunt.report.headline import findings, input_name, number, share
from foxhunt.report.page import Bullets, Card, Chart, PageSection, Table

_MOST_INPUTS = 12


def section(curves: pd.DataFrame, summary: Summary) -> PageSection:
    """Empty for a run that was stored without these figures."""
    blocks: list[Card] = []
    if "signal" in summary:
        if not summary["diagnosis"]:
            blocks.append(Bullets("In short", findings(summary), wide=True))
        if curves.signal.any():
            blocks += [_running(curves, summary), _over_time(summary), _sources(summary)]
    if "ranking" in summary:
        blocks += _ranking(summary["ranking"])
    if "inputs" in summary:
        blocks += _inputs(summary["inputs"])
    return PageSection("Signal", "What there was to find", blocks)


def profit_charts(summary: Summary) -> list[Card]:
    """Those with more than one bar. The section on a portfolio has finer figures by side."""
    charts: list[Card] = []
    for name, profit in summary.get("profit_by", {}).items():
        if len(profit) > 1 and name != "signal" and not (name == "side" and "portfolio" in summary):
            colours = [TEAL if value > 0 else RED for value in profit.values()]
            trace = bars(list(profit), list(profit.values()), "Net return", colours)
            layout = {"xaxis": {"type": "category", "nticks": 12 if name == "hour" else 6}, "yaxis": PERCENT}
            caption = "After costs, by the hour of each row's stamp on the market's clock." * (name == "hour")
            charts.append(Chart(f"Profit by {name}", caption or "After costs.", [trace], layout, height=240))
    return charts


def _running(curves: pd.DataFrame, summary: Summary) -> Chart:
    caption = (
        f"Running profit from following {signal_name(summary['signal']['sources'][0]['name'])}, before costs and "
        "without the market's drift. It is the strongest signal in hindsight, so it rises a little even on noise."
    )
    trace = line(curves.time, curves.signal, "Signal", FOX, 2)
    return Chart("The signal before costs", caption, [trace], {"yaxis": PERCENT})


def _over_time(summary: Summary) -> Chart:
    parts = pd.DataFrame(summary["signal"]["over_time"])
    errors = {"array": (2 * parts.error).tolist(), "color": INK, "thickness": 1}
    starts = pd.to_datetime(parts.first_time, format="ISO8601")
    trace = dots(starts, parts.sharpe, "Signal", FOX, size=9, error_y=errors)
    caption = "Its Sharpe ratio before costs in equal parts of the test period, with two standard errors either way."
    layout = {"yaxis": axis(f"Sharpe, per {summary['sharpe_period']}", rangemode="tozero", hoverformat=".2f")}
    return Chart("The signal over time", caption, [trace], layout)


def _sources(summary: Summary) -> Table:
    rows = [
        [
            f"{signal_name(source['name']).capitalize()}, {rule['rule']}",
            number(rule["worth_bps"]),
            number(rule["worth_bps"] / rule["error_bps"]),
            number(rule["cost_bps"]),
            number(rule["net_t_statistic"]),
        ]
        for source in summary["signal"]["sources"]
        for rule in source["rules"]
        if rule["error_bps"]
    ]
    header = ["Signal and rule", "Worth, bp", "t before costs", "Cost, bp", "t after costs"]
    return Table("Every signal, in bp of the value traded", header, rows, wide=True, folded=True)


def _ranking(ranking: RankingSummary) -> list[Card]:
    def chart(title: str, caption: str, x: Points, y: Points, form: str = ".3f") -> Chart:
        layout = {"yaxis": {"hoverformat": form}, "xaxis": {"type": "category"} if isinstance(x, list) else {}}
        return Chart(title, caption, [bars(x, y, title, FOX)], layout, height=240)

    horizons, delays, parts = (pd.DataFrame(ranking[name]) for name in ("by_horizon", "by_delay", "over_time"))
    shown = ", ".join(number(t, ".1f") for t in horizons.t_statistic)
    return [
        chart(
            "Rank IC by horizon",
            f"The rank correlation of the score with the return from the next open. The t-statistics are {shown}.",
            [counted(rows, "row") for rows in horizons.rows],
            horizons.rank_ic,
        ),
        chart(
            "Its decay",
            "The rank IC with one row's return, if the score is acted on this many rows late.",
            ["0", *map(str, delays.rows)],
            [horizons.rank_ic[0], *delays.rank_ic],
        ),
        chart("Rank IC over time", "Over one row.", pd.to_datetime(parts.first_time, format="ISO8601"), parts.rank_ic),
        chart(
            "Return by quintile",
            "The next row's return beyond the members' mean, in basis points and before costs.",
            ["Lowest", "2", "3", "4", "Highest"],
            [1e4 * value for value in ranking["by_quantile"]],
            ".1f",
        ),
    ]


def _inputs(inputs: Inputs) -> list[Table]:
    def cell(correlation: float, t: float) -> str:
        return f"{correlation:+.3f}" + " *" * (t > inputs["bar"])

    header = ["Input", *(counted(horizon, "row") for horizon in inputs["horizons"]), "Best t", "Profit lost without it"]
    rows = [
        [
            input_name(entry),
            *map(cell, entry["correlation"], entry["t_statistic"]),
            number(max(entry["t_statistic"]), ".1f"),
            share(entry["profit_lost"]),
        ]
        for entry in inputs["ranked"]
    ]
    caption = (
        "The correlation on the test rows between the coming move and a linear forecast from each input alone. Your "
        f"columns are in quotes. A star marks a t-statistic above {inputs['bar']:.1f}, which allows for all "
        f"{len(rows) * len(inputs['horizons'])} looks. The profit is that of a linear forecast from all inputs, which "
        f"made {share(inputs['linear_profit'])} of capital before costs, and not the trader's."
    )
    shown = _MOST_INPUTS if len(rows) > 1.5 * _MOST_INPUTS else len(rows)
    tables = [Table("Which inputs mattered", header, rows[:shown], caption, wide=True)]
    if rest := rows[shown:]:
        tables.append(Table(f"The other {counted(len(rest), 'input')}", header, rest, wide=True, folded=True))
    return tables
