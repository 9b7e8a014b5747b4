"""Rates the agents of a cross-play by one method, and says how sure that is."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxeval._errors import BadValue
from jaxeval.ratings.elo import POINTS
from jaxeval.ratings.methods import METHODS
from jaxeval.ratings.pairs import Pairs, Tallies
from jaxeval.ratings.refitting import chances_and_curvature, refitted
from jaxeval.stats.extremes import bounds_of_all_means
from jaxeval.stats.intervals import (
    Bounds,
    Interval,
    bounds_of_difference,
    interval_of_mean,
    simultaneous,
    upper_level,
)
from jaxeval.stats.replicates import stretch_for, stretched_interval, withheld

FEWEST_RUNS = 4  # Resamples of fewer give intervals from half to ten times the right width.


class Rated(NamedTuple):
    """`[agent]` ratings, with the best and the worst rank that the runs leave possible, and what to say of them."""

    rating: Any
    best_rank: np.ndarray
    worst_rank: np.ndarray
    notes: list[str]

    def without_intervals(self, reason: str) -> "Rated":
        count = len(self.best_rank)
        return Rated(withheld(self.rating), np.ones(count, int), np.full(count, count), [reason])


class Asked(NamedTuple):
    """The options of `CrossPlay.ratings`. `anchor` is an agent's index, or None."""

    method: str
    settings: dict[str, Any]
    anchor: int | None
    key: jax.Array
    num_replicates: int
    confidence: float
    progress: bool


def rated_by_resampling(asked: Asked, tallies: Tallies, pairs: Pairs) -> Rated:
    """Takes `[run, pair]` tallies. A resample draws whole runs, so the games of one deal stay together."""
    num_runs, is_elo = len(tallies.wins), asked.method == "bradley_terry"
    shape = asked.num_replicates if num_runs >= FEWEST_RUNS else 2, num_runs
    drawn = np.asarray(jax.random.randint(asked.key, shape, 0, num_runs))
    weights = np.stack([np.ones(num_runs), *(np.bincount(one, minlength=num_runs) for one in drawn)]).astype(np.float32)
    found = refitted(asked.method, asked.settings, tallies, pairs, weights, asked.progress)

    has_unbeaten = is_elo and np.isnan(found[0]).any()
    notes = [f"Intervals and possible ranks come from {asked.num_replicates:,} resamples of the runs."]
    if is_elo and np.isnan(found).any():
        if "prior" in asked.settings:
            raise BadValue(
                "Some agents never lost or drew, in the runs or in a resample. Leave out prior, or raise it."
            )
        one_virtual_draw = {"prior": 0.5 / (pairs.shape[0] - 1)}
        found = refitted(asked.method, one_virtual_draw, tallies, pairs, weights, asked.progress)
        notes.append("Some agents never lost to the rest, or next to never. Each was given one virtual draw.")

    limits = METHODS[asked.method].limits
    if asked.anchor is not None:
        found, limits = found - found[:, asked.anchor, None], bounds_of_difference(limits, limits)
    estimate, replicates, level = found[0], found[1:], upper_level(asked.confidence)
    stretch = stretch_for(num_runs, level)
    rating = stretched_interval(estimate, replicates, level, stretch)
    unseen = _unseen_elo(estimate, tallies, pairs, asked, rating.no_spread.all()) if is_elo else np.zeros(len(estimate))
    ends = estimate - np.hypot(estimate - rating.low, unseen), estimate + np.hypot(rating.high - estimate, unseen)
    low, high = np.clip(ends, *limits)
    ranks = _possible_ranks(estimate, replicates, asked.confidence, stretch)
    rated = Rated(rating.replace(low=low, high=high), *ranks, notes)
    if num_runs < FEWEST_RUNS:
        reason = f"With fewer than {FEWEST_RUNS} runs there is no interval. Play more runs, each with fewer episodes."
        return rated.without_intervals(reason)
    if has_unbeaten:
        reason = "The true gaps to them could be of any size, so there are no intervals. Add opponents closer to them."
        return rated._replace(rating=withheld(rated.rating), notes=[*notes, reason])
    return rated


def _unseen_elo(elo: np.ndarray, tallies: Tallies, pairs: Pairs, asked: Asked, never_varied: bool) -> np.ndarray:
    """Returns `[agent]` how far decisive games that no run showed could move each rating, where most games are drawn.

    An event that was not seen can still be expected 3.7 times, at 95%. If nothing varied, the event may be a whole run.
    """
    games = pairs.as_matrix((tallies.wins + tallies.draws + tallies.losses).sum(0) * (pairs.rows != pairs.columns))
    covariance = np.linalg.pinv(chances_and_curvature(elo, games + 1e-9)[1], hermitian=True)
    covariance -= covariance.mean()
    levers = np.diag(covariance)
    if asked.anchor is not None:
        levers = levers + levers[asked.anchor] - 2 * covariance[asked.anchor]
    drawn = pairs.sum_by_agent(tallies.draws.sum(0) * (pairs.rows != pairs.columns)) / games.sum(1)
    games_at_once = games.max() / len(tallies.wins) if never_varied else 1
    return POINTS * levers * -math.log(1 - upper_level(asked.confidence)) * games_at_once * drawn / 2


def rated_by_returns(asked: Asked, payoffs: np.ndarray, bounds: Bounds) -> Rated:
    """Rates by `[run, agent, opponent]` returns. The intervals are those of means, and need no resampling."""
    (num_runs, num_agents, num_opponents), means, anchor = payoffs.shape, payoffs.mean(2), asked.anchor

    def at_level(level: float) -> Any:
        if asked.method == "mean_return":
            return interval_of_mean(means, level, bounds)
        # The least of noisy means is too low. The least of bounds that all hold together is not.
        mean = interval_of_mean(means, simultaneous(level, 2), bounds)
        cells = bounds_of_all_means(jnp.asarray(payoffs.swapaxes(1, 2)), simultaneous(level, 2), num_opponents)
        estimate, low, high = (getattr(mean, end) + getattr(cells, end).min(0) for end in ("estimate", "low", "high"))
        return Interval(estimate, low, high, mean.no_spread)

    def minus_the_anchor(level: float) -> Interval:
        if asked.method == "mean_return":
            gaps = interval_of_mean(means - means[:, anchor, None], level, bounds_of_difference(bounds, bounds))
        else:
            each = at_level(simultaneous(level, 2))
            low, high = bounds_of_difference((each.low, each.high), (each.low[anchor], each.high[anchor]))
            gaps = each.replace(estimate=each.estimate - each.estimate[anchor], low=low, high=high)
        return jax.tree.map(lambda values: np.where(np.arange(num_agents) == anchor, False, values), gaps)

    rating = jax.device_get((at_level if anchor is None else minus_the_anchor)(asked.confidence))
    joint = jax.device_get(at_level(simultaneous(asked.confidence, num_agents)))
    is_above = joint.low[:, None] > joint.high
    notes = ["Intervals are over the runs, and possible ranks come from intervals that all hold together."]
    if np.any(rating.no_spread):
        notes.append("The returns of some agents never varied. The game's bounds give their intervals, if it has any.")
    rated = Rated(rating, 1 + is_above.sum(0), num_agents - is_above.sum(1), notes)
    return rated if num_runs > 1 else rated.without_intervals("With one run there is no interval: play more runs.")


def ranks_of(estimate: np.ndarray) -> np.ndarray:
    return 1 + np.sum(estimate - estimate[:, None] > _tie(estimate), 1)


def _tie(estimate: np.ndarray) -> float:
    return 1e-6 * np.abs(estimate).max()


def _possible_ranks(
    estimate: np.ndarray, replicates: np.ndarray, confidence: float, stretch: float
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the best and the worst rank of each agent, from its gaps to all others at once."""
    is_clear, replicates = np.zeros((len(estimate),) * 2, bool), replicates.astype(np.float32)
    for agent, own in enumerate(estimate):
        gaps = estimate - own
        errors = replicates - replicates[:, agent, None] - gaps.astype(np.float32)
        spread = np.sqrt(np.mean(errors**2, 0))
        largest_errors = (np.abs(errors) / np.where(spread > 0, spread, 1)).max(1)
        reach = _tie(estimate) + stretch * spread * np.quantile(largest_errors, confidence)
        is_clear[agent] = np.abs(gaps) > reach
    # A gap counts if it is clear from both sides, so that no agent's range contradicts another's.
    is_above = is_clear & is_clear.T & (estimate[:, None] > estimate)
    return 1 + is_above.sum(0), len(estimate) - is_above.sum(1)
