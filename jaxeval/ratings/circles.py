"""Finds agents that beat each other in a circle, which no single rating can show."""

import math
from typing import Any

import numpy as np

from jaxeval.ratings.pairs import Pairs
from jaxeval.stats.intervals import t_quantile


def circles(margins: np.ndarray, pairs: Pairs, rank: np.ndarray) -> tuple[float, tuple[int, ...]]:
    """Returns the share of circles among the triples that have all met, and the circle of the best agent in any.

    Args:
        margins: `[run, pair]` by how much the agent beat its opponent.
        pairs: those of a league.
        rank: `[agent]`.
    """
    num_runs, is_other = len(margins), pairs.rows != pairs.columns
    if num_runs < 2 or len(rank) < 3:
        return 0.0, ()
    # Strict enough for all pairs together, so that equal agents make no circles by chance.
    critical = t_quantile(num_runs, 1 - 0.05 / is_other.sum())
    is_clear = margins.mean(0, float) > critical * margins.std(0, float, ddof=1) / math.sqrt(num_runs)
    beats, have_met = (_matrix_of(flags, pairs) for flags in (is_clear, is_other))
    closing = beats @ beats * beats.T  # [first, third]: the seconds that complete a circle.
    by_first = closing.sum(1, float)
    if not by_first.any():
        return 0.0, ()
    first = min(np.flatnonzero(by_first).tolist(), key=rank.__getitem__)
    third = int(closing[[first]].argmax())
    second = int((beats[[first]] * beats.T[[third]]).argmax())
    return by_first.sum() / 3 / ((have_met @ have_met * have_met).sum(dtype=float) / 6), (first, second, third)


def _matrix_of(flags: np.ndarray, pairs: Pairs) -> Any:
    """It is sparse if most pairs have not met."""
    from scipy import sparse  # It is slow to import.

    matrix = sparse.csr_array((flags.astype(np.float32), (pairs.rows, pairs.columns)), pairs.shape)
    return matrix if 10 * len(flags) < math.prod(pairs.shape) else matrix.toarray()
