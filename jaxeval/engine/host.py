"""Plays a job from the host, with a call for each piece.

Threads then keep every core busy, an interrupt takes effect between two calls, and progress needs no callback.
"""

import concurrent.futures
import functools
import itertools
import math
import threading
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxeval._io.progress import progress_bar
from jaxeval._tracing import host_calls
from jaxeval.core import trees
from jaxeval.core.trees import PyTree
from jaxeval.engine.batches import play_in_batches
from jaxeval.engine.job import Job
from jaxeval.engine.pieces import cases_in_row, piece_of
from jaxeval.engine.plan import Plan

_ALIGNMENT = 64  # A CPU device takes over an array that starts on such a byte, without a copy.


class Played(NamedTuple):
    """What a piece gives.

    Attributes:
        entries: `[case, run, episode, ...]`, with keys as their data, which NumPy can hold.
        run_entries: `[case, run, ...]` what whole runs give, in the same form.
        carried: what the piece with the next episodes of these runs starts from.
        return_bounds: those of the whole job. They come along, since a program of their own would have to compile.
    """

    entries: PyTree
    run_entries: PyTree
    carried: PyTree
    return_bounds: jax.Array | None


@functools.partial(jax.jit, static_argnames="plan")
def play_piece(job: Job, place: jax.Array, carried: PyTree, plan: Plan) -> Played:
    """`place` has the row of the grid, the first run and the first episode."""
    entries, run_entries = play_in_batches(piece_of(job, plan.grid, *place), plan, carried)
    carried = run_entries.pop("carried", None)
    entries, run_entries = jax.tree.map(_without_keys, (entries, run_entries))
    return Played(entries, run_entries, carried, job.return_bounds)


def play_in_pieces(job: Job, plan: Plan) -> dict[str, Any]:
    """Returns what `play_as_one_program` would."""
    grid, on_device = plan.grid, jax.device_put(job)
    num_runs, first_episodes = grid.num_runs(job), range(0, job.num_episodes, plan.num_episodes)
    nothing_carried = trees.zeros(plan.run_entries.get("carried"), sum(grid.cohort_sizes(job)), num_runs)
    # Compiled here, since settings such as `jax.enable_x64` hold for one thread.
    program = play_piece.lower(on_device, np.zeros(3, np.int32), nothing_carried, plan).compile()

    entry_shapes = jax.tree.map(lambda leaf: _with_length(leaf, job.num_episodes), plan.entries)
    run_shapes = {name: shapes for name, shapes in plan.run_entries.items() if name != "carried"}
    allocate = functools.partial(_allocate, leading=(job.num_cases, job.num_runs))
    entries, run_entries = jax.tree.map(allocate, (entry_shapes, run_shapes))
    stop = threading.Event()

    def play_runs(row: int, column: int) -> jax.Array | None:
        """Plays the pieces at one place of the grid, in the order of their episodes. Returns the return bounds."""
        first_run = min(column * num_runs, job.num_runs - num_runs)
        games = cases_in_row(job, grid, row), slice(first_run, first_run + num_runs)
        carried, faults = nothing_carried, np.zeros(4, np.int32)
        for first in first_episodes:
            if stop.is_set():
                return None
            played = program(on_device, np.array([row, first_run, first], np.int32), carried)
            _write(entries, (*games, slice(first, first + plan.num_episodes)), played.entries)
            carried, faults = played.carried, np.where(faults[..., :1] > 0, faults, played.run_entries["faults"])
            advance()
        _write(run_entries, games, played.run_entries | {"faults": faults})
        return played.return_bounds

    with (
        progress_bar(math.prod(grid) * len(first_episodes), shown=job.progress) as advance,
        concurrent.futures.ThreadPoolExecutor(plan.num_workers) as workers,
    ):
        try:
            places = itertools.product(range(grid.rows), range(grid.columns))
            futures = [workers.submit(play_runs, *place) for place in places]
            for future in futures:
                future.result()
        finally:
            stop.set()
            if job.token is not None:
                host_calls.stop(int(job.token))
    is_committed = any(leaf.committed for leaf in jax.tree.leaves(on_device))
    fields = jax.device_put(entries | run_entries, job.device if is_committed else None)
    return jax.tree.map(_with_keys, fields, entry_shapes | run_shapes) | {"return_bounds": futures[0].result()}


def _with_length(leaf: Any, length: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct((length, *leaf.shape[1:]), leaf.dtype)


def _allocate(leaf: Any, leading: tuple[int, ...]) -> np.ndarray:
    leaf = jax.eval_shape(jax.random.key_data, leaf) if _holds_keys(leaf) else leaf
    size = math.prod((*leading, *leaf.shape)) * leaf.dtype.itemsize
    memory = np.empty(size + _ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % _ALIGNMENT
    return memory[start : start + size].view(leaf.dtype).reshape(*leading, *leaf.shape)


def _write(wholes: PyTree, index: tuple[Any, ...], parts: PyTree) -> None:
    for whole, part in zip(jax.tree.leaves(wholes), jax.tree.leaves(parts), strict=True):
        whole[index] = np.asarray(part)


def _holds_keys(leaf: Any) -> bool:
    return jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _without_keys(leaf: jax.Array) -> jax.Array:
    return jax.random.key_data(leaf) if _holds_keys(leaf) else leaf


def _with_keys(leaf: jax.Array, like: Any) -> jax.Array:
    if not _holds_keys(like):
        return leaf
    return jax.random.wrap_key_data(leaf, impl=jax.random.key_impl(jnp.zeros((), like.dtype)))
