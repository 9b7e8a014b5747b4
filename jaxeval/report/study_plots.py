"""The figures of a study, sized for a paper. A method has one colour in all of them."""

import itertools
import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxeval._errors import BadType, BadValue
from jaxeval._io.extras import import_extra
from jaxeval._io.text import printable
from jaxeval.report.figure_style import (
    NOTE,
    add_legend,
    add_note,
    axes_or_new,
    line_with_band,
    literal,
    new_figure,
    style_of,
    width_of,
    with_names,
    wrapped,
)
from jaxeval.results import axes
from jaxeval.results.notes import unit_text
from jaxeval.results.result import Result
from jaxeval.results.scores import metric_title
from jaxeval.stats.intervals import Interval
from jaxeval.stats.scores import CHECKPOINT
from jaxeval.studies import aggregates
from jaxeval.studies.aggregates import Statistic, chance_of_beating
from jaxeval.studies.checkpoints import LAST, last_steps, short_seeds
from jaxeval.studies.curves import Curve, aggregate_curves, curves_of_game, profiles
from jaxeval.studies.study import Study
from jaxeval.studies.tables import grouped_notes, on_checkpoints, seeds_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def plot_learning(
    source: Study | Result | Mapping[str, Result],
    metric: str | None = None,
    *,
    statistic: Statistic | None = "iqm",
    confidence: float = 0.95,
    ax: "Axes | None" = None,
) -> "Axes | Figure":
    """Draws the score by checkpoint, with a band over the seeds.

    Args:
        source: a result with a checkpoint axis, or several by name, which gives axes with a line for each entry of any
            other axis. Or a study, which gives a figure: a panel for each game, and one for the aggregate.
        metric: for results, what to draw in place of the return. A study has its own.
        statistic: a study's aggregate, as for `Study.aggregate`; None for no such panel. It needs bounds.
        confidence: the level of the bands, each of which is for one checkpoint.
        ax: for results, where to draw.
    """
    if not isinstance(source, Study):
        return _plot_results(source if isinstance(source, Mapping) else {"": source}, metric, confidence, ax)
    if metric is not None or ax is not None:
        raise BadValue("A study has its own metric and makes its own figure. Leave out metric and ax.")
    panels = [
        (game, source._grid.title, "step", curves_of_game(source._grid, game, confidence)) for game in source.games
    ]
    if all(curve.x is None for *_, curves in panels for curve in curves.values()):
        raise BadValue("The study has no checkpoints. Name that axis, as in with_axes('seed', checkpoint=steps).")
    if statistic is not None and source._grid.is_normalized and len(source.games) > 1:
        curves, as_shares = aggregate_curves(source._grid, statistic, confidence)
        title = f"All {source._grid.by}s: {aggregates.title_of(statistic)}"
        panels.append((title, "normalised score", "share of training" if as_shares else "step", curves))

    num_columns = min(len(panels), 3 if len(panels) in (5, 6, 9) else 4 if len(panels) <= 16 else 5)
    num_rows = math.ceil(len(panels) / num_columns)
    width = max(2.7 * num_columns, 4.5)
    legend_columns, legend_height = _legend_size(source.methods, width)
    figure = new_figure(width, 2.3 * num_rows + legend_height + 0.2)
    handles: dict[str, Any] = {}
    for index, (title, y_label, x_label, curves) in enumerate(panels):
        panel = figure.add_subplot(num_rows, num_columns, index + 1)
        handles |= _draw_curves(panel, curves, source.methods)
        _within(panel, curves, _bounds_of_panel(source, index))
        panel.set_title(wrapped(title), fontsize="medium", **literal())
        panel.set_xlabel(x_label)
        if index % num_columns == 0 or index == len(source.games):
            panel.set_ylabel(wrapped(y_label), **literal())
    drawn = [method for method in source.methods if method in handles]
    names = list(map(wrapped, drawn))
    legend = figure.legend(
        [handles[one] for one in drawn],
        ["name"] * len(names),
        loc="outside upper center",
        ncols=legend_columns,
        frameon=False,
    )
    with_names(legend, names)
    within = ", drawn within the bounds" * source._grid.is_normalized
    cells = [cell for own in source._grid.cells.values() for cell in own.values() if cell and cell.steps is not None]
    is_cut = any(short_seeds(cell, last_steps(cell).max()) for cell in cells)
    note = f"Bands: {_over_seeds(source._grid.at(LAST), confidence)}{within}"
    figure.supxlabel(note + "\nA curve ends where the first of its seeds does" * is_cut, **NOTE)
    return figure


def plot_aggregates(
    study: Study,
    statistics: Sequence[Statistic] | None = None,
    *,
    checkpoint: Any = None,
    confidence: float = 0.95,
) -> "Figure":
    """Returns a figure with a panel for each statistic, and in it each method's interval.

    Args:
        study: the methods and games.
        statistics: each as for `Study.aggregate`. By default the median, the IQM, the mean and the optimality gap.
        checkpoint: a step, a slice of steps, "last" or "best", as for `Study`.
        confidence: the level of the intervals.
    """
    _require_study(study)
    if statistics is None:
        statistics = ["median", "iqm", "mean", *(["optimality_gap"] if study._grid.is_normalized else [])]  # type: ignore[list-item]
    elif isinstance(statistics, str) or callable(statistics):
        statistics = [statistics]
    found = [study.aggregate(one, checkpoint=checkpoint, confidence=confidence) for one in statistics]
    names = list(map(wrapped, study.methods))
    figure = new_figure(width_of(names) + 2.0 * len(found) + 0.4, _height_of(names) + 1.0)
    panels = figure.subplots(1, len(found), sharey=True, squeeze=False, gridspec_kw={"wspace": 0.08})[0]
    for panel, statistic, by_method in zip(panels, statistics, found, strict=True):
        _draw_bars(panel, names, list(by_method.values()), [style_of(index)["color"] for index in range(len(names))])
        panel.set_title(wrapped(aggregates.title_of(statistic)), fontsize="medium", **literal())
    scale = "Normalised score" if study._grid.is_normalized else printable(study._grid.title)
    note = _caption(study, confidence, checkpoint, round(14 * figure.get_figwidth()) - len(scale))
    figure.supxlabel(f"{scale}. {note}", **NOTE, **literal())
    return figure


def plot_improvement(
    study: Study,
    method: str | None = None,
    *,
    checkpoint: Any = None,
    confidence: float = 0.95,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draws the chance that a seed of one method beats one of each other method, on a random game.

    Args:
        study: the methods and games.
        method: the name of that one. None draws all pairs.
        checkpoint: a step, a slice of steps, "last" or "best", as for `Study`.
        confidence: the level of the intervals.
        ax: where to draw. By default, in a new figure.
    """
    _require_study(study)
    points = study._grid.at(checkpoint, [*study.methods, *([] if method is None else [method])])
    if len(points) < 2:
        raise BadValue("The probability of improvement needs two methods. Add one to the study.")
    if method is None:
        pairs = list(itertools.combinations(study.methods, 2))
        names, title = [wrapped(f"{first} > {second}") for first, second in pairs], "Probability of improvement"
    else:
        pairs = [(method, other) for other in study.methods if other != method]
        names, title = [wrapped(other) for _, other in pairs], f"Probability that {method} beats each method"
    chances = [chance_of_beating(study._grid, {name: points[name] for name in pair}, confidence) for pair in pairs]
    if ax is None:
        ax = new_figure(width_of(names) + 4.0, _height_of(names) + 1.1).subplots()
    ax.axvline(0.5, color="0.4", linestyle="--", linewidth=0.8)
    _draw_bars(ax, names, chances, [style_of(study.methods.index(other))["color"] for _, other in pairs])
    ax.set(xlim=(-0.02, 1.02), xticks=np.linspace(0, 1, 5))
    ax.set_title(wrapped(title, 46), fontsize="medium", **literal())
    ax.set_xlabel(_caption(study, confidence, checkpoint, 56), **NOTE, **literal())
    return ax


def plot_study_profiles(study: Study, thresholds: Any, checkpoint: Any, confidence: float, ax: "Axes | None") -> "Axes":
    """Does `plot_profiles` for a study."""
    curves, ax = profiles(study._grid, thresholds, checkpoint, confidence), axes_or_new(ax)
    handles = _draw_curves(ax, curves, study.methods)
    scale = "normalised score" if study._grid.is_normalized else printable(study._grid.title)
    ax.locator_params("x", nbins=8)
    ax.set_xlabel(scale, **literal())
    add_note(ax, _caption(study, confidence, checkpoint, 10_000))
    ax.set(ylabel="share of scores above it", ylim=(-0.02, 1.02))
    add_legend(ax, handles)
    return ax


def _plot_results(named: Mapping[str, Result], metric: str | None, confidence: float, ax: "Axes | None") -> "Axes":
    curves = {}
    for name, result in named.items():
        if not isinstance(result, Result) or CHECKPOINT not in result.axes:
            raise BadValue(
                "plot_learning needs a study, or results with a checkpoint axis. Name it, as in "
                "result.with_axes('seed', checkpoint=steps)."
            )
        others = {axis: labels for axis, labels in axes.further_axes(result).items() if axis != CHECKPOINT}
        for labels in itertools.product(*others.values()):
            entry = dict(zip(others, labels, strict=True))
            band = result.select(**entry).interval(metric, confidence=confidence)
            if band.estimate.ndim > 1:
                raise BadValue(f"A plot needs one number per episode, which {metric!r} is not. Draw another metric.")
            title = ", ".join([*filter(None, [str(name)]), *(f"{axis} {label}" for axis, label in entry.items())])
            curves[title] = Curve(result.axis_labels[CHECKPOINT], band)
    ax = axes_or_new(ax)
    handles = _draw_curves(ax, curves, list(curves))
    units = " and ".join(dict.fromkeys(map(unit_text, named.values())))
    x_label = "step" if all(CHECKPOINT in dict(one.labels_by_axis) for one in named.values()) else "checkpoint"
    ax.set_xlabel(x_label)
    add_note(ax, f"{100 * confidence:g}% intervals over {units}")
    ax.set_ylabel(printable(metric_title(metric)), **literal())
    add_legend(ax, {name: handle for name, handle in handles.items() if name})
    return ax


def _draw_curves(ax: "Axes", curves: Mapping[str, Curve], everyone: Sequence[str]) -> dict[str, Any]:
    """Returns the line of each, whose style goes by its place among `everyone`. One without checkpoints is level."""
    handles, opacity = {}, min(0.2, 1 / len(everyone))
    for name, (x, band) in curves.items():
        style = style_of(everyone.index(name))
        if x is None:
            handles[name] = ax.axhline(float(band.estimate[0]), color=style["color"], linestyle="--", linewidth=1)
            if math.isfinite(band.low[0]):
                ax.axhspan(
                    float(band.low[0]), float(band.high[0]), color=style["color"], alpha=opacity / 2, linewidth=0
                )
        elif all(isinstance(label, int | float) for label in x):
            order = np.argsort(x)
            ordered = Interval(
                *(np.asarray(field)[order] for field in (band.estimate, band.low, band.high, band.no_spread))
            )
            handles[name] = line_with_band(ax, np.asarray(x)[order], ordered, opacity, markersize=3, **style)
            if max(x) >= 10_000:
                ax.xaxis.set_major_formatter(import_extra("matplotlib.ticker", "plot").EngFormatter(sep=""))
            ax.locator_params("x", nbins=4, integer=all(float(label).is_integer() for label in x))
        else:
            handles[name] = line_with_band(ax, np.arange(len(x)), band, opacity, markersize=3, **style)
            ax.set_xticks(range(len(x)), [printable(str(label)) for label in x], **literal())
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25, linewidth=0.5)
    return handles


def _bounds_of_panel(study: Study, index: int) -> tuple[float, float]:
    """Returns the least and the greatest of the study's bounds for a game; after the games, for their aggregate."""
    if index == len(study.games):
        return 0, 1
    ends = study._grid.scales[study.games[index]].ends
    return (ends.min(), ends.max()) if ends is not None and study._grid.is_normalized else (-math.inf, math.inf)


def _within(ax: "Axes", curves: Mapping[str, Curve], bounds: tuple[float, float]) -> None:
    """Ends the axis at each bound that no mean passes, so that a wide band from few seeds does not set the scale."""
    means, (low, high) = np.hstack([curve.band.estimate for curve in curves.values()] or [[]]), ax.get_ylim()
    low = low if np.any(means < bounds[0]) else max(low, bounds[0])
    high = high if np.any(means > bounds[1]) else min(high, bounds[1])
    for band in (*ax.collections, *ax.patches):
        band.set_clip_path(
            import_extra("matplotlib.patches", "plot").Rectangle(
                (0, low), 1, high - low, transform=ax.get_yaxis_transform()
            )
        )
    if low < high:
        ax.set_ylim(low - 0.03 * (high - low), high + 0.03 * (high - low))


def _draw_bars(ax: "Axes", names: list[str], intervals: Sequence[Interval], colours: Sequence[str]) -> None:
    """Draws a bar for each interval, with a stroke at its estimate. The first is at the top."""
    ends = np.array([[one.estimate, one.low, one.high] for one in intervals], float)
    middle = 0.5 if np.isnan(ends).all() else (np.nanmin(ends) + np.nanmax(ends)) / 2
    for row, ((estimate, low, high), colour) in enumerate(zip(ends, colours, strict=True)):
        if math.isnan(estimate):
            ax.text(middle, row, "lacks a score", fontsize="x-small", ha="center", va="center")
        elif math.isfinite(low):
            ax.barh(row, high - low, 0.6, low, color=colour, alpha=0.7)
        else:
            towards_middle = "left" if estimate <= middle else "right"
            ax.text(estimate, row, "  no interval  ", fontsize="x-small", ha=towards_middle, va="center")
        ax.vlines(estimate, row - 0.3, row + 0.3, "black" if math.isfinite(low) else colour, linewidth=1.5)
    ax.use_sticky_edges = False
    ax.margins(x=0.06)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.set_yticks(range(len(names)), names, **literal())
    ax.tick_params("y", length=0)
    ax.locator_params("x", nbins=4)
    ax.spines[["top", "right", "left"]].set_visible(False)
    ax.grid(axis="x", alpha=0.25, linewidth=0.5)
    ax.set_axisbelow(True)


def _over_seeds(points: Any, confidence: float) -> str:
    return f"{100 * confidence:g}% intervals over {seeds_text(points)}"


def _caption(study: Study, confidence: float, checkpoint: Any, width: int = 100) -> str:
    """Says what the intervals are over, and which steps were used if the user chose them."""
    points = study._grid.at(checkpoint)
    steps = [] if checkpoint is None else [note.rstrip(".") for note in grouped_notes(points, on_checkpoints)]
    return textwrap.fill(printable(". ".join([_over_seeds(points, confidence), *steps])), width)


def _height_of(names: Sequence[str]) -> float:
    return len(names) * (0.15 + 0.16 * max(name.count("\n") + 1 for name in names))


def _legend_size(names: Sequence[str], width: float) -> tuple[int, float]:
    """Returns the columns that fit into so many inches, and the height that the legend then takes."""
    names = list(map(wrapped, names))
    num_columns = max(1, min(len(names), int(width / (width_of(names) + 0.8))))
    return num_columns, 0.7 * _height_of(names) / len(names) * math.ceil(len(names) / num_columns) + 0.1


def _require_study(study: Any) -> None:
    if not isinstance(study, Study):
        raise BadType(f"This plot takes a study, got a {type(study).__name__}. Make one with Study or load_study.")
