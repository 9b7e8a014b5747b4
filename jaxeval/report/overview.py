"""Lays out the table of an evaluation: a row for each case, then rows for groups, seats and the whole pool."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from jaxeval.report.table import Column, Table
from jaxeval.stats import Interval, mean_interval


@dataclasses.dataclass(frozen=True)
class Overview:
    """The rows of a table.

    Attributes:
        noun: what a case is.
        names: the name of each case.
        groups: the group of each case.
        seats: the agent's seat in each case.
    """

    noun: str
    names: Sequence[str]
    groups: Sequence[str]
    seats: Sequence[int]

    def table(
        self,
        title: str,
        scores: Mapping[str, jax.Array],
        yardsticks: Mapping[str, Any],
        interval_of_total: Callable[[np.ndarray, np.ndarray], Interval],
        notes: Sequence[str],
        confidence: float,
    ) -> Table:
        """Builds the table.

        Args:
            title: the first line.
            scores: `[unit, case]` by header.
            yardsticks: known values to show beside them, by header: one number, or one for each case.
            interval_of_total: maps scores and the `[n]` indices of some cases to the interval of their mean.
            notes: the last lines.
            confidence: the level of the intervals.
        """
        totals = self._totals()
        labels = {self.noun: self.names, "group": self.groups, "seat": [str(seat) for seat in self.seats]}
        columns = [
            Column(header, [*texts, *("mean" if i == 0 else total.get(header, "all") for total, _ in totals)])
            for i, (header, texts) in enumerate(labels.items())
            if i == 0 or len(set(texts)) > 1
        ]
        flat = []
        for header, samples in scores.items():
            parts = [mean_interval(samples, confidence)]
            parts += [interval_of_total(np.asarray(samples), cases) for _, cases in totals]
            interval = jax.tree.map(lambda *leaves: np.hstack(leaves), *parts)
            columns.append(Column(header, interval.estimate, interval.low, interval.high))
            if count := interval.no_spread[: len(self.names)].sum():
                flat.append(f"{header} in {count:,} of {len(self.names):,} cases")
        for header, given in yardsticks.items():
            values = self._per_case(header, given)
            columns.append(Column(str(header), np.hstack([values, [values[cases].mean() for _, cases in totals]])))
        if flat:
            notes = [*notes, f"No spread, so rarer outcomes may be missed: {'; '.join(flat)}."]
        return Table(title, tuple(columns), tuple(notes), confidence, len(totals))

    def _totals(self) -> list[tuple[dict[str, str], np.ndarray]]:
        """Lists the labels and the `[n]` cases of each row that sums up others."""
        totals = []
        for header, labels in (("group", self.groups), ("seat", self.seats)):
            cases_of: dict[Any, list[int]] = {}
            for case, label in enumerate(labels):
                cases_of.setdefault(label, []).append(case)
            if 1 < len(cases_of) < len(labels):
                totals += [({header: str(label)}, np.array(cases)) for label, cases in cases_of.items()]
        return [*totals, ({}, np.arange(len(self.names)))] if len(self.names) > 1 else []

    def _per_case(self, header: str, given: Any) -> np.ndarray:
        values = np.asarray(given, float)
        if values.shape not in ((), (len(self.names),)):
            raise ValueError(
                f"The yardstick {header!r} has shape {values.shape}. Give one number, or one for each of the "
                f"{len(self.names)} cases."
            )
        return np.broadcast_to(values, len(self.names))
