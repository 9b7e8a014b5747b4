"""Digests of the game and the players of each case, by which `compare` and `concatenate` know what results share.

`jaxeval/_tracing/likeness.py` says what the words mean. The arithmetic is the same in NumPy, which has nothing to
compile, and in JAX, which takes traced weights and large ones. `xp` is the one in use.
"""

import functools
import math
import zlib
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from jaxeval._arguments import is_concrete
from jaxeval._tracing.likeness import basis_word
from jaxeval._tracing.programs import Program
from jaxeval.engine import tuning
from jaxeval.engine.job import Job
from jaxeval.engine.parties import Kind, Party, Role

_GAME, _OPPONENTS, _AGENT, _RECORDING = range(4)
_LARGE = 2**16
_OPTIONS_THAT_CHANGE_A_TRACE = (
    "jax_enable_x64",
    "jax_default_matmul_precision",
    "jax_default_prng_impl",
    "jax_threefry_partitionable",
    "jax_high_dynamic_range_gumbel",
    "jax_softmax_custom_jvp",
    "jax_custom_jvp3",
    "jax_custom_vjp3",
    "jax_remat3",
    "jax_use_simplified_jaxpr_constants",
)


class _Constants(struct.PyTreeNode):
    """The arrays that the code of one party closes over in some cases.

    Attributes:
        arrays: with a leading axis of stacks if there is an `origin`.
        origin: as in `Kind`.
        applies: `[case]` flags.
        party: its place in the digests.
    """

    arrays: list[Any]
    origin: Any
    applies: Any
    party: int = struct.field(pytree_node=False)


class _Numbers(struct.PyTreeNode):
    """All arrays that go into the digests.

    Attributes:
        parties: the tasks, the opponents and the agents, without their roles.
        members: `[case]` as in `Job`.
        num_others: `[case]` the seats that the opponents fill.
        line_up_sizes: the values among those.
        switches_among: the first members, between which opponents switch; None if they do not.
    """

    parties: tuple[Party, ...]
    constants: list[_Constants]
    members: Any
    num_others: Any
    num_members: int = struct.field(pytree_node=False)
    line_up_sizes: tuple[int, ...] = struct.field(pytree_node=False)
    switches_among: int | None = struct.field(pytree_node=False)
    self_play: bool = struct.field(pytree_node=False)


def digests_of(job: Job, versions: str, on_host: bool = False) -> Any:
    """Returns `[case, party * word]` for the game, the opponents, the agent and the recording.

    `versions` names the libraries. `on_host` has NumPy digest even large weights, so that nothing compiles.
    """
    if not job.cohorts:
        return np.zeros((0, 12), np.uint32)
    num_players = job.tasks.kinds[0].game.num_players
    words, constants = _of_code(job, _basis(job, versions), num_players)
    num_others = np.zeros(job.num_cases, np.int32)
    for cohort in job.cohorts:
        num_others[cohort.cases if len(job.cohorts) > 1 else ...] = num_players - len(cohort.teams[0])
    parties = job.tasks, job.opponents, job.agents
    numbers = _Numbers(
        parties=tuple(one.replace(kinds=tuple(kind.replace(roles={}) for kind in one.kinds)) for one in parties),
        constants=constants,
        members=job.members,
        num_others=num_others,
        num_members=job.num_members,
        line_up_sizes=tuple(np.unique(num_others).tolist()),
        switches_among=None if job.switching is None else job.pool_size,
        self_play=job.self_play,
    )
    arrays = jax.tree.leaves(
        ([kind.weights for one in parties for kind in one.kinds], [one.arrays for one in constants])
    )
    is_small = sum(map(np.size, arrays)) <= tuning.MOST_NUMBERS_DIGESTED_BY_NUMPY
    if all(map(_is_on_host, arrays)) and (is_small or on_host):
        return _with_numbers(np, words, numbers)
    return _with_numbers_compiled(jnp, words, numbers)


def _is_on_host(leaf: Any) -> bool:
    if not isinstance(leaf, jax.Array):
        return True
    is_readable = is_concrete(leaf) and leaf.is_fully_addressable and not _holds_keys(leaf)
    return is_readable and all(device.platform == "cpu" for device in leaf.devices())


def _of_code(job: Job, basis: tuple[Any, ...], num_players: int) -> tuple[np.ndarray, list[_Constants]]:
    """Returns the `[case, party, word]` digests of all but arrays, and the arrays that the code closes over."""
    parties = job.tasks, job.opponents, job.agents
    words = np.zeros((job.num_cases, 4, 3), np.uint32)
    cases_by_use: dict[tuple[int, tuple[int, ...], tuple[Any, ...]], list[Any]] = {}
    constants = []

    def flags(cases: Any) -> np.ndarray:
        return np.isin(np.arange(job.num_cases), cases)

    for cohort in job.cohorts:
        cases, team = cohort.cases if len(job.cohorts) > 1 else np.arange(job.num_cases), cohort.teams[0]
        uses = [
            (_GAME, (cohort.env_kind,), (job.tasks.role_of_game(cohort.env_kind, team),)),
            (_OPPONENTS, cohort.opponent_kinds, tuple(Role.of_other_seats(cohort.env_kind, team, num_players))),
            (_AGENT, cohort.agent_kinds, tuple(Role.of_seats(cohort.env_kind, team))),
        ]
        for use in uses:
            cases_by_use.setdefault(use, []).append(cases)
        words[cases, _RECORDING] = 0, *_words_of_code(basis, (), [] if cohort.record is None else [cohort.record])
        if cohort.record is not None and cohort.record.constants:
            constants.append(_Constants(list(cohort.record.constants), None, flags(cases), _RECORDING))

    for (party, indices, roles), parts in cases_by_use.items():
        cases, kinds = np.concatenate(parts), [parties[party].kinds[index] for index in indices]
        words[cases, party] = _static_words(basis, kinds, roles)
        for kind in kinds:
            arrays = jax.tree.leaves([kind.roles[role] for role in roles])
            if arrays:
                constants.append(_Constants(arrays, kind.origin, flags(cases), party))
    return words, constants


def _static_words(basis: tuple[Any, ...], kinds: list[Kind], roles: tuple[Any, ...]) -> list[int]:
    """Returns digests of the settings, of all that a trace depends on beside the user's code, and of that code."""
    members = [kind.roles[role] for kind in kinds for role in roles]
    settings = [getattr(member, "settings", None) or member.shapes.settings for member in members]
    dtypes = sorted({str(jax.typeof(leaf).dtype) for kind in kinds for leaf in jax.tree.leaves(kind.weights)})
    programs = [program for member in members for _, program in sorted(member.programs.items())]
    return [_crc([one.lasting for one in settings]), *_words_of_code((basis, dtypes), settings, programs)]


def _words_of_code(basis: tuple[Any, ...], settings: Any, programs: list[Program]) -> tuple[int, int]:
    signatures = [program.code.signature for program in programs]
    is_opaque = any(one.is_opaque for one in signatures)
    return basis_word(_crc(basis), is_opaque), _crc((settings, [one.digest for one in signatures]))


def _basis(job: Job, versions: str) -> tuple[Any, ...]:
    options = list(map(jax.config.values.get, _OPTIONS_THAT_CHANGE_A_TRACE))
    return versions, _own_source(), str(job.key.dtype), options


def _crc(plain: Any) -> int:
    return zlib.crc32(repr(plain).encode())


@functools.cache
def _own_source() -> int:
    """Releases need not differ in their version number."""
    return zlib.crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py"))))


def _with_numbers(xp: Any, words: Any, numbers: _Numbers) -> Any:
    """Adds the weights to the first of each party's words, and what its code closes over to the last."""
    zeros = xp.zeros(len(words), np.uint32)
    of_weights, of_constants = [zeros] * 4, [zeros] * 4
    for place, party in enumerate(numbers.parties):
        for size in numbers.line_up_sizes if place == _OPPONENTS else (1,):
            by_member = xp.broadcast_to(_weights_by_member(xp, party, size), (numbers.num_members,))
            if place == _OPPONENTS and numbers.switches_among:  # A case may meet any of them.
                by_member = by_member + _digest(xp, [by_member[: numbers.switches_among]])
            applies = (numbers.num_others == size) | (place != _OPPONENTS)
            of_weights[place] = xp.where(applies, by_member[numbers.members], of_weights[place])
    for constants in numbers.constants:
        found = _digest(xp, constants.arrays, is_stacked=constants.origin is not None)
        if constants.origin is not None and constants.party == _OPPONENTS and numbers.switches_among:
            found = _digest(xp, [found[constants.origin]])
        elif constants.origin is not None:
            rows = numbers.parties[constants.party].row_of[numbers.members]
            found = xp.take(found[constants.origin], rows, mode="clip")
        of_constants[constants.party] = of_constants[constants.party] + found * constants.applies
    words = words + xp.stack([xp.stack(of_weights, -1), xp.zeros_like(words[..., 0]), xp.stack(of_constants, -1)], -1)
    # In self-play the opponents are part of what is evaluated.
    return (words * np.array([1, not numbers.self_play, 1, 1], np.uint32)[:, None]).reshape(len(words), -1)


_with_numbers_compiled = jax.jit(_with_numbers, static_argnums=0)


def _weights_by_member(xp: Any, party: Party, num_places: int) -> Any:
    """Returns `[member]` words, or `[1]` for a member that all cases share."""
    found = xp.zeros(1, np.uint32)
    for index, kind in enumerate(party.kinds):
        if not jax.tree.leaves(kind.weights):
            continue
        by_place = [_digest(xp, weights, is_stacked=party.row_of is not None) for weights in kind.weights]
        if len(by_place) == 1:  # One agent in every seat counts as a tuple of its copies.
            by_place *= max(num_places, 1)
        by_row = functools.reduce(lambda total, word: _mixed(total) + word, by_place)
        if party.row_of is None:
            return by_row
        found = xp.where(party.kind_of == index, xp.take(by_row, party.row_of, mode="clip"), found)
    return found


def _digest(xp: Any, arrays: list[Any], is_stacked: bool = False) -> Any:
    """Returns a word that depends on every number and on its place, and not on its dtype: `[row]`, or else `[1]`.

    Saved results hold these words, so they must stay the same in every release.
    """
    leaves = [_as_rows(xp, array, is_stacked) for array in arrays]
    # Small arrays are joined, since each reduction takes a while to compile. Joining large ones would copy them.
    groups = [[leaf for leaf in leaves if leaf.shape[1] < _LARGE]]
    groups += [[leaf] for leaf in leaves if leaf.shape[1] >= _LARGE]
    total = xp.zeros(1, np.uint32)
    for group in filter(None, groups):
        rounded = xp.concatenate([leaf.astype(np.float32) for leaf in group], 1)
        # Zero has two signs, and XLA takes denormal numbers for zero.
        words = xp.where(abs(rounded) < np.finfo(np.float32).tiny, np.uint32(0), rounded.view(np.uint32))
        total = _mixed(total) + _mixed(words ^ _places(xp, words)).sum(1, dtype=np.uint32)
        integers = [leaf.astype(np.int32) for leaf in group if leaf.dtype.kind in "iu" and leaf.dtype.itemsize > 2]
        if integers:
            lost = _lost_in_rounding(xp, xp.concatenate(integers, 1))
            total = total + _mixed(lost * _places(xp, lost)).sum(1, dtype=np.uint32)
    return total


def _as_rows(xp: Any, array: Any, is_stacked: bool) -> Any:
    """Returns `[row, number]` real numbers."""
    array = jax.random.key_data(array) if _holds_keys(array) else xp.asarray(array).astype(jax.typeof(array).dtype)
    array = array if is_stacked else array[None]
    rows = array.reshape(len(array), math.prod(array.shape[1:]))
    return xp.concatenate([rows.real, rows.imag], 1) if xp.iscomplexobj(rows) else rows


def _holds_keys(array: Any) -> bool:
    return jnp.issubdtype(jax.typeof(array).dtype, jax.dtypes.prng_key)


def _lost_in_rounding(xp: Any, integers: Any) -> Any:
    rounded = integers.astype(np.float32)
    fits = rounded < 2.0**31  # Beyond that, XLA gives the largest integer and NumPy gives any.
    back = xp.where(fits, xp.where(fits, rounded, 0).astype(np.int32), np.int32(2**31 - 1))
    return (integers - back).astype(np.uint32)


def _places(xp: Any, words: Any) -> Any:
    return (2 * xp.arange(words.shape[1], dtype=np.uint32) + 1) * np.uint32(0x9E3779B9)


def _mixed(words: Any) -> Any:
    """The finalizer of MurmurHash3: each bit of a word reaches every other, and 0 stays 0."""
    words = (words ^ (words >> 16)) * np.uint32(0x85EBCA6B)
    words = (words ^ (words >> 13)) * np.uint32(0xC2B2AE35)
    return words ^ (words >> 16)
