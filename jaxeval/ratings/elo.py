"""The model of Bradley and Terry (1952), on the Elo scale."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxeval._arguments import is_concrete
from jaxeval._errors import BadValue
from jaxeval.ratings.tables import checked, checked_number, in_float64, unless_bad

POINTS = 400 / math.log(10)
_MOST_STEPS = 500


class BradleyTerry(NamedTuple):
    """`[player]` Elo ratings with a mean of 0. They are NaN unless the games make them `identifiable`."""

    elo: jax.Array
    identifiable: jax.Array


def bradley_terry(wins: ArrayLike, draws: ArrayLike | None = None, *, prior: ArrayLike = 0.0) -> BradleyTerry:
    """Returns the most likely ratings. A lead of 400 points stands for odds of ten to one.

    Args:
        wins: `[player, player]` counts, which may be fractional. A pair that has not met has zeros.
        draws: `[player, player]` the symmetric counts of draws. A draw is half a win each.
        prior: virtual wins both ways for every pair. Above 0, it makes the ratings finite even for an unbeaten player
            or a league whose parts never met; the gaps to those then come from the prior.
    """
    won = checked("wins", wins, counts=True)
    drawn = np.zeros(won.shape) if draws is None else checked("draws", draws, counts=True)
    if drawn.shape != won.shape or (is_concrete(drawn) and not np.allclose(drawn, drawn.T)):
        raise BadValue(f"draws must be a symmetric table of shape {won.shape}. Count each draw for both players.")
    return in_float64(_fit, won, drawn, checked_number("prior", prior))


class _Fit(NamedTuple):
    skills: jax.Array
    last_change: jax.Array
    num_steps: jax.Array


@jax.jit
def _fit(wins: jax.Array, draws: jax.Array, prior: jax.Array) -> BradleyTerry:
    count, is_bad = len(wins), ~jnp.all((wins >= 0) & (draws >= 0) & (prior >= 0) & jnp.isfinite(wins + draws + prior))
    scores = (wins + draws / 2 + prior) * (1 - jnp.eye(count))
    identifiable = _all_reach_each_other(scores > 0) & ~is_bad

    def likelihood(skills: jax.Array) -> jax.Array:
        return jnp.sum(scores * jax.nn.log_sigmoid(skills[:, None] - skills[None]))

    def newton(fit: _Fit) -> _Fit:
        skills = fit.skills
        chances = jax.nn.sigmoid(skills[:, None] - skills[None])
        slope = jnp.sum(scores * chances.T - scores.T * chances, 1)
        weights = (scores + scores.T) * chances * chances.T
        # Adding a constant to every entry holds the mean at 0, along which the likelihood is flat.
        step = jnp.linalg.solve(jnp.diag(weights.sum(1)) - weights + weights.mean(), slope)
        step, before = step / jnp.maximum(jnp.abs(step).max() / 4, 1), likelihood(skills)
        step = jax.lax.while_loop(lambda s: likelihood(skills + s) < before * (1 + 1e-12), lambda s: s / 2, step)
        return _Fit(skills + step, jnp.abs(step).max(), fit.num_steps + 1)

    def goes_on(fit: _Fit) -> jax.Array:
        return identifiable & (count > 1) & (fit.last_change > 1e-9) & (fit.num_steps < _MOST_STEPS)

    skills = jax.lax.while_loop(goes_on, newton, _Fit(jnp.zeros(count), jnp.full((), jnp.inf), jnp.int32(0))).skills
    return BradleyTerry(unless_bad(~identifiable, POINTS * (skills - skills.mean())), identifiable)


def _all_reach_each_other(edges: jax.Array) -> jax.Array:
    def reaches_all(edges: jax.Array) -> jax.Array:
        def grown(reached: jax.Array) -> jax.Array:
            return reached | (reached[:, None] & edges).any(0)

        return jax.lax.while_loop(lambda one: (grown(one) != one).any(), grown, jnp.arange(len(edges)) == 0).all()

    return reaches_all(edges) & reaches_all(edges.T)
