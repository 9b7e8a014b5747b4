"""Single episodes of a result: which went worst, and the states of a recorded one."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from jaxeval._arguments import is_int, positive_int
from jaxeval._errors import BadValue
from jaxeval.core.step import Step
from jaxeval.core.trees import PyTree
from jaxeval.results import parts
from jaxeval.results.fields import ResultFields
from jaxeval.results.scores import Metric, sign_of, values_of


def worst_episodes(
    result: ResultFields, count: int, metric: Metric, higher_is_better: bool | None, among: Mapping[str, Any]
) -> list[tuple[int, int, int]]:
    """Does `Result.worst`."""
    part, sign = _with_places(result, metric, among), sign_of(metric, higher_is_better)
    values = sign * np.asarray(part.metrics["value"], float)
    ranking = np.where(np.asarray(part.invalid) | np.isnan(values), -np.inf, values).ravel()
    lowest = _lowest(ranking, min(positive_int("count", count), values.size))
    cases, runs, episodes = np.unravel_index(lowest, values.shape)
    cases, runs = part.keyed_as[cases], runs + np.min(among.get("run", 0))
    return list(zip(cases.tolist(), runs.tolist(), episodes.tolist(), strict=True))


def worst_cases(
    result: ResultFields, count: int, metric: Metric, higher_is_better: bool | None, among: Mapping[str, Any]
) -> list[int]:
    """Does `Result.worst_cases`."""
    part = _with_places(result, metric, among)
    means = sign_of(metric, higher_is_better) * np.asarray(part.metrics["value"]).mean((1, 2), float)
    lowest = _lowest(np.where(np.isnan(means), -np.inf, means), min(positive_int("count", count), len(means)))
    return part.keyed_as[lowest].tolist()


def _with_places(result: ResultFields, metric: Metric, among: Mapping[str, Any]) -> ResultFields:
    """Returns a part whose metric "value" was cut with it, and whose `keyed_as` has each case's place in the whole."""
    places = np.broadcast_to(np.arange(len(result.cases)), result.returns.shape[:-2])
    part = parts.selected(result.replace(keyed_as=places, metrics={"value": values_of(result, metric)}), among)
    if (shape := np.shape(part.metrics["value"])) != part.returns.shape[-3:]:
        raise BadValue(
            f"worst needs one number for each [case, run, episode], but got the shape {shape}. Pick one entry of each "
            "leading axis with select, and a scalar metric."
        )
    return part


def recorded_states(result: ResultFields, case: int, run: int, episode: int) -> PyTree:
    """Does `Result.states`."""
    fields = vars(result.trajectory) if isinstance(result.trajectory, Step) else result.trajectory
    if not isinstance(fields, dict) or fields.get("state") is None or "valid" not in fields:
        raise BadValue("No states were recorded. Evaluate with record=True, or pick a dict with state and valid.")
    at, shape = (case, run, episode), result.returns.shape
    if len(shape) != len(at) or not all(is_int(i) and 0 <= i < size for i, size in zip(at, shape, strict=True)):
        raise BadValue(f"There is no [case, run, episode] {list(at)} in a result of shape {shape}.")
    states, kinds = fields["state"], result.cases.task_kinds
    # Several kinds of task have their states in a dict, unless the function that recorded them has picked one.
    if kinds is not None and isinstance(states, dict):
        states = states.get(kinds[result.cases.case_members[case]], states)
    count = int(fields["valid"][at].sum()) + 1
    return jax.tree.map(lambda leaf: leaf[at][:count], states)


def _lowest(values: np.ndarray, count: int) -> list[int]:
    """Returns the places of the lowest, in order, without a sort of all. Of equal ones, the first come first."""
    threshold = np.partition(values, count - 1)[count - 1]
    below = np.flatnonzero(values < threshold)
    ties = np.flatnonzero(values == threshold)[: count - len(below)]
    return [*below[np.argsort(values[below], kind="stable")], *ties]
