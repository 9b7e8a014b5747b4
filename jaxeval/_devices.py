"""What a CPU needs and an accelerator does not, and the other way round."""

from typing import Any, TypeVar

import jax

_T = TypeVar("_T")


def cpu_barrier(values: _T) -> _T:
    """Keeps XLA from fusing across `values` on a CPU, where it would repeat their work or stop vectorising.

    On an accelerator, a barrier would only add kernels.
    """
    return _barrier(values)


@jax.jit
def _barrier(values: Any) -> Any:
    return jax.lax.platform_dependent(values, cpu=jax.lax.optimization_barrier, default=lambda same: same)


def host_device() -> Any:
    """Returns this process's own CPU device; None if JAX was started without, as by `JAX_PLATFORMS=cuda`."""
    try:
        return jax.local_devices(backend="cpu")[0]
    except RuntimeError:
        return None
