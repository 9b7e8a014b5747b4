"""`jaxeval run` and `jaxeval watch`: the commands that play a suite."""

import dataclasses
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import jax
import numpy as np
import tyro

from jaxeval import Pool, Refusal, Result, Step, evaluate_until, replay, report
from jaxeval._errors import BadValue
from jaxeval._io.files import sole_writer
from jaxeval.cli.outputs import Outputs, check_path, require_valid, show_episode
from jaxeval.cli.parts import Parts
from jaxeval.cli.setup import Flags, Setup, until_options
from jaxeval.cli.suite import Suite

_MOST_METRICS = 3
_Flags = Annotated[Flags, tyro.conf.arg(name="")]


def run(
    flags: _Flags,
    runs: int | None = None,
    batch_size: int | None = None,
    out: Path | None = None,
    plot: Path | None = None,
    save_every: int | None = None,
    distributed: bool = False,
    half_width: float | None = None,
    metric: str | None = None,
    seconds: float | None = None,
) -> None:
    """Evaluate an agent on a suite and print a table. Whatever is left out follows the suite's usual protocol.

    Args:
        runs: the independent runs of each case. With --half-width, the most; by default a million.
        batch_size: the most games to play at a time on a device.
        out: save the whole result as .npz, the table as .csv, .json, .md or .tex, or a page with episodes to watch as
            .html. A long evaluation also saves its finished runs in the folder OUT.parts, and resumes from there.
        plot: save the curve by episode as .png, .pdf or .svg.
        save_every: the runs in such a part. By default, enough for about 30 million steps on each device.
        distributed: join the other processes of a Slurm job or a TPU pod. The first one prints and saves.
        half_width: play until half the width of the mean's interval is this or less. Ctrl-C keeps what was played.
        metric: with --half-width, the metric to watch in place of the return.
        seconds: with --half-width, the most time to play for.
    """
    if distributed:
        jax.distributed.initialize()
    outputs, setup = Outputs(out, plot, "result", (flags.agent, flags.pool, flags.layout)), Setup(flags)
    suite = setup.suite
    if half_width is None and (metric, seconds) != (None, None):
        raise BadValue("--metric and --seconds belong to --half-width. Add that, or leave them out.")
    if half_width is not None and (save_every is not None or distributed):
        raise BadValue("--half-width plays on one host and saves at the end. Leave out --save-every and --distributed.")
    parts = Parts(setup, suite.runs if runs is None else runs, batch_size, None if half_width else out, save_every)
    with sole_writer(out if parts.leads else None):
        if half_width is None:
            result = parts.play()
        else:
            options = setup.options | until_options(runs, seconds)
            options.update(half_width=half_width, metric=metric, batch_size=batch_size)
            result = setup.named(evaluate_until(setup.key, setup.env, setup.agent, setup.opponents, **options))
        if result is None:
            return
        yardsticks = _yardsticks(suite, setup.pool, result) if setup.has_built_in_pool else {}
        table = result.table([*_shown_metrics(suite, result), *filter(None, [metric])], yardsticks=yardsticks)
        table = dataclasses.replace(table, title=f"{table.title} (pool {setup.pool_name}, seed {flags.seed})")
        replays = _telling_episodes(setup, result) if outputs.wants_page else {}
        outputs.write(table, {setup.agent_name: result}, yardsticks=yardsticks, env=setup.env, replays=replays)
        parts.remove()
    require_valid(result)


def watch(
    flags: _Flags,
    case: int | None = None,
    run: int | None = None,
    episode: int | None = None,
    worst: bool = False,
    runs: int | None = None,
    gif: Path | None = None,
    svg: Path | None = None,
) -> None:
    """Step through one episode of the evaluation that `run` makes with the same flags, or save it as a GIF.

    Args:
        case: the row of the table, from 0, which is the default.
        run: the index of the run in that case; by default 0.
        episode: the index of the episode in that run; by default 0.
        worst: play the whole evaluation, and show its worst episode: an invalid one, or else that of the lowest return.
        runs: with --worst, the runs of each case.
        gif: save this .gif file, in place of stepping through.
        svg: for a game of pgx, save this animated .svg file.
    """
    check_path("--gif", gif, (".gif",))
    check_path("--svg", svg, (".svg",))
    if (case, run, episode) != (None, None, None) if worst else runs is not None:
        raise BadValue("Pick an episode with --case, --run and --episode, or look for one with --worst and --runs.")
    setup = Setup(flags)
    if worst:
        whole = setup.prepare(num_runs=setup.suite.runs if runs is None else runs, progress=sys.stderr.isatty()).play()
        ((case, run, episode),) = whole.worst()
    case, run, episode = case or 0, run or 0, episode or 0
    played = setup.key, setup.env, setup.agent, setup.opponents
    result = replay(*played, case=case, run=run, record=_states_alone, **setup.options)
    states = result.states(0, 0, episode)
    env = setup.env[int(result.cases.pool_indices[0])] if isinstance(setup.env, Pool) else setup.env
    if svg is None:
        show_episode(env, states, gif)
    else:
        report.save_svg(svg, env, states)
    where = f" (--case {case} --run {run} --episode {episode})" if worst else ""
    print(f"{result.cases.noun} {result.names[0]}: return {result.returns[0, 0, episode]:g}{where}")
    require_valid(result)


def _telling_episodes(setup: Setup, result: Result) -> dict[str, tuple[Result, int]]:
    """Replays the worst, the median and the best episode. An invalid one counts as the worst."""
    returns = np.where(result.invalid, -np.inf, result.returns)
    median = np.argpartition(returns, returns.size // 2, axis=None)[returns.size // 2]
    episodes = {}
    for title, place in {"The worst": returns.argmin(), "The median": median, "The best": returns.argmax()}.items():
        case, run, episode = map(int, np.unravel_index(place, returns.shape))
        try:
            again = replay(setup.key, setup.env, setup.agent, setup.opponents, of=result, case=case, run=run)
            episodes[title] = again, episode
        except Refusal as reason:  # The evaluation must not be lost over this.
            print(f"jaxeval: {title.lower()} episode is left off the page. {reason}", file=sys.stderr)
    return episodes


def _shown_metrics(suite: Suite, result: Result) -> Sequence[str]:
    scalars = [name for name, values in result.metrics.items() if values.shape == result.returns.shape]
    return ["lengths", *scalars[:_MOST_METRICS]] if suite.metrics is None else suite.metrics


def _states_alone(step: Step) -> dict[str, Any]:
    return {"state": step.state, "valid": step.valid}


def _yardsticks(suite: Suite, pool: Pool, result: Result) -> dict[str, np.ndarray]:
    """Returns `[case]` known returns against the opponents that each case met."""
    teams = [seat if isinstance(seat, tuple) else (seat,) for seat in result.cases.seats]
    by_seat = [suite.yardsticks(pool, team[0]) if max(map(len, teams)) == 1 else {} for team in teams]
    if result.switches is None:
        return {name: np.hstack([values[name] for values in by_seat]) for name in by_seat[0]}
    shares = np.array([np.bincount(met.ravel(), minlength=len(pool)) / met.size for met in np.asarray(result.switches)])
    blocks = list(zip(np.split(shares, len(by_seat)), by_seat, strict=True))
    return {name: np.hstack([block @ np.asarray(values[name]) for block, values in blocks]) for name in by_seat[0]}
