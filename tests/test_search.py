"""Worst cases, against minima that are known."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import jaxeval as je
from jaxeval.envs import kuhn
from jaxeval.search import find_worst
from tests.fakes import Constant, Counter
from tests.support import KEY, compilations

BOTTOM = np.float32([0.3, -0.5, 1.2])


class Bowl(Counter):
    """Pays the squared `offset` and noise, or NaN where its first entry is below `edge`."""

    offset: jax.Array = None
    edge: float = -np.inf
    max_steps: int = 1

    def step(self, key, state, actions):
        reward = jnp.sum(self.offset**2) + jax.random.normal(key)
        reward = jnp.where(self.offset[0] < self.edge, jnp.nan, reward)
        return state, je.Outcome(reward[None], True, metrics={"first": self.offset[0]})


def bowl(bottom=BOTTOM, edge=-np.inf, shared=True):
    bottom, edge = jnp.asarray(bottom), jnp.float32(edge)

    def play(key, params):
        tasks = je.Pool.stacked(jax.vmap(lambda row: Bowl(offset=row - bottom, edge=edge))(params))
        return je.evaluate(key, tasks, Constant(), num_runs=50, share_randomness=shared)

    return play


def search(play, key=KEY, **options):
    return find_worst(key, play, [-2, -2, -2], 2, **options)


@pytest.mark.slow
def test_it_finds_the_bottom_and_distinct_cases_around_it():
    found = search(bowl(), names=["x", "y", "z"])
    assert_allclose(found.params, BOTTOM, atol=0.01)
    assert_array_equal(found.cases[0], found.params)
    gaps = np.sqrt(np.mean(((found.cases - found.cases[:, None]) / 4) ** 2, -1))
    assert gaps[np.triu_indices(4, 1)].min() >= 0.25 - 1e-6
    assert_allclose(found.case_scores.estimate, np.sum((found.cases - BOTTOM) ** 2, -1), atol=4 / 500**0.5)
    assert ",x,y,z," in found.table().to_csv()
    assert len(found.plot(Figure().subplots()).lines[0].get_xdata()) == 100


@pytest.mark.slow
def test_the_figure_is_not_that_of_the_luckiest_candidate():
    founds = [search(bowl(shared=False), jax.random.key(seed)) for seed in range(8)]
    truths = np.array([np.sum((one.params - BOTTOM) ** 2) for one in founds])
    assert truths.max() < 0.02
    assert max(one.scores.min() for one in founds) < -0.3
    assert abs(np.mean([one.score.estimate for one in founds] - truths)) < 4 / (8 * 50) ** 0.5


@pytest.mark.slow
def test_another_closure_compiles_nothing_and_is_not_taken_for_the_first():
    search(bowl())
    play = bowl(-BOTTOM)
    with compilations() as compiled:
        assert_allclose(search(play).params, -BOTTOM, atol=0.01)
    assert compiled == []


def test_invalid_candidates_are_counted_and_never_win():
    found = search(bowl(edge=0.5))
    assert found.cases[:, 0].min() >= BOTTOM[0] + 0.5 - 1e-6
    assert_allclose(found.params, BOTTOM + np.array([0.5, 0, 0]), atol=0.05)
    assert found.num_invalid == np.isnan(found.scores).sum() > 0
    assert f"Invalid: {found.num_invalid:,} of 6,400" in str(found)
    with pytest.raises(ValueError, match="No candidate can win: 6,400 of the 6,400"):
        search(bowl(edge=10))


@pytest.mark.slow
def test_a_negated_metric_finds_the_highest_value_on_the_face_of_the_box():
    assert search(bowl(), metric=lambda result: -result.metrics["first"]).params[0] == 2


@pytest.mark.sweep
def test_under_vmap():
    found = jax.vmap(lambda bottom: search(bowl(bottom)).params)(bottoms := np.stack([BOTTOM, -BOTTOM]))
    assert_allclose(found, bottoms, atol=0.01)


@pytest.mark.usefixtures("optimised")
@pytest.mark.sweep
def test_against_kuhn_strategies_it_finds_the_exact_worst_case():
    for chances in np.random.default_rng(0).random((3, 6), np.float32):
        strategy = kuhn.Strategy(chances, chances)

        def play(key, params, strategy=strategy):
            pool = je.Pool.stacked(kuhn.opponent(*params.T))
            return je.evaluate(key, kuhn.KuhnPoker(), strategy, pool, num_runs=1000, share_randomness=True)

        found = kuhn.opponent(*find_worst(KEY, play, np.zeros(6), 1).params)
        assert_allclose(kuhn.expected_return(strategy, found), -kuhn.best_response_value(strategy, 1), atol=0.005)


@pytest.mark.parametrize(("low", "high"), [([], []), ([1, 0], [0, 1]), (0, 0), (0, np.inf), ([0, 0], [1, 1, 1])])
def test_bad_bounds_are_refused_before_anything_is_played(low, high):
    with pytest.raises(ValueError, match=r"^low "):
        find_worst(KEY, None, low, high)


def test_a_result_without_a_case_for_each_candidate_is_refused():
    with pytest.raises(ValueError, match=r"Pool\.stacked"):
        search(lambda key, params: bowl()(key, params[:1]))
