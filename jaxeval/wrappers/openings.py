"""Episodes that start in the middle of a game."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxeval import Env, Outcome, WrappedState, Wrapper
from jaxeval._arguments import is_concrete
from jaxeval._errors import BadValue
from jaxeval.wrappers import common
from jaxeval.wrappers.common import Games, select

_MOST_TRIES = 1000


def random_openings(env: Games, moves: Any) -> Games:
    """Starts each episode after that many steps of random legal moves, whose rewards do not count.

    An opening that ends the game is drawn again. If 1,000 in a row do, the episode is invalid.

    Args:
        env: a game, or a pool of games.
        moves: the steps to play before the agents take over.
    """
    moves = common.as_count("moves", moves)

    def wrap(game: Env) -> Env:
        if is_concrete(moves) and moves >= game.max_steps:
            raise BadValue(f"The game is over after {game.max_steps} steps, so moves={moves} leaves none. Lower it.")
        return RandomOpenings(game, moves)

    return common.for_each_game(env, wrap)


class _Opening(NamedTuple):
    key: jax.Array
    state: Any
    num_moves: jax.Array
    num_tries: jax.Array


class RandomOpenings(common.Disturbance):
    """Its own state is the steps that the game has had, or -1 if no opening was found."""

    moves: Any
    return_bounds = Wrapper.return_bounds

    def reset(self, key: jax.Array) -> WrappedState:
        start = self.env.reset(key)
        # A step may widen the dtypes of the first state, which a loop cannot take.
        stepped = jax.eval_shape(self._random_step, key, start)[0]
        start = jax.tree.map(lambda leaf, like: jnp.asarray(leaf, like.dtype), start, stepped)

        def goes_on(opening: _Opening) -> jax.Array:
            return (opening.num_moves < self.moves) & (opening.num_tries < _MOST_TRIES)

        def move(opening: _Opening) -> _Opening:
            key, step_key = jax.random.split(opening.key)
            state, is_over = self._random_step(step_key, opening.state)
            num_moves = jnp.where(is_over, 0, opening.num_moves + 1)
            state = _with_keys_unused(select(is_over, _with_keys_unused(start), state))
            return _Opening(key, state, num_moves, opening.num_tries + jnp.int32(is_over))

        opening = jax.lax.while_loop(goes_on, move, _Opening(self.own_key(key), start, jnp.int32(0), jnp.int32(0)))
        return self.wrap(opening.state, jnp.where(opening.num_moves < self.moves, -1, opening.num_moves))

    def step(self, key: jax.Array, state: WrappedState, actions: tuple[Any, ...]) -> tuple[WrappedState, Outcome]:
        inner, outcome = self.env.step(key, state.inner, actions)
        has_failed, num_steps = state.own < 0, state.own + 1
        reward = common.spoilt_if(has_failed, outcome.reward)
        # The opening counts towards the game's limit. The evaluator keeps to that itself where there is none.
        is_cut = has_failed | ((num_steps >= self.max_steps) & (self.moves > 0))
        return self.wrap(inner, num_steps), outcome.replace(reward=reward, truncated=outcome.truncated | is_cut)

    def _random_step(self, key: jax.Array, state: Any) -> tuple[Any, jax.Array]:
        """Returns the next state of `env`, and whether it is over for any seat."""
        step_key, *keys = jax.random.split(key, 1 + self.num_players)
        moves = self.env.to_move(state)
        actions = tuple(
            select(moves[seat], common.random_action(self.env, key, state, seat), common.zero_action(self, seat))
            for seat, key in enumerate(keys)
        )
        state, outcome = self.env.step(step_key, state, actions)
        return state, jnp.any(jnp.logical_or(outcome.terminated, outcome.truncated))


def _with_keys_unused(state: Any) -> Any:
    """Every try begins with the same keys in its state, and JAX counts choosing between two keys as using them."""
    return jax.tree.map(
        lambda leaf: jax.random.clone(leaf) if jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key) else leaf, state
    )
