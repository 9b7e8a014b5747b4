"""Makes the cells of one study from several sources."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxeval._errors import BadValue
from jaxeval.results.scores import metric_title
from jaxeval.studies.bounds import Scale
from jaxeval.studies.cells import Cell, cell_of
from jaxeval.studies.frames import Source
from jaxeval.studies.grid import Grid


def grid_of(sources: Sequence[Source], options: Mapping[str, Any]) -> Grid:
    """Takes the options of `Study`. A method gets a dash in the games that its source does not have at all."""
    cells: dict[str, dict[str, Any]] = {}
    games = dict.fromkeys(game for source in sources for own in source.cells.values() for game in own)
    for source in sources:
        for method, own in source.cells.items():
            if twice := own.keys() & cells.setdefault(method, {}).keys():
                raise BadValue(f"Two sources have {method!r} on {min(twice)!r}. Leave one out, or rename the method.")
            cells[method] |= own
    for source in sources:
        others = [game for game in games if not any(game in own for own in source.cells.values())]
        for method in source.cells:
            cells[method] = {game: cells[method].get(game) for game in games if game in others or game in cells[method]}

    metrics = {source.metric for source in sources}
    if len(metrics) > 1:
        raise BadValue(
            f"The sources hold {' and '.join(sorted(map(metric_title, metrics)))}. If those are the same thing, rename "
            "the table's column to score. Else name the one to study as the metric."
        )
    grid = Grid.of(cells, **{**options, "metric": metrics.pop()})
    if len(sources) == 1 and sources[0].normalized is not None and _leaves_scores_as_they_are(grid):
        grid = _with_scores(grid, sources[0].normalized)
    return dataclasses.replace(grid, notes=tuple(dict.fromkeys(note for one in sources for note in one.notes)))


def _leaves_scores_as_they_are(grid: Grid) -> bool:
    return all(np.array_equal(scale.ends, [[0], [1]]) for scale in grid.scales.values())  # type: ignore[arg-type]


def _with_scores(grid: Grid, normalized: Mapping[str, Mapping[str, Any]]) -> Grid:
    """Takes over the scores of a table from `Study.to_pandas`, whose bounds may have differed by partner."""
    cells = {method: dict(own) for method, own in grid.cells.items()}
    scales, unit = {}, Scale.of(None, None, None)
    for game in grid.games:
        found = {
            method: (cell, cell_of(normalized[method][game], None, unit).in_order(cell.seeds or ()).returns)
            for method, own in cells.items()
            if (cell := own[game]) is not None
        }
        slope = _slope(list(found.values()))
        scales[game] = Scale(None, bool(slope > 0) if slope else grid.scales[game].higher_is_better)
        for method, (cell, scores) in found.items():
            if cell.is_published:  # Its deviation is one of the returns.
                if not slope and np.ptp(cell.returns):
                    raise BadValue(f"The table does not show how {game!r} was normalised. Give the study its bounds.")
                scores = scores.mean() + slope * (cell.returns - cell.returns.mean())
            cells[method][game] = dataclasses.replace(cell, scores=scores)
    return dataclasses.replace(grid, cells=cells, scales=scales, is_normalized=True)


def _slope(cells: Sequence[tuple[Cell, np.ndarray]]) -> float:
    """Returns that of the scores by the returns, over the cells of a game; 0 if the returns are all equal."""
    points = [np.stack([cell.returns.ravel(), scores.ravel()]) for cell, scores in cells]
    points = [
        one.mean(1, keepdims=True) if cell.is_published else one for one, (cell, _) in zip(points, cells, strict=True)
    ]
    returns, scores = np.hstack([np.empty((2, 0)), *(one[:, np.isfinite(one[0])] for one in points)])
    return float(np.polyfit(returns, scores, 1)[0]) if len(np.unique(returns)) > 1 else 0.0
