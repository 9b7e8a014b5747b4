"""Axes with names and labels: naming, stacking, selecting and choosing along them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxeval as je
from tests.fakes import Constant, Counter, Echo, result_of
from tests.support import KEY, assert_mean_interval, ends_of_a_mean

STEPS = [1000, 2000, 4000]
RETURNS = np.random.default_rng(0).normal(size=(4, 3, 2, 6, 1))  # [seed, checkpoint, case, run, episode]


def by_seed(returns, shared=False, **options):
    return je.stack([result_of(one, seed=0 if shared else i, **options) for i, one in enumerate(returns)], "seed")


def sweep(returns=RETURNS, axis="checkpoint"):
    return je.stack({step: by_seed(returns[:, i]) for i, step in enumerate(STEPS)}, axis)


def unnamed(result):
    return result.replace(axes=(), labels_by_axis=())


def play(key, action):
    pool = je.Pool.of({"a": Constant(1), "b": Constant(2), "c": Constant(4)}, group=["x", "y", "x"], labels=[7, 8, 9])
    return je.evaluate(key, Echo(length=1), Constant(action), pool, seat="all", num_runs=2, record=True)


@pytest.mark.slow
@pytest.mark.oldest
def test_stacking_gives_what_vmap_gives():
    keys, actions = jax.random.split(KEY, 2), jnp.array([3, 5])
    mapped = jax.vmap(play)(keys, actions).with_axes(rate=jnp.array([3e-4, 1e-3]))
    stacked = je.stack({3e-4: play(keys[0], actions[0]), 1e-3: play(keys[1], actions[1])}, "rate")
    assert mapped.axis_labels == {"rate": (3e-4, 1e-3)}
    assert jax.tree.structure(stacked) == jax.tree.structure(mapped)
    jax.tree.map(assert_array_equal, stacked, mapped)
    jax.tree.map(assert_array_equal, mapped.select(rate=1e-3), play(keys[1], actions[1]))


@pytest.mark.slow
def test_cases_are_selected_by_name_group_and_seat():
    result = play(KEY, jnp.int32(3))
    part = result.select(opponent=["c", "a"], seat=0)
    assert (part.names, part.seats, part.labels.tolist()) == (("c", "a"), (0, 0), [9, 7])
    assert part.trajectory.actions[1][:, 0, 0, 0].tolist() == [4, 1]
    assert part.opponent_labels[part.opponents[:, 0, 0]].tolist() == [9, 7]
    assert result.select(group="x", seat=[1, 0]).seats == (1, 1, 0, 0)


@pytest.mark.slow
def test_a_list_keeps_the_axis_and_labels_are_saved(tmp_path):
    sweep().select(checkpoint=[4000, 1000], seed=[3, 1]).save(tmp_path / "part.npz")
    part = je.load_result(tmp_path / "part.npz")
    assert part.axis_labels == {"checkpoint": (4000, 1000), "seed": (3, 1)}
    assert_allclose(part.select(checkpoint=4e3, seed=3).returns, RETURNS[3, 2], rtol=1e-6)


@pytest.mark.slow
def test_every_further_axis_stays_apart():
    result = je.stack({"slow": sweep(), "fast": sweep(RETURNS + 1)}, "rate")
    assert_mean_interval(result.interval(), RETURNS.mean((2, 3, 4))[:, None] + np.array([0, 1])[:, None])
    rows = result.table().to_pandas()
    assert rows[["rate", "checkpoint"]].to_numpy().tolist()[2:4] == [["slow", "4000"], ["fast", "1000"]]
    frame = result.to_pandas().query("rate == 'fast' and checkpoint == 2000 and seed == 3 and opponent == '1'")
    assert_allclose(frame["return"], RETURNS[3, 1, 1, :, 0] + 1, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda result: result.with_axes("seed", "rate", "size"), "one name for each"),
        (lambda result: unnamed(result).with_axes("seed", "seed"), "a name of its own"),
        (lambda result: result.with_axes("seed", "checkpoint"), "keep those names"),
        (lambda result: unnamed(result).with_axes("run", "seed"), "training runs are 'seed'"),
        (lambda result: result.with_axes(checkpoint=[1, 2], seed=None), "has 3 entries"),
        (lambda result: result.with_axes(checkpoint=[1, 2, 2], seed=None), "label 2 twice"),
        (lambda result: result.select(checkpoint=3000), "no checkpoint 3000. Choose from 1000, 2000, 4000"),
        (lambda result: result.select(step=1000), "no axis 'step'"),
        (lambda result: result.select(checkpoint=[]), "no label"),
        (lambda result: result.select(run=[0, 2]), "consecutive"),
        (lambda result: result.select(run=0).best("checkpoint"), "Evaluate more runs"),
        (lambda result: je.stack([result, result], "seed"), "a name of its own"),
        (
            lambda result: je.stack({"a": result, "b": result.select(run=0)}, "x"),
            "'a' and 'b' differ in numbers of runs",
        ),
        (lambda result: je.stack([result, result.select(checkpoint=[1000])], "x"), "differ in labels"),
        (lambda result: je.stack([result, result.select(opponent=[1, 0])], "x"), "name"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call(sweep())


@pytest.mark.slow
def test_other_opponents_under_the_same_names_do_not_stack():
    results = [je.evaluate(KEY, Echo(), Constant(), [Constant(action)]) for action in (1, 2)]
    with pytest.raises(ValueError, match=r"opponents differ.*allow_unlike"):
        je.stack(results, "seed")
    assert je.stack(results, "opponent's action", allow_unlike=True).seat_returns[..., 1].ravel().tolist() == [3, 6]


@pytest.mark.slow
def test_each_seed_chooses_its_checkpoint_on_runs_that_are_left_out():
    winners = RETURNS[..., :3, :].mean((2, 3, 4)).argmax(1)
    for best in (sweep().best("checkpoint"), jax.jit(lambda result: result.best("checkpoint"))(sweep())):
        assert best.axes == ("seed",)
        assert best.chosen.tolist() == [STEPS[winner] for winner in winners]
        assert_allclose(best.returns, RETURNS[np.arange(4), winners, :, 3:], rtol=1e-6)
        assert best.protocol.first_run == 3
    assert "chosen on 3 of the runs" in str(best)


@pytest.mark.slow
def test_half_of_the_seeds_choose_a_setting_for_the_others(tmp_path):
    sweep(axis="rate").best("rate").save(tmp_path / "best.npz")
    best, winner = je.load_result(tmp_path / "best.npz"), RETURNS[:2].mean((0, 2, 3, 4)).argmax()
    assert (best.chosen, best.axis_labels) == (STEPS[winner], {"seed": (2, 3)})
    assert_allclose(best.returns, RETURNS[2:, winner], rtol=1e-6)


@pytest.mark.slow
def test_seeds_with_one_key_choose_on_other_runs_too():
    result = je.stack([by_seed(RETURNS[:, i], shared=True) for i in range(3)], "rate")
    assert result.best("rate").returns.shape == (2, 2, 3, 1)


def test_one_invalid_episode_leaves_the_best_checkpoint_unknown():
    returns = RETURNS.copy()
    returns[:, 1] = 100
    returns[2, 1, 0, 0] = np.nan
    with pytest.raises(ValueError, match="checkpoint 2000, seed 2"):
        sweep(returns).best("checkpoint")
    assert jax.jit(lambda result: result.best("checkpoint"))(sweep(returns)).invalid.all()


@pytest.mark.slow
def test_seeds_with_one_key_add_the_error_over_runs():
    returns = RETURNS[:, 0]
    margins = [np.array(ends_of_a_mean(returns.mean(axes))) - returns.mean() for axes in ((1, 2, 3), (0, 1, 3))]
    shared = by_seed(returns, shared=True)
    for interval in (shared.interval(), jax.jit(lambda result: result.interval())(shared)):
        assert_allclose([returns.mean() - interval.low, interval.high - returns.mean()], np.hypot(*margins), rtol=1e-4)
    assert "Seeds share a key" in str(shared)
    assert np.isnan(shared.select(run=0).interval().low)


@pytest.mark.slow
def test_seeds_are_never_paired_and_may_differ_in_number():
    ours, theirs = RETURNS[:, 0], RETURNS[:3, 1]
    found = je.compare(by_seed(ours), by_seed(theirs)).difference
    below = ours.mean() - ends_of_a_mean(ours.mean((1, 2, 3)))[0]
    above = ends_of_a_mean(theirs.mean((1, 2, 3)))[1] - theirs.mean()
    assert_allclose(found.low, ours.mean() - theirs.mean() - np.hypot(below, above), rtol=1e-4)
    assert je.compare(by_seed(ours), by_seed(ours + 0.01)).difference.high > 0.1


@pytest.mark.slow
def test_runs_are_paired_where_all_seeds_share_a_key():
    luck = 100 * np.random.default_rng(1).normal(size=(6, 1))
    ours, theirs = (by_seed(RETURNS[:, i] + luck, shared=True) for i in (0, 1))
    difference = je.compare(ours, theirs).difference
    assert difference.high - difference.low < 5 < 50 < ours.interval().high - ours.interval().low


@pytest.mark.slow
def test_the_agents_of_a_pool_can_be_the_seeds():
    agents = {"s1": Constant(1), "s2": Constant(2), "s3": Constant(3)}
    alone = je.evaluate(KEY, Counter(length=1), agents, num_runs=2)
    assert "not variation between training seeds" in str(alone)
    crossed = je.cross_play(KEY, Echo(length=1), agents, {"a": Constant(7), "b": Constant(9)}, seat="all", num_runs=2)
    for result in (alone.with_axes("seed"), crossed.with_axes("seed")):
        assert result.axis_labels == {"seed": ("s1", "s2", "s3")}
        assert (result.interval().low, result.interval().high) == pytest.approx((2 - 2.484, 2 + 2.484), abs=1e-3)
        assert "over 3 seeds" in str(result)
        assert "share a key" not in str(result)
    assert_array_equal(result.select(seed="s2").seat_returns, crossed.row("s2").seat_returns)


def test_a_member_of_two_groups_counts_once():
    members = [Constant(action) for action in (1, 2, 4, 9)]
    pool = je.Pool.of(members, group="all") + je.Pool.of(members[2:], group="strong")
    result = je.evaluate(KEY, Echo(length=1), Constant(), pool, num_runs=2)
    assert_mean_interval(result.interval(result.seat_returns[..., 1], population=True), [1, 2, 4, 9])
