"""`jaxeval compare`: two saved results, or two agents that play until the answer is clear."""

from pathlib import Path

import jaxeval
from jaxeval._errors import BadValue
from jaxeval.cli.outputs import Outputs
from jaxeval.cli.setup import Flags, Setup, named_agent, until_options


def compare(
    first: Path,
    second: Path,
    /,
    metric: str | None = None,
    population: bool = False,
    allow_unlike: bool = False,
    out: Path | None = None,
    plot: Path | None = None,
    suite: str | None = None,
    margin: float | None = None,
    runs: int | None = None,
    seconds: float | None = None,
    pool: str | None = None,
    layout: str | None = None,
    episodes: int | None = None,
    seed: int | None = None,
    seat: str | None = None,
) -> None:
    """Print the paired difference of two saved results, which should share their seed; or with --suite, of two agents.

    Args:
        first: one result, or with --suite an agent.
        second: the one to subtract from it.
        metric: a metric to compare in place of the return.
        population: treat the pool as a random draw from a population.
        allow_unlike: compare results whose games or opponents differ.
        out: save the table as .csv, .md or .tex.
        plot: save a plot as .png, .pdf or .svg.
        suite: play both agents here until one is better. Ctrl-C keeps what was played. The flags below belong to it.
        margin: also stop once the difference is within this of 0.
        runs: the most runs of each case; by default a million.
        seconds: the most time to play for.
        pool: as for run, like the next four.
        layout: a kitchen.
        episodes: those of a run.
        seed: the source of all randomness.
        seat: the agents' seat.
    """
    outputs = Outputs(out, plot, inputs=(first, second))
    names = (first.stem, second.stem) if first.stem != second.stem else (str(first), str(second))
    if suite is not None:
        setup = Setup(Flags(suite, str(first), pool, layout, episodes, seed or 0, seat))
        agents = setup.agent, named_agent(str(second), setup.suite, setup.pool)
        options = setup.options | until_options(runs, seconds)
        options.update(margin=margin or 0.0, metric=metric)
        played = jaxeval.compare_until(setup.key, setup.env, *agents, setup.opponents, **options)
        ours, theirs = map(setup.named, played.results)
    elif any(flag is not None for flag in (margin, runs, seconds, pool, layout, episodes, seed, seat)):
        raise BadValue("Saved results are compared as they are. To play two agents, add --suite.")
    else:
        ours, theirs = jaxeval.load_result(first), jaxeval.load_result(second)
    comparison = jaxeval.compare(ours, theirs, metric, names=names, population=population, allow_unlike=allow_unlike)
    outputs.write(comparison.table(), dict(zip(names, (ours, theirs), strict=True)), metric, population=population)
