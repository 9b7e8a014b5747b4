"""The adapters of XLand-MiniGrid, navix, jumanji, brax and Craftax against a hand-written vmap and scan.

The episodes are cut so short that nearly all last to the limit, so neither side gains from stopping early.
"""

import jax
import jax.numpy as jnp
from adapters_speed import compare, gymnax_episode
from timing import installed, print_machine

from jaxeval import adapters


def scanned(env, key, start, move):
    """`move(state, key)` returns the next state, the reward and whether the game is over."""

    def step(carry, key):
        state, alive, total = carry
        state, reward, done = move(state, key)
        return (state, alive & ~done, total + alive * reward), None

    return jax.lax.scan(step, (start, True, 0.0), jax.random.split(key, env.max_steps))[0][2]


def xland_episode(env, policy, key):
    def move(t, key):
        t = env.game.step(env.params, t, jax.random.categorical(key, policy(t.observation)))
        return t, t.reward, t.last()

    return scanned(env, key, env.game.reset(env.params, key), move)


def navix_episode(env, policy, key):
    def move(t, key):
        # The private step leaves out the reset, which under vmap would be paid for at every step.
        t = env.game._step(t, jax.random.categorical(key, policy(t.observation)))
        return t, t.reward, t.is_done()

    return scanned(env, key, env.game.reset(key), move)


def jumanji_episode(env, policy, key):
    def move(carry, key):
        state, t = carry
        logits = jnp.where(t.observation.action_mask, policy(t.observation), -1e9)
        state, t = env.game.step(state, jax.random.categorical(key, logits))
        return (state, t), t.reward, t.last()

    return scanned(env, key, env.game.reset(key), move)


def brax_episode(env, policy, key):
    def move(state, key):
        state = env.game.step(state, jnp.clip(policy(state.obs), -1, 1))
        return state, state.reward, state.done > 0

    return scanned(env, key, env.game.reset(key), move)


def rows():
    if installed("xminigrid"):
        yield "XLand-MiniGrid, Empty-8x8", adapters.from_xminigrid("MiniGrid-Empty-8x8", max_steps=100), xland_episode
    if installed("navix"):
        yield "navix, Empty-8x8", adapters.from_navix("Navix-Empty-8x8-v0", max_steps=50), navix_episode
    if installed("jumanji"):
        yield "jumanji, 2048", adapters.from_jumanji("Game2048-v1").replace(max_steps=40), jumanji_episode
    if installed("brax"):
        yield "brax, half cheetah", adapters.from_brax("halfcheetah", backend="spring", max_steps=4), brax_episode
    # On a CPU under jax 0.10, one call of either side takes a minute.
    if installed("craftax") and (jax.__version_info__ >= (0, 11) or jax.default_backend() != "cpu"):
        yield "Craftax-Classic", adapters.from_gymnax("Craftax-Classic-Symbolic-v1", max_timesteps=16), gymnax_episode


if __name__ == "__main__":
    print_machine()
    for row in rows():
        compare(*row, num_episodes=1, rounds=5)
