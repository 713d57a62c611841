"""The linear baseline: multinomial logistic regression on one row's features, with a ridge chosen on validation."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax

_MOST_ROWS = 100_000
_RIDGES = (10.0, 1.0, 0.1, 0.01, 1e-3, 1e-4)


class LinearModel(NamedTuple):
    weights: NDArray[np.float32]
    """Of shape (3, inputs)."""
    intercept: NDArray[np.float32]

    @classmethod
    def fit(cls, x: NDArray, classes: NDArray, train: NDArray, validation: NDArray, frequencies: NDArray) -> Self:
        """Learn from the rows `train`, thinned evenly to 100,000.

        It starts from the class frequencies and weakens the ridge for as long as the rows `validation` gain by it.
        """
        prior, inputs = np.log(frequencies).astype(np.float32), x.shape[1]
        best = cls(np.zeros((3, inputs), np.float32), prior)
        if not len(train) or not len(validation):
            return best
        train, validation = (rows[:: -(-len(rows) // _MOST_ROWS)] for rows in (train, validation))
        seen, checked, truth = x[train], x[validation], classes[train] == np.arange(3)[:, None]
        mean, scale = seen.mean(0), np.maximum(seen.std(0), 1e-3)
        standard = np.column_stack([(seen - mean) / scale, np.ones(len(train), np.float32)])
        power, axes = np.linalg.eigh((standard.T @ standard).astype(float) / len(train))
        curvature = np.outer(frequencies * (1 - frequencies), np.maximum(power, 0))

        def objective(flat: NDArray, ridge: float) -> tuple[float, NDArray]:
            """In coordinates along which it curves about equally, so that a few steps find its minimum."""
            unit = (curvature + ridge) ** -0.5
            along = flat.reshape(3, -1) * unit
            log_p = log_softmax((along @ axes.T).astype(np.float32) @ standard.T + prior[:, None], 0)
            loss = -(log_p * truth).sum(dtype=np.float64) / len(train)
            gradient = (np.exp(log_p) - truth) @ standard @ axes / len(train)
            return loss + ridge * (along**2).sum() / 2, ((gradient + ridge * along) * unit).ravel()

        def validation_loss(model: Self) -> float:
            given = model._probabilities(checked)[np.arange(len(validation)), classes[validation]]
            return float(-np.log(given + 1e-12).mean(dtype=np.float64))

        along, least = np.zeros_like(curvature), validation_loss(best)
        for ridge in _RIDGES:
            start = (along * np.sqrt(curvature + ridge)).ravel()
            flat = minimize(objective, start, (ridge,), "L-BFGS-B", True, options={"maxiter": 60, "ftol": 1e-6}).x
            along = flat.reshape(3, -1) / np.sqrt(curvature + ridge)
            solved = (along @ axes.T).astype(np.float32)
            weights = solved[:, :-1] / scale
            model = cls(weights, prior + solved[:, -1] - weights @ mean)
            if (loss := validation_loss(model)) > least:
                break
            best, least = model, loss
        return best

    def predict(self, x: NDArray, rows: NDArray) -> NDArray[np.float32]:
        """Down, flat and up for each of `rows`."""
        out = np.empty((len(rows), 3), np.float32)
        for first in range(0, len(rows), _MOST_ROWS):
            part = slice(first, first + _MOST_ROWS)
            out[part] = self._probabilities(x[rows[part]])
        return out

    def _probabilities(self, x: NDArray) -> NDArray[np.float32]:
        return np.exp(log_softmax(self.weights @ x.T + self.intercept[:, None], 0)).T
