"""The ways in which a leaderboard can rate."""

import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import jax

from jaxeval.ratings.equilibria import nash_averaging
from jaxeval.ratings.evolution import alpha_rank


class Method(NamedTuple):
    """A way to rate.

    Attributes:
        header: what a table calls its rating.
        reads: "wins", "margins" of the returns, or the agent's own "returns".
        rate: maps the `[agent, opponent]` tallies of all runs, and the user's settings, to `[agent]` ratings. A method
            that reads returns has none, since its intervals are those of means; nor has one of `FITTED`.
        limits: the least and the greatest rating.
    """

    header: str
    reads: Literal["wins", "margins", "returns"]
    rate: Callable[..., jax.Array] | None = None
    limits: tuple[float, float] = (-math.inf, math.inf)


def _nash_average(tallies: Any) -> jax.Array:
    return nash_averaging(tallies.payoffs).nash_average


def _mass(tallies: Any, **settings: Any) -> jax.Array:
    return alpha_rank(tallies.payoffs, **settings)


def _lottery(tallies: Any) -> jax.Array:
    """The first of the `maximal_lotteries`, without the work of finding the others."""
    return nash_averaging(tallies.wins).mixture


METHODS = {
    "bradley_terry": Method("Elo", "wins"),
    "nash_averaging": Method("Nash average", "margins", _nash_average, (-math.inf, 0)),
    "alpha_rank": Method("mass", "margins", _mass, (0, 1)),
    "maximal_lotteries": Method("lottery", "wins", _lottery, (0, 1)),
    "population_scores": Method("aggregate score", "returns"),
    "mean_return": Method("mean return", "returns"),
    "least_squares": Method("fitted return", "returns"),
}
FITTED = ("bradley_terry", "least_squares")
"""The methods that need only some of the pairs."""
