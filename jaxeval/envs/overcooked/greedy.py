"""Overcooked-AI's greedy model of a human."""

import enum
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxeval import Agent, Decision, TimeStep
from jaxeval._devices import cpu_barrier
from jaxeval._errors import BadValue
from jaxeval.envs.overcooked.codes import (
    DISH,
    DISH_DISPENSER,
    EAST,
    FLOOR,
    HATCH,
    IDLE,
    INGREDIENTS,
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
from jaxeval.envs.parameters import as_float

# Ties go to the first: of the ways to face a cell, and of the moves towards it.
_APPROACHES = np.array([SOUTH, NORTH, WEST, EAST], np.int32)
_MOVES = np.array([NORTH, WEST, EAST, SOUTH], np.int32)


class _Role(enum.IntFlag):
    """What a cell is good for. With these as bits of one word, a step passes over the grid only a few times."""

    ONIONS = enum.auto()
    TOMATOES = enum.auto()
    DISHES = enum.auto()
    HATCH = enum.auto()
    DISPENSER = enum.auto()
    POT = enum.auto()
    OPEN = enum.auto()
    TO_START = enum.auto()
    STARTED = enum.auto()
    TAKES_ONION = enum.auto()
    TAKES_TOMATO = enum.auto()
    AWAITS_ONION = enum.auto()
    AWAITS_TOMATO = enum.auto()


class GreedyHuman(Agent):
    """Walks to whatever is most pressing, as if it were alone, and puts nothing down. For two players.

    With the one order of three onions it is Overcooked-AI's `GreedyHumanModel`. With other orders, which that model
    refuses, it cooks the one that pays best. It fetches from the counters in the kitchen's `counter_goals`.

    Attributes:
        goal_beta: if given, it draws its goal with a chance proportional to `exp(-goal_beta * cost)`.
        move_beta: if given, the softmax by which it draws its action, once it stands on the goal's cell.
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
            raise BadValue(f"GreedyHuman is for two players, but this kitchen has {state.num_players}. Use Cook.")
        kitchen, cell, facing = state.kitchen, state.cells[seat], state.facing[seat]
        goal_key, move_key = jax.random.split(jax.random.clone(key))
        target, approach, found = self._goal(goal_key, state, seat)
        action = jnp.where(found, self._towards(move_key, kitchen, cell, facing, target, approach), STAY)

        poses = 4 * state.cells + state.facing
        stuck = jnp.logical_and(self.auto_unstuck, (poses[0] == memory[0]) & (poses[1] == memory[1]))
        beside = cell + kitchen.offsets
        free = list((look_up(kitchen.terrain, beside) == FLOOR) & (beside != state.cells[1 - seat]))
        return Decision(cpu_barrier(jnp.where(stuck, draw(key, free), action))), poses

    def _goal(self, key: jax.Array, state: OvercookedState, seat: int) -> tuple[jax.Array, jax.Array, jax.Array]:
        """Returns the cell to use, the direction in which to face it, and whether there is any."""
        kitchen, cell, facing = state.kitchen, state.cells[seat], state.facing[seat]
        roles = _roles(state)
        wanted, spare = (roles & role != 0 for role in _intent(state, seat, jax.lax.reduce_or(roles, (0,))))
        costs = kitchen.costs(cell, facing) + jnp.where(wanted, 0, FAR // 2)
        target, found = nearest(costs, wanted | spare, _ranks(state, wanted))
        if self.goal_beta is None:
            return target, _first_least(_cost(kitchen, cell, facing, target, _APPROACHES), _APPROACHES), found
        sides = _cost(kitchen, cell, facing, kitchen.cells[:, None], _APPROACHES[None])
        candidates = (wanted | (kitchen.cells == target))[:, None] & (sides < FAR)
        goal = jax.random.categorical(key, jnp.where(candidates, _logits(self.goal_beta, sides), -jnp.inf).ravel())
        return (goal // 4).astype(jnp.int32), look_up(_APPROACHES, goal % 4), found

    def _towards(
        self, key: jax.Array, kitchen: Kitchen, cell: Any, facing: Any, target: jax.Array, approach: jax.Array
    ) -> jax.Array:
        on_spot = kitchen.neighbour(cell, approach) == target
        move = _first_least(_cost(kitchen, cell + kitchen.offsets[_MOVES], _MOVES, target, approach), _MOVES)
        action = jnp.where(on_spot, jnp.where(facing == approach, INTERACT, approach), move)
        if self.move_beta is None:
            return action
        actions = np.arange(6, dtype=np.int32)
        ahead = kitchen.neighbour(cell, actions)
        cells = jnp.where(look_up(kitchen.terrain, ahead) == FLOOR, ahead, cell)
        costs = _cost(kitchen, cells, jnp.where(actions < STAY, actions, facing), target, approach)
        return jnp.where(on_spot, jax.random.categorical(key, _logits(self.move_beta, costs)), action)


def _logits(beta: Any, costs: jax.Array) -> jax.Array:
    weight = -1.0 * as_float(beta)
    return weight * costs.astype(jnp.result_type(weight))


def _is_classic(kitchen: Kitchen) -> jax.Array:
    return jnp.all(kitchen.menu.orders == (np.arange(len(RECIPES)) == THREE_ONIONS))


def _roles(state: OvercookedState) -> jax.Array:
    """Returns the `[cell]` roles."""
    kitchen, items, is_open, started = state.kitchen, state.items, state.open_pots, state.time_left != IDLE
    terrain, begun = kitchen.terrain, is_open & (items != NOTHING)
    lacking = jnp.sum(jnp.int32(kitchen.menu.missing > 0) << np.arange(len(INGREDIENTS))[None], 1, jnp.int32)
    takes_onion, takes_tomato = (is_open & (bits >> items & 1 == 1) for bits in lacking)
    dispenser = (terrain >= ONION_DISPENSER) & (terrain <= DISH_DISPENSER)
    offers = jnp.where(dispenser, terrain - ONION_DISPENSER + ONION, items * jnp.int32(kitchen.counter_goals))
    complete = begun & ~takes_onion & ~takes_tomato & ~_is_classic(kitchen)
    flags = {
        _Role.ONIONS: offers == ONION,
        _Role.TOMATOES: offers == TOMATO,
        _Role.DISHES: offers == DISH,
        _Role.HATCH: terrain == HATCH,
        _Role.DISPENSER: dispenser,
        _Role.POT: terrain == POT,
        _Role.OPEN: is_open,
        _Role.TO_START: complete | ((terrain == POT) & ~is_open & ~started),
        _Role.STARTED: started,
        _Role.TAKES_ONION: takes_onion,
        _Role.TAKES_TOMATO: takes_tomato,
        _Role.AWAITS_ONION: takes_onion & begun,
        _Role.AWAITS_TOMATO: takes_tomato & begun,
    }
    return cpu_barrier(sum((jnp.int32(flag) * int(role) for role, flag in flags.items()), jnp.int32(0)))


def _intent(state: OvercookedState, seat: int, present: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Returns the role that the player seeks, and those that it falls back on, given the roles `present` anywhere."""
    held, partner_holds, classic = state.held[seat], state.held[1 - seat], _is_classic(state.kitchen)

    def exists(role: _Role) -> jax.Array:
        return present & int(role) != 0

    def fits_nowhere(item: jax.Array) -> jax.Array:
        return ((item == ONION) & ~exists(_Role.TAKES_ONION)) | ((item == TOMATO) & ~exists(_Role.TAKES_TOMATO))

    # Pots that are begun come first, and a partner who carries an onion leaves the tomato to this player.
    for_onion, for_tomato = (state.kitchen.menu.missing[:, NOTHING] > 0).astype(jnp.int32)
    for_onion = for_onion + jnp.int32(exists(_Role.TAKES_ONION)) + jnp.int32(exists(_Role.AWAITS_ONION))
    for_tomato = for_tomato + jnp.int32(exists(_Role.TAKES_TOMATO)) + jnp.int32(exists(_Role.AWAITS_TOMATO))
    # Since it puts nothing down, only spoiling a soup frees a pair whose ingredients both fit nowhere.
    fills_any = classic | (fits_nowhere(held) & fits_nowhere(partner_holds))
    rules = [
        (held >= SOUP, _Role.HATCH),
        (held == DISH, _Role.STARTED),
        ((held != NOTHING) & fills_any, _Role.OPEN),
        (held == ONION, _Role.TAKES_ONION),
        (held == TOMATO, _Role.TAKES_TOMATO),
        (exists(_Role.STARTED) & (partner_holds != DISH), _Role.DISHES),
        (exists(_Role.TO_START), _Role.TO_START),
        (~classic & (for_tomato > 0) & (for_tomato + jnp.int32(partner_holds == ONION) > for_onion), _Role.TOMATOES),
    ]
    sought = jnp.int32(_Role.ONIONS)
    for applies, role in reversed(rules):
        sought = jnp.where(applies, int(role), sought)
    return cpu_barrier((sought, int(_Role.DISPENSER) + jnp.int32(fills_any) * int(_Role.POT)))


def _ranks(state: OvercookedState, wanted: jax.Array) -> jax.Array:
    """Returns `[cell]` ranks that break ties as the order of the original's lists does."""
    kitchen, terrain = state.kitchen, state.kitchen.terrain
    x, y = kitchen.coordinates(kitchen.cells)
    # It meets begun pots in the order of a Python set. East before west gives that in the classic kitchens.
    east_first = (kitchen.shape[0] - 1 - x) * kitchen.shape[1] + y
    second_choice = (terrain == POT) & ((state.items == NOTHING) | (state.time_left > 0))
    listed = state.listing_order + jnp.int32(second_choice) * len(terrain)
    ranks = jnp.where(state.open_pots & ~second_choice, east_first, listed)
    # What it falls back on is listed as onions, tomatoes, pots, dishes.
    group = jnp.where(terrain == POT, 2 * DISH_DISPENSER - 1, 2 * terrain)
    return jnp.where(wanted, ranks, group * len(terrain) + kitchen.reading_order)


def _cost(kitchen: Kitchen, cell: Any, facing: Any, target: Any, approach: Any) -> jax.Array:
    """Returns the steps from a pose until `target` is used by a player who faces it in the direction `approach`."""
    offset = kitchen.neighbour(0, approach)

    def moves_to(end: jax.Array) -> jax.Array:
        end = jnp.clip(end, 0, len(kitchen.terrain) - 1)
        return jnp.where(look_up(kitchen.terrain, end) == FLOOR, kitchen.distance(cell, end), FAR)

    there = (cell == target - offset) & (facing == approach)
    return jnp.where(there, 1, goal_costs(moves_to(target - offset), moves_to(target - 2 * offset)))


def _first_least(costs: jax.Array, directions: np.ndarray) -> jax.Array:
    """Returns the first of `[4]` directions with the least of their costs."""
    return cpu_barrier(jnp.min(16 * costs + (4 * np.arange(4, dtype=np.int32) + directions)) & 3)
