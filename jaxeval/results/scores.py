"""Makes `Scores` from the episodes of a result. This is the one place that works out which draws are shared."""

import collections
from collections.abc import Hashable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from jaxeval._arguments import HIGHER_IS_BETTER, is_concrete
from jaxeval._errors import BadType, BadValue
from jaxeval._tracing.likeness import tell_apart
from jaxeval.results import axes
from jaxeval.results.fields import CASE, EPISODE, EPISODE_AXES, ResultFields
from jaxeval.stats.intervals import OF_A_SHARE, UNBOUNDED, bounds_of, is_outside
from jaxeval.stats.moments import library_for, mean_over
from jaxeval.stats.scores import RUN, SEED, Axis, Scores

Metric: TypeAlias = str | jax.Array | None
"""None for the return; the name of a metric or of a field, such as "lengths"; or an array shaped like `returns`."""

_FIELDS_AS_METRICS = ("returns", "lengths", "truncated", "invalid", "history_cleared", "reward_dropped")


def scores_of(result: ResultFields, metric: Metric, *, by_episode: bool = False) -> Scores:
    """Returns the `[seed, run, case, ...]` means over the episodes. Without seeds, that axis is missing.

    With `by_episode`, the episodes stay apart, as the axis after the cases. The result's further axes follow. Runs pair
    up with those of any other scores, which is valid whatever their keys. Seeds pair with none.
    """
    axes.require_named(result)
    values, bounds = values_of(result, metric), episode_bounds(result, metric)
    reduce = _means_and_bounds if library_for(values, bounds) is np else _compiled_means_and_bounds
    means, bounds = reduce(library_for(values, bounds), values, bounds, result.axes, by_episode)
    labels, (num_cases, num_runs, num_episodes) = axes.labels_of(result), result.returns.shape[-3:]
    shared_along = {SEED: seeds_share_key(result), CASE: _cases_share_key(result)}
    own = [Axis(SEED, labels.pop(SEED, ()), object()), Axis(RUN, range(num_runs), RUN, shared_along)]
    own += [Axis(CASE, range(num_cases)), *[Axis(EPISODE, range(num_episodes))] * by_episode]
    scores = Scores(means, bounds, (*own, *map(Axis, labels, labels.values())), result.stopping is not None)
    return scores if SEED in result.axes else scores.select(SEED, 0)


def overall(
    result: ResultFields, scores: Scores, population: bool | Hashable = False, cases: np.ndarray | None = None
) -> Scores:
    """Returns the mean over all cases of a result's scores, or over those of a `[seat, member]` grid.

    With `population`, the members are a random draw too. They pair up with those of other scores that have the same.
    """
    if not population:
        return (scores if cases is None else scores.select(CASE, cases.ravel())).mean(CASE)
    _require_a_sample_of_members(result)
    cases = result.cases.grid if cases is None else cases
    return scores.pooled(CASE, cases).drawn(CASE, _identities(result, cases[0]), ("members", population))


def values_of(result: ResultFields, metric: Metric) -> jax.Array:
    """Returns the `[..., case, run, episode, ...]` values of a metric."""
    if metric is None:
        return result.returns
    if isinstance(metric, str):
        fields = {name: values for name in _FIELDS_AS_METRICS if (values := getattr(result, name)) is not None}
        named = fields | result.metrics
        if metric not in named:
            raise BadValue(
                f"There is no metric {metric!r}. The metrics are {list(result.metrics)}, and the fields {list(fields)}."
                " An entry in the info of a library's game is a metric once the adapter's reductions= names it, as in "
                f"reductions={{{metric!r}: 'last'}}, or with 'sum', 'max' or 'mean'."
            )
        return named[metric]
    if np.shape(metric)[: result.returns.ndim] != result.returns.shape:
        raise BadValue(f"An array for metric needs the shape {result.returns.shape}, got {np.shape(metric)}.")
    return metric


def episode_bounds(result: ResultFields, metric: Metric) -> Any:
    """Returns the least and the greatest value of an episode, as `[2]` or `[..., case, 2]`."""
    stopping, known = result.stopping, result.known_metrics
    name = metric if isinstance(metric, str | None) else ""
    if stopping is not None and stopping.bounds is not None and name == stopping.metric:
        return np.array(stopping.bounds)
    if name in (None, "returns") and name not in result.metrics:
        return np.array(UNBOUNDED) if result.return_bounds is None else result.return_bounds
    if name in known.counts:
        return np.array([0, np.inf])
    return np.array(OF_A_SHARE if name in known.flags else bounds_of(values_of(result, metric)))


def metric_title(metric: Metric) -> str:
    return "return" if metric is None else metric if isinstance(metric, str) else "metric"


def direction_of(metric: Metric, higher_is_better: bool | None) -> bool | None:
    """Says whether higher values are better; None if that is unknown. An array is taken to hold scores."""
    if not isinstance(higher_is_better, bool | None):
        raise BadType(f"higher_is_better must be True or False, got {higher_is_better!r}.")
    is_a_score = not isinstance(metric, str) or metric in HIGHER_IS_BETTER
    return (is_a_score or None) if higher_is_better is None else higher_is_better


def sign_of(metric: Metric, higher_is_better: bool | None) -> int:
    """Returns the factor that makes higher values better."""
    direction = direction_of(metric, higher_is_better)
    if direction is None:
        raise BadValue(
            f"It is unknown whether more {metric!r} is better. Pass higher_is_better=True, or for a cost, False."
        )
    return 1 if direction else -1


def seeds_share_key(result: ResultFields) -> Any:
    """Says whether any two seeds were evaluated on the same random numbers. Under `jit` the answer is traced."""
    if SEED not in result.axes:
        return False
    words = random_source_of(result)
    library = np if is_concrete(words) else jnp
    ordered = library.sort(words, result.axes.index(SEED))
    return (library.diff(ordered, axis=result.axes.index(SEED)) == 0).any()


def random_source_of(result: ResultFields) -> Any:
    """Returns, for each entry of the leading axes, a word that is equal where the random numbers were."""
    leading = result.returns.shape[:-3]
    first_run = axes.first_run_of(result)
    cases = np.zeros((*leading, 1), np.int32) if result.protocol.share_randomness else axes.key_indices(result)
    library = np if all(map(is_concrete, (result.key_data, first_run, cases))) else jnp
    parts = [library.asarray(result.key_data), library.asarray(first_run)[..., None], library.asarray(cases)]
    parts = [library.broadcast_to(part, (*leading, part.shape[-1])).astype(np.uint32) for part in parts]
    words = library.concatenate(parts, -1)
    odd_factors = np.random.default_rng(0).integers(2**32, size=words.shape[-1], dtype=np.uint32) | np.uint32(1)
    return (words * library.broadcast_to(odd_factors, words.shape)).sum(-1, dtype=np.uint32)


def arranged(values: Any, names: tuple[str, ...]) -> Any:
    """Turns `[..., case, run, episode, ...]` with these leading axes into `[seed, run, case, episode, ...]`."""
    if SEED not in names:
        values, names = values[None], (SEED, *names)
    names = (*names, *EPISODE_AXES)
    first = [names.index(name) for name in (SEED, "run", "case", "episode")]
    return values.transpose(*first, *(axis for axis in range(values.ndim) if axis not in first))


def _cases_share_key(result: ResultFields) -> bool:
    if result.protocol.share_randomness or result.protocol.relative_to is not None:
        return True
    if result.keyed_as is None or not is_concrete(result.keyed_as):
        return result.keyed_as is not None
    return bool((np.diff(np.sort(result.keyed_as)) == 0).any())


def _means_and_bounds(library: Any, values: Any, bounds: Any, names: tuple[str, ...], by_episode: bool) -> Any:
    values, bounds = library.asarray(values), library.asarray(bounds, float)
    by_case = library.broadcast_to(bounds, (*values.shape[: len(names) + 1], 2))
    by_case = by_case.reshape(*by_case.shape[:-1], *[1] * (values.ndim - len(names) - 1), 2)
    values, low, high = (arranged(one, names) for one in (values, by_case[..., 0], by_case[..., 1]))
    # Bounds that an episode has broken say nothing.
    is_broken = is_outside(values.astype(float), (low, high)).any((0, 1, 3), keepdims=True)
    low, high = low.min(0, keepdims=True), high.max(0, keepdims=True)
    bounds = library.stack([library.where(is_broken, -np.inf, low), library.where(is_broken, np.inf, high)])
    return (values.astype(float), bounds) if by_episode else (mean_over(values, 3), bounds[:, :, :, :, 0])


_compiled_means_and_bounds = jax.jit(_means_and_bounds, static_argnums=(0, 3, 4))


def _require_a_sample_of_members(result: ResultFields) -> None:
    if result.protocol.switching is not None:
        raise BadValue("Under switching, cases share their opponents and are no sample of them. Drop population.")
    if len(np.unique(result.cases.pool_indices)) < result.cases.num_members:
        raise BadValue("Each opponent is in several cases. Use population on one agent's part, from by_group().")


def _identities(result: ResultFields, cases: np.ndarray) -> np.ndarray:
    """Numbers the members of `cases`, so that one that is in several groups has one number.

    Members are the same if their weights and code are. Tasks, which may be told their group, are also the same if their
    names and labels are. Under `jit`, or with callbacks, only names are known. Equal members within one group are
    separate draws.
    """
    if result.cases.groups is None:
        return np.arange(len(cases))

    def by_case(arrays: Any) -> list[bytes]:
        rows = [np.moveaxis(np.asarray(array), len(result.axes), 0) for array in jax.tree.leaves(arrays)]
        return [b"".join(part.tobytes() for part in parts) for parts in zip(*rows, strict=True)]

    traits: Any = result.cases.case_names
    if tell_apart(result.digests):
        has_task_ids = result.cases.noun == "task" and result.labels is not None
        traits = list(zip(traits, by_case(result.labels), strict=True)) if has_task_ids else by_case(result.digests)
    groups, seen, numbers, found = result.cases.case_groups, collections.Counter[Any](), dict[Any, int](), []
    for case in cases:
        seen[groups[case], traits[case]] += 1
        found.append(numbers.setdefault((traits[case], seen[groups[case], traits[case]]), len(numbers)))
    return np.array(found)
