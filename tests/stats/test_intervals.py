import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats

from jaxeval import stats
from jaxeval.stats.summary import summarize
from tests.support import assert_mean_interval

EXPERIMENTS = 20_000


def coverage(interval, truth):
    return np.mean((interval.low <= truth) & (truth <= interval.high))


@pytest.mark.slow
@pytest.mark.parametrize("count", [2, 3, 10, 100])
def test_the_rule_is_students_with_one_more_extreme_sample(count):
    samples = np.random.default_rng(count).lognormal(size=(count, 20))
    assert_mean_interval(stats.mean_interval(samples, 0.9), samples, 0.9)


def test_three_seeds_keep_students_interval():
    interval = stats.mean_interval([1, 2, 3])
    assert (interval.low, interval.high) == pytest.approx((2 - 2.484, 2 + 2.484), abs=1e-3)


def test_the_rule_knows_no_scale():
    flags = np.arange(100)[:, None] < np.arange(1, 21)
    plain, moved = stats.mean_interval(1.0 * flags), stats.mean_interval(5 - 20.0 * flags)
    np.testing.assert_allclose([moved.low, moved.high], [5 - 20 * plain.high, 5 - 20 * plain.low], atol=1e-5)


@pytest.mark.parametrize("successes", [0, 10])
def test_flags_that_never_varied_get_the_exact_binomial_interval(successes):
    interval = stats.mean_interval(np.arange(10) < successes, 0.9)
    expected = scipy.stats.binomtest(successes, 10).proportion_ci(0.9, "exact")
    assert (interval.low, interval.high, interval.no_spread) == pytest.approx((*expected, True), abs=1e-6)


def exact_coverage(interval, truths, chances):
    """Takes the interval after each count of events, and returns the coverage at each chance."""
    counts = np.arange(len(interval.low))[:, None]
    covered = (np.array(interval.low)[:, None] <= truths) & (truths <= np.array(interval.high)[:, None])
    return (scipy.stats.binom.pmf(counts, len(counts) - 1, chances) * covered).sum(0)


@pytest.mark.slow
@pytest.mark.parametrize("count", [2, 3, 10, 100, 1000])
def test_events_of_any_chance_are_covered(count):
    every_sample, chances = (np.arange(count)[:, None] < np.arange(count + 1)), np.linspace(0, 1, 4001)
    assert exact_coverage(stats.mean_interval(every_sample), chances, chances).min() >= 0.94


@pytest.mark.slow
@pytest.mark.parametrize("chance", [0.002, 0.01, 0.05, 0.5])
def test_rare_events_in_runs_of_several_episodes_are_covered(chance):
    means = np.random.default_rng(0).binomial(10, chance, (30, EXPERIMENTS)) / 10
    assert coverage(stats.mean_interval(means, bounds=(0, 1)), chance) > 0.94


def test_samples_without_spread_need_bounds():
    share = 1 - 0.025 ** (1 / 10)
    interval = stats.mean_interval(np.full(10, 9.0), bounds=(-1, 10))
    assert (interval.low, interval.high) == pytest.approx((9 - 10 * share, 9 + share))
    assert str(stats.mean_interval(np.full(10, 9.6))) == "9.6 (no interval: it never varied)"
    assert str(jax.jit(stats.mean_interval)(np.ones(1))) == "1 (no interval)"
    with pytest.raises(ValueError, match="outside the bounds"):
        stats.mean_interval([0.5, 2], bounds=(0, 1))


def test_a_large_offset():
    interval = stats.mean_interval(np.array([30_000, 30_001, 30_002], np.float32))
    assert interval.estimate == 30_001
    assert interval.high - 30_001 == pytest.approx(scipy.stats.t.ppf(0.975, 2) / np.sqrt(3), abs=2e-3)


@pytest.mark.sweep
def test_a_hundred_million_episodes(optimised):
    count = 10**8
    samples = jax.jit(lambda: 30_000 + (jnp.arange(count) % 4).astype(jnp.float32))()
    assert stats.mean_interval(samples).estimate == 30_001.5
    summary = summarize(samples.reshape(1, count // 1000, 1000), {})
    assert (summary["reward"], summary["reward_std"]) == (30_001.5, 0)


def test_numpy_and_the_compiled_program_give_one_interval():
    """The columns are skewed, rare, flat, and spoilt by a NaN."""
    random = np.random.default_rng(0)
    samples = np.float32([random.lognormal(size=30), np.arange(30) == 3, np.ones(30), [np.nan, *np.ones(29)]]).T

    def interval(samples):
        return stats.mean_interval(samples, bounds=(0, 100))

    chex.assert_trees_all_close(interval(samples), jax.jit(interval)(samples), rtol=1e-5)
    chex.assert_trees_all_equal_dtypes(interval(samples), jax.jit(interval)(samples))
