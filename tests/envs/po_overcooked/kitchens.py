"""Kitchens made to order, and the compiled functions that the tests share."""

import jax
import numpy as np

from jaxeval.envs import po_overcooked as po
from jaxeval.envs.po_overcooked.state import Chef
from tests.support import KEY

ENV = po.POOvercooked()
STAY, LEFT, RIGHT, DOWN, UP, USE = range(6)
PLATE, LETTUCE, TOMATO, POTATO, BROCCOLI, BROCCOLI_2, ONION, ONION_2, CARROT, CARROT_2 = range(10)
PLACES = [(3, 4), (0, 1), (0, 2), (3, 1), (3, 2), (6, 9), (1, 0), (6, 10), (2, 0), (6, 11)]

step = jax.jit(lambda state, first, second: ENV.step(KEY, state, (first, second)))


def cells(xy):
    return np.asarray(xy, np.int32) @ np.int32([1, 8])


def xy(cell):
    return np.stack([np.asarray(cell) % 8, np.asarray(cell) // 8], -1)


def bits(*slots):
    return np.int32(sum(1 << slot for slot in set(slots)))


def kitchen(ego=(1, 5, LEFT), partner=(5, 5, LEFT), held=(None, None), at=None, chopped=(), on_plate=()):
    """Takes each chef as `(x, y, facing)`, and in `at` the items that are not in their usual `PLACES`."""
    places = dict(enumerate(PLACES)) | (at or {})
    places |= {slot: chef[:2] for slot, chef in zip(held, (ego, partner), strict=True) if slot is not None}
    places |= dict.fromkeys(on_plate, places[PLATE])
    chefs = tuple(
        Chef(cells(chef[:2]), np.int32(chef[2]), bits() if slot is None else bits(slot), bits())
        for chef, slot in zip((ego, partner), held, strict=True)
    )
    return po.POOvercookedState(chefs, cells([*places.values()]), bits(*chopped, *on_plate), bits(*on_plate), np.False_)


def layout(state):
    """Returns what `kitchen` sets, as values that compare."""
    chefs = [(xy(chef.cell).tolist(), int(chef.facing), int(chef.held)) for chef in state.chefs]
    return chefs, xy(state.item_cells).tolist(), int(state.chopped), int(state.on_plate)
