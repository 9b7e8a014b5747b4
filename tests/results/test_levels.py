"""Results on many tasks: their tails, two samples of them, and their labels."""

import functools

import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose

import jaxeval as je
from jaxeval import stats
from tests.fakes import Constant, Counter, result_of
from tests.support import KEY, ends_of_a_mean

pytestmark = pytest.mark.slow
bootstrap = functools.partial(stats.bootstrap, num_replicates=200)
RANDOM = np.random.default_rng(0)
SUCCESSES = RANDOM.random((300, 16, 1)) < RANDOM.beta(1, 2, (300, 1, 1))  # [task, run, episode]


def levels(bonuses):
    pool = je.Pool.stacked(
        Counter(np.full(len(bonuses), 3), np.float32(bonuses)), labels={"goal": np.arange(len(bonuses)) % 5}
    )
    return je.evaluate(KEY, pool, Constant(), num_runs=2)


def test_the_tails_of_each_group():
    result = result_of(1.0 * SUCCESSES, group=["train"] * 200 + ["test"] * 100)
    rows, means = result.tails().to_pandas().set_index("group"), np.sort(SUCCESSES[200:].mean((1, 2)))
    headers = ["mean", "percentile 20", "percentile 50", "worst 10%"]
    expected = [means.mean(), *np.percentile(means, [20, 50]), means[:10].mean()]
    assert_allclose(rows.loc["test", headers].astype(float), expected, atol=1e-6)
    assert all((rows[f"{one} low"] <= rows[one]).all() and (rows[one] < rows[f"{one} high"]).all() for one in headers)
    assert set(np.ravel(SUCCESSES[result.worst_cases(3, group="test")].mean(1))) == set(means[:3])


def test_the_worst_of_a_cost_are_the_highest():
    result = result_of(np.zeros((10, 2, 1)), {"cost": np.arange(20.0).reshape(10, 2, 1)})
    assert result.worst_cases(2, "cost", higher_is_better=False) == [9, 8]
    assert result.tails("cost", higher_is_better=False).to_pandas()["worst 10%"].tolist() == [18.5]
    for call in (
        result.tails,
        lambda metric: result.worst(metric=metric),
        lambda metric: result.worst_cases(1, metric),
    ):
        with pytest.raises(ValueError, match="unknown whether more 'cost' is better"):
            call("cost")


@pytest.mark.parametrize(("num_runs", "widest"), [(16, 0.15), (2, 0.45)])
def test_the_worst_tenth_stays_within_the_scores(num_runs, widest):
    found = bootstrap(KEY, lambda scores: stats.lower_tail_mean(scores, 0.1), 1.0 * SUCCESSES[:, :num_runs, 0].T)
    assert 0 <= found.low < found.high < min(found.low + widest, 1)


def test_a_choice_is_known_by_what_it_computes():
    scores = RANDOM.normal(size=(5, 30))
    own, named = (bootstrap(KEY, one, scores) for one in (lambda x: x.mean(0).min(), stats.worst_case))
    assert_allclose([own.low, own.high], [named.low, named.high], rtol=1e-4)

    def worst_case(scores):
        return scores.mean()

    misnamed, mean = (bootstrap(KEY, one, scores) for one in (worst_case, stats.mean))
    assert_allclose([misnamed.low, misnamed.high], [mean.low, mean.high], rtol=1e-4)


@pytest.mark.parametrize("num_held_out", [40, 25])
def test_two_pools_are_independent_samples(num_held_out):
    train = RANDOM.normal(size=40)
    held_out = train[:num_held_out] - 0.01  # Pairing by index would call this difference certain.
    found = je.compare(levels(train), levels(held_out), population=True).difference
    welch = scipy.stats.ttest_ind(3 * train, 3 * held_out, equal_var=False).confidence_interval()
    (low, high), (their_low, their_high) = (np.array(ends_of_a_mean(3 * x)) - 3 * x.mean() for x in (train, held_out))
    assert_allclose(
        [found.estimate - found.low, found.high - found.estimate],
        np.hypot([low, high], [their_high, their_low]),
        rtol=1e-4,
    )
    assert found.low <= welch.low < welch.high <= found.high
    with pytest.raises(ValueError, match="population=True"):
        je.compare(levels(train), levels(held_out))


def test_labels_select_tasks_and_are_columns():
    part = levels(np.arange(40)).select(goal=4)
    assert part.returns[:, 0, 0].tolist() == list(range(12, 120, 15))
    assert set(part.to_pandas()["goal"]) == {4}
    with pytest.raises(ValueError, match="no goal 7"):
        part.select(goal=7)
