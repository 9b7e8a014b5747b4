"""How often a true difference is found, beside Welch's test. A size is the number of seeds of each method."""

import numpy as np
import scipy.stats

import jaxeval as je
from experiments.common import Power, result_with

SIZES, COUNT = (4, 10), 500


def of_finder(finds, num_games=1):
    """The scores are normal, and the difference is one that Welch's test finds about four times in five."""

    def simulate(random, size, count):
        scores = random.normal(size=(count, 2, size, num_games))
        scores[:, 0] += scipy.stats.t.ppf([0.975, 0.8], 2 * size - 2).sum() * np.sqrt(2 / size / num_games)
        welch = scipy.stats.ttest_ind(*scores.mean(3).swapaxes(0, 1), axis=1, equal_var=False)
        return [finds(*pair) for pair in scores], welch.pvalue < 0.05

    return simulate


def study_of(ours, theirs):
    return je.Study({"ours": dict(enumerate(ours.T)), "theirs": dict(enumerate(theirs.T))}, bounds=(0, 1))


def by_compare(ours, theirs):
    return je.compare(*(result_with(one[..., None], "seed") for one in (ours, theirs))).difference.low > 0


def by_mark(row):
    return lambda ours, theirs: not study_of(ours, theirs).table().columns[2].marked[row]


def by_iqm(ours, theirs):
    return study_of(ours, theirs).compare("ours", "theirs").difference.low > 0


CASES = [
    Power("`compare`", SIZES, of_finder(by_compare), COUNT, target=0.6),
    Power("The mark of a game", SIZES, of_finder(by_mark(0)), COUNT, target=1),
    Power("The mark of the IQM of five games", SIZES, of_finder(by_mark(-1), 5), COUNT, target=0.6),
    Power("The difference of the IQMs of five games", SIZES, of_finder(by_iqm, 5), COUNT, target=0.6),
]
