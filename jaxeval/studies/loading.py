"""Makes a study from files: results in folders, CSV tables, marl-eval's JSON, or a saved study."""

import dataclasses
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jaxeval._errors import BadType, BadValue
from jaxeval._io.inputs import PathLike, located, open_text, parse_json
from jaxeval._io.rows import csv_columns
from jaxeval._tracing.checks import allowing_nans
from jaxeval.studies import files
from jaxeval.studies.folders import source_of_folders
from jaxeval.studies.frames import KEYS, Source, source_of
from jaxeval.studies.marl_eval import source_of_marl_eval
from jaxeval.studies.sources import grid_of
from jaxeval.studies.study import Study

_MOST_MEBIBYTES = 1024
_TABLES = (".csv", ".tsv", ".txt")


@allowing_nans()
def load_study(
    pattern: PathLike | Sequence[PathLike],
    *,
    bounds: Any = None,
    metric: str | None = None,
    higher_is_better: bool | None = None,
    trained_apart: bool | None = None,
    by: str = "game",
    allow_unlike: bool = False,
) -> Study:
    """Reads the results whose paths fit a pattern, a table of scores, or a file from `Study.save`.

    Args:
        pattern: such as "runs/{method}/{game}/{seed}.npz". It may also have `{checkpoint}`, and `*` for any text. The
            files themselves may hold the seeds or the checkpoints, as named axes. Without `{method}` or `{game}`, the
            class of the agent or the name of the game stands in. Or a `.csv` file with the columns of
            `Study.from_pandas`, or a `.json` file of marl-eval, of up to 1 GiB. A list of those makes one study.
        bounds: by game, the returns that score 0 and 1, as for `Study`.
        metric: the metric of the results, the column of the table, or the entry of marl-eval's steps.
        higher_is_better: which way is better, where neither the bounds nor the metric say so.
        trained_apart: whether each game has trained agents of its own. By default not, or as a saved study says.
        by: "group" or "partner" gives each of those a row.
        allow_unlike: takes results whose games or partners differ in their parameters.
    """
    given = [pattern] if isinstance(pattern, str | os.PathLike) else pattern
    if not isinstance(given, Sequence) or not given or not all(isinstance(one, str | os.PathLike) for one in given):
        raise BadType("load_study takes a path or a pattern, or a list of those. For a frame, use Study.from_pandas.")
    texts = [os.path.expanduser(os.fspath(one)) for one in given]
    if len(texts) == 1 and _is_a_saved_study(texts[0]):
        if (bounds, metric, higher_is_better, by) != (None, None, None, "game"):
            raise BadValue("A saved study has its bounds, its metric and its rows. For others, load its sources again.")
        grid = files.read(texts[0])
        return Study._of(grid if trained_apart is None else dataclasses.replace(grid, trained_apart=trained_apart))

    sources, files_by_cell = [], dict[Any, Any]()
    for text in texts:
        if re.search(r"\{\w+\}", text):
            source, own_files = source_of_folders(text, metric, allow_unlike)
            files_by_cell |= own_files
        else:
            source = _source_of_file(text, metric)
        sources.append(source)
    options = {"bounds": bounds, "higher_is_better": higher_is_better, "trained_apart": trained_apart, "by": by}
    with located(", ".join(texts)):
        return Study._of(grid_of(sources, options | {"allow_unlike": allow_unlike}).with_files(files_by_cell))


def _is_a_saved_study(text: str) -> bool:
    is_pattern = re.search(r"\{\w+\}", text) or os.path.isdir(text) or "*" in text
    return not is_pattern and Path(text).suffix.lower() not in (*_TABLES, ".json")


def _source_of_file(path: str, metric: str | None) -> Source:
    if _is_a_saved_study(path):
        raise BadValue(f"{path} is taken for a saved study, which stands alone. Add to it with study.with_methods.")
    if os.path.isdir(path) or "*" in path:
        raise BadValue(f"Say what the parts of the paths in {path} are, as in 'runs/{{method}}/{{game}}/{{seed}}.npz'.")
    with open_text(path, _MOST_MEBIBYTES) as file:
        if Path(path).suffix.lower() == ".json":
            return source_of_marl_eval(parse_json(file.read()), metric)
        return source_of(csv_columns(file, KEYS), metric)
