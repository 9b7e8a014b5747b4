"""How near the trained PACE agents come to the rate of a large matrix product, at about 1,000 games."""

import dataclasses

import jax
import jax.numpy as jnp
from timing import print_machine, race, record, require_close

import jaxeval as je
from jaxeval import baselines
from jaxeval.envs import kuhn, po_overcooked, predator_prey

KEY = jax.random.key(0)
SIDE = 1024 if jax.default_backend() == "cpu" else 8192
SQUARE, multiply = jnp.ones((SIDE, SIDE)), jax.jit(lambda x: x @ x)


def operations(agent, decisions, records):
    """Counts the matrix products of an episode. The critic and the guess are not recorded, so they never run."""
    size = {name: sum(x.size for x in jax.tree.leaves(block) if x.ndim == 2) for name, block in agent.params.items()}
    return 2 * (decisions * (size["latent"] + size["actor"]) + records * size["record"])


def player(agent, env, pool, num_episodes):
    return lambda: je.evaluate(KEY, env, agent, pool, num_episodes=num_episodes, num_runs=1000 // len(pool))


def share_of_the_product_rate(game, env, pool, num_episodes, decisions):
    """A chunk runs the `decisions` of its longest episode. The share counts those; the rate counts real steps."""
    agent = baselines.pretrained(f"{game}-pace")
    timings = race({"jaxeval": player(agent, env, pool, num_episodes), "products": lambda: multiply(SQUARE)}, rounds=7)
    require_close("the product", timings["products"].output[0, 0], SIDE, 0)
    peak, result, seconds = 2 * SIDE**3 / timings["products"].warm, timings["jaxeval"].output, timings["jaxeval"].warm
    require_close("the longest episodes", result.lengths.max((0, 1)).mean(), decisions, 0)
    require_close("the invalid episodes", result.invalid.sum(), 0, 0)
    # A record is encoded between each two decisions, and every slot of the episode at its end.
    executed = result.returns.size * operations(agent, decisions, decisions - 1 + env.max_steps + 1)
    steps, share = result.lengths.sum() / seconds, executed / seconds / peak
    print(f"{game:14} {steps:10,.0f} steps/s: {share:.0%} of {peak / 1e9:.0f} GFLOP/s")
    record(f"The PACE agent in {game}", steps_per_second=steps, share_of_product_rate=share, product_rate=peak)


def all_shares():
    share_of_the_product_rate("kuhn", kuhn.KuhnPoker(), kuhn.eval_pool(), 100, 2)
    share_of_the_product_rate("po-overcooked", po_overcooked.POOvercooked(), po_overcooked.eval_pool(), 5, 40)
    share_of_the_product_rate("predator-prey", predator_prey.PredatorPrey(), predator_prey.eval_pool(), 5, 50)


def cost_of_capacity():
    agent = baselines.pretrained("kuhn-pace")
    small = agent.replace(history_spec=dataclasses.replace(agent.history_spec, num_episodes=10))
    timings = race(
        {size: player(one, kuhn.KuhnPoker(), kuhn.eval_pool(), 100) for size, one in ((100, agent), (10, small))}
    )
    require_close("PACE", timings[100].output.returns.mean(), 0.05, 0.025)
    print(f"kuhn: capacity 100 costs {(cost := timings[100].warm / timings[10].warm):.2f}x capacity 10")
    record("capacity 100 against 10", time_ratio=cost)


if __name__ == "__main__":
    print_machine()
    all_shares()
    cost_of_capacity()
