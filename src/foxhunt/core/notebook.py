"""Where the folder of a job goes, if a caller in Python does not say."""

import os
import tempfile
import uuid
from functools import cache
from pathlib import Path

from foxhunt.core.errors import ConfigError


def folder_for(out: str | os.PathLike[str] | None, command: str, resume: bool = False) -> Path:
    if resume and out is None:
        raise ConfigError("--resume goes on with the work in a folder. Name that folder with --out.")
    return Path(_unnamed_runs(), f"{command}-{uuid.uuid4().hex[:8]}") if out is None else Path(out)


@cache
def _unnamed_runs() -> str:
    """They lie side by side, so that they share a study and each counts as a trial against the next."""
    return tempfile.mkdtemp(prefix="foxhunt-")
