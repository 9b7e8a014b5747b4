"""Intervals for statistics that choose among noisy task means, such as the lowest.

The lowest of many noisy means is too low, and so is that of every resample. No bootstrap can see that. But the tasks
that look worst on half of the runs score too high on the other half, so the truth lies between the two.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Var

from jaxeval._jax_versions import jaxpr_and_constants
from jaxeval._tracing.programs import Program
from jaxeval._tracing.spelling import is_program
from jaxeval.stats.intervals import Interval, interval_of_mean, simultaneous, t_quantile, upper_level
from jaxeval.stats.moments import average
from jaxeval.stats.replicates import normal_quantile, withheld

_CHOICES = ("reduce_min", "reduce_max", "argmin", "argmax", "top_k")
_PRIOR_DEGREES = 2  # A task's variance is moderated by as many runs of a typical task (Smyth, 2004).
_SCORES_THAT_SHOW_A_RANGE = 6  # So many all lie on one side of their median in under 2% of experiments.


class _Bound(NamedTuple):
    """An estimate whose bias has a known side, with its margin of error and `[..., task, ...]` weights by sample."""

    value: jax.Array
    margin: jax.Array
    weights: Sequence[jax.Array]


def chooses_tasks(statistic: Program, samples: Sequence[Any]) -> list[bool]:
    """Says for each array that a statistic gives whether it depends on a minimum, a maximum or a `top_k` of task means.

    A task mean is known by its size: it comes from the scores, and no longer has room for their runs.
    """
    most = max(math.prod(sample.shape[1:]) for sample in samples)

    def follow(jaxpr: Any, from_scores: list[bool], chosen: list[bool]) -> list[bool]:
        """Takes flags for the inputs, and returns those of the outputs that are chosen."""
        derived, found = (
            {var for var, flag in zip(jaxpr.invars, one, strict=True) if flag} for one in (from_scores, chosen)
        )
        for step in jaxpr.eqns:
            flags = [[isinstance(var, Var) and var in known for var in step.invars] for known in (derived, found)]
            if not any(flags[0]):
                continue
            derived.update(step.outvars)
            inner = [jaxpr_and_constants(one)[0] for one in jax.tree.leaves(step.params) if is_program(one)]
            if step.primitive.name in ("jit", "pjit"):
                found.update(itertools.compress(step.outvars, follow(inner[0], *flags)))
                continue
            chooses = step.primitive.name in _CHOICES and 1 < step.invars[0].aval.size <= most
            holds_a_choice = any(
                any(follow(one, *([flag] * len(one.invars) for flag in (True, False)))) for one in inner
            )
            if chooses or holds_a_choice or any(flags[1]):
                found.update(step.outvars)
        return [isinstance(var, Var) and var in found for var in jaxpr.outvars]

    return follow(statistic.code.jaxpr, [True] * len(samples), [False] * len(samples))


def interval_for_choice(
    statistic: Callable[..., jax.Array], samples: Sequence[jax.Array], confidence: float, whole_rows: bool
) -> Interval:
    """Returns the interval that spans the plain estimate and the cross-fitted one, each with its margin.

    Args:
        statistic: maps the samples to one array.
        samples: `[run, task, ...]` scores, with two or more runs.
        confidence: the level of the interval.
        whole_rows: whether the tasks of a run may share their noise.
    """
    ways = itertools.product((False, True), repeat=len(samples))
    bounds = [_bound(statistic, samples, are_held_out, confidence, whole_rows) for are_held_out in ways]
    estimate = statistic(*samples)
    low = jnp.min(jnp.stack([one.value - one.margin for one in bounds]), 0)
    high = jnp.max(jnp.stack([one.value + one.margin for one in bounds]), 0)
    least, greatest = _range_of(statistic, samples, bounds[0].weights)
    low, high = jnp.minimum(jnp.maximum(low, least), estimate), jnp.maximum(jnp.minimum(high, greatest), estimate)
    no_spread = jnp.all(jnp.array([jnp.all(sample == sample[:1]) for sample in samples])) | (low == high)
    return withheld(Interval(estimate, low, high, no_spread), no_spread)


def bounds_of_all_means(scores: jax.Array, confidence: float, num_means: int) -> Interval:
    """Returns `[task, ...]` intervals from `[run, task, ...]` scores, at the level that `num_means` need together.

    A task that never varied may yet give what another one has.
    """
    seen = jnp.min(scores, (0, 1)), jnp.max(scores, (0, 1))
    means = interval_of_mean(scores, simultaneous(confidence, num_means))
    by_range = interval_of_mean(scores, simultaneous(confidence, num_means), seen)
    return jax.tree.map(lambda flat, usual: jnp.where(means.no_spread, flat, usual), by_range, means)


def _bound(
    statistic: Callable[..., jax.Array],
    samples: Sequence[jax.Array],
    are_held_out: Sequence[bool],
    confidence: float,
    whole_rows: bool,
) -> _Bound:
    """In the samples that `are_held_out`, each half of the runs chooses for the other. The rest choose for themselves.

    What the statistic chose shows in its gradient by the task means: the weights, which then score the other half.
    """
    means = [average(sample, 0) for sample in samples]

    def of_means(*moved: jax.Array) -> jax.Array:
        return statistic(*(sample + (new - old)[None] for sample, new, old in zip(samples, moved, means, strict=True)))

    folds = []
    for side in range(2 if any(are_held_out) else 1):
        halves = [
            (average(sample[side::2], 0), average(sample[1 - side :: 2], 0)) if is_held_out else (mean, mean)
            for sample, mean, is_held_out in zip(samples, means, are_held_out, strict=True)
        ]
        choosing = [half for half, _ in halves]
        value, weights = of_means(*choosing), jax.jacrev(of_means, range(len(samples)))(*choosing)
        squares = jnp.zeros_like(value)
        for sample, own, (seen, unseen), is_held_out in zip(samples, weights, halves, are_held_out, strict=True):
            value += jnp.tensordot(own, unseen - seen, seen.ndim, precision="highest")
            squares += _squared_margin(sample, own, len(sample) // (1 + is_held_out), confidence, whole_rows)
        folds.append(_Bound(value, jnp.sqrt(squares), weights))
    return jax.tree.map(lambda *leaves: sum(leaves) / len(leaves), *folds)


def _squared_margin(sample: jax.Array, weights: jax.Array, num_runs: int, confidence: float, whole_rows: bool) -> Any:
    """Returns that of a weighted sum of task means over `num_runs` runs. `weights` is `[..., task, ...]`."""
    from scipy import special  # It is slow to import.

    def summed(by_task: jax.Array, power: int) -> jax.Array:
        return jnp.tensordot(weights**power, by_task, by_task.ndim, precision="highest")

    count, num_tasks, level = len(sample), sample.shape[1], upper_level(confidence)
    residuals = sample - average(sample, 0)[None]
    by_row = residuals.mean(1, keepdims=True)
    shared = jnp.zeros_like(residuals[0])
    if whole_rows and num_tasks > 1:
        # Only what the rows vary beyond chance counts, or two runs would cost the width of one degree of freedom.
        by_chance = jnp.square(residuals - by_row).sum((0, 1), keepdims=True)[0] / (num_tasks * (num_tasks - 1))
        excess = jnp.square(by_row).sum(0) - float(special.chdtri(count - 1, 0.05)) / (count - 1) * by_chance
        shared += jnp.sqrt(jnp.maximum(excess, 0) / (count - 1))
        residuals = jnp.where(shared[None] > 0, residuals - by_row, residuals)

    variances = jnp.square(residuals).sum(0) / (count - 1)
    of_varied = jnp.nanmedian(jnp.where(variances > 0, variances, jnp.nan), 0, keepdims=True)
    degrees, typical = count - 1 + _PRIOR_DEGREES, jnp.fmin(variances.mean(0, keepdims=True), of_varied)
    moderated = ((count - 1) * variances + _PRIOR_DEGREES * typical) / degrees
    own = summed(moderated, 2)
    num_weighed = jnp.square(own) / jnp.maximum(summed(jnp.square(moderated), 4), jnp.finfo(own.dtype).tiny)
    normal = normal_quantile(level)
    # Student's quantile is close to linear in the inverse of the degrees of freedom, and this errs on the wide side.
    t = normal + (t_quantile(degrees + 1, level) - normal) / jnp.maximum(num_weighed, 1)
    return jnp.square(t) * own / num_runs + jnp.square(t_quantile(count, level) * summed(shared, 1)) / count


def _range_of(
    statistic: Callable[..., jax.Array], samples: Sequence[jax.Array], weights: Sequence[jax.Array]
) -> tuple[jax.Array, jax.Array]:
    """Returns what the statistic can be if the scores show their range, and it is monotone in each sample."""
    is_known = jnp.bool_(True)
    for sample, own in zip(samples, weights, strict=True):
        axes = tuple(range(own.ndim - sample.ndim + 1, own.ndim))
        is_monotone = jnp.all(own >= 0, axes) | jnp.all(own <= 0, axes)
        has_ties = (jnp.sum(sample == sample.min()) > 1) | (jnp.sum(sample == sample.max()) > 1)
        is_known &= is_monotone & (has_ties | (len(sample) * jnp.sum(own != 0, axes) >= _SCORES_THAT_SHOW_A_RANGE))
    extremes = [[jnp.full_like(sample, end) for end in (sample.min(), sample.max())] for sample in samples]
    corners = jnp.stack([statistic(*corner) for corner in itertools.product(*extremes)])
    return jnp.where(is_known, corners.min(0), -np.inf), jnp.where(is_known, corners.max(0), np.inf)
