"""From a sweep's table to its worst episode."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import jaxeval as je
from jaxeval import report, wrappers
from jaxeval.cli import main
from jaxeval.envs import kuhn
from tests.fakes import Constant, Counter, result_of
from tests.support import KEY, assert_mean_interval

RETURNS = np.random.default_rng(0).normal(size=(4, 5, 2))


@pytest.mark.slow
def test_returns_relative_to_a_case():
    result = result_of(RETURNS, names=["0.2", "nominal", "0.1", "0.4"]).relative_to("nominal")
    assert_mean_interval(result.select(opponent="0.4").interval(), (RETURNS[3] - RETURNS[1]).mean(1))
    assert str(result.select(opponent="nominal").interval()) == "0 [0, 0] (no spread)"
    assert "differences from nominal" in str(result)
    (line,) = report.plot_sweep(result, [0.2, 0, 0.1, 0.4], ax=Figure().subplots()).lines
    assert_allclose(
        line.get_xydata().T, [[0, 0.1, 0.2, 0.4], (RETURNS - RETURNS[1]).mean((1, 2))[[1, 2, 0, 3]]], atol=1e-6
    )
    with pytest.raises(ValueError, match="no opponent 'bare'"):
        result.relative_to("bare")


def test_each_group_has_its_own_baseline_and_line():
    result = result_of(RETURNS, names=list("abab"), group=list("xxyy")).relative_to("a")
    assert_allclose(result.returns, RETURNS - RETURNS[[0, 0, 2, 2]], atol=1e-6)
    assert len(report.plot_sweep(result, [0, 1], ax=Figure().subplots()).lines) == 2
    with pytest.raises(ValueError, match="each of the 4 members"):
        report.plot_sweep(result, [0, 1, 2])


def test_invalid_episodes_are_the_worst_and_then_the_lowest():
    returns = np.zeros((2, 3, 2))
    returns[1, 2, 0], returns[0, 1, 1], returns[1, 0, 1] = -5, np.nan, -1
    result = result_of(returns, {"speed": -np.arange(12.0).reshape(2, 3, 2)})
    assert result.worst(4) == [(0, 1, 1), (1, 2, 0), (1, 0, 1), (0, 0, 0)]
    assert result.worst(2, "speed", higher_is_better=True) == [(0, 1, 1), (1, 2, 1)]
    assert len(result.worst(100)) == 12
    with pytest.raises(ValueError, match="with select"):
        je.stack([result], "seed").worst()


def test_the_worst_has_its_indices_in_the_result_that_is_asked():
    returns = np.zeros((4, 5, 2))
    returns[0, 0, 0], returns[3, 1, 1], returns[2, 4, 0] = -9, -5, -1
    result = result_of(returns, group=list("xxyy"))
    assert result.worst(2, group="y") == [(3, 1, 1), (2, 4, 0)]
    assert result.worst(run=range(3, 5)) == [(2, 4, 0)]
    curve = je.stack({10: result_of(returns - 1, group=list("xxyy")), 20: result}, "checkpoint")
    best = curve.best("checkpoint")
    assert curve.worst(checkpoint=best.chosen, group="y") == [(3, 1, 1)]
    assert result.select(group="y", run=range(1, 5)).worst() == [(1, 0, 1)]


def test_a_sweep_along_an_axis_has_the_mean_over_all_cases():
    result = je.stack({0.5: result_of(RETURNS - 1), 0: result_of(RETURNS)}, "std")
    (line,) = report.plot_sweep(result, "std", ax=Figure().subplots()).lines
    assert_allclose(line.get_xydata(), [[0, RETURNS.mean()], [0.5, RETURNS.mean() - 1]], atol=1e-6)
    with pytest.raises(ValueError, match="needs that axis"):
        report.plot_sweep(result, "delay")
    with pytest.raises(ValueError, match="Call it 'seed'"):
        je.stack([result], "Seeds")


@pytest.mark.slow
def test_a_sweep_that_mixes_strength_with_something_else_is_refused():
    sweep = [wrappers.random_actions(kuhn.KuhnPoker(), chance, seats=0) for chance in (0, 1)]
    with pytest.raises(ValueError, match="Each strength met another opponent"):
        report.plot_sweep(je.evaluate(KEY, sweep, kuhn.nash(), kuhn.eval_pool()[:2]), [0, 1])


def test_a_metric_inside_a_disturbance_changes_no_draw():
    env = kuhn.KuhnPoker()
    games = [wrappers.observation_noise(one, 1.0) for one in (env, wrappers.measured(env, one=lambda *_: 1.0))]
    assert_array_equal(*(game.observe(game.reset(KEY), 0) for game in games))


@pytest.mark.slow
def test_a_replay_goes_to_a_viewer_with_its_pool_of_tasks(capsys):
    class Drawn(Counter):
        def render_text(self, state):
            return f"count {state + self.bonus}"

    tasks = wrappers.sticky_actions([Drawn(max_steps=1), Drawn(bonus=-10.0, max_steps=2)], 0.5)
    ((case, run, _),) = je.evaluate(KEY, tasks, Constant(), num_runs=2).worst()
    report.step_through(tasks, je.replay(KEY, tasks, Constant(), case=case, run=run))
    assert [line for line in capsys.readouterr().out.splitlines() if "count" in line][-1] == "count -8.0"
    with pytest.raises(ValueError, match="no case 2"):
        je.replay(KEY, tasks, Constant(), case=2, run=0)


def test_the_command_line_shows_the_worst_episode(capsys):
    main(["watch", "kuhn", "--agent", "nash", "--episodes", "1", "--worst", "--runs", "5"])
    ((case, run, _),) = je.evaluate(KEY, kuhn.KuhnPoker(), kuhn.nash(), kuhn.eval_pool(), num_runs=5).worst()
    assert capsys.readouterr().out.endswith(f"return -2 (--case {case} --run {run} --episode 0)\n")
