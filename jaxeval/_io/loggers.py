"""Sends figures to wandb, TensorBoard or a JSON-lines file."""

import collections
import json
import math
import operator
import os
from pathlib import Path
from typing import Any

from jaxeval._errors import BadType, BadValue
from jaxeval._io.files import atomic_write

# By wandb run and axis: wandb's own step when figures last joined the open row, and those figures.
_open_rows: dict[tuple[str, str], tuple[int, dict[str, float]]] = {}
# By wandb run, the rows that jaxeval has closed.
_num_closed: collections.Counter[str] = collections.Counter()


def write(to: Any, figures: dict[str, float], step: int, prefix: str) -> None:
    scalars = {prefix + key: value for key, value in figures.items()}
    step = operator.index(step)
    if isinstance(to, str | os.PathLike):
        _append_line(Path(to).expanduser(), {"step": step} | scalars)
    elif hasattr(to, "add_scalar"):
        _add_scalars(to, scalars, step)
    elif hasattr(to, "log") and hasattr(to, "define_metric"):
        _log_to_wandb(getattr(to, "run", None) or to, scalars, step, f"{prefix or 'eval_'}train_step")
    else:
        raise BadType(f"Log to a wandb run, a TensorBoard SummaryWriter or a path, not to a {type(to).__name__}.")


def _log_to_wandb(run: Any, scalars: dict[str, float], step: int, axis: str) -> None:
    # wandb's own step rises with every call of run.log, and a row below it is dropped. So these have their own axis.
    if axis in scalars:
        raise BadValue(f"A metric would overwrite {axis!r}, the axis of the log. Rename it.")
    run.define_metric(axis)
    for key in scalars:
        run.define_metric("".join(key.partition("*")[:2]), step_metric=axis)  # A star may only end a pattern.
    row = scalars | {axis: step}
    if run.settings.mode == "shared":  # It has no step of its own to spoil.
        return run.log(row)
    # The figures join the row that is open, since closing it would drop the user's own next row at that step.
    own_step, (last_own_step, last_row) = run.step, _open_rows.get((run.id, axis), (-1, {}))
    if own_step == last_own_step:  # That row has figures already.
        if own_step == _num_closed[run.id] and step > max(last_row[axis], own_step):  # The user logs nothing else.
            run.log({})
            _num_closed[run.id] += 1
        else:
            # wandb has no public way to write a row beside the open one. The earlier figures go there if they can.
            beside, row = (last_row, row) if last_row.keys() <= row.keys() else (row, last_row)
            # Older versions keep the private way in a backend.
            interface = run._backend.interface if hasattr(run, "_backend") else run._interface
            interface.publish_history(run=run, data=beside | {"_step": own_step}, step=own_step)
    run.log(row, commit=False)
    _open_rows[run.id, axis] = run.step, row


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
