"""The one way from arguments to play: an evaluation that is checked and traced once, and then plays any runs."""

import contextlib
import dataclasses
import inspect
import zlib
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from jaxeval._arguments import is_concrete, positive_int
from jaxeval._errors import BadType, BadValue
from jaxeval._jax_versions import current_mesh
from jaxeval._tracing.checks import allowing_nans, without_checks
from jaxeval._tracing.spelling import digest_of_array
from jaxeval.core.history import History, HistorySpec
from jaxeval.core.step import Step
from jaxeval.core.switching import describe_switching
from jaxeval.engine.digests import digests_of
from jaxeval.engine.job import Job, make_job, with_runs
from jaxeval.engine.mesh import on_mesh, own_mesh
from jaxeval.engine.pairing import (
    Pairing,
    class_names,
    game_libraries,
    naming,
    notes_on_wrappers,
    seat_names,
    wrappers_in,
)
from jaxeval.engine.picking import is_recording, with_picker
from jaxeval.engine.play import play
from jaxeval.results.notes import describe_fault
from jaxeval.results.protocol import Cases, Fault, Protocol, library_versions
from jaxeval.results.result import Result

_OPTIONS = ("seat", "record", "mesh", *inspect.getfullargspec(make_job).kwonlyargs)


@dataclasses.dataclass(frozen=True, repr=False)
class Evaluation:
    """What `prepare` returns: the games and the players as they were then, checked and traced, with the options.

    Attributes:
        cases: what each case is, as in a `Result`.
        protocol: the other settings.
    """

    cases: Cases
    protocol: Protocol
    _job: Job
    _labels: Any
    _mesh: Mesh | None

    def play(self, *, first_run: int | jax.Array | None = None, num_runs: int | None = None) -> Result:
        """Plays some runs, without tracing again. Each number of runs compiles once.

        Args:
            first_run: the index of the first. By default, the one that `prepare` was given. It may be traced.
            num_runs: how many. By default, as many as `prepare` was given.

        Returns:
            What `evaluate` would return for these runs.
        """
        job = self._job
        if first_run is not None or num_runs is not None:
            num_runs = job.num_runs if num_runs is None else positive_int("num_runs", num_runs)
            job = with_runs(job, job.first_run if first_run is None else first_run, num_runs)
        return self._play(job)

    @classmethod
    def _of(
        cls,
        key: jax.Array,
        pairing: Pairing,
        record: bool | Callable[[Step], Any] | None = None,
        mesh: Mesh | None = None,
        **options: Any,
    ) -> Self:
        if unknown := options.keys() - _OPTIONS:
            raise BadType(f"There is no option {min(unknown)!r}. Those of evaluate are {', '.join(sorted(_OPTIONS))}.")
        with naming(pairing.given), allowing_nans(), _for_tracing(mesh):
            job = with_picker(make_job(key, pairing, is_recording(record), **options), record)
        if mesh is not None and job.calls_python:
            raise BadValue("A policy in Python runs on one host, for one batch at a time. Leave out mesh.")
        cases, tasks = pairing.cases, job.tasks
        if len(tasks.kinds) > 1:
            cases = dataclasses.replace(cases, task_kinds=tuple(tasks.kinds[kind].index for kind in tasks.kind_of))
        return cls(cases, _protocol_of(job, pairing), job, pairing.labels, mesh)

    def _play(self, job: Job, digests: Any = None) -> Result:
        """Plays the job of this evaluation, or one that was cut from it. The caller may know its `digests`."""
        with without_checks():
            on_devices = job if self._mesh is None else on_mesh(job, self._mesh)
            with own_mesh(on_devices):
                fields = play(on_devices, self.cases)
            with _for_tracing(self._mesh):
                fields["digests"] = digests_of(job, self.protocol.versions) if digests is None else digests
        is_traced = not is_concrete(job.first_run)
        changes = {"device": on_devices.device.device_kind, "first_run": None if is_traced else int(job.first_run)}
        result = Result(
            **fields,
            key_data=jax.random.key_data(job.key),
            cases=self.cases,
            protocol=dataclasses.replace(self.protocol, **changes),
            labels=self._labels,
            traced_first_run=job.first_run if is_traced else None,
            keyed_as=job.keyed_as,
        )
        _require_no_made_up_cut(job, result)
        _check_for_nans(result)
        return result

    def __repr__(self) -> str:
        return f"Evaluation({self.protocol.agent} on {self.protocol.env}, {len(self.cases):,} cases)"


def _for_tracing(mesh: Mesh | None) -> contextlib.AbstractContextManager[Any]:
    """What will run on a `mesh` must not be traced for another."""
    return contextlib.nullcontext() if mesh is None else current_mesh(None)


def _protocol_of(job: Job, pairing: Pairing) -> Protocol:
    history = jax.tree.map(lambda one: one.spec, job.history, is_leaf=lambda node: isinstance(node, History))
    by_seat: dict[Any, Any] = job.history if isinstance(job.history, dict) else {None: job.history}
    return Protocol(
        env=class_names(pairing.entrants[0]),
        agent=class_names(pairing.entrants[1]),
        history=None if history is None else repr(history) + _contents_of(job.history),
        history_specs=tuple(by_seat.items()) if all(isinstance(one, HistorySpec) for one in by_seat.values()) else (),
        switching=None if job.switching is None else describe_switching(job.switching),
        share_randomness=job.share_randomness,
        key_type=str(jax.random.key_impl(job.key)),
        versions=library_versions(*game_libraries(pairing.entrants[0])),
        device=job.device.device_kind,
        first_run=int(job.first_run) if is_concrete(job.first_run) else None,
        discount=job.discount,
        warnings=notes_on_wrappers(pairing),
        seat_names=seat_names(pairing.entrants[0]),
        follows_agent=any(len(kind.roles) > 1 for kind in job.tasks.kinds)
        or any(getattr(one, "_follows_agent", False) for one in wrappers_in(pairing.entrants[0])),
    )


def _contents_of(given: Any) -> str:
    """Tells apart the histories that all runs start from. One with an entry for each run differs between parts."""
    histories = [one for one in (given.values() if isinstance(given, dict) else [given]) if isinstance(one, History)]
    arrays = jax.tree.leaves([one for one in histories if one.num_finished.ndim < 2])
    if not arrays or not all(map(is_concrete, arrays)):
        return ""
    return f" with the contents {zlib.crc32(repr(list(map(digest_of_array, arrays))).encode()):08x}"


def _require_no_made_up_cut(job: Job, result: Result) -> None:
    """Under a trace, such an episode stays invalid."""
    is_made_up = any(task.game.shapes.settings.limit_is_made_up for task in job.tasks.kinds)
    faults: Any = result.faults
    if is_made_up and is_concrete(faults) and jnp.any(faults[..., 0] == int(Fault.CUT_BY_MADE_UP_LIMIT)):
        cause = describe_fault(Fault.CUT_BY_MADE_UP_LIMIT, 0, 0, 0)
        raise BadValue(f"An episode of {result.protocol.env} has no score. {cause}")


def _check_for_nans(result: Result) -> None:
    """Stands in for `jax_debug_nans`, which would also object to NaN that is thrown away or put there on purpose."""
    if not jax.debug_nans.value or not is_concrete(result.returns):
        return
    for name, values in ({"return": result.returns} | result.metrics).items():
        places = np.argwhere(np.isnan(np.asarray(values)))
        if len(places):
            case, run, episode = places[0][:3]
            raise FloatingPointError(
                f"jax_debug_nans is set, and {name} is NaN in case {result.names[case]!r}, run {run}, episode "
                f"{episode}. An illegal action gives that too. Look for its source with check_env and check_agent of "
                "jaxeval.testing."
            )
