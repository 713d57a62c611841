"""The examples in docstrings give what they show."""

import doctest
import importlib
from pathlib import Path

import pytest

import foxhunt

ROOT = Path(foxhunt.__file__).parents[1]
SHOWING = [path for path in sorted(ROOT.glob("foxhunt/**/*.py")) if ">>> " in path.read_text(encoding="utf-8")]


@pytest.mark.parametrize("module", [".".join(path.relative_to(ROOT).with_suffix("").parts) for path in SHOWING])
def test_examples(module):
    failed, attempted = doctest.testmod(importlib.import_module(module))
    assert attempted and not failed
