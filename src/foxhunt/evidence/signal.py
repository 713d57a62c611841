"""What the signals at hand are worth before costs, and whether that lasted. The positions are always one of them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from foxhunt.data.pool import join
from foxhunt.data.series import Floats
from foxhunt.evidence.baselines import in_parallel
from foxhunt.evidence.findings import Findings
from foxhunt.evidence.gross import GrossReturns, in_blocks, less_drift
from foxhunt.evidence.metrics import Periods, sharpe
from foxhunt.evidence.summary import Fall, PricedRule, SignalSource, SignalSummary
from foxhunt.market.layout import Layout
from foxhunt.market.ledger import COSTS
from foxhunt.stats.significance import standard_error, t_statistic

CUTS = (1 / 8, 1 / 4, 1 / 2, 3 / 4)
"""The shares of the test period after which a signal may have faded."""
_FITTED = 5.0
"""The t-statistic that a search among thousands of terms can reach on its own training rows by chance."""
_PARTS = 8


class PreTestResult(NamedTuple):
    """How a signal did before the test period."""

    name: str
    t: float
    moments: float


def before_the_test(name: str, gross: GrossReturns, signal: Floats, parts: int) -> list[PreTestResult]:
    """The result up to the end of each of these equal `parts`. The signal must be out of sample after the first."""
    sums = np.array_split(_timing_sums(gross, signal), parts)
    length = len(gross.backtest.rows) / parts
    return [PreTestResult(name, t_statistic(np.concatenate(sums[: n + 1])), n * length) for n in range(1, parts)]


def in_training(name: str, gross: GrossReturns, signal: Floats) -> PreTestResult:
    """The result of a signal that was fitted to these same rows, marked down by what fitting alone can give."""
    t = max(t_statistic(_timing_sums(gross, signal)), 0)
    return PreTestResult(name, float(np.sqrt(max(t**2 - _FITTED**2, 0))), len(gross.backtest.rows))


def _timing_sums(gross: GrossReturns, signal: Floats) -> Floats:
    return in_blocks(gross.timing(in_proportion(gross.standardised(signal))))


def in_proportion(standard: Floats) -> Floats:
    """A whole lot at twice the signal's usual size."""
    return np.clip(standard / 2, -1, 1)


def after_costs(net: Floats, drift: Floats, periods: Periods) -> float:
    """The lower of the t-statistics of the net profit and of its timing."""
    return min(t_statistic(periods.sums(own)) for own in (net, less_drift(net, drift)))


def measure_signals(
    found: Findings, signals: Mapping[str, Sequence[Floats]], pre_test: Sequence[PreTestResult]
) -> tuple[SignalSummary, Floats]:
    """The summary's `signal`, and the running profit before costs of the strongest. Each signal comes fold by fold."""
    record, periods, folds = found.record, found.periods, found.record.gross
    terms = [fold.terms() for fold in folds]

    def timing(positions: Iterable[Floats]) -> Floats:
        return periods.sums(join(map(GrossReturns.timing, folds, positions)))

    def priced(rule: str, positions: Sequence[Floats], gross: Floats) -> PricedRule:
        value, fees, costs = 0.0, 0.0, []
        for fold, own, (price, crossing, fee, holding) in zip(folds, positions, terms, strict=True):
            size = fold.traded(own)
            value, fees = value + float(size @ price), fees + float(size @ fee)
            costs.append(fold.by_moment(size * crossing + np.abs(own) * fold.lot * holding))
        cost, bps = periods.sums(join(costs)), 1e4 / value if value else 0.0
        return {
            "rule": rule,
            "worth_bps": bps * gross.sum(),
            "error_bps": bps * standard_error(gross),
            "cost_bps": bps * cost.sum(),
            "fee_bps": bps * fees,
            "net_t_statistic": t_statistic(gross - cost),
        }

    def source(name: str, rules: Mapping[str, Sequence[Floats]]) -> SignalSource:
        """The first of the `rules` of trading gives the signal's own figures."""
        gross, positions = list(map(timing, rules.values())), next(iter(rules.values()))
        sums[name] = gross[0]
        return {
            "name": name,
            "t_statistic": t_statistic(sums[name]),
            "sharpe": sharpe(sums[name]) * periods.scale,
            "late_t_statistic": t_statistic(timing(map(Layout.late, [fold.layout for fold in folds], positions))),
            "rules": list(map(priced, rules, rules.values(), gross)),
        }

    def of_signal(name: str, each: Sequence[Floats]) -> SignalSource:
        standard = [fold.standardised(fold.each_row(own)) for fold, own in zip(folds, each, strict=True)]
        banded = list(map(GrossReturns.in_band, folds, standard))
        return source(name, {"in proportion": list(map(in_proportion, standard)), "in a band": banded})

    sums: dict[str, Floats] = {}
    sources = [source("positions", {"as ordered": record.ordered})]
    if value := record.column("traded").sum():
        # These were really traded, so the ledger knows their costs: deep levels, resting orders and all.
        paid, rule = {name: 1e4 * record.column(name).sum() / value for name in COSTS}, sources[0]["rules"][0]
        rule |= {"cost_bps": sum(paid.values()), "fee_bps": paid["fees"], "net_t_statistic": found.timing.t}
    sources += in_parallel(of_signal, record.backtests, signals, signals.values())
    sums = {one["name"]: sums[one["name"]] for one in sources}
    sources.sort(key=lambda one: (not sums[one["name"]].any(), -one["t_statistic"]))

    best, stamps = sums[sources[0]["name"]], record.data.stamps()
    starts = [stamp.isoformat() for stamp in stamps[record.rows[periods.edges[:-1]]]]
    parts = [part for part in np.array_split(np.arange(len(best)), _PARTS) if len(part)]
    figures: SignalSummary = {
        "sources": sources,
        "over_time": [
            {
                "first_time": starts[part[0]],
                "sharpe": sharpe(best[part]) * periods.scale,
                "error": periods.scale / np.sqrt(len(part)),
            }
            for part in parts
        ],
        "falls": list(_falls(sums, pre_test, starts, len(record.rows))),
    }
    return figures, np.append(0.0, np.cumsum(best))


def _falls(
    sums: Mapping[str, Floats], pre_test: Sequence[PreTestResult], starts: Sequence[str], moments: int
) -> Iterator[Fall]:
    """At the start of the test and at each of `CUTS`: the best signal before, and how far it fell after."""
    count = len(starts)
    before = {0: [(one.t, one.name, one.moments * count / moments) for one in pre_test if one.name in sums]}
    for cut in sorted({round(share * count) for share in CUTS} - {0, count}):
        before[cut] = [(t_statistic(own[:cut]), name, cut) for name, own in sums.items()]
    for cut, candidates in before.items():
        if candidates:
            early, name, length = max(candidates)
            late, left = {key: t_statistic(own[cut:]) for key, own in sums.items()}, count - cut
            yield {
                "name": name,
                "time": starts[cut],
                "test_share": cut / count,
                "t_before": early,
                "t_after": max(late.values()),
                "t_of_fall": (early / np.sqrt(length) - late[name] / np.sqrt(left)) / np.sqrt(1 / length + 1 / left),
            }
