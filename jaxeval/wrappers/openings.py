"""Episodes that start in the middle of a game."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxeval import Env, Outcome, WrappedState
from jaxeval._arguments import is_concrete
from jaxeval._errors import BadValue
from jaxeval.wrappers import common
from jaxeval.wrappers.common import Games, select

_TRIES_OF_THE_FIRST_DEAL, _MOST_DEALS = 100, 1000


def random_openings(env: Games, moves: Any) -> Games:
    """Starts each episode after that many steps of random legal moves, whose rewards do not count.

    An opening that ends the game is drawn again, and after 100 tries so is the start. If 1,000 further starts fail too,
    the episode is invalid. The game's `return_bounds` are dropped, unless it sets `bounds_hold_midway`.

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

    @property
    def return_bounds(self) -> tuple[Any, Any] | None:
        """What the opening earned or lost is missing from the return, which can then lie outside the game's bounds."""
        bounds = self.env.return_bounds
        if bounds is None or self.env.bounds_hold_midway:
            return bounds
        low, high = jnp.where(self.moves > 0, jnp.array([-jnp.inf, jnp.inf]), jnp.array(bounds, float))
        return low, high

    def reset(self, key: jax.Array) -> WrappedState:
        def has_failed(carry: tuple[jax.Array, _Opening]) -> jax.Array:
            num_deals, opening = carry
            return (num_deals == 0) | ((opening.num_moves < self.moves) & (num_deals <= _MOST_DEALS))

        def deal(carry: tuple[jax.Array, Any]) -> tuple[jax.Array, _Opening]:
            is_first = carry[0] == 0
            deal_key = select(is_first, key, jax.random.fold_in(self.own_key(key, 1), carry[0]))
            most_tries = jnp.where(is_first, _TRIES_OF_THE_FIRST_DEAL, 1)
            return carry[0] + 1, self._opening(deal_key, most_tries)

        blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(self._opening, key, 1))
        opening = jax.lax.while_loop(has_failed, deal, (jnp.int32(0), blank))[1]
        return self.wrap(opening.state, jnp.where(opening.num_moves < self.moves, -1, opening.num_moves))

    def _opening(self, key: jax.Array, most_tries: Any) -> _Opening:
        start = self.env.reset(key)
        # A step may widen the dtypes of the first state, which a loop cannot take.
        stepped = jax.eval_shape(self._random_step, key, start)[0]
        start = jax.tree.map(lambda leaf, like: jnp.asarray(leaf, like.dtype), start, stepped)

        def goes_on(opening: _Opening) -> jax.Array:
            return (opening.num_moves < self.moves) & (opening.num_tries < most_tries)

        def move(opening: _Opening) -> _Opening:
            key, step_key = jax.random.split(opening.key)
            state, is_over = self._random_step(step_key, opening.state)
            num_moves = jnp.where(is_over, 0, opening.num_moves + 1)
            state = select(is_over, start, state)
            return _Opening(key, state, num_moves, opening.num_tries + jnp.int32(is_over))

        return jax.lax.while_loop(goes_on, move, _Opening(self.own_key(key), start, jnp.int32(0), jnp.int32(0)))

    def step(self, key: jax.Array, state: WrappedState, actions: tuple[Any, ...]) -> tuple[WrappedState, Outcome]:
        inner, outcome = self.env.step(key, state.inner, actions)
        has_failed, num_steps = state.own < 0, state.own + 1
        reward = common.invalid_if(has_failed, outcome.reward)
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
