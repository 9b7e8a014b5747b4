"""Recognises the keys that Overcooked-AI used in 2019, and translates them into today's.

A pot then took three of one ingredient and started by itself. Any soup paid, unless `start_order_list` named the soups
to be served in turn, after the last of which the game was over.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxeval._errors import BadValue
from jaxeval._io.inputs import as_flag, as_list, brief, unknown
from jaxeval.envs.overcooked.codes import ONION_DISPENSER, POT, RECIPES, TOMATO_DISPENSER
from jaxeval.envs.overcooked.grids import Grid
from jaxeval.envs.overcooked.menu import supplied_recipes
from jaxeval.envs.overcooked.recipes import TIME_KEYS, VALUE_KEYS, order_flags, parse_menu, parse_orders
from jaxeval.envs.overcooked.state_dicts import objects_of

ORDER_LIST = "start_order_list"
_DISPENSERS = {"onion": ONION_DISPENSER, "tomato": TOMATO_DISPENSER}
_LATER_KEYS = (
    *VALUE_KEYS[1:],
    *TIME_KEYS[1:],
    "start_all_orders",
    "start_bonus_orders",
    "order_bonus",
    "max_num_ingredients",
)


def is_from_2019(keys: Mapping[str, Any]) -> bool:
    """Says whether keys are in the format of 2019. `num_items_for_soup` lives on, so later keys overrule it."""
    state = keys.get("start_state")
    if ORDER_LIST in keys or (isinstance(state, Mapping) and "order_list" in state and "all_orders" not in state):
        return True
    return keys.get("num_items_for_soup") is not None and all(keys.get(key) is None for key in _LATER_KEYS)


def dated(keys: Mapping[str, Any]) -> dict[str, Any]:
    """Gives keys of 2019 their order list, by which they are still known once other keys are merged in."""
    if not is_from_2019(keys):
        return dict(keys)
    state = keys.get("start_state")
    return {ORDER_LIST: state.get("order_list") if isinstance(state, Mapping) else None, **keys}


def orders_small_soups(state: Any) -> bool:
    """Says whether a state dict lists an order of fewer than three ingredients, which no pot of 2019 could cook."""
    orders = state.get("all_orders") if isinstance(state, Mapping) else None
    return any(sum(RECIPES[index]) < 3 for index in parse_orders("all_orders", orders))


def translated(keys: Mapping[str, Any], grid: Grid, horizon: int, num_pots: int | None = None) -> dict[str, Any]:
    """Returns today's keys for the same game. `num_pots` is for a grid that only stands for others."""
    if ORDER_LIST not in (keys := dated(keys)):
        return keys
    order_list, capacity = keys.pop(ORDER_LIST), keys.pop("num_items_for_soup", 3)
    old_dynamics = as_flag("old_dynamics", keys.setdefault("old_dynamics", True))
    if old_dynamics and capacity != 3:
        raise BadValue(
            f"num_items_for_soup is {brief(capacity)}, but a pot takes three ingredients here. Set it to 3, or set "
            "old_dynamics to False for today's rules, under which a player starts a soup of one to three."
        )
    kinds = [kind for kind, dispenser in _DISPENSERS.items() if dispenser in grid.terrain]
    if order_list is not None:
        most = _most_soups(keys, grid, horizon, int(np.sum(grid.terrain == POT)) if num_pots is None else num_pots)
        kinds = _kinds_on_order(order_list, kinds, most)
    orders = [[kind] * 3 for kind in kinds]
    if order_list is not None:
        _require_agreement(keys.get("start_all_orders"), orders, grid)
    if old_dynamics or order_list is not None:
        if parse_orders("start_all_orders", keys.get("start_all_orders")):
            orders = keys["start_all_orders"]
        keys["start_all_orders"] = orders
    state = keys.get("start_state")
    if isinstance(state, Mapping):
        keys["start_state"] = state = {key: value for key, value in state.items() if key != "order_list"}
        if "start_all_orders" in keys and (not state.get("all_orders") or (old_dynamics and orders_small_soups(state))):
            state |= {"all_orders": orders, "bonus_orders": keys.get("start_bonus_orders")}
    if old_dynamics:
        keys["unmixed"] = True
        # A zero was a zero then. Today it stands for the default, except in a list.
        for for_all, for_each, *_ in (VALUE_KEYS, TIME_KEYS):
            if keys.get(for_all) == 0 and for_each not in keys:
                keys[for_each] = [keys.pop(for_all)] * len(orders)
    return keys


def _most_soups(keys: Mapping[str, Any], grid: Grid, horizon: int, num_pots: int) -> int:
    """Returns a number of deliveries that no play can exceed."""
    timing = {key: keys[key] for key in (*TIME_KEYS, "start_all_orders") if key in keys}
    cook_time = 0 if keys.get("cook_time") == 0 else int(parse_menu(timing, supplied_recipes(True, True)).times.min())
    # Between two soups, a pot is emptied once and filled three times, by players who each interact once a step.
    period = max(cook_time + math.ceil(4 / len(grid.starts)) - 1, 1)
    at_start = num_pots + len(grid.starts) if "start_state" in keys or keys.get("rnd_obj_prob_thresh") else 0
    state = keys.get("start_state")
    if isinstance(state, Mapping):
        at_start += len(objects_of(state))
    return num_pots * (horizon // period) + at_start


def _kinds_on_order(order_list: Any, dispensed: list[str], most_soups: int) -> list[str]:
    """Returns the ingredients whose soups pay, for a list under which they are the same throughout the game."""
    names = [str(name).strip().lower() for name in as_list(f"{ORDER_LIST}, unless it is None,", order_list)]
    way_out = f"Set {ORDER_LIST} to None, in the file or as a keyword, for a game in which every soup pays."
    for name in names:
        if name not in (*_DISPENSERS, "any"):
            raise BadValue(f"{ORDER_LIST}: {unknown('order', name, (*_DISPENSERS, 'any'))} {way_out}")
    needed = max(most_soups, 1)
    wanted = {tuple(dispensed) if name == "any" else (name,) for name in names[:needed]}
    if len(wanted) > 1:
        raise BadValue(f"{ORDER_LIST} {brief(names)} asks for soups in turn, but orders never change here. {way_out}")
    if len(names) < needed:
        raise BadValue(
            f"{ORDER_LIST} {brief(names)} ends the game once it is served, but orders never run out here. {way_out} "
            f"Or list {needed} equal orders, which last until the horizon."
        )
    return list(wanted.pop())


def _require_agreement(all_orders: Any, listed: list[list[str]], grid: Grid) -> None:
    if not parse_orders("start_all_orders", all_orders):
        return
    supplied = supplied_recipes(*(dispenser in grid.terrain for dispenser in _DISPENSERS.values()))
    if np.any(supplied & (order_flags("start_all_orders", all_orders) != order_flags(ORDER_LIST, listed))):
        raise BadValue(f"{ORDER_LIST} and start_all_orders ask for different soups. Set one of them to None.")
