"""Pairs up tasks, agents and opponents into cases, and keeps their names, which the compiled loop never sees."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from jaxeval._arguments import is_int
from jaxeval._pools import kinds_of
from jaxeval.core import trees
from jaxeval.core.agent import Agent
from jaxeval.core.contracts import env_size
from jaxeval.core.env import Env
from jaxeval.core.pool import Pool
from jaxeval.core.trees import PyTree
from jaxeval.engine.job import Party
from jaxeval.results.protocol import Cases, distinct_names

_MOST_NAMES = 3


def pair_up(env: Any, agent: Any, opponents: Any, seat: int | str) -> tuple[tuple[Party, Party, Party], Cases, PyTree]:
    """Checks the three pools or lone members. Returns them as parties, with the cases and their labels."""
    num_players = _check_members(env, agent, opponents)
    given = {"opponent": opponents, "task": env, "agent": agent}
    pools = {noun: pool for noun, pool in given.items() if isinstance(pool, Pool)}
    if len({len(pool) for pool in pools.values()}) > 1:
        sizes = " and ".join(f"{len(pool)} {noun}s" for noun, pool in pools.items())
        raise ValueError(
            f"Pools pair up member by member, so they need the same size, got {sizes}. "
            "To share one member among all cases, pass it by itself, not in a pool or a list."
        )
    names, size = _joined([pool._names for pool in pools.values()]), max(map(len, pools.values()), default=1)
    cases = Cases(
        num_members=size,
        seats=_seats(seat, num_players),
        noun=next(iter(pools), "opponent" if num_players > 1 else "task"),
        names=names,
        groups=_joined([pool._groups for pool in pools.values()]),
        pool_size=size,
        pool_names=opponents._names if isinstance(opponents, Pool) else names,
        task_kinds=env._kind_indices if isinstance(env, Pool) else None,
    )
    labels = next((pool.labels for pool in pools.values() if pool.labels is not None), None)
    if len(cases.seats) > 1:
        labels = trees.take(labels, np.arange(len(cases)) % cases.num_members)
    return (Party.of(env), Party.of(agent), Party.of(opponents)), cases, labels


def cross_up(env: Any, agent: Any, opponents: Any, seat: int | str) -> tuple[tuple[Party, Party, Party], Cases]:
    """Makes a member of every pair, named after its opponent and grouped by its agent."""
    if isinstance(env, Pool) or not (isinstance(agent, Pool) and isinstance(opponents, Pool)):
        raise TypeError("cross_play takes one env and two pools: a Pool, a list or a dict of agents and of opponents.")
    rows, columns = np.indices([len(agent), len(opponents)]).reshape(2, -1)
    row_names, column_names = (distinct_names(pool.names, pool.groups) for pool in (agent, opponents))
    cases = Cases(
        num_members=len(rows),
        seats=_seats(seat, _check_members(env, agent, opponents)),
        noun="opponent",
        names=column_names * len(agent),
        groups=tuple(row_names[row] for row in rows),
        pool_size=len(opponents),
        pool_names=column_names,
        indices=tuple(columns.tolist()),
    )
    return (Party.of(env), Party.of(agent, rows), Party.of(opponents, columns)), cases


@contextlib.contextmanager
def blamed(argument: str, kind: int, seat: int | None = None) -> Iterator[None]:
    """Marks an exception from within the compiled call with the kind of member that caused it, for `naming`."""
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
            if isinstance(pool := arguments[argument], Pool):
                titles, members = distinct_names(pool.names, pool.groups), np.flatnonzero(pool._kind_of == kind)
                more = f" and {len(members) - _MOST_NAMES:,} more" * (len(members) > _MOST_NAMES)
                listed = ", ".join(repr(titles[member]) for member in members[:_MOST_NAMES])
                who = f"the member{'s' * (len(members) > 1)} {listed}{more} of {argument}"
            error.add_note(f"This concerns {who}{'' if seat is None else f', in seat {seat}'}.")
        raise


def class_names(party: Party) -> str:
    return ", ".join(dict.fromkeys(_class_name(kind) for kind in party.kinds))


def line_up(member: Agent | tuple[Agent, ...], num_players: int) -> tuple[Agent, ...]:
    """Returns the agents of the other seats, in order. One agent takes them all."""
    return member if isinstance(member, tuple) else (member,) * (num_players - 1)


def _class_name(member: PyTree) -> str:
    """A wrapper goes by the game that it holds as `env`, and an adapter by its `library_name`."""
    inner, name = getattr(member, "env", None), getattr(member, "library_name", type(member).__name__)
    return _class_name(inner) if isinstance(member, Env) and isinstance(inner, Env) else name


def _check_members(env: Any, agent: Any, opponents: Any) -> int:
    """Returns the number of players."""
    envs, agents, line_ups = kinds_of(env, "env"), kinds_of(agent, "agent"), kinds_of(opponents, "opponents")
    for task in envs:
        _require_instance("env", task, Env)
    for specialist in agents:
        _require_instance("agent", specialist, Agent)
    counts = {env_size(task, "num_players") for task in envs}
    if len(counts) > 1:
        raise ValueError(f"The tasks of one pool need the same num_players, got {sorted(counts)}. Split the pool.")
    num_players, name = counts.pop(), type(envs[0]).__name__
    for member in line_ups:
        if num_players == 1 and member != ():
            raise ValueError(f"{name} has one player, so it takes no opponents. Pass a pool of tasks as env instead.")
        peers = line_up(member, num_players)
        if not peers and num_players > 1:
            raise ValueError(f"{name} has {num_players} players, so it needs opponents. For self-play, pass the agent.")
        if len(peers) != num_players - 1:
            raise ValueError(
                f"{name} has {num_players} players, so a line-up needs {num_players - 1} of them, got a tuple of "
                f"{len(peers)}. A tuple fills the other seats of one game; a list is a pool."
            )
        for peer in peers:
            _require_instance("opponents", peer, Agent)
    return num_players


def _require_instance(argument: str, value: Any, cls: type) -> None:
    if isinstance(value, cls):
        return
    if isinstance(value, type):
        got, way_out = f"the class {value.__name__}", f"Create an instance: {value.__name__}(...)."
    else:
        got, way_out = type(value).__name__, f"Subclass jaxeval.{cls.__name__}"
        way_out += ", or wrap a function or a flax module with jaxeval.adapters." if cls is Agent else "."
    raise TypeError(f"{argument} must be a jaxeval.{cls.__name__} or a pool of them, got {got}. {way_out}")


def _seats(seat: Any, num_players: int) -> tuple[int, ...]:
    if isinstance(seat, str) and seat == "all":
        return tuple(range(num_players))
    if not is_int(seat) or not 0 <= seat < num_players:
        raise ValueError(f"seat must be 'all' or a Python int from 0 to {num_players - 1}, got {seat!r}.")
    return (int(seat),)


def _joined(columns: list[tuple[str, ...] | None]) -> tuple[str, ...] | None:
    """Combines what the pools call each member."""
    distinct = list(dict.fromkeys(column for column in columns if column is not None))
    if len(distinct) <= 1:
        return distinct[0] if distinct else None
    return tuple(" / ".join(parts) for parts in zip(*distinct, strict=True))
