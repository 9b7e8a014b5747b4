"""`jaxeval study`: the table and the figures of many saved results."""

import functools
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import tyro

import jaxeval
from jaxeval import Refusal, report
from jaxeval._errors import BadValue
from jaxeval._io.extras import import_extra
from jaxeval.cli.choices import choose
from jaxeval.cli.outputs import Outputs, check_path, save_figure


def study(
    sources: Annotated[tuple[str, ...], tyro.conf.arg(metavar="SOURCE...")],
    /,
    bounds: tuple[str, ...] = (),
    metric: str | None = None,
    higher_is_better: bool | None = None,
    trained_apart: bool = False,
    by: Literal["game", "group", "partner"] = "game",
    checkpoint: str | None = None,
    method: str | None = None,
    allow_unlike: bool = False,
    out: Path | None = None,
    figures: Path = Path("study-figures"),
    format: str = "pdf",
) -> None:
    """Print the table of methods by games, and write learning curves, aggregates and the probability of improvement.

    Args:
        sources: patterns of result files, as in 'runs/{method}/{game}/{seed}.npz', which may also have {checkpoint};
            .csv tables of scores; or .json files of marl-eval. Or one saved study.
        bounds: the returns that score 0 and 1, as in cramped=0,240 ring=0,180; or one pair for all games. Either may be
            a result file. Aggregates over several games need them.
        metric: a metric to study in place of the return.
        higher_is_better: which way is better, where neither the bounds nor the metric say so.
        trained_apart: each game has trained agents of its own, which gives narrower aggregates.
        by: what a row of the table is.
        checkpoint: its step; FIRST:LAST for the mean over those steps; best; or last for each seed's own last. By
            default, the last, which all must have reached.
        method: the one whose improvement over the others is drawn into --figures. By default, all pairs.
        allow_unlike: take results of one game whose games or partners differ in their parameters.
        out: save the table as .csv, .json, .md or .tex, or a page as .html, or the study as .npz.
        figures: the folder for the figures.
        format: the file type of the figures: pdf, png or svg.
    """
    outputs = Outputs(out, None, "study", sources)
    suffix = choose("format", format.lstrip("."), {one: f".{one}" for one in ("pdf", "png", "svg")})
    check_path("--figures", figures / f"learning{suffix}", (suffix,))
    options: dict[str, Any] = {"higher_is_better": higher_is_better, "trained_apart": trained_apart or None, "by": by}
    loaded = jaxeval.load_study(
        sources, bounds=_parse_bounds(bounds), metric=metric, allow_unlike=allow_unlike, **options
    )
    at = _parse_checkpoint(checkpoint)
    if method is not None and method not in loaded.methods:
        raise BadValue(f"There is no method {method!r}. Choose from {', '.join(loaded.methods)}.")
    outputs.write_any(loaded.table(checkpoint=at), loaded, draw=lambda: None)

    plots: dict[str, Callable[[], Any]] = {
        "learning": functools.partial(report.plot_learning, loaded),
        "aggregates": functools.partial(report.plot_aggregates, loaded, checkpoint=at),
        "improvement": functools.partial(report.plot_improvement, loaded, method, checkpoint=at),
    }
    import_extra("matplotlib", "plot").use("agg")  # The figures go to files, also where there is no screen.
    for name, plot in plots.items():
        try:
            figure = plot().figure
        except Refusal as reason:
            print(f"There is no figure of {name}. {reason}", file=sys.stderr)
            continue
        save_figure(figures / f"{name}{suffix}", figure)
        print(f"Wrote {figures / name}{suffix}", file=sys.stderr)


def _parse_bounds(entries: tuple[str, ...]) -> Any:
    by_game = {}
    for entry in entries:
        game, _, pair = entry.rpartition("=")
        ends = pair.strip("()[] ").split(",")
        if len(ends) != 2 or game in by_game or (not game and len(entries) > 1):
            raise BadValue(f"--bounds takes GAME=LOW,HIGH once for each game, or one LOW,HIGH for all. Got {entry!r}.")
        by_game[game] = tuple(_number_or_result(end.strip()) for end in ends)
    return by_game.get("", by_game or None)


def _number_or_result(text: str) -> Any:
    if text.lower().endswith(".npz"):
        return jaxeval.load_result(text)
    try:
        return float(text)
    except ValueError:
        raise BadValue(f"A bound is a number or an .npz result, got {text!r}.") from None


def _parse_checkpoint(text: str | None) -> Any:
    if not text:
        return None
    if text.count(":") == 1:
        return slice(*map(_parse_checkpoint, text.split(":")))
    if re.fullmatch(r"[\d_]+(\.\d+)?(e\+?\d+)?", text, re.IGNORECASE):
        return float(text)
    return text.lower() if text.lower() in ("best", "last") else text
