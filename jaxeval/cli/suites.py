"""The benchmarks that `jaxeval run` knows."""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal

import jax

from jaxeval import Agent, Env, Pool, RandomAgent
from jaxeval.baselines import PPO
from jaxeval.cli.choices import choose
from jaxeval.envs import kuhn, overcooked, po_overcooked, predator_prey, rotated_point

_AS_IN_PACE: dict[str, Any] = {
    "num_episodes": 5,
    "anneal": False,
    "value_clip": 0.2,
    "entropy_weight": 0.03,
    "max_grad_norm": 15,
}


@dataclasses.dataclass(frozen=True)
class Suite:
    """A game with its agents, its pools and its usual protocol. The first agent and the first pool are the defaults.

    Attributes:
        env: the game; None where the pools hold tasks.
        agents: by name, a function from the chosen pool to an agent, or to a specialist for each member.
        ppo: the settings of `jaxeval train`; None without a training pool.
        width: the size of the layers that it trains.
        yardsticks: maps the pool and a seat to known `[member]` returns, by name.
        metrics: the metrics that the table shows.
        record: what a history records, unless the agent says otherwise.
        drop_metric: the score of the reward-drop rule; None for the return.
        variant: what to add to the name of the game.
    """

    env: Env | None
    agents: Mapping[str, Callable[[Pool], Agent | Pool]]
    pools: Mapping[str, Callable[[], Pool]]
    episodes: int
    runs: int
    ppo: PPO | None = None
    width: int = 128
    yardsticks: Callable[[Pool, int], Mapping[str, Any]] = lambda pool, seat: {}
    metrics: tuple[str, ...] = ()
    seat: int | Literal["all"] = 0
    share_randomness: bool = False
    record: tuple[str, ...] = ("obs", "peer_actions")
    drop_metric: str | None = None
    variant: str = ""


def make_suite(name: str, layout: str | None) -> Suite:
    make = choose("suite", name, _SUITES)
    if layout is not None and make is _overcooked:
        return _overcooked(layout)
    if layout is not None:
        raise ValueError(f"--layout is for the overcooked suite, not for {name}.")
    return make()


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
        ppo=PPO(
            400,
            num_episodes=100,
            num_runs=8,
            epochs=1,
            learning_rate=3e-3,
            discount=0.9,
            gae_lambda=0.3,
            entropy_weight=0.15,
            bonus=0.1,
            bonus_updates=260,
            warm_up_updates=10,
        ),
        width=64,
        yardsticks=yardsticks,
    )


def _overcooked(layout: str = "cramped_room") -> Suite:
    env = overcooked.Overcooked.from_layout(layout)
    if env.num_players == 1:
        raise ValueError(f"{layout} is for one player, but the suite pairs the agent with partners. Choose another.")
    return Suite(
        env,
        agents={
            "cook": lambda pool: overcooked.Cook(),
            "greedy": lambda pool: overcooked.GreedyHuman(),
            "random": lambda pool: RandomAgent(),
            "stay": lambda pool: overcooked.stay(),
        },
        pools={"test": overcooked.eval_pool, "greedy": lambda: Pool.of({"greedy": overcooked.GreedyHuman()})},
        episodes=1,
        runs=100,
        variant=f" {Path(layout).stem}",
    )


def _po_overcooked() -> Suite:
    return Suite(
        po_overcooked.POOvercooked(),
        agents={
            "cook": po_overcooked.cook,
            "random": lambda pool: RandomAgent(),
            "still": lambda pool: po_overcooked.still(),
        },
        pools={"test": po_overcooked.eval_pool, "train": po_overcooked.train_pool},
        episodes=5,
        runs=200,
        ppo=PPO(
            416,
            num_runs=20,
            minibatches=18,
            bonus=0.2,
            bonus_mode="max_full",
            bonus_updates=347,
            warm_up_updates=14,
            **_AS_IN_PACE,
        ),
        metrics=("success", "visits"),
        drop_metric="success",
    )


def _predator_prey() -> Suite:
    return Suite(
        predator_prey.PredatorPrey(),
        agents={
            "chaser": predator_prey.chaser,
            "lookout": lambda pool: predator_prey.lookout(),
            "random": lambda pool: RandomAgent(),
            "still": lambda pool: predator_prey.still(),
        },
        pools={"test": predator_prey.eval_pool, "train": predator_prey.train_pool},
        episodes=5,
        runs=200,
        ppo=PPO(234, num_runs=16, minibatches=16, bonus=0.1, bonus_updates=234, warm_up_updates=8, **_AS_IN_PACE),
        metrics=("catches", "visits"),
        record=("obs", "actions"),
    )


def _rotated_point() -> Suite:
    return Suite(
        None,
        agents={
            "blind": lambda pool: rotated_point.blind(),
            "informed": lambda pool: rotated_point.informed(),
            "random": lambda pool: RandomAgent(),
        },
        pools={"test": rotated_point.eval_pool, "train": rotated_point.train_pool},
        episodes=1,
        runs=1000,
        metrics=("success",),
        ppo=PPO(100, num_episodes=1, num_runs=64),
        width=64,
        share_randomness=True,
        record=("obs", "actions"),
    )


_SUITES: dict[str, Callable[[], Suite]] = {
    "kuhn": _kuhn,
    "overcooked": _overcooked,
    "po-overcooked": _po_overcooked,
    "predator-prey": _predator_prey,
    "rotated-point": _rotated_point,
}
