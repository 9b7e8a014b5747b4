"""One step of the game: interactions in seat order, then movement, then cooking."""

import functools
import itertools
import operator
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxeval.envs.overcooked.codes import (
    COUNTER,
    DISH,
    DISH_DISPENSER,
    FLOOR,
    FULL_SOUP,
    HATCH,
    IDLE,
    INTERACT,
    NOTHING,
    ONION,
    ONION_DISPENSER,
    POT,
    SOUP,
    STAY,
    TOMATO,
    look_up,
    with_ingredient,
)
from jaxeval.envs.overcooked.state import OvercookedState


class _Pots(NamedTuple):
    """The pots at the start of a step, by which every interaction in it is judged."""

    any_open: jax.Array
    any_full: jax.Array
    num_awaiting_dish: jax.Array


class _Deed(NamedTuple):
    """What one player did: the items in hand and in front beforehand, and a flag for each possible effect."""

    held: jax.Array
    item: jax.Array
    gained: jax.Array  # The item that came into the hand, or NOTHING.
    drops: jax.Array
    dispenses: jax.Array
    fills: jax.Array
    plates: jax.Array
    serves: jax.Array


def advance(state: OvercookedState, actions: Sequence[jax.Array]) -> tuple[OvercookedState, dict[str, jax.Array]]:
    """Returns the next state, and each player's two rewards and 25 events as `[player]` arrays by name."""
    pots, reports = _survey(state), []
    held = list(state.held)
    for seat, action in enumerate(actions):
        dish_on_counter = jnp.any(state.items == DISH)
        state, deed, now_held = _interact(state, seat, held[seat], action == INTERACT)
        partner_holds = held[1 - seat] if len(held) == 2 else None
        reports.append(_report(state, deed, pots, partner_holds, dish_on_counter))
        held[seat] = now_held
    state = _cook(_move(state.replace(held=jnp.stack(held)), actions))
    return state, {name: jnp.stack([report[name] for report in reports]) for name in reports[0]}


def _survey(state: OvercookedState) -> _Pots:
    is_pot, is_open = state.kitchen.terrain == POT, state.open_pots
    awaits_dish = (state.time_left != IDLE) | (is_open & (state.items != NOTHING))
    return _Pots(jnp.any(is_open), jnp.any(is_pot & ~is_open), jnp.sum(awaits_dish, dtype=jnp.int32))


def _interact(
    state: OvercookedState, seat: int, held: jax.Array, interacts: jax.Array
) -> tuple[OvercookedState, _Deed, jax.Array]:
    """Returns the state with its counters and pots changed, the deed, and what the player then holds."""
    kitchen = state.kitchen
    front = kitchen.neighbour(state.cells[seat], state.facing[seat])
    terrain = jnp.where(interacts, look_up(kitchen.terrain, front), FLOOR)
    item, time_left, age = (look_up(column, front) for column in (state.items, state.time_left, state.ages))
    empty_handed, at_idle_pot = held == NOTHING, (terrain == POT) & (time_left == IDLE)

    drops = (terrain == COUNTER) & ~empty_handed & (item == NOTHING)
    takes = (terrain == COUNTER) & empty_handed & (item != NOTHING)
    dispenses = (terrain >= ONION_DISPENSER) & (terrain <= DISH_DISPENSER) & empty_handed
    fills = at_idle_pot & ((held == ONION) | (held == TOMATO)) & (item < FULL_SOUP)
    starts = at_idle_pot & empty_handed & (item != NOTHING) & jnp.logical_not(kitchen.old_dynamics)
    plates = (terrain == POT) & (held == DISH) & (time_left == 0)
    serves = (terrain == HATCH) & (held >= SOUP)

    leaves, arrives = takes | plates, (drops | fills) & (item == NOTHING)
    gained = jnp.where(leaves, item, jnp.where(dispenses, terrain - ONION_DISPENSER + ONION, NOTHING))
    left = jnp.where(leaves, NOTHING, jnp.where(drops, held, jnp.where(fills, with_ingredient(item, held), item)))
    time_left = jnp.where(starts, look_up(kitchen.menu.cook_time, item), jnp.where(plates, IDLE, time_left))
    here = kitchen.cells == front
    ages = state.ages + (arrives & (state.items != NOTHING)) - (leaves & (state.ages > age))
    state = state.replace(
        items=jnp.where(here, left, state.items),
        time_left=jnp.where(here, time_left, state.time_left),
        ages=jnp.where(here & leaves, 0, ages),
    )
    now_held = jnp.where(drops | fills | plates | serves | empty_handed, gained, held)
    return state, _Deed(held, item, gained, drops, dispenses, fills, plates, serves), now_held


def _report(
    state: OvercookedState, deed: _Deed, pots: _Pots, partner_holds: Any, dish_on_counter: jax.Array
) -> dict[str, jax.Array]:
    """Returns one player's rewards and events. `partner_holds` is None unless there are two players."""
    menu, shaping = state.kitchen.menu, state.kitchen.shaping
    if partner_holds is None:
        dish_needed = dish_spare = ingredient_needed = ingredient_spare = jnp.bool_(False)
    else:
        dish_needed = ~dish_on_counter & ((partner_holds == DISH) < pots.num_awaiting_dish)
        dish_spare = ~pots.any_full & (partner_holds != ONION)
        ingredient_needed = pots.any_open | (partner_holds == DISH)
        ingredient_spare = ~ingredient_needed
    takes_dish, drops_dish = deed.gained == DISH, deed.drops & (deed.held == DISH)
    earns = (deed.fills, takes_dish & dish_needed, deed.plates)
    report = {
        "sparse_reward": jnp.where(deed.serves, look_up(menu.pay, deed.held), 0),
        "shaped_reward": sum(jnp.where(flag, shaping[index], 0) for index, flag in enumerate(earns)),
        "dish_pickup": takes_dish,
        "useful_dish_pickup": takes_dish & dish_needed,
        "dish_drop": drops_dish,
        "useful_dish_drop": drops_dish & dish_spare,
        "soup_pickup": deed.gained >= SOUP,
        "soup_drop": deed.drops & (deed.held >= SOUP),
        "soup_delivery": deed.serves,
    }
    before = look_up(menu.best_pay, deed.item)
    after = look_up(menu.best_pay, jnp.where(deed.fills, with_ingredient(deed.item, deed.held), NOTHING))
    # Overcooked-AI logs nothing at the tomato dispenser.
    pickups = {"onion": deed.gained == ONION, "tomato": (deed.gained == TOMATO) & ~deed.dispenses}
    for name, item in (("onion", ONION), ("tomato", TOMATO)):
        drops, fills = deed.drops & (deed.held == item), deed.fills & (deed.held == item)
        report |= {
            f"{name}_pickup": pickups[name],
            f"useful_{name}_pickup": pickups[name] & ingredient_needed,
            f"{name}_drop": drops,
            f"useful_{name}_drop": drops & ingredient_spare,
            f"potting_{name}": fills,
            f"optimal_{name}_potting": fills & (after == before),
            f"viable_{name}_potting": fills & (after > 0),
            f"catastrophic_{name}_potting": fills & (before > 0) & (after == 0),
            f"useless_{name}_potting": fills & (before == 0),
        }
    return report


def _move(state: OvercookedState, actions: Sequence[jax.Array]) -> OvercookedState:
    kitchen, cells, targets = state.kitchen, list(state.cells), []
    for cell, action in zip(cells, actions, strict=True):
        ahead = kitchen.neighbour(cell, action)
        targets.append(jnp.where(look_up(kitchen.terrain, ahead) == FLOOR, ahead, cell))
    collides = _any(
        (targets[a] == targets[b]) | ((targets[a] == cells[b]) & (targets[b] == cells[a]))
        for a, b in itertools.combinations(range(len(cells)), 2)
    )
    joint = jnp.stack(actions).astype(jnp.int32)
    return state.replace(
        cells=jnp.where(collides, state.cells, jnp.stack(targets)), facing=jnp.where(joint < STAY, joint, state.facing)
    )


def _cook(state: OvercookedState) -> OvercookedState:
    kitchen = state.kitchen
    loaded = (kitchen.terrain == POT) & (state.items >= FULL_SOUP) & (state.time_left == IDLE)
    time_left = jnp.where(loaded & kitchen.old_dynamics, look_up(kitchen.menu.cook_time, state.items), state.time_left)
    return state.replace(time_left=time_left - (time_left > 0), timestep=state.timestep + 1)


def _any(flags: Iterable[jax.Array]) -> Any:
    return functools.reduce(operator.or_, flags, False)
