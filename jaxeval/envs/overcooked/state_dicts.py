"""Translates between a state and Overcooked-AI's dict for it."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from jaxeval._errors import BadValue
from jaxeval._io.inputs import as_list, as_whole, brief, entry, unknown
from jaxeval.envs.overcooked.codes import COUNTER, IDLE, INGREDIENTS, ITEM_NAMES, NOTHING, POT, SOUP, VECTORS
from jaxeval.envs.overcooked.grids import floor_positions, parse_position
from jaxeval.envs.overcooked.kitchen import Kitchen
from jaxeval.envs.overcooked.recipes import order_dicts, parse_ingredients
from jaxeval.envs.overcooked.state import OvercookedState

MAX_TIMESTEP = 10**9
_LEGACY_COOK_TIME = 20


def state_to_dict(state: OvercookedState) -> dict[str, Any]:
    """Returns one state as Overcooked-AI's `OvercookedState.to_dict` spells it."""
    if not isinstance(state.items, np.ndarray):
        state = jax.device_get(state)
    kitchen = state.kitchen

    def position(cell: Any) -> list[int]:
        return list(kitchen.coordinates(int(cell)))

    def describe(item: int, cell: int, time_left: int) -> dict[str, Any]:
        described: dict[str, Any] = {"name": ITEM_NAMES[min(item, SOUP)], "position": position(cell)}
        if item < SOUP:
            return described
        cook_time = -1 if time_left == IDLE else int(kitchen.menu.cook_time[item])
        tick = -1 if time_left == IDLE else cook_time - time_left
        return described | {
            "_ingredients": [{"name": name, "position": position(cell)} for name in INGREDIENTS[item]],
            "cooking_tick": tick,
            "is_cooking": time_left > 0,
            "is_ready": time_left == 0,
            "is_idle": time_left == IDLE,
            "cook_time": cook_time,
            "_cooking_tick": tick,
        }

    return {
        "players": [
            {
                "position": position(cell),
                "orientation": list(VECTORS[facing]),
                "held_object": describe(held, cell, 0) if held else None,
            }
            for cell, facing, held in zip(state.cells, state.facing, state.held, strict=True)
        ],
        "objects": [
            describe(state.items[cell], cell, int(state.time_left[cell]) if kitchen.terrain[cell] == POT else 0)
            for cell in sorted(np.flatnonzero(state.items).tolist(), key=lambda cell: -state.ages[cell])
        ],
        "bonus_orders": order_dicts(kitchen.menu.bonus_orders),
        "all_orders": order_dicts(kitchen.menu.orders),
        "timestep": int(state.timestep),
    }


def state_from_dict(described: Any, kitchen: Kitchen) -> OvercookedState:
    """Returns the state that a dict describes, with NumPy leaves. Its orders are those of `kitchen`."""
    height = kitchen.shape[1]
    players = as_list("players", entry(described, "players"), len(kitchen.start_cells))
    places = floor_positions([entry(player, "position") for player in players], kitchen.terrain.reshape(kitchen.shape))
    hands = [player.get("held_object") for player in players]
    items, time_left, ages = np.zeros((3, len(kitchen.terrain)), np.int32)
    time_left[:] = IDLE
    for age, thing in enumerate(reversed(objects_of(described))):
        x, y = parse_position(entry(thing, "position"), kitchen.shape)
        cell = x * height + y
        if kitchen.terrain[cell] not in (POT, COUNTER) or items[cell] != NOTHING:
            raise BadValue(f"An object lies at {(x, y)}, which is neither a bare counter nor an empty pot.")
        items[cell], time_left[cell] = _parse_item(thing, kitchen, in_pot=kitchen.terrain[cell] == POT)
        ages[cell] = age
    return OvercookedState(
        kitchen=kitchen,
        cells=np.array([x * height + y for x, y in places], np.int32),
        facing=np.array([_parse_facing(entry(player, "orientation")) for player in players], np.int32),
        held=np.array([NOTHING if hand is None else _parse_item(hand, kitchen)[0] for hand in hands], np.int32),
        items=items,
        time_left=time_left,
        ages=ages,
        timestep=np.int32(as_whole("timestep", described.get("timestep", 0), 0, MAX_TIMESTEP)),
    )


def objects_of(described: Any) -> list[Any]:
    """In 2019 they were a dict by position."""
    objects = entry(described, "objects")
    return list(objects.values() if isinstance(objects, Mapping) else as_list("objects", objects))


def _parse_facing(orientation: Any) -> int:
    if (vector := tuple(as_list("orientation", orientation))) not in VECTORS[:4]:
        raise BadValue(f"An orientation is one of {VECTORS[:4]}, got {brief(orientation)}.")
    return VECTORS.index(vector)


def _parse_item(thing: Mapping[str, Any], kitchen: Kitchen, in_pot: bool = False) -> tuple[int, int]:
    """Returns the item and its time left."""
    if (name := str(entry(thing, "name")).lower()) not in ITEM_NAMES[1:]:
        raise BadValue(unknown("object", name, ITEM_NAMES[1:]))
    if name != "soup":
        if in_pot:
            raise BadValue(f"A pot holds the object {name!r}. Write it as a soup with that ingredient.")
        return ITEM_NAMES.index(name), IDLE
    if "state" in thing:
        ingredient, count, tick = as_list("The state of a soup", thing["state"], 3)
        names = [ingredient] * as_whole("The number of ingredients", count, 1, 3)
        tick = as_whole("The tick of a soup", tick, 0, MAX_TIMESTEP)
        # Today's Overcooked-AI takes such a soup for ready at 20. In 2019 it cooked for its kitchen's time.
        tick = MAX_TIMESTEP if tick >= _LEGACY_COOK_TIME and not (in_pot and kitchen.old_dynamics) else tick or -1
    else:
        names = [entry(ingredient, "name") for ingredient in as_list("_ingredients", entry(thing, "_ingredients"))]
        tick = as_whole("cooking_tick", thing.get("cooking_tick", thing.get("_cooking_tick", -1)), -1, MAX_TIMESTEP)
    soup = INGREDIENTS.index(parse_ingredients(names))
    cook_time = int(kitchen.menu.cook_time[soup])
    if in_pot:
        return soup, IDLE if tick == -1 else max(cook_time - tick, 0)
    if tick < cook_time:
        raise BadValue(
            f"A soup outside a pot has the cooking_tick {tick}, but its recipe takes {cook_time} steps. "
            "Check the cooking times of the layout."
        )
    return soup, IDLE
