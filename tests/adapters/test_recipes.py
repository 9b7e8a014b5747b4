"""Each recipe of the manual gives the returns of its library's own evaluation.

brax and rejax train here. The other trainers are scripts that no package installs. So `trained/` holds the acting
weights from one run of each, and its test states the script, the settings and what the script's own evaluation gave.
"""

import functools
from pathlib import Path
from types import SimpleNamespace

import distrax
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax.traverse_util import unflatten_dict
from safetensors.flax import load_file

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
IMPORTS, BRAX, REJAX, HAIKU, QMIX, QMIX_AS_LOGGED, PUREJAXRL, _, OVERCOOKED_AI = (code for code, _ in examples(PAGE))


def follow(recipe, **names):
    assert len([line for line in recipe.splitlines() if line]) <= 8
    exec(IMPORTS + recipe, names)
    return names["env"], names["agent"]


def trained(name):
    return unflatten_dict(load_file(Path(__file__).parent / "trained" / f"{name}.safetensors"), sep=",")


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
    """`simple_dqn.py` of rlax 0.1.7, with its defaults, on bsuite's Catch. It then caught all of 1,000 balls."""
    import haiku as hk

    network = hk.without_apply_rng(hk.transform(lambda batch: hk.nets.MLP([50, 3])(hk.Flatten()(batch))))
    params = trained("rlax_dqn_catch")
    assert np.all(je.evaluate(KEY, *follow(HAIKU, network=network, params=params), num_runs=100).returns == 1)
    with pytest.raises(TypeError, match="Use from_function"):
        adapters.from_linen(network, params)
    with pytest.raises(TypeError, match="haiku network's apply"):
        adapters.from_function(network, params)


class RecurrentQNetwork(nn.Module):
    """The signature of JaxMARL's, and the names of its weights. The inputs are `[time, batch, ...]`."""

    hidden_dim: int

    @nn.compact
    def __call__(self, state, obs, dones):
        state, features = ScannedGRU(name="ScannedRNN_0")(state, (nn.relu(nn.Dense(self.hidden_dim)(obs)), dones))
        return state, nn.Dense(5)(features)


def around_qmix(name):
    import jaxmarl
    from jaxmarl.wrappers.baselines import CTRolloutManager

    game = jaxmarl.make(name)
    return {"game": game, "env": adapters.from_jaxmarl(game), "manager": CTRolloutManager(game, 1)}


def test_jaxmarls_qmix():
    """`qmix_rnn.py` with all of `ql_rnn_mpe.yaml`, on JaxMARL 0.2.0. It logged -28.00 +- 0.16 over 4,096 episodes."""
    names = around_qmix("MPE_simple_spread_v3") | {"network": RecurrentQNetwork(64), "params": trained("qmix_spread")}
    exec(IMPORTS + QMIX + QMIX_AS_LOGGED, names)
    error = 0.16 * (1 + 4096 / names["result"].returns.size) ** 0.5
    assert abs(names["as_logged"] - -28.00) < 4 * error


@pytest.mark.sweep
def test_jaxmarls_qmix_pads_seats_that_differ():
    names, network = around_qmix("MPE_simple_speaker_listener_v4"), RecurrentQNetwork(8)
    game, manager, first_state, not_done = names["game"], names["manager"], jnp.zeros((1, 8)), jnp.zeros((1, 1), bool)
    params = jax.jit(network.init)(KEY, first_state, jnp.zeros((1, 1, manager.obs_size)), not_done)
    env, agent = follow(QMIX, params={"agent": params}, network=network, **names)
    result, keys = evaluate(env, agent, "self", splits=True, num_runs=4)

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


class GaussianActor(nn.Module):
    """The actor of PureJaxRL's network, with the names of its weights."""

    @nn.compact
    def __call__(self, features):
        for _ in range(2):
            features = nn.tanh(nn.Dense(256)(features))
        spread = jnp.exp(self.param("log_std", nn.initializers.zeros, (1,)))
        return distrax.MultivariateNormalDiag(nn.Dense(1)(features), spread), None


@pytest.mark.parametrize("seed_axis", [(), pytest.param((2,), marks=pytest.mark.sweep)])
def test_purejaxrls_normalised_observations(seed_axis):
    """`ppo_continuous_action.py` with its defaults, but for 5 million steps on Pendulum, whose box is -2 to 2.

    Its rollout then logged -301.3 +- 4.7 over 2,048 episodes.
    """
    saved = trained("purejaxrl_pendulum")
    saved |= {name: jnp.tile(saved[name], (2048, 1)) for name in ("mean", "var")}
    saved = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, seed_axis + leaf.shape), saved)
    wrapped = SimpleNamespace(env_state=SimpleNamespace(mean=saved["mean"], var=saved["var"]))
    out = {"runner_state": (SimpleNamespace(params=saved["weights"]), wrapped, None, None)}
    env, agent = follow(PUREJAXRL, network=GaussianActor(), out=out, env=adapters.from_gymnax("Pendulum-v1"))
    result = je.evaluate(KEY, env, je.Pool.stacked(agent) if seed_axis else agent, num_runs=1000)
    assert_matches(result.returns, -301.3, 4.7)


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
