"""Gives each device of a mesh one piece of a job. Devices never talk to each other while they play."""

import contextlib
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxeval._errors import BadType
from jaxeval._jax_versions import current_mesh, shard_map
from jaxeval.core.trees import PyTree
from jaxeval.engine.job import Job
from jaxeval.engine.pieces import Grid, Piece, piece_of

_AXES = ("case", "run")


def on_mesh(job: Job, mesh: Any) -> Job:
    """Returns the job on every device of `mesh`, arranged as the grid with the least padding."""
    if not isinstance(mesh, Mesh) or mesh.empty:
        raise BadType(f"mesh must be a jax.sharding.Mesh, such as Mesh(jax.devices(), 'devices'), got {mesh!r}.")
    grids = [Grid(rows, mesh.size // rows) for rows in range(1, mesh.size + 1) if mesh.size % rows == 0]
    grid = min(grids, key=lambda grid: grid.num_games(job))
    device = (mesh.local_devices or list(mesh.devices.flat))[0]
    arranged = Mesh(mesh.devices.reshape(grid), _AXES)
    job, everywhere = job.replace(mesh=arranged, device=device, platform=device.platform), PartitionSpec()
    if not NamedSharding(arranged, everywhere).is_fully_addressable:
        return job  # Each host has the same values, and jit hands them to its own devices.
    with own_mesh(job):
        return jax.device_put(job, NamedSharding(arranged, everywhere))


def own_mesh(job: Job) -> Any:
    """Returns a context that, for a job with a mesh, sets aside any other that the caller has made current."""
    return contextlib.nullcontext() if job.mesh is None else current_mesh(job.mesh)


def grid_of_devices(job: Job) -> Grid:
    return Grid() if job.mesh is None else Grid(job.mesh.shape["case"], job.mesh.shape["run"])


def on_each_device(job: Job, play: Callable[[Piece, Any], PyTree]) -> PyTree:
    """Has each device play its piece. Returns the `[case, run, ...]` whole, which stays spread if the counts divide.

    `play` also takes whether its device is the first.
    """
    grid = grid_of_devices(job)
    if job.mesh is None:
        return play(piece_of(job, grid, 0, 0), True)

    def on_device(job: Job) -> PyTree:
        row, column = jax.lax.axis_index("case"), jax.lax.axis_index("run")
        return play(piece_of(job, grid, row, column * grid.num_runs(job)), (row == 0) & (column == 0))

    whole, places = shard_map(on_device, job.mesh, PartitionSpec(*_AXES))(job), _places_of_cases(job, grid)
    return jax.tree.map(lambda leaf: leaf[places][:, : job.num_runs], whole)


def _places_of_cases(job: Job, grid: Grid) -> Any:
    """Returns where each case of the job stands once the pieces are joined."""
    if grid.rows == 1 or len(job.cohorts) == 1:
        return slice(job.num_cases)
    sizes, places = grid.cohort_sizes(job), jnp.zeros(job.num_cases, jnp.int32)
    for cohort, size, start in zip(job.cohorts, sizes, np.cumsum([0, *sizes[:-1]]), strict=True):
        row, offset = np.divmod(np.arange(len(cohort.cases)), size)
        places = places.at[cohort.cases].set((row * sum(sizes) + start + offset).astype(np.int32))
    return places
