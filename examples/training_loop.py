"""Evaluation inside a jitted training loop, on a game of your own.

A GRU learns to exploit rock-paper-scissors players that favour one move. `evaluate` both collects the training games
and tests each checkpoint, inside one `scan`.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

import jaxeval as je
from jaxeval.adapters import from_linen


class RockPaperScissors(je.Env):
    num_players = 2
    max_steps = 20

    def reset(self, key):
        return {"round": 0, "moves": jnp.array([-1, -1])}

    def step(self, key, state, actions):
        won = (actions[0] - actions[1] + 1) % 3 - 1
        state = {"round": state["round"] + 1, "moves": jnp.stack(actions)}
        return state, je.Outcome(jnp.array([won, -won]), terminated=state["round"] == self.max_steps)

    def observe(self, state, seat):
        return jax.nn.one_hot(state["moves"][1 - seat], 3)

    def action_space(self, seat):
        return je.Discrete(3)


class Biased(je.Agent):
    logits: jax.Array

    def act(self, key, memory, timestep):
        return je.Decision(jax.random.categorical(key, self.logits)), memory


class Network(nn.Module):
    @nn.compact
    def __call__(self, state, obs):
        state, features = nn.GRUCell(16)(state, obs)
        return state, nn.Dense(3)(features)


init_key, pool_key, train_key, test_key = jax.random.split(jax.random.key(0), 4)
env, network, blank, optimizer = RockPaperScissors(), Network(), jnp.zeros(16), optax.adam(0.02)
seen = je.Pool.stacked(Biased(2 * jax.random.normal(pool_key, (128, 3))))
held_out = je.Pool.stacked(Biased(2 * jnp.eye(3)), names=["rock", "paper", "scissors"])


def own_steps(step):
    return step.obs[0], step.actions[0], step.rewards[0]


def loss(params, obs, actions, rewards):
    """REINFORCE on one episode. Rows after its end have no reward."""
    _, logits = jax.lax.scan(lambda state, x: network.apply(params, state, x), blank, obs)
    return jnp.mean(rewards * optax.softmax_cross_entropy_with_integer_labels(logits, actions))


def update(carry, key):
    params, moments = carry
    played = je.evaluate(key, env, from_linen(network, params, memory=blank), seen, record=own_steps)
    episodes = jax.tree.map(lambda leaf: leaf[:, 0, 0], played.trajectory)  # [opponent, step, ...]
    gradient = jax.grad(lambda p: jax.vmap(loss, (None, 0, 0, 0))(p, *episodes).mean())(params)
    change, moments = optimizer.update(gradient, moments)
    return (optax.apply_updates(params, change), moments), None


def test_then_train(carry, keys):
    result = je.evaluate(test_key, env, from_linen(network, carry[0], memory=blank), held_out, num_runs=200)
    return jax.lax.scan(update, carry, keys)[0], result


params = network.init(init_key, blank, jnp.zeros(3))
_, result = jax.lax.scan(test_then_train, (params, optimizer.init(params)), jax.random.split(train_key, (5, 6)))
result = result.with_axes("checkpoint")
print(result)  # a row for each checkpoint
print(result.at_checkpoint(-1))  # a row for each opponent; a player that cannot adapt averages 0
