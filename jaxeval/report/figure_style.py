"""What all plots share: their axes, their colours, and text that stays text."""

import functools
import textwrap
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from jaxeval._errors import BadValue
from jaxeval._io.extras import import_extra
from jaxeval._io.text import printable
from jaxeval.results.scores import metric_title
from jaxeval.stats.intervals import Interval

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# matplotlib's own font has no Chinese, Japanese or Korean.
_WIDE_FONTS = ("Noto Sans CJK JP", "Source Han Sans", "Hiragino Sans", "Microsoft YaHei", "WenQuanYi Zen Hei")
_OURS = "jaxeval"  # Marks a figure that may be resized.
# The colours of Okabe and Ito, and more from Tol, which readers with a colour deficiency can tell apart.
_COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"),
    *("#332288", "#999933", "#882255", "#777777", "#44AA99", "#994F00"),
)
_DASHES = ("-", "--", ":", "-.")
NOTE: dict[str, Any] = {"fontsize": "small", "color": "0.35"}


def new_figure(width: float, height: float) -> "Figure":
    pyplot = import_extra("matplotlib.pyplot", "plot")
    figure = pyplot.figure(figsize=(width, height), layout="constrained", FigureClass=_figure_for_print())
    figure.set_gid(_OURS)
    return figure


@functools.cache
def _figure_for_print() -> type:
    import matplotlib.figure

    class FigureForPrint(matplotlib.figure.Figure):
        def savefig(self, *arguments: Any, **options: Any) -> None:
            # The default is Type 3 fonts, which some venues reject.
            with matplotlib.rc_context({"pdf.fonttype": 42, "ps.fonttype": 42}):
                super().savefig(*arguments, **options)

    return FigureForPrint


def axes_or_new(ax: "Axes | None", height: float = 4, width: float = 6.4) -> "Axes":
    if ax is None:
        ax = new_figure(width, height).subplots()
        ax.spines[["top", "right"]].set_visible(False)
    if not ax.lines:
        ax.set_prop_cycle(**{name: [style_of(index)[name] for index in range(48)] for name in ("color", "linestyle")})
    return ax


def style_of(index: int) -> dict[str, Any]:
    turn, colour = divmod(index, len(_COLOURS))
    return {"color": _COLOURS[colour], "linestyle": _DASHES[turn % len(_DASHES)]}


def add_note(ax: "Axes", text: str, width: int = 80) -> None:
    """Says under the axes what the intervals are."""
    place: dict[str, Any] = {"xycoords": ax.xaxis.label, "xytext": (0, -4), "textcoords": "offset points"}
    text = textwrap.fill(printable(text[:1].upper() + text[1:]), width)
    ax.annotate(text, (0.5, 0), ha="center", va="top", **place, **NOTE, **literal())


def literal() -> dict[str, Any]:
    """Returns the text properties under which a name is drawn as it is."""
    from matplotlib import font_manager, rcParams

    installed = set(font_manager.get_font_names())
    families = [*rcParams["font.family"], *(name for name in _WIDE_FONTS if name in installed)]
    return {"parse_math": False, "usetex": False, "fontfamily": families}


def plain(names: Iterable[Any]) -> list[str]:
    return [printable(str(name)) for name in names]


def add_legend(ax: "Axes", handles: dict[Any, Any]) -> None:
    """Puts a few short names above the axes, and others beside them."""
    if not handles:
        return
    names = plain(handles)
    place: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "ncols": 3}
    if len(names) > 6 or max(map(len, names)) > 18:
        names, place = (
            list(map(wrapped, names)),
            {"loc": "upper left", "bbox_to_anchor": (1.02, 1), "fontsize": "small"},
        )
        if (figure := ax.get_figure()) is not None and figure.get_gid() == _OURS:
            width, height = figure.get_size_inches()  # type: ignore[union-attr]
            needed = 0.19 * sum(name.count("\n") + 1 for name in names) + 0.7
            figure.set_size_inches(width + width_of(names) + 0.5, max(height, needed))  # type: ignore[union-attr]
    with_names(ax.legend(list(handles.values()), ["name"] * len(names), borderaxespad=0, frameon=False, **place), names)


def wrapped(text: str, width: int = 28) -> str:
    return textwrap.fill(printable(text), width)


def width_of(names: Iterable[str]) -> float:
    """Returns about how many inches the longest line takes."""
    return 0.075 * max(len(line) for name in names for line in name.split("\n"))


def with_names(legend: Any, names: Iterable[str]) -> None:
    """Sets the texts of a legend, which would leave out those that start with an underscore if given them at once."""
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.update(literal() | {"text": name})


def line_with_band(ax: "Axes", x: Any, band: Interval, opacity: float = 0.2, **style: Any) -> Any:
    (line,) = ax.plot(x, band.estimate, marker="o" if len(x) <= 10 else None, **style)
    ax.fill_between(x, band.low, band.high, color=line.get_color(), alpha=opacity, linewidth=0)
    return line


def require_one_number(further: tuple[int, ...], metric: str | None) -> None:
    if further:
        raise BadValue(
            f"A plot needs one number per episode, but {metric_title(metric)!r} has the axes {further} too. "
            "Pick a checkpoint with result.at_checkpoint or result.select, or a scalar metric."
        )
