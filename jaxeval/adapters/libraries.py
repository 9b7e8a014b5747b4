"""What the adapters of environment libraries share."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxeval import Box, Discrete

UNKNOWN_LIMIT = 10_000


def as_space(space: Any) -> Discrete | Box:
    if hasattr(space, "n"):
        return Discrete(int(space.n))
    if hasattr(space, "low"):
        return Box(space.low, space.high, tuple(np.atleast_1d(np.array(space.shape, int)).tolist()))
    raise TypeError(f"The action space is a {type(space).__name__}, but jaxeval takes only Discrete and Box.")


def as_metrics(info: Mapping[Any, Any], agents: Sequence[str] = ()) -> dict[str, jax.Array]:
    """Returns the numbers in `info` by their path. A dict with an entry for each agent becomes a `[player]` array."""
    metrics = {}
    for name, value in info.items():
        if isinstance(value, Mapping):
            inner = as_metrics(value, agents)
            if agents and inner.keys() == set(agents) and len({leaf.shape for leaf in inner.values()}) == 1:
                metrics[str(name)] = jnp.stack([inner[agent] for agent in agents])
            else:
                metrics |= {f"{name}/{key}": leaf for key, leaf in inner.items()}
        elif isinstance(value, jax.Array | np.ndarray | np.number | int | float) and _is_number(value):
            metrics[str(name)] = jnp.asarray(value)
    return metrics


def _is_number(value: Any) -> bool:
    dtype = getattr(value, "dtype", type(value))
    return jnp.issubdtype(dtype, jnp.number) or jnp.issubdtype(dtype, jnp.bool_)
