"""The adapters against a hand-written vmap and scan over each library, with a 2x64 MLP in every seat."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from timing import installed, print_machine, race, report_rates, require_close

import jaxeval as je
from jaxeval.adapters import from_gymnax, from_jaxmarl, from_linen, from_pgx

NUM_GAMES = 1024


class MLP(nn.Module):
    num_actions: int

    @nn.compact
    def __call__(self, obs):
        x = jnp.concatenate([leaf.ravel() for leaf in jax.tree.leaves(obs)], dtype=jnp.float32)
        for _ in range(2):
            x = nn.relu(nn.Dense(64)(x))
        return nn.Dense(self.num_actions)(x)


def pgx_episode(env, policy, key):
    def move(state, key):
        logits = jnp.where(state.legal_action_mask, policy(state.observation), -jnp.inf)
        state = env.game.step(state, jax.random.categorical(key, logits))
        return state, state.rewards

    start = env.game.init(key)
    return jax.lax.scan(move, start, jax.random.split(key, env.max_steps))[1].sum(0)[start.current_player]


def jaxmarl_episode(env, policy, key):
    agents = env.game.agents

    def step(carry, key):
        obs, state, total = carry
        actions = jax.random.categorical(key, jax.vmap(policy)(jnp.stack([obs[agent] for agent in agents])))
        obs, state, rewards, _, _ = env.game.step_env(key, state, dict(zip(agents, actions, strict=True)))
        return (obs, state, total + rewards[agents[0]]), None

    return jax.lax.scan(step, (*env.game.reset(key), 0.0), jax.random.split(key, env.max_steps))[0][2]


def gymnax_episode(env, policy, key):
    def step(carry, key):
        obs, state, alive, total = carry
        obs, state, reward, done, _ = env.game.step_env(
            key, state, jax.random.categorical(key, policy(obs)), env.params
        )
        return (obs, state, alive & ~done, total + alive * reward), None

    start = *env.game.reset_env(key, env.params), True, 0.0
    return jax.lax.scan(step, start, jax.random.split(key, env.max_steps))[0][3]


def compare(title, env, episode, num_episodes, rounds=15):
    key, space = jax.random.key(0), env.action_space(0)
    network = MLP(space.n if isinstance(space, je.Discrete) else space.shape[0])
    params = network.init(key, env.observe(env.reset(key), 0))
    agent = from_linen(network, params)
    peer = agent if env.num_players > 1 else None

    @jax.jit
    def by_hand(key, params):
        play = functools.partial(episode, env, functools.partial(network.apply, params))
        return jax.lax.map(jax.vmap(play), jax.random.split(key, (num_episodes, NUM_GAMES)))

    def ours():
        return je.evaluate(key, env, agent, peer, num_episodes=num_episodes, num_runs=NUM_GAMES).returns

    timings = race({"jaxeval": ours, "by hand": lambda: by_hand(key, params)}, rounds)
    got, expected = (np.asarray(timing.output) for timing in timings.values())
    require_close(title, got.mean(), expected.mean(), 4 * expected.std() * (2 / expected.size) ** 0.5)
    report_rates(title, timings, dict.fromkeys(timings, expected.size), "episodes")


def tic_tac_toe():
    compare("pgx, tic-tac-toe", from_pgx("tic_tac_toe"), pgx_episode, 20)


def spread():
    compare("JaxMARL, MPE spread", from_jaxmarl("MPE_simple_spread_v3"), jaxmarl_episode, 4)


def catch():
    # Every episode of Catch has the same length, so neither side gains from stopping early.
    compare("gymnax, Catch", from_gymnax("Catch-bsuite").replace(max_steps=9), gymnax_episode, 20)


if __name__ == "__main__":
    print_machine()
    for peer, row in {"pgx": tic_tac_toe, "jaxmarl": spread, "gymnax": catch}.items():
        if installed(peer):
            row()
