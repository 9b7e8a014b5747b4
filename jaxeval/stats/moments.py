"""Means and deviations that stay accurate in float32, for long samples and large offsets."""

import functools
import math
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxeval._arguments import is_concrete

Axes: TypeAlias = int | tuple[int, ...] | None

# NumPy is done with so many in milliseconds, where JAX compiles for a third of a second for each new shape.
_MOST_NUMBERS_FOR_NUMPY = 2**21


def library_for(*arrays: Any) -> Any:
    """Returns NumPy for arrays that are known, small and in one place; else `jax.numpy`."""

    def suits_numpy(array: Any) -> bool:
        if not isinstance(array, jax.Array):
            return True
        return is_concrete(array) and len(array.sharding.device_set) == 1 and array.size <= _MOST_NUMBERS_FOR_NUMPY

    return np if all(map(suits_numpy, arrays)) else jnp


def mean_over(values: Any, axis: Axes) -> Any:
    """Returns `average`, or where that spares compiling, NumPy's mean in float64."""
    if library_for(values) is jnp:
        return average(values, axis)
    with np.errstate(invalid="ignore"):
        return np.mean(np.asarray(values), axis, float)


def as_float(values: ArrayLike) -> jax.Array:
    array = jnp.asarray(values)
    if not jnp.issubdtype(array.dtype, jnp.floating):
        return array.astype(float)
    return array.astype(array.dtype if array.dtype.itemsize >= 4 else jnp.float32)


def rough_centre(values: jax.Array, axis: Axes) -> jax.Array:
    """Returns a finite number near the mean, with the axes kept. Sums of the distances to it lose no digits."""
    centre = jnp.mean(values, axis, keepdims=True)
    return jnp.where(jnp.isfinite(centre), centre, 0)


@functools.partial(jax.jit, static_argnames="axis")
def average(values: ArrayLike, axis: Axes = None) -> jax.Array:
    """Returns the mean, corrected by a second pass over the data."""
    values = as_float(values)
    centre = rough_centre(values, axis)
    return jnp.squeeze(centre, axis) + jnp.mean(values - centre, axis)


@functools.partial(jax.jit, static_argnames="ddof")
def deviation(samples: ArrayLike, ddof: int = 0) -> jax.Array:
    """Returns the standard deviation of `[sample, ...]` values, with the divisor `n - ddof`."""
    samples = as_float(samples)
    offsets = samples - rough_centre(samples, 0)
    correction = len(samples) / (len(samples) - ddof) if len(samples) > ddof else math.nan
    return jnp.sqrt(average(jnp.square(offsets - jnp.mean(offsets, 0, keepdims=True)), 0) * correction)


def running_mean(values: jax.Array, axis: int) -> jax.Array:
    """Returns the mean of the first 1, 2, 3, ... entries along `axis`."""
    values = jnp.moveaxis(values, axis, -1)
    start = jnp.where(jnp.isfinite(values[..., :1]), values[..., :1], 0)
    counts = jnp.broadcast_to(jnp.arange(1, values.shape[-1] + 1, dtype=values.dtype), values.shape)
    return jnp.moveaxis(start + jnp.cumsum(values - start, -1) / counts, -1, axis)
