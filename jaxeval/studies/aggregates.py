"""Statistics of scores by game, in which each game weighs the same whatever its number of seeds.

Each maps `ByGame` scores to `[replicate]` values. With equal numbers of seeds they are those of `jaxeval.stats`.
"""

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeAlias

import jax
import numpy as np

from jaxeval._errors import BadValue
from jaxeval._tracing.programs import traced
from jaxeval.stats.extremes import chooses_tasks, interval_for_choice
from jaxeval.stats.intervals import Interval
from jaxeval.stats.means import Mean, weighted_sum
from jaxeval.stats.replicates import as_share
from jaxeval.stats.scores import SEED
from jaxeval.stats.stratified import ByGame, Sample, allowing_for_ties, bootstrap_interval
from jaxeval.studies.checkpoints import Point
from jaxeval.studies.grid import Grid

Statistic: TypeAlias = Literal["iqm", "mean", "median", "optimality_gap"] | Callable[[Any], Any]

NO_FIGURE = Interval(np.float64(np.nan), np.float64(np.nan), np.float64(np.nan), no_spread=np.False_)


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


def improvement(ours: ByGame, theirs: ByGame) -> np.ndarray:
    """Returns the chance that one of our seeds beats one of theirs, on a random game. A tie counts half."""

    def on_one_game(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        half_wins = sum((x > rival[:, None]).sum(1) + (x >= rival[:, None]).sum(1) for rival in y.T)
        return half_wins / (2 * x.shape[1] * y.shape[1])

    return np.mean(list(map(on_one_game, ours, theirs)), 0)


def interval_of(
    grid: Grid, points: Mapping[str, Mapping[str, Point]], statistic: Statistic, confidence: float
) -> Interval:
    """Returns the aggregate of the one method among `points`, or that of the first of two minus that of the second."""
    grid.require_one_scale()
    if statistic == "optimality_gap" and not grid.is_normalized:
        raise BadValue("The optimality gap is the shortfall from a score of 1. Give the study bounds.")
    if any(len(own) < len(grid.games) for own in points.values()):
        return NO_FIGURE
    samples = [Sample([point.scores for point in own.values()]) for own in points.values()]
    return of_samples(statistic, samples, confidence)


def of_samples(statistic: Statistic, samples: Sequence[Sample], confidence: float) -> Interval:
    """As `interval_of`. A mean over one draw of seeds gets the interval of any other mean, and the rest a bootstrap."""
    if not callable(statistic) and statistic not in BY_NAME:
        raise BadValue(
            f"A statistic is one of {list(BY_NAME)}, or a function of [seed, game] scores. Got {statistic!r}."
        )
    function = functools.partial(_one_by_one, statistic) if callable(statistic) else BY_NAME[statistic]

    def of_all(*by_game: Any) -> Any:
        return functools.reduce(np.subtract, map(function, by_game))

    if callable(statistic) and (found := _interval_for_choice(statistic, samples, confidence)) is not None:
        return found
    if all(_is_a_plain_mean(statistic, sample) for sample in samples):
        means = [
            weighted_sum([one.estimate() for one in own.games], [1 / len(own.games)] * len(own.games))
            for own in samples
        ]
        found = jax.device_get(functools.reduce(Mean.minus, means).interval(confidence))
        allowed_for = [
            sample for sample, mean in zip(samples, means, strict=True) if mean.interval(confidence).no_spread
        ]
        found = allowing_for_ties(found, of_all, samples, confidence, skipped=allowed_for)
    else:
        found = bootstrap_interval(of_all, samples, confidence)
    return found if callable(statistic) or len(samples) > 1 else _within_limits(found, statistic, samples[0])


def chance_of_beating(
    grid: Grid, points: Mapping[str, Mapping[str, Point]], confidence: float, games: Sequence[str] | None = None
) -> Interval:
    """Returns the probability of improvement of the first of two methods over the second, in some games or in all."""
    signs = {game: grid.sign(game) for game in games or grid.games}
    if not all(game in own for own in points.values() for game in signs):
        return NO_FIGURE
    samples = [
        Sample([own[game].scores.normalized(0, sign) for game, sign in signs.items()]) for own in points.values()
    ]
    found = bootstrap_interval(improvement, samples, confidence)
    return as_share(found, min(one.num_scores for one in samples), confidence, min(one.num_units for one in samples))


def _is_a_plain_mean(statistic: Statistic, sample: Sample) -> bool:
    units = {(game.unit.draw, game.unit.labels) for game in sample.games}
    is_of_one_score = len(sample.games) == 1 and SEED not in sample.games[0].names and statistic == "iqm"
    return is_of_one_score or (
        len(units) == 1 and (statistic == "mean" or (statistic == "median" and len(sample.games) < 3))
    )


def _interval_for_choice(
    statistic: Callable[..., Any], samples: Sequence[Sample], confidence: float
) -> Interval | None:
    """Returns None unless the statistic chooses among the games, as `stats.worst_case` does."""
    matrices = [as_matrices(sample.by_game)[0] for sample in samples]
    try:
        chooses = any(chooses_tasks(traced(statistic, matrices[0]), matrices[:1]))
    except (TypeError, IndexError):  # It is written in NumPy.
        return None
    if not chooses:
        return None

    def of_all(*scores: Any) -> Any:
        return functools.reduce(operator.sub, map(statistic, scores))

    if min(map(len, matrices)) < 2:
        return NO_FIGURE.replace(estimate=np.asarray(of_all(*matrices)))
    are_together = any(len({game.unit.draw for game in sample.games}) < len(sample.games) for sample in samples)
    return jax.device_get(interval_for_choice(of_all, list(map(jax.numpy.asarray, matrices)), confidence, are_together))


def _within_limits(interval: Interval, name: str, sample: Sample) -> Interval:
    """Keeps the interval of a named statistic to what the games' bounds allow."""
    least, greatest = min(game.bounds.min() for game in sample.games), max(game.bounds.max() for game in sample.games)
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
