"""The confidence interval of a mean."""

import functools
import math
import numbers
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.typing import ArrayLike

from jaxeval._arguments import is_concrete
from jaxeval._errors import BadValue
from jaxeval.stats.moments import as_float, average, deviation, library_for, mean_over

Bounds: TypeAlias = tuple[Any, Any]
"""The least and the greatest value that is possible. Either may be infinite."""

UNBOUNDED = (-math.inf, math.inf)
OF_A_SHARE = (0.0, 1.0)


class Interval(struct.PyTreeNode):
    """An estimate with its confidence interval. All fields are JAX's or NumPy's arrays, of one shape.

    Attributes:
        estimate: the statistic of the sample.
        low: the lower end; NaN where there is no interval, as with one sample.
        high: the upper end.
        no_spread: true where the sample never varied. The ends then come from known bounds, or are NaN.
    """

    estimate: Any
    low: Any
    high: Any
    no_spread: Any

    def __str__(self) -> str:
        if getattr(self.estimate, "shape", None) != () or isinstance(self.estimate, jax.core.Tracer):
            return repr(self)
        if math.isnan(self.low):
            return f"{self.estimate:.6g} (no interval{': it never varied' if self.no_spread else ''})"
        return f"{self.estimate:.6g} [{self.low:.6g}, {self.high:.6g}]" + (" (no spread)" if self.no_spread else "")


class Source(NamedTuple):
    """One random draw behind a mean, such as that of the seeds, of the runs or of the opponents.

    Attributes:
        samples: `[draw, ...]` the mean for each.
        bounds: those of a sample.
        is_unit: whether these are the mean's units. Any other source only adds the error that it shows.
        counts: false where its error is already in another source. It may be traced.
        is_normal: whether the samples stand in for a mean and a deviation, and so get Student's plain interval.
    """

    samples: Any
    bounds: Bounds = UNBOUNDED
    is_unit: Any = True
    counts: Any = True
    is_normal: bool = False


def mean_interval(samples: ArrayLike, confidence: float = 0.95, *, bounds: Bounds | None = None) -> Interval:
    """Returns the mean of independent samples, with Student's t interval widened for skew and rare outcomes.

    Args:
        samples: `[sample, ...]` one value per independent unit, such as a run. One sample gives no interval.
        confidence: the share of such intervals that should hold the true mean. A Python number.
        bounds: the least and the greatest value that a sample can have. Bools need none. Samples that never varied
            get an interval from these, and none without.
    """
    bounds = bounds_of(samples, bounds)
    samples = as_samples(samples)
    require_within(samples, bounds)
    return interval_of_mean(samples, confidence, bounds)


def interval_of_mean(samples: ArrayLike, confidence: float, bounds: Bounds = UNBOUNDED) -> Interval:
    """As `mean_interval`, with bounds that broadcast against one sample."""
    samples = as_samples(samples)
    return interval_from_sources(mean_over(samples, 0), [Source(samples, bounds)], confidence, bounds)


def interval_from_sources(estimate: Any, sources: Sequence[Source], confidence: float, bounds: Bounds) -> Interval:
    """Returns the interval of a mean with several sources of error. Their squared margins add up on each side.

    Each keeps its own degrees of freedom. Pooling them, as Welch does, covers too little with two or three seeds.
    """
    level = upper_level(confidence)
    counts = [len(source.samples) for source in sources]
    quantiles = [(t_quantile(count, level), t_quantile(count + 1, level)) for count in counts]
    unseen = [unseen_share(count, confidence) for count in counts]
    arguments = estimate, list(sources), quantiles, unseen, bounds
    solve = _interval_by_numpy if library_for(*jax.tree.leaves(arguments)) is np else _compiled_interval
    return solve(*arguments)


def unseen_share(count: int, confidence: float) -> float:
    """Returns how likely an outcome can be that none of `count` samples showed."""
    return 1 - (1 - upper_level(confidence)) ** (1 / count)


def simultaneous(confidence: float, count: int) -> float:
    """Returns the level for each of `count` simultaneous intervals (Bonferroni)."""
    return confidence if count == 1 else 1 - 2 * (1 - upper_level(confidence)) / count


def upper_level(confidence: float) -> float:
    """Returns the probability below the upper end of an interval."""
    if not isinstance(confidence, numbers.Real) or not 0 < float(confidence) < 1:
        raise BadValue(f"confidence must be a Python number between 0 and 1, such as 0.95, got {confidence!r}.")
    return (1 + float(confidence)) / 2


def as_samples(samples: ArrayLike) -> jax.Array:
    samples = as_float(samples)
    if samples.ndim == 0 or len(samples) == 0:
        raise BadValue(f"An interval needs one or more samples along the first axis, got shape {samples.shape}.")
    return samples


def t_quantile(count: float, level: float) -> float:
    from scipy import special  # It would add a third to the time of importing jaxeval.

    return float(special.stdtrit(count - 1, level)) if count > 1 else math.nan


def bounds_of(samples: ArrayLike, given: Bounds | None = None) -> Bounds:
    """Returns the bounds that a user has given, or else those that the dtype shows."""
    dtype = samples.dtype if hasattr(samples, "dtype") else jnp.asarray(samples).dtype
    return checked_bounds(given) or (OF_A_SHARE if dtype == np.bool_ else UNBOUNDED)


def bounds_of_difference(first: Bounds, second: Bounds) -> Bounds:
    return first[0] - second[1], first[1] - second[0]


def checked_bounds(bounds: Any) -> Bounds | None:
    if bounds is None:
        return None
    is_pair = np.shape(bounds) == (2,) and all(map(is_concrete, bounds))
    if not is_pair or not -math.inf < bounds[0] < bounds[1] < math.inf:
        raise BadValue(f"bounds must be two finite Python numbers, the lower first, such as (0, 1), got {bounds!r}.")
    return float(bounds[0]), float(bounds[1])


def require_within(values: Any, bounds: Bounds) -> None:
    if bounds != UNBOUNDED and is_concrete(values) and (outside := is_outside(np.asarray(values), bounds)).any():
        raise BadValue(f"The value {np.asarray(values)[outside][0]:g} lies outside the bounds {bounds}. Widen them.")


def is_outside(values: Any, bounds: Bounds) -> Any:
    """It allows for the rounding of a long sum."""
    low, high = bounds
    return (values < low - 1e-5 * (1e-2 + abs(low))) | (values > high + 1e-5 * (1e-2 + abs(high)))


def _interval_by_numpy(estimate: Any, *others: Any) -> Interval:
    def widened(leaf: Any) -> np.ndarray:
        array = np.asarray(leaf)
        return array if array.dtype == np.bool_ else array.astype(float)

    with np.errstate(all="ignore"):
        found = _interval(np, *jax.tree.map(widened, (estimate, *others)))
    narrowed = functools.partial(np.asarray, dtype=jnp.result_type(estimate))
    ends = {name: narrowed(getattr(found, name)) for name in ("estimate", "low", "high")}
    return jax.device_put(found.replace(**ends))


def _interval(
    library: Any, estimate: Any, sources: list[Source], quantiles: list[Any], unseen: list[float], bounds: Bounds
) -> Interval:
    """`library` is `jax.numpy`, or NumPy with arrays of float64."""
    are_flat = [library.all(one.samples == one.samples[:1], 0) & (len(one.samples) > 1) for one in sources]
    others_vary = no_spread = library.zeros(library.shape(estimate), bool)
    for source, is_flat in zip(sources, are_flat, strict=True):
        others_vary = others_vary | (~is_flat & source.counts & library.logical_not(source.is_unit))

    below = above = library.zeros_like(estimate)
    for source, is_flat, ts, share in zip(sources, are_flat, quantiles, unseen, strict=True):
        samples = source.samples
        floor, ceiling = (library.broadcast_to(end, samples.shape[1:]) for end in source.bounds)
        shows_nothing = is_flat & source.is_unit & ~others_vary
        margins = library.where(is_flat, 0, _margins(library, source._replace(bounds=(floor, ceiling)), *ts))
        to_the_bounds = library.stack([samples[0] - floor, ceiling - samples[0]])
        margins = library.where(shows_nothing, share * to_the_bounds, margins)
        margins = library.where(source.counts, margins, 0)
        below, above = library.hypot(below, margins[0]), library.hypot(above, margins[1])
        no_spread = no_spread | shows_nothing

    unknown = library.where(library.isfinite(below + above), 0, library.nan)
    floor, ceiling = (library.broadcast_to(end, library.shape(estimate)) for end in bounds)
    low = library.minimum(library.maximum(estimate - below, floor), estimate)
    high = library.maximum(library.minimum(estimate + above, ceiling), estimate)
    return Interval(estimate, low + unknown, high + unknown, no_spread)


_compiled_interval = jax.jit(functools.partial(_interval, jnp))


def _margins(library: Any, source: Source, t: float, t_with_one_more: float) -> jax.Array:
    """Returns how far the `[2, ...]` ends lie below and above the mean.

    Each is Student's, or if that is further, Student's after one more sample like the most extreme on that side.
    """
    samples, bounds = source.samples, source.bounds
    count, least, greatest = len(samples), samples.min(0), samples.max(0)
    if library is np:
        mean, spread = samples.mean(0), samples.std(0) * math.sqrt(count / max(count - 1, 1))
    else:
        mean, spread = average(samples, 0), deviation(samples, ddof=1)
    # Where most samples tie at one end, they say nothing of that side. A rare outcome may be as large as on the other.
    lowest = library.where(library.mean(samples == least[None], 0) > 0.5, least - (greatest - least), least)
    highest = library.where(library.mean(samples == greatest[None], 0) > 0.5, greatest + (greatest - least), greatest)
    gaps = library.stack([mean - library.maximum(lowest, bounds[0]), library.minimum(highest, bounds[1]) - mean])

    spread_with_one_more = library.hypot(spread[None] * math.sqrt(1 - 1 / count), gaps / math.sqrt(count + 1))
    with_one_more = gaps / (count + 1) + t_with_one_more * spread_with_one_more / math.sqrt(count + 1)
    return library.maximum(t * spread[None] / math.sqrt(count), library.where(source.is_normal, 0, with_one_more))
