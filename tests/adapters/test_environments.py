"""Each adapter against a plain loop over its library, from the same first state and with the same actions."""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxeval as je
from jaxeval.adapters import from_function, from_gymnax, from_jaxmarl, from_pgx
from tests.support import KEY, assert_matches

NUM_RUNS = 16


def episodes(env, agent=None):
    """Yields the result of each run with its steps, on the host."""
    agent = agent or je.RandomAgent()
    result = jax.device_get(
        je.evaluate(KEY, env, agent, agent if env.num_players > 1 else None, num_runs=NUM_RUNS, record=True)
    )
    assert not result.invalid.any()
    for run in range(NUM_RUNS):
        one = jax.tree.map(lambda leaf, run=run: leaf[0, run, 0], result.replace(key_data=None))
        yield (
            one,
            [jax.tree.map(lambda leaf, t=t: leaf[t], one.trajectory) for t in range(one.trajectory.valid.sum() + 1)],
        )


@pytest.mark.parametrize("name", ["kuhn_poker", "leduc_holdem", "tic_tac_toe"])
def test_pgx(name):
    env, starters = from_pgx(name), set()
    step = jax.jit(env.game.step)
    for result, (*steps, last) in episodes(env):
        state = steps[0].state.inner.replace(observation=steps[0].obs[0])
        starters.add(starter := int(state.current_player))
        returns = np.zeros(2)
        for row in steps:
            seat = int(state.current_player != starter)
            assert (row.acted.tolist(), state.terminated) == ([seat == 0, seat == 1], False)
            np.testing.assert_array_equal(row.obs[seat], state.observation)
            np.testing.assert_array_equal(row.legal_actions[seat], state.legal_action_mask)
            state = step(state, row.actions[seat])
            returns += state.rewards
        assert (state.terminated, result.truncated) == (True, False)
        assert result.seat_returns.tolist() == [returns[starter], returns[1 - starter]]
        np.testing.assert_array_equal(last.obs[int(state.current_player != starter)], state.observation)
    assert starters == {0, 1}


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


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("name", "options", "length"),
    [
        ("overcooked", {"layout": "cramped_room", "max_steps": 30}, 30),
        ("overcooked_v2", {"layout": "cramped_room", "max_steps": 30}, 30),
        ("MPE_simple_speaker_listener_v4", {}, 26),
        ("hanabi", {"shuffle_player_order": True}, None),
    ],
)
def test_jaxmarl(name, options, length):
    env = from_jaxmarl(name, **options)
    game, step = env.game, jax.jit(env.game.step_env)
    for result, (first, *later) in episodes(env):
        state, row, returns, shaped = first.state.inner, first, np.zeros(env.num_players), 0
        agents = [game.agents[index] for index in getattr(state, "seat_order", range(env.num_players))]
        for following in later:
            obs, state, rewards, dones, info = jax.device_get(
                step(KEY, state, dict(zip(agents, row.actions, strict=True)))
            )
            returns += [rewards[agent] for agent in agents]
            shaped += np.array([info.get("shaped_reward", {}).get(agent, 0) for agent in agents])
            assert dones["__all__"] == (following is later[-1])
            for seat, agent in enumerate(agents):
                np.testing.assert_allclose(following.obs[seat], obs[agent], atol=1e-4)
            row = following
        np.testing.assert_allclose(result.seat_returns, returns, atol=1e-3)
        np.testing.assert_array_equal(result.metrics.get("shaped_reward", 0), shaped)
        if length is None:
            assert (result.truncated, result.lengths) == (False, (len(later) + 1) // 2)
            assert not first.legal_actions[0][-1]  # Only a waiting player may pass.
        else:
            assert (result.truncated, result.lengths, env.max_steps) == (True, length, length)


@pytest.mark.parametrize("name", ["CartPole-v1", "Pendulum-v1"])
def test_gymnax(name):
    env, endings = from_gymnax(name, max_steps_in_episode=20), set()
    step, raw_step = jax.jit(env.game.step), jax.jit(env.game.step_env)
    for result, (*steps, last) in episodes(env):
        state, total = steps[0].state.inner, 0
        for row in steps:
            final, *_ = raw_step(KEY, state, row.actions[0], env.params)
            _, state, reward, *flags, _ = step(KEY, state, row.actions[0], env.params)
            total += float(reward)
            assert any(flags) == (row is steps[-1])
        np.testing.assert_allclose(last.obs[0], final, atol=1e-3)
        assert result.returns == pytest.approx(total, abs=1e-2)
        assert result.truncated == (name == "Pendulum-v1" or abs(final[2]) <= env.params.theta_threshold_radians)
        endings.add(bool(result.truncated))
    assert endings == ({True, False} if name == "CartPole-v1" else {True})


def test_a_gymnax_bandit():
    env = from_gymnax("BernoulliBandit-misc")
    result = je.evaluate(KEY, env, from_function(lambda obs: 0), num_runs=2000)
    assert (result.lengths == env.params.max_steps_in_episode).all()
    assert_matches(result.returns / result.lengths, 0.5)  # The arms pay with chances 0.1 and 0.9, in a random order.
    assert_matches(result.returns / result.lengths > 0.5, 0.5)


def test_a_sweep_of_gymnax_parameters_is_one_kind_of_task():
    tasks = je.Pool.of({f"force {force}": from_gymnax("CartPole-v1", force_mag=force) for force in (1.0, 10.0)})
    result = je.evaluate(KEY, tasks, from_function(lambda obs: 0), num_runs=20, share_randomness=True)
    assert len(tasks.kinds) == 1
    assert (result.lengths[0] > result.lengths[1]).all()
    assert "CartPole" in str(result)


@pytest.mark.parametrize(("adapt", "extra"), [(from_pgx, "pgx"), (from_gymnax, "gymnax"), (from_jaxmarl, "jaxmarl")])
def test_a_missing_extra_says_what_to_install(adapt, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, extra, None)
    with pytest.raises(ImportError, match=rf'pip install "jaxeval\[{extra}\]"'):
        adapt("any game")


def test_wrappers_are_refused_and_other_clocks_are_known():
    coins, game = from_jaxmarl("coin_game"), from_gymnax("CartPole-v1").game
    assert coins.max_steps == 100
    assert from_jaxmarl("HeuristicEnemySMAX").num_players == 5
    from gymnax.wrappers import FlattenObservationWrapper
    from jaxmarl.wrappers.baselines import LogWrapper

    for adapt, wrapped in ((from_gymnax, FlattenObservationWrapper(game)), (from_jaxmarl, LogWrapper(coins.game))):
        with pytest.raises(TypeError, match="no wrapper"):
            adapt(wrapped)
