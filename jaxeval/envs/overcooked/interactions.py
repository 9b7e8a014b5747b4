"""What an interact does, and which events it fires, as tables that are worked out once on the host.

One lookup replaces dozens of comparisons, which the compiler would otherwise repeat for each of their many uses.
"""

import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxeval._devices import cpu_barrier
from jaxeval.envs.overcooked.codes import (
    COUNTER,
    DISH,
    DISH_DISPENSER,
    FULL_SOUP,
    HATCH,
    IDLE,
    INGREDIENTS,
    ITEM_NAMES,
    NOTHING,
    ONION,
    ONION_DISPENSER,
    POT,
    SOUP,
    TERRAIN,
    TOMATO,
    look_up,
)

NO_DEED, DROPS, TAKES, DISPENSES, FILLS, STARTS, PLATES, SERVES = _DEEDS = range(8)
_STARTS_BY_HAND, _STARTS_ITSELF, _STARTS_ITSELF_UNMIXED, _COOKING, _READY = _PHASES = range(5)
_ITEMS = range(len(INGREDIENTS))


def _effect(terrain: int, held: int, item: int, phase: int) -> tuple[int, int, int]:
    """Returns the deed, and the items that are then in the hand and on the cell in front."""
    if terrain == COUNTER and (held == NOTHING) != (item == NOTHING):
        return DROPS if held else TAKES, item, held
    if ONION_DISPENSER <= terrain <= DISH_DISPENSER and held == NOTHING:
        return DISPENSES, terrain - ONION_DISPENSER + ONION, item
    if terrain == HATCH and held >= SOUP:
        return SERVES, NOTHING, item
    if terrain == POT and held in (ONION, TOMATO) and item < FULL_SOUP and phase < _COOKING:
        if phase == _STARTS_ITSELF_UNMIXED and item >= SOUP and ITEM_NAMES[held] not in INGREDIENTS[item]:
            return NO_DEED, held, item
        return FILLS, NOTHING, INGREDIENTS.index((*INGREDIENTS[item], ITEM_NAMES[held]))
    if terrain == POT and held == NOTHING and item != NOTHING and phase == _STARTS_BY_HAND:
        return STARTS, held, item
    if terrain == POT and held == DISH and phase == _READY:
        return PLATES, item, NOTHING
    return NO_DEED, held, item


_CASES = itertools.product(range(len(TERRAIN)), _ITEMS, _ITEMS, _PHASES)
_EFFECTS = np.array(
    [deed << 16 | held << 8 | item for deed, held, item in itertools.starmap(_effect, _CASES)], np.int32
)


def interact(
    terrain: Any, held: Any, item: Any, time_left: Any, old_dynamics: Any, unmixed: Any
) -> tuple[jax.Array, ...]:
    """Returns the deed, and the items that are then in the hand and on the cell in front."""
    idle_phase = jnp.where(unmixed, _STARTS_ITSELF_UNMIXED, jnp.int32(old_dynamics))
    phase = jnp.where(time_left == IDLE, idle_phase, _COOKING + jnp.int32(time_left == 0))
    effect = look_up(_EFFECTS, ((terrain * len(_ITEMS) + held) * len(_ITEMS) + item) * len(_PHASES) + phase)
    return effect >> 16, effect >> 8 & 255, effect & 255


class Circumstances(NamedTuple):
    """The flags by which a deed is judged. The last three say what a pot can pay, before and after it is filled."""

    dish_needed: Any
    dish_spare: Any
    ingredient_needed: Any
    ingredient_spare: Any
    pays_before: Any
    pays_after: Any
    pays_the_same: Any


def _events(deed: np.ndarray, kind: np.ndarray, given: Circumstances) -> dict[str, np.ndarray]:
    """Returns the flag of each event, for a deed that moves an item of some kind."""
    picks_up = np.isin(deed, (TAKES, DISPENSES, PLATES))
    picks_up &= (kind != TOMATO) | (deed != DISPENSES)  # Overcooked-AI logs nothing at the tomato dispenser.
    events = {"soup_delivery": deed == SERVES}
    for item, name in list(enumerate(ITEM_NAMES))[ONION:]:
        pickup, drop, potting = (flag & (kind == item) for flag in (picks_up, deed == DROPS, deed == FILLS))
        events |= {f"{name}_pickup": pickup, f"{name}_drop": drop}
        if item == DISH:
            events |= {"useful_dish_pickup": pickup & given.dish_needed, "useful_dish_drop": drop & given.dish_spare}
        elif item != SOUP:
            events |= {
                f"useful_{name}_pickup": pickup & given.ingredient_needed,
                f"useful_{name}_drop": drop & given.ingredient_spare,
                f"potting_{name}": potting,
                f"optimal_{name}_potting": potting & given.pays_the_same,
                f"viable_{name}_potting": potting & given.pays_after,
                f"catastrophic_{name}_potting": potting & given.pays_before & ~given.pays_after,
                f"useless_{name}_potting": potting & ~given.pays_before,
            }
    return events


def _event_table() -> tuple[tuple[str, ...], np.ndarray]:
    deed, kind, *flags = np.indices((len(_DEEDS), len(ITEM_NAMES), *[2] * len(Circumstances._fields)))
    events = _events(deed, kind, Circumstances(*np.array(flags, bool)))
    return tuple(events), np.sum([flag << bit for bit, flag in enumerate(events.values())], 0, np.int32).ravel()


_EVENT_NAMES, _EVENT_BITS = _event_table()


def events(deed: jax.Array, moved: jax.Array, given: Circumstances) -> dict[str, jax.Array]:
    """Returns the flags of the 25 events by name, for a deed and the item that it `moved` into or out of the hand."""
    index = deed * len(ITEM_NAMES) + jnp.minimum(moved, SOUP)
    for flag in given:
        index = 2 * index + jnp.int32(flag)
    bits = look_up(_EVENT_BITS, cpu_barrier(index))
    return {
        name: jax.lax.ne(jax.lax.bitwise_and(bits, np.int32(1 << bit)), np.int32(0))
        for bit, name in enumerate(_EVENT_NAMES)
    }
