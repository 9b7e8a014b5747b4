"""Where the time of an evaluation goes."""

import dataclasses
import functools
import statistics
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxeval.core.history import HistorySpec
from jaxeval.core.loop import Plan, play_job
from jaxeval.core.pairing import pair_up
from jaxeval.core.phases import repeat_phase
from jaxeval.core.placement import Share
from jaxeval.core.run import Job
from jaxeval.core.step import Step
from jaxeval.evaluation import make_job

__all__ = ["Timing", "time_phases"]

_REPEATS, _ROUNDS = 50, 5


@dataclasses.dataclass(frozen=True)
class Timing:
    """Seconds spent by one evaluation. Print it for a breakdown.

    Attributes:
        total: a warm call.
        environment: `reset` and `step`.
        observation: `observe` and `legal_actions`.
        policy: the agent's `act`.
        opponents: their `act`.
        bookkeeping: what the total has beyond those, such as the history and the result; 0 if they exceed it.
        compile: tracing and compiling, which the total leaves out.
    """

    total: float
    environment: float
    observation: float
    policy: float
    opponents: float
    bookkeeping: float
    compile: float

    def __str__(self) -> str:
        return "\n".join(
            f"{name:12} {seconds * 1e3:10.1f} ms" + f" {seconds / self.total:6.0%}" * (name != "compile")
            for name, seconds in dataclasses.asdict(self).items()
        )


def time_phases(
    key: jax.Array,
    env: Any,
    agent: Any,
    opponents: Any = None,
    *,
    num_episodes: int = 1,
    num_runs: int = 1,
    seat: int = 0,
    history: HistorySpec | None = None,
    batch_size: int | None = None,
) -> Timing:
    """Times the `evaluate` call with these arguments, and each of its phases by itself.

    A phase is compiled alone, timed on one chunk of first states, and scaled by how often the evaluation runs it. The
    real loop fuses phases and drops what nobody reads, so the parts need not add up to the total.
    """
    pairing = pair_up(env, agent, opponents, seat, switches=False)
    job = make_job(key, pairing, num_episodes=num_episodes, num_runs=num_runs, history=history, batch_size=batch_size)
    job = jax.device_put(job)
    start = time.perf_counter()
    compiled = jax.jit(lambda job: play_job.__wrapped__(job)).lower(job).compile()  # type: ignore[attr-defined]
    compile_time, total = time.perf_counter() - start, _seconds(lambda: compiled(job))
    activity = np.asarray(play_job(job.replace(record=_activity))["trajectory"])
    parts = np.sum([_phases_of(job, index, activity) for index in range(len(job.cohorts))], axis=0).tolist()
    environment, observation, policy, peers = parts
    return Timing(total, environment, observation, policy, peers, max(total - sum(parts), 0), compile_time)


def _activity(step: Step) -> jax.Array:
    return jax.numpy.append(step.acted, step.valid)


def _phases_of(job: Job, index: int, activity: np.ndarray) -> list[float]:
    """Returns the four phases of a cohort, from the `[case, run, episode, step, seat + 1]` moves and valid steps."""
    plan, cohort = Plan(job, Share(job), index), job.cohorts[index]
    activity = activity[np.asarray(cohort.cases)]
    cases, runs = plan.case_chunks, plan.run_chunks
    by_chunk = np.logical_or.reduceat(activity, range(0, cases.total, cases.size), 0)
    *moves, steps = np.logical_or.reduceat(by_chunk, range(0, runs.total, runs.size), 1).sum((0, 1, 2, 3))
    chunk = functools.partial(repeat_phase, job, cohort.replace(cases=cohort.cases[: cases.size]), np.arange(runs.size))

    def cost(phase: str, count: int, player: int = 0) -> float:
        with_work, without = (_seconds(functools.partial(chunk, n, phase, player)) for n in (_REPEATS, 0))
        return count * max(with_work - without, 0) / _REPEATS

    moves.insert(0, moves.pop(cohort.seat))  # In the order of the players: the agent first.
    if job.platform != "cpu":
        moves = [steps] * len(moves)  # Only a CPU skips a seat that has no move.
    acting = [cost("act", count, player) for player, count in enumerate(moves)]
    return [
        cost("reset", cases.count * runs.count * job.num_episodes) + cost("step", steps),
        sum(cost("observe", count, player) for player, count in enumerate(moves)),
        acting[0],
        sum(acting[1:]),
    ]


def _seconds(function: Callable[[], Any]) -> float:
    times = []
    for _ in range(1 + _ROUNDS):
        start = time.perf_counter()
        jax.block_until_ready(function())
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])
