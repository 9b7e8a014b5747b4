"""Parts of a result: picked by label, or chosen for being the best."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxeval._arguments import is_concrete, is_int
from jaxeval._errors import BadValue
from jaxeval.results import axes
from jaxeval.results.axes import CHECKPOINT, SEED
from jaxeval.results.protocol import Choice, Seat
from jaxeval.results.scores import Metric, seeds_share_key, values_of

if TYPE_CHECKING:
    from jaxeval.results.result import Result


def selected(result: "Result", wanted: Mapping[str, Any]) -> "Result":
    """Does `Result.select`."""
    for axis, given in wanted.items():
        keeps_axis = isinstance(given, list | range) or getattr(given, "ndim", 0) > 0
        labels = list(given) if keeps_axis else [given]
        if not labels:
            raise BadValue(f"select got no label for {axis!r}. Give one, or a list of one or more.")
        if axis in result.axes:
            known = axes.labels_of(result)[axis]
            positions = [axes.position_of(axis, known, label) for label in labels]
            result = at_positions(result, axis, positions if keeps_axis else positions[0])
        elif axis in (result.cases.noun, "group", "seat"):
            result = _with_cases(result, axis, labels)
        elif axis == "run":
            result = _with_consecutive_runs(result, labels)
        else:
            choices = [*result.axes, result.cases.noun, "group", "seat", "run"]
            raise BadValue(f"The result has no axis {axis!r}. Choose from {choices}, or name one with with_axes.")
    return result


def at_positions(result: "Result", axis: str, positions: int | Sequence[int]) -> "Result":
    """Takes entries of a named axis. One position drops the axis."""
    labels = axes.labels_of(result)
    if isinstance(positions, int):
        del labels[axis]
        return axes.renamed(axes.taken(result, axis, positions), labels)
    labels[axis] = axes.as_labels(axis, [labels[axis][position] for position in positions], len(positions)) or ()
    return axes.renamed(axes.taken(result, axis, np.array(positions)), labels)


def with_members(result: "Result", members: np.ndarray, seats: tuple[Seat, ...]) -> "Result":
    """Returns the cases of these members in these seats."""
    whole, cases = result.cases, result.cases.part(members, seats)
    rows = whole.grid[np.ix_([whole.seats.index(seat) for seat in seats], members)].ravel()
    part = axes.taken(result.replace(keyed_as=axes.key_indices(result)), "case", rows)
    is_whole_pool = cases.pool_indices.tolist() == list(range(cases.pool_size))
    return part.replace(cases=cases, pool_labels=None if is_whole_pool else result.opponent_labels)


def with_runs(result: "Result", start: int, stop: int) -> "Result":
    """Returns the runs from `start` to before `stop`, which keep the indices of their keys."""
    part = axes.taken(result, "run", slice(start, stop))
    if result.protocol.first_run is None:
        return part.replace(traced_first_run=axes.first_run_of(result) + start)
    return part.replace(protocol=dataclasses.replace(result.protocol, first_run=result.protocol.first_run + start))


def best_along(result: "Result", axis: str, metric: Metric) -> "Result":
    """Does `Result.best`."""
    axes.require_named(result)
    if axis not in result.axes:
        raise BadValue(f"The result has no axis {axis!r}. Choose from {list(result.axes)}, or name one with with_axes.")
    values = values_of(result, metric)
    if values.shape != result.returns.shape:
        raise BadValue("best needs one number an episode. Choose by another metric.")
    splits_seeds = SEED in result.axes and axis not in (CHECKPOINT, SEED)
    shares_key = seeds_share_key(result) if splits_seeds else False
    # Under one key, the seeds that are held have met the random numbers on which the others chose.
    splits_runs = not splits_seeds or (is_concrete(shares_key) and bool(shares_key) and values.shape[-2] > 1)

    held, used = result, []
    if splits_runs:
        num_runs = values.shape[-2]
        half = _half(num_runs, "runs", axis)
        values, held = values[..., :half, :], with_runs(held, half, num_runs).replace(stopping=None)
        used.append(f"{half:,} of the runs")
    means = jnp.mean(values, (-3, -2, -1))
    if splits_seeds:
        place = result.axes.index(SEED)
        num_seeds = means.shape[place]
        half = _half(num_seeds, "seeds", axis)
        means = jax.lax.slice_in_dim(means, 0, half, axis=place).mean(place, keepdims=True)
        held = at_positions(held, SEED, range(half, num_seeds))
        used.append(f"{half:,} of the seeds")

    # A candidate with an invalid episode loses.
    winners = jnp.argmax(jnp.where(jnp.isnan(means), -jnp.inf, means), result.axes.index(axis))
    choice = Choice(axis, axes.labels_of(result)[axis], is_for_all_seeds=splits_seeds, made_on=" and ".join(used))
    return _with_winners(held, axis, winners).replace(choice=choice)


def chosen_labels(result: "Result") -> Any:
    """Does `Result.chosen`."""
    if (choice := result.choice) is None:
        return None
    positions = np.asarray(result.chosen_positions)
    if choice.is_for_all_seeds and SEED in result.axes:
        positions = positions.take(0, result.axes.index(SEED))
    if positions.ndim == 0:
        return choice.labels[positions]
    if len({type(label) for label in choice.labels}) == 1 and not isinstance(choice.labels[0], tuple):
        return np.array(choice.labels)[positions]
    return np.fromiter(choice.labels, object)[positions]


def _half(count: int, what: str, axis: str) -> int:
    if count < 2:
        raise BadValue(
            f"best({axis!r}) chooses on half of the {what} and reports the others, so it needs two or more. Evaluate "
            f"more {what}, or pick by label with select."
        )
    return count // 2


def _with_winners(result: "Result", axis: str, winners: Any) -> "Result":
    """Takes from `axis` the position that `winners` has for each entry of the other leading axes."""
    labels = axes.labels_of(result)
    del labels[axis]
    shape, library = tuple(map(len, labels.values())), np if is_concrete(winners) else jnp
    winners = library.broadcast_to(library.asarray(winners), shape)
    index = list(np.indices(shape, sparse=True))
    index.insert(result.axes.index(axis), winners)

    def take(own: tuple[str, ...], leaf: Any) -> Any:
        return (leaf if is_concrete(winners) else jnp.asarray(leaf))[tuple(index)]

    return axes.renamed(axes.map_fields(take, result), labels).replace(chosen_positions=winners)


def _with_consecutive_runs(result: "Result", runs: list[Any]) -> "Result":
    count = result.returns.shape[-2]
    if (
        not is_int(runs[0])
        or not 0 <= runs[0] <= count - len(runs)
        or runs != list(range(runs[0], runs[0] + len(runs)))
    ):
        raise BadValue(f"select takes consecutive runs from 0 to {count - 1}, such as run=range(1). Got {runs}.")
    return with_runs(result, int(runs[0]), int(runs[0]) + len(runs))


def _with_cases(result: "Result", axis: str, labels: list[Any]) -> "Result":
    cases = result.cases
    if len(set(map(axes.as_label, labels))) < len(labels):
        raise BadValue(f"select got a {axis} twice among {labels}. Name each once.")
    if axis == "seat":
        seats = tuple(cases.seats[axes.position_of(axis, cases.seats, label)] for label in labels)
        return with_members(result, np.arange(cases.num_members), seats)
    names = cases.member_groups if axis == "group" else cases.member_names
    distinct, by_member = list(dict.fromkeys(names)), np.array(names, object)
    wanted = [distinct[axes.position_of(axis, distinct, str(label))] for label in labels]
    return with_members(result, np.concatenate([np.flatnonzero(by_member == name) for name in wanted]), cases.seats)
