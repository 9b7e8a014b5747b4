"""Brings together arrays whose dtypes a user or a library chose."""

from typing import Any

import jax
import jax.numpy as jnp


def promoted(*values: Any) -> list[jax.Array]:
    """Casts to the dtype that holds them all, whichever promotion the user has chosen. Weak types stay weak."""
    arrays = list(map(jnp.asarray, values))
    with jax.numpy_dtype_promotion("standard"):
        dtype = jnp.result_type(*arrays)
    return [array if jax.typeof(array).weak_type else array.astype(dtype) for array in arrays]
