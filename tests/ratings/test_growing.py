"""Leagues in duplicate, grown in steps, with an anchor, and with only some of the pairs."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import jaxeval as je
from jaxeval.adapters import from_function
from jaxeval.cli import main
from jaxeval.envs import kuhn
from tests.fakes import Constant, after_an_upgrade
from tests.ratings.leagues import Duel, chances_of
from tests.support import KEY, assert_mean_interval, compilations

ELO = np.linspace(0, 700, 80)
DUEL = Duel(np.float32(chances_of(ELO)))
AGENTS = {f"v{index}": Constant(jnp.int32(index)) for index in range(len(ELO))}
FEW = {name: AGENTS[name] for name in ("v0", "v20", "v40", "v60")}


def league(agents, env=DUEL, key=KEY, **options):
    return je.league(key, env, agents, **{"num_runs": 40} | options)


def assert_same(first, second):
    assert jax.tree.structure(first) == jax.tree.structure(second)
    jax.tree.map(assert_array_equal, first, second)


class Dealt(Duel):
    """The first seat is dealt a large sum, and each player adds its number to its own side."""

    def step(self, key, state, actions):
        margin = 1000 * jax.random.normal(key) + actions[0] - actions[1]
        return state, je.Outcome(jnp.stack([margin, -margin]), True)


def test_the_luck_of_a_deal_cancels():
    played = league(FEW, Dealt(DUEL.chances))
    numbers = np.array([0.0, 20, 40, 60])
    assert_allclose(played.matrix().estimate, np.where(np.eye(4), np.nan, numbers[:, None] - numbers), atol=1e-3)
    assert_mean_interval(
        jax.tree.map(lambda cells: cells[0, 1], played.matrix(seat=1)), -played.row("v20").returns[0, :, 0]
    )
    assert_array_equal(played.wins + played.losses, 80 * (1 - np.eye(4)))
    assert_array_equal(played.wins, played.losses.T)
    assert_allclose(played.ratings("mean_return", anchor="v20").rating.estimate, (numbers - 20) * 4 / 3, atol=1e-2)


@pytest.mark.slow
def test_a_pairs_games_depend_on_its_names_alone():
    whole, part = league(FEW), league({"v40": FEW["v40"], "other": Constant(jnp.int32(3)), "v0": FEW["v0"]})
    assert_array_equal(*(one.row("v40").select(opponent="v0").returns for one in (whole, part)))
    assert len(np.unique(whole.result.keyed_as)) == 6


@pytest.mark.slow
@pytest.mark.oldest
@pytest.mark.parametrize("opponents_each", [None, 4])
def test_a_league_grown_in_steps_equals_one_played_at_once(opponents_each, tmp_path):
    agents = dict(list(AGENTS.items())[:12])
    league(dict(list(agents.items())[:11]), opponents_each=opponents_each).save(tmp_path / "league.npz")
    earlier = je.load_cross_play(tmp_path / "league.npz")
    marked = earlier.replace(result=earlier.result.replace(lengths=0 * earlier.result.lengths))
    with compilations() as compiled:
        played_anew = league(agents, earlier=marked, opponents_each=opponents_each).result.lengths[:, 0, 0].sum()
    assert (compiled, played_anew) == ([], 2 * (opponents_each or 11))
    grown = league(agents, earlier=earlier, opponents_each=opponents_each)
    assert_same(grown, league(agents, opponents_each=opponents_each))
    assert_same(league(agents, earlier=grown, opponents_each=opponents_each), grown)


@pytest.mark.slow
def test_agents_of_several_kinds_and_closures_keep_their_places():
    def closure(number):
        return from_function(lambda obs: number.sum())

    agents = {"a": closure(jnp.array([40])), "b": AGENTS["v20"], "c": closure(jnp.array([60])), "d": AGENTS["v0"]}
    played = league(agents, Dealt(DUEL.chances))
    assert_allclose(played.matrix().estimate[:3, 3], [40, 20, 60], atol=1e-3)
    with pytest.raises(ValueError, match="of 'c' have changed"):
        league(agents | {"c": closure(jnp.array([61]))}, Dealt(DUEL.chances), earlier=played)


@pytest.mark.slow
def test_after_an_upgrade_saved_games_show_who_has_changed():
    def playing(number, **options):
        logits = jnp.where(jnp.arange(len(ELO)) == number, 1.0, 0.0)
        return from_function(lambda obs: logits, **options)

    agents = {name: playing(number, greedy=True) for name, number in zip("abcd", (0, 20, 40, 60), strict=True)}
    earlier, newcomer = after_an_upgrade(league(agents)), {"e": playing(70, greedy=True)}
    assert_array_equal(league(agents | newcomer, earlier=earlier).wins, league(agents | newcomer).wins)
    for name, changed in (("b", playing(79, greedy=True)), ("d", playing(60))):
        with pytest.raises(ValueError, match=f"code of '{name}' have changed.*end differently"):
            league(agents | newcomer | {name: changed}, earlier=earlier)


@pytest.mark.slow
def test_three_players_rotate_through_the_seats():
    class Three(Duel):
        num_players = 3

        def step(self, key, state, actions):
            own = jnp.stack(actions) + jnp.array([100, 0, 0]) * jax.random.normal(key)
            return state, je.Outcome(own - own.mean(), True)

    played = league({name: FEW[name] for name in ("v0", "v60")}, Three(DUEL.chances))
    assert played.result.seats == (0, 0, 1, 1, 2, 2)
    assert_allclose(played.matrix().estimate[1, 0], 40, atol=1e-3)


@pytest.mark.slow
def test_some_of_the_pairs_give_the_ratings():
    played = league(AGENTS, opponents_each=8)
    has_met = played.wins + played.losses > 0
    assert (has_met.sum(1).min(), has_met.sum() // 2) == (8, 8 * 80 - 36)
    assert has_met[np.arange(79), np.arange(1, 80)].all()
    assert np.ptp(np.argwhere(has_met), 1).max() > 50

    board = played.ratings(anchor="v0", num_replicates=100)
    assert (board.rating.estimate[0], board.rating.high[0]) == (0, 0)
    assert_allclose(board.rating.estimate, ELO, atol=60)
    plain = je.ratings.bradley_terry(played.wins).elo  # No seat is better, so its term changes little.
    assert_allclose(board.rating.estimate, plain - plain[0], atol=0.5)

    for method in ("nash_averaging", "mean_return", "population_scores"):
        with pytest.raises(ValueError, match="needs every pair"):
            played.ratings(method)
    assert "first 12 of 80 opponents" in str(played)


@pytest.mark.slow
def test_ratings_are_drawn_by_step():
    board = league(FEW).ratings(anchor="v0")
    ax = je.report.plot_ratings(board, {"v60": 6, "v20": 2, "v40": 4}, ax=Figure().subplots())
    assert_allclose(ax.lines[0].get_xydata().T, [[2, 4, 6], board.rating.estimate[1:]])
    assert [text.get_text() for text in ax.texts] == ["v0", "95% intervals over 40 deals"]


@pytest.mark.slow
def test_pure_strategies_in_a_game_of_chance_play_no_copies():
    agents = {"folds": Constant(0), "bets": Constant(1)}
    assert "copies" not in str(league(agents, kuhn.KuhnPoker()).ratings())
    assert "copies" in str(league(agents, Duel(np.float32([[1, 1], [0, 1]]))).ratings())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"agents": FEW | {"v20": AGENTS["v21"]}}, "weights or the code of 'v20' have changed"),
        ({"agents": {name: AGENTS[name] for name in ("v1", "v2")}}, "None of the earlier league's agents"),
        ({"env": Duel(1 - DUEL.chances)}, "another game"),
        ({"key": jax.random.key(1)}, "has key="),
        ({"num_episodes": 2}, "num_episodes=1, and this one 2"),
        ({"opponents_each": 0}, "unconnected"),
        ({"agents": {"v0": FEW["v0"]}}, "two or more agents"),
        ({"earlier": "league.npz"}, "load_cross_play"),
    ],
)
def test_what_cannot_grow_is_refused(changes, message):
    with pytest.raises((ValueError, TypeError), match=message):
        league(**{"agents": FEW, "earlier": league(FEW)} | changes)


@pytest.mark.slow
def test_the_command_grows_a_saved_league_and_never_loses_it(tmp_path, capsys):
    path = tmp_path / "league.npz"
    main(["league", "kuhn", "nash", "random", "--runs", "20", "--episodes", "1", "--out", str(path)])
    before = je.load_cross_play(path)
    main(["league", "kuhn", "nash", "random", "best-fixed", "--anchor", "random", "--out", str(path)])
    assert "differences from random" in capsys.readouterr().out
    assert_array_equal(je.load_cross_play(path).wins[:2, :2], before.wins)
    saved = path.read_bytes()
    with pytest.raises(SystemExit):
        main(["league", "kuhn", "nash", "random", "--seed", "1", "--out", str(path)])
    assert "stays as it is" in capsys.readouterr().err
    assert path.read_bytes() == saved


def test_a_file_of_version_4_opens_and_grows():
    earlier = je.load_cross_play(Path(__file__).with_name("cross_play_version_4.npz"))
    assert (earlier.agents, earlier.result.returns.shape) == (("v0", "v20", "v40"), (6, 40, 1))
    assert_array_equal(league(FEW, earlier=earlier).wins, league(FEW).wins)
