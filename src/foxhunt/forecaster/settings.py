"""The forecaster's settings and presets."""

from itertools import pairwise
from typing import Any, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from foxhunt.core.settings import Section

_WINDOW = 25
"""About how many steps the controllers watch before they act."""


class ForecasterSettings(Section):
    horizons: tuple[PositiveInt, ...] = Field((10, 30, 100), min_length=1)
    """How many rows ahead each forecast looks, in rising order."""
    flat_band: float = Field(0.0, ge=0)
    """Moves up to this many times volatility * sqrt(horizon) count as flat. At 0, flat means unchanged. Above 0, the
    error of the volatility estimate makes the class partly predictable even on a random walk."""
    auxiliary_horizons: tuple[PositiveInt, ...] = (1, 3)
    """Short horizons that are learned but never reported. Their labels hardly overlap, so they teach the most. Only
    those below the shortest of `horizons` are used."""
    members: int = Field(4, ge=2, le=64)
    """Networks in each fold's ensemble. Each leaves out another block of the training rows."""

    terms: int = Field(48, ge=0, le=256)
    """The most terms in the sparse regression on one instrument's bars. 0 leaves the networks to forecast alone."""
    forgetting: float = Field(1.0, ge=0, le=100)
    """How many times the market is expected to change over a history as long as the training rows. At 0 the terms
    are fitted to all those rows, and their gain stays at 1. A portfolio's trader weighs its latest rows the more."""
    filter_banks: bool = True
    """Beside those terms, a linear readout from each raw input's past, for long lags and many weak columns."""

    ranking: bool | None = None
    """Whether a portfolio also trains networks on each moment's cross-section. By default it does with 20 members or
    more, unless most are dated futures."""
    ranking_steps: PositiveInt = 1000
    """Updates of each of those networks. A small panel gets fewer."""
    ranking_channels: int = Field(64, ge=4)
    """Their width."""
    ranking_memory: bool = True
    """Whether their heads read the recurrent state."""

    channels: PositiveInt = 128
    """Width of the recurrent state. The fused kernel holds up to 128."""
    embedding: int = Field(64, ge=0)
    """Width of a nonlinear layer on the features, which the recurrence and the heads read too. 0 removes it, and
    `mirror` with it."""
    knots: int = Field(5, ge=0)
    """Soft thresholds on each feature, which let the embedding split it as a tree would."""
    head_width: int = Field(32, ge=2)
    """Width of each horizon's gated residual block."""
    tau_range: tuple[PositiveFloat, PositiveFloat] = (0.1, 1000.0)
    """The time constants start log-uniform in this range, in units of dt (see `elapsed`)."""
    elapsed: Literal["log", "raw", "unit"] = "log"
    """How the time since the last row becomes the step dt: "log" is 1 + log1p(gap / median gap), "raw" is gap / median
    gap, and "unit" is always 1."""
    kernel: Literal["auto", "scan", "fused"] = "auto"
    """How the recurrence runs. "auto" takes the fused GPU kernel wherever it can run; "fused" is an error elsewhere."""

    epochs: PositiveInt = 16
    """Rounds of training. Each ends with a validation, which decides whose weights are kept."""
    steps_per_epoch: PositiveInt = 50
    """Updates in an epoch, rounded up so that they divide evenly into windows of about 25."""
    streams: PositiveInt = 128
    """How many places in the training data a network reads at once. Each place keeps its own recurrent state."""
    sequence: PositiveInt = 16
    """Rows read at each of those places in one step. Gradients reach back no further."""
    label_stride: PositiveInt = 2
    """Learn from one row in this many. Neighbouring labels overlap, so the rest would add little but time."""
    validation_rows: int = Field(32_768, ge=64)
    """The most validation rows scored after an epoch, in stretches spread over the validation part."""
    learning_rate: PositiveFloat = 8e-3
    """Adam's peak rate. It rises over the first steps, then falls along a cosine to a tenth."""
    tau_rate: float = Field(5.0, ge=0)
    """How many times faster the logarithms of the time constants learn. 0 freezes them."""
    weight_decay: float = Field(1.0, ge=0)
    """Decoupled decay of the weight matrices, per unit of learning rate."""
    ample_rows: int = Field(40_000, ge=0)
    """A network with fewer training rows gets more `weight_decay`, in inverse proportion and up to ten times."""
    dropout: float = Field(0.25, ge=0, lt=1)
    """The share of the heads' inputs dropped in training."""
    mirror: bool = True
    """On books, also train on the market turned upside down, with bids and asks exchanged."""
    averaging: float = Field(0.1, ge=0, le=1)
    """The weights that are validated and saved are a moving average over this share of the steps. 0 for none."""
    shrink: bool = True
    """Pull each forecast toward the class frequencies, as far as its skill on validation calls for."""

    stop_early: bool = True
    """End training once each fold's members are long past their best on validation, with no skill at any horizon."""
    phase_one_share: float = Field(0.5, ge=0, le=1)
    """The share of the steps after which phase 1, in which the time constants move freely, ends in any case."""
    end_when_settled: bool = True
    """Controller A: end phase 1 as soon as the time constants settle or validation stalls."""
    route_buckets: bool = True
    """In phase 2, each horizon's linear skip reads only its own bucket: a group of channels of similar speed."""
    clamp_taus: bool = True
    """Controller B: keep each time constant within its bucket's bounds."""
    balance_heads: bool = True
    """Controller C: scale each head's update by its gradient's relative signal-to-noise ratio."""
    revive_buckets: bool = True
    """Controller D: widen, then initialise afresh, a bucket whose channels have gone quiet."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if any(short >= long for short, long in pairwise(self.horizons)):
            raise ValueError(f"horizons are {list(self.horizons)}, but they must rise. Sort them and drop repeats.")
        if self.channels < len(self.horizons):
            raise ValueError(f"channels is {self.channels}, but each of the {len(self.horizons)} horizons needs one.")
        if self.tau_range[0] > self.tau_range[1]:
            raise ValueError(f"tau_range is {list(self.tau_range)}, but the shorter time must come first.")
        if self.sequence % self.label_stride:
            raise ValueError(
                f"sequence is {self.sequence}, but it must be a multiple of label_stride, {self.label_stride}."
            )
        return self

    @property
    def learned_horizons(self) -> tuple[int, ...]:
        """`horizons`, then the auxiliary ones."""
        return (*self.horizons, *(horizon for horizon in self.auxiliary_horizons if horizon < self.horizons[0]))

    @property
    def windows_per_epoch(self) -> int:
        return max(1, round(self.steps_per_epoch / _WINDOW))

    @property
    def window_steps(self) -> int:
        return -(-self.steps_per_epoch // self.windows_per_epoch)

    @property
    def steps(self) -> int:
        return self.epochs * self.windows_per_epoch * self.window_steps


PRESETS: dict[str, dict[str, Any]] = {
    "quick": {"members": 2, "epochs": 6, "ranking_steps": 300},
    "standard": {},
    "full": {"members": 8, "epochs": 24, "streams": 256, "validation_rows": 131_072},
}
