"""The adapters against a hand-written `vmap` and `scan` over each library, with an MLP in every seat.

Except in tic-tac-toe, nearly all episodes last to the limit, so neither side gains from stopping early.
"""

import functools

import jax
import jax.numpy as jnp

import jaxeval as je
from jaxeval import adapters
from suite.networks import mlp_for
from suite.rows import LOOPS, Race, row
from suite.timing import require_same_mean

NUM_GAMES = 1024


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
        state = env.game.step(state, policy(state.obs))
        return state, state.reward, state.done > 0

    return scanned(env, key, env.game.reset(key), move)


def race(env, episode, num_episodes=1):
    key, (network, params) = jax.random.key(0), mlp_for(env)
    agent = adapters.from_linen(network, params)
    peer = agent if env.num_players > 1 else None

    @jax.jit
    def by_hand(key, params):
        play = functools.partial(episode, env, functools.partial(network.apply, params))
        return jax.lax.map(jax.vmap(play), jax.random.split(key, (num_episodes, NUM_GAMES)))

    def ours():
        return je.evaluate(key, env, agent, peer, num_episodes=num_episodes, num_runs=NUM_GAMES).returns

    return Race(ours, [lambda: by_hand(key, params)], require_same_mean)


def scan_row(title, library, **options):
    return row(LOOPS, title, peer="`scan`", needs=(library,), **options)


@scan_row("The same Catch, on one core", "gymnax", one_core=True)
@scan_row("gymnax's Catch", "gymnax")
def catch():
    return race(adapters.from_gymnax("Catch-bsuite").replace(max_steps=9), gymnax_episode, 20)


@scan_row("The same Catch, with ten times the episodes", "gymnax")
def longer_catch():
    return race(adapters.from_gymnax("Catch-bsuite").replace(max_steps=9), gymnax_episode, 200)


@scan_row("pgx's tic-tac-toe", "pgx")
def tic_tac_toe():
    return race(adapters.from_pgx("tic_tac_toe"), pgx_episode, 20)


@scan_row("JaxMARL's MPE spread", "jaxmarl")
def spread():
    return race(adapters.from_jaxmarl("MPE_simple_spread_v3"), jaxmarl_episode, 4)


@scan_row("XLand-MiniGrid's empty room", "xminigrid")
def xland():
    return race(adapters.from_xminigrid("MiniGrid-Empty-8x8", max_steps=100), xland_episode)


@scan_row("navix's empty room", "navix")
def navix(num_episodes=1):
    return race(adapters.from_navix("Navix-Empty-8x8-v0", max_steps=50), navix_episode, num_episodes)


scan_row("The same navix, with ten times the episodes", "navix")(functools.partial(navix, 10))


@scan_row("jumanji's 2048", "jumanji")
def jumanji(num_episodes=1):
    return race(adapters.from_jumanji("Game2048-v1").replace(max_steps=40), jumanji_episode, num_episodes)


scan_row("The same 2048, with ten times the episodes", "jumanji")(functools.partial(jumanji, 10))


@scan_row("brax's half cheetah", "brax")
def brax():
    return race(adapters.from_brax("halfcheetah", backend="spring", max_steps=4), brax_episode)


@scan_row("Craftax-Classic", "craftax")
def craftax():
    return race(adapters.from_gymnax("Craftax-Classic-Symbolic-v1", max_timesteps=16), gymnax_episode)
