"""`stats.bootstrap` beside rliable's interval. A size is seeds by tasks.

rliable's is computed by `whole_rows=False, method="percentile"`, which the tests compare with rliable itself.
"""

import jax
import numpy as np

from experiments.common import Case, Trial, ends, keys_from
from jaxeval import stats

SIZES, COUNT, REPLICATES = ((3, 5), (5, 10), (10, 26)), 1000, 500
MANY_SEEDS = 50_000


def independent(random, shape):
    """Like the next three, it returns `[..., seed, task]` scores."""
    return np.linspace(0, 1.2, shape[-1]) + random.normal(0, 0.25, shape)


def one_agent_a_row(random, shape):
    return np.linspace(0, 1.2, shape[-1]) + random.normal(0, 0.25, (*shape[:-1], 1)) + random.normal(0, 0.12, shape)


def skewed(random, shape):
    return np.linspace(0, 1.2, shape[-1]) + 0.25 * random.lognormal(0, 0.8, shape)


def equal_tasks(random, shape):
    return random.normal(size=shape)


def of_statistic(statistic, draw, truth=None, shifts=(0,)):
    """The truth is the statistic of very many seeds, unless it is given. Each shift makes one of its samples."""

    def simulate(random, size, count):
        samples = tuple(np.float32(draw(random, (count, *size)) + shift) for shift in shifts)
        many = (draw(random, (MANY_SEEDS, size[1])) + shift for shift in shifts)
        keys = keys_from(random, count)

        def intervals(**options):
            def one(drawn):
                return stats.bootstrap(drawn[0], statistic, drawn[1], num_replicates=REPLICATES, **options)

            return ends(jax.lax.map(one, (keys, samples)))

        expected = float(statistic(*many)) if truth is None else truth
        return Trial(intervals(), expected, intervals(whole_rows=False, method="percentile")[:2])

    return simulate


def worst_tenth(rates_of):
    """Each experiment draws the success rates of its tasks."""

    def simulate(random, size, count):
        rates = rates_of(random, (count, 1, size[1]))
        successes = np.float32(random.random((count, *size)) < rates)

        def one(drawn):
            return stats.bootstrap(drawn[0], lambda x: stats.lower_tail_mean(x, 0.1), drawn[1], num_replicates=2)

        truth = np.sort(rates[:, 0])[:, : size[1] // 10].mean(1)
        return Trial(ends(jax.lax.map(one, (keys_from(random, count), successes))), truth)

    return simulate


def beta_rates(random, shape):
    return random.beta(1, 2, shape)


def rare_rates(random, shape):
    return np.broadcast_to(np.where(np.arange(shape[-1]) % 10, 0.6, 0.02), shape)


MANY_TASKS = ((2, 300), (16, 300))
CASES = [
    Case("IQM, independent scores", SIZES, of_statistic(stats.iqm, independent), COUNT),
    Case("IQM, one trained agent a row", SIZES, of_statistic(stats.iqm, one_agent_a_row), COUNT),
    Case("IQM, skewed scores", SIZES, of_statistic(stats.iqm, skewed), COUNT),
    Case("Median, one agent a row", SIZES, of_statistic(stats.median, one_agent_a_row), COUNT),
    Case("Optimality gap, one agent a row", SIZES, of_statistic(stats.optimality_gap, one_agent_a_row), COUNT),
    Case(
        "Probability of improvement, one agent a row",
        SIZES,
        of_statistic(stats.probability_of_improvement, one_agent_a_row, shifts=(0.2, 0)),
        COUNT,
    ),
    Case("Worst of equal tasks", SIZES, of_statistic(stats.worst_case, equal_tasks, 0), COUNT),
    Case("Lowest quarter of equal tasks", SIZES, of_statistic(stats.lower_tail_mean, equal_tasks, 0), COUNT),
    Case("Worst tenth, success rates from Beta(1, 2)", MANY_TASKS, worst_tenth(beta_rates), COUNT, widest=6),
    Case("Worst tenth, which succeeds 2% of the time", MANY_TASKS, worst_tenth(rare_rates), COUNT, widest=18),
    Case("Worst tenth of equal tasks", MANY_TASKS, worst_tenth(lambda random, shape: np.full(shape, 0.5)), COUNT),
]
