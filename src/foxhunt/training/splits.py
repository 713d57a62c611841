"""Purged walk-forward folds."""

from typing import NamedTuple

from pydantic import Field

from foxhunt.core.errors import ConfigError, DataError
from foxhunt.core.settings import Section

_LEAST_TRAIN_ROWS = 500
_LEAST_TEST_ROWS = 20


class SplitSettings(Section):
    folds: int = Field(3, ge=1, le=100)
    """The number of walk-forward folds. Each trains its own models and tests them on the rows that follow."""
    test_fraction: float = Field(0.4, gt=0, lt=1)
    """The later share of the rows that the test parts cover together."""
    validation_fraction: float = Field(0.15, gt=0, lt=1)
    """The length of every validation part, as a share of the rows before the first test part."""
    gap: int | None = Field(None, ge=0)
    """Rows left out before each validation and test part. By default, the longest horizon."""


class Fold(NamedTuple):
    """Row ranges of one fold. Training always starts at row 0."""

    train: range
    validation: range
    test: range


def walk_forward(rows: int, settings: SplitSettings, longest: int) -> list[Fold]:
    """Cut `rows` into train, gap, validation, gap, test, once a fold.

    A label looks up to `longest` rows ahead, so without the gaps the end of one part would describe the start of the
    next. Test parts are adjacent and equally long, and the last ends with the data. Validation parts are equally long.

    >>> walk_forward(10_000, SplitSettings(folds=2), longest=100)[0]
    Fold(train=range(0, 4900), validation=range(5000, 5900), test=range(6000, 8000))
    """
    gap = longest if settings.gap is None else settings.gap
    if gap < longest:
        raise ConfigError(
            f"split.gap is {gap} rows but the longest horizon is {longest}, so training labels "
            f"would reach into the test period. Set split.gap to {longest} or more."
        )
    needed = _rows_needed(settings, longest, gap)
    if rows < needed:
        raise DataError(
            f"Too few rows: the data has {rows:,}, and {settings.folds} fold(s) with a longest horizon of {longest} "
            f"rows need at least {needed:,}. Give more data, or shorten forecaster.horizons."
        )
    test = int(rows * settings.test_fraction) // settings.folds
    first = rows - test * settings.folds
    validation = int(first * settings.validation_fraction)
    return [
        Fold(
            range(start - 2 * gap - validation),
            range(start - gap - validation, start - gap),
            range(start, start + test),
        )
        for start in range(first, rows, test)
    ]


def refit_fold(last: Fold) -> Fold:
    """A fold with no test part, whose validation part ends with the data."""
    rows, gap = last.test.stop, last.validation.start - last.train.stop
    start = rows - len(last.validation)
    return Fold(range(start - gap), range(start, rows), range(rows, rows))


def _rows_needed(settings: SplitSettings, longest: int, gap: int) -> int:
    """The fewest rows that leave labelled rows in every part."""
    before = 1 - settings.test_fraction
    train = (max(_LEAST_TRAIN_ROWS, 8 * longest) + 2 * gap) / (before * (1 - settings.validation_fraction))
    validation = (longest + max(20, longest // 2)) / (before * settings.validation_fraction)
    test = _LEAST_TEST_ROWS * settings.folds / settings.test_fraction
    return int(max(train, validation, test)) + 1
