"""Times contenders side by side: compile time apart, results awaited, rounds interleaved."""

import dataclasses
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


def require_close(name, got, expected, tolerance):
    """Stops the benchmark if a contender did not do the work."""
    if not abs(got - expected) <= tolerance:
        raise SystemExit(f"{name} gave {got}, but the right value is {expected} within {tolerance}.")


def print_machine():
    device = jax.devices()[0].device_kind
    print(f"{device}, {os.cpu_count()} cores, Python {platform.python_version()}, jax {jax.__version__}")
