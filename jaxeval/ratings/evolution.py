"""Alpha-Rank (Omidshafiei et al., 2019)."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxeval._arguments import is_concrete, positive_int
from jaxeval._errors import BadValue
from jaxeval.ratings.tables import MOST_PLAYERS, checked, checked_number, in_float64, unless_bad

_STAGES = 6


def alpha_rank(
    payoffs: ArrayLike, column_payoffs: ArrayLike | None = None, *, alpha: ArrayLike, m: int = 50
) -> jax.Array:
    """Returns the share of time that evolution spends with each `[player]`, or with each `[row, column]` pair.

    Args:
        payoffs: `[player, player]` for one population. For two, the `[row, column]` payoffs of the row player.
        column_payoffs: for two populations, `[row, column]` those of the column player.
        alpha: the strength of selection, from 0 to infinity. What counts is its product with the payoffs.
        m: the size of a population.
    """
    alpha, m = checked_number("alpha", alpha), positive_int("m", m, least=2) if is_concrete(m) else m
    if column_payoffs is None:
        return in_float64(_one_population, checked("payoffs", payoffs), alpha, m)
    rows, columns = checked("payoffs", payoffs, square=False), checked("column_payoffs", column_payoffs, square=False)
    if rows.shape != columns.shape or rows.size > MOST_PLAYERS:
        raise BadValue(
            f"Both tables must be [row, column] with one shape and up to {MOST_PLAYERS:,} pairs, "
            f"got {rows.shape} and {columns.shape}."
        )
    return in_float64(_two_populations, rows, columns, alpha, m)


@jax.jit
def _one_population(payoffs: jax.Array, alpha: jax.Array, m: jax.Array) -> jax.Array:
    return _mass(payoffs.T - payoffs, ~np.eye(len(payoffs), dtype=bool), alpha, m)


@jax.jit
def _two_populations(rows: jax.Array, columns: jax.Array, alpha: jax.Array, m: jax.Array) -> jax.Array:
    row_changes, column_changes = (index[:, None] != index[None] for index in jnp.indices(rows.shape).reshape(2, -1))
    row_gains, column_gains = (table.ravel()[None] - table.ravel()[:, None] for table in (rows, columns))
    return _mass(jnp.where(row_changes, row_gains, column_gains), row_changes ^ column_changes, alpha, m).reshape(
        rows.shape
    )


def _mass(gains: jax.Array, allowed: ArrayLike, alpha: jax.Array, m: jax.Array) -> jax.Array:
    """Takes the `[from, to]` gain of a mutant, and which moves there are."""
    is_bad, sizes = ~(jnp.isfinite(gains).all() & (alpha >= 0) & (m >= 2)), jnp.where(allowed, jnp.abs(gains), 0)
    # Stronger selection changes nothing more, and would leave the logarithms no digits for the chances of ties.
    enough = jnp.maximum(1e9 / (m * sizes.max()), 50 / sizes.min(initial=jnp.inf, where=sizes > 0))
    push = jnp.where(sizes > 0, jnp.minimum(alpha, enough) * sizes, 0)
    ratio = jnp.where(push > 0, jnp.expm1(-push) / jnp.expm1(-m * push), 1 / m)
    takes_over = jnp.log(ratio) - (m - 1) * jnp.where(gains < 0, push, 0)
    return unless_bad(is_bad, jax.nn.softmax(_log_stationary(jnp.where(allowed, takes_over, -jnp.inf))))


def _log_stationary(rates: jax.Array) -> jax.Array:
    """The elimination of Grassmann, Taksar and Heyman, on `[from, to]` logarithms. It never subtracts two chances."""
    count = len(rates)

    def fold_away(size: int, done: jax.Array, rates: jax.Array) -> jax.Array:
        last = size - 1 - done
        stays = jnp.arange(size) < last
        leaving = jnp.where(stays, rates[last], -jnp.inf)
        entering = jnp.where(stays, rates[:, last] - jax.nn.logsumexp(leaving), -jnp.inf)
        return _log_sum(rates, entering[:, None] + leaving[None]).at[:, last].set(entering)

    # A loop keeps its shapes, so a few loops on ever smaller corners spare most of the work on states that are gone.
    sizes = dict.fromkeys(np.linspace(count, 1, min(_STAGES, count // 16 + 1) + 1).astype(int).tolist())
    for size, smaller in itertools.pairwise(sizes):
        corner = jax.lax.fori_loop(0, size - smaller, functools.partial(fold_away, size), rates[:size, :size])
        rates = rates.at[:size, :size].set(corner)

    def bring_back(state: jax.Array, mass: jax.Array) -> jax.Array:
        return mass.at[state].set(jax.nn.logsumexp(mass + rates[:, state]))

    return jax.lax.fori_loop(1, count, bring_back, jnp.full(count, -jnp.inf).at[0].set(0))


def _log_sum(a: jax.Array, b: jax.Array) -> jax.Array:
    larger = jnp.maximum(a, b)
    return jnp.where(larger > -jnp.inf, larger + jnp.log(1 + jnp.exp(-jnp.abs(a - b))), larger)
