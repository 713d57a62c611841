"""Mixed precision for training: matrix products, and the activations kept between them, in bfloat16.

All other arithmetic is float32, and so are the weights that the optimizer changes.
"""

import importlib
from typing import Literal

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array

from foxhunt.core.devices import Device
from foxhunt.nn.layers import GRN, Dense, mix
from foxhunt.nn.support import why_no_bfloat16, why_no_kernels

Precision = Literal["float32", "mixed", "fused"]
""""fused" is "mixed" with a kernel of our own for the end of each block."""


def fastest_precision(device: Device) -> Precision:
    return "float32" if why_no_bfloat16(device) else "mixed" if why_no_kernels(device) else "fused"


def to_bfloat16(layer: Dense) -> Dense:
    return eqx.tree_at(lambda layer: layer.weight, layer, layer.weight.astype(jnp.bfloat16))


class MixedGRN(GRN):
    """A block as it computes in mixed precision, on one axis of rows."""

    fused: bool = eqx.field(static=True)

    def __init__(self, block: GRN, *, fused: bool) -> None:
        self.a, self.b, self.gain, self.shift = to_bfloat16(block.a), to_bfloat16(block.b), block.gain, block.shift
        self.skip = None if block.skip is None else block.skip.astype(jnp.bfloat16)
        self.fused = fused

    def _mix(self, skip: Array, both: Array) -> Array:
        chosen = importlib.import_module("foxhunt.nn.triton.mixing").mix if self.fused else mix
        return chosen(skip, both, self.b.bias, self.gain, self.shift)
