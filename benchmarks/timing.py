"""Times contenders side by side: compile time apart, results awaited, rounds interleaved."""

import dataclasses
import importlib.util
import json
import os
import platform
import statistics
import time

import jax


@dataclasses.dataclass
class Timing:
    first_call: float
    warm: float
    output: object

    @property
    def compile(self):
        """Tracing and compiling: what the first call takes beyond a warm one."""
        return max(self.first_call - self.warm, 0)


def seconds(function):
    start = time.perf_counter()
    output = jax.block_until_ready(function())
    return time.perf_counter() - start, output


def race(contenders, rounds=15):
    """Returns a `Timing` for each named function, whose warm time is the median over `rounds`."""
    first = {name: seconds(function) for name, function in contenders.items()}
    warm = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, function in contenders.items():
            warm[name].append(seconds(function)[0])
    return {name: Timing(first[name][0], statistics.median(warm[name]), first[name][1]) for name in contenders}


def installed(peer):
    """Says whether a peer can be imported, and prints a line if not."""
    if (found := importlib.util.find_spec(peer) is not None) is False:
        print(f"{peer} is not installed, so it is skipped")
    return found


def record(measure, **figures):
    """Hands figures to `run_all.py`, if that is what started this script."""
    if path := os.environ.get("JAXEVAL_BENCHMARK_FIGURES"):
        with open(path, "a") as file:
            print(json.dumps({"measure": measure} | {name: float(value) for name, value in figures.items()}), file=file)


def report_rates(title, timings, work, unit):
    """Prints and records how fast each contender did its `work`, beside the first."""
    print(title)
    rates = {name: work[name] / timing.warm for name, timing in timings.items()}
    first = next(iter(rates))
    for name, rate in rates.items():
        ratio, seconds = rates[first] / rate, timings[name].compile
        print(f"  {name:24} {rate:14,.0f} {unit}/s   {first} is {ratio:7.2f}x   compile {seconds:.1f} s")
        record(f"{title}: {name}", **{f"{unit}_per_second": rate}, ratio_of_first=ratio, compile_seconds=seconds)


def require_close(name, got, expected, tolerance):
    """Stops the benchmark if a contender did not do the work."""
    if not abs(got - expected) <= tolerance:
        raise SystemExit(f"{name} gave {got}, but the right value is {expected} within {tolerance}.")


def print_machine():
    device = jax.devices()[0].device_kind
    print(f"{device}, {os.cpu_count()} cores, Python {platform.python_version()}, jax {jax.__version__}")
