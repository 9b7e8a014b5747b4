"""The benchmarks that `jaxeval run` knows."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import jax

from jaxeval import Agent, Env, Pool, RandomAgent
from jaxeval.envs import kuhn


@dataclasses.dataclass(frozen=True)
class Suite:
    """A game with its agents, its pools and its usual protocol. The first agent and the first pool are the defaults.

    Attributes:
        agents: by name, a function from the chosen pool to an agent, or to a specialist for each member.
        yardsticks: maps the pool and a seat to known `[member]` returns, by name.
        metrics: the metrics that the table shows.
    """

    env: Env
    agents: Mapping[str, Callable[[Pool], Agent | Pool]]
    pools: Mapping[str, Callable[[], Pool]]
    episodes: int
    runs: int
    yardsticks: Callable[[Pool, int], Mapping[str, Any]] = lambda pool, seat: {}
    metrics: tuple[str, ...] = ()


def _kuhn() -> Suite:
    def yardsticks(pool: Pool, seat: int) -> dict[str, jax.Array]:
        return {
            "Nash": kuhn.expected_return(kuhn.nash(), pool, seat),
            "best fixed": kuhn.expected_return(kuhn.best_fixed(pool), pool, seat),
            "best response": kuhn.best_response_value(pool, seat),
        }

    return Suite(
        kuhn.KuhnPoker(),
        agents={
            "bayes": lambda pool: kuhn.BayesianAgent(),
            "thompson": lambda pool: kuhn.BayesianAgent(thompson=True),
            "nash": lambda pool: kuhn.nash(),
            "best-fixed": kuhn.best_fixed,
            "best-response": kuhn.best_response,
            "random": lambda pool: RandomAgent(),
        },
        pools={
            "test": kuhn.eval_pool,
            "train": kuhn.train_pool,
            "test6": lambda: kuhn.eval_pool(6),
            "train6": lambda: kuhn.train_pool(6),
        },
        episodes=100,
        runs=1000,
        yardsticks=yardsticks,
    )


SUITES: dict[str, Callable[[], Suite]] = {"kuhn": _kuhn}
