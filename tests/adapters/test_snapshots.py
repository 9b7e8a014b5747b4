"""A library's game plays as it was when it was adapted."""

import functools
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxeval as je
from jaxeval._tracing.programs import traced
from jaxeval.adapters import from_brax, from_function, from_gymnax, from_jaxmarl
from jaxeval.adapters.games.snapshots import Snapshot
from tests.fakes import Constant
from tests.support import KEY, compilations


def test_what_a_snapshot_equals_never_changes():
    """It is in the keys of JAX's caches, and jax 0.5.3 crashes on evicting one of two that have become equal."""
    first, second, third = (Snapshot(object()) for _ in range(3))
    doubles, triples = traced(lambda x: 2 * x, 1.0), traced(lambda x: 3 * x, 1.0)
    known = first.known_by(doubles), second.known_by(doubles), third.known_by(triples)
    assert first != second
    assert known[0] == known[1] != known[2]
    assert known[1].game is second.game


@pytest.mark.slow
def test_a_changed_game_of_gymnax_is_adapted_again():
    from gymnax.environments.classic_control import CartPole

    class Paying(CartPole):
        def step_env(self, key, state, action, params):
            obs, state, _, *rest = super().step_env(key, state, action, params)
            return obs, state, self.pay, *rest

    game, envs = Paying(), []
    for game.pay in (jnp.float32(1), jnp.float32(2), jnp.float32(2)):
        envs.append(from_gymnax(game, max_steps_in_episode=3))
    assert [je.evaluate(KEY, env, Constant()).returns.item() for env in envs] == [3, 6, 6]
    assert len(je.Pool.of(envs).kinds) == 2


@pytest.mark.slow
def test_a_librarys_own_jit_keeps_no_old_game():
    import jaxmarl

    class Paying(type(jaxmarl.make("switch_riddle"))):
        @functools.partial(jax.jit, static_argnums=0)
        def step_env(self, key, state, actions):
            obs, state, rewards, *rest = super().step_env(key, state, actions)
            return obs, state, dict.fromkeys(rewards, self.pay), *rest

    game, rewards = Paying(), []
    for game.pay in (1.0, 2.0):
        env = from_jaxmarl(game)
        rewards.append(env.step(KEY, env.reset(KEY), (jnp.int32(0),) * 3)[1].reward[0])
    assert rewards == [1, 2]


@pytest.mark.sweep
def test_games_of_brax_with_other_physics_are_one_kind():
    from brax import envs

    game, push = envs.create("inverted_pendulum", 4, backend="spring"), from_function(lambda obs: jnp.ones(1))
    nominal = game.unwrapped.sys

    def with_mass(factor):
        game.unwrapped.sys = nominal.tree_replace({"link.inertia.mass": factor * nominal.link.inertia.mass})
        return from_brax(game)

    def places(factors):
        result = je.evaluate(
            KEY, list(map(with_mass, factors)), push, share_randomness=True, record=lambda s: s.state.obs
        )
        return np.asarray(result.trajectory)[:, 0, 0, :, 0]  # With two kinds, the state would be a dict.

    light, heavy = places([1.0, 5.0])
    assert light[-1] - light[0] > 2 * (heavy[-1] - heavy[0]) > 0
    with compilations() as compiled:
        np.testing.assert_allclose(places([5.0, 1.0]), [heavy, light], rtol=1e-4)
    assert compiled == []


def test_a_parameter_that_the_game_never_reads_is_refused():
    usual = from_gymnax("CartPole-v1").params
    for options in ({"masscart": 5.0}, {"masscart": 5.0, "gravity": 5.0}, {"params": usual.replace(masscart=5.0)}):
        with pytest.raises(ValueError, match=r"never reads its parameter 'masscart'.*total_mass"):
            from_gymnax("CartPole-v1", **options)
    assert from_gymnax("CartPole-v1", usual.replace(masscart=5.0, total_mass=5.1)).params.total_mass == 5.1
    assert from_gymnax("CartPole-v1", total_mass=5.1, max_steps_in_episode=7).max_steps == 7


CONFIG = {}


@pytest.mark.slow
@pytest.mark.parametrize("is_global", [False, True])
def test_a_nested_setting_stays_as_it_was_adapted(is_global):
    from jaxmarl.environments import spaces
    from jaxmarl.environments.multi_agent_env import MultiAgentEnv

    class Paying(MultiAgentEnv):
        def __init__(self, config):
            super().__init__(1)
            self.agents, self.action_spaces, self.config = ["a"], {"a": spaces.Discrete(2)}, config

        def reset(self, key):
            return {"a": jnp.zeros(1)}, 0

        def step_env(self, key, state, actions):
            reward = (CONFIG if is_global else self.config)["rewards"].pay[0]
            return {"a": jnp.zeros(1)}, state + 1, {"a": reward}, {"a": True, "__all__": True}, {}

        def get_avail_actions(self, state):
            return {"a": jnp.ones(2)}

    def adapted(pay):
        CONFIG["rewards"].pay[0] = pay
        return from_jaxmarl(Paying(CONFIG))

    CONFIG["rewards"] = types.SimpleNamespace(pay=[0.0])
    envs = [adapted(pay) for pay in (1.0, 2.0, 3.0)]
    assert [je.evaluate(KEY, env, Constant()).returns.item() for env in envs] == [1, 2, 3]
    assert je.evaluate(KEY, adapted(1.0), Constant()).returns.item() == 1
