"""Writes the JSON that the marl-eval package reads (Gorsane et al., 2022)."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from jaxeval._errors import BadValue
from jaxeval._io.files import atomic_write
from jaxeval.results.axes import further_axes
from jaxeval.results.result import Result
from jaxeval.results.scores import arranged
from jaxeval.stats.scores import CHECKPOINT, SEED


def save_marl_eval(
    path: str | os.PathLike[str],
    results: Mapping[str, Result],
    *,
    steps: Sequence[int] | None = None,
    absolute: Mapping[str, Result] | None = None,
) -> None:
    """Writes each case as a task and each unit as a run, with the return and the scalar metrics of every episode.

    Args:
        path: the file.
        results: by algorithm. They share their cases, units and checkpoints.
        steps: the training steps of each checkpoint. By default, their labels.
        absolute: by algorithm, the larger evaluation of the best checkpoints that marl-eval's protocol asks for. By
            default, the last checkpoint stands in.
    """
    if not results or any("," in name for name in results):
        raise BadValue(f"marl-eval needs one or more algorithms with no comma in their names, got {list(results)}.")
    if absolute is not None and absolute.keys() != results.keys():
        raise BadValue(f"absolute needs the algorithms {list(results)}, got {list(absolute)}.")
    first = next(iter(results.values()))
    steps = dict(first.labels_by_axis).get(CHECKPOINT, (0,)) if steps is None else steps
    tasks, layout = first.cases.titles, _layout(first)
    for what, names in (
        ("algorithms", results),
        ("cases", tasks),
        ("metrics", ["return", "step_count", *first.metrics]),
    ):
        _require_distinct(what, names)

    content: dict[str, dict[str, Any]] = {task: {} for task in tasks}
    for algorithm, result in results.items():
        by_axis = further_axes(result)
        if others := [name for name in by_axis if name != CHECKPOINT]:
            raise BadValue(f"marl-eval knows only seeds and checkpoints. Pick one {others[0]} with select.")
        count = len(by_axis.get(CHECKPOINT, [0]))
        if count != len(steps):
            raise BadValue(f"{algorithm} has {count} checkpoints, but steps gives {len(steps)} training steps.")
        checkpoints = [result.at_checkpoint(i) for i in range(count)] if by_axis else [result]
        final = checkpoints[-1] if absolute is None else absolute[algorithm]
        if further_axes(final) or any(_layout(one) != layout for one in (result, final)):
            raise BadValue(
                f"marl-eval needs the same game, cases, metrics and number of {first.unit}s throughout, and one "
                f"checkpoint in absolute, but {algorithm} differs."
            )
        evaluations = {
            f"step_{i}": ({"step_count": int(steps[i])}, _episodes(one)) for i, one in enumerate(checkpoints)
        }
        evaluations["absolute_metrics"] = {}, _episodes(final)
        for case, task in enumerate(tasks):
            content[task][algorithm] = {
                f"{result.unit}_{unit}": {
                    name: count | {metric: values[unit, case].ravel().tolist() for metric, values in episodes.items()}
                    for name, (count, episodes) in evaluations.items()
                }
                for unit in range(layout[-1])
            }
    with atomic_write(path) as file:
        file.write(json.dumps({first.protocol.env: content}).encode())


def _layout(result: Result) -> tuple[Any, ...]:
    return result.protocol.env, result.cases.titles, sorted(result.metrics), result.unit, len(result.scores())


def _episodes(result: Result) -> dict[str, np.ndarray]:
    """Returns `[unit, case, repeat, episode]` values by metric."""
    scalars = {name: values for name, values in result.metrics.items() if values.shape == result.returns.shape}
    for name in scalars:
        if "step_count" in name.lower():
            raise BadValue(
                f"marl-eval takes any name with step_count in it for its own counter, so it would misread the metric "
                f"{name!r}. Rename it or leave it out, with result.replace(metrics=...)."
            )
    by_unit, scalars = {}, {"return": result.returns} | scalars
    for name, values in scalars.items():
        # marl-eval drops a metric if a word between its underscores is a metric that it normalises.
        if not {*name.lower().split("_")}.isdisjoint(other.lower() for other in scalars if other != name):
            name = name.replace("_", "-")
        by_seed = arranged(np.asarray(values), result.axes)
        by_unit[name] = by_seed.swapaxes(1, 2) if SEED in result.axes else by_seed[0, :, :, None]
        if not np.isfinite(by_seed).all():
            raise BadValue(f"JSON cannot hold the non-finite {name} of some episodes. See result.invalid.")
    return by_unit


def _require_distinct(what: str, names: Iterable[str]) -> None:
    seen = set()
    for name in names:
        if name.lower() in seen:
            raise BadValue(f"marl-eval ignores letter case, so it would merge the {what} called {name!r}. Rename one.")
        seen.add(name.lower())
