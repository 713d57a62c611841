"""The folds' backtests and ledgers, end to end as one test period."""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from foxhunt.data.pool import join
from foxhunt.data.series import Floats, Ints
from foxhunt.evidence.beta import benchmark_return, beta_profit
from foxhunt.evidence.gross import GrossReturns
from foxhunt.market.backtest import Backtest
from foxhunt.market.ledger import Ledger, Leg
from foxhunt.market.portfolio import AnyBacktest


class TradedLeg(NamedTuple):
    """One instrument in one fold."""

    instrument: int
    """Its place in the record's `instruments`."""
    backtest: Backtest
    ledger: Leg
    moments: Ints
    """Where its rows lie in the whole test period."""


class TrackRecord:
    """Arrays have a value for each moment of the test period, whether there is one instrument or many."""

    def __init__(self, folds: Iterable[tuple[AnyBacktest, Ledger]]) -> None:
        self.folds = list(folds)
        self.backtests, self.ledgers = zip(*self.folds, strict=True)
        self.data, self.rules = self.backtests[0].data, self.backtests[0].rules
        self.instruments = list({id(leg.data): leg.data for one in self.backtests for leg in one.legs}.values())
        self.net, self.trades = self.column("net"), sum(ledger.trades for ledger in self.ledgers)

    def column(self, name: str) -> Floats:
        return join(getattr(ledger, name) for ledger in self.ledgers)

    @cached_property
    def rows(self) -> Ints:
        """Each moment's place in the data's `time`."""
        return join(np.arange(ledger.rows.start, ledger.rows.stop) for ledger in self.ledgers)

    @property
    def clock(self) -> Ints:
        return self.backtests[0].clock[self.rows]

    @cached_property
    def drift(self) -> Floats:
        """The part of `net` that the mean exposure earned."""
        return join(beta_profit(*fold) for fold in self.folds)

    @property
    def has_benchmark(self) -> bool:
        return bool(self.rules.sizing and self.rules.sizing.benchmark)

    @cached_property
    def excess(self) -> Floats:
        """`net` less the benchmark's return, if there is one."""
        return self.net - join(map(benchmark_return, self.backtests)) if self.has_benchmark else self.net

    @cached_property
    def legs(self) -> list[TradedLeg]:
        numbers, legs, start = {id(series): number for number, series in enumerate(self.instruments)}, [], 0
        for backtest, ledger in self.folds:
            layout = backtest.layout
            for leg, own, places in zip(backtest.legs, ledger.legs, layout.split(start + layout.place), strict=True):
                legs.append(TradedLeg(numbers[id(leg.data)], leg, own, places))
            start += len(ledger.rows)
        return legs

    @cached_property
    def gross(self) -> list[GrossReturns]:
        """Each fold's. End to end, their rows are those of `legs`."""
        return list(map(GrossReturns, self.backtests))

    @cached_property
    def ordered(self) -> list[Floats]:
        """For each of `gross`, the positions that the trader asked for."""
        return [backtest.ordered(ledger) for backtest, ledger in self.folds]

    def by_moment(self, values: Iterable[np.ndarray]) -> Floats:
        """The sums at each moment of `values`, which end to end have a value for each row of `legs`."""
        return np.bincount(join(leg.moments for leg in self.legs), join(values), len(self.net)).astype(float)
