"""Leagues that grow: every pair plays the same deals from both sides, on keys that depend on its names alone."""

import dataclasses
import hashlib
from collections.abc import Iterator
from typing import Any, Literal

import jax
import numpy as np

from jaxeval._arguments import is_concrete, is_int
from jaxeval._errors import BadType, BadValue
from jaxeval._io.progress import progress_bar
from jaxeval._pools import Members, pooled
from jaxeval._tracing.likeness import SHARE_THAT_MUST_AGREE, agreement, likeness
from jaxeval.core.env import Env
from jaxeval.core.history import HistorySpec
from jaxeval.core.pool import Pool
from jaxeval.core.traced_game import env_size
from jaxeval.crossplay.matrix import CrossPlay
from jaxeval.crossplay.tallies import flat_cases, flat_pairs, pairs_of
from jaxeval.engine.league_jobs import digests_of_pairs, jobs_of_pairs
from jaxeval.engine.pairing import pair_up
from jaxeval.prepared import Evaluation
from jaxeval.results import axes
from jaxeval.results.joining import with_same_fields
from jaxeval.results.protocol import Cases, distinct_names
from jaxeval.results.result import Result


def league(
    key: jax.Array,
    env: Env,
    agents: Members,
    *,
    num_runs: int,
    num_episodes: int = 1,
    earlier: CrossPlay | None = None,
    opponents_each: int | None = None,
    history: HistorySpec | None = None,
    batch_size: int | None = None,
    driver: Literal["lockstep", "streaming"] | None = None,
    progress: bool = False,
) -> CrossPlay:
    """Plays agents against each other in duplicate: a pair plays each deal from both seats, so chance cancels.

    With more than two players, each of the two takes every seat in turn among copies of the other. Self-play is left
    out. A pair's games depend on the key and on its two names alone, so a league grown in steps equals one played at
    once. It runs on the host.

    Args:
        key: the source of all randomness.
        env: the game.
        agents: by name, in the order in which they joined.
        num_runs: the deals of each pair.
        num_episodes: as for `evaluate`, like `history` and the options after it.
        earlier: a league of some of the agents, with the same key and settings. Only the other pairs are played.
        opponents_each: has each agent play so many of those before it, near and far. By default, it plays all.
        history: replaces each agent's `history_spec`.
        batch_size: the most games to play at a time.
        driver: "lockstep" or "streaming".
        progress: shows a progress bar on standard error.

    Returns:
        The games of all pairs that have met. Its `ratings()` ranks the agents.

    Example:
        ```python
        import jax
        import jaxeval as je
        from jaxeval.envs import kuhn

        agents = {"random": je.RandomAgent(), "Nash": kuhn.nash()}
        print(je.league(jax.random.key(0), kuhn.KuhnPoker(), agents, num_runs=100).ratings(anchor="random"))
        ```
    """
    pool, names = _checked_agents(key, env, agents)
    # Of two players, the opponent has the other seat, so both orders of a pair hold both sides of a deal.
    pairing = pair_up(env, pool, pool, 0 if env.num_players == 2 else "all", takes_turns_in_seats=True)
    options: dict[str, Any] = {"history": history, "batch_size": batch_size, "driver": driver}
    everyone = Evaluation._of(key, pairing, num_runs=num_runs, num_episodes=num_episodes, **options)
    count, cases = len(names), everyone.cases
    digests = _digests_of(everyone, np.arange(count), np.arange(count))[0]

    scheduled = _schedule(names, opponents_each)  # A pair goes by the number row * count + column.
    parts, played = [], []
    if earlier is not None:
        places = _places_of_earlier(earlier, names, everyone)
        _require_same_players(earlier, everyone, digests[places], places)
        known = pairs_of(earlier)
        parts.append(jax.device_get(earlier.result))
        played.append(_case_numbers(places[known.rows] * count + places[known.columns], cases))
    new = np.setdiff1d(scheduled, played[0] if played else [])
    rows, columns = np.divmod(new, count)
    keyed_as = np.array([_hash_of(*sorted((names[a], names[b]))) for a, b in zip(rows, columns, strict=True)], np.int32)
    with progress_bar(len(new), shown=progress) as advance:
        for positions, part in _play_pairs(everyone, rows, columns, keyed_as):
            parts.append(part)
            played.append(_case_numbers(new[positions], cases))
            advance(len(positions))

    result = _in_order(parts, np.concatenate(played), names, cases).replace(protocol=everyone.protocol)
    whole = CrossPlay(result, names, names, is_league=True, digests=digests)
    return whole.replace(is_fixed=_fixed_agents(whole, everyone))


def _play_pairs(
    everyone: Evaluation, rows: np.ndarray, columns: np.ndarray, keyed_as: np.ndarray
) -> Iterator[tuple[np.ndarray, Result]]:
    """Yields some of the `[pair]` positions, and the arrays of those pairs, seat by seat."""
    digests, cases, names = _digests_of(everyone, rows, columns), everyone.cases, everyone.cases.member_titles
    for positions, job in jobs_of_pairs(everyone._job, cases.seats, rows, columns, keyed_as):
        padded = positions.take(np.arange(job.num_members), mode="clip")
        titles = tuple(f"{names[rows[pair]]} against {names[columns[pair]]}" for pair in padded)
        of_job = dataclasses.replace(cases, num_members=len(padded), names=titles, groups=None)
        played = dataclasses.replace(everyone, cases=of_job, _labels=None)._play(
            job, np.concatenate(digests[:, padded])
        )
        yield positions, axes.taken(jax.device_get(played), "case", of_job.grid[:, : len(positions)].ravel())


def _digests_of(everyone: Evaluation, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return digests_of_pairs(everyone._job, everyone.protocol.versions, everyone.cases.seats, rows, columns)


def _checked_agents(key: Any, env: Any, agents: Any) -> tuple[Pool, tuple[str, ...]]:
    if not all(map(is_concrete, jax.tree.leaves((key, env, agents)))):
        raise BadType("league runs on the host. Call it outside jit and vmap, or use cross_play.")
    if not isinstance(env, Env) or env_size(env, "num_players") < 2:
        raise BadType("A league needs one game for two or more players. For tasks, or for one player, use evaluate.")
    # On the host, no number of agents has to compile to be stacked. A dict keeps its order only if taken apart.
    if isinstance(agents, dict):
        agents = dict(zip(agents, jax.device_get(list(agents.values())), strict=True))
    pool = pooled(agents if isinstance(agents, dict) else jax.device_get(agents), "agents")
    if not isinstance(pool, Pool) or len(pool) < 2:
        raise BadValue("A league needs two or more agents. Pass a dict of them by name.")
    return pool, distinct_names(pool.names, pool.groups)


def _hash_of(*names: str) -> int:
    return int.from_bytes(hashlib.sha256(repr(names).encode()).digest()[:4]) >> 1


def _schedule(names: tuple[str, ...], opponents_each: int | None) -> np.ndarray:
    """Returns the numbers of the pairs, in both orders. Whom an agent meets of those before it never changes."""
    if opponents_each is not None and not (is_int(opponents_each) and opponents_each > 0):
        raise BadValue(
            f"opponents_each={opponents_each!r} would leave the agents unconnected, with no ratings to compare. Give a "
            "whole number of 1 or more, or leave it out to play every pair."
        )
    numbers = []
    for agent, name in enumerate(names[1:], start=1):
        others = agent - _distances(name, agent, min(opponents_each or agent, agent))
        numbers += [agent * len(names) + others, others * len(names) + agent]
    return np.sort(np.concatenate(numbers))


def _distances(name: str, furthest: int, count: int) -> np.ndarray:
    """Returns `count` distinct distances from 1 to `furthest`, about as many in each doubling."""
    # The name shifts them, so that no agent is everybody's furthest opponent.
    wanted = np.ceil(furthest ** ((np.arange(count) + _hash_of(name) / 2**31) / count)).astype(int)
    wanted[0], steps = 1, np.arange(count)
    return np.minimum(np.maximum.accumulate(wanted - steps), furthest - count + 1) + steps


def _case_numbers(pairs: np.ndarray, everyone: Cases) -> np.ndarray:
    """Returns numbers that sort the cases of these pairs by seat, then by agent, then by opponent."""
    return (np.arange(len(everyone.seats))[:, None] * everyone.num_members**2 + pairs).ravel()


def _in_order(parts: list[Result], numbers: np.ndarray, names: tuple[str, ...], everyone: Cases) -> Result:
    """Joins results whose cases have these numbers into one that is laid out as that of `cross_play`."""
    order = np.argsort(numbers)
    whole = axes.map_along("case", lambda _, *leaves: np.concatenate(leaves)[order], *with_same_fields(parts))
    rows, columns = np.divmod(numbers[order][: len(order) // len(everyone.seats)], len(names))
    cases = dataclasses.replace(
        everyone,
        num_members=len(rows),
        names=tuple(names[column] for column in columns),
        groups=tuple(names[row] for row in rows),
        pool_names=names,
        indices=tuple(columns.tolist()),
    )
    return whole.replace(cases=cases)


def _places_of_earlier(earlier: Any, names: tuple[str, ...], everyone: Evaluation) -> np.ndarray:
    """Returns the index that each earlier agent has now, or refuses a league that is not a part of this one."""
    if not isinstance(earlier, CrossPlay):
        raise BadType(f"earlier must come from league, got {earlier!r}. Open a saved one with load_cross_play.")
    if earlier.digests is None:
        raise BadType(
            "earlier must come from league. The games of cross_play have other keys, so they cannot be grown: start a "
            "new league."
        )
    place_of, before = {name: place for place, name in enumerate(names)}, earlier.result
    missing = [name for name in earlier.agents if name not in place_of]
    if missing:
        raise BadValue(f"The earlier league has {axes.listed(missing)}, whose games would be lost. Pass every agent.")
    job, protocol = everyone._job, everyone.protocol
    settings = {
        "num_runs": (before.returns.shape[1], job.num_runs),
        "num_episodes": (before.returns.shape[2], job.num_episodes),
        "history": (before.protocol.history, protocol.history),
        "key": (np.asarray(before.key_data).tolist(), jax.random.key_data(job.key).tolist()),
    }
    for name, (then, now) in settings.items():
        if then != now:
            raise BadValue(f"The earlier league has {name}={then}, and this one {now}. Keep it, or start a new league.")
    return np.array([place_of[name] for name in earlier.agents])


def _require_same_players(earlier: CrossPlay, everyone: Evaluation, digests: np.ndarray, places: np.ndarray) -> None:
    """Takes the `[agent]` digests and places that the earlier agents have now."""
    found, game = likeness(earlier.digests, digests, ("games", "agents")), earlier.result.protocol.env
    if "games" in found.differing or not game.startswith(everyone.protocol.env):
        raise BadValue(
            f"The earlier league is of another game, or of {game} with other parameters. Pass that game, or start a "
            "new league."
        )
    changed, or_the_game = np.flatnonzero(found.differs["agents"]), ""
    if not len(changed) and found.unchecked:
        is_suspect = np.broadcast_to(found.is_unknown["games"] | found.is_unknown["agents"], len(places))
        changed = _playing_otherwise(earlier, everyone, places, np.flatnonzero(is_suspect))
        or_the_game = ", or the game has: some of the saved games come out otherwise now"
    if len(changed):
        raise BadValue(
            f"The weights or the code of {axes.listed([earlier.agents[agent] for agent in changed])} have changed "
            f"since the earlier league{or_the_game}. Pass the agent as it was, and give the new one a name of its own."
        )


def _playing_otherwise(
    earlier: CrossPlay, everyone: Evaluation, places: np.ndarray, suspects: np.ndarray
) -> np.ndarray:
    """Plays the saved games of each suspect against its first and its last opponent again. Returns the culprits."""
    pairs, saved = pairs_of(earlier), jax.device_get(earlier.result)
    ends = np.hstack([np.searchsorted(pairs.rows, suspects), np.searchsorted(pairs.rows, suspects, "right") - 1])
    chosen = np.union1d(ends, pairs.mirrored[ends])
    rows, columns, shares = pairs.rows[chosen], pairs.columns[chosen], np.ones(len(chosen))
    for positions, again in _play_pairs(everyone, places[rows], places[columns], saved.keyed_as[chosen]):
        before = axes.taken(saved, "case", saved.cases.grid[:, chosen[positions]].ravel())
        shares[positions] = agreement(before, again).reshape(-1, len(positions)).mean(0)

    players, shares = np.hstack([rows, columns]), np.tile(shares, 2)
    by_agent = np.bincount(players, shares, len(places)) / np.maximum(np.bincount(players, minlength=len(places)), 1)
    failed = suspects[by_agent[suspects] < SHARE_THAT_MUST_AGREE]
    # The opponents of a changed agent fail too, but they agree in their other games.
    culprits = np.setdiff1d(failed, players[shares == 1])
    return culprits if len(culprits) else failed


def _fixed_agents(played: CrossPlay, everyone: Evaluation) -> np.ndarray:
    """Returns `CrossPlay.is_fixed`. Only the agents of a pair whose runs never varied need to play themselves."""
    pairs, is_fixed = pairs_of(played), np.zeros(len(played.agents), bool)
    suspects = np.unique(pairs.rows[flat_pairs(played.result, pairs)])
    keyed_as = np.array([_hash_of(played.agents[agent]) for agent in suspects], np.int32)
    for positions, part in _play_pairs(everyone, suspects, suspects, keyed_as):
        is_fixed[suspects[positions]] = flat_cases(part.seat_returns, part.lengths).reshape(-1, len(positions)).all(0)
    return is_fixed
