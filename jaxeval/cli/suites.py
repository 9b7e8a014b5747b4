"""The benchmarks that `jaxeval run` knows."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import jax

from jaxeval import Pool, RandomAgent
from jaxeval._errors import BadValue
from jaxeval.baselines import human_proxy, pretrained
from jaxeval.cli import families, recipes
from jaxeval.cli.choices import choose, spelling_of
from jaxeval.cli.games import suite_of_game
from jaxeval.cli.suite import Suite
from jaxeval.envs import kuhn, overcooked, po_overcooked, point, predator_prey, rotated_point

_HUMAN_POOLS: dict[str, Literal["test", "train"]] = {"human-proxy": "test", "human-clone": "train"}


def make_suite(name: str, layout: str | None, pool: str | None = None) -> Suite:
    make = None if ":" in name else choose("suite", name, _SUITES, ", or give library:name or module:factory")
    if make is _overcooked:
        return _overcooked(layout or "cramped_room", has_people=spelling_of(pool or "") in _HUMAN_POOLS)
    if layout is not None:
        raise BadValue(f"--layout is for the overcooked suite, not for {name}.")
    return suite_of_game(name) if make is None else make()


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
        recipe=recipes.KUHN,
        yardsticks=yardsticks,
        family=families.KUHN,
    )


def _overcooked(layout: str = "cramped_room", has_people: bool = False) -> Suite:
    """The clones of people know only the dynamics of 2019, so their pools bring those, and the title says so."""
    rules: dict[str, Any] = {"old_dynamics": True} if has_people else {}
    env = overcooked.Overcooked.from_layout(layout, **rules)
    if env.num_players == 1:
        raise BadValue(f"{layout} is for one player, but the suite pairs the agent with partners. Choose another.")
    return Suite(
        env,
        agents={
            "cook": lambda pool: overcooked.Cook(),
            "greedy": lambda pool: overcooked.GreedyHuman(),
            "random": lambda pool: RandomAgent(),
            "still": lambda pool: overcooked.still(),
        },
        pools={
            "test": overcooked.eval_pool,
            "train": overcooked.train_pool,
            "greedy": lambda: Pool.of({"greedy": overcooked.GreedyHuman()}),
            **{name: functools.partial(human_proxy, layout, half=half) for name, half in _HUMAN_POOLS.items()},
        },
        episodes=1,
        runs=100,
        recipe=recipes.OVERCOOKED,
        variant=f" {Path(layout).stem}" + " with the dynamics of 2019" * has_people,
        seat="all" if has_people else 0,
        family=families.COOKS,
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
        recipe=recipes.PO_OVERCOOKED,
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
        recipe=recipes.PREDATOR_PREY,
        metrics=("catches", "visits"),
        record=("obs", "actions"),
    )


def _point() -> Suite:
    return Suite(
        None,
        agents={"point-embedding": lambda pool: pretrained("point-embedding"), "random": lambda pool: RandomAgent()},
        pools={"train": point.train_pool},
        episodes=1,
        runs=1000,
        recipe=recipes.POINT,
        metrics=("success",),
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
        recipe=recipes.ROTATED_POINT,
        share_randomness=True,
        record=("obs", "actions"),
    )


_SUITES: dict[str, Callable[[], Suite]] = {
    "kuhn": _kuhn,
    "overcooked": _overcooked,
    "po-overcooked": _po_overcooked,
    "point": _point,
    "predator-prey": _predator_prey,
    "rotated-point": _rotated_point,
}
