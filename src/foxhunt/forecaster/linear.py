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
        mean, scale = x[train].mean(0), np.maximum(x[train].std(0), 1e-3)
        standard = np.vstack([((x[train] - mean) / scale).T, np.ones(len(train), np.float32)])
        truth = classes[train] == np.arange(3)[:, None]

        def objective(flat: NDArray, ridge: float) -> tuple[float, NDArray]:
            log_p = log_softmax(flat.reshape(3, -1).astype(np.float32) @ standard + prior[:, None], 0)
            loss = -(log_p * truth).sum(dtype=np.float64) / len(train)
            gradient = (np.exp(log_p) - truth) @ standard.T / len(train)
            return loss + ridge * flat @ flat / 2, gradient.ravel() + ridge * flat

        def validation_loss(model: Self) -> float:
            given = model.predict(x, validation)[np.arange(len(validation)), classes[validation]]
            return float(-np.log(given + 1e-12).mean(dtype=np.float64))

        flat, least = np.zeros(3 * (inputs + 1)), validation_loss(best)
        for ridge in _RIDGES:
            flat = minimize(objective, flat, (ridge,), "L-BFGS-B", True, options={"maxiter": 60, "ftol": 1e-6}).x
            solved = flat.reshape(3, -1).astype(np.float32)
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
            out[part] = np.exp(log_softmax(self.weights @ x[rows[part]].T + self.intercept[:, None], 0)).T
        return out
