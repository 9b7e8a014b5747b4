"""A sample of the sweep: each adapter against a plain loop over its library, on the same keys and actions."""

import sys

import jax.numpy as jnp
import pytest

import jaxeval as je
from jaxeval.adapters import from_function, from_gymnax, from_jaxmarl, from_pgx
from tests.adapters import sweep
from tests.adapters.library_loops import compare_gymnax, compare_jaxmarl, compare_pgx
from tests.support import KEY, assert_matches

NUM_RUNS = 16


@pytest.mark.slow
@pytest.mark.parametrize("name", ["kuhn_poker", "leduc_holdem", "tic_tac_toe"])
@pytest.mark.sweep_after(1)
def test_pgx(name):
    results, starters = zip(*compare_pgx(name, NUM_RUNS), strict=True)
    assert not any(result.truncated for result in results)
    assert set(starters) == {0, 1}


@pytest.mark.slow
def test_pgx_seats_mean_who_moves_first():
    def bets_when_opening(seat):
        return jnp.int32(seat != 0)  # In pgx, 0 bets and 1 passes.

    env, coin = from_pgx("kuhn_poker"), je.RandomAgent()
    result = je.evaluate(
        KEY,
        env,
        [coin, from_function(bets_when_opening, inputs=lambda t: t.seat)],
        [coin, from_function(lambda obs: 1)],
        seat="all",
        num_runs=20_000,
    )
    for case, value in ((0, 0.125), (2, -0.125), (3, 0)):
        assert_matches(result.returns[case], value)
    assert (result.returns[1] == 1).all()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("name", "options", "length"),
    [
        ("overcooked", {"layout": "cramped_room", "max_steps": 30}, 30),
        ("overcooked_v2", {"layout": "cramped_room", "max_steps": 30}, 30),
        ("MPE_simple_speaker_listener_v4", {}, 26),
    ],
)
@pytest.mark.sweep_after(1)
def test_jaxmarl(name, options, length):
    env = from_jaxmarl(name, **options)
    assert {int(result.lengths) for result in compare_jaxmarl(env, 8)} == {length} == {env.max_steps}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.sweep
def test_hanabi():
    for result in compare_jaxmarl(from_jaxmarl("hanabi", shuffle_player_order=True), NUM_RUNS, lambda *step: True):
        assert result.lengths == result.trajectory.valid.sum() // 2
        assert not result.trajectory.legal_actions[0][0, -1]  # Only a waiting player may pass.


@pytest.mark.sweep
def test_the_riddle_can_be_decided_on_its_last_step():
    results = compare_jaxmarl(from_jaxmarl("switch_riddle"), 64, sweep.told)
    assert {bool(result.truncated) for result in results if result.lengths == 6} == {True, False}


@pytest.mark.slow
@pytest.mark.parametrize(("name", "num_runs"), [("CartPole-v1", 64), ("Pendulum-v1", 4)])
@pytest.mark.sweep_after(1)
def test_gymnax(name, num_runs):
    results = compare_gymnax(name, num_runs, max_steps_in_episode=20)
    for result in results:
        angle = result.trajectory.obs[0][result.lengths, 2]
        assert result.truncated == (name == "Pendulum-v1" or abs(angle) <= jnp.radians(12))
    on_the_last_step = {bool(result.truncated) for result in results if result.lengths == 20}
    assert on_the_last_step == ({True, False} if name == "CartPole-v1" else {True})


@pytest.mark.sweep
def test_a_gymnax_bandit():
    env = from_gymnax("BernoulliBandit-misc")
    result = je.evaluate(KEY, env, from_function(lambda obs: 0), num_runs=2000)
    assert (result.lengths == env.params.max_steps_in_episode).all()
    assert_matches(result.returns / result.lengths, 0.5)  # The arms pay with chances 0.1 and 0.9, in a random order.
    assert_matches(result.returns / result.lengths > 0.5, 0.5)


@pytest.mark.slow
def test_a_sweep_of_gymnax_parameters_is_one_kind_of_task():
    tasks = je.Pool.of({f"force {force}": from_gymnax("CartPole-v1", force_mag=force) for force in (1.0, 10.0)})
    result = je.evaluate(KEY, tasks, from_function(lambda obs: 0), num_runs=20, share_randomness=True)
    assert len(tasks.kinds) == 1
    assert (result.lengths[0] > result.lengths[1]).all()
    assert "CartPole" in str(result)


@pytest.mark.parametrize(("adapt", "extra"), [(from_pgx, "pgx"), (from_gymnax, "gymnax"), (from_jaxmarl, "jaxmarl")])
def test_a_missing_extra_says_what_to_install(adapt, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, extra, None)
    with pytest.raises(ImportError, match=f"pip install {extra}"):
        adapt("any game")


@pytest.mark.slow
def test_other_clocks_are_known():
    assert from_jaxmarl("coin_game").max_steps == 100
    assert from_jaxmarl("storm", num_inner_steps=4, num_outer_steps=3, num_agents=2).max_steps == 12


@pytest.mark.slow
@pytest.mark.oldest
@pytest.mark.parametrize(
    ("library", "name"),
    [("xminigrid", "MiniGrid-Empty-5x5"), ("navix", "Navix-Empty-5x5-v0"), ("jumanji", "LevelBasedForaging-v0")],
)
def test_a_sample_of_the_other_libraries(library, name):
    assert max(result.lengths for result in sweep.play(library, name)) > 10


def test_a_wrapped_game_of_navix_is_sent_to_its_own_adapter():
    import navix
    from navix.environments.wrappers import ToGymnax

    game, params = ToGymnax.wrap(navix.make("Navix-Empty-5x5-v0", max_steps=7))
    with pytest.raises(TypeError, match=r"from_navix\(game\.env\)"):
        from_gymnax(game, params)
    assert je.adapters.from_navix(game.env).max_steps == 7
