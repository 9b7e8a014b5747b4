"""Scripted players for seat 0, whose returns frame those of a learner."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxeval import Agent, Decision, Pool, TimeStep
from jaxeval._errors import BadType
from jaxeval._pools import Members, kinds_of
from jaxeval.envs.po_overcooked import grid
from jaxeval.envs.po_overcooked.items import ANY_BASE, ANY_TOPPING, has_any, is_dish
from jaxeval.envs.po_overcooked.partners import Partner, kitchen_of


class Still(Agent):
    def act(self, key: jax.Array, memory: Any, timestep: TimeStep) -> tuple[Decision, Any]:
        return Decision(grid.STAY), memory


class Cook(Agent):
    """Sees the whole kitchen, and chops and plates the base and then the topping of a dish. Make one with `cook`.

    Attributes:
        dish: the set of the two foods, as in `Partner`. Any other value makes the episode invalid.
    """

    dish: Any

    sees_state = True

    def act(self, key: jax.Array, memory: Any, timestep: TimeStep) -> tuple[Decision, Any]:
        state = kitchen_of(self, timestep, seat=0)
        chef, missing = state.chefs[0], self.dish & ~state.on_plate
        food = missing & jnp.where(has_any(missing, ANY_BASE), ANY_BASE, ANY_TOPPING)
        destination = jnp.where(has_any(food, state.chopped), state.plate_cell, grid.BOARD)
        goal = jnp.where(chef.held == 0, state.cell_of(food), destination)
        action = jnp.where(missing == 0, grid.STAY, grid.approach(chef.cell, chef.facing, goal, horizontal_first=True))
        return Decision(jnp.where(is_dish(self.dish), action, -1)), memory


def still() -> Agent:
    """Returns the chef that never moves."""
    return Still()


def cook(opponents: Partner | Members) -> Cook | Pool:
    """Returns the `Cook` that knows the dish of a partner; for a pool of partners, a pool with one for each."""
    kinds = kinds_of(opponents, "opponents")
    if len(kinds) != 1 or not isinstance(kinds[0], Partner):
        raise BadType(f"cook takes a po_overcooked.Partner or a pool of them alone, got {opponents!r}.")
    return Cook(kinds[0].dish) if isinstance(opponents, Partner) else Pool.stacked(Cook(kinds[0].dish))
