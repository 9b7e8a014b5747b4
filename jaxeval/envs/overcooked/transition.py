"""One step of the game: interactions in seat order, then movement, then cooking.

The barriers make the compiler work out a value once a game, where it would otherwise do so again for every cell.
"""

import functools
import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxeval._devices import cpu_barrier
from jaxeval.envs.overcooked.codes import (
    DISH,
    FLOOR,
    FULL_SOUP,
    IDLE,
    INTERACT,
    NOTHING,
    ONION,
    POT,
    STAY,
    look_up,
)
from jaxeval.envs.overcooked.interactions import FILLS, PLATES, SERVES, STARTS, Circumstances, events, interact
from jaxeval.envs.overcooked.state import OvercookedState

_COUNT_BITS = 10  # Three counts share one sum. This holds the cells of the largest grid, minus its floor.


class _Turn(NamedTuple):
    """One player's deed, with the cell in front of it before and after."""

    deed: jax.Array
    held: jax.Array
    item_before: jax.Array
    item: jax.Array
    time_left: jax.Array


def advance(state: OvercookedState, actions: jax.Array) -> tuple[OvercookedState, dict[str, jax.Array]]:
    """Plays `[player]` actions. Returns the next state, and the `[player]` rewards and events by name."""
    # The kitchen is put back afterwards, so that the evaluator sees the same arrays and does not carry a copy per game.
    after, metrics = _advance(state, actions.astype(jnp.int32))
    return after.replace(kitchen=state.kitchen), metrics


@functools.partial(jax.jit, inline=True)
def _advance(state: OvercookedState, actions: jax.Array) -> tuple[OvercookedState, dict[str, jax.Array]]:
    actions = cpu_barrier(actions)
    fronts = cpu_barrier(state.kitchen.neighbour(state.cells, state.facing))
    turns = _take_turns(state, fronts, actions == INTERACT)
    after = _move(_cook(_put_down(state, fronts, turns)), actions)
    return after.replace(kitchen=None, held=turns.held, timestep=state.timestep + 1), _metrics(state, turns)


def _take_turns(state: OvercookedState, fronts: jax.Array, interacts: jax.Array) -> _Turn:
    """Returns the `[player]` turns. Of two players who face one cell, the second finds what the first has left."""
    kitchen = state.kitchen
    turns: list[_Turn] = []
    terrain = jnp.where(interacts, look_up(kitchen.terrain, fronts), FLOOR)
    items, times_left = look_up(state.items, fronts), look_up(state.time_left, fronts)
    for seat in range(state.num_players):
        before, time_left = items[seat], times_left[seat]
        for earlier, turn in enumerate(turns):
            same = fronts[earlier] == fronts[seat]
            before, time_left = jnp.where(same, turn.item, before), jnp.where(same, turn.time_left, time_left)
        deed, held, item = interact(
            terrain[seat], state.held[seat], before, time_left, kitchen.old_dynamics, kitchen.menu.unmixed
        )
        time_left = jnp.where(
            deed == STARTS, look_up(kitchen.menu.cook_time, item), jnp.where(deed == PLATES, IDLE, time_left)
        )
        turns.append(_Turn(deed, held, before, item, time_left))
    return cpu_barrier(jax.tree.map(lambda *values: jnp.stack(values), *turns))


def _put_down(state: OvercookedState, fronts: jax.Array, turns: _Turn) -> OvercookedState:
    """Writes the turns into the counters and the pots."""
    items, time_left, ages = state.items, state.time_left, state.ages
    for front, before, item, time in zip(fronts, turns.item_before, turns.item, turns.time_left, strict=True):
        here, arrives = state.kitchen.cells == front, (before == NOTHING) & (item != NOTHING)
        ages = jnp.where(here & arrives, 0, ages + jnp.int32(arrives))
        items, time_left = jnp.where(here, item, items), jnp.where(here, time, time_left)
    return state.replace(items=items, time_left=time_left, ages=ages)


def _cook(state: OvercookedState) -> OvercookedState:
    kitchen, time_left = state.kitchen, state.time_left
    starts_itself = (kitchen.terrain == POT) & (time_left == IDLE) & kitchen.old_dynamics
    for soup in range(FULL_SOUP, len(kitchen.menu.cook_time)):  # A few selects are cheaper than a lookup for each cell.
        time_left = jnp.where(starts_itself & (state.items == soup), kitchen.menu.cook_time[soup], time_left)
    return state.replace(time_left=time_left - jnp.int32(time_left > 0))


def _move(state: OvercookedState, actions: jax.Array) -> OvercookedState:
    kitchen, cells = state.kitchen, state.cells
    ahead = cpu_barrier(kitchen.neighbour(cells, actions))
    targets = jnp.where(look_up(kitchen.terrain, ahead) == FLOOR, ahead, cells)
    collides = jnp.bool_(False)
    for a, b in itertools.combinations(range(state.num_players), 2):
        collides |= (targets[a] == targets[b]) | ((targets[a] == cells[b]) & (targets[b] == cells[a]))
    return state.replace(
        cells=jnp.where(collides, cells, targets), facing=jnp.where(actions < STAY, actions, state.facing)
    )


def _metrics(state: OvercookedState, turns: _Turn) -> dict[str, jax.Array]:
    """Judges the turns by the `state` at the start of the step."""
    menu, shaping = state.kitchen.menu, state.kitchen.shaping
    before, after = look_up(menu.best_pay, turns.item_before), look_up(menu.best_pay, turns.item)
    needs = _needs(state, turns) if state.num_players == 2 else (False,) * 4
    moved = jnp.where(turns.held == NOTHING, state.held, turns.held)
    flags = events(turns.deed, moved, Circumstances._make((*needs, before > 0, after > 0, before == after)))
    earns = (turns.deed == FILLS, flags["useful_dish_pickup"], turns.deed == PLATES)
    return flags | {
        "sparse_reward": look_up(menu.pay, jnp.where(turns.deed == SERVES, moved, NOTHING)),
        "shaped_reward": sum(jnp.where(flag, shaping[index], 0) for index, flag in enumerate(earns)),
    }


def _needs(state: OvercookedState, turns: _Turn) -> tuple[jax.Array, ...]:
    """Returns the first four `Circumstances` of two players. The second sees the first's hand and counter changed."""
    is_open, is_second = state.open_pots, np.array([False, True])
    awaits_dish = (state.time_left != IDLE) | (is_open & (state.items != NOTHING))
    counted = (is_open, awaits_dish, state.items == DISH)
    counts = jnp.sum(
        sum(flags.astype(jnp.int32) << _COUNT_BITS * i for i, flags in enumerate(counted)), dtype=jnp.int32
    )
    num_open, num_awaiting, num_dishes = ((counts >> _COUNT_BITS * i) & (1 << _COUNT_BITS) - 1 for i in range(3))
    num_dishes += jnp.int32(is_second) * (jnp.int32(turns.item[0] == DISH) - jnp.int32(turns.item_before[0] == DISH))
    partner_holds = jnp.where(is_second, turns.held[0], state.held[1])
    dish_needed = (num_dishes == 0) & (jnp.int32(partner_holds == DISH) < num_awaiting)
    dish_spare = (num_open == jnp.sum(state.kitchen.terrain == POT)) & (partner_holds != ONION)
    ingredient_needed = (num_open > 0) | (partner_holds == DISH)
    return dish_needed, dish_spare, ingredient_needed, ~ingredient_needed
