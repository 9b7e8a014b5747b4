"""The flags that say what to play, and the evaluation that they stand for."""

import dataclasses
import math
import re
import sys
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal

import tyro

from jaxeval import Evaluation, HistorySpec, Pool, Result, baselines, prepare
from jaxeval._pools import kinds_of
from jaxeval.baselines.files import pretrained_names
from jaxeval.cli.choices import as_pool, call_factory, choose, key_of, parse_seats, parse_switching, spelling_of
from jaxeval.cli.suite import Suite
from jaxeval.cli.suites import make_suite


@dataclasses.dataclass(frozen=True)
class Flags:
    """What to play.

    Attributes:
        suite: kuhn, overcooked, po-overcooked, point, predator-prey or rotated-point; a library's game, such as
            pgx:tic_tac_toe or gymnax:CartPole-v1; or module:factory for a function that returns a game.
        agent: a built-in or pretrained agent, a file from train, or module:factory for a function that returns one.
            With module:factory:PATH, the function is given a checkpoint's path.
        pool: a built-in pool, such as test or train; self; one pretrained agent or file; or module:factory.
        layout: for overcooked, the name of a kitchen or a .layout file.
        episodes: the consecutive episodes of a run.
        seed: the source of all randomness.
        seat: the agent's seat, or all; a team such as 0+2; or several, such as 0,0+1.
        history: keep a history of this many episodes for the agent.
        when_full: what a full history forgets.
        drop_ratio: turn on the reward-drop rule, with a ratio from 0 to 1.
        drop_metric: the metric that the rule watches in place of the suite's usual score.
        switching: change opponents after segments such as 50,50, or after random periods such as 5-20.
    """

    suite: Annotated[tyro.conf.Positional[str], tyro.conf.arg(metavar="SUITE")]
    agent: str | None = None
    pool: str | None = None
    layout: str | None = None
    episodes: int | None = None
    seed: int = 0
    seat: str | None = None
    history: int | None = None
    when_full: Literal["clear", "drop_oldest"] | None = None
    drop_ratio: float | None = None
    drop_metric: str | None = None
    switching: str | None = None


class Setup:
    """The suite, the pool and the agent that the flags name."""

    def __init__(self, flags: Flags) -> None:
        self.key = key_of(flags.seed)
        self.flags, self.suite = flags, make_suite(flags.suite, flags.layout, flags.pool)
        self.episodes = self.suite.episodes if flags.episodes is None else flags.episodes
        self.pool_name = name = flags.pool or next(iter(self.suite.pools))
        self.has_built_in_pool = spelling_of(name) in self.suite.pools
        self.seat = self.suite.seat if flags.seat is None else parse_seats(flags.seat)
        self.is_self_play = spelling_of(name) == "self"
        members = _named("pool", next(iter(self.suite.pools)) if self.is_self_play else name, self.suite.pools)
        self.pool = as_pool(members, name)
        self.agent_name = name = flags.agent or next(iter(self.suite.agents))
        self.agent = named_agent(name, self.suite, self.pool)

    @property
    def env(self) -> Any:
        return self.pool if self.suite.env is None else self.suite.env

    @property
    def opponents(self) -> Any:
        if self.is_self_play:
            return "self"
        if self.suite.env is None:
            return None
        teams = self.seat if isinstance(self.seat, list) else [self.seat]
        num_players = kinds_of(self.env, "env")[0].num_players
        if self.flags.pool is None and all(isinstance(one, tuple) and len(one) == num_players for one in teams):
            return None
        return self.pool[0] if isinstance(self.env, Pool) and len(self.pool) == 1 else self.pool

    def prepare(self, **options: Any) -> Evaluation:
        return prepare(self.key, self.env, self.agent, self.opponents, **self.options, **options)

    @property
    def options(self) -> dict[str, Any]:
        return {
            "num_episodes": self.episodes,
            "seat": self.seat,
            "history": self._history(),
            "switching": None if self.flags.switching is None else parse_switching(self.flags.switching),
            "share_randomness": self.suite.share_randomness,
        }

    def named(self, result: Result) -> Result:
        """Classes do not tell two agents, pools or kitchens apart, and a saved result should."""
        names: dict[str, Any] = {"env": result.protocol.env + self.suite.variant, "agent": self.agent_name}
        names["pool"] = spelling_of(self.pool_name) if self.has_built_in_pool else self.pool_name
        return result.replace(protocol=dataclasses.replace(result.protocol, **names))

    def _history(self) -> HistorySpec | None:
        """Returns the agent's own history with the given rules in place of its own, or None if none is given."""
        flags = self.flags
        rules = {
            "num_episodes": flags.history,
            "when_full": flags.when_full,
            "drop_ratio": flags.drop_ratio,
            "drop_metric": flags.drop_metric or (None if flags.drop_ratio is None else self.suite.drop_metric),
        }
        given: dict[str, Any] = {name: value for name, value in rules.items() if value is not None}
        own = getattr(kinds_of(self.agent, "--agent")[0], "history_spec", None)
        return (
            dataclasses.replace(own or HistorySpec(self.episodes, record=self.suite.record), **given) if given else None
        )


def until_options(runs: int | None, seconds: float | None) -> dict[str, Any]:
    """Returns the budget of a rule for stopping."""
    budget = {"max_runs": 1_000_000 if runs is None else runs, "max_seconds": math.inf if seconds is None else seconds}
    return budget | {"progress": sys.stderr.isatty()}


def named_agent(name: str, suite: Suite, pool: Any) -> Any:
    return _named("agent", name, suite.agents, pool)


def _named(what: str, name: str, built_in: Mapping[str, Callable[..., Any]], *arguments: Any) -> Any:
    if name.lower().endswith(".npz") and not re.match(r"[\w.]+:\w+:", name):
        return baselines.load_agent(name)
    if ":" in name:
        return call_factory(name)
    trained = {one: lambda *_, one=one: baselines.pretrained(one) for one in pretrained_names()}
    return choose(what, name, {**built_in, **trained}, ", or give a .npz file or module:factory")(*arguments)
