"""The simplest players, and what the scripted ones share."""

import itertools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxeval import Agent, Decision, Env, TimeStep
from jaxeval._errors import BadType, BadValue
from jaxeval._io.inputs import as_chances, as_list, as_number, as_whole, unknown
from jaxeval.envs.overcooked.codes import ACTIONS, STAY
from jaxeval.envs.overcooked.state import OvercookedState


def still() -> Agent:
    """Returns the player that never moves."""
    return fixed_plan([])


def fixed_plan(actions: Sequence[int | str]) -> Agent:
    """Returns the player that plays `actions`, by index or by name, in each episode and then stays."""
    plan = []
    for action in as_list("The plan", actions):
        if isinstance(action, str) and action.lower() not in ACTIONS:
            raise BadValue(unknown("action", action, ACTIONS))
        plan.append(ACTIONS.index(action.lower()) if isinstance(action, str) else as_whole("An action", action, 0, 5))
    return FixedPlan(np.array([*plan, STAY], np.int32))


def random_player(*, interact: bool = True, wait_prob: float | None = None) -> Agent:
    """Returns the player that draws uniformly from all six actions, or from the five without `interact`.

    Given `wait_prob`, it stays with that chance, and shares the rest among its other actions.
    """
    weights = np.array([1, 1, 1, 1, 1, interact], np.float32)
    if wait_prob is not None:
        weights *= (1 - as_number("wait_prob", wait_prob, 0, 1)) / (weights.sum() - 1)
        weights[STAY] = wait_prob
    return RandomPlayer(weights)


def mixture(agents: Sequence[Agent], weights: Sequence[float] | None = None) -> Agent:
    """Returns the player that asks all `agents` at each step and follows one, drawn uniformly or by `weights`."""
    agents = as_list("agents", agents)
    if not agents or not all(isinstance(agent, Agent) for agent in agents):
        raise BadValue("mixture takes a list of one or more agents.")
    if len({(agent.memory_span, agent.history_spec) for agent in agents}) > 1:
        raise BadValue("The agents of a mixture need the same memory_span and the same history_spec.")
    return Mixture(tuple(agents), as_chances(weights, len(agents)))


class FixedPlan(Agent):
    """Plays the `[step]` `plan`, and then repeats its last action."""

    plan: Any

    def act(self, key: jax.Array, memory: Any, timestep: TimeStep) -> tuple[Decision, Any]:
        return Decision(jnp.asarray(self.plan)[jnp.minimum(timestep.step, len(self.plan) - 1)]), memory


class RandomPlayer(Agent):
    """Draws each action in proportion to its entry in the `[6]` `weights`."""

    weights: Any

    def act(self, key: jax.Array, memory: Any, timestep: TimeStep) -> tuple[Decision, Any]:
        return Decision(draw(key, list(self.weights))), memory


class Mixture(Agent):
    """Follows one of `agents` at each step, drawn in proportion to `weights`. Each keeps its own memory."""

    agents: tuple[Agent, ...]
    weights: Any

    @property
    def sees_state(self) -> bool:
        return any(agent.sees_state for agent in self.agents)

    @property
    def memory_span(self) -> str:
        return self.agents[0].memory_span

    @property
    def history_spec(self) -> Any:
        return self.agents[0].history_spec

    def check_game(self, env: Env) -> None:
        for agent in self.agents:
            agent.check_game(env)

    def init(self, key: jax.Array) -> tuple[Any, ...]:
        return tuple(agent.init(jax.random.fold_in(key, index)) for index, agent in enumerate(self.agents))

    def act(self, key: jax.Array, memory: Any, timestep: TimeStep) -> tuple[Decision, Any]:
        choice_key, *keys = jax.random.split(key, len(self.agents) + 1)
        members = zip(self.agents, keys, memory, strict=True)
        decisions, memory = zip(*(agent.act(k, own, _shown(agent, timestep)) for agent, k, own in members), strict=True)
        actions = jnp.array([decision.action for decision in decisions], jnp.int32)
        return Decision(actions[draw(choice_key, list(self.weights))]), memory

    def finish(self, memory: Any, timestep: TimeStep) -> tuple[Any, ...]:
        return tuple(agent.finish(own, _shown(agent, timestep)) for agent, own in zip(self.agents, memory, strict=True))


def _shown(agent: Agent, timestep: TimeStep) -> TimeStep:
    return timestep if agent.sees_state else timestep.replace(state=None)


def draw(key: jax.Array, weights: Sequence[Any]) -> jax.Array:
    """Draws an index in proportion to scalar `weights`, from one random number. If all are zero, it is their count."""
    sums = list(itertools.accumulate(jnp.asarray(weight, jnp.float32) for weight in weights))
    # Rounding cannot carry this above the total, so an index without weight is never drawn.
    point = (1 - jax.random.uniform(key, dtype=jnp.float32)) * sums[-1]
    return sum((((total < point) | (total == 0)).astype(jnp.int32) for total in sums), jnp.int32(0))


def cookable_state(agent: Agent, timestep: TimeStep) -> OvercookedState:
    """Returns the state for a scripted cook. While tracing, it refuses a game in which there is nothing to cook."""
    name, state = type(agent).__name__, timestep.state
    if not isinstance(state, OvercookedState):
        raise BadType(f"{name} plays Overcooked, but timestep.state is a {type(state).__name__}.")
    if not state.kitchen.cookable:
        raise BadValue(
            f"{name} cannot cook here: every order needs an ingredient for which the kitchen has no dispenser. "
            "Add an O or a T to the grid, or change start_all_orders."
        )
    return state
