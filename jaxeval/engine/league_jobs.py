"""Cuts the pairs of a league into jobs of one size, so that no number of agents or of pairs compiles anything new."""

from collections.abc import Iterator

import jax
import numpy as np

from jaxeval.engine import budget, tuning
from jaxeval.engine.digests import digests_of
from jaxeval.engine.job import Cohort, Job, cohorts_of
from jaxeval.engine.parties import Kind, Party
from jaxeval.engine.sharing import can_share, families_of, weight_bytes
from jaxeval.results.protocol import Seat


def jobs_of_pairs(
    job: Job, seats: tuple[Seat, ...], rows: np.ndarray, columns: np.ndarray, keyed_as: np.ndarray
) -> Iterator[tuple[np.ndarray, Job]]:
    """Yields some of the `[pair]` positions, and the job whose first members are those pairs. The rest is padding.

    The jobs follow the order of the pairs as far as their kinds allow.

    Args:
        job: has all agents as its agents, and again as its opponents.
        seats: those that the row's agent takes.
        rows: `[pair]` the agent.
        columns: `[pair]` its opponent.
        keyed_as: `[pair]` the index that its keys come from, in every seat.
    """
    usual_size, parties = _pairs_in_a_job(job, len(rows)), (job.agents, job.opponents)
    # On the host, gathering compiles nothing. But an accelerator would be sent each agent's weights again and again.
    parties = jax.device_get(parties) if job.platform == "cpu" else jax.device_put(parties)
    all_agents, all_opponents = map(_with_indices_on_host, parties)
    kinds = all_agents.kind_of[rows] * len(all_opponents.kinds) + all_opponents.kind_of[columns]
    by_kind = (np.flatnonzero(kinds == kind) for kind in np.unique(kinds))

    def size_for(pair: np.integer) -> int:
        """A policy in Python is spared the padding."""
        players = zip((all_agents, all_opponents), (rows[pair], columns[pair]), strict=True)
        return 1 if any(party.kinds[party.kind_of[one]].calls_python for party, one in players) else usual_size

    batches = [batch for alike in by_kind for batch in np.split(alike, range(0, len(alike), size_for(alike[0]))[1:])]
    for positions in sorted(batches, key=min):
        size = size_for(positions[0])
        members = np.arange(size, dtype=np.int32)
        padded = positions.take(members, mode="clip")
        agents = _gathered(all_agents, rows[padded], can_share(job))
        opponents = _gathered(all_opponents, columns[padded], can_share(job))
        any_kinds = tuple(range(len(agents.kinds))), tuple(range(len(opponents.kinds)))
        cohorts = tuple(Cohort(members + place * size, (seat,), 0, *any_kinds) for place, seat in enumerate(seats))
        keys = np.tile(keyed_as[padded], len(seats))
        sizes = {"num_members": size, "pool_size": size}
        yield positions, job.replace(agents=agents, opponents=opponents, cohorts=cohorts, keyed_as=keys, **sizes)


def digests_of_pairs(
    job: Job, versions: str, seats: tuple[Seat, ...], rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """Returns `[seat, pair, word]`, without playing."""
    tasks, agents, opponents = jax.device_get((job.tasks, job.agents, job.opponents))
    agents = Party(agents.kinds, agents.kind_of[rows], agents.row_of[rows])
    opponents = Party(opponents.kinds, opponents.kind_of[columns], opponents.row_of[columns])
    cohorts = cohorts_of((tasks, agents, opponents), len(rows), seats)
    of_pairs = job.replace(tasks=tasks, agents=agents, opponents=opponents, cohorts=cohorts, num_members=len(rows))
    digests = np.asarray(digests_of(of_pairs, versions, on_host=True))
    return digests.reshape(len(seats), len(rows), digests.shape[-1])


def _pairs_in_a_job(job: Job, num_pairs: int) -> int:
    """Returns the smallest of a few sizes that holds all pairs, or else the one that fills the device."""
    games_each = max(job.num_runs, tuning.FEWEST_GAMES_PER_PAIR)
    pair_bytes = sum(
        max(weight_bytes(one, kind) for kind in range(len(one.kinds))) for one in (job.agents, job.opponents)
    )
    room = tuning.SHARE_OF_MEMORY_FOR_A_BATCH * budget.memory_limit(job.device, job.mesh) / max(pair_bytes, 1)
    most = min(tuning.BATCHES_IN_A_LEAGUE_JOB * job.costs.batch_size // games_each, room)
    size = max(tuning.SMALLEST_LEAGUE_JOB // games_each, 1)
    while size < num_pairs and size < most:
        size *= 8
    return max(int(min(size, most)), 1)


def _with_indices_on_host(party: Party) -> Party:
    kinds = tuple(kind.replace(origin=jax.device_get(kind.origin)) for kind in party.kinds)
    return Party(kinds, *jax.device_get((party.kind_of, party.row_of)))


def _gathered(party: Party, members: np.ndarray, shares_loop: bool) -> Party:
    """Returns these members, which are of one kind, with a row for each.

    The kinds that could share its loop come along unused, so that one program plays them all.
    """
    own, families = int(party.kind_of[members[0]]), families_of(party)
    family = [kind for kind in range(len(families)) if families[kind] == families[own]] if shares_loop else [own]
    rows, places = party.row_of[members], np.arange(len(members), dtype=np.int32)
    kinds = [_with_rows(party.kinds[kind], rows if kind == own else np.zeros_like(rows)) for kind in family]
    return Party(tuple(kinds), np.full_like(places, family.index(own)), places)


def _with_rows(kind: Kind, rows: np.ndarray) -> Kind:
    weights = jax.tree.map(lambda stack: stack[rows], kind.weights)
    if kind.origin is None:
        return Kind(weights, kind.roles, None, 0)
    roles = jax.tree.map(lambda stack: stack[kind.origin[rows]], kind.roles)
    return Kind(weights, roles, np.arange(len(rows), dtype=np.int32), 0)
