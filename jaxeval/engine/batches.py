"""Plays a piece in batches that fit in memory, and writes each straight into the result."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from jaxeval.core import trees
from jaxeval.core.trees import PyTree
from jaxeval.engine.drivers import DRIVERS, Work
from jaxeval.engine.lane import Lane
from jaxeval.engine.pieces import Piece
from jaxeval.engine.plan import Plan
from jaxeval.engine.sharing import joined
from jaxeval.engine.states import RunState

Report: TypeAlias = Callable[[jax.Array], None]
"""Takes the `[2]` shares of some work that are done before and after the next part of it."""


def play_in_batches(
    piece: Piece, plan: Plan, carried: PyTree = None, report: Report = lambda shares: None
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Plays `plan.num_episodes` of each run. `carried` is what the piece with the episodes before has returned.

    Returns the `[case, run, episode, ...]` entries, and the `[case, run, ...]` ones of whole runs. Those include what
    is carried to later episodes, if the plan has any.
    """
    job, num_done = piece.job, 0
    result = trees.zeros((plan.entries, plan.run_entries), job.num_cases, len(piece.runs))
    for index, loop in enumerate(plan.loops):
        num_cases = sum(len(job.cohorts[cohort].cases) for cohort in loop.cohorts)

        def report_loop(shares: jax.Array, num_done: int = num_done, num_cases: int = num_cases) -> None:
            report((num_done + num_cases * shares) / job.num_cases)

        result = _play_loop(piece, plan, index, carried, report_loop, result)
        num_done += num_cases
    return result


def _play_loop(piece: Piece, plan: Plan, index: int, carried: PyTree, report: Report, result: PyTree) -> PyTree:
    """Plays the cohorts of the loop at `index` into `result`."""
    job, loop, resumes = piece.job, plan.loops[index], index in plan.run_entries.get("carried", ())
    cohort, sizes = joined(job, loop.cohorts), [len(job.cohorts[cohort].cases) for cohort in loop.cohorts]
    places = jnp.concatenate([piece.places[cohort] for cohort in loop.cohorts])
    size = loop.batch(sizes, len(piece.runs), plan.num_episodes, plan.batch_size)
    case_spans, run_spans = _spans(sizes, size.num_cases), _spans([len(piece.runs)], size.num_runs)
    num_batches = len(case_spans) * len(run_spans)

    def play_batch(batch: Any, result: PyTree) -> PyTree:
        # These trace faster than `divmod`, which allows for negative numbers.
        per_case_span = np.asarray(len(run_spans), batch.dtype)
        case_span, run_span = jax.lax.div(batch, per_case_span), jax.lax.rem(batch, per_case_span)
        rows, columns = _items(case_spans, case_span, size.num_cases), _items(run_spans, run_span, size.num_runs)
        first_case = cohort.cases[rows[0]]

        # A policy in Python must not be asked about a game twice, so there the repeats are neither played nor written.
        are_new = (
            [_are_new(case_spans, case_span, len(rows)), _are_new(run_spans, run_span, len(columns))]
            if job.calls_python
            else None
        )

        def play_case(case: tuple[jax.Array, Any]) -> PyTree:
            row, is_new = case
            lane = Lane.of(job, cohort, cohort.cases[row], like=first_case, num_games=size.num_cases * size.num_lanes)

            def start(number: jax.Array) -> RunState:
                earlier = trees.take(carried[index], (places[row], columns[number])) if resumes else None
                run = lane.skip_to(lane.begin_run(piece.runs[columns[number]]), piece.first_episode, earlier)
                if are_new is None:
                    return run
                site = is_new & are_new[1][number], lane.case, job.token, index, piece.runs[0]
                return run.replace(site=jnp.stack([jnp.int32(one) for one in site]))

            def close(run: RunState) -> dict[str, Any]:
                return lane.run_entries(run) | ({"carried": {index: lane.kept(run)}} if resumes else {})

            def report_batch(shares: jax.Array) -> None:
                report((batch + shares) / num_batches)

            work = Work(start, close, size.num_runs, plan.num_episodes, size.num_lanes, report_batch)
            entries, run_entries = DRIVERS[loop.driver](lane, work)
            faults = lane.fault_codes.first_of_each_run(entries["invalid"])
            return entries | {"invalid": entries["invalid"] > 0}, run_entries | {"faults": faults}

        def write(whole: jax.Array, part: jax.Array) -> jax.Array:
            if are_new is not None:
                at = jnp.where(are_new[0], places[rows], len(whole)), jnp.where(are_new[1], columns, whole.shape[1])
                return whole.at[at[0][:, None], at[1][None]].set(part, mode="drop")
            spot = whole.at[places[rows][:, None], columns]
            return spot.set(part, unique_indices=size.num_cases <= min(sizes), mode="promise_in_bounds")

        played = trees.map_over(play_case, (rows, are_new and are_new[0]))
        is_whole = len(job.cohorts) == num_batches == 1
        return played if is_whole else trees.merge(write, result, played)

    if num_batches == 1:
        return play_batch(np.int32(0), result)
    return jax.lax.fori_loop(np.int32(0), np.int32(num_batches), play_batch, result)


def _spans(sizes: list[int], length: int) -> np.ndarray:
    """Covers groups of these sizes, which lie end to end, with spans of one `length`. Returns `[span, first and last]`.

    A group's last span overlaps the one before, and so repeats a few games in place of padding.
    """
    spans = []
    for size, start in zip(sizes, np.cumsum([0, *sizes[:-1]]), strict=True):
        firsts = np.minimum(length * np.arange(math.ceil(size / length)), max(size - length, 0))
        spans.append(start + np.stack([firsts, np.minimum(firsts + length, size) - 1], -1))
    return np.concatenate(spans).astype(np.int32)


def _items(spans: np.ndarray, index: Any, length: int) -> jax.Array:
    """Returns the `[length]` items of a span. One that is too short repeats its last."""
    if len(spans) == 1:
        return jnp.arange(length, dtype=jnp.int32)
    first, last = jnp.asarray(spans)[index]
    return jnp.minimum(first + jnp.arange(length, dtype=jnp.int32), last)


def _are_new(spans: np.ndarray, index: Any, length: int) -> jax.Array:
    """Returns `[length]` flags of the items of a span that are no repeats."""
    first, last, last_before = jnp.asarray(np.c_[spans, np.r_[-1, spans[:-1, 1]]], jnp.int32)[index]
    items = first + jnp.arange(length, dtype=jnp.int32)
    return (items > last_before) & (items <= last)
