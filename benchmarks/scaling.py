"""Time and peak host memory of a whole run as the rows grow.

python benchmarks/scaling.py [--rows 500000 5000000] [--book] [--preset quick] [--device auto]
"""

import argparse
import tempfile
from pathlib import Path

from commands import measure

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[500_000, 5_000_000])
    parser.add_argument("--book", action="store_true")
    parser.add_argument("--preset", default="quick")
    parser.add_argument("--device", default="auto")
    arguments = parser.parse_args()
    market = ["--edge", "imbalance"] if arguments.book else ["--volatility", "0.0001"]
    for rows in arguments.rows:
        with tempfile.TemporaryDirectory() as folder:
            data, out = Path(folder) / "market.parquet", Path(folder) / "run"
            measure("simulate", "--out", data, "--rows", rows, *market)
            flags = ["--preset", arguments.preset, "--device", arguments.device, "--fee-bps", 0.2, "--slippage-bps", 0]
            seconds, gigabytes = measure("run", data, "--out", out, *flags)
            report = (out / "report.html").stat().st_size / 1e6
        print(f"{rows:>12,} rows: {seconds:5.0f} s, {gigabytes:4.1f} GB, report {report:.1f} MB", flush=True)
