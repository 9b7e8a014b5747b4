"""Rates the agents of a cross-play by one method, and says how sure that is."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxeval._errors import BadType
from jaxeval.ratings.fitted import Misfit, elo_against, errors_of, misfit_of, unseen_games
from jaxeval.ratings.methods import METHODS
from jaxeval.ratings.pairs import Pairs, Tallies
from jaxeval.ratings.pairwise import Fit, elo_fit, least_squares_fit
from jaxeval.ratings.refitting import refitted
from jaxeval.ratings.tables import checked_number
from jaxeval.stats.extremes import bounds_of_all_means
from jaxeval.stats.intervals import (
    UNBOUNDED,
    Bounds,
    Interval,
    bounds_of_difference,
    interval_of_mean,
    simultaneous,
    upper_level,
)
from jaxeval.stats.replicates import expanded_interval, expansion_for, withheld

_MOST_COMPARED_IN_PAIRS = 1500  # More agents are ranked by their simultaneous intervals, which is a little coarser.
FEWEST_RUNS = 4  # Resamples of fewer give intervals from half to ten times the right width.


class Rated(NamedTuple):
    """`[agent]` ratings, with the best and the worst rank that the runs leave possible, and what to say of them.

    Only some methods have the last three, of which `Leaderboard` describes two.
    """

    rating: Any
    best_rank: np.ndarray
    worst_rank: np.ndarray
    notes: list[str]
    misfit: Misfit | None = None
    seat_advantage: Interval | None = None
    against_anchor: Interval | None = None

    def without_intervals(self, reason: str) -> "Rated":
        count = len(self.best_rank)
        best, worst = np.ones(count, int), np.full(count, count)
        seats, own = (one and withheld(one) for one in (self.seat_advantage, self.against_anchor))
        return Rated(withheld(self.rating), best, worst, [reason], None, seats, own)


class Asked(NamedTuple):
    """The options of `CrossPlay.ratings`. `anchor` is an agent's index, and `num_runs` the fewest of any pair."""

    method: str
    settings: dict[str, Any]
    anchor: int | None
    key: jax.Array
    num_replicates: int
    confidence: float
    progress: bool
    num_runs: int


def rated_by_resampling(asked: Asked, tallies: Tallies, pairs: Pairs) -> Rated:
    """Takes `[run, pair]` tallies. A resample draws whole runs, so the games of one deal stay together."""
    weights = np.vstack([np.ones(len(tallies.wins), np.float32), _resamples(asked, len(tallies.wins))])
    found = refitted(asked.method, asked.settings, tallies, pairs, weights, asked.progress)
    return _rated(asked, found[0], found[1:], METHODS[asked.method].limits)


def rated_by_elo(asked: Asked, by_seat: Tallies, tallies: Tallies, pairs: Pairs, runs: np.ndarray) -> Rated:
    """Takes `[run, seat, pair]` tallies of one side, `[run, pair]` ones of both, and each pair's number of runs."""
    if unknown := asked.settings.keys() - {"prior"}:
        raise BadType(f"bradley_terry takes only the setting prior, got {min(unknown)}.")
    fit = elo_fit(by_seat, pairs, float(checked_number("prior", asked.settings.get("prior", 0))))
    count, sizes = len(fit.groups), np.bincount(fit.groups)
    is_known = fit.groups == (sizes.argmax() if asked.anchor is None else fit.groups[asked.anchor])
    centre = np.flatnonzero(is_known | (sizes.max() == 1))
    rated, errors = _rated_by_fit(asked, fit, pairs, unseen_games(fit, tallies, pairs, asked.confidence), centre)

    seats, level = fit.terms[count:], upper_level(asked.confidence)
    advantage = expanded_interval(seats, seats + errors[:, count:], level, expansion_for(asked.num_runs, level))
    rated = rated._replace(seat_advantage=withheld(advantage, asked.num_runs < FEWEST_RUNS))
    if asked.anchor is not None:
        own = elo_against(asked.anchor, tallies, pairs, seats, runs, asked.confidence)
        rated = rated._replace(against_anchor=own)
        if rated.misfit and rated.misfit.is_clear:
            rated = rated._replace(rating=_reaching(rated.rating, own))
    if is_known.all():
        return rated
    note = (
        "Some agents won or lost every game against the rest. A virtual draw places them, but the true gaps could be "
        "of any size, so they have no interval and move no other rating. Add opponents closer to them."
    )
    is_alone = is_known.sum() == 1 and asked.anchor is None
    return rated._replace(rating=withheld(rated.rating, ~is_known | is_alone), notes=[*rated.notes, note])


def rated_by_least_squares(asked: Asked, payoffs: np.ndarray, pairs: Pairs, is_contest: bool) -> Rated:
    """Takes `[run, pair]` mean returns. A rating is what the agent would earn against all others, by the fit."""
    fit = least_squares_fit(payoffs, pairs, is_contest)
    centre = np.arange(0 if is_contest else pairs.shape[0], len(fit.terms))
    return _rated_by_fit(asked, fit, pairs, np.zeros(len(pairs.rows)), centre)[0]


def _rated_by_fit(asked: Asked, fit: Fit, pairs: Pairs, unseen: np.ndarray, centre: np.ndarray) -> tuple[Rated, Any]:
    """The terms in `centre` have a mean of 0. It also returns the `[resample, term]` errors."""
    misfit = misfit_of(fit, pairs, asked.num_runs, asked.confidence)
    # Only the part that comes from the runs needs expanding.
    further = np.hypot(misfit.errors, unseen) / expansion_for(max(asked.num_runs, 2), upper_level(asked.confidence))
    errors = errors_of(fit, pairs, _resamples(asked, len(fit.residuals)), further)
    found = np.vstack([fit.terms, fit.terms + errors])
    found = found[:, : len(fit.groups)] - found[:, centre].mean(1, keepdims=True)
    return _rated(asked, found[0], found[1:], UNBOUNDED)._replace(misfit=misfit), errors


def _reaching(rating: Interval, own: Interval) -> Interval:
    """Widens the intervals to the agents' own scores, and to those scores' intervals where they exclude the rating."""
    contradicts = (own.low > rating.estimate) | (own.high < rating.estimate)
    ends = np.array([own.estimate, *(np.where(contradicts, end, np.nan) for end in (own.low, own.high))])
    ends = np.where(np.isfinite(ends), ends, rating.estimate)
    return rating.replace(low=np.minimum(rating.low, ends.min(0)), high=np.maximum(rating.high, ends.max(0)))


def _resamples(asked: Asked, num_runs: int) -> np.ndarray:
    """Returns `[resample, run]` the times that each run counts."""
    shape = asked.num_replicates if asked.num_runs >= FEWEST_RUNS else 2, num_runs
    drawn = np.asarray(jax.random.randint(asked.key, shape, 0, num_runs))
    return np.stack([np.bincount(one, minlength=num_runs) for one in drawn]).astype(np.float32)


def _rated(asked: Asked, estimate: np.ndarray, replicates: np.ndarray, limits: Bounds) -> Rated:
    if asked.anchor is not None:
        estimate, replicates = estimate - estimate[asked.anchor], replicates - replicates[:, asked.anchor, None]
        limits = bounds_of_difference(limits, limits)
    level = upper_level(asked.confidence)
    expansion = expansion_for(asked.num_runs, level)
    rating = expanded_interval(estimate, replicates, level, expansion)
    low, high = np.clip([rating.low, rating.high], *limits)
    notes = [f"Intervals and possible ranks come from {asked.num_replicates:,} resamples of the runs."]
    ranks = _possible_ranks(estimate, replicates, asked.confidence, expansion)
    rated = Rated(rating.replace(low=low, high=high), *ranks, notes)
    if asked.num_runs < FEWEST_RUNS:
        reason = f"With fewer than {FEWEST_RUNS} runs there is no interval. Play more runs, each with fewer episodes."
        return rated.without_intervals(reason)
    return rated


def rated_by_returns(asked: Asked, payoffs: np.ndarray, bounds: Bounds) -> Rated:
    """Rates by `[run, agent, opponent]` returns. The intervals are those of means, and need no resampling."""
    (num_runs, num_agents, num_opponents), means, anchor = payoffs.shape, payoffs.mean(2), asked.anchor

    def at_level(level: float) -> Any:
        if asked.method == "mean_return":
            return interval_of_mean(means, level, bounds)
        # The least of noisy means is too low. The least of simultaneous bounds is not.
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
    notes = ["Intervals are over the runs, and possible ranks come from simultaneous intervals."]
    if np.any(rating.no_spread):
        notes.append("The returns of some agents never varied. The game's bounds give their intervals, if it has any.")
    rated = Rated(rating, 1 + is_above.sum(0), num_agents - is_above.sum(1), notes)
    return rated if num_runs > 1 else rated.without_intervals("With one run there is no interval: play more runs.")


def ranks_of(estimate: np.ndarray) -> np.ndarray:
    return 1 + len(estimate) - np.searchsorted(np.sort(estimate), estimate + _tie(estimate), "right")


def _tie(estimate: np.ndarray) -> float:
    return 1e-6 * np.abs(estimate).max()


def _possible_ranks(
    estimate: np.ndarray, replicates: np.ndarray, confidence: float, expansion: float
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the best and the worst rank of each agent, from its gaps to all others at once."""
    if len(estimate) > _MOST_COMPARED_IN_PAIRS:
        errors = replicates - estimate - (replicates - estimate).mean(1, keepdims=True)
        reach = _tie(estimate) + expansion * _simultaneous_reach(errors, confidence)
        low, high = estimate - reach, estimate + reach
        above, below = len(low) - np.searchsorted(np.sort(low), high, "right"), np.searchsorted(np.sort(high), low)
        return 1 + above, len(low) - below
    is_clear, replicates = np.zeros((len(estimate),) * 2, bool), replicates.astype(np.float32)
    for agent, own in enumerate(estimate):
        gaps = estimate - own
        errors = replicates - replicates[:, agent, None] - gaps.astype(np.float32)
        is_clear[agent] = np.abs(gaps) > _tie(estimate) + expansion * _simultaneous_reach(errors, confidence)
    # A gap counts if it is clear from both sides, so that no agent's range contradicts another's.
    is_above = is_clear & is_clear.T & (estimate[:, None] > estimate)
    return 1 + is_above.sum(0), len(estimate) - is_above.sum(1)


def _simultaneous_reach(errors: np.ndarray, confidence: float) -> np.ndarray:
    """Returns `[agent]` margins that the `[resample, agent]` errors all stay within, at this level."""
    spread = np.sqrt(np.mean(errors**2, 0))
    return spread * np.quantile((np.abs(errors) / np.where(spread > 0, spread, 1)).max(1), confidence)
