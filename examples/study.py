"""From checkpoints to a paper's table and figures: two methods, trained on two games with five seeds each.

It writes table.tex, learning.png, aggregates.png and improvement.png to the current folder.
"""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxeval as je
from jaxeval import report
from jaxeval.adapters import from_gymnax, from_linen

SEEDS, CHECKPOINTS, UPDATES_EACH, EPISODES = 5, 10, 5, 16
games = {"CartPole": from_gymnax("CartPole-v1", max_steps_in_episode=200), "Catch": from_gymnax("Catch-bsuite")}
optimizer = optax.adam(0.01)


def network_for(env):
    return nn.Sequential([jnp.ravel, nn.Dense(32), nn.tanh, nn.Dense(env.action_space(0).n)])


def own_steps(step):
    return step.obs[0], step.actions[0], step.valid


@functools.partial(jax.vmap, in_axes=(0, None, None))
def train(key, env, baseline_weight):
    """REINFORCE, with or without the mean return as its baseline. It gives `[checkpoint, ...]` weights."""
    network = network_for(env)

    def loss(params, obs, actions, valid, advantage):
        logits = jax.vmap(network.apply, (None, 0))(params, obs)
        return advantage * jnp.sum(optax.softmax_cross_entropy_with_integer_labels(logits, actions), where=valid)

    def update(carry, key):
        params, moments = carry
        played = je.evaluate(key, env, from_linen(network, params), num_runs=EPISODES, record=own_steps)
        steps, returns = jax.tree.map(lambda leaf: leaf[0, :, 0], (played.trajectory, played.returns))
        advantages = returns - baseline_weight * returns.mean()
        gradient = jax.grad(lambda p: jax.vmap(loss, (None, 0, 0, 0, 0))(p, *steps, advantages).mean())(params)
        change, moments = optimizer.update(gradient, moments)
        return (optax.apply_updates(params, change), moments), None

    def until_checkpoint(carry, keys):
        carry, _ = jax.lax.scan(update, carry, keys)
        return carry, carry[0]

    params = network.init(key, env.observe(env.reset(key), 0))
    keys = jax.random.split(key, (CHECKPOINTS, UPDATES_EACH))
    return jax.lax.scan(until_checkpoint, (params, optimizer.init(params)), keys)[1]


train_keys, keys = jax.random.split(jax.random.key(0), (2, SEEDS))
steps = UPDATES_EACH * np.arange(1, CHECKPOINTS + 1)
methods = {"no baseline": 0.0, "baseline": 1.0}
compiled = jax.jit(train)
checkpoints = {
    name: {game: compiled(train_keys, env, weight) for game, env in games.items()} for name, weight in methods.items()
}


# From here on: the [seed, checkpoint, ...] weights become the table and the figures.
def test(env, weights):
    def play(key, params):
        return je.evaluate(key, env, from_linen(network_for(env), params), num_runs=100)

    return jax.vmap(jax.vmap(play, (None, 0)))(keys, weights).with_axes("seed", checkpoint=steps)


results = {name: {game: test(games[game], own[game]) for game in games} for name, own in checkpoints.items()}
study = je.Study(results, bounds={"CartPole": (0, 200), "Catch": (-1, 1)}, trained_apart=True)
study.save("table.tex")
report.plot_learning(study).savefig("learning.png")
report.plot_aggregates(study).savefig("aggregates.png")
report.plot_improvement(study, "baseline").figure.savefig("improvement.png")
print(study)
