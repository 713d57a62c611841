import os
import shutil
import tempfile
from pathlib import Path
from types import SimpleNamespace

import jax
import pytest
from hypothesis import settings
from markets import TINY, TINY_BOOK, TINY_PORTFOLIO, tiny_bars, tiny_panel

import foxhunt
from foxhunt.core.devices import set_xla_flags

set_xla_flags()
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    default = Path(__file__).parents[2] / "shared" / "data"
    parser.addoption("--market-data", type=Path, default=default, help="folder of real market data")


def pytest_configure(config):
    """Workers and the commands that tests start share one cache of compilations, which goes when the tests end."""
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        cache = os.environ["JAX_COMPILATION_CACHE_DIR"] = tempfile.mkdtemp(prefix="foxhunt-tests-")
        config.add_cleanup(lambda: shutil.rmtree(cache, ignore_errors=True))
    os.environ["XDG_CACHE_HOME"] = os.environ["JAX_COMPILATION_CACHE_DIR"]
    jax.config.update("jax_compilation_cache_dir", os.environ["JAX_COMPILATION_CACHE_DIR"])
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and jax.default_backend() != "gpu":
        pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(scope="session")
def market_data(request):
    """The folder of real market data, which is read in place and never committed."""
    folder = request.config.getoption("--market-data")
    if not folder.is_dir():
        pytest.skip(f"real market data is not at {folder}")
    return folder


@pytest.fixture(scope="session")
def bars_run(tmp_path_factory):
    """A tiny run on bars with a strong planted edge. Leave its folder as it is."""
    data = tiny_bars()
    return SimpleNamespace(data=data, run=foxhunt.run(data, tmp_path_factory.mktemp("bars") / "run", config=TINY))


@pytest.fixture(scope="session")
def book_run(tmp_path_factory):
    """A tiny run on a book whose imbalance predicts the next move. Leave its folder as it is."""
    data = foxhunt.simulate(edge="imbalance", rows=30_000)
    return SimpleNamespace(data=data, run=foxhunt.run(data, tmp_path_factory.mktemp("book") / "run", config=TINY_BOOK))


@pytest.fixture(scope="session")
def portfolio_run(tmp_path_factory):
    """A tiny run on a panel with a strong planted edge. `tables` are options. Leave its folder as it is."""
    data, tables = tiny_panel()
    run = foxhunt.run(data, tmp_path_factory.mktemp("portfolio") / "run", config=TINY_PORTFOLIO, **tables)
    return SimpleNamespace(data=data, tables=tables, run=run)
