"""Simple traders and stressed copies of the policy, all through the backtest that the policy used."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from foxhunt.core.arrays import carried
from foxhunt.core.threads import cpu_cores, parallel_map
from foxhunt.data.pool import join
from foxhunt.data.series import Floats
from foxhunt.market.account import Chooser
from foxhunt.market.backtest import Backtest, as_given, beyond_impact
from foxhunt.market.ledger import COSTS, Ledger, Traded
from foxhunt.market.portfolio import AnyBacktest, PortfolioBacktest

LONG = 2**18
_ROWS_AT_ONCE, _MOST_THREADS = 2**22, 6

T = TypeVar("T")


def in_parallel(function: Callable[..., T], backtests: Sequence[AnyBacktest], *arguments: Iterable[Any]) -> list[T]:
    """`parallel_map` of work on such `backtests`, with fewer threads where it would not all fit in memory."""
    if any(len(backtest.rows) > LONG for backtest in backtests):
        return list(map(function, *arguments))
    room = _ROWS_AT_ONCE // max(len(backtest.data_rows) for backtest in backtests)
    return parallel_map(function, *arguments, threads=min(max(room, 2), _MOST_THREADS, cpu_cores()))


def as_a_rule(target: Floats) -> tuple[Chooser, tuple[Floats, np.ndarray]]:
    """Cross to a fixed `target` at each decision."""
    return beyond_impact, (target.astype(np.float64, copy=False), np.broadcast_to(False, len(target)))


def crossing(backtest: AnyBacktest, target: Floats) -> Ledger:
    return backtest.trade(*as_a_rule(target))


def buy_and_hold(backtest: AnyBacktest) -> Traded:
    """In a portfolio, everything at equal risk, with no limit that would hedge it away."""
    if isinstance(backtest, PortfolioBacktest) and backtest.rules.sizing and backtest.rules.sizing.optimised:
        backtest = replace(backtest, risk=None)
    return backtest.brief(*as_a_rule(np.broadcast_to(1.0, len(backtest.decision_rows))))


def random_trader(backtest: AnyBacktest, ledger: Ledger, rng: np.random.Generator) -> Traded:
    """The policy's own orders, rotated in time and mirrored at random: the same turnover and sizes, and no knowledge.

    Rotation alone brings later orders to earlier rows, whose moves they know. The mirror makes that as likely to lose.
    """
    levels, (target, rest) = backtest.rules.grid.levels, _orders(backtest, ledger)
    sizes = np.array([len(target)] if len(ledger.legs) == 1 else backtest.layout.sizes)
    starts, shifts = np.cumsum(sizes) - sizes, rng.integers(sizes // 10, sizes - sizes // 10)
    mirrored = np.logical_or.reduceat(target != 0, starts) & (rng.random(len(sizes)) < 0.5)
    first, size, shift, mirror = (np.repeat(own, sizes) for own in (starts, sizes, shifts, mirrored))
    rows = first + (np.arange(len(target)) - first - shift) % size
    target = np.where(mirror, min(levels) + max(levels) - target[rows], target[rows])
    return backtest.brief(as_given, (target, rest[rows]))


def one_row_late(backtest: AnyBacktest, ledger: Ledger) -> Traded:
    """Each order sets out only once it would have arrived, at the first real price after its decision."""
    if isinstance(backtest, Backtest):
        return backtest.trade(as_given, _orders(backtest, ledger), late=1)
    (target, rest), bars, rows = _orders(backtest, ledger), backtest.portfolio.bars, backtest.decision_rows
    assert bars.liquidity is not None
    real = ~bars.stale[rows] & ((bars.liquidity.locked[rows] == 0) | backtest.rules.fills.idealised)
    real[backtest.layout.starts] = True
    return backtest.brief(as_given, (carried(backtest.layout.late(target), real), rest))


def replayed(backtest: AnyBacktest, ledger: Ledger) -> Ledger:
    """The decisions of `ledger`, in a backtest that may have other rules."""
    return backtest.trade(as_given, _orders(backtest, ledger))


def doubled_costs(ledger: Ledger) -> Floats:
    """Net profit by row if every cost were paid twice. Rebates, funding received and spread earned stay as they are."""
    return ledger.net - sum(np.maximum(getattr(ledger, name), 0) for name in COSTS)


def _orders(backtest: AnyBacktest, ledger: Ledger) -> tuple[Floats, np.ndarray]:
    """Each decision's target and whether the latest order rested, so that a miss is retried alike."""
    every = backtest.rules.grid.decide_every
    target, rest = (join(getattr(leg, name)[::every] for leg in ledger.legs) for name in ("target", "rest"))
    return target, carried(rest, rest | (np.diff(ledger.exposure[::every], prepend=0.0) != 0)) if rest.any() else rest
