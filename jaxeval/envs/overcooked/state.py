"""The state of a game, and the ways in which one starts."""

from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from jaxeval.envs.overcooked.codes import (
    COUNTER,
    DISH,
    FLOOR,
    FULL_SOUP,
    IDLE,
    INGREDIENTS,
    NOTHING,
    ONION,
    POT,
)
from jaxeval.envs.overcooked.kitchen import Kitchen

_OLDEST = 1 << 20  # Older items tie, so that a rank times the number of cells fits in 32 bits.

# A random soup has one to three onions, each as likely, then any number of tomatoes that fits. Repeats set the odds.
_FILLINGS = np.array(
    [
        INGREDIENTS.index(("onion",) * onions + ("tomato",) * tomatoes)
        for onions in (1, 2, 3)
        for tomatoes in range(4 - onions)
        for _ in range(6 // (4 - onions))
    ],
    np.int32,
)


class OvercookedState(struct.PyTreeNode):
    """One moment of a game. An item is 0 for nothing, 1 an onion, 2 a tomato, 3 a dish, and from 4 on a soup.

    Attributes:
        kitchen: all that is fixed. Steps hand it on untouched, so games in one kitchen share one copy.
        cells: `[player]` where each stands, as `x * height + y`.
        facing: `[player]` north, south, east or west, from 0 to 3.
        held: `[player]` the item in hand.
        items: `[cell]` the item on each counter and in each pot.
        time_left: `[cell]` the steps until the soup in a pot is ready; -1 where none has been started.
        ages: `[cell]` how many items have been set down or begun since the one on each cell was.
        timestep: the steps so far.
    """

    kitchen: Kitchen
    cells: Any
    facing: Any
    held: Any
    items: Any
    time_left: Any
    ages: Any
    timestep: Any

    @classmethod
    def standard(cls, kitchen: Kitchen) -> Self:
        """Returns the start with everyone on their digit, facing north, and nothing lying about."""
        players, cells = np.zeros(len(kitchen.start_cells), np.int32), np.zeros(len(kitchen.cells), np.int32)
        return cls(kitchen, kitchen.start_cells, players, players, cells, cells + IDLE, cells, np.int32(0))

    @property
    def num_players(self) -> int:
        return self.cells.shape[-1]

    @property
    def open_pots(self) -> jax.Array:
        """`[cell]` flags of the pots that take another ingredient."""
        return (self.kitchen.terrain == POT) & (self.items < FULL_SOUP) & (self.time_left == IDLE)

    @property
    def listing_order(self) -> jax.Array:
        """`[cell]` ranks that break ties: fixtures row by row, then counters in the order in which they were used."""
        used = (self.kitchen.terrain == COUNTER) & (self.items != NOTHING)
        return jnp.where(
            used, len(self.kitchen.cells) + jnp.maximum(_OLDEST - self.ages, 0), self.kitchen.reading_order
        )


class RandomStart(struct.PyTreeNode):
    """Overcooked-AI's random start: whether to draw the cells, and the chance that a pot or a hand holds something."""

    draws_cells: Any
    item_chance: Any

    def apply(self, key: jax.Array, state: OvercookedState) -> OvercookedState:
        """Varies a standard start."""
        kitchen, chance, players = state.kitchen, self.item_chance, (state.num_players,)
        cell_key, pot_key, soup_key, hand_key, held_soup_key = jax.random.split(key, 5)
        fills, cooks = jax.random.uniform(pot_key, (2, len(kitchen.cells))) < chance
        fills &= kitchen.terrain == POT
        items = jnp.where(fills, jax.random.choice(soup_key, _FILLINGS, fills.shape), NOTHING)
        holds, kind = jax.random.uniform(hand_key, (2, *players))
        soups = jax.random.choice(held_soup_key, _FILLINGS, players)
        held = jnp.where(kind < 0.2, DISH, jnp.where(kind < 0.8, ONION, soups))
        later = jnp.sum(fills[None] & (kitchen.reading_order > kitchen.reading_order[:, None]), 1, jnp.int32)
        cells = draw_cells(cell_key, kitchen.terrain == FLOOR, state.num_players)
        return state.replace(
            cells=jnp.where(self.draws_cells, cells, state.cells),
            held=jnp.where(holds < chance, held, NOTHING),
            items=items,
            time_left=jnp.where(fills & cooks, jnp.asarray(kitchen.menu.cook_time)[items], IDLE),
            ages=later,
        )


def draw_cells(key: jax.Array, among: Any, count: int) -> jax.Array:
    """Returns `[count]` distinct indices in a uniformly random order, those that are `among` the flagged first."""
    return jax.lax.top_k(jnp.where(among, jax.random.uniform(key, among.shape), -1), count)[1]
