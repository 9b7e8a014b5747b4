"""The one call, and its form for every pair of two pools."""

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import jax
import numpy as np
from jax.sharding import Mesh

from jaxeval._arguments import is_concrete, is_int, positive_int
from jaxeval.core.agent import Agent
from jaxeval.core.env import Env
from jaxeval.core.history import History, HistorySpec
from jaxeval.core.keys import root_key
from jaxeval.core.loop import play_job
from jaxeval.core.pairing import Pairing, cross_up, pair_up
from jaxeval.core.placement import own_mesh, placed
from jaxeval.core.pool import Pool
from jaxeval.core.protocol import Protocol, library_versions
from jaxeval.core.run import Job
from jaxeval.core.step import Step
from jaxeval.core.switching import Switching, checked_switching, describe_switching
from jaxeval.matrix import CrossPlay
from jaxeval.report.progress import show_progress
from jaxeval.result import Result

_Members: TypeAlias = Pool | list[Any] | dict[str, Any]


def evaluate(
    key: jax.Array,
    env: Env | _Members,
    agent: Agent | _Members,
    opponents: Agent | tuple[Agent, ...] | _Members | None = None,
    *,
    num_episodes: int = 1,
    num_runs: int = 1,
    seat: int | Literal["all"] = 0,
    history: HistorySpec | History | None = None,
    switching: Switching | None = None,
    share_randomness: bool = False,
    record: bool | Callable[[Step], Any] | None = None,
    return_history: bool = False,
    first_run: int = 0,
    batch_size: int | None = None,
    mesh: Mesh | None = None,
    progress: bool = False,
) -> Result:
    """Plays `agent` against each of `opponents`, for `num_runs` independent runs of `num_episodes` episodes.

    The call is pure and does not wait for the device. It works inside `jit`, `vmap` and `scan`, and new keys, weights
    or names compile nothing. Pools among `env`, `agent` and `opponents` pair up member by member into cases.

    Args:
        key: the source of all randomness. Two agents evaluated with one key meet the same luck.
        env: the game, or a pool of tasks.
        agent: the agent, or a pool with a specialist for each case.
        opponents: a pool, a list or a dict of members, or one member; None for a one-player game. A member is an
            agent, which takes every other seat, or a tuple with an agent for each other seat.
        num_episodes: the consecutive episodes of a run. Memory that spans a run and the history last across them.
        num_runs: the runs of each case. They are the unit of every interval.
        seat: the agent's seat. "all" repeats the cases for each seat in turn.
        history: replaces the agent's `history_spec`. Given a `History`, each run starts from it; it may have a
            leading `[case]` or `[case, run]` axis, and may be frozen.
        switching: changes opponents between episodes, by a `Schedule`, a `RandomPeriod` or `[case, run, episode]`
            indices into the pool.
        share_randomness: gives every case the same random numbers.
        record: True keeps every `Step` as `result.trajectory`; a function of a `Step` picks what to keep. Define it
            once, since a new function compiles anew.
        return_history: keeps the agent's history at the end of each run as `result.history`.
        first_run: the index of the first run, to extend an earlier call with the same key by further runs.
        batch_size: the most games to play at a time on a device. It bounds working memory and changes no result.
        mesh: spreads the cases and runs over all its devices, on one host or several. It changes no result.
        progress: shows a progress bar on standard error.
    """
    pairing = pair_up(env, agent, opponents, seat, switches=switching is not None)
    job = make_job(
        key,
        pairing,
        num_episodes=num_episodes,
        num_runs=num_runs,
        history=history,
        switching=switching,
        share_randomness=share_randomness,
        record=record,
        return_history=return_history,
        batch_size=batch_size,
        progress=progress,
    )
    return _play(job, pairing, mesh, first_run)


def cross_play(
    key: jax.Array,
    env: Env,
    agents: _Members,
    opponents: _Members,
    *,
    num_episodes: int = 1,
    num_runs: int = 1,
    seat: int | Literal["all"] = 0,
    history: HistorySpec | None = None,
    share_randomness: bool = False,
    batch_size: int | None = None,
    mesh: Mesh | None = None,
    progress: bool = False,
) -> CrossPlay:
    """Plays every one of `agents` with every one of `opponents`. The options are those of `evaluate`.

    It is one compiled call, with a loop for each pair of kinds and each seat. Weights are not copied for each pair.
    """
    pairing, names = cross_up(env, agents, opponents, seat)
    options: dict[str, Any] = {"history": history, "share_randomness": share_randomness, "batch_size": batch_size}
    job = make_job(key, pairing, num_episodes=num_episodes, num_runs=num_runs, progress=progress, **options)
    return CrossPlay(_play(job, pairing, mesh), *names)


def make_job(
    key: jax.Array,
    pairing: Pairing,
    *,
    num_episodes: int,
    num_runs: int,
    history: HistorySpec | History | None,
    batch_size: int | None,
    share_randomness: bool = False,
    progress: bool = False,
    switching: Switching | None = None,
    record: bool | Callable[[Step], Any] | None = None,
    return_history: bool = False,
) -> Job:
    """Checks the options of `evaluate`."""
    key = root_key(key)
    num_episodes, num_runs = positive_int("num_episodes", num_episodes), positive_int("num_runs", num_runs)
    shape = (len(pairing.cases), num_runs, num_episodes)
    _check_history(history, shape[:2])
    if switching is not None:
        switching = checked_switching(switching, shape, pairing.cases.num_members)
    return Job(
        key=key,
        tasks=pairing.tasks,
        agents=pairing.agents,
        opponents=pairing.opponents,
        cohorts=pairing.cohorts,
        history=history,
        switching=switching,
        first_run=np.int32(0),
        num_members=pairing.cases.num_members,
        num_runs=num_runs,
        num_episodes=num_episodes,
        share_randomness=bool(share_randomness),
        record=_picker(record),
        return_history=bool(return_history),
        batch_size=None if batch_size is None else positive_int("batch_size", batch_size),
        on_progress=show_progress if progress else None,
        platform=jax.default_backend(),
    )


def _play(job: Job, pairing: Pairing, mesh: Mesh | None, first_run: int = 0) -> Result:
    if not is_int(first_run) or not 0 <= first_run <= 2**31 - job.num_runs:
        raise ValueError(f"first_run must be a Python int from 0 to {2**31 - job.num_runs:,}, got {first_run!r}.")
    key, history, switching = job.key, job.history, job.switching
    job = job.replace(first_run=np.int32(first_run))
    if mesh is None:
        entries = play_job(job)
    else:
        job = placed(job, mesh)
        with own_mesh(job):
            entries = play_job(job)
    protocol = Protocol(
        env=pairing.tasks.class_names,
        agent=pairing.agents.class_names,
        history=None if history is None else repr(history.spec if isinstance(history, History) else history),
        switching=None if switching is None else describe_switching(switching),
        share_randomness=job.share_randomness,
        key_type=str(jax.random.key_impl(key)),
        versions=library_versions(),
        device=(jax.local_devices()[0] if mesh is None else mesh.devices.flat[0]).device_kind,
        first_run=int(first_run),
    )
    described = {"labels": pairing.labels, "cases": pairing.cases, "protocol": protocol}
    return Result(**entries, key_data=jax.random.key_data(key), **described)


def _check_history(history: Any, cases_by_runs: tuple[int, int]) -> None:
    if history is None or isinstance(history, HistorySpec):
        return
    if not isinstance(history, History):
        raise TypeError(f"history must be a HistorySpec, such as HistorySpec(100), or a History, got {history!r}.")
    if (leading := history.num_finished.shape) != cases_by_runs[: len(leading)]:
        raise ValueError(
            f"The given history has the leading axes {leading}. It needs none, [case] or [case, run] = {cases_by_runs}."
        )
    if not history.frozen and is_concrete(history.num_current) and np.any(history.num_current):
        raise ValueError("The given history is in the middle of an episode. Call finish on it first, or freeze it.")


def _picker(record: Any) -> Callable[[Step], Any] | None:
    if record is None or isinstance(record, bool):
        return _whole_step if record else None
    if not callable(record):
        raise TypeError(f"record must be True or a function that picks from a Step, got {record!r}.")
    return record


def _whole_step(step: Step) -> Step:
    return step
