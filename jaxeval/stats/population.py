"""Scores against a population: beside each opponent's best response, and at the worst. All take `[run, task]`."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxeval._errors import BadValue
from jaxeval.stats.aggregates import as_scores, iqm, unless_nan
from jaxeval.stats.moments import as_float, average


def regret(scores: ArrayLike, best: ArrayLike) -> jax.Array:
    """Returns how far each of the `[run, task]` scores falls short of the `[task]` best-response returns.

    Args:
        scores: `[run, task]` returns.
        best: `[task]` the returns of best responses.
    """
    scores = as_scores(scores)
    return jnp.subtract(_per_task("best", best, scores), scores)


def normalized_scores(scores: ArrayLike, low: ArrayLike, high: ArrayLike) -> jax.Array:
    """Returns JaxAHT's `[run, task]` scores: 0 at the `[task]` bounds `low`, 1 at `high`, and not clipped.

    Bounds that are missing or not increasing are an error; traced ones give NaN.

    Args:
        scores: `[run, task]` returns.
        low: `[task]` the returns that score 0.
        high: `[task]` the returns that score 1.
    """
    scores = as_scores(scores)
    floor, ceiling = _per_task("low", low, scores), _per_task("high", high, scores)
    if not _traced(floor) and not _traced(ceiling) and len(bad := np.flatnonzero(ceiling <= floor)):
        raise BadValue(f"high must be above low, but is not for {len(bad)} tasks, the first being task {bad[0]}.")
    return jnp.where(ceiling > floor, (scores - floor) / (ceiling - floor), jnp.nan)


def br_prox(scores: ArrayLike, best: ArrayLike) -> jax.Array:
    """Returns ZSC-Eval's BR-Prox: the IQM of the ratios to the `[task]` best-response returns, capped at 1.

    A ratio is 1 where the best response earns nothing, and a negative best is refused, or under `jit` gives NaN.
    A row is the mean of one training seed: the cap would bias single noisy episodes downwards.

    Args:
        scores: `[run, task]` returns.
        best: `[task]` the returns of best responses.
    """
    scores = as_scores(scores)
    reference = _per_task("best", best, scores)
    has_no_meaning = (reference < 0) | ((reference == 0) & (scores < 0))
    if not _traced(has_no_meaning) and np.any(has_no_meaning):
        raise BadValue(
            "BR-Prox is a share of the best return, which has no meaning where that is negative, or is 0 and a score "
            "is below it. Use normalized_scores, with a low and a high for each task."
        )
    ratios = jnp.where(has_no_meaning, jnp.nan, jnp.where(reference == 0, 1, jnp.minimum(scores / reference, 1)))
    return unless_nan(iqm(ratios), scores)


@jax.jit
def worst_case(scores: ArrayLike) -> jax.Array:
    """Returns the lowest task mean of `[run, task, ...]` scores. Noise in the means biases it downwards."""
    scores = as_scores(scores)
    return unless_nan(average(scores, 0).min(0), scores)


@functools.partial(jax.jit, static_argnames="share")
def lower_tail_mean(scores: ArrayLike, share: float = 0.25) -> jax.Array:
    """Returns the mean of the lowest `share` of the task means, with the task on the boundary counted in part.

    Args:
        scores: `[run, task, ...]`.
        share: of the tasks, above 0 and up to 1.
    """
    if not 0 < share <= 1:
        raise BadValue(f"share must be above 0 and at most 1, got {share}.")
    scores = as_scores(scores)
    count = share * scores.shape[1]
    # A bootstrap sees that `top_k` chooses among tasks, and allows for that.
    tail = -jnp.moveaxis(jax.lax.top_k(-jnp.moveaxis(average(scores, 0), 0, -1), math.ceil(count))[0], -1, 0)
    whole, last = average(tail, 0), tail[-1]
    excess = (len(tail) - count) / count
    return unless_nan(whole + jnp.where(jnp.isfinite(whole), excess * (whole - last), 0), scores)


def _traced(value: jax.Array | np.ndarray) -> bool:
    return isinstance(value, jax.core.Tracer)


def _per_task(name: str, given: ArrayLike, scores: jax.Array) -> jax.Array | np.ndarray:
    """Returns one number or `[task]` numbers, shaped to broadcast against `scores`."""
    values = as_float(given) if isinstance(given, jax.core.Tracer) else np.asarray(given, float)
    if values.shape not in ((), scores.shape[1:2]):
        raise BadValue(f"{name} has shape {values.shape}. Give one number, or one for each of {scores.shape[1]} tasks.")
    if not _traced(values) and len(missing := np.flatnonzero(~np.isfinite(np.asarray(values)))):
        raise BadValue(f"{name} is missing for task {missing[0]}. Give every task a finite value, or leave it out.")
    return values.reshape(1, -1, *[1] * (scores.ndim - 2))
