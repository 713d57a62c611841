"""Launching a Triton program from JAX, under any number of `vmap`s. Importing this needs jax-triton."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import jax
import jax.numpy as jnp
import jax_triton
import triton
from jax.custom_batching import custom_vmap
from jaxtyping import Array

_BACKEND = {
    # That of CUDA 12.9. Triton would write its own toolkit's, which an older assembler in JAX's hands refuses.
    "ptx_version": 88,
    "enable_fp_fusion": True,
    "num_stages": 1,
}


def _start_without_pytorch() -> None:
    """Triton's first look at an argument imports PyTorch if it is installed, which takes seconds and serves nothing."""
    if "torch" in sys.modules:
        return
    sys.modules["torch"] = None  # type: ignore[assignment]
    try:
        with suppress(AttributeError, TypeError):  # Another Triton may name it otherwise, and is only slower for that.
            triton._C.libtriton.native_specialize_impl(None, True, False, False, False)
    finally:
        del sys.modules["torch"]


_start_without_pytorch()


def launch(program: Any, arrays: Sequence[Array], like: Sequence[Any], count: int, **options: Any) -> tuple:
    """Outputs with the shapes and types of `like`, from `count` copies of `program` for each member.

    The program sees an axis of members before all others, and finds its member as the second index of its grid.
    Every `vmap` folds its own axis into that one.
    """

    @custom_vmap
    def for_members(*arrays: Array) -> tuple:
        members = len(arrays[0])
        outs = tuple(jax.ShapeDtypeStruct((members, *out.shape), out.dtype) for out in like)
        return jax_triton.triton_call(
            *arrays, kernel=program, out_type=outs, grid=(count, members), backend_options=_BACKEND, **options
        )

    @for_members.def_vmap
    def _(size: int, mapped: list[bool], *arrays: Array) -> tuple[tuple, tuple]:
        full = (a if has else jnp.broadcast_to(a, (size, *a.shape)) for a, has in zip(arrays, mapped, strict=True))
        outs = for_members(*(array.reshape(-1, *array.shape[2:]) for array in full))
        return tuple(out.reshape(size, -1, *out.shape[1:]) for out in outs), (True,) * len(outs)

    return tuple(out[0] for out in for_members(*(array[None] for array in arrays)))
