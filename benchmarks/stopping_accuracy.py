"""How often the rule of `compare_until` calls equal agents different, and how many runs it takes for unequal ones.

All experiments go through the rule's interval at once, with a look after every 64 of up to 25,600 runs.
"""

import jax
import numpy as np
from scipy import special
from timing import record

import jaxeval as je
from jaxeval.envs import kuhn
from jaxeval.stats.intervals import Outcomes
from jaxeval.stats.sequences import interval_after

EXPERIMENTS, RUNS, BATCH = 1000, 25_600, 64
UNBOUNDED, ZERO_OR_ONE = Outcomes(is_difference=True), Outcomes(binary=True, is_difference=True)


def runs_until_different(differences, outcomes):
    """Takes `[run, experiment]` differences. Gives infinity where the interval never leaves 0."""
    batches, found = differences.reshape(-1, BATCH, EXPERIMENTS), np.full(EXPERIMENTS, np.inf)
    sums, squares = batches.sum(1, float).cumsum(0), np.square(batches).sum(1, float).cumsum(0)
    for count, total, square in zip(range(BATCH, RUNS + 1, BATCH), sums, squares, strict=True):
        interval = interval_after(count, total / count, square / count - (total / count) ** 2, 0.95, outcomes)
        found = np.where((interval.low > 0) | (interval.high < 0), np.minimum(found, count), found)
    return found


def equal_agents(random):
    """Yields the differences of two agents with the same mean."""
    shape = RUNS, EXPERIMENTS
    yield "normal", random.standard_normal(shape, np.float32), UNBOUNDED
    for chance in (0.5, 0.01):
        first, second = (np.float32(random.random(shape, np.float32) < chance) for _ in range(2))
        yield f"0 or 1 with p = {chance}", first - second, ZERO_OR_ONE

    def hands(gamma, key):  # Every equilibrium earns -1/18 against an equilibrium.
        return je.evaluate(key, kuhn.KuhnPoker(), kuhn.nash(gamma), kuhn.nash(), num_runs=100 * RUNS).returns

    keys = jax.random.split(jax.random.key(0), EXPERIMENTS // 100)
    yield "Kuhn", np.hstack([np.reshape(hands(0.0, key) - hands(1.0, key), (RUNS, -1)) for key in keys]), UNBOUNDED


if __name__ == "__main__":
    random = np.random.default_rng(0)
    for name, differences, outcomes in equal_agents(random):
        share = np.isfinite(runs_until_different(differences, outcomes)).mean()
        print(f"Equal agents, {name}: called different in {share:.1%}")
        record(f"equal agents: {name}", share=share)
    for effect in (0.05, 0.1, 0.2):
        runs = runs_until_different(effect + random.standard_normal((RUNS, EXPERIMENTS), np.float32), UNBOUNDED)
        mean, fixed = np.minimum(runs, RUNS).mean(), (special.ndtri([0.975, 0.9]).sum() / effect) ** 2
        print(f"An effect of {effect}: {mean:,.0f} runs, {mean / fixed:.2f} times a fixed test with 90% power")
        record(f"effect {effect}", runs=mean, times_the_fixed_test=mean / fixed)
