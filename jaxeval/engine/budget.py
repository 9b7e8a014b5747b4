"""Which device plays, how many games it plays at a time, and whether the job fits in its memory at all."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
from jax.sharding import Mesh

from jaxeval._arguments import is_concrete
from jaxeval._errors import BadValue
from jaxeval.engine import tuning

_OWN_CGROUPS, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def device_in_use(arguments: Any) -> tuple[Any, str]:
    """Returns the device on which JAX would run a function of `arguments`, and its platform."""
    for leaf in jax.tree.leaves(arguments):
        if is_concrete(leaf) and isinstance(leaf, jax.Array) and leaf.committed:
            own: Any = leaf.sharding.addressable_devices
            device = min(own, key=lambda device: device.id)
            return device, device.platform
    chosen = jax.config.values["jax_default_device"]
    if chosen is None:
        return jax.local_devices()[0], jax.default_backend()
    device = jax.local_devices(backend=chosen)[0] if isinstance(chosen, str) else chosen
    return device, device.platform


def num_cores() -> int:
    """Returns the cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def memory_limit(device: Any, mesh: Mesh | None) -> float:
    """Returns the bytes that `device` has, or infinity where that is unknown. CPU devices share the host's."""
    if limit := (device.memory_stats() or {}).get("bytes_limit"):
        return limit
    if device.platform != "cpu":
        return math.inf
    return min(_host_limits(), default=math.inf) / (1 if mesh is None else max(len(mesh.local_devices), 1))


def share_that_is_free(device: Any) -> float:
    """Returns what is left beside all that the device holds, such as a training run.

    It is rounded up to eighths, so that a little more or less compiles nothing.
    """
    figures = device.memory_stats() or {}
    return max(math.ceil(8 - 8 * figures.get("bytes_in_use", 0) / (figures.get("bytes_limit") or math.inf)), 1) / 8


def default_batch_size(platform: str, limit: float, bytes_per_game: int, calls_python: bool) -> int:
    fastest = max(tuning.costs_on(platform).batch_size, tuning.GAMES_WORTH_A_CALLBACK if calls_python else 1)
    return int(max(1, min(fastest, limit * tuning.SHARE_OF_MEMORY_FOR_A_BATCH / bytes_per_game)))


def require_memory(limit: float, num_bytes: int, what: str, way_out: str) -> None:
    if num_bytes > limit:
        needed, available = (f"{size / 1e9:,.1f} GB" for size in (num_bytes, limit))
        raise BadValue(f"{what} would take {needed} of memory on a device that has {available}. {way_out}.")


def _host_limits() -> Iterator[int]:
    """Yields the bytes of the machine, of `ulimit`, and of the container or batch job that the process is in."""
    if os.name != "posix":
        return
    import resource

    yield os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for kind in (resource.RLIMIT_DATA, resource.RLIMIT_AS):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            yield limit
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else ():
        _, controllers, path = line.split(":", 2)
        name, group = "memory.limit_in_bytes" if controllers else "memory.max", Path(path.lstrip("/"))
        for folder in (group, *group.parents):
            with contextlib.suppress(OSError, ValueError):  # Most have no such file, or one that says "max".
                yield int((_CGROUPS / controllers / folder / name).read_text())
