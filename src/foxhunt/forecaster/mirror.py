"""The mirror image of a market: every rise a fall, and every bid an ask.

Training on both images doubles the examples of whatever is symmetric. The network is told which image it sees, so it
can still learn what is not, and a feature whose image is unknown, such as a user's column, can be left as it is.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Array

from foxhunt.features.feature import Feature


class Mirror(NamedTuple):
    """Feature i of the image is `sign[i]` times feature `source[i]`."""

    source: tuple[int, ...]
    sign: tuple[int, ...]

    @classmethod
    def of(cls, features: Sequence[Feature]) -> "Mirror":
        names = [feature.name for feature in features]
        return cls(tuple(names.index(f.image or f.name) for f in features), tuple(f.sign for f in features))

    def __call__(self, x: Array) -> Array:
        return x[..., np.array(self.source)] * np.array(self.sign, np.float32)
