"""Plays a job: as one program, or in pieces from the host where that pays."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxeval._arguments import is_concrete
from jaxeval._devices import host_device
from jaxeval._io.progress import show_progress
from jaxeval._tracing import host_calls
from jaxeval._tracing.checks import without_checks
from jaxeval.engine import budget, tuning
from jaxeval.engine.batches import play_in_batches
from jaxeval.engine.host import play_in_pieces
from jaxeval.engine.job import Job
from jaxeval.engine.mesh import on_each_device
from jaxeval.engine.pieces import Piece
from jaxeval.engine.plan import Plan, make_plan
from jaxeval.results.protocol import Cases

_MOST_PROGRESS_UPDATES = 200


def play(job: Job, cases: Cases) -> dict[str, Any]:
    """Returns the fields of the `Result` that come from play. An error from a policy in Python names its case."""
    if job.calls_python and job.token is None:
        with host_calls.watching(cases.titles) as token:
            return jax.block_until_ready(play(job.replace(token=np.int32(token)), cases))
    if jax.config.values["jax_disable_jit"]:  # NumPy's arrays would stay so, and cannot be indexed under vmap.
        job = jax.device_put(job)
    plan = make_plan(job, _most_workers(job))
    fields = play_in_pieces(job, plan) if plan.num_workers else play_as_one_program(job, plan)
    return fields | {"known_metrics": plan.known_metrics}


def runs_worth_a_call(job: Job) -> int:
    """Returns how many runs fill the device and hide the cost of a call; 1 with a callback, whose time is unknown."""
    members = [
        one for party in (job.tasks, job.agents, job.opponents) for kind in party.kinds for one in kind.roles.values()
    ]
    if any(program.code.signature.is_opaque for member in members for program in member.programs.values()):
        return 1
    with without_checks():
        by_work = int(job.num_runs * tuning.WORK_WORTH_A_CALL / make_plan(job, 0).work)
    return max(by_work, job.costs.free_lanes // job.num_cases)


@functools.partial(jax.jit, static_argnames="plan")
def play_as_one_program(job: Job, plan: Plan) -> dict[str, Any]:
    """Returns the `[case, ...]` fields. This is what runs under a user's `jit`, and on a mesh."""

    def play_piece(piece: Piece, is_first_device: Any) -> dict[str, Any]:
        def report(shares: jax.Array) -> None:
            before, after = jnp.floor(shares * _MOST_PROGRESS_UPDATES)
            _report(job, (after > before) & is_first_device, shares[0].astype(jnp.float32))

        entries, run_entries = play_in_batches(piece, plan, report=report)
        # Callbacks are unordered, as several devices require, so this one is made to wait for the result.
        _report(job, is_first_device, jnp.float32(1), after=entries["invalid"].any())
        return entries | run_entries

    return on_each_device(job, play_piece) | {"return_bounds": job.return_bounds}


def _most_workers(job: Job) -> int:
    """Returns the threads that may start programs; 0 if the job has to be one program."""
    # Under jit, even what is made from known values is traced.
    leaves = jax.tree.leaves((job, jax.device_put(job.first_run)))
    if job.mesh is not None or jax.config.values["jax_disable_jit"] or not all(map(_is_on_one_device, leaves)):
        return 0
    return budget.num_cores() if job.platform == "cpu" else 1


def _is_on_one_device(leaf: Any) -> bool:
    """Programs that span devices must not be started from several threads, where they could wait for each other."""
    return is_concrete(leaf) and (not isinstance(leaf, jax.Array) or len(leaf.sharding.device_set) == 1)


def _report(job: Job, is_due: Any, share_done: jax.Array, after: Any = None) -> None:
    if job.progress and host_device() is not None:  # JAX runs a callback on that device.
        tell = functools.partial(jax.debug.callback, lambda done, _: show_progress(done), share_done, after)
        jax.lax.cond(is_due, tell, lambda: None)
