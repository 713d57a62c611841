"""One try on a data set, and what a set of tries says about the latest."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from foxhunt.data.series import Floats

_COMMON_PERIODS = 240


@dataclass(frozen=True)
class Trial:
    """A trial that was begun and never finished has only its key and label."""

    key: str = ""
    label: str = ""
    verdict: str | None = None
    net_return: float | None = None
    t: float | None = None
    """The Sharpe ratio over the whole test period, which is comparable whatever the rows' length."""
    time: tuple[int, ...] = ()
    result: tuple[float, ...] = ()
    """The running net result at each of `time`, from 0 at the first."""


def common_returns(trials: Sequence[Trial]) -> Floats | None:
    """(periods, trials): returns over the time that the first trial shares with those that cover most of it."""
    own = np.array(trials[0].time)
    near = [t for t in trials if t.time and np.mean((own >= t.time[0]) & (own <= t.time[-1])) >= 0.5]
    if len(near) < 2:
        return None
    shared = own[(own >= max(t.time[0] for t in near)) & (own <= min(t.time[-1] for t in near))]
    marks = shared[:: 1 + len(shared) // _COMMON_PERIODS]
    return np.stack([np.diff(np.interp(marks, t.time, t.result)) for t in near], 1)
