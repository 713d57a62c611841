"""The measurements that a verdict rests on."""

from collections.abc import Sequence

import numpy as np

from foxhunt.data.pool import join
from foxhunt.data.series import Floats
from foxhunt.evidence.artefacts import find_artefacts, settle_doubts
from foxhunt.evidence.baselines import in_parallel, one_row_late
from foxhunt.evidence.beta import effective_periods, portfolio_bets
from foxhunt.evidence.bounce import lives_on_reversal
from foxhunt.evidence.leaks import Leak, find_leaks
from foxhunt.evidence.metrics import Periods
from foxhunt.evidence.record import TrackRecord
from foxhunt.evidence.settings import EvidenceSettings
from foxhunt.evidence.significance import Estimate, estimate
from foxhunt.evidence.span import measure
from foxhunt.evidence.suspects import find_suspects

_KEPT_WHEN_LATE = 0.25
_STAGGERED_BARS = 3
"""The bars in a period, where bars that end at different moments overlap."""


class Findings:
    """Measures a track record. `trials` counts the tries on this data, this one included.

    `horizons` are more distances at which to look for a leak, and `position_leaks` were found outside the data.
    """

    def __init__(
        self,
        settings: EvidenceSettings,
        record: TrackRecord,
        horizons: Sequence[int],
        trials: int,
        rng: np.random.Generator,
        position_leaks: Sequence[Leak] = (),
    ) -> None:
        net, drift, shortest = record.net, record.drift, _shortest_period(record)
        periods = Periods.cut(len(net), shortest, measure(record.clock, settings.annualise_days))
        net_sums, timing_sums = periods.sums(record.excess), periods.sums(net - drift)
        # A constant position leaves only rounding errors, which must not be taken for evidence.
        timing_sums[np.abs(timing_sums) <= 1e-9 * periods.sums(np.abs(net))] = 0
        held = sum(portfolio_bets(ledger, shortest) for ledger in record.ledgers)
        bets = min(round(held), round(effective_periods(timing_sums)))
        tail, draws = settings.tail(trials), settings.bootstrap_draws
        profit, timing = (estimate(sums, bets, tail, draws, rng) for sums in (net_sums, timing_sums))
        self.record, self.periods, self.trials, self.bets = record, periods, trials, bets
        self.profit, self.timing, self.ruined = profit, timing, bool(np.cumsum(net).min() <= -1)
        """With a benchmark, `profit` is the return above it."""
        self.benchmark = float(net.sum() - profit.total) if record.has_benchmark else None

        self.late = join(
            in_parallel(lambda *fold: one_row_late(*fold).net, record.backtests, *zip(*record.folds, strict=True))
        )
        """The net profit of the same decisions one row late."""
        self.fades_when_late = timing.total > 0 and (self.late - drift).sum() < _KEPT_WHEN_LATE * timing.total

        def without(part: Floats, drift_in_it: Floats | float = 0.0) -> list[Estimate]:
            """The profit and the timing that are left when this `part` of the net profit is taken out."""
            rest = (record.excess - part, net - part - (drift - drift_in_it))
            return [estimate(periods.sums(own), max(bets, settings.min_bets), tail, draws, rng) for own in rest]

        defects = find_suspects(record, profit, timing, without)
        # Spikes and the like are undone by the next row too, and are the more exact cause.
        unexplained = self.fades_when_late and profit.t >= 1 and not any(defect.decisive for defect in defects)
        self.bounce = unexplained and lives_on_reversal(record)
        """Whether the profit comes from trading against the last move, and lasts one row."""

        artefacts = list(find_artefacts(record, without)) if min(profit.t, timing.t) >= 1 else []
        leaks = [*position_leaks, *find_leaks(record.data, tuple(horizons), record.ledgers[-1].rows.stop)]
        vouch = {*settings.vouch, *(leak.column for leak in position_leaks if "positions" in settings.vouch)}
        self.leaks, self.suspects, self.vouched = settle_doubts(leaks, defects, artefacts, vouch)


def _shortest_period(record: TrackRecord) -> int:
    """In moments. Like instruments with different stamps show one move many times, which must count as one result."""
    steps = join(np.diff(leg.moments) for leg in record.legs)
    bar = round(np.median(steps)) if len(steps) else 1
    return record.rules.grid.decide_every if bar == 1 else _STAGGERED_BARS * bar
