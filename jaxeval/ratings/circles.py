"""Finds agents that beat each other in a circle, which no single rating can show."""

import math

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
    beats, have_met = (pairs.as_matrix(flags.astype(np.float32)) for flags in (is_clear, is_other))
    closing = beats @ beats * beats.T  # [first, third]: the seconds that complete a circle.
    if not closing.any():
        return 0.0, ()
    first = min(np.flatnonzero(closing.any(1)).tolist(), key=rank.__getitem__)
    third = closing[first].argmax()
    num_triples = np.sum(have_met @ have_met * have_met, dtype=float) / 6
    return closing.sum(dtype=float) / 3 / num_triples, (first, (beats[first] * beats[:, third]).argmax(), third)
