"""Warnings: what a careful reader should know, whatever the verdict."""

from collections.abc import Iterable, Iterator

import numpy as np

from foxhunt.core.text import counted, days_text, percent
from foxhunt.data.health.defects import KINDS
from foxhunt.data.health.summary import health
from foxhunt.data.pool import Pool
from foxhunt.evidence.findings import Findings
from foxhunt.evidence.summary import Attribution, Summary
from foxhunt.evidence.survivorship import only_survivors
from foxhunt.evidence.verdict import blame, on_your_word

BASELINES = {
    "flat": "Flat",
    "buy_and_hold": "Buy and hold",
    "forecast_band": "Band on the forecast",
    "linear_band": "Band on a linear forecast",
    "twelve_month_sign": "Sign of the last 12 months",
    "trend": "Trend following",
    "trend_and_carry": "Trend and carry",
    "ridge": "Pooled ridge",
    "random": "Random, equal turnover",
}

_CONSTANT = 0.99
_FEW_DAYS = 20
_TOO_GOOD = 6.0
_HIGH_LEVERAGE = 5.0
_OFF_TARGET = 0.25
_ROUNDED_AWAY = 0.1
_GRAVE = ("heikin_ashi", "unit_change", "split", "unapplied")
"""Defects that distort any result. The others are warned of only if they made a profit, or are widespread."""
_WIDESPREAD = 0.25
_FEW_FILLS, _ENOUGH_ORDERS = 0.05, 20

Notice = tuple[str, str]
"""A warning's kind and its text."""


def with_warnings(summary: Summary, added: Iterable[Notice] = (), *, drop: str = "", first: bool = False) -> Summary:
    """`summary` without its warnings of the kind `drop`, and with those `added` at the end, or else `first`."""
    had = zip(summary.get("warning_kinds", []), summary.get("warnings", []), strict=True)
    kept = [(kind, text) for kind, text in had if kind != drop]
    now = [*added, *kept] if first else [*kept, *added]
    return summary | {"warnings": [text for _, text in now], "warning_kinds": [kind for kind, _ in now]}


def find_warnings(found: Findings, summary: Summary) -> Iterator[Notice]:
    """The gravest come first."""
    yield from _too_good(found)
    yield from _defects(found)
    yield from _behaviour(found, summary)
    yield from _fragility(found, summary)
    yield from _consistency(summary)
    yield from _stale_prices(summary)
    if attribution := summary.get("portfolio"):
        yield from _universe(found, attribution)
    if summary["test_days"] < _FEW_DAYS:
        days = days_text(summary["test_days"])
        yield "little_data", f"Too little data: {days} of testing show how it does in only one kind of market."
    yield from resting_warnings(summary)


def _too_good(found: Findings) -> Iterator[Notice]:
    for leak in found.leaks:
        where = f" in {leak.symbol}" if leak.symbol else ""
        text = f'The column "{leak.column}" is a likely leak{where}: {leak.symptom()}.'
        yield "leak", f"{text} Check that each value was known when its row closed. If it was, see --vouch."
    yield from (("vouched", on_your_word(text)) for text in found.vouched)
    span = found.periods.span
    yearly = found.profit.t / np.sqrt(span.years or span.days / 252)
    # A simulated market's edge is as large as it was planted.
    if found.profit.low > 0 and yearly > _TOO_GOOD and not found.record.data.source.simulated:
        text = (
            f"This may be too good to be true: the pace is that of an annual Sharpe ratio above {_TOO_GOOD:g}. Look "
            "for stale, smoothed or back-filled prices, for features that saw the future, and for costs set too low."
        )
        yield "too_good", text


def _defects(found: Findings) -> Iterator[Notice]:
    yield from ((one.kind, blame(one, found.timing)) for one in found.suspects if not one.decisive)
    data, decisive = found.record.data, {suspect.kind: suspect.decisive for suspect in found.suspects}
    for defect in health(data):
        kind = defect["kind"]
        if decisive.get(kind, kind in _GRAVE or defect["rows"] > _WIDESPREAD * len(data)):
            yield kind, f"{defect['text']} {KINDS[kind].remedy}"


def _behaviour(found: Findings, summary: Summary) -> Iterator[Notice]:
    exposure = np.concatenate([own for ledger in found.record.ledgers for own in ledger.chosen_exposures])
    usual = float(np.median(exposure))
    share = np.mean(np.abs(exposure - usual) < 1e-6)
    if share >= _CONSTANT:
        held = f"held an exposure of {usual:+.2g}" if usual else "was flat"
        yield "constant", f"The trader hardly ever changed its position: it {held} on {share:.1%} of the test rows."
    costs, gross = sum(summary["costs"].values()), summary["gross_return"]
    if costs > max(0.75 * gross, found.profit.error):
        text = (
            f"The trader trades too much: {counted(summary['trades'], 'trade')} cost {percent(costs, signed=False)} of "
            f"capital, against {percent(gross)} before costs."
        )
        yield "churn", text
    if found.ruined:
        yield "ruin", "Losses reached the whole capital. The figures go on as if the account had been refilled."
    elif (peak := summary["peak_leverage"]) > _HIGH_LEVERAGE:
        yield "leverage", f"Positions reached {peak:,.1f} times the capital. Give a margin to limit them."


def _fragility(found: Findings, summary: Summary) -> Iterator[Notice]:
    if found.profit.t < 1:
        return
    doubled = summary["stress"]["doubled_costs"]["net_return"]
    if found.fades_when_late:
        late = f"{percent(found.timing.total)} to {percent((found.late - found.record.drift).sum())}"
        yield "late", f"The timing needs instant fills: one row late, its profit falls from {late}."
    if doubled <= 0:
        yield "costs", f"The profit does not survive doubled costs, which leave {percent(doubled)}."
    for name, rival in summary["baselines"].items():
        richer = rival["net_return"] > summary["net_return"] + found.profit.error
        if richer and rival["sharpe"] > summary["sharpe"] and name not in ("flat", "buy_and_hold", "random"):
            text = f"A simpler trader did better: {BASELINES[name].lower()} made {percent(rival['net_return'])}."
            yield "baseline", text
    yield from overfitting(summary)


def _stale_prices(summary: Summary) -> Iterator[Notice]:
    if held := summary["orders_held_up"]:
        text = (
            f"{counted(held, 'order')} had to wait for the next real price. Nothing fills on a bar with zero volume, "
            "on a repeated bar, against a price limit, or on the last book before a close or a long gap."
        )
        yield "held_up", text
    if exits := summary["assumed_exits"]:
        text = (
            f"The result assumes {counted(exits, 'exit')} at a price that nobody could get: the last before a "
            "delisting or a lasting halt, or that of an empty side of the book at a fold's end. Any loss "
            "after that price may be left out."
        )
        yield "assumed_exit", text


def _universe(found: Findings, portfolio: Attribution) -> Iterator[Notice]:
    if only_survivors(Pool(found.record.data).given):
        text = (
            "Hardly anything in this universe ever delists. If it was chosen from what trades today, it leaves out "
            "the failures, which flatters any trader that is long or that buys after falls."
        )
        yield "survivorship", text
    legs = [leg.ledger for leg in found.record.legs if leg.backtest.rules.instrument.quantity_step]
    wanted = sum(np.count_nonzero(leg.target[:-1]) for leg in legs)
    missed = sum(np.count_nonzero((leg.target != 0)[:-1] & (leg.units == 0)[:-1]) for leg in legs)
    if missed > _ROUNDED_AWAY * wanted:
        text = f"{missed / wanted:.0%} of the wanted positions round to no units. The capital is small for them."
        yield "rounding", text
    realised, target = portfolio["volatility"], portfolio["target_volatility"]
    if found.record.trades and not found.record.has_benchmark and abs(realised / target - 1) > _OFF_TARGET:
        why = " Caps, whole contracts that are large for the capital, or long spells flat can hold it down."
        text = f"Realised volatility was {realised:.1%} a year, against a target of {target:.1%}."
        yield "volatility", text + why * bool(realised < target)
    rest = portfolio["without_best"]
    from_best = found.record.net.sum() - rest["net_return"]
    if found.profit.t >= 1 and len(portfolio["instruments"]) > 3 and from_best > found.profit.total / 2:
        left = percent(rest["net_return"])
        yield "concentration", f"Most of the profit came from {rest['symbol']}. Without it, the result is {left}."


def overfitting(summary: Summary) -> Iterator[Notice]:
    overfit = summary["overfitting_probability"]
    if overfit is not None and overfit > 0.5 and summary["t_statistic"] >= 1:
        text = f"Picking the best of these trials is no help: the probability of overfitting is {overfit:.0%}."
        yield "overfit", text


def _consistency(summary: Summary) -> Iterator[Notice]:
    inside, outside = summary["in_sample"], summary["sharpe"]
    if inside and outside < inside["sharpe"] / 2 and inside["sharpe"] > max(outside, 0) + 2 * inside["gap_error"]:
        text = (
            f"It does much better where it trained: its Sharpe ratio is {inside['sharpe']:.2f} on training rows, "
            f"and {outside:.2f} on the test rows."
        )
        yield "train_test_gap", text
    results = [seed["net_return"] for seed in summary["seeds"]]
    if results and min(results) <= 0 < max(results):
        text = f"The seeds disagree: each alone made from {percent(min(results))} to {percent(max(results))}."
        yield "seeds", text


def resting_warnings(summary: Summary) -> Iterator[Notice]:
    orders, rate, resting = summary["orders_rested"], summary["fill_rate"] or 0.0, summary.get("resting")
    if orders >= _ENOUGH_ORDERS and rate < _FEW_FILLS:
        why = "Try a larger market.decide_every, or a market with more trades."
        if resting is None or resting["queue"] == "through":
            why = "Without a queue an order fills only when the price goes through it. A book with trades gives it one."
        filled = round(rate * orders)
        yield "few_fills", f"Almost nothing fills: {filled:,} of {counted(orders, 'resting order')}. {why}"
    if resting and summary["t_statistic"] >= 1 and (harsh := resting["harsh_queue"]["net_return"]) <= 0:
        text = (
            "The profit depends on the queue and the latency: with every cancel behind it and twice the latency, "
            f"the same decisions give {percent(harsh)}."
        )
        yield "queue", text
