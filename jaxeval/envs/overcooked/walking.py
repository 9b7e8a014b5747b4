"""How a scripted player gets to a cell while others are about."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxeval.envs.overcooked.codes import FLOOR, look_up
from jaxeval.envs.overcooked.kitchen import FAR, Kitchen, nearest

NOWHERE = -1
_RETREAT = 2  # The most steps that a retreat goes past the nearest junction.


def give_way(
    kitchen: Kitchen, cell: jax.Array, other: jax.Array, target: jax.Array, busy: jax.Array, chance: jax.Array
) -> jax.Array:
    """Returns the floor cell to make for when `other` is in the way, or `NOWHERE`. `chance` is a uniform draw.

    In order of preference, that is on a way around to the `target` of a `busy` player; a place to retreat to; or,
    from a dead end, beyond the other, who then has to retreat.
    """
    from_me, from_other, onward = kitchen.distance(cell), kitchen.distance(other), kitchen.distance(slice(None), target)
    floor = kitchen.terrain == FLOOR
    my_side = floor & (from_me < look_up(from_me, other) + from_other) & (from_me < FAR)
    elsewhere = floor & (from_me > 0) & (from_other > 0)
    around = busy & my_side & elsewhere & (onward < from_other + look_up(onward, other) - 1)
    junctions = sum(jnp.roll(floor, offset).astype(jnp.int32) for offset in kitchen.offsets) > 2
    to_junction = jnp.min(jnp.where(junctions & my_side, from_me, FAR)) % FAR
    retreats = my_side & (from_me > to_junction) & (from_me <= to_junction + _RETREAT)
    effort = jnp.where(around, from_me + onward, FAR // 2 + jnp.int32(~retreats))
    scramble = (jnp.mod(chance * 997 * (kitchen.cells + 1).astype(np.float32), 1) * 64).astype(jnp.int32)
    way, found = nearest(effort, around | retreats | (elsewhere & (from_me <= 1 + _RETREAT)), scramble)
    return jnp.where(found, way, NOWHERE)


def step_towards(kitchen: Kitchen, cell: jax.Array, others: jax.Array, goal: jax.Array, chance: jax.Array) -> jax.Array:
    """Returns the direction of a shortest way to a floor cell, or to face any other. `chance` is a uniform draw."""
    beside = cell + kitchen.offsets
    faces_goal = (beside + kitchen.offsets == goal) & (look_up(kitchen.terrain, goal) != FLOOR)
    steps = jnp.where(faces_goal, 1, kitchen.distance(beside, goal))
    steps = jnp.where(look_up(kitchen.terrain, beside) == FLOOR, steps, FAR)
    # It mostly steps around a player. If it always did, two could mirror each other for good.
    taken = jnp.float32(jnp.any(beside[:, None] == others[None], 1)) * jnp.where(chance < 0.8, 1.5, -0.5)
    tie_break = jnp.mod(5 * chance + np.arange(4, dtype=np.float32) / 4, 1) / 4
    return jnp.argmin(jnp.where(beside == goal, -1, jnp.float32(steps) + taken + tie_break)).astype(jnp.int32)
