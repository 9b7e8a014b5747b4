"""What a study's marks and intervals claim: which way is better, what is drawn together, and over what."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose

import jaxeval as je
from jaxeval import report
from tests.fakes import Constant, Echo, result_of
from tests.support import KEY, assert_mean_interval

pytestmark = pytest.mark.slow
RANDOM = np.random.default_rng(0)
COSTS = {"cheap": {"a": [10, 11, 12]}, "dear": {"a": [50, 51, 52]}}


def marks(study, row=0):
    columns = study.table().columns[1:]
    return [column.header for column in columns if column.marked is not None and column.marked[row]]


@pytest.mark.parametrize("direction", [{"bounds": (100, 0)}, {"higher_is_better": False}])
def test_the_cheapest_is_the_best(direction):
    study = je.Study(COSTS, metric="cost", **direction)
    assert marks(study) == marks(study, -1) == ["cheap"]
    assert study.compare("cheap", "dear").improvement.estimate == 1

    by_step = {
        step: result_of([[[0], [0]]], {"cost": np.full((1, 2, 1), cost)})
        for step, cost in ((1, 9.0), (2, 4.0), (3, 6.0))
    }
    result = je.stack(by_step, "checkpoint")
    assert (
        je.Study({"ours": {"a": result}}, metric="cost", **direction).table(checkpoint="best").columns[1].values[0] == 4
    )
    assert result.best("checkpoint", "cost", higher_is_better=False).chosen == 2


def test_an_unknown_direction_is_not_guessed():
    study = je.Study(COSTS, metric="cost")
    assert not marks(study)
    with pytest.raises(ValueError, match="unknown whether more 'cost' is better"):
        study.compare("cheap", "dear").improvement  # noqa: B018
    with pytest.raises(ValueError, match="say that less is better"):
        je.Study(COSTS, metric="cost", bounds=(100, 0), higher_is_better=True)


def test_each_rows_marks_are_welchs():
    scores = RANDOM.normal(size=(2, 40, 4)) + np.array([[[1.5]], [[0]]])  # [method, game, seed]
    columns = je.Study({name: dict(enumerate(own)) for name, own in zip("xy", scores, strict=True)}).table().columns
    is_tie = scipy.stats.ttest_ind(*scores, axis=1, equal_var=False).pvalue > 0.05
    assert 0 < is_tie.sum() < 40
    assert (columns[1].marked & columns[2].marked).tolist() == is_tie.tolist()


@pytest.mark.parametrize(("published", "expected"), [(50, ["paper", "ours"]), (0.99, ["ours"])])
def test_a_number_without_an_error_changes_no_other_mark(published, expected):
    cells = {"paper": je.Published(published), "ours": [0.95, 1, 1.05], "weak": [0.1, 0.2, 0.15]}
    assert marks(je.Study({name: {"a": cell} for name, cell in cells.items()})) == expected


def test_seeds_with_one_label_are_one_agent_in_any_order():
    by_seed = RANDOM.normal(size=5)
    in_order = {game: dict(enumerate(by_seed)) for game in range(8)}
    shuffled = {game: {int(seed): by_seed[seed] for seed in RANDOM.permutation(5)} for game in range(8)}
    together, reordered, apart = (
        je.Study({"ours": cells}, bounds=(0, 1), trained_apart=flag)
        for cells, flag in ((in_order, False), (shuffled, False), (in_order, True))
    )
    assert_mean_interval(together.aggregate("mean")["ours"], by_seed)
    assert str(reordered.aggregate()["ours"]) == str(together.aggregate()["ours"])
    widths = [one.high - one.low for one in (study.aggregate("mean")["ours"] for study in (together, apart))]
    assert widths[1] < widths[0] / 8**0.5
    assert "as one agent in all games" in str(together)
    assert "as one agent" not in str(apart)


def test_an_aggregate_allows_for_a_cell_whose_seeds_tie():
    failed = result_of(np.zeros((1, 2, 1))).replace(return_bounds=np.float32([[0, 1]]))
    cells = {
        "a": {seed: failed.replace(key_data=np.uint32([0, seed])) for seed in range(4)},
        "b": [0.5, 0.501, 0.499, 0.5],
    }
    study = je.Study({"ours": cells}, bounds=(0, 1))
    assert study.aggregate("mean")["ours"].high == pytest.approx(0.25 + (1 - 0.025**0.25) / 2, abs=0.01)


def test_a_profiles_bands_never_rise():
    ax = report.plot_profiles(je.Study({"ours": dict(enumerate(RANDOM.random((3, 4))))}, bounds=(0, 1)))
    corners = ax.collections[0].get_paths()[0].vertices
    for end in (np.min, np.max):
        ends = np.array([end(corners[corners[:, 0] == x, 1]) for x in np.unique(corners[:, 0])])
        assert 0 <= ends.min() <= ends.max() <= 1
        assert (np.diff(ends) <= 0).all()
    plt.close("all")


def test_an_iqm_over_games_or_over_partners():
    returns = RANDOM.lognormal(size=(4, 6, 2, 1))  # [seed, partner, run, episode]
    cells = {"ours": {"a": {seed: result_of(one, group=list("xxxyyy"), seed=seed) for seed, one in enumerate(returns)}}}
    expected = {
        "game": returns.mean((1, 2, 3)),
        "group": returns.reshape(8, -1).mean(1),
        "partner": returns.mean((2, 3)),
    }
    for by, scores in expected.items():
        study = je.Study(cells, by=by, bounds=(0, 1))
        assert study.aggregate()["ours"].estimate == pytest.approx(scipy.stats.trim_mean(scores, 0.25, None), rel=1e-5)
        assert study.table().columns[0].header == by
    assert "6 partners" in str(study)


def test_a_response_that_is_beaten_is_named():
    cells = {"ours": {"a": result_of([[[1]], [[5]]], names=["kind", "odd"])}}
    study = je.Study(cells, bounds=(0, result_of([[[2]], [[4]]], names=["kind", "odd"])))
    assert "The upper bound for 'odd' is beaten" in str(study)


def test_methods_by_self_play_and_cross_play():
    pools = {"low": [Constant(one) for one in (1, 2, 3)], "high": [Constant(one) for one in (4, 6, 8, 10)]}
    played = {name: je.cross_play(KEY, Echo(length=1), pool, pool, num_runs=2) for name, pool in pools.items()}
    rows = je.gap_table(played).to_pandas()
    assert_allclose(rows[["self-play", "cross-play", "difference"]], [[2, 2, 0], [7, 7, 0]], atol=1e-6)
    low, high = (one.gap() for one in played.values())
    found = je.compare(high, low).self_play
    margin = np.hypot(high.self_play.estimate - high.self_play.low, low.self_play.high - low.self_play.estimate)
    assert_allclose([found.estimate, found.low], [5, 5 - margin], rtol=1e-5)
    other_game = je.cross_play(KEY, Echo(length=2), pools["low"], pools["low"], num_runs=2)
    with pytest.raises(ValueError, match="differ"):
        je.gap_table(played | {"other": other_game})
