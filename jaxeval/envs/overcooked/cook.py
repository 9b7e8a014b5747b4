"""A scripted cook that copes with any kitchen and any orders, and a pool of its variants."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxeval import Agent, Decision, Pool, TimeStep
from jaxeval._devices import cpu_barrier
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
from jaxeval.envs.overcooked.walking import NOWHERE, give_way, step_towards
from jaxeval.envs.parameters import as_float

# In steps: what it is worth to clear a counter, to finish a pot before another is begun, and to avoid a player.
_LEFTOVER_BONUS, _BEGUN_BONUS, _OBSTACLE_PENALTY = 3, 30, 60


class CookMemory(NamedTuple):
    """The cells that it tried to enter, is giving way to and found a player on, and its steps with empty hands."""

    expected_cell: jax.Array
    detour: jax.Array
    obstacle: jax.Array
    idle_steps: jax.Array


class Cook(Agent):
    """Cooks the order that pays best, with any number of others.

    It allows for what the others carry, hands over a counter whatever it cannot take to its place, and walks around
    a player in its way. The fields are its habits.

    Attributes:
        fill_delay: the steps for which it stands empty-handed before it fetches an ingredient that others could.
        serve_delay: the same delay for a dish.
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
        nowhere = jnp.int32(NOWHERE)
        return CookMemory(nowhere, nowhere, nowhere, idle_steps=jnp.int32(0))

    def act(self, key: jax.Array, memory: CookMemory, timestep: TimeStep) -> tuple[Decision, CookMemory]:
        state, seat = cookable_state(self, timestep), timestep.seat
        kitchen, cell = state.kitchen, state.cells[seat]
        yield_draw, way_draw, pause_draw, slip_draw, random_draw = jax.random.uniform(key, (5,), jnp.float32)
        others = state.cells[np.arange(state.num_players) != seat]
        costs = kitchen.costs(cell, state.facing[seat])
        obstacle = jnp.where(jnp.any(others == memory.obstacle), memory.obstacle, NOWHERE)
        gap = jnp.abs(kitchen.cells - obstacle)
        obstructed = (obstacle != NOWHERE) & ((gap == 1) | (gap == kitchen.shape[1]))
        # A pot in front of which a player has settled is given up, if there is another.
        pots = (kitchen.terrain == POT) & (costs < FAR)
        mine = (costs < FAR) & ~(pots & obstructed & jnp.any(pots & ~obstructed))
        wanted = mine & self._targets(state, seat, mine, memory.idle_steps)
        target, busy = nearest(self._effort(state, costs) + jnp.where(obstructed, _OBSTACLE_PENALTY, 0), wanted)

        detour = jnp.where(memory.detour == cell, NOWHERE, memory.detour)
        pauses = pause_draw < as_float(self.pause_chance)
        if len(others):
            gaps, yields = kitchen.distance(cell, others), yield_draw < as_float(self.yield_chance)
            blocked = (memory.expected_cell != NOWHERE) & (memory.expected_cell != cell)
            head_on = blocked & jnp.any(others == memory.expected_cell)
            in_the_way = head_on | (~busy & (detour == NOWHERE) & (gaps.min() == 1))
            way_out = give_way(kitchen, cell, others[gaps.argmin()], target, busy, way_draw)
            detour = jnp.where(in_the_way & yields, way_out, detour)
            obstacle = jnp.where(head_on & yields, memory.expected_cell, obstacle)
            pauses |= blocked & ~head_on & yields  # Both made for one free cell.
        detour = jnp.where(busy & jnp.any(cell + kitchen.offsets == target), NOWHERE, detour)

        action = step_towards(kitchen, cell, others, jnp.where(detour == NOWHERE, target, detour), way_draw)
        action = jnp.where(busy & (look_up(costs, target) == 1), INTERACT, action)
        action = jnp.where((busy | (detour != NOWHERE)) & ~pauses, action, STAY)
        action = jnp.where(slip_draw < as_float(self.slip_chance), (6 * random_draw).astype(jnp.int32), action)
        action = cpu_barrier(action)
        ahead = kitchen.neighbour(cell, action)
        expected_cell = jnp.where(look_up(kitchen.terrain, ahead) == FLOOR, ahead, cell)
        idle_steps = jnp.where(state.held[seat] == NOTHING, memory.idle_steps + 1, 0)
        return Decision(action), CookMemory(expected_cell, detour, obstacle, idle_steps)

    def _effort(self, state: OvercookedState, costs: jax.Array) -> jax.Array:
        """Returns `[cell]` the steps to use each place, as the cook weighs them."""
        kitchen, stocked = state.kitchen, state.items != NOTHING
        east, worth = kitchen.coordinates(kitchen.cells)[0], as_float(self.east_bias)
        bias = jnp.round(worth * east.astype(jnp.result_type(worth))).astype(jnp.int32)
        bonus = jnp.where(stocked, jnp.where(kitchen.terrain == POT, _BEGUN_BONUS, _LEFTOVER_BONUS), 0)
        return jnp.maximum(costs, state.time_left) - bias - bonus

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
        needs = jnp.concatenate([missing, (state.time_left != IDLE)[None]], dtype=jnp.int32)
        dispensers, lying = terrain[None] == kinds - ONION + ONION_DISPENSER, items[None] == kinds
        # It supplies the others' pots with what they have no dispenser for, or if it has no pot of its own.
        self_sufficient = jnp.any(dispensers & theirs[None], 1) & jnp.any(pots & theirs)
        supplies = jnp.any(shared) & ~(self_sufficient & has_pot)
        own_need = jnp.sum(jnp.where(mine, needs, 0), 1)
        beyond_reach = jnp.sum(jnp.where(theirs & ~mine, needs, 0), 1)
        their_need = jnp.where(supplies, beyond_reach, 0) - jnp.sum(lying & shared[None], 1)
        carried = jnp.sum(state.held[others][None] == kinds, 1)
        in_my_part = look_up(theirs, state.cells[seat])
        uses = own_need > jnp.where(in_my_part, carried, 0)
        # Where soups have to come back over the counters, one stays free for them.
        reserved = (jnp.sum(shared) > 1) & ~jnp.any(hatches & theirs)
        passes = (their_need > carried) & (jnp.sum(shared & bare) > reserved.astype(jnp.int32))
        sources = mine[None] & jnp.where(
            uses[:, None], dispensers | lying, passes[:, None] & (dispensers | (lying & ~theirs[None]))
        )

        delays = jnp.array([self.fill_delay, self.fill_delay, self.serve_delay], float)
        willing = jnp.any(sources, 1) & ((idle_steps.astype(float) >= delays) | ~(self_sufficient & in_my_part))
        dish_due = jnp.any((state.time_left != IDLE) & (state.time_left.astype(float) <= as_float(self.dish_lead)))
        wants_dish = willing[2] & (dish_due | ~(willing[0] | willing[1]))
        to_start = pots & mine & ~bare & (jnp.sum(needs, 0) == 0) & jnp.logical_not(kitchen.old_dynamics)
        soups = counters & (items >= SOUP) & (has_hatch | ~theirs)
        fetch = jnp.where(wants_dish, sources[2], (sources[0] & willing[0]) | (sources[1] & willing[1]))
        empty_handed = jnp.where(jnp.any(to_start), to_start, jnp.where(jnp.any(soups), soups, fetch))

        in_hand = held == kinds
        takers = mine & jnp.where(held >= SOUP, hatches, jnp.any(in_hand & (needs > 0), 0))
        hands_over = (held >= SOUP) | jnp.any(in_hand[:, 0] & (their_need > 0))
        private = counters & bare & ~theirs
        spare = jnp.where(hands_over, shared & bare, jnp.where(jnp.any(private), private, counters & bare))
        return jnp.where(held == NOTHING, empty_handed, jnp.where(jnp.any(takers), takers, spare))


def eval_pool() -> Pool:
    """Returns ten named cooks with different habits. They are of one kind, and play any kitchen in any seat."""
    cooks = {
        "steady": Cook(),
        "filler": Cook(serve_delay=30.0, dish_lead=0.0),
        "server": Cook(fill_delay=30.0, dish_lead=100.0),
        "early_dish": Cook(dish_lead=100.0),
        "easterner": Cook(east_bias=3.0),
        "westerner": Cook(east_bias=-3.0),
        "polite": Cook(yield_chance=0.8),
        "stubborn": Cook(yield_chance=0.15),
        "slow": Cook(pause_chance=0.5),
        "clumsy": Cook(slip_chance=0.3),
    }
    return Pool.of(cooks, group="test")


def train_pool() -> Pool:
    """Returns 16 cooks whose habits are drawn at random, once and for all. None of them is in `eval_pool`."""
    draws = np.random.RandomState(0).random_sample((7, 16)).astype(np.float32)  # NumPy guarantees this stream.
    fill, serve, lead, east, yields, pause, slip = draws
    cooks = Cook(20 * fill**2, 20 * serve**2, 20 * lead, 4 * east - 2, 0.2 + yields / 2, 0.4 * pause**2, 0.2 * slip**2)
    return Pool.stacked(cooks, group="train", labels=np.arange(len(fill), dtype=np.int32))
