"""Who plays whom in a league, and on which keys."""

import hashlib
from collections.abc import Mapping, Sequence

import numpy as np

from jaxeval._arguments import is_int
from jaxeval._errors import BadValue


def hash_of(*names: str) -> int:
    return int.from_bytes(hashlib.sha256(repr(names).encode()).digest()[:4]) >> 1


def check_opponents_each(opponents_each: int | None) -> None:
    if opponents_each is not None and not (is_int(opponents_each) and opponents_each > 0):
        raise BadValue(
            f"opponents_each={opponents_each!r} would leave the agents unconnected, with no ratings to compare. Give a "
            "whole number of 1 or more, or leave it out to play every pair."
        )


def with_retired(passed: Sequence[str], earlier: Sequence[str]) -> tuple[str, ...]:
    """Returns all names in the order that was passed. An earlier agent that is not passed follows the one before it."""
    followers: dict[str | None, list[str]] = {name: [] for name in (None, *passed)}
    leader = None
    for name in earlier:
        if name in followers:
            leader = name
        else:
            followers[leader].append(name)
    return (*followers[None], *(one for name in passed for one in (name, *followers[name])))


def scheduled(
    names: Sequence[str], active: np.ndarray, met: Mapping[int, Mapping[int, int]], opponents_each: int | None
) -> list[tuple[int, int]]:
    """Returns each pair of active agents that has met or is to meet, with the later one first.

    Args:
        names: of all agents.
        active: the rising indices of those that play.
        met: by agent, those before it that it has met, whether or not they still play.
        opponents_each: how many of those before it each should have met.
    """
    pairs, plays = [], set(active.tolist())
    for place, agent in enumerate(active.tolist()):
        known = met.get(agent, {})
        wanted = active[place - _distances(names[agent], place, min(opponents_each or place, place))].tolist()
        new = [other for other in wanted if other not in known]
        new = new if opponents_each is None else new[: max(opponents_each - len(known), 0)]
        pairs += [(agent, other) for other in (*known, *new) if other in plays]
    return pairs


def _distances(name: str, furthest: int, count: int) -> np.ndarray:
    """Returns `count` distinct distances from 1 to `furthest`, about as many in each doubling."""
    steps = np.arange(count)
    # The name shifts them, so that no agent is everybody's furthest opponent.
    wanted = np.ceil(furthest ** ((steps + hash_of(name) / 2**31) / max(count, 1))).astype(int)
    wanted[:1] = 1
    return np.minimum(np.maximum.accumulate(wanted - steps), furthest - count + 1) + steps
