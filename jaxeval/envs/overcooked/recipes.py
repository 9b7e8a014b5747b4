"""Translates between a menu and the keys of a layout that describe it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxeval._errors import BadValue
from jaxeval._io.inputs import as_list, as_number, as_whole, brief, entry, unknown
from jaxeval.envs.overcooked.codes import RECIPES
from jaxeval.envs.overcooked.menu import Menu

MAX_COOK_TIME = 10_000
_MAX_VALUE = 1e30
_DEFAULT = 20
# One number for all recipes, a list with one for each order, and one for each ingredient.
VALUE_KEYS = ("delivery_reward", "recipe_values", "onion_value", "tomato_value")
TIME_KEYS = ("cook_time", "recipe_times", "onion_time", "tomato_time")


def parse_ingredients(names: Any) -> tuple[str, ...]:
    ingredients = tuple(str(name).strip().lower() for name in as_list("The ingredients", names))
    for name in ingredients:
        if name not in ("onion", "tomato"):
            raise BadValue(unknown("ingredient", name, ("onion", "tomato")))
    if not 1 <= len(ingredients) <= 3:
        raise BadValue(f"A soup has one to three ingredients, got {brief(names)}.")
    return ingredients


def parse_orders(key: str, orders: Any) -> list[int]:
    """Returns the indices of recipes, each written as `{"ingredients": names}` or as the names alone."""
    indices: list[int] = []
    for order in as_list(key, () if orders is None else orders):
        ingredients = parse_ingredients(entry(order, "ingredients") if isinstance(order, Mapping) else order)
        if (index := RECIPES.index((ingredients.count("onion"), ingredients.count("tomato")))) in indices:
            raise BadValue(f"{key} lists the recipe {list(ingredients)} twice. Keep one.")
        indices.append(index)
    return indices


def order_flags(key: str, orders: Any, *, empty_means_all: bool = False) -> np.ndarray:
    """Returns `[recipe]` flags of a list of orders."""
    flags = np.zeros(len(RECIPES), bool)
    flags[parse_orders(key, orders)] = True
    return ~flags if empty_means_all and not flags.any() else flags


def order_dicts(flags: Any) -> list[dict[str, list[str]]]:
    recipes = (RECIPES[index] for index in np.flatnonzero(flags))
    return [{"ingredients": ["onion"] * onions + ["tomato"] * tomatoes} for onions, tomatoes in recipes]


def parse_menu(keys: Mapping[str, Any], supplied: np.ndarray, state: Any = None) -> Menu:
    """Builds the menu of a layout. The orders of a `state` dict, if given, replace the layout's."""
    orders = order_flags("start_all_orders", keys.get("start_all_orders"), empty_means_all=True)
    bonus_orders = order_flags("start_bonus_orders", keys.get("start_bonus_orders"))
    if state is not None:
        orders, bonus_orders = state_orders(state)
    stray = bonus_orders & ~orders
    if stray.any():
        raise BadValue(f"The bonus orders {order_dicts(stray)} are not among all orders. Add them there.")
    values = _per_recipe(keys, VALUE_KEYS, lambda key, value: as_number(key, value, -_MAX_VALUE, _MAX_VALUE))
    times = _per_recipe(keys, TIME_KEYS, lambda key, value: as_whole(key, value, 0, MAX_COOK_TIME))
    order_bonus = as_number("order_bonus", keys.get("order_bonus", 2), 0)
    # The rule is moot with one ingredient, and yields to an order that needs both.
    unmixed = "unmixed" in keys and supplied.all() and not np.any(orders & np.all(RECIPES, 1))
    return Menu.build(orders, bonus_orders, order_bonus, values, times, supplied, np.bool_(unmixed))


def state_orders(state: Any) -> tuple[np.ndarray, np.ndarray]:
    """Returns `[recipe]` flags of all orders and of the bonus orders in a state dict."""
    entry(state, "players")
    orders = order_flags("all_orders", state.get("all_orders"), empty_means_all=True)
    return orders, order_flags("bonus_orders", state.get("bonus_orders"))


def menu_keys(menu: Menu) -> dict[str, Any]:
    """Returns the keys of a layout from which `parse_menu` builds `menu`."""
    keys: dict[str, Any] = {"start_bonus_orders": order_dicts(menu.bonus_orders)}
    listed, lists = np.array(menu.orders), {}
    for (for_all, for_each, onion, tomato), table in ((VALUE_KEYS, menu.values), (TIME_KEYS, menu.times)):
        per_ingredient = table[[RECIPES.index((1, 0)), RECIPES.index((0, 1))]]
        if np.all(table == _DEFAULT):
            continue
        if table.all() and np.all(table == table[0]):
            keys[for_all] = plain(table[0])
        elif table.all() and np.allclose(np.array(RECIPES) @ per_ingredient, table, 1e-6, 0):
            keys[onion], keys[tomato] = map(plain, per_ingredient)
        else:
            listed, lists[for_each] = listed | (table != _DEFAULT), table
    keys |= {key: [plain(value) for value in table[listed]] for key, table in lists.items()}
    return keys | {"start_all_orders": order_dicts(listed), "order_bonus": plain(menu.order_bonus)}


def plain(number: Any) -> float:
    """Returns a float32 as the shortest Python number that stands for it."""
    value = float(str(np.float32(number)))
    return int(value) if value.is_integer() else value


def _per_recipe(keys: Mapping[str, Any], names: tuple[str, ...], parse: Any) -> np.ndarray:
    for_all, for_each, onion, tomato = names
    given = [name for name in names if name in keys]
    if (onion in given) != (tomato in given):
        raise BadValue(f"{onion} and {tomato} go together. Give both or neither.")
    if len(set(given) - {tomato}) > 1:
        raise BadValue(f"{' and '.join(given)} contradict each other. Keep one rule, and set the others to None.")
    table = np.full(len(RECIPES), _DEFAULT, float)
    if for_each in given:
        orders = parse_orders("start_all_orders", keys.get("start_all_orders"))
        numbers = as_list(for_each, keys[for_each])
        if len(numbers) != len(orders) or not orders:
            raise BadValue(f"{for_each} has {len(numbers)} entries, but start_all_orders lists {len(orders)} orders.")
        table[orders] = [parse(for_each, number) for number in numbers]
    # Overcooked-AI reads a zero in the other two rules as no rule.
    elif given and all(numbers := [parse(name, keys[name]) for name in given]):
        table[:] = numbers[0] if for_all in given else np.array(RECIPES) @ numbers
    return table
