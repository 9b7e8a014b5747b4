"""How returns change along a run. `curves` are `[run, episode, ...]`, and a whole run is one sample."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxeval._arguments import is_int, positive_int
from jaxeval._errors import BadValue
from jaxeval.stats.intervals import Interval, bounds_of, interval_of_mean
from jaxeval.stats.moments import as_float, average, rough_centre


def adaptation_curve(curves: ArrayLike, window: int = 1, confidence: float = 0.95) -> Interval:
    """Returns the `[episode, ...]` mean with a pointwise band.

    Args:
        curves: `[unit, episode, ...]`, as from `Result.curves`.
        window: each point averages up to so many episodes, which end with its own.
        confidence: the level of the band.
    """
    return interval_of_mean(smoothed(curves, window), confidence, bounds_of(curves))


def smoothed(curves: ArrayLike, window: int) -> jax.Array:
    return _trailing_mean(_as_curves(curves, window), int(window))


def area_under_curve(curves: ArrayLike, confidence: float = 0.95) -> Interval:
    """Returns the sum of `[unit, episode, ...]` curves over their episodes, as an `Interval` over the units.

    Args:
        curves: `[unit, episode, ...]`, as from `Result.curves`.
        confidence: the level of the intervals.
    """
    curves = _as_curves(curves, 1)
    return interval_of_mean(average(curves, 1) * curves.shape[1], confidence)


def adaptation_gain(curves: ArrayLike, window: int = 1, confidence: float = 0.95) -> Interval:
    """Returns the mean of the last `window` episodes minus that of the first, paired within each run.

    Args:
        curves: `[unit, episode, ...]`, as from `Result.curves`.
        window: the episodes that each side averages.
        confidence: the level of the interval.
    """
    curves, window = _as_curves(curves, window), int(window)
    return interval_of_mean(average(curves[:, -window:] - curves[:, :window], 1), confidence)


def episodes_to_reach(curves: ArrayLike, level: ArrayLike, window: int = 1, confidence: float = 0.95) -> Interval:
    """Returns how many episodes pass before `adaptation_curve` is first at `level` or above; infinity if it never is.

    The interval runs from where the top of the band first gets there to where its bottom stays there. For a curve that
    truly rises, it holds the true count with at least the given confidence.

    Args:
        curves: `[unit, episode, ...]`, as from `Result.curves`.
        level: the mean to reach.
        window: the episodes to smooth over.
        confidence: the level of the interval.
    """
    band = adaptation_curve(curves, window, confidence)
    # An episode that never varied beside others that did, as at the start or the end of learning, is taken as it is.
    is_exact = band.no_spread & jnp.isnan(band.low) & ~band.no_spread.all(0)
    low, high = (jnp.where(is_exact, band.estimate, end) for end in (band.low, band.high))

    def first(reached: jax.Array, values: jax.Array) -> jax.Array:
        return jnp.where(jnp.isnan(values).any(0), jnp.nan, jnp.where(reached.any(0), reached.argmax(0), jnp.inf))

    stays = jax.lax.cummin((low >= level).astype(jnp.int32), reverse=True) > 0
    ends = first(high >= level, high), first(stays, low)
    return Interval(first(band.estimate >= level, band.estimate), *ends, band.no_spread.all(0))


class SwitchResponse(NamedTuple):
    """What happens around a change of opponent. Without a usable switch, the figures are NaN.

    Attributes:
        curve: `[window + span]` the mean by episode. The new opponent arrives at index `window`.
        drop: the `window` episodes before the switch, minus the first `window` after it.
        recovery: the last `window` episodes of the `span`, minus its first.
        num_switches: the switches used: those with no other switch, nor an end of the run, inside that range.
    """

    curve: Interval
    drop: Interval
    recovery: Interval
    num_switches: jax.Array


def switch_response(
    values: ArrayLike, opponents: ArrayLike, *, window: int, span: int, confidence: float = 0.95
) -> SwitchResponse:
    """Lines up the episodes around every switch, wherever it falls in its run.

    Args:
        values: `[run, case, episode]` returns or a metric.
        opponents: `[run, case, episode]` who was met.
        window: the episodes that each side of a difference averages.
        span: the episodes to follow after a switch.
        confidence: the level of the intervals.
    """
    values, opponents = as_float(values), jnp.asarray(opponents)
    if values.ndim != 3 or values.shape != opponents.shape:
        raise BadValue(f"values and opponents must be [run, case, episode], got {values.shape} and {opponents.shape}.")
    window, span = positive_int("window", window), positive_int("span", span)
    if not window <= span <= values.shape[2] - window:
        raise BadValue(
            f"window={window} and span={span} must have 1 <= window <= span, and together fit in the "
            f"{values.shape[2]} episodes."
        )
    curves, counts = _aligned(values, opponents, window, span)
    before, after, late = (average(curves[:, start : start + window], 1) for start in (0, window, span))
    figures = (interval_of_mean(samples, confidence) for samples in (curves, before - after, late - after))
    # Switches within a single run say nothing of the spread between runs.
    unknown = jnp.where(jnp.sum(counts > 0) > 1, 0, jnp.nan)
    curve, drop, recovery = (one.replace(low=one.low + unknown, high=one.high + unknown) for one in figures)
    return SwitchResponse(curve, drop, recovery, counts.sum())


@functools.partial(jax.jit, static_argnames=("window", "span"))
def _aligned(values: jax.Array, opponents: jax.Array, window: int, span: int) -> tuple[jax.Array, jax.Array]:
    """Returns `[run, window + span]` samples whose mean weighs every switch alike, and the switches of each run."""
    segment = jnp.cumsum(jnp.diff(opponents, prepend=opponents[..., :1]) != 0, -1)
    starts = values.shape[2] - window - span + 1

    def shifted(array: jax.Array, offset: ArrayLike) -> jax.Array:
        return jax.lax.dynamic_slice_in_dim(array, jnp.asarray(offset), starts, axis=2)

    first, before, after, last = (shifted(segment, offset) for offset in (0, window - 1, window, window + span - 1))
    usable = (first == before) & (before != after) & (after == last)
    counts = usable.sum((1, 2))

    def at_offset(offset: jax.Array) -> jax.Array:
        # The usual linearisation of a ratio of sums, since runs may differ in their number of switches.
        centre = jnp.mean(shifted(values, offset), where=usable)
        residuals = jnp.sum(shifted(values, offset) - centre, (1, 2), where=usable)
        return centre + residuals / counts.mean()

    return jax.lax.map(at_offset, jnp.arange(window + span)).T, counts


def _as_curves(curves: ArrayLike, window: int) -> jax.Array:
    curves = as_float(curves)
    if curves.ndim < 2:
        raise BadValue(f"curves need the axes [run, episode], as result.curves() gives, got shape {curves.shape}.")
    if not is_int(window) or not 1 <= window <= curves.shape[1]:
        raise BadValue(f"window must be an integer from 1 to the {curves.shape[1]} episodes, got {window!r}.")
    return curves


@functools.partial(jax.jit, static_argnames="window")
def _trailing_mean(curves: jax.Array, window: int) -> jax.Array:
    if window == 1:
        return curves
    curves = jnp.moveaxis(curves, 1, -1)
    centre, ones = rough_centre(curves, -1), (1,) * (curves.ndim - 1)
    padding = [(0, 0)] * len(ones) + [(window - 1, 0)]
    sums = jax.lax.reduce_window(curves - centre, 0.0, jax.lax.add, (*ones, window), (*ones, 1), padding)
    return jnp.moveaxis(centre + sums / jnp.minimum(jnp.arange(curves.shape[-1]) + 1, window), -1, 1)
