"""Overcooked-AI's two encodings of a state."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from jaxeval._devices import cpu_barrier
from jaxeval.envs.overcooked.codes import (
    COUNTER,
    DISH,
    DISH_DISPENSER,
    FLOOR,
    HATCH,
    IDLE,
    NOTHING,
    NUM_ONIONS,
    NUM_TOMATOES,
    ONION,
    ONION_DISPENSER,
    POT,
    SOUP,
    TOMATO,
    TOMATO_DISPENSER,
    look_up,
)
from jaxeval.envs.overcooked.kitchen import nearest
from jaxeval.envs.overcooked.state import OvercookedState

_URGENT_STEPS = 40
_PLAYER, _FACING, _TERRAIN, _IDLE_SOUP, _OTHER_SOUP, _TIME_LEFT, _READY, _URGENT = 0, 2, 10, 16, 18, 20, 21, 25
_PLANE_OF_ITEM = {DISH: 22, ONION: 23, TOMATO: 24}

# All planes of a cell but the time left are packed into one word, which one vectorised shift then spreads out.
_WIDTHS = np.array([2 if _IDLE_SOUP <= plane < _TIME_LEFT else int(plane != _TIME_LEFT) for plane in range(26)])
_SHIFTS = (np.cumsum(_WIDTHS) - _WIDTHS).astype(np.int32)
_MASKS = ((1 << _WIDTHS) - 1).astype(np.int32)
_IDLE_WORDS = NUM_ONIONS << _SHIFTS[_IDLE_SOUP] | NUM_TOMATOES << _SHIFTS[_IDLE_SOUP + 1]
_COOKING_WORDS = NUM_ONIONS << _SHIFTS[_OTHER_SOUP] | NUM_TOMATOES << _SHIFTS[_OTHER_SOUP + 1]
_FINISHED_WORDS = _COOKING_WORDS | np.array(
    [0] + [1 << _SHIFTS[_PLANE_OF_ITEM.get(item, _READY)] for item in range(1, len(NUM_ONIONS))], np.int32
)
_ITEM_WORDS = np.concatenate([_FINISHED_WORDS, _COOKING_WORDS, _IDLE_WORDS])


def lossless(state: OvercookedState, seat: int, horizon: int) -> jax.Array:
    """Returns the `[x, y, 26]` float32 planes for `seat`. All other players share the partner's planes."""
    kitchen, items = state.kitchen, state.items
    terrain = jnp.where(kitchen.terrain == FLOOR, 0, 1 << (kitchen.terrain - POT + _TERRAIN))
    words = terrain | (horizon - state.timestep < _URGENT_STEPS).astype(jnp.int32) << _SHIFTS[_URGENT]
    for player in range(state.num_players):
        other, here = int(player != seat), kitchen.cells == state.cells[player]
        words |= jnp.where(here, 1 << (_PLAYER + other) | 1 << (_FACING + 4 * other + state.facing[player]), 0)
        items = jnp.where(here, state.held[player], items)
    stage = jnp.where((kitchen.terrain == POT) & (state.time_left == IDLE), 2, jnp.int32(state.time_left > 0))
    words |= look_up(_ITEM_WORDS, stage * len(NUM_ONIONS) + items)
    words, time_left = cpu_barrier((words, state.time_left))

    def spread() -> jax.Array:
        planes = (words[:, None] >> _SHIFTS[None]) & _MASKS[None]
        return jnp.where(np.arange(26) == _TIME_LEFT, jnp.maximum(time_left, 0)[:, None], planes).astype(jnp.float32)

    def in_a_branch() -> jax.Array:
        # The compiler would merge this into the flattening in a network, and then no longer vectorise it. A branch that
        # is always taken keeps the two apart, where jax 0.10 looks through a barrier.
        return jax.lax.cond(state.timestep >= 0, spread, lambda: jnp.zeros((len(words), 26), jnp.float32))

    return cpu_barrier(jax.lax.platform_dependent(cpu=in_a_branch, default=spread)).reshape(*kitchen.shape, 26)


def features(state: OvercookedState, seat: int, num_pots: int) -> jax.Array:
    """Returns the float32 features for `seat`: its own block, the others' blocks, their offsets, and its cell."""
    order = np.array([seat, *(player for player in range(state.num_players) if player != seat)])
    blocks = jax.vmap(functools.partial(_block, state, num_pots))(state.cells, state.facing, state.held)
    places = jnp.stack(state.kitchen.coordinates(state.cells), 1)[order]
    return jnp.concatenate([blocks[order].ravel(), (places[1:] - places[:1]).ravel(), places[0]]).astype(jnp.float32)


def _block(state: OvercookedState, num_pots: int, cell: jax.Array, facing: jax.Array, held: jax.Array) -> jax.Array:
    kitchen, items, terrain = state.kitchen, state.items, state.kitchen.terrain
    costs, rank = kitchen.costs(cell, facing), state.listing_order
    counters, held_kind = (terrain == COUNTER) & kitchen.counter_goals, jnp.minimum(held, SOUP)

    def offset(target: jax.Array) -> jax.Array:
        there = jnp.stack(kitchen.coordinates(target), -1)
        return there - jax.lax.broadcast_to_rank(jnp.stack(kitchen.coordinates(cell)), there.ndim)

    def ingredients(soup: jax.Array) -> jax.Array:
        return jnp.stack([look_up(NUM_ONIONS, soup), look_up(NUM_TOMATOES, soup)])

    sought = [
        (terrain == ONION_DISPENSER) | (counters & (items == ONION)),
        (terrain == TOMATO_DISPENSER) | (counters & (items == TOMATO)),
        (terrain == DISH_DISPENSER) | (counters & (items == DISH)),
        counters & (items >= SOUP),
        terrain == HATCH,
        counters & (items == NOTHING),
    ]
    targets, found = jax.vmap(nearest, (None, 0, None))(costs, jnp.stack(sought), rank)
    found &= held_kind != np.array([ONION, TOMATO, DISH, SOUP, -1, -1])
    offsets = jnp.where(found[:, None], offset(targets), 0)
    soup = jnp.where(held >= SOUP, held, jnp.where(found[3], look_up(items, targets[3]), NOTHING))
    parts = [
        facing == np.arange(4),
        held_kind == np.array([ONION, SOUP, DISH, TOMATO]),
        offsets[:4].ravel(),
        ingredients(soup),
        offsets[4:].ravel(),
    ]
    remaining = terrain == POT
    for _ in range(num_pots):
        pot, exists = nearest(costs, remaining, rank)
        remaining &= kitchen.cells != pot
        soup, time_left = look_up(items, pot), look_up(state.time_left, pot)
        flags = jnp.stack([exists, soup == NOTHING, ~look_up(state.open_pots, pot), time_left > 0, time_left == 0])
        group = jnp.concatenate(
            [flags, ingredients(soup), jnp.maximum(time_left, 0)[None], offset(pot)], dtype=jnp.int32
        )
        parts.append(jnp.where(exists, group, 0))
    return jnp.concatenate([*parts, look_up(terrain, cell + kitchen.offsets) != FLOOR], dtype=jnp.int32)
