"""The tasks, the agents and the opponents of an evaluation, traced as they are now and gathered into kinds.

A pool stacks the members that Python can tell to be alike. Here, stacks whose traces have the same code join too, such
as closures over other weights, and games of a library with other physics.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from jaxeval._arguments import is_concrete
from jaxeval.core.agent import Agent
from jaxeval.core.history import History, HistorySpec
from jaxeval.core.traced_agent import TracedAgent, trace_agent
from jaxeval.core.traced_game import TracedGame, trace_game
from jaxeval.core.trees import PyTree, take
from jaxeval.core.wrapper import with_agent_seats
from jaxeval.engine.pairing import Entrants, blamed, wrappers_in

GivenHistory: TypeAlias = HistorySpec | History | dict[int, History] | None
ANY_TEAM: tuple[int, ...] = ()


class Role(NamedTuple):
    """What an agent is traced for: a kind of game, a seat in it, and its `place` in the team or the line-up."""

    env_kind: int
    seat: int
    place: int

    @classmethod
    def of_seats(cls, env_kind: int, seats: Iterable[int]) -> list[Self]:
        return [cls(env_kind, seat, place) for place, seat in enumerate(seats)]

    @classmethod
    def of_other_seats(cls, env_kind: int, team: tuple[int, ...], num_players: int) -> list[Self]:
        return cls.of_seats(env_kind, (seat for seat in range(num_players) if seat not in team))


class Kind(struct.PyTreeNode):
    """Members that share their code.

    Attributes:
        weights: the `[row, ...]` leaves of each place in a line-up, or of the one agent or game.
        roles: the traced agent, without its weights, for each `Role`; or the traced game under `ANY_TEAM`. A
            game that treats the teams differently has that of each further team under its seats.
        origin: if several stacks were joined, the `[row]` stack that each member came from. What the `roles` close
            over then has a leading axis of stacks. Else None.
        index: that of the first such stack among the kinds of the pool.
    """

    weights: tuple[list[Any], ...]
    roles: dict[Any, Any]
    origin: Any
    index: int = struct.field(pytree_node=False)

    @property
    def game(self) -> TracedGame:
        """Of a kind of task, for what is the same whichever team plays."""
        return self.roles[ANY_TEAM]

    @property
    def calls_python(self) -> bool:
        """Of a kind of agent."""
        return any(agent.shapes.calls_python for agent in self.roles.values())


class Party(struct.PyTreeNode):
    """The tasks, the agents or the opponents: the kinds of a pool, or one member that every case shares.

    Attributes:
        kind_of: `[member]` the index in `kinds`; None for a shared member.
        row_of: `[member]` the row in that kind; None for a shared member.
    """

    kinds: tuple[Kind, ...]
    kind_of: Any = None
    row_of: Any = None

    def member(self, kind: int, index: Any, role: Any = ANY_TEAM) -> Any:
        """Returns the member at `index` if it is of `kind`, else some other member of that kind."""
        stack = self.kinds[kind]
        traced = stack.roles[role]
        weights = stack.weights[role.place if len(stack.weights) > 1 else 0]
        if self.row_of is None:
            return traced.replace(weights=weights)
        row = self.row_of[index]
        if stack.origin is not None:
            traced = _rows(traced, _rows(stack.origin, row))
        return traced.replace(weights=_rows(weights, row))

    def role_of_game(self, kind: int, team: tuple[int, ...]) -> tuple[int, ...]:
        return team if team in self.kinds[kind].roles else ANY_TEAM

    def is_shared(self, kind: int) -> bool:
        """Whether every case that has this kind has the same weights."""
        return self.row_of is None or all(len(leaf) == 1 for leaf in jax.tree.leaves(self.kinds[kind].weights))

    def by_kind(self, kind: int, value: PyTree) -> PyTree:
        """Files `value` under its kind if there are several, whose structures may differ."""
        return {self.kinds[kind].index: value} if len(self.kinds) > 1 else value

    def kinds_by_member(self, num_members: int) -> np.ndarray:
        return np.zeros(num_members, np.int32) if self.kind_of is None else self.kind_of


def trace_parties(
    key: jax.Array,
    entrants: tuple[Entrants, Entrants, Entrants],
    num_members: int,
    teams: Sequence[tuple[int, ...]],
    history: GivenHistory,
    switches: bool,
    is_league: bool,
) -> tuple[Party, Party, Party]:
    """Traces each stack for every role that it may have, and so checks all contracts."""
    tasks = _trace_tasks(key, entrants[0], [()] if is_league else teams)
    games = [kind.game for kind in tasks.kinds]
    env_kinds = tasks.kinds_by_member(num_members)

    for_any_seat: dict[Any, TracedAgent] = {}

    def trace_player(agent: Any, is_stacked: bool, role: Role, given: Any, is_team: bool) -> TracedAgent:
        """Tracing a network takes most of a small call's time, so seats share a trace where they can."""
        team = tasks.role_of_game(role.env_kind, next(one for one in teams if (role.seat in one) == is_team))
        game, situation = tasks.kinds[role.env_kind].roles[team].shapes, (id(agent), role.env_kind, team, id(given))
        traced = for_any_seat.get(situation) or trace_agent(agent, key, game, role.seat, given, is_stacked)
        if game.is_symmetric and not traced.shapes.knows_seat:
            for_any_seat[situation] = traced
        return traced

    def trace_players(argument: str, players: Entrants, is_team: bool) -> Party:
        kinds = []
        for index, stack in enumerate(players.stacks):
            line_up = stack if isinstance(stack, tuple) else (stack,)
            meets_all = players.kind_of is None or not entrants[0].is_pool or (switches and not is_team)
            members = slice(None) if meets_all else players.kind_of == index
            met = range(len(games)) if meets_all or len(games) == 1 else np.unique(env_kinds[members]).tolist()
            roles = {}
            for role in _roles(met, teams, games[0].num_players, is_team):
                agent = line_up[role.place if len(line_up) > 1 else 0]
                given = history_of(history, role.seat) if is_team else None
                with blamed(argument, index, role.seat):
                    _offer_games(agent._in_seat(role.seat), entrants[0], members)
                    roles[role] = trace_player(agent, players.is_pool, role, given, is_team)
                    if is_team and not is_league and roles[role].shapes.ignores_obs:
                        _require_observing(entrants[0], role.seat, roles[role].settings.name)
            kinds.append(Kind(tuple(map(jax.tree.leaves, line_up)), roles, None, index))
        return _party(players, kinds)

    return tasks, trace_players("agent", entrants[1], True), trace_players("opponents", entrants[2], False)


def history_of(history: GivenHistory, seat: int) -> HistorySpec | History | None:
    return history.get(seat) if isinstance(history, dict) else history


def _offer_games(agent: Agent, tasks: Entrants, members: Any) -> None:
    if type(agent).check_game is Agent.check_game:
        return
    if not tasks.is_pool:
        return agent.check_game(tasks.stacks[0])
    for kind, row in zip(tasks.kind_of[members], tasks.row_of[members], strict=True):
        agent.check_game(take(tasks.stacks[kind], row))


def _require_observing(tasks: Entrants, seat: int, name: str) -> None:
    for wrapper in wrappers_in(tasks):
        getattr(wrapper, "_require_observing", lambda *_: None)(seat, name)


def _trace_tasks(key: jax.Array, tasks: Entrants, teams: Sequence[tuple[int, ...]]) -> Party:
    kinds = []
    for index, stack in enumerate(tasks.stacks):
        with blamed("env", index):
            told = [with_agent_seats(stack, team) for team in teams]
            games = [trace_game(one, key, tasks.is_pool) for one in told[: 1 if told[0] is stack else None]]
        roles = {ANY_TEAM: games[0]}
        if not all(_are_one(games[0], other) for other in games[1:]):
            roles |= zip(teams[1:], games[1:], strict=True)
        kinds.append(Kind((jax.tree.leaves(stack),), roles, None, index))
    return _party(tasks, kinds)


def _are_one(first: TracedGame, second: TracedGame) -> bool:
    """A wrapper may show the team only in the arrays that its code closes over."""
    structures: list[Any] = [jax.tree.structure(first), jax.tree.structure(second)]
    if structures[0] != structures[1]:
        return False
    pairs = zip(jax.tree.leaves(first), jax.tree.leaves(second), strict=True)
    return all(a is b or (is_concrete(a) and is_concrete(b) and bool(np.all(a == b))) for a, b in pairs)


def _roles(env_kinds: Iterable[int], teams: Sequence[tuple[int, ...]], num_players: int, is_team: bool) -> list[Role]:
    roles = []
    for env_kind in env_kinds:
        for team in teams:
            roles += Role.of_seats(env_kind, team) if is_team else Role.of_other_seats(env_kind, team, num_players)
    return list(dict.fromkeys(roles))


def _party(entrants: Entrants, stacks: list[Kind]) -> Party:
    """Joins the stacks that have the same code."""
    if len(stacks) == 1:
        return Party(tuple(stacks), entrants.kind_of, entrants.row_of)
    alike: dict[Any, list[Kind]] = {}
    for stack in stacks:
        codes = [program.code for traced in stack.roles.values() for program in traced.programs.values()]
        # A structure's hash leaves out its static fields, so the codes come too.
        alike.setdefault((jax.tree.structure((stack.weights, stack.roles)), *codes), []).append(stack)

    sizes = np.zeros(len(stacks), np.int32)
    np.maximum.at(sizes, entrants.kind_of, entrants.row_of + 1)
    kinds, kind_of, first_row = list[Kind](), np.zeros_like(sizes), np.zeros_like(sizes)
    for group in alike.values():
        indices = [stack.index for stack in group]
        kind_of[indices], first_row[indices] = len(kinds), np.cumsum(sizes[indices]) - sizes[indices]
        kind = group[0]
        if len(group) > 1:
            weights, roles = _joined(
                [stack.weights for stack in group], [jax.tree.leaves(stack.roles) for stack in group]
            )
            origin = np.repeat(np.arange(len(group), dtype=np.int32), sizes[indices])
            kind = Kind(weights, jax.tree.unflatten(jax.tree.structure(kind.roles), roles), origin, kind.index)
        kinds.append(kind)
    return Party(tuple(kinds), kind_of[entrants.kind_of], first_row[entrants.kind_of] + entrants.row_of)


@jax.jit
def _joined(weights: list[PyTree], constants: list[list[Any]]) -> tuple[PyTree, list[Any]]:
    """Takes the `[row, ...]` weights of each stack, and what each closes over. That gets an axis of stacks."""
    all_weights = jax.tree.map(lambda *parts: jnp.concatenate(parts), *weights)
    return all_weights, [jnp.stack(parts) for parts in zip(*constants, strict=True)]


def _rows(stacks: PyTree, row: Any) -> PyTree:
    return jax.tree.map(lambda stack: stack[0] if len(stack) == 1 else stack.at[row].get(mode="clip"), stacks)
