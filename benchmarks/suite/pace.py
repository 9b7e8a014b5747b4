"""How near the trained PACE agents come to the rate of a large matrix product, at about 1,000 games."""

import dataclasses

import jax
import jax.numpy as jnp

import jaxeval as je
from jaxeval import baselines
from jaxeval.envs import kuhn, po_overcooked, predator_prey
from suite.rows import SCALE, row
from suite.timing import require_close, warm_seconds


def operations(agent, decisions, records):
    """Counts the matrix products of an episode. The critic and the guess are not recorded, so they never run."""
    size = {name: sum(x.size for x in jax.tree.leaves(block) if x.ndim == 2) for name, block in agent.params.items()}
    return 2 * (decisions * (size["latent"] + size["actor"]) + records * size["record"])


def player(agent, env, pool, num_episodes):
    key = jax.random.key(0)
    return lambda: je.evaluate(key, env, agent, pool, num_episodes=num_episodes, num_runs=1000 // len(pool))


def share_of_the_product_rate(game, env, pool, num_episodes, decisions):
    """A chunk runs the `decisions` of its longest episode, and the share counts those."""
    agent, side = baselines.pretrained(f"{game}-pace"), 1024 if jax.default_backend() == "cpu" else 8192
    square, multiply = jnp.ones((side, side)), jax.jit(lambda x: x @ x)
    times, (result, product) = warm_seconds(player(agent, env, pool, num_episodes), lambda: multiply(square))
    require_close("The product", product[0, 0], side, 0)
    require_close("The longest episode", result.lengths.max((0, 1)).mean(), decisions, 0)
    require_close("The number of invalid episodes", result.invalid.sum(), 0, 0)
    # Each step encodes one record, and the end of an episode its last two.
    executed = result.returns.size * operations(agent, decisions, env.max_steps + 2)
    return f"{(executed / times[0]) / (2 * side**3 / times[1]):.0%}"


@row(SCALE, "PACE's agent in Kuhn poker, as a share of the rate of a large matrix product")
def in_kuhn():
    return share_of_the_product_rate("kuhn", kuhn.KuhnPoker(), kuhn.eval_pool(), 100, 2)


@row(SCALE, "PACE's agent in PO-Overcooked, as a share of that rate")
def in_po_overcooked():
    return share_of_the_product_rate("po-overcooked", po_overcooked.POOvercooked(), po_overcooked.eval_pool(), 5, 40)


@row(SCALE, "PACE's agent in Predator-Prey-W, as a share of that rate")
def in_predator_prey():
    return share_of_the_product_rate("predator-prey", predator_prey.PredatorPrey(), predator_prey.eval_pool(), 5, 50)


@row(SCALE, "PACE's time with a history of 100 hands, over that with 10")
def cost_of_capacity():
    agent = baselines.pretrained("kuhn-pace")
    small = agent.replace(history_spec=dataclasses.replace(agent.history_spec, num_episodes=10))
    times, results = warm_seconds(*(player(one, kuhn.KuhnPoker(), kuhn.eval_pool(), 100) for one in (agent, small)))
    require_close("PACE's mean", results[0].returns.mean(), 0.05, 0.025)
    return f"{times[0] / times[1]:.2f}"
