"""The table of a study."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from jaxeval._errors import BadValue
from jaxeval._io.table import Column, Table
from jaxeval._io.text import counted
from jaxeval.results.scores import Mean
from jaxeval.results.tables import spread_notes
from jaxeval.stats.intervals import Interval, simultaneous
from jaxeval.studies import aggregates
from jaxeval.studies.bootstrap import Sample
from jaxeval.studies.cells import BEST

if TYPE_CHECKING:
    from jaxeval.studies.study import Study

_MOST_NAMED = 3


def study_table(study: "Study", statistic: Any, checkpoint: Any, normalized: bool, confidence: float) -> Table:
    """Does `Study.table`."""
    if normalized and not study._is_normalized:
        raise BadValue("The study has no bounds to normalise by. Give it bounds, or leave out normalized.")
    samples, num_pairs = (
        [study._sample(method, checkpoint) for method in study.methods],
        math.comb(len(study.methods), 2),
    )
    names, rows, marks = list(study.games), [], []
    for game in study.games:
        means = [sample.cells[game].mean(normalized=normalized) for sample in samples]
        rows.append(stacked([mean.interval(confidence) for mean in means]))
        level = simultaneous(confidence, max(num_pairs, 1) * len(study.games))
        marks.append(_may_be_best(rows[-1].estimate, functools.partial(_difference_of_means, means, level)))

    if study._has_one_scale:
        names.append(f"{aggregates.title_of(statistic)}{', normalised' if study._is_normalized else ''}")
        rows.append(stacked(list(study.aggregate(statistic, checkpoint=checkpoint, confidence=confidence).values())))

        def difference(first: int, second: int) -> Interval:
            pair = [study.methods[first], study.methods[second]]
            return study._aggregate(pair, statistic, checkpoint, simultaneous(confidence, num_pairs))

        lower_is_better = statistic == "optimality_gap"
        marks.append(_may_be_best(-rows[-1].estimate if lower_is_better else rows[-1].estimate, difference))

    cells = jax.tree.map(lambda *leaves: np.stack(leaves, 1), *rows)  # [method, row]
    marked = np.transpose(marks) if num_pairs else [None]
    columns = map(Column, study.methods, cells.estimate, cells.low, cells.high, marked)
    notes = study_notes(study, samples, study.methods) + spread_notes(study._metric, cells, "cell")
    if num_pairs:
        notes.insert(
            1, "Marked: the best of a row, and all that cannot be told from it. The games' marks hold together."
        )
    sizes = f"{counted(len(study.methods), 'method')} on {counted(len(study.games), 'game')}"
    title = f"{sizes}: {'normalised ' if normalized else ''}{study._metric}, with {100 * confidence:g}% intervals"
    num_totals = len(names) - len(study.games)
    return Table(
        title, (Column("game", names), *columns), tuple(notes), confidence, seeds_text(samples), num_totals, True
    )


def stacked(intervals: Sequence[Interval]) -> Any:
    """Joins single intervals into one of `[entry]` NumPy arrays."""
    return jax.tree.map(lambda *leaves: np.array([np.asarray(leaf).item() for leaf in leaves]), *intervals)


def seeds_text(samples: Sequence[Sample]) -> str:
    counts = [len(cell.seeds) for sample in samples for cell in sample.cells.values() if cell.seeds is not None]
    if not counts:
        return "the runs"
    return counted(counts[0], "seed") if min(counts) == max(counts) else f"{min(counts):,} to {max(counts):,} seeds"


def study_notes(study: "Study", samples: Sequence[Sample], methods: Sequence[str]) -> list[str]:
    """Says what the intervals are over, which checkpoints count, and what is special about some cells."""
    cells = {
        (method, game): cell for method, one in zip(methods, samples, strict=True) for game, cell in one.cells.items()
    }

    def named(keys: list[tuple[str, str]]) -> str:
        whole = [method for method in methods if all((method, game) in keys for game in study.games)]
        parts = [*whole, *(f"{method} on {game}" for method, game in keys if method not in whole)]
        more = f" and {len(parts) - _MOST_NAMED:,} more" if len(parts) > _MOST_NAMED else ""
        return "every cell" if len(whole) == len(methods) else ", ".join(parts[:_MOST_NAMED]) + more

    def grouped(trait: Callable[[Any], Any]) -> dict[Any, list[tuple[str, str]]]:
        found: dict[Any, list[tuple[str, str]]] = {}
        for key, cell in cells.items():
            found.setdefault(trait(cell), []).append(key)
        return {value: keys for value, keys in found.items() if value}

    notes = [f"Intervals are over {seeds_text(samples)}, for these games and partners."]
    for (label,), keys in grouped(lambda cell: cell.checkpoints).items():
        which = "Each seed's best checkpoint, chosen on other runs," if label == BEST else f"Checkpoint {label}"
        notes.append(f"{which} is used for {named(keys)}.")
    for keys in grouped(lambda cell: cell.seeds is None).values():
        notes.append(f"No axis of seeds, so the claim is about that very agent, over its runs: {named(keys)}.")
    for keys in grouped(lambda cell: cell.seeds is not None and len(cell.seeds) == 1).values():
        notes.append(f"One seed gives no interval: {named(keys)}.")
    for keys in grouped(lambda cell: cell.seeds is not None and cell.random_source is not None).values():
        notes.append(f"Seeds share a key, so the error over runs is added, which takes two or more: {named(keys)}.")
    remarks = list(grouped(lambda cell: cell.note).items())
    notes += [f"{remark[0].upper()}{remark[1:]}: {named(keys)}." for remark, keys in remarks[:_MOST_NAMED]]
    if len(remarks) > _MOST_NAMED:
        notes.append("Further cells have such remarks. Print their results to see them.")
    if not study._has_one_scale:
        notes.append(
            "There is no aggregate, since the returns of different games do not add up. Give the study bounds."
        )
    return notes


def _difference_of_means(means: Sequence[Mean], confidence: float, first: int, second: int) -> Interval:
    return means[first].less(means[second]).interval(confidence)


def _may_be_best(values: np.ndarray, difference: Callable[[int, int], Interval]) -> list[bool]:
    """Flags the highest value, and each whose `difference` from it may be 0."""
    best, flags = int(np.argmax(values)), []
    for other in range(len(values)):
        gap = None if other == best else difference(best, other)
        flags.append(gap is None or not np.any((np.asarray(gap.low) > 0) | (np.asarray(gap.high) < 0)))
    return flags
