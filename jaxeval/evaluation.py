"""The one call, its form for every pair of two pools, and the replay of one of its runs."""

import contextlib
import dataclasses
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from jaxeval._arguments import is_concrete, is_int
from jaxeval._errors import BadValue
from jaxeval._jax_versions import current_mesh
from jaxeval._pools import Members, in_one_order, pooled
from jaxeval._tracing.checks import own_code, users_code
from jaxeval.core import trees
from jaxeval.core.agent import Agent
from jaxeval.core.env import Env
from jaxeval.core.history import History, HistorySpec
from jaxeval.core.pool import Pool
from jaxeval.core.step import Step
from jaxeval.core.switching import Switching, describe_switching
from jaxeval.engine.digests import digests_of
from jaxeval.engine.job import Job, make_job, one_run_of
from jaxeval.engine.mesh import on_mesh, own_mesh
from jaxeval.engine.pairing import Entrants, class_names, cross_up, naming, pair_up, require_one_treatment
from jaxeval.engine.parties import GivenHistory
from jaxeval.engine.picking import is_recording, with_picker
from jaxeval.engine.play import play
from jaxeval.results.matrix import CrossPlay
from jaxeval.results.notes import describe_fault
from jaxeval.results.protocol import Cases, Fault, Protocol, Seat, distinct_names, library_versions
from jaxeval.results.result import Result

Seats: TypeAlias = Seat | list[Seat] | Literal["all"]


def evaluate(
    key: jax.Array,
    env: Env | Members,
    agent: Agent | tuple[Agent, ...] | Members,
    opponents: Agent | tuple[Agent, ...] | Members | Literal["self"] | None = None,
    *,
    num_episodes: int = 1,
    num_runs: int = 1,
    seat: Seats = 0,
    history: GivenHistory = None,
    switching: Switching | None = None,
    share_randomness: bool = False,
    record: bool | Callable[[Step], Any] | None = None,
    return_history: bool = False,
    discount: float | None = None,
    first_run: int | jax.Array = 0,
    batch_size: int | None = None,
    driver: Literal["lockstep", "streaming"] | None = None,
    mesh: Mesh | None = None,
    progress: bool = False,
) -> Result:
    """Plays `agent` against each of `opponents`, for `num_runs` independent runs of `num_episodes` episodes.

    The call is pure, and plays the games and agents as they are now, whatever they close over. It works inside `jit`,
    `vmap` and `scan`, and new keys, weights or names compile nothing. Pools among `env`, `agent` and `opponents` pair
    up into cases: by name where they have the same names, else by position. A small job returns without waiting for
    the device. Outside `jit`, a large one uses every core of a CPU, and can be interrupted.

    Args:
        key: the source of all randomness. Two agents evaluated with one key have common random numbers.
        env: the game, or a pool of tasks.
        agent: the agent, or a pool with a specialist for each case. In a team it fills every seat, with a memory for
            each; or it is a tuple with an agent for each.
        opponents: a pool, a list or a dict of members, or one member. A member is an agent, which takes every other
            seat, or a tuple with an agent for each other seat. "self" is copies of the agent; None, no other seat.
        num_episodes: the consecutive episodes of a run. Memory that spans a run and the history last across them.
        num_runs: the runs of each case. They are the unit of every interval.
        seat: the agent's seat, or a tuple of seats for a team. A list of seats or teams repeats the cases for each in
            turn, and "all" does so for every seat.
        history: replaces the agent's `history_spec`. Given a `History`, each run starts from it; it may have a
            leading `[case]` or `[case, run]` axis, and may be frozen. A team also takes a dict of them by seat.
        switching: changes opponents between episodes, by a `Schedule`, a `RandomPeriod` or `[case, run, episode]`
            indices into the pool.
        share_randomness: gives every case the same random numbers.
        record: True keeps every `Step` as `result.trajectory`; a function of a `Step` picks what to keep.
        return_history: keeps the agent's history at the end of each run as `result.history`.
        discount: adds the metric `discounted_return`, which discounts by the seat's own decisions.
        first_run: the index of the first run, to extend an earlier call with the same key. It may be traced.
        batch_size: the most games to play at a time on a device. It bounds working memory and changes no result.
        driver: "lockstep" starts each episode in all games together. With "streaming", a game that ends makes room
            for the next, which suits episodes of uneven length. By default it is chosen. It changes no result.
        mesh: spreads the cases and runs over all its devices, on one host or several. It changes no result.
        progress: shows a progress bar on standard error.

    Returns:
        Every episode, in arrays with the axes `[case, run, episode]`.

    Example:
        ```python
        import jax
        import jaxeval as je
        from jaxeval.envs import kuhn

        result = je.evaluate(jax.random.key(0), kuhn.KuhnPoker(), kuhn.nash(), kuhn.eval_pool(), num_runs=100)
        assert result.returns.shape == (10, 100, 1)
        print(result)
        ```
    """
    with own_code():
        given = in_one_order(as_pools(env, agent, opponents))
        entrants, cases, labels = pair_up(**given, seat=seat)
        require_one_treatment(entrants[0], cases.seats)
        with naming(given), _for_tracing(mesh):
            job = make_job(
                key,
                entrants,
                cases,
                num_episodes=num_episodes,
                num_runs=num_runs,
                history=history,
                switching=switching,
                share_randomness=share_randomness,
                records=is_recording(record),
                return_history=return_history,
                discount=discount,
                self_play=isinstance(opponents, str),
                first_run=first_run,
                batch_size=batch_size,
                driver=driver,
                progress=progress,
            )
            job = with_picker(job, record)
        result = _play(job, entrants, cases, mesh).replace(labels=labels)
    _check_for_nans(result)
    return result


def replay(
    key: jax.Array,
    env: Env | Members,
    agent: Agent | tuple[Agent, ...] | Members,
    opponents: Agent | tuple[Agent, ...] | Members | Literal["self"] | None = None,
    *,
    case: int,
    run: int,
    seat: Seats = 0,
    record: bool | Callable[[Step], Any] | None = True,
    mesh: Mesh | None = None,
    **options: Any,
) -> Result:
    """Plays one run of an evaluation again, and records it. `Result.worst` says which run is worth a look.

    Pass all that `evaluate` was given. The result has that one case and run, with the episodes that they had there.
    It costs one run, and goes to `report.save_gif` and `report.step_through` as it is.

    Args:
        key: as for `evaluate`, like the next three.
        env: the game, or a pool of tasks.
        agent: the agent, or a pool of specialists.
        opponents: their whole pool.
        case: its index in the evaluation's result.
        run: likewise.
        seat: as for `evaluate`.
        record: a function of a `Step` picks what to keep. By default, all.
        mesh: goes unused, since one run needs one device.
        **options: for `evaluate`. `num_runs` may be left out.

    Returns:
        A result with the axes `[1, 1, episode]`, and the recording as its `trajectory`.
    """
    with own_code():
        given, record = in_one_order(as_pools(env, agent, opponents)), record or True
        entrants, cases, labels = pair_up(**given, seat=seat)
        options.setdefault("num_runs", run + 1 if is_int(run) and run >= 0 else 1)
        with naming(given):
            whole = make_job(key, entrants, cases, records=True, self_play=isinstance(opponents, str), **options)
            job = with_picker(one_run_of(whole, case, run), record)
        played = _play(job, entrants, cases, None)
    place, member = divmod(int(case), cases.num_members)
    return played.replace(
        cases=played.cases.part(np.array([member]), (cases.seats[place],)),
        keyed_as=np.array([case], np.int32),
        labels=trees.take(labels, np.array([case])),
        pool_labels=trees.take(labels, np.arange(cases.num_members)),
    )


def cross_play(
    key: jax.Array,
    env: Env,
    agents: Members,
    opponents: Members,
    *,
    num_episodes: int = 1,
    num_runs: int = 1,
    seat: Seats = 0,
    history: HistorySpec | None = None,
    share_randomness: bool = False,
    paired: bool = False,
    batch_size: int | None = None,
    driver: Literal["lockstep", "streaming"] | None = None,
    mesh: Mesh | None = None,
    progress: bool = False,
) -> CrossPlay:
    """Plays every one of `agents` with every one of `opponents`, in one compiled program.

    Args:
        key: the source of all randomness.
        env: the game.
        agents: a pool, a list or a dict. They are the rows of the matrix.
        opponents: its columns. Pass the agents again for self-play on the diagonal.
        num_episodes: as for `evaluate`, like all the options but `paired`.
        num_runs: the runs of each pair.
        seat: the seat of the row's agent, a list of seats, or "all".
        history: replaces the `history_spec` of each row's agent.
        share_randomness: gives every pair the same random numbers.
        paired: gives all agents the same random numbers against an opponent, so that rows compare as pairs.
        batch_size: the most games to play at a time.
        driver: "lockstep" or "streaming".
        mesh: spreads the work over its devices.
        progress: shows a progress bar on standard error.

    Returns:
        Every episode of every pair. Its `matrix()` has the `[agent, opponent]` means.

    Example:
        ```python
        import jax
        import jaxeval as je
        from jaxeval.envs import kuhn

        pool = kuhn.eval_pool()
        played = je.cross_play(jax.random.key(0), kuhn.KuhnPoker(), pool, pool, num_runs=100)
        assert played.matrix().estimate.shape == (10, 10)
        ```
    """
    with own_code():
        pool = pooled(agents, "agents")
        given = as_pools(env, pool, pool if opponents is agents else opponents)
        entrants, cases, keyed_as = cross_up(**given, seat=seat, paired=paired)
        options: dict[str, Any] = {"history": history, "share_randomness": share_randomness, "batch_size": batch_size}
        options |= {"driver": driver, "progress": progress, "keyed_as": keyed_as}
        with naming(given), _for_tracing(mesh):
            job = make_job(key, entrants, cases, num_episodes=num_episodes, num_runs=num_runs, **options)
        rows, columns = (distinct_names(one.names, one.groups) for one in (pool, given["opponents"]))
        played = CrossPlay(_play(job, entrants, cases, mesh), rows, columns, _is_same(pool, given["opponents"]))
    _check_for_nans(played.result)
    return played


def as_pools(env: Any, agent: Any, opponents: Any) -> dict[str, Any]:
    """Returns the three by name, each as a `Pool` or a lone member. No opponents are an empty line-up."""
    given = {"env": env, "agent": agent, "opponents": () if opponents is None else opponents}
    return {name: pooled(value, name) for name, value in given.items()}


def _for_tracing(mesh: Mesh | None) -> contextlib.AbstractContextManager[Any]:
    """What will run on a `mesh` must not be traced for another."""
    return contextlib.nullcontext() if mesh is None else current_mesh(None)


def _is_same(first: Pool, second: Pool) -> bool:
    def equal(a: Any, b: Any) -> bool:
        with jax.ensure_compile_time_eval():
            return a is b or (is_concrete(a) and is_concrete(b) and a.shape == b.shape and bool((a == b).all()))

    return trees.same_structure(first, second) and all(map(equal, jax.tree.leaves(first), jax.tree.leaves(second)))


def _check_for_nans(result: Result) -> None:
    """Stands in for `jax_debug_nans`, which would also object to NaN that is thrown away or put there on purpose."""
    with users_code():
        is_asked_for = jax.debug_nans.value
    if not is_asked_for or not is_concrete(result.returns):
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


def _play(job: Job, entrants: tuple[Entrants, ...], cases: Cases, mesh: Mesh | None) -> Result:
    on_devices = job if mesh is None else on_mesh(job, mesh)
    with own_mesh(on_devices):
        fields = play(on_devices)
    if len(job.tasks.kinds) > 1:
        cases = dataclasses.replace(cases, task_kinds=tuple(job.tasks.kinds[kind].index for kind in job.tasks.kind_of))
    with _for_tracing(mesh):
        fields["digests"] = digests_of(job)
    fields["traced_first_run"] = None if is_concrete(job.first_run) else job.first_run
    fields |= {"key_data": jax.random.key_data(job.key), "keyed_as": job.keyed_as}
    result = Result(**fields, cases=cases, protocol=protocol_of(job.replace(device=on_devices.device), entrants))
    require_no_made_up_cut(job, result)
    return result


def protocol_of(job: Job, entrants: tuple[Entrants, ...]) -> Protocol:
    history = jax.tree.map(lambda one: one.spec, job.history, is_leaf=lambda node: isinstance(node, History))
    return Protocol(
        env=class_names(entrants[0]),
        agent=class_names(entrants[1]),
        history=None if history is None else repr(history),
        switching=None if job.switching is None else describe_switching(job.switching),
        share_randomness=job.share_randomness,
        key_type=str(jax.random.key_impl(job.key)),
        versions=library_versions(),
        device=job.device.device_kind,
        first_run=int(job.first_run) if is_concrete(job.first_run) else None,
        discount=job.discount,
    )


def require_no_made_up_cut(job: Job, result: Result) -> None:
    """Under a trace, such an episode stays invalid."""
    is_made_up = any(task.roles[None].shapes.settings.limit_is_made_up for task in job.tasks.kinds)
    faults: Any = result.faults
    if is_made_up and is_concrete(faults) and jnp.any(faults[..., 0] == Fault.CUT_BY_MADE_UP_LIMIT):
        cause = describe_fault(Fault.CUT_BY_MADE_UP_LIMIT, 0, 0, 0)
        raise BadValue(f"An episode of {result.protocol.env} has no score. {cause}")
