"""The walk-forward folds, for scikit-learn."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import fft

from foxhunt.config import checked
from foxhunt.core.errors import DataError, naming_arguments
from foxhunt.data.series import Ints
from foxhunt.training.splits import SplitSettings, walk_forward

_WINDOWS = (2_000, 30_000)
"""The last training rows in which pooled instruments are sought: few for a small universe, and many for a large one."""
_FEWEST_VALUES = 32
_LEAST_ECHO = 0.02
_MARGIN = 1.5
"""For instruments that skip days, whose last rows reach further back."""


@dataclass(frozen=True)
class WalkForward:
    """Purged walk-forward folds with the test parts of a run, to pass to scikit-learn as `cv`.

    A label looks ahead, so the last rows before a test part would describe its first. Each instrument's last `gap`
    rows are therefore left out of training: set it to the label's horizon or more. Rows must be in the order of time,
    unless `groups` or an index level named time says when each is. A level named symbol tells instruments apart.
    A bare array, which `LassoCV` passes on, says neither. If its rows are those of several instruments, the gap is
    widened to cover them all.

    >>> [(len(train), int(test[0])) for train, test in WalkForward(folds=2).split(np.zeros((10_000, 3)))]
    [(5900, 6000), (7900, 8000)]
    """

    folds: int = 3
    test_fraction: float = 0.4
    gap: int = 100

    @naming_arguments()
    def __post_init__(self) -> None:
        checked(SplitSettings, vars(self))

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.folds

    def get_metadata_routing(self) -> Any:
        """Ask scikit-learn for `groups`, where it routes metadata."""
        from sklearn.utils.metadata_routing import MetadataRequest

        request = MetadataRequest(owner=type(self).__name__)
        request.split.add_request(param="groups", alias=True)
        return request

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Ints, Ints]]:
        """The positions of each fold's training rows, and of its test rows."""
        count, index = np.shape(X)[0], X.index if isinstance(X, pd.DataFrame | pd.Series) else pd.Index([])
        levels = {name: index.get_level_values(name) for name in ("time", "symbol") if name in index.names}
        time = levels.get("time", np.arange(count)) if groups is None else groups
        moment, moments = pd.factorize(pd.Index(time), sort=True)
        instrument = pd.factorize(levels.get("symbol", np.zeros(count)))[0]
        with naming_arguments():
            folds = walk_forward(len(moments), checked(SplitSettings, vars(self)), self.gap)
        for fold in folds:
            before = np.flatnonzero(moment < fold.test.start)
            age = pd.Series(moment[before]).groupby(instrument[before]).rank(method="dense", ascending=False)
            pooled = 1 if "time" in levels or groups is not None else _rows_per_moment(X, y, fold.test.start)
            train = before[age > (self.gap if pooled == 1 else _MARGIN * pooled * (self.gap + 1))]
            if not len(train):
                raise DataError(
                    f"A gap of {self.gap} rows for each instrument leaves no row to train on. Give more rows or a "
                    "shorter gap, or each row's time as `groups`."
                )
            yield train, np.flatnonzero((moment >= fold.test.start) & (moment < fold.test.stop))


def _rows_per_moment(X: Any, y: Any, stop: int) -> int:
    """How many instruments the rows before `stop` pool.

    In one instrument's rows a slow column is most like itself one row earlier. Among N instruments that is N rows
    earlier. Columns of few values, such as the calendar's, repeat for other reasons and are not asked.
    """
    found = [1]
    for values in (y, X):
        if isinstance(values, np.ndarray | pd.DataFrame | pd.Series):
            for window in _WINDOWS:
                table = pd.DataFrame(values[max(stop - window, 0) : stop]).infer_objects().select_dtypes("number")
                table = table.loc[:, table.nunique() > _FEWEST_VALUES]
                found.append(_echo((table.rank(pct=True) - 0.5).fillna(0).to_numpy()))
    return max(found)


def _echo(columns: np.ndarray) -> int:
    """The lag at which a quarter of the columns have a clearly higher autocorrelation than at 1, else 1."""
    count = len(columns)
    if not columns.size:
        return 1
    power = np.abs(fft.rfft(columns - columns.mean(0), 2 * count, axis=0)) ** 2
    covariance = fft.irfft(power, axis=0)[: count // 4]
    correlation = covariance[1:] / covariance[0]
    # A wave also comes back, but only after it has turned against itself.
    has_turned = np.minimum.accumulate(correlation) < -0.5
    shared = np.clip(correlation[0], 0, 0.99)
    gains = np.where(has_turned, 0, (correlation - np.maximum(correlation[0], 0)) / (1 - shared))
    gain = np.quantile(gains, 0.75, axis=1)
    return int(gain.argmax()) + 1 if gain.max() > _LEAST_ECHO + 5 / np.sqrt(count) else 1
