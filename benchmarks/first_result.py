"""The time from typing a command to its table, with an empty compilation cache and with a filled one."""

import os
import statistics
import subprocess
import sys
import tempfile
import time

from timing import record, require_close


def seconds(cache, *arguments):
    settings = {name: value for name, value in os.environ.items() if name != "JAX_COMPILATION_CACHE_DIR"}
    start = time.perf_counter()
    printed = subprocess.check_output([sys.executable, *arguments], env=settings | {"XDG_CACHE_HOME": cache}, text=True)
    return time.perf_counter() - start, printed


def one_round():
    with tempfile.TemporaryDirectory() as cache:
        times = {name: seconds(cache, "-c", name)[0] for name in ("import jax", "import jaxeval")}
        for name in ("run kuhn, the first time", "run kuhn, again"):
            times[name], table = seconds(cache, "-m", "jaxeval", "run", "kuhn")
            mean = next(line for line in table.splitlines() if line.startswith("mean")).split()[1]
            require_close(name, float(mean), 0.0559, 0.006)
    return times


if __name__ == "__main__":
    rounds = [one_round() for _ in range(3)]
    for name in rounds[0]:
        print(f"{name:26} {(median := statistics.median(times[name] for times in rounds)):.1f} s")
        record(name, seconds=median)
