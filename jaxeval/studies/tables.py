"""The table of a study, with its marks and its notes."""

import collections
import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import jax
import numpy as np

from jaxeval._errors import BadValue
from jaxeval._io.table import MARKS, Column, Table
from jaxeval._io.text import counted
from jaxeval.results.tables import spread_notes
from jaxeval.stats.intervals import Interval
from jaxeval.stats.means import Mean
from jaxeval.stats.scores import RUN
from jaxeval.studies import aggregates
from jaxeval.studies.aggregates import NO_FIGURE
from jaxeval.studies.checkpoints import BEST, LAST, Point, last_steps, short_seeds
from jaxeval.studies.grid import Grid

Points: TypeAlias = Mapping[str, Mapping[str, Point]]
"""By method and then by game."""

_MOST_NAMED, _MOST_REMARKS = 3, 12


@dataclasses.dataclass(frozen=True, repr=False)
class StudyTable(Table):
    """It knows its `checkpoint`, so that a page shows the seeds and the figures of the same one."""

    checkpoint: Any = None


def study_table(grid: Grid, statistic: Any, checkpoint: Any, normalized: bool, confidence: float) -> Table:
    """Does `Study.table`."""
    if normalized and not grid.is_normalized:
        raise BadValue("The study has no bounds to normalise by. Give it bounds, or leave out normalized.")
    points, names, rows, marks = grid.at(checkpoint), list(grid.games), [], []
    for game in grid.games:
        shown = {
            method: own[game].scores if normalized else own[game].returns
            for method, own in points.items()
            if game in own
        }
        means = {method: scores.estimate() for method, scores in shown.items()}
        rows.append(stacked([means[one].interval(confidence) if one in means else NO_FIGURE for one in points]))
        with_error = [method for method, mean in means.items() if mean.has_error]
        differ = functools.partial(_means_differ, means, confidence)
        marks.append(_marks(grid.methods, rows[-1].estimate, grid.direction(game, normalized), with_error, differ))

    if grid.has_one_scale:
        names.append(f"{aggregates.title_of(statistic)}{', normalised' * grid.is_normalized}")
        rows.append(
            stacked([aggregates.interval_of(grid, {one: points[one]}, statistic, confidence) for one in points])
        )

        def aggregates_differ(first: str, second: str) -> bool:
            gap = aggregates.interval_of(grid, {one: points[one] for one in (first, second)}, statistic, confidence)
            return bool(gap.estimate != 0 and not gap.low <= 0 <= gap.high)

        direction = False if statistic == "optimality_gap" else grid.direction(grid.games[0], normalized=True)
        has_error = np.isfinite(rows[-1].low) | rows[-1].no_spread
        with_error = [method for method, flag in zip(points, has_error, strict=True) if flag]
        marks.append(_marks(grid.methods, rows[-1].estimate, direction, with_error, aggregates_differ))

    num_totals, notes = len(names) - len(grid.games), study_notes(grid, points)
    columns, steps = [Column(grid.by, names)], step_columns(grid, points, checkpoint, num_totals)
    cells = jax.tree.map(lambda *leaves: np.stack(leaves, 1), *rows)  # [method, row]
    has_marks = len(points) > 1 and any(map(any, marks))
    for index, method in enumerate(points):
        own = jax.tree.map(lambda leaf, index=index: leaf[index], cells)
        columns.append(Column.of(method, own, np.transpose(marks)[index] if has_marks else None))
        columns += filter(None, [steps.get(method)])
    if len(points) > 1:
        notes.insert(1, _note_on_marks(grid, has_marks, confidence))
    notes += spread_notes(grid.title, cells, "cell")
    sizes = f"{counted(len(grid.methods), 'method')} on {counted(len(grid.games), grid.by)}"
    title = f"{sizes}: {'normalised ' * normalized}{grid.title}, with {100 * confidence:g}% intervals"
    return StudyTable(title, tuple(columns), tuple(notes), confidence, seeds_text(points), num_totals, True, checkpoint)


def stacked(intervals: Sequence[Interval]) -> Any:
    """Joins single intervals into one of `[entry]` NumPy arrays."""
    return jax.tree.map(lambda *leaves: np.array([np.asarray(leaf).item() for leaf in leaves]), *intervals)


def seeds_text(points: Points) -> str:
    counts = [count for own in points.values() for point in own.values() if (count := _num_seeds(point))]
    if not counts:
        return "the runs"
    return counted(counts[0], "seed") if min(counts) == max(counts) else f"{min(counts):,} to {max(counts):,} seeds"


def step_columns(grid: Grid, points: Points, checkpoint: Any, num_totals: int) -> dict[str, Column]:
    """Returns each method's steps by game, if each has its own last ones. A file without notes then has them too."""
    if not (isinstance(checkpoint, str) and checkpoint == LAST):
        return {}
    return {
        method: Column(
            f"{method} step", [*(own[one].steps if one in own else "" for one in grid.games), *[""] * num_totals]
        )
        for method, own in points.items()
        if any(point.steps for point in own.values())
    }


def grouped_notes(points: Points, sentences_of: Callable[[Point], Sequence[str]]) -> list[str]:
    """Returns each distinct sentence once, with the cells that it holds for in place of its `{}`."""
    keys_by_sentence: dict[str, list[tuple[str, str]]] = {}
    for method, own in points.items():
        for game, point in own.items():
            for sentence in sentences_of(point):
                keys_by_sentence.setdefault(sentence, []).append((method, game))

    def named(keys: list[tuple[str, str]]) -> str:
        counts = collections.Counter(method for method, _ in keys)
        whole = [method for method in points if counts[method] == len(points[method]) > 0]
        parts = [*whole, *(f"{method} on {game}" for method, game in keys if method not in whole)]
        more = f" and {len(parts) - _MOST_NAMED:,} more" if len(parts) > _MOST_NAMED else ""
        lacking = [method for method in points if method not in whole]
        if len(whole) > _MOST_NAMED >= len(lacking) > 0 and len(parts) == len(whole):
            return f"all but {', '.join(lacking)}"
        return "every cell" if not lacking else ", ".join(parts[:_MOST_NAMED]) + more

    return [named(keys).join(sentence.rsplit("{}", 1)) for sentence, keys in keys_by_sentence.items()]


def study_notes(grid: Grid, points: Points) -> list[str]:
    """Says what the intervals are over, which checkpoints count, and what is special about some cells."""
    steps = grouped_notes(points, on_checkpoints)
    notes = [" ".join([f"Intervals are over {seeds_text(points)}.", *steps * (len(steps) == 1)])]
    if grid.has_one_scale and len(grid.games) > 1 and not grid.trained_apart:
        notes.append("The aggregate treats seeds with the same label as one agent in all games (see trained_apart).")
    notes += _at_most(steps) * (len(steps) > 1)
    notes += _at_most(_on_fewer_seeds(points))
    notes += _at_most(grouped_notes(points, _remarks))
    if lacking := [method for method, own in points.items() if len(own) < len(grid.games)]:
        notes.append(f"A dash stands for no score, which leaves no aggregate either: {', '.join(lacking)}.")
    if not grid.has_one_scale:
        notes.append(
            "There is no aggregate, since the returns of different games do not add up. Give the study bounds."
        )
    return [*notes, *grid.notes]


def _at_most(notes: list[str]) -> list[str]:
    more = [f"There are {len(notes) - _MOST_REMARKS:,} more such notes. to_pandas() has every seed and step."]
    return notes if len(notes) <= _MOST_REMARKS else [*notes[:_MOST_REMARKS], *more]


def _has_seeds(point: Point) -> bool:
    return point.cell.seeds is not None and not point.cell.is_published


def _num_seeds(point: Point) -> int:
    """A published number without an error has no interval, and so no part in the count."""
    count = len(point.cell.seeds or ())
    return 0 if point.cell.is_published and count == 1 else count


def on_checkpoints(point: Point) -> list[str]:
    if not point.steps:
        return []
    if point.steps != BEST:
        return [f"Checkpoint {point.steps}{',' * (',' in point.steps)} is used for {{}}."]
    short = short_seeds(point.cell, last_steps(point.cell).max())
    return [
        "Each seed's best checkpoint, chosen on other runs, is used for {}.",
        *[f"Short: {short}, in {{}}."] * bool(short),
    ]


def _on_fewer_seeds(points: Points) -> list[str]:
    """Names the cells with fewer seeds than most, and the seeds that other games of their method have."""
    cells = {
        (method, game): point for method, own in points.items() for game, point in own.items() if _has_seeds(point)
    }
    counts = collections.Counter(map(_num_seeds, cells.values()))
    usual = max(counts, key=lambda count: (counts[count], count), default=0)
    notes = []
    for method, own in points.items():
        seeds = {game: own[game].cell.seeds or () for game in own if (method, game) in cells}
        fullest = max(seeds.values(), key=len, default=())
        if seeds and len(fullest) < usual and len(set(map(len, seeds.values()))) == 1:
            notes.append(f"{method} has {counted(len(fullest), 'seed')}.")
            continue
        for game, labels in seeds.items():
            if len(labels) < max(len(fullest), usual):
                lacking = ", ".join(map(repr, [seed for seed in fullest if seed not in labels][:_MOST_NAMED]))
                lacking = f", and lacks seed {lacking}" * bool(lacking)
                notes.append(f"{method} on {game} has {counted(len(labels), 'seed')}{lacking}.")
    return notes


def _remarks(point: Point) -> list[str]:
    cell, remarks = point.cell, []
    if cell.seeds is None:
        remarks.append("No axis of seeds, so the interval covers evaluation noise only")
        remarks += ["Stopped by a rule, so its own interval is from a confidence sequence"] * cell.is_sequential
    elif cell.is_published and len(cell.seeds) > 1:
        remarks.append(
            "Only a mean and a standard deviation are published, so aggregates assume normally distributed seeds"
        )
    elif len(cell.seeds) == 1:
        remarks.append("One number gives no interval")
    elif point.scores.counts(point.scores.axis(RUN)):
        remarks.append("Seeds share a key, so the error over runs is added, which takes two or more")
    return [f"{remark.rstrip('.')}: {{}}." for remark in (*remarks, *cell.notes)]


def _note_on_marks(grid: Grid, has_marks: bool, confidence: float) -> str:
    if not has_marks:
        return f"Nothing is marked, since it is unknown whether more {grid.title} is better. Pass higher_is_better."
    of_aggregates = "; the aggregate by bootstrap" * grid.has_one_scale
    return (
        f"{MARKS} the best method in a row, and those that are not significantly worse (Welch's t-test, "
        f"{100 * (1 - confidence):g}%{of_aggregates})."
    )


def _means_differ(means: Mapping[str, Mean], confidence: float, first: str, second: str) -> bool:
    return means[first].minus(means[second]).is_significant(confidence)


def _marks(
    methods: Sequence[str],
    estimates: np.ndarray,
    higher_is_better: bool | None,
    with_error: Sequence[str],
    differ: Callable[[str, str], bool],
) -> list[bool]:
    """Flags the best, and each method `with_error` that a test cannot tell from the best of those.

    A number without an error is marked only if it is the best, and takes no part in the tests.
    """
    if higher_is_better is None or np.isnan(estimates).all():
        return [False] * len(methods)
    values = dict(zip(methods, estimates if higher_is_better else -estimates, strict=True))
    marked = {method for method in methods if values[method] == np.nanmax(list(values.values()))}
    if len(with_error) > 1:
        best = max(with_error, key=values.__getitem__)
        marked |= {method for method in with_error if method == best or not differ(best, method)}
    return [method in marked for method in methods]
