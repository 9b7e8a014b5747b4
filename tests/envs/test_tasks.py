"""Task pools, and the two families of points."""

import numpy as np
import pytest

import jaxeval as je
from jaxeval.adapters import from_function
from jaxeval.diagnostics import mtrl_figures
from jaxeval.envs import point, rotated_point
from jaxeval.envs.tasks import task_pool
from jaxeval.testing import check_env
from tests.fakes import Counter
from tests.support import KEY, assert_matches, reference_cases


def test_the_agent_sees_the_id_and_the_mode_and_every_reward_counts():
    pool = task_pool({4: Counter(length=1), 7: Counter(length=3)}, {"eval_a_b": [7, 4], "eval": [4]})
    result = je.evaluate(KEY, pool, from_function(lambda obs: obs["task_obs"] + 10 * obs["mode"]), num_runs=10)
    assert {key: value.item() for key, value in mtrl_figures(result, episode=5).items()} == {
        **{"eval_a_b/episode": 5, "eval_a_b/env_index_0": 7, "eval_a_b/env_index_1": 4},
        **{"eval_a_b/episode_reward": 12.5, "eval_a_b/episode_reward_env_index_0": 21},
        **{"eval_a_b/episode_reward_env_index_1": 4, "eval/episode": 5, "eval/env_index_0": 4},
        **{"eval/episode_reward": 14, "eval/episode_reward_env_index_0": 14},
    }


@pytest.mark.parametrize(
    ("ids", "message"), [([2], "task id 2"), ([-1], "task id -1"), ([], "no task"), ([0, 0], "Duplicate")]
)
def test_bad_modes(ids, message):
    with pytest.raises(ValueError, match=message):
        task_pool([Counter()] * 2, {"eval": ids})


@pytest.mark.sweep
def test_the_rotated_point_table():
    pool = rotated_point.eval_pool(radius_noise=0)
    blind = je.evaluate(KEY, pool, rotated_point.blind(), num_runs=3)
    figures = mtrl_figures(blind)
    assert blind.lengths[:, 0, 0].tolist() == [17, 11, 11, 19, 9, 9, 40, 40]
    for mode, (value, success) in {
        "base": (2.541, 1),
        "interpolation": (5.401, 1),
        "extrapolation": (-26.883, 0),
    }.items():
        assert figures[f"eval_{mode}/episode_reward"] == pytest.approx(value, abs=1e-3)
        assert figures[f"eval_{mode}/success"] == success
    np.testing.assert_allclose(je.evaluate(KEY, pool, rotated_point.informed()).returns, 5.5, atol=1e-4)


@pytest.mark.sweep
def test_tasks_can_share_their_starts():
    pool = rotated_point.train_pool()
    result = je.evaluate(KEY, pool, rotated_point.blind(), num_runs=2000, share_randomness=True, record=True)
    starts = np.asarray(result.trajectory.state[:, :, 0, 0])
    assert (starts == starts[0]).all()
    assert_matches(np.hypot(*starts[0].T) < 0.9, 0.25)
    assert_matches((starts[0] < 0).all(1), 0.25)


def test_walking_straight_to_each_of_garages_goals():
    goals = np.array([[0.0, 1], [1, 0], [0, -1], [-1, 0]])
    result = je.evaluate(KEY, point.train_pool(), from_function(lambda goals, obs: goals[obs["task_obs"]], goals))
    assert result.lengths.ravel().tolist() == [29] * 4
    np.testing.assert_allclose(result.returns, -33.5, atol=1e-3)


@pytest.mark.sweep
def test_contracts():
    assert check_env(point.random_pool(KEY, 2) + rotated_point.train_pool()) is None


@pytest.mark.slow
@reference_cases("task-embedding/point_env.json")
def test_reference_walks(case):
    given, expected = case["input"], case["expected"]
    env = point.Point(
        *(given[name] for name in ("goal", "arena_size", "done_bonus", "never_done", "max_episode_length"))
    )
    state, rows = env.reset(KEY), []
    for action in np.array(given["actions"])[: len(expected["rewards"])]:
        state, outcome = env.step(KEY, state, (action,))
        rows.append((env.observe(state, 0), outcome.reward[0], outcome.metrics["success"], outcome.terminated))
    observations, rewards, success, terminated = map(np.array, zip(*rows, strict=True))
    np.testing.assert_allclose(
        [env.observe(env.reset(KEY), 0), *observations], expected["observations"], atol=1e-5, rtol=1e-5
    )
    np.testing.assert_allclose(rewards, expected["rewards"], atol=1e-5, rtol=1e-5)
    assert success.tolist() == expected["success"]
    assert not terminated[:-1].any()
    assert terminated[-1] if expected["last_step"] == "terminal" else len(rows) == env.max_steps
