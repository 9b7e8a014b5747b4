"""pgx's games as environments."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct

from jaxeval import Discrete, Env, Outcome
from jaxeval._io.extras import import_extra
from jaxeval.adapters.libraries import UNKNOWN_LIMIT

_LONGEST_GAMES = {"kuhn_poker": 3, "leduc_holdem": 8, "tic_tac_toe": 9, "connect_four": 42}


def from_pgx(game: Any, *, max_steps: int | None = None) -> Env:
    """Adapts a pgx game, or makes one by name. Seat 0 always moves first, whichever player pgx draws to start.

    Args:
        game: a `pgx.Env` or its id.
        max_steps: the moves after which to truncate. By default, the longest game where that is known, else 10,000.
            Recordings and histories are this long.
    """
    game = _make(game) if isinstance(game, str) else game
    num_actions = len(jax.eval_shape(game.init, jax.random.key(0)).legal_action_mask)
    limit = _LONGEST_GAMES.get(game.id, UNKNOWN_LIMIT) if max_steps is None else max_steps
    return PgxEnv(game, num_actions, game.num_players, limit)


@functools.cache
def _make(name: str) -> Any:
    """Games compare by identity, so one for each name lets calls share their compilation."""
    return import_extra("pgx", "pgx").make(name)


class PgxState(NamedTuple):
    """pgx's state without its observation, and the `[seat]` id of the player in each seat."""

    inner: Any
    players: jax.Array


class PgxEnv(Env):
    game: Any = struct.field(pytree_node=False)
    num_actions: int = struct.field(pytree_node=False)
    num_players: int
    max_steps: int

    @property
    def library_name(self) -> str:
        return self.game.id

    def reset(self, key: jax.Array) -> PgxState:
        inner, count = self.game.init(key), self.num_players
        around = jnp.asarray(getattr(inner, "_shuffled_players", jnp.arange(count)), jnp.int32)  # The table's order.
        first = jnp.argmax(around == inner.current_player)
        return PgxState(inner.replace(observation=None), around[(first + jnp.arange(count)) % count])

    def step(self, key: jax.Array, state: PgxState, actions: tuple[jax.Array, ...]) -> tuple[PgxState, Outcome]:
        inner = state.inner
        if self.num_players == 1:  # The Atari-like games read their own observation.
            inner = inner.replace(observation=self.observe(state, 0))
        inner = self.game.step(inner, functools.reduce(jnp.add, actions), key)  # The idle seats send 0.
        outcome = Outcome(inner.rewards[state.players], inner.terminated, inner.truncated)
        return PgxState(inner.replace(observation=None), state.players), outcome

    def observe(self, state: PgxState, seat: int) -> jax.Array:
        # The public method gives only the mover's view, and a seat needs its own at the end too.
        return self.game._observe(state.inner, state.players[seat])

    def action_space(self, seat: int) -> Discrete:
        return Discrete(self.num_actions)

    def to_move(self, state: PgxState) -> jax.Array:
        return state.players == state.inner.current_player

    def legal_actions(self, state: PgxState, seat: int) -> jax.Array:
        # The mover's mask could tell a waiting seat about hidden cards.
        return state.inner.legal_action_mask | ~self.to_move(state)[seat]
