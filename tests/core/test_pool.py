import numpy as np
import pytest

import jaxeval as je
from tests.fakes import Constant, Counting


def test_members_of_mixed_kinds_keep_their_order():
    pool = je.Pool.of({"a": Constant(1), "b": Counting(), "c": Constant(3)}, group="test", labels=[7, 8, 9])
    assert (len(pool), len(pool.kinds), pool.names, pool.groups) == (3, 2, ("a", "b", "c"), ("test",) * 3)
    assert [type(member) for member in pool] == [Constant, Counting, Constant]
    assert (pool["c"].action, pool[0].action) == (3, 1)


def test_a_slice_keeps_names_and_labels_and_drops_unused_kinds():
    pool = je.Pool.of([Counting(), Constant(1), Counting(), Constant(3)], group="test", labels=[6, 7, 8, 9])
    part = pool[::-2]
    assert (part.names, part.groups, part.labels.tolist()) == (("3", "1"), ("test", "test"), [9, 7])
    assert ([member.action for member in part], len(part.kinds)) == ([3, 1], 1)
    with pytest.raises(ValueError, match="empty"):
        pool[4:]


def test_overlapping_groups_repeat_a_member():
    train = je.Pool.of({"a": Constant(1), "b": Counting()}, group="train", labels=[0, 1])
    both = train + je.Pool.of({"b": Counting(), "c": Constant(3)}, group="test", labels=[1, 2])
    assert (both.names, len(both.kinds), both[3].action) == (("a", "b", "b", "c"), 2, 3)
    assert both.labels.tolist() == [0, 1, 1, 2]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: je.Pool.of([]), "empty"),
        (lambda: je.Pool.stacked(Constant(np.zeros(0))), "empty"),
        (lambda: je.Pool.of([Constant()] * 2, names=["a", "a"]), "Duplicate name: 2 members are called 'a'"),
        (lambda: je.Pool.of([Constant()] * 2, names=["a"]), "each of the 2 members, got 1"),
        (lambda: je.Pool.of([Constant()] * 2, labels=[1, 2, 3]), "leading axis of 2"),
        (lambda: je.Pool.stacked((Constant(np.zeros(2)), Constant(np.zeros(3)))), "same leading axis"),
        (lambda: je.Pool.of([Constant("left")]), r"Constant\.action is a str"),
    ],
)
def test_bad_pools(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build()


def test_a_list_or_flags_give_a_pool_and_a_pool_can_be_regrouped():
    pool = je.Pool.of({"a": Constant(1), "b": je.RandomAgent(), "c": Constant(3)}, labels=[7, 8, 9])
    for part in (pool[[0, -1]], pool[["a", "c"]], pool[np.array([0, 2])], pool[np.array([True, False, True])]):
        assert (part.names, part.labels.tolist(), part[1].action) == (("a", "c"), [7, 9], 3)
    regrouped = je.Pool.of(pool, group="train")
    assert (regrouped.names, regrouped.groups, regrouped.labels.tolist()) == (pool.names, ("train",) * 3, [7, 8, 9])
