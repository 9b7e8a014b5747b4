"""The format of a saved study, and the way from each earlier version to the next."""

import dataclasses
import numbers
import os
from typing import Any

import numpy as np

from jaxeval._errors import BadValue
from jaxeval._io import archive
from jaxeval.results.scores import direction_of
from jaxeval.studies.bounds import Scale
from jaxeval.studies.cells import Cell
from jaxeval.studies.grid import SPLITS, Grid

_SAVED = ("cells", "metric", "is_normalized", "trained_apart", "by", "game_of", "notes")


def _from_version_1(study: dict[str, Any]) -> dict[str, Any]:
    """Version 2 has steps for each seed, and the bounds and the direction of each game."""
    for cell in (cell.fields for own in study["cells"].values() for cell in own.values()):
        labels, note = cell.pop("checkpoints"), cell.pop("note")
        del cell["agents"]
        cell |= {"shares_runs": cell.pop("luck") is not None, "notes": (note[0].upper() + note[1:],) if note else ()}
        if labels is not None:
            are_steps = all(isinstance(label, numbers.Real) for label in labels)
            steps = np.array(labels, float) if are_steps else np.arange(1.0, len(labels) + 1)
            cell |= {"steps": np.tile(steps, (len(cell["returns"]), 1)), "step_names": None if are_steps else labels}
    metric = None if study["metric"] == "return" else study["metric"]
    scale = (None, True) if study["is_normalized"] else (np.array([[0.0], [1.0]]), direction_of(metric, None))
    return study | {"metric": metric, "scales": dict.fromkeys(next(iter(study["cells"].values())), scale)}


# A change here is a new version: add a migration, and a file of that version to the tests.
_FORMAT = archive.Format(
    "study",
    {
        "Cell": archive.Kind(
            Cell, "returns scores limits seeds steps step_names shares_runs is_published files notes is_sequential"
        )
    },
    migrations=(_from_version_1,),
)


def write(path: str | os.PathLike[str], grid: Grid) -> None:
    scales = {game: (scale.ends, scale.higher_is_better) for game, scale in grid.scales.items()}
    archive.write(path, _FORMAT, {name: getattr(grid, name) for name in _SAVED} | {"scales": scales})


def read(path: str | os.PathLike[str]) -> Grid:
    return _grid_of(archive.read(path, _FORMAT, _check))


def _grid_of(fields: dict[str, Any]) -> Grid:
    scales = {game: Scale(*pair) for game, pair in fields["scales"].items()}
    return dataclasses.replace(Grid(**fields), scales=scales)


def _check(fields: dict[str, Any]) -> None:
    grid = _grid_of(fields)
    if not grid.cells or not grid.games or grid.by not in SPLITS or not isinstance(grid.is_normalized, bool):
        raise BadValue("it holds no study")
    for cells in grid.cells.values():
        notes = [note for cell in filter(None, cells.values()) for note in cell.notes]
        if not all(isinstance(text, str) for text in (*grid.methods, *grid.games, *grid.notes, *notes, grid.title)):
            raise BadValue("some of its names are no text")
        for cell in filter(None, cells.values()):
            shape = len(cell.seeds or [None]), cell.scores.shape[1], 1 if cell.steps is None else cell.steps.shape[1]
            is_sound = cell.returns.shape == cell.scores.shape == shape and cell.limits.shape == (2, 2)
            if not is_sound or tuple(cells) != grid.games or (cell.steps is not None and len(cell.steps) != shape[0]):
                raise BadValue("its arrays and names differ in size")
