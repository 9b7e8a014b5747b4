"""Gives the rows of a CSV file or of a data frame under the names of their columns."""

import csv
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, TextIO, TypeAlias

from jaxeval._errors import BadValue
from jaxeval.envs.overcooked.inputs import as_number, brief, closest

Row: TypeAlias = tuple[str, dict[str, Any]]
"""Where a row is, as an error names it, and its cells by column."""

_SEPARATORS = ",;\t|"
_MAX_TITLE_LINES = 50
_FLAGS = {"true": True, "yes": True, "1": True, "1.0": True, "false": False, "no": False, "0": False, "0.0": False}


def csv_rows(file: TextIO, required: Sequence[str], optional: Sequence[str]) -> Iterator[Row]:
    """Yields the rows under the header, which is the line among the first that names the most columns."""
    top = list(itertools.islice(file, _MAX_TITLE_LINES))

    def num_named(place: tuple[int, str]) -> int:
        return len(set(required) & {_column_name(cell) for cell in top[place[0]].split(place[1])})

    if not top:
        raise BadValue("The file is empty.")
    skipped, separator = max(itertools.product(range(len(top)), _SEPARATORS), key=num_named)
    reader = csv.reader(itertools.chain(top[skipped:], file), delimiter=separator, skipinitialspace=True)
    try:
        header = next(reader)
        columns = _find_columns(header, required, optional)
        for cells in reader:
            if cells == header or not any(cell.strip() for cell in cells):
                continue
            place = f"row {skipped + reader.line_num}"
            if len(cells) <= max(columns.values()) or any(cell.strip() for cell in cells[len(header) :]):
                raise BadValue(f"{place} has {len(cells)} cells, but the header has {len(header)}: {brief(cells)}.")
            yield place, {name: cells[index].strip() for name, index in columns.items()}
    except csv.Error as error:
        raise BadValue(f"row {skipped + reader.line_num} is not valid CSV: {error}.") from None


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
        if re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell):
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


def _column_name(cell: Any) -> str:
    return "_".join(str(cell).replace('"', " ").replace("-", " ").lower().split())


def _find_columns(header: Sequence[Any], required: Sequence[str], optional: Sequence[str]) -> dict[str, int]:
    names, known = [_column_name(cell) for cell in header], [*required, *optional]
    for name in known:
        if names.count(name) > 1:
            raise BadValue(f"The header has the column {name!r} twice. Keep one.")
        if name in required and name not in names:
            guess = closest(name, set(names) - set(known), similarity=0.8)
            advice = f"Is {guess!r} meant?" if guess else f"A table of trials needs {', '.join(required)}."
            raise BadValue(f"The column {name!r} is missing from the header row {brief(list(header))}. {advice}")
    return {name: names.index(name) for name in known if name in names}
