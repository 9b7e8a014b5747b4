"""Noise on what the seats see."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxeval import Env, Outcome, WrappedState, Wrapper
from jaxeval._errors import BadType, BadValue
from jaxeval.wrappers import common
from jaxeval.wrappers.common import Games, Seats


def observation_noise(env: Games, std: Any, *, seats: Seats = None) -> Games:
    """Adds fresh normal noise to each floating leaf of the observation, at each step.

    Args:
        env: a game, or a pool of games.
        std: the standard deviation: a number, or shaped like the observation.
        seats: a seat, a list of them, or "all". By default, those of the evaluated agent.
    """
    std = common.as_deviations(std)

    def wrap(game: Env) -> Env:
        start = common.start_of(game)

        def check(seat: int) -> None:
            obs = jax.eval_shape(lambda state: game.observe(state, seat), start)
            if not any(map(common.is_float, jax.tree.leaves(obs))):
                dtypes = sorted({str(leaf.dtype) for leaf in jax.tree.leaves(obs)})
                raise BadType(
                    f"The observation of seat {seat} has no floating leaf to add noise to, only {dtypes}. Turn it into "
                    "floats in the observe of a Wrapper, or disturb the actions with random_actions."
                )
            common.deviations_like(std, obs, "the observation")

        return ObservationNoise.of(game, seats, std, check=check)

    return common.for_each_game(env, wrap)


class ObservationNoise(common.OfSeats):
    """Its own state is the key of the last step, since `observe` gets none. It only derives others from it."""

    std: Any
    return_bounds = Wrapper.return_bounds

    def _require_observing(self, seat: int, name: str) -> None:
        """The evaluator calls it for an evaluated agent that acts on the state alone."""
        if self.seats is None or seat in self.seats:
            raise BadValue(
                f"{name} reads the game's state and not its observation, so observation_noise cannot reach it. Disturb "
                "its actions, as with random_actions; or name the other seats in seats=."
            )

    def reset(self, key: jax.Array) -> WrappedState:
        return self.wrap(self.env.reset(key), jax.random.clone(key))

    def step(self, key: jax.Array, state: WrappedState, actions: tuple[Any, ...]) -> tuple[WrappedState, Outcome]:
        inner, outcome = self.env.step(key, state.inner, actions)
        return self.wrap(inner, jax.random.clone(key)), outcome

    def observe(self, state: WrappedState, seat: int) -> Any:
        obs = self.env.observe(state.inner, seat)
        if seat not in self.disturbed:
            return obs
        leaves, structure = jax.tree.flatten(obs)
        for index, std in enumerate(
            common.deviations_like(self.std, jax.tree.map(jnp.asarray, obs), "the observation")
        ):
            leaf = jnp.asarray(leaves[index])
            if common.is_float(leaf):
                key = self.own_key(state.own, index * self.num_players + seat)
                noise = jnp.broadcast_to(std, leaf.shape) * jax.random.normal(key, leaf.shape)
                leaves[index] = (leaf.astype(noise.dtype) + noise).astype(leaf.dtype)
        return jax.tree.unflatten(structure, leaves)
