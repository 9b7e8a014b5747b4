"""Convolutional checkpoints in Overcooked, the commonest real job there, against loops over the same game."""

import flax.linen as nn
import jax
import jax.numpy as jnp

import jaxeval as je
from jaxeval.adapters import from_linen
from jaxeval.envs.overcooked import Overcooked
from suite.rows import LOOPS, Race, row
from suite.timing import require_same_mean

NUM_CHECKPOINTS, NUM_GAMES, HORIZON = 4, 512, 100


class Convolutional(nn.Module):
    """The architecture of Carroll et al. (2019)."""

    @nn.compact
    def __call__(self, x):
        for size, padding in ((5, "SAME"), (3, "SAME"), (3, "VALID")):
            x = nn.leaky_relu(nn.Conv(25, (size, size), padding=padding)(x))
        x = x.ravel()
        for _ in range(3):
            x = nn.leaky_relu(nn.Dense(64)(x))
        return nn.Dense(6)(x)


def players():
    """Returns the game, the `[checkpoint]` weights, and a hand loop for the games of one pair."""
    env, keys = (
        Overcooked.from_layout("cramped_room", horizon=HORIZON),
        jax.random.split(jax.random.key(1), NUM_CHECKPOINTS),
    )
    weights = jax.vmap(Convolutional().init, (0, None))(keys, env.observe(env.reset(keys[0]), 0))

    def game(first, second, key):
        def step(state, key):
            logits = [Convolutional().apply(own, env.observe(state, seat)) for seat, own in enumerate((first, second))]
            state, outcome = env.step(key, state, tuple(jax.random.categorical(key, jnp.stack(logits))))
            return state, outcome.metrics["shaped_reward"].sum()

        return jax.lax.scan(step, env.reset(key), jax.random.split(key, HORIZON))[1].sum()

    return env, weights, jax.vmap(game, (None, None, 0))


def check(ours, theirs):
    require_same_mean(ours.metrics["shaped_reward"].sum(-1), theirs)


@row(LOOPS, "`cross_play` of four convolutional checkpoints in Overcooked", peer="a `vmap` or a `lax.map` over pairs")
def cross_play():
    (env, weights, games), key, num_runs = players(), jax.random.key(0), NUM_GAMES // NUM_CHECKPOINTS**2
    pool, pairs = (
        je.Pool.stacked(from_linen(Convolutional(), weights)),
        jnp.indices([NUM_CHECKPOINTS] * 2).reshape(2, -1),
    )

    def of_pairs(key, weights):
        firsts, seconds = (jax.tree.map(lambda leaf, index=index: leaf[index], weights) for index in pairs)
        return firsts, seconds, jax.random.split(key, (NUM_CHECKPOINTS**2, num_runs))

    together = jax.jit(lambda *given: jax.vmap(games)(*of_pairs(*given)))
    in_turn = jax.jit(lambda *given: jax.lax.map(lambda pair: games(*pair), of_pairs(*given)))
    peers = [lambda peer=peer: peer(key, weights) for peer in (together, in_turn)]
    return Race(lambda: je.cross_play(key, env, pool, pool, num_runs=num_runs).result, peers, check)


@row(LOOPS, "One such checkpoint with another", peer="`scan`")
def one_pair():
    (env, weights, games), key = players(), jax.random.key(0)
    pair = [jax.tree.map(lambda leaf, index=index: leaf[index], weights) for index in (0, 1)]
    agents, by_hand = [from_linen(Convolutional(), own) for own in pair], jax.jit(games)
    peer = [lambda: by_hand(*pair, jax.random.split(key, NUM_GAMES))]
    return Race(lambda: je.evaluate(key, env, *agents, num_runs=NUM_GAMES), peer, check)
