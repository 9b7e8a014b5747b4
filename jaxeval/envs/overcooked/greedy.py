"""Overcooked-AI's greedy model of a human."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxeval import Agent, Decision, TimeStep
from jaxeval.envs.overcooked.codes import (
    COUNTER,
    DISH,
    DISH_DISPENSER,
    EAST,
    FLOOR,
    FULL_SOUP,
    HATCH,
    IDLE,
    INTERACT,
    NORTH,
    NOTHING,
    ONION,
    ONION_DISPENSER,
    POT,
    RECIPES,
    SOUP,
    SOUTH,
    STAY,
    THREE_ONIONS,
    TOMATO,
    WEST,
    look_up,
)
from jaxeval.envs.overcooked.kitchen import FAR, Kitchen, goal_costs, nearest
from jaxeval.envs.overcooked.players import cookable_state, draw
from jaxeval.envs.overcooked.state import OvercookedState

# Ties go to the first: of the ways to face a cell, and of the moves towards it.
_APPROACHES = np.array([SOUTH, NORTH, WEST, EAST], np.int32)
_MOVES = (NORTH, WEST, EAST, SOUTH)


class GreedyHuman(Agent):
    """Walks to whatever is most pressing, as if it were alone, and puts nothing down. For two players.

    With the one order of three onions it is Overcooked-AI's `GreedyHumanModel`. With other orders, which that model
    refuses, it cooks the one that pays best. It fetches from the counters in the kitchen's `counter_goals`.

    Attributes:
        goal_beta: if given, it draws its goal with a chance proportional to `exp(-goal_beta * cost)`.
        move_beta: if given, it draws its action likewise, by the cost afterwards, once it stands on the goal's cell.
        auto_unstuck: whether it steps aside at random when neither player has moved or turned.
    """

    goal_beta: Any = None
    move_beta: Any = None
    auto_unstuck: Any = True
    sees_state = True

    def init(self, key: jax.Array) -> jax.Array:
        return jnp.full(2, -1, jnp.int32)

    def act(self, key: jax.Array, memory: jax.Array, timestep: TimeStep) -> tuple[Decision, jax.Array]:
        state, seat = cookable_state(self, timestep), timestep.seat
        if state.num_players != 2:
            raise ValueError(f"GreedyHuman is for two players, but this kitchen has {state.num_players}. Use Cook.")
        kitchen, cell, facing = state.kitchen, state.cells[seat], state.facing[seat]
        goal_key, move_key = jax.random.split(key)
        target, approach, found = self._goal(goal_key, state, seat)
        action = jnp.where(found, self._towards(move_key, kitchen, cell, facing, target, approach), STAY)

        poses = 4 * state.cells + state.facing
        stuck = jnp.logical_and(self.auto_unstuck, (poses[0] == memory[0]) & (poses[1] == memory[1]))
        beside = [cell + offset for offset in kitchen.offsets]
        free = [(look_up(kitchen.terrain, other) == FLOOR) & (other != state.cells[1 - seat]) for other in beside]
        return Decision(jnp.where(stuck, draw(key, free), action)), poses

    def _goal(self, key: jax.Array, state: OvercookedState, seat: int) -> tuple[jax.Array, jax.Array, jax.Array]:
        """Returns the cell to use, the direction in which to face it, and whether there is any."""
        kitchen, cell, facing = state.kitchen, state.cells[seat], state.facing[seat]
        terrain, costs = kitchen.terrain, kitchen.costs(cell, facing)
        wanted, rank, may_fill = _targets(state, seat)
        # With nothing to do it goes to the nearest fixture: onions, then tomatoes, pots and dishes in a tie.
        spare = ((terrain >= ONION_DISPENSER) & (terrain <= DISH_DISPENSER)) | ((terrain == POT) & may_fill)
        group = jnp.where(terrain == POT, 2 * DISH_DISPENSER - 1, 2 * terrain)
        rank = jnp.where(wanted, rank, group * len(terrain) + kitchen.reading_order)
        demoted = jnp.where(wanted, costs, costs + FAR // 2)
        target, found = nearest(demoted, wanted | spare, rank)
        if self.goal_beta is None:
            sides = [_cost(kitchen, cell, facing, target, approach) for approach in _APPROACHES]
            return target, _first_least(sides, _APPROACHES), found
        sides = _cost(kitchen, cell, facing, kitchen.cells[:, None], _APPROACHES)
        candidates = (wanted | (kitchen.cells == target))[:, None] & (sides < FAR)
        goal = jax.random.categorical(key, jnp.where(candidates, -self.goal_beta * sides, -jnp.inf).ravel())
        return (goal // 4).astype(jnp.int32), look_up(_APPROACHES, goal % 4), found

    def _towards(
        self, key: jax.Array, kitchen: Kitchen, cell: Any, facing: Any, target: jax.Array, approach: jax.Array
    ) -> jax.Array:
        on_spot = kitchen.neighbour(cell, approach) == target
        after_move = [_cost(kitchen, cell + kitchen.offsets[move], move, target, approach) for move in _MOVES]
        action = jnp.where(on_spot, jnp.where(facing == approach, INTERACT, approach), _first_least(after_move, _MOVES))
        if self.move_beta is None:
            return action
        actions = np.arange(6, dtype=np.int32)
        ahead = kitchen.neighbour(cell, actions)
        cells = jnp.where(look_up(kitchen.terrain, ahead) == FLOOR, ahead, cell)
        costs = _cost(kitchen, cells, jnp.where(actions < STAY, actions, facing), target, approach)
        return jnp.where(on_spot, jax.random.categorical(key, -1.0 * self.move_beta * costs), action)


def _targets(state: OvercookedState, seat: int) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Returns `[cell]` flags of what the player would use and ranks for ties, and whether any pot may get its item."""
    kitchen, items, held, partner_holds = state.kitchen, state.items, state.held[seat], state.held[1 - seat]
    terrain, menu, is_open, started = kitchen.terrain, kitchen.menu, state.open_pots, state.time_left != IDLE
    classic = jnp.all(menu.orders == (np.arange(len(RECIPES)) == THREE_ONIONS))
    lacks_onion, lacks_tomato = (is_open & (look_up(missing, items) > 0) for missing in menu.missing)
    partial = is_open & (items != NOTHING)
    to_start = ((terrain == POT) & (items >= FULL_SOUP) & ~started) | (
        partial & ~lacks_onion & ~lacks_tomato & ~classic
    )

    # Pots that are begun come first, and a partner who carries an onion leaves the tomato to this player.
    urgency = jnp.where(partial, 2, 1)
    for_onion, for_tomato = (jnp.max(jnp.where(lacks, urgency, 0)) for lacks in (lacks_onion, lacks_tomato))
    prefers_tomato = 2 * for_tomato + (partner_holds == ONION) > 2 * for_onion
    needs_tomato = (
        ~classic & (menu.missing[1, NOTHING] + for_tomato > 0) & (prefers_tomato | (menu.missing[0, NOTHING] == 0))
    )
    needs_dish = jnp.any(started) & (partner_holds != DISH)
    fetches = jnp.where(needs_dish, DISH, jnp.where(needs_tomato, TOMATO, ONION))
    sources = (terrain == fetches - ONION + ONION_DISPENSER) | ((terrain == COUNTER) & (items == fetches))

    def has_use(item: jax.Array) -> jax.Array:
        return jnp.where(item == ONION, for_onion, for_tomato) > 0

    # Since it puts nothing down, only spoiling a soup frees a pair whose ingredients both fit nowhere.
    jammed = ((partner_holds == ONION) | (partner_holds == TOMATO)) & ~has_use(partner_holds) & ~has_use(held)
    may_fill = classic | jammed
    to_fill = is_open & (may_fill | jnp.where(held == ONION, lacks_onion, lacks_tomato))
    empty_handed = jnp.where(~needs_dish & jnp.any(to_start), to_start, sources & kitchen.noticed)
    wanted = jnp.where(
        held == NOTHING,
        empty_handed,
        jnp.where(held == DISH, started, jnp.where(held >= SOUP, terrain == HATCH, to_fill)),
    )
    # The original meets begun pots in the order of a Python set. East before west gives that in the classic kitchens.
    x, y = kitchen.coordinates(kitchen.cells)
    east_first = (kitchen.shape[0] - 1 - x) * kitchen.shape[1] + y
    second_choice = (terrain == POT) & ((items == NOTHING) | (state.time_left > 0))
    return wanted, jnp.where(partial, east_first, state.listing_order + second_choice * len(terrain)), may_fill


def _cost(kitchen: Kitchen, cell: Any, facing: Any, target: Any, approach: Any) -> jax.Array:
    """Returns the steps from a pose until `target` is used by a player who faces it in the direction `approach`."""
    offset, last = kitchen.neighbour(0, approach), len(kitchen.cells) - 1

    def moves_to(end: jax.Array) -> jax.Array:
        end = jnp.clip(end, 0, last)
        return jnp.where(look_up(kitchen.terrain, end) == FLOOR, kitchen.distance(cell, end), FAR)

    there = (cell == target - offset) & (facing == approach)
    return jnp.where(there, 1, goal_costs(moves_to(target - offset), moves_to(target - 2 * offset)))


def _first_least(costs: list[jax.Array], options: Any) -> jax.Array:
    least, chosen = costs[0], jnp.int32(options[0])
    for cost, option in zip(costs[1:], options[1:], strict=True):
        least, chosen = jnp.minimum(least, cost), jnp.where(cost < least, option, chosen)
    return chosen
