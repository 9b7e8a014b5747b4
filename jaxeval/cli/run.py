"""`jaxeval run` and `jaxeval watch`: the commands that play a suite."""

import dataclasses
import sys
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import tyro

from jaxeval import Pool, Result, Step
from jaxeval.cli.outputs import Outputs, check_path, show_episode
from jaxeval.cli.setup import Flags, Setup
from jaxeval.cli.suites import Suite

_Flags = Annotated[Flags, tyro.conf.arg(name="")]


def run(
    flags: _Flags,
    runs: int | None = None,
    batch_size: int | None = None,
    out: Path | None = None,
    plot: Path | None = None,
) -> None:
    """Evaluate an agent on a suite and print a table. Whatever is left out follows the suite's usual protocol.

    Args:
        runs: the independent runs of each case.
        batch_size: the most games to play at a time.
        out: save the whole result as .npz, or the table as .csv, .md or .tex.
        plot: save the curve by episode as .png, .pdf or .svg.
    """
    outputs, setup = Outputs(out, plot, can_save_result=True), Setup(flags)
    suite = setup.suite
    result = setup.play(
        num_runs=suite.runs if runs is None else runs, batch_size=batch_size, progress=sys.stderr.isatty()
    )
    yardsticks = {} if ":" in setup.pool_name else _yardsticks(suite, setup.pool, result)
    table = result.table(suite.metrics, yardsticks=yardsticks)
    table = dataclasses.replace(table, title=f"{table.title} (pool {setup.pool_name}, seed {flags.seed})")
    outputs.write(table, {setup.agent_name: result}, yardsticks=yardsticks)


def watch(flags: _Flags, case: int = 0, run: int = 0, episode: int = 0, gif: Path | None = None) -> None:
    """Step through one episode of the evaluation that `run` makes with the same flags, or save it as a GIF.

    Args:
        case: the row of the table, from 0.
        run: the run, from 0.
        episode: the episode of that run, from 0.
        gif: save this .gif file, in place of stepping through.
    """
    check_path("--gif", gif, (".gif",))
    setup = Setup(flags)
    result = setup.play(num_runs=max(run, 0) + 1, record=_states_alone)
    states = result.states(case, run, episode)
    env = setup.pool[case % len(setup.pool)] if setup.suite.env is None else setup.suite.env
    show_episode(env, states, gif)
    print(f"{result.cases.noun} {result.names[case]}: return {result.returns[case, run, episode]:g}")


def _states_alone(step: Step) -> dict[str, Any]:
    return {"state": step.state, "valid": step.valid}


def _yardsticks(suite: Suite, pool: Pool, result: Result) -> dict[str, np.ndarray]:
    """Returns `[case]` known returns against the opponents that each case met."""
    by_seat = [suite.yardsticks(pool, seat) for seat in result.cases.seats]
    if result.switches is None:
        return {name: np.hstack([values[name] for values in by_seat]) for name in by_seat[0]}
    shares = np.array([np.bincount(met.ravel(), minlength=len(pool)) / met.size for met in np.asarray(result.switches)])
    blocks = list(zip(np.split(shares, len(by_seat)), by_seat, strict=True))
    return {name: np.hstack([block @ np.asarray(values[name]) for block, values in blocks]) for name in by_seat[0]}
