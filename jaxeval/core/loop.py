"""Plays every run of a job in chunks, inside one `jit`, writing each chunk straight into the result."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxeval.core import budget, trees
from jaxeval.core.placement import Share, spread
from jaxeval.core.run import Job, Run
from jaxeval.core.trees import PyTree, Shapes

_PROGRESS_UPDATES = 200  # At most.


@jax.jit
def play_job(job: Job) -> dict[str, Any]:
    """Returns the entries of the result, each `[case, run, ...]`."""
    return _play_share(job, Share(job)) if job.mesh is None else spread(job, _play_share)


def _play_share(job: Job, share: Share) -> dict[str, Any]:
    plans = [Plan(job, share, index) for index in range(len(job.cohorts))]
    shapes = functools.reduce(_common_entries, (plan.entries for plan in plans))
    result_bytes = share.num_rows * share.num_runs * trees.num_bytes(shapes)
    size = f"{job.num_cases:,} cases x {job.num_runs:,} runs x {job.num_episodes:,} episodes"
    way_out = "Lower num_runs or num_episodes"
    if job.record is not None:
        size, way_out = f"{size} with its recording", f"{way_out}, or pass record a function that keeps less"
    budget.require_memory(job.mesh, result_bytes, f"A result of {size}", f"{way_out}.")
    for plan in plans:
        games = plan.case_chunks.size * plan.run_chunks.size
        way_out = "Lower batch_size" if games > 1 else "Lower num_episodes or the capacity of the history"
        needed = result_bytes + games * plan.bytes_per_game
        budget.require_memory(job.mesh, needed, f"Playing {games:,} games at a time", f"{way_out}.")

    result, done = trees.zeros(shapes, share.num_rows, share.num_runs), 0
    for plan in plans:
        result = plan.play_into(result, done / share.num_rows, (done + len(plan.cases)) / share.num_rows)
        done += len(plan.cases)
    if job.on_progress is not None:
        # Callbacks are unordered, as several devices require, so this one is made to wait for the result.
        _report(job, share.leads, jnp.float32(1), after=result["invalid"].any())
    return result


def _report(job: Job, due: Any, share_done: jax.Array, after: Any = None) -> None:
    if (on_progress := job.on_progress) is not None:
        jax.lax.cond(
            due, lambda: jax.debug.callback(lambda done, _: on_progress(done), share_done, after), lambda: None
        )


@dataclasses.dataclass(frozen=True)
class _Chunks:
    """Even chunks of `total` items. The last overlaps the one before and repeats a few games, in place of padding."""

    total: int
    at_most: int

    @property
    def count(self) -> int:
        return math.ceil(self.total / self.at_most)

    @property
    def size(self) -> int:
        return math.ceil(self.total / self.count)

    def indices(self, chunk: jax.Array) -> jax.Array:
        return (jnp.minimum(chunk * self.size, self.total - self.size) + jnp.arange(self.size)).astype(jnp.int32)


class Plan:
    """How the games of one cohort are split into chunks, and the shapes that one game gives."""

    def __init__(self, job: Job, share: Share, index: int) -> None:
        self.job, self.share, self.cohort = job, share, job.cohorts[index]
        self.cases, self.rows = share.cases[index], share.rows[index]
        self._carried: Shapes = None
        # Behind its own jit, the game is traced once: for its shapes here, and then reused under vmap.
        self._game = jax.jit(self._play_game, inline=True)
        scalar, progress = jnp.zeros((), jnp.int32), jnp.zeros(2, jnp.float32)
        self.entries = self._game.eval_shape(scalar, scalar, progress)
        self.bytes_per_game = trees.num_bytes((self.entries, self._carried))
        batch_size = job.batch_size or budget.default_batch_size(job.mesh, job.platform, self.bytes_per_game)
        self.run_chunks = _Chunks(share.num_runs, batch_size)
        self.case_chunks = _Chunks(len(self.cases), batch_size // self.run_chunks.size)

    def play_into(self, result: PyTree, start: float, end: float) -> PyTree:
        """Plays every chunk, taking the progress of the job from `start` to `end`."""
        num_chunks = self.case_chunks.count * self.run_chunks.count

        def play_chunk(chunk: jax.Array, result: PyTree) -> PyTree:
            members = self.case_chunks.indices(chunk // self.run_chunks.count)
            columns = self.run_chunks.indices(chunk % self.run_chunks.count)
            runs = jnp.minimum(self.share.first_run + columns, self.job.num_runs - 1).astype(jnp.int32)
            progress = start + (end - start) * jnp.stack([chunk, chunk + 1]).astype(jnp.float32) / num_chunks
            entries = _map(lambda case: _map(lambda run: self._game(case, run, progress), runs), self.cases[members])
            if len(members) == self.share.num_rows and len(runs) == self.share.num_runs:
                return entries

            def write(whole: jax.Array, part: jax.Array) -> jax.Array:
                index = self.rows[members][:, None], columns
                return whole.at[index].set(part, unique_indices=True, mode="promise_in_bounds")

            return _merge(write, result, entries)

        return jax.lax.fori_loop(0, num_chunks, play_chunk, result)

    def _play_game(self, case: jax.Array, run: jax.Array, progress: jax.Array) -> dict[str, Any]:
        game = Run(self.job, self.cohort, case, run)
        self._carried = trees.shapes_of(game.carried())
        return game.play(functools.partial(self._after_episode, progress))

    def _after_episode(self, progress: jax.Array, episode: jax.Array) -> None:
        """Tells the host when an episode takes the job past another small share of its work."""
        before, after = progress[0] + (progress[1] - progress[0]) * (episode + jnp.arange(2)) / self.job.num_episodes
        due = jnp.floor(after * _PROGRESS_UPDATES) > jnp.floor(before * _PROGRESS_UPDATES)
        _report(self.job, due & self.share.leads, jnp.minimum(after, 1 - 1 / _PROGRESS_UPDATES).astype(jnp.float32))


def _map(function: Callable[[jax.Array], PyTree], indices: jax.Array) -> PyTree:
    """`vmap`, but a lone index adds no axis to the computation, where it would hinder vectorisation."""
    if len(indices) == 1:
        return jax.tree.map(lambda leaf: leaf[None], function(indices[0]))
    return jax.vmap(function)(indices)


def _merge(combine: Callable[[Any, Any], Any], first: PyTree, second: PyTree) -> PyTree:
    """Maps `combine` over two pytrees whose dicts may have different keys. An entry that only one has is kept."""

    def merge_node(a: Any, b: Any) -> Any:
        if not (isinstance(a, dict) and isinstance(b, dict)):
            return combine(a, b)
        return a | b | {key: _merge(combine, a[key], b[key]) for key in a if key in b}

    return jax.tree.map(merge_node, first, second, is_leaf=lambda node: isinstance(node, dict))


def _common_entries(first: dict[str, Shapes], second: dict[str, Shapes]) -> dict[str, Shapes]:
    """Returns shapes that hold the entries of two cohorts."""
    metrics = [trees.describe(entries["metrics"]) for entries in (first, second)]
    if metrics[0] != metrics[1]:
        raise ValueError(f"The tasks of one pool need the same metrics, got {metrics[0]} and {metrics[1]}.")

    def require_same(a: Any, b: Any) -> Any:
        if (shapes := trees.describe(a)) != (other := trees.describe(b)):
            raise ValueError(f"{shapes} against {other}")
        return a

    try:
        return _merge(require_same, first, second)
    except ValueError as error:
        raise ValueError(
            f"The cases give arrays that do not fit in one result: {error}. Evaluate those seats or kinds apart, "
            "or pass record a function that keeps only what they have in common."
        ) from None
