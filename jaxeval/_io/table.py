"""A table of names and figures, and its looks."""

import csv
import dataclasses
import html
import io
import json
import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import rich.box
import rich.console
import rich.table
import rich.text

from jaxeval._arguments import is_int
from jaxeval._errors import BadValue
from jaxeval._io import latex, pages
from jaxeval._io.extras import import_extra
from jaxeval._io.files import atomic_write
from jaxeval._io.text import for_markdown, for_spreadsheet, printable

if TYPE_CHECKING:
    import pandas

SUFFIXES = (".csv", ".json", ".md", ".tex", ".html")
MARKS = "* marks"
"""How a note on the marks starts. Where they are bold, it says that."""
_MOST_ROWS, _EXTREME_ROWS, _MOST_DECIMALS = 50, 10, 12


@dataclasses.dataclass(frozen=True)
class Column:
    """A header over `[row]` text or numbers. Numbers may come with the ends of an interval, and be marked.

    `shown_as` takes the place of the header for a reader, while programs keep finding the column by its header.
    """

    header: str
    values: Sequence[str] | np.ndarray
    low: np.ndarray | None = None
    high: np.ndarray | None = None
    marked: np.ndarray | None = None
    shown_as: str | None = None

    @classmethod
    def of(cls, header: str, interval: Any, marked: np.ndarray | None = None) -> Self:
        """Takes an `Interval` of `[row]` arrays."""
        return cls(header, np.asarray(interval.estimate), np.asarray(interval.low), np.asarray(interval.high), marked)

    def part(self, rows: slice) -> "Column":
        low, high, marked = (None if values is None else values[rows] for values in (self.low, self.high, self.marked))
        return Column(self.header, self.values[rows], low, high, marked, self.shown_as)


class _Look(NamedTuple):
    """How a format writes a name, a number, a marked number, a number with its interval, and no number."""

    escape: Callable[[str], str] = str
    number: str = "{}"
    marked: str = "*{}"
    with_interval: str = "{} {}"
    dash: str = "-"
    digits: int | None = None
    plus_minus: bool = False


class _Shown(NamedTuple):
    """A column as one format writes it. `values` are what it sorts by, and `marked` is `[row]` too."""

    header: str
    texts: list[str]
    is_numeric: bool = False
    values: Any = None
    marked: Any = None
    is_attached: bool = False


_TEXT = _Look()
_MARKDOWN = _Look(for_markdown, marked="**{}**")
_LATEX = _Look(str, "${}$", r"$\mathbf{{{}}}$", r"{} {{\scriptsize {}}}", "--")
_HTML = _Look(html.escape, marked="<b>{}</b>")


@dataclasses.dataclass(frozen=True, repr=False)
class Table:
    """Figures by row. It prints, and stays readable at any length.

    Attributes:
        title: what was evaluated.
        columns: the names of the rows, then their figures.
        notes: the unit of the intervals, and warnings.
        confidence: the level of the intervals.
        unit: what they are taken over, such as "100 runs".
        num_totals: how many of the last rows sum up the others.
        is_by_row: whether the figures of a row share a scale, and not those of a column. Each interval then stands in
            the cell of its figure, and NaN is a dash.
    """

    title: str
    columns: tuple[Column, ...]
    notes: tuple[str, ...]
    confidence: float
    unit: str
    num_totals: int = 0
    is_by_row: bool = False

    def totals(self) -> "Table":
        """Returns only the rows that sum up others: each group, each seat and the whole pool."""
        if not self.num_totals:
            raise BadValue("This table has no rows that sum up others. Use it as it is.")
        columns = tuple(column.part(slice(self._num_entries, None)) for column in self.columns)
        return dataclasses.replace(self, columns=columns, num_totals=0)

    def to_markdown(self) -> str:
        """Returns every row as a Markdown table, between the title and the notes."""
        headers, cells, numeric = self._cells(self._all_rows, _MARKDOWN)
        head, *lines = ("| " + " | ".join(row) + " |" for row in (headers, *cells))
        rule = "|" + "".join("---:|" if right else "---|" for right in numeric)
        title, *notes = (for_markdown(printable(text)) for text in (self.title, *self._notes_in_bold()))
        return "\n\n".join([title, "\n".join([head, rule, *lines]), *notes]) + "\n"

    def to_latex(
        self, *, caption: str | bool = True, digits: int | None = None, marks: bool = True, plus_minus: bool = False
    ) -> str:
        """Returns every row as a table for the booktabs package. One that is too wide for a page is turned or split.

        Args:
            caption: your own text, in place of the title and the notes. False gives the bare `tabular`.
            digits: the decimals of every number. By default, they follow the widths of the intervals.
            marks: whether the best figures are bold.
            plus_minus: writes each interval as the distance to its farther end, so that it never looks narrower.
        """
        if digits is not None and not (is_int(digits) and 0 <= digits <= _MOST_DECIMALS):
            raise BadValue(f"digits counts decimals, from 0 to {_MOST_DECIMALS}. Got {digits!r}.")
        look = _LATEX._replace(marked=_LATEX.marked if marks else _LATEX.number, digits=digits, plus_minus=plus_minus)
        columns = [latex.Cells(*one[:3], one.is_attached) for one in self._shown(self._all_rows, look)]
        layout = columns, self._num_entries
        lines = latex.tabular(*(latex.turned_if_wide(*layout) if self.is_by_row else layout))
        notes = [note for note in self._notes_in_bold() if marks or not note.startswith("Bold marks")]
        notes += [f"The +/- reaches the farther end of the {100 * self.confidence:g}% interval."] * plus_minus
        texts = [printable(text) for text in (f"{self.title.rstrip('.')}.", *notes)]
        # What could not be checked is for the author, and not for the reader.
        in_caption = [text for text in texts if caption is True and not text.startswith("Not checked")]
        if caption is not False:
            lines = latex.captioned(lines, " ".join(in_caption) if caption is True else printable(caption))
        return "\n".join([*(f"% {text}" for text in texts if text not in in_caption), *lines, ""])

    def to_csv(self) -> str:
        """Returns every row at full precision. A name that a spreadsheet would compute gets a leading apostrophe."""
        headers, columns = zip(*self._flat_columns(), strict=True)
        safe = [values if isinstance(values, np.ndarray) else map(for_spreadsheet, values) for values in columns]
        page = io.StringIO()
        csv.writer(page).writerows([map(for_spreadsheet, headers), *zip(*safe, strict=True)])
        return page.getvalue()

    def to_json(self) -> str:
        """Returns the `title`, the `notes`, and the `rows` as objects with the columns of `to_csv`. NaN is null."""
        columns: dict[str, list[Any]] = {}
        for header, values in self._flat_columns():
            while header in columns:
                header += "'"
            is_float = isinstance(values, np.ndarray) and values.dtype.kind == "f"
            listed: list[Any] = values.tolist() if isinstance(values, np.ndarray) else list(values)
            columns[header] = [one if math.isfinite(one) else None for one in listed] if is_float else listed
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        return json.dumps({"title": self.title, "notes": self.notes, "rows": rows}, indent=1) + "\n"

    def to_pandas(self) -> "pandas.DataFrame":
        """Returns the columns of `to_csv` as a frame, with every name as it is."""
        headers, columns = zip(*self._flat_columns(), strict=True)
        frame = import_extra("pandas", "pandas").DataFrame(dict(enumerate(columns)))
        return frame.set_axis(headers, axis="columns")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a `.csv`, `.json`, `.md`, `.tex` or `.html` file, atomically."""
        if pages.is_page(path):
            return pages.write_page(path, pages.page_of(self))
        writers = {".csv": self.to_csv, ".json": self.to_json, ".md": self.to_markdown, ".tex": self.to_latex}
        if (suffix := Path(path).suffix.lower()) not in writers:
            raise BadValue(f"A table is saved as {', '.join(SUFFIXES)}, but {path} ends in {suffix!r}.")
        with atomic_write(path) as file:
            # Without the mark, Excel reads a CSV file in a local code page.
            file.write(writers[suffix]().encode("utf-8-sig" if suffix == ".csv" else "utf-8"))

    def _repr_html_(self) -> str:
        rows, remarks = self._excerpt(self._notes_in_bold())
        headers, cells, _ = self._cells(rows, _HTML)
        title, *notes = (html.escape(printable(text)) for text in (self.title, *remarks))

        def tagged(tag: str, texts: Iterable[str]) -> str:
            return "".join(f"<{tag}>{text}</{tag}>" for text in texts)

        body = "".join(f"<tr>{tagged('td', row)}</tr>" for row in cells)
        table = f"<table>{tagged('caption', [title])}<tr>{tagged('th', headers)}</tr>{body}</table>"
        # These classes keep a notebook from typesetting what stands between two dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{table}{tagged("p", notes)}</div>'

    def __repr__(self) -> str:
        rows, notes = self._excerpt(self.notes)
        headers, cells, numeric = self._cells(rows, _TEXT)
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
    def _all_rows(self) -> np.ndarray:
        return np.arange(len(self.columns[0].values))

    def _flat_columns(self) -> Iterator[tuple[str, Sequence[str] | np.ndarray]]:
        for column in self.columns:
            yield column.header, column.values
            if column.low is not None and column.high is not None:
                yield from ((f"{column.header} low", column.low), (f"{column.header} high", column.high))
            if column.marked is not None:
                yield f"{column.header} marked", column.marked
        yield "interval", [f"{100 * self.confidence:g}% over {self.unit}"] * len(self._all_rows)

    @property
    def _num_entries(self) -> int:
        return len(self.columns[0].values) - self.num_totals

    def _excerpt(self, notes: tuple[str, ...]) -> tuple[np.ndarray, tuple[str, ...]]:
        """Returns the rows to show on a screen, and the notes to go with them."""
        figures = next(column.values for column in self.columns if isinstance(column.values, np.ndarray))
        ranking = np.where(np.isnan(figures), -np.inf, figures)

        def extremes(rows: np.ndarray) -> np.ndarray:
            if len(rows) <= _MOST_ROWS or self.is_by_row:
                return rows
            ranked = rows[np.argsort(ranking[rows], kind="stable")]
            return np.concatenate([ranked[:_EXTREME_ROWS], ranked[-_EXTREME_ROWS:]])

        entries, totals = np.split(np.arange(len(figures)), [self._num_entries])
        rows = np.concatenate([extremes(entries), extremes(totals[:-1]), totals[-1:]])
        if len(rows) == len(figures):
            return rows, notes
        hidden = f"Showing the {_EXTREME_ROWS} lowest and highest; {len(figures) - len(rows):,} rows are left out."
        return rows, (hidden, *notes)

    def _notes_in_bold(self) -> tuple[str, ...]:
        return tuple("Bold marks" + note.removeprefix(MARKS) if note.startswith(MARKS) else note for note in self.notes)

    def _entries_and_totals(self) -> tuple[range, range]:
        return range(self._num_entries), range(self._num_entries, len(self._all_rows))

    def _for_a_page(self) -> list[_Shown]:
        """The page's template escapes them, and makes the marks."""
        return self._shown(self._all_rows, _Look(marked="{}"))

    def _cells(self, rows: np.ndarray, look: _Look) -> tuple[list[str], list[tuple[str, ...]], list[bool]]:
        """Returns the headers, the text of `rows`, and whether each column holds numbers."""
        headers, texts_by_column, numeric = zip(*(one[:3] for one in self._shown(rows, look)), strict=True)
        return list(headers), list(zip(*texts_by_column, strict=True)), list(numeric)

    def _shown(self, rows: np.ndarray, look: _Look) -> list[_Shown]:
        columns = []
        row_styles = [_number_style(self._row(row), look.digits) for row in rows] if self.is_by_row else None
        for column in self.columns:
            header = look.escape(printable(column.shown_as or column.header))
            if not isinstance(column.values, np.ndarray):
                columns.append(_Shown(header, [look.escape(printable(column.values[row])) for row in rows]))
                continue
            styles = row_styles or [_number_style(column, look.digits)] * len(rows)
            figures, intervals = _figures(column, rows, styles, look)
            if is_in_one_cell := self.is_by_row or look.plus_minus:
                pairs = zip(figures, intervals, strict=True)
                figures = [look.with_interval.format(figure, ends) if ends else figure for figure, ends in pairs]
            if self.is_by_row:
                pairs = zip(np.isnan(column.values[rows]), figures, strict=True)
                figures = [look.dash if is_missing else figure for is_missing, figure in pairs]
            unmarked = np.zeros(len(rows), bool)
            marked = unmarked if column.marked is None else column.marked[rows]
            columns.append(_Shown(header, figures, True, column.values[rows], marked))
            if not is_in_one_cell and column.low is not None and not np.isnan(column.low).all():
                header = look.escape(f"{100 * self.confidence:g}% interval")
                columns.append(_Shown(header, intervals, True, column.low[rows], unmarked, is_attached=True))
        return columns

    def _row(self, row: int) -> Column:
        """Returns the figures of a row that have intervals."""
        figures = [(one.values, one.low, one.high) for one in self.columns if one.low is not None]
        return Column("", *np.array(figures)[..., row].T)


def _figures(column: Column, rows: np.ndarray, styles: Sequence[str], look: _Look) -> tuple[list[str], list[str]]:
    """Returns the text of each number, and of its interval or else nothing."""
    figures, intervals = [], []
    for row, style in zip(rows, styles, strict=True):
        is_marked = column.marked is not None and column.marked[row]
        figures.append((look.marked if is_marked else look.number).format(format(column.values[row], style)))
        if column.low is None or column.high is None or math.isnan(column.low[row]):
            intervals.append("")
        elif look.plus_minus:
            reach = max(column.high[row] - column.values[row], column.values[row] - column.low[row])
            intervals.append(look.number.format(rf"\pm {reach:{style}}"))
        else:
            intervals.append(look.number.format(f"[{column.low[row]:{style}}, {column.high[row]:{style}}]"))
    return figures, intervals


def _number_style(column: Column, digits: int | None) -> str:
    """Returns one format for a column: two digits of the usual interval's width, and one of the narrowest's.

    Without intervals, the largest number gets four digits.
    """
    sizes = np.abs(np.asarray(column.values))
    largest = sizes.max(initial=0, where=np.isfinite(sizes))
    if digits is None and largest and not 1e-3 <= largest < 1e9:
        return "z.4e"
    widths = np.zeros(0) if column.low is None or column.high is None else np.asarray(column.high - column.low)
    if digits is None and (widths := widths[np.isfinite(widths) & (widths > 0)]).size:
        usual, narrowest = (math.ceil(math.log10(width)) - 1 for width in (np.median(widths), widths.min()))
        digits = min(max(1 - usual, -narrowest, 0), max(3 - usual, 0), 7)
    return f"z.{max(3 - math.floor(math.log10(max(largest, 0.1))), 1) if digits is None else digits}f"


class ShownAsTable:
    """Prints as its `table()`, in a terminal and in a notebook."""

    def __repr__(self: Any) -> str:
        return repr(self.table())

    def _repr_html_(self: Any) -> str:
        return self.table()._repr_html_()

    def save(self: Any, path: str | os.PathLike[str]) -> None:
        """Writes its page to an `.html` file, or its table to a `.csv`, `.json`, `.md` or `.tex` file, atomically."""
        if pages.is_page(path):
            return pages.write_page(path, pages.page_of(self))
        self.table().save(path)
