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
from jaxeval.engine import tuning
from jaxeval.engine.lane import Lane
from jaxeval.engine.states import EpisodeState, RunState


class Work(NamedTuple):
    """What a driver is asked to play.

    Attributes:
        start: maps a number below `num_runs` to that run, before the first of these episodes.
        close: picks what to keep of a run after the last.
        num_lanes: the most games to play at a time.
        report: takes the share of the work that is done before and after its next part.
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
        if work.num_episodes == 1:  # A loop less to trace.
            run, entries = play_episode(work.start(number), None)
            return jax.tree.map(lambda leaf: leaf[None], entries), work.close(run)
        run, entries = jax.lax.scan(play_episode, work.start(number), length=work.num_episodes)
        return entries, work.close(run)

    return trees.map_over(play_run, jnp.arange(work.num_runs, dtype=jnp.int32))


class _Stream(NamedTuple):
    """What `streaming` carries from one refill to the next.

    Attributes:
        states: `[lane]`.
        places: `[lane]` the number of its episode among all, run by run. An idle lane's is past the last.
        next_place: that of the first episode that still waits for a lane.
        entries: `[place]` what the finished episodes gave.
        closed: `[run]` what `Work.close` kept.
    """

    states: EpisodeState
    places: jax.Array
    next_place: jax.Array
    entries: PyTree
    closed: PyTree


def streaming(lane: Lane, work: Work) -> tuple[dict[str, Any], PyTree]:
    """Lets each lane move on by itself: to its run's next episode, or to the next unit of work that is waiting.

    A unit is a run, or one episode if nothing outlives it. Every unit is played to its end, so short episodes get no
    extra weight. Lanes are refilled together, once their waiting has cost as much as a refill does.
    """
    span = work.num_episodes if lane.remembers else 1
    total = work.num_runs * work.num_episodes

    def start(place: jax.Array) -> RunState:
        run = work.start(jnp.minimum(place, total - 1) // work.num_episodes)
        return run.replace(episode=run.episode + place % work.num_episodes)

    def run_goes_on(places: jax.Array) -> jax.Array:
        return (places < total) & ((places + 1) % span > 0)

    def refill(stream: _Stream) -> _Stream:
        """Stores the episodes that have ended, and starts the next in each of those lanes."""
        ended = ~jax.vmap(jnp.any)(stream.states.alive)
        runs, new_entries = jax.vmap(lane.end_episode)(stream.states)
        goes_on = ended & run_goes_on(stream.places)
        is_free = ended & ~goes_on
        entries = _scatter(stream.entries, jnp.where(ended, stream.places, total), new_entries)
        finished_runs = jnp.where(is_free, stream.places, total) // work.num_episodes
        closed = _scatter(stream.closed, finished_runs, jax.vmap(work.close)(runs))

        queued = jnp.minimum(stream.next_place + span * (jnp.cumsum(is_free, dtype=jnp.int32) - 1), total)
        places = jnp.where(is_free, queued, stream.places + goes_on)
        fresh = jax.vmap(start)(places)
        runs = fresh if span == 1 else jax.vmap(trees.select)(is_free, fresh, runs)
        states = jax.vmap(trees.select)(ended & (places < total), jax.vmap(lane.begin_episode)(runs), stream.states)
        next_place = jnp.minimum(stream.next_place + span * is_free.sum(dtype=jnp.int32), total)
        return _Stream(states, places, next_place, entries, closed)

    def refill_and_play(stream: _Stream) -> _Stream:
        stream = refill(stream)
        has_more = (stream.next_place < total) | run_goes_on(stream.places)
        return stream._replace(states=_until_worth_refilling(lane, stream.states, has_more))

    def is_unfinished(stream: _Stream) -> jax.Array:
        return trees.in_any_game(jnp.any(stream.places < total) | (stream.next_place < total))

    work.report(jnp.arange(2.0))
    state = jax.eval_shape(lambda: lane.blank_episode(work.start(jnp.int32(0))))
    run, entries = jax.eval_shape(lane.end_episode, state)
    all_idle = _Stream(
        states=trees.zeros(state, work.num_lanes),
        places=jnp.full(work.num_lanes, total, jnp.int32),
        next_place=jnp.int32(0),
        entries=trees.zeros(entries, total),
        closed=trees.zeros(jax.eval_shape(work.close, run), work.num_runs),
    )
    done = jax.lax.while_loop(is_unfinished, refill_and_play, all_idle)
    by_run = jax.tree.map(lambda leaf: leaf.reshape(work.num_runs, work.num_episodes, *leaf.shape[1:]), done.entries)
    return by_run, done.closed


DRIVERS = {"lockstep": lockstep, "streaming": streaming}


def _until_all_end(lane: Lane, state: EpisodeState) -> EpisodeState:
    def any_alive(state: EpisodeState) -> jax.Array:
        return trees.in_any_game(state.alive)

    def step(state: EpisodeState) -> EpisodeState:
        return lane.step(state if state.alive.ndim else state.replace(alive=_true_if_shared(state.alive)))

    num_blocks = math.ceil(lane.env.max_steps / lane.job.costs.steps_between_checks)
    if num_blocks == lane.env.max_steps:
        return jax.lax.while_loop(any_alive, step, state)

    def block(state: EpisodeState) -> EpisodeState:
        return jax.lax.fori_loop(0, math.ceil(lane.env.max_steps / num_blocks), lambda _, s: lane.step(s), state)

    # Each counter that all games share would be a kernel of its own.
    state = state.replace(alive=_for_each_game(state.alive, state.run.streams))
    return block(state) if num_blocks == 1 else jax.lax.while_loop(any_alive, block, state)


@jax.custom_batching.custom_vmap
def _for_each_game(flags: jax.Array, of_each_game: PyTree) -> jax.Array:
    """Returns `flags`, with an axis for every `vmap` that the second argument has one for."""
    return flags


@_for_each_game.def_vmap
def _along_the_batch(axis_size: int, in_batched: list[Any], flags: jax.Array, of_each_game: PyTree) -> Any:
    flags = flags if in_batched[0] else jnp.broadcast_to(flags, (axis_size, *flags.shape))
    return _for_each_game(flags, of_each_game), True


@jax.custom_batching.custom_vmap
def _true_if_shared(alive: jax.Array) -> jax.Array:
    """Returns `alive`, given that some game is. If no `vmap` makes it differ by game, that is a constant.

    So where all games end together, the compiler drops all that would hold a finished one.
    """
    return jnp.ones_like(alive)


@_true_if_shared.def_vmap
def _differs_by_game(axis_size: int, in_batched: list[bool], alive: jax.Array) -> tuple[jax.Array, bool]:
    return (alive, True) if in_batched[0] else (_true_if_shared(alive), False)


class _Waiting(NamedTuple):
    """The `[lane]` states between two refills, and the steps that finished lanes have spent waiting since the last."""

    states: EpisodeState
    steps_lost: jax.Array


def _until_worth_refilling(lane: Lane, states: EpisodeState, has_more: jax.Array) -> EpisodeState:
    """Steps `[lane]` states. Only those that have more to play count as waiting once they have ended."""
    step_all = jax.vmap(lane.step)
    if (num_steps := min(lane.job.costs.steps_between_checks, lane.env.max_steps)) > 1:
        return jax.lax.fori_loop(0, num_steps, lambda _, states: step_all(states), states)

    def step(waiting: _Waiting) -> _Waiting:
        states = step_all(waiting.states)
        is_waiting = has_more & ~jax.vmap(jnp.any)(states.alive)
        return _Waiting(states, waiting.steps_lost + is_waiting.sum(dtype=jnp.int32))

    def goes_on(waiting: _Waiting) -> jax.Array:
        has_waited_enough = waiting.steps_lost >= tuning.STEPS_THAT_A_REFILL_COSTS * len(has_more)
        return trees.in_any_game(waiting.states.alive) & ~trees.in_any_game(has_waited_enough)

    return jax.lax.while_loop(goes_on, step, _Waiting(states, jnp.int32(0))).states


def _scatter(columns: PyTree, places: jax.Array, values: PyTree) -> PyTree:
    return jax.tree.map(lambda column, new: column.at[places].set(new, mode="drop"), columns, values)
