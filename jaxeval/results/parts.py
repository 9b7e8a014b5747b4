"""Parts of a result: picked by label, or chosen for being the best."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxeval._arguments import is_concrete, is_int
from jaxeval._errors import BadValue
from jaxeval.results import axes
from jaxeval.results.fields import CASE, AnyResult, ResultFields
from jaxeval.results.notes import episode_notes
from jaxeval.results.protocol import Choice, Seat
from jaxeval.results.scores import Metric, scores_of, sign_of, values_of
from jaxeval.stats.moments import library_for
from jaxeval.stats.scores import RUN, SEED


def selected(result: AnyResult, wanted: Mapping[str, Any]) -> AnyResult:
    """Does `Result.select`."""
    for axis, given in wanted.items():
        keeps_axis = isinstance(given, list | range) or getattr(given, "ndim", 0) > 0
        labels = list(given) if keeps_axis else [given]
        if not labels:
            raise BadValue(f"select got no label for {axis!r}. Give one, or a list of one or more.")
        if axis == "seat" and (names := result.protocol.seat_names):
            labels = [names.index(one) if isinstance(one, str) and names.count(one) == 1 else one for one in labels]
        if axis in result.axes:
            known = axes.labels_of(result)[axis]
            positions = [axes.position_of(axis, known, label) for label in labels]
            result = at_positions(result, axis, positions if keeps_axis else positions[0])
        elif axis in (result.cases.noun, "group", "seat"):
            result = _with_cases(result, axis, labels)
        elif axis == "partner" and result.cases.noun == "opponent" and axis not in labels_by_name(result):
            result = _with_cases(result, "opponent", labels)
        elif axis == "run":
            result = _with_consecutive_runs(result, labels)
        elif axis in labels_by_name(result):
            result = _with_label(result, axis, labels)
        else:
            choices = [*result.axes, result.cases.noun, "group", "seat", "run", *labels_by_name(result)]
            raise BadValue(f"The result has no axis {axis!r}. Choose from {choices}, or name one with with_axes.")
    return result


def at_positions(result: AnyResult, axis: str, positions: int | Sequence[int]) -> AnyResult:
    """Takes entries of a named axis. One position drops the axis."""
    labels = axes.labels_of(result)
    if isinstance(positions, int):
        del labels[axis]
        return axes.renamed(axes.taken(result, axis, positions), labels)
    labels[axis] = axes.as_labels(axis, [labels[axis][position] for position in positions], len(positions)) or ()
    return axes.renamed(axes.taken(result, axis, np.array(positions)), labels)


def with_members(result: AnyResult, members: np.ndarray, seats: tuple[Seat, ...]) -> AnyResult:
    """Returns the cases of these members in these seats."""
    whole, cases = result.cases, result.cases.part(members, seats)
    rows = whole.grid[np.ix_([whole.seats.index(seat) for seat in seats], members)].ravel()
    part = axes.taken(result.replace(keyed_as=axes.key_indices(result)), "case", rows)
    is_whole_pool = cases.pool_indices.tolist() == list(range(cases.pool_size))
    return part.replace(cases=cases, pool_labels=None if is_whole_pool else result.opponent_labels)


def with_runs(result: AnyResult, start: int, stop: int) -> AnyResult:
    """Returns the runs from `start` to before `stop`, which keep the indices of their keys."""
    part = axes.taken(result, "run", slice(start, stop))
    if result.protocol.first_run is None:
        return part.replace(traced_first_run=axes.first_run_of(result) + start)
    return part.replace(protocol=dataclasses.replace(result.protocol, first_run=result.protocol.first_run + start))


def best_along(result: AnyResult, axis: str, metric: Metric, higher_is_better: bool | None) -> AnyResult:
    """Does `Result.best`."""
    axes.require_named(result)
    if axis not in result.axes:
        raise BadValue(f"The result has no axis {axis!r}. Choose from {list(result.axes)}, or name one with with_axes.")
    if values_of(result, metric).shape != result.returns.shape:
        raise BadValue("best needs one number per episode. Choose by another metric.")
    scores = scores_of(result, metric).mean(CASE)
    has_no_score = library_for(scores.values).isnan(scores.values).any()
    if is_concrete(has_no_score) and has_no_score:
        raise BadValue(
            f"The best {axis} is unknown, since some episodes have no score. {' '.join(episode_notes(result))} Fix "
            f"that, or leave out that {axis} with select."
        )
    winners = dataclasses.replace(scores, values=sign_of(metric, higher_is_better) * scores.values).winners(axis)

    held = result
    if first := winners.held_out.get(RUN):
        held = with_runs(held, first, result.returns.shape[-2]).replace(stopping=None)
    if first := winners.held_out.get(SEED):
        held = at_positions(held, SEED, range(first, len(axes.labels_of(result)[SEED])))
    in_order = winners.positions.transpose([scores.names.index(name) for name in (*result.axes, RUN)])
    held = _with_winners(held, axis, in_order[..., 0].squeeze(result.axes.index(axis)))
    if not is_concrete(has_no_score):
        held = held.replace(returns=jnp.where(has_no_score, jnp.nan, held.returns), invalid=held.invalid | has_no_score)
    made_on = " and ".join(f"{count:,} of the {name}s" for name, count in winners.held_out.items())
    return held.replace(choice=Choice(axis, axes.labels_of(result)[axis], SEED in winners.held_out, made_on))


def chosen_labels(result: ResultFields) -> Any:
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


def _with_winners(result: AnyResult, axis: str, winners: Any) -> AnyResult:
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


def _with_consecutive_runs(result: AnyResult, runs: list[Any]) -> AnyResult:
    count = result.returns.shape[-2]
    if (
        not is_int(runs[0])
        or not 0 <= runs[0] <= count - len(runs)
        or runs != list(range(runs[0], runs[0] + len(runs)))
    ):
        raise BadValue(f"select takes consecutive runs from 0 to {count - 1}, such as run=range(1). Got {runs}.")
    return with_runs(result, int(runs[0]), int(runs[0]) + len(runs))


def labels_by_name(result: ResultFields) -> dict[str, np.ndarray]:
    """Returns the `[..., case, ...]` labels of the pool. One array without a name is "label"."""
    paths = jax.tree.leaves_with_path(result.labels)
    return {jax.tree_util.keystr(path, simple=True, separator="/") or "label": leaf for path, leaf in paths}


def _with_label(result: AnyResult, name: str, wanted: list[Any]) -> AnyResult:
    values = np.asarray(labels_by_name(result)[name])
    values = values.reshape(-1, *values.shape[result.returns.ndim - 3 :])[:, : result.cases.num_members]
    if (values != values[:1]).any():
        raise BadValue(f"The label {name!r} differs along the leading axes. Pick one entry of those first.")
    by_member = list(map(axes.as_label, values[0]))
    distinct = list(dict.fromkeys(by_member))
    found = {distinct[axes.position_of(name, distinct, label)] for label in wanted}
    return with_members(result, np.flatnonzero([label in found for label in by_member]), result.cases.seats)


def _with_cases(result: AnyResult, axis: str, labels: list[Any]) -> AnyResult:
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
