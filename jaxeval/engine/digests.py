"""Digests of the game and the players of each case, by which `compare` and `concatenate` know what results share."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxeval._io.fingerprints import settings_digest
from jaxeval.core.trees import PyTree
from jaxeval.engine.job import Job, Party
from jaxeval.engine.pairing import line_up

_LARGE = 2**16


def digests_of(job: Job) -> jax.Array:
    """Returns `[case, run, 3]` words: of the game, the opponents and the agent. By run, so that results join."""
    num_others = job.tasks.kinds[0].num_players - min(len(cohort.team) for cohort in job.cohorts)
    line_ups = job.opponents.replace(kinds=tuple(line_up(kind, num_others) for kind in job.opponents.kinds))
    parties = job.tasks, line_ups, job.agents
    tasks, opponents, agents = (jnp.broadcast_to(_by_member(party), job.num_members) for party in parties)
    if job.self_play:
        opponents *= 0  # They are part of what is evaluated.
    if job.switching is not None:
        opponents += _digest(opponents)  # A case may meet any of them.
    by_case = jnp.tile(jnp.stack([tasks, opponents, agents], -1), (job.num_cases // job.num_members, 1))
    return jnp.broadcast_to(by_case[:, None], (job.num_cases, job.num_runs, 3))


def _by_member(party: Party) -> jax.Array:
    def of_kind(kind: PyTree) -> jax.Array:
        settings = jnp.uint32(settings_digest(kind))
        if party.row_of is None or not jax.tree.leaves(kind):
            return settings + _digest(kind)
        return settings + jax.vmap(_digest)(kind).at[party.row_of].get(mode="clip")

    found = [of_kind(kind) for kind in party.kinds]
    return found[0] if len(found) == 1 else jnp.select([party.kind_of == i for i in range(len(found))], found)


def _digest(tree: PyTree) -> jax.Array:
    """Returns one word that depends on every number in `tree` and on its place, and not on its dtype."""
    leaves = [_as_numbers(jnp.asarray(leaf)).ravel() for leaf in jax.tree.leaves(tree)]
    # Small arrays are joined, since each reduction takes a while to compile. Joining large ones would copy them.
    groups = [[leaf for leaf in leaves if leaf.size < _LARGE], *([leaf] for leaf in leaves if leaf.size >= _LARGE)]
    total = jnp.uint32(0)
    for group in filter(None, groups):
        rounded = jnp.concatenate([leaf.astype(jnp.float32) for leaf in group])
        words = jnp.where(rounded == 0, 0, jax.lax.bitcast_convert_type(rounded, jnp.uint32))  # Zero has two signs.
        total = _mixed(total) + _mixed(words ^ _places(words)).sum(dtype=jnp.uint32)
        if whole := [leaf.astype(jnp.int32) for leaf in group if leaf.dtype.kind in "iu" and leaf.dtype.itemsize > 2]:
            exact = jnp.concatenate(whole)
            lost = (exact - exact.astype(jnp.float32).astype(jnp.int32)).astype(jnp.uint32)
            total += _mixed(lost * _places(lost)).sum(dtype=jnp.uint32)
    return total


def _as_numbers(leaf: jax.Array) -> jax.Array:
    if jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key):
        return jax.random.key_data(leaf)
    return jnp.stack([leaf.real, leaf.imag]) if jnp.iscomplexobj(leaf) else leaf


def _places(words: jax.Array) -> jax.Array:
    return (2 * jnp.arange(words.size, dtype=jnp.uint32) + 1) * np.uint32(0x9E3779B9)


def _mixed(words: jax.Array) -> jax.Array:
    """The finalizer of MurmurHash3: each bit of a word reaches every other, and 0 stays 0."""
    words = (words ^ (words >> 16)) * np.uint32(0x85EBCA6B)
    words = (words ^ (words >> 13)) * np.uint32(0xC2B2AE35)
    return words ^ (words >> 16)
