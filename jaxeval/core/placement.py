"""Spreads the games of a job over the devices of a mesh. Devices never talk to each other while they play."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxeval.core.run import Job
from jaxeval.core.trees import PyTree

_AXES = ("case", "run")


class Share:
    """The part of a job that one device plays.

    Attributes:
        cases: for each cohort, its `[case]` global indices.
        rows: likewise, where they go among the `num_rows` of this device's result.
        first_run: the index of its first run. Runs past the job's last repeat that one.
        leads: whether it reports the progress.
    """

    def __init__(self, job: Job, grid: tuple[int, int] = (1, 1), place: tuple[Any, Any] = (0, 0)) -> None:
        self.num_runs = math.ceil(job.num_runs / grid[1])
        self.first_run, self.leads = place[1] * self.num_runs, (place[0] == 0) & (place[1] == 0)
        sizes = _cases_per_device(job, grid[0])
        self.num_rows = sum(sizes)
        if grid[0] == 1:
            self.cases = self.rows = [cohort.cases for cohort in job.cohorts]
            return
        self.rows = [start + jnp.arange(size) for start, size in zip(np.cumsum([0, *sizes]), sizes, strict=False)]
        self.cases = [
            cohort.cases.at[place[0] * size + jnp.arange(size)].get(mode="clip")
            for cohort, size in zip(job.cohorts, sizes, strict=True)
        ]


def placed(job: Job, mesh: Any) -> Job:
    """Returns the job on every device of `mesh`, arranged as a grid of cases by runs with the least padding."""
    if not isinstance(mesh, Mesh) or mesh.empty:
        raise TypeError(f"mesh must be a jax.sharding.Mesh, such as Mesh(jax.devices(), 'devices'), got {mesh!r}.")

    def games_per_device(rows: int) -> int:
        return sum(_cases_per_device(job, rows)) * math.ceil(job.num_runs / (mesh.size // rows))

    rows = min((count for count in range(1, mesh.size + 1) if mesh.size % count == 0), key=games_per_device)
    grid = Mesh(mesh.devices.reshape(rows, -1), _AXES)
    job = job.replace(mesh=grid, platform=mesh.devices.flat[0].platform)
    if not (everywhere := NamedSharding(grid, PartitionSpec())).is_fully_addressable:
        return job  # Each host has the same values, and jit hands them to its own devices.
    with own_mesh(job):
        return jax.device_put(job, everywhere)


def own_mesh(job: Job) -> Any:
    """Returns a context that sets aside any mesh that the caller has made current."""
    assert job.mesh is not None
    return jax.sharding.use_abstract_mesh(job.mesh.abstract_mesh)


def spread(job: Job, play: Callable[[Job, Share], PyTree]) -> PyTree:
    """Runs `play` on each device and returns the `[case, run, ...]` whole, which stays spread if the counts divide."""
    assert job.mesh is not None
    grid = job.mesh.shape["case"], job.mesh.shape["run"]

    def on_device(job: Job) -> PyTree:
        return play(job, Share(job, grid, (jax.lax.axis_index("case"), jax.lax.axis_index("run"))))

    whole = jax.shard_map(
        on_device, mesh=job.mesh, in_specs=PartitionSpec(), out_specs=PartitionSpec(*_AXES), check_vma=False
    )(job)
    if grid[0] == 1 or len(job.cohorts) == 1:
        rows: Any = slice(job.num_cases)
    else:
        sizes, rows = _cases_per_device(job, grid[0]), jnp.zeros(job.num_cases, jnp.int32)
        for cohort, size, start in zip(job.cohorts, sizes, np.cumsum([0, *sizes]), strict=False):
            device, offset = np.divmod(np.arange(len(cohort.cases)), size)
            rows = rows.at[cohort.cases].set((device * sum(sizes) + start + offset).astype(np.int32))
    return jax.tree.map(lambda leaf: leaf[rows][:, : job.num_runs], whole)


def _cases_per_device(job: Job, num_devices: int) -> list[int]:
    return [math.ceil(len(cohort.cases) / num_devices) for cohort in job.cohorts]
