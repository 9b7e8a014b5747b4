"""Says whether two things were made with the same game, opponents, agent and recording: yes, no, or unknown.

Unknown never counts as yes. Where the players are at hand, a few saved games are played again and must agree. Where
they are not, the table says what was not checked.

`Result.digests` has three 32-bit hashes for each case and party:

- the *values*: its weights and a few settings. This hash means the same in every release.
- the *basis*: all that a trace depends on beside the user's code, such as the versions of the libraries.
- the *code*: what its methods compute, with the arrays that they close over. It compares only on the same basis. If
  the basis is marked opaque, as for a callback, equal hashes of the code prove nothing.
"""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from jaxeval._arguments import is_concrete

PARTIES = ("games", "opponents", "agents", "recordings")
_NUM_WORDS = 3
_CLEAR_IF_OPAQUE = 0xFFFF

SHARE_THAT_MUST_AGREE = 0.95
"""Another version of JAX rounds differently, which now and then tips a sampled action and all that follows from it."""


class Likeness(NamedTuple):
    """By party, `[case]` flags of the cases that are known to differ, and of those that could not be checked."""

    differs: dict[str, np.ndarray]
    is_unknown: dict[str, np.ndarray]

    @property
    def differing(self) -> list[str]:
        return [party for party, flags in self.differs.items() if flags.any()]

    @property
    def unchecked(self) -> list[str]:
        return [party for party, flags in self.is_unknown.items() if flags.any()]


def likeness(first: Any, second: Any, parties: Collection[str] = PARTIES) -> Likeness:
    """Compares `[..., entry, case, word]` digests, or `[case, word]` ones. None stands for digests that say nothing.

    The leading axes pair up. Along `entry`, such as seeds, each must have its like among the other's.
    """
    if not (are_readable(first) and are_readable(second)) or first.shape[-2] != second.shape[-2]:
        return Likeness(dict.fromkeys(parties, np.zeros(1, bool)), dict.fromkeys(parties, np.ones(1, bool)))
    found = Likeness({}, {})
    for party in parties:
        ours, theirs = (_distinct_entries(digests, party) for digests in (first, second))
        values, basis, code = np.moveaxis(ours[:, :, None] != theirs[:, None], -1, 0)  # [pair, ours, theirs, case]
        differs = values | (code & ~basis)
        is_same = ~(values | basis | code | _is_opaque(ours[:, :, None, :, 1]))
        found.differs[party] = differs.all(1).any((0, 1)) | differs.all(2).any((0, 1))
        found.is_unknown[party] = ~(found.differs[party] | (is_same.any(1).all((0, 1)) & is_same.any(2).all((0, 1))))
    return found


def agreement(saved: Any, again: Any) -> np.ndarray:
    """Returns `[case]` the share of the episodes of two results, `[case, run, episode]`, that went the same way."""
    lengths = np.asarray(saved.lengths)  # They are NaN where a league has not kept them.
    have_one_return = np.isclose(saved.returns, again.returns, rtol=1e-3, atol=1e-5, equal_nan=True)
    return np.mean(have_one_return & ((lengths == np.asarray(again.lengths)) | np.isnan(lengths)), (1, 2))


def basis_word(word: int, is_opaque: bool) -> int:
    return (word | 2**31) & ~_CLEAR_IF_OPAQUE if is_opaque else word | 1


def has_digests(digests: Any) -> bool:
    """Those in the files of older releases are of another sort, and say nothing."""
    return digests is not None and digests.shape[-1] == len(PARTIES) * _NUM_WORDS


def are_readable(digests: Any) -> bool:
    return has_digests(digests) and is_concrete(digests)


def tell_apart(digests: Any) -> bool:
    """Says whether cases with equal digests are known to be the same."""
    return are_readable(digests) and not _is_opaque(np.asarray(digests)[..., 1::_NUM_WORDS]).any()


def with_sides_swapped(digests: Any) -> np.ndarray | None:
    """Returns the digests of the same games of two players, as the opponents see them."""
    if not has_digests(digests):
        return None
    by_party = np.reshape(digests, (*digests.shape[:-1], len(PARTIES), _NUM_WORDS))
    return by_party[..., [0, 2, 1, 3], :].reshape(digests.shape)


def _distinct_entries(digests: Any, party: str) -> np.ndarray:
    """Returns `[pair, entry, case, word]` those of one party. Most entries are copies, and are left out."""
    words = np.asarray(digests)[..., PARTIES.index(party) * _NUM_WORDS :][..., :_NUM_WORDS]
    words = words.reshape(-1, *(words.shape[-3:] if words.ndim > 2 else (1, *words.shape)))
    distinct = {words[:, entry].tobytes(): entry for entry in range(words.shape[1])}
    return words[:, list(distinct.values())]


def _is_opaque(basis: np.ndarray) -> np.ndarray:
    """Zero is the basis of nobody, as of the opponents in self-play."""
    return (basis & _CLEAR_IF_OPAQUE == 0) & (basis != 0)
