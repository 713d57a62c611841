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
from foxhunt.market.backtest import as_given, beyond_impact
from foxhunt.market.ledger import COSTS, Ledger, Traded
from foxhunt.market.portfolio import AnyBacktest, PortfolioBacktest

_LONG = 2**18
_ROWS_AT_ONCE = 2**23

T = TypeVar("T")


def in_parallel(function: Callable[..., T], backtests: Sequence[AnyBacktest], *arguments: Iterable[Any]) -> list[T]:
    """`parallel_map` of work on such `backtests`, with fewer threads where it would not all fit in memory."""
    if any(len(backtest.rows) > _LONG for backtest in backtests):
        return list(map(function, *arguments))
    room = _ROWS_AT_ONCE // max(len(backtest.data_rows) for backtest in backtests)
    return parallel_map(function, *arguments, threads=min(max(room, 1), cpu_cores()))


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
    levels, shuffled = backtest.rules.grid.levels, []
    for target, rest in _orders(backtest, ledger):
        shift = rng.integers(len(target) // 10, len(target) - len(target) // 10)
        target = min(levels) + max(levels) - target if target.any() and rng.random() < 0.5 else target
        shuffled.append((np.roll(target, shift), np.roll(rest, shift)))
    return backtest.brief(as_given, tuple(map(join, zip(*shuffled, strict=True))))


def one_row_late(backtest: AnyBacktest, ledger: Ledger) -> Ledger:
    if not isinstance(backtest, PortfolioBacktest):
        return replayed(backtest, ledger, late=1)
    shares = backtest.portfolio.shares[backtest.decision_rows]
    target, lot = (join(getattr(leg, name) for leg in ledger.legs) for name in ("target", "lot"))
    return backtest.holding(target, ledger.units * shares, lot * shares, late=1)


def replayed(backtest: AnyBacktest, ledger: Ledger, late: int = 0) -> Ledger:
    """The decisions of `ledger`, in a backtest that may have other rules."""
    return backtest.trade(as_given, tuple(map(join, zip(*_orders(backtest, ledger), strict=True))), late)


def doubled_costs(ledger: Ledger) -> Floats:
    """Net profit by row if every cost were paid twice. Rebates, funding received and spread earned stay as they are."""
    return ledger.net - sum(np.maximum(getattr(ledger, name), 0) for name in COSTS)


def _orders(backtest: AnyBacktest, ledger: Ledger) -> list[tuple[Floats, np.ndarray]]:
    """By instrument, each decision's target and whether the latest order rested, so that a miss is retried alike."""
    every, orders = backtest.rules.grid.decide_every, []
    for leg in ledger.legs:
        target, rest, exposure = leg.target[::every], leg.rest[::every], leg.exposure[::every]
        orders.append((target, carried(rest, rest | (np.diff(exposure, prepend=0.0) != 0)) if rest.any() else rest))
    return orders
