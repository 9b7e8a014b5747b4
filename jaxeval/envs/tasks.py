"""Pools of tasks in named modes, whose agent is told the task id and the mode."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxeval import Env, Pool, Wrapper
from jaxeval._errors import BadValue

__all__ = ["task_pool"]


class Task(Wrapper):
    """`env` with the observation `{"env_obs": its own, "task_obs": task_id, "mode": mode}`."""

    task_id: Any
    mode: Any

    def observe(self, state: Any, seat: int) -> dict[str, Any]:
        return {"env_obs": self.env.observe(state, seat), "task_obs": self.task_id, "mode": self.mode}


def task_pool(tasks: Mapping[int, Env] | Sequence[Env], modes: Mapping[str, Sequence[int]]) -> Pool:
    """Returns a member for each task of each mode, named and labelled by its id and grouped by its mode.

    An observation becomes a dict: `env_obs`, the id as `task_obs`, and the position of the mode in `modes` as `mode`.

    Args:
        tasks: the environments by id; in a list, the id is the index.
        modes: the ids of each mode, in order. Modes may overlap.
    """
    by_id = tasks if isinstance(tasks, Mapping) else dict(enumerate(tasks))
    for mode, ids in modes.items():
        if len(ids) == 0:
            raise BadValue(f"The mode {mode!r} has no task. Give it one, or leave it out.")
        for task in ids:
            if not isinstance(task, numbers.Integral) or task not in by_id:
                raise BadValue(f"The mode {mode!r} has the task id {task!r}, but the ids are {sorted(by_id)}.")
    members = [(mode, index, task) for index, (mode, ids) in enumerate(modes.items()) for task in ids]
    return Pool.of(
        [Task(by_id[task], np.int32(task), np.int32(index)) for _, index, task in members],
        names=[str(task) for *_, task in members],
        group=[mode for mode, *_ in members],
        labels=np.array([task for *_, task in members], np.int32),
    )
