"""The format of a saved study."""

from typing import Any

from jaxeval._errors import BadValue
from jaxeval._io import archive
from jaxeval.studies.cells import Cell

# A change here is a new version: add a migration, and a file of that version to the tests.
FORMAT = archive.Format(
    "study",
    {"Cell": archive.Kind(Cell, "returns scores limits seeds checkpoints luck=random_source agents note")},
)


def check(fields: dict[str, Any]) -> None:
    by_method = list(fields["cells"].values())
    if fields.keys() != {"cells", "is_normalized", "metric"} or not by_method[0]:
        raise BadValue("it holds no study")
    for cells in by_method:
        for cell in cells.values():
            shape = len(cell.seeds or [None]), cell.scores.shape[1], len(cell.checkpoints or [None])
            is_sound = cell.returns.shape == cell.scores.shape == shape and cell.limits.shape == (2, 2)
            if not is_sound or list(cells) != list(by_method[0]):
                raise BadValue("its arrays and names differ in size")
