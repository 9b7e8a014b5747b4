"""How a result spreads over its tasks: the mean, percentiles, and the mean of the worst."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxeval._errors import BadValue
from jaxeval._io.table import Column, Table
from jaxeval._io.text import counted
from jaxeval.results import axes
from jaxeval.results.fields import CASE, ResultFields
from jaxeval.results.notes import episode_notes, interval_notes, unit_text
from jaxeval.results.scores import Metric, metric_title, overall, scores_of, sign_of
from jaxeval.results.tables import spread_notes
from jaxeval.stats.extremes import interval_for_choice
from jaxeval.stats.intervals import Interval, t_quantile, upper_level
from jaxeval.stats.moments import average
from jaxeval.stats.scores import Scores

_NUM_REPLICATES = 1000


def tails_table(
    result: ResultFields,
    metric: Metric,
    percentiles: Sequence[float],
    share: float,
    higher_is_better: bool | None,
    population: bool,
    confidence: float,
) -> Table:
    """Does `Result.tails`."""
    if np.ndim(percentiles) != 1 or not all(0 <= one <= 100 for one in percentiles) or not 0 < share <= 1:
        raise BadValue(
            f"percentiles is a list from 0 to 100, and share is above 0 and up to 1. Got {percentiles} and {share}."
        )
    scores, sign, cases = scores_of(result, metric), sign_of(metric, higher_is_better), result.cases
    if axes.further_axes(result) or scores.values.ndim > len(scores.axes):
        raise BadValue(
            "tails needs one number per episode. Select one entry of each axis but seeds, and a scalar metric."
        )
    groups = np.array(cases.member_groups, object)
    grids = {group or "all": cases.grid[:, groups == group] for group in dict.fromkeys(groups)}

    rows = []
    for grid in grids.values():
        by_task, count = scores.pooled(CASE, grid), grid.shape[1]
        in_tail = np.clip(share * count - np.arange(count), 0, 1)[::sign]
        weights = [np.maximum(1 - np.abs(np.arange(count) - (count - 1) * one / 100), 0) for one in percentiles]
        figures = [_of_ranks(by_task, one / one.sum(), population, confidence) for one in (*weights, in_tail)]
        rows.append([overall(result, scores, population, grid).interval(confidence), *figures])

    headers = ["mean", *(f"percentile {one:g}" for one in percentiles), f"worst {100 * share:g}%"]
    by_figure = [jax.tree.map(lambda *leaves: np.array(leaves), *column) for column in zip(*rows, strict=True)]
    sizes = Column(f"{cases.noun}s", [f"{grid.shape[1]:,}" for grid in grids.values()])
    notes = [
        *interval_notes(result, population),
        f"Noise spreads the {cases.noun}s' means apart, so the tails look more extreme than they are. Their intervals "
        "allow for that, and lie to one side.",
        *episode_notes(result),
        *(note for header, one in zip(headers, by_figure, strict=True) for note in spread_notes(header, one)),
    ]
    members = counted(cases.num_members, cases.noun)
    title = f"{result.protocol.agent} on {result.protocol.env}: {metric_title(metric)} over {members}"
    columns = Column("group", list(grids)), sizes, *map(Column.of, headers, by_figure)
    return Table(title, columns, tuple(notes), confidence, unit_text(result, population))


def _of_ranks(by_task: Scores, weights: np.ndarray, population: bool, confidence: float) -> Interval:
    """Returns the sum of the rising task means with `[rank]` weights. Its sources of error add up in squares."""
    means = np.asarray(by_task.estimate().estimate, float)
    estimate, margins = np.sort(means) @ weights if np.isfinite(means).all() else np.nan, []
    for axis in by_task.axes:
        if axis.draw is not None and by_task.counts(axis):
            samples = np.asarray(by_task.means_along(axis))
            shares_noise = axis.shared_along.get(CASE, True)
            margins.append(_margins_of_choice(samples, weights, confidence, shares_noise))
    has_spread = any(one is not None for one in margins)
    if population:
        # With one run of each task, the claim is about what single runs give.
        margins = [one for one in margins if one is not None and np.isfinite(one).all()]
        margins.append(_margins_over_tasks(means, weights, confidence))
        has_spread = np.ptp(means) > 0
    known = [one for one in margins if one is not None]
    below, above = np.sqrt(np.sum(np.square(known), 0)) if has_spread else (np.nan, np.nan)
    floor, ceiling = float(by_task.bounds.min()), float(by_task.bounds.max())
    low, high = np.maximum(estimate - below, floor), np.minimum(estimate + above, ceiling)
    return Interval(estimate, low, high, np.bool_(not has_spread))


def _margins_of_choice(samples: np.ndarray, weights: np.ndarray, confidence: float, shares_noise: bool) -> Any:
    """Returns how far the ends lie below and above, for `[unit, task]` samples; None if they never varied."""
    if len(samples) < 2:
        return np.full(2, np.nan)
    if (samples == samples[:1]).all():
        return None
    means, error = np.sort(samples.mean(0)), math.sqrt(samples.var(0, ddof=1).mean() / len(samples))
    # Tasks within one standard error of a percentile could each be the one, so they all show how it errs.
    ranks, smoothed = np.flatnonzero(weights), weights
    if len(ranks) <= 2:
        near = np.sum(np.abs(means - means @ weights) <= error) // 2
        reach = min(near, len(means) // 10, ranks[0], len(means) - 1 - ranks[-1])
        smoothed = np.convolve(weights, np.ones(2 * reach + 1) / (2 * reach + 1), "same")
    found = jax.device_get(_interval(samples, smoothed, confidence, shares_noise))
    estimate = means @ weights
    below = (estimate if found.low == samples.min() else max(estimate, found.estimate)) - found.low
    above = found.high - (estimate if found.high == samples.max() else min(estimate, found.estimate))
    return np.nan_to_num([below, above])


@functools.partial(jax.jit, static_argnames=("confidence", "shares_noise"))
def _interval(samples: jax.Array, weights: jax.Array, confidence: float, shares_noise: bool) -> Interval:
    def statistic(scores: jax.Array) -> jax.Array:
        return jnp.sum(jnp.sort(average(scores, 0)) * weights)

    return interval_for_choice(statistic, [samples], confidence, shares_noise)


def _margins_over_tasks(means: np.ndarray, weights: np.ndarray, confidence: float) -> np.ndarray:
    """Returns the margins for having drawn these tasks, by the percentile bootstrap."""
    generator, level = np.random.default_rng(0), upper_level(confidence)
    replicates = [np.sort(generator.choice(means, len(means))) @ weights for _ in range(_NUM_REPLICATES)]
    offsets = np.array(replicates) - np.sort(means) @ weights
    # A tail rests on few tasks, so the resamples spread too little.
    ranks = np.flatnonzero(weights).tolist()
    in_tail = max(min(ranks[-1] + 1, len(means) - ranks[0]), 2)
    least = t_quantile(in_tail, level) * np.sqrt(np.mean(offsets**2))
    return np.maximum(np.abs(np.quantile(offsets, [1 - level, level])), least)
