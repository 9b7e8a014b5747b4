"""The intervals of a study. A size is seeds by games."""

import numpy as np

import jaxeval as je
from experiments.aggregates import MANY_SEEDS, independent, one_agent_a_row, skewed
from experiments.common import Case, Trial, ends, result_with
from jaxeval import stats
from jaxeval.studies.curves import profiles

SIZES, COUNT, RUNS = ((3, 5), (10, 20)), 500, 20


def study_of(*methods, **options):
    """Takes `[seed, game]` scores."""
    cells = {f"method {i}": dict(enumerate(scores.T)) for i, scores in enumerate(methods)}
    return je.Study(cells, bounds=(0, 1), **options)


def aggregate(name, draw, **options):
    def simulate(random, size, count):
        found = [study_of(draw(random, size), **options).aggregate(name)["method 0"] for _ in range(count)]
        return Trial(ends(found), float(getattr(stats, name)(draw(random, (MANY_SEEDS, size[1])))))

    return simulate


def unequal_seeds(random, size, count):
    """Every other game has three times the seeds."""

    def cells():
        scores = independent(random, (3 * size[0], size[1]))
        return {game: scores[: size[0] * (1 + 2 * (game % 2)), game] for game in range(size[1])}

    found = [je.Study({"ours": cells()}, bounds=(0, 1)).aggregate()["ours"] for _ in range(count)]
    return Trial(ends(found), 0.6)


def one_agent_and_one_key(random, size, count):
    """Each seed is one agent for all games, and all are evaluated with one key."""

    def cells():
        seeds, luck = random.normal(0, 0.2, (size[0], 1, 1)), random.normal(size=RUNS)
        by_game = seeds + luck + random.normal(0, 0.2, (size[1], size[0], 1, RUNS))
        return {game: result_with(returns, "seed", shared_key=True) for game, returns in enumerate(by_game)}

    return Trial(ends([je.Study({"ours": cells()}, bounds=(0, 1)).aggregate()["ours"] for _ in range(count)]), 0)


def lost_jobs(random, size, count):
    """One agent plays all games. Each game has lost one seed's job, and lists the others in an order of its own."""

    def cells():
        scores = one_agent_a_row(random, (size[0] + 1, size[1]))
        kept = (random.permutation(len(scores))[1:].tolist() for _ in scores.T)
        return {game: {seed: scores[seed, game] for seed in seeds} for game, seeds in enumerate(kept)}

    return Trial(ends([je.Study({"ours": cells()}, bounds=(0, 1)).aggregate()["ours"] for _ in range(count)]), 0.6)


def rare_learners(random, size, count):
    """In one game with bounds, a seed in five learns and the others score 0. The other games hardly vary."""

    def cells():
        by_game = [random.random(size[0]) < 0.2, *random.normal(0.5, 0.01, (size[1] - 1, size[0]))]
        return {game: result_with(one[:, None, None], "seed", bounds=(0, 1)) for game, one in enumerate(by_game)}

    found = [je.Study({"ours": cells()}, bounds=(0, 1)).aggregate("mean")["ours"] for _ in range(count)]
    return Trial(ends(found), 0.5 - 0.3 / size[1])


def failing_seeds(random, size, count):
    """One seed in five fails in all games, and the others vary a little."""
    scores = random.normal(1, 0.05, (count, *size)) - (random.random((count, size[0], 1)) < 0.2)
    return Trial(ends([study_of(one).aggregate("mean")["method 0"] for one in scores]), 0.8)


def published(random, size, count):
    def cells(scores):
        return {game: je.Published(one.mean(), one.std(ddof=1), len(one)) for game, one in enumerate(scores.T)}

    studies = (je.Study({"paper": cells(one_agent_a_row(random, size))}, bounds=(0, 1)) for _ in range(count))
    return Trial(ends([study.aggregate()["paper"] for study in studies]), 0.6)


def comparison(figure):
    def simulate(random, size, count):
        pairs = ((independent(random, size) + 0.2, independent(random, size)) for _ in range(count))
        found = [getattr(study_of(*pair).compare("method 0", "method 1"), figure) for pair in pairs]
        return Trial(ends(found), 0.2 if figure == "difference" else 0.7142)  # The normal's share below 0.2 / 0.3536.

    return simulate


def profile(random, size, count):
    levels = np.array([-0.2, 0.2, 0.6, 1.4])
    found = [
        profiles(study_of(independent(random, size))._grid, levels, None, 0.95)["method 0"].band for _ in range(count)
    ]
    return Trial(ends(found), np.asarray(stats.performance_profile(independent(random, (MANY_SEEDS, size[1])), levels)))


CASES = [
    Case("IQM", SIZES, aggregate("iqm", independent), COUNT),
    Case("IQM, skewed scores", SIZES, aggregate("iqm", skewed), COUNT),
    Case("Median", SIZES, aggregate("median", independent), COUNT),
    Case("Mean", SIZES, aggregate("mean", independent), COUNT),
    Case("Optimality gap", SIZES, aggregate("optimality_gap", independent), COUNT),
    Case("IQM, with `trained_apart`", SIZES, aggregate("iqm", independent, trained_apart=True), COUNT),
    Case("IQM, unequal numbers of seeds", SIZES, unequal_seeds, COUNT),
    Case("IQM, one agent for all games", SIZES, aggregate("iqm", one_agent_a_row), COUNT),
    Case("The same with lost jobs, in any order", SIZES, lost_jobs, COUNT),
    Case("The same with one key", SIZES, one_agent_and_one_key, COUNT),
    Case("The same from published numbers", SIZES, published, COUNT),
    Case("Mean, with a game whose seeds often tie", ((3, 5), (5, 5)), rare_learners, COUNT),
    Case("Mean, where one seed in five fails", ((5, 5), (20, 5)), failing_seeds, COUNT, ((5, 5),)),
    Case("Difference of IQMs", SIZES, comparison("difference"), 300),
    Case("Probability of improvement", SIZES, comparison("improvement"), 300),
    Case("Performance profile", SIZES, profile, COUNT),
]
