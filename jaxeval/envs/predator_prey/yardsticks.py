"""Scripted predators to compare an agent with. `jaxeval.RandomAgent` is the fourth."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxeval import Agent, Decision, Pool, TimeStep
from jaxeval._errors import BadType, BadValue
from jaxeval._pools import Members, pooled
from jaxeval.envs.predator_prey import sight
from jaxeval.envs.predator_prey.peers import Predator
from jaxeval.envs.predator_prey.steering import require_seat, steer
from jaxeval.envs.predator_prey.world import PREDATORS, PREYS, STAY, length


class Still(Agent):
    def act(self, key: jax.Array, memory: Any, timestep: TimeStep) -> tuple[Decision, Any]:
        return Decision(STAY), memory


class Chaser(Agent):
    peer_target_seat: Any
    sees_state = True

    def act(self, key: jax.Array, memory: Any, timestep: TimeStep) -> tuple[Decision, Any]:
        require_seat(self, timestep, PREDATORS)
        positions, caught = timestep.state.positions, timestep.state.caught
        chases_first = jnp.where(self.peer_target_seat == PREYS[0], caught[1], ~caught[0])
        goal = jnp.where(chases_first, positions[PREYS[0]], positions[PREYS[1]])
        return Decision(steer(positions[timestep.seat], goal)), memory


class Lookout(Agent):
    def act(self, key: jax.Array, memory: Any, timestep: TimeStep) -> tuple[Decision, Any]:
        require_seat(self, timestep, PREDATORS)
        obs = timestep.obs
        if obs.shape != (sight.SIZE,):
            raise BadValue(f"lookout() needs towers=True, with {sight.SIZE} floats to observe, got {obs.shape}.")
        position = obs[sight.OWN_POSITION]
        visible, offsets = obs[sight.OTHER_FLAGS][1:] > 0, obs[sight.OTHER_OFFSETS].reshape(-1, 2)[1:]
        distances = jnp.where(visible, length(offsets), jnp.inf)
        nearest = position + jnp.where(distances[0] <= distances[1], offsets[0], offsets[1])
        tower = jnp.where(position >= 0, 1, -1)
        return Decision(steer(position, jnp.where(visible[0] | visible[1], nearest, tower))), memory


def still() -> Agent:
    """Returns the predator that never pushes."""
    return Still()


def chaser(opponents: Members | tuple[Agent, ...]) -> Pool | Agent:
    """Returns the predator that goes for the prey its partner leaves alone, and once that is caught, for the other.

    It reads the true state and is told the partner's target: a line-up gives one agent, and a pool of line-ups a
    specialist for each. A specialist keeps its role when opponents switch.
    """
    opponents = pooled(opponents, "opponents")
    if isinstance(opponents, Pool):
        return Pool.of([chaser(line_up) for line_up in opponents])
    if not (isinstance(opponents, tuple) and opponents and isinstance(opponents[0], Predator)):
        raise BadType(
            "chaser needs its partner's fixed target. Pass a line-up that starts with predator(target_seat), "
            f"or a Pool of them, got {opponents!r}."
        )
    return Chaser(opponents[0].target_seat)


def lookout() -> Agent:
    """Returns the predator that goes for the nearest prey in sight, caught or not, and else to the nearest tower.

    It reads only the observation, and takes the last two slots for the preys, which holds without `shuffle`.
    """
    return Lookout()
