"""Turns rows of characters into terrain."""

from typing import Any, NamedTuple

import numpy as np

from jaxeval._errors import BadValue
from jaxeval._io.inputs import as_list, as_whole, brief
from jaxeval.envs.overcooked.codes import COUNTER, TERRAIN

MAX_SIDE = 32
_DIGITS = "123456789"
_REQUIRED = {"P": "pot", "D": "dish dispenser", "S": "serving hatch", "OT": "onion or tomato dispenser"}


class Grid(NamedTuple):
    """The `[x, y]` terrain codes, and the `(x, y)` at which each player starts."""

    terrain: np.ndarray
    starts: list[tuple[int, int]]


def grid_rows(grid: Any) -> list[str]:
    """Returns the rows of a string with a row a line, or of a list of strings or of lists of characters."""
    if isinstance(grid, str):
        return [line.strip().upper() for line in grid.strip().splitlines() if line]
    rows = [row if isinstance(row, str) else as_list("A row of the grid", row) for row in as_list("The grid", grid)]
    if not all(isinstance(character, str) and len(character) == 1 for row in rows for character in row):
        raise BadValue(f"The grid must hold single characters, got {brief(grid)}.")
    return ["".join(row).upper() for row in rows]


def parse_grid(grid: Any, starts: Any = None) -> Grid:
    """Checks a grid. Its digits mark where the players start, unless `starts` gives their positions."""
    rows = grid_rows(grid)
    width, height = len(rows[0]) if rows else 0, len(rows)
    if not (3 <= width <= MAX_SIDE and 3 <= height <= MAX_SIDE):
        raise BadValue(f"The grid is {width} wide and {height} high. Each side must have 3 to {MAX_SIDE} cells.")
    digits: dict[str, tuple[int, int]] = {}
    for y, row in enumerate(rows):
        where = f"Grid row {y + 1}, {brief(row)},"
        if len(row) != width:
            raise BadValue(
                f"{where} has {len(row)} cells, but row 1 has {width}. Make the ragged grid a rectangle, with no "
                "floor on its border: spaces at the ends of a line do not count."
            )
        for x, character in enumerate(row):
            if character not in TERRAIN + _DIGITS:
                raise BadValue(
                    f"{where} has the unknown character {character!r} in column {x + 1}. "
                    "Use X, P, O, T, D, S, a space for floor, and digits for the players."
                )
            if character in " " + _DIGITS and (x in (0, width - 1) or y in (0, height - 1)):
                raise BadValue(f"{where} leaves the border open in column {x + 1}. Close it with a counter, X.")
            if character in _DIGITS and digits.setdefault(character, (x, y)) != (x, y):
                raise BadValue(f"{where} has player {character} a second time. Use each digit once.")
    for characters, name in _REQUIRED.items():
        if set(characters).isdisjoint("".join(rows)):
            raise BadValue(f"The grid has no {name}. Add {' or '.join(characters)} to one of its rows.")
    terrain = np.array([[max(TERRAIN.find(character), 0) for character in row] for row in rows], np.int32).T
    if starts is not None:
        return Grid(terrain, floor_positions(starts, terrain))
    if not digits or "".join(sorted(digits)) != _DIGITS[: len(digits)]:
        raise BadValue(f"The grid has the players {sorted(digits)}. Number them from 1, with none left out.")
    return Grid(terrain, [digits[digit] for digit in sorted(digits)])


def parse_position(position: Any, shape: tuple[int, ...]) -> tuple[int, int]:
    x, y = as_list("A position", position, 2)
    return as_whole("x", x, 0, shape[0] - 1), as_whole("y", y, 0, shape[1] - 1)


def floor_positions(positions: Any, terrain: np.ndarray) -> list[tuple[int, int]]:
    """Returns the positions of players, which must be distinct floor cells of the `[x, y]` terrain."""
    places = [parse_position(position, terrain.shape) for position in as_list("The players", positions)]
    if not places or len(set(places)) < len(places) or any(terrain[place] for place in places):
        raise BadValue(f"The players stand at {brief(places)}. Each needs a floor cell of its own.")
    return places


def parse_shape(name: str, shape: Any) -> tuple[int, int]:
    width, height = (as_whole(f"A side of {name}", side, 3, MAX_SIDE) for side in as_list(name, shape, 2))
    return width, height


def padded(grid: Grid, outer_shape: Any) -> Grid:
    """Adds counters to the east and the south, so that every position stays what it was."""
    slack = np.subtract(parse_shape("outer_shape", outer_shape), grid.terrain.shape)
    if slack.min() < 0:
        raise BadValue(f"The kitchen's shape {grid.terrain.shape} does not fit in outer_shape {outer_shape}.")
    return Grid(np.pad(grid.terrain, [(0, slack[0]), (0, slack[1])], constant_values=COUNTER), grid.starts)
