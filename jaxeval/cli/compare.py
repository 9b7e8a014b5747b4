"""`jaxeval compare`: two saved results, or two agents that play until the answer is clear."""

import math
import sys
from pathlib import Path

import numpy as np

import jaxeval
from jaxeval._arguments import HIGHER_IS_BETTER
from jaxeval._errors import BadValue
from jaxeval._tracing.likeness import likeness
from jaxeval.cli.outputs import Outputs, require_valid
from jaxeval.cli.setup import Flags, Setup, named_agent, until_options
from jaxeval.stats import Interval

_RUNS_FOR_THE_SAME_AGENT = 1024


def compare(
    first: Path,
    second: Path,
    /,
    metric: str | None = None,
    population: bool = False,
    allow_unlike: bool = False,
    out: Path | None = None,
    plot: Path | None = None,
    gate: float | None = None,
    higher_is_better: bool | None = None,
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
        out: save the table as .csv, .json, .md or .tex, or a page as .html.
        plot: save a plot as .png, .pdf or .svg.
        gate: exit with 1 unless the whole interval shows that the first is not worse by more than this margin.
        higher_is_better: for --gate with a --metric that is no return, success or won.
        suite: play both agents here until one is better. Ctrl-C keeps what was played. The flags below belong to it.
        margin: also stop once the difference is within this of 0.
        runs: the most runs of each case; by default a million.
        seconds: the most time to play for.
        pool: a built-in pool, such as test or train; self; one pretrained agent or file; or module:factory.
        layout: for overcooked, the name of a kitchen or a .layout file.
        episodes: the consecutive episodes of a run.
        seed: the source of all randomness.
        seat: the agents' seat.
    """
    outputs = Outputs(out, plot, inputs=(first, second))
    if gate is not None and (not 0 <= gate < math.inf or margin is not None):
        raise BadValue(f"--gate takes a margin of 0 or more, and goes without --margin. Got {gate}.")
    sign = 1 if gate is None else _sign_of(metric, higher_is_better)
    names = (first.stem, second.stem) if first.stem != second.stem and suite is None else (str(first), str(second))
    if suite is not None:
        setup = Setup(Flags(suite, str(first), pool, layout, episodes, seed or 0, seat))
        agents = setup.agent, named_agent(str(second), setup.suite, setup.pool)
        options = setup.options | until_options(runs, seconds)
        options.update(margin=margin or 0.0, threshold=-sign * (gate or 0.0), metric=metric)
        tried = (jaxeval.evaluate(setup.key, setup.env, one, setup.opponents, **setup.options) for one in agents)
        if gate is not None and _are_the_same(*tried):  # No number of runs would show a difference.
            options["max_runs"] = min(options["max_runs"], _RUNS_FOR_THE_SAME_AGENT)
        played = jaxeval.compare_until(setup.key, setup.env, *agents, setup.opponents, **options)
        ours, theirs = map(setup.named, played.results)
    elif any(flag is not None for flag in (margin, runs, seconds, pool, layout, episodes, seed, seat)):
        raise BadValue("Saved results are compared as they are. To play two agents, add --suite.")
    else:
        ours, theirs = jaxeval.load_result(first), jaxeval.load_result(second)
    comparison = jaxeval.compare(ours, theirs, metric, names=names, population=population, allow_unlike=allow_unlike)
    named = dict(zip(names, (ours, theirs), strict=True))
    outputs.write(comparison.table(), named, metric, population=population, subject=comparison)
    require_valid(ours, theirs)
    if gate is not None:
        has_passed, verdict = _verdict(comparison.difference, sign, gate, names, metric)
        if comparison.difference.estimate == 0 and _are_the_same(ours, theirs):
            has_passed, verdict = True, "the gate is passed: both have the same weights, code and score."
        print(f"jaxeval: {verdict}", file=sys.stderr)
        if not has_passed:
            raise SystemExit(1)


def _are_the_same(ours: jaxeval.Result, theirs: jaxeval.Result) -> bool:
    found = likeness(ours.digests, theirs.digests, ("games", "opponents", "agents"))
    return not (found.differing or found.unchecked) and ours.protocol.history == theirs.protocol.history


def _sign_of(metric: str | None, higher_is_better: bool | None) -> int:
    if higher_is_better is None and metric not in HIGHER_IS_BETTER:
        raise BadValue(f"It is unknown whether more {metric!r} is better. Add --higher-is-better True, or False.")
    return -1 if higher_is_better is False else 1


def _verdict(
    difference: Interval, sign: int, margin: float, names: tuple[str, str], metric: str | None
) -> tuple[bool, str]:
    """Returns whether the gate is passed, and why."""
    if np.ndim(difference.estimate):
        raise BadValue("--gate needs one difference, but the results have further axes. Save one checkpoint of each.")
    worst, best = sorted(sign * float(end) for end in (difference.low, difference.high))
    found = f"{names[0]} minus {names[1]} is {difference}"
    if worst > -margin:
        return True, f"the gate is passed: {found}, so it is not worse by more than {margin:g}."
    if best < -margin:
        return False, f"the gate failed: {names[0]} is worse by more than {margin:g}. {found}."
    if difference.no_spread and not math.isfinite(worst):
        way_out = "Gate on the return or on a flag" if metric else "Give the game return_bounds"
        return False, f"the gate failed: {found}. It never varied, so only bounds give an interval. {way_out}."
    return False, f"the gate failed: more runs are needed to rule out a loss of more than {margin:g}. {found}."
