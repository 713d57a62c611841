"""Choosing where work runs, and making it repeatable there."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

import jax

from foxhunt.errors import ConfigError

Device = Any

_REPEATABLE = "--xla_gpu_exclude_nondeterministic_ops"


def ask_for_repeatable_bits() -> None:
    """Set XLA's flag unless the user has. XLA reads it once, when JAX first touches a device."""
    flags = os.environ.get("XLA_FLAGS", "")
    if _REPEATABLE not in flags:
        os.environ["XLA_FLAGS"] = f"{flags} {_REPEATABLE}=true".strip()


def find_devices(choice: str) -> list[Device]:
    """Every device of the kind chosen: "cpu", "gpu", or "auto" for the GPUs if there are any."""
    ask_for_repeatable_bits()
    if choice != "cpu":
        try:
            return jax.local_devices(backend="gpu")
        except RuntimeError:
            if choice == "gpu":
                raise ConfigError(
                    'The device is "gpu", but JAX finds none. Install the `cuda` extra, or use --device cpu.'
                ) from None
    return jax.local_devices(backend="cpu")


def compiler_options(device: Device, on_gpu: Mapping[str, Any]) -> dict[str, Any]:
    """XLA options for training on `device`. They are experimental, so any that this XLA does not know is left out.

    On a GPU they are `on_gpu`, and ask for repeatable bits even if JAX started before foxhunt could set the flag. On
    the CPU they keep XLA's vector library to matrix products, since its reductions are several times slower than XLA's.
    """
    if device.platform == "cpu":
        options: dict[str, Any] = {"xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"}
    else:
        options = {_REPEATABLE[2:]: f"{_REPEATABLE}=false" not in os.environ.get("XLA_FLAGS", ""), **on_gpu}
    return {name: value for name, value in options.items() if _known(device, name, value)}


@cache
def _known(device: Device, name: str, value: Any) -> bool:
    try:
        jax.jit(abs).lower(jax.device_put(1.0, device)).compile({name: value})
    except jax.errors.JaxRuntimeError:
        return False
    return True


@contextmanager
def exact_on_host() -> Iterator[None]:
    """Inside, JAX computes in float64 on the CPU: features and money come out the same whatever trains the model."""
    ask_for_repeatable_bits()
    with jax.enable_x64(True), jax.default_device(jax.local_devices(backend="cpu")[0]):
        yield
