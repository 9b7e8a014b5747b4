"""A recurrent checkpoint from JaxMARL with partners that it has never met, alone and beside a copy of itself.

Needs the packages jaxmarl, distrax and safetensors. Put your own network and files in place of the untrained ones.
"""

import functools
import tempfile
from pathlib import Path

import distrax
import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.traverse_util import flatten_dict, unflatten_dict
from safetensors.flax import load_file, save_file

import jaxeval as je
from jaxeval.adapters import from_jaxmarl, from_linen


class ScannedGRU(nn.Module):
    @functools.partial(nn.scan, variable_broadcast="params", split_rngs={"params": False})
    @nn.compact
    def __call__(self, state, inputs):
        features, done = inputs
        return nn.GRUCell(32)(jnp.where(done[:, None], 0, state), features)


class ActorCritic(nn.Module):
    """Its inputs are `[time, batch, ...]`."""

    @nn.compact
    def __call__(self, state, inputs):
        obs, done, legal = inputs
        state, features = ScannedGRU()(state, (nn.relu(nn.Dense(32)(obs)), done))
        return state, distrax.Categorical(nn.Dense(5)(features) - 1e10 * (1 - legal)), nn.Dense(1)(features)


def inputs(timestep):
    return timestep.obs[None, None], jnp.zeros((1, 1), bool), timestep.legal_actions[None, None]


network, first_state = ActorCritic(), jnp.zeros((1, 32))
with tempfile.TemporaryDirectory() as folder:
    example = jnp.zeros((1, 1, 18)), jnp.zeros((1, 1), bool), jnp.ones((1, 1, 5))
    for seed in range(4):  # As your training did.
        weights = jax.jit(network.init)(jax.random.key(seed), first_state, example)
        save_file(flatten_dict(weights, sep=","), Path(folder, f"seed {seed}.safetensors"))
    checkpoints = {path.stem: unflatten_dict(load_file(path), sep=",") for path in sorted(Path(folder).iterdir())}

# JaxMARL runs a recurrent network on every step, also in a game with turns.
partners = {
    name: from_linen(network, weights, memory=first_state, inputs=inputs, steps_off_turn=True)
    for name, weights in checkpoints.items()
}
agent = partners.pop("seed 0")
env = from_jaxmarl("MPE_simple_spread_v3")
print(je.evaluate(jax.random.key(0), env, agent, partners, seat=[(0,), (0, 1)], num_runs=500))
