"""A run killed at random moments and resumed, against an unbroken one.

    python benchmarks/kills.py [--kills 20] [--device auto] [--config FILE.toml]

Each run is killed with SIGKILL once, at a moment drawn evenly over the unbroken run's duration, and then resumed.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

import foxhunt

SMALL = """
checkpoint_seconds = 0
split.folds = 2
forecaster = {members = 2, channels = 32, epochs = 6, streams = 16}
trader = {seeds = 2, epochs = 8, updates_per_epoch = 150, width = 16}
"""

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--config", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        foxhunt.simulate(folder / "bars.parquet", rows=12_000, strength=0.1)
        (folder / "config.toml").write_text(arguments.config.read_text() if arguments.config else SMALL)

        def launch(out, timeout=None):
            command = [sys.executable, "-m", "foxhunt", "run", "bars.parquet", "--config", "config.toml", "--resume"]
            command += ["--out", out, "--device", arguments.device]
            began = time.perf_counter()
            subprocess.run(command, cwd=folder, timeout=timeout, capture_output=True, check=True)
            return time.perf_counter() - began

        def trial(number, moment):
            out = folder / f"killed{number}"
            try:
                launch(out, moment)
                where = "after the end"
            except subprocess.TimeoutExpired:
                health = out / "health.jsonl"
                where = f"after {len(health.read_bytes().splitlines()) if health.exists() else 0} epochs"
            launch(out)
            same = pd.read_parquet(out / "decisions.parquet").equals(whole)
            print(f"killed at {moment:5.1f} s, {where}: {'the same bits' if same else 'DIFFERENT'}", flush=True)
            return same

        # The first run compiles for the rest, and the second is timed.
        launch("first")
        duration, whole = launch("whole"), foxhunt.open_run(folder / "whole").decisions
        assert whole.equals(foxhunt.open_run(folder / "first").decisions)
        assert whole.target.nunique() > 1
        moments = np.random.default_rng(0).uniform(0, duration, arguments.kills)
        with ThreadPoolExecutor(arguments.workers) as pool:
            same = list(pool.map(trial, range(len(moments)), moments))
    print(f"{sum(same)} of {len(same)} resumed runs equal the unbroken one")
    sys.exit(not all(same))
