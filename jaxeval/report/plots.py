"""Plots. Each draws on the given matplotlib axes, or on new ones, and returns them."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jax.typing import ArrayLike

from jaxeval import stats
from jaxeval._errors import BadType, BadValue
from jaxeval._io.text import counted, printable
from jaxeval._tracing.likeness import has_digests, likeness
from jaxeval.crossplay.leaderboard import Leaderboard
from jaxeval.report.figure_style import (
    add_legend,
    add_note,
    axes_or_new,
    line_with_band,
    literal,
    plain,
    require_one_number,
    width_of,
    wrapped,
)
from jaxeval.report.study_plots import plot_study_profiles
from jaxeval.results.axes import further_axes
from jaxeval.results.fields import CASE, EPISODE
from jaxeval.results.notes import num_units
from jaxeval.results.result import Result
from jaxeval.results.scores import metric_title, overall, scores_of
from jaxeval.results.tables import noun_of
from jaxeval.stats.adaptation import smoothed
from jaxeval.stats.replicates import as_profile
from jaxeval.studies.study import Study

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_LABELS = 40
_PERCENTILE_DASHES = (":", "--")


def plot_adaptation(
    results: Result | Mapping[str, Result],
    metric: str | None = None,
    *,
    window: int = 1,
    population: bool = False,
    percentiles: tuple[float, float] | None = None,
    yardsticks: Mapping[str, ArrayLike] | None = None,
    confidence: float = 0.95,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draws the mean by episode with its band. A vertical line marks where all runs change opponent.

    Args:
        results: one result, or several by name.
        metric: the name of a metric or of a field; None for the return.
        window: the episodes to smooth over.
        population: makes the band one for the population that the pool came from, so one run of many tasks has one.
        percentiles: such as `(10, 90)`. Thin lines show those of the members' curves.
        yardsticks: known values by name. Each is a level line at its mean.
        confidence: the level of the bands.
        ax: where to draw. By default, in a new figure.
    """
    if percentiles is not None and (np.shape(percentiles) != (2,) or not 0 <= percentiles[0] < percentiles[1] <= 100):
        raise BadValue(f"percentiles must be a lower and a higher one, such as (10, 90), got {percentiles!r}.")
    named, ax, handles, switches = _named(results), axes_or_new(ax), {}, set()
    for name, result in named.items():
        scores = scores_of(result, metric, by_episode=True)
        require_one_number(scores.values.shape[scores.names.index(EPISODE) + 1 :], metric)
        by_run = smoothed(scores.values.reshape(-1, result.returns.shape[-1]), window).reshape(scores.values.shape)
        scores = dataclasses.replace(scores, values=by_run)
        band = overall(result, scores, population).interval(confidence)
        episodes = np.arange(len(band.estimate)) + 1
        handles[name] = line = line_with_band(ax, episodes, band)
        if percentiles:
            members = scores.pooled(CASE, result.cases.grid).estimate().estimate
            for values, dashes in zip(np.percentile(members, percentiles, 0), _PERCENTILE_DASHES, strict=True):
                ax.plot(episodes, values, color=line.get_color(), linestyle=dashes, linewidth=0.9)
        if result.switches is not None:
            changes = np.diff(result.switches) != 0
            switches |= set(np.flatnonzero(changes.all(tuple(range(changes.ndim - 1)))))
    for percentile, dashes in zip(percentiles or (), _PERCENTILE_DASHES, strict=False):
        title = f"percentile {percentile:g}"
        (handles[title],) = ax.plot([], [], color="0.3", linestyle=dashes, linewidth=0.9)
    for switch in sorted(switches):
        handles["switch"] = ax.axvline(switch + 1.5, color="0.4", linestyle="-.", linewidth=1)
    for name, values in (yardsticks or {}).items():
        _level_line(ax, name, float(np.mean(values)))
    smoothing = f", mean of the last {window}" if window > 1 else ""
    ax.set_ylabel(printable(f"{metric_title(metric)}{smoothing}"), **literal())
    ax.set_xlabel("episode")
    spread = f". Percentiles are over the {noun_of(result)}s" if percentiles else ""
    add_note(ax, _unit_text(named, confidence, population) + spread)
    ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    add_legend(ax, handles)
    return ax


def plot_cases(
    results: Result | Mapping[str, Result],
    metric: str | None = None,
    *,
    population: bool = False,
    yardsticks: Mapping[str, ArrayLike] | None = None,
    confidence: float = 0.95,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draws each case's mean with its interval. Over 40 cases are ranked, and not named.

    Args:
        results: one result, or several by name.
        metric: the name of a metric or of a field; None for the return.
        population: adds a band for the mean of the population that the pool came from.
        yardsticks: known values by name: one number, or one for each case.
        confidence: the level of the intervals.
        ax: where to draw. By default, in a new figure.
    """
    named = _named(results)
    first = next(iter(named.values()))
    titles, many = first.cases.titles, len(first.cases) > _MOST_LABELS
    if any(result.cases.titles != titles for result in named.values()):
        raise BadValue("The results have different cases. Plot them on axes of their own.")
    if not many:
        titles = tuple(wrapped(_title_of(first, case), 36) for case in range(len(titles)))
    height = 1.5 + len(titles) * max(0.2 * (1 + max(one.count("\n") for one in titles)), 0.08 * len(named))
    ax, handles = axes_or_new(ax, 4 if many else height, 6.4 if many else 5 + width_of(titles)), dict[str, Any]()
    rows = np.argsort(np.argsort(-np.asarray(first.scores(metric)).mean(0))) if many else np.arange(len(titles))
    for i, (name, result) in enumerate(named.items()):
        interval = scores_of(result, metric).interval(confidence)
        require_one_number(interval.estimate.shape[1:], metric)
        heights = rows + 0.6 * ((i + 0.5) / len(named) - 0.5)
        (handles[name],) = ax.plot(interval.estimate, heights, "o", markersize=1 if many else 4)
        opacity = min(1, _MOST_LABELS / len(titles))  # Thousands of bars would hide their own means.
        ax.hlines(heights, interval.low, interval.high, handles[name].get_color(), alpha=max(opacity, 0.02), zorder=1)
        if population:
            whole = result.interval(metric, population=True, confidence=confidence)
            ax.axvspan(float(whole.low), float(whole.high), color=handles[name].get_color(), alpha=0.2, linewidth=0)
    for name, values in (yardsticks or {}).items():
        (handles[name],) = ax.plot(np.broadcast_to(values, rows.shape), rows, "|", markersize=2 if many else 10, mew=2)
    if not many:
        ax.set_yticks(rows, titles, **literal())
    ax.set_ylim(len(titles) - 0.5, -0.5)
    ax.set_ylabel(noun_of(first) + ", by rank" * many)
    ax.set_xlabel(printable(metric_title(metric)), **literal())
    add_note(ax, _unit_text(named, confidence, population))
    add_legend(ax, handles)
    return ax


def plot_sweep(
    results: Result | Mapping[str, Result],
    strengths: ArrayLike | str,
    metric: str | None = None,
    *,
    confidence: float = 0.95,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draws the mean by the strength of a disturbance, with its band.

    Args:
        results: one result, or several by name.
        strengths: a number for each member of the pool. With one for each member of a group, each group is a line.
            Or the name of an axis that is labelled with the strengths, for the mean over all cases.
        metric: the name of a metric or of a field; None for the return.
        confidence: the level of the bands.
        ax: where to draw. By default, in a new figure.
    """
    named, lines = _named(results), {}
    for name, result in named.items():
        if isinstance(strengths, str):
            lines[name] = _sweep_along_axis(result, strengths, metric, confidence)
            continue
        x = np.asarray(strengths, float)
        parts = {"": result} if x.shape == (result.cases.num_members,) else result.by_group()
        for group, part in parts.items():
            if x.shape != (part.cases.num_members,):
                raise BadValue(
                    f"strengths has the shape {x.shape}. Give a number for each of the {result.cases.num_members} "
                    "members of the pool, or for each member of a group, or the name of an axis."
                )
            title = f"{name}: {group}" if group and len(named) > 1 else group or name
            lines[title] = _sweep_over_members(part, x, metric, confidence)
    ax = axes_or_new(ax)
    add_legend(ax, {title: line_with_band(ax, x, band) for title, (x, band) in lines.items()})
    baseline = next(iter(named.values())).protocol.relative_to
    change = "" if baseline is None or metric is not None else f", minus that of {baseline}"
    ax.set_ylabel(printable(metric_title(metric) + change), **literal())
    what = printable(strengths) if isinstance(strengths, str) else "strength"
    ax.set_xlabel(what, **literal())
    add_note(ax, _unit_text(named, confidence, False))
    return ax


def _sweep_over_members(result: Result, x: np.ndarray, metric: str | None, confidence: float) -> tuple[Any, Any]:
    """Returns the strengths in order, and the interval at each."""
    if result.cases.noun == "opponent" and has_digests(result.digests):
        digests = np.asarray(result.digests)[..., None, : result.cases.num_members, :]
        if {"games", "opponents"} <= {*likeness(digests, np.roll(digests, 1, -2)).differing}:
            raise BadValue(
                "Each strength met another opponent, since pools pair up member by member. For every strength with "
                "every opponent, map evaluate over the strengths with jax.vmap, and give plot_sweep that axis's name."
            )
    cases, scores = result.cases.grid[:, np.argsort(x)], scores_of(result, metric)
    require_one_number(scores.values.shape[scores.names.index(CASE) + 1 :], metric)
    return np.sort(x), scores.pooled(CASE, cases).interval(confidence)


def _sweep_along_axis(result: Result, axis: str, metric: str | None, confidence: float) -> tuple[Any, Any]:
    """Returns the strengths in order, and the interval of the mean over all cases at each."""
    further = further_axes(result)
    if list(further) != [axis] or not all(isinstance(label, int | float) for label in further[axis]):
        raise BadValue(
            f"A sweep along {axis!r} needs that axis, labelled with numbers, and no other but seeds. The result has "
            f"{further}. Label it as in result.with_axes({axis}=strengths), and pick from others with select."
        )
    x, band = np.array(further[axis]), result.interval(metric, confidence=confidence)
    require_one_number(band.estimate.shape[1:], metric)
    return np.sort(x), jax.tree.map(lambda values: values[np.argsort(x)], band)


def plot_ratings(board: Leaderboard, steps: Mapping[str, float] | None = None, *, ax: "Axes | None" = None) -> "Axes":
    """Draws the ratings with their band, and for Elo each agent's own score against the anchor.

    Args:
        board: from `CrossPlay.ratings`.
        steps: by name, the training step of an agent. One without a step, such as the anchor, is a level line. By
            default, the agents stand in their order.
        ax: where to draw. By default, in a new figure.
    """
    place_of, rating = {name: place for place, name in enumerate(board.names)}, board.rating
    if unknown := [name for name in steps or () if name not in place_of]:
        raise BadValue(f"steps has {unknown[0]!r}, which is not among the agents. Map their names to numbers.")
    x: Mapping[str, float] = steps or place_of
    names, ax = sorted(x, key=x.__getitem__), axes_or_new(ax)
    places, positions = [place_of[name] for name in names], [x[name] for name in names]
    line = line_with_band(ax, positions, jax.tree.map(lambda one: one[places], rating))
    if board.against_anchor is not None:
        own = np.asarray(board.against_anchor.estimate)[places]
        marks = ax.scatter(positions, np.where(np.isfinite(own), own, np.nan), marker="x", color="black", zorder=3)
        ax.legend([line, marks], ["rating from all games", "own score against the anchor"], frameon=False)
    for name in (name for name in board.names if name not in x):
        _level_line(ax, name, float(rating.estimate[place_of[name]]))
    if not steps and len(names) <= _MOST_LABELS:
        ax.set_xticks(range(len(names)), plain(names), rotation=45, ha="right", rotation_mode="anchor", **literal())
    table = board.table()
    ax.set_xlabel("step" if steps else "agent")
    add_note(ax, f"{100 * table.confidence:g}% intervals over {table.unit}")
    ax.set_ylabel(next(column.header for column in table.columns if column.low is not None))
    return ax


def plot_profiles(
    key: jax.Array | Study,
    scores: Mapping[str, ArrayLike] | Study | None = None,
    thresholds: ArrayLike | None = None,
    *,
    checkpoint: Any = None,
    whole_rows: bool = True,
    num_replicates: int = 2000,
    confidence: float = 0.95,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draws the share of scores above each threshold, with a band. For a study, call `plot_profiles(study)`.

    Args:
        key: the source of the resamples; or a study, which then needs neither scores nor thresholds.
        scores: by method, `[run, task]` scores.
        thresholds: `[threshold]` where to draw the profile.
        checkpoint: for a study, a step, a slice of steps, "last" or "best".
        whole_rows: draws one run for all tasks, in place of a run for each. A study does its own resampling.
        num_replicates: how often to resample.
        confidence: the level of the bands.
        ax: where to draw. By default, in a new figure.
    """
    if isinstance(key, Study):
        return plot_study_profiles(key, scores if thresholds is None else thresholds, checkpoint, confidence, ax)
    if isinstance(scores, Study):
        return plot_study_profiles(scores, thresholds, checkpoint, confidence, ax)
    if scores is None or thresholds is None:
        raise BadType("plot_profiles takes a study; or a key, a dict of [run, task] scores, and the thresholds.")
    ax, handles, levels = axes_or_new(ax), {}, np.sort(np.asarray(thresholds))

    def profile(sample: jax.Array) -> jax.Array:
        return stats.performance_profile(sample, levels)

    for name, sample in scores.items():
        band = stats.bootstrap(
            key, profile, sample, num_replicates=num_replicates, confidence=confidence, whole_rows=whole_rows
        )
        num_rows = np.shape(sample)[0] if whole_rows else np.size(sample)
        handles[name] = line_with_band(ax, levels, as_profile(band, np.size(sample), num_rows, confidence))
    rows = " and ".join(dict.fromkeys(f"{np.shape(sample)[0]:,}" for sample in scores.values()))
    scheme = f"{100 * confidence:g}% bootstrap bands over {rows} runs, drawn {'whole' if whole_rows else 'per task'}"
    ax.set(xlabel="threshold", ylabel="share of scores above it", ylim=(-0.02, 1.02))
    add_note(ax, scheme)
    add_legend(ax, handles)
    return ax


def plot_latents(latents: ArrayLike, names: Sequence[str], *, ax: "Axes | None" = None) -> "Axes":
    """Draws latents on their first two principal components, with a colour for each case.

    Args:
        latents: `[case, sample, feature]`.
        names: of the cases.
        ax: where to draw. By default, in a new figure.
    """
    points = np.asarray(latents, float)
    if points.ndim != 3 or len(points) != len(names) or points.shape[2] < 2 or not np.isfinite(points).all():
        raise BadValue(
            f"latents must be finite and [case, sample, feature], with the {len(names)} cases that are named and two "
            f"or more features. Got shape {points.shape}."
        )
    centred = (points - points.mean((0, 1))).reshape(-1, points.shape[2])
    variances, directions = np.linalg.eigh(centred.T @ centred)
    projected, ax = (centred @ directions[:, :-3:-1]).reshape(*points.shape[:2], 2), axes_or_new(ax, 4.8)
    for name, cloud in zip(plain(names), projected, strict=True):
        ax.plot(*cloud.T, ".", markersize=4, alpha=0.5)
        if len(names) <= _MOST_LABELS:
            ax.text(cloud[:, 0].mean(), cloud[:, 1].mean(), name, ha="center", va="center", weight="bold", **literal())
    first, second = variances[:-3:-1] / (variances.sum() or 1)
    ax.set(xlabel=f"first component ({first:.0%} of the variance)", ylabel=f"second component ({second:.0%})")
    return ax


def _title_of(result: Result, case: int) -> str:
    cases = result.cases
    seat = f", seat {result.protocol.seat_title(cases.case_seats[case])}" * (len(cases.seats) > 1)
    return cases.member_titles[cases.case_members[case]] + seat


def _level_line(ax: "Axes", name: Any, level: float) -> None:
    ax.axhline(level, color="0.5", linestyle="--", linewidth=0.8)
    beside: dict[str, Any] = {"transform": ax.get_yaxis_transform(), "va": "center", "color": "0.3"}
    ax.text(1.01, level, printable(str(name)), **beside, **literal())


def _named(results: Result | Mapping[str, Result]) -> Mapping[str, Result]:
    named = results if isinstance(results, Mapping) else {results.protocol.agent: results}
    if not named:
        raise BadValue("There is no result to plot. Pass one, or a dict of them by name.")
    return named


def _unit_text(named: Mapping[str, Result], confidence: float, population: bool) -> str:
    if population:
        pools = dict.fromkeys(counted(one.cases.num_members, noun_of(one)) for one in named.values())
        return f"{100 * confidence:g}% band over {' and '.join(pools)}"
    units = " and ".join(dict.fromkeys(counted(num_units(result), result.unit) for result in named.values()))
    if all(num_units(result) == 1 for result in named.values()):
        return f"no interval from {units}"
    return f"{100 * confidence:g}% intervals over {units}"
