import functools

import numpy as np
import pyspiel
import pytest
from open_spiel.python import policy
from open_spiel.python.algorithms import best_response, expected_game_score, exploitability

import jaxeval as je
from jaxeval.envs import kuhn
from tests.support import KEY, assert_matches, read_reference, reference

GAME = pyspiel.load_game("kuhn_poker")


def run_means(agent, pool=None, **options):
    options = {"num_episodes": 100, "num_runs": 1000} | options
    return je.evaluate(KEY, kuhn.KuhnPoker(), agent, pool or kuhn.eval_pool(), **options).returns.mean((0, 2))


@functools.cache
def bayesian_means(thompson):
    return run_means(kuhn.BayesianAgent(thompson))


def in_openspiel(strategy):
    table = policy.TabularPolicy(GAME)
    for chances, moves in ((strategy.first, ("", "pb")), (strategy.second, ("p", "b"))):
        for index, chance in enumerate(chances):
            table.policy_for_key(f"{index % 3}{moves[index // 3]}")[:] = 1 - chance, chance
    return table


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
def test_openspiel_agrees_on_values_and_exploitability(seed):
    ours = [kuhn.Strategy(*tables) for tables in np.random.default_rng(seed).random((2, 2, 6))]
    theirs, root = [in_openspiel(strategy) for strategy in ours], GAME.new_initial_state()
    values = expected_game_score.policy_value(root, theirs)
    for seat in range(2):
        assert kuhn.expected_return(ours[seat], ours[1 - seat], seat) == pytest.approx(values[seat], abs=1e-6)
        best = best_response.BestResponsePolicy(GAME, seat, theirs[0]).value(root)
        assert kuhn.best_response_value(ours[0], seat) == pytest.approx(best, abs=1e-6)
    assert kuhn.exploitability(ours[0]) == pytest.approx(exploitability.exploitability(GAME, theirs[0]), abs=1e-6)


def test_every_equilibrium_is_unexploitable():
    np.testing.assert_allclose(kuhn.exploitability(kuhn.nash(np.linspace(0, 1, 5))), 0, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "value"),
    [
        (lambda pool: kuhn.uniform(), -0.230802),
        (lambda pool: kuhn.nash(), -1 / 18),
        (kuhn.best_fixed, 0.021425),
        (kuhn.best_response, 0.076933),
    ],
)
def test_yardsticks_of_the_test_pool(make, value):
    pool = kuhn.eval_pool()
    assert kuhn.expected_return(make(pool), pool).mean() == pytest.approx(value, abs=1e-6)
    assert_matches(run_means(make(pool)), value)


@pytest.mark.slow
def test_six_parameter_opponents_use_all_six():
    pool = kuhn.eval_pool(6)
    assert kuhn.best_response_value(pool).mean() == pytest.approx(0.471582, abs=1e-6)
    assert_matches(run_means(kuhn.best_fixed(pool), pool), 0.411694)


@pytest.mark.slow
@pytest.mark.parametrize(("thompson", "value", "error"), [(False, 0.0559, 0.0001), (True, 0.0320, 0.0002)])
@pytest.mark.sweep_after(1)
def test_bayesian_agents(thompson, value, error, optimised):
    assert_matches(bayesian_means(thompson), value, error)


@pytest.mark.slow
@pytest.mark.parametrize("seat", range(2))
@pytest.mark.sweep_after(1)
def test_thompson_sampling_finds_the_best_response_in_either_seat(seat):
    pool = je.Pool.stacked(kuhn.opponent(np.array([0.05, 0.9]), np.array([0.95, 0.1])))
    agent = kuhn.BayesianAgent(thompson=True)  # The greedy one may stop bluffing, and with that stop learning.
    result = je.evaluate(KEY, kuhn.KuhnPoker(), agent, pool, num_episodes=2000, num_runs=30, seat=seat)
    for returns, best in zip(result.returns, kuhn.best_response_value(pool, seat), strict=True):
        assert_matches(returns[:, 1000:].mean(1), best)


@pytest.mark.sweep
def test_the_bayesian_agent_knows_what_its_history_shows():
    def play(agent, history):
        return run_means(agent, num_runs=20, history=history)

    np.testing.assert_array_equal(play(kuhn.BayesianAgent(), je.HistorySpec(100)), play(kuhn.BayesianAgent(), None))
    prior = kuhn.best_response(kuhn.opponent(0.5, 0.5))
    np.testing.assert_array_equal(play(kuhn.BayesianAgent(), je.HistorySpec(1)), play(prior, None))


def test_a_probability_out_of_range_is_refused():
    with pytest.raises(ValueError, match="eta is a probability"):
        kuhn.opponent(0.5, 1.5)


@pytest.mark.slow
@reference
@pytest.mark.parametrize(("part", "pool"), [("train", kuhn.train_pool), ("test", kuhn.eval_pool)])
def test_reference_pools(part, pool):
    data = read_reference("protocol/kuhn.json")
    for count, name, values in ((2, "pool", data), (6, "pool6", data["derived"])):
        given = kuhn.opponent(*np.transpose(data[name][part]))
        np.testing.assert_array_equal(pool(count).kinds[0].second, given.second)
        expected = values[name.replace("pool", "best_response_value")][part]
        np.testing.assert_allclose(kuhn.best_response_value(given), expected, atol=1e-6)
    responses = kuhn.best_response(pool()).kinds[0].first
    np.testing.assert_array_equal(responses[:, [0, 4, 2]], data["best_response"][part])


@reference
def test_reference_values():
    data = read_reference("protocol/kuhn.json")
    for case in data["strategy_values"]:
        value = kuhn.expected_return(kuhn.Strategy(*np.array([case["strategy"]] * 2)), kuhn.opponent(*case["opponent"]))
        assert value == pytest.approx(case["value"], abs=1e-6)
    for name, figures in data["derived"]["bayes"].items():
        assert_matches(bayesian_means(name == "thompson"), figures["mean"], figures["standard_error"])
