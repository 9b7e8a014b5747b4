"""The table of a result, and its episodes as a frame."""

import dataclasses
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np

from jaxeval._errors import BadValue
from jaxeval._io.extras import import_extra
from jaxeval._io.table import Column, Table
from jaxeval._io.text import counted
from jaxeval.results import axes
from jaxeval.results.notes import interval_notes, unit_text
from jaxeval.results.protocol import Cases, seat_text
from jaxeval.results.scores import Difference, Scores
from jaxeval.stats.intervals import Interval, simultaneous

if TYPE_CHECKING:
    import pandas

    from jaxeval.results.result import Result


class _Total(NamedTuple):
    """A row that sums up the `[seat, member]` cases of a group, of a seat or of the pool."""

    labels: dict[str, str]
    cases: np.ndarray


@dataclasses.dataclass(frozen=True)
class Rows:
    """The rows of a result's table: each case, group and seat, and the pool. With further axes, each entry of those.

    `population` and `confidence` are as for `Result.interval`.
    """

    result: "Result"
    population: bool
    confidence: float

    @property
    def totals(self) -> list[_Total]:
        cases = self.result.cases
        if axes.further_axes(self.result) or len(cases) == 1:
            return []
        members_of: dict[str, list[int]] = {}
        for member, group in enumerate(cases.member_groups):
            members_of.setdefault(group, []).append(member)
        by_group = [_Total({"group": group}, cases.grid[:, members]) for group, members in members_of.items()]
        by_seat = [
            _Total({"seat": seat_text(seat)}, row[None]) for seat, row in zip(cases.seats, cases.grid, strict=True)
        ]
        parts = [total for totals in (by_group, by_seat) if 1 < len(totals) < len(cases) for total in totals]
        return [*parts, _Total({}, cases.grid)]

    @property
    def num_further(self) -> int:
        """The entries of all further axes together."""
        return math.prod(map(len, axes.further_axes(self.result).values()))

    @property
    def joint_confidence_by_case(self) -> float:
        """The level at which the intervals of all cases, groups and seats hold together."""
        return simultaneous(self.confidence, self.num_further * (len(self.result.cases) + len(self.totals[:-1])))

    @property
    def joint_confidence(self) -> float:
        """Likewise, of the rows. That of the whole pool stands for itself."""
        if axes.further_axes(self.result):
            return simultaneous(self.confidence, self.num_further)
        return self.joint_confidence_by_case

    def table(
        self, figures: Sequence[tuple[str, Scores | Difference]], yardsticks: Mapping[str, Any], remarks: Sequence[str]
    ) -> Table:
        """`figures` are the columns by header. The intervals of a `Difference` hold together."""
        result, totals = self.result, self.totals
        columns, notes = self._labels(totals), [*interval_notes(result, self.population), *remarks]
        for header, scores in figures:
            interval = self._intervals(header, scores, totals)
            columns.append(Column(header, interval.estimate, interval.low, interval.high))
            notes += spread_notes(header, interval)
        if self.population and any(total.cases.shape[1] == 1 for total in totals):
            notes.append(f"A mean of one {result.cases.noun} has no interval for the population.")
        for header, given in yardsticks.items():
            values = _per_case(header, given, result.cases)
            each = np.full(len(columns[0].values), values.mean()) if axes.further_axes(result) else values
            columns.append(Column(str(header), np.hstack([each, [values[total.cases].mean() for total in totals]])))
        sizes = " x ".join(map(counted, result.returns.shape, (*result.axes, *axes.EPISODE_AXES)))
        title = f"{result.protocol.agent} on {result.protocol.env}: {sizes}"
        unit = unit_text(result, self.population)
        return Table(title, tuple(columns), tuple(notes), self.confidence, unit, len(totals))

    def _labels(self, totals: list[_Total]) -> list[Column]:
        if further := axes.further_axes(self.result):
            by_axis = zip(*itertools.product(*further.values()), strict=True)
            return [Column(name, [*map(str, labels)]) for name, labels in zip(further, by_axis, strict=True)]
        cases = self.result.cases
        columns = [Column(cases.noun, [*cases.case_names, *["mean"] * len(totals)])]
        for header, labels in (("group", cases.case_groups), ("seat", [*map(seat_text, cases.case_seats)])):
            if len(set(labels)) > 1:
                columns.append(Column(header, [*map(str, labels), *(one.labels.get(header, "all") for one in totals)]))
        return columns

    def _intervals(self, header: str, scores: Scores | Difference, totals: list[_Total]) -> Any:
        """Returns the `[row]` intervals of one column, as an `Interval` of NumPy arrays."""
        further = axes.further_axes(self.result)
        entries = scores.overall(self.population) if further else scores.by_case()
        if entries.estimate.ndim > max(len(further), 1):
            raise BadValue(f"The metric {header!r} is not one number an episode. Use result.interval for it.")
        level = self.joint_confidence if isinstance(scores, Difference) else self.confidence
        parts = [entries.interval(level)]
        parts += [scores.overall(self.population, total.cases).interval(level) for total in totals[:-1]]
        parts += [scores.overall(self.population).interval(self.confidence) for _ in totals[-1:]]
        return jax.tree.map(lambda *leaves: np.hstack([*map(np.ravel, leaves)]), *parts)


def spread_notes(header: str, interval: Interval, entry: str = "row") -> list[str]:
    """Says where a figure never varied, and what its interval is then."""
    is_exact = np.asarray(interval.low) == np.asarray(interval.high)
    no_spread, is_withheld, notes = np.asarray(interval.no_spread) & ~is_exact, np.isnan(interval.low), []
    if count := np.sum(no_spread & ~is_withheld):
        where = counted(count, entry)
        notes.append(f"No spread: {header} never varied in {where}. Its bounds give the interval there.")
    if count := np.sum(no_spread & is_withheld):
        where = counted(count, entry)
        notes.append(f"No spread: {header} never varied in {where}. Without bounds on it, there is no interval.")
    return notes


def episodes_frame(result: "Result") -> "pandas.DataFrame":
    """Does `Result.to_pandas`."""
    axes.require_named(result)
    pandas, cases, shape = import_extra("pandas", "pandas"), result.cases, result.returns.shape
    *leading, case, run, episode = np.indices(shape, np.int32).reshape(len(shape), -1)

    def labelled(labels: Sequence[Any], positions: np.ndarray) -> Any:
        return pandas.Series(list(labels)).to_numpy()[positions]

    named = axes.labels_of(result).items()
    columns = [(name, labelled(labels, positions)) for (name, labels), positions in zip(named, leading, strict=True)]
    columns += [("case" if cases.noun in result.axes else cases.noun, labelled(cases.case_names, case))]
    columns += [("group", labelled(cases.case_groups, case)), ("seat", labelled(cases.case_seats, case))]
    columns += [("run", run), ("episode", episode)]
    fields = {
        "return": result.returns,
        "length": result.lengths,
        "truncated": result.truncated,
        "invalid": result.invalid,
    }
    columns += [(name, np.ravel(values)) for name, values in fields.items()]
    taken = {name for name, _ in columns}
    for name, values in result.metrics.items():
        header = f"metrics/{name}" if name in taken else name
        for index in np.ndindex(values.shape[len(shape) :]):
            columns.append((f"{header}{list(index) or ''}", np.ravel(values[(..., *index)])))
    headers, arrays = zip(*columns, strict=True)
    return pandas.DataFrame(dict(enumerate(arrays))).set_axis(headers, axis="columns")


def _per_case(header: str, given: Any, cases: Cases) -> np.ndarray:
    values, count = np.asarray(given, float), len(cases)
    if values.shape not in ((), (count,)):
        raise BadValue(
            f"The yardstick {header!r} has shape {values.shape}. Give one number, or one for each of {count} cases."
        )
    return np.broadcast_to(values, count)
