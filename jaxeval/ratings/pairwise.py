"""Fits one number for each agent to the results of the pairs that have met, in memory that follows those pairs.

Elo is the model of Bradley and Terry (1952) with a term for each seat. For returns, it is least squares.
"""

from typing import Any, NamedTuple

import numpy as np

from jaxeval._errors import BadValue
from jaxeval.ratings.elo import POINTS
from jaxeval.ratings.pairs import Pairs, Tallies

_MOST_NEWTON_STEPS, _LONGEST_STEP = 200, 4.0
_BANDWIDTH, _TOLERANCE = 32, 1e-7


class Fit(NamedTuple):
    """A *cell* is an ordered pair, and for Elo one seat of it. The *terms* are the agents' and then any others.

    Attributes:
        terms: `[term]` on the scale of the ratings.
        groups: `[agent]` the games fix only the gaps within a group.
        design: `[cell, term]` sparse: the model of a cell is its row times the terms.
        curvature: `[term, term]` sparse, of the likelihood.
        pair_of: `[cell]` its position among the `Pairs`.
        slopes: `[cell]` of the expected total by the model.
        residuals: `[run, cell]` each run's part of the total, minus what is expected of it.
        variances: `[cell]` of the total by the model; 0 where the model says nothing of that.
        is_contest: whether what one agent of a pair gains, the other loses.
    """

    terms: np.ndarray
    groups: np.ndarray
    design: Any
    curvature: Any
    pair_of: np.ndarray
    slopes: np.ndarray
    residuals: np.ndarray
    variances: np.ndarray
    is_contest: bool = True

    def moves(self, totals: Any) -> np.ndarray:
        """Returns `[change, term]` how far the terms follow `[change, cell]` changes of the totals, to first order."""
        pulls = totals @ self.design
        return _solved(self.curvature, np.asarray(pulls.T if isinstance(pulls, np.ndarray) else pulls.T.toarray())).T


def elo_fit(by_seat: Tallies, pairs: Pairs, prior: float) -> Fit:
    """Takes `[run, seat, pair]` tallies from the side of the pair's first agent, and virtual wins both ways for each.

    Agents that have each scored against the others, directly or not, form a group, which is fitted by itself. So
    one that always won or lost moves no other gap. A virtual draw then places the groups.
    """
    from scipy import sparse, special  # It is slow to import.

    count, (num_runs, num_seats, _) = pairs.shape[0], by_seat.wins.shape
    seats, pair_of = np.nonzero(np.broadcast_to(pairs.rows != pairs.columns, (num_seats, len(pairs.rows))))
    rows, columns = pairs.rows[pair_of], pairs.columns[pair_of]
    wins, draws, losses = (counts[:, seats, pair_of] for counts in by_seat[1:])
    scores, games = wins + draws / 2, wins + draws + losses
    score, played = scores.sum(0, float), games.sum(0, float)

    _require_connected(count, rows, columns)
    scored, conceded = score + prior > 1e-3 / num_runs, played - score + prior > 1e-3 / num_runs
    groups = _components(
        count, np.r_[rows[scored], columns[conceded]], np.r_[columns[scored], rows[conceded]], "strong"
    )
    is_inner = groups[rows] == groups[columns]
    sides = _differences(rows, columns, count + num_seats)
    design = sides + _picking(count + seats, count + num_seats)
    # A draw with a fixed 0 pins each group without bending it, and keeps a seat that always wins finite.
    pins = _picking([*np.unique(groups, return_index=True)[1], *range(count, count + num_seats)], count + num_seats)
    virtual = np.r_[np.full(is_inner.sum(), prior / num_seats), np.ones(pins.shape[0])]
    all_rows = sparse.vstack([design[is_inner], sides[is_inner], pins], "csr")
    terms, curvature = _most_likely(all_rows, 0, np.r_[score[is_inner], virtual / 2], np.r_[played[is_inner], virtual])

    if not is_inner.all():
        outer = ~is_inner
        shifts = _shifts(
            groups[rows[outer]], groups[columns[outer]], design[outer] @ terms, score[outer], played[outer]
        )
        terms[:count] += shifts[groups]
    design, pair_of, scores, games = design[is_inner], pair_of[is_inner], scores[:, is_inner], games[:, is_inner]
    chances = special.expit(design @ terms)
    variances = played[is_inner] * chances * (1 - chances)
    residuals = scores - games * np.float32(chances)
    return Fit(POINTS * terms, groups, design, curvature / POINTS, pair_of, variances / POINTS, residuals, variances)


def least_squares_fit(payoffs: np.ndarray, pairs: Pairs, is_contest: bool) -> Fit:
    """Takes `[run, pair]` mean returns. In a contest the terms differ by the margins (Massey, 1997).

    Otherwise a return is the agent's term minus one of the opponent's, and those follow the agents' with a mean of 0.
    """
    count = pairs.shape[0]
    pair_of = np.flatnonzero((pairs.rows != pairs.columns) | (not pairs.is_league))
    rows, columns, values = pairs.rows[pair_of], pairs.columns[pair_of], payoffs[:, pair_of]
    num_terms = count if is_contest else count + pairs.shape[1]
    if is_contest:
        values = (values - payoffs[:, pairs.mirrored[pair_of]]) / 2
    columns = columns if is_contest else columns + count
    _require_connected(num_terms, rows, columns)
    design, pin = _differences(rows, columns, num_terms), _picking([0], num_terms)
    curvature = design.T @ design + pin.T @ pin
    terms = _solved(curvature, design.T @ values.mean(0, float)[:, None])[:, 0]
    residuals, ones = (values - design @ terms) / len(values), np.ones(len(rows))
    return Fit(terms, np.zeros(count, int), design, curvature, pair_of, ones, residuals, 0 * ones, is_contest)


def _shifts(rows: np.ndarray, columns: np.ndarray, offsets: np.ndarray, score: np.ndarray, played: np.ndarray) -> Any:
    """Returns `[group]` what to add to its terms, from the cells between groups. Each two that met get one draw."""
    from scipy import sparse

    count = max(rows.max(), columns.max()) + 1
    meeting = np.unique(np.minimum(rows, columns) * count + np.maximum(rows, columns), return_inverse=True)[1]
    virtual = 1 / np.bincount(meeting)[meeting]
    design = sparse.vstack([_differences(rows, columns, count), _picking([0], count)], "csr")
    return _most_likely(design, np.r_[offsets, 0], np.r_[score + virtual / 2, 0.5], np.r_[played + virtual, 1])[0]


def _most_likely(design: Any, offsets: Any, score: np.ndarray, played: np.ndarray) -> tuple[np.ndarray, Any]:
    """Does a logistic regression by Newton's method. Returns the terms and the curvature there."""
    from scipy import special

    def likelihood(terms: np.ndarray) -> float:
        leads = design @ terms + offsets
        return score @ special.log_expit(leads) + (played - score) @ special.log_expit(-leads)

    terms = np.zeros(design.shape[1])
    for _ in range(_MOST_NEWTON_STEPS):
        chances = special.expit(design @ terms + offsets)
        curvature = design.T @ design.multiply((played * chances * (1 - chances))[:, None]).tocsr()
        step = _solved(curvature, design.T @ (score - played * chances)[:, None])[:, 0]
        length, before = np.abs(design @ step).max(), likelihood(terms)
        step /= max(length / _LONGEST_STEP, 1)
        while likelihood(terms + step) < before * (1 + 1e-12):
            step /= 2
        terms += step
        if length < 1e-6:
            break
    return terms, curvature


def _solved(matrix: Any, right: np.ndarray) -> np.ndarray:
    """Solves for `[term, column]` right sides at once, by conjugate gradients.

    Factoring the whole matrix could fill it in. Its band is factored in its place, which holds the links between
    neighbours in a league's order: along those alone, the method would be slow.
    """
    from scipy import linalg

    count = matrix.shape[0]
    band = [np.pad(matrix.diagonal(offset), (0, offset)) for offset in range(min(count, _BANDWIDTH))]
    band[0] = np.maximum(band[0], _off_diagonal_sums(band)) + 1e-12 * band[0].max()
    factor = linalg.cholesky_banded(np.array(band), lower=True), True
    found, left = np.zeros(right.shape), right.astype(float)
    direction = linalg.cho_solve_banded(factor, left)
    size = np.sum(left * direction, 0)
    goal = _TOLERANCE**2 * size
    for _ in range(10 * count):
        if np.all(size <= goal):
            break
        image = matrix @ direction
        step = (size > goal) * size / np.maximum(np.sum(direction * image, 0), 1e-300)
        found, left = found + step * direction, left - step * image
        guess, before = linalg.cho_solve_banded(factor, left), size
        size = np.sum(left * guess, 0)
        direction = guess + size / np.maximum(before, 1e-300) * direction
    return found


def _off_diagonal_sums(band: list[np.ndarray]) -> Any:
    """A band whose diagonal is at least these is positive definite."""
    return sum(np.abs(one) + np.roll(np.abs(one), offset) for offset, one in enumerate(band) if offset)


def _differences(rows: np.ndarray, columns: np.ndarray, num_terms: int) -> Any:
    """Returns the sparse `[cell, term]` matrix of one term minus another."""
    return _picking(rows, num_terms) - _picking(columns, num_terms)


def _picking(terms: Any, num_terms: int) -> Any:
    """Returns a sparse row with a 1 for each of these terms."""
    from scipy import sparse

    return sparse.csr_array((np.ones(len(terms)), (np.arange(len(terms)), terms)), (len(terms), num_terms))


def _components(count: int, sources: np.ndarray, targets: np.ndarray, connection: str) -> np.ndarray:
    from scipy import sparse
    from scipy.sparse import csgraph

    edges = sparse.csr_matrix((np.ones(len(sources)), (sources, targets)), (count, count))
    return csgraph.connected_components(edges, connection=connection)[1]


def _require_connected(count: int, rows: np.ndarray, columns: np.ndarray) -> None:
    if _components(count, rows, columns, "weak").any():
        raise BadValue(
            "Too few pairs have met to put all agents on one scale. Play more, by calling league with all agents and a "
            "higher opponents_each; or rate a part, with select."
        )
