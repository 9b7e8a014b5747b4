"""The rules of Predator-Prey-W."""

import itertools
import math
import numbers
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from jaxeval import Discrete, Env, Outcome
from jaxeval._arguments import is_int
from jaxeval._errors import BadType, BadValue
from jaxeval.envs.parameters import as_float
from jaxeval.envs.predator_prey import pictures, sight, world
from jaxeval.envs.predator_prey.world import PREDATORS, PREYS, RADIUS, SEATS, PredatorPreyState
from jaxeval.envs.visits import VisitBonus

_DISTANCE_COST, _CATCH_BONUS = 0.1, 10.0
_ORDERS = np.array(list(itertools.permutations(range(3))), np.int32)


class PredatorPrey(Env):
    """Two predators, in seats 0 and 1, hunt two preys in the plane. The defaults are those of PACE (Ma et al., 2024).

    Actions 0 to 4 coast, or push towards +x, -x, +y and -y. A seat sees only what is near, unless it touches a tower.
    The predators share the reward of the hunt, and each prey loses what they gain on it. The metric `visits` flags
    the steps that seat 0 ends on a tower, `visits_seat_1` those of seat 1, and `catches` counts the preys caught.

    Attributes:
        horizon: the most steps of an episode. Reaching it terminates the game, as in the benchmark.
        obs_radius: how far a seat sees away from the towers, between centres.
        init_radius: half the width of the square in which the agents start.
        shaped: each prey costs a tenth of its distance from the nearer predator, at every step.
        collide: each prey pays 10 on every step that ends with a predator on it.
        once: a caught prey no longer costs or pays, and catching both ends the episode.
        towers: whether the four towers exist. An observation has 37 floats with them and 25 without.
        shuffle: shows the other agents in a random order, which is `state.order`.
        shuffle_every: the episodes for which an order lasts: the length of an interaction.
        visit_bonus: what each predator earns for its own steps on a tower.
    """

    horizon: int = struct.field(pytree_node=False, default=50)
    obs_radius: Any = 0.2
    init_radius: Any = 1.0
    shaped: bool = struct.field(pytree_node=False, default=True)
    collide: bool = struct.field(pytree_node=False, default=False)
    once: bool = struct.field(pytree_node=False, default=True)
    towers: bool = struct.field(pytree_node=False, default=True)
    shuffle: bool = struct.field(pytree_node=False, default=False)
    shuffle_every: int = struct.field(pytree_node=False, default=5)
    visit_bonus: VisitBonus = struct.field(default_factory=VisitBonus)

    num_players = len(SEATS)

    def __post_init__(self) -> None:
        self._check_each_option()
        self._check_options_agree()

    @property
    def max_steps(self) -> int:
        return self.horizon

    @property
    def return_bounds(self) -> tuple[jax.Array, jax.Array]:
        """The predators' return sums over both preys, and a prey's is the opposite of its own part."""
        mean_gap = 2 * math.sqrt(2) * as_float(self.init_radius) + world.FASTEST_PARTING * (self.horizon + 1) / 2
        cost = self.horizon * _DISTANCE_COST * mean_gap if self.shaped else 0
        catches = _CATCH_BONUS * (1 if self.once else self.horizon) if self.collide else 0
        least, most = map(as_float, self.visit_bonus.bounds(self.horizon))
        return jnp.minimum(least - 2 * cost, -catches), jnp.maximum(most + 2 * catches, cost)

    def reset(self, key: jax.Array) -> PredatorPreyState:
        # One draw serves everything, in float32 so that a key gives the same layout in either precision.
        draws = jax.random.uniform(key, (13,), jnp.float32).astype(float)
        places = 2 * draws[:-1].reshape(-1, 2) - 1
        order = (len(_ORDERS) * draws[-1]).astype(jnp.int32) if self.shuffle else 0
        return PredatorPreyState(
            positions=as_float(self.init_radius) * places[: len(SEATS)],
            velocities=jnp.zeros((len(SEATS), 2)),
            obstacles=world.OBSTACLE_RANGE * places[len(SEATS) :],
            caught=jnp.zeros(len(PREYS), bool),
            time=jnp.int32(0),
            order=jnp.asarray(_ORDERS)[order],
            bonus_paid=jnp.zeros(len(PREDATORS), bool),
        )

    def next_episode(self, key: jax.Array, state: PredatorPreyState, episode: jax.Array) -> PredatorPreyState:
        fresh = self.reset(key)
        return fresh.replace(
            order=jnp.where(episode % self.shuffle_every == 0, fresh.order, state.order),
            bonus_paid=self.visit_bonus.carry_over(state.bonus_paid, episode),
        )

    def step(
        self, key: jax.Array, state: PredatorPreyState, actions: tuple[jax.Array, ...]
    ) -> tuple[PredatorPreyState, Outcome]:
        state = world.move(state, actions)
        preys = state.positions[len(PREDATORS) :]
        gaps = jnp.minimum(*(world.length(preys - state.positions[seat][None]) for seat in PREDATORS))
        hit = gaps < RADIUS[PREDATORS[0]] + RADIUS[PREYS[0]]
        gains = self.collide * _CATCH_BONUS * hit.astype(gaps.dtype) - self.shaped * _DISTANCE_COST * gaps
        if self.once:
            gains = jnp.where(state.caught, 0, gains)

        visiting = jnp.stack([world.on_tower(state.positions, seat) & self.towers for seat in PREDATORS])
        bonus, bonus_paid = self.visit_bonus.pay(state.bonus_paid, visiting)
        reward = jnp.concatenate([gains[0] + gains[1] + as_float(bonus), -gains], dtype=jnp.float32)
        metrics = {"visits": visiting[0], "visits_seat_1": visiting[1], "catches": jnp.sum(hit & ~state.caught)}

        state = state.replace(caught=state.caught | hit, time=state.time + 1, bonus_paid=bonus_paid)
        terminated = (state.caught[0] & state.caught[1] & self.once) | (state.time >= self.horizon)
        return state, Outcome(reward, terminated, metrics=metrics)

    def observe(self, state: PredatorPreyState, seat: int) -> jax.Array:
        return sight.observe(state, seat, as_float(self.obs_radius), towers=self.towers, shuffle=self.shuffle)

    def action_space(self, seat: int) -> Discrete:
        return Discrete(len(world.DIRECTIONS))

    def render_text(self, state: PredatorPreyState) -> str:
        return pictures.text(state, towers=self.towers)

    def render_rgb(self, state: PredatorPreyState) -> np.ndarray:
        return pictures.rgb(state, float(self.obs_radius), towers=self.towers)

    def _check_each_option(self) -> None:
        for name in ("horizon", "shuffle_every"):
            count = getattr(self, name)
            if not is_int(count) or count < 1:
                raise BadValue(f"{name} must be a positive integer, got {count!r}.")
        for name in ("shaped", "collide", "once", "towers", "shuffle"):
            flag = getattr(self, name)
            if not isinstance(flag, bool | np.bool_):
                raise BadType(f"{name} must be True or False, got {flag!r}.")
        if not np.all(_known(self.obs_radius) >= 0):
            raise BadValue(f"obs_radius must be 0 or more, got {self.obs_radius}.")
        if not np.all((_known(self.init_radius) >= 0) & (_known(self.init_radius) < np.inf)):
            raise BadValue(f"init_radius must be finite and 0 or more, got {self.init_radius}.")
        if not isinstance(self.visit_bonus, VisitBonus):
            raise BadType(f"visit_bonus must be a VisitBonus, such as VisitBonus(0.1), got {self.visit_bonus!r}.")

    def _check_options_agree(self) -> None:
        bonus = self.visit_bonus
        if not (self.shaped or self.collide):
            raise BadValue("shaped=False and collide=False leave the hunt without a reward. Switch on one of them.")
        if not self.towers and np.any(_known(bonus.amount) != 0):
            raise BadValue(
                f"visit_bonus pays {bonus.amount} at the towers, but towers=False. Keep the towers, or drop the bonus."
            )
        if self.shuffle and bonus.per == "interaction" and self.shuffle_every != bonus.episodes_per_interaction:
            raise BadValue(
                f"shuffle_every={self.shuffle_every} and visit_bonus.episodes_per_interaction="
                f"{bonus.episodes_per_interaction} both give the length of an interaction. Make them equal."
            )


def _known(leaf: Any) -> np.ndarray:
    """Returns the values of a leaf, or none if it is traced or one of the placeholders that JAX rebuilds trees with."""
    is_value = isinstance(leaf, numbers.Real | np.ndarray | jax.Array) and not isinstance(leaf, jax.core.Tracer)
    return np.asarray(leaf if is_value else ())
