"""Leaderboards of cross-play, and its files."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import jaxeval as je
from jaxeval.ratings import refitting
from jaxeval.ratings.uncertainty import _possible_ranks
from tests.fakes import Constant
from tests.ratings.leagues import Duel, chances_of
from tests.support import KEY, assert_mean_interval, ends_of_a_mean

ELO = np.array([-150.0, 180, -90, 60])
PLAYERS = je.Pool.stacked(Constant(np.arange(4)), names=list("abcd"))
UNBEATEN = np.array([[0.5, 1, 1, 1], *[[0, 0.5, 0.5, 0.5]] * 3])


def league(chances, key=KEY, **options):
    return je.cross_play(key, Duel(np.float32(chances)), PLAYERS, PLAYERS, num_runs=100, **options)


@pytest.mark.slow
def test_wins_draws_and_losses_count_every_game():
    played = league(UNBEATEN)
    assert_array_equal(played.wins[0, 1:], 100)
    assert_array_equal(played.losses[1:, 0], 100)
    assert_array_equal(played.wins + played.losses, 100)
    assert not played.draws.any()


def test_clear_gaps_fix_the_ranks_and_make_no_circle():
    board = league(chances_of(3 * ELO)).ratings()
    assert board.best_rank.tolist() == board.worst_rank.tolist() == [4, 1, 3, 2]
    assert not board.too_cyclic


def test_the_better_seat_favours_nobody():
    board = league(chances_of(np.zeros(4), first_seat_bonus=2000)).ratings()
    assert_allclose(board.rating.estimate, 0, atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    "method", ["bradley_terry", "nash_averaging", "alpha_rank", "maximal_lotteries", "population_scores"]
)
def test_an_unbeaten_agent_leads_with_a_finite_rating(method):
    board = league(UNBEATEN).ratings(method, **{"alpha": 1.0} if method == "alpha_rank" else {})
    assert np.isfinite(board.rating.estimate).all()
    # The true Elo of an agent that never lost could be of any size, and this game does not bound its return.
    assert np.isnan(board.rating.low[0]) == (method in ("bradley_terry", "population_scores"))
    assert board.rank[0] == 1
    assert board.worst_rank[0] == (4 if method == "population_scores" else 1)
    assert ("virtual draw" in " ".join(board.table().notes)) == (method == "bradley_terry")


@pytest.mark.parametrize(
    "chances",
    [chances_of(ELO / 3), chances_of(np.zeros(4)), UNBEATEN, chances_of(np.zeros(4), first_seat_bonus=1e4)],
    ids=["ranked", "equal", "one unbeaten", "no margins"],
)
def test_nash_averages_from_the_estimate_agree_with_full_fits(chances, monkeypatch, capsys):
    played = league(chances)
    in_full = played.ratings("nash_averaging", num_replicates=200).rating
    monkeypatch.setattr(refitting, "_MOST_FITTED_IN_FULL", 3)
    quickly = played.ratings("nash_averaging", num_replicates=200, progress=True).rating
    assert_allclose(quickly.estimate, in_full.estimate, atol=1e-6)
    # A cell's standard error is 0.07.
    assert_allclose([quickly.low, quickly.high], [in_full.low, in_full.high], atol=0.02)
    assert "100%" in capsys.readouterr().err


def test_a_circle_is_named():
    circle = np.array([[0.5, 0.9, 0.1, 0.9], [0.1, 0.5, 0.9, 0.9], [0.9, 0.1, 0.5, 0.9], [0.1, 0.1, 0.1, 0.5]])
    board = league(circle).ratings()
    assert (board.too_cyclic, board.cyclic_share) == (True, 1 / 4)
    assert any(one in " ".join(board.table().notes) for one in ("a > b > c > a", "b > c > a > b", "c > a > b > c"))


@pytest.mark.slow
def test_paired_rows_meet_the_same_luck():
    even = np.full((4, 4), 0.5)
    paired, apart = league(even, paired=True), league(even)
    assert_array_equal(paired.row("a").returns, paired.row("d").returns)
    assert not np.array_equal(apart.row("a").returns, apart.row("d").returns)
    assert je.compare(paired.row("a"), paired.row("d")).difference.no_spread


def test_other_opponents_have_population_scores_alone():
    played = league(UNBEATEN).replace(is_league=False)
    with pytest.raises(ValueError, match="population_scores"):
        played.ratings("bradley_terry")
    assert played.ratings().rank[0] == 1


@pytest.mark.slow
def test_where_wins_differ_in_size_the_default_goes_by_returns():
    played = league(np.array([[0.5, 0.3, 0.3, 0.3], *[[0.7, 0.5, 0.5, 0.5]] * 3]))
    first = np.array(played.result.returns).reshape(4, 4, -1)
    first[0, 1:] *= np.where(first[0, 1:] > 0, 10, 1)  # "a" wins seldom, but tenfold.
    first[1:, 0] *= np.where(first[1:, 0] < 0, 10, 1)
    returns = first.reshape(played.result.returns.shape)
    played = played.replace(
        result=played.result.replace(returns=returns, seat_returns=np.stack([returns, -returns], -1))
    )
    by_wins = played.ratings("bradley_terry")
    assert (played.ratings().rank[0], by_wins.rank[0]) == (1, 4)
    assert "this method ignores" in " ".join(by_wins.table().notes)


class Chores(Duel):
    """Each player names its number, and earns `chances[own, other]` and a little noise."""

    def step(self, key, state, actions):
        pay = jnp.stack([self.chances[actions], self.chances[actions[::-1]]])
        return state, je.Outcome(pay + 0.1 * jax.random.normal(key), True)


def chores(pay):
    return je.cross_play(KEY, Chores(np.float32(pay)), PLAYERS, PLAYERS, num_runs=100)


@pytest.mark.slow
def test_a_partner_who_does_the_work_ranks_above_an_idle_one():
    effort = np.array([0, 1, 2, 3])
    played = chores(2 * (effort + effort[:, None]) - effort[:, None])  # All share the yield, and each pays its effort.
    assert (played.wins[0, 1:] == 100).all()
    board = played.ratings()
    assert board.rank.tolist() == [4, 3, 2, 1]
    assert_allclose(board.rating.estimate, effort + 2 * (6 - effort) / 3, atol=0.02)
    for method in ("bradley_terry", "nash_averaging", "alpha_rank", "maximal_lotteries"):
        with pytest.raises(ValueError, match=r"not constant-sum.*'mean_return'"):
            played.ratings(method)


@pytest.mark.parametrize("method", [None, "population_scores"])
def test_an_agent_that_works_only_with_itself_ranks_last(method):
    pay = np.full((4, 4), 20)
    pay[0], pay[:, 0], pay[0, 0] = 10, 10, 100
    board = chores(pay).ratings(method)
    assert board.rank[0] == board.best_rank[0] == 4
    assert board.table().to_pandas()["self-play"].iloc[-1] == pytest.approx(100, abs=0.05)


@pytest.mark.slow
def test_a_league_of_three_players_needs_every_seat():
    class FirstWins(Duel):
        num_players = 3

        def step(self, key, state, actions):
            return state, je.Outcome(jnp.array([2, -1, -1]) * jax.random.uniform(key), True)

    def play(seat):
        return je.cross_play(KEY, FirstWins(np.zeros(4)), PLAYERS, PLAYERS, num_runs=10, seat=seat)

    with pytest.raises(ValueError, match="seat='all'"):
        play(0).ratings()
    assert play("all").ratings("mean_return").worst_rank.tolist() == [4] * 4


@pytest.mark.slow
def test_too_few_runs_give_no_interval_and_say_so():
    played = league(chances_of(ELO))
    board = played.replace(result=played.result.select(run=range(2))).ratings("bradley_terry", prior=1)
    assert np.isnan(board.rating.low).all()
    assert (board.best_rank.tolist(), board.worst_rank.tolist()) == ([1] * 4, [4] * 4)
    assert "Play more runs" in str(board)


def test_copies_of_one_game_count_as_one():
    played = league(np.triu(np.ones((4, 4))) + np.eye(4, k=-3) - np.eye(4, k=3))  # a > b > c > d > a, without chance.
    board = played.ratings()
    assert np.isnan(board.rating.low).all()
    assert board.worst_rank.tolist() == [4] * 4
    assert "random_openings" in str(board)
    one_game = played.replace(result=played.result.select(run=0)).ratings()
    assert_allclose(board.rating.estimate, one_game.rating.estimate, atol=1e-2)


def test_the_gap_between_self_play_and_cross_play():
    played = chores(np.zeros((4, 4)))
    cells = np.random.default_rng(0).normal(size=(4, 4)) + 10 * np.eye(4)
    returns = np.broadcast_to(cells.reshape(-1, 1, 1), played.result.returns.shape)
    gap = played.replace(result=played.result.replace(returns=returns)).gap()

    def figures(members):
        part = cells[np.ix_(members, members)]
        own, others = np.diag(part).mean(), part[~np.eye(len(members), dtype=bool)].mean()
        return np.array([own, others, own - others])

    jackknife = np.array([4 * figures(range(4)) - 3 * figures(np.delete(range(4), one)) for one in range(4)])
    assert_mean_interval(gap.self_play, jackknife[:, 0])
    # The high end allows for one more pair that does as well as self-play. The jackknife gives the low one.
    pairs = np.append(((cells + cells.T) / 2)[np.triu_indices(4, 1)], np.diag(cells).mean())
    high = np.quantile(np.random.default_rng(0).dirichlet(np.ones(7), 100_000) @ pairs, 0.975)
    assert gap.cross_play.estimate == pytest.approx(jackknife[:, 1].mean(), rel=1e-5)
    assert gap.cross_play.low == pytest.approx(ends_of_a_mean(jackknife[:, 1])[0], rel=1e-5)
    assert gap.cross_play.high == pytest.approx(high, rel=0.1)  # It takes the beta distribution with two moments.
    assert gap.difference.low == pytest.approx(gap.self_play.estimate - gap.cross_play.high, rel=1e-5)
    assert "over 4 members" in str(gap)
    with pytest.raises(ValueError, match="same pool twice"):
        played.replace(is_league=False).gap()


def test_the_heat_map_follows_the_ratings():
    played = league(chances_of(3 * ELO))
    ax = je.report.plot_cross_play(played, order=played.ratings(), ax=Figure().subplots())
    assert [label.get_text() for label in ax.get_yticklabels()] == list("bdca")


def test_a_saved_league_gives_the_same_leaderboard(tmp_path):
    (played := league(chances_of(ELO))).save(path := tmp_path / "league.npz")
    assert str(je.load_cross_play(path).ratings()) == str(played.ratings())
    with pytest.raises(ValueError, match="load_cross_play"):
        je.load_result(path)


def test_a_file_of_version_1_opens():
    played = je.load_cross_play(Path(__file__).with_name("cross_play_version_1.npz"))
    assert (played.agents, played.opponents, played.is_league) == (("a", "b"), ("a", "b"), True)
    assert played.wins.tolist() == [[3, 3], [0, 3]]


def test_a_file_of_version_2_opens():
    played = je.load_cross_play(Path(__file__).with_name("cross_play_version_2.npz"))
    assert (played.result.returns.ravel().tolist(), played.wins.tolist()) == ([3, 3, 27, 27], [[0, 1], [0, 0]])


def test_a_file_of_version_3_opens():
    played = je.load_cross_play(Path(__file__).with_name("cross_play_version_3.npz"))
    assert (played.result.returns.ravel().tolist(), played.result.keyed_as.tolist()) == ([3, 3, 27, 27], [0, 1, 0, 1])


def test_no_range_of_ranks_contradicts_another():
    """If one agent is surely above another, the other is surely below it. So both ends count the same pairs."""
    random = np.random.default_rng(0)
    for _ in range(50):
        estimate = random.normal(0, 3, 6)
        replicates = estimate + random.normal(size=(200, 6)) * random.uniform(0.1, 2, 6)
        best, worst = _possible_ranks(estimate, replicates, 0.95, 1.0)
        assert np.sum(best - 1) == np.sum(6 - worst)
