import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats

from jaxeval import stats
from jaxeval.stats.intervals import Outcomes, crossed_interval, interval_of_means
from jaxeval.stats.summary import summarize

EXPERIMENTS = 20_000


def coverage(interval, truth):
    return np.mean((interval.low <= truth) & (truth <= interval.high))


@pytest.mark.parametrize("count", [2, 3, 5, 30])
def test_coverage_of_normal_samples(count):
    samples = np.random.default_rng(count).normal(7, 3, (count, EXPERIMENTS))
    assert 0.94 < coverage(stats.mean_interval(samples), 7) < 0.96


@pytest.mark.parametrize(("count", "exponential", "lognormal"), [(5, 0.88, 0.82), (30, 0.93, 0.88), (300, 0.95, 0.94)])
def test_the_coverage_under_skew_that_the_manual_states(count, exponential, lognormal):
    rng, shape = np.random.default_rng(0), (count, EXPERIMENTS)
    assert coverage(stats.mean_interval(rng.exponential(size=shape)), 1) == pytest.approx(exponential, abs=0.012)
    assert coverage(stats.mean_interval(rng.lognormal(size=shape)), np.exp(0.5)) == pytest.approx(lognormal, abs=0.012)


@pytest.mark.parametrize("successes", [0, 1, 7, 10])
def test_flags_get_wilsons_corrected_interval(successes):
    interval = stats.mean_interval(np.arange(10) < successes, 0.9)
    expected = scipy.stats.binomtest(successes, 10).proportion_ci(0.9, "wilsoncc")
    assert (interval.low, interval.high) == pytest.approx(expected, abs=1e-6)
    assert interval.no_spread == (successes in (0, 10))


def exact_coverage(interval, truths, chances):
    """Takes the interval after each count of events, and returns the coverage at each chance."""
    counts = np.arange(len(interval.low))[:, None]
    covered = (np.array(interval.low)[:, None] <= truths) & (truths <= np.array(interval.high)[:, None])
    return (scipy.stats.binom.pmf(counts, len(counts) - 1, chances) * covered).sum(0)


@pytest.mark.parametrize("count", [2, 3, 10, 100, 1000])
@pytest.mark.parametrize("dtype", [bool, np.float32])
def test_events_of_any_chance_are_covered(count, dtype):
    every_sample, chances = (np.arange(count)[:, None] < np.arange(count + 1)), np.linspace(0, 1, 4001)
    assert exact_coverage(stats.mean_interval(every_sample.astype(dtype)), chances, chances).min() >= 0.94


def test_numbers_that_only_look_like_flags_claim_no_side():
    rare_losses = -(np.arange(100)[:, None] < np.arange(101)).astype(np.float32)
    interval = stats.mean_interval(rare_losses)
    assert interval.low[0] == pytest.approx(-interval.high[0])
    assert exact_coverage(interval, -0.01, 0.01) > 0.95
    assert interval.no_spread[0]
    assert stats.mean_interval(-rare_losses).low[1] < 0  # One win does not rule out as many losses.


@pytest.mark.parametrize("chance", [0.002, 0.01, 0.05, 0.5])
def test_rare_events_in_runs_of_several_episodes_are_covered(chance):
    means = np.random.default_rng(0).binomial(10, chance, (30, EXPERIMENTS)) / 10
    assert coverage(interval_of_means(means, 0.95, Outcomes(True, True, True)), chance) > 0.94


def test_no_spread_and_no_interval():
    assert str(stats.mean_interval(np.full(10, 9.6))) == "9.6 [9.6, 9.6] (no spread)"
    assert str(jax.jit(stats.mean_interval)(np.ones(1))) == "1 (no interval)"


def test_a_large_offset():
    interval = stats.mean_interval(np.array([30_000, 30_001, 30_002], np.float32))
    assert interval.estimate == 30_001
    assert interval.high - 30_001 == pytest.approx(scipy.stats.t.ppf(0.975, 2) / np.sqrt(3), abs=2e-3)


def test_a_hundred_million_episodes(optimised):
    count = 10**8
    samples = jax.jit(lambda: 30_000 + (jnp.arange(count) % 4).astype(jnp.float32))()
    assert stats.mean_interval(samples).estimate == 30_001.5
    summary = summarize(samples.reshape(1, count // 1000, 1000), {})
    assert (summary["reward"], summary["reward_std"]) == (30_001.5, 0)


@pytest.mark.parametrize("spreads", [(1, 0), (0, 1), (1, 1), (0, 0)])
def test_crossed_seeds_and_opponents_are_covered(spreads):
    rng = np.random.default_rng(0)
    seeds, opponents, noise = (rng.normal(size=(*shape, 5000)) for shape in ((4, 1), (1, 8), (4, 8)))
    assert coverage(crossed_interval(spreads[0] * seeds + spreads[1] * opponents + 0.3 * noise, 0.95), 0) > 0.94
