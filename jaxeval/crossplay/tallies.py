"""What the games of a cross-play say of each pair: who won, what each earned, and what sort of game it was."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from jaxeval._tracing.likeness import with_sides_swapped
from jaxeval.ratings.pairs import Pairs, Tallies
from jaxeval.results import axes
from jaxeval.results.fields import CASE
from jaxeval.results.protocol import team_of
from jaxeval.results.result import Result


class Games(struct.PyTreeNode):
    """The fields of a `CrossPlay`, which describes them. The functions behind its methods take this class."""

    result: Result
    agents: tuple[str, ...] = struct.field(pytree_node=False)
    opponents: tuple[str, ...] = struct.field(pytree_node=False)
    is_league: bool = struct.field(pytree_node=False, default=False)
    digests: Any = None
    is_fixed: Any = None


def pairs_of(played: Games) -> Pairs:
    cases, shape = played.result.cases, (len(played.agents), len(played.opponents))
    if cases.num_members == shape[0] * shape[1]:
        return Pairs(*np.indices(shape).reshape(2, -1), shape=shape)  # type: ignore[misc]
    row_of = {name: row for row, name in enumerate(played.agents)}
    return Pairs(np.array([row_of[group] for group in cases.member_groups]), cases.pool_indices.astype(int), shape)


def sides_of(result: Result) -> tuple[jax.Array, jax.Array]:
    """Returns `[case, run, episode]` the returns of the agent and of the others; or if the game says so, who won."""
    if result.known_metrics.names_winners:
        return result.metrics["won"], result.metrics["others_won"]
    return result.returns, their_returns(result)


def their_returns(result: Result) -> jax.Array:
    """Returns `[case, run, episode]` the mean over the other seats. A shared reward comes out as it is."""
    by_seat, cases = result.seat_returns, result.cases
    library = np if isinstance(by_seat, np.ndarray) else jnp
    theirs = np.array([[one not in team_of(seat) for one in range(by_seat.shape[-1])] for seat in cases.seats])
    theirs = np.repeat(theirs, cases.num_members, 0)[:, None, None]
    first = library.max(by_seat, -1, where=theirs, initial=-np.inf)
    return first + library.mean(by_seat - first[..., None], -1, where=theirs)


def with_both_seats(played: Games) -> Result:
    """Returns the result of a league of two players with each game twice: once under the agent in each seat."""
    first = played.result.replace(history_cleared=None, reward_dropped=None)
    mirrored = axes.taken(first, CASE, pairs_of(played).mirrored)
    metrics = dict(mirrored.metrics)
    if first.known_metrics.names_winners:
        metrics |= {"won": metrics["others_won"], "others_won": metrics["won"]}
    second = mirrored.replace(
        returns=mirrored.seat_returns[..., 1],
        lengths=np.full(first.lengths.shape, np.nan, np.float32),
        metrics=metrics,
        digests=with_sides_swapped(mirrored.digests),
    )
    first = first.replace(lengths=np.asarray(first.lengths, np.float32))
    both = axes.map_along(CASE, lambda position, *leaves: axes.joined(leaves, position), first, second)
    return both.replace(cases=dataclasses.replace(first.cases, seats=(0, 1)))


def constant_sum(result: Result) -> float | None:
    """Returns what the seats, or the two sides, earned together in every episode; None if that varied."""
    by_seat = np.asarray(result.seat_returns, float)[~np.asarray(result.invalid)]
    by_side = np.asarray(result.returns + their_returns(result), float)[~np.asarray(result.invalid)]
    rounding = 1e-4 * np.abs(by_seat).max(initial=0)
    for totals in (by_seat.sum(-1), by_side):
        if len(totals) and np.ptp(totals) <= rounding:
            return 0.0 if abs(totals[0]) <= rounding else float(totals[0])
    return None


def has_fair_seats(result: Result) -> bool:
    """Says whether a league has each agent in each seat equally often. An opponent's seats count where sides match."""
    teams, num_players = list(map(team_of, result.cases.seats)), result.seat_returns.shape[-1]
    times_taken = np.bincount(np.concatenate(teams), minlength=num_players)
    return all(2 * len(team) == num_players for team in teams) or np.ptp(times_taken) == 0


def flat_cases(seat_returns: Any, lengths: Any) -> np.ndarray:
    """Returns `[case]` flags of those in which each of several runs went as the first."""
    is_flat = np.full(len(lengths), lengths.shape[1] > 1)
    for values in map(np.asarray, (seat_returns, lengths)):
        is_flat &= (values == values[:, :1]).reshape(len(values), -1).all(1)
    return is_flat


def flat_pairs(result: Result, pairs: Pairs) -> np.ndarray:
    """Returns `[pair]` flags of those in a league whose runs never varied, in any seat or order."""
    is_flat = flat_cases(result.seat_returns, result.lengths)[result.cases.grid].all(0)
    return is_flat & is_flat[pairs.mirrored]


def copied_games(played: Games, pairs: Pairs) -> np.ndarray:
    """Returns `[pair]` flags of the pairs in a league whose runs are copies of one.

    A far stronger agent may win every game of chance too. But chance shows when an agent plays itself.
    """
    is_flat, is_self_play = flat_pairs(played.result, pairs), pairs.rows == pairs.columns
    is_fixed = is_flat[is_self_play] if played.is_fixed is None else played.is_fixed
    return is_flat & is_fixed[pairs.rows] & is_fixed[pairs.columns] & ~is_self_play


def tallies_of(played: Games, pairs: Pairs) -> Tallies:
    """Returns those by pair. In a league, both sides of every game count."""

    def by_run(values: np.ndarray, reduce: Any) -> np.ndarray:
        return reduce(values[played.result.cases.grid], (0, 3), dtype=float).T.astype(np.float32)

    ours, theirs = map(np.asarray, sides_of(played.result))
    payoffs = by_run(ours, np.mean)
    wins, draws, losses = (by_run(flags, np.sum) for flags in (ours > theirs, ours == theirs, ours < theirs))
    if not played.is_league:
        return Tallies(payoffs, wins, draws, losses)
    mirrored = pairs.mirrored
    wins, payoffs = wins + losses[:, mirrored], (payoffs + by_run(theirs, np.mean)[:, mirrored]) / 2
    return Tallies(payoffs, wins, draws + draws[:, mirrored], wins[:, mirrored])
