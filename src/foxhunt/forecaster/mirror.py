"""The mirror image of a market: every rise a fall, and every bid an ask.

Training on both images doubles the examples of whatever is symmetric. The network is told which image it sees, so it
can still learn what is not, and a feature whose image is unknown, such as a user's column, can be left as it is.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Array

_SIGNED_WORDS = {"change", "trend", "bounce", "flow", "imbalance", "mid", "body", "location"}
_OTHER_SIDE = {"bid": "ask", "ask": "bid"}


class Mirror(NamedTuple):
    """Feature i of the image is `sign[i]` times feature `source[i]`."""

    source: tuple[int, ...]
    sign: tuple[int, ...]

    @classmethod
    def of(cls, names: Sequence[str]) -> "Mirror":
        source, sign = list(range(len(names))), [1] * len(names)
        for index, name in enumerate(names):
            first, *rest = words = name.split("_")
            if first in _OTHER_SIDE:
                source[index] = names.index("_".join([_OTHER_SIDE[first], *rest]))
            elif not name.startswith("user:") and _SIGNED_WORDS.intersection(words):
                sign[index] = -1
        return cls(tuple(source), tuple(sign))

    def __call__(self, x: Array) -> Array:
        return x[..., np.array(self.source)] * np.array(self.sign, np.float32)
