"""Choosing where work runs, and making it repeatable there."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeAlias

import jax
from jax.experimental.compilation_cache import compilation_cache

from foxhunt.core.errors import ConfigError

Device: TypeAlias = jax.Device

_REPEATABLE = "--xla_gpu_exclude_nondeterministic_ops"
_FLAGS = {
    _REPEATABLE: "true",
    # On the CPU, a loop whose step is this small becomes one kernel, which makes features and backtests far quicker.
    "--xla_backend_extra_options": "xla_cpu_small_while_loop_byte_threshold=65536",
}
_ON_ANY_GPU = {
    # Repeatable bits rule out tuning XLA's own matrix products, and untuned they are slower than the library's.
    "xla_gpu_enable_triton_gemm": False,
    # Joining products that share an operand would copy the other ones.
    "xla_gpu_dot_merger_threshold_mb": 0,
    # Its search for ways to tile a normalisation can take two thirds of a compilation, and saves 2% of the run.
    "xla_disable_hlo_passes": "triton-softmax-rewriter",
}
OVERLAPPING = {"xla_gpu_command_buffer_scheduling_mode": "CONCURRENT"}
"""Most of an update's kernels are too small to fill a GPU, and with this the independent ones overlap."""
PLAIN_SUMS = {"xla_disable_hlo_passes": "tree_reduction_rewriter"}
"""On a CPU, a long sum is otherwise two kernels. Where few sums are long, they only take time to compile."""
OLD_EMITTERS = {"xla_cpu_use_fusion_emitters": False}
"""On a CPU they compile in half the time. Some programs run as fast with them, and the trader's does not."""
_CUDA_EXTRAS = {"cuda": ("jax_cuda13_plugin", 580), "cuda12": ("jax_cuda12_plugin", 525)}
"""The module that each extra installs, and the oldest driver that it works with."""
_SMALL_CARD_BYTES = 6 * 2**30


def set_xla_flags() -> None:
    """Set each of `_FLAGS` unless the user has. XLA reads them once, when JAX first touches a device."""
    flags = os.environ.get("XLA_FLAGS", "").strip()
    if flags and not flags.startswith("-"):
        try:
            flags = os.fsdecode(Path(flags).read_bytes())
        except OSError as error:
            raise ConfigError(
                f"XLA_FLAGS is {flags!r}, which names a file of flags as it does not start with a dash, but that "
                f"cannot be read: {error.strerror}. Correct the variable, or unset it."
            ) from None
    lacking = [f"{name}={value}" for name, value in _FLAGS.items() if name not in flags]
    os.environ["XLA_FLAGS"] = " ".join([*lacking, flags]).strip()


def host() -> Device:
    """The CPU, which computes features and money even beside a GPU. This starts JAX, so call it before any use."""
    set_xla_flags()
    _keep_compilations()
    platforms = _platforms()
    if platforms and "cpu" not in platforms.split(","):
        jax.config.update("jax_platforms", f"{platforms},cpu")
    try:
        return jax.local_devices(backend="cpu")[0]
    except RuntimeError as error:
        raise ConfigError(
            f"JAX offers no CPU, which foxhunt needs even beside a GPU: {str(error).rstrip('.')}. "
            "Unset JAX_PLATFORMS, or set it to cuda,cpu or cpu before JAX starts."
        ) from None


@cache
def _keep_compilations() -> None:
    """Compiling takes as long as a small run's training, so keep its results, unless JAX was told otherwise."""
    if jax.config.values["jax_compilation_cache_dir"] or not jax.config.values["jax_enable_compilation_cache"]:
        return
    with suppress(OSError, RuntimeError):
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "foxhunt"
        folder.mkdir(parents=True, exist_ok=True)
        jax.config.update("jax_compilation_cache_dir", str(folder))
        if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
        # JAX looks for a cache only at its first compilation, which may have been the user's.
        compilation_cache.reset_cache()


def _platforms() -> str | None:
    return jax.config.jax_platforms  # type: ignore[attr-defined]


def find_devices(choice: str) -> list[Device]:
    """Every device of the kind chosen: "cpu", "gpu", or "auto" for the GPUs if there are any."""
    host()
    if choice != "cpu":
        try:
            return jax.local_devices(backend="gpu")
        except RuntimeError:
            if choice == "gpu":
                raise ConfigError(
                    f'The device is "gpu", but JAX finds none. {_gpu_advice()} Or use --device cpu.'
                ) from None
    return jax.local_devices(backend="cpu")


def _gpu_advice() -> str:
    if sys.platform != "linux":
        return "It supports NVIDIA GPUs only on Linux, which on Windows means WSL 2."
    if _platforms() == "cpu":
        return "JAX_PLATFORMS is cpu, which hides the GPUs: unset it."
    needs = {extra: f"NVIDIA driver {driver} or newer" for extra, (_, driver) in _CUDA_EXTRAS.items()}
    installed = [extra for extra, (plugin, _) in _CUDA_EXTRAS.items() if find_spec(plugin)]
    if not installed:
        return f"Install the `cuda` extra for {needs['cuda']}, or the `cuda12` extra for {needs['cuda12']}."
    older = "" if "cuda12" in installed else " An older driver needs the `cuda12` extra instead."
    return (
        f"Its CUDA plugin is installed, and needs {needs[installed[-1]]}: check that nvidia-smi shows such a driver "
        f"and a GPU, and that CUDA_VISIBLE_DEVICES does not hide it.{older}"
    )


def device_memory(device: Device) -> int:
    """The bytes that JAX may use on a GPU. Not every allocator tells, and then it is taken for a small card."""
    return (device.memory_stats() or {}).get("bytes_limit") or _SMALL_CARD_BYTES


def compiler_options(
    device: Device, own: Mapping[str, Mapping[str, Any]], *, runs_once: bool = False
) -> dict[str, Any]:
    """XLA options for the networks on `device`. They are experimental, so any that this XLA does not know is left out.

    They include the program's `own` for that platform. On a GPU they ask for repeatable bits even if JAX started
    before foxhunt could set the flag.
    """
    if device.platform == "cpu":
        options: dict[str, Any] = {
            # The vector library's reductions are several times slower than XLA's own.
            "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
            # Higher levels compile for longer and run no faster.
            "xla_backend_optimization_level": 0 if runs_once else 1,
            "xla_cpu_prefer_vector_width": 512,
        } | (OLD_EMITTERS if runs_once else {})
    else:
        options = {_REPEATABLE[2:]: f"{_REPEATABLE}=false" not in os.environ.get("XLA_FLAGS", "")}
        options |= _ON_ANY_GPU
    return known_options(device, {**options, **own.get(device.platform, {})})


def known_options(device: Device, options: Mapping[str, Any]) -> dict[str, Any]:
    if _known(device, *options.items()):
        return dict(options)
    return dict(option for option in options.items() if _known(device, option))


@cache
def tuned(function: Callable[..., Any], device: Device, static: int, plain_sums: bool = False) -> Callable[..., Any]:
    """`function` under `jit` with the `compiler_options` of `device`. Its first `static` arguments are settings."""
    options = compiler_options(device, {"cpu": PLAIN_SUMS} if plain_sums else {})
    return jax.jit(function, static_argnums=range(static), compiler_options=options)


@cache
def _known(device: Device, *options: tuple[str, Any]) -> bool:
    try:
        jax.jit(abs).lower(jax.device_put(1.0, device)).compile(dict(options))
    except jax.errors.JaxRuntimeError:
        return False
    return True


@contextmanager
def exact_on_host() -> Iterator[None]:
    """Inside, JAX computes in float64 on the CPU: features and money come out the same whatever trains the model."""
    with jax.default_device(host()), jax.enable_x64(True):
        yield
