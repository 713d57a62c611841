from pathlib import Path

import jax
import pytest
from hypothesis import settings

from foxhunt.devices import ask_for_repeatable_bits

ask_for_repeatable_bits()
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    default = Path(__file__).parents[2] / "shared" / "data"
    parser.addoption("--market-data", type=Path, default=default, help="folder of real market data")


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
