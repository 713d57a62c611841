"""A sweep's trials side by side, as a page and for a terminal."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from rich.console import Console

from foxhunt.core.text import counted
from foxhunt.evidence.summary import Summary, SweepSummary, SweepTrial
from foxhunt.evidence.warnings import with_warnings
from foxhunt.report import charts
from foxhunt.report.charts import FOX, GREY, PERCENT, axis, dots, line, plain
from foxhunt.report.folder import read_summary, read_table
from foxhunt.report.headline import SIMULATED, Headline, KeyFigure, moment, number, share
from foxhunt.report.page import Bullets, Card, Chart, PageSection, Table, write_page
from foxhunt.report.terminal import as_text, print_headline

_MEANINGS = {
    "edge": "A chosen trial earned more on its test rows, after costs, than luck over all the trials "
    "or the market's drift can explain.",
    "no edge": "On the test rows and after costs, nothing shows that a chosen trial can earn money.",
    "inconclusive": "A chosen trial has a positive result, but the evidence does not support calling it an edge.",
}
_MOST_CURVES = 40
_CURVE_POINTS = 300


def write_comparison(path: Path, sweep: SweepSummary, trials: Path) -> Path:
    """`trials` is the folder, beside `path`, that holds each trial's run folder."""
    chosen = _chosen(sweep)
    summaries = [read_summary(trials / row["name"]) for row in chosen]
    head = _headline(sweep, summaries)
    choices = [
        (_title(row), with_warnings(summary, drop="sweep"), f"{trials.name}/{row['name']}/report.html")
        for row, summary in zip(chosen, summaries, strict=True)
    ]
    failed = [f"{_title(row)}: {row['error']}" for row in sweep["trials"] if row["verdict"] is None]
    cards = [block for row in chosen for block in _contest(sweep, row, trials)]
    failures = [Bullets("Counted, but never chosen", failed, wide=True)] if failed else []
    sections = [PageSection("Trials", "The trials compared", cards), PageSection("Failures", "What failed", failures)]
    checks = [{"passed": row["verdict"] == "edge", "text": f"{_title(row)}: {row['verdict']}."} for row in chosen]
    return write_page(
        path, f"Sweep: {head.verdict}", sections, "comparison.html", head=head, checks=checks, choices=choices
    )


def print_comparison(sweep: SweepSummary, report: Path, chosen: Sequence[Summary], console: Console) -> None:
    print_headline(_headline(sweep, chosen), console)
    console.print(as_text(f"Report: {report}"), soft_wrap=True)


def _chosen(sweep: SweepSummary) -> list[SweepTrial]:
    return [row for row in sweep["trials"] if row["chosen"]]


def _headline(sweep: SweepSummary, chosen: Sequence[Summary]) -> Headline:
    rows, verdict = sweep["trials"], str(sweep["verdict"])
    edges, earlier = sum(summary["verdict"] == "edge" for summary in chosen), sweep["counted"] - len(rows)
    overfit = [summary["overfitting_probability"] for summary in chosen]
    worst = max((value for value in overfit if value is not None), default=None)
    outside = f"{earlier:,} from outside this sweep" if earlier else ""
    return Headline(
        subject="Sweep",
        scope=f"{counted(len(rows), 'trial')} on {counted(len({row['instrument'] for row in rows}), 'market')}",
        simulated=SIMULATED if any(summary["data"].get("simulated") for summary in chosen) else "",
        verdict=verdict,
        meaning=_MEANINGS[verdict],
        figures=[
            KeyFigure("Trials counted", f"{sweep['counted']:,}", outside),
            KeyFigure("Chosen trials with an edge", f"{edges:,} of {len(chosen):,}"),
            KeyFigure("Probability of overfitting", number(worst, ".0%"), "the highest of the chosen trials'"),
        ],
        reasons=[
            f"{_title(row)}: {row['verdict']}, {share(row['net_return'])} net ({row['name']})" for row in _chosen(sweep)
        ],
        warnings=sweep["warnings"],
    )


def _spelt(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _settings(row: SweepTrial) -> str:
    return ", ".join(f"{name} = {_spelt(value)}" for name, value in row["varied"].items())


def _title(row: SweepTrial) -> str:
    return f"{row['instrument']} with {_settings(row)}" if row["varied"] else str(row["instrument"])


def _contest(sweep: SweepSummary, chosen: SweepTrial, trials: Path) -> Iterator[Card]:
    rows = [row for row in sweep["trials"] if row["contest"] == chosen["contest"] and row["verdict"]]
    validated = chosen["validation"] is not None
    rows.sort(key=lambda row: (not row["chosen"], -(row["validation"] if validated else row["net_return"])))
    subject = f"{chosen['instrument']}, tested from {moment(chosen['test_start'])}"
    yield _curves(subject, rows, trials)
    if validated:
        yield _validation_against_test(chosen["instrument"], rows)
    header = ["Folder", *chosen["varied"], "Validation t", "Net return", "Sharpe", "Trades", "Deflated", "Verdict"]
    cells = [
        [
            row["name"],
            *map(_spelt, row["varied"].values()),
            number(row["validation"]),
            share(row["net_return"]),
            f"{number(row['sharpe'])} per {row['sharpe_period']}",
            f"{row['trades']:,}",
            number(row["deflated_sharpe"], ".1%"),
            row["verdict"],
        ]
        for row in rows
    ]
    caption = "Best validation first. The later columns are of the test rows: to choose by them is hindsight."
    if not validated:
        caption = (
            "Positions have no validation rows. The best t-statistic is first, and the bar allows for that choice."
        )
    yield Table(subject, header, cells, caption, wide=True, highlight_first=True)


def _curves(subject: str, rows: Sequence[SweepTrial], trials: Path) -> Chart:
    traces = []
    # Evenly over the ranking, so that the losers are shown too. The chosen one is drawn last, on top.
    for rank in np.unique(np.linspace(0, len(rows) - 1, _MOST_CURVES).round().astype(int))[::-1]:
        curve = read_table(trials / rows[rank]["name"] / "curves.parquet", ["time", "trader"])
        curve = curve.iloc[charts.downsample(curve.trader.to_numpy(), _CURVE_POINTS)]
        code, width = (GREY, 1.0) if rank else (FOX, 2.6)
        traces.append(line(curve.time, curve.trader, plain(_settings(rows[rank])), code, width))
    caption = "Running profit after costs, as a share of capital. The chosen trial is in orange."
    caption += f" Of {len(rows):,} trials, {len(traces)} are drawn." * (len(traces) < len(rows))
    return Chart(subject, caption, traces, {"yaxis": PERCENT, "showlegend": False, "hovermode": "closest"})


def _validation_against_test(instrument: str, rows: Sequence[SweepTrial]) -> Chart:
    traces = [
        dots(
            [row["validation"] for row in part],
            [row["net_return"] for row in part],
            name,
            code,
            size=size,
            text=[plain(_settings(row)) for row in part],
        )
        for name, code, size, part in (("Others", GREY, 7, rows[1:]), ("Chosen", FOX, 11, rows[:1]))
    ]
    layout = {
        "xaxis": axis("t-statistic on the first validation part"),
        "yaxis": axis("Net return on the test rows", **PERCENT),
        "hovermode": "closest",
    }
    caption = "If the dots do not rise to the right, validation could not tell the better settings from the worse."
    return Chart(f"{instrument}: validation against test", caption, traces, layout)
