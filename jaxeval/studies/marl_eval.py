"""Reads the JSON that marl-eval takes, as Mava and BenchMARL write it."""

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxeval._errors import BadValue
from jaxeval._io.inputs import as_number, brief, entry, located
from jaxeval.studies.cells import Logged
from jaxeval.studies.frames import Source

_LAYOUT = "marl-eval's JSON is nested by environment, task, algorithm, run and step"
_FINAL = "absolute_metrics"


def source_of_marl_eval(content: Any, metric: str | None) -> Source:
    """Each task is a game and each run a seed. A score is the mean of a step's episodes."""
    cells: dict[str, dict[str, Any]] = {}
    has_unused_finals = False
    for environment, tasks in _entries(content):
        for task, algorithms in _entries(tasks):
            game = task if len(content) == 1 else f"{environment}/{task}"
            for algorithm, runs in _entries(algorithms):
                by_seed = cells.setdefault(algorithm, {}).setdefault(game, {})
                for run, steps in _entries(runs):
                    with located(f"{run!r} of {algorithm!r} on {game!r}"):
                        by_seed[run] = _logged(dict(_entries(steps)), metric or "return")
                    has_unused_finals |= _FINAL in steps and len(steps) > 1
    return Source(
        cells, metric, notes=(f"The scores are those by step, not marl-eval's {_FINAL}.",) * has_unused_finals
    )


def _entries(node: Any) -> list[tuple[str, Any]]:
    if not isinstance(node, Mapping) or not node:
        raise BadValue(f"{_LAYOUT}, with a dict at each level. Got {brief(node)}.")
    return list(node.items())


def _logged(by_name: dict[str, Any], metric: str) -> Logged:
    if list(by_name) == [_FINAL]:
        return Logged(np.array([_mean_of(by_name[_FINAL], metric)]))
    evaluations = [evaluation for name, evaluation in by_name.items() if name != _FINAL]
    steps = np.array([as_number("step_count", entry(evaluation, "step_count")) for evaluation in evaluations])
    if len(np.unique(steps)) < len(steps):
        raise BadValue("Two of its steps have the same step_count. Keep one.")
    order = np.argsort(steps)
    return Logged(np.array([_mean_of(evaluation, metric) for evaluation in evaluations])[order], steps[order])


def _mean_of(evaluation: Any, metric: str) -> float:
    names = [name for name, _ in _entries(evaluation) if name != "step_count"]
    metric = metric if metric in names or metric.replace("_", "-") not in names else metric.replace("_", "-")
    if metric not in names:
        raise BadValue(f"There is no metric {metric!r}. Name one of {brief(names)} as the metric.")
    episodes = evaluation[metric] if isinstance(evaluation[metric], list) else [evaluation[metric]]
    if not episodes or not all(isinstance(one, numbers.Real) for one in episodes):
        raise BadValue(f"{metric} must be a list of numbers, got {brief(evaluation[metric])}.")
    return float(np.mean(np.array(episodes, float)))
