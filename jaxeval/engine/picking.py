"""Traces the user's function for `record`, as it is at this call."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxeval._errors import BadType
from jaxeval._tracing.checks import without_checks
from jaxeval._tracing.programs import traced
from jaxeval._tracing.purity import Watch
from jaxeval.core.step import Step
from jaxeval.engine.job import Job
from jaxeval.engine.lane import Lane


def is_recording(record: Any) -> bool:
    if not (record is None or isinstance(record, bool) or callable(record)):
        raise BadType(f"record must be True or a function that picks from a Step, got {record!r}.")
    return record is not None and record is not False


def with_picker(job: Job, record: bool | Callable[[Step], Any] | None) -> Job:
    """Returns the job with a program for each cohort that picks from its steps."""
    if not callable(record):
        return job
    with without_checks():
        steps = _steps.eval_shape(job)
    programs = [Watch(record).checked(functools.partial(traced, record, step), "record") for step in steps]
    return job.replace(cohorts=tuple(one.replace(record=own) for one, own in zip(job.cohorts, programs, strict=True)))


@jax.jit
def _steps(job: Job) -> list[Step]:
    """Returns a whole `Step` of each cohort."""
    lanes = [Lane.of(job, cohort, cohort.cases[0]) for cohort in job.cohorts]
    return [lane.last_row(lane.blank_episode(lane.begin_run(jnp.int32(0)))) for lane in lanes]
