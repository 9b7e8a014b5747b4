"""What trajectory files and tables of trials have in common: their actions, and kitchens that they only name."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jaxeval._errors import BadValue
from jaxeval._io.inputs import PathLike, as_list, brief, closest, located
from jaxeval.envs.overcooked.codes import ACTIONS, INTERACT, VECTORS
from jaxeval.envs.overcooked.grids import Grid, parse_grid
from jaxeval.envs.overcooked.layouts import LAYOUTS, built_in, find_layout
from jaxeval.envs.overcooked.recipes import TIME_KEYS, VALUE_KEYS, state_orders
from jaxeval.envs.overcooked.rules_2019 import ORDER_LIST, orders_small_soups

READER_OPTIONS = ("observation", "num_pots")


def parse_joint_action(joint: Any, num_players: int) -> list[int]:
    indices = []
    for action in as_list("A joint action", joint, num_players):
        if isinstance(action, str) and action.strip().lower() in ACTIONS:
            indices.append(ACTIONS.index(action.strip().lower()))
        elif isinstance(action, list | tuple) and tuple(action) in VECTORS:
            indices.append(VECTORS.index(tuple(action)))
        elif type(action) is int and 0 <= action < len(ACTIONS):
            indices.append(action)
        else:
            raise BadValue(f"An action is 'interact' or one of {VECTORS}, got {brief(action)}.")
    return indices


def spell_action(action: int) -> Any:
    return ACTIONS[INTERACT] if action == INTERACT else list(VECTORS[action])


def named_grid(name: str, layouts: PathLike | None) -> Grid:
    if (keys := _named_layout(name, layouts)) is None:
        raise BadValue(
            f"The recording has no terrain, and the layout {brief(name)} is not among {', '.join(LAYOUTS)}. Pass "
            "layouts=, the folder with its .layout file."
        )
    return parse_grid(keys["grid"])


def _named_layout(name: str, layouts: PathLike | None) -> dict[str, Any] | None:
    if layouts is not None and not Path(layouts).expanduser().is_dir():
        raise BadValue(f"layouts must be a folder of .layout files, and {layouts} is none.")
    path = None if layouts is None else Path(layouts).expanduser() / f"{os.path.basename(name)}.layout"
    return find_layout(path) if path is not None and os.path.isfile(path) else built_in(name)


def named_rules(
    name: str, grid: Grid, layouts: PathLike | None, overrides: Mapping[str, Any], state: Any
) -> dict[str, Any]:
    """Returns the keys of the layout that a recording names, for the rules that it and its first `state` leave out."""
    keys = _named_layout(name, layouts)
    if keys is not None:
        with located(f"The layout {name!r}"):
            if not np.array_equal(parse_grid(keys["grid"]).terrain, grid.terrain):
                raise BadValue("Its grid is not the recorded one. Pass layouts=, the folder with the file in use.")
        if ORDER_LIST in keys and orders_small_soups(state):  # Today's Overcooked-AI played this file of 2019.
            return {key: value for key, value in keys.items() if key not in (ORDER_LIST, "num_items_for_soup")}
        return keys
    if "|" in name or not overrides.keys().isdisjoint(VALUE_KEYS + TIME_KEYS):
        return {}
    guess = closest(name, LAYOUTS, similarity=0.85)
    raise BadValue(
        f"The recording leaves out what soups pay and how long they cook, and the layout {brief(name)} is not built "
        f"in{'' if layouts is None else f' nor in {layouts}'}. Pass layouts=, the folder with its .layout file, or "
        "give the rules, such as delivery_reward=20, cook_time=20." + (f" Or is {guess!r} meant?" if guess else "")
    )


def require_same_orders(state: Any, first: Any) -> None:
    """Refuses a state dict whose orders are not those of the `first` in its game."""
    if all(state.get(key) == first.get(key) for key in ("all_orders", "bonus_orders")):
        return
    if not np.array_equal(state_orders(state), state_orders(first)):
        raise BadValue("all_orders or bonus_orders differ from the first state's, but orders never change in a game.")
