"""How the scripted players of Predator-Prey-W turn a place into an action."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxeval import TimeStep
from jaxeval._errors import BadValue
from jaxeval.envs.predator_prey.world import DIRECTIONS, DOWN, LEFT, PREDATORS, RIGHT, STAY, UP

_PROBE = 0.1


def steer(position: jax.Array, goal: Any, *, away: bool = False) -> jax.Array:
    """Returns the action whose short step, kept inside the square, lands nearest to `goal`; the lowest on a tie."""

    def cost(direction: tuple[int, int]) -> jax.Array:
        x, y = (jnp.clip(position[axis] + _PROBE * direction[axis], -1, 1) - goal[axis] for axis in range(2))
        return -(x**2 + y**2) if away else x**2 + y**2

    best, lowest = jnp.int32(STAY), cost(DIRECTIONS[STAY])
    for action in (RIGHT, LEFT, UP, DOWN):
        candidate = cost(DIRECTIONS[action])
        best, lowest = jnp.where(candidate < lowest, action, best), jnp.minimum(candidate, lowest)
    return best


def is_outside(position: jax.Array) -> jax.Array:
    return jnp.maximum(jnp.abs(position[0]), jnp.abs(position[1])) > 1


def keep_inside(position: jax.Array, action: jax.Array) -> jax.Array:
    """Returns `action` inside the square. Outside, turns back along the axis that is farther out; x on a tie."""
    x, y = position[0], position[1]
    back = jnp.where(jnp.abs(x) >= jnp.abs(y), jnp.where(x < 0, RIGHT, LEFT), jnp.where(y < 0, UP, DOWN))
    return jnp.where(is_outside(position), back, action)


def require_seat(player: Any, timestep: TimeStep, seats: tuple[int, int]) -> None:
    """Refuses a predator in the seat of a prey, and the reverse."""
    if timestep.seat not in seats:
        role = "predator" if seats == PREDATORS else "prey"
        raise BadValue(
            f"{type(player).__name__} is a {role}, for seat {seats[0]} or {seats[1]}, but it got seat {timestep.seat}. "
            "Evaluate in seat 0 or 1, against line-ups of the form (predator, prey, prey)."
        )
