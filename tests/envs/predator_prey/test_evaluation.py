"""The game, its pools and its yardsticks inside `evaluate`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxeval as je
from jaxeval._jax_versions import enable_x64
from jaxeval.envs import predator_prey as pp
from jaxeval.envs.visits import VisitBonus
from jaxeval.testing import check_env
from tests.support import KEY, assert_matches, read_reference, reference

POOL = pp.eval_pool()
# The mean return and its standard error in PACE's code.
PACE = {"still": (-5.012, 0.046), "uniform": (-5.399, 0.046), "chaser": (-2.190, 0.021), "lookout": (-6.066, 0.046)}


class OneOf(je.Agent):
    """Plays as one of several memoryless agents, so that they share a compilation."""

    agents: tuple
    index: int
    sees_state = True

    def act(self, key, memory, timestep):
        blind = timestep.replace(state=None)
        actions = [agent.act(key, (), timestep if agent.sees_state else blind)[0].action for agent in self.agents]
        return je.Decision(jnp.array(actions)[self.index]), memory


@pytest.fixture(scope="module")
def yardsticks():
    """`[line-up, run]` figures of each ego against the test pool."""
    choices = [(pp.still(), je.RandomAgent(), chaser, pp.lookout()) for chaser in pp.chaser(POOL)]
    egos = [OneOf(agents, index) for index in range(len(PACE)) for agents in choices]
    result = jax.device_get(je.evaluate(KEY, pp.PredatorPrey(), egos, list(POOL) * len(PACE), num_runs=500))
    figures = {
        "returns": result.returns,
        "mean_length": result.lengths,
        "both_caught_rate": result.metrics["catches"] == 2,
        "tower_visit_rate": result.metrics["visits"] > 0,
    }
    return {
        ego: {name: values.reshape(len(PACE), len(POOL), -1)[index] for name, values in figures.items()}
        for index, ego in enumerate(PACE)
    }


@pytest.mark.slow
@pytest.mark.parametrize("ego", PACE)
def test_yardsticks_match_pace(ego, yardsticks):
    assert_matches(yardsticks[ego]["returns"].mean(0), *PACE[ego])


@reference
@pytest.mark.parametrize("ego", PACE)
def test_yardsticks_match_the_reference_in_detail(ego, yardsticks):
    figures = dict(yardsticks[ego])
    returns = figures.pop("returns")
    for block in read_reference("predator-prey/baselines.json").values():
        expected = block["egos"][ego]
        assert_matches(returns.mean(0), expected["pool_mean"], expected["pool_se"])
        # Five errors for a single line-up, whose returns are skewed.
        errors = np.hypot(returns.std(1, ddof=1) / returns.shape[1] ** 0.5, expected["se"])
        np.testing.assert_array_less(np.abs(returns.mean(1) - expected["mean"]), 5 * errors)
        for name, samples in figures.items():
            error = samples.std() / (block["episodes_per_combination"] * len(POOL)) ** 0.5
            assert_matches(samples.mean(0), expected[name], error)


@pytest.mark.sweep
def test_check_env_in_double_precision():
    with enable_x64(True):
        check_env(pp.PredatorPrey(shuffle=True, collide=True), num_runs=1)


def keep(step):
    first_prey = step.opponent_memory[1]
    return {
        "order": step.state.order,
        "preys": step.state.positions[2:],
        "waypoint": first_prey,
        "reward": step.rewards,
    }


@pytest.fixture(scope="module")
def switching():
    """Two interactions of three episodes in seat 1, against line-ups that change after two episodes."""
    bonus = VisitBonus(100.0, "interaction", episodes_per_interaction=3)
    env = pp.PredatorPrey(shuffle=True, shuffle_every=3, once=False, visit_bonus=bonus)
    line_ups = [(pp.predator(2), pp.prey(7), pp.prey(1)), (pp.predator(3), pp.prey(3), pp.prey(5))]
    options = {
        "seat": 1,
        "switching": je.Schedule([2, 4]),
        "history": je.HistorySpec(9, record=("rewards",), drop_ratio=0.5),
    }
    result = je.evaluate(KEY, env, je.RandomAgent(), line_ups, num_episodes=6, num_runs=100, record=keep, **options)
    return jax.device_get(result)


@pytest.mark.sweep
def test_the_preys_change_paths_with_the_line_up(switching):
    assert switching.opponents[:, 0].tolist() == [[0, 0, 1, 1, 1, 1], [1, 1, 0, 0, 0, 0]]
    # Late in an episode, the first line-up patrols the right and top sides, and the second the left and bottom ones.
    late = np.median(switching.trajectory["preys"][:, :, :, 25:], axis=(1, 3))
    side = np.where(switching.opponents[:, 0] == 0, 0.8, -0.8)
    np.testing.assert_allclose([late[..., 0, 0], late[..., 1, 1]], [side, side], atol=0.1)
    assert not switching.trajectory["waypoint"][..., 0].any()


def test_the_reward_drop_rule_follows_the_returns(switching):
    expected = np.zeros(switching.returns.shape, bool)
    for run in np.ndindex(expected.shape[:2]):
        window = []
        for episode, score in enumerate(switching.returns[run]):
            window.append(score)
            if score < min(window) + 0.5 * (max(window) - min(window)):
                window, expected[run][episode] = [score], True
    assert expected.any()
    np.testing.assert_array_equal(switching.reward_dropped, expected)


def test_the_bonus_is_paid_once_an_interaction(switching):
    visited = switching.metrics["visits_seat_1"].reshape(-1, 3) > 0
    payments = (switching.trajectory["reward"][..., 1] > 50).sum(-1).reshape(-1, 3)
    assert (visited.sum(1) > 1).any()
    np.testing.assert_array_equal(payments, visited & (visited.cumsum(1) == 1))


def test_an_order_lasts_for_an_interaction(switching):
    orders = switching.trajectory["order"].reshape(200, 2, -1, 3)
    assert (orders == orders[:, :, :1]).all()
    assert_matches((orders[:, 0, 0] == orders[:, 1, 0]).all(-1), 1 / 6)
