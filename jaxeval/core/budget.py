"""How many games to play at a time, and whether the job fits in memory at all."""

import os

import jax
from jax.sharding import Mesh

# Chunks that stay in cache are fastest on a CPU; an accelerator needs many games to be busy.
_CPU_BATCH_SIZE = 1024
_ACCELERATOR_BATCH_SIZE = 2**17
# A game's arrays exist a few times over while it steps, and the policy's activations come on top.
_SHARE_FOR_A_DEFAULT_CHUNK = 1 / 8


def memory_limit(mesh: Mesh | None) -> float:
    """Returns the bytes that one device has, or infinity where that is unknown."""
    devices = jax.local_devices()[:1] if mesh is None else mesh.local_devices
    if devices and (limit := (devices[0].memory_stats() or {}).get("bytes_limit")):
        return limit
    host = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else float("inf")
    return host / max(len(devices), 1)


def default_batch_size(mesh: Mesh | None, platform: str, bytes_per_game: int) -> int:
    preferred = _CPU_BATCH_SIZE if platform == "cpu" else _ACCELERATOR_BATCH_SIZE
    return int(max(1, min(preferred, memory_limit(mesh) * _SHARE_FOR_A_DEFAULT_CHUNK / bytes_per_game)))


def require_memory(mesh: Mesh | None, num_bytes: int, what: str, way_out: str) -> None:
    if num_bytes > (limit := memory_limit(mesh)):
        needed, available = (f"{size / 1e9:,.1f} GB" for size in (num_bytes, limit))
        raise ValueError(f"{what} would take {needed} of memory on a device that has {available}. {way_out}")
