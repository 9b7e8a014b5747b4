"""Finds the keys of a layout, and builds the start of a game from them."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jaxeval._errors import BadType, BadValue
from jaxeval._io.inputs import (
    PathLike,
    as_flag,
    as_list,
    as_number,
    brief,
    closest,
    entry,
    located,
    open_text,
    unknown,
)
from jaxeval.envs.overcooked.codes import COUNTER, FLOOR, ONION_DISPENSER, RECIPES, TOMATO_DISPENSER
from jaxeval.envs.overcooked.grids import Grid, parse_position
from jaxeval.envs.overcooked.kitchen import Kitchen, distance_table
from jaxeval.envs.overcooked.literals import parse_literal
from jaxeval.envs.overcooked.menu import supplied_recipes
from jaxeval.envs.overcooked.recipes import TIME_KEYS, VALUE_KEYS, parse_menu
from jaxeval.envs.overcooked.rules_2019 import ORDER_LIST, dated
from jaxeval.envs.overcooked.state import OvercookedState
from jaxeval.envs.overcooked.state_dicts import state_from_dict

# Kitchens of Overcooked-AI (Carroll et al., 2019; MIT licence). Each has the one order of three onions.
GRIDS = {
    "cramped_room": "XXPXX|O  2O|X1  X|XDXSX",
    "asymmetric_advantages": "XXXXXXXXX|O XSXOX S|X   P 1 X|X2  P   X|XXXDXDXXX",
    "coordination_ring": "XXXPX|X 1 P|D2X X|O   X|XOSXX",
    "forced_coordination": "XXXPX|O X1P|O2X X|D X X|XXXSX",
    "counter_circuit_o_1order": "XXXPPXXX|X  2   X|D XXXX S|X  1   X|XXXOOXXX",
    "scenario3": "XXXXXOXXXX|S     XXPX|X    1   X|D XXXXXX X|X     2  O|XXXXXXXXXX",
}
LAYOUTS = tuple(GRIDS)
_FORMER_NAMES = {"random0": "forced_coordination", "random3": "counter_circuit_o_1order"}

SHAPING = {"PLACEMENT_IN_POT_REW": 3, "DISH_PICKUP_REWARD": 3, "SOUP_PICKUP_REWARD": 5}
UNUSED_SHAPING = {"DISH_DISP_DISTANCE_REW": 0, "POT_DISTANCE_REW": 0, "SOUP_DISTANCE_REW": 0}
RULE_KEYS = (
    *VALUE_KEYS,
    *TIME_KEYS,
    "start_all_orders",
    "start_bonus_orders",
    "order_bonus",
    "rew_shaping_params",
    "start_state",
    "old_dynamics",
    "counter_goals",
    "num_items_for_soup",
    "max_num_ingredients",
    ORDER_LIST,
)
_MAX_MEBIBYTES = 1


def current_name(name: str) -> str:
    name = name.strip().lower()
    return _FORMER_NAMES.get(name, name)


def built_in(name: str) -> dict[str, Any] | None:
    """Returns the keys of a built-in layout, or None."""
    grid = GRIDS.get(current_name(name))
    return None if grid is None else {"grid": grid.split("|"), "start_all_orders": [["onion"] * 3]}


def find_layout(name_or_path: PathLike) -> dict[str, Any]:
    """Returns the keys of a built-in layout or of a layout file."""
    if not isinstance(name_or_path, str | os.PathLike) or "\n" in str(name_or_path):
        raise BadType(f"Expected a name or a path, got {brief(name_or_path)}. For a grid, use Overcooked.from_grid.")
    if isinstance(name_or_path, str) and (keys := built_in(name_or_path)):
        return keys
    path = Path(name_or_path).expanduser()
    if path.is_file():
        return _read_layout(path)
    if str(name_or_path) == path.stem:
        raise BadValue(f"{unknown('built-in layout', path.stem, LAYOUTS)} For another, give a .layout file's path.")
    guess = closest(path.name, (other.name for other in path.parent.glob("*.layout")))
    raise FileNotFoundError(f"There is no layout file {path}." + (f" Did you mean {guess!r}?" if guess else ""))


def _read_layout(path: Path) -> dict[str, Any]:
    with open_text(path, _MAX_MEBIBYTES) as file:
        keys = parse_literal(file.read())
        for key in keys if isinstance(keys, dict) else ():
            # Overcooked-AI ignores what it does not know, but a slip of the pen would change the game in silence.
            if key not in ("grid", *RULE_KEYS) and closest(key, ("grid", *RULE_KEYS), similarity=0.75):
                raise BadValue(unknown("layout key", key, ("grid", *RULE_KEYS)))
        entry(keys, "grid")
    return dated({key: value for key, value in keys.items() if key in ("grid", *RULE_KEYS)})


def overridden(keys: Mapping[str, Any], overrides: Mapping[str, Any], options: tuple[str, ...] = ()) -> dict[str, Any]:
    """Merges `overrides` into `keys`, where None removes a key. `options` are further names that the caller takes."""
    for key in overrides:
        if key not in RULE_KEYS + options:
            raise BadValue(unknown("option", key, RULE_KEYS + options))
    # An order list of None is no absent key: it tells that the rules are those of 2019.
    return {key: value for key, value in {**keys, **overrides}.items() if value is not None or key == ORDER_LIST}


def build_start(grid: Grid, keys: Mapping[str, Any]) -> OvercookedState:
    """Returns the first state of a game, with NumPy leaves."""
    terrain, height = grid.terrain.ravel(), grid.terrain.shape[1]
    supplied = supplied_recipes(ONION_DISPENSER in terrain, TOMATO_DISPENSER in terrain)
    menu = parse_menu(keys, supplied, keys.get("start_state"))
    old_dynamics = as_flag("old_dynamics", keys.get("old_dynamics", False))
    if old_dynamics and np.any(menu.orders & (np.sum(RECIPES, 1) < 3)):
        raise BadValue(
            "Under old_dynamics a pot starts only when it is full, so every order needs three ingredients. "
            "List such orders in start_all_orders; an empty list stands for all nine recipes. "
            "Or set old_dynamics to False, which the keys of 2019 otherwise turn on."
        )
    if keys.get("max_num_ingredients", 3) != 3:
        raise BadValue(f"A pot takes three ingredients, but max_num_ingredients is {keys['max_num_ingredients']}.")
    kitchen = Kitchen(
        terrain=terrain,
        start_cells=np.array([x * height + y for x, y in grid.starts], np.int32),
        counter_goals=_parse_counter_goals(keys.get("counter_goals", ()), grid.terrain).ravel(),
        distances=distance_table(terrain == FLOOR, height),
        menu=menu,
        shaping=_parse_shaping(keys.get("rew_shaping_params", SHAPING)),
        old_dynamics=np.bool_(old_dynamics),
        shape=(len(grid.terrain), height),
        cookable=bool(np.any(menu.orders & supplied)),
    )
    if "start_state" not in keys:
        return OvercookedState.standard(kitchen)
    with located("start_state"):
        return state_from_dict(keys["start_state"], kitchen)


def _parse_counter_goals(goals: Any, terrain: np.ndarray) -> np.ndarray:
    if isinstance(goals, str) and goals == "all":
        return np.ones(terrain.shape, bool)
    flags = np.zeros(terrain.shape, bool)
    for goal in as_list("counter_goals, unless it is 'all',", goals):
        position = parse_position(goal, terrain.shape)
        if terrain[position] != COUNTER:
            raise BadValue(f"counter_goals lists {position}, which is not a counter. Positions are (x, y), from 0.")
        flags[position] = True
    return flags


def _parse_shaping(given: Any) -> np.ndarray:
    if isinstance(given, Mapping):
        given = {str(key).upper(): value for key, value in given.items()}
    with located("rew_shaping_params"):
        return np.array([as_number(key, entry(given, key), -1e30, 1e30) for key in SHAPING], np.float32)
