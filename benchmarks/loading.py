"""Time and peak memory of loading CSV bars, beside pyarrow's bare read_csv on the same file.

    python benchmarks/loading.py [--rows 500000 1000000 2000000 5000000] [--stamps iso|epoch] [--repeats 5]

Each reading runs in a fresh process, the two readers take turns, and the best of the repeats is shown.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from foxhunt.data.load import load

READERS = {"pyarrow": pyarrow.csv.read_csv, "foxhunt": load}


def write_bars(path, rows, stamps):
    rng = np.random.default_rng(0)
    close = np.round(20_000 * np.exp(np.cumsum(rng.normal(0, 2e-4, rows))), 2)
    opens = np.append(close[0], close[:-1])
    seconds = 1_420_070_400 + 60 * np.arange(rows)
    table = pa.table(
        {
            "time": pa.array(seconds, pa.timestamp("s")) if stamps == "iso" else 1000 * seconds,
            "open": opens,
            "high": np.round(np.maximum(opens, close) + rng.exponential(2, rows), 2),
            "low": np.round(np.minimum(opens, close) - rng.exponential(2, rows), 2),
            "close": close,
            "volume": rng.integers(1, 5000, rows),
        }
    )
    pyarrow.csv.write_csv(table, path)


def peak_mib():
    status = Path("/proc/self/status")
    if status.exists():  # Unlike ru_maxrss, this is not inherited from the parent process.
        return int(status.read_text().split("VmHWM:")[1].split()[0]) / 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def measure(reader, path):
    memory, wall, cpu = peak_mib(), time.perf_counter(), time.process_time()
    rows = len(READERS[reader](path))
    return {
        "rows": rows,
        "wall": time.perf_counter() - wall,
        "cpu": time.process_time() - cpu,
        "mib": peak_mib() - memory,
    }


def in_fresh_process(reader, path):
    return json.loads(subprocess.check_output([sys.executable, __file__, "--measure", reader, str(path)]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[500_000, 1_000_000, 2_000_000, 5_000_000])
    parser.add_argument("--stamps", choices=["iso", "epoch"], default="iso")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.measure:
        print(json.dumps(measure(*args.measure)))
        return
    print(f"{os.cpu_count()} cores, pyarrow {pa.__version__}\n")
    print("| Rows | pyarrow, s | foxhunt, s | Ratio | Ratio of CPU time | pyarrow, MiB | foxhunt, MiB |")
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for rows in args.rows:
            path = Path(folder) / "bars.csv"
            write_bars(path, rows, args.stamps)
            runs = [{reader: in_fresh_process(reader, path) for reader in READERS} for _ in range(args.repeats)]
            peer, ours = ({key: min(run[name][key] for run in runs) for key in runs[0][name]} for name in READERS)
            assert peer["rows"] == ours["rows"] == rows
            print(
                f"| {rows:,} | {peer['wall']:.2f} | {ours['wall']:.2f} | {ours['wall'] / peer['wall']:.2f} "
                f"| {ours['cpu'] / peer['cpu']:.2f} | {peer['mib']:.0f} | {ours['mib']:.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
