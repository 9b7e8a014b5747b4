"""The 105 values that a seat sees, in the order of the PACE benchmark."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxeval.envs.po_overcooked import grid
from jaxeval.envs.po_overcooked.items import (
    BROCCOLI,
    CARROT,
    LETTUCE,
    ONION,
    PLATE,
    POTATO,
    SLOT_BITS,
    TOMATO,
    as_set,
    has_any,
    kinds,
)
from jaxeval.envs.po_overcooked.state import Chef, POOvercookedState

# A flag for each way to face, then one that any way sets.
_FACING_BITS = np.array([1 << grid.LEFT, 1 << grid.RIGHT, 1 << grid.DOWN, 1 << grid.UP, ~0], np.int32)
_AROUND = np.array([grid.OFFSETS[way] for way in (grid.RIGHT, grid.DOWN, grid.LEFT, grid.UP)], np.int32)
_HELD_ORDER = np.array([TOMATO, LETTUCE, ONION, PLATE, CARROT, POTATO, BROCCOLI], np.int32)
_FACED_ORDER = np.array(
    [TOMATO, LETTUCE, ONION, PLATE, 0, 0, CARROT, POTATO, BROCCOLI], np.int32
)  # Two entries stay 0.
_CHOPPED_ORDER = np.array([TOMATO, LETTUCE, ONION, CARROT, POTATO, BROCCOLI], np.int32)


@functools.partial(jax.jit, static_argnames="seat", inline=True)
def observe(state: POOvercookedState, seat: int) -> jax.Array:
    """Returns `[105]` float32: 14 positions of three values each, then 63 flags."""
    own, other = state.chefs[seat], state.chefs[1 - seat]
    return jnp.concatenate([_positions(state, own, other), _flags(state, seat)])


def _sees(chef: Chef, cell: Any) -> jax.Array:
    return grid.in_lower_zone(cell) == grid.in_lower_zone(chef.cell)


def _positions(state: POOvercookedState, own: Chef, other: Chef) -> jax.Array:
    cells = jnp.concatenate([jnp.array([own.cell, other.cell, grid.BOARD, grid.DELIVERY], jnp.int32), state.item_cells])
    origins = jnp.where(np.arange(len(cells)) == 0, 0, own.cell)  # The seat's own position is absolute.
    (x, y), (origin_x, origin_y) = grid.coordinates(cells), grid.coordinates(origins)
    triples = jnp.stack([x - origin_x, y - origin_y, jnp.ones_like(x)], -1) * jnp.int32(_sees(own, cells))[:, None]
    return (triples.astype(jnp.float32) / np.array([[grid.WIDTH, grid.HEIGHT, 1]], np.float32)).ravel()


def _flags(state: POOvercookedState, seat: int) -> jax.Array:
    own, other = state.chefs[seat], state.chefs[1 - seat]
    faced = grid.neighbour(own.cell, own.facing)
    visible, carried, ahead = as_set(_sees(own, state.item_cells)), state.carried(seat), state.items_at(faced)
    fixture = faced == np.array([grid.BOARD, grid.DELIVERY], np.int32)
    parts = [
        has_any(1 << own.facing, _FACING_BITS),
        has_any(1 << other.facing, _FACING_BITS) & _sees(own, other.cell),
        has_any(jnp.stack([visible & state.chopped, visible])[None], SLOT_BITS[1:, None]).ravel(),
        ~grid.is_floor(own.cell + _AROUND),
        has_any(kinds(carried), _HELD_ORDER),
        has_any(kinds(carried & state.chopped), _CHOPPED_ORDER),
        ~(grid.is_floor(faced) | fixture[0] | fixture[1])[None],
        fixture,
        has_any(kinds(ahead), _FACED_ORDER),
        has_any(kinds(ahead & state.chopped), _CHOPPED_ORDER),
    ]
    return jnp.concatenate(parts).astype(jnp.float32)
