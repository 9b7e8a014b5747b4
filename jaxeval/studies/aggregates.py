"""Statistics of scores by game, in which each game weighs the same whatever its number of seeds.

Each maps `ByGame` scores to `[replicate]` values. With equal numbers of seeds they are those of `jaxeval.stats`.
"""

import functools
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import numpy as np

from jaxeval._errors import BadValue
from jaxeval.stats.intervals import Interval
from jaxeval.studies.bootstrap import ByGame, Sample

Statistic: TypeAlias = Literal["iqm", "mean", "median", "optimality_gap"] | Callable[[Any], Any]


def mean(scores: ByGame) -> np.ndarray:
    return np.mean([game.mean(1) for game in scores], 0)


def median(scores: ByGame) -> np.ndarray:
    return np.median([game.mean(1) for game in scores], 0)


def optimality_gap(scores: ByGame) -> np.ndarray:
    return mean([np.maximum(1 - game, 0) for game in scores])


def iqm(scores: ByGame) -> np.ndarray:
    pooled, counts = np.concatenate(scores, 1), [game.shape[1] for game in scores]
    if len(set(counts)) == 1:
        cut = pooled.shape[1] // 4
        return np.sort(pooled, 1)[:, cut : pooled.shape[1] - cut].mean(1)
    order = np.argsort(pooled, 1)
    weights = np.repeat(1 / np.multiply(counts, len(counts)), counts)[order]
    ends = np.cumsum(weights, 1)
    kept = np.clip(ends, 0.25, 0.75) - np.clip(ends - weights, 0.25, 0.75)
    return np.sum(kept * np.take_along_axis(pooled, order, 1), 1) / 0.5


def profile(scores: ByGame, thresholds: np.ndarray) -> np.ndarray:
    """Returns `[replicate, threshold]` the share of the scores above each."""
    return np.mean([(game[..., None] > thresholds.astype(game.dtype)).mean(1) for game in scores], 0)


BY_NAME = {"median": median, "iqm": iqm, "mean": mean, "optimality_gap": optimality_gap}
TITLES = {"median": "Median", "iqm": "IQM", "mean": "Mean", "optimality_gap": "Optimality gap"}


def on_scores_by_game(statistic: Statistic) -> Callable[[ByGame], np.ndarray]:
    if callable(statistic):
        return functools.partial(_one_by_one, statistic)
    if statistic not in BY_NAME:
        raise BadValue(
            f"A statistic is one of {list(BY_NAME)}, or a function of [seed, game] scores. Got {statistic!r}."
        )
    return BY_NAME[statistic]


def within_limits(interval: Interval, name: str, sample: Sample) -> Interval:
    """Keeps the interval of a named statistic to what the games' bounds allow."""
    limits = np.array([cell.limits[1] for cell in sample.cells.values()])
    least, greatest = limits[:, 0].min(), limits[:, 1].max()
    if name == "optimality_gap":
        least, greatest = max(1 - greatest, 0), max(1 - least, 0)
    return interval.replace(low=np.maximum(interval.low, least), high=np.minimum(interval.high, greatest))


def title_of(statistic: Statistic) -> str:
    return getattr(statistic, "__name__", "statistic") if callable(statistic) else TITLES[statistic]


def as_matrices(scores: ByGame) -> np.ndarray:
    """Returns `[replicate, seed, game]`."""
    counts = sorted({game.shape[1] for game in scores})
    if len(counts) > 1:
        raise BadValue(
            f"The games have {counts[0]} to {counts[-1]} seeds, so their scores make no matrix. Use to_pandas or a "
            f"statistic from {list(BY_NAME)}, or select as many seeds of each."
        )
    return np.stack(scores, -1)


def _one_by_one(statistic: Callable[[Any], Any], scores: ByGame) -> np.ndarray:
    """It may be written in NumPy or in JAX."""
    return np.array([np.asarray(statistic(matrix), float) for matrix in as_matrices(scores)])
