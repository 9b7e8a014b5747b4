"""The intervals of ratings from a `Fit`: for the noise of the runs, for games that went unseen, and for misfit."""

import math
from typing import Any, NamedTuple

import numpy as np

from jaxeval.ratings.elo import POINTS
from jaxeval.ratings.pairs import Pairs, Tallies
from jaxeval.ratings.pairwise import Fit
from jaxeval.stats.intervals import Interval, interval_of_mean, t_quantile, upper_level
from jaxeval.stats.replicates import normal_quantile

_MOST_PROBES = 128  # Beyond so many, pairs share a probe, with random signs. That leaves a width uncertain by 6%.
_LEADS = np.linspace(-25, 25, 5001)


class Misfit(NamedTuple):
    """Whether the games contradict the ratings beyond chance, and where.

    Attributes:
        is_clear: whether any pair does, or all together.
        pairs: the positions of those that do, the clearest first, with the agent that did better than rated.
        errors: `[pair]` the standard deviation that it adds to the total of each; 0 in one of the two orders.
    """

    is_clear: bool
    pairs: np.ndarray
    errors: np.ndarray


def misfit_of(fit: Fit, pairs: Pairs, num_runs: int, confidence: float) -> Misfit:
    """Tests each pair's residual, with Bonferroni's correction, and all by Pearson's statistic.

    The pairs then count as having random effects of their own, whose size comes from the residuals.
    """
    from scipy import special  # It is slow to import.

    folding = _folding(fit, pairs)
    by_run, slopes = fit.residuals @ folding, fit.slopes @ abs(folding)
    met, nothing = np.flatnonzero(slopes), np.zeros(len(slopes))
    degrees = len(met) - (len(fit.groups) if fit.is_contest else len(fit.terms)) + len(np.unique(fit.groups))
    if degrees < 1 or num_runs < 2:
        return Misfit(False, met[:0], nothing)
    totals, slopes, of_runs = by_run.sum(0)[met], slopes[met], len(by_run) * by_run.var(0, ddof=1)[met]
    # Runs that show no loss say too little of the noise, and there the model's own variance counts.
    rounding = (1e-5 * slopes * np.abs(fit.terms).max()) ** 2 + 1e-30
    variances = np.maximum(of_runs, (fit.variances @ abs(folding))[met]) + rounding
    tails = np.maximum(special.stdtr(num_runs - 1, -np.abs(totals) / np.sqrt(variances)), 1e-300)
    is_clear = tails < (1 - confidence) / 2 / len(met)
    if not is_clear.any() and special.chdtrc(degrees, np.sum(special.ndtri(tails) ** 2)) > 1 - confidence:
        return Misfit(False, met[:0], nothing)

    excess = totals**2 * len(met) / degrees - of_runs
    typical = max(np.sum(excess / slopes) / slopes.sum(), 0)
    level, errors = upper_level(confidence), nothing.copy()
    errors[met] = (
        np.sqrt(np.maximum(excess, typical * slopes**2)) * t_quantile(degrees + 1, level) / normal_quantile(level)
    )
    order = np.flatnonzero(is_clear)[np.argsort(tails[is_clear], kind="stable")]
    named = met[order]
    if fit.is_contest:
        named = np.where(totals[order] > 0, named, pairs.mirrored.take(named))
    return Misfit(True, named, errors)


def unseen_games(fit: Fit, tallies: Tallies, pairs: Pairs, confidence: float) -> np.ndarray:
    """Returns `[pair]` the standard deviation that games which no run showed add to the total score of each.

    Where most games are drawn, a decisive one can be expected 3.7 times and still not be seen, at 95%. If nothing
    varied, whole runs can. And a cell in which one side always won has the variance of the model.
    """
    level, games = upper_level(confidence), tallies.wins + tallies.draws + tallies.losses
    is_flat = np.ptp(fit.residuals, 0) == 0
    at_once = games.mean(0) if is_flat.all() else 1
    decisive = -math.log(1 - level) / normal_quantile(level) / 2 * at_once * tallies.draws.sum(0) / games.sum(0)
    num_opponents = pairs.sum_by_agent(1.0 * (pairs.rows != pairs.columns))
    fewer = np.minimum(num_opponents.take(pairs.rows), num_opponents.take(pairs.columns)).clip(1)
    folding = abs(_folding(fit, pairs))
    one_sided = (fit.variances * is_flat) @ folding * (1 - tallies.draws.sum(0) / games.sum(0))
    return np.sqrt(decisive**2 / fewer * (fit.slopes @ folding > 0) + one_sided)


def errors_of(fit: Fit, pairs: Pairs, weights: np.ndarray, further: np.ndarray) -> np.ndarray:
    """Returns `[resample, term]` errors: those of resampling the runs, plus normal ones for each pair's total.

    Args:
        fit: of all runs.
        pairs: those of the league.
        weights: `[resample, run]` the times that each run counts.
        further: `[pair]` the standard deviations of the normal errors.
    """
    from scipy import sparse

    generator, noisy = np.random.default_rng(0), np.flatnonzero(further)
    num_probes, folding = min(len(noisy), _MOST_PROBES), _folding(fit, pairs)
    # A pair's error falls on its cells as their slopes do.
    sizes = generator.choice([-1, 1], len(noisy)) * further[noisy] / (fit.slopes @ abs(folding))[noisy]
    places = generator.permutation(len(noisy)) % max(num_probes, 1), noisy
    probes = (sparse.csr_array((sizes, places), (num_probes, len(further))) @ folding.T).multiply(fit.slopes[None])
    by_run = (weights - 1) @ fit.moves(fit.residuals - fit.residuals.mean(0))
    return by_run + generator.normal(size=(len(weights), num_probes)) @ fit.moves(probes.tocsr())


def elo_against(
    anchor: int, tallies: Tallies, pairs: Pairs, seats: np.ndarray, runs: np.ndarray, confidence: float
) -> Interval:
    """Returns `[agent]` the lead in Elo that each one's own score against the anchor stands for; NaN if they never met.

    `seats` are the terms of the seats, and `runs` those of each pair. Winning every game gives an infinite lead.
    """
    from scipy import special

    met = np.flatnonzero((pairs.columns == anchor) & (pairs.rows != anchor))
    wins, draws, losses = (counts[:, met] for counts in tallies[1:])
    by_run, runs = (wins + draws / 2) / (wins + draws + losses).mean(0), runs[met]
    shares = np.zeros((3, len(met)))
    for count in np.unique(runs):
        # A pair with fewer runs was spread out over all, with its deviations in the first. This undoes that.
        own = by_run[:, runs == count]
        found = interval_of_mean(own.mean(0) + (own[:count] - own.mean(0)) * count / len(own), confidence, (0, 1))
        shares[:, runs == count] = found.estimate, found.low, found.high
    expected = special.expit(_LEADS[:, None] + np.r_[seats, -seats][None] / POINTS).mean(1)

    def by_agent(values: Any) -> np.ndarray:
        found = np.where(np.arange(pairs.shape[0]) == anchor, 0, np.nan)
        leads = POINTS * np.interp(values, expected, _LEADS)
        found[pairs.rows[met]] = np.where(values <= 1e-7, -np.inf, np.where(values >= 1 - 1e-7, np.inf, leads))
        return found

    estimate, low, high = map(by_agent, shares)
    return Interval(estimate, low, high, np.isinf(estimate))


def _folding(fit: Fit, pairs: Pairs) -> Any:
    """Returns the sparse `[cell, pair]` signs that add up the cells of two agents under the first of their orders.

    Outside a contest, the two orders stay apart.
    """
    from scipy import sparse

    own = fit.pair_of
    first = np.minimum(own, pairs.mirrored[own]) if fit.is_contest else own
    return sparse.csr_array(
        (np.where(first == own, 1.0, -1.0), (np.arange(len(own)), first)), (len(own), len(pairs.rows))
    )
