"""From the episodes of a result to a mean with its interval: what is averaged, and which draws it depends on."""

import collections
import dataclasses
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from jaxeval._arguments import is_concrete
from jaxeval._errors import BadValue
from jaxeval._tracing.likeness import tell_apart
from jaxeval.results import axes
from jaxeval.results.axes import SEED
from jaxeval.stats.intervals import (
    OF_A_SHARE,
    UNBOUNDED,
    Bounds,
    Interval,
    Source,
    bounds_of,
    bounds_of_difference,
    interval_from_sources,
    is_outside,
)
from jaxeval.stats.moments import average
from jaxeval.stats.sequences import last_of_sequence

if TYPE_CHECKING:
    from jaxeval.results.result import Result

Metric: TypeAlias = str | jax.Array | None
"""None for the return; the name of a metric or of a field, such as "lengths"; or an array shaped like `returns`."""

_FIELDS_AS_METRICS = ("returns", "lengths", "truncated", "invalid", "history_cleared", "reward_dropped")


class Mean(NamedTuple):
    """A mean, with its sources of error by name: "seeds", "runs" and "members".

    Attributes:
        is_sequential: whether the number of runs hung on the data, so that only a confidence sequence holds.
    """

    estimate: Any
    sources: dict[str, Source]
    bounds: Bounds
    is_sequential: bool

    def interval(self, confidence: float) -> Interval:
        if self.is_sequential and list(self.sources) == ["runs"]:
            return last_of_sequence(self.sources["runs"].samples, confidence, self.bounds)
        return interval_from_sources(self.estimate, list(self.sources.values()), confidence, self.bounds)

    def less(self, other: "Mean") -> "Mean":
        """Returns the difference. Runs and members pair up, and seeds never do."""
        ours, theirs, sources = dict(self.sources), dict(other.sources), dict[str, Source]()
        for name in ("runs", "members"):
            if name in ours and name in theirs and len(ours[name].samples) == len(theirs[name].samples):
                one, another = ours.pop(name), theirs.pop(name)
                bounds = bounds_of_difference(one.bounds, another.bounds)
                sources[name] = Source(one.samples - another.samples, bounds, one.is_unit and another.is_unit)
        for name, one in theirs.items():
            sources[f"their {name}"] = one._replace(samples=-one.samples, bounds=(-one.bounds[1], -one.bounds[0]))
        bounds = bounds_of_difference(self.bounds, other.bounds)
        return Mean(self.estimate - other.estimate, ours | sources, bounds, self.is_sequential or other.is_sequential)


@dataclasses.dataclass(frozen=True)
class Scores:
    """One metric of a result, averaged over the episodes of each run.

    Attributes:
        means: `[seed, run, case, ...]`. Without an axis of seeds there is one. Further axes of the result follow.
        bounds: `[2, 1, case, ...]` the least and the greatest that each can be.
        shares_key: whether seeds met the same random numbers. It may be traced.
    """

    result: "Result"
    means: Any
    bounds: Any
    shares_key: Any

    def mapped(self, function: Callable[[Any], Any]) -> Self:
        """Applies a weighted mean, or a choice of cases, to the means and their bounds alike."""
        return dataclasses.replace(self, means=function(self.means), bounds=function(self.bounds))

    def by_unit(self) -> jax.Array:
        """Returns `[unit, case, ...]`: the mean of each seed, or else each run."""
        return average(self.means, 1) if SEED in self.result.axes else self.means[0]

    def by_case(self) -> Mean:
        """Returns the `[case, ...]` means."""
        has_seeds, bounds = SEED in self.result.axes, (self.bounds[0, 0], self.bounds[1, 0])
        units = self.by_unit()
        sources = {"seeds" if has_seeds else "runs": Source(units, bounds)}
        if has_seeds and (not is_concrete(self.shares_key) or self.shares_key):
            sources["runs"] = Source(average(self.means, 0), bounds, is_unit=False, counts=self.shares_key)
        return Mean(average(units, 0), sources, bounds, self.result.stopping is not None)

    def overall(self, population: bool = False, cases: np.ndarray | None = None) -> Mean:
        """Returns the mean over all cases, or over those of a `[seat, member]` grid.

        `population` treats the members as a random draw too.
        """
        if not population:
            part = self if cases is None else self.mapped(functools.partial(jnp.take, indices=cases.ravel(), axis=2))
            return part.mapped(lambda values: average(values, 2)).by_case()
        _require_a_sample_of_members(self.result)
        cases = self.result.cases.grid if cases is None else cases
        by_member = self.mapped(lambda values: average(values[:, :, cases], 2))
        identities = _identities(self.result, cases[0])
        if identities.max() + 1 < len(identities):
            by_member = by_member.mapped(functools.partial(_mean_by_identity, identities=identities))
        mean = by_member.mapped(lambda values: average(values, 2)).by_case()
        # Runs with keys of their own for each case leave their error in the spread of the members.
        is_shared = self.result.protocol.share_randomness or self.result.protocol.relative_to is not None
        sources = {
            name: one._replace(is_unit=False) for name, one in mean.sources.items() if is_shared or name != "runs"
        }
        bounds = by_member.bounds[0, 0].min(0), by_member.bounds[1, 0].max(0)
        members = Source(average(by_member.means, (0, 1)), bounds)
        return Mean(mean.estimate, sources | {"members": members}, bounds, is_sequential=False)


@dataclasses.dataclass(frozen=True)
class Difference:
    """The first scores less the second. It has the means of `Scores`."""

    first: Scores
    second: Scores

    def by_case(self) -> Mean:
        return self.first.by_case().less(self.second.by_case())

    def overall(self, population: bool = False, cases: np.ndarray | None = None) -> Mean:
        return self.first.overall(population, cases).less(self.second.overall(population, cases))


def scores_of(result: "Result", metric: Metric, *, by_episode: bool = False) -> Scores:
    """With `by_episode`, the episodes stay apart, as the axis after the cases."""
    axes.require_named(result)
    values = values_of(result, metric)
    means, bounds = _means_and_bounds(values, episode_bounds(result, metric), result.axes, by_episode)
    return Scores(result, means, bounds, seeds_share_key(result))


def values_of(result: "Result", metric: Metric) -> jax.Array:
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


def episode_bounds(result: "Result", metric: Metric) -> Any:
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


def seeds_share_key(result: "Result") -> Any:
    """Says whether any two seeds were evaluated on the same random numbers. Under `jit` the answer is traced."""
    if SEED not in result.axes:
        return False
    words = random_source_of(result)
    library = np if is_concrete(words) else jnp
    ordered = library.sort(words, result.axes.index(SEED))
    return (library.diff(ordered, axis=result.axes.index(SEED)) == 0).any()


def random_source_of(result: "Result") -> Any:
    """Returns, for each entry of the leading axes, a word that is equal where the random numbers were."""
    leading = result.returns.shape[:-3]
    first_run = axes.first_run_of(result)
    cases = np.zeros((*leading, 1), np.int32) if result.protocol.share_randomness else axes.key_indices(result)
    library = np if all(map(is_concrete, (result.key_data, first_run, cases))) else jnp
    parts = [library.asarray(result.key_data), library.asarray(first_run)[..., None], library.asarray(cases)]
    parts = [library.broadcast_to(part, (*leading, part.shape[-1])).astype(np.uint32) for part in parts]
    words = library.concatenate(parts, -1)
    odd_factors = np.random.default_rng(0).integers(2**32, size=words.shape[-1], dtype=np.uint32) | np.uint32(1)
    return (words * odd_factors).sum(-1, dtype=np.uint32)


def arranged(values: Any, names: tuple[str, ...]) -> Any:
    """Turns `[..., case, run, episode, ...]` with these leading axes into `[seed, run, case, episode, ...]`."""
    if SEED not in names:
        values, names = values[None], (SEED, *names)
    names = (*names, *axes.EPISODE_AXES)
    first = [names.index(name) for name in (SEED, "run", "case", "episode")]
    return values.transpose(*first, *(axis for axis in range(values.ndim) if axis not in first))


@functools.partial(jax.jit, static_argnames=("names", "by_episode"))
def _means_and_bounds(values: Any, bounds: Any, names: tuple[str, ...], by_episode: bool) -> tuple[Any, Any]:
    by_case = jnp.broadcast_to(bounds, (*values.shape[: len(names) + 1], 2))
    by_case = by_case.reshape(*by_case.shape[:-1], *[1] * (values.ndim - len(names) - 1), 2)
    values, low, high = (arranged(one, names) for one in (values, by_case[..., 0], by_case[..., 1]))
    # Bounds that an episode has broken say nothing.
    is_broken = is_outside(values, (low, high)).any((0, 1, 3), keepdims=True)
    low, high = jnp.where(is_broken, -jnp.inf, low.min(0)), jnp.where(is_broken, jnp.inf, high.max(0))
    bounds = jnp.concatenate([low, high])
    return (values.astype(bounds.dtype), bounds) if by_episode else (average(values, 3), bounds[:, :, :, 0])


def _require_a_sample_of_members(result: "Result") -> None:
    if result.protocol.switching is not None:
        raise BadValue("Under switching, cases share their opponents and are no sample of them. Drop population.")
    if len(np.unique(result.cases.pool_indices)) < result.cases.num_members:
        raise BadValue("Each opponent is in several cases. Use population on one agent's part, from by_group().")


def _identities(result: "Result", cases: np.ndarray) -> np.ndarray:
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


def _mean_by_identity(values: Any, identities: np.ndarray) -> jax.Array:
    """Turns `[seed, run, member, ...]` into `[seed, run, identity, ...]`."""
    counts = np.bincount(identities)
    sums = jax.ops.segment_sum(jnp.moveaxis(values, 2, 0), identities, len(counts))
    return jnp.moveaxis(sums / counts.reshape(-1, *[1] * (values.ndim - 1)), 0, 2)
