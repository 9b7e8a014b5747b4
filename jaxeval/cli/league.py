"""`jaxeval league`: everyone against everyone."""

import dataclasses
import functools
import sys
from pathlib import Path
from typing import Annotated, Any

import tyro

import jaxeval
from jaxeval import CrossPlay, Env, Pool, Refusal, report
from jaxeval._errors import BadValue
from jaxeval.cli.choices import as_pool, choose, key_of, spelling_of
from jaxeval.cli.outputs import Outputs
from jaxeval.cli.setup import named_agent
from jaxeval.cli.suites import make_suite
from jaxeval.ratings.methods import FITTED, METHODS
from jaxeval.ratings.tables import MOST_PLAYERS


def league(
    game: Annotated[str, tyro.conf.arg(metavar="GAME")],
    agents: Annotated[tuple[str, ...], tyro.conf.arg(metavar="AGENT...")],
    /,
    method: str | None = None,
    alpha: float | None = None,
    anchor: str | None = None,
    opponents_each: int | None = None,
    runs: int | None = None,
    episodes: int | None = None,
    layout: str | None = None,
    seed: int = 0,
    out: Path | None = None,
    plot: Path | None = None,
) -> None:
    """Play every agent against every other, each deal from both seats, and print the leaderboard.

    Args:
        game: a suite or a game, as for run.
        agents: each as for run's --agent. A factory may return a dict of several.
        method: bradley-terry, nash-averaging, alpha-rank, maximal-lotteries, population-scores, mean-return or
            least-squares. By default, Elo where all wins are of one size, and else a rating by returns.
        alpha: for alpha-rank, the strength of selection.
        anchor: the agent whose rating is 0.
        opponents_each: have each agent play only so many of those before it.
        runs: the deals of each pair.
        episodes: the consecutive episodes of a run.
        layout: as for run.
        seed: the source of all randomness.
        out: save all games as .npz, a page as .html, or the leaderboard as .csv, .json, .md or .tex. A saved league
            grows: only what it lacks is played. Its agents that you do not name keep their games, and play no more.
        plot: save the heat map as .png, .pdf or .svg.
    """
    outputs, suite = Outputs(out, plot, "cross-play", (*agents, layout)), make_suite(game, layout)
    method = method and choose("method", method, {spelling_of(one): one for one in METHODS})
    if (alpha is None) == (method == "alpha_rank") or not (alpha or 0) >= 0:
        raise BadValue("--method alpha-rank and an --alpha of 0 or more go together.")
    if not isinstance(suite.env, Env):
        raise BadValue(f"A league needs one game for several players, and {game} is none.")
    entrants: list[tuple[str, Any]] = []
    for name in agents:
        made = named_agent(name, suite, next(iter(suite.pools.values()))())
        if isinstance(made, Pool | list) and ":" not in name:
            raise BadValue(f"{name} is a specialist for each member of a pool, so it cannot play in a league.")
        pool = as_pool(made, name)
        entrants += zip(pool.names, pool, strict=True)
    if len(dict(entrants)) != len(entrants) or len(entrants) < 2:
        raise BadValue(f"A league needs two or more agents with different names, got {[one for one, _ in entrants]}.")
    if opponents_each is not None and method not in (None, *FITTED):
        raise BadValue(f"--method {spelling_of(method)} needs every pair. Leave it out, or --opponents-each.")
    if method is not None and METHODS[method].rate and len(entrants) > MOST_PLAYERS:
        raise BadValue(f"--method {spelling_of(method)} rates at most {MOST_PLAYERS:,} agents. Leave it out.")
    file = out.expanduser() if out is not None and out.suffix.lower() == ".npz" else None
    usual, names = (suite.runs, suite.episodes), [name for name, _ in entrants]
    if file is not None and file.exists() and file.stat().st_size > 0:
        earlier = jaxeval.load_cross_play(file)
        _, num_runs, num_episodes = (earlier.result, *earlier.longer)[-1].returns.shape
        usual, names = (num_runs, num_episodes), [*names, *earlier.agents]
    if anchor is not None and anchor not in names:
        raise BadValue(f"--anchor must be one of the agents {list(dict.fromkeys(names))}, got {anchor!r}.")

    sizes = {"num_runs": usual[0] if runs is None else runs, "num_episodes": usual[1] if episodes is None else episodes}
    options: dict[str, Any] = sizes | {"opponents_each": opponents_each, "progress": sys.stderr.isatty()}
    played = jaxeval.league(key_of(seed), suite.env, dict(entrants), file=file, **options)
    protocol = dataclasses.replace(played.result.protocol, env=played.result.protocol.env + suite.variant)
    settings: dict[str, Any] = {"anchor": anchor} | ({} if alpha is None else {"alpha": alpha})
    try:
        show_ratings(played.replace(result=played.result.replace(protocol=protocol)), method, outputs, **settings)
    except (KeyboardInterrupt, Refusal) as error:
        if file is not None:
            error.add_note(f"The games are saved. Rate them with: jaxeval show {out}")
        raise


def show_ratings(played: CrossPlay, method: Any, outputs: Outputs, **settings: Any) -> None:
    board = played.ratings(method, progress=sys.stderr.isatty(), **settings)
    draw = functools.partial(report.plot_cross_play, played, order=board)
    outputs.write_any(board.table(), None, draw, subject=played, summary=board)
