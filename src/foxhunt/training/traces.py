"""Traced programs, kept between processes beside the compiled ones. Tracing a learner takes longer than loading it."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import jax
from jax import export
from jaxtyping import PyTree

from foxhunt.core.devices import Device
from foxhunt.core.errors import StoreError
from foxhunt.core.files import write_bytes

_LAYERS = ("core", "stats", "data", "features", "market", "nn", "training", "forecaster", "trader")
"""A learner can import no others."""
_LIBRARIES = ("jax", "jaxlib", "equinox", "optax", "numpy", "triton", "jax-triton")
_OUR_KERNELS = [
    export.DisabledSafetyCheck.custom_call(name) for name in ("triton_kernel_call", "triton_kernel_call_ffi")
]


def traced(function: Callable[..., PyTree], name: str, device: Device, *shapes: PyTree) -> Callable[..., PyTree]:
    """`function` for arguments of these `shapes`. It takes and gives only arrays, lists and dicts.

    `name` must tell apart any two functions that would be traced differently from the same source.
    """
    folder = jax.config.values["jax_compilation_cache_dir"]
    if not folder or not jax.config.values["jax_enable_compilation_cache"]:
        return function
    shapes = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype), shapes)
    settings = sorted(item for item in jax.config.values.items() if "cache" not in item[0])
    key = repr((name, shapes, device.device_kind, settings, _code()))
    path = Path(folder, f"traced-{hashlib.sha256(key.encode()).hexdigest()}")
    with suppress(OSError):
        content = path.read_bytes()
        if hashlib.sha256(content[32:]).digest() == content[:32]:
            return export.deserialize(bytearray(content[32:])).call
    platforms = ["cpu"] if device.platform == "cpu" else None
    exported = export.export(jax.jit(function), platforms=platforms, disabled_checks=_OUR_KERNELS)(*shapes)
    content = bytes(exported.serialize())
    with suppress(StoreError):
        write_bytes(path, hashlib.sha256(content).digest() + content)
    # As a later process will see it, so that both find the same compiled program.
    return export.deserialize(bytearray(content)).call


@cache
def _code() -> list[Any]:
    """All that a trace depends on but its arguments."""
    paths = sorted(path for layer in _LAYERS for path in (Path(__file__).parents[1] / layer).rglob("*.py"))
    source = b"".join(path.read_bytes() for path in paths)
    versions = []
    for library in _LIBRARIES:
        with suppress(PackageNotFoundError):
            versions.append(version(library))
    return [hashlib.sha256(source).hexdigest(), *versions]
