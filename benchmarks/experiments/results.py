"""The intervals of a result and of a comparison, beside Student's t over the unit that a script would take."""

import numpy as np

import jaxeval as je
from experiments.common import Case, Trial, ends, result_with, student

COUNT, RUNS = 2000, 20


def seeds_with_one_key(random, size, count):
    """A size is the number of seeds, as in the next three."""
    luck, seeds = random.normal(size=(count, 1, 1, RUNS)), random.normal(0, 0.1, (count, size, 1, 1))
    returns = luck + seeds + random.normal(0, 0.2, (count, size, 1, RUNS))
    interval = result_with(returns, "experiment", "seed", shared_key=True).interval()
    return Trial(ends(interval), 0, student(returns.mean((2, 3)).T))


def two_methods(random, size, count):
    """The peer takes the runs of the two pools as its units."""
    returns = [
        random.normal(size=(count, seeds, 1, 1)) + random.normal(size=(count, seeds, 1, RUNS)) for seeds in (size, 5)
    ]
    difference = je.compare(*(result_with(one, "experiment", "seed") for one in returns)).difference
    return Trial(ends(difference), 0, student(returns[0].mean((1, 2)).T - returns[1].mean((1, 2)).T))


def best_of(axis):
    def simulate(random, size, count):
        returns = random.normal(size=(count, size, 20, 1, RUNS))
        interval = result_with(returns, "experiment", "seed", axis).best(axis).interval()
        means = returns.mean((3, 4))
        chosen = means.max(2) if axis == "checkpoint" else means[np.arange(count), :, means.mean(1).argmax(1)]
        return Trial(ends(interval), 0, student(chosen.T))

    return simulate


def population_with_seeds(random, size, count):
    """A size is the number of opponents, as in the next two."""
    seeds, opponents = random.normal(size=(count, 4, 1, 1)), random.normal(size=(count, 1, size, 1))
    returns = seeds + opponents + random.normal(size=(count, 4, size, 2))
    interval = result_with(returns, "experiment", "seed").interval(population=True)
    return Trial(ends(interval), 0, student(returns.mean((1, 3)).T))


def overlapping_groups(random, size, count):
    members, groups = (
        (*range(size), *range(size // 2), *range(size // 2)),
        ("all",) * size + ("a",) * (size // 2) + ("b",) * (size // 2),
    )
    returns = random.normal(size=(count, size, 1))[:, members] + random.normal(0, 0.3, (count, len(members), 4))
    interval = result_with(returns, "experiment", members=members, groups=groups).interval(population=True)
    return Trial(ends(interval), 0, student(returns.mean(2).T))


def rows_of_equal_agents(random, size, count):
    returns = random.normal(size=(2, count, size, RUNS))
    by_case = [
        je.compare(result_with(first), result_with(second)).by_case for first, second in zip(*returns, strict=True)
    ]
    return Trial(ends(by_case), 0, student(np.moveaxis(returns[0] - returns[1], -1, 0)), together=True)


def tails(column, truth_of, population=False):
    """A size is runs by tasks, whose success rates come from Beta(1, 2)."""

    def simulate(random, size, count):
        rates = random.beta(1, 2, (count, size[1]))
        results = (result_with(random.random(size[::-1]) < own[:, None], bounds=(0, 1)) for own in rates)
        columns = [result.tails(population=population).columns[column] for result in results]
        truth = truth_of(random.beta(1, 2, (1, 10**6)) if population else rates)
        return Trial(np.transpose([(one.low[0], one.high[0], one.values[0]) for one in columns]), truth)

    return simulate


def twentieth_percentile(rates):
    return np.percentile(rates, 20, 1)


def worst_tenth(rates):
    return np.sort(rates)[:, : rates.shape[1] // 10].mean(1)


def two_pools(random, size, count):
    """A size is the number of tasks in each. The peer pairs them by their index, and takes the runs as its units."""
    returns = random.normal(size=(2, count, size, 1)) + random.normal(size=(2, count, size, RUNS))
    members = tuple(range(size)), tuple(range(size, 2 * size))
    pairs = (
        [result_with(one, members=own) for one, own in zip(pair, members, strict=True)]
        for pair in returns.swapaxes(0, 1)
    )
    found = [je.compare(*pair, population=True).difference for pair in pairs]
    return Trial(ends(found), 0, student(np.mean(returns[0] - returns[1], 1).T))


LEVELS = ((2, 300), (16, 300))
CASES = [
    Case("Seeds evaluated with one key", (3, 10), seeds_with_one_key, COUNT),
    Case("Two methods, against 5 seeds", (2, 5, 20), two_methods, COUNT, widest=4.5),
    Case("Best of 20 equal checkpoints", (3, 10), best_of("checkpoint"), COUNT),
    Case("Best of 20 equal settings", (6, 20), best_of("setting"), COUNT),
    Case("Population, with 4 seeds", (5, 30), population_with_seeds, COUNT),
    Case("Population, with groups that overlap", (10, 40), overlapping_groups, COUNT),
    Case("All rows of a comparison together", (5, 50), rows_of_equal_agents, 400),
    Case("Two samples of tasks", (10, 100), two_pools, 400),
    Case("`tails`: the 20th percentile", LEVELS, tails(3, twentieth_percentile), 400),
    Case("`tails`: the worst tenth", LEVELS, tails(5, worst_tenth), 400, widest=7),
    Case("The same for the population", LEVELS, tails(5, worst_tenth, population=True), 200, widest=10),
]
