"""The table of a result, and its episodes as a frame."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import jax
import numpy as np

from jaxeval._errors import BadValue
from jaxeval._io.extras import import_extra
from jaxeval._io.table import Column, Table
from jaxeval._io.text import counted
from jaxeval.results import axes
from jaxeval.results.fields import EPISODE_AXES, ResultFields
from jaxeval.results.notes import interval_notes, unit_text
from jaxeval.results.parts import labels_by_name
from jaxeval.results.protocol import Cases
from jaxeval.results.scores import overall
from jaxeval.stats.intervals import Interval, simultaneous
from jaxeval.stats.means import Mean
from jaxeval.stats.scores import Scores

if TYPE_CHECKING:
    import pandas


_MOST_COLUMNS_OF_A_METRIC = 12

Figure: TypeAlias = Sequence[tuple[ResultFields, Scores]]
"""What a column shows: the scores of one result, or those of the first of two minus those of the second."""


class _Total(NamedTuple):
    """A row that sums up the `[seat, member]` cases of a group, of a seat or of the pool."""

    labels: dict[str, str]
    cases: np.ndarray


@dataclasses.dataclass(frozen=True)
class Rows:
    """The rows of a result's table: each case, group and seat, and the pool. With further axes, each entry of those.

    `population` and `confidence` are as for `Result.interval`.
    """

    result: ResultFields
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
            _Total({"seat": self.result.protocol.seat_title(seat)}, row[None])
            for seat, row in zip(cases.seats, cases.grid, strict=True)
        ]
        parts = [total for totals in (by_group, by_seat) if 1 < len(totals) < len(cases) for total in totals]
        return [*parts, _Total({}, cases.grid)]

    @property
    def num_further(self) -> int:
        """The entries of all further axes together."""
        return math.prod(map(len, axes.further_axes(self.result).values()))

    @property
    def joint_confidence_by_case(self) -> float:
        """The level at which the intervals of all cases, groups and seats are simultaneous."""
        return simultaneous(self.confidence, self.num_further * (len(self.result.cases) + len(self.totals[:-1])))

    @property
    def joint_confidence(self) -> float:
        """The level at which the intervals of the rows are simultaneous. That of the whole pool stands for itself."""
        if axes.further_axes(self.result):
            return simultaneous(self.confidence, self.num_further)
        return self.joint_confidence_by_case

    def table(
        self, figures: Sequence[tuple[str, Figure]], yardsticks: Mapping[str, Any], remarks: Sequence[str]
    ) -> Table:
        """`figures` are the columns by header. The intervals of a difference are simultaneous."""
        result, totals = self.result, self.totals
        columns, notes = self._labels(totals), [*interval_notes(result, self.population), *remarks]
        for header, figure in figures:
            interval = self._intervals(header, figure, totals)
            columns.append(Column.of(header, interval))
            notes += spread_notes(header, interval)
        if self.population and any(total.cases.shape[1] == 1 for total in totals):
            notes.append(f"A mean of one {result.cases.noun} has no interval for the population.")
        for header, given in yardsticks.items():
            values = _per_case(header, given, result.cases)
            each = np.full(len(columns[0].values), values.mean()) if axes.further_axes(result) else values
            columns.append(Column(str(header), np.hstack([each, [values[total.cases].mean() for total in totals]])))
        sizes = " x ".join(map(counted, result.returns.shape, (*result.axes, *EPISODE_AXES)))
        title = f"{result.protocol.agent} on {result.protocol.env}: {sizes}"
        unit = unit_text(result, self.population)
        return Table(title, tuple(columns), tuple(notes), self.confidence, unit, len(totals))

    def by_case(self, figure: Figure) -> Mean:
        return functools.reduce(Mean.minus, (scores.estimate() for _, scores in figure))

    def overall(self, figure: Figure, cases: np.ndarray | None = None) -> Mean:
        """Returns the mean over all cases, or over a `[seat, member]` grid of them."""
        means = (overall(result, scores, self.population, cases).estimate() for result, scores in figure)
        return functools.reduce(Mean.minus, means)

    def _labels(self, totals: list[_Total]) -> list[Column]:
        if further := axes.further_axes(self.result):
            by_axis = zip(*itertools.product(*further.values()), strict=True)
            return [Column(name, [*map(str, labels)]) for name, labels in zip(further, by_axis, strict=True)]
        cases = self.result.cases
        columns = [Column(cases.noun, [*cases.case_names, *["mean"] * len(totals)], shown_as=noun_of(self.result))]
        for header, labels in (
            ("group", cases.case_groups),
            ("seat", [*map(self.result.protocol.seat_title, cases.case_seats)]),
        ):
            if len(set(labels)) > 1:
                columns.append(Column(header, [*map(str, labels), *(one.labels.get(header, "all") for one in totals)]))
        return columns

    def _intervals(self, header: str, figure: Figure, totals: list[_Total]) -> Any:
        """Returns the `[row]` intervals of one column, as an `Interval` of NumPy arrays."""
        further = axes.further_axes(self.result)
        entries = self.overall(figure) if further else self.by_case(figure)
        if np.ndim(entries.estimate) > max(len(further), 1):
            raise BadValue(f"The metric {header!r} is not one number per episode. Use result.interval for it.")
        level = self.joint_confidence if len(figure) > 1 else self.confidence
        parts = [entries.interval(level)]
        parts += [self.overall(figure, total.cases).interval(level) for total in totals[:-1]]
        parts += [self.overall(figure).interval(self.confidence) for _ in totals[-1:]]
        return jax.tree.map(lambda *leaves: np.hstack([*map(np.ravel, leaves)]), *parts)


def noun_of(result: ResultFields) -> str:
    """Returns what a reader calls a member of the pool: an opponent who always shares the return is a partner."""
    returns = np.nan_to_num(np.asarray(result.seat_returns))
    is_shared = returns.shape[-1] > 1 and returns.any() and (returns == returns[..., :1]).all()
    return "partner" if result.cases.noun == "opponent" and is_shared else result.cases.noun


def spread_notes(header: str, interval: Interval, entry: str = "row") -> list[str]:
    """Says where a figure never varied, and what its interval is then."""
    is_exact = np.asarray(interval.low) == np.asarray(interval.high)
    no_spread, is_withheld, notes = (
        np.asarray(interval.no_spread) & ~is_exact,
        ~np.isfinite(np.asarray(interval.low)),
        [],
    )
    if count := np.sum(no_spread & ~is_withheld):
        where = counted(count, entry)
        notes.append(f"No spread: {header} never varied in {where}. Its bounds give the interval there.")
    if count := np.sum(no_spread & is_withheld):
        where = counted(count, entry)
        notes.append(f"No spread: {header} never varied in {where}. Without bounds on it, there is no interval.")
    return notes


def columns_of(header: str, scores: Scores) -> list[tuple[str, Scores]]:
    """Splits a metric that has a few numbers per episode, such as one for each seat."""
    shape = scores.values.shape[len(scores.axes) :]
    if len(shape) != 1 or shape[0] > _MOST_COLUMNS_OF_A_METRIC:
        return [(header, scores)]
    bounds = scores.bounds * np.ones(shape, np.float32)
    parts = (dataclasses.replace(scores, values=scores.values[..., i], bounds=bounds[..., i]) for i in range(shape[0]))
    return [(f"{header}[{index}]", part) for index, part in enumerate(parts)]


def episodes_frame(result: ResultFields) -> "pandas.DataFrame":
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
    if result.switches is not None:
        columns.append(("met", labelled(result.opponent_names, np.ravel(result.switches).clip(0, cases.pool_size - 1))))
    fields = {
        "return": result.returns,
        "length": result.lengths,
        "truncated": result.truncated,
        "invalid": result.invalid,
    }
    columns += [(name, np.ravel(values)) for name, values in fields.items()]
    labels = {name: np.asarray(values)[(*leading, case)] for name, values in labels_by_name(result).items()}
    metrics = {name: np.reshape(one, (len(case), *one.shape[len(shape) :])) for name, one in result.metrics.items()}
    for folder, arrays in (("metrics", metrics), ("labels", labels)):
        taken = {name for name, _ in columns}
        for name, values in arrays.items():
            header = f"{folder}/{name}" if name in taken else name
            columns += [(f"{header}{list(at) or ''}", values[(..., *at)]) for at in np.ndindex(values.shape[1:])]
    headers, contents = zip(*columns, strict=True)
    return pandas.DataFrame(dict(enumerate(contents))).set_axis(headers, axis="columns")


def _per_case(header: str, given: Any, cases: Cases) -> np.ndarray:
    values, count = np.asarray(given, float), len(cases)
    if values.shape not in ((), (count,)):
        raise BadValue(
            f"The yardstick {header!r} has shape {values.shape}. Give one number, or one for each of {count} cases."
        )
    return np.broadcast_to(values, count)
