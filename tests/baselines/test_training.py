import dataclasses
import shutil
from pathlib import Path

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxeval as je
from jaxeval.adapters import from_function
from jaxeval.baselines import (
    PPO,
    Generalist,
    PaceAgent,
    RecurrentGeneralist,
    load_agent,
    origin_of,
    pretrained,
    save_agent,
    train,
    training,
)
from jaxeval.baselines.networks import log_prob_and_entropy
from jaxeval.baselines.runs import collect, prepare
from jaxeval.envs import kuhn
from tests.baselines.test_pace import SMALL, shaken
from tests.fakes import Constant, Counter, Echo, result_of
from tests.support import KEY, compilations


class Copycat(Echo):
    """One step that pays for playing the opponent's action, which shows only afterwards."""

    def reset(self, key):
        return jnp.zeros(3)

    def step(self, key, state, actions):
        return jax.nn.one_hot(actions[1], 3), je.Outcome(jnp.full(2, actions[0] == actions[1]), True)

    def action_space(self, seat):
        return je.Discrete(3)


GAME, POOL = Copycat(max_steps=1), je.Pool.of([Constant(i) for i in range(3)], labels=[0, 1, 2])
SETTINGS = PPO(
    30,
    num_episodes=4,
    num_runs=16,
    num_minibatches=2,
    learning_rate=0.01,
    gae_lambda=0,
    bonus=0.1,
    bonus_updates=10,
    warm_up_updates=2,
)


def pace():
    return PaceAgent.create(KEY, GAME, widths=(16,), record_widths=(16,), latent_widths=(16,), identity_sizes=(3,))


def assert_same_training(agents, log, at, alone):
    """Compares one training of a sweep with a separate call."""
    chex.assert_trees_all_close(jax.tree.map(lambda leaf: leaf[at], agents), alone.agent, atol=2e-4)
    for index, row in enumerate(alone.log):
        figures = {name: figure for name, figure in row.items() if name != "seconds"}
        assert {name: log[name][at, index] for name in figures} == pytest.approx(figures, abs=1e-3)


@pytest.fixture(scope="module")
def unbroken():
    return train(KEY, GAME, pace(), POOL, SETTINGS)


@pytest.mark.sweep
def test_agents_with_a_past_learn_to_adapt(unbroken):
    recurrent = train(KEY, GAME, RecurrentGeneralist.create(KEY, GAME, widths=(16,), state_size=8), POOL, SETTINGS)
    for trained in (unbroken, recurrent):
        # Played as in training, whose program is compiled.
        returns = [collect(key, GAME, trained.agent, POOL, 0, SETTINGS).returns for key in jax.random.split(KEY, 19)]
        curve = np.mean(returns, (0, 1, 2))
        assert curve[0] == pytest.approx(1 / 3, abs=0.07)
        assert curve[1:].min() > 0.9


@pytest.mark.sweep
def test_a_generalist_learns_continuous_actions():
    class Aim(Counter):
        def step(self, key, state, actions):
            return state, je.Outcome(-jnp.square(actions[0] - 0.7).sum()[None], True)

        def action_space(self, seat):
            return je.Box(-1, 1, (2, 1))

    env, settings = (
        Aim(max_steps=1),
        PPO(30, num_episodes=4, num_runs=32, num_minibatches=2, learning_rate=0.02, discount=0),
    )
    agent = train(KEY, env, Generalist.create(KEY, env, widths=(8,)), None, settings).agent
    assert je.evaluate(KEY, env, agent.replace(greedy=True)).returns.item() > -0.05


@pytest.mark.slow
def test_resuming_after_a_kill_gives_the_same_weights(unbroken, tmp_path, monkeypatch):
    def kill(agent):
        raise KeyboardInterrupt

    monkeypatch.setattr(training, "_SECONDS_BETWEEN_CHECKPOINTS", 0)
    options = {"checkpoint": tmp_path / "state.npz", "evaluate_every": 3}
    with pytest.raises(KeyboardInterrupt):
        train(KEY, GAME, pace(), POOL, SETTINGS, evaluation=kill, **options)
    with np.load(options["checkpoint"]) as saved:
        leaves, structure = jax.tree.flatten(pace())
        warmed_up = jax.tree.unflatten(structure, [saved[f"leaves/{index}"] for index in range(len(leaves))])
    chex.assert_trees_all_equal(warmed_up.params["actor"], pace().params["actor"])
    assert np.any(warmed_up.params["record"]["Dense_0"]["bias"])

    monkeypatch.undo()
    seven = result_of([[[7]]])
    resumed = train(KEY, GAME, pace(), POOL, SETTINGS, evaluation=lambda agent: seven, **options)
    chex.assert_trees_all_equal(resumed.agent, unbroken.agent)
    assert [row["steps"] for row in resumed.log] == list(range(192, 31 * 192, 192))
    assert resumed.log[-1]["eval_reward"] == 7
    with pytest.raises(ValueError, match="other settings"):
        train(KEY, GAME, pace(), POOL, dataclasses.replace(SETTINGS, clip=0.1), **options)
    options["checkpoint"].unlink()
    assert len(train(KEY, GAME, pace(), POOL, dataclasses.replace(SETTINGS, clip=0.1), **options).log) == 30


def test_a_checkpoint_of_an_earlier_release_goes_on(unbroken, tmp_path):
    def resumed(ppo):
        path = shutil.copy(Path(__file__).with_name("checkpoint_version_1.npz"), tmp_path)
        return train(KEY, GAME, pace(), POOL, ppo, checkpoint=path)

    log = resumed(SETTINGS).log
    with np.load(Path(__file__).with_name("checkpoint_version_1.npz")) as saved:
        assert repr(log[1]["seconds"]) in str(saved["header"])
    assert log[-1]["reward"] == pytest.approx(unbroken.log[-1]["reward"], abs=0.1)
    with pytest.raises(ValueError, match="the figures of the first update"):
        resumed(dataclasses.replace(SETTINGS, reward_scale=5))


@pytest.mark.slow
def test_a_training_meets_its_opponents_as_they_are_now():
    weights = {}
    pool = je.Pool.of([from_function(lambda obs: weights["action"])] * 3, labels=[0, 1, 2])

    def first_reward(action):
        weights["action"] = jnp.int32(action)
        agent, ppo = Generalist.create(KEY, GAME, widths=()), PPO(1, 1, 1, num_epochs=1, num_minibatches=1)
        return jax.vmap(lambda key: train(key, GAME, agent, pool, ppo).log["reward"])(KEY[None]).item()

    assert np.isfinite(first_reward(1))
    assert np.isnan(first_reward(7))  # There is no such action.


@pytest.mark.slow
@pytest.mark.parametrize(
    "make",
    [
        lambda env: PaceAgent.create(KEY, env, **SMALL),
        lambda env: PaceAgent.create(
            KEY,
            env,
            history_spec=je.HistorySpec(9, record=("peer_obs", "peer_actions"), last_episode_only=True),
            pooling="max",
            **SMALL,
        ),
        lambda env: RecurrentGeneralist.create(KEY, env, widths=(8,), state_size=4),
    ],
)
@pytest.mark.sweep_after(1)
def test_one_pass_over_a_run_gives_what_the_agent_computed_while_acting(make):
    env, settings = kuhn.KuhnPoker(), PPO(1, num_episodes=9, num_runs=2, discount=1, gae_lambda=1)
    agent = shaken(lambda: make(env))

    @jax.jit
    def replayed(agent, result):
        runs, _ = prepare(agent, result, settings, 0, 18, ())
        outputs = jax.vmap(agent._replay)(runs.inputs, runs.history)
        return runs, log_prob_and_entropy(outputs.policy, runs.drawn, runs.legal_actions)[0], agent._value(outputs)

    result = jax.device_get(collect(KEY, env, agent, kuhn.eval_pool(), 0, settings))
    runs, log_probs, values = jax.device_get(replayed(agent, result))
    for again, recorded in ((log_probs, runs.log_probs), (values, runs.values)):
        np.testing.assert_allclose(again[runs.valid], recorded[runs.valid], atol=1e-4)
    np.testing.assert_allclose(runs.targets[:, 0], result.returns.sum(-1).ravel(), atol=1e-4)  # Value spans episodes.


@pytest.mark.slow
def test_an_agent_as_a_file(unbroken, tmp_path):
    save_agent(tmp_path / "a.npz", unbroken.agent)
    chex.assert_trees_all_equal(load_agent(tmp_path / "a.npz"), unbroken.agent)
    with pytest.raises(ValueError, match="not a jaxeval result: it holds a jaxeval agent"):
        je.load_result(tmp_path / "a.npz")
    with pytest.raises(ValueError, match=r"shape \(16,\), but the architecture needs \(9,\)"):
        save_agent(tmp_path / "a.npz", unbroken.agent.replace(widths=(9,)))


@pytest.mark.slow
def test_the_shipped_pace_agent_adapts():
    agent = pretrained("kuhn-pace")
    result = je.evaluate(KEY, kuhn.KuhnPoker(), agent, kuhn.eval_pool(), num_episodes=100, num_runs=50)
    assert result.interval().low > 0.0214  # No fixed strategy earns more.
    assert "jaxeval train" in origin_of("kuhn-pace")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pool", "changes", "message"),
    [
        (POOL.replace(labels=None), {}, "needs labels.*Add them"),
        (POOL, {"num_minibatches": 100}, "48 runs, too few.*Raise num_runs"),
        (POOL, {"num_episodes": 101}, "outlasts.*Lower PPO.num_episodes"),
        (POOL.replace(labels=np.arange(1, 4)), {}, "Check the pool's labels"),
        (POOL, {"learning_rate": 1e30}, "lower the learning rate"),
        (POOL, {"clip": np.array([0.1, 0.2])}, r"clip has shape \(2,\).*jax.vmap"),
    ],
)
def test_bad_settings(pool, changes, message):
    """Following the advice on labels, episodes or the rate leads to `unbroken`. The sweep has its own test."""
    with pytest.raises(ValueError, match=message):
        train(KEY, GAME, pace(), pool, dataclasses.replace(SETTINGS, **changes))


def test_a_pool_without_labels_needs_weights_of_zero():
    ppo = dataclasses.replace(SETTINGS, identification_weight=0, bonus=0)
    log = jax.eval_shape(lambda: train(KEY, GAME, pace(), POOL.replace(labels=None), ppo)).log
    assert log.keys() == {"update", "steps", "reward", "policy_loss", "value_loss", "entropy"}


@pytest.mark.slow
def test_labels_are_not_read_with_weights_of_zero():
    ppo = dataclasses.replace(SETTINGS, identification_weight=0, bonus=0)
    right, wrong = (train(KEY, GAME, pace(), POOL.replace(labels=POOL.labels + shift), ppo) for shift in (0, 7))
    chex.assert_trees_all_equal(right.agent, wrong.agent)
    chex.assert_trees_all_equal(right.agent.params["identity"], pace().params["identity"])
    assert "identification_loss" not in right.log[0]


def test_a_greedy_agent_cannot_train():
    with pytest.raises(TypeError, match="must not be greedy"):
        train(KEY, GAME, pace().replace(greedy=True), POOL, SETTINGS)


OTHER_RATES = {
    "learning_rate": np.float32(2e-4),
    "discount": 1,
    "gae_lambda": np.float64(0.5),
    "clip": 0.1,
    "value_clip": 3,
    "value_weight": np.int64(1),
    "entropy_weight": 0,
    "identification_weight": 0.0,
    "max_grad_norm": np.array(0.5),
    "bonus": 0,
    "reward_scale": 2,
}


@pytest.mark.slow
def test_other_rates_compile_nothing(unbroken):
    agent, ppo = pace(), dataclasses.replace(SETTINGS, num_runs=np.int64(16), **OTHER_RATES)
    with compilations() as seen:
        other = train(KEY, GAME, agent, POOL, ppo, evaluate_every=np.int64(3))
    assert seen == []
    assert other.log[0]["reward"] == unbroken.log[0]["reward"]  # Collecting reads no rate.
    assert other.log[0]["value_loss"] != unbroken.log[0]["value_loss"]


@pytest.mark.sweep
def test_a_sweep_equals_separate_calls_and_a_spoilt_training_is_nan():
    # With a high rate, rounding soon tips some ReLU the other way, and two trainings drift apart.
    sound = dataclasses.replace(SETTINGS, learning_rate=1e-4), dataclasses.replace(SETTINGS, **OTHER_RATES)
    sweep = jax.tree.map(lambda *rates: np.array(rates), *sound, SETTINGS, SETTINGS)
    rates = {name: getattr(sweep, name) for name in OTHER_RATES}
    rates["learning_rate"][2], rates["discount"][3] = 1e30, 1.5

    def trained_with(rates):
        return train(KEY, GAME, pace(), POOL, dataclasses.replace(SETTINGS, **rates))

    agents, log = jax.device_get(jax.vmap(trained_with)(rates))
    for at, ppo in enumerate(sound):
        assert_same_training(agents, log, at, train(KEY, GAME, pace(), POOL, ppo))
    assert np.isnan(log["identification_loss"][1]).all()
    assert all(np.isnan(leaf[2:]).all() for leaf in jax.tree.leaves(agents))
    assert np.isnan(log["reward"][2:]).all()
    with compilations() as seen:
        jax.vmap(trained_with)(rates | {"clip": rates["clip"] / 2})
    assert seen == []
