"""A driver plays some runs of one case, by calling the transitions of a `Lane` in an order of its choice.

It takes the lane, the `[run]` indices, and a function to call with the share of its work before and after each piece
of it. It returns the entries of the `Result`, with a leading `[run]` axis. Keys do not depend on the order, so every
driver gives the same result.
"""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxeval.core import trees
from jaxeval.engine.lane import EpisodeState, Lane, RunState

_STEPS_BETWEEN_CHECKS = 16


def lockstep(lane: Lane, runs: jax.Array, report: Callable[[jax.Array], None]) -> dict[str, Any]:
    """Gives each run a lane, and starts each episode in all lanes together.

    The counters of episodes and steps are then the same in every lane, so histories and recordings are written by
    slices, and resets are paid once an episode.
    """
    num_episodes = lane.job.num_episodes

    def play_episode(run: RunState, _: None) -> tuple[RunState, dict[str, Any]]:
        report((run.episode + jnp.arange(2)) / num_episodes)
        return lane.end_episode(_until_all_end(lane, lane.begin_episode(run)))

    def play_run(index: jax.Array) -> dict[str, Any]:
        run, entries = jax.lax.scan(play_episode, lane.begin_run(index), length=num_episodes)
        return entries | lane.run_entries(run)

    return trees.map_over(play_run, runs)


def _until_all_end(lane: Lane, state: EpisodeState) -> EpisodeState:
    def any_alive(state: EpisodeState) -> jax.Array:
        return trees.in_any_game(state.alive)

    if lane.job.platform == "cpu":
        return jax.lax.while_loop(any_alive, lane.step, state)
    # Elsewhere each look at the data is a round trip to the host, so steps are taken in blocks.
    num_blocks = math.ceil(lane.env.max_steps / _STEPS_BETWEEN_CHECKS)

    def block(state: EpisodeState) -> EpisodeState:
        return jax.lax.fori_loop(0, math.ceil(lane.env.max_steps / num_blocks), lambda _, s: lane.step(s), state)

    return block(state) if num_blocks == 1 else jax.lax.while_loop(any_alive, block, state)
