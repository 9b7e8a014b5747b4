"""A driver plays some runs of one case, by calling the transitions of a `Lane` in an order of its choice.

It returns the `[run, episode, ...]` entries of the `Result`, and what `Work.close` keeps of each run. Keys do not
depend on the order, so every driver gives the same result.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxeval.core import trees
from jaxeval.core.trees import PyTree
from jaxeval.engine.lane import EpisodeState, Lane, RunState

_STEPS_BETWEEN_CHECKS = 16
_COST_OF_A_REFILL = 3  # In steps.


class Work(NamedTuple):
    """What a driver is asked to play.

    Attributes:
        start: maps a number below `num_runs` to that run, before the first of these episodes.
        close: picks what to keep of a run after the last.
        num_lanes: the most games to play at a time.
        report: takes the share of the work that is done before and after a piece of it.
    """

    start: Callable[[jax.Array], RunState]
    close: Callable[[RunState], PyTree]
    num_runs: int
    num_episodes: int
    num_lanes: int
    report: Callable[[jax.Array], None]


def lockstep(lane: Lane, work: Work) -> tuple[dict[str, Any], PyTree]:
    """Gives each run a lane, and starts each episode in all lanes together.

    The counters of episodes and steps are then the same in every lane, so histories and recordings are written by
    slices, and resets are paid once an episode. But all lanes wait for the longest episode.
    """

    def play_episode(run: RunState, _: None) -> tuple[RunState, dict[str, Any]]:
        work.report((run.episode % work.num_episodes + jnp.arange(2)) / work.num_episodes)
        return lane.end_episode(_until_all_end(lane, lane.begin_episode(run)))

    def play_run(number: jax.Array) -> tuple[dict[str, Any], PyTree]:
        run, entries = jax.lax.scan(play_episode, work.start(number), length=work.num_episodes)
        return entries, work.close(run)

    return trees.map_over(play_run, jnp.arange(work.num_runs, dtype=jnp.int32))


def streaming(lane: Lane, work: Work) -> tuple[dict[str, Any], PyTree]:
    """Lets each lane move on by itself: to its run's next episode, or to the next unit of work that is waiting.

    A unit is a run, or one episode if nothing outlives it. Every unit is played to its end, so short episodes get no
    extra weight. Lanes are refilled together, once their waiting has cost as much as a refill does.
    """
    span = work.num_episodes if lane.remembers else 1
    total = work.num_runs * work.num_episodes
    # A lane's place is the number of its episode among all, run by run. Without one, it is `total` or more.
    nowhere = jnp.full(work.num_lanes, total, jnp.int32)

    def start(place: jax.Array) -> RunState:
        run = work.start(jnp.minimum(place, total - 1) // work.num_episodes)
        return run.replace(episode=run.episode + place % work.num_episodes)

    def refill(states: EpisodeState, places: jax.Array, waiting: jax.Array, results: PyTree) -> tuple[Any, ...]:
        ended, (entries, closed) = ~jax.vmap(jnp.any)(states.alive), results
        runs, new_entries = jax.vmap(lane.end_episode)(states)
        goes_on = ended & (places < total) & ((places + 1) % span > 0)
        takes = ended & ~goes_on
        entries = _scatter(entries, jnp.where(ended, places, total), new_entries)
        closed = _scatter(closed, jnp.where(takes, places, total) // work.num_episodes, jax.vmap(work.close)(runs))

        queued = jnp.minimum(waiting + span * (jnp.cumsum(takes, dtype=jnp.int32) - 1), total)
        places = jnp.where(takes, queued, places + goes_on)
        fresh = jax.vmap(start)(places)
        runs = fresh if span == 1 else jax.vmap(trees.select)(takes, fresh, runs)
        states = jax.vmap(trees.select)(ended & (places < total), jax.vmap(lane.begin_episode)(runs), states)
        return states, places, jnp.minimum(waiting + span * takes.sum(dtype=jnp.int32), total), (entries, closed)

    def refill_and_play(carry: tuple[Any, ...]) -> tuple[Any, ...]:
        states, places, waiting, results = refill(*carry)
        has_more = (waiting < total) | ((places < total) & ((places + 1) % span > 0))
        return _until_worth_refilling(lane, states, has_more), places, waiting, results

    def is_unfinished(carry: tuple[Any, ...]) -> jax.Array:
        return trees.in_any_game(jnp.any(carry[1] < total) | (carry[2] < total))

    work.report(jnp.arange(2.0))
    # All lanes begin idle, so that the first refill fills them.
    state = jax.eval_shape(lambda: lane.blank_episode(work.start(jnp.int32(0))))
    run, entries = jax.eval_shape(lane.end_episode, state)
    results = trees.zeros(entries, total), trees.zeros(jax.eval_shape(work.close, run), work.num_runs)
    carry = trees.zeros(state, work.num_lanes), nowhere, jnp.int32(0), results
    entries, closed = jax.lax.while_loop(is_unfinished, refill_and_play, carry)[3]
    return jax.tree.map(lambda leaf: leaf.reshape(work.num_runs, work.num_episodes, *leaf.shape[1:]), entries), closed


DRIVERS = {"lockstep": lockstep, "streaming": streaming}


def _until_all_end(lane: Lane, state: EpisodeState) -> EpisodeState:
    def any_alive(state: EpisodeState) -> jax.Array:
        return trees.in_any_game(state.alive)

    def step(state: EpisodeState) -> EpisodeState:
        return lane.step(state if state.alive.ndim else state.replace(alive=_true_if_shared(state.alive)))

    if lane.job.platform == "cpu":
        return jax.lax.while_loop(any_alive, step, state)
    # Elsewhere each look at the data is a round trip to the host, so steps are taken in blocks.
    num_blocks = math.ceil(lane.env.max_steps / _STEPS_BETWEEN_CHECKS)

    def block(state: EpisodeState) -> EpisodeState:
        return jax.lax.fori_loop(0, math.ceil(lane.env.max_steps / num_blocks), lambda _, s: lane.step(s), state)

    return block(state) if num_blocks == 1 else jax.lax.while_loop(any_alive, block, state)


@jax.custom_batching.custom_vmap
def _true_if_shared(alive: jax.Array) -> jax.Array:
    """Returns `alive`, given that some game is. If no `vmap` makes it differ by game, that is a constant.

    So where all games end together, the compiler drops all that would hold a finished one.
    """
    return jnp.ones_like(alive)


@_true_if_shared.def_vmap
def _differs_by_game(axis_size: int, in_batched: list[bool], alive: jax.Array) -> tuple[jax.Array, bool]:
    return (alive, True) if in_batched[0] else (_true_if_shared(alive), False)


def _until_worth_refilling(lane: Lane, states: EpisodeState, has_more: jax.Array) -> EpisodeState:
    """Steps `[lane]` states. Only those that have more to play count as waiting once they have ended."""
    step_all = jax.vmap(lane.step)
    if lane.job.platform != "cpu":
        return jax.lax.fori_loop(0, min(_STEPS_BETWEEN_CHECKS, lane.env.max_steps), lambda _, s: step_all(s), states)

    def step(carry: tuple[EpisodeState, jax.Array]) -> tuple[EpisodeState, jax.Array]:
        states = step_all(carry[0])
        return states, carry[1] + jnp.sum(has_more & ~jax.vmap(jnp.any)(states.alive), dtype=jnp.int32)

    def goes_on(carry: tuple[EpisodeState, jax.Array]) -> jax.Array:
        return trees.in_any_game(carry[0].alive) & ~trees.in_any_game(carry[1] >= _COST_OF_A_REFILL * len(has_more))

    return jax.lax.while_loop(goes_on, step, (states, jnp.int32(0)))[0]


def _scatter(columns: PyTree, places: jax.Array, values: PyTree) -> PyTree:
    return jax.tree.map(lambda column, new: column.at[places].set(new, mode="drop"), columns, values)
