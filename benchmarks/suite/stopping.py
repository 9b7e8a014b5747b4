"""How often the rule of `compare_until` calls equal agents different, and how many runs it takes for unequal ones.

All experiments go through the rule's interval at once, with a look after every 64 of up to 25,600 runs.
"""

import jax
import numpy as np
from scipy import special

import jaxeval as je
from jaxeval.adapters import from_linen
from jaxeval.envs import kuhn
from jaxeval.stats.intervals import UNBOUNDED
from jaxeval.stats.sequences import Moments, interval_after
from suite.networks import mlp_for
from suite.rows import ANSWERS, row
from suite.timing import require_close, warm_seconds

EXPERIMENTS, RUNS, BATCH, FEWEST_UNBOUNDED = 1000, 25_600, 64, 1024


def runs_until_different(differences, bounds):
    """Takes `[run, experiment]` differences. Gives infinity where the interval never leaves 0."""
    batches, found = differences.reshape(-1, BATCH, EXPERIMENTS), np.full(EXPERIMENTS, np.inf)
    counts = np.arange(BATCH, RUNS + 1, BATCH)
    means, squares = (values.sum(1, float).cumsum(0) / counts[:, None] for values in (batches, np.square(batches)))
    extremes = np.minimum.accumulate(batches.min(1)), np.maximum.accumulate(batches.max(1))
    for moments in map(Moments, counts.astype(float), means, squares - means**2, *extremes):
        if bounds != UNBOUNDED or moments.size >= FEWEST_UNBOUNDED:
            interval = interval_after(moments, 0.95, bounds)
            found = np.where((interval.low > 0) | (interval.high < 0), np.minimum(found, moments.size), found)
    return found


def equal_agents(random):
    """Yields the differences of two agents with the same mean, and their bounds."""
    shape = RUNS, EXPERIMENTS
    yield random.standard_normal(shape, np.float32), UNBOUNDED
    for chance in (0.5, 0.01):
        first, second = (np.float32(random.random(shape, np.float32) < chance) for _ in range(2))
        yield first - second, (-1.0, 1.0)

    def hands(gamma, key):  # Every equilibrium earns -1/18 against an equilibrium.
        return je.evaluate(key, kuhn.KuhnPoker(), kuhn.nash(gamma), kuhn.nash(), num_runs=100 * RUNS).returns

    keys = jax.random.split(jax.random.key(0), EXPERIMENTS // 100)
    yield np.hstack([np.reshape(hands(0.0, key) - hands(1.0, key), (RUNS, -1)) for key in keys]), (-4.0, 4.0)


@row(ANSWERS, "Equal agents that `compare_until` calls different: normal returns, even flags, rare flags, Kuhn poker")
def false_alarms():
    shares = (np.isfinite(runs_until_different(*one)).mean() for one in equal_agents(np.random.default_rng(0)))
    return ", ".join(f"{share:.1%}" for share in shares)


@row(ANSWERS, "Its runs for effects of 0.05, 0.1 and 0.2 deviations, over those of a fixed test with 90% power")
def runs_needed():
    random, ratios = np.random.default_rng(0), []
    for effect in (0.05, 0.1, 0.2):
        runs = runs_until_different(effect + random.standard_normal((RUNS, EXPERIMENTS), np.float32), UNBOUNDED)
        fixed_test = (special.ndtri([0.975, 0.9]).sum() / effect) ** 2
        ratios.append(np.minimum(runs, RUNS).mean() / fixed_test)
    return ", ".join(f"{ratio:.2f}" for ratio in ratios)


@row(ANSWERS, "Time of `evaluate_until` over that of `evaluate`, for the same 8,192 runs of Kuhn poker with an MLP")
def cost_of_looking():
    env = kuhn.KuhnPoker()
    setup = jax.random.key(0), env, from_linen(*mlp_for(env)), kuhn.eval_pool()
    times, (looked, plain) = warm_seconds(
        lambda: je.evaluate_until(*setup, half_width=1e-6, max_runs=8192), lambda: je.evaluate(*setup, num_runs=8192)
    )
    require_close("The episodes that differ", np.sum(looked.returns != plain.returns), 0, 0)
    return f"{times[0] / times[1]:.1f}"
