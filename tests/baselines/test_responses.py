"""Trained best responses, against the exact ones of Kuhn poker."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxeval as je
from jaxeval.adapters import by_seat, from_function
from jaxeval.baselines import PPO, Generalist, best_responses, load_agent, save_agent
from jaxeval.envs import kuhn
from tests.fakes import Constant
from tests.support import KEY

GAME = kuhn.KuhnPoker()
SETTINGS = PPO(400, 1, 256, num_epochs=1, num_minibatches=1, learning_rate=0.02, entropy_weight=0.1)


def respond(opponents, env=GAME, **options):
    start = Generalist.create(KEY, GAME, widths=(16,))
    return best_responses(KEY, env, start, opponents, SETTINGS, num_runs=40_000, **options)


@pytest.mark.sweep
def test_each_member_of_a_mixed_pool_gets_its_own_response():
    pool = {"timid": kuhn.opponent(0, 0), "coin": je.RandomAgent(), "bold": kuhn.opponent(1, 1)}
    found = respond(pool)
    exact = kuhn.best_response_value([pool["timid"], kuhn.uniform(), pool["bold"]])
    assert_allclose(found.values, exact, atol=0.03)
    assert found.agents.names == found.result.names == ("timid", "coin", "bold")
    assert found.exploitability is None
    assert found.log["reward"].shape == (3, 400)


@pytest.mark.sweep
def test_against_one_agent_it_bounds_the_exploitability():
    agent = kuhn.opponent(0.9, 0.1, 0.7)
    found = respond(agent, seat="all")
    assert_allclose(found.exploitability.estimate, kuhn.exploitability(agent), atol=0.025)
    assert "at least" in found.table().notes[-1]


def test_a_training_that_fails_names_its_member():
    with pytest.raises(ValueError, match="against 'cheat' met an illegal action"):
        respond({"fair": Constant(np.int32(0)), "cheat": Constant(np.int32(7))})


class Signalling(je.Env):
    """The speaker sees one of three cues and has three words. The listener hears the word, and has four answers."""

    num_players, max_steps = 2, 2

    def reset(self, key):
        return jnp.array([jax.random.randint(key, (), 0, 3), -1])

    def to_move(self, state):
        return jnp.array([state[1] < 0, state[1] >= 0])

    def step(self, key, state, actions):
        is_answered = state[1] >= 0
        reward = jnp.full(2, is_answered & (actions[1] == state[0]))
        return state.at[1].set(actions[0]), je.Outcome(reward, is_answered)

    def observe(self, state, seat):
        return jax.nn.one_hot(state[seat], 3 + 2 * seat)

    def action_space(self, seat):
        return je.Discrete(3 + seat)


@pytest.mark.sweep
def test_responses_for_seats_that_differ_are_saved(tmp_path):
    env, literal = Signalling(), from_function(jnp.argmax)
    start = by_seat([Generalist.create(KEY, env, seat=seat, widths=(16,)) for seat in (0, 1)])
    found = best_responses(KEY, env, start, {"literal": literal}, SETTINGS, seat="all", num_runs=1000)
    assert found.values.min() > 0.97
    save_agent(tmp_path / "both.npz", found.agents["literal"])
    again = je.evaluate(KEY, env, load_agent(tmp_path / "both.npz"), literal, seat="all", num_runs=1000)
    assert again.returns.mean((1, 2)).min() > 0.97
