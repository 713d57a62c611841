"""The user's own signals and the trader's exposure, each smoothed and weighted into one exposure."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import Array, Float
from scipy.optimize import nnls

from foxhunt.data.series import Floats, Ints
from foxhunt.stats.averages import fading_sum, poles, running_mean
from foxhunt.stats.regression import inverse
from foxhunt.stats.significance import t_statistic

MODEL = "model"
POLES = (0.0, *poles(2, 8, 32).tolist())
_CLEARLY = 0.3
"""By how much more smoothing must raise a t-statistic."""
_LEAST_SPREAD = 1.0
"""Between the signals' true t-statistics, before any are seen."""
_UNRELATED = 0.3
"""How far their correlations are shrunk toward none."""


@dataclass(frozen=True)
class Blend:
    """The model's entry comes first, and then one for each signal. No weight is negative."""

    weights: tuple[float, ...]
    poles: tuple[float, ...]

    @classmethod
    def fit(cls, profits: Float[np.ndarray, "blocks poles signals"], exposures: Floats, instrument: Ints) -> Self:
        """`profits` are each one's alone, after costs. Their t-statistics are shrunk toward their common mean."""
        each = t_statistic(profits, centred=True)
        chosen = (each - _CLEARLY * np.arange(len(POLES))[:, None]).argmax(0)
        profits, t = profits[:, chosen, np.arange(len(chosen))], each[chosen, np.arange(len(chosen))]
        precision, weights = inverse(profits.std(0)), np.zeros(len(t))
        if (held := precision > 0).any():
            spread, common = max(t[held].var() * 1.5 - 1, _LEAST_SPREAD), max(t[held].mean(), 1)
            believed = (common + (t - common) * spread / (spread + 1)) * held
            standard = (profits - profits.mean(0)) * precision
            related = (1 - _UNRELATED) * standard.T @ standard / len(standard) + _UNRELATED * np.eye(len(t))
            root = np.linalg.cholesky(related)
            weights = nnls(root.T, np.linalg.solve(root, believed))[0] * precision
        weights = weights if weights.any() else np.append(0.0, np.ones(len(t) - 1))
        blend = cls(tuple((weights / weights.sum()).tolist()), tuple(POLES[place] for place in chosen))
        # Unrelated signals cancel in part. Their sum is to be as large as they are alone.
        parts = blend.history(exposures, instrument)
        scale = np.clip(abs(parts).sum() / max(abs(parts.sum(1)).sum(), 1e-300), 1, len(t) ** 0.5)
        return cls(tuple(float(scale * weight) for weight in blend.weights), blend.poles)

    def history(self, exposures: Floats, instrument: Ints) -> Floats:
        """Each one's part of the exposure, at rows in the order of the pool."""
        return np.column_stack([*map(smoothed, exposures.T, self.poles, [instrument] * len(self.poles))]) * self.weights

    def step(self, memory: Array, exposures: Array) -> tuple[Array, Array]:
        memory = running_mean(memory, exposures, np.array(self.poles))
        return memory, memory * np.array(self.weights)


def smoothed(values: Floats, pole: float, instrument: Ints) -> Floats:
    """Each instrument's moving average, from 0."""
    return fading_sum((1 - pole) * values, pole * (np.diff(instrument, prepend=-1) == 0))
