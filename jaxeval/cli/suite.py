"""What the command line knows of a game."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, Literal

from jaxeval import Agent, Env, Pool
from jaxeval.cli import recipes
from jaxeval.cli.families import Family


@dataclasses.dataclass(frozen=True)
class Suite:
    """A game with its agents, its pools and its usual protocol. The first agent and the first pool are the defaults.

    Attributes:
        env: the game, or tasks with opponents; None where the pools hold tasks.
        agents: by name, a function from the chosen pool to an agent, or to a specialist for each member.
        recipe: the settings of `jaxeval train`.
        yardsticks: maps the pool and a seat to known `[member]` returns, by name.
        metrics: the metrics that the table shows; None for the first few that are one number.
        record: what a history records, unless the agent says otherwise.
        drop_metric: the score of the reward-drop rule; None for the return.
        variant: what to add to the name of the game.
        family: the opponents or tasks that `jaxeval worst` searches.
    """

    env: Env | Pool | None
    agents: Mapping[str, Callable[[Pool], Agent | Pool]]
    pools: Mapping[str, Callable[[], Agent | Pool]]
    episodes: int
    runs: int
    recipe: recipes.Recipe
    yardsticks: Callable[[Pool, int], Mapping[str, Any]] = lambda pool, seat: {}
    metrics: tuple[str, ...] | None = ()
    seat: int | Literal["all"] = 0
    share_randomness: bool = False
    record: tuple[str, ...] = ("obs", "peer_actions")
    drop_metric: str | None = None
    variant: str = ""
    family: Family | None = None
