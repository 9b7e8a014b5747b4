"""Plays every run of a job in chunks that fit in memory, inside one `jit`, writing each straight into the result."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxeval._io.progress import show_progress
from jaxeval.core import trees
from jaxeval.core.switching import Schedule
from jaxeval.core.trees import PyTree, Shapes
from jaxeval.engine import budget
from jaxeval.engine.digests import digests_of
from jaxeval.engine.drivers import lockstep
from jaxeval.engine.job import Job
from jaxeval.engine.lane import Lane
from jaxeval.engine.placement import spread
from jaxeval.results.protocol import KnownMetrics

_PROGRESS_UPDATES = 200  # At most.


@jax.jit
def play_job(job: Job) -> dict[str, Any]:
    """Returns the fields of the `Result` that come from the device. Its arrays are `[case, run, ...]`."""
    return spread(job, _play_share) | {"digests": digests_of(job)}


def _play_share(job: Job, rows: list[Any], runs: jax.Array, leads: Any) -> dict[str, Any]:
    plans = [Plan(Lane.checked(job, cohort), len(runs)) for cohort in job.cohorts]
    shapes = functools.reduce(_common_entries, (plan.entries for plan in plans))
    _require_memory(job, plans, len(runs), shapes)

    def report(start: int, size: int, shares: jax.Array) -> None:
        """Tells the host when a piece of a cohort takes the job past another small share of its work."""
        before, after = (start + size * shares) / job.num_cases
        due = jnp.floor(after * _PROGRESS_UPDATES) > jnp.floor(before * _PROGRESS_UPDATES)
        _report(job, due & leads, before.astype(jnp.float32))

    result, done = trees.zeros(shapes, job.num_cases, len(runs)), 0
    for plan, own_rows in zip(plans, rows, strict=True):
        result = plan.play_into(result, own_rows, runs, functools.partial(report, done, len(own_rows)))
        done += len(own_rows)
    # Callbacks are unordered, as several devices require, so this one is made to wait for the result.
    _report(job, leads, jnp.float32(1), after=result["invalid"].any())
    return result | {"known_metrics": _known_metrics([plan.lane for plan in plans])}


class Plan:
    """How the games of one cohort are split into chunks.

    Attributes:
        entries: the shapes of what one run adds to the result.
        held_bytes: what one game holds from step to step, with those entries.
        cases_at_a_time: the cases in a chunk.
        runs_at_a_time: the runs of each.
    """

    def __init__(self, lane: Lane, num_runs: int) -> None:
        def without_playing() -> tuple[PyTree, PyTree]:
            run, entries = lane.end_episode(lane.blank_episode(lane.begin_run(jnp.int32(0))))
            return trees.zeros(entries, job.num_episodes) | lane.run_entries(run), (run.game, run.players)

        self.lane, job = lane, lane.job
        self.entries, held = jax.eval_shape(without_playing)
        self.held_bytes = trees.num_bytes((self.entries, held, lane.shapes.obs))
        passing = lane.shapes.working_bytes + sum(player.shapes.working_bytes for player in lane.players)
        if job.switching is not None and not isinstance(job.switching, Schedule):  # Each run has its own opponent.
            passing += trees.num_bytes([player.agent for player in lane.players[1:]])
        limit = budget.memory_limit(job.device, job.mesh)
        batch_size = job.batch_size or budget.default_batch_size(job.platform, limit, self.held_bytes + passing)
        self.runs_at_a_time = _even_size(num_runs, batch_size)
        self.cases_at_a_time = _even_size(len(lane.cohort.cases), batch_size // self.runs_at_a_time)

    def play_into(self, result: PyTree, rows: jax.Array, runs: jax.Array, report: Callable[[Any], None]) -> PyTree:
        """Plays the `[run]` indices for every case of the cohort, into its `[case]` rows of `result`."""
        cases, run_chunks = self.lane.cohort.cases, math.ceil(len(runs) / self.runs_at_a_time)
        num_chunks = math.ceil(len(cases) / self.cases_at_a_time) * run_chunks

        def play_chunk(chunk: jax.Array, result: PyTree) -> PyTree:
            members = _chunk(chunk // run_chunks, self.cases_at_a_time, len(cases))
            columns = _chunk(chunk % run_chunks, self.runs_at_a_time, len(runs))

            def play_case(case: jax.Array) -> PyTree:
                return lockstep(self.lane.for_case(case), runs[columns], lambda x: report((chunk + x) / num_chunks))

            def write(whole: jax.Array, part: jax.Array) -> jax.Array:
                index = rows[members][:, None], columns
                return whole.at[index].set(part, unique_indices=True, mode="promise_in_bounds")

            entries = trees.map_over(play_case, cases[members])
            is_whole = len(members) == self.lane.job.num_cases and len(columns) == len(runs)
            return entries if is_whole else _merge(write, result, entries)

        return jax.lax.fori_loop(0, num_chunks, play_chunk, result)


def _even_size(total: int, at_most: int) -> int:
    return math.ceil(total / math.ceil(total / at_most))


def _chunk(index: jax.Array, size: int, total: int) -> jax.Array:
    """Returns the items of a chunk. The last overlaps the one before and repeats a few games, in place of padding."""
    return (jnp.minimum(index * size, total - size) + jnp.arange(size)).astype(jnp.int32)


def _require_memory(job: Job, plans: list[Plan], num_runs: int, entries: Shapes) -> None:
    limit, result_bytes = budget.memory_limit(job.device, job.mesh), job.num_cases * num_runs * trees.num_bytes(entries)
    size = f"{job.num_cases:,} cases x {num_runs:,} runs x {job.num_episodes:,} episodes"
    way_out = "Lower num_runs or num_episodes"
    if job.record is not None:
        size, way_out = f"{size} with its recording", f"{way_out}, or pass record a function that keeps less"
    budget.require_memory(limit, result_bytes, f"A {'result' if job.mesh is None else 'share'} of {size}", way_out)
    for plan in plans:
        games = plan.cases_at_a_time * plan.runs_at_a_time
        way_out = "Lower batch_size" if games > 1 else "Lower num_episodes or the capacity of the history"
        needed = result_bytes + games * plan.held_bytes
        budget.require_memory(limit, needed, f"Playing {games:,} games at a time", way_out)


def _report(job: Job, due: Any, share_done: jax.Array, after: Any = None) -> None:
    if job.progress:
        tell = functools.partial(jax.debug.callback, lambda done, _: show_progress(done), share_done, after)
        jax.lax.cond(due, tell, lambda: None)


def _known_metrics(lanes: list[Lane]) -> KnownMetrics:
    counts = frozenset.intersection(*(lane.shapes.flag_metrics for lane in lanes))
    flags = [name for name in counts if all(name in one.shapes.max_metrics or one.env.max_steps == 1 for one in lanes)]
    return KnownMetrics(tuple(sorted(flags)), tuple(sorted(counts.difference(flags))))


def _merge(combine: Callable[[Any, Any], Any], first: PyTree, second: PyTree) -> PyTree:
    """Maps `combine` over two pytrees whose dicts may have different keys. An entry that only one has is kept."""

    def merge_node(a: Any, b: Any) -> Any:
        if not (isinstance(a, dict) and isinstance(b, dict)):
            return combine(a, b)
        return a | b | {key: _merge(combine, a[key], b[key]) for key in a if key in b}

    return jax.tree.map(merge_node, first, second, is_leaf=lambda node: isinstance(node, dict))


def _common_entries(first: dict[str, Shapes], second: dict[str, Shapes]) -> dict[str, Shapes]:
    """Returns shapes that hold the entries of two cohorts."""
    if not trees.alike(first["metrics"], second["metrics"]):
        ours, theirs = (trees.describe(entries["metrics"]) for entries in (first, second))
        raise ValueError(f"The tasks of one pool need the same metrics, got {ours} and {theirs}.")

    def require_same(a: Any, b: Any) -> Any:
        if not trees.alike(a, b):
            raise ValueError(f"{trees.describe(a)} against {trees.describe(b)}")
        return a

    try:
        return _merge(require_same, first, second)
    except ValueError as error:
        raise ValueError(
            f"The cases give arrays that do not fit in one result: {error}. Evaluate those seats or kinds apart, "
            "or pass record a function that keeps only what they have in common."
        ) from None
