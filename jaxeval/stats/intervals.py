"""Confidence intervals of a mean."""

import math
import numbers

import jax
import jax.numpy as jnp
from flax import struct
from jax.typing import ArrayLike
from scipy import special

from jaxeval.stats.moments import as_float, average, deviation


class Interval(struct.PyTreeNode):
    """An estimate with its confidence interval. All fields have one shape.

    Attributes:
        estimate: the statistic of the sample.
        low: the lower end; NaN where there is no interval, as with one sample.
        high: likewise, the upper end.
        no_spread: true where the sample shows no variation, so the interval cannot know of rarer outcomes.
    """

    estimate: jax.Array
    low: jax.Array
    high: jax.Array
    no_spread: jax.Array

    def __str__(self) -> str:
        if getattr(self.estimate, "shape", None) != () or isinstance(self.estimate, jax.core.Tracer):
            return repr(self)
        if math.isnan(self.low):
            return f"{self.estimate:.6g} (no interval)"
        return f"{self.estimate:.6g} [{self.low:.6g}, {self.high:.6g}]" + " (no spread)" * bool(self.no_spread)


def mean_interval(samples: ArrayLike, confidence: float = 0.95) -> Interval:
    """Returns the mean of independent samples with Student's t interval, or Wilson's where all are 0 or 1.

    Args:
        samples: `[sample, ...]` one value per independent unit, such as a run. One sample gives no interval.
        confidence: the share of such intervals that should hold the true mean. A Python number.
    """
    samples = as_float(samples)
    if samples.ndim == 0 or len(samples) == 0:
        raise ValueError(f"mean_interval needs one or more samples along the first axis, got shape {samples.shape}.")
    level = upper_level(confidence)
    return _mean_interval(samples, float(special.stdtrit(len(samples) - 1, level)), float(special.ndtri(level)))


def upper_level(confidence: float) -> float:
    """Returns the probability below the upper end of an interval."""
    if not isinstance(confidence, numbers.Real) or not 0 < float(confidence) < 1:
        raise ValueError(f"confidence must be a Python number between 0 and 1, such as 0.95, got {confidence!r}.")
    return (1 + float(confidence)) / 2


@jax.jit
def _mean_interval(samples: jax.Array, t: float, z: float) -> Interval:
    count, estimate = float(len(samples)), average(samples, 0)
    no_spread = jnp.all(samples == samples[0], 0) & (count > 1)
    reach = jnp.where(no_spread, 0, t * deviation(samples, ddof=1) / math.sqrt(count))

    def wilson_low(share: jax.Array) -> jax.Array:
        # This form has no subtraction, so a share of 0 gives exactly 0.
        spread = z * jnp.sqrt(z**2 + 4 * count * share * (1 - share))
        return 2 * count * share**2 / (2 * count * share + z**2 + spread)

    binary = jnp.all((samples == 0) | (samples == 1), 0) & (count > 1)
    share = jnp.mean(samples, 0)
    low = jnp.where(binary, wilson_low(share), estimate - reach)
    high = jnp.where(binary, 1 - wilson_low(1 - share), estimate + reach)
    return Interval(jnp.where(binary, share, estimate), low, high, no_spread)
