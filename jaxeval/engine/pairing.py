"""Pairs up tasks, agents and opponents into cases, and keeps their names, which the compiled loop never sees."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from jaxeval._arguments import is_int
from jaxeval._errors import BadType, BadValue
from jaxeval._libraries import adapter_for, distributions_of
from jaxeval._pools import in_one_order, kinds_of, pooled
from jaxeval.core import trees
from jaxeval.core.agent import Agent
from jaxeval.core.env import Env
from jaxeval.core.pool import Pool, require_array_leaves
from jaxeval.core.traced_game import env_size
from jaxeval.core.trees import PyTree
from jaxeval.core.wrapper import Wrapper
from jaxeval.results.protocol import Cases, Seat, distinct_names, seat_text, team_of

_MOST_NAMES = 3


class Entrants(NamedTuple):
    """The tasks, the agents or the opponents as they were passed.

    Attributes:
        stacks: the kinds of the pool, or the one member that every case shares.
        kind_of: `[member]` as in `Pool`; None for a shared member.
        row_of: `[member]` the row in that kind; None for a shared member.
    """

    stacks: tuple[PyTree, ...]
    kind_of: Any = None
    row_of: Any = None

    @classmethod
    def of(cls, given: PyTree, members: Any = slice(None)) -> Self:
        if isinstance(given, Pool):
            return cls(given.kinds, given._kind_of[members], given._row_of[members])
        require_array_leaves(given)
        return cls((given,))

    @property
    def is_pool(self) -> bool:
        return self.row_of is not None


class Pairing(NamedTuple):
    """Who meets whom.

    Attributes:
        given: the `env`, the `agent` and the `opponents` by those names, each as a `Pool` or a lone member.
        entrants: the same three, with a member for each of the `cases`.
        labels: `[case, ...]` those of the pool, or None.
        keyed_as: `[case]` the index that the keys of each case come from; None for its own.
        is_league: whether both sides count, so that there is no one evaluated agent.
    """

    given: dict[str, Any]
    entrants: tuple[Entrants, Entrants, Entrants]
    cases: Cases
    labels: PyTree = None
    keyed_as: np.ndarray | None = None
    is_league: bool = False

    @property
    def is_self_play(self) -> bool:
        return isinstance(self.given["opponents"], str)


def pair_up(env: Any, agent: Any, opponents: Any, seat: Any) -> Pairing:
    """Pairs up the pools among the arguments of `evaluate`, member by member."""
    given = in_one_order(_as_pools(env, agent, opponents))
    env, agent, opponents = given.values()
    num_players, seats = _check_members(env, agent, opponents, seat)
    by_noun = {"opponent": opponents, "task": env, "agent": agent}
    opponents = agent if isinstance(opponents, str) else opponents
    pools = {noun: pool for noun, pool in by_noun.items() if isinstance(pool, Pool)}
    if len({len(pool) for pool in pools.values()}) > 1:
        sizes = " and ".join(f"{len(pool)} {noun}s" for noun, pool in pools.items())
        raise BadValue(
            f"Pools pair up member by member, so they need the same size, got {sizes}. "
            "To share one member among all cases, pass it by itself, not in a pool or a list. For every agent with "
            "every opponent, use cross_play. For every strength of a wrapper, map evaluate over them with jax.vmap."
        )
    names, size = _joined([pool._names for pool in pools.values()]), max(map(len, pools.values()), default=1)
    cases = Cases(
        num_members=size,
        seats=seats,
        noun=next(iter(pools), "opponent" if num_players > min(len(team_of(one)) for one in seats) else "task"),
        names=names,
        groups=_joined([pool._groups for pool in pools.values()]),
        pool_size=size,
        pool_names=opponents._names if isinstance(opponents, Pool) else names,
    )
    labels = next((pool.labels for pool in pools.values() if pool.labels is not None), None)
    if len(cases.seats) > 1:
        labels = trees.take(labels, cases.case_members)
    return Pairing(given, (Entrants.of(env), Entrants.of(agent), Entrants.of(opponents)), cases, labels)


def cross_up(env: Any, agents: Any, opponents: Any, seat: Any, paired: bool) -> Pairing:
    """Makes a member of every pair, named after its opponent and grouped by its agent.

    If `paired`, each row has the keys of its agent evaluated alone.
    """
    agent = pooled(agents, "agents")
    given = _as_pools(env, agent, agent if opponents is agents else opponents)
    env, agent, opponents = given.values()
    if isinstance(env, Pool) or not (isinstance(agent, Pool) and isinstance(opponents, Pool)):
        raise BadType("cross_play takes one env and two pools: a Pool, a list or a dict of agents and of opponents.")
    rows, columns = np.indices([len(agent), len(opponents)]).reshape(2, -1)
    row_names, column_names = (distinct_names(pool.names, pool.groups) for pool in (agent, opponents))
    _, seats = _check_members(env, agent, opponents, seat)
    alone = columns + len(opponents) * np.arange(len(seats))[:, None]
    cases = Cases(
        num_members=len(rows),
        seats=seats,
        noun="opponent",
        names=column_names * len(agent),
        groups=tuple(row_names[row] for row in rows),
        pool_size=len(opponents),
        pool_names=opponents.names,
        pool_groups=opponents._groups,
        indices=tuple(columns.tolist()),
    )
    entrants = Entrants.of(env), Entrants.of(agent, rows), Entrants.of(opponents, columns)
    labels = trees.take(opponents.labels, np.tile(columns, len(seats)))
    return Pairing(given, entrants, cases, labels, alone.ravel().astype(np.int32) if paired else None)


def _as_pools(env: Any, agent: Any, opponents: Any) -> dict[str, Any]:
    """No opponents are an empty line-up."""
    given = {"env": env, "agent": agent, "opponents": () if opponents is None else opponents}
    return {name: pooled(value, name) for name, value in given.items()}


def wrappers_in(tasks: Entrants) -> Iterator[Wrapper]:
    for game in tasks.stacks:
        while isinstance(game, Wrapper):
            yield game
            game = game.env


def notes_on_wrappers(pairing: Pairing) -> tuple[str, ...]:
    """Returns what the games' wrappers say of whom they disturb."""
    return tuple(filter(None, dict.fromkeys(getattr(one, "_note", None) for one in wrappers_in(pairing.entrants[0]))))


@contextlib.contextmanager
def blamed(argument: str, kind: int, seat: int | None = None) -> Iterator[None]:
    """Marks an exception from tracing with the kind of member that caused it, for `naming`."""
    try:
        yield
    except Exception as error:
        vars(error)["_jaxeval_culprit"] = argument, kind, seat
        raise


@contextlib.contextmanager
def naming(arguments: Mapping[str, Any]) -> Iterator[None]:
    """Adds to a `blamed` exception a note with the seat and the names of the members."""
    try:
        yield
    except Exception as error:
        if culprit := vars(error).pop("_jaxeval_culprit", None):
            argument, kind, seat = culprit
            who = f"what was passed as {argument}"
            pool = arguments[argument]
            if isinstance(pool, Pool):
                titles, members = distinct_names(pool.names, pool.groups), np.flatnonzero(pool._kind_of == kind)
                more = f" and {len(members) - _MOST_NAMES:,} more" * (len(members) > _MOST_NAMES)
                listed = ", ".join(repr(titles[member]) for member in members[:_MOST_NAMES])
                who = f"the member{'s' * (len(members) > 1)} {listed}{more} of {argument}"
            error.add_note(f"This concerns {who}{'' if seat is None else f', in seat {seat}'}.")
        raise


def class_names(entrants: Entrants) -> str:
    return ", ".join(dict.fromkeys(_class_name(kind) for kind in entrants.stacks))


def seat_names(tasks: Entrants) -> tuple[str, ...]:
    """Returns those that all games agree on."""
    names = {tuple(map(str, getattr(task, "seat_names", None) or ())) for task in tasks.stacks}
    return names.pop() if len(names) == 1 and len(min(names)) == tasks.stacks[0].num_players else ()


def game_libraries(tasks: Entrants) -> list[str]:
    """Returns the distributions that adapted games come from."""
    adapted = [task for task in tasks.stacks if hasattr(task, "library_name")]
    return sorted({name for task in adapted for name in distributions_of(getattr(task, "game", None))})


def line_up(member: Agent | tuple[Agent, ...], num_seats: int) -> tuple[Agent, ...]:
    """Returns the agents of some seats, in order. One agent takes them all."""
    return member if isinstance(member, tuple) else (member,) * num_seats


def _class_name(member: PyTree) -> str:
    """A wrapper goes by the game that it holds as `env`, and an adapter by its `library_name`."""
    if isinstance(member, tuple):
        return " + ".join(dict.fromkeys(map(_class_name, member)))
    inner, name = getattr(member, "env", None), getattr(member, "library_name", type(member).__name__)
    return _class_name(inner) if isinstance(member, Env) and isinstance(inner, Env) else name


def _check_members(env: Any, agent: Any, opponents: Any, seat: Any) -> tuple[int, tuple[Seat, ...]]:
    """Returns the number of players, and the seats or teams."""
    envs, agents = kinds_of(env, "env"), kinds_of(agent, "agent")
    for task in envs:
        _require_instance("env", task, Env)
    counts = {env_size(task, "num_players") for task in envs}
    if len(counts) > 1:
        raise BadValue(f"The tasks of one pool need the same num_players, got {sorted(counts)}. Split the pool.")
    num_players, name = counts.pop(), type(envs[0]).__name__
    seats = _seats(seat, num_players)
    for member in agents:
        for one in seats:
            team = line_up(member, len(team_of(one)))
            if len(team) != len(team_of(one)):
                raise BadValue(
                    f"A tuple as agent has one for each seat of a team, but there are {len(team)} for seat "
                    f"{seat_text(one)}. Name as many seats, as in seat={tuple(range(len(team)))}; a list is a pool."
                )
        for specialist in line_up(member, 1):
            _require_instance("agent", specialist, Agent)
    vacancies = {num_players - len(team_of(one)) for one in seats} - {0}
    if not isinstance(opponents, str):
        for member in kinds_of(opponents, "opponents"):
            _check_line_up(member, vacancies, num_players, name)
    elif opponents != "self" or num_players == 1:
        raise BadValue(f"opponents is a pool, 'self' for several players, or None for one. Got {opponents!r}.")
    elif vacancies and any(isinstance(member, tuple) for member in agents):
        raise BadValue("'self' puts copies of one agent in the other seats. With a tuple, pass the opponents.")
    return num_players, seats


def _check_line_up(member: Any, vacancies: set[int], num_players: int, name: str) -> None:
    is_nobody = isinstance(member, tuple) and not member
    if num_players == 1 and not is_nobody:
        raise BadValue(f"{name} has one player, so it takes no opponents. Pass a pool of tasks as env instead.")
    if not vacancies and not is_nobody:
        raise BadValue(f"The team takes all {num_players} seats of {name}, so no opponent would play. Pass None.")
    if vacancies and is_nobody:
        raise BadValue(f"{name} has {num_players} players, so it needs opponents. For self-play, pass 'self'.")
    for count in vacancies:
        peers = line_up(member, count)
        if len(peers) != count:
            raise BadValue(
                f"{name} has {num_players} players, so a line-up needs {count} of them, got a tuple of "
                f"{len(peers)}. A tuple fills the other seats of one game, and so does one agent; a list is a pool."
            )
        for peer in peers:
            _require_instance("opponents", peer, Agent)


def _require_instance(argument: str, value: Any, cls: type) -> None:
    if isinstance(value, cls):
        return
    got, way_out = type(value).__name__, f"Subclass jaxeval.{cls.__name__}."
    if isinstance(value, type):
        got, way_out = f"the class {value.__name__}", f"Create an instance: {value.__name__}(...)."
    elif isinstance(value, str) and cls is Env:
        way_out = f"Make a game from its name with jaxeval.adapters, as in from_gymnax({value!r})."
    elif (adapter := adapter_for(value)) is not None:
        way_out = f"Wrap it with jaxeval.adapters.{adapter}."
    elif cls is Agent:
        way_out = f"{way_out[:-1]}, or wrap a function or a module with jaxeval.adapters."
    raise BadType(f"{argument} must be a jaxeval.{cls.__name__} or a pool of them, got {got}. {way_out}")


def _seats(seat: Any, num_players: int) -> tuple[Seat, ...]:
    if isinstance(seat, str) and seat == "all":
        return tuple(range(num_players))
    listed = seat if isinstance(seat, list) else [seat]
    teams = [tuple(one) if isinstance(one, tuple | list | range) else (one,) for one in listed]
    if not (teams and all(teams) and all(is_int(one) and 0 <= one < num_players for team in teams for one in team)):
        raise BadValue(
            f"seat must be 'all' or a Python int from 0 to {num_players - 1}, got {seat!r}. A team is a tuple of "
            "those, and a list repeats the cases for each seat or team."
        )
    teams = [tuple(map(int, team)) for team in teams]
    if len(set(teams)) < len(teams) or any(len(set(team)) < len(team) for team in teams):
        raise BadValue(f"seat={seat!r} names a seat or a team twice. Name each once.")
    return tuple(team[0] for team in teams) if all(map(is_int, listed)) else tuple(teams)


def _joined(columns: list[tuple[str, ...] | None]) -> tuple[str, ...] | None:
    """Combines what the pools call each member."""
    distinct = list(dict.fromkeys(column for column in columns if column is not None))
    if len(distinct) <= 1:
        return distinct[0] if distinct else None
    return tuple(" / ".join(parts) for parts in zip(*distinct, strict=True))
