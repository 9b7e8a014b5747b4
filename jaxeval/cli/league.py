"""`jaxeval league`: everyone against everyone."""

import contextlib
import dataclasses
import functools
import sys
from pathlib import Path
from typing import Annotated, Any

import tyro

import jaxeval
from jaxeval import CrossPlay, Env, Pool, report
from jaxeval._errors import BadValue
from jaxeval._io.files import sole_writer
from jaxeval.cli.choices import as_pool, choose, key_of, spelling_of
from jaxeval.cli.outputs import Outputs
from jaxeval.cli.setup import named_agent
from jaxeval.cli.suites import make_suite
from jaxeval.ratings.methods import METHODS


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
        method: bradley-terry, nash-averaging, alpha-rank, maximal-lotteries, population-scores or mean-return. By
            default, Elo where all wins are of one size, and else a rating by returns.
        alpha: for alpha-rank, the strength of selection.
        anchor: the agent whose rating is 0.
        opponents_each: have each agent play only so many of those before it.
        runs: the deals of each pair.
        episodes: the consecutive episodes of a run.
        layout: as for run.
        seed: the source of all randomness.
        out: save all games as .npz, or the leaderboard as .csv, .json, .md or .tex. A saved league grows: name its
            agents and the new ones, and only the new pairs are played.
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
    if anchor is not None and anchor not in dict(entrants):
        raise BadValue(f"--anchor must be one of the agents {[one for one, _ in entrants]}, got {anchor!r}.")
    with sole_writer(out):
        earlier = _saved_league(out)
        usual = (suite.runs, suite.episodes) if earlier is None else earlier.result.returns.shape[1:]
        try:
            played = jaxeval.league(
                key_of(seed),
                suite.env,
                dict(entrants),
                num_runs=usual[0] if runs is None else runs,
                num_episodes=usual[1] if episodes is None else episodes,
                earlier=earlier,
                opponents_each=opponents_each,
                progress=sys.stderr.isatty(),
            )
        except (ValueError, TypeError) as error:
            if earlier is not None:
                error.add_note(f"{out} stays as it is. For a new league, choose another --out.")
            raise
        protocol = dataclasses.replace(played.result.protocol, env=played.result.protocol.env + suite.variant)
        played = played.replace(result=played.result.replace(protocol=protocol))
        settings: dict[str, Any] = {"anchor": anchor} | ({} if alpha is None else {"alpha": alpha})
        unsaved: CrossPlay | None = played
        with contextlib.suppress(OSError):  # It is tried again, and reported, with the table.
            outputs.save_whole(played)  # Ratings may take long, and the games must outlive an interrupt.
            unsaved = None
        try:
            show_ratings(played, method, outputs, unsaved, **settings)
        except KeyboardInterrupt as interrupt:
            if unsaved is None and out is not None and out.suffix.lower() == ".npz":
                interrupt.add_note(f"The games are saved. Rate them with: jaxeval show {out}")
            raise


def _saved_league(out: Path | None) -> CrossPlay | None:
    path = None if out is None or out.suffix.lower() != ".npz" else out.expanduser()
    return jaxeval.load_cross_play(path) if path is not None and path.exists() and path.stat().st_size else None


def show_ratings(
    played: CrossPlay, method: Any, outputs: Outputs, unsaved: CrossPlay | None = None, **settings: Any
) -> None:
    board = played.ratings(method, progress=sys.stderr.isatty(), **settings)
    outputs.write_any(board.table(), unsaved, functools.partial(report.plot_cross_play, played, order=board))
