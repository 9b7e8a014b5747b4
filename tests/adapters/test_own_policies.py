"""Policies as their libraries' users have them play the same episodes as in a plain loop over the library."""

import functools
import operator

import distrax
import equinox as eqx
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxeval as je
from jaxeval import adapters
from tests.adapters.library_loops import KeyKeeper, close
from tests.support import KEY


def keys_and_actions(step):
    return step.state[1], step.actions[0]


def evaluate(env, *players, splits=False, **options):
    """Also returns the `[game, step]` keys: that of the reset, then those of the steps."""
    keeper = (
        env.replace(kinds=(KeyKeeper(env.kinds[0], splits),)) if isinstance(env, je.Pool) else KeyKeeper(env, splits)
    )
    result = je.evaluate(KEY, keeper, *players, record=keys_and_actions, **options)
    assert not result.invalid.any()
    return result, jax.random.wrap_key_data(jax.lax.collapse(result.trajectory[0], 0, 3))


class ScannedGRU(nn.Module):
    @functools.partial(nn.scan, variable_broadcast="params", split_rngs={"params": False})
    @nn.compact
    def __call__(self, state, inputs):
        return nn.GRUCell(state.shape[-1])(jnp.where(inputs[1][:, None], 0, state), inputs[0])


class ActorCritic(nn.Module):
    """JaxMARL's signature: the inputs are `[time, batch, ...]`."""

    num_actions: int

    @nn.compact
    def __call__(self, state, inputs):
        obs, done, legal = inputs
        state, features = ScannedGRU()(state, (nn.Dense(16)(obs), done))
        logits = nn.Dense(self.num_actions)(features) - 1e10 * (1 - legal)
        return state, distrax.Categorical(logits), nn.Dense(1)(features)[..., 0]


def as_in_jaxmarl(t):
    return t.obs[None, None], jnp.zeros((1, 1), bool), t.legal_actions[None, None]


FIRST_STATE = jnp.zeros((1, 16))


def actor_critic(env, seed):
    network = ActorCritic(count := env.action_space(0).n)
    obs = jax.eval_shape(lambda: env.observe(env.reset(KEY), 0))
    inputs = jnp.zeros((1, 1, *obs.shape)), jnp.zeros((1, 1), bool), jnp.ones((1, 1, count))
    return network, jax.jit(network.init)(jax.random.key(seed), FIRST_STATE, inputs)


def jaxmarl_loop(game, network, weights, available, keys):
    """Returns each agent's return and the steps. Every agent's network runs on every step, and `step` resets."""

    def step(carry, key):
        state, obs, memories, dones, over = carry
        legal, actions, memories = available(state), {}, dict(memories)
        for agent, own in zip(game.agents, weights, strict=True):
            inputs = obs[agent][None, None], dones[agent][None, None], legal[agent][None, None]
            memories[agent], pi, _ = network.apply(own, memories[agent], inputs)
            actions[agent] = pi.mode()[0, 0]
        obs, state, rewards, dones, _ = game.step(key, state, actions)
        paid = jnp.array([rewards[agent] for agent in game.agents])
        return (state, obs, memories, dones, over | dones["__all__"]), (jnp.where(over, 0, paid), ~over)

    obs, state = game.reset(keys[0])
    dones = dict.fromkeys([*game.agents, "__all__"], jnp.bool_(False))
    start = state, obs, dict.fromkeys(game.agents, FIRST_STATE), dones, jnp.bool_(False)
    rewards, played = jax.lax.scan(step, start, keys[1:])[1]
    return rewards.sum(0), played.sum()


@pytest.mark.parametrize(
    ("name", "options", "masks"),
    [
        ("hanabi", {}, "get_legal_moves"),
        ("HeuristicEnemySMAX", {"num_allies": 2, "num_enemies": 2, "max_steps": 30}, "get_avail_actions"),
    ],
)
@pytest.mark.sweep
def test_jaxmarls_recurrent_actor_critic(name, options, masks):
    env = adapters.from_jaxmarl(name, **options)
    network, weights = actor_critic(env, 0)
    agent = adapters.from_linen(
        network, weights, memory=FIRST_STATE, inputs=as_in_jaxmarl, greedy=True, steps_off_turn=True
    )
    result, keys = evaluate(env, agent, splits=True, seat=(0, 1), num_runs=32)
    loop = functools.partial(jaxmarl_loop, env.game, network, [weights] * 2, getattr(env.game, masks))
    returns, lengths = jax.jit(jax.vmap(loop))(keys)
    np.testing.assert_array_equal(result.lengths.ravel(), lengths)
    close(result.seat_returns[0, :, 0], returns)
    assert len(set(lengths.tolist())) > 2


@pytest.mark.sweep
def test_two_agents_and_a_stranger():
    env = adapters.from_jaxmarl("MPE_simple_spread_v3")
    (network, ours), (_, theirs) = actor_critic(env, 0), actor_critic(env, 1)
    agent, stranger = (
        adapters.from_linen(network, weights, memory=FIRST_STATE, inputs=as_in_jaxmarl, greedy=True)
        for weights in (ours, theirs)
    )
    result, keys = evaluate(env, agent, stranger, splits=True, seat=(0, 2), num_runs=8)
    all_legal = dict.fromkeys(env.game.agents, jnp.ones(5))
    loop = functools.partial(jaxmarl_loop, env.game, network, [ours, theirs, ours], lambda state: all_legal)
    returns, _ = jax.jit(jax.vmap(loop))(keys)
    close(result.returns.ravel(), returns[:, ::2].mean(1))


class MetaLearner(nn.Module):
    """XLand-MiniGrid's signature: a dict of `[batch, time, ...]` inputs first, and the state last."""

    @nn.compact
    def __call__(self, inputs, state):
        parts = inputs["obs"].reshape(1, -1) % 3, nn.one_hot(inputs["prev_action"][0], 6), inputs["prev_reward"]
        state, features = nn.GRUCell(16)(state, jnp.concatenate(parts, -1))
        return distrax.Categorical(nn.Dense(6)(features)[None]), nn.Dense(1)(features), state


@pytest.mark.sweep
def test_a_meta_learner_over_a_thousand_rule_sets():
    import xminigrid
    from xminigrid.benchmarks import Benchmark

    # Each goal is to stand next to a tile of some shape and colour, which a rule may turn into another.
    tiles = np.random.default_rng(0).integers([3, 1], [6, 7], (1000, 2, 2)).astype(np.uint8)
    near, nothing = np.full((1000, 1), 3, np.uint8), np.zeros((1000, 2), np.uint8)
    rules = np.hstack([near - 1, tiles[:, 1], tiles[:, 0], nothing])[:, None]
    benchmark = Benchmark(*map(jnp.asarray, (np.hstack([near, tiles[:, 0], nothing]), rules, tiles, near[:, 0] - 2)))
    game, params = xminigrid.make("XLand-MiniGrid-R1-9x9", max_steps=20)
    network, start = MetaLearner(), {"prev_action": jnp.int32(0), "prev_reward": jnp.float32(0)}
    example = jax.tree.map(lambda x: x[None, None], start | {"obs": jnp.zeros((5, 5, 2))})
    weights = jax.jit(network.init)(KEY, example, FIRST_STATE)

    def in_one_episode(network, state, t):
        inputs = {"obs": t.obs, "prev_action": jnp.maximum(t.prev_action, 0), "prev_reward": t.prev_reward}
        pi, _, state = network(jax.tree.map(lambda x: x[None, None], inputs), state)
        return state, pi

    agent = adapters.from_linen(
        network, weights, memory=FIRST_STATE, memory_span="run", call=in_one_episode, greedy=True
    )
    result, keys = evaluate(adapters.from_xminigrid(game, params, benchmark=benchmark), agent, num_episodes=2)

    def loop(index, keys):
        own = params.replace(ruleset=benchmark.get_ruleset(index))

        def step(carry):
            t, last, state, actions = carry
            inputs = jax.tree.map(lambda x: x[None, None], last | {"obs": t.observation})
            pi, _, state = network.apply(weights, inputs, state)
            actions = actions.at[t.state.step_num].set(action := pi.mode()[0, 0])
            t = game.step(own, t, action)
            return t, {"prev_action": action, "prev_reward": t.reward}, state, actions

        def episode(state, key):
            first = game.reset(own, key), start, state, jnp.zeros(21, int)
            t, _, state, actions = jax.lax.while_loop(lambda carry: ~carry[0].last(), step, first)
            return state, (t.reward, actions)

        return jax.lax.scan(episode, FIRST_STATE, keys)[1]

    returns, actions = jax.jit(jax.vmap(loop))(jnp.arange(1000), keys[:, 0].reshape(1000, 2))
    assert (result.trajectory[1][:, 0] == actions).all(-1).mean() > 0.995  # Rounding may turn a near tie.
    assert len(np.unique(actions[:, 1], axis=0)) > 100
    close(result.returns[:, 0], returns)
    np.testing.assert_array_equal(result.metrics["success"][:, 0], returns > 0)
    assert returns.any()


@pytest.mark.sweep
def test_a_squashed_gaussian_on_brax():
    from brax import envs

    game, network = envs.create("inverted_pendulum", 30, backend="spring"), nn.Dense(2)
    weights = network.init(KEY, jnp.zeros(4))
    agent = adapters.from_linen(network, weights, outputs=lambda x: adapters.Gaussian(x[:1], x[1:], True), greedy=True)
    result, keys = evaluate(adapters.from_brax(game), agent, num_runs=8)

    def loop(key):
        def step(carry):
            state = game.step(carry[0], jnp.tanh(network.apply(weights, carry[0].obs)[:1]))
            return state, carry[1] + state.reward

        state, total = jax.lax.while_loop(
            lambda carry: carry[0].done == 0, step, (game.reset(jax.random.key_data(key)), 0.0)
        )
        return total, state.info["truncation"]

    returns, truncated = jax.jit(jax.vmap(loop))(keys[:, 0])
    close(result.returns.ravel(), returns)
    np.testing.assert_array_equal(result.truncated.ravel(), truncated)


@pytest.mark.sweep
def test_an_equinox_policy_on_jumanji():
    import jumanji

    game, network = jumanji.make("Game2048-v1"), eqx.nn.MLP(16, 4, 8, 1, key=KEY)
    agent = adapters.from_function(network, inputs=lambda t: t.obs.board.ravel(), greedy=True)
    result, keys = evaluate(adapters.from_jumanji(game).replace(max_steps=400), agent, num_runs=8)

    def loop(key):
        def step(carry):
            state, t, total = carry
            logits = jnp.where(t.observation.action_mask, network(t.observation.board.ravel()), -jnp.inf)
            state, t = game.step(state, logits.argmax())
            return state, t, total + t.reward

        _, t, total = jax.lax.while_loop(lambda carry: ~carry[1].last(), step, (*game.reset(key), 0.0))
        return total, t.extras["highest_tile"]

    returns, highest = jax.jit(jax.vmap(loop))(keys[:, 0])
    np.testing.assert_array_equal(result.returns.ravel(), returns)
    np.testing.assert_array_equal(result.metrics["highest_tile"].ravel(), highest)


@pytest.mark.sweep
def test_checkpoints_from_orbax_and_safetensors(tmp_path):
    import orbax.checkpoint as ocp
    import safetensors.flax
    from flax import traverse_util

    env, network = adapters.from_gymnax("CartPole-v1", max_steps_in_episode=60), nn.Dense(2)
    seeds = jax.vmap(lambda key: network.init(key, jnp.zeros(4)))(jax.random.split(KEY, 3))
    with ocp.StandardCheckpointer() as checkpointer:
        checkpointer.save(tmp_path / "orbax", seeds)
        checkpointer.wait_until_finished()
        from_orbax = checkpointer.restore(tmp_path / "orbax", seeds)
    safetensors.flax.save_file(traverse_util.flatten_dict(seeds, sep=","), tmp_path / "seeds.safetensors")
    from_safetensors = traverse_util.unflatten_dict(safetensors.flax.load_file(tmp_path / "seeds.safetensors"), sep=",")

    def loop(weights, key):
        def step(carry):
            obs, state, _, count = carry
            obs, state, _, *ends, _ = env.game.step(key, state, network.apply(weights, obs).argmax(), env.params)
            return obs, state, functools.reduce(operator.or_, ends), count + 1

        return jax.lax.while_loop(lambda carry: ~carry[2], step, (*env.game.reset(key, env.params), False, 0))[3]

    loop = jax.jit(jax.vmap(jax.vmap(loop, (None, 0))))
    for weights in (from_orbax, from_safetensors):
        result, keys = evaluate(env, je.Pool.stacked(adapters.from_linen(network, weights, greedy=True)), num_runs=4)
        np.testing.assert_array_equal(result.lengths[..., 0], loop(seeds, keys[:, 0].reshape(3, 4)))
