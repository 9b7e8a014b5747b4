"""How varied a pool is."""

import importlib
import itertools

import numpy as np
import pytest

import jaxeval as je
from jaxeval.diagnostics import diversity, most_varied
from tests.fakes import Constant, result_of


def with_events(counts):
    """Takes `[partner, event]`."""
    return result_of(
        np.zeros((len(counts), 1, 1)), {f"event {i}": one[:, None, None] for i, one in enumerate(np.transpose(counts))}
    )


def test_the_worked_example():
    assert diversity(with_events([[2.0, 0, 0], [1, 30, 0]])) == pytest.approx(1 * 1.25 - 0.5**2)
    assert diversity(with_events([[2.0, 0, 1], [1, 30, 0], [2, 0, 1]])) == 0


def test_a_metric_by_seat_is_read_for_the_partner_or_the_agent():
    by_seat = np.reshape([[[1.0, 4], [1, 0]], [[1, 0], [1, 3]]], (2, 2, 1, 1, 2))  # [event, partner, ..., seat]
    result = result_of(np.zeros((2, 1, 1)), dict(zip("ab", by_seat, strict=True)))
    assert (diversity(result), diversity(result, whose="agent")) == (1, 0)
    assert result.table(["a"]).to_pandas()[["a[0]", "a[1]"]].to_numpy().tolist() == [[1, 4], [1, 0], [1, 2]]


@pytest.mark.parametrize("most_subsets", [1000, 1])
def test_the_most_varied_are_those_of_brute_force(most_subsets, monkeypatch):
    monkeypatch.setattr(importlib.import_module("jaxeval.diagnostics.diversity"), "_MOST_SUBSETS", most_subsets)
    counts = np.random.default_rng(0).exponential(size=(9, 6))
    rows, pool = counts / counts.max(0), je.Pool.stacked(Constant(np.arange(9)))
    best = max(itertools.combinations(range(9), 4), key=lambda one: np.linalg.det(rows[list(one)] @ rows[list(one)].T))
    assert [member.action for member in most_varied(with_events(counts), pool, 4)] == list(best)
    with pytest.raises(ValueError, match="only 6 of the partners"):
        most_varied(with_events(counts), pool, 7)
