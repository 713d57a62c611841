"""Timing a whole foxhunt command, for the other benchmarks."""

import os
import subprocess
import sys
import time


def measure(*arguments, cache=None, source=None):
    """Seconds and peak gigabytes of host memory.

    Every compilation is included, unless the folder `cache` holds it. `source` is a folder with another foxhunt in it.
    """
    env = os.environ | ({"XDG_CACHE_HOME": str(cache)} if cache else {"JAX_ENABLE_COMPILATION_CACHE": "false"})
    env.pop("JAX_COMPILATION_CACHE_DIR", None)
    if source:
        env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(source), env.get("PYTHONPATH")]))
    began = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "foxhunt", *map(str, arguments)], env=env, stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"foxhunt {arguments[0]} failed")
    return time.perf_counter() - began, usage.ru_maxrss * (1e-9 if sys.platform == "darwin" else 1024e-9)
