"""A point that must reach the origin although each task turns its actions by a hidden angle."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from jaxeval import Agent, Box, Decision, Env, Outcome, Pool, TimeStep
from jaxeval._errors import BadValue
from jaxeval.envs.parameters import as_float
from jaxeval.envs.tasks import task_pool

__all__ = ["RotatedPoint", "blind", "eval_pool", "informed", "train_pool"]

_TRAINING_IDS = (3, 4, 7, 8)
_STRIDE, _GOAL_RADIUS, _BONUS = 0.1, 0.15, 10


class RotatedPoint(Env):
    """Observes its position, and moves a tenth of its action, cut to length 1 and turned anticlockwise by `angle`.

    A step costs the distance to the origin. Coming within 0.15 pays 10, flags the metric `success` and terminates.

    Attributes:
        angle: in radians.
        radius_noise: the start lies at a distance of 1, give or take this much, in any direction.
    """

    angle: Any = 0.0
    radius_noise: Any = 0.2

    num_players = 1
    max_steps = 40
    max_metrics = ("success",)

    @property
    def return_bounds(self) -> tuple[Any, Any]:
        """The worst is to walk straight away from the furthest start."""
        mean_distance = 1 + jnp.abs(as_float(self.radius_noise)) + _STRIDE * (self.max_steps + 1) / 2
        return -self.max_steps * mean_distance, _BONUS

    def reset(self, key: jax.Array) -> jax.Array:
        direction, spread = jax.random.uniform(key, (2,), minval=-1)
        return _turned(jnp.array([1 + as_float(self.radius_noise) * spread, 0]), jnp.pi * direction)

    def step(self, key: jax.Array, state: jax.Array, actions: tuple[jax.Array, ...]) -> tuple[jax.Array, Outcome]:
        state += _STRIDE * _turned(actions[0] / jnp.maximum(jnp.hypot(*actions[0]), 1), self.angle)
        distance = jnp.hypot(*state)
        success = distance < _GOAL_RADIUS
        return state, Outcome((jnp.where(success, _BONUS, 0) - distance)[None], success, metrics={"success": success})

    def observe(self, state: jax.Array, seat: int) -> jax.Array:
        return state

    def action_space(self, seat: int) -> Box:
        return Box(-np.inf, np.inf, (2,))

    def render_text(self, state: jax.Array) -> str:
        return f"({state[0]:+.2f}, {state[1]:+.2f}), {np.hypot(*state):.2f} from the goal"


class Homing(Agent):
    knows_task: bool = struct.field(pytree_node=False)

    def act(self, key: jax.Array, memory: Any, timestep: TimeStep) -> tuple[Decision, Any]:
        obs = timestep.obs
        if not isinstance(obs, dict):
            if self.knows_task:
                raise BadValue("informed() reads the task id. Evaluate it on eval_pool() or train_pool().")
            obs = {"env_obs": obs}
        guess = _angle_of(obs["task_obs"]) if self.knows_task else 0.0
        return Decision(_turned(-obs["env_obs"] / jnp.hypot(*obs["env_obs"]), -guess)), memory


def informed() -> Agent:
    """Returns the player that undoes the angle of its task id, and so walks straight to the goal."""
    return Homing(knows_task=True)


def blind() -> Agent:
    """Returns the player that heads for the goal as if there were no angle."""
    return Homing(knows_task=False)


def train_pool(radius_noise: float = 0.2) -> Pool:
    """Returns the training tasks, in the mode "train". Task `j` has the angle `22 j - 120` degrees.

    Args:
        radius_noise: the start lies at a distance of 1, give or take this much.
    """
    return _pool({"train": _TRAINING_IDS}, radius_noise)


def eval_pool(radius_noise: float = 0.2) -> Pool:
    """Returns the training tasks, two between them and two beyond them, in MTRL's three evaluation modes.

    Args:
        radius_noise: the start lies at a distance of 1, give or take this much.
    """
    return _pool({"eval_base": _TRAINING_IDS, "eval_interpolation": (5, 6), "eval_extrapolation": (2, 9)}, radius_noise)


def _pool(modes: Mapping[str, Sequence[int]], radius_noise: float) -> Pool:
    if not 0 <= radius_noise < 1:
        raise BadValue(f"radius_noise must be at least 0 and below 1, got {radius_noise}.")
    return task_pool({task: RotatedPoint(_angle_of(task), float(radius_noise)) for task in range(2, 10)}, modes)


def _angle_of(task_id: Any) -> Any:
    return as_float(22 * task_id - 120) * np.pi / 180


def _turned(vector: jax.Array, angle: Any) -> jax.Array:
    cos, sin = jnp.cos(angle), jnp.sin(angle)
    return jnp.stack([cos * vector[0] - sin * vector[1], sin * vector[0] + cos * vector[1]])
