"""Best responses to the members of a pool, trained side by side."""

import dataclasses
import functools
import math
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np

from jaxeval import Agent, Pool, Result, evaluate
from jaxeval._arguments import is_int, positive_int, runs_on_host
from jaxeval._errors import BadType, BadValue
from jaxeval._io.table import ShownAsTable, Table
from jaxeval._pools import in_one_order, kinds_of, pooled
from jaxeval._tracing.checks import allowing_nans
from jaxeval._tracing.programs import call_as_it_is
from jaxeval.adapters.policies.seats import BySeat
from jaxeval.baselines.learner import Learner
from jaxeval.baselines.ppo import PPO
from jaxeval.baselines.training import train
from jaxeval.stats import Interval

_FRESH_STEPS = 10_000_000


@dataclasses.dataclass(frozen=True, repr=False)
class BestResponses(ShownAsTable):
    """A specialist for each member of a pool. Print it for a table. A true best response earns as much or more.

    Attributes:
        agents: the specialists, named like the members. `evaluate` pairs them up with the pool.
        result: their returns on fresh runs.
        values: `[case]` the means of those, as `stats.regret` and `stats.br_prox` take them.
        exploitability: against one agent in a zero-sum game of two, a lower bound on what can be won from it, in the
            seats that were trained. Else None.
        log: `[case, update]` the figures of training, by name.
    """

    agents: Pool
    result: Result
    values: jax.Array
    exploitability: Interval | None
    log: dict[str, np.ndarray]

    def table(self) -> Table:
        """Returns the table of `result`, with what its figures are bounds on."""
        table, seats = self.result.table(), self.result.seats
        note = "Each return is a lower bound: a true best response earns at least as much."
        if self.exploitability is not None and len(seats) > 1:
            note = f"Exploitability, the mean over both seats, is at least {self.exploitability}: a lower bound."
        elif self.exploitability is not None:
            note = (
                f"Exploitability from seat {seats[0]} is at least {self.exploitability}: a lower bound. It includes "
                "what that seat is worth, which seat='all' cancels out."
            )
        return dataclasses.replace(table, notes=(*table.notes, note))


@allowing_nans()
def best_responses(
    key: jax.Array,
    env: Any,
    agent: Agent,
    opponents: Any,
    ppo: PPO,
    *,
    seat: int | Literal["all"] = 0,
    num_runs: int | None = None,
) -> BestResponses:
    """Trains a copy of `agent` against each member of a pool, all in one compiled program. It runs on the host.

    A specialist plays its best action in place of a sample where that earns more, on runs that are kept apart.

    Args:
        key: the source of all randomness.
        env: the game, or a pool of tasks.
        agent: where each training starts, such as `Generalist.create(key, env)`; or `adapters.by_seat` of such
            agents, where the seats differ.
        opponents: a pool, one member, or None for a game of one player.
        ppo: the settings of each training. Its runs are those against one member.
        seat: the specialists' seat. With "all", each is trained for every seat apart.
        num_runs: the fresh runs of each case. By default, enough for ten million steps in all, and 100 or more.
    """
    given = in_one_order({"env": pooled(env, "env"), "agent": agent, "opponents": pooled(opponents, "opponents")})
    env, opponents = given["env"], given["opponents"]
    if not runs_on_host(key, env, agent, opponents, ppo):
        raise BadType("best_responses runs on the host. Call it outside jit and vmap, or map train over the members.")
    starts = filter(None, agent.agents) if isinstance(agent, BySeat) else [agent]
    if not all(isinstance(one, Learner) for one in starts) or not isinstance(ppo, PPO):
        raise BadType("best_responses takes an agent of jaxeval.baselines to start from, and a PPO.")
    if isinstance(opponents, str) or not (is_int(seat) or seat == "all"):
        raise BadValue("best_responses takes fixed opponents, and one seat or 'all'. Pass an agent, not 'self'.")
    num_runs = None if num_runs is None else positive_int("num_runs", num_runs)

    def play(key: jax.Array, agents: Any, num_runs: int) -> Result:
        return evaluate(key, env, agents, opponents, seat=seat, num_episodes=ppo.num_episodes, num_runs=num_runs)

    cases = jax.eval_shape(lambda: play(key, agent, 1))
    seats = tuple(dict.fromkeys(cases.seats))
    count = len(cases.names) // len(seats)
    steps = len(cases.names) * ppo.num_episodes * max(game.max_steps for game in kinds_of(env, "env"))
    num_runs = num_runs or min(max(math.ceil(_FRESH_STEPS / steps), 100), 250_000)

    train_key, choice_key, fresh_key = jax.random.split(key, 3)
    members = Pool.of(list(zip(range(count), _each(env, count), _each(opponents, count), strict=True)))
    trained, log = jax.device_get(
        call_as_it_is(functools.partial(_train_all, seats=seats), train_key, members.kinds, agent, ppo)
    )
    failed = np.flatnonzero(~np.isfinite(log["reward"]).all(1))
    if len(failed):
        raise BadValue(
            f"Training against {cases.names[failed[0]]!r} met an illegal action, or a reward or a loss that is not "
            "finite. Call train with that member alone, which says which."
        )

    def specialist(member: int, greedy: bool) -> Agent:
        by_seat = [jax.tree.map(lambda leaf: leaf[member], one).replace(greedy=greedy) for one in trained]
        return BySeat(tuple(by_seat)) if len(by_seat) > 1 else by_seat[0]

    def specialists(greedy: Any) -> Pool:
        flags = enumerate(np.broadcast_to(greedy, count).tolist())
        groups = cases.groups[:count] if any(cases.groups) else None
        return Pool.of([specialist(*one) for one in flags], names=cases.names[:count], group=groups)

    sampled, greedy = (
        play(choice_key, specialists(flag), math.ceil(num_runs / 4)).scores().reshape(-1, count).mean(0)
        for flag in (False, True)
    )
    agents = specialists(np.asarray(greedy >= sampled))
    result = play(fresh_key, agents, num_runs)
    result = result.replace(protocol=dataclasses.replace(result.protocol, agent="best response"))
    bound = result.interval() if count == 1 and _is_zero_sum(np.asarray(result.seat_returns)) else None
    return BestResponses(agents, result, result.scores().mean(0), bound, log)


def _train_all(key: jax.Array, kinds: Any, agent: Any, ppo: PPO, seats: tuple[int, ...]) -> tuple[Any, Any]:
    """Returns each seat's `[member]` agents, and the `[case, update]` log. A member is (index, game, opponents)."""
    order = jnp.argsort(jnp.concatenate([kind[0] for kind in kinds]))

    def in_seat(seat: int) -> Any:
        def respond(member: Any) -> Any:
            index, env, opponents = member
            return train(
                jax.random.fold_in(jax.random.fold_in(key, seat), index),
                env,
                agent._in_seat(seat),
                opponents,
                ppo,
                seat=seat,
            )

        return jax.tree.map(lambda *leaves: jnp.concatenate(leaves)[order], *map(jax.vmap(respond), kinds))

    agents, logs = zip(*map(in_seat, seats), strict=True)
    return agents, jax.tree.map(lambda *leaves: jnp.concatenate(leaves), *logs)


def _each(given: Any, count: int) -> list[Any]:
    members = list(given) if isinstance(given, Pool) else [given]
    return members * (count // len(members))


def _is_zero_sum(seat_returns: np.ndarray) -> bool | np.bool_:
    return (
        seat_returns.shape[-1] == 2 and seat_returns.any() and np.allclose(seat_returns[..., 0], -seat_returns[..., 1])
    )
