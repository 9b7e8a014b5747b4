"""Exact values and best responses of Kuhn poker strategies. A batch or a pool of strategies gives one answer each."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxeval import Agent, Pool
from jaxeval._errors import BadType, BadValue
from jaxeval._pools import Members, kinds_of, pooled
from jaxeval.envs.kuhn.reading import strategy_of
from jaxeval.envs.kuhn.strategies import Strategy

_WINS = np.sign(np.subtract.outer(np.arange(3), np.arange(3))).astype(np.float32)  # [first card, second card]
# Where two actions are worth the same, a best response bets or calls with a king only.
_MARGIN = np.tile([1e-7, 1e-7, -1e-7], 2)


def expected_return(strategy: Strategy | Members, opponents: Strategy | Members, seat: int = 0) -> jax.Array:
    """Returns what `strategy` earns per hand in `seat` against `opponents`."""
    strategy, opponents = _batch(strategy), _batch(opponents)
    if seat not in (0, 1):
        raise BadValue(f"seat must be 0 or 1, got {seat!r}.")
    return _value(strategy.first, opponents.second) if seat == 0 else -_value(opponents.first, strategy.second)


def best_response(opponents: Strategy | Members) -> Strategy | Pool:
    """Returns the pure strategy that earns most against an opponent in both seats; for a pool, a pool of them."""
    response = _respond(_batch(opponents), to_each=True)
    return Pool.stacked(response) if not isinstance(opponents, Strategy) else response


def best_fixed(opponents: Strategy | Members) -> Strategy:
    """Returns the one strategy with the best mean over `opponents`: the bar that adaptation has to beat."""
    return _respond(_batch(opponents), to_each=False)


def best_response_value(opponents: Strategy | Members, seat: int = 0) -> jax.Array:
    """Returns the most that any player in `seat` can earn per hand against `opponents`."""
    return expected_return(best_response(opponents), opponents, seat)


def exploitability(strategy: Agent | Members) -> jax.Array:
    """Returns what a best response earns against `strategy`, averaged over both seats; 0 at an equilibrium.

    It may be any agent without memory, or a pool of those. Where an agent's chances do not follow from its logits, they
    come from a million draws each, which leaves an error of about 0.001.
    """
    exact: Any = strategy
    if not all(isinstance(kind, Strategy) for kind in kinds_of(strategy, "The argument")):
        given = pooled(strategy, "The argument")
        exact = [strategy_of(one) for one in given] if isinstance(given, Pool) else strategy_of(given)
    return (best_response_value(exact, 0) + best_response_value(exact, 1)) / 2


def _batch(players: Strategy | Members) -> Strategy:
    kinds = kinds_of(players, "The argument")
    if len(kinds) != 1 or not isinstance(kinds[0], Strategy):
        raise BadType(f"Exact values need a kuhn.Strategy or a pool of them alone, got {players!r}.")
    first, second = jnp.asarray(kinds[0].first, float), jnp.asarray(kinds[0].second, float)
    if first.shape[-1:] != (6,) or first.shape != second.shape:
        raise BadValue(f"A Strategy holds 6 probabilities a seat, got the shapes {first.shape} and {second.shape}.")
    return Strategy(first, second)


@jax.jit
def _value(first: jax.Array, second: jax.Array) -> jax.Array:
    """Averages the winnings of seat 0 over the six deals."""
    rank = max(first.ndim, second.ndim)
    first, second = jax.lax.broadcast_to_rank(first, rank), jax.lax.broadcast_to_rank(second, rank)
    wins = jax.lax.broadcast_to_rank(_WINS, rank + 1)
    bets, calls = first[..., :3, None], first[..., 3:, None]
    second_bets, second_calls = second[..., None, :3], second[..., None, 3:]
    after_bet = second_calls * 2 * wins + (1 - second_calls)
    facing_bet = calls * 2 * wins - (1 - calls)
    after_check = second_bets * facing_bet + (1 - second_bets) * wins
    return jnp.sum(bets * after_bet + (1 - bets) * after_check, axis=(-2, -1), where=_WINS != 0) / 6


@functools.partial(jax.jit, static_argnames="to_each")
def _respond(opponents: Strategy, to_each: bool) -> Strategy:
    """The value is linear in each probability, so the sign of its slope gives the best action."""
    total = jnp.sum if to_each else jnp.mean
    slope_first = jax.grad(lambda first: total(_value(first, opponents.second)))
    slope_second = jax.grad(lambda second: -total(_value(opponents.first, second)))
    never = jnp.zeros(opponents.first.shape if to_each else 6)

    def choose(slope: jax.Array) -> jax.Array:
        return (slope > jnp.broadcast_to(_MARGIN, slope.shape)).astype(never.dtype)

    # Seat 0 settles its calls as if it always checked, and only then its bets.
    calls = choose(slope_first(never)).at[..., :3].set(0)
    first = choose(slope_first(calls)).at[..., 3:].set(calls[..., 3:])
    return Strategy(first, choose(slope_second(never)))
