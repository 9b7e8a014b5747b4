"""Elo on a leaderboard: a scale that newcomers do not bend, a term for the seat, and leagues that it does not fit."""

import jax.numpy as jnp
import numpy as np
import pytest
import scipy.optimize
import scipy.special
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import jaxeval as je
from jaxeval.ratings import uncertainty
from tests.fakes import Constant
from tests.ratings.leagues import Duel, chances_of
from tests.ratings.test_growing import Dealt
from tests.ratings.test_leagues import Chores
from tests.support import KEY

pytestmark = pytest.mark.slow


def league(chances, count=None, kind=Duel, **options):
    agents = {f"v{index}": Constant(jnp.int32(index)) for index in range(count or len(chances))}
    return je.league(KEY, kind(np.float32(chances)), agents, **{"num_runs": 400} | options)


def elo_of(score):
    return 400 * np.log10(score / (1 - score))


@pytest.mark.parametrize(("gap", "opponents_each"), [(700, 1), (15_000, 1), (15_000, 4)])
def test_an_agent_at_the_edge_moves_no_other_gap(gap, opponents_each):
    elo = np.r_[100 * np.arange(40), 3900 - gap]
    before = league(chances_of(elo), 40, opponents_each=opponents_each)
    after = league(chances_of(elo), earlier=before, opponents_each=opponents_each)
    assert (after.wins[-1].sum() > 0) == (gap < 1000)
    ours, theirs = (played.ratings(anchor="v0").rating for played in (after, before))
    assert_allclose(ours.estimate[:40], theirs.estimate, atol=0.05)
    assert_allclose(ours.high[:40] - ours.low[:40], theirs.high - theirs.low, rtol=0.05)
    assert ours.low[39] < 3900 < ours.high[39]
    assert np.isnan(ours.low[40]) == (gap > 1000)


def test_the_seat_is_fitted_and_shown():
    played = league(chances_of([0, 500, 250], first_seat_bonus=195), num_runs=4000)
    board = played.ratings(anchor="v0")
    for found, truth in ((board.rating, 500), (board.against_anchor, 500), (board.seat_advantage, 195)):
        index = min(len(found.low) - 1, 1)
        assert truth - 50 < found.low[index] < truth < found.high[index] < truth + 50
    assert f"Seat 0 is worth {board.seat_advantage.estimate[0]:.0f}" in str(board)

    won = np.zeros((3, 3))
    won[~np.eye(3, dtype=bool)] = np.mean(played.result.returns > 0, (1, 2))

    def loss(terms):
        leads = (np.r_[0, terms[:2]][:, None] - np.r_[0, terms[:2]] + terms[2])[~np.eye(3, dtype=bool)]
        shares = won[~np.eye(3, dtype=bool)]
        return -np.sum(shares * scipy.special.log_expit(leads) + (1 - shares) * scipy.special.log_expit(-leads))

    expected = scipy.optimize.minimize(loss, np.zeros(3), tol=1e-10).x * 400 / np.log(10)
    assert_allclose([*board.rating.estimate[1:], *board.seat_advantage.estimate], expected, atol=0.1)


def test_checkpoints_that_beat_their_ancestors_do_not_pass_the_anchor():
    chances = chances_of(np.r_[0, 90 * np.arange(7)])
    own = np.linspace(-250, -95, 7)
    chances[1:, 0] = 1 / (1 + 10 ** (-own / 400))
    chances[0, 1:] = 1 - chances[1:, 0]
    played = league(chances)
    board = played.ratings(anchor="v0")
    assert board.rating.estimate[-1] > 0
    assert_allclose(board.against_anchor.estimate[1:], elo_of(played.wins[1:, 0] / 800), atol=0.5)
    assert (board.rating.low[1:] < own).all()
    assert (board.rating.high[1:] > own).all()
    assert ("v0", "v7") in board.contradicted
    assert "v0 against v7" in str(board)
    marks = je.report.plot_ratings(board, ax=Figure().subplots()).collections[-1].get_offsets()
    assert marks[-1, 1] == board.against_anchor.estimate[-1]


def test_a_league_that_elo_fits_has_no_misfit():
    board = league(chances_of(90 * np.arange(8), 100)).ratings()
    assert (board.contradicted, "contradict" in str(board)) == ((), False)


def test_a_prior_goes_to_the_pairs_that_met():
    played = league(chances_of(np.zeros(3)), opponents_each=1, num_runs=10)
    virtual = 5 * (played.wins + played.losses > 0)
    assert_allclose(
        played.ratings("bradley_terry", prior=5).rating.estimate,
        je.ratings.bradley_terry(played.wins + virtual).elo,
        atol=1,
    )


def test_returns_are_fitted_where_some_pairs_have_not_met():
    margins = league(np.zeros((12, 12)), kind=Dealt, opponents_each=2).ratings(anchor="v3")
    assert "least_squares" in str(margins)
    assert_allclose(margins.rating.estimate, np.arange(12) - 3, atol=1e-2)

    own, given = np.arange(12.0), np.arange(12.0) % 3
    found = league(own[:, None] + given, kind=Chores, opponents_each=3).ratings().rating
    assert_allclose(found.estimate, own + given.mean(), atol=0.02)
    assert np.mean((found.low < own + given.mean()) & (own + given.mean() < found.high)) > 0.7
    with pytest.raises(ValueError, match="Too few pairs"):
        league(own[:, None] + given, kind=Chores, opponents_each=1).ratings()


def test_many_agents_are_ranked_by_simultaneous_intervals(monkeypatch):
    played = league(chances_of([0, 1, 200, 201, 400, 401, 600, 601]))
    monkeypatch.setattr(uncertainty, "_MOST_COMPARED_IN_PAIRS", 4)
    board = played.ratings()
    assert (board.best_rank.tolist(), board.worst_rank.tolist()) == ([7, 7, 5, 5, 3, 3, 1, 1], [8, 8, 6, 6, 4, 4, 2, 2])
