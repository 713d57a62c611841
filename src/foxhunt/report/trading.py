"""The sections on what the trader earned, how sure that is, and how it traded."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from foxhunt.core.text import counted
from foxhunt.evidence.metrics import drawdown
from foxhunt.evidence.summary import Result, Summary
from foxhunt.report import charts, holdings, portfolio, record, resting, signal
from foxhunt.report.charts import BLUE, FOX, GOLD, GREY, INK, PERCENT, PLUM, RED, TEAL, axis, band, bars, dots, line
from foxhunt.report.folder import of_symbol, read_table
from foxhunt.report.headline import MISSING, baseline_name, moment, number, profits_before_fees, share
from foxhunt.report.page import Card, Chart, PageSection, Table

_RIVAL_COLOURS = {
    "forecast_band": BLUE,
    "linear_band": TEAL,
    "twelve_month_sign": GOLD,
    "trend": BLUE,
    "trend_and_carry": BLUE,
    "ridge": TEAL,
}
_BASELINE_COLOURS = {"buy_and_hold": INK, **_RIVAL_COLOURS, "random": GREY}
_STRESSES = {"doubled_costs": ("Doubled costs", PLUM), "one_row_late": ("One row late", BLUE)}
_DWARFS = 4
_MOST_SEEDS = 12
_MOST_PRICES = 12_000
_MOST_FILLS = 4_000
_FILLS_AT_FIRST = 60


def sections(folder: Path, summary: Summary) -> list[PageSection]:
    curves = read_table(folder / "curves.parquet")
    decisions = read_table(
        folder / "decisions.parquet", ["row", "symbol", "time", "price", "exposure", "net", "weight"]
    )
    fills = read_table(folder / "fills.parquet", ["symbol", "time", "units", "price"])
    result: list[Card] = [equity_chart(curves, summary), _comparison(summary)]
    doubt: list[Card] = []
    if summary["trades"]:
        moments = np.flatnonzero(np.diff(decisions.row, prepend=-1))
        net = pd.Series(np.add.reduceat(decisions.net.to_numpy(), moments), decisions.time.iloc[moments])
        result += [_drawdown(net), _metrics(summary)]
        result += [*signal.profit_charts(summary), *record.cards(curves, net, summary)]
        doubt = [_significance(summary), _stress(curves), _fees(summary), _costs(summary), *_capacity(summary)]
    if len(summary["folds"]) > 1 or summary["seeds"]:
        doubt += [_folds(summary), *([_seeds(curves, summary)] if summary["seeds"] else []), _fold_table(summary)]
    return [
        PageSection("Result", "What it earned", result),
        signal.section(curves, summary),
        portfolio.section(curves, summary),
        holdings.section(decisions, summary),
        PageSection("Robustness", "How much to believe it", doubt),
        resting.section(summary),
        PageSection("Trades", "How it traded", _positions(decisions, fills, summary)),
    ]


def equity_chart(curves: pd.DataFrame, summary: Summary) -> Chart:
    time, traces = curves.time, []
    if "random" in curves:
        traces += band(time, curves.random_low, curves.random_high, GREY, 0.14, legendgroup="random")
    # A baseline that churns can lose so much as to flatten every other line. One that wins is always shown.
    floor = -_DWARFS * max(curves.trader.abs().max(), curves.buy_and_hold.abs().max())
    hidden = [name for name in _RIVAL_COLOURS if name in curves and curves[name].min() < floor]
    for name, code in _BASELINE_COLOURS.items():
        if name in curves:
            visible = "legendonly" if name in hidden else True
            label = baseline_name(summary, name)
            traces.append(line(time, curves[name], label, code, 1.1, legendgroup=name, visible=visible))
    traces += [line(time, curves.benchmark, "Benchmark", PLUM, 2, legendrank=2)] if "benchmark" in curves else []
    traces.append(line(time, curves.trader, "Trader", FOX, 2.6, legendrank=1))
    starts = charts.values(pd.to_datetime([fold["first_time"] for fold in summary["folds"][1:]], format="ISO8601"))
    caption = "Running profit after costs, as a share of capital, over the test rows."
    caption += " Dotted lines mark where a new fold's models take over." * bool(starts)
    caption += " The grey band is the range of the random traders." * ("random" in curves)
    caption += " A baseline that lost too much to fit is greyed in the legend." * bool(hidden)
    layout = {"yaxis": PERCENT, "shapes": [charts.rule(start) for start in starts]}
    return Chart("The trader against the baselines", caption, traces, layout, wide=True, height=400)


def _comparison(summary: Summary) -> Table:
    results: dict[str, Result] = {"Trader": summary}
    results |= {baseline_name(summary, key): result for key, result in summary["baselines"].items()}
    rows = [
        [name, share(r["net_return"]), number(r["sharpe"]), share(r["max_drawdown"], False), f"{r['trades']:,}"]
        for name, r in results.items()
    ]
    if best := summary.get("best_strategy"):
        rows.append(["Simulator's best", share(best["net_return"]), "", "", ""])
    sized = "portfolio" in summary and summary.get("strategy", {}).get("size") != "units"
    caption = f"All pay the same costs{', and are sized for the same volatility' * sized}."
    if "benchmark_return" in summary:
        caption = "All pay the same costs. The rules tilt the benchmark, and the passive one is far smaller."
    caption += " The simulator's best strategy is best on average, not on every path." * bool(best)
    if random := summary["baselines"].get("random"):
        caption += f" The trader beat {random['beaten']} of {counted(random['draws'], 'random trader')}."
        caption += " They send the same orders at other times, so the fills differ." * bool(summary["orders_rested"])
    return Table("Side by side", ["", "Net", "Sharpe", "Drawdown", "Trades"], rows, caption, highlight_first=True)


def _drawdown(net: pd.Series) -> Chart:
    depth = -drawdown(net.to_numpy())
    kept, fill = charts.downsample(depth, 2000), {"fill": "tozeroy", "fillcolor": charts.faint(RED)}
    trace = line(net.index[kept], depth[kept], "Drawdown", RED, 1, **fill)
    return Chart("Drawdown", "How far the result stood below its best so far.", [trace], {"yaxis": PERCENT}, height=240)


def _metrics(summary: Summary) -> Table:
    annual, period = summary["annual_return"], summary["sharpe_period"]
    capital = f"{summary['capital']:,.0f} {summary['data'].get('currency') or ''}".rstrip()
    rows = [
        ["Net profit", f"{summary['net_return'] * summary['capital']:+,.2f} on {capital}"],
        ["Return per year", "too short to say" if annual is None else share(annual)],
        [f"Sortino, per {period}", number(summary["sortino"])],
        ["Positions that made money", share(summary["hit_rate"], False)],
        ["Time in the market, per instrument", share(summary["time_in_market"], False)],
        ["Mean exposure, per instrument", number(summary["mean_exposure"], "+.2f")],
        ["Peak leverage", number(summary["peak_leverage"])],
        ["Turnover", f"{summary['turnover']:,.1f} times the capital"],
    ]
    if summary["orders_rested"]:
        rows.append(["Resting orders filled", f"{share(summary['fill_rate'], False)} of {summary['orders_rested']:,}"])
    return Table("In detail", [], rows, wide=True)


def _significance(summary: Summary) -> Table:
    def chance(value: float | None) -> str:
        return MISSING if value is None else "above 99.9%" if value > 0.999 else f"{value:.1%}"

    rows = [
        ["t-statistic of the net return", number(summary["t_statistic"])],
        ["Earned from the market's drift", share(summary["drift_return"])],
        ["Earned from timing", share(summary["timing_return"])],
        ["t-statistic of the timing", number(summary["timing_t_statistic"])],
        ["Independent bets", f"{summary['independent_bets']:,}"],
        ["Trials on this data", f"{summary['trials']:,}"],
        ["Probabilistic Sharpe ratio", chance(summary["probabilistic_sharpe"])],
        ["Deflated Sharpe ratio", chance(summary["deflated_sharpe"])],
        ["Probability of overfitting", chance(summary["overfitting_probability"])],
    ]
    caption = "Every other try on this data raises the bar. The probability of overfitting needs rival trials."
    return Table("Could it be luck?", [], rows, caption)


def _stress(curves: pd.DataFrame) -> Chart:
    traces = [line(curves.time, curves[name], *style, 1.2) for name, style in _STRESSES.items()]
    traces.append(line(curves.time, curves.trader - curves.drift, "Drift removed", TEAL, 1.2))
    traces.append(line(curves.time, curves.trader, "As traded", FOX, 2.2, legendrank=1))
    return Chart("Under stress", "The same decisions under harsher assumptions.", traces, {"yaxis": PERCENT})


def _fees(summary: Summary) -> Chart:
    paid, even = summary["fee_paid_bps"] or 0.0, summary["break_even_fee_bps"] or 0.0
    fee = np.linspace(min(paid, 0), max(1.3 * even, 2 * paid) or 1.0, 41)
    net = summary["net_return"] - (fee - paid) * 1e-4 * summary["turnover"]
    traces = [line(fee, net, "Net return", FOX, 2, showlegend=False)]
    traces.append(dots([paid], [summary["net_return"]], "Fee paid", FOX, size=10))
    if even > 0 and profits_before_fees(summary):
        traces.append(dots([even], [0.0], "Break-even", INK, "diamond", 10))
    layout = {"xaxis": axis("Fee, bp of the value traded", hoverformat=".2f"), "yaxis": PERCENT}
    caption = "The same decisions at other fees."
    if not profits_before_fees(summary):
        caption += " Even at no fee, luck could explain the result, so no break-even fee is shown."
    return Chart("Profit against fees", caption, traces, layout)


def _capacity(summary: Summary) -> list[Chart]:
    if not (points := summary.get("capacity")):
        return []
    capital, ratio = ([point[name] for point in points] for name in ("capital", "sharpe"))
    trace = line(capital, ratio, "Sharpe ratio", FOX, 2, showlegend=False, mode="lines+markers")
    layout = {"xaxis": axis("Capital", type="log"), "yaxis": axis("Sharpe ratio", hoverformat=".2f")}
    caption = "The same trades with more capital, whose orders move the price further."
    return [Chart("Capacity", caption, [trace], layout)]


def _costs(summary: Summary) -> Chart:
    costs = {name.title(): -cost for name, cost in summary["costs"].items() if cost}
    steps = {"Gross": summary["gross_return"], **costs}
    trace = {
        "type": "waterfall",
        "x": [*steps, "Net"],
        "y": [*steps.values(), 0],
        "measure": ["absolute", *["relative"] * np.count_nonzero([*summary["costs"].values()]), "total"],
        "text": [share(value) for value in (*steps.values(), summary["net_return"])],
        "textposition": "outside",
        "cliponaxis": False,
        "hoverinfo": "skip",
        "connector": {"line": {"color": GREY, "width": 1}},
        **{k: {"marker": {"color": code}} for k, code in (("totals", FOX), ("increasing", TEAL), ("decreasing", GREY))},
    }
    layout = {"yaxis": PERCENT, "margin": {"t": 28}}
    return Chart("Where the money went", "From profit before costs to profit after them.", [trace], layout)


def _folds(summary: Summary) -> Chart:
    folds = summary["folds"]
    name = "Committee" if summary["seeds"] else "Trader"
    traces = [bars(range(len(folds)), [fold["net_return"] for fold in folds], name, charts.faint(FOX, 0.75))]
    seeds = [
        (index + 0.45 * ((seed + 0.5) / len(fold["seed_returns"]) - 0.5), result)
        for index, fold in enumerate(folds)
        for seed, result in enumerate(fold["seed_returns"])
    ]
    if seeds:
        traces.append(dots([x for x, _ in seeds], [y for _, y in seeds], "Each seed alone", INK, hoverinfo="y"))
    across = axis("Fold", dtick=1 + len(folds) // 15)
    layout = {"xaxis": across, "yaxis": PERCENT, "hovermode": "closest", "bargap": 0.45}
    return Chart("Fold by fold", "A real edge shows in most folds, whatever the seed.", traces, layout)


def _seeds(curves: pd.DataFrame, summary: Summary) -> Chart:
    names = [f"seed_{index}" for index in range(min(len(summary["seeds"]), _MOST_SEEDS))]
    style = {"legendgroup": "seeds", "hoverinfo": "skip"}
    traces = [
        line(curves.time, curves[n], "Each seed alone", GREY, 1, showlegend=n == names[0], **style) for n in names
    ]
    traces.append(line(curves.time, curves.trader, "Committee", FOX, 2.2, legendrank=1))
    caption = "The trader is the committee of its seeds, never the best of them."
    return Chart("Seed by seed", caption, traces, {"yaxis": PERCENT})


def _fold_table(summary: Summary) -> Table:
    caption = "Each fold trains on the past and is tested on what follows. Rows with one stamp count as one."
    header = ["Fold", "Tested from", "Training rows", "Net", "Sharpe", "Sharpe in training", "Trades"]
    rows = [
        [
            str(index),
            moment(fold["first_time"]),
            f"{fold['train'][1] - fold['train'][0]:,}",
            share(fold["net_return"]),
            number(fold["sharpe"]),
            number(fold["in_sample_sharpe"]),
            f"{fold['trades']:,}",
        ]
        for index, fold in enumerate(summary["folds"])
    ]
    return Table("The folds", header, rows, caption, wide=True)


def _positions(decisions: pd.DataFrame, fills: pd.DataFrame, summary: Summary) -> list[Chart]:
    return [
        _trades(f"Price and position{where}", of_symbol(decisions, symbol), of_symbol(fills, symbol))
        for symbol, where in portfolio.featured(summary).items()
    ]


def _trades(title: str, decisions: pd.DataFrame, fills: pd.DataFrame) -> Chart:
    """A busy trader's fills would hide the price, so the chart opens on the latest few."""
    time, price, exposure = decisions.time, decisions.price.to_numpy(), decisions.exposure.to_numpy()
    shown, latest = fills.iloc[-_MOST_FILLS:], fills.iloc[-_FILLS_AT_FIRST:]
    start = int(time.searchsorted(latest.time.iloc[0])) if len(fills) > len(latest) else 0
    stop = int(time.searchsorted(latest.time.iloc[-1], "right")) if start else len(price)
    start, stop = max(start - 10, 0), min(stop + 10, len(price))

    def kept(y: np.ndarray) -> np.ndarray:
        close_up = start + charts.downsample(y[start:stop], _MOST_PRICES // 4)
        return np.union1d(charts.downsample(y, _MOST_PRICES), close_up)

    traces = [line(time.iloc[kept(price)], price[kept(price)], "Price", INK, 1)]
    for name, side, code, symbol in (("Buy", 1, TEAL, "triangle-up"), ("Sell", -1, RED, "triangle-down")):
        own = shown[side * shown.units > 0]
        if len(own):
            traces.append(dots(own.time, own.price, name, code, symbol, 9))
    held = line(time.iloc[kept(exposure)], exposure[kept(exposure)], "Exposure", FOX, 1, yaxis="y2", fill="tozeroy")
    traces.append(held | {"fillcolor": charts.faint(FOX), "line": held["line"] | {"shape": "hv"}})
    # A portfolio's lot moves, so a position that is left alone or rounded to whole contracts can exceed it.
    reach = 1.1 * max(np.abs(exposure).max(), 1.0)
    layout: dict[str, Any] = {
        "xaxis": {"anchor": "y2"},
        "yaxis": {"domain": [0.27, 1], "zeroline": False, "tickformat": ",.9~g"},
        "yaxis2": {"domain": [0, 0.2], "range": [-reach, reach], "dtick": int(reach), "fixedrange": True},
        "hovermode": "closest",
    }
    caption = "The price, with each fill, and below it the exposure in lots."
    if len(fills) > len(latest):
        low, high = price[start:stop].min(), price[start:stop].max()
        layout["xaxis"] |= {"range": charts.values(time.iloc[[start, stop - 1]])}
        layout["yaxis"] |= {"range": [low - (high - low) / 12, high + (high - low) / 12]}
        caption += f" It opens on the last {len(latest)} of {len(fills):,} fills: double-click to see the whole period."
        caption += f" Only the last {len(shown):,} are marked." * (len(shown) < len(fills))
    return Chart(title, caption, traces, layout, wide=True, height=440)
