"""A study's curves: scores by step, and performance profiles. A curve never reaches beyond the ends of a run."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxeval._errors import BadValue
from jaxeval.stats.intervals import Interval
from jaxeval.stats.replicates import as_profile
from jaxeval.stats.scores import CHECKPOINT, Scores
from jaxeval.stats.stratified import Sample, bootstrap_interval
from jaxeval.studies import aggregates
from jaxeval.studies.cells import Cell
from jaxeval.studies.checkpoints import are_one, last_steps
from jaxeval.studies.grid import Grid, about
from jaxeval.studies.tables import stacked

_MOST_AGGREGATED_STEPS = 500  # Each takes a bootstrap, and no figure shows more.


class Curve(NamedTuple):
    """A `[point]` band. `x` is None for a method without checkpoints, which has one level."""

    x: Any
    band: Interval


def curves_of_game(grid: Grid, game: str, confidence: float) -> dict[str, Curve]:
    """Returns the mean return of each method that has the game."""
    curves = {}
    for method, own in grid.cells.items():
        if (cell := own[game]) is not None:
            with about(method, game):
                x = None if cell.steps is None else _common_steps(_rows_of(cell))
            band = _along(cell, x, normalized=False, draw=grid.draw(method, game)).interval(confidence)
            curves[method] = Curve(cell.step_names or x, band)
    return curves


def aggregate_curves(grid: Grid, statistic: Any, confidence: float) -> tuple[dict[str, Curve], bool]:
    """Returns the aggregate of each method that has every game, and whether `x` is the share of training.

    It is, if the games of some method trained for different numbers of steps.
    """
    complete: dict[str, Any] = {method: own for method, own in grid.cells.items() if all(own.values())}
    ends = {
        method: {game: last_steps(cell).max() for game, cell in own.items() if cell.steps is not None}
        for method, own in complete.items()
    }
    as_shares = any(own and not are_one(min(own.values()), max(own.values())) for own in ends.values())
    curves = {}
    for method, cells in complete.items():
        units = {game: (end or 1) if as_shares else 1 for game, end in ends[method].items()}
        with about(method, "all games"):
            rows = [row / units[game] for game in units for row in _rows_of(cells[game])]
            x = _common_steps(rows, _MOST_AGGREGATED_STEPS) if rows else None
        by_game = [
            _along(cell, x * units[game] if x is not None and game in units else None, True, grid.draw(method, game))
            for game, cell in cells.items()
        ]
        points = [
            aggregates.of_samples(statistic, [Sample([_at(one, point) for one in by_game])], confidence)
            for point in range(1 if x is None else len(x))
        ]
        names = {cell.step_names for cell in cells.values() if cell.steps is not None}
        curves[method] = Curve(names.pop() if len(names) == 1 and None not in names else x, stacked(points))
    return curves, as_shares


def profiles(grid: Grid, thresholds: Any, checkpoint: Any, confidence: float) -> dict[str, Curve]:
    """Returns the share of scores above each threshold, for each method with every game. By default, those span all."""
    grid.require_one_scale()
    points = {method: own for method, own in grid.at(checkpoint).items() if len(own) == len(grid.games)}
    samples = {method: Sample([point.scores for point in own.values()]) for method, own in points.items()}
    if thresholds is None:
        scores = np.concatenate([game.ravel() for sample in samples.values() for game in sample.by_game])
        thresholds = np.linspace(scores.min() - 0.02 * np.ptp(scores), scores.max(), 101)
    levels, curves = np.sort(np.asarray(thresholds, float)), {}
    for method, sample in samples.items():
        band = bootstrap_interval(functools.partial(aggregates.profile, thresholds=levels), [sample], confidence)
        curves[method] = Curve(levels, as_profile(band, sample.num_scores, sample.num_units, confidence))
    return curves


def _rows_of(cell: Cell) -> list[np.ndarray]:
    """Returns the steps of each seed."""
    assert cell.steps is not None
    return [row[np.isfinite(row)] for row in cell.steps]


def _common_steps(rows: Sequence[np.ndarray], most: int | None = None) -> np.ndarray:
    """Returns the steps of a curve through runs with these steps, between the latest start and the earliest end."""
    if len(set(map(len, rows))) == 1 and are_one(np.min(rows, 0), np.max(rows, 0)).all():
        steps = np.sort(rows, 0)[len(rows) // 2]
    else:
        first, last = max(row[0] for row in rows), min(row[-1] for row in rows)
        if first > last and not are_one(first, last):
            raise BadValue("Its runs have no range of steps in common, so they make no curve. Draw them apart.")
        steps = np.unique(np.clip(np.concatenate(rows), min(first, last), last))
        most = min(most or len(steps), max(2 * max(map(len, rows)), _MOST_AGGREGATED_STEPS))
    return steps[np.unique(np.linspace(0, len(steps) - 1, min(len(steps), most or len(steps))).round().astype(int))]


def _along(cell: Cell, x: np.ndarray | None, normalized: bool, draw: Any) -> Scores:
    """Returns the cell with a checkpoint at each step of `x`, by linear interpolation."""
    values = cell.scores if normalized else cell.returns
    if x is None:
        return cell.labelled(values, normalized, draw)
    by_seed = []
    for steps, own in zip(_rows_of(cell), values, strict=True):
        are_its_own = len(steps) == len(x) and are_one(steps, x).all()
        places = np.arange(len(x)) if are_its_own else np.interp(x, steps, np.arange(len(steps)))
        below, above = np.floor(places).astype(int), np.ceil(places).astype(int)
        by_seed.append(own[:, below] + (places - below) * (own[:, above] - own[:, below]))
    return cell.labelled(np.stack(by_seed), normalized, draw)


def _at(scores: Scores, point: int) -> Scores:
    return scores.select(CHECKPOINT, min(point, scores.values.shape[-1] - 1))
