"""A mean with its sources of error: its interval, its sums and differences with others, and Welch's test."""

import functools
import math
import operator
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxeval.stats.intervals import Bounds, Interval, Source, interval_from_sources, t_quantile, upper_level
from jaxeval.stats.sequences import last_of_sequence


class Mean(NamedTuple):
    """What `Scores.estimate` gives.

    Attributes:
        estimate: the mean.
        sources: by their draw and its labels. Two means that have one in common are paired on it.
        bounds: those of the mean.
        is_sequential: as in `Scores`.
    """

    estimate: Any
    sources: dict[Hashable, Source]
    bounds: Bounds
    is_sequential: bool = False

    def interval(self, confidence: float) -> Interval:
        sources = list(self.sources.values())
        if self.is_sequential and len(sources) == 1:
            return last_of_sequence(sources[0].samples, confidence, self.bounds)
        return interval_from_sources(self.estimate, sources, confidence, self.bounds)

    def minus(self, other: "Mean") -> "Mean":
        return weighted_sum([self, other], [1.0, -1.0])

    @property
    def has_error(self) -> bool:
        """Whether each source has the two samples that it takes to show one."""
        return all(len(source.samples) > 1 for source in self.sources.values())

    def is_significant(self, confidence: float) -> bool:
        """Says whether Welch's two-sided t-test tells one number from 0. If nothing varied, the bounds decide."""
        samples = [np.asarray(source.samples, float) for source in self.sources.values()]
        variances = np.array([np.var(one - one[0], ddof=1) / len(one) for one in samples])
        if not variances.any():
            found = self.interval(confidence)
            return bool(found.estimate != 0 and not found.low <= 0 <= found.high)
        shares = variances / variances.sum()
        degrees = 1 / np.sum(shares**2 / [len(one) - 1 for one in samples])
        return bool(abs(self.estimate) > t_quantile(degrees + 1, upper_level(confidence)) * math.sqrt(variances.sum()))


def weighted_sum(means: Sequence[Mean], weights: Sequence[float]) -> Mean:
    """Sources with the same draw add up sample by sample, and all others stay apart."""

    def total(terms: Sequence[tuple[float, Any]]) -> Any:
        with np.errstate(invalid="ignore"):
            return functools.reduce(operator.add, (weight * term for weight, term in terms))

    def bounds_of(terms: Sequence[tuple[float, Any]]) -> Bounds:
        low, high = (total([(weight, one.bounds[end ^ (weight < 0)]) for weight, one in terms]) for end in (0, 1))
        return low, high

    terms, by_draw = list(zip(weights, means, strict=True)), dict[Hashable, list[tuple[float, Source]]]()
    for weight, mean in terms:
        for draw, source in mean.sources.items():
            by_draw.setdefault(draw, []).append((weight, source))
    sources = {
        draw: Source(
            samples=total([(weight, source.samples) for weight, source in parts]),
            bounds=bounds_of(parts),
            is_unit=all(source.is_unit for _, source in parts),
            counts=functools.reduce(operator.or_, (source.counts for _, source in parts)),
            is_normal=all(source.is_normal for _, source in parts),
        )
        for draw, parts in by_draw.items()
    }
    estimate = total([(weight, mean.estimate) for weight, mean in terms])
    return Mean(estimate, sources, bounds_of(terms), any(mean.is_sequential for mean in means))
