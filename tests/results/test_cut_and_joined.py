"""Operations that are each right alone, in combination."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxeval as je
from jaxeval.envs import kuhn
from tests.fakes import Constant, Counter, Echo, result_of
from tests.support import KEY

pytestmark = pytest.mark.slow
POOL = je.Pool.of({"a": Constant(1), "b": Constant(2), "c": Constant(4)}, group=["x", "y", "x"])


def test_a_pool_of_seeds_stays_apart_from_its_checkpoints():
    by_step = {step: je.evaluate(KEY, Counter(), [Constant(step + seed) for seed in range(4)]) for step in (10, 20, 30)}
    result = je.stack(by_step, "checkpoint").with_axes("seed")
    assert result.axis_labels == {"checkpoint": (10, 20, 30), "seed": (0, 1, 2, 3)}
    assert_allclose(result.interval().estimate, 3 * np.array([11.5, 21.5, 31.5]))


def test_a_leagues_row_has_both_seats():
    played = je.league(KEY, kuhn.KuhnPoker(), {"a": je.RandomAgent(), "b": kuhn.nash()}, num_runs=50)
    row = played.row("a")
    assert row.seats == (0, 1)
    assert_allclose(row.interval().estimate, -played.row("b").interval().estimate, atol=1e-6)
    jax.tree.map(lambda ours, cells: assert_allclose(ours, cells[0, 1], atol=1e-6), row.interval(), played.matrix())


def test_seeds_of_a_cross_play_keep_the_pools_groups():
    result = je.cross_play(KEY, Echo(), [Constant(1), Constant(3)], POOL, seat="all", num_runs=2).with_axes("seed")
    assert result.groups[:3] == ("x", "y", "x")
    ceiling = je.evaluate(KEY, Echo(), Constant(4), POOL, seat="all", num_runs=2)
    assert je.Study({"ours": {"echo": result}}, bounds=(0, ceiling)).scores("ours").tolist() == [[0.25], [0.75]]


def test_the_worst_episode_of_a_part_is_the_one_that_replays():
    players = KEY, kuhn.KuhnPoker(), je.RandomAgent(), kuhn.eval_pool()
    part = je.evaluate(*players, num_runs=100, num_episodes=3).select(opponent=[7, 2, 5], run=range(50, 100))
    totals = np.broadcast_to(np.sum(part.returns, -1, keepdims=True), part.returns.shape)
    ((case, run, _),) = part.worst(metric=totals)
    assert totals[case, run, 0] == totals.min()
    assert_array_equal(je.replay(*players, of=part, case=case, run=run).returns[0, 0], part.returns[case, run])


def test_an_array_is_reordered_with_its_cases():
    result = result_of(np.zeros((3, 1, 1)), names="abc")
    assert result.worst(metric=np.reshape([5.0, 1, 3], (3, 1, 1)), opponent=["c", "a"]) == [(2, 0, 0)]


def test_seats_that_were_played_apart_join():
    whole = je.evaluate(KEY, Echo(), Constant(5), POOL, seat="all", num_runs=2)
    by_seat = {seat: je.evaluate(KEY, Echo(), Constant(5 + seat), POOL, seat=seat, num_runs=2) for seat in (1, 0)}
    for joined in (je.concatenate(by_seat.values()), je.stack(by_seat, "seat")):
        assert (joined.names, joined.seats, joined.groups) == (whole.names, whole.seats, whole.groups)
        assert joined.returns[:, 0, 0].tolist() == [15] * 3 + [18] * 3


def test_a_file_is_what_its_suffix_says(tmp_path):
    for saved in (je.Study({"ours": {"a": [1, 2]}}), result_of([[[1]]])):
        with pytest.raises(ValueError, match=r"ends in '\.pdf'"):
            saved.save(tmp_path / "table.pdf")
    assert not list(tmp_path.iterdir())
