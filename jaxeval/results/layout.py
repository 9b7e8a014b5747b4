"""The shape of a result, and what follows from it: its units, their intervals, and the rows of its table."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxeval._io.table import Column, Table
from jaxeval._io.text import counted
from jaxeval.results.protocol import Cases, Protocol, Stopping, seat_text
from jaxeval.stats.intervals import Interval, Outcomes, interval_of_means
from jaxeval.stats.moments import average
from jaxeval.stats.sequences import last_of_sequence
from jaxeval.stats.units import Units


class Scores(NamedTuple):
    """`[unit, case, ...]` means, with what they are called and what is known of the episodes behind them."""

    header: str
    means: Any
    outcomes: Outcomes = Outcomes()


class _Total(NamedTuple):
    """A row that sums up the `[n]` cases of some members in `num_seats` seats."""

    labels: dict[str, str]
    cases: np.ndarray
    num_seats: int


@dataclasses.dataclass(frozen=True)
class Layout:
    """`shape` is that of the returns. `population` and `confidence` are as for `Result.interval`."""

    cases: Cases
    protocol: Protocol
    axes: tuple[str, ...]
    shape: tuple[int, ...]
    population: bool
    confidence: float
    stopping: Stopping | None = None

    def __post_init__(self) -> None:
        if len(self.shape) != 3 + len(self.axes):
            raise ValueError(
                f"The result has the leading axes {self.shape[:-3]}, with the names {self.axes}. Say what they "
                "are, as in result.with_axes('seed') or result.with_axes('seed', 'checkpoint')."
            )
        if self.population and self.protocol.switching is not None:
            raise ValueError("Under switching, cases share their opponents and are no sample of them. Drop population.")
        if self.population and len(np.unique(self.cases.pool_indices)) < self.cases.num_members:
            raise ValueError("Each opponent is in several cases. Use population on one agent's part, from by_group().")

    @property
    def units(self) -> Units:
        return Units(self.axes, self.protocol.share_randomness)

    @property
    def num_units(self) -> int:
        return self.shape[self.axes.index("seed") if "seed" in self.axes else -2]

    @property
    def unit_text(self) -> str:
        unit = counted(self.num_units, self.units.name)
        return f"{unit}, and for means also over the {self.cases.noun}s" if self.population else unit

    @property
    def is_sequential(self) -> bool:
        """Whether the number of units hung on the data, so that only a confidence sequence holds."""
        return self.stopping is not None and self.units.name == "run" and not self.population

    def overall(self, scores: Scores, num_seats: int | None = None) -> Interval:
        if self.is_sequential:
            return self.by_case(scores._replace(means=average(scores.means, 1)))
        seats = num_seats or len(self.cases.seats)
        return self.units.interval(scores.means, seats, self.population, self.confidence, scores.outcomes)

    def by_case(self, scores: Scores) -> Interval:
        interval = last_of_sequence if self.is_sequential else interval_of_means
        return interval(scores.means, self.confidence, scores.outcomes)

    def notes(self) -> list[str]:
        """Says what the figures are."""
        name, notes = self.units.name, [f"Mean per episode, with intervals over {self.unit_text}."]
        if self.num_units == 1 and not self.population:
            notes = [f"Mean per episode. With one {name} there is no interval: evaluate more {name}s."]
        if self.is_sequential:
            notes.append(f"{self.stopping} Each interval is from a confidence sequence, and holds at any stop.")
            if len(self.cases) > 1:
                notes.append("The goal is for the overall mean. The rows by case are not covered by it.")
        if self.protocol.switching is not None:
            notes.append(f"Opponents switch by {self.protocol.switching}; a row keeps its own case's name.")
        if any(isinstance(seat, tuple) and len(seat) > 1 for seat in self.cases.seats):
            notes.append(f"A return is the mean over the seats {' or '.join(map(seat_text, self.cases.seats))}.")
        return [*notes, *self.protocol.warnings]

    def table(self, figures: Sequence[Scores], yardsticks: Mapping[str, Any], remarks: Sequence[str] = ()) -> Table:
        """Has a row for each case, then for groups, seats and the pool; or for each checkpoint."""
        by_checkpoint = "checkpoint" in self.axes
        totals = [] if by_checkpoint else self._totals()
        columns, notes = self._labels(totals), [*self.notes(), *remarks]
        for scores in figures:
            if scores.means.ndim > 2 + by_checkpoint:
                raise ValueError(
                    f"The metric {scores.header!r} is not one number an episode. Use result.interval for it."
                )
            interval = self._intervals(scores._replace(means=np.asarray(scores.means)), totals)
            columns.append(Column(scores.header, interval.estimate, interval.low, interval.high))
            if count := interval.no_spread.sum():
                rows = counted(count, "row")
                notes.append(f"No spread: {scores.header} never varied in {rows}; rare outcomes may be missed.")
        for header, given in yardsticks.items():
            values = self._per_case(header, given)
            each = np.full(len(columns[0].values), values.mean()) if by_checkpoint else values
            columns.append(Column(str(header), np.hstack([each, [values[total.cases].mean() for total in totals]])))
        sizes = " x ".join(map(counted, self.shape, (*self.axes, "case", "run", "episode")))
        title = f"{self.protocol.agent} on {self.protocol.env}: {sizes}"
        return Table(title, tuple(columns), tuple(notes), self.confidence, self.unit_text, len(totals))

    def _labels(self, totals: list[_Total]) -> list[Column]:
        if "checkpoint" in self.axes:
            return [Column("checkpoint", [str(i) for i in range(self.shape[self.axes.index("checkpoint")])])]
        columns = [Column(self.cases.noun, [*self.cases.case_names, *["mean"] * len(totals)])]
        for header, labels in (("group", self.cases.case_groups), ("seat", [*map(seat_text, self.cases.case_seats)])):
            if len(set(labels)) > 1:
                columns.append(Column(header, [*map(str, labels), *(one.labels.get(header, "all") for one in totals)]))
        return columns

    def _intervals(self, scores: Scores, totals: list[_Total]) -> Any:
        """Returns the `[row]` intervals of one column, as an `Interval` of NumPy arrays."""
        parts = [self.overall(scores) if "checkpoint" in self.axes else self.by_case(scores)]
        parts += [self.overall(scores._replace(means=scores.means[:, one.cases]), one.num_seats) for one in totals]
        return jax.tree.map(lambda *leaves: np.hstack(leaves), *parts)

    def _totals(self) -> list[_Total]:
        cases, totals = self.cases, []
        num_cases, num_seats = len(cases), len(cases.seats)
        for header, labels, seats in (
            ("group", cases.case_groups, num_seats),
            ("seat", [*map(seat_text, cases.case_seats)], 1),
        ):
            cases_of: dict[Any, list[int]] = {}
            for case, label in enumerate(labels):
                cases_of.setdefault(label, []).append(case)
            if 1 < len(cases_of) < num_cases:
                totals += [_Total({header: str(label)}, np.array(rows), seats) for label, rows in cases_of.items()]
        return [*totals, _Total({}, np.arange(num_cases), num_seats)] if num_cases > 1 else []

    def _per_case(self, header: str, given: Any) -> np.ndarray:
        values, count = np.asarray(given, float), len(self.cases)
        if values.shape not in ((), (count,)):
            raise ValueError(
                f"The yardstick {header!r} has shape {values.shape}. Give one number, or one for each of {count} cases."
            )
        return np.broadcast_to(values, count)
