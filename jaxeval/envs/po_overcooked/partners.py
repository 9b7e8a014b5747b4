"""The rule-based partner, and PACE's pools of it."""

import functools
import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxeval import Agent, Decision, Pool, TimeStep
from jaxeval._errors import BadType, BadValue
from jaxeval.envs.po_overcooked import grid
from jaxeval.envs.po_overcooked.items import ANY_TOPPING, BASES, KINDS, PLATE, TOPPINGS, has_any, is_dish, kinds
from jaxeval.envs.po_overcooked.state import POOvercookedState

IDLE, FETCH, LAY_DOWN, COLLECT, SERVE = range(5)


class Task(NamedTuple):
    """What a partner is doing, and the cell that it chose on starting. An idle one heads for the delivery square."""

    kind: Any = IDLE
    cell: Any = grid.DELIVERY


class Draws(NamedTuple):
    """The uniform numbers behind one decision."""

    fetch: jax.Array
    horizontal: jax.Array
    noise: jax.Array
    noise_action: jax.Array


class Partner(Agent):
    """Plays seat 1: lays the topping of its dish on the divider, then serves the plate once it carries that dish.

    Make one with `partner`, which describes the fields. `dish` is the set of the two foods, as the state writes
    sets. A value out of range makes the episode invalid. Its extras have the `dish`.
    """

    dish: Any
    p_horizontal: Any
    p_noise: Any
    p_fetch: Any
    keeps_task: Any

    memory_span = "run"
    sees_state = True

    def init(self, key: jax.Array) -> Task:
        return Task(jnp.int32(IDLE), jnp.int32(grid.DELIVERY))

    def act(self, key: jax.Array, memory: Task, timestep: TimeStep) -> tuple[Decision, Task]:
        state = kitchen_of(self, timestep, seat=1)
        action, task = decide(self, memory, state, Draws(*jax.random.uniform(key, (4,), jnp.float32)))
        in_range = is_dish(self.dish)
        for chance in (self.p_horizontal, self.p_noise, self.p_fetch):
            in_range &= (chance >= 0) & (chance <= 1)
        return Decision(jnp.where(in_range, action, -1), {"dish": self.dish}), task

    def finish(self, memory: Task, timestep: TimeStep) -> Task:
        return _either(self.keeps_task, memory, Task())


def partner(
    base: str,
    topping: str,
    *,
    p_horizontal: float = 0.5,
    p_noise: float = 0.0,
    p_fetch: float = 0.5,
    keeps_task: bool = True,
) -> Partner:
    """Returns the partner that serves one dish.

    Args:
        base: "lettuce", "tomato" or "potato".
        topping: "onion", "carrot" or "broccoli".
        p_horizontal: the chance to walk sideways when a vertical move is as good.
        p_noise: the chance, while it has a task, to stay or move at random.
        p_fetch: the chance to fetch the topping when it could also collect the plate.
        keeps_task: resumes an unfinished task in the next episode, as in the benchmark.
    """
    if base not in BASES or topping not in TOPPINGS:
        raise BadValue(f"A dish is a base of {BASES} and a topping of {TOPPINGS}, got {base!r} and {topping!r}.")
    chances = {"p_horizontal": p_horizontal, "p_noise": p_noise, "p_fetch": p_fetch}
    for name, chance in chances.items():
        if not 0 <= chance <= 1:
            raise BadValue(f"{name} is a probability, so it must lie from 0 to 1, got {chance}.")
    dish = np.int32(KINDS[base] | KINDS[topping])
    return Partner(dish, **{name: np.float32(p) for name, p in chances.items()}, keeps_task=np.bool_(keeps_task))


def train_pool(*, keeps_task: bool = True) -> Pool:
    """Returns PACE's 18 training partners, two for each dish, each labelled with its index.

    Args:
        keeps_task: a partner resumes an unfinished task in the next episode, as in the benchmark.
    """
    return _pace_pool("train", range(18), keeps_task)


def eval_pool(*, keeps_task: bool = True) -> Pool:
    """Returns PACE's 9 test partners, one for each dish, each labelled with its index.

    Args:
        keeps_task: a partner resumes an unfinished task in the next episode, as in the benchmark.
    """
    return _pace_pool("test", range(18, 27), keeps_task)


def _pace_pool(group: str, indices: range, keeps_task: bool) -> Pool:
    # PACE (Ma et al., 2024) draws its pools from this generator, whose stream NumPy guarantees for good. Of the eight
    # numbers of a partner, four have no effect in this kitchen.
    generator = np.random.RandomState(1)
    dishes = generator.permutation(list(itertools.product(BASES, TOPPINGS))).tolist()
    numbers = generator.random_sample((indices.stop, 8))
    members = {}
    for index in indices:
        base, topping = dishes[index % len(dishes)]
        horizontal, noise, *_, fetch, collect = numbers[index]
        members[f"{base}-{topping}-{index}"] = partner(
            base,
            topping,
            p_horizontal=horizontal,
            p_noise=noise / 10,
            p_fetch=(1 + fetch) / (2 + fetch + collect),
            keeps_task=keeps_task,
        )
    return Pool.of(members, group=group, labels=np.arange(len(members), dtype=np.int32))


def kitchen_of(agent: Agent, timestep: TimeStep, seat: int) -> POOvercookedState:
    """Returns the state for a scripted `agent`, having checked that it sits in the `seat` that its script is for."""
    name = type(agent).__name__
    if not isinstance(timestep.state, POOvercookedState):
        raise BadType(f"{name} plays POOvercooked only, but got the state {type(timestep.state).__name__}.")
    if timestep.seat != seat:
        raise BadValue(f"{name} plays seat {seat} only, but sits in seat {timestep.seat}. Change evaluate's seat.")
    if shapes := {jnp.shape(leaf) for leaf in jax.tree.leaves(agent)} - {()}:
        raise BadValue(f"The fields of a {name} are scalars, got the shapes {shapes}. Wrap a batch in Pool.stacked.")
    return timestep.state


@functools.partial(jax.jit, inline=True)
def decide(agent: Partner, task: Task, state: POOvercookedState, draws: Draws) -> tuple[jax.Array, Task]:
    """Returns the action of a partner, and the task that it is left with."""
    chef, topping = state.chefs[1], agent.dish & ANY_TOPPING
    there = state.items_at(task.cell)
    still_needed = jnp.where(
        task.kind == FETCH,
        has_any(kinds(there), topping),
        jnp.where(task.kind == COLLECT, has_any(there, PLATE), there == 0),
    )
    task = _either((task.kind != IDLE) & still_needed, task, _new_task(agent, state, draws.fetch < agent.p_fetch))

    planned = grid.approach(chef.cell, chef.facing, task.cell, draws.horizontal < agent.p_horizontal)
    when_idle = jnp.where(grid.distance(chef.cell, task.cell) == 1, grid.STAY, planned)
    slip = (draws.noise_action * grid.INTERACT).astype(jnp.int32)  # Any action before INTERACT.
    action = jnp.where(task.kind == IDLE, when_idle, jnp.where(draws.noise < agent.p_noise, slip, planned))
    # As in the benchmark, the task ends even if noise replaces its interaction.
    return action, _either(planned == grid.INTERACT, Task(), task)


def _new_task(agent: Partner, state: POOvercookedState, prefers_fetch: jax.Array) -> Task:
    chef, own_copy = state.chefs[1], (agent.dish & ANY_TOPPING) << 1
    copy_cell = state.cell_of(own_copy)
    on_shelf = (grid.coordinates(copy_cell)[0] == grid.WIDTH - 1) & ~has_any(own_copy, state.on_plate)
    dish_ready = (grid.coordinates(state.plate_cell)[0] >= grid.DIVIDER_X) & (kinds(state.on_plate) == agent.dish)
    can_serve = (chef.held == PLATE) & (state.on_plate != 0) & (state.items_at(grid.DELIVERY) == 0)

    task = _either(can_serve, Task(SERVE, grid.DELIVERY), Task())
    task = _either(has_any(kinds(chef.held), agent.dish), Task(LAY_DOWN, _nearest_gap(state, chef.cell)), task)
    task = _either((chef.held == 0) & dish_ready, Task(COLLECT, state.plate_cell), task)
    return _either((chef.held == 0) & on_shelf & (prefers_fetch | ~dish_ready), Task(FETCH, copy_cell), task)


def _nearest_gap(state: POOvercookedState, cell: jax.Array) -> jax.Array:
    """Returns the nearest empty cell of the divider, the upper one on a tie. Ten items cannot fill its eleven."""
    divider = grid.cell_at(grid.DIVIDER_X, np.arange(1, grid.HEIGHT - 1, dtype=np.int32))
    taken = jnp.any(divider[:, None] == state.item_cells[None], axis=1)
    nearest = jnp.argmin(jnp.where(taken, grid.WIDTH + grid.HEIGHT, grid.distance(cell, divider)))
    return grid.cell_at(grid.DIVIDER_X, 1 + nearest.astype(jnp.int32))


def _either(condition: Any, first: Task, second: Task) -> Task:
    return Task(*(jnp.where(condition, a, b).astype(jnp.int32) for a, b in zip(first, second, strict=True)))
