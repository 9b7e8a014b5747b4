"""Rates the agents of a league again for each resample of its runs.

With many agents, a full fit to every resample would take up to an hour. So Nash averaging then fits all runs
once, and starts each resample from there.
"""

import functools
import math
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxeval._errors import BadType
from jaxeval._io.progress import progress_bar
from jaxeval._jax_versions import enable_x64
from jaxeval.ratings.equilibria import nash_averaging
from jaxeval.ratings.methods import METHODS
from jaxeval.ratings.pairs import Pairs, Tallies
from jaxeval.ratings.tables import on_the_host

_MOST_FITTED_IN_FULL = 64
_CELLS_AT_A_TIME = 2**22
_RESAMPLES_AT_A_TIME = 16

# An equilibrium is near enough once no agent gains more against it than this share of its own standard error. What is
# left of the error widens an interval by about 1%.
_SHARE_OF_THE_NOISE = 0.1
_MOST_SPLITTING_STEPS = 4000


def refitted(
    method: str, settings: dict[str, Any], tallies: Tallies, pairs: Pairs, weights: np.ndarray, progress: bool
) -> np.ndarray:
    """Returns `[resample, agent]` ratings.

    Args:
        method: its name.
        settings: the user's, for that method.
        tallies: `[run, pair]`.
        pairs: those of the league.
        weights: `[resample, run]` the times that each run counts. The first resample counts each once.
        progress: shows a bar.
    """
    if method == "alpha_rank" and "alpha" not in settings:
        raise BadType("alpha_rank needs alpha, the strength of selection, as in ratings('alpha_rank', alpha=10).")
    if pairs.shape[0] > _MOST_FITTED_IN_FULL and method == "nash_averaging":
        parts = _nash_from_the_estimate(pairs.as_matrix(tallies.payoffs), weights, **settings)
    else:
        parts = _fitted_in_full(method, settings, Tallies(*map(pairs.as_matrix, tallies)), weights)
    found = []
    with progress_bar(len(weights), progress) as advance:
        for part in parts:
            found.append(part)
            advance(len(part), "Rating")
    return np.concatenate(found, dtype=np.float32).astype(float)


def _fitted_in_full(
    method: str, settings: dict[str, Any], tallies: Tallies, weights: np.ndarray
) -> Iterator[np.ndarray]:
    """Yields the ratings of some resamples at a time, from `[run, agent, opponent]` tallies."""
    size = math.ceil(len(weights) / math.ceil(len(weights) * tallies.wins[0].size / _CELLS_AT_A_TIME))
    rate: Any = METHODS[method].rate
    with on_the_host():
        tallies = jax.device_put(tallies)
    with enable_x64(True):  # Traced with the settings as they are, so that bad ones are refused.
        jax.eval_shape(lambda whole: rate(Tallies(*(one[0] for one in whole)), **settings), tallies)
    for first in range(0, len(weights), size):
        padded = weights.take(range(first, first + size), 0, mode="clip")
        with on_the_host(), enable_x64(True):  # For the whole program, which every version of jax can do.
            found = np.asarray(_fit_some(rate, settings, tallies, padded))
        yield found[: len(weights) - first]


@functools.partial(jax.jit, static_argnames="rate")
def _fit_some(rate: Any, settings: dict[str, Any], tallies: Tallies, weights: jax.Array) -> jax.Array:
    totals = jax.tree.map(lambda by_run: jnp.tensordot(weights, by_run, 1, precision="highest"), tallies)
    means = totals._replace(payoffs=totals.payoffs / weights.shape[1])
    return jax.vmap(lambda one: rate(one, **settings))(means)


def _nash_from_the_estimate(payoffs: np.ndarray, weights: np.ndarray) -> Iterator[np.ndarray]:
    """Yields the Nash averages of some resamples at a time, from `[run, agent, opponent]` payoffs."""
    by_run = payoffs / 2 - payoffs.swapaxes(1, 2) / 2
    margins = by_run.mean(0, float)
    mixture, average = jax.device_get(nash_averaging(margins))
    yield average[None]

    errors = (by_run @ mixture).std(0) / math.sqrt(len(by_run))
    rounding = 1e-6 * np.abs(by_run).max()
    # An agent that is alone in the mixture has no error of its own.
    tolerance = np.maximum(_SHARE_OF_THE_NOISE * np.maximum(errors, np.quantile(errors, 0.1)), rounding)
    # Any step size converges. This one did best on equal, ranked and cyclic leagues of 100 and 1,000 agents.
    typical_square = mixture @ margins**2 @ mixture + by_run.var(0).mean() / len(by_run) + rounding**2
    step_size = 0.7 / math.sqrt(typical_square * math.sqrt(len(mixture) / (mixture @ mixture)) or 1)
    start = mixture + step_size * average

    for first in range(1, len(weights), _RESAMPLES_AT_A_TIME):
        resamples = np.tensordot(weights[first : first + _RESAMPLES_AT_A_TIME] / len(by_run), by_run, 1)
        yield np.stack([_nash_average_by_splitting(one, start, step_size, tolerance) for one in resamples])


def _nash_average_by_splitting(
    margins: np.ndarray, start: np.ndarray, step_size: float, tolerance: np.ndarray
) -> np.ndarray:
    """Douglas-Rachford splitting: it goes back and forth between the game's equations and the set of mixtures.

    It factors one matrix, where the exact method factors dozens. If it does not get there, the exact method takes over.
    """
    from scipy import linalg  # It is slow to import.

    equations = -step_size * margins
    np.fill_diagonal(equations, 1)
    factors = linalg.lu_factor(equations.T, overwrite_a=True, check_finite=False)  # In this order, it is not copied.
    point = start.astype(margins.dtype)
    for step in range(_MOST_SPLITTING_STEPS):
        mixture = _nearest_mixture(point)
        if step % 10 == 0:
            gains = margins @ mixture
            if np.all(gains <= tolerance):
                return np.where(mixture > 0, 0, np.minimum(gains, 0))
        solved = linalg.lu_solve(factors, 2 * mixture - point, trans=1, check_finite=False)
        point += 1.6 * (solved - mixture)  # Any factor below 2 converges.
    return np.asarray(nash_averaging(margins).nash_average)


def _nearest_mixture(point: np.ndarray) -> np.ndarray:
    counts = np.arange(1, len(point) + 1, dtype=point.dtype)
    threshold = np.max((np.sort(point)[::-1].cumsum() - 1) / counts)
    return np.maximum(point - threshold, 0)
