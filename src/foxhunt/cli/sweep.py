"""The command `sweep`. It imports JAX and Ray only when called."""

from pathlib import Path

from rich.console import Console

from foxhunt.workflows import sweeps


def sweep(
    plan: Path,
    /,
    *,
    out: Path,
    resume: bool = False,
    ray: str | None = None,
    gpus: int | None = None,
    cpus: int | None = None,
) -> None:
    """Try many settings on many instruments, choose on validation, and count every trial in the verdict.

    Args:
        plan: A TOML file of instruments, settings, and a grid or a random search.
        out: The folder to write.
        resume: Run only the trials that the folder has not finished. The plan may have grown.
        ray: The HOST:PORT of a Ray cluster's head, or auto. By default trials run in this process.
        gpus: GPUs that a trial takes of the cluster. By default 1 if it has any.
        cpus: Cores that a trial takes of the cluster. By default 1.
    """
    result = sweeps.sweep(plan, out, ray=ray, gpus=gpus, cpus=cpus, resume=resume, progress=True)
    from foxhunt.report.comparison import print_comparison

    print_comparison(result.summary, result.folder / "report.html", [run.summary for run in result.chosen], Console())
