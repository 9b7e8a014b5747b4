import dataclasses
import json
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxeval as je
from jaxeval import testing
from jaxeval.baselines import PPO, Generalist, pretrained, save_agent, train
from jaxeval.baselines.runs import collect, prepare
from jaxeval.envs import overcooked
from tests.baselines.test_pace import shaken
from tests.baselines.test_training import assert_same_training
from tests.fakes import Constant, Counter, Echo
from tests.support import KEY

pytestmark = pytest.mark.slow


class Handshake(Echo):
    """Pays 1 when each player plays the number of its seat, which it sees."""

    def step(self, key, state, actions):
        return state, je.Outcome(jnp.full(2, (actions[0] == 0) & (actions[1] == 1)) + self.bonus, True)

    def observe(self, state, seat):
        return jnp.eye(2)[seat]

    def action_space(self, seat):
        return je.Discrete(3)


# The game ends before max_steps, so a traced training pads its runs further than one on the host.
GAMES = [Handshake(max_steps=3), Handshake(max_steps=3)]
SETTINGS = PPO(25, num_episodes=1, num_runs=16, num_minibatches=2, learning_rate=0.02)


def untrained(key=KEY):
    return Generalist.create(key, GAMES, widths=(8,), activation="tanh")


def scores(agent):
    return je.evaluate(KEY, GAMES[0], agent, agent, num_runs=200)


def trained(key, games, agent, **options):
    return train(key, games, agent, "self", SETTINGS, seat="all", **options)


def test_self_play_learns_both_seats():
    agent, log = trained(KEY, GAMES, untrained())
    assert log[0]["steps"] == 64
    assert np.mean(np.asarray(scores(agent).returns)) > 0.9  # Chance is 1/9.


@pytest.mark.sweep
def test_a_sweep_over_keys_agents_and_games():
    def one(key, agent, bonus):
        return trained(key, [GAMES[0].replace(bonus=bonus), GAMES[1]], agent, evaluation=scores, evaluate_every=10)

    keys, bonuses = jax.random.split(KEY, 3), np.array([0, 0, np.nan], np.float32)
    starts = [untrained(key) for key in keys]
    stack = jax.tree.map(lambda *leaves: np.stack(leaves), *starts)
    agents, log = jax.device_get(jax.jit(jax.vmap(one))(keys, stack, bonuses))
    for at in (0, 1):
        assert_same_training(agents, log, at, one(keys[at], starts[at], 0.0))
    assert log["update"][0, np.isfinite(log["eval_reward"][0])].tolist() == [10, 20, 25]

    spoilt = jax.tree.map(lambda leaf: leaf[2], agents)
    assert all(np.isnan(column[2]).all() for name, column in log.items() if name != "update")
    assert np.isnan(np.asarray(scores(spoilt).returns)).all()


def test_an_invalid_episode_is_an_error_whose_advice_finds_its_source():
    broken = GAMES[0].replace(bonus=np.nan)
    with pytest.raises(ValueError, match=r"Update 1 met .* check_env"):
        trained(KEY, [broken, GAMES[1]], untrained())
    with pytest.raises(ValueError, match=r"Handshake .*reward"):
        testing.check_env(broken)


@pytest.mark.parametrize("option", [{"progress": True}, {"checkpoint": "unwritten.npz"}])
def test_a_traced_training_refuses_what_needs_the_host(option):
    agent = untrained()
    with pytest.raises(ValueError, match="Leave out checkpoint and progress"):
        jax.jit(lambda: trained(KEY, GAMES, agent, **option))()  # No argument is traced.


def test_self_play_needs_other_players():
    agent, ppo = shaken(lambda: Generalist.create(KEY, Counter(), widths=())), PPO(1, 1, 1, num_minibatches=2)
    with pytest.raises(ValueError, match="'self' for several players, or None for one"):
        train(KEY, {"only": Counter()}, agent, "self", ppo)
    with pytest.raises(ValueError, match="Raise num_runs"):
        train(KEY, {"only": Counter()}, agent, None, ppo)
    log = jax.eval_shape(lambda: train(KEY, {"only": Counter()}, agent, None, dataclasses.replace(ppo, num_runs=2))).log
    assert log["reward"].shape == (1,)


def test_shaping_fades_and_is_scaled_with_the_reward():
    class Shaped(Handshake):
        def step(self, key, state, actions):
            return state + 1, je.Outcome(jnp.ones(2), state == 1, metrics={"help": jnp.array([1.0, 3.0])})

    env = Shaped(max_steps=2)
    agent = shaken(lambda: Generalist.create(KEY, env, widths=()))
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
    assert np.asarray(runs.targets)[0, 1] == pytest.approx(
        0.1 + 0.4 * 6 / 9, abs=1e-5
    )  # It fades over all nine updates.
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


@pytest.mark.sweep
def test_the_shipped_cook_plays_the_same_in_a_new_process(tmp_path):
    agent = pretrained("overcooked-self-play")
    returns = je.evaluate(KEY, overcooked.Overcooked.from_layout("cramped_room"), agent, agent, num_runs=8).returns
    assert returns.mean() >= 150
    save_agent(tmp_path / "cook.npz", agent)
    printed = subprocess.check_output([sys.executable, "-c", PLAY_SAVED, tmp_path / "cook.npz"], text=True)
    assert json.loads(printed) == [returns.tolist()] * 2
