"""Replicates of rank statistics from how often each score is drawn, so that the scores are sorted only once.

Each function takes `[run, task]` scores. It returns one that maps `[run, task or 1, replicate]` drawn runs, an array
for each sample, to `[replicate]` values.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from jaxeval.stats.moments import average

FEW_RUNS = 32


def iqm_by_counts(scores: jax.Array) -> Callable[..., jax.Array]:
    order, cut = jnp.argsort(scores.ravel()), scores.size // 4
    ordered = scores.ravel()[order, None]
    centre = jnp.nan_to_num(ordered[scores.size // 2], posinf=0, neginf=0)

    def replicates(runs: jax.Array) -> jax.Array:
        counts = _times_drawn(runs, scores.shape).reshape(scores.size, -1)[order]
        ends = jnp.cumsum(counts, 0)
        kept = jnp.clip(ends, cut, scores.size - cut) - jnp.clip(ends - counts, cut, scores.size - cut)
        return centre + jnp.where(kept > 0, kept.astype(scores.dtype) * (ordered - centre[None]), 0).sum(0) / (
            scores.size - 2 * cut
        )

    return replicates


def improvement_by_counts(x: jax.Array, y: jax.Array) -> Callable[..., jax.Array]:
    order, tasks = jnp.argsort(y, 0), jnp.arange(y.shape[1])
    # For each score of x, how many of its task's scores in y lie below it, and how many do not lie above.
    places = [
        jax.vmap(lambda theirs, ours, side=side: jnp.searchsorted(theirs, ours, side), 1, 1)(y[order, tasks], x)
        for side in ("left", "right")
    ]

    def replicates(x_runs: jax.Array, y_runs: jax.Array) -> jax.Array:
        below = jnp.pad(jnp.cumsum(_times_drawn(y_runs, y.shape)[order, tasks], 0), ((1, 0), (0, 0), (0, 0)))
        half_wins = (below[places[0], tasks] + below[places[1], tasks]).astype(jnp.result_type(x, y))
        return average(_times_drawn(x_runs, x.shape).astype(half_wins.dtype) * half_wins, (0, 1)) / (2 * len(y))

    return replicates


def _times_drawn(runs: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """Returns `[run, task, replicate]` counts."""
    if len(runs) <= FEW_RUNS:  # Comparing all pairs beats a scatter here.
        counts = sum(
            (drawn[None] == jnp.arange(len(runs), dtype=runs.dtype)[:, None, None]).astype(jnp.int32) for drawn in runs
        )
    else:
        width = runs[0].size
        slots = (runs.reshape(-1, width) * width + jnp.arange(width, dtype=jnp.int32)[None]).ravel()
        counts = jnp.zeros_like(slots).at[slots].add(1, mode="promise_in_bounds").reshape(runs.shape)
    return jnp.broadcast_to(counts, (*shape, runs.shape[-1]))
