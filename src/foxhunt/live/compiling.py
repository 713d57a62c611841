"""Compiling a live step, which is made of hundreds of tiny kernels."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any

import jax
from jax.experimental.xla_metadata import set_xla_metadata
from jaxtyping import Array

from foxhunt.core.devices import OLD_EMITTERS, compiler_options, exact_on_host, host, known_options


def as_one_kernel(function: Callable[..., Array], *arguments: Any) -> jax.stages.Compiled:
    """Compiled for such `arguments`, with the mark that XLA gives a small loop. That cannot hold every operation."""

    def marked(*arguments: Any) -> Array:
        return set_xla_metadata(jax.jit(function)(*arguments), xla_cpu_small_call="true", inlineable="false")

    # A kernel cannot call the vector library.
    options = {name: "" if "ynn" in name else value for name, value in compiler_options(host(), {}).items()}
    with exact_on_host():
        try:
            return jax.jit(marked).lower(*arguments).compile(options)
        except jax.errors.JaxRuntimeError:
            return jax.jit(function).lower(*arguments).compile()


def quickly_compiled(method: Callable[..., Any]) -> Callable[..., Any]:
    """`jit` with a static `self`. XLA's older code generator, where it still has it, takes less time over a kernel."""

    @cache
    def jitted() -> Callable[..., Any]:
        options = known_options(host(), OLD_EMITTERS)
        return jax.jit(method, static_argnums=0, compiler_options=options)

    return wraps(method)(lambda *arguments: jitted()(*arguments))
