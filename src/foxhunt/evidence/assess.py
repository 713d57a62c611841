"""Everything that a run's test results support, as a summary, curves for the report, and a trial for the study."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice, product
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from foxhunt.core import progress
from foxhunt.core.text import strict
from foxhunt.core.threads import in_the_background
from foxhunt.data.pool import join
from foxhunt.data.series import Floats
from foxhunt.evidence import baselines, significance
from foxhunt.evidence.attribution import attribute, profit_by
from foxhunt.evidence.beta import beta_profit
from foxhunt.evidence.diagnosis import diagnose
from foxhunt.evidence.explanation import explain, profit_by_signal
from foxhunt.evidence.findings import Findings
from foxhunt.evidence.inputs import InputImportance, rank_inputs
from foxhunt.evidence.leaks import Leak
from foxhunt.evidence.metrics import Periods, brief, performance, sharpe
from foxhunt.evidence.ranking import measure_ranking
from foxhunt.evidence.record import TrackRecord
from foxhunt.evidence.resting import resting_orders
from foxhunt.evidence.settings import EvidenceSettings
from foxhunt.evidence.signal import PreTestResult, after_costs, measure_signals
from foxhunt.evidence.study.trial import Trial, common_returns, deflated_among
from foxhunt.evidence.summary import Baseline, FoldSummary, Result, Subset, Summary
from foxhunt.evidence.verdict import judge
from foxhunt.evidence.warnings import find_warnings, with_warnings
from foxhunt.market.ledger import Earnings, Ledger
from foxhunt.market.portfolio import AnyBacktest
from foxhunt.training.splits import Fold

_RANDOM_DECISIONS = 1_000_000
"""About how many decisions all the random traders make together."""

T = TypeVar("T")


@dataclass(frozen=True)
class FoldResult:
    """A ledger and the backtest that it came from are all that a verdict needs. The rest adds comparisons."""

    backtest: AnyBacktest
    ledger: Ledger
    fold: Fold | None = None
    seed_ledgers: Sequence[Earnings] = ()
    in_sample: Earnings | None = None
    """The same policy on the last stretch of its training rows."""
    strategies: Mapping[str, Floats] = field(default_factory=dict)
    """Other traders, by name: the exposure that each orders at each decision."""
    baseline_backtest: AnyBacktest | None = None
    """For buy and hold and the `strategies`, where `backtest` has lots that only the trader chose."""
    signals: Mapping[str, Floats] = field(default_factory=dict)
    """Forecasts for the diagnosis, by name and on any scale. A strategy without one here is read by its exposure."""
    pre_test: Sequence[PreTestResult] = ()
    """How some of the `signals` did before the test."""
    inputs: InputImportance | None = None
    band_horizon: int | None = None
    """Of the forecasts that the `strategies` trade in a band."""
    score: Floats | None = None
    """How a portfolio's members are ranked at each decision."""
    parts: Mapping[str, Floats] = field(default_factory=dict)
    """What the model and each of the user's signals added to the exposure at each decision."""


class Evidence(NamedTuple):
    summary: Summary
    """Strict JSON."""
    curves: pd.DataFrame
    """`row`, `time`, and the running net result of the trader and of each thing that it is compared with."""
    trial: Trial


@progress.task("Weighing the evidence")
def assess(
    settings: EvidenceSettings,
    results: Sequence[FoldResult],
    rivals: Sequence[Trial],
    seed: int,
    horizons: Sequence[int] = (),
    leaks: Sequence[Leak] = (),
) -> Evidence:
    """Judge the folds' test results. `rivals` are the other trials on this data, each of which raises the bar.

    `horizons` are more distances at which to look for a leak, and `leaks` those found outside the data's columns.
    """
    rng, record = np.random.default_rng(seed), TrackRecord((result.backtest, result.ledger) for result in results)
    long = any(len(result.ledger.rows) > baselines.LONG for result in results)
    rules = in_the_background(_trade_baselines, results, wait=long)
    found = Findings(settings, record, horizons, len(rivals) + 1, rng, leaks)
    summary, curves = judge(settings, found) | performance(record, found.periods), _Curves(found)
    edges = record.data.time[curves.columns["row"]]
    trial = Trial.of(summary["verdict"], summary["net_return"], edges, found.periods.sums(record.excess))
    summary |= _uncertainty(settings, found, [trial, *rivals], rng)
    summary |= {
        "baselines": _baselines(curves, rules.result(), results[0].band_horizon)
        | _random(curves, settings, found, rng),
        "stress": {
            "doubled_costs": curves.add("doubled_costs", join(map(baselines.doubled_costs, record.ledgers))),
            "one_row_late": curves.add("one_row_late", found.late),
        },
        "folds": [_fold(result, found) for result in results],
        "seeds": [
            curves.add_ledgers(f"seed_{number}", by_fold)
            for number, by_fold in enumerate(zip(*(result.seed_ledgers for result in results), strict=True))
        ],
        "in_sample": _in_sample([result.in_sample for result in results if result.in_sample], found),
        "leaks": [{key: value for key, value in leak._asdict().items() if value != ""} for leak in found.leaks],
        "suspect_profit": {suspect.kind: suspect.timing for suspect in found.suspects},
        "profit_by": profit_by(record),
        "decide_every": record.rules.grid.decide_every,
    }
    if importance := [result.inputs for result in results if result.inputs]:
        summary["inputs"] = rank_inputs(settings, importance)
    if attributed := attribute(record, found.periods):
        summary["portfolio"], risk = attributed
        curves.columns |= risk
        traced, curves.columns["market"] = explain(record, found.periods, results[-1].score, results[-1].parts)
        summary["portfolio"] |= traced
    if all(result.parts for result in results):
        summary["profit_by"]["signal"] = profit_by_signal(record, [result.parts for result in results])
    if found.benchmark is not None:
        summary |= _above_benchmark(found, found.benchmark)
        curves.add("benchmark", record.net - record.excess)
    scored = [(own.backtest, own.score) for own in results if own.score is not None]
    if scored and (ranking := measure_ranking(*zip(*scored, strict=True))):
        summary |= {"rank_ic": ranking["by_horizon"][0]["rank_ic"], "ranking": ranking}
    if resting := resting_orders(record):
        summary["resting"] = resting
    signals = _in_all([{**result.strategies, **result.signals} for result in results])
    summary["signal"], curves.columns["signal"] = measure_signals(found, signals, results[0].pre_test)
    summary = with_warnings(summary, find_warnings(found, summary))
    return Evidence(diagnose(settings, strict(summary)), pd.DataFrame(curves.columns), trial)


def _in_all(folds: Sequence[Mapping[str, T]]) -> dict[str, list[T]]:
    """For each name that all folds have, their values."""
    return {name: [fold[name] for fold in folds] for name in folds[0] if all(name in fold for fold in folds)}


class _Curves:
    """Keeps each result only at the periods' ends, so that its long arrays can be freed."""

    def __init__(self, found: Findings) -> None:
        self.periods, record = found.periods, found.record
        rows = record.rows[self.periods.ends]
        self.columns: dict[str, Any] = {"row": rows, "time": record.data.stamps()[rows]}
        self.add("trader", record.net)
        self.add("drift", record.drift)

    def add(self, name: str, net: Floats) -> Result:
        self.columns[name] = np.append(0.0, np.cumsum(self.periods.sums(net)))
        return brief(net, self.periods)

    def add_ledgers(self, name: str, ledgers: Sequence[Earnings]) -> Result:
        return self.add(name, join(one.net for one in ledgers)) | {"trades": sum(one.trades for one in ledgers)}


def _uncertainty(
    settings: EvidenceSettings, found: Findings, trials: Sequence[Trial], rng: np.random.Generator
) -> Summary:
    returns, traded = found.periods.sums(found.record.excess), found.record.trades > 0
    (skew, kurtosis), common = significance.moments(returns), common_returns(trials)
    net = found.periods.sums(found.record.net)
    interval = significance.sharpe_interval(net, settings.confidence, settings.bootstrap_draws, rng)
    return {
        "confidence": settings.confidence,
        "t_statistic": found.profit.t,
        "drift_return": found.record.drift.sum(),
        "timing_return": found.timing.total,
        "timing_t_statistic": found.timing.t,
        "independent_bets": found.bets,
        "sharpe_interval": list(interval * found.periods.scale),
        "skew": skew if traded else None,
        "kurtosis": kurtosis if traded else None,
        "probabilistic_sharpe": deflated_among(returns, trials[:1]) if traded else None,
        "deflated_sharpe": deflated_among(returns, trials) if traded else None,
        "overfitting_probability": None if common is None else significance.overfitting_probability(common),
    }


def _above_benchmark(found: Findings, benchmark: float) -> Summary:
    excess, scale = found.periods.sums(found.record.excess), found.periods.scale
    figures: Summary = {"information_ratio": sharpe(excess) * scale, "tracking_error": excess.std() * scale}
    return figures | {"benchmark_return": benchmark, "excess_return": found.profit.total}


@progress.task("Trading the baselines")
def _trade_baselines(results: Sequence[FoldResult]) -> dict[str, list[tuple[Earnings, Floats]]]:
    """Each one's earnings in each fold, and the part of them that is drift."""
    backtests = [result.baseline_backtest or result.backtest for result in results]
    rules = _in_all([result.strategies for result in results])

    def trade(name: str, fold: int) -> tuple[Earnings, Floats]:
        if name not in rules:
            return baselines.buy_and_hold(backtests[fold]).earnings, np.zeros(0)
        traded = backtests[fold].brief(*baselines.as_a_rule(rules[name][fold]))
        return traded.earnings, beta_profit(backtests[fold], traded)

    names = ["buy_and_hold", *rules]
    each = iter(baselines.in_parallel(trade, backtests, *zip(*product(names, range(len(results))), strict=True)))
    return {name: list(islice(each, len(results))) for name in names}


def _baselines(
    curves: _Curves, traded: Mapping[str, Sequence[tuple[Earnings, Floats]]], horizon: int | None
) -> dict[str, Baseline]:
    figures: dict[str, Baseline] = {"flat": {"net_return": 0.0, "sharpe": 0.0, "max_drawdown": 0.0, "trades": 0}}
    for name, folds in traded.items():
        ledgers, drift = zip(*folds, strict=True)
        figures[name] = {**curves.add_ledgers(name, ledgers)}
        if name != "buy_and_hold":
            figures[name]["t_statistic"] = after_costs(join(own.net for own in ledgers), join(drift), curves.periods)
        if name.endswith("_band"):
            figures[name]["horizon"] = horizon
    return figures


def _random(
    curves: _Curves, settings: EvidenceSettings, found: Findings, rng: np.random.Generator
) -> dict[str, Baseline]:
    """The figures and the curve of the random trader with the middle result, and the range of all their curves."""
    record = found.record
    cells = sum(len(own.legs) * len(own.rows) // own.rules.grid.decide_every for own in record.backtests)
    draws = min(settings.random_draws, max(_RANDOM_DECISIONS // max(cells, 1), 1))
    if not draws or not record.trades:
        return {}

    def draw(rng: np.random.Generator) -> list[Earnings]:
        return [baselines.random_trader(*fold, rng).earnings for fold in record.folds]

    figures, each = [], []
    for ledgers in baselines.in_parallel(draw, record.backtests, rng.spawn(draws)):
        figures.append(curves.add_ledgers("random", ledgers))
        each.append(curves.columns["random"])
    returns = np.array([own["net_return"] for own in figures])
    middle = int(np.argsort(returns)[draws // 2])
    curves.columns |= {"random": each[middle], "random_low": np.min(each, 0), "random_high": np.max(each, 0)}
    return {"random": {**figures[middle], "draws": draws, "beaten": (returns < record.net.sum()).sum()}}


def _like_the_test(ledgers: Sequence[Earnings], found: Findings) -> Subset:
    """Figures of other rows than the whole test period, with its length of period and its scale of Sharpe ratio."""
    net, whole = join(ledger.net for ledger in ledgers), found.periods
    count = int(np.clip(round(len(net) * (len(whole.edges) - 1) / len(found.record.net)), 1, len(net)))
    periods = Periods(np.arange(count + 1) * len(net) // count, whole.span)
    ratio, trades = sharpe(periods.sums(net)) * whole.scale, sum(ledger.trades for ledger in ledgers)
    return {**brief(net, periods), "sharpe": ratio, "trades": trades, "rows": len(net)}


def _fold(result: FoldResult, found: Findings) -> FoldSummary:
    rows = result.ledger.rows
    first, last = found.record.data.stamps()[[rows[0], rows[-1]]]
    train, validation, test = ([part.start, part.stop] for part in result.fold or Fold(range(0), range(0), rows))
    return {
        "train": train,
        "validation": validation,
        "test": test,
        "first_time": first.isoformat(),
        "last_time": last.isoformat(),
        "lot": result.backtest.lot,
        **_like_the_test([result.ledger], found),
        "seed_returns": [ledger.net.sum() for ledger in result.seed_ledgers],
        "in_sample_sharpe": _like_the_test([result.in_sample], found)["sharpe"] if result.in_sample else None,
    }


def _in_sample(ledgers: Sequence[Earnings], found: Findings) -> Subset | None:
    if not ledgers:
        return None
    figures = _like_the_test(ledgers, found)
    # The standard error of the difference between this Sharpe ratio and the test's.
    return figures | {"gap_error": np.sqrt((1 + len(found.record.net) / figures["rows"]) / found.periods.span.periods)}
