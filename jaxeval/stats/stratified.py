"""The stratified bootstrap of scores by game, on the host. The games may have different seeds.

What is drawn together follows from the axes: seeds with the same draw and label are one trained agent. Where seeds
shared their runs, those are drawn too. The random indices are seeded from the name of the draw, so a method's
intervals are the same whatever else is in a study.
"""

import functools
import zlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from jaxeval.stats.intervals import Interval, t_quantile, unseen_share, upper_level
from jaxeval.stats.replicates import expanded_interval, normal_quantile
from jaxeval.stats.scores import RUN, SEED, Scores

NUM_REPLICATES = 2000
_MOST_BATCHES = 64  # Runs are drawn in batches, so that their number costs nothing.
_ROUNDINGS = 20

ByGame: TypeAlias = list[np.ndarray]
"""For each game, `[replicate, seed]` scores."""


class _Part(NamedTuple):
    """One game's part in a draw: its number of units, and `[replicate]` how far the draw moves its mean."""

    draw: Hashable
    num_units: int
    shifts: np.ndarray


class Sample:
    """The scores of one method, and their resamples. Each game has an axis of runs, and may have one of seeds."""

    def __init__(self, games: Sequence[Scores]) -> None:
        self.games = games
        self.by_game: ByGame = [np.reshape(game.values, (-1, game.values.shape[-1])).mean(1)[None] for game in games]

    @functools.cached_property
    def resampled(self) -> tuple[ByGame, list[_Part]]:
        everyone: dict[Hashable, set[Any]] = {}
        for game in self.games:
            everyone.setdefault(game.unit.draw, set()).update(game.labels(SEED) or ())
        ordered = {draw: tuple(sorted(labels, key=repr)) for draw, labels in everyone.items()}
        resamples, parts = [], []
        for game, (scores,) in zip(self.games, self.by_game, strict=True):
            drawn, unit = np.full((NUM_REPLICATES, 1), scores[0], np.float32), game.unit
            if unit.name == SEED:
                drawn = scores.astype(np.float32)[_seeds_drawn(unit.draw, ordered[unit.draw], tuple(unit.labels))]
                parts.append(_Part(unit.draw, len(scores), drawn.mean(1)))
            if game.counts(game.axis(RUN)):
                errors, draw = _errors_by_batch(game), (game.axis(RUN).draw, game.values.shape[-1])
                parts.append(_Part(draw, len(errors), errors[_indices(draw, len(errors), len(errors))].mean(1)))
                drawn += parts[-1].shifts[:, None]
            resamples.append(drawn)
        return resamples, parts

    @property
    def num_scores(self) -> int:
        return sum(scores.size for scores in self.by_game)

    @property
    def num_units(self) -> int:
        """The independent draws behind the scores."""
        by_draw: dict[Hashable, int] = {}
        for game in self.games:
            by_draw[game.unit.draw] = max(len(game.unit.labels), by_draw.get(game.unit.draw, 0))
        return min(sum(by_draw.values()), self.num_scores)

    def with_unseen_outcomes(self, confidence: float) -> Iterator[ByGame]:
        """Yields, for each draw with games that never varied, `[2 * replicate, seed]` scores by game.

        In those games, as large a share of the seeds as could have gone unseen lies at the lower bound; and in the
        second half of the replicates, at the upper. The replicates round that share in different ways.
        """
        tied: dict[Hashable, list[int]] = {}
        for index, (game, scores) in enumerate(zip(self.games, self.by_game, strict=True)):
            if not np.ptp(scores) and np.isfinite(game.bounds).all() and game.interval(confidence).no_spread:
                tied.setdefault(game.unit.draw, []).append(index)
        roundings = (np.arange(_ROUNDINGS)[:, None] + 0.5) / _ROUNDINGS
        for indices in tied.values():
            moved = [scores.repeat(2 * _ROUNDINGS, 0) for scores in self.by_game]
            for index in indices:
                game, scores = self.games[index], self.by_game[index]
                share, ends = unseen_share(len(game.unit.labels), confidence), (game.bounds.min(), game.bounds.max())
                # Runs only move their mean.
                weights = np.arange(scores.size) + roundings < share * scores.size if SEED in game.names else share
                moved[index] += np.concatenate([weights * (end - moved[index][:_ROUNDINGS]) for end in ends])
            yield moved


def bootstrap_interval(statistic: Callable[..., np.ndarray], samples: Sequence[Sample], confidence: float) -> Interval:
    """Returns the expanded percentile interval of a statistic of one method, or of two.

    `statistic` maps `ByGame` scores, one for each sample, to `[replicate, ...]` values.
    """
    level, estimate = upper_level(confidence), statistic(*(sample.by_game for sample in samples))[0]
    replicates = statistic(*(sample.resampled[0] for sample in samples))
    expansion = _expansion(replicates, samples, level)
    found = expanded_interval(estimate, replicates, level, expansion)
    no_spread = found.no_spread & np.isfinite(expansion)
    low, high = (
        np.where(found.no_spread, np.where(no_spread, estimate, np.nan), end) for end in (found.low, found.high)
    )
    found = allowing_for_ties(Interval(estimate, low, high, no_spread), statistic, samples, confidence)
    says_nothing = no_spread & (found.low == found.high)
    return found.replace(low=np.where(says_nothing, np.nan, found.low), high=np.where(says_nothing, np.nan, found.high))


def allowing_for_ties(
    found: Interval,
    statistic: Callable[..., np.ndarray],
    samples: Sequence[Sample],
    confidence: float,
    skipped: Sequence[Sample] = (),
) -> Interval:
    """Adds in squares what the bounds allow in the games whose seeds all tie, which no resample can show."""
    below, above = found.estimate - found.low, found.high - found.estimate
    for sample in samples:
        for moved in () if sample in skipped else sample.with_unseen_outcomes(confidence):
            unmoved = {one: [scores.repeat(2 * _ROUNDINGS, 0) for scores in one.by_game] for one in samples}
            values = statistic(*(unmoved | {sample: moved}).values())
            shifts = values.reshape(2, _ROUNDINGS, *values.shape[1:]).mean(1) - found.estimate
            below, above = np.hypot(below, np.minimum(shifts.min(0), 0)), np.hypot(above, np.maximum(shifts.max(0), 0))
    return found.replace(low=found.estimate - below, high=found.estimate + above)


def _expansion(replicates: np.ndarray, samples: Sequence[Sample], level: float) -> np.ndarray:
    """Returns by how much the replicates spread too little.

    Degrees of freedom come from the Welch-Satterthwaite formula, with each draw weighted by its share of the bootstrap
    variance. A median depends on few games, and so has few degrees.
    """
    by_draw: dict[Hashable, list[_Part]] = {}
    for sample, sign in zip(samples, (1, -1), strict=False):
        for part in sample.resampled[1]:
            by_draw.setdefault(part.draw, []).append(part._replace(shifts=sign * part.shifts))
    if min(part.num_units for parts in by_draw.values() for part in parts) < 2:
        return np.array(np.nan)
    counts = np.array([_effective_units(parts) for parts in by_draw.values()])
    shifts = np.stack([sum(part.shifts for part in parts) for parts in by_draw.values()], 1).astype(float)
    shifts -= shifts.mean(0)
    covariances = np.tensordot(replicates - replicates[0], shifts, (0, 0))  # [..., draw]
    errors = covariances**2 / np.maximum(np.sum(shifts**2, 0), 1e-30) * counts / (counts - 1)
    shares = np.where(errors.any(-1, keepdims=True), errors, 1)
    shares = shares / shares.sum(-1, keepdims=True)
    t = np.vectorize(t_quantile)(1 + 1 / np.sum(shares**2 / (counts - 1), -1), level)
    return t / normal_quantile(level) / np.sqrt(np.sum(shares * (counts - 1) / counts, -1))


def _effective_units(parts: Sequence[_Part]) -> float:
    """Where games have different numbers of one draw's seeds, each counts by the error that it brings."""
    counts = np.array([part.num_units for part in parts])
    if not np.ptp(counts):
        return float(counts[0])
    return 1 + 1 / np.average(1 / (counts - 1), weights=[part.shifts.std() + 1e-30 for part in parts])


def _errors_by_batch(game: Scores) -> np.ndarray:
    """Returns `[batch]` values whose mean is the error of a resample of the runs."""
    by_run = np.reshape(game.values, (-1, game.values.shape[-1])).mean(0)
    num_batches = min(len(by_run), _MOST_BATCHES)
    starts = np.arange(num_batches) * len(by_run) // num_batches
    errors = np.add.reduceat(by_run - by_run[0] - np.mean(by_run - by_run[0]), starts) * num_batches / len(by_run)
    return errors.astype(np.float32)


@functools.lru_cache(maxsize=256)
def _seeds_drawn(draw: Hashable, everyone: tuple[Any, ...], own: tuple[Any, ...]) -> np.ndarray:
    """Returns `[replicate, seed]` positions among a game's `own` seeds.

    All games read one stream of seeds, and each takes the first that it has. So each gets a plain resample of its own
    seeds, and the games agree as far as they can.
    """
    place_of = {label: place for place, label in enumerate(own)}
    stream = np.array([place_of.get(label, -1) for label in everyone])[_indices(draw, len(everyone), 3 * len(everyone))]
    stream = np.hstack([stream, _indices((draw, own), len(own), len(own))])  # In case the stream has too few.
    return np.take_along_axis(stream, np.argsort(stream < 0, 1, kind="stable")[:, : len(own)], 1)


@functools.lru_cache(maxsize=256)
def _indices(name: Hashable, below: int, count: int) -> np.ndarray:
    """Returns `[replicate, count]` of them."""
    return np.random.default_rng(zlib.crc32(repr(name).encode())).integers(
        below, size=(NUM_REPLICATES, count), dtype="i4"
    )
