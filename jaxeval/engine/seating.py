"""Puts a player in each seat of a case, with the weights of the members that meet there."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxeval.core import trees
from jaxeval.core.traced_agent import TracedAgent
from jaxeval.core.traced_game import TracedGame
from jaxeval.engine.job import Cohort, Job
from jaxeval.engine.parties import Role
from jaxeval.engine.player import Player
from jaxeval.engine.sharing import AnyOf


class Choice(NamedTuple):
    """Which of a cohort's seats and kinds a batch has. Each is a plain number where the cohort has only one.

    Attributes:
        team: the index in `Cohort.teams`.
        agent_kind: the index in the kinds of the agents.
        opponent_kind: the same index for the opponents.
    """

    team: Any
    agent_kind: Any
    opponent_kind: Any


def choice_of(job: Job, cohort: Cohort, case: Any) -> Choice:
    def kind_among(kinds: tuple[int, ...], kind_of: Any) -> Any:
        return kinds[0] if len(kinds) == 1 else kind_of[case % job.num_members]

    return Choice(
        team=0 if len(cohort.seats) == 1 else case // job.num_members,
        agent_kind=kind_among(cohort.agent_kinds, job.agents.kind_of),
        opponent_kind=kind_among(cohort.opponent_kinds, job.opponents.kind_of),
    )


def players_of(job: Job, cohort: Cohort, env: TracedGame, member: Any, choice: Choice) -> tuple[Player, ...]:
    """Returns the players in the seats of the cohort's first team, and then the others."""
    team, num_players = cohort.teams[0], env.num_players
    ours = [
        Player(env, _agent_in(seat, job, cohort, env, member, choice), seat, cohort.agent_kinds[0]) for seat in team
    ]
    if job.switching is not None:
        return *ours, *(Player(env, peer, seat, kind) for kind, seat, peer in opponents_of(job, cohort, env, member))
    other_seats = [seat for seat in range(num_players) if seat not in team]
    others = [_agent_in(seat, job, cohort, env, member, choice) for seat in other_seats]
    kind = cohort.opponent_kinds[0]
    return *ours, *(Player(env, peer, seat, kind) for seat, peer in zip(other_seats, others, strict=True))


def opponents_of(job: Job, cohort: Cohort, env: TracedGame, member: Any) -> list[tuple[int, int, TracedAgent]]:
    """Lists (kind, seat, agent) for every kind that switching may bring. The `member` is among them."""
    roles = Role.of_other_seats(cohort.env_kind, cohort.teams[0], env.num_players)
    return [
        (kind, role.seat, job.opponents.member(kind, member, role)) for kind in cohort.opponent_kinds for role in roles
    ]


def _agent_in(seat: int, job: Job, cohort: Cohort, env: TracedGame, member: Any, choice: Choice) -> Any:
    """Returns whoever sits there: a `TracedAgent`, or `AnyOf` if its code depends on the `choice`."""
    agents, codes = list[TracedAgent](), list[Any]()
    index_by_choice = np.zeros((len(cohort.teams), len(job.agents.kinds), len(job.opponents.kinds)), np.int32)
    for place, team in enumerate(cohort.teams):
        is_ours = seat in team
        party, kinds = (job.agents, cohort.agent_kinds) if is_ours else (job.opponents, cohort.opponent_kinds)
        seats = team if is_ours else [other for other in range(env.num_players) if other not in team]
        for kind in kinds:
            index_by_choice[np.s_[place, kind, :] if is_ours else np.s_[place, :, kind]] = len(agents)
            agents.append(party.member(kind, member, Role(cohort.env_kind, seat, seats.index(seat))))
            # Weights that all cases share multiply faster than weights by case, so the two are kept apart.
            codes.append((jax.tree.structure(agents[-1]), party.is_shared(kind)))
    if len(agents) == 1:
        return agents[0]

    # Agents with the same code are compiled once, and given the weights of the one that plays.
    index = jnp.asarray(index_by_choice)[tuple(choice)]
    firsts = [codes.index(code) for code in codes]
    by_code: dict[int, TracedAgent] = {}
    for position, (first, agent) in enumerate(zip(firsts, agents, strict=True)):
        by_code[first] = agent if first == position else trees.select(index == position, agent, by_code[first])
    if len(by_code) == 1:
        return by_code[0]
    branches = jnp.array([list(by_code).index(first) for first in firsts], jnp.int32)
    return AnyOf(tuple(by_code.values()), branches[index])
