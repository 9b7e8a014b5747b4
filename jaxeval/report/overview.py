"""Lays out the table of a result: a row for each case, then for groups, seats and the pool; or for each checkpoint."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from jaxeval.report.table import Column, Table
from jaxeval.report.text import counted
from jaxeval.stats.intervals import Interval, mean_interval, student_interval
from jaxeval.stats.moments import count_true
from jaxeval.stats.units import Units

if TYPE_CHECKING:
    from jaxeval.result import Result


@dataclasses.dataclass(frozen=True)
class _Total:
    """A row that sums up the `[n]` cases of some members in `num_seats` seats."""

    labels: dict[str, str]
    cases: np.ndarray
    num_seats: int


@dataclasses.dataclass(frozen=True)
class Overview:
    """Builds tables with the rows of `result`. The other fields are as for `Result.interval`."""

    result: "Result"
    units: Units
    population: bool
    confidence: float

    def table(
        self,
        scores: Sequence[tuple[str, jax.Array]],
        yardsticks: Mapping[str, Any],
        difference: jax.Array | None = None,
    ) -> Table:
        """Takes `[unit, case]` scores with their headers, known values by header, and perhaps paired differences."""
        by_checkpoint = "checkpoint" in self.units.axes
        totals = [] if by_checkpoint else self._totals()
        columns, notes = self._labels(totals), self.notes()
        if difference is None:  # A comparison says whose episodes it means.
            notes += episode_notes(self.result)
        for header, samples in [*scores, *([] if difference is None else [("difference", difference)])]:
            if samples.ndim > 2 + by_checkpoint:
                raise ValueError(f"The metric {header!r} is not one number an episode. Use result.interval for it.")
            interval = self._intervals(np.asarray(samples), totals, flags=samples is not difference)
            columns.append(Column(header, interval.estimate, interval.low, interval.high))
            if count := interval.no_spread.sum():
                notes.append(
                    f"No spread: {header} never varied in {counted(count, 'row')}; rare outcomes may be missed."
                )
        for header, given in yardsticks.items():
            values = self._per_case(header, given)
            rows = np.full(len(columns[0].values), values.mean()) if by_checkpoint else values
            columns.append(Column(str(header), np.hstack([rows, [values[total.cases].mean() for total in totals]])))
        return Table(self.title(), tuple(columns), tuple(notes), self.confidence, self.unit(), len(totals))

    def title(self) -> str:
        result = self.result
        sizes = map(counted, result.returns.shape, (*result.axes, "case", "run", "episode"))
        return f"{result.protocol.agent} on {result.protocol.env}: {' x '.join(sizes)}"

    def unit(self) -> str:
        unit = counted(num_units(self.result), self.units.name)
        return f"{unit}, and for means also over the {self.result.cases.noun}s" if self.population else unit

    def notes(self) -> list[str]:
        result, name = self.result, self.units.name
        notes = [f"Mean per episode, with intervals over {self.unit()}."]
        if num_units(result) == 1 and not self.population:
            notes = [f"Mean per episode. With one {name} there is no interval: evaluate more {name}s."]
        if result.protocol.switching is not None:
            notes.append(f"Opponents switch by {result.protocol.switching}; a row keeps its own case's name.")
        return notes

    def _labels(self, totals: list[_Total]) -> list[Column]:
        result = self.result
        if "checkpoint" in result.axes:
            return [
                Column("checkpoint", [str(i) for i in range(result.returns.shape[result.axes.index("checkpoint")])])
            ]
        columns = [Column(result.cases.noun, [*result.names, *["mean"] * len(totals)])]
        for header, labels in (("group", result.groups), ("seat", result.seats)):
            if len(set(labels)) > 1:
                columns.append(Column(header, [*map(str, labels), *(one.labels.get(header, "all") for one in totals)]))
        return columns

    def _intervals(self, scores: np.ndarray, totals: list[_Total], flags: bool) -> Any:
        """Returns the `[row]` intervals of one column, as an `Interval` of NumPy arrays."""

        def of_mean(part: Any, num_seats: int) -> Interval:
            return self.units.interval(part, num_seats, self.population, self.confidence, flags)

        if "checkpoint" in self.units.axes:
            parts = [of_mean(scores, len(self.result.cases.seats))]
        else:
            parts = [(mean_interval if flags else student_interval)(scores, self.confidence)]
            parts += [of_mean(scores[:, total.cases], total.num_seats) for total in totals]
        return jax.tree.map(lambda *leaves: np.hstack(leaves), *parts)

    def _totals(self) -> list[_Total]:
        result, totals = self.result, []
        num_cases, num_seats = len(result.cases), len(result.cases.seats)
        for header, labels, seats in (("group", result.groups, num_seats), ("seat", result.seats, 1)):
            cases_of: dict[Any, list[int]] = {}
            for case, label in enumerate(labels):
                cases_of.setdefault(label, []).append(case)
            if 1 < len(cases_of) < num_cases:
                totals += [_Total({header: str(label)}, np.array(cases), seats) for label, cases in cases_of.items()]
        return [*totals, _Total({}, np.arange(num_cases), num_seats)] if num_cases > 1 else []

    def _per_case(self, header: str, given: Any) -> np.ndarray:
        values, count = np.asarray(given, float), len(self.result.cases)
        if values.shape not in ((), (count,)):
            raise ValueError(
                f"The yardstick {header!r} has shape {values.shape}. Give one number, or one for each of {count} cases."
            )
        return np.broadcast_to(values, count)


def num_units(result: "Result") -> int:
    return result.returns.shape[result.axes.index("seed") if "seed" in result.axes else -2]


def episode_notes(result: "Result") -> list[str]:
    """Says how many episodes were truncated or invalid."""
    count = count_true(result.truncated)
    truncated = f"{count:,} of {result.returns.size:,} episodes were truncated, and count as they stood."
    return [truncated] * bool(count) + _invalid_notes(result)


def _invalid_notes(result: "Result") -> list[str]:
    if not (count := count_true(result.invalid)):
        return []
    invalid = np.asarray(result.invalid)
    *leading, case, run, episode = np.unravel_index(invalid.argmax(), invalid.shape)
    outer = "".join(map("{} {}, ".format, result.axes, leading))
    return [
        f"Invalid: {count:,} of {invalid.size:,} episodes had an illegal action or a non-finite reward, and make their "
        f"means NaN. The first is {outer}case {case} ({result.cases.noun} {result.names[case]}), run {run}, "
        f"episode {episode}; result.invalid marks them all."
    ]
