"""Turns the replicates of a bootstrap into an interval."""

import math
import statistics
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxeval.stats.intervals import Interval, t_quantile, unseen_share, upper_level
from jaxeval.stats.moments import as_float


def expansion_for(num_units: int, level: float) -> float:
    """Returns by how much the replicates of few units spread too little: as a normal interval does beside Student's."""
    if num_units < 2:
        return math.nan
    return math.sqrt(num_units / (num_units - 1)) * t_quantile(num_units, level) / normal_quantile(level)


def normal_quantile(level: float) -> float:
    return statistics.NormalDist().inv_cdf(level)


def percentile_interval(estimate: Any, replicates: Any, level: float) -> Interval:
    """Returns the linear quantiles of `[replicate, ...]` values. NumPy's arrays stay NumPy's."""
    library = _library_of(replicates)
    if library is jnp:
        estimate, replicates = as_float(estimate), as_float(replicates)
    ordered = library.sort(replicates, 0)

    def quantile(probability: float) -> jax.Array:
        index, weight = divmod((len(ordered) - 1) * probability, 1)
        below, above = ordered[int(index)], ordered[min(int(index) + 1, len(ordered) - 1)]
        between = library.where(library.isinf(below), below, below + weight * (above - below)) if weight else below
        return library.where(library.isnan(estimate) | library.isnan(ordered).any(0), np.nan, between)

    return Interval(estimate, quantile(1 - level), quantile(level), ordered[0] == ordered[-1])


def expanded_interval(estimate: Any, replicates: Any, level: float, expansion: Any) -> Interval:
    """Returns the percentile interval, expanded about the estimate.

    Few units give few distinct replicates, whose quantiles stop short. So each side reaches at least as far as a normal
    interval with their spread.
    """
    library, plain = _library_of(replicates), percentile_interval(estimate, replicates, level)
    errors = replicates - library.asarray(plain.estimate)[None]
    least = normal_quantile(level) * library.sqrt(library.mean(errors**2, 0, where=library.isfinite(errors)))
    below = library.maximum(plain.estimate - plain.low, least)
    above = library.maximum(plain.high - plain.estimate, least)
    return plain.replace(low=plain.estimate - expansion * below, high=plain.estimate + expansion * above)


def basic_interval(estimate: jax.Array, replicates: jax.Array, level: float) -> Interval:
    """Returns the percentile interval, reflected in the estimate."""
    plain = percentile_interval(estimate, replicates, level)
    centre = plain.estimate
    return plain.replace(low=centre + (centre - plain.high), high=centre + (centre - plain.low))


def withheld(interval: Interval, where: Any = True) -> Interval:
    library = _library_of(interval.low)
    low, high = (library.where(where, np.nan, end) for end in (interval.low, interval.high))
    return interval.replace(low=low, high=high)


def as_share(interval: Interval, num_scores: int, confidence: float, num_rows: int | None = None) -> Interval:
    """Keeps the interval of a share within 0 and 1, and allows for outcomes that none of the scores showed.

    Where nothing varied, nothing shows whether the scores of a row depend on each other. Then only `num_rows` count.
    """
    library = _library_of(interval.low)
    share, if_flat = interval.estimate, unseen_share(num_rows or num_scores, confidence)
    unseen = library.where(interval.no_spread, if_flat, unseen_share(num_scores, confidence))
    low, high = (library.where(interval.no_spread, share, end) for end in (interval.low, interval.high))
    low, high = library.minimum(low, share - unseen * share), library.maximum(high, share + unseen * (1 - share))
    return interval.replace(low=library.maximum(low, 0), high=library.minimum(high, 1))


def as_profile(band: Interval, num_scores: int, num_rows: int, confidence: float) -> Interval:
    """Makes the band of a performance profile, by rising thresholds, one that never rises. It runs on the host.

    No part is wider than Clopper and Pearson's interval for `num_rows`, which is right if a row's scores all agree.
    """
    from scipy import special  # It is slow to import.

    band = as_share(jax.device_get(band), num_scores, confidence)
    above, level = np.asarray(band.estimate, float) * num_rows, upper_level(confidence)
    floor = np.where(above > 0, special.betaincinv(above, num_rows - above + 1, 1 - level), 0)
    ceiling = np.where(above < num_rows, special.betaincinv(above + 1, num_rows - above, level), 1)
    low, high = np.maximum(band.low, floor), np.minimum(band.high, ceiling)
    return band.replace(low=np.minimum.accumulate(low), high=np.maximum.accumulate(high[::-1])[::-1])


def _library_of(array: Any) -> Any:
    return jnp if isinstance(array, jax.Array) else np
