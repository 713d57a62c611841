"""Timing a whole foxhunt command, for the other benchmarks."""

import os
import subprocess
import sys
import time


def measure(*arguments):
    """Seconds and peak gigabytes of host memory, with every compilation included."""
    env = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"}
    began = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "foxhunt", *map(str, arguments)], env=env, stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"foxhunt {arguments[0]} failed")
    return time.perf_counter() - began, usage.ru_maxrss * (1e-9 if sys.platform == "darwin" else 1024e-9)
