"""What all blocks of features speak of. Nothing about a feature is ever read from its name."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from jaxtyping import Array

from foxhunt.core.arrays import AnyArray

Row = dict[str, AnyArray]
"""A row's fields by name, and what the blocks before this one have shared of it."""
BlockState = dict[str, Array]


class Feature(NamedTuple):
    name: str
    sign: int = 1
    """-1 if it changes sign in the market's mirror image, where every rise is a fall and every bid an ask."""
    image: str | None = None
    """The feature that it becomes there, if that is another one."""
    regime: int | None = None
    """Its place among the features that describe the market's state rather than its direction."""
    needs: str | None = None
    """The optional field of the data without which it is exactly 0."""
    users: bool = False
    """Whether it is made from a user's column, of which nothing is known."""
    crowding: bool = False
    """Whether it is the logarithm of how crowded an instrument is."""
    classic: bool = False
    """Whether it is one of the trends that plain trend following is made of."""
    calendar: bool = False
    """Whether it says when the row is, so that any stretch of its values may differ from the rest."""
    daily: bool = False
    """Whether it is of the calendar or the session, and so may rightly stand still for a day or more."""
    outcome: bool = False
    """Whether it is the move from the open before to this row's, which a decision two rows ago earned."""
    family: str = ""
    """The features that it is weighed with, or the user's column that it is made from."""


def family(name: str, *features: Feature) -> tuple[Feature, ...]:
    return tuple(feature._replace(family=name) for feature in features)


class RiskModel(NamedTuple):
    """How an instrument moves with the others, as known at its row. Moves are in each one's own volatilities.

    Two instruments' correlation is the product of their `loadings`, plus in a group that of their `group_loading`.
    """

    volatility: AnyArray
    loadings: AnyArray
    """On the market, which is the members' mean return or the benchmark, and then on the statistical factors."""
    group_loading: AnyArray
    specific: AnyArray
    """The share of the variance that is its own."""
    beta: AnyArray
    """To the market, as the first loading, but measured more quickly and for hedging alone."""
    group: AnyArray
    """A number that the instruments of one group share."""
    benchmark: AnyArray
    """Its weight in the mix of members that has tracked the benchmark best, or 0 if there is none."""


class Observation(NamedTuple):
    """One row's features, or every row's with a leading axis."""

    x: AnyArray
    """float32, scale-free, within +-8."""
    volatility: AnyArray
    """float64 price units per row. 0 until the price has moved."""
    gap: AnyArray
    """float64 seconds since the row before."""
    factors: AnyArray = None
    """Many more inputs, which only the ranking networks or the filter banks' readout see."""
    risk: RiskModel | None = None
    signals: AnyArray = None
    """The user's own forecasts, each as the exposure that it asks for."""


@dataclass(frozen=True)
class FeatureSpec:
    """Which blocks, and what they were told of the training data."""

    blocks: tuple[str, ...]
    kind: str
    """The layout of the rows: "bars", "book", or "portfolio" for bars with a leading axis of instruments."""
    levels: int = 0
    extra: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    """A portfolio's groups in training."""
    stale: int = 0
    """Nanoseconds without a row after which an instrument no longer speaks for a portfolio."""
    zone: str | None = None
    """Of the market's clock in training. None takes the data's own."""
    interval: int = 0
    """The usual nanoseconds between bars."""
    day_start: int = 0
    """When a trading day begins, in nanoseconds after midnight."""
    hours: tuple[int, ...] = ()
    """The hours of the day that training had bars in. Empty for bars of a day or more."""
    categories: tuple[tuple[str, str], ...] = ()
    """The user's columns of words, each with a category that training had. Their indicators are the last of `extra`."""
    signals: tuple[str, ...] = ()
    """Those of `extra` that are the user's own forecasts."""

    @property
    def learned(self) -> tuple[str, ...]:
        """The user's columns that features are made from. No model sees a signal, so none can bet against it."""
        return tuple(name for name in self.extra if name not in self.signals)


class Output(NamedTuple):
    """What a block makes of a row."""

    state: BlockState
    x: Array
    shared: Row = {}  # noqa: RUF012
    """Values that later blocks find in their row."""


class Block(NamedTuple):
    """Features that share a state of fixed size. Nothing else is known of the past, and nothing of the future."""

    describe: Callable[[FeatureSpec], tuple[Feature, ...]]
    start: Callable[..., BlockState]
    """Zeros, from the spec, and for a block that looks `across` from the number of instruments too."""
    step: Callable[[FeatureSpec, BlockState, Row], Output]
    across: bool = False
    """Whether it takes in all instruments of a moment at once, and so may read the new state of earlier blocks."""


def prefixed(prefix: str, block: Block) -> Block:
    """`block`, with the names of its state kept apart from those of other blocks."""

    def named(state: BlockState) -> BlockState:
        return {prefix + name: value for name, value in state.items()}

    def step(spec: FeatureSpec, state: BlockState, row: Row) -> Output:
        output = block.step(spec, {name.removeprefix(prefix): value for name, value in state.items()}, row)
        return output._replace(state=named(output.state))

    return Block(block.describe, lambda spec: named(block.start(spec)), step)
