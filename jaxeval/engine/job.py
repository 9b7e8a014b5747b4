"""An evaluation as the compiled loop gets it: checked, without names, and with its cases gathered into cohorts."""

import numbers
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.sharding import Mesh

from jaxeval._arguments import is_concrete, is_int, positive_int
from jaxeval._errors import BadType, BadValue
from jaxeval._jax_versions import require_sound_cache
from jaxeval._tracing.programs import Program
from jaxeval.core.history import History, HistorySpec
from jaxeval.core.switching import Switching
from jaxeval.engine import budget
from jaxeval.engine.keys import root_key
from jaxeval.engine.pairing import Pairing
from jaxeval.engine.parties import GivenHistory, Party, Role, trace_parties
from jaxeval.engine.switching import checked_switching
from jaxeval.engine.tuning import Costs, costs_on
from jaxeval.results.protocol import Seat, team_of

DISCOUNTED = "discounted_return"


class Cohort(struct.PyTreeNode):
    """Cases that have the same kinds and the same seat. Cohorts that share a loop are joined into one with several.

    Attributes:
        cases: `[case]` their indices in the job.
        seats: those of the evaluated agent: one, or all of the job's.
        env_kind: an index in the kinds of the tasks.
        agent_kinds: the kinds of their agents.
        opponent_kinds: the kinds of their opponents. Under switching, a case may meet any.
        record: picks from a `Step`; None keeps all of it.
    """

    cases: Any
    seats: tuple[Seat, ...] = struct.field(pytree_node=False)
    env_kind: int = struct.field(pytree_node=False)
    agent_kinds: tuple[int, ...] = struct.field(pytree_node=False)
    opponent_kinds: tuple[int, ...] = struct.field(pytree_node=False)
    record: Program | None = None

    @property
    def teams(self) -> tuple[tuple[int, ...], ...]:
        return tuple(map(team_of, self.seats))


class Job(struct.PyTreeNode):
    """The arguments of `evaluate`. The static part is all that decides whether it compiles anew.

    Attributes:
        keyed_as: `[case]` the index that the keys of each case come from; None for its own.
        pool_size: the opponents that switching picks from. They are the first members; in a cross-play, the first row.
        device: where it runs, or the first device of the mesh.
        platform: that device's, such as "cpu".
        token: that of this play in `host_calls`, if some policy runs in Python.
    """

    key: jax.Array
    tasks: Party
    agents: Party
    opponents: Party
    cohorts: tuple[Cohort, ...]
    history: GivenHistory
    switching: Switching | None
    first_run: Any
    discount: Any
    keyed_as: Any
    self_play: bool = struct.field(pytree_node=False)
    pool_size: int = struct.field(pytree_node=False)
    num_members: int = struct.field(pytree_node=False)
    num_runs: int = struct.field(pytree_node=False)
    num_episodes: int = struct.field(pytree_node=False)
    share_randomness: bool = struct.field(pytree_node=False)
    records: bool = struct.field(pytree_node=False)
    return_history: bool = struct.field(pytree_node=False)
    batch_size: int | None = struct.field(pytree_node=False)
    driver: str | None = struct.field(pytree_node=False)
    progress: bool = struct.field(pytree_node=False)
    device: Any = struct.field(pytree_node=False)
    platform: str = struct.field(pytree_node=False)
    mesh: Mesh | None = struct.field(pytree_node=False, default=None)
    token: Any = None

    @property
    def costs(self) -> Costs:
        return costs_on(self.platform)

    @property
    def calls_python(self) -> bool:
        return any(kind.calls_python for kind in (*self.agents.kinds, *self.opponents.kinds))

    @property
    def num_cases(self) -> int:
        return sum(len(cohort.cases) for cohort in self.cohorts)

    @property
    def members(self) -> Any:
        """`[case]` the member of each case of the result."""
        cases = self.cohorts[0].cases if len(self.cohorts) == 1 else np.arange(self.num_cases, dtype=np.int32)
        return cases % self.num_members

    @property
    def return_bounds(self) -> jax.Array | None:
        """`[case, 2]` the least and the greatest return of an episode; None if no game states them."""
        tasks = self.tasks
        if not any(kind.game.has_return_bounds for kind in tasks.kinds):
            return None

        def of_kind(kind: int, member: jax.Array) -> jax.Array:
            by_team = jnp.stack([tasks.member(kind, member, role).return_bounds for role in tasks.kinds[kind].roles])
            return by_team[0] if len(by_team) == 1 else jnp.stack([by_team[:, 0].min(), by_team[:, 1].max()])

        def of_member(member: jax.Array) -> jax.Array:
            by_kind = [of_kind(kind, member) for kind in range(len(tasks.kinds))]
            return by_kind[0] if len(by_kind) == 1 else jnp.stack(by_kind)[tasks.kind_of[member]]

        return jax.vmap(of_member)(self.members)


def make_job(
    key: jax.Array,
    pairing: Pairing,
    records: bool,
    *,
    num_episodes: int = 1,
    num_runs: int = 1,
    history: GivenHistory = None,
    batch_size: int | None = None,
    share_randomness: bool = False,
    progress: bool = False,
    switching: Switching | None = None,
    return_history: bool = False,
    first_run: Any = 0,
    discount: float | None = None,
    driver: str | None = None,
) -> Job:
    """Checks the options of `evaluate`, and traces the tasks, the agents and the opponents."""
    entrants, cases = pairing.entrants, pairing.cases
    key, num_members = root_key(key), cases.num_members
    num_episodes, num_runs = positive_int("num_episodes", num_episodes), positive_int("num_runs", num_runs)
    shape, seats = (len(cases), num_runs, num_episodes), cases.seats
    if isinstance(history, dict) and not history.keys() <= {seat for one in seats for seat in team_of(one)}:
        raise BadValue(f"history has the seats {list(history)}, but the agent takes {list(seats)}. Use those.")
    for one in history.values() if isinstance(history, dict) else [history]:
        check_history(one, shape[:2])
    if switching is not None:
        if not entrants[2].is_pool or pairing.is_self_play:
            raise BadValue("switching needs a pool of opponents to switch between. Pass a list, a dict or a Pool.")
        switching = checked_switching(switching, shape, cases.pool_size)
    if not (discount is None or (isinstance(discount, numbers.Real) and 0 <= float(discount) <= 1)):
        raise BadValue(f"discount must be a Python number from 0 to 1, got {discount!r}.")
    if driver not in (None, "lockstep", "streaming"):
        raise BadValue(f"driver must be 'lockstep' or 'streaming', or None to have it chosen, got {driver!r}.")
    first_run = _checked_first_run(first_run, num_runs)
    batch_size = None if batch_size is None else positive_int("batch_size", batch_size)
    teams = list(map(team_of, seats))
    parties = trace_parties(key, entrants, num_members, teams, history, switching is not None, pairing.is_league)
    cohorts = cohorts_of(parties, num_members, seats, switches=switching is not None)
    _require_choice_of_turns(parties)
    if discount is not None and any(DISCOUNTED in task.game.reductions for task in parties[0].kinds):
        raise BadValue(f"discount= adds the metric {DISCOUNTED!r}, which the game has already. Rename that one.")
    if return_history:
        _require_histories(parties[1], cohorts)
    device, platform = budget.device_in_use((key, parties, history))
    require_sound_cache(platform)
    return Job(
        key,
        *parties,
        cohorts=cohorts,
        history=history,
        switching=switching,
        first_run=first_run,
        discount=None if discount is None else float(discount),
        keyed_as=pairing.keyed_as,
        self_play=pairing.is_self_play,
        pool_size=cases.pool_size,
        num_members=num_members,
        num_runs=num_runs,
        num_episodes=num_episodes,
        share_randomness=bool(share_randomness),
        records=records,
        return_history=bool(return_history),
        batch_size=batch_size,
        driver=driver,
        progress=bool(progress),
        device=device,
        platform=platform,
    )


def with_runs(job: Job, first_run: Any, num_runs: int) -> Job:
    """Returns the job that plays these runs. What was given for each run must have been given for them."""
    first_run = _checked_first_run(first_run, num_runs)

    def its_runs(leaf: Any) -> Any:
        if leaf.shape[1] == 1:
            return leaf
        start = first_run - job.first_run
        if not is_concrete(start) or not 0 <= start <= job.num_runs - num_runs:
            raise BadValue(
                f"A history or switching indices were given for each of {job.num_runs:,} runs, so no other run can be "
                "played. Give one for all runs."
            )
        return leaf[:, start : start + num_runs]

    def of_history(given: Any) -> Any:
        is_by_run = isinstance(given, History) and given.num_finished.ndim > 1
        return jax.tree.map(its_runs, given) if is_by_run else given

    return job.replace(
        history=jax.tree.map(of_history, job.history, is_leaf=lambda node: isinstance(node, History)),
        switching=its_runs(job.switching) if hasattr(job.switching, "shape") else job.switching,
        first_run=first_run,
        num_runs=num_runs,
    )


def with_one_case(job: Job, case: int) -> Job:
    """Returns the job that plays just this case, as the whole job would."""
    cohort = next(cohort for cohort in job.cohorts if case in cohort.cases)
    return job.replace(cohorts=(cohort.replace(cases=np.array([case], np.int32)),))


def cohorts_of(
    parties: tuple[Party, ...], num_members: int, seats: tuple[Seat, ...], switches: bool = False
) -> tuple[Cohort, ...]:
    """Gathers the cases of the tasks, the agents and the opponents. Cases go seat by seat, then member by member."""
    counts = [len(party.kinds) for party in parties]
    kinds = [party.kinds_by_member(num_members) for party in parties]
    if switches:
        kinds[2] = np.zeros(num_members, int)
    combinations, cohorts = np.ravel_multi_index(kinds, counts), []
    for combination in np.unique(combinations):
        env_kind, agent_kind, opponent_kind = map(int, np.unravel_index(combination, counts))
        opponent_kinds = tuple(range(counts[2])) if switches else (opponent_kind,)
        members = np.flatnonzero(combinations == combination).astype(np.int32)
        for place, seat in enumerate(seats):
            cohorts.append(Cohort(members + place * num_members, (seat,), env_kind, (agent_kind,), opponent_kinds))
    return tuple(cohorts)


def _checked_first_run(first_run: Any, num_runs: int) -> Any:
    if not is_concrete(first_run) and first_run.shape == () and first_run.dtype.kind in "iu":
        return first_run.astype(np.int32)
    if not is_int(first_run) or not 0 <= int(first_run) <= 2**31 - num_runs:
        raise BadValue(f"first_run must be an integer from 0 to {2**31 - num_runs:,}, got {first_run!r}.")
    return np.int32(first_run)


def check_history(history: Any, cases_by_runs: tuple[int, ...]) -> None:
    if history is None or isinstance(history, HistorySpec):
        return
    if not isinstance(history, History):
        raise BadType(f"history must be a HistorySpec, such as HistorySpec(100), or a History, got {history!r}.")
    leading = history.num_finished.shape
    if leading != cases_by_runs[: len(leading)]:
        raise BadValue(
            f"The given history has the leading axes {leading}. It needs none, [case] or [case, run] = {cases_by_runs}."
        )
    if not history.frozen and is_concrete(history.num_current) and np.asarray(history.num_current).any():
        raise BadValue("The given history is in the middle of an episode. Call finish on it first, or freeze it.")


def _require_histories(agents: Party, cohorts: tuple[Cohort, ...]) -> None:
    for cohort in cohorts:
        roles = agents.kinds[cohort.agent_kinds[0]].roles
        team = [roles[role].settings for role in Role.of_seats(cohort.env_kind, cohort.teams[0])]
        if all(agent.history_spec is None for agent in team):
            raise BadValue(f"return_history is set, but {team[-1].name} has no history. Pass a HistorySpec.")


def _require_choice_of_turns(parties: tuple[Party, ...]) -> None:
    games, undecided = [kind.game for kind in parties[0].kinds], set()
    for kind in (*parties[1].kinds, *parties[2].kinds):
        for role, agent in kind.roles.items():
            is_recurrent = bool(jax.tree.leaves(agent.shapes.memory))
            if is_recurrent and agent.settings.steps_off_turn is None and games[role.env_kind].takes_turns:
                undecided.add(role.seat)
    if undecided:
        raise BadValue(
            f"The policy in seat {', '.join(map(str, sorted(undecided)))} is recurrent and the game has turns, so its "
            "score depends on whether it also runs while others move. Give its adapter steps_off_turn=True if it was "
            "trained on every step of the game, as by JaxMARL, or steps_off_turn=False if only on its own turns."
        )
