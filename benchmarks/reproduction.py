"""The reproduction table: trained agents on Kuhn poker's test pool, the reward-drop rule, and the agent's speed.

Usage: python benchmarks/reproduction.py [further agent files, such as other training seeds]
"""

import dataclasses
import sys

import jax
import jax.numpy as jnp
from timing import print_machine, race, record, require_close

import jaxeval as je
from jaxeval import baselines
from jaxeval.envs import kuhn

KEY, ENV, POOL = jax.random.key(0), kuhn.KuhnPoker(), kuhn.eval_pool()
NUM_RUNS = 2500  # For a standard error below 0.001.


def play(agent, num_runs=NUM_RUNS, **options):
    return je.evaluate(KEY, ENV, agent, POOL, num_episodes=100, num_runs=num_runs, **options)


def returns_table(paths):
    agents = {name: baselines.pretrained(name) for name in ("kuhn-pace", "kuhn-recurrent", "kuhn-generalist")}
    agents |= {path: baselines.load_agent(path) for path in paths} | {"Bayesian": kuhn.BayesianAgent()}
    for name, agent in agents.items():
        result = play(agent)
        means, late = result.scores().mean(1), result.returns[..., -10:].mean()
        error = means.std(ddof=1) / NUM_RUNS**0.5
        origin = "" if name == "Bayesian" else baselines.origin_of(name)
        print(f"{name:16} {means.mean():.4f} ± {error:.4f}, last ten hands {late:.3f}   {origin}")
        record(name, mean=means.mean(), standard_error=error)


def reward_drop(agent):
    def after_the_switch(ratio):
        history = dataclasses.replace(agent.history_spec, drop_ratio=ratio)
        result = play(agent, 1000, switching=je.Schedule([50, 50]), history=history)
        return result.returns[..., 50:].mean((0, 2)), result.reward_dropped.mean()

    without, _ = after_the_switch(None)
    print(f"hands 51 to 100, after a switch: {je.stats.mean_interval(without)}")
    for ratio in (0.1, 0.5):
        means, firing = after_the_switch(ratio)
        change = je.stats.paired_difference(means, without)
        print(f"  the rule with ratio {ratio} fires after {firing:.0%} of hands, and changes that by {change}")
        record(f"reward drop {ratio}", change=change.estimate, low=change.low, high=change.high)


def products_per_hand(agent):
    """Counts the operations of the matrix products that the loop executes; the critic and the guess are dropped."""
    size = {name: sum(x.size for x in jax.tree.leaves(block) if x.ndim == 2) for name, block in agent.params.items()}
    # In a chunk, every hand runs both decisions, encodes one record between them, and all four slots at its end.
    return 2 * (2 * (size["latent"] + size["actor"]) + (1 + ENV.max_steps + 1) * size["record"])


def speed(agent):
    def with_capacity(capacity):
        return lambda: play(agent, 100, history=dataclasses.replace(agent.history_spec, num_episodes=capacity)).returns

    side = 1024 if jax.default_backend() == "cpu" else 8192
    square, multiply = jnp.ones((side, side)), jax.jit(lambda x: x @ x)
    timings = race({100: with_capacity(100), 10: with_capacity(10), "products": lambda: multiply(square)})
    require_close("the product", timings["products"].output[0, 0], side, 0)
    require_close("PACE", timings[100].output.mean(), 0.05, 0.025)
    hands, peak = timings[100].output.size / timings[100].warm, 2 * side**3 / timings["products"].warm
    share, cost = hands * products_per_hand(agent) / peak, timings[100].warm / timings[10].warm
    print(f"{hands:,.0f} hands/s: {share:.0%} of {peak / 1e9:.0f} GFLOP/s; capacity 100 costs {cost:.2f}x capacity 10")
    record("speed", hands_per_second=hands, share_of_product_rate=share, cost_of_capacity=cost)


if __name__ == "__main__":
    print_machine()
    returns_table(sys.argv[1:])
    reward_drop(baselines.pretrained("kuhn-pace"))
    speed(baselines.pretrained("kuhn-pace"))
