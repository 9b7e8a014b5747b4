"""Intervals that hold however often they are looked at."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxeval.stats.intervals import Bounds, Interval, as_samples, bounds_of, is_outside, require_within, upper_level
from jaxeval.stats.moments import average, deviation, running_mean

_TIGHTEST_AT = 1000
_FEWEST_UNBOUNDED = 10
_MANY_EVENTS = 50  # Of the largest size seen. From here on, their sum is close to normal.
# The shares of its capital that each gambler stakes, and the capital that it starts with. Most goes to those who
# win fastest on effects of 0.03 to 1 standard deviation.
_STAKES = np.append(np.geomspace(0.85, 0.04, 12), np.geomspace(0.025, 1e-6, 16))
_CAPITAL = np.append(np.full(12, 0.88 / 12), 0.12 * 0.25 * 0.75 ** np.arange(16))
_HALVINGS = 24


class Moments(NamedTuple):
    """All that a sequence needs to know of the samples so far. The variance has the divisor `size`."""

    size: Any
    mean: Any
    variance: Any
    least: Any
    greatest: Any


def confidence_sequence(samples: ArrayLike, confidence: float = 0.95, *, bounds: Bounds | None = None) -> Interval:
    """Returns simultaneous intervals of the mean, so that any rule for stopping is safe.

    Entry `i` is for `samples[: i + 1]`. With `bounds`, or for bools, they hold at every size. Without, they are
    asymptotic: they fail while a rare, large outcome has not yet come up. They are then infinite until there are ten
    samples with some spread.

    Args:
        samples: `[sample, ...]` one value per independent unit, in the order in which they came.
        confidence: the chance that no interval ever misses the mean. A Python number.
        bounds: the least and the greatest value that a sample can have. One outside is an error, or NaN under `jit`.
    """
    bounds = bounds_of(samples, bounds)
    samples = as_samples(samples)
    require_within(samples, bounds)
    return interval_after(_running_moments(samples, bounds), confidence, bounds)


def last_of_sequence(samples: ArrayLike, confidence: float, bounds: Bounds) -> Interval:
    """Returns the last entry of the sequence. The bounds broadcast against one sample."""
    return interval_after(_moments(as_samples(samples)), confidence, bounds)


def interval_after(moments: Moments, confidence: float, bounds: Bounds) -> Interval:
    return _interval(moments, 2 - 2 * upper_level(confidence), bounds)


@jax.jit
def _moments(samples: jax.Array) -> Moments:
    least, greatest = samples.min(0), samples.max(0)
    variance = jnp.where(least == greatest, 0, jnp.square(deviation(samples)))
    return Moments(float(len(samples)), average(samples, 0), variance, least, greatest)


@jax.jit
def _running_moments(samples: jax.Array, bounds: Bounds) -> Moments:
    samples = jnp.where(is_outside(samples, bounds), jnp.nan, samples)
    counts = jnp.arange(1, len(samples) + 1, dtype=samples.dtype).reshape(-1, *[1] * (samples.ndim - 1))
    offsets = samples - samples[:1]
    means = running_mean(offsets, 0)
    # Welford's terms are never negative, so their sum loses no digits.
    squares = jnp.cumsum((offsets - jnp.concatenate([means[:1], means[:-1]])) * (offsets - means), 0)
    return Moments(counts, samples[:1] + means, squares / counts, jax.lax.cummin(samples), jax.lax.cummax(samples))


@jax.jit
def _interval(moments: Moments, risk: float, bounds: Bounds) -> Interval:
    """Without bounds it is asymptotic. If a few samples make up the spread, their range serves as bounds too."""
    mean, variance = moments.mean, moments.variance
    count, *ends = (jnp.broadcast_to(jnp.asarray(one, mean.dtype), mean.shape) for one in (moments.size, *bounds))
    bounds = ends[0], ends[1]
    is_bounded = jnp.isfinite(bounds[1] - bounds[0])
    radius = jnp.where(is_bounded, 0, _asymptotic_radius(count, variance, risk))
    largest_gap = jnp.maximum(moments.greatest - mean, mean - moments.least)
    bets = is_bounded | (_MANY_EVENTS * largest_gap**2 > count * variance)
    seen = jnp.where(is_bounded, bounds[0], moments.least), jnp.where(is_bounded, bounds[1], moments.greatest)
    low, high = jnp.where(bets, jnp.stack(_betting(count, mean, variance, risk, seen)), mean)
    low = jnp.maximum(jnp.minimum(low, mean - radius), bounds[0])
    high = jnp.minimum(jnp.maximum(high, mean + radius), bounds[1])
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
    means = jnp.clip(jnp.stack([mean - bounds[0], bounds[1] - mean]) / width[None], 0, 1)
    count, spread = count[None], (variance / width**2)[None]

    def halve(_: Any, ends: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        candidate = (ends[0] + ends[1]) / 2
        gap = means - candidate
        gain, swing = count * gap / candidate, count * (spread + gap**2) / candidate**2
        stakes = zip(_STAKES.tolist(), _CAPITAL.tolist(), strict=True)
        ruled_out = sum(own * jnp.exp(b * gain + (math.log1p(-b) + b) * swing) for b, own in stakes) >= 2 / risk
        return jnp.where(ruled_out, candidate, ends[0]), jnp.where(ruled_out, ends[1], candidate)

    # The lower end of the bracket is always ruled out, so the interval is rounded outwards.
    above_least, below_greatest = jax.lax.fori_loop(0, _HALVINGS, halve, (jnp.zeros_like(means), means))[0]
    return bounds[0] + width * above_least, bounds[1] - width * below_greatest
