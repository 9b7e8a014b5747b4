"""How varied a pool of partners is, by the events in their games: the BR-Div of ZSC-Eval (Wang et al., 2024)."""

import itertools
import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from jaxeval._arguments import positive_int
from jaxeval._errors import BadType, BadValue, InvalidEpisodes
from jaxeval._pools import Members, pooled
from jaxeval.core.pool import Pool
from jaxeval.results.fields import CASE
from jaxeval.results.protocol import team_of
from jaxeval.results.result import Result
from jaxeval.results.scores import scores_of

_MOST_SUBSETS = 100_000


def diversity(
    result: Result, events: Sequence[str] | None = None, *, whose: Literal["partner", "agent"] = "partner"
) -> float:
    """Returns the determinant of the Gram matrix of the partners' mean event counts. It is 0 if one copies others.

    Each event is divided by its greatest count. The figure compares pools of one size on the same events.

    Args:
        result: of an agent, or of each one's best response, with the pool.
        events: the names of the metrics to count. By default, all.
        whose: which seats to read of a metric that has a number for each. ZSC-Eval reads the best response's: "agent".
    """
    rows = _event_counts(result, events, whose)
    if rows.shape[1] < len(rows):
        raise BadValue(
            f"With {rows.shape[1]} events, any {len(rows)} partners have a diversity of 0. Count as many events as "
            "there are partners, or take a part of the pool with select."
        )
    return float(np.linalg.det(rows @ rows.T)) if np.linalg.matrix_rank(rows) == len(rows) else 0.0


def most_varied(
    result: Result,
    pool: Members,
    count: int,
    events: Sequence[str] | None = None,
    *,
    whose: Literal["partner", "agent"] = "partner",
) -> Pool:
    """Returns the members of a pool that have the greatest `diversity` together, in their order.

    It tries up to 100,000 subsets. Beyond that it adds the best member in turn, and then swaps while that helps.

    Args:
        result: of an agent with the whole pool.
        pool: those partners.
        count: how many to keep.
        events: the names of the metrics to count. By default, all.
        whose: which seats to read of a metric that has a number for each.
    """
    members, rows, count = pooled(pool, "pool"), _event_counts(result, events, whose), positive_int("count", count)
    if not isinstance(members, Pool) or members.names != result.cases.member_names:
        raise BadValue("pool must have the members of the result, in their order.")
    if count > (rank := np.linalg.matrix_rank(rows)):
        raise BadValue(
            f"The events distinguish only {rank} of the partners: any {count} of them have a diversity of 0. "
            "Lower count, or count more events."
        )
    gram = rows @ rows.T

    def best_of(subsets: Sequence[Sequence[int]]) -> tuple[int, ...]:
        index = np.array(subsets)
        return tuple(subsets[np.linalg.slogdet(gram[index[:, :, None], index[:, None]])[1].argmax()])

    if math.comb(len(rows), count) <= _MOST_SUBSETS:
        return members[list(best_of(list(itertools.combinations(range(len(rows)), count))))]
    chosen = tuple[int, ...]()
    while len(chosen) < count:
        chosen = best_of([(*chosen, one) for one in range(len(rows)) if one not in chosen])
    before = None
    while chosen != before:
        before = chosen
        for place in range(count):
            others = (one for one in range(len(rows)) if one not in chosen)
            chosen = best_of([chosen, *((*chosen[:place], one, *chosen[place + 1 :]) for one in others)])
    return members[sorted(chosen)]


def _event_counts(result: Result, events: Sequence[str] | None, whose: str) -> np.ndarray:
    """Returns `[member, event]` means, each as a share of its greatest."""
    if not isinstance(result, Result) or len(set(result.cases.pool_indices.tolist())) < result.cases.num_members:
        raise BadType("It takes a result with one case for each partner. Of a cross-play, pass with_axes('seed').")
    events = list(result.metrics) if events is None else [events] if isinstance(events, str) else events
    if not events:
        raise BadValue("The events are metrics of the game, and there are none. Add some with wrappers.measured.")
    if whose not in ("partner", "agent"):
        raise BadValue(f"whose must be 'partner' or 'agent', got {whose!r}.")
    if result.switches is not None or set(result.axes) - {"seed"}:
        raise BadValue("It takes one result with fixed partners. Leave out switching, and select one of each axis.")
    num_players, columns = result.seat_returns.shape[-1], []
    is_read = np.array([np.isin(range(num_players), team_of(seat)) == (whose == "agent") for seat in result.seats])
    for name in events:
        scores = scores_of(result, name)
        means = np.asarray(scores.estimate().estimate, float).reshape(len(scores.axis(CASE).labels), -1)
        if result.metrics.get(name, result.returns).shape[result.returns.ndim :] == (num_players,) and is_read.any():
            means = np.mean(means, 1, where=is_read, keepdims=True)
        columns.append(means[result.cases.grid].mean(0))
    counts = np.hstack(columns)
    if not np.isfinite(counts).all():
        raise InvalidEpisodes("Some episodes have no counts. Print the result to see why.")
    greatest = np.abs(counts).max(0)
    return counts / np.where(greatest > 0, greatest, 1)
