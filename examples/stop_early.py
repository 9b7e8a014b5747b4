"""Plays only as long as the answer needs: until an interval is narrow, and until one agent is clearly better."""

import jax

import jaxeval as je
from jaxeval.envs import kuhn

key, env, pool = jax.random.key(0), kuhn.KuhnPoker(), kuhn.eval_pool()
greedy, thompson = kuhn.BayesianAgent(), kuhn.BayesianAgent(thompson=True)
budget = {"num_episodes": 100, "max_runs": 100_000, "max_seconds": 30}

print(je.evaluate_until(key, env, greedy, pool, half_width=0.005, **budget))

comparison = je.compare_until(key, env, greedy, thompson, pool, margin=0.002, names=("greedy", "Thompson"), **budget)
print(comparison)
print(comparison.stopping.reason, "after", comparison.num_runs, "runs")
