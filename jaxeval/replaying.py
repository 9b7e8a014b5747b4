"""Plays one run of an evaluation again, with a recording."""

import dataclasses
import warnings
from collections.abc import Callable
from typing import Any, Literal

import jax
import numpy as np

from jaxeval._arguments import is_int, runs_on_host
from jaxeval._errors import BadType, BadValue
from jaxeval._pools import Members, pooled
from jaxeval._tracing.likeness import agreement, likeness
from jaxeval.core import trees
from jaxeval.core.agent import Agent
from jaxeval.core.env import Env
from jaxeval.core.history import History
from jaxeval.core.pool import Pool
from jaxeval.core.step import Step
from jaxeval.crossplay.matrix import CrossPlay
from jaxeval.crossplay.tallies import pairs_of
from jaxeval.engine.job import check_history, with_one_case, with_runs
from jaxeval.engine.keys import root_key
from jaxeval.engine.pairing import pair_up
from jaxeval.prepared import Evaluation
from jaxeval.results import axes, parts
from jaxeval.results.fields import EPISODE_AXES
from jaxeval.results.protocol import Cases, distinct_names
from jaxeval.results.result import Result

_IN_A_RESULT = {"seat", "num_episodes", "num_runs", "first_run", "switching", "share_randomness", "discount"}


def replay(
    key: jax.Array,
    env: Env | Members,
    agent: Agent | tuple[Agent, ...] | Members,
    opponents: Agent | tuple[Agent, ...] | Members | Literal["self"] | None = None,
    *,
    case: int,
    run: int,
    of: Result | CrossPlay | None = None,
    record: bool | Callable[[Step], Any] | None = True,
    **options: Any,
) -> Result:
    """Plays one run of a result again, and records it. `Result.worst` says which run is worth a look.

    It costs one run, and goes to `report.save_gif` and `report.step_through` as it is. Another key, game or player than
    made the result is refused. If the same ones give another return, as rounding can, it warns.

    Args:
        key: the key that made the result.
        env: its game, or its pool of tasks.
        agent: its agent, or its pool of specialists. For a cross-play or a league, all agents.
        opponents: its pool of opponents. A league needs none.
        case: an index in the cases of `of`, or for a cross-play in those of its `result`.
        run: an index in its runs.
        of: the result, a part of one, a cross-play or a league. It supplies the options. Without it, the indices refer
            to the evaluation that the arguments and the `options` describe, which need not have been played.
        record: a function of a `Step` picks what to keep. By default, all.
        **options: those of `evaluate`. With `of`, only a `history` with contents has to be passed again.

    Returns:
        A result with the axes `[1, 1, episode]`, and the recording as its `trajectory`.
    """
    options = options | {"record": record or True, "mesh": None}  # One run needs one device.
    if of is not None:
        return _replay_of(key, env, agent, opponents, of, case, run, options)
    options.setdefault("num_runs", run + 1 if is_int(run) and run >= 0 else 1)
    evaluation = Evaluation._of(key, pair_up(env, agent, opponents, options.pop("seat", 0)), **options)
    _require_place(case, run, len(evaluation.cases), evaluation._job.num_runs)
    return _one_run(evaluation, int(case), int(run))


def _one_run(evaluation: Evaluation, case: int, run: int) -> Result:
    job, cases, labels = evaluation._job, evaluation.cases, evaluation._labels
    place, member = divmod(case, cases.num_members)
    alone = dataclasses.replace(evaluation, cases=cases.part(np.array([member]), (cases.seats[place],)))
    return alone._play(with_runs(with_one_case(job, case), job.first_run + np.int32(run), 1)).replace(
        keyed_as=np.array([case], np.int32),
        labels=trees.take(labels, np.array([case])),
        pool_labels=trees.take(labels, np.arange(cases.num_members)),
    )


def _replay_of(
    key: jax.Array, env: Any, agent: Any, opponents: Any, of: Any, case: Any, run: Any, options: dict[str, Any]
) -> Result:
    whole = of.result if isinstance(of, CrossPlay) else of
    _require_replayable(whole, key, options)
    if whole is of and len(set(whole.cases.pool_indices.tolist())) < whole.cases.num_members:
        raise BadValue("This is the result of a cross-play or a league. Pass that itself as of, with the same indices.")
    _require_place(case, run, *whole.returns.shape[:2])
    place, member = divmod(int(case), whole.cases.num_members)
    saved = parts.with_runs(parts.with_members(whole, np.array([member]), (whole.cases.seats[place],)), run, run + 1)
    if isinstance(of, CrossPlay):
        opponents = agent if opponents is None else opponents
        agent = _named(agent, of.agents[pairs_of(of).rows[member]])
        if whole.switches is None:  # The others need not be traced.
            opponents = _named(opponents, of.opponents[pairs_of(of).columns[member]])

    pairing = pair_up(env, agent, opponents, list(saved.seats))
    keyed_as = np.full(len(pairing.cases), saved.keyed_as[0], np.int32)
    options |= {
        "history": _history_of(whole, options.get("history"), case, run),
        "num_episodes": saved.returns.shape[-1],
        "first_run": int(axes.first_run_of(saved)),
        "switching": saved.switches,
        "share_randomness": saved.protocol.share_randomness,
        "discount": saved.protocol.discount,
    }
    evaluation = Evaluation._of(key, pairing._replace(keyed_as=keyed_as), **options)
    again = _one_run(evaluation, _member_among(pairing.cases, saved), 0)
    protocol = dataclasses.replace(
        again.protocol,
        history=saved.protocol.history,
        switching=saved.protocol.switching,
        warnings=(*again.protocol.warnings, *_notes_on_agreement(saved, again)),
    )
    cases = dataclasses.replace(saved.cases, task_kinds=again.cases.task_kinds)
    if isinstance(pairing.given["env"], Pool):  # A viewer finds the task in the pool that was passed.
        return again.replace(protocol=protocol, keyed_as=saved.keyed_as)
    same = {name: getattr(saved, name) for name in ("keyed_as", "labels", "pool_labels")}
    return again.replace(protocol=protocol, cases=cases, **same)


def _require_replayable(result: Any, key: jax.Array, options: dict[str, Any]) -> None:
    if not isinstance(result, Result):
        raise BadType(
            f"of must be a Result or a CrossPlay, got a {type(result).__name__}. Open a file with load_result."
        )
    if not runs_on_host(key := root_key(key), result):
        raise BadType(
            "replay with of= runs on the host. Call it outside jit and vmap, or pass the options in its place."
        )
    if result.returns.ndim > len(EPISODE_AXES):
        raise BadValue(
            f"The result has the leading axes {result.axes or result.returns.shape[:-3]}. Pick one entry of each with "
            "select, and pass the key and the weights of that one."
        )
    if given := _IN_A_RESULT & options.keys():
        raise BadType(f"replay takes {min(given)} from the result that is passed as of. Leave it out.")
    if not np.array_equal(jax.random.key_data(key), result.key_data):
        raise BadValue(
            f"The result was made with another key, whose data are {np.asarray(result.key_data).tolist()}. Pass "
            "that one, as with jax.random.wrap_key_data(result.key_data)."
        )


def _require_place(case: Any, run: Any, num_cases: int, num_runs: int) -> None:
    if not (is_int(case) and is_int(run) and 0 <= case < num_cases and 0 <= run < num_runs):
        raise BadValue(
            f"There is no case {case!r} with a run {run!r} among {num_cases:,} cases and {num_runs:,} runs. Pass "
            "Python integers, and as of= the result that they index."
        )


def _named(members: Any, name: str) -> Any:
    pool = pooled(members, "agent")
    titles = distinct_names(pool.names, pool.groups) if isinstance(pool, Pool) else ()
    if name not in titles:
        raise BadValue(f"That game was played by {name!r}, who was not passed. Pass the pools that made the result.")
    return pool[titles.index(name)]


def _member_among(given: Cases, saved: Result) -> int:
    """Returns the place of the saved case among the members that were passed."""
    index = int(saved.cases.pool_indices[0])
    if given.num_members == 1:
        return 0
    if saved.cases.pool_size == 1:  # The members of a pool of agents have become an axis.
        return int(saved.keyed_as[0]) % given.num_members
    name = saved.opponent_names[index]
    for names in (given.pool_names or (), given.member_titles):
        if names.count(name) == 1:
            return names.index(name)
    if given.num_members != saved.cases.pool_size:
        raise BadValue(f"That case is of {name!r}, who was not passed. Pass the pool that made the result.")
    return index


def _history_of(result: Result, given: Any, case: int, run: int) -> Any:
    """Returns the option `history` for one run of a result."""
    if given is None and result.protocol.history is not None:
        specs = dict(result.protocol.history_specs)
        if not specs:
            raise BadValue(
                f"The result does not hold the history that it was given, of {result.protocol.history}. Pass it again "
                "as history=."
            )
        given = specs.get(None, specs)

    def of_the_run(history: Any) -> Any:
        sizes = history.num_finished.shape if isinstance(history, History) else ()
        if len(sizes) == 1 and sizes[0] > len(result.cases):  # It is of the whole, of which the result is a part.
            history = trees.take(history, np.minimum(axes.key_indices(result), sizes[0] - 1))
        check_history(history, result.returns.shape[:2])
        return (
            trees.take(history, (case, run)[: history.num_finished.ndim]) if isinstance(history, History) else history
        )

    if not isinstance(given, dict):
        return of_the_run(given)
    team = np.ravel(result.seats[case]).tolist()
    return {seat: of_the_run(history) for seat, history in given.items() if seat in team} or None


def _notes_on_agreement(saved: Result, again: Result) -> tuple[str, ...]:
    """Refuses other players. Where the digests cannot tell, the run itself is the check."""
    found = likeness(saved.digests, again.digests, ("games", "opponents", "agents"))
    if found.differing:
        raise BadValue(
            f"The {' and the '.join(found.differing)} differ from those that made the result. Pass them as they were, "
            "with the same weights and options."
        )
    if saved.protocol.relative_to is not None:  # Its returns are differences.
        saved = saved.replace(returns=again.returns)
    if agreement(saved, again)[0] == 1:
        return ()
    returns = [np.array2string(np.ravel(one.returns), threshold=6) for one in (again, saved)]
    difference = f"The replay differs from the stored run, with the returns {returns[0]} against {returns[1]}."
    if found.unchecked:
        raise BadValue(
            f"{difference} The {' or the '.join(found.unchecked)} may have changed, which cannot be checked otherwise. "
            "Pass them as they were, or evaluate again."
        )
    note = f"{difference} A network can round differently in a batch of one, and a near tie then goes the other way."
    note += " Or the history that was given is another." * (saved.protocol.history is not None)
    warnings.warn(note, stacklevel=4)
    return (note,)
