"""What the games of a cross-play say of each pair: who won, what each earned, and what sort of game it was."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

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
    longer: tuple[Result, ...] = ()


AnyGames = TypeVar("AnyGames", bound=Games)


def pairs_of(played: Games) -> Pairs:
    cases, shape = played.result.cases, (len(played.agents), len(played.opponents))
    if cases.num_members == shape[0] * shape[1]:
        rows, columns = np.indices(shape).reshape(2, -1)
        return Pairs(rows, columns, shape, played.is_league)
    row_of = {name: row for row, name in enumerate(played.agents)}
    rows = np.array([row_of[group] for group in cases.member_groups])
    return Pairs(rows, cases.pool_indices.astype(int), shape, played.is_league)


def by_pair(played: AnyGames, function: Callable[[AnyGames], Any], axis: int = 0) -> Any:
    """Returns what a function of games gives along an `axis` of pairs, from all the runs that each pair has."""
    found = function(played.replace(longer=()))
    for result in played.longer:
        part = played.replace(result=result, longer=())
        index = (
            *[slice(None)] * (axis % np.ndim(jax.tree.leaves(found)[0])),
            pairs_of(played).positions(pairs_of(part)),
        )
        found = jax.tree.map(np.array, found)
        for whole, own in zip(jax.tree.leaves(found), jax.tree.leaves(function(part)), strict=True):
            whole[index] = own
    return found


def runs_by_pair(played: Games) -> np.ndarray:
    return by_pair(played, lambda part: np.full(part.result.cases.num_members, part.result.returns.shape[-2]))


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


def flat_pairs(played: Games) -> np.ndarray:
    """Returns `[pair]` flags of those in a league whose runs never varied, in any seat or order."""

    def in_every_seat(part: Games) -> np.ndarray:
        return flat_cases(part.result.seat_returns, part.result.lengths)[part.result.cases.grid].all(0)

    is_flat = by_pair(played, in_every_seat)
    return is_flat & is_flat[pairs_of(played).mirrored]


def copied_games(played: Games, pairs: Pairs) -> np.ndarray:
    """Returns `[pair]` flags of the pairs in a league whose runs are copies of one.

    A far stronger agent may win every game of chance too. But chance shows when an agent plays itself.
    """
    is_flat, is_self_play = flat_pairs(played), pairs.rows == pairs.columns
    is_fixed = is_flat[is_self_play] if played.is_fixed is None else played.is_fixed
    return is_flat & is_fixed[pairs.rows] & is_fixed[pairs.columns] & ~is_self_play


def tallies_of(played: Games, pairs: Pairs, copies: Any = False) -> tuple[Tallies, Tallies]:
    """Returns `[run, seat, pair]` those of the agent, and `[run, pair]` those of all seats: in a league, of both sides.

    The runs of the `[pair]` `copies` count as one.
    """
    runs = runs_by_pair(played)
    ours, theirs, *counts = by_pair(played, lambda part: _by_run(part.result, runs.max()), -1)
    by_seat = Tallies(ours, *(np.where(copies, one / runs.astype(np.float32), one) for one in counts))
    payoffs, wins, draws, losses = ours.mean(1), *(one.sum(1) for one in by_seat[1:])
    if not played.is_league:
        return by_seat, Tallies(payoffs, wins, draws, losses)
    mirrored = pairs.mirrored
    wins, payoffs = wins + losses[:, mirrored], (payoffs + theirs.mean(1)[:, mirrored]) / 2
    return by_seat, Tallies(payoffs, wins, draws + draws[:, mirrored], wins[:, mirrored])


def _by_run(result: Result, num_runs: int) -> list[np.ndarray]:
    """Returns `[run, seat, pair]` the mean returns of both sides, and the wins, draws and losses.

    Fewer runs than `num_runs` are spread out so that each mean and each total keeps its value and its variance.
    """

    def spread(values: np.ndarray, is_a_count: bool) -> np.ndarray:
        by_run = np.moveaxis(values.sum(-1, float)[result.cases.grid], -1, 0)
        if len(by_run) < num_runs:
            deviations = np.pad(by_run - by_run.mean(0), [(0, num_runs - len(by_run)), (0, 0), (0, 0)])
            by_run = by_run.sum(0) / num_runs + deviations
        return (by_run if is_a_count else by_run * num_runs / np.prod(values.shape[1:])).astype(np.float32)

    ours, theirs = map(np.asarray, sides_of(result))
    counts = (spread(flags, True) for flags in (ours > theirs, ours == theirs, ours < theirs))
    return [spread(ours, False), spread(theirs, False), *counts]
