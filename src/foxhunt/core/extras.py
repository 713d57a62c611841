"""Optional dependencies."""

from importlib.util import find_spec

from foxhunt.core.errors import ConfigError


def require(module: str, extra: str, purpose: str) -> None:
    if find_spec(module) is None:
        raise ConfigError(f"{purpose} needs the package {module}. Install foxhunt with its `{extra}` extra.")
