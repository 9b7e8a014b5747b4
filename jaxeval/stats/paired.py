"""Comparisons of two agents on common random numbers."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxeval._errors import BadValue
from jaxeval.stats.aggregates import as_scores, half_wins, mean, unless_nan
from jaxeval.stats.intervals import Interval, bounds_of, bounds_of_difference, interval_of_mean
from jaxeval.stats.moments import as_float


def paired_difference(x: ArrayLike, y: ArrayLike, confidence: float = 0.95) -> Interval:
    """Returns the mean of `x - y` over `[sample, ...]` pairs, with the difference's own interval.

    Args:
        x: `[sample, ...]` the first of each pair.
        y: `[sample, ...]` the second of each pair.
        confidence: the level of the intervals.
    """
    bounds = bounds_of_difference(bounds_of(x), bounds_of(y))
    return interval_of_mean(jnp.subtract(*_paired(x, y)), confidence, bounds)


def paired_win_rate(x: ArrayLike, y: ArrayLike) -> jax.Array:
    """Returns the share of `[run, task]` pairs in which `x` beats `y`. A tie counts half."""
    x, y = map(as_scores, _paired(x, y))
    return unless_nan(unless_nan(mean(half_wins(x, y)), x), y)


def _paired(x: ArrayLike, y: ArrayLike) -> tuple[jax.Array, jax.Array]:
    x, y = as_float(x), as_float(y)
    if x.shape != y.shape:
        raise BadValue(f"Pairs need the same shape, got {x.shape} and {y.shape}. For unpaired runs, use bootstrap.")
    return x, y
