import subprocess
import sys

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxeval as je
from jaxeval.envs import kuhn
from tests.fakes import CoinFlipper, Constant, Counter, Counting, Echo
from tests.support import KEY


def poker(key=KEY, pool=None, **options):
    options = {"num_episodes": 6, "num_runs": 5} | options
    return je.evaluate(key, kuhn.KuhnPoker(), kuhn.uniform(), pool or kuhn.eval_pool(), **options)


@pytest.mark.slow
@pytest.mark.parametrize("batch_size", [1, 3, 16])
def test_chunks_change_no_result(batch_size):
    chex.assert_trees_all_equal(poker(batch_size=batch_size), poker())


@pytest.mark.slow
def test_more_runs_and_episodes_extend_the_sample():
    np.testing.assert_array_equal(poker(num_runs=9, num_episodes=8).returns[:, :5, :6], poker().returns)


@pytest.mark.slow
def test_a_case_does_not_depend_on_the_kinds_around_it():
    members = list(kuhn.eval_pool())
    members[3] = je.RandomAgent()
    mixed = poker(pool=members).returns
    np.testing.assert_array_equal(np.delete(mixed, 3, 0), np.delete(poker().returns, 3, 0))


@pytest.mark.slow
def test_shared_randomness_gives_every_case_the_same_luck():
    returns = poker(pool=[kuhn.uniform()] * 2, share_randomness=True).returns
    np.testing.assert_array_equal(returns[0], returns[1])
    assert len(np.unique(returns[0], axis=0)) == 5


@pytest.mark.slow
def test_two_agents_meet_the_same_deals():
    def cards(agent):
        result = je.evaluate(KEY, kuhn.KuhnPoker(), agent, kuhn.nash(), num_episodes=50, record=True)
        return result.trajectory.state.first_card[..., 0]

    np.testing.assert_array_equal(cards(Constant(0)), cards(CoinFlipper()))


@pytest.mark.slow
def test_any_type_of_key():
    np.testing.assert_array_equal(poker(jax.random.PRNGKey(0)).returns, poker().returns)
    other = jax.random.key(0, impl="rbg")
    np.testing.assert_array_equal(poker(other, batch_size=16).returns, poker(other).returns)
    keys = jax.random.split(other, 2)
    np.testing.assert_array_equal(jax.vmap(poker)(keys).returns, [poker(key).returns for key in keys])


@pytest.mark.slow
def test_any_integer_is_a_count():
    for count in (np.int64, np.uint8, np.array, jnp.int32):
        result = poker(num_runs=count(5), num_episodes=count(6), seat=count(0), first_run=count(0))
        np.testing.assert_array_equal(result.returns, poker().returns)
        for figure in (je.stats.adaptation_curve, je.stats.adaptation_gain):
            chex.assert_trees_all_equal(figure(result.curves(), count(2)), figure(result.curves(), 2))
        assert je.envs.visits.visit_statistics(result.lengths, count(3)).episodes.shape == (10, 5, 2)


@pytest.mark.slow
def test_a_list_or_a_dict_is_a_pool_everywhere():
    members = [kuhn.opponent(0, 0), kuhn.opponent(1, 1)]
    for given in (members, dict(zip("ab", members, strict=True))):
        np.testing.assert_array_equal(kuhn.best_response_value(given), kuhn.best_response_value(je.Pool.of(members)))
    for game, specialists in ((je.envs.po_overcooked, "cook"), (je.envs.predator_prey, "chaser")):
        assert len(getattr(game, specialists)([game.eval_pool()[0]] * 2)) == 2
    assert je.testing.check_env([Echo(), Echo(bonus=1.0)]) is None


@pytest.mark.slow
def test_inside_jit_vmap_and_scan():
    keys = jax.random.split(KEY, 2)
    expected = np.stack([poker(key).returns for key in keys])
    mapped = jax.jit(jax.vmap(poker))(keys)
    np.testing.assert_array_equal(mapped.returns, expected)
    np.testing.assert_allclose(mapped.summary()["reward"], expected.mean((1, 2, 3)), atol=1e-6)
    rewards = jax.lax.scan(lambda _, key: (None, poker(key).summary()["reward"]), None, keys)[1]
    np.testing.assert_allclose(rewards, expected.mean((1, 2, 3)), atol=1e-6)


@pytest.mark.slow
def test_pools_pair_up_and_every_seat_is_a_case():
    tasks = [Echo(length=1, bonus=bonus, num_players=3) for bonus in (0.0, 0.5)]
    line_ups = je.Pool.of({"a": (Constant(1), Constant(2)), "b": (Constant(3), Constant(4))}, labels=[5, 6])
    result = je.evaluate(KEY, tasks, [Constant(8), Constant(9)], line_ups, seat="all")
    assert result.seat_returns[::2, 0, 0].tolist() == [[8, 1, 2], [1, 8, 2], [1, 2, 8]]
    assert result.seat_returns[3, 0, 0].tolist() == [3.5, 9.5, 4.5]
    assert (result.names, result.seats) == (("a", "b") * 3, (0, 0, 1, 1, 2, 2))
    assert result.labels.tolist() == [5, 6] * 3


@pytest.mark.slow
def test_an_illegal_action_by_any_seat_is_invalid():
    result = je.evaluate(KEY, Echo(), [Constant(1), Constant(100), Constant(1)], [Constant(1)] * 2 + [Constant(-1)])
    np.testing.assert_array_equal(result.returns.ravel(), [3, np.nan, np.nan])
    assert result.invalid.ravel().tolist() == [False, True, True]


@pytest.mark.slow
def test_continuous_actions():
    class Plane(Counter):
        def action_space(self, seat):
            return je.Box(-1, jnp.array([1, 0.1]), (2,))

        def step(self, key, state, actions):
            return state, je.Outcome(actions[0][:1], True, metrics={"action": actions[0]})

    agents = je.Pool.stacked(Constant(np.array([[0.5, 0.1], [0.5, 0.2], [np.nan, 0]])))
    result = je.evaluate(KEY, Plane(), agents)
    np.testing.assert_array_equal(result.returns.ravel(), [0.5, np.nan, np.nan])
    np.testing.assert_allclose(result.summary()["action_per_opponent"][0], [0.5, 0.1])


@pytest.mark.slow
def test_the_state_reaches_only_agents_that_ask():
    class Peeker(je.Agent):
        sees_state: bool

        def act(self, key, memory, timestep):
            return je.Decision(timestep.state is not None), memory

    assert je.evaluate(KEY, Echo(), Peeker(False), Peeker(True)).seat_returns.ravel().tolist() == [0, 3]


@pytest.mark.slow
def test_recording_keeps_opponents_by_kind():
    steps = je.evaluate(KEY, Echo(length=2), Counting(), [Constant(5), Counting()], record=True).trajectory
    steps = jax.tree.map(lambda leaf: leaf[:, 0, 0].tolist(), steps)
    assert steps.valid[0] == [True, True, False, False]
    assert steps.terminated[0] == [[False] * 2, [True] * 2, [False] * 2, [False] * 2]
    assert steps.rewards[0] == [[0, 5], [1, 5], [0, 0], [0, 0]]
    assert steps.memory[0] == [0, 1, 2, 0]
    assert steps.opponent_extras[1][0]["twice"] == [[0, 0, 0, 0], [0, 2, 0, 0]]


@pytest.mark.slow
def test_starting_from_a_history_updated_or_frozen():
    class Reader(je.Agent):
        def act(self, key, memory, timestep):
            return je.Decision(timestep.history.summary_total), memory

        def summarize(self, records, valid):
            return jnp.sum(records.acted & valid)

    def play(history):
        return je.evaluate(KEY, Counter(length=1), Reader(), num_episodes=2, history=history, return_history=True)

    spec = je.HistorySpec(9)
    warm_up = play(spec)
    assert warm_up.returns.ravel().tolist() == [0, 1]
    assert play(warm_up.history).returns.ravel().tolist() == [2, 3]
    blank = je.Record.blank(Counter(), spec)
    by_hand = je.History.empty(spec, blank, 4).add(blank.replace(acted=True)).finish()
    assert play(by_hand.freeze()).returns.ravel().tolist() == [1, 1]


@pytest.mark.slow
def test_progress_reaches_the_end_and_changes_nothing(capfd):
    result = jax.block_until_ready(poker(progress=True, batch_size=16))
    jax.effects_barrier()
    printed = capfd.readouterr()
    assert "100%" in printed.err
    assert printed.out == ""
    chex.assert_trees_all_equal(result, poker())


@pytest.mark.slow
def test_importing_has_no_side_effects():
    program = """
import pkgutil, importlib, jax
from jax._src import xla_bridge
before = dict(jax.config.values)
import jaxeval, sys
assert not {"jaxeval.baselines", "scipy.special"} & set(sys.modules) and not hasattr(jaxeval, "nothing")
assert jaxeval.trajectory.View and jaxeval.envs.kuhn.KuhnPoker and "adapters" in dir(jaxeval)
for module in pkgutil.walk_packages(jaxeval.__path__, "jaxeval."):
    package, _, name = module.name.rpartition(".")
    if hasattr(importlib.import_module(module.name), "__all__"):
        assert name in ("leagues", "ratings", "report", "stats") or sys.modules[package].__getattr__(name), module.name
assert not xla_bridge.backends_are_initialized()
assert all(jax.config.values[name] == value for name, value in before.items())
"""
    finished = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (finished.returncode, finished.stdout, finished.stderr) == (0, "", "")


def test_a_cache_that_would_skip_loops_is_refused(monkeypatch, tmp_path):
    monkeypatch.setattr(jax, "__version_info__", (0, 6, 0))
    usual = jax.config.values["jax_compilation_cache_dir"]
    try:
        jax.config.update("jax_compilation_cache_dir", usual or str(tmp_path))
        with pytest.raises(ValueError, match=r"Unset jax_compilation_cache_dir, or install jax 0\.6\.1"):
            jax.eval_shape(lambda: je.evaluate(np.uint32([0, 0]), Counter(), Constant()))
    finally:
        jax.config.update("jax_compilation_cache_dir", usual)
