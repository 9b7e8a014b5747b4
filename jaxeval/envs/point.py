"""garage's point environment: walk from the origin to a goal that each task places elsewhere."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from jaxeval import Box, Env, Outcome, Pool
from jaxeval._errors import BadValue
from jaxeval.envs.parameters import as_float
from jaxeval.envs.tasks import task_pool

__all__ = ["Point", "random_pool", "train_pool"]

_STRIDE = 0.1


class Point(Env):
    """Observes its position and its distance to the goal, and moves by its action, clipped to 0.1 on each axis.

    A step costs that distance. Ending it within `0.1 * sqrt(2)` of the goal flags the metric `success`.

    Attributes:
        goal: `[2]`.
        arena_size: how far the point can go along each axis.
        bonus: what a successful step pays.
        never_done: plays on after a success, which otherwise terminates.
        horizon: the most steps of an episode.
    """

    goal: Any = (1.0, 1.0)
    arena_size: Any = 5.0
    bonus: Any = 0.0
    never_done: bool = struct.field(pytree_node=False, default=False)
    horizon: int = struct.field(pytree_node=False, default=100)

    num_players = 1
    max_metrics = ("success",)

    @property
    def max_steps(self) -> int:
        return self.horizon

    @property
    def return_bounds(self) -> tuple[Any, Any]:
        furthest = jnp.linalg.norm(jnp.asarray(self.goal, float)) + math.sqrt(2) * as_float(self.arena_size)
        bonuses = as_float(self.bonus) * (self.horizon if self.never_done else 1)
        return jnp.minimum(bonuses, 0) - self.horizon * furthest, jnp.maximum(bonuses, 0)

    def reset(self, key: jax.Array) -> jax.Array:
        if (shape := jnp.asarray(self.goal).shape) != (2,):
            raise BadValue(f"A goal has two coordinates, got shape {shape}. Wrap a batch in Pool.stacked.")
        return jnp.zeros(2)

    def step(self, key: jax.Array, state: jax.Array, actions: tuple[jax.Array, ...]) -> tuple[jax.Array, Outcome]:
        limit = as_float(self.arena_size)
        state = jnp.clip(state + jnp.clip(actions[0], -_STRIDE, _STRIDE), -limit, limit)
        distance = self._distance(state)
        success = distance < _STRIDE * math.sqrt(2)
        reward = jnp.where(success, as_float(self.bonus), 0) - distance
        return state, Outcome(reward[None], success & (not self.never_done), metrics={"success": success})

    def observe(self, state: jax.Array, seat: int) -> jax.Array:
        return jnp.append(state, self._distance(state))

    def action_space(self, seat: int) -> Box:
        return Box(-np.inf, np.inf, (2,))

    def _distance(self, state: jax.Array) -> jax.Array:
        return jnp.hypot(*(state - jnp.asarray(self.goal, float)))


def train_pool() -> Pool:
    """Returns the four tasks of garage's example, as `task_pool` makes them: goals 3 away, clockwise from above."""
    goals = np.array([(0, 3), (3, 0), (0, -3), (-3, 0)], np.float32)
    return task_pool([Point(goal, bonus=10.0) for goal in goals], {"train": range(len(goals))})


def random_pool(key: jax.Array, num_tasks: int) -> Pool:
    """Returns `num_tasks` tasks as `task_pool` makes them, with goals uniform from -2 to 2 on each axis.

    Args:
        key: the source of the goals.
        num_tasks: the size of the pool.
    """
    goals = jax.random.uniform(key, (num_tasks, 2), minval=-2, maxval=2)
    return task_pool([Point(goal) for goal in goals], {"random": range(num_tasks)})
