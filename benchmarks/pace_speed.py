"""How near the trained PACE agents come to the rate of a large matrix product, at about 1,000 games."""

import dataclasses

import jax
import jax.numpy as jnp
from timing import print_machine, race, record, require_close

import jaxeval as je
from jaxeval import baselines
from jaxeval.envs import kuhn, po_overcooked, predator_prey

SIDE = 1024 if jax.default_backend() == "cpu" else 8192
SQUARE, multiply = jnp.ones((SIDE, SIDE)), jax.jit(lambda x: x @ x)


def operations(agent, decisions, records):
    """Counts the matrix products of an episode. The critic and the guess are not recorded, so they never run."""
    size = {name: sum(x.size for x in jax.tree.leaves(block) if x.ndim == 2) for name, block in agent.params.items()}
    return 2 * (decisions * (size["latent"] + size["actor"]) + records * size["record"])


def measure(game, env, pool, num_episodes, decisions):
    """A chunk runs the `decisions` of its longest episode. The share counts those; the rate counts real steps."""
    agent = baselines.pretrained(f"{game}-pace")

    def with_capacity(capacity):
        history = dataclasses.replace(agent.history_spec, num_episodes=capacity)
        options = {"num_episodes": num_episodes, "num_runs": 1000 // len(pool), "history": history}
        return lambda: je.evaluate(jax.random.key(0), env, agent, pool, **options)

    own = agent.history_spec.num_episodes
    timings = race({"own": with_capacity(own), "more": with_capacity(10 * own), "products": lambda: multiply(SQUARE)})
    result, seconds = timings["own"].output, timings["own"].warm
    require_close("the product", timings["products"].output[0, 0], SIDE, 0)
    require_close("the larger history", timings["more"].output.returns.mean(), result.returns.mean(), 0.01)
    require_close("the longest episodes", result.lengths.max((0, 1)).mean(), decisions, 0)
    # A record is encoded between each two decisions, and every slot of the episode at its end.
    executed = result.returns.size * operations(agent, decisions, decisions - 1 + env.max_steps + 1)
    steps, peak = result.lengths.sum() / seconds, 2 * SIDE**3 / timings["products"].warm
    share, cost = executed / seconds / peak, timings["more"].warm / seconds
    print(
        f"{game:14} {steps:10,.0f} steps/s: {share:.0%} of {peak / 1e9:.0f} GFLOP/s; 10x the capacity costs {cost:.2f}x"
    )
    record(game, steps_per_second=steps, share_of_product_rate=share, cost_of_capacity=cost)


if __name__ == "__main__":
    print_machine()
    measure("kuhn", kuhn.KuhnPoker(), kuhn.eval_pool(), 100, 2)
    measure("po-overcooked", po_overcooked.POOvercooked(), po_overcooked.eval_pool(), 5, 40)
    measure("predator-prey", predator_prey.PredatorPrey(), predator_prey.eval_pool(), 5, 50)
