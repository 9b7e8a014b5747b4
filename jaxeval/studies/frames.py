"""Scores with a row for each method, game, seed and checkpoint: from a frame or a CSV file, and back."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jaxeval._errors import BadValue
from jaxeval._io.extras import import_extra
from jaxeval._io.inputs import brief, located
from jaxeval._io.rows import Columns, cell_number, column_name
from jaxeval.studies.cells import Logged, Published
from jaxeval.studies.grid import Grid

if TYPE_CHECKING:
    import pandas

KEYS = ("method", "game")
_PLACE = (*KEYS, "seed", "checkpoint")
_OF_A_PAPER = ("std", "num_seeds")
_COUNTS_TRAINING = re.compile(r"(|global|total|env|train|training|num|time/total)[_/]?(time_?)?steps?")
_DASHES = ("-", "--", "\N{EN DASH}", "\N{EM DASH}")


class Source(NamedTuple):
    """What a table or a file gives to a study.

    Attributes:
        cells: by method and then by game, as `Study` takes them.
        metric: what the scores are called; None for the return.
        normalized: the same cells with normalised scores, if the table has those too.
        notes: what a study's table should say of it.
    """

    cells: dict[str, dict[str, Any]]
    metric: str | None
    normalized: dict[str, dict[str, Any]] | None = None
    notes: tuple[str, ...] = ()


def source_of(columns: Columns, metric: str | None) -> Source:
    """Reads the column that `metric` names; by default "score", or else the only other one."""
    counters = [name for name in columns.cells if _COUNTS_TRAINING.fullmatch(name) and name != column_name(metric)]
    if len(counters) == 1 and "checkpoint" not in columns.cells:
        columns = columns._replace(
            cells={"step" if name in counters else name: one for name, one in columns.cells.items()}
        )
    others = [
        name for name in columns.cells if name not in (*_PLACE, "step", *_OF_A_PAPER) and not name.startswith("unnamed")
    ]
    is_a_studys = tuple(columns.cells)[:4] == _PLACE and len(others) == 2 and others[1] in ("score", "normalized")
    if metric is not None and column_name(metric) in others:
        name = column_name(metric)
    elif is_a_studys or len(others) == 1 or "score" in others:
        name = "score" if "score" in others and not is_a_studys else others[0]
        if metric is not None and name != "score":
            raise BadValue(f"There is no column {metric!r}. The scores seem to be in {name!r}.")
    else:
        raise BadValue(
            f"There is no column {metric or 'score'!r} among {brief(others)}. Name the one to study as the metric."
        )
    normalized = _cells_of(columns, others[1]) if is_a_studys and name == others[0] else None
    return Source(_cells_of(columns, name), metric or (None if name in ("return", "score") else name), normalized)


def frame_of(grid: Grid) -> "pandas.DataFrame":
    """Does `Study.to_pandas`."""
    rows: list[tuple[Any, ...]] = []
    for method, own in grid.cells.items():
        for game, cell in own.items():
            if cell is None:
                rows.append((method, game, None, None, math.nan, math.nan, math.nan, math.nan))
            elif cell.is_published:
                error = (cell.returns.std(ddof=1), cell.returns.size) if cell.returns.size > 1 else (math.nan,) * 2
                rows.append((method, game, None, None, cell.returns.mean(), cell.scores.mean(), *error))
            else:
                returns, scores = cell.returns.mean(1), cell.scores.mean(1)
                for row, position in np.argwhere(np.isfinite(returns)).tolist():
                    step = None if cell.steps is None else _as_label(cell.steps[row, position])
                    place = cell.seeds and cell.seeds[row], cell.step_names[position] if cell.step_names else step
                    rows.append(
                        (method, game, *place, returns[row, position], scores[row, position], math.nan, math.nan)
                    )
    headers = [*_PLACE, grid.title, "normalized" if grid.title == "score" else "score", *_OF_A_PAPER]
    frame = import_extra("pandas", "pandas").DataFrame(rows, columns=headers)
    unused = [headers[5]] * (not grid.is_normalized) + [*_OF_A_PAPER] * bool(frame["std"].isna().all())
    return frame.drop(columns=unused)


def _cells_of(columns: Columns, name: str) -> dict[str, dict[str, Any]]:
    """Groups the rows by sorting them, so that time grows little faster than their number."""
    count, given = len(columns.row_numbers), columns.cells
    if not count:
        raise BadValue("The table has no rows under its header.")
    if "checkpoint" in given and "step" in given:
        raise BadValue("The table has the columns 'checkpoint' and 'step'. Keep the one that counts the training.")
    (methods, method_of), (games, game_of) = (_labels(columns, key, is_required=True) for key in KEYS)
    seeds, seed_of = _labels(columns, "seed") if "seed" in given else ([None], np.zeros(count, int))
    step_column = next((one for one in ("checkpoint", "step") if one in given), None)
    steps = np.full(count, np.nan) if step_column is None else _numbers(columns, step_column)
    values = _numbers(columns, name)

    order = np.lexsort((steps, seed_of, game_of, method_of))
    keys = np.stack([method_of, game_of, seed_of])[:, order]
    starts = np.flatnonzero(np.r_[True, (keys[:, 1:] != keys[:, :-1]).any(0)])
    cells: dict[str, dict[str, Any]] = {str(method): {} for method in methods}
    for start, rows in zip(starts, np.split(order, starts[1:]), strict=True):
        method, game, seed = str(methods[keys[0, start]]), str(games[keys[1, start]]), seeds[keys[2, start]]
        _require_one_row_a_step(columns, rows, steps[rows], f"{method!r} on {game!r}")
        entry, is_one_number = cells[method].get(game, {}), seed is None and np.isnan(steps[rows[0]])
        if not isinstance(entry, dict) or (entry and seed is None) or None in entry:
            raise BadValue(
                f"Some rows of {method!r} on {game!r} have no seed, such as row {columns.row_numbers[rows[0]]}. "
                "Give each its own."
            )
        if is_one_number:
            cells[method][game] = _published(columns, rows[0], values[rows[0]])
            continue
        if not np.isfinite(values[rows]).all():
            row = rows[np.isfinite(values[rows]).argmin()]
            raise BadValue(
                f"row {columns.row_numbers[row]}: seed {seed!r} of {method!r} on {game!r} has no {name}. Fix it, or "
                "delete the row."
            )
        cells[method][game] = entry | {seed: Logged(values[rows], None if np.isnan(steps[rows[0]]) else steps[rows])}
    return cells


def _require_one_row_a_step(columns: Columns, rows: np.ndarray, steps: np.ndarray, what: str) -> None:
    """Takes the rows of one seed, by rising step. Those without a step come last."""
    if len(rows) > 1 and (clashes := ~(np.diff(steps) > 0)).any():
        first, second = (columns.row_numbers[row] for row in rows[clashes.argmax() :][:2])
        raise BadValue(
            f"The rows {first} and {second} are both of {what}, with the same seed, and with the same checkpoint or "
            "none. Delete a copy, or distinguish them by columns named seed and step."
        )


def _published(columns: Columns, row: int, value: float) -> Published | None:
    """A row without a seed is a number from a paper, or without a score, a dash."""
    with located(f"row {columns.row_numbers[row]}"):
        std, count = (
            _number(name, columns.cells[name][row]) if name in columns.cells else math.nan for name in _OF_A_PAPER
        )
        if math.isnan(value) or math.isnan(std):
            return None if math.isnan(value) else Published(float(value))
        return Published(float(value), std, None if math.isnan(count) else _as_label(count))


def _labels(columns: Columns, name: str, is_required: bool = False) -> tuple[list[Any], np.ndarray]:
    """Returns the distinct labels of a column in the order of their first rows, and the `[row]` index of each."""
    cells = columns.cells[name]
    labels = {cell: None if _is_empty(cell) else cell for cell in dict.fromkeys(cells)}
    if is_required and None in labels.values():
        row = next(row for row, cell in enumerate(cells) if _is_empty(cell))
        raise BadValue(f"row {columns.row_numbers[row]} has no {name}. Fill it in on every row.")
    labels = labels if is_required else {cell: _as_label(label) for cell, label in labels.items()}
    places = {label: place for place, label in enumerate(dict.fromkeys(labels.values()))}
    by_cell: Mapping[Any, int] = {cell: places[label] for cell, label in labels.items()}
    return list(places), np.fromiter(map(by_cell.__getitem__, cells), int, len(cells))


def _as_label(value: Any) -> Any:
    """A whole number is an int, however the table wrote it."""
    try:
        return int(float(value)) if float(value).is_integer() and abs(float(value)) < 2**53 else value
    except (TypeError, ValueError):
        return value


def _numbers(columns: Columns, name: str) -> np.ndarray:
    """Returns `[row]` floats, with NaN for an empty cell or a dash."""
    cells: Sequence[Any] = columns.cells[name]
    try:
        return np.array(cells, float)
    except (TypeError, ValueError):
        values = np.empty(len(cells))
    for row, cell in enumerate(cells):
        try:
            values[row] = _number(name, cell)
        except BadValue as refusal:
            raise BadValue(f"row {columns.row_numbers[row]}: {refusal}") from None
    return values


def _number(name: str, cell: Any) -> float:
    return math.nan if _is_empty(cell) or str(cell).lower() == "nan" else cell_number(name, cell)


def _is_empty(cell: Any) -> bool:
    return cell is None or cell == "" or cell in _DASHES
