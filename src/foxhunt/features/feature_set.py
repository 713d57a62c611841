"""Features as one fixed-state step, `(state, row) -> (state, observation)`, and that step over a whole history."""

from functools import partial

import jax

from foxhunt.core.arrays import in_chunks
from foxhunt.core.devices import exact_on_host
from foxhunt.data.series import Ints, Series
from foxhunt.features import v1
from foxhunt.features.feature import Feature, Observation, Spec
from foxhunt.features.filters import Row, State

VERSIONS = {1: v1}
"""A stored model names its version, and keeps it."""
WARM_UP = 32
"""Rows before the volatility estimate is fit to scale a label or a reward."""

_DEEPEST = 10
_CHUNK = 8192


class Features(Spec):
    """One version of the features, for one kind of data. Its steps need `exact_on_host`."""

    @classmethod
    def of(cls, series: Series) -> "Features":
        levels = 0 if series.book is None else min(series.book.bid_price.shape[1], _DEEPEST)
        return cls(1, series.kind, levels, tuple(series.extra))

    @property
    def described(self) -> tuple[Feature, ...]:
        return VERSIONS[self.version].describe(self)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(feature.name for feature in self.described)

    @property
    def regime(self) -> tuple[int, ...]:
        """The columns that describe the market's state, in their own order."""
        places = {feature.regime: column for column, feature in enumerate(self.described) if feature.regime is not None}
        return tuple(places[place] for place in sorted(places))

    def start(self) -> State:
        return VERSIONS[self.version].start(self)

    def step(self, state: State, row: Row) -> tuple[State, Observation]:
        return VERSIONS[self.version].step(self, state, row)

    def history(self, series: Series) -> Observation:
        """`step` over every row."""
        columns = VERSIONS[self.version].columns(self, series)

        def chunk(state: State, rows: Ints) -> tuple[State, Observation]:
            return _scan(self, state, {name: column[rows] for name, column in columns.items()})

        with exact_on_host():
            return in_chunks(chunk, self.start(), len(series), _CHUNK)[1]


@partial(jax.jit, static_argnums=0)
def _scan(features: Features, state: State, rows: Row) -> tuple[State, Observation]:
    return jax.lax.scan(features.step, state, rows)
