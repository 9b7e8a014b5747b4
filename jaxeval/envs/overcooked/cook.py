"""A scripted cook that copes with any kitchen and any orders, and a pool of its variants."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxeval import Agent, Decision, Pool, TimeStep
from jaxeval.envs.overcooked.codes import (
    COUNTER,
    DISH,
    FLOOR,
    HATCH,
    IDLE,
    INTERACT,
    NOTHING,
    ONION,
    ONION_DISPENSER,
    POT,
    SOUP,
    STAY,
    TOMATO,
    look_up,
)
from jaxeval.envs.overcooked.kitchen import FAR, nearest
from jaxeval.envs.overcooked.players import cookable_state
from jaxeval.envs.overcooked.state import OvercookedState

_NO_DETOUR = -1
_LONGEST_RETREAT = 3
_LEFTOVER_BONUS = 3  # The steps that it walks out of its way to clear a counter.


class CookMemory(NamedTuple):
    """The cell that it tried to enter, the cell that it is giving way to, and its steps with empty hands."""

    expected_cell: jax.Array
    detour: jax.Array
    idle_steps: jax.Array


class Cook(Agent):
    """Cooks the order that pays best, with any number of others.

    It allows for what the others carry, hands over a counter whatever it cannot take to its place, and walks around
    a player in its way. The fields are its habits.

    Attributes:
        fill_delay: the steps for which it stands empty-handed before it fetches an ingredient that others could.
        serve_delay: likewise, a dish.
        dish_lead: it fetches a dish ahead of ingredients once a soup is this many steps from ready.
        east_bias: what a step to the east is worth to it, in steps, when it picks a place; negative for the west.
        yield_chance: the chance that it gives way, in each step in which it is blocked.
        pause_chance: the chance that it stays for a step.
        slip_chance: the chance that it plays a random action.
    """

    fill_delay: Any = 0.0
    serve_delay: Any = 0.0
    dish_lead: Any = 8.0
    east_bias: Any = 0.0
    yield_chance: Any = 0.5
    pause_chance: Any = 0.0
    slip_chance: Any = 0.0
    sees_state = True

    def init(self, key: jax.Array) -> CookMemory:
        return CookMemory(jnp.int32(-1), jnp.int32(_NO_DETOUR), jnp.int32(0))

    def act(self, key: jax.Array, memory: CookMemory, timestep: TimeStep) -> tuple[Decision, CookMemory]:
        state, seat = cookable_state(self, timestep), timestep.seat
        kitchen, cell = state.kitchen, state.cells[seat]
        yield_draw, way_draw, habit_draw, slip_draw = jax.random.uniform(key, (4,), jnp.float32)
        others = state.cells[np.arange(state.num_players) != seat]
        costs = kitchen.costs(cell, state.facing[seat])
        wanted = self._targets(state, seat, costs < FAR, memory.idle_steps)
        bias = jnp.round(self.east_bias * kitchen.coordinates(kitchen.cells)[0]).astype(jnp.int32)
        leftover = (kitchen.terrain == COUNTER) & (state.items != NOTHING)
        waits = jnp.maximum(costs, state.time_left)
        target, busy = nearest(waits - bias - _LEFTOVER_BONUS * leftover, wanted & (costs < FAR))

        detour = jnp.where(memory.detour == cell, _NO_DETOUR, memory.detour)
        if len(others):
            gaps = kitchen.distance(cell, others)
            blocked = (memory.expected_cell >= 0) & (memory.expected_cell != cell)
            in_the_way = blocked | (~busy & (detour == _NO_DETOUR) & (gaps.min() == 1))
            way_out = _give_way(state, cell, others[gaps.argmin()], target, busy, way_draw)
            detour = jnp.where(in_the_way & (yield_draw < self.yield_chance), way_out, detour)
        arrived = busy & jnp.any(cell + kitchen.offsets == target)
        detour = jnp.where(arrived, _NO_DETOUR, detour)

        action = _step_towards(state, cell, others, jnp.where(detour == _NO_DETOUR, target, detour), way_draw)
        action = jnp.where(busy & (look_up(costs, target) == 1), INTERACT, action)
        action = jnp.where((busy | (detour != _NO_DETOUR)) & (habit_draw >= self.pause_chance), action, STAY)
        action = jnp.where(1 - habit_draw <= self.slip_chance, (6 * slip_draw).astype(jnp.int32), action)
        ahead = kitchen.neighbour(cell, action)
        expected_cell = jnp.where(look_up(kitchen.terrain, ahead) == FLOOR, ahead, cell)
        idle_steps = jnp.where(state.held[seat] == NOTHING, memory.idle_steps + 1, 0)
        return Decision(action), CookMemory(expected_cell, detour, idle_steps)

    def _targets(self, state: OvercookedState, seat: int, mine: jax.Array, idle_steps: jax.Array) -> jax.Array:
        """Returns `[cell]` flags of the places that it would use next. `mine` flags those within its reach."""
        kitchen, items, held = state.kitchen, state.items, state.held[seat]
        terrain, others = kitchen.terrain, np.arange(state.num_players) != seat
        theirs = jnp.any(kitchen.distance(state.cells[others]) < FAR, 0)
        counters, pots, hatches = (terrain == COUNTER) & mine, terrain == POT, terrain == HATCH
        shared, bare = counters & theirs, items == NOTHING
        has_pot, has_hatch = jnp.any(pots & mine), jnp.any(hatches & mine)

        # [3, cell]: how many onions, tomatoes and dishes each pot needs, and where they are to be had.
        kinds = np.array([ONION, TOMATO, DISH], np.int32)[:, None]
        missing = jnp.where(state.open_pots, look_up(kitchen.menu.missing, (slice(None), items)), 0)
        needs = jnp.concatenate([missing, (state.time_left != IDLE)[None]])
        dispensers, lying = terrain == kinds - ONION + ONION_DISPENSER, items == kinds
        # It supplies the others' pots with what they have no dispenser for, or if it has no pot of its own.
        self_sufficient = jnp.any(dispensers & theirs, 1) & jnp.any(pots & theirs)
        supplies = jnp.any(shared) & ~(self_sufficient & has_pot)
        own_need = jnp.sum(needs * mine, 1)
        their_need = jnp.sum(needs * (theirs & ~mine), 1) * supplies - jnp.sum(lying & shared, 1)
        carried = jnp.sum(state.held[others] == kinds, 1)
        in_my_part = look_up(theirs, state.cells[seat])
        uses = own_need > carried * in_my_part
        passes = (their_need > carried) & jnp.any(shared & bare)
        sources = mine & jnp.where(
            uses[:, None], dispensers | lying, passes[:, None] & (dispensers | (lying & ~theirs))
        )

        delays = jnp.array([self.fill_delay, self.fill_delay, self.serve_delay])
        willing = jnp.any(sources, 1) & ((idle_steps >= delays) | ~(self_sufficient & in_my_part))
        dish_due = jnp.any((state.time_left != IDLE) & (state.time_left <= self.dish_lead))
        wants_dish = willing[2] & (dish_due | ~(willing[0] | willing[1]))
        to_start = pots & mine & ~bare & (jnp.sum(needs, 0) == 0) & jnp.logical_not(kitchen.old_dynamics)
        soups = counters & (items >= SOUP) & (has_hatch | ~theirs)
        fetch = jnp.where(wants_dish, sources[2], (sources[0] & willing[0]) | (sources[1] & willing[1]))
        empty_handed = jnp.where(jnp.any(to_start), to_start, jnp.where(jnp.any(soups), soups, fetch))

        in_hand = held == kinds
        takers = mine & jnp.where(held >= SOUP, hatches, jnp.any(in_hand & (needs > 0), 0))
        # A pot that is begun is finished before another is.
        takers &= ~(bare & pots & jnp.any(takers & ~bare))
        hands_over = (held >= SOUP) | jnp.any(in_hand[:, 0] & (their_need > 0))
        private = counters & bare & ~theirs
        spare = jnp.where(hands_over, shared & bare, jnp.where(jnp.any(private), private, counters & bare))
        return jnp.where(held == NOTHING, empty_handed, jnp.where(jnp.any(takers), takers, spare))


def _give_way(
    state: OvercookedState, cell: jax.Array, other: jax.Array, target: jax.Array, busy: jax.Array, chance: jax.Array
) -> jax.Array:
    """Returns a cell by way of which `target` is reached without passing `other`, or else one to retreat to."""
    kitchen = state.kitchen
    from_me, from_other, onward = kitchen.distance(cell), kitchen.distance(other), kitchen.distance(slice(None), target)
    clear = (kitchen.terrain == FLOOR) & (from_me > 0) & (from_me < look_up(from_me, other) + from_other)
    around = busy & clear & (onward < from_other + look_up(onward, other) - 1)
    scramble = (jnp.mod(chance * 997 * (kitchen.cells + 1), 1) * 64).astype(jnp.int32)
    retreat = clear & (from_me <= _LONGEST_RETREAT)
    way, found = nearest(jnp.where(around, from_me + onward, FAR // 2), around | retreat, scramble)
    return jnp.where(found, way, _NO_DETOUR)


def _step_towards(
    state: OvercookedState, cell: jax.Array, others: jax.Array, goal: jax.Array, chance: jax.Array
) -> jax.Array:
    """Returns the direction of a shortest way to a floor cell, or to face any other. It prefers a free cell."""
    kitchen = state.kitchen
    beside = cell + kitchen.offsets
    faces_goal = (beside + kitchen.offsets == goal) & (look_up(kitchen.terrain, goal) != FLOOR)
    steps = jnp.where(
        look_up(kitchen.terrain, beside) != FLOOR, FAR, jnp.where(faces_goal, 1, kitchen.distance(beside, goal))
    )
    taken = jnp.any(beside[:, None] == others, 1)
    tie_break = jnp.mod(chance + np.arange(4, dtype=np.float32) / 4, 1) / 4
    return jnp.argmin(jnp.where(beside == goal, -1, steps + 1.5 * taken + tie_break)).astype(jnp.int32)


def eval_pool() -> Pool:
    """Returns ten named cooks with different habits. They are of one kind, and play any kitchen in any seat."""
    cooks = {
        "steady": Cook(),
        "filler": Cook(serve_delay=30.0, dish_lead=0.0),
        "server": Cook(fill_delay=30.0, dish_lead=100.0),
        "early_dish": Cook(dish_lead=100.0),
        "easterner": Cook(east_bias=3.0),
        "westerner": Cook(east_bias=-3.0),
        "polite": Cook(yield_chance=0.95),
        "stubborn": Cook(yield_chance=0.05),
        "slow": Cook(pause_chance=0.5),
        "clumsy": Cook(slip_chance=0.3),
    }
    return Pool.of(cooks, group="scripted")
