"""Lays out the cells of a table as LaTeX that fits the width of a page."""

import re
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from jaxeval._io.text import for_latex

# In characters of a 10-point font. A page has 345 points or more.
_PAGE_WIDTH, _GAP, _WIDEST_NAME = 66, 2.4, 18


class Cells(NamedTuple):
    """One column. Its `texts` are LaTeX if it is numeric. One that is `attached` stays beside the column before it."""

    header: str
    texts: Sequence[str]
    is_numeric: bool
    is_attached: bool = False


def tabular(columns: Sequence[Cells], num_entries: int) -> list[str]:
    """Returns the lines. Columns that do not fit go into further blocks below, each with the names of the rows."""
    first_figure = next((place for place, one in enumerate(columns) if one.is_numeric), 1)
    labels, blocks = list(columns[:first_figure]), [list[Cells]()]
    for place, column in enumerate(columns[first_figure:], first_figure):
        pair = [column, *(one for one in columns[place + 1 : place + 2] if one.is_attached)]
        if blocks[-1] and not column.is_attached and sum(map(_width, (*labels, *blocks[-1], *pair))) > _PAGE_WIDTH:
            blocks.append([])
        blocks[-1].append(column)

    widest = max(blocks, key=len)
    lines = [r"\begin{tabular}{" + "".join("r" if one.is_numeric else "l" for one in (*labels, *widest)) + "}"]
    for block in blocks:
        shown = [
            [_name(one.header, one.is_numeric), *(one.texts if one.is_numeric else map(_name, one.texts))]
            for one in (*labels, *block)
        ]
        head, *rows = (" & ".join(row) + r" \\" for row in zip(*shown, strict=True))
        rows[num_entries:num_entries] = [r"\midrule"] * (0 < num_entries < len(rows))
        lines += [r"\toprule" if block is blocks[0] else r"\midrule[\heavyrulewidth]", head, r"\midrule", *rows]
    return [*lines, r"\bottomrule", r"\end{tabular}"]


def turned_if_wide(columns: Sequence[Cells], num_entries: int) -> tuple[Sequence[Cells], int]:
    """Swaps the rows and the columns of a table that is wide and short, such as twelve methods on three games."""
    labels, *figures = columns
    is_wide = sum(map(_width, columns)) > _PAGE_WIDTH and len(figures) > len(labels.texts)
    if not is_wide:
        return columns, num_entries
    texts = [one.texts if one.is_numeric else list(map(for_latex, one.texts)) for one in figures]
    rows = (Cells(name, [own[row] for own in texts], True) for row, name in enumerate(labels.texts))
    return [Cells("", [one.header for one in figures], False), *rows], len(figures)


def captioned(lines: Sequence[str], caption: str) -> list[str]:
    """Makes a float of them, unless they are read within one."""
    return [
        "% Within a table environment of your own, this file gives only the tabular.",
        r"\ifcsname @captype\endcsname\def\jaxevalend{}\else\def\jaxevalend{\end{table}}%",
        r"\begin{table}\centering",
        rf"\caption{{{for_latex(caption)}}}\smallskip",
        r"\fi",
        *lines[:-1],
        lines[-1] + r"\jaxevalend",
    ]


def _name(text: str, is_right: bool = False) -> str:
    parts = list(map(for_latex, _lines_of(text)))
    return parts[0] if len(parts) == 1 else rf"\shortstack[{'r' if is_right else 'l'}]{{" + r"\\ ".join(parts) + "}"


def _lines_of(name: str) -> list[str]:
    return (
        textwrap.wrap(name, _WIDEST_NAME, break_long_words=False)
        if len(name) > _WIDEST_NAME and name.strip()
        else [name]
    )


def _width(column: Cells) -> float:
    names = [column.header] if column.is_numeric else [column.header, *column.texts]
    widths = [len(line) for name in names for line in _lines_of(name)]
    if column.is_numeric:
        for figure, _, small in (text.partition(r"\scriptsize") for text in column.texts):
            figure, small = (re.sub(r"\\mathbf|[${}]", "", one).replace(r"\pm", "+ ") for one in (figure, small))
            widths.append(len(figure) + round(0.7 * len(small)))
    return _GAP + max(widths)
