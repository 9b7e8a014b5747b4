"""What each soup pays and how long it cooks."""

from typing import Any, Self

import numpy as np
from flax import struct

from jaxeval.envs.overcooked.codes import NUM_ONIONS, NUM_TOMATOES, RECIPES, SOUP, library_of

_ONIONS, _TOMATOES = np.array(RECIPES, np.int32).T
# [item, recipe]
_IS = (NUM_ONIONS[:, None] == _ONIONS) & (NUM_TOMATOES[:, None] == _TOMATOES)
_CAN_BECOME = (NUM_ONIONS[:, None] <= _ONIONS) & (NUM_TOMATOES[:, None] <= _TOMATOES)
_RECIPE_OF = _IS.argmax(1).astype(np.int32)
_IS_SOUP = np.arange(len(_IS)) >= SOUP


class Menu(struct.PyTreeNode):
    """The orders of a kitchen, with tables by item that follow from them. `NOTHING` stands for an empty pot.

    Attributes:
        orders: `[recipe]` whether it pays.
        bonus_orders: `[recipe]` whether its pay is multiplied by `order_bonus`.
        values: `[recipe]` its pay before any bonus.
        times: `[recipe]` the steps for which it cooks.
        pay: `[item]` the reward for serving it.
        cook_time: `[item]` the steps for which it cooks.
        best_pay: `[item]` the most that any soup made from it pays.
        missing: `[2, item]` the onions and the tomatoes that it lacks for the best order that the dispensers allow.
        unmixed: whether a pot refuses an ingredient other than the one it holds, as in 2019.
    """

    orders: Any
    bonus_orders: Any
    order_bonus: Any
    values: Any
    times: Any
    pay: Any
    cook_time: Any
    best_pay: Any
    missing: Any
    unmixed: Any

    @classmethod
    def build(
        cls, orders: Any, bonus_orders: Any, order_bonus: Any, values: Any, times: Any, supplied: Any, unmixed: Any
    ) -> Self:
        """Works in the library of `orders`, NumPy or JAX. `supplied` flags the recipes that the dispensers allow."""
        xp = library_of(orders)
        values, times = xp.asarray(values, np.float32), xp.asarray(times, np.int32)
        order_bonus = xp.asarray(order_bonus, np.float32)
        pay = xp.where(orders, values * xp.where(bonus_orders & (values != 0), order_bonus, 1), 0).astype(np.float32)
        prospects = xp.where(_CAN_BECOME & (supplied[None] | _IS), pay, 0)
        aim = prospects.argmax(1)
        missing = xp.stack([xp.asarray(_ONIONS)[aim] - NUM_ONIONS, xp.asarray(_TOMATOES)[aim] - NUM_TOMATOES])
        # A spoilt pot is filled up with anything that it takes, since that alone starts it under the old dynamics.
        room = 3 - NUM_ONIONS - NUM_TOMATOES
        takes_onions = supplied[0] & ~(unmixed & (NUM_ONIONS == 0) & (NUM_TOMATOES > 0))
        filler = xp.stack([xp.where(takes_onions, room, 0), xp.where(takes_onions, 0, room)])
        return cls(
            orders=orders,
            bonus_orders=bonus_orders,
            order_bonus=order_bonus,
            values=values,
            times=times,
            pay=xp.where(_IS_SOUP, pay[_RECIPE_OF], 0),
            cook_time=xp.where(_IS_SOUP, times[_RECIPE_OF], 0),
            best_pay=xp.where(_CAN_BECOME, pay, 0).max(1),
            missing=xp.where(prospects.max(1) > 0, missing, filler).astype(np.int32),
            unmixed=unmixed,
        )


def supplied_recipes(has_onions: bool, has_tomatoes: bool) -> np.ndarray:
    """Returns `[recipe]` flags of what can be cooked from the given dispensers."""
    return ((_ONIONS == 0) | has_onions) & ((_TOMATOES == 0) | has_tomatoes)
