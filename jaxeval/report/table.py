"""A table of names and figures, and its looks."""

import dataclasses
import io
import math
from collections.abc import Sequence

import numpy as np
import rich.box
import rich.console
import rich.table
import rich.text

from jaxeval.report.text import printable


@dataclasses.dataclass(frozen=True)
class Column:
    """A header over `[row]` text or numbers. Numbers may come with the ends of an interval."""

    header: str
    values: Sequence[str] | np.ndarray
    low: np.ndarray | None = None
    high: np.ndarray | None = None


@dataclasses.dataclass(frozen=True, repr=False)
class Table:
    """Figures by row. It prints, and stays readable at any length.

    Attributes:
        title: what was evaluated.
        columns: the names of the rows, then their figures.
        notes: the unit of the intervals, and warnings.
        confidence: the level of the intervals.
        num_totals: how many of the last rows sum up the others.
    """

    title: str
    columns: tuple[Column, ...]
    notes: tuple[str, ...]
    confidence: float
    num_totals: int = 0

    def __repr__(self) -> str:
        rows, notes = self._excerpt()
        headers, cells, numeric = self._cells(rows)
        table = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
        for header, right in zip(headers, numeric, strict=True):
            table.add_column(rich.text.Text(header), justify="right" if right else "left", no_wrap=True)
        for row in cells:
            table.add_row(*map(rich.text.Text, row))
        page = io.StringIO()
        rich.console.Console(file=page, width=10_000, color_system=None, force_jupyter=False).print(table)
        lines = [line.rstrip() for line in page.getvalue().splitlines()]
        lines[1] = "-" * len(lines[1])  # Plain hyphens survive any terminal encoding and any log file.
        if self.num_totals:
            lines.insert(len(lines) - np.sum(rows >= self._num_entries), lines[1])
        return "\n".join([printable(self.title), *lines, *map(printable, notes)])

    @property
    def _num_entries(self) -> int:
        return len(self.columns[0].values) - self.num_totals

    def _excerpt(self) -> tuple[np.ndarray, tuple[str, ...]]:
        """Returns the rows to show on a screen, and the notes to go with them."""
        figures = next(column.values for column in self.columns if isinstance(column.values, np.ndarray))
        ranking = np.where(np.isnan(figures), -np.inf, figures)

        def extremes(rows: np.ndarray) -> np.ndarray:
            if len(rows) <= _MOST_ROWS:
                return rows
            ranked = rows[np.argsort(ranking[rows], kind="stable")]
            return np.concatenate([ranked[:_EXTREME_ROWS], ranked[-_EXTREME_ROWS:]])

        entries, totals = np.split(np.arange(len(figures)), [self._num_entries])
        rows = np.concatenate([extremes(entries), extremes(totals[:-1]), totals[-1:]])
        if len(rows) == len(figures):
            return rows, self.notes
        hidden = f"Showing the {_EXTREME_ROWS} lowest and highest; {len(figures) - len(rows):,} rows are left out."
        return rows, (hidden, *self.notes)

    def _cells(self, rows: np.ndarray) -> tuple[list[str], list[tuple[str, ...]], list[bool]]:
        """Returns the headers, the text of `rows`, and whether each column holds numbers."""
        columns: list[tuple[str, list[str], bool]] = []
        for column in self.columns:
            header = printable(column.header)
            if not isinstance(column.values, np.ndarray):
                columns.append((header, [printable(column.values[row]) for row in rows], False))
                continue
            style = _number_style(column)
            columns.append((header, [format(value, style) for value in column.values[rows]], True))
            if column.low is not None and column.high is not None and not np.isnan(column.low).all():
                ends = zip(column.low[rows], column.high[rows], strict=True)
                texts = ["" if math.isnan(low) else f"[{low:{style}}, {high:{style}}]" for low, high in ends]
                columns.append((f"{100 * self.confidence:g}% interval", texts, True))
        headers, texts_by_column, numeric = zip(*columns, strict=True)
        return list(headers), list(zip(*texts_by_column, strict=True)), list(numeric)


_MOST_ROWS, _EXTREME_ROWS = 50, 10


def _number_style(column: Column) -> str:
    """Returns one format for a column: four decimals for small numbers, and enough to tell an interval's ends apart."""
    sizes = np.abs(column.values)
    largest = sizes.max(initial=0, where=np.isfinite(sizes))
    if largest and not 1e-3 <= largest < 1e9:
        return "z.4e"
    decimals = 3 - math.floor(math.log10(max(largest, 0.1)))
    if column.low is not None and column.high is not None:
        widths = column.high - column.low
        decimals = max(decimals, math.ceil(-math.log10(widths.min(initial=1, where=widths > 0))))
    return f"z.{min(max(decimals, 1), 7)}f"
