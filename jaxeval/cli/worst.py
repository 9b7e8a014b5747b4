"""`jaxeval worst`: the opponent or the task on which an agent does worst."""

import dataclasses
import math
import re
import sys
from pathlib import Path
from typing import Annotated, Any

import jax
import numpy as np
import tyro

from jaxeval import Pool, Result, evaluate, search
from jaxeval._errors import BadValue
from jaxeval._io.table import Column, Table
from jaxeval.cli.choices import choose, spelling_of
from jaxeval.cli.families import Family
from jaxeval.cli.outputs import Outputs, require_valid
from jaxeval.cli.setup import Flags, Setup
from jaxeval.stats import Interval

_CANDIDATES = 32


def worst(
    suite: Annotated[str, tyro.conf.arg(metavar="SUITE")],
    /,
    agent: str | None = None,
    vary: tuple[str, ...] = (),
    metric: str | None = None,
    generations: int = 40,
    search_runs: int | None = None,
    runs: int | None = None,
    pool: str | None = None,
    layout: str | None = None,
    episodes: int | None = None,
    seed: int = 0,
    seat: str | None = None,
    out: Path | None = None,
    plot: Path | None = None,
) -> None:
    """Search for the opponent or the task on which an agent does worst, and print it beside the pool's mean.

    Args:
        suite: kuhn, for six chances; overcooked, for a cook's habits; or gymnax:NAME, for the game's parameters.
        agent: a built-in or pretrained agent, a file from train, or module:factory.
        vary: search only these, each as NAME or NAME=LOW:HIGH. By default all; gymnax's within half of their values.
        metric: a metric to make lowest in place of the return.
        generations: the rounds of the search, of 32 candidates each.
        search_runs: the runs of a candidate in a round. By default, a twentieth of --runs.
        runs: the fresh runs of the worst case, and of each member of the pool.
        pool: a built-in pool, such as test or train; self; one pretrained agent or file; or module:factory.
        layout: for overcooked, the name of a kitchen or a .layout file.
        episodes: the consecutive episodes of a run.
        seed: the source of all randomness.
        seat: the agent's seat, or all.
        out: save the table as .csv, .json, .md or .tex, or a page as .html.
        plot: save the course of the search as .png, .pdf or .svg.
    """
    outputs, setup = Outputs(out, plot), Setup(Flags(suite, agent, pool, layout, episodes, seed, seat))
    if (family := setup.suite.family) is None:
        raise BadValue(
            f"{suite} has no parameters to search. Choose kuhn, overcooked or a game of gymnax with real parameters, "
            "or call jaxeval.search.find_worst with a family of your own."
        )
    if isinstance(setup.agent, Pool | list | dict):
        raise BadValue(f"{setup.agent_name} is a specialist for each member of a pool. Choose one agent.")
    box, runs = _box(family, vary), setup.suite.runs if runs is None else runs
    held = {name: one.usual for name, one in family.ranges.items() if name not in box}

    def play(key: jax.Array, params: jax.Array, num_runs: int) -> Result:
        members = Pool.stacked(jax.vmap(lambda row: family.make(**held, **dict(zip(box, row, strict=True))))(params))
        env, opponents = (members, None) if setup.suite.env is None else (setup.env, members)
        options: dict[str, Any] = setup.options | {"share_randomness": True, "num_runs": num_runs}
        return setup.named(evaluate(key, env, setup.agent, opponents, **options))

    usual = setup.prepare(num_runs=runs).play().interval(metric)
    few = math.ceil(runs / 20) if search_runs is None else search_runs
    found = search.find_worst(
        setup.key,
        lambda key, params: play(key, params, runs if len(params) == 1 else few),
        *np.transpose(list(box.values())),
        metric=metric,
        names=list(box),
        num_generations=generations,
        num_candidates=_CANDIDATES,
        progress=sys.stderr.isatty(),
    )
    table = _with_row(found.table(), f"mean of the pool {setup.pool_name}", usual)
    ranges = ", ".join(f"{name} {low:.4g} to {high:.4g}" for name, (low, high) in box.items())
    outputs.write_any(dataclasses.replace(table, notes=(*table.notes, f"Searched: {ranges}.")), None, found.plot)
    require_valid(found.result)


def _box(family: Family, vary: tuple[str, ...]) -> dict[str, tuple[float, float]]:
    if not vary:
        return {name: (one.low, one.high) for name, one in family.ranges.items() if one.low < one.high}
    box = {}
    for text in vary:
        name, has_range, ends = text.partition("=")
        name = choose("parameter", name, {spelling_of(one): one for one in family.ranges})
        try:
            low, high = map(float, re.split("[:,]", ends)) if has_range else family.ranges[name][:2]
        except ValueError:
            low = high = math.nan
        if not -math.inf < low < high < math.inf:
            raise BadValue(f"--vary takes NAME=LOW:HIGH with LOW below HIGH, such as {name}=0.1:0.9, got {text!r}.")
        box[name] = low, high
    return box


def _with_row(table: Table, name: str, interval: Interval) -> Table:
    cases, scores, *parameters = table.columns
    ends = zip((scores.values, scores.low, scores.high), (interval.estimate, interval.low, interval.high), strict=True)
    estimate, low, high = (np.append(np.asarray(ours), added) for ours, added in ends)
    columns = (
        Column(cases.header, [*cases.values, name]),
        Column(scores.header, estimate, low, high),
        *(Column(one.header, [*(f"{value:.4g}" for value in one.values), ""]) for one in parameters),
    )
    return dataclasses.replace(table, columns=columns, num_totals=1)
