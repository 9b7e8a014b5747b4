"""The means of a cross-play as a heat map."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxeval._errors import BadValue
from jaxeval._io.text import counted, printable
from jaxeval.crossplay.leaderboard import Leaderboard
from jaxeval.crossplay.matrix import CrossPlay
from jaxeval.crossplay.tallies import constant_sum
from jaxeval.report.figure_style import (
    NOTE,
    add_note,
    axes_or_new,
    literal,
    new_figure,
    require_one_number,
    width_of,
    wrapped,
)
from jaxeval.results.notes import num_units
from jaxeval.results.protocol import Seat
from jaxeval.results.scores import metric_title
from jaxeval.results.tables import noun_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_LABELS, _MOST_NUMBERED_CELLS = 40, 12
_LUMINANCE = (0.3, 0.59, 0.11)


def plot_cross_play(
    cross_play: CrossPlay | Mapping[str, CrossPlay],
    metric: str | None = None,
    *,
    seat: Seat | None = None,
    order: Leaderboard | None = None,
    limits: tuple[float, float] | None = None,
    ax: "Axes | None" = None,
) -> "Axes | Figure":
    """Draws the `[agent, opponent]` means as a heat map.

    Args:
        cross_play: from `cross_play` or `league`. A dict of those by method gives a figure, with one colour scale.
        metric: the name of a metric or of a field; None for the return.
        seat: the one seat to count. By default, the mean of all that were played.
        order: its `ratings()`, to put the best agent first.
        limits: the values at the two ends of the colour scale. By default, those of the means.
        ax: where to draw. By default, in a new figure.
    """
    named = cross_play if isinstance(cross_play, Mapping) else {"": cross_play}
    if not named or (named is cross_play and ax is not None):
        raise BadValue("A dict needs one or more cross-plays, and makes its own figure. Leave out ax.")
    maps = {name: _in_order(played, metric, seat, order) for name, played in named.items()}
    colours = _colour_scale(named, [means for means, *_ in maps.values()], metric, limits)
    width, height = np.max([_size_of(*one, colours) for one in maps.values()], 0)
    if named is cross_play:
        num_columns = min(len(maps), 3)
        figure = new_figure(num_columns * width + 1, math.ceil(len(maps) / num_columns) * height + 0.3)
        panels = [figure.add_subplot(math.ceil(len(maps) / num_columns), num_columns, 1 + i) for i in range(len(maps))]
    else:
        panels = [axes_or_new(ax, height + 0.3, width + 1)]
    for panel, (name, played) in zip(panels, named.items(), strict=True):
        image = _draw(panel, played, *maps[name], colours)
        panel.set_title(wrapped(str(name)), fontsize="medium", **literal())
    panels[0].figure.colorbar(image, ax=panels).set_label(printable(metric_title(metric)), **literal())
    note = " ".join(dict.fromkeys(_note_on(played, metric, seat) for played in named.values()))
    if named is not cross_play:
        add_note(panels[0], note, 50)
        return panels[0]
    figure.supxlabel(printable(note), **NOTE, **literal())
    return figure


def _in_order(
    played: CrossPlay, metric: str | None, seat: Seat | None, order: Leaderboard | None
) -> tuple[np.ndarray, list[str], list[str]]:
    """Returns the means, and the labels of their rows and their columns; none where they are too many."""
    if order is not None and order.names != played.agents:
        raise BadValue("order must come from cross_play.ratings() of the same agents.")
    rows = np.arange(len(played.agents)) if order is None else np.argsort(order.rank, kind="stable")
    columns = rows if played.is_league else np.arange(len(played.opponents))
    means = np.asarray(played.matrix(metric, seat=seat).estimate)[np.ix_(rows, columns)]
    require_one_number(means.shape[2:], metric)
    sides = (played.agents, rows), (played.opponents, columns)
    agents, opponents = ([wrapped(names[one], 36) for one in at if len(at) <= _MOST_LABELS] for names, at in sides)
    return means, agents, opponents


def _colour_scale(named: Mapping[str, CrossPlay], means: list[np.ndarray], metric: str | None, limits: Any) -> Any:
    if limits is not None and not (np.shape(limits) == (2,) and limits[0] < limits[1]):
        raise BadValue(f"limits must be a lower and a higher number, got {limits!r}.")
    known = np.concatenate([one[np.isfinite(one)] for one in means])
    low, high = (known.min(), known.max()) if known.size else (0, 1)
    is_zero_sum = metric is None and all(constant_sum(one.result) == 0 for one in named.values())
    low, high = limits or ((-max(-low, high, 1e-12), max(-low, high, 1e-12)) if is_zero_sum else (low, high))
    return {"cmap": "RdBu" if is_zero_sum else "viridis", "vmin": low, "vmax": high}


def _text_of(mean: float, colours: Any) -> str:
    """All cells have the decimals that tell 30 colours or more apart, so that equal numbers look equal."""
    span = colours["vmax"] - colours["vmin"] or 1
    return f"{mean:z.{min(max(math.ceil(math.log10(30 / span)), 0), 5)}f}"


def _size_of(means: np.ndarray, agents: list[str], opponents: list[str], colours: Any) -> tuple[float, float]:
    """Returns the inches that a map takes with its labels."""
    text = max(len(_text_of(colours[end], colours)) for end in ("vmin", "vmax"))
    cell = 0.1 + 0.075 * text if max(means.shape) <= _MOST_NUMBERED_CELLS else 0.17
    lines = 1 + max(name.count("\n") for name in (*agents, *opponents, ""))
    width = max(len(opponents) * max(cell, 0.22 * lines), 2.6) + width_of([*agents, "0000"])
    return width + 0.5, max(len(agents) * max(min(cell, 0.35), 0.17 * lines), 2.4) + 0.7 * width_of(
        [*opponents, "0"]
    ) + 0.9


def _draw(ax: "Axes", played: CrossPlay, means: np.ndarray, agents: list[str], others: list[str], colours: Any) -> Any:
    image = ax.imshow(means, aspect="auto", interpolation="nearest", **colours)
    ax.set(xlabel=noun_of(played.result), ylabel="agent")
    if agents:
        ax.set_yticks(range(len(agents)), agents, **literal())
    if others:
        slant: Any = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if max(map(len, others)) > 3 else {}
        ax.set_xticks(range(len(others)), others, **slant, **literal())
    if max(means.shape) <= _MOST_NUMBERED_CELLS:
        for (row, column), mean in np.ndenumerate(means):
            if np.isnan(mean) and played.digests is not None:  # They have not met.
                continue
            colour = "white" if np.isfinite(mean) and np.dot(image.to_rgba(mean)[:3], _LUMINANCE) < 0.5 else "black"
            ax.text(column, row, _text_of(mean, colours), ha="center", va="center", color=colour, fontsize="small")
    return image


def _note_on(played: CrossPlay, metric: str | None, seat: Seat | None) -> str:
    result, seats = played.result, played._seats_of(metric) if seat is None else [seat]
    titles = " and ".join(map(result.protocol.seat_title, seats))
    where = f"averaged over the agent's seats {titles}" if len(seats) > 1 else f"with the agent in seat {titles}"
    most = "".join(f" or more, up to {num_units(one):,}" for one in played.longer[-1:])
    return f"Means of {counted(num_units(result), result.unit)}{most}, {where}."
