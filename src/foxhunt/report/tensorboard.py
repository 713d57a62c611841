"""A run's health records as TensorBoard events."""

import shutil
from pathlib import Path

import numpy as np

from foxhunt.core.errors import StoreError
from foxhunt.core.extras import require
from foxhunt.report.folder import figures, member_names, read_health


def write_tensorboard(folder: Path | str) -> Path:
    """Write `folder`/tensorboard afresh, with a TensorBoard run for each stage, fold and member."""
    require("tensorboardX", "tensorboard", "TensorBoard output")
    from tensorboardX import SummaryWriter

    stages, out = read_health(Path(folder)), Path(folder) / "tensorboard"
    if not stages:
        raise StoreError(f"{folder} has no health.jsonl, so there is no training to show in TensorBoard.")
    for stage, health in stages.items():
        for index, member in enumerate(member_names(health)):
            run = out / stage / member.replace(",", "").replace(" ", "_")
            shutil.rmtree(run, ignore_errors=True)
            # Given as text that starts with no scheme, the path can never be taken for a cloud bucket.
            with SummaryWriter(str(run.resolve())) as writer:
                for name, values in figures(health).items():
                    for place in np.ndindex(values.shape[2:]):
                        tag = "/".join([stage, "_".join([name, *map(str, place)])])
                        for epoch, value in zip(health["epoch"], values[:, index][(..., *place)], strict=True):
                            writer.add_scalar(tag, float(value), int(epoch))
    return out
