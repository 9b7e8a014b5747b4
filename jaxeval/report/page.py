"""What the page of a result, a comparison, a cross-play or a study shows."""

import dataclasses
import functools
import io
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from jaxeval._errors import BadType, BadValue, Refusal
from jaxeval._io.extras import import_extra
from jaxeval._io.pages import Page, Picture, data_url, is_page, page_of, write_page
from jaxeval._io.table import Column, Table
from jaxeval._io.text import counted
from jaxeval.crossplay.leaderboard import Leaderboard
from jaxeval.crossplay.matrix import CrossPlay
from jaxeval.report import heat_maps, plots, study_plots
from jaxeval.report.replays import episodes_of
from jaxeval.results.comparison import Comparison
from jaxeval.results.protocol import library_versions, seat_text
from jaxeval.results.result import Result
from jaxeval.stats.scores import CHECKPOINT
from jaxeval.studies.checkpoints import Point
from jaxeval.studies.study import Study

_MOST_CELLS_OF_A_MATRIX, _MOST_IN_A_HEAT_MAP, _MOST_KEYS = 100**2, 2000**2, 20

Replay: TypeAlias = Result | tuple[Result, int]


def save_html(
    path: str | os.PathLike[str],
    subject: Result | Comparison | CrossPlay | Study | Table,
    *,
    env: Any = None,
    replays: Sequence[Replay] | Mapping[str, Replay] = (),
    summary: Table | Leaderboard | None = None,
) -> None:
    """Writes one page with the tables, the figures and the origin, and with episodes to watch. It needs no network.

    Args:
        path: a file that ends in `.html`.
        subject: a result, a comparison, a cross-play, a league or a study; or anything else that has a table.
        env: the game, or the pool of tasks, which draws the episodes. Without it they show actions and rewards alone.
        replays: results of `replay`; in a dict, by title. Each shows all its episodes, and `(replay, index)` one.
        summary: a table in place of the usual one, such as that of another checkpoint; for a league, `ratings()`.
    """
    if not is_page(path):
        raise BadValue(f"A page is saved as .html, but the path is {path}.")
    if not (isinstance(subject, Table) or hasattr(subject, "table")):
        raise BadType(
            f"save_html takes a result, a comparison, a cross-play or a study, got a {type(subject).__name__}."
        )
    replays = [replays] if isinstance(replays, Result) else replays
    titled = replays.items() if isinstance(replays, Mapping) else [("", one) for one in replays]
    episodes = [episode for title, one in titled for episode in episodes_of(str(title), one, env)]
    write_page(path, dataclasses.replace(page_of(subject, summary), episodes=episodes))


@page_of.register
def _of_a_result(result: Result, table: Table | None = None) -> Page:
    summary = table or result._usual_table()
    return Page({"Summary": summary}, _pictures_of({result.protocol.agent: result}), origin=_origin_of(result))


@page_of.register
def _of_a_comparison(comparison: Comparison, table: Table | None = None) -> Page:
    named = dict(zip(comparison._names, comparison.results, strict=True))
    origin = {f"{name}: {what}": text for name, one in named.items() for what, text in _origin_of(one).items()}
    return Page({"Summary": table or comparison.table()}, _pictures_of(named, comparison._metric), origin=origin)


@page_of.register
def _of_a_cross_play(played: CrossPlay, table: Table | Leaderboard | None = None) -> Page:
    board = table if isinstance(table, Leaderboard) else None
    board = board or (_if_possible(played.ratings) if played.digests is not None and table is None else None)
    size, tables = len(played.agents) * len(played.opponents), dict[str, Any]()
    if board is not None or table is not None:
        tables["Summary" if board is None else "Ratings"] = table if board is None else board.table()
    if size <= _MOST_CELLS_OF_A_MATRIX or not tables:
        tables["Pairs"] = dataclasses.replace(played.table(), is_by_row=True)
    if gap := _if_possible(played.gap):
        tables["Self-play and cross-play"] = gap.table()
    drawings: dict[str, Any] = {"The ratings": functools.partial(plots.plot_ratings, board)} if board else {}
    if size <= _MOST_IN_A_HEAT_MAP:
        drawings["The mean of each pair"] = functools.partial(heat_maps.plot_cross_play, played, order=board)
    return Page(tables, _drawn(drawings), origin=_origin_of(played.result))


@page_of.register
def _of_a_study(study: Study, table: Table | None = None) -> Page:
    grid, table = study._grid, table or study.table()
    points = grid.at(checkpoint := getattr(table, "checkpoint", None))
    details = {
        (grid.games.index(game), method): _seeds_of(f"{method} on {game}", grid.title, point, grid.is_normalized)
        for method, own in points.items()
        for game, point in own.items()
        if point.cell.seeds is not None and not point.cell.is_published
    }
    first = _best_method(study, checkpoint) if len(study.methods) > 4 else None  # All pairs would be too many to read.
    drawings = {
        "Learning curves": lambda: study_plots.plot_learning(study),
        "Aggregates": lambda: study_plots.plot_aggregates(study, checkpoint=checkpoint),
        "The probability of improvement": lambda: study_plots.plot_improvement(study, first, checkpoint=checkpoint),
        "Performance profiles": lambda: plots.plot_profiles(study, checkpoint=checkpoint),
    }
    origin = {"trained_apart": str(grid.trained_apart), "this page": library_versions()}
    for game, scale in grid.scales.items():
        if grid.is_normalized and scale.ends is not None:
            by_case = ", by case" * (scale.ends.shape[1] > 1)
            origin[f"bounds of {game}{by_case}"] = "; ".join(f"{zero:g} to {one:g}" for zero, one in scale.ends.T)
    for game, (method, result) in grid.samples.items():
        shared = (f"{what}: {text}" for what, text in _origin_of(result).items() if what != "agent")
        origin[f"{game}, as {method} was evaluated"] = "; ".join(shared)
    return Page({"Summary": table}, _drawn(drawings), details=details, origin=origin)


def _best_method(study: Study, checkpoint: Any) -> str:
    found = _if_possible(lambda: study.aggregate(checkpoint=checkpoint)) or {}
    sign = -1 if study._grid.direction(study.games[0], normalized=True) is False else 1
    scores = {method: sign * float(one.estimate) for method, one in found.items() if np.isfinite(one.estimate)}
    return max(scores, key=scores.__getitem__, default=study.methods[0])


def _seeds_of(title: str, header: str, point: Point, is_normalized: bool) -> Table:
    columns = [
        Column("seed", list(map(str, point.cell.seeds or ()))),
        Column(header, np.asarray(point.returns.by_unit())),
    ]
    columns += [Column("normalised", np.asarray(point.scores.by_unit()))] * is_normalized
    columns += [Column("file", point.cell.files)] if point.cell.files else []
    return Table(title, tuple(columns), (), 0.95, "one seed")


def _pictures_of(named: Mapping[str, Result], metric: str | None = None) -> list[Picture]:
    first = next(iter(named.values()))
    drawings: dict[str, Any] = {"The mean of each case": lambda: plots.plot_cases(named, metric)}
    if (num_episodes := first.returns.shape[-1]) > 1:
        drawings["The mean by episode"] = lambda: plots.plot_adaptation(
            named, metric, window=max(1, num_episodes // 20)
        )
    if CHECKPOINT in first.axes:
        drawings["The mean by checkpoint"] = lambda: study_plots.plot_learning(named, metric)
    for axis in set(first.axes) - {"seed", CHECKPOINT}:
        drawings[f"The mean by {axis}"] = functools.partial(plots.plot_sweep, named, axis, metric)
    return _drawn(drawings)


def _drawn(drawings: Mapping[str, Callable[[], Any]]) -> list[Picture]:
    """Leaves out a figure that does not suit the data, such as learning curves without checkpoints."""
    pyplot, pictures = import_extra("matplotlib.pyplot", "plot"), []
    for title, draw in drawings.items():
        before = set(pyplot.get_fignums())
        with pyplot.ioff():
            if drawing := _if_possible(draw):
                drawing.figure.savefig(content := io.BytesIO(), format="png", dpi=160)
                pictures.append(
                    Picture(title, data_url("png", content.getvalue()), round(80 * drawing.figure.get_figwidth()))
                )
        for number in set(pyplot.get_fignums()) - before:
            pyplot.close(number)
    return pictures


def _if_possible(make: Callable[[], Any]) -> Any:
    try:
        return make()
    except Refusal:
        return None


def _origin_of(result: Result) -> dict[str, str]:
    protocol, words = result.protocol, np.asarray(result.key_data)
    keys = list(dict.fromkeys(map(str, words.reshape(-1, words.shape[-1]).tolist())))
    sizes = zip(result.returns.shape, (*result.axes, "case", "run", "episode"), strict=True)
    origin = {
        "game": protocol.env,
        "agent": protocol.agent,
        "pool": protocol.pool,
        "size": " x ".join(counted(*size) for size in sizes),
        "seats": ", ".join(map(seat_text, result.cases.seats)),
        "key": f"{protocol.key_type}: {', '.join(keys[:_MOST_KEYS])}{' and more' * (len(keys) > _MOST_KEYS)}",
        "first_run": protocol.first_run,
        "history": protocol.history,
        "switching": protocol.switching,
        "share_randomness": protocol.share_randomness,
        "discount": protocol.discount,
        "stopping": result.stopping,
        "device": protocol.device,
        "versions": protocol.versions,
    }
    return {name: str(value) for name, value in origin.items() if value}
