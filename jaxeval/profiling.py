"""Where the time of an evaluation goes."""

import dataclasses
import functools
import statistics
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxeval._tracing.checks import without_checks
from jaxeval.core import spaces, trees
from jaxeval.core.history import HistorySpec
from jaxeval.core.step import Step
from jaxeval.core.trees import PyTree
from jaxeval.engine.job import Cohort, Job
from jaxeval.engine.keys import Purpose, key_for
from jaxeval.engine.lane import Lane
from jaxeval.engine.picking import with_picker
from jaxeval.engine.plan import Plan, make_plan
from jaxeval.engine.play import play_as_one_program
from jaxeval.evaluation import prepare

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
    seat: int | tuple[int, ...] = 0,
    history: HistorySpec | None = None,
    batch_size: int | None = None,
) -> Timing:
    """Times the `evaluate` call with these arguments, and each of its phases by itself.

    The call is timed as one program in lockstep, on one thread.

    A phase is compiled alone, timed on one batch of first states, and scaled by how often the evaluation runs it. The
    real loop fuses phases and drops what nobody reads, so the parts need not add up to the total.

    Args:
        key: the source of all randomness.
        env: the game, or a pool of tasks.
        agent: the agent, or a pool of specialists.
        opponents: whoever fills the other seats: one agent, a pool, or "self".
        num_episodes: the consecutive episodes of a run.
        num_runs: the independent runs of each case.
        seat: the agent's seat, or those of its team.
        history: the history to keep for the agent, in place of its own.
        batch_size: the most games to play at a time.
    """
    options: dict[str, Any] = {"num_episodes": num_episodes, "num_runs": num_runs, "batch_size": batch_size}
    start = time.perf_counter()
    job = jax.device_put(
        prepare(key, env, agent, opponents, seat=seat, history=history, driver="lockstep", **options)._job
    )
    with without_checks():
        return _timing_of(job, start)


def _timing_of(job: Job, start: float) -> Timing:
    plan = make_plan(job, 0)
    afresh = play_as_one_program.__wrapped__  # type: ignore[attr-defined]
    compiled = jax.jit(lambda job: afresh(job, plan)).lower(job).compile()
    compile_time, total = time.perf_counter() - start, _seconds(lambda: compiled(job))
    recorded = with_picker(job.replace(records=True), _activity)
    activity = np.asarray(play_as_one_program(recorded, make_plan(recorded, 0))["trajectory"])
    parts = np.sum([_phases_of(job, plan, index, activity) for index in range(len(job.cohorts))], axis=0).tolist()
    environment, observation, policy, peers = parts
    return Timing(total, environment, observation, policy, peers, max(total - sum(parts), 0), compile_time)


def _activity(step: Step) -> jax.Array:
    return jnp.append(step.acted, step.valid)


def _phases_of(job: Job, plan: Plan, index: int, activity: np.ndarray) -> list[float]:
    """Returns the four phases of a cohort, from the `[case, run, episode, step, seat + 1]` moves and valid steps."""
    cohort = job.cohorts[index]
    loop = next(loop for loop in plan.loops if index in loop.cohorts)
    sizes = loop.batch([len(cohort.cases)], job.num_runs, job.num_episodes, plan.batch_size)[:2]
    activity = activity[np.asarray(cohort.cases)]
    for axis, size in enumerate(sizes):
        activity = np.logical_or.reduceat(activity, range(0, activity.shape[axis], size), axis)
    *moves, steps = activity.sum((0, 1, 2, 3))
    repeat = functools.partial(_repeat_phase, job, cohort.replace(cases=cohort.cases[: sizes[0]]), np.arange(sizes[1]))

    def cost(phase: str, count: int, player: int = 0) -> float:
        with_work, without = (_seconds(functools.partial(repeat, n, phase, player)) for n in (_REPEATS, 0))
        return count * max(with_work - without, 0) / _REPEATS

    lane = Lane.of(job, cohort, cohort.cases[0], num_games=sizes[0] * sizes[1])
    moves = [moves[player.seat] if lane.pays_to_skip(player) else steps for player in lane.players]
    acting = [cost("act", count, player) for player, count in enumerate(moves)]
    return [
        cost("reset", int(np.prod(activity.shape[:3]))) + cost("step", steps),
        sum(cost("observe", count, player) for player, count in enumerate(moves)),
        sum(acting[: len(cohort.teams[0])]),
        sum(acting[len(cohort.teams[0]) :]),
    ]


@functools.partial(jax.jit, static_argnames=("phase", "player"))
def _repeat_phase(job: Job, cohort: Cohort, runs: jax.Array, repeats: int, phase: str, player: int) -> PyTree:
    """Runs one part of a lane's work by itself, since the fused loop has no boundaries to time."""

    def in_one_game(case: jax.Array, run: jax.Array) -> PyTree:
        function, inputs = _phase(Lane.of(job, cohort, case), run, phase, player)
        # First states and fresh memory may be the same in all games, and vmap would then work on just one.
        inputs = trees.keep_if(case + run >= 0, inputs)
        # Reading from alternate copies keeps the compiler from moving the work out of the loop.
        copies = jax.lax.optimization_barrier(jax.tree.map(lambda leaf: jnp.stack([leaf, leaf]), inputs))

        def once(index: jax.Array, _: PyTree) -> PyTree:
            return function(index, trees.take(copies, index % 2))

        return jax.lax.fori_loop(0, repeats, once, trees.zeros(jax.eval_shape(once, jnp.int32(0), None)))

    return jax.vmap(lambda case: jax.vmap(lambda run: in_one_game(case, run))(runs))(cohort.cases)


def _phase(lane: Lane, index: jax.Array, phase: str, who: int) -> tuple[Callable[[Any, PyTree], PyTree], PyTree]:
    """Returns the lane's own method for `phase`, as a function of a counter and its inputs; and first inputs."""
    state = lane.begin_episode(lane.begin_run(index))
    run, player, own = state.run, lane.players[who], state.run.players[who]
    key = key_for(run.streams, Purpose.ACT, 0)
    actions = tuple(spaces.sample(lane.env.action_space(seat), key, None) for seat in range(lane.env.num_players))

    def observe(_: Any, game: PyTree) -> PyTree:
        return player.timestep(own, game, run.episode).replace(history=None, state=None, action_space=None)

    def act(count: jax.Array, inputs: PyTree) -> PyTree:
        seen = player.timestep(own, inputs[0], run.episode).replace(obs=inputs[1], legal_actions=inputs[2])
        decision, memory = player.agent.act(key_for(run.streams, Purpose.ACT, 0, count), inputs[3], seen)
        return decision.action, memory

    def step(count: jax.Array, inputs: PyTree) -> PyTree:
        return lane.advance(state.replace(run=run.replace(game=inputs[0]), time=count), inputs[1])

    seen = observe(0, run.game)
    phases: dict[str, Any] = {
        "reset": (lambda count, _: lane.reset(run.replace(episode=count)), ()),
        "observe": (observe, run.game),
        "act": (act, (run.game, seen.obs, seen.legal_actions, own.memory)),
        "step": (step, (run.game, actions)),
    }
    return phases[phase]


def _seconds(function: Callable[[], Any]) -> float:
    times = []
    for _ in range(1 + _ROUNDS):
        start = time.perf_counter()
        jax.block_until_ready(function())
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])
