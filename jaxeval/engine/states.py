"""What a lane carries through its loops."""

from typing import NamedTuple

import jax
from flax import struct

from jaxeval._tracing.host_calls import IS_ASKED
from jaxeval.core.agent import Decision
from jaxeval.core.traced_agent import TracedAgent
from jaxeval.core.trees import PyTree
from jaxeval.engine.keys import Streams
from jaxeval.engine.player import PlayerState
from jaxeval.engine.scoring import Score


class RunState(struct.PyTreeNode):
    """What goes from one episode to the next.

    Attributes:
        streams: the source of the run's keys.
        met: `[episode]` the opponents' indices under switching, else None.
        episode: the index of the episode that is being played, or is next.
        game: the state of the game.
        players: in the order of `Lane.players`.
        site: if some policy runs in Python, the `TimeStep._site` of the run. One that only pads a batch is not asked,
            and is over at once.
    """

    streams: Streams
    met: jax.Array | None
    episode: jax.Array
    game: PyTree
    players: tuple[PlayerState, ...]
    site: jax.Array | None = None

    def site_if(self, is_asked: jax.Array) -> jax.Array | None:
        return None if self.site is None else self.site.at[IS_ASKED].multiply(is_asked.astype(self.site.dtype))


class EpisodeState(struct.PyTreeNode):
    """What goes from one step to the next.

    Attributes:
        run: with the game and the players as they are now.
        opponents: under switching, the weights of those who are met in this episode.
        time: the calls of `Lane.step` so far, whether or not the game had ended.
        num_steps: those that were played.
        last_seen: the game as each seat last saw it; empty where the seats end together, or nobody looks.
        alive: one flag, or one for each seat, as the game gives them.
        terminated: whether the rules have ended it, in the shape of `alive`.
        fault: the code of what first made the episode invalid, or 0.
        score: the returns and the metrics so far.
        trajectory: `[step, ...]` the recording, or None.
    """

    run: RunState
    opponents: tuple[TracedAgent, ...]
    time: jax.Array
    num_steps: jax.Array
    last_seen: tuple[PyTree, ...]
    alive: jax.Array
    terminated: jax.Array
    fault: jax.Array
    score: Score
    trajectory: PyTree = None

    def seen_by(self, seat: int) -> PyTree:
        return self.last_seen[seat] if self.last_seen else self.run.game


class Turn(NamedTuple):
    """What the players have decided in one step.

    Attributes:
        is_played: whether the game goes on for any seat.
        alive: by seat, whether it goes on for that one.
        moves: by seat, whether it decides.
        actions: by seat; zeros for one that does not move.
        decisions: by player.
        players: the state of each player with the new memory.
    """

    is_played: jax.Array
    alive: list[jax.Array]
    moves: list[jax.Array]
    actions: tuple[PyTree, ...]
    decisions: list[Decision]
    players: list[PlayerState]


def moves_seen_by(seat: int, moves: list[jax.Array], alive: list[jax.Array]) -> list[jax.Array]:
    """A seat that has ended witnesses no further moves."""
    return [move & alive[seat] for move in moves]


def flag_of(flags: jax.Array, seat: int) -> jax.Array:
    """Takes one flag for all seats, or `[player]` flags."""
    return flags[seat] if flags.ndim else flags
