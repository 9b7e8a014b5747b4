"""A study's curves: scores by checkpoint, and performance profiles."""

import functools
from typing import Any, NamedTuple

import numpy as np

from jaxeval._errors import BadValue
from jaxeval.stats.intervals import Interval
from jaxeval.stats.replicates import as_share
from jaxeval.studies import aggregates
from jaxeval.studies.bootstrap import Sample
from jaxeval.studies.study import Study
from jaxeval.studies.tables import stacked


class Curve(NamedTuple):
    """A `[checkpoint]` band. `x` is None for a method without checkpoints, which has one level."""

    x: Any
    band: Interval


def curves_of_game(study: Study, game: str, confidence: float) -> dict[str, Curve]:
    """Returns each method's mean return."""
    cells = {method: own[game] for method, own in study._cells.items()}
    return {
        method: Curve(cell.checkpoints, cell.mean(normalized=False).interval(confidence))
        for method, cell in cells.items()
    }


def aggregate_curves(study: Study, statistic: Any, confidence: float) -> tuple[dict[str, Curve], bool]:
    """Returns each method's aggregate, and whether `x` is the share of training, since the games' steps differ."""
    function = aggregates.on_scores_by_game(statistic)
    labels = {method: {cell.checkpoints for cell in own.values()} - {None} for method, own in study._cells.items()}
    as_shares, curves = any(len(own) > 1 for own in labels.values()), {}
    for method, cells in study._cells.items():
        counts = {len(one or ()) for one in labels[method]} or {1}
        if len(counts) > 1:
            raise BadValue(
                f"The games of {method!r} have {min(counts)} to {max(counts)} checkpoints, so they have no aggregate "
                "curve. Select as many in each, or pass statistic=None."
            )
        points = []
        for position in range(counts.pop()):
            at = {game: cell.at(cell.checkpoints and cell.checkpoints[position]) for game, cell in cells.items()}
            sample = Sample(method, at)
            point = sample.replicated(function).interval(confidence)
            points.append(point if callable(statistic) else aggregates.within_limits(point, statistic, sample))
        x: Any = next(iter(labels[method]), None)
        if x is not None and as_shares:
            x = np.mean([_shares_of_training(one) for one in labels[method]], 0)
        curves[method] = Curve(x, stacked(points))
    return curves, as_shares


def profiles(study: Study, thresholds: Any, checkpoint: Any, confidence: float) -> dict[str, Curve]:
    """Returns each method's share of scores above each threshold. By default, those span all scores."""
    study._require_one_scale()
    samples = {method: study._sample(method, checkpoint) for method in study.methods}
    if thresholds is None:
        scores = np.concatenate([game.ravel() for sample in samples.values() for game in sample.scores])
        thresholds = np.linspace(scores.min() - 0.02 * np.ptp(scores), scores.max(), 101)
    levels, curves = np.sort(np.asarray(thresholds, float)), {}
    for method, sample in samples.items():
        band = sample.replicated(functools.partial(aggregates.profile, thresholds=levels)).interval(confidence)
        curves[method] = Curve(levels, as_share(band, sum(game.size for game in sample.scores), confidence))
    return curves


def _shares_of_training(labels: Any) -> np.ndarray:
    is_steps = all(isinstance(label, int | float) for label in labels) and labels[-1] > 0
    return np.divide(labels, labels[-1]) if is_steps else np.arange(1, len(labels) + 1) / len(labels)
