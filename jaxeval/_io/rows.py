"""Gives the rows of a CSV file or of a data frame under the names of their columns."""

import csv
import itertools
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TextIO, TypeAlias

from jaxeval._errors import BadValue
from jaxeval._io.inputs import as_number, brief, closest

Row: TypeAlias = tuple[str, dict[str, Any]]
"""Where a row is, as an error names it, and its cells by column."""

_SEPARATORS = ",;\t|"
_MAX_TITLE_LINES = 50
_SURE_DECIMAL_COMMA = re.compile(r"^-?(?![1-9]\d{0,2},\d{3}$)\d+,\d+$", re.MULTILINE)
_FLAGS = {"true": True, "yes": True, "1": True, "1.0": True, "false": False, "no": False, "0": False, "0.0": False}


class Columns(NamedTuple):
    """A whole table: the cells of each column by its `column_name`, and the number by which an error names each row."""

    cells: dict[str, list[Any]]
    row_numbers: Sequence[int]


def csv_rows(file: TextIO, required: Sequence[str], optional: Sequence[str]) -> Iterator[Row]:
    """Yields the rows under the header, one at a time."""
    header, rows = _read_csv(file, required)
    columns = _find_columns(header, required, optional)
    for number, cells in rows(max(columns.values()) + 1):
        yield f"row {number}", {name: cells[index].strip() for name, index in columns.items()}


def csv_columns(file: TextIO, required: Sequence[str]) -> Columns:
    """Returns every column that has a name. The `required` ones hold names, and in the others decimals have points."""
    header, rows = _read_csv(file, required)
    columns = _find_columns(header, required, filter(None, map(column_name, header)))
    numbers, contents = [], [list[str]() for _ in header]
    for number, cells in rows(max(columns.values()) + 1):
        numbers.append(number)
        for content, cell in zip(contents, cells, strict=False):
            content.append(cell.strip())
    by_name = {name: contents[index] for name, index in sorted(columns.items(), key=lambda one: one[1])}
    others = [name for name in by_name if name not in required]
    by_name |= {name: [cell.replace("\N{MINUS SIGN}", "-") for cell in by_name[name]] for name in others}
    if any(_SURE_DECIMAL_COMMA.search("\n".join(by_name[name])) for name in others):
        by_name |= {name: _with_decimal_points(name, by_name[name], numbers) for name in others}
    return Columns(by_name | {name: _spelt_one_way(name, by_name[name]) for name in required}, numbers)


def frame_columns(frame: Any, required: Sequence[str]) -> Columns:
    """Returns every column of a data frame. A missing value is None, and a row of only those is left out."""
    header = list(frame.columns)
    columns = _find_columns(header, required, map(column_name, header))
    known = frame.dropna(how="all")
    cells = {
        name: known.iloc[:, index].astype(object).where(known.iloc[:, index].notna(), None).tolist()
        for name, index in sorted(columns.items(), key=lambda one: one[1])
    }
    return Columns(cells, known.index)


def frame_rows(frame: Any, required: Sequence[str], optional: Sequence[str]) -> Iterator[Row]:
    """Yields the rows of anything with `columns` and a sequence under each, as pandas and Polars frames have."""
    header = list(frame.columns)
    columns = _find_columns(header, required, optional)
    for index, cells in enumerate(zip(*(frame[header[index]] for index in columns.values()), strict=True)):
        if not all(cell is None or (isinstance(cell, float) and math.isnan(cell)) for cell in cells):
            yield f"row {index}", dict(zip(columns, cells, strict=True))


def cell_number(name: str, cell: Any) -> float:
    """Reads a number, with a decimal point or a decimal comma."""
    if isinstance(cell, str):
        cell = cell.replace("\N{MINUS SIGN}", "-")
        if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", cell):
            raise BadValue(f"{name} is {cell!r}, whose comma may mark thousands or decimals. Write it without one.")
        try:
            cell = float(cell.replace(",", "."))
        except ValueError:
            raise BadValue(f"{name} must be a number, got {brief(cell)}.") from None
    return as_number(name, cell)


def cell_flag(name: str, cell: Any) -> bool:
    if (word := str(cell).lower()) not in _FLAGS:
        raise BadValue(f"{name} must be True or False, got {brief(cell)}.")
    return _FLAGS[word]


def _with_decimal_points(name: str, cells: list[str], row_numbers: list[int]) -> list[str]:
    for number, cell in zip(row_numbers, cells, strict=True):
        if re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", cell):
            raise BadValue(
                f"row {number}: {name} is {cell!r}, whose point may mark thousands, since the file has decimal commas. "
                "Write it without one."
            )
    return [cell.replace(",", ".") if re.fullmatch(r"-?\d+,\d+", cell) else cell for cell in cells]


def _spelt_one_way(name: str, cells: list[str]) -> list[str]:
    """A name that looks the same is the same. One in other capitals may be a slip or another name."""
    spellings = {cell: unicodedata.normalize("NFC", " ".join(cell.split())) for cell in dict.fromkeys(cells)}
    first_of: dict[str, str] = {}
    for spelling in spellings.values():
        if (first := first_of.setdefault(spelling.casefold(), spelling)) != spelling:
            raise BadValue(f"The column {name!r} has {first!r} and {spelling!r}. Spell them alike, or further apart.")
    return list(map(spellings.__getitem__, cells))


def _read_csv(
    file: TextIO, required: Sequence[str]
) -> tuple[list[str], Callable[[int], Iterator[tuple[int, list[str]]]]]:
    """Returns the header, which is the line among the first that names the most columns.

    With it comes a function that yields each row with its number, given the fewest cells that a row may have.
    """
    top = list(itertools.islice(file, _MAX_TITLE_LINES))

    def num_named(place: tuple[int, str]) -> int:
        return len(set(required) & {column_name(cell) for cell in top[place[0]].split(place[1])})

    if not top:
        raise BadValue("The file is empty.")
    skipped, separator = max(itertools.product(range(len(top)), _SEPARATORS), key=num_named)
    reader = csv.reader(itertools.chain(top[skipped:], file), delimiter=separator, skipinitialspace=True)

    def lines() -> Iterator[list[str]]:
        try:
            yield from reader
        except csv.Error as error:
            raise BadValue(f"row {skipped + reader.line_num} is not valid CSV: {error}.") from None

    header = next(remaining := lines())

    def rows(fewest_cells: int) -> Iterator[tuple[int, list[str]]]:
        for cells in remaining:
            if cells == header or not "".join(cells).strip():
                continue
            number = skipped + reader.line_num
            if len(cells) < fewest_cells or "".join(cells[len(header) :]).strip():
                raise BadValue(
                    f"row {number} has {len(cells)} cells, but the header has {len(header)}: {brief(cells)}."
                )
            yield number, cells

    return header, rows


def column_name(cell: Any) -> str:
    return "_".join(str(cell).replace('"', " ").replace("-", " ").lower().split())


def _find_columns(header: Sequence[Any], required: Sequence[str], optional: Iterable[str]) -> dict[str, int]:
    names, known = [column_name(cell) for cell in header], [*required, *optional]
    for name in known:
        if names.count(name) > 1:
            raise BadValue(f"The header has the column {name!r} twice. Keep one.")
        if name in required and name not in names:
            guess = closest(name, set(names) - set(required), similarity=0.8)
            advice = f"Is {guess!r} meant?" if guess else f"The table needs {', '.join(required)}."
            raise BadValue(f"The column {name!r} is missing from the header row {brief(list(header))}. {advice}")
    return {name: names.index(name) for name in known if name in names}
