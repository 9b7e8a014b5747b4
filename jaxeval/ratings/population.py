"""Scores against a whole population (Lanctot et al., 2023)."""

from typing import NamedTuple

import jax
from jax.typing import ArrayLike

from jaxeval.ratings.tables import checked, in_float64


class PopulationScores(NamedTuple):
    """Each `[agent]`'s mean return, the most that any one opponent takes from it, and the first minus the second."""

    population_return: jax.Array
    exploitability: jax.Array
    aggregate_score: jax.Array


def population_scores(payoffs: ArrayLike) -> PopulationScores:
    """Takes `[agent, opponent]` mean returns. The agents need not be among the opponents."""
    return in_float64(_scores, checked("payoffs", payoffs, square=False))


@jax.jit
def _scores(payoffs: jax.Array) -> PopulationScores:
    return PopulationScores(payoffs.mean(1), -payoffs.min(1), payoffs.mean(1) + payoffs.min(1))
