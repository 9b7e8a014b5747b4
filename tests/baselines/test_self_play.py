import dataclasses
import json
import subprocess
import sys

import jax.numpy as jnp
import numpy as np
import pytest

import jaxeval as je
from jaxeval.baselines import PPO, Generalist, pretrained, save_agent, train
from jaxeval.baselines.runs import collect, prepare
from jaxeval.envs import overcooked
from tests.fakes import Constant, Counter, Echo
from tests.support import KEY


class Handshake(Echo):
    """Pays 1 when each player plays the number of its seat, which it sees."""

    def step(self, key, state, actions):
        return state, je.Outcome(jnp.full(2, (actions[0] == 0) & (actions[1] == 1)), True)

    def observe(self, state, seat):
        return jnp.eye(2)[seat]

    def action_space(self, seat):
        return je.Discrete(3)


def test_self_play_learns_both_seats():
    env, settings = Handshake(max_steps=1), PPO(25, num_episodes=1, num_runs=32, num_minibatches=2, learning_rate=0.02)
    agent, log = train(KEY, env, Generalist.create(KEY, env, widths=(8,)), "self", settings, seat="all")
    assert log[0]["steps"] == 64
    assert je.evaluate(KEY, env, agent, agent, num_runs=200).returns.mean() > 0.9  # Chance is 1/9.


def test_self_play_needs_other_players():
    agent = Generalist.create(KEY, Counter(), widths=(2,))
    with pytest.raises(ValueError, match="'self' for several players"):
        train(KEY, Counter(), agent, "self", PPO(1, num_episodes=1, num_runs=8))


def test_shaping_fades_and_is_scaled_with_the_reward():
    class Shaped(Handshake):
        def step(self, key, state, actions):
            return state + 1, je.Outcome(jnp.ones(2), state == 1, metrics={"help": jnp.array([1.0, 3.0])})

    env = Shaped(max_steps=2)
    agent = Generalist.create(KEY, env, widths=(2,))
    ppo = PPO(
        9,
        1,
        1,
        discount=1,
        gae_lambda=1,
        reward_scale=0.1,
        shaping=lambda step: step.metrics["help"].sum(),
        shaping_updates=4,
    )
    result = collect(KEY, env, agent, Constant(), 0, ppo)
    for update, per_step in ((0, 0.5), (1, 0.4), (4, 0.1), (8, 0.1)):
        runs, _ = prepare(agent, result, ppo, update, 2, ())
        np.testing.assert_allclose(runs.targets, [[2 * per_step, per_step]], atol=1e-5)
    runs, _ = prepare(agent, result, dataclasses.replace(ppo, shaping_updates=None), 3, 2, ())
    assert runs.targets[0, 1] == pytest.approx(0.1 + 0.4 * 6 / 9, abs=1e-5)  # It fades over all nine updates.
    with pytest.raises(ValueError, match=r"one number, got shape \(2,\)"):
        collect(KEY, env, agent, Constant(), 0, dataclasses.replace(ppo, shaping=lambda step: step.metrics["help"]))


PLAY_SAVED = """
import sys, jax, jaxeval as je
from jaxeval.baselines import load_agent
from jaxeval.envs.overcooked import Overcooked
jax.config.update("jax_disable_most_optimizations", True)
env, one = Overcooked.from_layout("cramped_room"), load_agent(sys.argv[1])
pairs = (one, one), (load_agent(sys.argv[1]), load_agent(sys.argv[1]))
print([je.evaluate(jax.random.key(0), env, *pair, num_runs=8).returns.tolist() for pair in pairs])
"""


def test_the_shipped_cook_plays_the_same_in_a_new_process(tmp_path):
    agent = pretrained("overcooked-self-play")
    returns = je.evaluate(KEY, overcooked.Overcooked.from_layout("cramped_room"), agent, agent, num_runs=8).returns
    assert returns.mean() >= 150
    save_agent(tmp_path / "cook.npz", agent)
    printed = subprocess.check_output([sys.executable, "-c", PLAY_SAVED, tmp_path / "cook.npz"], text=True)
    assert json.loads(printed) == [returns.tolist()] * 2
