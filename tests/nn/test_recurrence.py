"""Both fast recurrences against the formula under `lax.scan`, differentiated by JAX."""

import os
import subprocess
import sys
from functools import partial
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from foxhunt.nn import support
from foxhunt.nn.precision import fastest_precision
from foxhunt.nn.recurrence import Cell, recur, reference, why_not_fused

KERNELS = ["scan", pytest.param("fused", marks=pytest.mark.gpu)]


def problem(time, batch, channels, members=()):
    """Inputs with irregular dt, zeros included, and random weights on the two outputs."""
    rng = np.random.default_rng(time + batch + channels)

    def normal(*shape):
        return rng.normal(size=(*members, *shape)).astype(np.float32)

    cell = Cell(normal(channels, channels) / channels**0.5, normal(channels), 1 + 2 * normal(channels))
    dt = np.exp(normal(time, batch)) * (normal(time, batch) > -1)
    inputs = (cell, np.tanh(normal(batch, channels)), normal(time, batch, channels), dt)
    return inputs, (normal(time, batch, channels), normal(batch, channels))


def everything(run, inputs, weights):
    outputs, pull_back = jax.vjp(run, *inputs)
    return run(*inputs), outputs, pull_back(weights)


def assert_same(ours, expected):
    for (path, a), b in zip(jax.tree.leaves_with_path(ours), jax.tree.leaves(expected), strict=True):
        assert a.shape == b.shape
        assert np.linalg.norm(np.asarray(a) - b) <= 2e-5 * np.linalg.norm(b), jax.tree_util.keystr(path)


@pytest.fixture(autouse=True)
def full_float32():
    with jax.default_matmul_precision("highest"):
        yield


def test_the_reference_is_the_formula():
    cell = Cell(jnp.array([[0.5]]), jnp.array([0.1]), jnp.log(jnp.array([2.0])))
    states, last = reference(cell, jnp.array([[0.4]]), jnp.array([[[0.7]], [[9.0]]]), jnp.array([[2.0], [0.0]]))
    # a = 1/e and tanh(0.7 + 0.2 + 0.1) = 0.76159. Then no time passes, so nothing changes.
    np.testing.assert_allclose(states.ravel(), [0.36788 * 0.4 + 0.63212 * 0.76159] * 2, rtol=1e-4)
    assert last == states[-1]


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("shape", [(1, 1, 128), (37, 128, 128), (7, 129, 128), (131, 3, 43)])
def test_outputs_state_and_every_gradient_match(kernel, shape):
    ours, expected = (
        jax.jit(partial(everything, run))(*problem(*shape)) for run in (partial(recur, kernel=kernel), reference)
    )
    assert_same(ours, expected)


@pytest.mark.parametrize("kernel", KERNELS)
def test_they_match_under_nested_vmaps_with_shared_inputs(kernel):
    (cell, h, drive, dt), weights = problem(9, 5, 24, members=(2, 3))

    def nested(run):
        inner = jax.vmap(partial(everything, run), in_axes=((0, 0, 0, None), 0))
        return jax.jit(jax.vmap(inner, in_axes=((0, None, 0, 0), 0)))((cell, h[0], drive, dt[:, 0]), weights)

    assert_same(nested(partial(recur, kernel=kernel)), nested(reference))


@pytest.mark.parametrize("kernel", KERNELS)
def test_they_match_when_dt_is_fixed_and_an_output_is_unused(kernel):
    (cell, *rest), _ = jax.device_put(problem(11, 4, 8))

    def gradient(run):
        return jax.jit(jax.grad(lambda cell: (run(cell, *rest)[1] ** 2).sum()))(cell)

    assert_same(gradient(partial(recur, kernel=kernel)), gradient(reference))


@pytest.mark.gpu
def test_the_fused_kernel_repeats_its_bits():
    run, arguments = jax.jit(partial(everything, partial(recur, kernel="fused"))), problem(37, 128, 128)
    first = run(*arguments)
    for _ in range(5):
        jax.tree.map(np.testing.assert_array_equal, run(*arguments), first)


def gpu(capability="9.0", version="PJRT C API\ncuda 13000"):
    return SimpleNamespace(
        platform="gpu", compute_capability=capability, client=SimpleNamespace(platform_version=version)
    )


def test_each_obstacle_to_the_fused_kernel_is_named(monkeypatch):
    assert "NVIDIA" in why_not_fused(jax.devices("cpu")[0], 128)
    assert "NVIDIA" in why_not_fused(gpu("gfx942", "rocm 60200"), 128)
    assert "Ampere" in why_not_fused(gpu("7.5"), 128)
    assert "128 channels" in why_not_fused(gpu(), 129)
    monkeypatch.setattr(support, "_import_failure", support._import_failure.__wrapped__)
    monkeypatch.delitem(sys.modules, "foxhunt.nn.triton.launch", raising=False)
    monkeypatch.setitem(sys.modules, "jax_triton", None)
    assert "jax-triton" in why_not_fused(gpu("8.0"), 128)
    assert [fastest_precision(gpu(capability)) for capability in ("7.5", "8.0")] == ["float32", "mixed"]
    monkeypatch.setitem(sys.modules, "foxhunt.nn.triton.launch", SimpleNamespace())
    assert fastest_precision(gpu()) == "fused"
    assert why_not_fused(gpu("12.0"), 128) is None


@pytest.mark.gpu
def test_the_fused_kernel_does_not_import_pytorch_and_leaves_it_to_be_imported():
    program = """
import sys, numpy as np
from foxhunt.nn.recurrence import Cell, recur
ones = lambda *shape: np.ones(shape, np.float32)
recur(Cell(ones(8, 8), ones(8), ones(8)), ones(2, 8), ones(5, 2, 8), ones(5, 2), "fused")
print("triton" in sys.modules, "torch" in sys.modules)
"""
    env = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    assert subprocess.check_output([sys.executable, "-c", program], env=env).split() == [b"True", b"False"]
