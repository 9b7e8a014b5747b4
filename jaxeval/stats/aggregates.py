"""Point estimates on `[run, task, ...]` scores, as defined by rliable (Agarwal et al., 2021).

Further axes, such as checkpoints, are kept. A `[run]` array counts as one task. A NaN score makes an estimate NaN.
"""

import functools

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxeval._arguments import is_concrete
from jaxeval._errors import BadValue
from jaxeval.stats.moments import as_float, average
from jaxeval.stats.selection import trimmed_mean


def as_scores(scores: ArrayLike) -> jax.Array:
    scores = as_float(scores)
    if scores.ndim == 0 or 0 in scores.shape[:2]:
        raise BadValue(f"Scores need the axes [run, task], with at least one of each, got shape {scores.shape}.")
    return scores[:, None] if scores.ndim == 1 else scores


def unless_nan(estimate: jax.Array, scores: jax.Array) -> jax.Array:
    """Brings back a NaN among `[run, task, ...]` scores that sorting or comparing has lost."""
    return jnp.where(jnp.isnan(scores).any((0, 1)), jnp.nan, estimate)


def half_wins(ours: jax.Array, theirs: jax.Array) -> jax.Array:
    """Returns 1 where ours is higher, and a half for a tie."""
    return jnp.where(ours > theirs, 1.0, jnp.where(ours == theirs, 0.5, 0.0)).astype(ours.dtype)


@jax.jit
def mean(scores: ArrayLike) -> jax.Array:
    """Returns the mean of the task means of `[run, task, ...]` scores."""
    return average(as_scores(scores), (0, 1))


@jax.jit
def median(scores: ArrayLike) -> jax.Array:
    """Returns the median of the task means of `[run, task, ...]` scores."""
    means = jnp.sort(average(as_scores(scores), 0), 0)
    middle = means[(len(means) - 1) // 2] / 2 + means[len(means) // 2] / 2
    return unless_nan(middle, means[None])


@jax.jit
def iqm(scores: ArrayLike) -> jax.Array:
    """Returns the mean of all `n` of the `[run, task, ...]` scores without the lowest and the highest `n // 4`."""
    scores = as_scores(scores)
    pooled = jax.lax.collapse(scores, 0, 2)
    return unless_nan(trimmed_mean(pooled, len(pooled) // 4), scores)


@jax.jit
def optimality_gap(scores: ArrayLike, gamma: ArrayLike = 1.0) -> jax.Array:
    """Returns the mean amount by which `[run, task, ...]` scores fall short of `gamma`.

    Args:
        scores: `[run, task, ...]` normalised scores.
        gamma: the score beyond which more does not count.
    """
    return mean(jnp.maximum(as_float(gamma) - as_scores(scores), 0))


@jax.jit
def probability_of_improvement(x: ArrayLike, y: ArrayLike) -> jax.Array:
    """Returns the chance that a run of `x` beats an independent run of `y` on a random task. A tie counts half.

    Args:
        x: `[run, task, ...]` scores.
        y: `[run, task, ...]` those of the other, with the same tasks and any number of runs.
    """
    x, y = as_scores(x), as_scores(y)
    if x.shape[1:] != y.shape[1:]:
        raise BadValue(f"x and y need the same tasks, got the shapes {x.shape} and {y.shape}. Put runs first.")

    def on_one_task(ours: jax.Array, theirs: jax.Array) -> jax.Array:
        if len(theirs) <= 64:  # Comparing all pairs beats a sort here, which matters in a bootstrap.
            return jnp.mean(half_wins(ours[:, None], theirs[None]))
        theirs = jnp.sort(theirs)
        return average(jnp.searchsorted(theirs, ours) + jnp.searchsorted(theirs, ours, "right")) / (2 * len(theirs))

    by_task = jax.vmap(on_one_task, 1)(x.reshape(len(x), -1), y.reshape(len(y), -1)).reshape(x.shape[1:])
    return unless_nan(unless_nan(average(by_task, 0), x), y)


@functools.partial(jax.jit, static_argnames="of_task_means")
def performance_profile(scores: ArrayLike, thresholds: ArrayLike, *, of_task_means: bool = False) -> jax.Array:
    """Returns the `[threshold, ...]` share of the scores that lie strictly above each threshold.

    Args:
        scores: `[run, task, ...]`.
        thresholds: `[threshold]`.
        of_task_means: counts the means of the tasks in place of all scores.
    """
    values = average(as_scores(scores), 0)[None] if of_task_means else as_scores(scores)
    levels = jnp.asarray(thresholds).astype(values.dtype)
    if levels.ndim != 1:
        raise BadValue(f"thresholds must be a list of numbers, got shape {levels.shape}.")
    shares = jax.lax.map(lambda level: jnp.mean(values > level, (0, 1), values.dtype), levels, batch_size=16)
    return unless_nan(shares, values)


def crafter_score(rates: ArrayLike) -> jax.Array:
    """Returns Crafter's score in percent (Hafner, 2022): the geometric mean of the success rates, offset by 1%.

    Args:
        rates: `[..., achievement]` the share of the episodes in which each was unlocked, from 0 to 1.
    """
    rates = as_float(rates)
    if rates.ndim == 0 or rates.shape[-1] == 0:
        raise BadValue(f"rates needs a last axis with an entry for each achievement, got shape {rates.shape}.")
    is_no_rate = (rates < 0) | (rates > 1)
    if is_concrete(is_no_rate) and is_no_rate.any():
        raise BadValue(
            f"rates go from 0 to 1, got {rates.min():g} to {rates.max():g}. Divide percentages, such as Craftax's "
            "achievements, by 100."
        )
    return jnp.expm1(jnp.log1p(100 * jnp.where(is_no_rate, jnp.nan, rates)).mean(-1))
