"""The floor plan. A cell is the integer `8 * y + x`, with x growing to the right and y downwards."""

from typing import Any

import jax
import jax.numpy as jnp

WIDTH, HEIGHT = 7, 13
DIVIDER_X = 3
LOWER_ZONE_Y = 9  # The first row of the lower zone.

STAY, LEFT, RIGHT, DOWN, UP, INTERACT = range(6)


def cell_at(x: Any, y: Any) -> Any:
    return 8 * y + x


def coordinates(cell: Any) -> tuple[Any, Any]:
    return cell & 7, cell >> 3


BOARD, DELIVERY = cell_at(0, 3), cell_at(6, 3)
OFFSETS = {LEFT: cell_at(-1, 0), RIGHT: cell_at(1, 0), DOWN: cell_at(0, 1), UP: cell_at(0, -1)}


def is_floor(cell: Any) -> Any:
    x, y = coordinates(cell)
    return (x > 0) & (x < WIDTH - 1) & (x != DIVIDER_X) & (y > 0) & (y < HEIGHT - 1)


def in_lower_zone(cell: Any) -> Any:
    return cell >= cell_at(0, LOWER_ZONE_Y)


def neighbour(cell: jax.Array, move: jax.Array) -> jax.Array:
    """Returns the cell that `move` points at; `cell` itself for an action that is not a move."""
    return sum((jnp.where(move == way, offset, 0) for way, offset in OFFSETS.items()), cell)


def distance(cell: Any, other: Any) -> jax.Array:
    (x, y), (other_x, other_y) = coordinates(cell), coordinates(other)
    return jnp.abs(x - other_x) + jnp.abs(y - other_y)


def approach(cell: jax.Array, facing: jax.Array, goal: Any, horizontal_first: Any) -> jax.Array:
    """Returns the next action of a player that walks up to `goal`, turns to it and interacts."""
    (x, y), (goal_x, goal_y) = coordinates(cell), coordinates(goal)
    dx, dy = jnp.sign(goal_x - x), jnp.sign(goal_y - y)
    across, along = jnp.where(dx < 0, LEFT, RIGHT), jnp.where(dy < 0, UP, DOWN)
    can_across, can_along = (dx != 0) & is_floor(cell_at(x + dx, y)), (dy != 0) & is_floor(cell_at(x, y + dy))
    walk = jnp.where(can_across & (horizontal_first | ~can_along), across, jnp.where(can_along, along, STAY))
    turn = jnp.where(dx != 0, across, along)
    return jnp.where(distance(cell, goal) == 1, jnp.where(facing == turn, INTERACT, turn), walk)
