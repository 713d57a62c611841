"""Many runs from one plan, chosen on validation and judged as the one search that they are."""

import os

from foxhunt.core.errors import ConfigError, naming_arguments
from foxhunt.core.notebook import folder_for
from foxhunt.core.progress import showing
from foxhunt.workflows.sweeps.folder import Sweep, require_free
from foxhunt.workflows.sweeps.plan import PlanSource, read_plan

__all__ = ["Sweep", "sweep"]


@naming_arguments()
def sweep(
    plan: PlanSource,
    out: str | os.PathLike[str] | None = None,
    *,
    ray: str | None = None,
    gpus: int | None = None,
    cpus: int | None = None,
    resume: bool = False,
    progress: bool | None = None,
) -> Sweep:
    """Run every instrument of `plan` under every setting of its search, and write the folder `out`.

    `plan` is a TOML file or a dict laid out like one. With `positions` or `model` among its settings the trials are
    those of `judge`, and an instrument with `update` names a run to extend.

    Trials run in this process, or on the Ray cluster at the address `ray`, where each takes `gpus` GPUs and `cpus`
    cores. `resume` runs only the trials that are not finished.
    """
    if ray is None and (gpus is not None or cpus is not None):
        raise ConfigError("--gpus and --cpus say what a trial takes of a cluster, so they need --ray ADDRESS.")
    candidates, folder = read_plan(plan), folder_for(out, "sweep", resume)
    require_free(folder, resume=resume)
    from foxhunt.workflows.sweeps.cluster import Cluster
    from foxhunt.workflows.sweeps.runner import run_sweep

    cluster = None if ray is None else Cluster(ray, gpus, cpus)
    with showing(progress):
        return run_sweep(candidates, folder, cluster, named=out is not None, resume=resume)
