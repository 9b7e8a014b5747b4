"""The bodies of Predator-Prey-W, and how they move."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from jaxeval._devices import cpu_barrier

PREDATORS, PREYS = (0, 1), (2, 3)
SEATS = PREDATORS + PREYS

# By seat. PACE applies its nominal accelerations of 3 and 4 twice, and its published numbers rest on that.
RADIUS = (0.075, 0.075, 0.05, 0.05)
THRUST = (9.0, 9.0, 16.0, 16.0)
TOP_SPEED = (1.0, 1.0, 1.3, 1.3)

NUM_OBSTACLES, OBSTACLE_RADIUS, OBSTACLE_RANGE = 2, 0.2, 0.9
TOWERS, TOWER_RADIUS = np.array([(-1.0, -1.0), (-1.0, 1.0), (1.0, -1.0), (1.0, 1.0)]), 0.05

STAY, RIGHT, LEFT, UP, DOWN = range(5)
DIRECTIONS = ((0, 0), (1, 0), (-1, 0), (0, 1), (0, -1))

_TIME_STEP, _INERTIA = 0.1, 0.75
_STIFFNESS, _SOFTNESS = 100.0, 0.001
FASTEST_PARTING = _TIME_STEP * (TOP_SPEED[PREDATORS[0]] + TOP_SPEED[PREYS[0]])  # In one step.


class PredatorPreyState(struct.PyTreeNode):
    """Where everything is. Seats 0 and 1 are the predators, and 2 and 3 the preys.

    Attributes:
        positions: `[seat, xy]`.
        velocities: `[seat, xy]`.
        obstacles: `[obstacle, xy]` their centres.
        caught: `[prey]` whether a step of this episode has ended with a predator on it.
        time: the steps played.
        order: `[slot]` which of a seat's three others, counted in seat order, each slot of its observation shows.
        bonus_paid: `[predator]` the flag that `VisitBonus` keeps.
    """

    positions: jax.Array
    velocities: jax.Array
    obstacles: jax.Array
    caught: jax.Array
    time: jax.Array
    order: jax.Array
    bonus_paid: jax.Array


def length(vectors: Any) -> jax.Array:
    """Returns the `[...]` lengths of `[..., xy]` vectors. Written out, it fuses where a sum over the axis would not."""
    return jnp.sqrt(vectors[..., 0] ** 2 + vectors[..., 1] ** 2)


def heading(action: Any) -> tuple[jax.Array, jax.Array]:
    """Returns the x and y of the direction of an action."""
    right, left, up, down = ((jnp.asarray(action) == way).astype(int) for way in (RIGHT, LEFT, UP, DOWN))
    return (right - left).astype(float), (up - down).astype(float)


def on_tower(positions: jax.Array, seat: int) -> jax.Array:
    """Says whether `seat` touches a tower. By symmetry, only the one in its own quadrant can be in reach."""
    return length(jnp.abs(positions[seat]) - 1) < RADIUS[seat] + TOWER_RADIUS


def move(state: PredatorPreyState, actions: tuple[jax.Array, ...]) -> PredatorPreyState:
    """Advances positions and velocities by one step. There are no walls."""
    push_x, push_y = heading(jnp.stack(actions))
    force = np.array(THRUST)[:, None] * jnp.stack([push_x, push_y], axis=-1) + _contact_forces(state)
    velocities = _INERTIA * state.velocities + _TIME_STEP * force
    top_speed = np.array(TOP_SPEED)
    velocities *= (top_speed / jnp.maximum(length(velocities), top_speed))[:, None]
    return state.replace(positions=state.positions + _TIME_STEP * velocities, velocities=velocities)


def _contact_forces(state: PredatorPreyState) -> jax.Array:
    """Returns the `[seat, xy]` push of the other agents and the obstacles: soft springs that act on overlap."""
    bodies = jnp.concatenate([state.positions, state.obstacles])
    reach = np.add.outer(RADIUS, RADIUS + (OBSTACLE_RADIUS,) * NUM_OBSTACLES)
    offsets = state.positions[:, None] - bodies[None]
    distances = length(offsets)
    overlaps = _SOFTNESS * jax.nn.softplus((reach - distances) / _SOFTNESS)
    # A body has no direction from itself, or from another on the very same spot: its offset of 0 gives no force.
    strengths = _STIFFNESS * overlaps / jnp.where(distances > 0, distances, 1)
    # Body by body: on a CPU, reducing so short an axis takes longer than all the rest of the step.
    strengths = cpu_barrier(strengths)
    return functools.reduce(jnp.add, (strengths[:, body, None] * offsets[:, body] for body in range(len(bodies))))
