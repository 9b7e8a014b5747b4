"""Intervals that hold however often they are looked at."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxeval._arguments import is_concrete
from jaxeval.stats.intervals import Interval, Outcomes, as_samples, upper_level
from jaxeval.stats.moments import average, deviation, running_mean

Bounds = tuple[float, float]

_TIGHTEST_AT = 1000
_FEWEST_UNBOUNDED = 10
# The shares of its capital that each gambler stakes, and the capital that it starts with. Most goes to those who
# win fastest on effects of 0.03 to 1 standard deviation.
_STAKES = np.append(np.geomspace(0.85, 0.04, 12), np.geomspace(0.025, 1e-6, 16))
_CAPITAL = np.append(np.full(12, 0.88 / 12), 0.12 * 0.25 * 0.75 ** np.arange(16))
_HALVINGS = 24


def confidence_sequence(samples: ArrayLike, confidence: float = 0.95, *, bounds: Bounds | None = None) -> Interval:
    """Returns intervals of the mean that all hold together, so that any rule for stopping is safe.

    Entry `i` is for `samples[: i + 1]`. With `bounds`, or for bools, they hold at every size. Without, they are
    asymptotic, and may fail on small samples that are very skewed; they are infinite until there are ten samples with
    some spread. Numbers that so far are all 0 or 1 get intervals that hold either way.

    Args:
        samples: `[sample, ...]` one value per independent unit, in the order in which they came.
        confidence: the chance that no interval ever misses the mean. A Python number.
        bounds: the least and the greatest value that a sample can have. One outside is an error, or NaN under `jit`.
    """
    bounds = (0.0, 1.0) if bounds is None and jnp.asarray(samples).dtype == bool else checked_bounds(bounds)
    require_within(samples := as_samples(samples), bounds)
    return _sequence(samples, 2 - 2 * upper_level(confidence), bounds)


def last_of_sequence(samples: ArrayLike, confidence: float, outcomes: Outcomes) -> Interval:
    """Returns the last entry of the sequence, for samples that are means of the given `outcomes`."""
    samples = as_samples(samples)
    variance = jnp.where(jnp.all(samples == samples[0], 0), 0, jnp.square(deviation(samples)))
    return interval_after(len(samples), average(samples, 0), variance, confidence, outcomes)


def interval_after(count: int, mean: Any, variance: Any, confidence: float, outcomes: Outcomes) -> Interval:
    """As `last_of_sequence`, from the mean of `count` samples and their variance about it."""
    seeming = (-1.0 if outcomes.is_difference else 0.0, 1.0)
    bounds = outcomes.bounds or (seeming if outcomes.has_floor and outcomes.has_ceiling else None)
    return _interval(float(count), mean, variance, 2 - 2 * upper_level(confidence), bounds, outcomes.binary, seeming)


def checked_bounds(bounds: Any) -> Bounds | None:
    if bounds is None:
        return None
    if (
        np.shape(bounds) != (2,)
        or not all(map(is_concrete, bounds))
        or not -math.inf < bounds[0] < bounds[1] < math.inf
    ):
        raise ValueError(f"bounds must be two finite Python numbers, the lower first, such as (0, 1), got {bounds!r}.")
    return float(bounds[0]), float(bounds[1])


def require_within(values: Any, bounds: Bounds | None) -> None:
    if bounds is not None and is_concrete(values) and (outside := _outside(np.asarray(values), bounds)).any():
        raise ValueError(f"The value {np.asarray(values)[outside][0]:g} lies outside the bounds {bounds}. Widen them.")


def _outside(values: Any, bounds: Bounds) -> Any:
    rounding = 1e-6 * (abs(bounds[0]) + abs(bounds[1]))
    return (values < bounds[0] - rounding) | (values > bounds[1] + rounding)


@jax.jit
def _sequence(samples: jax.Array, risk: float, bounds: Bounds | None) -> Interval:
    if bounds is not None:
        samples = jnp.where(_outside(samples, bounds), jnp.nan, samples)
    counts = jnp.arange(1, len(samples) + 1, dtype=samples.dtype).reshape(-1, *[1] * (samples.ndim - 1))
    offsets = samples - samples[0]
    means = running_mean(offsets, 0)
    # Welford's terms are never negative, so their sum loses no digits.
    squares = jnp.cumsum((offsets - jnp.concatenate([means[:1], means[:-1]])) * (offsets - means), 0)
    binary = jnp.cumsum((samples != 0) & (samples != 1), 0) == 0
    return _interval(counts, samples[0] + means, squares / counts, risk, bounds, binary, (0.0, 1.0))


@jax.jit
def _interval(
    count: Any, mean: Any, variance: Any, risk: float, bounds: Bounds | None, binary: Any, seeming: Bounds
) -> Interval:
    """`seeming` are the bounds that outcomes suggest if they are `binary`, and that rarer ones may yet break."""
    if bounds is None:
        radius = _asymptotic_radius(count, variance, risk)
        low, high = jax.lax.cond(
            jnp.any(binary), lambda: _betting(count, mean, variance, risk, seeming), lambda: (mean, mean)
        )
        low = jnp.minimum(mean - radius, jnp.where(binary, low, jnp.inf))
        high = jnp.maximum(mean + radius, jnp.where(binary, high, -jnp.inf))
    else:
        low, high = _betting(count, mean, variance, risk, bounds)
    unknown = jnp.where(jnp.isfinite(mean), 0, jnp.nan)
    return Interval(mean, low + unknown, high + unknown, (variance == 0) & (count > 1))


def _asymptotic_radius(count: Any, variance: jax.Array, risk: float) -> jax.Array:
    """The Gaussian mixture of Waudby-Smith, Arbour, Sinha, Kennedy and Ramdas (2021)."""
    grown = count * (jnp.log1p(-2 * jnp.log(risk)) - 2 * jnp.log(risk)) / _TIGHTEST_AT
    radius = jnp.sqrt(variance / (count - 1) * (1 + 1 / grown) * (jnp.log1p(grown) - 2 * jnp.log(risk)))
    return jnp.where((count >= _FEWEST_UNBOUNDED) & (variance > 0), radius, jnp.inf)


def _betting(count: Any, mean: Any, variance: Any, risk: float, bounds: Bounds) -> tuple[jax.Array, jax.Array]:
    """Rules out the means against which gamblers would have grown rich (Waudby-Smith and Ramdas, 2023).

    On a scale of 0 to 1, staking the share `b` against the mean `c` multiplies a capital by `1 + b (x / c - 1)`. If `c`
    is the truth, the sum of all capitals ever reaches `2 / risk` with a chance of `risk / 2` at most. An inequality of
    Fan, Grama and Liu (2015) bounds each from below by the sample's mean and variance alone.
    """
    width = bounds[1] - bounds[0]
    means, spread = jnp.clip(jnp.stack([mean - bounds[0], bounds[1] - mean]) / width, 0, 1), variance / width**2

    def halve(_: Any, ends: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        gap = means - (candidate := (ends[0] + ends[1]) / 2)
        gain, swing = count * gap / candidate, count * (spread + gap**2) / candidate**2
        stakes = zip(_STAKES.tolist(), _CAPITAL.tolist(), strict=True)
        ruled_out = sum(own * jnp.exp(b * gain + (math.log1p(-b) + b) * swing) for b, own in stakes) >= 2 / risk
        return jnp.where(ruled_out, candidate, ends[0]), jnp.where(ruled_out, ends[1], candidate)

    # The lower end of the bracket is always ruled out, so the interval is rounded outwards.
    above_least, below_greatest = jax.lax.fori_loop(0, _HALVINGS, halve, (jnp.zeros_like(means), means))[0]
    return bounds[0] + width * above_least, bounds[1] - width * below_greatest
