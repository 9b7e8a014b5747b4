"""The leaderboard of a cross-play: which method suits its game, and the table."""

import dataclasses
from typing import Any

import jax
import numpy as np

from jaxeval._errors import BadType, BadValue
from jaxeval._io.table import Column, ShownAsTable, Table
from jaxeval._io.text import counted
from jaxeval.crossplay.tallies import (
    Games,
    constant_sum,
    copied_games,
    has_fair_seats,
    pairs_of,
    runs_by_pair,
    sides_of,
    tallies_of,
)
from jaxeval.ratings.circles import circles
from jaxeval.ratings.methods import FITTED, METHODS
from jaxeval.ratings.pairs import Pairs
from jaxeval.ratings.tables import MOST_PLAYERS
from jaxeval.ratings.uncertainty import (
    Asked,
    Rated,
    ranks_of,
    rated_by_elo,
    rated_by_least_squares,
    rated_by_resampling,
    rated_by_returns,
)
from jaxeval.results.notes import episode_notes
from jaxeval.results.protocol import seat_text
from jaxeval.results.scores import episode_bounds
from jaxeval.stats.intervals import Interval

_TOO_CYCLIC, _MOST_NAMED = 0.05, 5


@dataclasses.dataclass(frozen=True, repr=False)
class Leaderboard(ShownAsTable):
    """The agents of a cross-play, rated. Print it for a table. Arrays are `[agent]`, in the order of `names`.

    Attributes:
        names: the agents, in the order of the cross-play.
        rating: with its interval.
        rank: 1 for the best. Agents with the same rating share a rank.
        best_rank: the best rank that the runs leave possible, at the level of the intervals.
        worst_rank: the worst rank that the runs leave possible.
        cyclic_share: of all triples of agents, those in which each clearly beats the next, in a circle.
        too_cyclic: whether that is over 5%, or a leader is in such a circle, so that ratings hide who beats whom.
        contradicted: the names of the pairs whose games contradict their ratings beyond chance, the clearest first.
        seat_advantage: for Elo, `[seat]` what each seat that the agents took adds to a rating; else None.
        against_anchor: for Elo with an anchor, the lead that each agent's own score against it stands for; else None.
    """

    names: tuple[str, ...]
    rating: Interval
    rank: np.ndarray
    best_rank: np.ndarray
    worst_rank: np.ndarray
    cyclic_share: float
    too_cyclic: bool
    contradicted: tuple[tuple[str, str], ...]
    seat_advantage: Interval | None
    against_anchor: Interval | None
    _table: Table

    def table(self) -> Table:
        """Returns the agents from the best to the worst."""
        return self._table


def leaderboard(played: Games, asked: Asked) -> Leaderboard:
    """Does `CrossPlay.ratings`. An empty `asked.method` leaves the choice to the game."""
    result, names, pairs = played.result, played.agents, pairs_of(played)
    is_contest = result.known_metrics.names_winners or constant_sum(result) is not None
    method, notes = _suitable_method(played, asked.method or None, is_contest)
    if pairs.lacks_some or (len(names) > MOST_PLAYERS and METHODS[method].rate):
        method = _method_for_some_pairs(method, asked.method)
    asked, reads = asked._replace(method=method), METHODS[method].reads
    if asked.settings and reads == "returns":
        raise BadType(f"{method} takes no settings, got {list(asked.settings)}.")
    copies = copied_games(played, pairs) if reads != "returns" else np.False_
    by_seat, tallies = tallies_of(played, pairs, copies)
    is_other = (pairs.rows != pairs.columns) | (not played.is_league or len(names) == 1)
    against_others = pairs.sum_by_agent(tallies.payoffs * is_other) / pairs.sum_by_agent(1.0 * is_other)

    if method == "least_squares":
        rated = rated_by_least_squares(asked, tallies.payoffs, pairs, is_contest and played.is_league)
    elif reads == "returns":
        rated = _rated_by_own_returns(played, asked, pairs.as_matrix(tallies.payoffs), against_others, is_contest)
    elif method == "bradley_terry":
        rated = rated_by_elo(asked, by_seat, tallies, pairs, runs_by_pair(played))
    else:
        rated = rated_by_resampling(asked, tallies, pairs)
    rated = _with_copies_noted(rated, copies, pairs, names, method)
    named = () if rated.misfit is None else rated.misfit.pairs
    contradicted = tuple((names[pairs.rows[pair]], played.opponents[pairs.columns[pair]]) for pair in named)
    notes += _notes_on_the_fit(rated, contradicted, played)
    if asked.anchor is not None:
        notes.insert(0, f"Ratings and their intervals are differences from {names[asked.anchor]}.")

    rank, share, circle = ranks_of(rated.rating.estimate), 0.0, tuple[int, ...]()
    if played.is_league and is_contest:
        scores = tallies.wins if reads == "wins" else tallies.payoffs
        share, circle = circles(scores - scores[:, pairs.mirrored], pairs, rank)
    too_cyclic = bool(share > _TOO_CYCLIC or (circle and rank[circle[0]] == 1))
    if too_cyclic:
        notes.append(
            f"Intransitive, so one rating each is misleading: {share:.1%} of the triples form a cycle, such as "
            f"{' > '.join(names[agent] for agent in (*circle, circle[0]))}. Read the matrix."
        )

    figures = {} if method == "mean_return" else {"return": against_others.mean(0)}
    if is_contest:
        by_pair = np.sum(tallies[1:], 1, float)
        counts = pairs.sum_by_agent(
            by_pair / by_pair.sum(0) * is_other
        )  # Each opponent weighs the same, as in the return.
        figures |= dict(zip(("won", "drawn", "lost"), counts / counts.sum(0), strict=True))
    elif not is_other.all():
        figures["self-play"] = tallies.payoffs.mean(0)[~is_other]
        notes.append("Self-play is shown apart, and is left out of the rating.")

    runs = counted(len(tallies.wins), "run" if played.digests is None else "deal")
    runs = f"{asked.num_runs:,} to {runs}" if played.longer else runs
    which = f"each of {counted(len(pairs.rows) // 2, 'pair')}" if pairs.lacks_some else "each pair"
    title = f"{counted(len(names), 'agent')} on {result.protocol.env} by {method}, from {runs} of {which}"
    notes = [*rated.notes, *result.protocol.warnings, *episode_notes(result), *notes]
    table = Table(title, _columns(names, asked, rated, rank, figures), tuple(notes), asked.confidence, runs)
    rating = jax.device_get(rated.rating)
    return Leaderboard(
        names,
        rating,
        rank,
        rated.best_rank,
        rated.worst_rank,
        share,
        too_cyclic,
        contradicted,
        rated.seat_advantage,
        rated.against_anchor,
        table,
    )


def _rated_by_own_returns(
    played: Games, asked: Asked, payoffs: np.ndarray, against_others: np.ndarray, is_contest: bool
) -> Rated:
    """Takes `[run, agent, opponent]` returns, and their `[run, agent]` means without self-play."""
    # In a constant-sum game, self-play is worth the same to all, and population scores count it.
    counts_self_play = asked.method == "population_scores" and is_contest and played.digests is None
    if played.is_league and not counts_self_play:
        # With the mean of its row in its place, self-play changes neither a mean nor a least return.
        payoffs = np.where(np.eye(len(played.agents), dtype=bool), against_others[..., None], payoffs)
    metric = "won" if played.result.known_metrics.names_winners else None
    bounds = np.asarray(episode_bounds(played.result, metric))
    return rated_by_returns(asked, payoffs, (float(bounds.min()), float(bounds.max())))


def _method_for_some_pairs(suitable: str, given: str) -> str:
    """Only a fit can rate agents that have met other opponents, or very many."""
    if suitable in FITTED or not given:
        return suitable if suitable in FITTED else "least_squares"
    raise BadValue(
        f"{given} needs every pair, of at most {MOST_PLAYERS:,} agents. Use one of the methods {FITTED}, rate a part "
        "with select, or play the rest: call league with all agents, and without opponents_each."
    )


def _notes_on_the_fit(rated: Rated, contradicted: tuple[tuple[str, str], ...], played: Games) -> list[str]:
    notes, result = [], played.result
    if (seats := rated.seat_advantage) is not None and result.seat_returns.shape[-1] == 2:
        ends = "" if np.isnan(seats.low[0]) else f" [{seats.low[0]:z.0f}, {seats.high[0]:z.0f}]"
        seat = seat_text(result.cases.seats[0])
        notes.append(f"Seat {seat} is worth {seats.estimate[0]:z.0f}{ends} Elo, which the ratings leave out.")
    elif seats is not None:
        worth = (f"{seat_text(seat)}: {one:z.0f}" for seat, one in zip(result.cases.seats, seats.estimate, strict=True))
        notes.append(f"The seats are worth this much Elo, which the ratings leave out. {', '.join(worth)}.")
    if rated.misfit and rated.misfit.is_clear:
        named = [f"{first} against {second}" for first, second in contradicted[:_MOST_NAMED]]
        more = f", and {len(contradicted) - len(named):,} more" * (len(contradicted) > len(named))
        where = f" Most clearly: {', '.join(named)}{more}." * bool(named)
        notes.append(f"The games contradict the ratings beyond chance, and the intervals are widened for that.{where}")
    return notes


def _suitable_method(played: Games, method: str | None, is_contest: bool) -> tuple[str, list[str]]:
    """Returns the method, or refuses the one that was asked for, with notes on what it rates."""
    result, notes = played.result, []
    margins = np.abs(np.subtract(*sides_of(result)))
    sizes = margins[margins > 0]
    sizes_vary = len(sizes) > 0 and not np.allclose(sizes, sizes[0])
    if result.known_metrics.names_winners:
        notes.append("The game names its winners, so a return here is 1 for a win and 0 otherwise.")
    if played.is_league and not has_fair_seats(result):
        raise BadValue(
            f"The agents took only the seats {list(result.cases.seats)} of {result.seat_returns.shape[-1]}, so a good "
            "seat would be rated as skill. Call cross_play with seat='all', or with teams that take each seat once."
        )
    if played.is_league and result.protocol.follows_agent and len(result.cases.seats) > 1:
        raise BadValue(
            "A wrapper disturbed only the row's agent, in each seat, so the two sides of a pair did not play the same "
            "game. For ratings, give the wrapper seats='all' or a seat. For each agent's robustness, read matrix()."
        )

    if method is None:
        if not is_contest:
            method = "mean_return"
            notes.append("The game is not constant-sum, so each agent is rated by its own return.")
        elif not played.is_league or not len(sizes):
            method = "population_scores"
        elif sizes_vary:
            method = "nash_averaging"
            notes.append("Wins differ in size, which Elo would ignore, so the rating is by returns.")
        else:
            method = "bradley_terry"
    elif METHODS[method].reads != "returns" and not played.is_league:
        raise BadValue(
            f"{method} rates players against each other, but the opponents are not the agents. Pass cross_play "
            "the same pool twice, or use the method 'population_scores' or 'mean_return'."
        )
    elif METHODS[method].reads != "returns" and not is_contest:
        raise BadValue(
            f"{method} rates the margin over the other player, but this game is not constant-sum: an idle partner can "
            "earn more than the one who does the work. Use the method 'mean_return' or 'population_scores'. If the "
            "game has winners, name them in Outcome.winners."
        )
    elif METHODS[method].reads == "wins" and sizes_vary:
        notes.append("Wins differ in size, which this method ignores. nash_averaging rates by returns.")
    return method, notes


def _with_copies_noted(rated: Rated, copies: Any, pairs: Pairs, names: tuple[str, ...], method: str) -> Rated:
    """Elo gives one game little weight, so its intervals can rest on the others, if every agent has some."""
    if not copies.any():
        return rated
    first, second = pairs.rows[copies][0], pairs.columns[copies][0]
    note = (
        f"The runs of {counted(int(copies.sum()) // 2, 'pair')}, such as {names[first]} and {names[second]}, are "
        "copies of one game, and count as one, so the wins of other pairs weigh far more. Vary the games with "
        "wrappers.random_openings, or let the agents sample."
    )
    if method == "bradley_terry" and pairs.sum_by_agent(~copies & (pairs.rows != pairs.columns)).all():
        return rated._replace(notes=[*rated.notes, note])
    return rated.without_intervals(f"There are no intervals. {note}")


def _columns(
    names: tuple[str, ...], asked: Asked, rated: Rated, rank: np.ndarray, figures: dict[str, np.ndarray]
) -> tuple[Column, ...]:
    order = np.argsort(rank, kind="stable")
    intervals = {METHODS[asked.method].header: rated.rating}
    if rated.against_anchor is not None and asked.anchor is not None:
        intervals[f"against {names[asked.anchor]}"] = rated.against_anchor
    rating, *own = (Column.of(header, jax.tree.map(lambda x: x[order], one)) for header, one in intervals.items())
    ranges = zip(rated.best_rank[order], rated.worst_rank[order], strict=True)
    return (
        Column("rank", [str(one) for one in rank[order]]),
        Column("agent", [names[agent] for agent in order]),
        rating,
        Column("possible ranks", [f"{best} to {worst}" if best < worst else str(best) for best, worst in ranges]),
        *own,
        *(Column(name, values[order]) for name, values in figures.items()),
    )
