"""The real parameters of games and players, which a user may write as whole numbers."""

from typing import Any

import jax.numpy as jnp


def as_float(value: Any) -> Any:
    """Turns an array of integers into floats. Any other number keeps its precision."""
    return value.astype(float) if jnp.issubdtype(getattr(value, "dtype", float), jnp.integer) else value
