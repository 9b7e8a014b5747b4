"""Joining results, and playing until sure."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import jaxeval as je
from jaxeval import stopping
from tests.fakes import Constant, Counter, result_of
from tests.support import KEY, compilations, ends_of_a_mean


class Noisy(Counter):
    """Pays a tenth of the action, and noise of its own for each action."""

    max_steps: int = 1

    def step(self, key, state, actions):
        noise = jax.random.normal(jax.random.fold_in(key, actions[0]))
        return state, je.Outcome(jnp.array([actions[0] / 10 + noise + self.bonus]), True, metrics={"up": noise > 0})


def play(first_run=0, num_runs=64, key=KEY, action=0):
    return je.evaluate(key, Noisy(), Constant(action), first_run=first_run, num_runs=num_runs)


@pytest.mark.slow
def test_parts_in_any_order_join_into_the_whole():
    joined, whole = je.concatenate([play(64), play(0)]), play(0, 128)
    assert jax.tree.structure(joined) == jax.tree.structure(whole)
    jax.tree.map(assert_array_equal, joined, whole)


@pytest.mark.slow
def test_first_run_may_be_traced():
    assert_array_equal(je.concatenate([play(0), jax.jit(play)(64)]).returns, play(0, 128).returns)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"first_run": 63}, "overlap.*first_run=64"),
        ({"first_run": 65}, "gap.*first_run=64"),
        ({"first_run": 64, "key": jax.random.key(1)}, "differ in key"),
        ({"first_run": 64, "action": 1}, "the agents differ"),
    ],
)
def test_other_evaluations_do_not_join(other, message):
    with pytest.raises(ValueError, match=message):
        je.concatenate([play(), play(**other)])


@pytest.mark.slow
def test_it_stops_at_the_first_look_that_is_narrow_enough():
    result = je.evaluate_until(KEY, Noisy(), Constant(), half_width=0.2, min_runs=64, max_runs=10_000)
    count = result.returns.shape[1]
    assert_array_equal(result.returns, np.hstack([play(first).returns for first in range(0, count, 64)]))
    sequence = je.stats.confidence_sequence(result.returns.ravel())
    assert result.stopping.reason == "half_width"
    assert (sequence.high - sequence.low)[-1] <= 0.4 < (sequence.high - sequence.low)[-65]
    assert_allclose(result.interval().high, sequence.high[-1], rtol=1e-4)


@pytest.mark.slow
def test_playing_ahead_changes_no_stop_and_traces_nothing_again(monkeypatch):
    calls = []
    agent = je.adapters.from_function(lambda obs: calls.append(1) or 0)
    ahead = je.evaluate_until(KEY, Noisy(), agent, half_width=0.1, max_runs=10_000)
    monkeypatch.setattr(stopping, "runs_worth_a_call", lambda job: 1)
    calls.clear()
    by_batch = je.evaluate_until(KEY, Noisy(), agent, half_width=0.1, max_runs=10_000)
    assert_array_equal(ahead.returns, by_batch.returns)
    assert (ahead.stopping.reason, len(calls)) == ("half_width", 1)


@pytest.mark.slow
def test_without_bounds_it_plays_1024_runs_and_claims_less():
    result = je.evaluate_until(KEY, Noisy(), Constant(), half_width=1.0, max_runs=10_000)
    assert (result.returns.shape[1], result.stopping.reason) == (1024, "half_width")
    assert "asymptotic" in str(result)
    assert "any stop" not in str(result)


@pytest.mark.slow
def test_the_games_bounds_make_the_sequence_exact():
    class Bounded(Noisy):
        return_bounds: tuple = (-6.0, 6.0)

    result = je.evaluate_until(KEY, Bounded(), Constant(), half_width=1.0, max_runs=10_000)
    sequence = je.stats.confidence_sequence(result.returns.ravel(), bounds=(-6, 6))
    assert result.returns.shape[1] < 1024
    assert_allclose(result.interval().high, sequence.high[-1], rtol=1e-4)
    assert "from a confidence sequence" in str(result)
    with pytest.raises(ValueError, match=r"outside the game's return_bounds \(-1.0, 1.0\)"):
        je.evaluate_until(KEY, Bounded(return_bounds=(-1.0, 1.0)), Constant(), half_width=1.0, max_runs=10_000)


@pytest.mark.slow
def test_a_longer_evaluation_compiles_nothing_more():
    je.evaluate_until(KEY, Noisy(), Constant(), half_width=0.3, max_runs=2000)
    with compilations() as compiled:
        result = je.evaluate_until(KEY, Noisy(), Constant(), half_width=0.01, max_runs=2001)
    assert (compiled, result.returns.shape[1], result.stopping.reason) == ([], 2001, "max_runs")


@pytest.mark.parametrize(
    ("env", "options", "reason"), [(Noisy(), {"max_seconds": 0}, "max_seconds"), (Noisy(bonus=np.nan), {}, "invalid")]
)
def test_it_stops_at_once(env, options, reason):
    result = je.evaluate_until(KEY, env, Constant(), half_width=0.01, max_runs=2000, **options)
    assert (result.returns.shape[1], result.stopping.reason) == (64, reason)


def test_a_budget_that_ends_before_any_goal_counts_is_refused():
    with pytest.raises(ValueError, match="max_runs=1,000 could never meet"):
        je.evaluate_until(KEY, Noisy(), Constant(), half_width=5, max_runs=1000)


def test_an_interrupt_hands_back_what_was_played(monkeypatch):
    def interrupted(evaluation, first_run=None, num_runs=None, play=je.Evaluation.play):
        if first_run == 128:
            raise KeyboardInterrupt
        return play(evaluation, first_run=first_run, num_runs=num_runs)

    monkeypatch.setattr(stopping, "runs_worth_a_call", lambda job: 128)
    monkeypatch.setattr(je.Evaluation, "play", interrupted)
    result = je.evaluate_until(KEY, Noisy(), Constant(), half_width=0.01, max_runs=2000)
    assert result.stopping.reason == "interrupted"
    assert_array_equal(result.returns, play(0, 128).returns)


@pytest.mark.slow
def test_a_saved_result_keeps_its_sequence(tmp_path):
    result = je.evaluate_until(KEY, Noisy(), Constant(), half_width=0.2, max_runs=128, metric="up")
    result.save(tmp_path / "result.npz")
    loaded = je.load_result(tmp_path / "result.npz")
    assert str(loaded) == str(result)
    assert "confidence sequence" in " ".join(loaded.table().notes)
    assert loaded.interval("up").high > result.replace(stopping=None).interval("up").high


@pytest.mark.slow
@pytest.mark.parametrize(("action", "reason"), [(5, "difference"), (0, "margin")])
def test_a_comparison_ends_in_a_difference_or_within_the_margin(action, reason):
    first, second = Noisy(), Constant(1)
    found = je.compare_until(KEY, first, Constant(action), second, min_runs=64, max_runs=10_000, margin=0.35)
    assert found.stopping.reason == reason
    assert found.difference.low < (action - 1) / 10 < found.difference.high
    assert found.num_runs < 1000


@pytest.mark.slow
def test_a_difference_without_spread_never_ends_a_comparison():
    found = je.compare_until(KEY, Noisy(), Constant(), Constant(), min_runs=64, max_runs=128, margin=1.0)
    assert found.stopping.reason == "max_runs"


@pytest.mark.slow
def test_many_tasks_with_one_run_each_get_a_band():
    returns = np.random.default_rng(0).normal(size=(1000, 1, 3))
    result = result_of(returns)
    assert_allclose(result.curves(population=True), returns[:, 0], atol=1e-6)
    assert_allclose(result.curves(percentiles=(10, 90)), np.percentile(returns[:, 0], (10, 90), 0), atol=1e-5)
    ax = je.report.plot_adaptation(result, population=True, ax=Figure().subplots())
    band = ax.collections[0].get_paths()[0].vertices
    assert_allclose(np.ptp(band[band[:, 0] == 1, 1]), np.ptp(ends_of_a_mean(returns[:, 0, 0])), rtol=1e-3)
