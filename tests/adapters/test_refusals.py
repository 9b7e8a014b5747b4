"""What the adapters refuse, for which reason, and that the way out which they name leads somewhere."""

import re
import types

import gymnax
import jax
import jax.numpy as jnp
import pytest
from gymnax.environments import spaces
from gymnax.wrappers import FlattenObservationWrapper
from jaxmarl.environments.spaces import MultiDiscrete
from jaxmarl.wrappers.baselines import LogWrapper, MPELogWrapper

import jaxeval as je
from jaxeval import adapters
from jaxeval.adapters import from_gymnax, from_jaxmarl, from_pgx
from tests.adapters.own_games import HighCard, TeamWalk, Walk
from tests.support import KEY

ADAPTERS = (from_gymnax, from_jaxmarl, from_pgx)


def first_reward(env):
    return env.step(KEY, env.reset(KEY), (jnp.int32(0),) * env.num_players)[1].reward[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("game", "reason", "adapters_that_refuse", "reward"),
    [
        (Walk(), "the gymnax game Walk", (from_jaxmarl, from_pgx), 1),
        (TeamWalk(), "the JaxMARL game TeamWalk", (from_gymnax, from_pgx), 1),
        (HighCard(), "the pgx game HighCard", (from_gymnax, from_jaxmarl), 11),
        (FlattenObservationWrapper(Walk()), "gymnax game .* no wrapper", ADAPTERS, 1),
        (LogWrapper(LogWrapper(TeamWalk())), "JaxMARL game .* no wrapper", ADAPTERS, 1),
        (MPELogWrapper(TeamWalk()), "multiplies the returns", ADAPTERS, 1),
        (LogWrapper(MPELogWrapper(LogWrapper(TeamWalk()))), "multiplies the returns", ADAPTERS, 1),
        (gymnax.make("CartPole-v1"), "the gymnax game CartPole", ADAPTERS, 1),
    ],
)
def test_the_call_that_a_refusal_suggests_plays(game, reason, adapters_that_refuse, reward):
    advice = set()
    for adapt in adapters_that_refuse:
        with pytest.raises(TypeError, match=reason) as refusal:
            adapt(game)
        advice.add(re.search(r"Use (from_\w+\(.*?\))", str(refusal.value))[1])
    (call,) = advice
    assert first_reward(eval(call, vars(adapters) | {"game": game})) == reward


@pytest.mark.parametrize("adapt", ADAPTERS)
@pytest.mark.parametrize(("module", "title"), [("pettingzoo.env", "pettingzoo")])
def test_a_game_of_another_library_is_named(adapt, module, title):
    class Maze(type("Environment", (), {"__module__": module, "reset": None, "step": None})):
        pass

    with pytest.raises(TypeError, match=f"a Maze from {title}.* no adapter"):
        adapt(Maze())


@pytest.mark.slow
def test_a_game_without_an_adapter_plays_from_an_env_which_needs_none():
    class Coin:
        def toss(self):
            return 7.0

    class CoinEnv(je.Env):
        num_players = max_steps = 1

        def reset(self, key):
            return 0

        def step(self, key, state, actions):
            return state, je.Outcome(jnp.array([Coin().toss()]), True)

        def observe(self, state, seat):
            return state

        def action_space(self, seat):
            return je.Discrete(1)

    with pytest.raises(TypeError, match=r"subclass of jaxeval\.Env"):
        from_gymnax(Coin())
    with pytest.raises(TypeError, match="Pass it to evaluate"):
        from_gymnax(CoinEnv())
    assert je.evaluate(KEY, CoinEnv(), je.RandomAgent()).returns == 7


@pytest.mark.parametrize(("adapt", "cls"), [(from_gymnax, Walk), (from_jaxmarl, TeamWalk), (from_pgx, HighCard)])
def test_a_class_is_refused_and_its_instance_plays(adapt, cls):
    with pytest.raises(TypeError, match="Pass an instance"):
        adapt(cls)
    assert first_reward(adapt(cls())) > 0
    with pytest.raises(TypeError, match="no such game"):
        adapt(3)


@pytest.mark.slow
def test_a_box_of_integers_is_sent_integers_and_other_arrays_play_once_numbered():
    space = spaces.Box(0, 2, (2,), jnp.int32)

    class Pair(Walk):
        def action_space(self, params):
            return space

        def step_env(self, key, state, action, params):
            obs, state, _, done, info = super().step_env(key, state, 0, params)
            return obs, state, 10 * action[0] + action[1], done, info

    class Numbered(Pair):
        def action_space(self, params):
            return spaces.Discrete(9)

        def step_env(self, key, state, action, params):
            return super().step_env(key, state, divmod(action, 3), params)

    env = from_gymnax(Pair())
    reward = env.step(KEY, env.reset(KEY), (jnp.array([1.8, 0.9]),))[1].reward
    assert (reward, reward.dtype) == (21, jnp.int32)
    space = MultiDiscrete([3, 3])
    assert (
        je.evaluate(KEY, from_gymnax(Pair()), adapters.from_function(lambda obs: jnp.array([2, 1]))).returns == 5 * 21
    )
    space = types.SimpleNamespace(n=9, start=1)
    with pytest.raises(TypeError, match=r"starts at 1.* one Discrete"):
        je.evaluate(KEY, from_gymnax(Pair()), je.RandomAgent())
    env = from_gymnax(Numbered())
    assert (env.action_space(0).n, env.step(KEY, env.reset(KEY), (7,))[1].reward) == (9, 21)


def test_rules_in_step_are_refused_until_they_move_to_step_env():
    def doubling(method):
        def doubled(self, *arguments):
            obs, state, reward, *rest = getattr(Walk, method)(self, *arguments)
            return obs, state, 2 * reward, *rest

        return type("Doubled", (Walk,), {method: doubled})()

    assert first_reward(from_gymnax(doubling("step_env"))) == 2
    with pytest.raises(TypeError, match="Move any rules of the game to step_env"):
        from_gymnax(doubling("step"))


@pytest.mark.slow
def test_a_mask_needs_one_flag_per_action():
    def mask_of(size):
        game = TeamWalk()
        game.get_avail_actions = lambda state: dict.fromkeys(game.agents, jnp.arange(size) == 1)
        env = from_jaxmarl(game)
        return env.legal_actions(env.reset(KEY), 0).tolist()

    with pytest.raises(ValueError, match=r"shape \(3,\) for 2 actions. Give one flag per action"):
        mask_of(3)
    assert mask_of(2) == [False, True]


def test_observations_must_split_among_the_agents():
    def seen(obs):
        return from_jaxmarl(TeamWalk(get_obs=lambda state: obs)).reset(KEY).obs

    with pytest.raises(ValueError, match="dicts with a key for each"):
        seen({"map": jnp.zeros(3)})
    assert seen({"agent_0": 5, "agent_1": 6}) == (5, 6)
    assert seen({"map": jnp.array([5, 6])}) == ({"map": 5}, {"map": 6})


def test_options_go_to_jaxmarl_make():
    import jaxmarl

    with pytest.raises(TypeError, match=r"Pass them to jaxmarl\.make"):
        from_jaxmarl(jaxmarl.make("switch_riddle"), num_agents=4)
    assert from_jaxmarl(jaxmarl.make("switch_riddle", num_agents=4)).num_players == 4


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_an_unknown_layout_lists_those_that_exist():
    with pytest.raises(ValueError, match="Choose from") as refusal:
        from_jaxmarl("overcooked", layout="attic")
    assert from_jaxmarl("overcooked", layout=re.search(r"from (\w+)", str(refusal.value))[1]).num_players == 2


@pytest.mark.slow
def test_a_gymnax_game_is_adapted_outside_jit_and_passed_in():
    with pytest.raises(TypeError, match="Adapt outside jit"):
        jax.jit(lambda params: from_gymnax(Walk(), params))(Walk.default_params)
    lengths = jax.jit(lambda env: je.evaluate(KEY, env, adapters.from_function(lambda obs: 0)).lengths)
    assert lengths(from_gymnax(Walk())) == 5
