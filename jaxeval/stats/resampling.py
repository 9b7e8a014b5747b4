"""The stratified bootstrap."""

import functools
import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxeval._arguments import positive_int
from jaxeval._errors import BadType, BadValue
from jaxeval._tracing.programs import Program, traced
from jaxeval.stats.aggregates import as_scores, iqm, probability_of_improvement
from jaxeval.stats.counting import FEW_RUNS, improvement_by_counts, iqm_by_counts
from jaxeval.stats.draws import draw_indices, split_key
from jaxeval.stats.extremes import chooses_tasks, interval_for_choice
from jaxeval.stats.intervals import Interval, upper_level
from jaxeval.stats.replicates import (
    as_share,
    basic_interval,
    expanded_interval,
    expansion_for,
    percentile_interval,
    withheld,
)

Method: TypeAlias = Literal["stretched", "percentile", "basic"]

_SCORES_AT_A_TIME = 2**17


class _Scheme(NamedTuple):
    """The options of `bootstrap`."""

    num_replicates: int
    confidence: float
    whole_rows: bool
    paired: bool
    resample_tasks: bool
    method: str


def bootstrap(
    key: jax.Array,
    statistic: Callable[..., Any],
    scores: ArrayLike | tuple[ArrayLike, ...],
    *,
    num_replicates: int,
    confidence: float = 0.95,
    whole_rows: bool = True,
    paired: bool = False,
    resample_tasks: bool = False,
    method: Method = "stretched",
) -> Any:
    """Returns the `Interval` of any statistic. `whole_rows=False, method="percentile"` gives rliable's.

    Args:
        key: the source of the draws.
        statistic: maps scores to an array. If it gives a pytree of arrays, the result is that pytree of intervals.
        scores: `[run, task, ...]`. Further axes stay together. A tuple gives `statistic` several arguments. One run
            gives no interval.
        num_replicates: how often to resample; rliable uses 50,000, or 2,000 for profiles.
        confidence: the level of the interval.
        whole_rows: draws one run for all tasks, as is right where one trained agent or one random stream is behind a
            row. False draws a run for each task.
        paired: applies the same draws to every array of a tuple, as for agents evaluated with one key.
        resample_tasks: draws the tasks too, for a claim about the population that they came from.
        method: "percentile" is the quantiles of the replicates, and "basic" their reflection in the estimate. Both
            are too narrow for few runs, so "stretched" is the expanded percentile interval (Hesterberg, 2015). It also
            allows for a choice among task means by a minimum, a maximum or `top_k`, and gives no interval where the
            replicates never varied.

    Example:
        ```python
        import jax
        from jaxeval import stats

        scores = jax.random.uniform(jax.random.key(0), (10, 26))
        print(stats.bootstrap(jax.random.key(1), stats.iqm, scores, num_replicates=2000))
        ```
    """
    if not isinstance(key, jax.Array):
        raise BadType(f"key must be a JAX random key, got {key!r}. Make one from a seed with jax.random.key(seed).")
    num_replicates = positive_int("num_replicates", num_replicates, least=2)
    if method not in get_args(Method):
        raise BadValue(f"method must be 'stretched', 'percentile' or 'basic', got {method!r}.")
    samples = tuple(map(as_scores, scores if isinstance(scores, tuple) else (scores,)))
    shapes = [sample.shape[:2] for sample in samples]
    if paired and (len(samples) < 2 or len(set(shapes)) > 1):
        raise BadValue(f"A paired bootstrap needs a tuple of scores with the same runs and tasks, got {shapes}.")
    if resample_tasks and len({tasks for _, tasks in shapes}) > 1:
        raise BadValue(f"To resample tasks, all scores need the same tasks, got the shapes {shapes}.")
    upper_level(confidence)

    scheme = _Scheme(num_replicates, float(confidence), whole_rows, paired, resample_tasks, method)
    shortcut = None if resample_tasks else _shortcut(statistic, samples)
    found = _bootstrap(key, samples, traced(statistic, *samples), shortcut, scheme)
    if statistic is probability_of_improvement and method == "stretched":
        return as_share(found, min(map(math.prod, shapes)), confidence, min(map(len, samples)) if whole_rows else None)
    return found


@functools.partial(jax.jit, static_argnames=("shortcut", "scheme"))
def _bootstrap(
    key: jax.Array,
    samples: tuple[jax.Array, ...],
    statistic: Program,
    shortcut: Callable[..., Any] | None,
    scheme: _Scheme,
) -> Any:
    estimates, structure = jax.tree.flatten(statistic(*samples))
    replicates = jax.tree.leaves(_replicates(key, samples, statistic, shortcut, scheme))
    intervals = [
        _interval(*pair, _num_units(samples, scheme), scheme) for pair in zip(estimates, replicates, strict=True)
    ]
    for index in np.flatnonzero(chooses_tasks(statistic, samples)).tolist() if scheme.method == "stretched" else ():

        def one_array(*scores: jax.Array, index: int = index) -> jax.Array:
            return jax.tree.leaves(statistic(*scores))[index]

        intervals[index] = _allowing_for_choice(intervals[index], one_array, samples, scheme)
    return jax.tree.unflatten(structure, intervals)


def _replicates(
    key: jax.Array,
    samples: tuple[jax.Array, ...],
    statistic: Program,
    shortcut: Callable[..., Any] | None,
    scheme: _Scheme,
) -> Any:
    """Returns the statistic's `[replicate, ...]` arrays, made a chunk at a time."""
    most_at_a_time = max(1, _SCORES_AT_A_TIME // sum(sample.size for sample in samples))
    num_chunks = math.ceil(scheme.num_replicates / most_at_a_time)
    size, num_tasks = math.ceil(scheme.num_replicates / num_chunks), samples[0].shape[1]
    by_counts = None if shortcut is None else shortcut(*samples)

    def replicate(runs: list[jax.Array], tasks: jax.Array | None) -> Any:
        return statistic(*(resampled(sample, drawn, tasks) for sample, drawn in zip(samples, runs, strict=True)))

    def replicate_chunk(key: jax.Array) -> Any:
        task_key, *run_keys = split_key(key, 1 + len(samples))
        tasks = draw_indices(task_key, (num_tasks, size), num_tasks) if scheme.resample_tasks else None
        shapes = [(len(sample), 1 if scheme.whole_rows else sample.shape[1], size) for sample in samples]
        runs = [draw_indices(run_keys[0 if scheme.paired else i], shape, shape[0]) for i, shape in enumerate(shapes)]
        return jax.vmap(replicate, -1)(runs, tasks) if by_counts is None else by_counts(*runs)

    chunks = jax.lax.map(replicate_chunk, split_key(key, num_chunks))
    return jax.tree.map(lambda values: jax.lax.collapse(values, 0, 2)[: scheme.num_replicates], chunks)


def resampled(scores: jax.Array, runs: jax.Array, tasks: jax.Array | None) -> jax.Array:
    """Returns one replicate, from `[run, task]` or `[run, 1]` drawn runs and, if any, `[task]` drawn tasks."""
    return scores[runs, jnp.arange(scores.shape[1]) if tasks is None else tasks]


def _num_units(samples: tuple[jax.Array, ...], scheme: _Scheme) -> int:
    """Returns the size of the smallest draw. With one run, only drawn tasks can vary."""
    num_runs, num_tasks = min(map(len, samples)), samples[0].shape[1]
    if not scheme.resample_tasks or num_tasks == 1:
        return num_runs
    return num_tasks if num_runs == 1 else min(num_runs, num_tasks)


def _interval(estimate: jax.Array, replicates: jax.Array, num_units: int, scheme: _Scheme) -> Interval:
    level = upper_level(scheme.confidence)
    if scheme.method == "stretched":
        found = expanded_interval(estimate, replicates, level, expansion_for(num_units, level))
        found = withheld(found, found.no_spread)
    elif scheme.method == "basic":
        found = basic_interval(estimate, replicates, level)
    else:
        found = percentile_interval(estimate, replicates, level)
    return found if num_units > 1 else withheld(found).replace(no_spread=jnp.zeros_like(found.no_spread))


def _allowing_for_choice(
    found: Interval, statistic: Callable[..., jax.Array], samples: tuple[jax.Array, ...], scheme: _Scheme
) -> Interval:
    """The replicates are as biased as the estimate. They only add the error of drawing the tasks."""
    if min(map(len, samples)) < 2:
        return withheld(found)
    own = interval_for_choice(statistic, samples, scheme.confidence, scheme.whole_rows)
    if not scheme.resample_tasks:
        return own
    margins = [jnp.hypot(own.estimate - a, own.estimate - b) for a, b in ((own.low, found.low), (own.high, found.high))]
    return own.replace(low=own.estimate - margins[0], high=own.estimate + margins[1])


def _shortcut(statistic: Callable[..., Any], samples: tuple[jax.Array, ...]) -> Callable[..., Any] | None:
    """Returns what builds a faster way from drawn runs to the replicates of `statistic`, if there is one."""
    if any(sample.shape[1:] != samples[0].shape[1:2] for sample in samples):
        return None
    if statistic is iqm and len(samples) == 1:
        return iqm_by_counts
    if statistic is probability_of_improvement and len(samples) == 2 and len(samples[1]) > FEW_RUNS:
        return improvement_by_counts
    return None
