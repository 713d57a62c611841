"""The measurements that a verdict rests on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from foxhunt.core.threads import parallel_map
from foxhunt.data.pool import join
from foxhunt.data.series import Floats, Ints
from foxhunt.evidence.baselines import one_row_late
from foxhunt.evidence.beta import beta_profit, effective_periods, portfolio_bets
from foxhunt.evidence.leaks import Leak, find_leaks, strongest
from foxhunt.evidence.metrics import Periods, joined
from foxhunt.evidence.settings import EvidenceSettings
from foxhunt.evidence.significance import Estimate, estimate
from foxhunt.evidence.span import measure
from foxhunt.market.backtest import Backtest
from foxhunt.market.ledger import Ledger, Leg
from foxhunt.market.portfolio import AnyBacktest

_KEPT_WHEN_LATE = 0.25
_FROM_REVERSAL = 0.25
_STAGGERED_BARS = 3
"""In a period, where bars that end at different moments overlap."""

Legs = list[tuple[Backtest, Leg]]
"""One instrument's part in each fold."""


@dataclass(frozen=True)
class Findings:
    """Arrays have a value for each test row, the folds one after another."""

    rows: Ints
    periods: Periods
    net: Floats
    drift: Floats
    """The part of `net` that the mean exposure earned."""
    late: Floats
    """`net` of the same decisions one row late."""
    profit: Estimate
    timing: Estimate
    """Of `net` less `drift`."""
    trials: int
    trades: int
    bets: int
    ruined: bool
    fades_when_late: bool
    bounce: bool
    """The profit comes from trading against the last move, lasts one row, and no spread was there to pay."""
    leaks: list[Leak]


def examine(
    settings: EvidenceSettings,
    traded: Sequence[tuple[AnyBacktest, Ledger]],
    horizons: Sequence[int],
    trials: int,
    rng: np.random.Generator,
) -> Findings:
    """Measure the folds' ledgers as one test period. `trials` counts the tries on this data, this one included."""
    ledgers, first = [ledger for _, ledger in traded], traded[0][0]
    rows = np.concatenate([np.arange(ledger.rows.start, ledger.rows.stop) for ledger in ledgers])
    shortest = _shortest_period([backtest for backtest, _ in traded])
    periods = Periods.cut(len(rows), shortest, measure(first.clock[rows], settings.annualise_days))
    net, drift = joined(ledgers, "net"), np.concatenate([beta_profit(*pair) for pair in traded])
    late = joined([one_row_late(*pair) for pair in traded], "net")
    net_sums, timing_sums = periods.sums(net), periods.sums(net - drift)
    # A constant position leaves only rounding errors, which must not be taken for evidence.
    timing_sums[np.abs(timing_sums) <= 1e-9 * periods.sums(np.abs(net))] = 0
    bets = min(round(sum(portfolio_bets(x, shortest) for x in ledgers)), round(effective_periods(timing_sums)))
    tail = settings.tail(trials)
    profit, timing = (estimate(sums, bets, tail, settings.bootstrap_draws, rng) for sums in (net_sums, timing_sums))
    fades = timing.total > 0 and (late - drift).sum() < _KEPT_WHEN_LATE * timing.total
    instruments = _by_instrument(traded)

    def leaks_of(legs: Legs) -> list[Leak]:
        last = legs[-1][0]
        symbol = last.data.source.symbol if first.rules.sizing else ""
        return [leak._replace(symbol=symbol) for leak in find_leaks(last.data, horizons, last.rows.stop)]

    return Findings(
        rows=rows,
        periods=periods,
        net=net,
        drift=drift,
        late=late,
        profit=profit,
        timing=timing,
        trials=trials,
        trades=sum(ledger.trades for ledger in ledgers),
        bets=bets,
        ruined=bool(np.cumsum(net).min() <= -1),
        fades_when_late=bool(fades),
        bounce=bool(fades and _lives_on_reversal(instruments)),
        leaks=strongest(parallel_map(leaks_of, instruments)),
    )


def _shortest_period(backtests: Sequence[AnyBacktest]) -> int:
    """In moments. Twins whose stamps differ show one move many times, which must not pass for separate results."""
    if backtests[0].rules.sizing is None:
        return backtests[0].rules.grid.decide_every
    steps = join(np.diff(places) for backtest in backtests for places in backtest.places)
    bar = round(np.median(steps)) if len(steps) else 1
    return 1 if bar == 1 else _STAGGERED_BARS * bar


def _by_instrument(traded: Sequence[tuple[AnyBacktest, Ledger]]) -> list[Legs]:
    found: dict[int, Legs] = {}
    for backtest, ledger in traded:
        for leg, own in zip(backtest.legs, ledger.legs, strict=True):
            found.setdefault(id(leg.data), []).append((leg, own))
    return list(found.values())


def _lives_on_reversal(instruments: Sequence[Legs]) -> bool:
    """Whether moves with no spread tend to undo the one before, and that explains much of what was foreseen."""
    explained, foreseen = np.sum([_reversal(legs) for legs in instruments], 0)
    return bool(explained > _FROM_REVERSAL * foreseen > 0)


def _reversal(legs: Legs) -> tuple[float, float]:
    """In mean moves: what an instrument's orders foresaw by the undoing of its last move, and what in all."""
    moves, targets = [], []
    for backtest, ledger in legs:
        bars, level, rows = backtest.data.bars, backtest.venue.level, np.array(backtest.rows)
        if bars is not None and (bars.spread is None or not bars.spread[rows].any()):
            moves.append((level[rows] - level[np.maximum(rows - 1, 0)]) / (np.abs(np.diff(level)).mean() or 1))
            targets.append(ledger.target[:-1])
    if not moves:
        return 0.0, 0.0
    last, coming, target = join(own[:-1] for own in moves), join(own[1:] for own in moves), join(targets)
    slope = last @ coming / (last @ last) if last.any() else 0.0
    return min(slope, 0.0) * (target @ last), target @ coming
