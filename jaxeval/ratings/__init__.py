"""Ratings from plain tables. They work under `jit` and `vmap`, and compute in float64 whatever JAX's default is.

`payoffs[i, j]` is player i's mean return against j, and `wins[i, j]` counts i's wins over j. A bad table is an error;
under `jit`, where none can be raised, it gives NaN.
"""

from jaxeval._tracing.checks import exports_allow_nans
from jaxeval.ratings.elo import BradleyTerry, bradley_terry
from jaxeval.ratings.equilibria import MaximalLotteries, NashAveraging, maximal_lotteries, nash_averaging
from jaxeval.ratings.evolution import alpha_rank
from jaxeval.ratings.population import PopulationScores, population_scores

__all__ = [
    "BradleyTerry",
    "MaximalLotteries",
    "NashAveraging",
    "PopulationScores",
    "alpha_rank",
    "bradley_terry",
    "maximal_lotteries",
    "nash_averaging",
    "population_scores",
]

exports_allow_nans(globals())
