"""One try on a data set, and what a set of tries says about the latest."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from foxhunt.data.series import Floats, Ints
from foxhunt.evidence.metrics import sharpe
from foxhunt.evidence.significance import deflated_sharpe, moments

_POINTS = 512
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

    @classmethod
    def of(cls, verdict: str, net_return: float, edges: Ints, returns: Floats) -> "Trial":
        """From the returns of the periods between the times `edges`."""
        kept = np.unique(np.linspace(0, len(returns), _POINTS + 1).round().astype(int))
        return cls(
            verdict=verdict,
            net_return=net_return,
            t=sharpe(returns) * math.sqrt(len(returns)),
            time=tuple(edges[kept].tolist()),
            result=tuple(np.append(0.0, np.cumsum(returns))[kept].tolist()),
        )


def deflated_among(returns: Floats, trials: Sequence[Trial]) -> float:
    """The deflated Sharpe ratio of the one of `trials` that had these returns."""
    # Trials that happen to agree, or never finished, are still taken to vary as much as luck makes them.
    variance = max(float(np.var([t.t for t in trials if t.t is not None])), 1.0) / len(returns)
    return deflated_sharpe(sharpe(returns), len(returns), *moments(returns), len(trials), variance)


def common_returns(trials: Sequence[Trial], *, whenever: bool = False) -> Floats | None:
    """(periods, trials): returns over the time that the first trial shares with those that cover most of it.

    With `whenever`, the finished trials of other times follow, each with its own test period cut into as many parts.
    """
    own = np.array(trials[0].time)
    covers = [(t, np.mean((own >= t.time[0]) & (own <= t.time[-1])) >= 0.5) for t in trials if t.time]
    near, far = [t for t, close in covers if close], [t for t, close in covers if whenever and not close]
    if len(near) + len(far) < 2:
        return None
    shared = own[(own >= max(t.time[0] for t in near)) & (own <= min(t.time[-1] for t in near))]
    marks = shared[:: 1 + len(shared) // _COMMON_PERIODS]
    curves = [np.interp(marks, t.time, t.result) for t in near]
    curves += [np.interp(np.linspace(0, 1, len(marks)), np.linspace(0, 1, len(t.time)), t.result) for t in far]
    return np.diff(np.stack(curves, 1), axis=0)
