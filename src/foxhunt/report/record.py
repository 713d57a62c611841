"""The cards on the track record over time: by month, its worst drawdowns, and its rolling Sharpe ratio and beta."""

import calendar
from collections.abc import Iterator

import numpy as np
import pandas as pd

from foxhunt.evidence.metrics import drawdown
from foxhunt.evidence.summary import Summary
from foxhunt.report.charts import BLUE, FOX, line
from foxhunt.report.headline import moment, number, share
from foxhunt.report.page import Card, Chart, Table

_WORST, _WINDOWS = 5, 5


def cards(curves: pd.DataFrame, net: pd.Series, summary: Summary) -> Iterator[Card]:
    """`net` is the profit at each time."""
    if len(months := summary.get("profit_by", {}).get("month", {})) > 2:
        yield _by_month(months)
    if rows := _drawdowns(net):
        yield Table("The worst drawdowns", ["From", "Deepest", "Recovered", "Depth", "Length"], rows, wide=True)
    if len(curves) > 20 * _WINDOWS:
        yield from _rolling(curves, summary)


def _by_month(months: dict[str, float]) -> Table:
    rows = []
    for year in dict.fromkeys(name[:4] for name in months):
        own = [months.get(f"{year}-{month:02}") for month in range(1, 13)]
        rows.append([year, *("" if value is None else f"{value:+.1%}" for value in own), share(sum(filter(None, own)))])
    header = ["", *calendar.month_abbr[1:], "Year"]
    return Table("Returns by month and year", header, rows, wide=True, folded=len(rows) > 12)


def _drawdowns(net: pd.Series) -> list[list[str]]:
    depth, rows = pd.Series(drawdown(net.to_numpy())), []
    spell = (depth == 0).cumsum()
    for which, worst in depth[depth > 0].groupby(spell).max().nlargest(_WORST).items():
        places = np.flatnonzero(spell == which)
        peak, trough, end = net.index[[places[0], depth[places].idxmax(), min(places[-1] + 1, len(net) - 1)]]
        recovered = moment(end.isoformat()) if places[-1] + 1 < len(net) else "not yet"
        days = (end - peak) / pd.Timedelta(days=1)
        length = f"{days:,.0f} days" if days >= 2 else f"{24 * days:.2g} hours"
        rows.append([moment(peak.isoformat()), moment(trough.isoformat()), recovered, share(worst, False), length])
    return rows


def _rolling(curves: pd.DataFrame, summary: Summary) -> Iterator[Chart]:
    returns, window = curves.trader.diff(), len(curves) // _WINDOWS
    if not (whole := returns.mean() / returns.std()):
        return
    ratio = returns.rolling(window).mean() / returns.rolling(window).std() * summary["sharpe"] / whole
    layout = {"yaxis": {"hoverformat": ".2f", "rangemode": "tozero"}}
    span = "Over the latest fifth of the test's length"
    trace = line(curves.time, ratio, "Sharpe", FOX)
    yield Chart("Rolling Sharpe ratio", f"{span}, per {summary['sharpe_period']}.", [trace], layout, height=240)
    if "market" in curves:
        market = curves.market.diff()
        trace = line(curves.time, returns.rolling(window).cov(market) / market.rolling(window).var(), "Beta", BLUE)
        of = "the benchmark" if "benchmark" in curves else "the members' mean return"
        caption = f"{span}, to {of}. Over the whole test it was {number(summary['portfolio']['beta'])}."
        yield Chart("Rolling beta", caption, [trace], layout, height=240)
