"""Which pole and which motor defeat a CartPole controller? And does a second controller cope with what was found?

Needs the packages gymnax and matplotlib.
"""

import jax
import jax.numpy as jnp

import jaxeval as je
from jaxeval.adapters import from_function, from_gymnax


def push(gains, obs):
    return gains @ obs > 0


def task(params):
    length, force = params
    # gymnax stores polemass_length beside length, and does not derive it.
    return from_gymnax("CartPole-v1", length=length, polemass_length=0.1 * length, force_mag=force)


pole_only = from_function(push, jnp.array([0, 0, 1, 0.02]))
cart_and_pole = from_function(push, jnp.array([0.02, 0.05, 1, 0.3]))


def play(key, params):
    return je.evaluate(key, je.Pool.stacked(jax.vmap(task)(params)), pole_only, num_runs=16, share_randomness=True)


found = je.search.find_worst(
    jax.random.key(0), play, low=[0.25, 3], high=[3, 30], names=["length", "force"], num_generations=20
)
print(found)
found.plot().figure.savefig("search.png")

hard = je.Pool.stacked(jax.vmap(task)(found.cases))
results = [je.evaluate(jax.random.key(1), hard, agent, num_runs=100) for agent in (cart_and_pole, pole_only)]
print(je.compare(*results, names=("cart and pole", "pole only")))
