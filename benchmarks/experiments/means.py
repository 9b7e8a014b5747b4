"""The interval of a mean, and the figures of adaptation, beside Student's t. A size is the number of units."""

import numpy as np

from experiments.common import Case, Trial, ends, student
from jaxeval import stats

SIZES, COUNT = (10, 30, 100, 1000), 4000


def of_samples(draw, truth, bounds=None):
    def simulate(random, size, count):
        samples = draw(random, (size, count))
        return Trial(ends(stats.mean_interval(samples, bounds=bounds)), truth, student(samples))

    return simulate


def crashes(random, shape):
    return np.where(random.random(shape) < 0.01, -100, random.normal(10, 1, shape))


def rare_successes(random, size, count):
    first, second = (1.0 * (random.random((size, count)) < chance) for chance in (0.05, 0.02))
    return Trial(ends(stats.paired_difference(first, second)), 0.03, student(first - second))


def curves_of(random, size, count):
    """Returns `[run, episode, experiment]` skewed curves that rise from 0 to 1, each at a level of its own."""
    noise = random.exponential(0.3, (size, 11, count)) - 0.3
    return np.linspace(0, 1, 11)[:, None] + random.normal(0, 0.2, (size, 1, count)) + noise


def adaptation_band(random, size, count):
    curves = curves_of(random, size, count)
    return Trial(ends(stats.adaptation_curve(curves)), np.linspace(0, 1, 11)[:, None], student(curves))


def adaptation_gain(random, size, count):
    curves = curves_of(random, size, count)
    gains = np.mean(curves[:, -3:] - curves[:, :3], 1)
    return Trial(ends(stats.adaptation_gain(curves, 3)), 0.8, student(gains))


def area(random, size, count):
    curves = curves_of(random, size, count)
    return Trial(ends(stats.area_under_curve(curves)), 5.5, student(curves.sum(1)))


def episodes_to_reach(random, size, count):
    return Trial(ends(stats.episodes_to_reach(curves_of(random, size, count), 0.48)), 5)


def drop_at_a_switch(random, size, count):
    """The score is 1 lower in the episode after a switch, which each run has at a place of its own."""
    found = []
    for _ in range(count):
        is_after = np.arange(8) - random.integers(2, 7, (size, 1, 1))
        values = random.normal(size=(size, 1, 1)) + random.normal(size=is_after.shape) - (is_after == 0)
        found.append(stats.switch_response(values, is_after >= 0, window=1, span=2).drop)
    return Trial(ends(found), 1)


CASES = [
    Case("Normal", SIZES, of_samples(lambda random, shape: random.normal(size=shape), 0), COUNT),
    Case(
        "Log-normal", SIZES, of_samples(lambda random, shape: random.lognormal(size=shape), np.exp(0.5)), COUNT, (10,)
    ),
    Case(
        "±1, losing 2%, with bounds",
        SIZES,
        of_samples(lambda random, shape: np.where(random.random(shape) < 0.02, -1, 1), 0.96, (-1, 1)),
        COUNT,
    ),
    Case(
        "20 with chance 3%, else 0",
        SIZES,
        of_samples(lambda random, shape: 20 * (random.random(shape) < 0.03), 0.6),
        COUNT,
        widest=6,
        most_withheld=0.8,  # Ten samples are all 0 with the chance 0.74.
    ),
    Case("Flags with chance 10%", SIZES, of_samples(lambda random, shape: random.random(shape) < 0.1, 0.1), COUNT),
    Case("Paired rare successes", SIZES, rare_successes, COUNT, most_withheld=0.55),  # 0.93 ** 10 is 0.49.
    Case("N(10, 1), or -100 with chance 1%", (30, 100, 300, 1000), of_samples(crashes, 8.9), COUNT, (30, 100)),
    Case("Adaptation curve", (10, 100), adaptation_band, COUNT),
    Case("Adaptation gain", (10, 100), adaptation_gain, COUNT),
    Case("Area under the curve", (10, 100), area, COUNT),
    Case("Episodes to reach a level", (10, 100), episodes_to_reach, COUNT),
    Case("Drop at a switch", (10, 100), drop_at_a_switch, 1000),
]
