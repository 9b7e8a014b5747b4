"""The intervals of self-play and cross-play, with the member as the unit."""

import functools

import jax
import numpy as np

from jaxeval._errors import BadValue
from jaxeval._io.table import Table
from jaxeval._io.text import counted
from jaxeval.results import parts
from jaxeval.results.axes import further_axes
from jaxeval.results.gaps import Gap
from jaxeval.results.notes import episode_notes
from jaxeval.results.result import Result
from jaxeval.results.scores import metric_title
from jaxeval.stats.intervals import Bounds, Interval, Source, bounds_of_difference, upper_level
from jaxeval.stats.means import Mean
from jaxeval.stats.scores import RUN, Scores


def gap_of(result: Result, by_pair: Scores, metric: str | None, confidence: float) -> Gap:
    """Takes the scores of a pool with itself, whose cases are its pairs, row by row."""
    if further_axes(result) or by_pair.values.ndim > len(by_pair.axes):
        raise BadValue("gap needs one number for each pair. Select one entry of each axis, and a scalar metric.")
    count = result.cases.pool_size
    by_run = np.asarray(by_pair.means_along(by_pair.axis(RUN)), float).reshape(-1, count, count)
    bounds = float(by_pair.bounds.min()), float(by_pair.bounds.max())
    shares_runs = by_pair.axis(RUN).shared_along["case"]

    members = counted(count, "member")
    notes = [f"Intervals are over {members} as training seeds, by a jackknife and a Bayesian bootstrap."]
    if count < 3:
        notes.append("Two members make one pair, so cross-play has no interval. Add a third.")
    title = f"Self-play and cross-play on {result.protocol.env}"
    blank = Table(title, (), (*notes, *episode_notes(result)), confidence, members)
    sample = parts.with_members(result.replace(trajectory=None, history=None), np.array([0]), result.cases.seats)
    return Gap._of(functools.partial(_intervals, by_run, bounds, shares_runs), sample, blank, metric_title(metric))


def _intervals(by_run: np.ndarray, bounds: Bounds, shares_runs: bool, confidence: float) -> list[Interval]:
    """Takes `[run, agent, opponent]` means. Returns self-play, cross-play and their difference."""
    cells, is_other = by_run.mean(0), ~np.eye(by_run.shape[1], dtype=bool)

    def mean_of(by_member: np.ndarray, of_runs: np.ndarray) -> Mean:
        sources = {
            "members": Source(by_member, bounds),
            RUN: Source(of_runs, bounds, is_unit=False, counts=shares_runs),
        }
        return Mean(of_runs.mean(), sources, bounds)  # type: ignore[arg-type]

    own = mean_of(np.diag(cells), np.diagonal(by_run, 0, 1, 2).mean(1))
    others = mean_of(_jackknife_values(cells), by_run[:, is_other].mean(1))
    self_play, cross_play, difference = (
        jax.device_get(one.interval(confidence)) for one in (own, others, own.minus(others))
    )
    if len(cells) < 3 or not np.ptp(cells) > 0:
        return [self_play, cross_play, difference]

    # Where members settle on conventions, the means of the rows can all agree while the pairs do not.
    pairs = ((cells + cells.T) / 2)[np.triu_indices(len(cells), 1)]
    low = _dirichlet_quantile(np.append(pairs, min(pairs.min(), own.estimate)), 1 - upper_level(confidence))
    high = _dirichlet_quantile(np.append(pairs, max(pairs.max(), own.estimate)), upper_level(confidence))
    of_difference = bounds_of_difference((own.estimate, own.estimate), (low, high))
    return [self_play, _spanning(cross_play, low, high), _spanning(difference, *of_difference)]


def _jackknife_values(cells: np.ndarray) -> np.ndarray:
    """Returns `[member]` values that have the mean of the cells off the diagonal, and show its error."""
    count, is_other = len(cells), ~np.eye(len(cells), dtype=bool)
    by_member = np.mean((cells + cells.T) / 2, 1, where=is_other)
    mean = by_member.mean()
    # Leaving out a member moves the mean by 2 / (n - 2) of its gap from it. A pseudo-value is n - 1 times that.
    return mean + (by_member - mean) * (2 * (count - 1) / (count - 2) if count > 2 else np.nan)


def _dirichlet_quantile(values: np.ndarray, probability: float) -> float:
    """Returns that of the mean under Rubin's Bayesian bootstrap, from the beta distribution with its two moments."""
    from scipy import special  # It is slow to import.

    least, span = values.min(), np.ptp(values)
    if not span:
        return least
    mean, variance = np.mean((values - least) / span), np.var(values / span) / (len(values) + 1)
    size = mean * (1 - mean) / variance - 1
    return least + span * special.betaincinv(mean * size, (1 - mean) * size, probability)


def _spanning(found: Interval, low: float, high: float) -> Interval:
    """An interval that was withheld only for want of spread now has one."""
    both = found.estimate, low, high, found.low, found.high
    ends = np.array([end for end in both if not (found.no_spread and np.isnan(end))], found.estimate.dtype)
    return Interval(found.estimate, ends.min(), ends.max(), no_spread=np.False_)
