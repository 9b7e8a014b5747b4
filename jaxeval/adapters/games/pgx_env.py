"""pgx's games as environments."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from jaxeval import Discrete, Env, Outcome
from jaxeval._errors import Unsupported
from jaxeval._libraries import derives_from
from jaxeval._tracing.checks import without_checks
from jaxeval.adapters.games.adapted import AdaptedEnv
from jaxeval.adapters.games.libraries import defining_module, import_library, require_game, same_program
from jaxeval.adapters.games.limits import UNKNOWN_LIMIT
from jaxeval.adapters.games.pictures import fields_as_text
from jaxeval.adapters.games.snapshots import Snapshot, copied, running

_LONGEST_GAMES = {"kuhn_poker": 3, "leduc_holdem": 8, "tic_tac_toe": 9, "connect_four": 42}
_BOARD_GAMES = "tic_tac_toe connect_four hex othello go_9x9 go_19x19 chess gardner_chess shogi animal_shogi"
_HIGHEST_STAKES = dict.fromkeys(_BOARD_GAMES.split(), 1) | {"kuhn_poker": 2, "leduc_holdem": 13, "backgammon": 3}


@without_checks()
def from_pgx(game: Any, *, max_steps: int | None = None, enforce_masks: bool = True) -> Env:
    """Adapts a pgx game, or makes one by name. Seat 0 always moves first, whichever player pgx draws to start.

    Args:
        game: a `pgx.Env` or its id.
        max_steps: the moves after which to truncate. Recordings and histories are this long. By default, the longest
            game where that is known, else room for 10,000.
        enforce_masks: whether an illegal move makes the episode invalid. Without, it loses the game, as in pgx.
    """
    if not isinstance(game, str):
        require_game(game, "pgx")
    snapshot = _make(game) if isinstance(game, str) else Snapshot(copied(game))
    game = snapshot.game
    start = jax.eval_shape(game.init, jax.random.key(0))
    if max_steps is None:
        max_steps = _LONGEST_GAMES.get(game.id, UNKNOWN_LIMIT) if _has_pgx_rules(game) else UNKNOWN_LIMIT
    return PgxEnv(snapshot, len(start.legal_action_mask), _find_turn(game, start), game.num_players, max_steps).adapted(
        enforce_masks=enforce_masks
    )


def _has_pgx_rules(game: Any) -> bool:
    """A user's game may keep the id of one of pgx's, and last longer or pay more."""
    return all(defining_module(game, method).startswith("pgx.") for method in ("step", "_step"))


def _find_turn(game: Any, start: Any) -> Callable[[Any, jax.Array], Any] | None:
    """Returns what turns a state towards a waiting player, for a game that would show it the mover's view."""
    if derives_from(game, "pgx.backgammon"):
        return _turn_board
    if derives_from(game, "pgx.bridge_bidding"):  # It shows the player's own hand, but the mover's vulnerability.
        return _as_if_to_move
    if game.num_players == 1 or defining_module(game, "_observe").startswith("pgx."):
        return None
    ignores_player = same_program(
        lambda state: game._observe(state, jnp.int32(0)), lambda state: game._observe(state, jnp.int32(1)), start
    )
    return _as_if_to_move if ignores_player else None


def _as_if_to_move(inner: Any, player: jax.Array) -> Any:
    return inner.replace(current_player=player.astype(inner.current_player.dtype))


def _turn_board(inner: Any, player: jax.Array) -> Any:
    """Backgammon keeps the mover's board: 24 points, then both bars and both trays, with the mover's pieces above 0."""
    from_the_other_side = -inner._board[jnp.array([*range(23, -1, -1), 25, 24, 27, 26])]
    return inner.replace(_board=jnp.where(player == inner.current_player, inner._board, from_the_other_side))


@functools.cache
def _make(name: str) -> Snapshot:
    """One for each name, so that the game is traced once."""
    return Snapshot(import_library("pgx").make(name))


class PgxState(NamedTuple):
    """pgx's state without its observation, and the `[seat]` id of the player in each seat."""

    inner: Any
    players: jax.Array


class PgxEnv(AdaptedEnv):
    num_actions: int = struct.field(pytree_node=False)
    turn: Callable[[Any, jax.Array], Any] | None = struct.field(pytree_node=False)
    num_players: int
    max_steps: int
    bounds_hold_midway = True  # The games that have bounds pay only at the end.

    @property
    def library_name(self) -> str:
        return self.game.id

    @property
    def return_bounds(self) -> tuple[int, int] | None:
        stake = _HIGHEST_STAKES.get(self.game.id) if _has_pgx_rules(self.game) else None
        return None if stake is None else (-stake, stake)

    def _reset(self, key: jax.Array) -> PgxState:
        inner, count = self.game.init(key), self.num_players
        around = jnp.asarray(getattr(inner, "_shuffled_players", jnp.arange(count)), jnp.int32)  # The table's order.
        first = jnp.argmax(around == jnp.int32(inner.current_player))
        return PgxState(inner.replace(observation=None), around[(first + jnp.arange(count)) % count])

    def _step(self, key: jax.Array, state: PgxState, actions: tuple[jax.Array, ...]) -> tuple[PgxState, Outcome]:
        # A game may read its own observation. For the others, the compiler drops it.
        inner = self.game.step(self.library_state(state), functools.reduce(jnp.add, actions), key)  # Idle seats send 0.
        outcome = Outcome(inner.rewards[state.players], inner.terminated, inner.truncated)
        return PgxState(inner.replace(observation=None), state.players), outcome

    def observe(self, state: PgxState, seat: int) -> jax.Array:
        # The public method gives only the mover's view, and a seat needs its own at the end too.
        player = state.players[seat]
        with running(self.game):
            return self.game._observe(self.turn(state.inner, player) if self.turn else state.inner, player)

    def _space(self, seat: int) -> Discrete:
        return Discrete(self.num_actions)

    def to_move(self, state: PgxState) -> jax.Array:
        return state.players == jnp.int32(state.inner.current_player)

    def legal_actions(self, state: PgxState, seat: int) -> jax.Array:
        # The mover's mask could tell a waiting seat about hidden cards.
        return state.inner.legal_action_mask | ~self.to_move(state)[seat]

    def library_state(self, state: PgxState) -> Any:
        with running(self.game):
            return state.inner.replace(observation=self.game._observe(state.inner, state.inner.current_player))

    def render_text(self, state: PgxState) -> str:
        """pgx draws only SVG, so this is the state's own fields, with a board in its rows."""
        inner, rows = state.inner, jax.eval_shape(self.library_state, state).observation.shape[:2]
        players, is_over = np.asarray(state.players), inner.terminated | inner.truncated
        lines = ["The game is over." if is_over else f"Seat {np.argmax(players == inner.current_player)} is to move."]
        lines.append(f"rewards by seat: {np.asarray(inner.rewards)[players]}")
        if self.num_players > 1:
            lines.append(f"pgx's player ids by seat, which its fields below may use: {players}")
        own = {name.lstrip("_"): x for name, x in vars(inner).items() if name.startswith("_") and x is not None}
        as_board = jax.tree.map(lambda x: x.reshape(rows) if x.shape == (math.prod(rows),) else x, own)
        return "\n".join([*lines, fields_as_text(as_board)])

    def render_rgb(self, state: PgxState) -> Any:
        raise Unsupported("pgx draws only SVG. Use report.save_svg, or --svg on the command line.")

    def _reduced_by(self, how: str) -> tuple[str, ...]:
        return ()
