"""Units, parts and comparisons of results."""

import dataclasses

import jax
import numpy as np
import pytest
import scipy.stats

import jaxeval as je
from jaxeval.envs import kuhn
from tests.fakes import Constant, Counter, Counting, Echo, result_of, stacked
from tests.support import KEY, assert_mean_interval, compilations

RETURNS = np.random.default_rng(0).normal(size=(4, 5, 3))


@pytest.mark.slow
def test_the_unit_is_the_run_or_on_request_the_opponent():
    result = result_of(RETURNS)
    assert_mean_interval(result.interval(), RETURNS.mean((0, 2)))
    assert_mean_interval(result.interval(population=True), RETURNS.mean((1, 2)))
    np.testing.assert_allclose(result.scores(), RETURNS.mean(2).T, atol=1e-6)
    np.testing.assert_allclose(result.curves(), RETURNS.mean(0), atol=1e-6)
    assert "over 5 runs" in str(result)
    assert "also over the opponents" in str(result.table(population=True))


@pytest.mark.slow
def test_more_episodes_do_not_shrink_an_interval_over_seeds():
    result = stacked([result_of(np.full((1, 10, 100), score)) for score in (0, 0, 10, 10)])
    with pytest.raises(ValueError, match="with_axes"):
        result.interval()
    interval = result.with_axes("seed").interval()
    assert (interval.high - 5) / scipy.stats.t.ppf(0.975, 3) == pytest.approx(2.887, abs=1e-3)
    assert "over 4 seeds" in str(result.with_axes("seed"))


@pytest.mark.slow
def test_checkpoints_stay_apart_in_either_order():
    returns = np.random.default_rng(0).normal(size=(2, 3, 4, 5, 3))  # [checkpoint, seed, ...]
    result = stacked([stacked([result_of(one, seed=i) for i, one in enumerate(seeds)]) for seeds in returns])
    swapped = jax.tree.map(lambda leaf: leaf.swapaxes(0, 1), result).with_axes("seed", "checkpoint")
    for one in (result.with_axes("checkpoint", "seed"), swapped):
        assert_mean_interval(one.interval(), returns.mean((2, 3, 4)).T)
        assert_mean_interval(one.at_checkpoint(1).interval(), returns[1].mean((1, 2, 3)))
        np.testing.assert_allclose(one.table().to_pandas()["return"], returns.mean((1, 2, 3, 4)), atol=1e-6)


@pytest.mark.slow
def test_results_by_group_and_by_seat():
    pool = je.Pool.of([Constant(1), Constant(2), Constant(4)], group=["a", "b", "a"], labels=[7, 8, 9])
    result = je.evaluate(KEY, Echo(length=1), Constant(), pool, seat="all", num_runs=2)
    result = result.replace(returns=result.seat_returns[..., 0])
    part = result.by_group()["a"]
    assert (part.names, part.labels.tolist()) == (("0", "2") * 2, [7, 9] * 2)
    assert part.opponents[:, 0, 0].tolist() == [0, 2] * 2
    assert part.by_seat()[1].returns[:, 0, 0].tolist() == [1, 4]
    totals = result.table().to_pandas().iloc[6:]
    assert totals[["group", "seat"]].to_numpy().tolist() == [
        ["a", "all"],
        ["b", "all"],
        ["all", "0"],
        ["all", "1"],
        ["all"] * 2,
    ]
    np.testing.assert_allclose(totals["return"], [5 / 4, 1, 0, 7 / 3, 7 / 6], rtol=1e-6)


@pytest.mark.slow
def test_switch_response_of_a_result():
    result = je.evaluate(
        KEY,
        Echo(length=1),
        Constant(),
        [Counting("run")] * 2,
        num_episodes=8,
        num_runs=3,
        switching=je.Schedule([5, 3]),
    )
    response = result.switch_response(result.seat_returns[..., 1], window=1, span=3)
    assert (response.curve.estimate.tolist(), response.num_switches) == ([4, 0, 1, 2], 6)


@pytest.mark.slow
def test_a_comparison_has_the_interval_of_the_differences():
    other = RETURNS + np.random.default_rng(1).normal(0.1, 0.1, RETURNS.shape)
    comparison = je.compare(result_of(other), result_of(RETURNS), names=("new", "old"))
    assert_mean_interval(comparison.difference, (other - RETURNS).mean((0, 2)))
    assert_mean_interval(comparison.by_case, (other - RETURNS).mean(2).T, 1 - 0.05 / 4)
    assert comparison.win_rate == pytest.approx(np.mean(other.mean(2) > RETURNS.mean(2)))
    assert comparison.table().to_pandas()["difference low"].iloc[-1] == comparison.difference.low
    assert "new minus old" in str(comparison)


@pytest.mark.slow
def test_a_comparison_says_whose_episodes_were_cut_short():
    whole = result_of(np.ones((2, 3, 1)))
    notes = je.compare(whole, whole.replace(truncated=np.ones((2, 3, 1), bool)), names=("a", "b")).table().notes
    assert [note for note in notes if "truncated" in note] == [
        "b: all episodes were truncated, and count with their return so far."
    ]


def test_the_totals_of_a_table():
    result = result_of(np.arange(8).reshape(4, 2, 1), group=["x", "x", "y", "y"])
    frame = result.table().totals().to_pandas()
    assert (frame["group"].tolist(), frame["return"].tolist()) == (["x", "y", "all"], [1.5, 5.5, 3.5])
    with pytest.raises(ValueError, match="no rows that sum up"):
        result_of(np.ones((1, 2, 1))).table().totals()


def test_an_agent_against_itself_differs_by_exactly_nothing():
    difference = je.compare(result_of(RETURNS), result_of(RETURNS)).difference
    assert (difference.estimate, difference.no_spread) == (0, True)


@pytest.mark.slow
def test_unlike_results_are_not_paired():
    with pytest.raises(ValueError, match="differ in numbers of runs, 5 against 4"):
        je.compare(result_of(RETURNS), result_of(RETURNS[:, :4]))
    with pytest.raises(ValueError, match=r"\('', 'c'\) against \('', 'd'\)"):
        je.compare(result_of(RETURNS, names=list("abcd")), result_of(RETURNS, names=list("abdc")))


@pytest.mark.slow
def test_cross_play_matches_exact_values_in_both_seats():
    agents, opponents = kuhn.train_pool(6), kuhn.eval_pool(6)
    agents = [agents[0], agents[1], agents[2]]
    played = je.cross_play(KEY, kuhn.KuhnPoker(), agents, opponents, seat="all", num_runs=200, num_episodes=20)
    exact = np.array([[kuhn.expected_return(agent, opponents, seat) for agent in agents] for seat in range(2)])
    for seat, values in ((0, exact[0]), (1, exact[1]), (None, exact.mean(0))):
        cells = played.matrix(seat=seat)
        assert (abs(cells.estimate - values) < cells.high - cells.low).all()


@pytest.mark.slow
def test_cross_play_traces_by_kind_and_compiles_once():
    traces = []

    class Traced(Echo):
        def reset(self, key):
            traces.append(None)
            return 0

    def play(count):
        traces.clear()
        agents = {"counting": Counting(), **{f"plays {i}": Constant(i) for i in range(count)}}
        return je.cross_play(KEY, Traced(), agents, [Constant(7), Counting(), Constant(9)]), len(traces)

    with compilations() as compiled:
        played, _ = play(2)
    assert sum("play_as_one_program" in name for name in compiled) == 1
    assert play(30)[1] == play(2)[1] == 1
    assert played.matrix().estimate[:, 0].tolist() == [3, 0, 3]
    assert played.result.by_group()["plays 1"].seat_returns[:, 0, 0, 1].tolist() == [21, 3, 27]
    assert "plays 1" in str(played)
    assert played.result.opponents[:, 0, 0].tolist() == [0, 1, 2] * 3
    with pytest.raises(ValueError, match="several cases"):
        played.result.interval(population=True)


@pytest.mark.slow
def test_luck_is_shared_only_by_cases_in_the_same_place():
    whole, part = (
        result_of(RETURNS, names=list("abab"), group=list("xxyy")),
        result_of(RETURNS[2:], names=list("ab"), group="y"),
    )
    assert "No common random numbers" in str(je.compare(whole.by_group()["y"], part.replace(digests=whole.digests[2:])))
    with pytest.raises(ValueError, match="differ in pools"):
        je.compare(part, part.replace(protocol=dataclasses.replace(part.protocol, pool="test6")))


@pytest.mark.slow
def test_every_index_in_a_part_resolves():
    members = {name: Constant(action) for name, action in zip("abc", (1, 2, 4), strict=True)}
    pool = je.Pool.of(members, group=["x", "y", "x"], labels=[1, 2, 4])
    whole = je.evaluate(
        KEY, Echo(length=1), Constant(), pool, seat="all", num_episodes=2, switching=je.Schedule([1, 1])
    )
    for part in (whole.by_seat()[0], whole.by_group()["y"].by_seat()[0], whole.by_seat()[0].by_group()["x"]):
        played = part.seat_returns[..., 1].ravel().tolist()
        assert [members[part.opponent_names[index]].action for index in part.opponents.ravel()] == played
        assert part.opponent_labels[part.opponents].ravel().tolist() == played


@pytest.mark.slow
def test_the_states_of_tasks_of_several_kinds():
    class Drawn(Counter):
        def render_text(self, state):
            return f"count {state}"

    tasks = je.Pool.of([Drawn(max_steps=1), Drawn(max_steps=2)], group=["x", "y"])
    result = je.evaluate(KEY, tasks, Constant(), record=True)
    assert [result.states(case).tolist() for case in range(2)] == [[0, 1], [0, 1, 2]]
    assert result.by_group()["y"].states().tolist() == [0, 1, 2]
    with pytest.raises(TypeError, match=r"tasks\[case\]"):
        je.report.step_through(tasks, result.states(1))
    assert je.report.step_through(tasks[1], result.states(1)) is None


def test_a_metric_is_a_name_a_field_or_an_array():
    result = result_of(RETURNS)
    assert result.interval("lengths").estimate == 1
    for metrics, header in (([2 * RETURNS], "metric 1"), (2 * RETURNS, "metric 1"), ({"twice": 2 * RETURNS}, "twice")):
        assert result.table(metrics).to_pandas()[header].iloc[-1] == pytest.approx(2 * RETURNS.mean())
    assert result.table(["lengths", "truncated"]).to_pandas()["truncated low"].iloc[-1] == 0


def test_a_nan_metric_is_explained():
    broken = RETURNS.copy()
    broken[2, 3, 1] = np.nan
    note = "'speed' is NaN or infinite in 1 of 60 episodes that were valid. The first is case 2 (opponent 2), run 3"
    assert note in str(result_of(RETURNS, {"speed": broken}).table(["speed"]))
    assert note in str(result_of(RETURNS).table({"speed": broken}))
    assert "Not finite" not in str(result_of(broken, {"speed": broken}))


@pytest.mark.slow
def test_only_what_a_game_gives_as_bools_is_known_to_be_a_flag():
    class Flagged(Counter):
        max_metrics = ("flag",)

        def step(self, key, state, actions):
            return state, je.Outcome(np.zeros(1), True, metrics={"flag": False, "count": True, "number": 0.0})

    result = je.evaluate(KEY, Flagged(), Constant(), num_runs=100)
    reach = scipy.stats.binomtest(0, 100).proportion_ci(method="exact").high
    assert (result.interval("flag").low, result.interval("flag").high) == pytest.approx((0, reach), abs=1e-6)
    assert np.isnan([result.interval(metric).high for metric in ("count", "number", None)]).all()
    assert "return never varied in 1 row. Without bounds" in str(result)
