"""Two agents side by side."""

import dataclasses
from typing import Any

import jax
import numpy as np

from jaxeval import stats
from jaxeval.core.switching import GIVEN_INDICES
from jaxeval.report.overview import Overview, episode_notes
from jaxeval.report.table import Table
from jaxeval.result import Result


@dataclasses.dataclass(frozen=True, repr=False)
class Comparison:
    """The first result less the second, paired by unit. Print it for a table.

    Attributes:
        difference: the difference of the overall means, with its own interval.
        by_case: `[case]` likewise.
        win_rate: the share of (unit, case) pairs in which the first is ahead; a tie counts half.
    """

    difference: stats.Interval
    by_case: stats.Interval
    win_rate: jax.Array
    _table: Table

    def table(self) -> Table:
        """Returns both means and their difference, for each case, group and seat."""
        return self._table

    def __repr__(self) -> str:
        return repr(self._table)

    def _repr_html_(self) -> str:
        return self._table._repr_html_()


def compare(
    first: Result,
    second: Result,
    metric: str | None = None,
    *,
    names: tuple[str, str] | None = None,
    population: bool = False,
    confidence: float = 0.95,
) -> Comparison:
    """Compares two results of the same cases. Evaluate both with one key: shared luck then cancels out.

    It runs on the host; under `jit`, use `stats.paired_difference` on the scores.

    Args:
        first: the result of one agent.
        second: the result of the other.
        metric: the name of a metric; None for the return.
        names: what the table calls the two. By default, their classes.
        population: as for `Result.interval`.
        confidence: the level of the intervals.
    """
    _require_alike(first, second)
    scores, units = (first.scores(metric), second.scores(metric)), first._units(population)
    if names is None:
        classes = first.protocol.agent, second.protocol.agent
        names = classes if classes[0] != classes[1] else ("first", "second")
    differences = scores[0] - scores[1]
    table = Overview(first, units, population, confidence).table([*zip(names, scores, strict=True)], {}, differences)
    luck = "Paired: both met the same luck."
    if not all(map(np.array_equal, _sources_of_luck(first), _sources_of_luck(second))):
        luck = "No luck cancels out, since the keys, the runs or the places of the cases in their evaluations differ."
    of_each = (
        f"{name}: {note}" for name, one in zip(names, (first, second), strict=True) for note in episode_notes(one)
    )
    notes = (*table.notes, *of_each, luck)
    title = f"{names[0]} less {names[1]} on {first.protocol.env}: {metric or 'return'}"
    return Comparison(
        difference=units.interval(differences, len(first.cases.seats), population, confidence, flags=False),
        by_case=stats.paired_difference(*scores, confidence),
        win_rate=stats.paired_win_rate(*scores),
        _table=dataclasses.replace(table, title=title, notes=notes),
    )


def _sources_of_luck(result: Result) -> tuple[Any, ...]:
    return (
        result.key_data,
        result.protocol.first_run,
        () if result.protocol.share_randomness else result.cases.key_indices,
    )


def _require_alike(first: Result, second: Result) -> None:
    settings = {
        "games": lambda result: result.protocol.env,
        "pools": lambda result: result.protocol.pool,
        "shapes": lambda result: result.returns.shape,
        "leading axes": lambda result: result.axes,
        "seats": lambda result: result.cases.seats,
        "switching": lambda result: result.protocol.switching,
        "share_randomness": lambda result: result.protocol.share_randomness,
    }
    found = {what: (read(first), read(second)) for what, read in settings.items()}
    members = (zip(result.groups, result.names, strict=True) for result in (first, second))
    found["(group, name) of a case"] = next(
        (pair for pair in zip(*members, strict=False) if pair[0] != pair[1]), (0, 0)
    )
    if first.protocol.switching == GIVEN_INDICES and not np.array_equal(first.opponents, second.opponents):
        found["the opponents that were met"] = "one array", "another"
    for what, (ours, theirs) in found.items():
        if ours != theirs:
            raise ValueError(
                f"The results cannot be paired: they differ in {what}, {ours} against {theirs}. Evaluate both the "
                "same way, or give stats.bootstrap a tuple of their scores for an unpaired comparison."
            )
