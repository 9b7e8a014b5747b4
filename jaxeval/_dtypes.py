"""Brings together arrays whose dtypes a user or a library chose, also under JAX's strict promotion."""

from typing import Any

import jax
import jax.numpy as jnp


def common_dtype(*values: Any) -> Any:
    """Returns the dtype that holds all these values or dtypes."""
    with jax.numpy_dtype_promotion("standard"):
        return jnp.result_type(*values)


def promoted(*values: Any) -> list[jax.Array]:
    """Casts to the `common_dtype`. Weak types stay weak."""
    arrays = list(map(jnp.asarray, values))
    dtype = common_dtype(*arrays)
    return [array if jax.typeof(array).weak_type else array.astype(dtype) for array in arrays]
