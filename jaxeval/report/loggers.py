"""Sends the figures of a result to wandb, TensorBoard or a JSON-lines file."""

import json
import math
import operator
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxeval.report.files import atomic_write
from jaxeval.report.overview import num_units
from jaxeval.stats.moments import count_true

if TYPE_CHECKING:
    from jaxeval.result import Result

_MOST_CASES = 200  # A dashboard draws a chart for each key.


def figures(result: "Result") -> dict[str, float]:
    """Returns the mean and interval of the return and of each scalar metric, and their means by group and by case."""
    if "checkpoint" in result.axes:
        raise ValueError("Log one checkpoint at each step: pick it with result.at_checkpoint(index).")
    found: dict[str, float] = {
        f"num_{result.unit}s": num_units(result),
        "num_invalid": count_true(result.invalid),
        "num_truncated": count_true(result.truncated),
    }
    groups, titles = np.array(result.groups, object), result.cases.titles
    scalars = [(name, values) for name, values in result.metrics.items() if values.shape == result.returns.shape]
    for name, values in [("reward", result.returns), *scalars]:
        interval, by_case = result.interval(values), np.asarray(result.scores(values), float).mean(0)
        new: dict[str, Any] = {name: interval.estimate, f"{name}_low": interval.low, f"{name}_high": interval.high}
        if 1 < len(set(groups)) <= _MOST_CASES:
            new |= {f"{name}_per_group/{group}": by_case[groups == group].mean() for group in dict.fromkeys(groups)}
        if 1 < len(titles) <= _MOST_CASES:
            new |= {f"{name}_per_opponent/{title}": mean for title, mean in zip(titles, by_case, strict=True)}
        if clashes := found.keys() & new.keys():
            raise ValueError(f"The metric {name!r} would overwrite {min(clashes)!r} in the log. Rename it.")
        found |= {key: float(value) for key, value in new.items()}
    return found


def write(to: Any, scalars: dict[str, float], step: int) -> None:
    step = operator.index(step)
    if isinstance(to, str | os.PathLike):
        _append_line(Path(to).expanduser(), {"step": step} | scalars)
    elif hasattr(to, "add_scalar"):
        _add_scalars(to, scalars, step)
    elif hasattr(to, "log") and hasattr(to, "define_metric"):
        to.log(scalars, step=step)
    else:
        raise TypeError(f"Log to a wandb run, a TensorBoard SummaryWriter or a path, not to a {type(to).__name__}.")


def _add_scalars(writer: Any, scalars: dict[str, float], step: int) -> None:
    if any(cls.__module__.startswith("tensorboardX.") for cls in type(writer).__mro__):
        from tensorboardX.proto.summary_pb2 import Summary

        # Its add_scalar turns most punctuation into underscores, which would rename opponents and may merge them.
        values = [Summary.Value(tag=tag, simple_value=value) for tag, value in scalars.items()]
        writer._get_file_writer().add_summary(Summary(value=values), step)
    else:
        for tag, value in scalars.items():
            writer.add_scalar(tag, value, step)
    writer.flush()


def write_lines(path: Path, rows: list[dict[str, float]]) -> None:
    """Writes a whole JSON-lines file, atomically."""
    with atomic_write(path) as file:
        file.write("".join(f"{_as_json(row)}\n" for row in rows).encode())


def _as_json(row: dict[str, float]) -> str:
    return json.dumps({key: value if math.isfinite(value) else None for key, value in row.items()}, ensure_ascii=False)


def _append_line(path: Path, row: dict[str, float]) -> None:
    line = _as_json(row)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+b") as file:
        if file.tell():
            file.seek(-1, os.SEEK_END)
            line = line if file.read(1) == b"\n" else f"\n{line}"  # A killed writer must not spoil this line too.
        file.write(f"{line}\n".encode())
