"""Ratings by the equilibrium of greatest entropy in a symmetric zero-sum game.

No mixture leaves every inequality of such a game strict, which is what makes general solvers inexact on it. So the
players that any equilibrium uses are found first. Among them there is room, and the entropy is then easy to raise.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy import linalg
from jax.typing import ArrayLike

from jaxeval.ratings.tables import checked, in_float64, unless_bad

_MOST_STEPS = 200
_IN_THE_LOTTERY = 1e-6
_NEGLIGIBLE = 1e-11


class NashAveraging(NamedTuple):
    """The `[player]` mixture, and each player's payoff against it: 0 for those in it, and below for the rest."""

    mixture: jax.Array
    nash_average: jax.Array


class MaximalLotteries(NamedTuple):
    """The `[player]` lottery, and each player's level: 0 in it, 1 in the lottery of the rest, and so on."""

    lottery: jax.Array
    level: jax.Array


def nash_averaging(payoffs: ArrayLike) -> NashAveraging:
    """Rates players against the mixture that none can beat (Balduzzi et al., 2018), so that clones do not count.

    It takes the antisymmetric part of `[player, player]` payoffs. Among several such mixtures it takes that of greatest
    entropy, which a clone can shift.
    """
    return in_float64(_nash_averaging, checked("payoffs", payoffs))


def maximal_lotteries(wins: ArrayLike) -> MaximalLotteries:
    """Returns the lottery that no player beats by the margins of `[player, player]` wins (Fishburn, 1984)."""
    return in_float64(_maximal_lotteries, checked("wins", wins, counts=True))


@jax.jit
def _nash_averaging(payoffs: jax.Array) -> NashAveraging:
    margins, is_bad = payoffs / 2 - payoffs.T / 2, ~jnp.isfinite(payoffs).all()
    mixture = _equilibrium(jnp.where(is_bad, 0, margins))
    average = jnp.where(mixture > 0, 0, jnp.minimum(margins @ mixture, 0))
    return NashAveraging(unless_bad(is_bad, mixture), unless_bad(is_bad, average))


@jax.jit
def _maximal_lotteries(wins: jax.Array) -> MaximalLotteries:
    is_bad = ~jnp.all(jnp.isfinite(wins) & (wins >= 0))

    def next_level(found: MaximalLotteries) -> MaximalLotteries:
        left = (found.level < 0).astype(float)
        margins = (wins - wins.T) * left[None] * left[:, None]
        # Those who are placed lose to the rest.
        lottery = _equilibrium(_unit_sized(margins) + left[:, None] - left[None])
        level = found.level.max() + 1
        return MaximalLotteries(
            lottery=jnp.where(level == 0, lottery, found.lottery),
            level=jnp.where(lottery > _IN_THE_LOTTERY, level, found.level),
        )

    def goes_on(found: MaximalLotteries) -> jax.Array:
        return ~is_bad & (found.level.min() < 0) & (found.level.max() < len(wins))

    none_placed = MaximalLotteries(jnp.full(len(wins), jnp.nan), jnp.full(len(wins), -1))
    return jax.lax.while_loop(goes_on, next_level, none_placed)


def _equilibrium(margins: jax.Array) -> jax.Array:
    margins = _unit_sized(margins)
    mixture, slack = _central_equilibrium(margins)
    used = mixture > slack
    mixture = _most_even(margins, jnp.where(used, mixture, 0), jnp.where(used, 1, slack))
    return mixture / mixture.sum()


def _unit_sized(margins: jax.Array) -> jax.Array:
    return margins / jnp.where(margins.any(), jnp.abs(margins).max(), 1)


class _Central(NamedTuple):
    mixture: jax.Array
    slack: jax.Array
    num_steps: jax.Array


def _central_equilibrium(margins: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Returns an equilibrium that uses every player that any does, and by how much each player loses to it.

    It is Mehrotra's interior-point method, on `slack = value - margins @ mixture` and `mixture * slack = 0`.
    """
    count = len(margins)

    def step(point: _Central) -> _Central:
        mixture, slack = point.mixture, point.slack
        rows = jnp.hstack([jnp.diag(slack) - mixture[:, None] * margins, mixture[:, None]])
        scale = mixture + slack
        factors = linalg.lu_factor(jnp.vstack([rows / scale[:, None], jnp.append(jnp.ones(count), 0)]))

        def towards(products: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
            change = linalg.lu_solve(factors, jnp.append((products - mixture * slack) / scale, 0))
            more, looser = change[:-1], change[-1] - margins @ change[:-1]
            return more, looser, _reach((mixture, more), (slack, looser))

        more, looser, reach = towards(jnp.zeros(count))
        centring = jnp.maximum((1 - reach) ** 2, 0.05) * jnp.mean(mixture * slack)
        more, looser, reach = towards(centring - reach * more * looser)
        return _Central(mixture + reach * more, slack + reach * looser, point.num_steps + 1)

    def goes_on(point: _Central) -> jax.Array:
        return (jnp.mean(point.mixture * point.slack) > 1e-15 / count) & (point.num_steps < _MOST_STEPS)

    uniform = jnp.full(count, 1 / count)
    end = jax.lax.while_loop(goes_on, step, _Central(uniform, 2 - margins @ uniform, jnp.int32(0)))
    return end.mixture, end.slack


class _Evening(NamedTuple):
    """`prices` are the multipliers of the slacks, and `left` says how far the end may still be."""

    mixture: jax.Array
    slack: jax.Array
    prices: jax.Array
    left: jax.Array
    num_steps: jax.Array


def _most_even(margins: jax.Array, mixture: jax.Array, slack: jax.Array) -> jax.Array:
    """Raises the entropy of an equilibrium, along the directions that keep its players level and the rest behind."""
    used = mixture > 0
    inside, outside = used.astype(float), (~used).astype(float)
    level = jnp.vstack([margins * inside[None] * inside[:, None] + jnp.diag(outside), inside])
    directions, is_free = _null_space(level)
    moves = directions * is_free.astype(float)[None] * inside[:, None]
    gains = margins @ moves * outside[:, None]
    held = jnp.diag((~is_free).astype(float))

    def step(point: _Evening) -> _Evening:
        mixture, slack, prices = point.mixture, point.slack, point.prices
        mass, barrier = jnp.where(used, mixture, 1), jnp.maximum(jnp.mean(prices * slack) / 5, 1e-14)
        curvature = moves.T / mass[None] @ moves + gains.T * (prices / slack)[None] @ gains + held
        along = -jnp.linalg.solve(curvature, moves.T @ jnp.log(mass) + gains.T @ (barrier / slack))
        more, looser = moves @ along, -gains @ along
        dearer = barrier / slack - prices - prices * looser / slack
        reach = _reach((mass, more), (slack, looser), (prices, dearer))
        left = jnp.maximum(jnp.abs(more).max(), 1e3 * barrier)
        moved = mixture + reach * more, slack + reach * looser, prices + reach * dearer
        return _Evening(*moved, left, point.num_steps + 1)

    def goes_on(point: _Evening) -> jax.Array:
        return is_free.any() & (point.left > 1e-9) & (point.num_steps < _MOST_STEPS)

    start = _Evening(mixture, slack, 1 / slack, jnp.ones((), slack.dtype), jnp.int32(0))
    return jax.lax.while_loop(goes_on, step, start).mixture


def _null_space(matrix: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Returns orthonormal columns, and flags of those that `matrix` takes to 0. An SVD would not lower for a TPU."""
    count = matrix.shape[1]
    # This block of Q has the singular values e / sqrt(s**2 + e**2): next to 1 where those of the matrix are below e.
    block = jnp.linalg.qr(jnp.vstack([matrix, _NEGLIGIBLE * jnp.eye(count)]))[0][-count:]
    projection = block @ block.T
    for _ in range(3):  # Each round brings what is near 0 or 1 far nearer.
        square = projection @ projection
        projection = 3 * square - 2 * square @ projection
    # Any columns in general position span the null space once they are projected.
    scrambled = jnp.sin(jnp.arange(1.0, 1 + count**2) ** 2).reshape(count, count)
    return jnp.linalg.qr(projection @ scrambled)[0], jnp.arange(count, dtype=float) < jnp.round(jnp.trace(projection))


def _reach(*values_and_changes: tuple[jax.Array, jax.Array]) -> jax.Array:
    """Returns the share of the changes, up to all, that leaves every value well above 0."""
    falls = [jnp.max(-change / values) for values, change in values_and_changes]
    return 1 / jnp.maximum(jnp.array(falls).max() / 0.95, 1)
