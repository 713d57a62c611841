"""What each of the forecaster's mechanisms earns: test skill with it switched off, less skill with everything on.

    python benchmarks/ablation_forecaster.py DATA/books/GOOG_*message_10.csv.gz DATA/books/AAPL_*message_1.csv.gz

It uses only the first 70% of each file. Variants share their seeds, and intervals are Student's over the seeds' paired
differences: they say whether an effect is real on these rows, not whether it holds on another day.
"""

import argparse
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from functools import partial

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import numpy as np
from forecast import HORIZONS, Task, controller_events, forecasters
from scipy import stats

from foxhunt.core.devices import find_devices, set_xla_flags
from foxhunt.forecaster.settings import ForecasterSettings

VARIANTS = {
    "Everything on": {},
    "No Controller A": {"end_when_settled": False},
    "No Controller B": {"clamp_taus": False},
    "No Controller C": {"balance_heads": False},
    "No Controller D": {"revive_buckets": False},
    "No bucket routing": {"route_buckets": False},
    "No mirror": {"mirror": False},
    "No auxiliary horizons": {"auxiliary_horizons": ()},
}


def skills(path, seeds, device, changes):
    """Percent, of shape (seeds, horizons), and what the controllers did."""
    set_xla_flags()
    task = Task.of(path, develop=True)
    runs, health = forecasters(task, ForecasterSettings(**changes), find_devices(device)[0], seeds)
    plain = [task.losses(column, shares).sum() for column, shares in enumerate(task.frequencies)]
    losses = np.array([[task.losses(column, p).sum() for column, p in enumerate(run)] for run in runs])
    return 100 * (1 - losses / plain), controller_events(health)


def cells(values, sign):
    margins = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return " | ".join(f"{mean:{sign}.2f} ± {margin:.2f}" for mean, margin in zip(values.mean(0), margins, strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="+")
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument(
        "--jobs", type=int, default=1, help="variants at a time: on a GPU, compiling takes most of each"
    )
    parser.add_argument("--device", choices=["auto", "cpu", "gpu"], default="auto")
    arguments = parser.parse_args()
    with ProcessPoolExecutor(arguments.jobs, multiprocessing.get_context("spawn")) as pool:
        runs = [
            pool.map(partial(skills, path, arguments.seeds, arguments.device), VARIANTS.values())
            for path in arguments.files
        ]
        for path, results in zip(arguments.files, runs, strict=True):
            on, events = next(results)
            print(f"\n{path}, {arguments.seeds} seeds. {events}\n")
            print("| Skill, % |", " | ".join(map(str, HORIZONS)), "|\n" + "|---" * (1 + len(HORIZONS)) + "|")
            print(f"| Everything on | {cells(on, '')} |")
            for name, (off, _) in zip(list(VARIANTS)[1:], results, strict=True):
                print(f"| {name} | {cells(off - on, '+')} |", flush=True)


if __name__ == "__main__":
    main()
