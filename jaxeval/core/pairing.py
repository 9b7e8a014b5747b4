"""Pairs up tasks, agents and opponents into cases, and gathers the cases that can share one compiled loop."""

from typing import Any, NamedTuple, Self

import jax
import numpy as np
from flax import struct

from jaxeval._arguments import is_int
from jaxeval.core import trees
from jaxeval.core.agent import Agent
from jaxeval.core.contracts import env_size
from jaxeval.core.env import Env
from jaxeval.core.pool import Pool, require_array_leaves
from jaxeval.core.protocol import Cases, distinct_names
from jaxeval.core.trees import PyTree


class Party(struct.PyTreeNode):
    """The tasks, the agents or the opponents of an evaluation: a pool, or one member that every case shares.

    Attributes:
        kinds: the stacks of the pool, or the one shared member.
        kind_of: `[member]` as in `Pool`; None for a shared member.
        row_of: likewise.
    """

    kinds: tuple[PyTree, ...]
    kind_of: Any = None
    row_of: Any = None

    @classmethod
    def of(cls, given: PyTree) -> Self:
        if isinstance(given, Pool):
            return cls(given.kinds, given._kind_of, given._row_of)
        require_array_leaves(given)
        return cls((given,))

    def member(self, kind: int, index: Any) -> PyTree:
        """Returns the member at `index` if it is of `kind`, else some other member of that kind."""
        if self.row_of is None:
            return self.kinds[0]
        return jax.tree.map(lambda stack: stack.at[self.row_of[index]].get(mode="clip"), self.kinds[kind])

    @property
    def class_names(self) -> str:
        return ", ".join(dict.fromkeys(_class_name(kind) for kind in self.kinds))

    def by_kind(self, kind: int, value: PyTree) -> PyTree:
        """Files `value` under its kind if there are several, whose structures may differ."""
        return {kind: value} if len(self.kinds) > 1 else value


class Cohort(struct.PyTreeNode):
    """The `[case]` global indices of the cases that share their kinds and their seat.

    Under switching `opponent_kind` is None, since a case may meet any kind.
    """

    cases: Any
    seat: int = struct.field(pytree_node=False)
    env_kind: int = struct.field(pytree_node=False)
    agent_kind: int = struct.field(pytree_node=False)
    opponent_kind: int | None = struct.field(pytree_node=False)


class Pairing(NamedTuple):
    tasks: Party
    agents: Party
    opponents: Party
    cohorts: tuple[Cohort, ...]
    cases: Cases
    labels: PyTree


def pair_up(env: Any, agent: Any, opponents: Any, seat: int | str, switches: bool) -> Pairing:
    """Checks the arguments of `evaluate` that say who plays what, and works out the cases."""
    env, agent = _pooled("env", env), _pooled("agent", agent)
    opponents = () if opponents is None else _pooled("opponents", opponents)
    num_players = _check_members(env, agent, opponents)
    given = {"opponent": opponents, "task": env, "agent": agent}
    pools = {noun: pool for noun, pool in given.items() if isinstance(pool, Pool)}
    if len({len(pool) for pool in pools.values()}) > 1:
        sizes = " and ".join(f"{len(pool)} {noun}s" for noun, pool in pools.items())
        raise ValueError(
            f"Pools pair up member by member, so they need the same size, got {sizes}. "
            "To share one member among all cases, pass it by itself, not in a pool or a list."
        )
    if switches and "opponent" not in pools:
        raise ValueError("switching needs a pool of opponents to switch between. Pass a list, a dict or a Pool.")
    cases = Cases(
        num_members=max(map(len, pools.values()), default=1),
        seats=_seats(seat, num_players),
        noun=next(iter(pools), "opponent" if num_players > 1 else "task"),
        names=_joined([pool._names for pool in pools.values()]),
        groups=_joined([pool._groups for pool in pools.values()]),
    )
    labels = next((pool.labels for pool in pools.values() if pool.labels is not None), None)
    if len(cases.seats) > 1:
        labels = trees.take(labels, np.arange(len(cases)) % cases.num_members)
    parties = Party.of(env), Party.of(agent), Party.of(opponents)
    return Pairing(*parties, _cohorts(parties, cases, switches), cases, labels)


def cross_up(env: Any, agents: Any, opponents: Any, seat: int | str) -> tuple[Pairing, list[tuple[str, ...]]]:
    """Makes a member of every pair, named after its opponent and grouped by its agent. Also returns those names."""
    pools = _pooled("agents", agents), _pooled("opponents", opponents)
    if isinstance(env, Pool | list | dict) or not all(isinstance(pool, Pool) for pool in pools):
        raise TypeError("cross_play takes one env and two pools: a Pool, a list or a dict of agents and of opponents.")
    seats = _seats(seat, _check_members(env, *pools))
    rows, columns = np.indices([len(pool) for pool in pools]).reshape(2, -1)
    names = [distinct_names(pool.names, pool.groups) for pool in pools]
    groups = tuple(names[0][row] for row in rows)
    cases = Cases(len(rows), seats, "opponent", names[1] * len(names[0]), groups, tuple(columns.tolist()))
    paired = (
        Party(pool.kinds, pool._kind_of[at], pool._row_of[at]) for pool, at in zip(pools, (rows, columns), strict=True)
    )
    tasks, players, peers = parties = Party.of(env), *paired
    return Pairing(tasks, players, peers, _cohorts(parties, cases, switches=False), cases, None), names


def line_up(member: Agent | tuple[Agent, ...], num_players: int) -> tuple[Agent, ...]:
    """Returns the agents of the other seats, in order. One agent takes them all."""
    return member if isinstance(member, tuple) else (member,) * (num_players - 1)


def _class_name(member: PyTree) -> str:
    """A wrapper goes by the game that it holds as `env`, and an adapter by its `library_name`."""
    inner, name = getattr(member, "env", None), getattr(member, "library_name", type(member).__name__)
    return _class_name(inner) if isinstance(member, Env) and isinstance(inner, Env) else name


def _pooled(argument: str, given: Any) -> Any:
    if not isinstance(given, list | dict):
        return given
    if not given:
        raise ValueError(f"{argument} is an empty pool. Give it at least one member.")
    return Pool.of(given)


def _check_members(env: Any, agent: Any, opponents: Any) -> int:
    """Returns the number of players."""
    envs, agents, line_ups = (x.kinds if isinstance(x, Pool) else (x,) for x in (env, agent, opponents))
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


def _cohorts(parties: tuple[Party, ...], cases: Cases, switches: bool) -> tuple[Cohort, ...]:
    counts = [len(party.kinds) for party in parties]
    kinds = [np.zeros(cases.num_members, int) if party.kind_of is None else party.kind_of for party in parties]
    if switches:
        kinds[2] = np.zeros(cases.num_members, int)
    combinations = np.ravel_multi_index(kinds, counts)
    cohorts = []
    for combination in np.unique(combinations):
        env_kind, agent_kind, opponent_kind = map(int, np.unravel_index(combination, counts))
        members = np.flatnonzero(combinations == combination).astype(np.int32)
        cohorts += [
            Cohort(members + i * cases.num_members, seat, env_kind, agent_kind, None if switches else opponent_kind)
            for i, seat in enumerate(cases.seats)
        ]
    return tuple(cohorts)
