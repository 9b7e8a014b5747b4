"""The rule-based predators and preys of the PACE benchmark. They read the true state, and turn back once outside.

Each is made by a function that checks its parameter. Arrays give a batch for `Pool.stacked`. A traced parameter
cannot be refused, so one that is out of range makes the episode invalid.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxeval import Agent, Decision, TimeStep
from jaxeval._errors import BadValue
from jaxeval.envs.predator_prey.steering import is_outside, keep_inside, require_seat, steer
from jaxeval.envs.predator_prey.world import DIRECTIONS, DOWN, LEFT, PREDATORS, PREYS, RIGHT, UP, heading, length

_RING = 0.8 * np.array([(1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1)])
_NUM_WAYPOINTS, _ARRIVAL_DISTANCE = 4, 0.1
_COMPASS = (RIGHT, LEFT, UP, DOWN)
PATHS = range(len(_RING))


class Predator(Agent):
    target_seat: Any
    sees_state = True

    def act(self, key: jax.Array, memory: Any, timestep: TimeStep) -> tuple[Decision, Any]:
        require_seat(self, timestep, PREDATORS)
        positions = timestep.state.positions
        action = steer(positions[timestep.seat], _either(positions, PREYS, self.target_seat == PREYS[0]))
        return _decision(timestep, action, self.target_seat, PREYS), memory


class Prey(Agent):
    """Its memory is the waypoint that it heads for, 0 to 3."""

    path: Any
    sees_state = True

    def init(self, key: jax.Array) -> jax.Array:
        return jnp.int32(0)

    def act(self, key: jax.Array, memory: jax.Array, timestep: TimeStep) -> tuple[Decision, jax.Array]:
        require_seat(self, timestep, PREYS)
        position = timestep.state.positions[timestep.seat]
        arrived = (length(position - self._place_of(memory)) < _ARRIVAL_DISTANCE) & ~is_outside(position)
        waypoint = (memory + jnp.int32(arrived)) % _NUM_WAYPOINTS
        return _decision(timestep, steer(position, self._place_of(waypoint)), self.path, PATHS), waypoint

    def _place_of(self, waypoint: jax.Array) -> jax.Array:
        along = jnp.minimum(waypoint, _NUM_WAYPOINTS - waypoint)  # There and back: 0, 1, 2, 1.
        return jnp.asarray(_RING)[(self.path + along) % len(_RING)]


class CompassPredator(Agent):
    direction: Any
    sees_state = True

    def act(self, key: jax.Array, memory: Any, timestep: TimeStep) -> tuple[Decision, Any]:
        require_seat(self, timestep, PREDATORS)
        positions, (x, y) = timestep.state.positions, heading(self.direction)
        first, second = (x * positions[seat, 0] + y * positions[seat, 1] for seat in PREYS)
        action = steer(positions[timestep.seat], _either(positions, PREYS, first >= second))
        return _decision(timestep, action, self.direction, _COMPASS), memory


class FleeingPrey(Agent):
    predator_seat: Any
    obs_radius: Any
    sees_state = True

    def act(self, key: jax.Array, memory: Any, timestep: TimeStep) -> tuple[Decision, Any]:
        require_seat(self, timestep, PREYS)
        positions = timestep.state.positions
        position, threat = positions[timestep.seat], _either(positions, PREDATORS, self.predator_seat == PREDATORS[0])
        wander = jax.random.randint(key, (), 0, len(DIRECTIONS), jnp.int32)
        action = jnp.where(length(threat - position) <= self.obs_radius, steer(position, threat, away=True), wander)
        return _decision(timestep, action, self.predator_seat, PREDATORS), memory


def predator(target_seat: ArrayLike) -> Agent:
    """Returns the predator that chases the prey in `target_seat`, 2 or 3, even after it is caught."""
    return Predator(_choice("target_seat", target_seat, PREYS))


def prey(path: ArrayLike) -> Agent:
    """Returns the prey that patrols `path`, 0 to 7, and ignores the predators.

    Eight points lie anticlockwise on a square of half-width 0.8, from (0.8, 0). Path `k` goes back and forth over
    points `k` to `k + 2`: round a corner if `k` is even, and along a side if it is odd.
    """
    return Prey(_choice("path", path, PATHS))


def compass_predator(direction: ArrayLike) -> Agent:
    """Returns the predator that chases whichever prey lies farther in the `direction` of an action, 1 to 4."""
    return CompassPredator(_choice("direction", direction, _COMPASS))


def fleeing_prey(predator_seat: ArrayLike, obs_radius: ArrayLike = 0.2) -> Agent:
    """Returns the prey that flees the predator in `predator_seat` within `obs_radius`, and else acts at random."""
    if not isinstance(obs_radius, jax.core.Tracer) and not np.all(np.asarray(obs_radius) >= 0):
        raise BadValue(f"obs_radius must be 0 or more, got {obs_radius!r}.")
    seats = _choice("predator_seat", predator_seat, PREDATORS)
    return FleeingPrey(*jnp.broadcast_arrays(seats, jnp.asarray(obs_radius, float)))


def _choice(name: str, value: Any, allowed: Sequence[int]) -> Any:
    if isinstance(value, jax.core.Tracer):
        return value
    values = np.asarray(value)
    if values.dtype.kind not in "iu" or not np.isin(values, allowed).all():
        raise BadValue(f"{name} must be one of the integers {list(allowed)}, got {value!r}.")
    return values.astype(np.int32)


def _either(positions: jax.Array, seats: tuple[int, int], first: Any) -> jax.Array:
    return jnp.where(first, positions[seats[0]], positions[seats[1]])


def _decision(timestep: TimeStep, action: jax.Array, parameter: Any, allowed: Sequence[int]) -> Decision:
    if jnp.ndim(parameter):
        raise BadValue(f"A peer has one parameter, got shape {jnp.shape(parameter)}. Wrap a batch in Pool.stacked.")
    action = keep_inside(timestep.state.positions[timestep.seat], action)
    return Decision(jnp.where((parameter >= allowed[0]) & (parameter <= allowed[-1]), action, -1))
