"""`jaxeval run`: evaluates an agent on a suite."""

import dataclasses
import sys
from pathlib import Path
from typing import Any, Literal

import jax
import numpy as np

from jaxeval import HistorySpec, Pool, Result, evaluate
from jaxeval.cli.choices import call_factory, choose, parse_switching
from jaxeval.cli.outputs import Outputs
from jaxeval.cli.suites import SUITES, Suite

_OR_FACTORY = ", or give module:factory"


def run(
    suite: str,
    /,
    agent: str | None = None,
    pool: str | None = None,
    episodes: int | None = None,
    runs: int | None = None,
    seed: int = 0,
    seat: int | Literal["all"] = 0,
    history: int | None = None,
    when_full: Literal["clear", "drop_oldest"] | None = None,
    drop_ratio: float | None = None,
    drop_metric: str | None = None,
    switching: str | None = None,
    batch_size: int | None = None,
    out: Path | None = None,
    plot: Path | None = None,
) -> None:
    """Evaluate an agent on a suite and print a table. Whatever is left out follows the suite's usual protocol.

    Args:
        suite: the benchmark, such as kuhn.
        agent: a built-in agent of the suite, or module:factory for a function of yours that returns one.
        pool: a built-in pool of the suite, such as test or train, or module:factory.
        episodes: the consecutive episodes of a run.
        runs: the independent runs against each opponent.
        seed: the source of all randomness.
        seat: the agent's seat, or all.
        history: keep a history of this many episodes for the agent.
        when_full: what a full history forgets.
        drop_ratio: turn on the reward-drop rule, with a ratio from 0 to 1.
        drop_metric: the metric that the rule watches in place of the return.
        switching: change opponents after segments such as 50,50, or after random periods such as 5-20.
        batch_size: the most games to play at a time.
        out: save the whole result as .npz, or the table as .csv, .md or .tex.
        plot: save the curve by episode as .png, .pdf or .svg.
    """
    outputs = Outputs(out, plot, can_save_result=True)
    chosen = choose("suite", suite, SUITES)()
    if not 0 <= seed < 2**32:
        raise ValueError(f"--seed must be from 0 to {2**32 - 1}, got {seed}.")
    pool, agent = pool or next(iter(chosen.pools)), agent or next(iter(chosen.agents))
    members = call_factory(pool) if ":" in pool else choose("pool", pool, chosen.pools, _OR_FACTORY)()
    if not isinstance(members, Pool):
        members = Pool.of(members if isinstance(members, list | dict) else [members])
    player = call_factory(agent) if ":" in agent else choose("agent", agent, chosen.agents, _OR_FACTORY)(members)
    episodes = chosen.episodes if episodes is None else episodes
    rules = {"num_episodes": history, "when_full": when_full, "drop_ratio": drop_ratio, "drop_metric": drop_metric}
    result = evaluate(
        jax.random.key(seed),
        chosen.env,
        player,
        members,
        num_episodes=episodes,
        num_runs=chosen.runs if runs is None else runs,
        seat=seat,
        history=_history(player, episodes, rules),
        switching=None if switching is None else parse_switching(switching),
        batch_size=batch_size,
        progress=sys.stderr.isatty(),
    )
    yardsticks = {} if ":" in pool else _yardsticks(chosen, members, result)
    result = result.replace(protocol=dataclasses.replace(result.protocol, agent=agent))
    table = result.table(chosen.metrics, yardsticks=yardsticks)
    table = dataclasses.replace(table, title=f"{table.title} (pool {pool}, seed {seed})")
    outputs.write(table, {agent: result}, yardsticks=yardsticks)


def _history(agent: Any, episodes: int, rules: dict[str, Any]) -> HistorySpec | None:
    """Returns the agent's own history with the given rules in place of its own, or None if none is given."""
    if not (given := {name: value for name, value in rules.items() if value is not None}):
        return None
    own = getattr(agent.kinds[0] if isinstance(agent, Pool) else agent, "history_spec", None)
    return dataclasses.replace(own or HistorySpec(episodes), **given)


def _yardsticks(suite: Suite, pool: Pool, result: Result) -> dict[str, np.ndarray]:
    """Returns `[case]` known returns against the opponents that each case met."""
    by_seat = [suite.yardsticks(pool, seat) for seat in result.cases.seats]
    if result.switches is None:
        return {name: np.hstack([values[name] for values in by_seat]) for name in by_seat[0]}
    shares = np.array([np.bincount(met.ravel(), minlength=len(pool)) / met.size for met in np.asarray(result.switches)])
    blocks = list(zip(np.split(shares, len(by_seat)), by_seat, strict=True))
    return {name: np.hstack([block @ np.asarray(values[name]) for block, values in blocks]) for name in by_seat[0]}
