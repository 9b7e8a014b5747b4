"""Each recipe of the manual gives the returns of its library's own evaluation."""

import functools
import types
from pathlib import Path

import distrax
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxeval as je
from jaxeval import adapters
from jaxeval.envs import overcooked
from tests.adapters.library_loops import close
from tests.adapters.own_games import brax_slider
from tests.adapters.test_own_policies import ScannedGRU, evaluate
from tests.support import KEY, assert_matches
from tests.test_docs import examples

pytestmark = pytest.mark.slow

PAGE = Path(__file__).parents[2] / "docs" / "guides" / "recipes.md"
IMPORTS, BRAX, REJAX, HAIKU, QMIX, PUREJAXRL, _, OVERCOOKED_AI = (code for code, _ in examples(PAGE))


def follow(recipe, **names):
    assert len([line for line in recipe.splitlines() if line]) <= 8
    exec(IMPORTS + recipe, names)
    return names["env"], names["agent"]


def gymnax_returns(env, policy, keys):
    """Plays a plain loop over the library, from the starts that `[game]` keys give."""

    def episode(key):
        def step(carry):
            obs, state, _, total = carry
            obs, state, reward, *ends, _ = env.game.step(key, state, policy(obs), env.params)
            return obs, state, functools.reduce(jnp.logical_or, ends), total + reward

        return jax.lax.while_loop(lambda carry: ~carry[2], step, (*env.game.reset(key, env.params), False, 0.0))[3]

    return jax.jit(jax.vmap(episode))(keys)


def replicated(tree, devices):
    """brax's training needs `jax.device_put_replicated`, which the newest jax has dropped."""
    return jax.tree.map(lambda leaf: jnp.stack([leaf] * len(devices)), tree)


@pytest.mark.parametrize(
    "settings", [{}, pytest.param({"normalize_observations": True, "action_repeat": 3}, marks=pytest.mark.sweep)]
)
def test_a_brax_checkpoint(settings, tmp_path, monkeypatch):
    from brax.envs.wrappers.training import EpisodeWrapper
    from brax.training.agents.ppo import train

    monkeypatch.setitem(vars(jax), "device_put_replicated", replicated)
    sizes = {"episode_length": 12, "action_repeat": 1} | settings
    found = train.train(brax_slider(), 20_000, **sizes, num_eval_envs=4000, save_checkpoint_path=str(tmp_path))[2]
    env = adapters.from_brax(EpisodeWrapper(brax_slider(), 12, sizes["action_repeat"]))
    env, agent = follow(BRAX, folder=max(tmp_path.iterdir()), game=brax_slider(), env=env)
    result = je.evaluate(KEY, env, agent, num_runs=4000)
    assert_matches(result.returns, found["eval/episode_reward"], found["eval/episode_reward_std"] / 4000**0.5)
    close(result.metrics["alive"].mean(), found["eval/episode_alive"] * sizes["action_repeat"])


@pytest.mark.parametrize("settings", [{}, pytest.param({"normalize_observations": True}, marks=pytest.mark.sweep)])
def test_rejax(settings):
    import rejax
    from rejax.evaluate import evaluate as rejax_evaluate

    algorithm = rejax.PPO.create(env="Pendulum-v1", total_timesteps=8192, eval_freq=8192, **settings)
    algorithm = algorithm.replace(eval_callback=lambda *arguments: 0)
    state = jax.jit(algorithm.train)(jax.random.PRNGKey(0))[0]
    env, agent = follow(REJAX, algorithm=algorithm, train_state=state)
    _, expected = rejax_evaluate(algorithm.make_act(state), KEY, algorithm.env, algorithm.env_params, 1000)
    assert_matches(je.evaluate(KEY, env, agent, num_runs=1000).returns, expected.mean(), expected.std() / 1000**0.5)


def test_haiku():
    import haiku as hk

    network = hk.transform(lambda obs: hk.nets.MLP([8, 2])(obs))
    params = network.init(KEY, jnp.zeros(4))
    env, agent = follow(HAIKU, network=network, params=params)
    result, keys = evaluate(env, agent, num_runs=8)
    close(
        result.returns.ravel(), gymnax_returns(env, lambda obs: network.apply(params, None, obs).argmax(), keys[:, 0])
    )


class RecurrentQNetwork(nn.Module):
    """The signature of JaxMARL's: the inputs are `[time, batch, ...]`."""

    @nn.compact
    def __call__(self, state, obs, dones):
        state, features = ScannedGRU()(state, (nn.relu(nn.Dense(8)(obs)), dones))
        return state, nn.Dense(5)(features)


@pytest.mark.sweep
def test_jaxmarls_qmix():
    import jaxmarl
    from jaxmarl.wrappers.baselines import CTRolloutManager

    game, network = jaxmarl.make("MPE_simple_speaker_listener_v4"), RecurrentQNetwork()  # Its two seats differ.
    manager, first_state, not_done = CTRolloutManager(game, 1), jnp.zeros((1, 8)), jnp.zeros((1, 1), bool)
    params = jax.jit(network.init)(KEY, first_state, jnp.zeros((1, 1, manager.obs_size)), not_done)
    names = {"env": adapters.from_jaxmarl(game), "manager": manager, "network": network, "hidden_size": 8}
    result, keys = evaluate(*follow(QMIX, params={"agent": params}, **names), "self", splits=True, num_runs=4)

    def episode(keys):
        def step(carry, key):
            obs, state, memories = carry
            actions, legal = {}, manager.get_valid_actions(state)
            for name in game.agents:
                memories[name], values = network.apply(params, memories[name], obs[name][None, None], not_done)
                actions[name] = jnp.argmax(values[0, 0] - 1e10 * (1 - legal[name][0]))
            obs, state, rewards, _, _ = manager.wrapped_step(key, state, actions)
            return (obs, state, memories), rewards[game.agents[0]]

        start = *manager.wrapped_reset(keys[0]), dict.fromkeys(game.agents, first_state)
        return jax.lax.scan(step, start, keys[1:])[1].sum()

    close(result.returns.ravel(), jax.jit(jax.vmap(episode))(keys))


class ContinuousActorCritic(nn.Module):
    @nn.compact
    def __call__(self, obs):
        return distrax.MultivariateNormalDiag(nn.Dense(1)(obs), jnp.ones(1)), nn.Dense(1)(obs)


@pytest.mark.sweep
def test_purejaxrls_normalised_observations():
    network, mean, variance = ContinuousActorCritic(), jnp.array([0.3, 0.01, 0]), jnp.array([0.1, 0.2, 4])
    params, statistics = network.init(KEY, mean), types.SimpleNamespace(mean=mean[None], var=variance[None])
    env, agent = follow(PUREJAXRL, network=network, params=params, statistics=statistics)
    result, keys = evaluate(env, agent, num_runs=4)

    def policy(obs):
        return jnp.clip(network.apply(params, (obs - mean) / jnp.sqrt(variance + 1e-8))[0].mode(), -1, 1)

    np.testing.assert_allclose(result.returns.ravel(), gymnax_returns(env, policy, keys[:, 0]), rtol=1e-2)
    assert np.abs(result.trajectory[1]).max() == 1


def test_an_agent_of_overcooked_ai(monkeypatch):
    from tests.envs.overcooked import original

    monkeypatch.setattr(np, "Inf", np.inf, raising=False)
    evaluator = original.benchmarking.AgentEvaluator.from_layout_name({"layout_name": "cramped_room"}, {"horizon": 120})
    mdp, planners = evaluator.env.mdp, original.planners
    manager = planners.MediumLevelActionManager(mdp, planners.NO_COUNTERS_PARAMS)
    greedy = functools.partial(original.agent.GreedyHumanModel, manager, auto_unstuck=False)
    plan = functools.partial(original.agent.FixedPlanAgent, [(0, 1), (0, 0), (0, -1)] * 30)
    expected = evaluator.evaluate_agent_pair(
        original.agent.AgentPair(greedy(), plan()), 1, info=False, native_eval=True
    )

    env = overcooked.Overcooked.from_layout("cramped_room", horizon=120)
    pair = (follow(OVERCOOKED_AI, make_agent=make, mdp=mdp, env=env)[1] for make in (greedy, plan))
    result = je.evaluate(KEY, env, *pair, num_runs=2, num_episodes=2, record=True)
    assert len(set(expected["ep_actions"][0])) > 6
    for game in overcooked.Trajectory.from_result(result):
        assert [tuple(original.ACTIONS[one] for one in joint) for joint in game.actions] == [*expected["ep_actions"][0]]
