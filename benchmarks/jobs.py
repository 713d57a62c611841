"""Whole jobs, from the command to the report: with nothing compiled beforehand, and again with all of it kept.

    python benchmarks/jobs.py [--jobs quick nq futures csi300 book] [--data DATA] [--beside SRC] [--repeats N]

SRC is the `src` folder of another commit, as `git archive COMMIT src | tar -x -C FOLDER` makes it. The two take turns,
and each line gives the median time and the highest peak of the host's memory. The real markets need DATA.
`book` is there for its memory, and runs only with nothing compiled.
"""

import argparse
import tempfile
from itertools import product
from pathlib import Path

import pandas as pd
import portfolios
import ranking
import real
from commands import measure

SIMULATED = {
    "quick": ("--rows 100000", "--preset quick --fee-bps 0.5 --slippage-bps 0"),
    "book": ("--rows 10000000 --edge imbalance", "--preset quick --fee-bps 0.2 --slippage-bps 0"),
}


def flags(job, data, folder):
    if job == "nq":
        files, costs = real.MARKETS[job]
        return [data / files, "--preset", "full", *costs.split()]
    if job == "csi300":
        options = ranking.CHINA.items()
        return [
            data / "wide/csi300-daily.parquet",
            "--portfolio",
            *(f"--{k.replace('_', '-')}={v}" for k, v in options),
        ]
    if job == "futures":
        return [*(word.format(data / "panels") for word in portfolios.MARKETS[job].split()), "--portfolio"]
    market, own = SIMULATED[job]
    measure("simulate", "--out", folder / "market.parquet", *market.split())
    return [folder / "market.parquet", *own.split()]


def timings(job, arguments):
    sources = {"this": None} | ({"beside": arguments.beside.resolve()} if arguments.beside else {})
    with tempfile.TemporaryDirectory() as scratch:
        given = [*flags(job, arguments.data, Path(scratch)), "--device", arguments.device]
        caches = ("no",) if job == "book" else ("no", "yes")
        for repeat, name, compiled in product(range(arguments.repeats), sources, caches):
            own = Path(scratch, f"{name}-{repeat}")
            seconds, gigabytes = measure(
                "run", *given, "--out", own / compiled / "run", cache=own, source=sources[name]
            )
            yield {"job": job, "source": name, "compiled before": compiled, "seconds": seconds, "GB": gigabytes}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--jobs", nargs="+", choices=[*SIMULATED, "nq", "futures", "csi300"], default=["quick"])
    parser.add_argument("--data", type=Path)
    parser.add_argument("--beside", type=Path)
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--device", default="auto")
    arguments = parser.parse_args()
    if not arguments.data and set(arguments.jobs) - set(SIMULATED):
        parser.error("the real markets need --data")
    for job in arguments.jobs:
        table = pd.DataFrame(timings(job, arguments)).groupby(["job", "source", "compiled before"], sort=False)
        print(table.agg({"seconds": "median", "GB": "max"}).round(1).to_string(), flush=True)
