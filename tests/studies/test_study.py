"""Methods by games: scores, aggregates, comparisons, tables and figures."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from rliable import metrics

import jaxeval as je
from jaxeval import report
from tests.fakes import Constant, Echo, result_of
from tests.support import KEY, assert_mean_interval

RANDOM = np.random.default_rng(0)
OURS, THEIRS = RANDOM.lognormal(-0.5, 0.5, (2, 5, 3))  # [seed, game]
STEPS = [100, 200, 400]
LEARNING = RANDOM.normal(size=(2, 4, 3, 2, 6, 1)) + np.arange(3)[:, None, None, None]  # [game, seed, checkpoint, ...]


def study_of(bounds=(0, 1), **methods):
    return je.Study({name: dict(zip("abc", scores.T, strict=False)) for name, scores in methods.items()}, bounds=bounds)


def trained(returns, steps=STEPS):
    """Takes `[seed, checkpoint, case, run, episode]`."""
    by_step = [
        {step: result_of(one, seed=seed) for step, one in zip(steps, own, strict=True)}
        for seed, own in enumerate(returns)
    ]
    return je.stack([je.stack(own, "checkpoint") for own in by_step], "seed")


@pytest.fixture(scope="module")
def learning():
    cells = {"ours": {"a": trained(LEARNING[0]), "b": trained(LEARNING[1])}, "_$old$": {"a": [1, 2, 3], "b": [0, 1]}}
    return je.Study(cells, bounds={"a": (0, 2), "b": (-2, 2)}, trained_apart=True)


@pytest.fixture(autouse=True)
def no_figures_left():
    yield
    plt.close("all")


def test_the_worked_example():
    study = study_of({"a": (0, 20), "b": (10, 50)}, ours=np.array([[0, 10], [10, 30], [20, 50]]))
    assert study.scores("ours").tolist() == [[0, 0], [0.5, 0.5], [1, 1]]
    assert [study.aggregate(name)["ours"].estimate for name in ("mean", "iqm")] == [0.5, 0.5]


@pytest.mark.slow
def test_point_estimates_are_rliables():
    study = study_of(ours=OURS, theirs=THEIRS)
    for name in ("iqm", "mean", "median", "optimality_gap"):
        theirs = getattr(metrics, f"aggregate_{name}")
        for statistic in (name, theirs) if name == "median" else (name,):
            assert_allclose(study.aggregate(statistic)["ours"].estimate, theirs(OURS), rtol=1e-6)
    found = study.compare("ours", "theirs")
    assert_allclose(found.improvement.estimate, metrics.probability_of_improvement(OURS, THEIRS), rtol=1e-6)
    assert_allclose(found.difference.estimate, metrics.aggregate_iqm(OURS) - metrics.aggregate_iqm(THEIRS), rtol=1e-5)
    assert_allclose(found.by_game["b"].difference.estimate, OURS[:, 1].mean() - THEIRS[:, 1].mean(), rtol=1e-5)


def test_a_method_keeps_its_interval_whatever_else_is_there():
    alone, beside = study_of(ours=OURS), study_of(theirs=THEIRS, ours=OURS)
    assert str(alone.aggregate()["ours"]) == str(beside.aggregate()["ours"])


def test_seeds_of_two_methods_are_not_paired():
    difference = study_of(ours=OURS + 0.01, theirs=OURS).compare("ours", "theirs").difference
    assert difference.low < -0.05


def test_each_game_weighs_the_same():
    study = je.Study({"ours": {"few": [0, 1], "many": np.linspace(2, 3, 8)}}, bounds=(0, 1))
    assert study.aggregate("mean")["ours"].estimate == pytest.approx(1.5)
    assert study.aggregate()["ours"].estimate == pytest.approx((1 + np.linspace(2, 3, 8)[:4].mean()) / 2)
    with pytest.raises(ValueError, match="2 to 8 seeds"):
        study.scores("ours")


@pytest.mark.slow
def test_the_worst_game_allows_for_its_choice():
    scores = np.random.default_rng(0).normal(size=(10, 40))
    study = je.Study({"ours": dict(enumerate(scores.T))}, bounds=(0, 1))
    assert study.aggregate(je.stats.worst_case)["ours"].high > 0


@pytest.mark.slow
def test_bounds_by_partner_and_from_results():
    returns = np.array([[[[1.0]], [[30]]], [[[3]], [[50]]]])  # [seed, case, run, episode]
    cells = {"ours": {"a": je.stack([result_of(one, seed=i) for i, one in enumerate(returns)], "seed")}}
    for low, high in ((0, [4, 100]), (result_of(np.zeros((2, 1, 1))), result_of([[[4]], [[100]]]))):
        assert_allclose(je.Study(cells, bounds={"a": (low, high)}).scores("ours"), [[0.275], [0.625]])


@pytest.mark.slow
def test_tables_take_the_last_checkpoint_unless_told_otherwise(learning):
    means = LEARNING.mean((3, 4, 5))
    assert_allclose(learning.scores("ours"), np.transpose([means[0, :, 2] / 2, means[1, :, 2] / 4 + 0.5]), rtol=1e-5)
    assert "Checkpoint 400 is used for ours." in str(learning)
    row = learning.table(checkpoint=200).to_pandas().iloc[0]
    assert_mean_interval(je.stats.Interval(row["ours"], row["ours low"], row["ours high"], False), means[0, :, 1])
    best = trained(LEARNING[0]).best("checkpoint").scores().mean(1)
    assert_allclose(learning.scores("ours", checkpoint="best")[:, 0], best / 2, rtol=1e-5)
    frame = learning.to_pandas().query("method == 'ours' and game == 'b' and seed == 3 and checkpoint == 100")
    assert_allclose(frame[["return", "score"]], [[means[1, 3, 0], means[1, 3, 0] / 4 + 0.5]], rtol=1e-5)


@pytest.mark.slow
def test_the_best_is_marked_with_all_that_may_be_as_good():
    table = study_of(best=OURS + 0.1, close=OURS, **{"far|&": THEIRS - 50}).table()
    assert [column.marked.tolist() for column in table.columns[1:]] == [[True] * 4, [True] * 4, [False] * 4]
    assert (table.to_latex().count(r"\mathbf"), table.to_markdown().count("**"), repr(table).count(" *")) == (8, 16, 8)
    assert r"far\textbar{}\&" in table.to_latex()
    assert table.to_pandas()["far|& marked"].tolist() == [False] * 4
    gaps = study_of(best=OURS, far=THEIRS - 50).table("optimality_gap")
    assert [column.marked[-1] for column in gaps.columns[1:]] == [True, False]


def test_raw_returns_of_several_games_have_no_aggregate():
    study = study_of(None, ours=OURS, theirs=THEIRS)
    assert "There is no aggregate" in str(study)
    assert 0 < study.compare("ours", "theirs").improvement.estimate < 1
    for call in (study.aggregate, lambda: study.scores("ours"), lambda: study.compare("ours", "theirs").difference):
        with pytest.raises(ValueError, match="Give the study bounds"):
            call()
    assert study_of(None, ours=OURS[:, :1]).aggregate("mean")["ours"].estimate == pytest.approx(OURS[:, 0].mean())


@pytest.mark.slow
def test_one_seed_gives_no_interval_and_one_agent_that_of_its_runs():
    runs = RANDOM.normal(size=(1, 50, 1))
    study = je.Study({"published": {"a": [0.5]}, "scripted": {"a": result_of(runs)}})
    found = study.aggregate("mean")
    assert np.isnan(found["published"].low)
    assert_mean_interval(found["scripted"], runs.ravel())
    assert "covers evaluation noise only: scripted" in str(study)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cells", "bounds", "message"),
    [
        (lambda: {"x": {"a": [1], "b": [1]}, "y": {"a": [1]}}, None, "no cell for 'y' on 'b'"),
        (lambda: {"x": {"a": [1, np.nan]}}, None, "'x' on 'a'.*seed 1 is not finite"),
        (lambda: {"x": {"a": [[1, 2]]}}, None, "a result for each seed"),
        (lambda: {"x": {"a": result_of([[[np.nan]]])}}, None, "'x' on 'a'.*Invalid: 1 of 1"),
        (lambda: {"x": {"a": je.stack([result_of([[[1]]])], "rate")}}, None, "axis 'rate'"),
        (lambda: {"x": {"a": [1], "b": [1]}}, {"a": (0, 1)}, "nothing for 'b'"),
        (lambda: {"x": {"a": [1]}}, {"a": (1, 1)}, "must be finite and differ"),
        (lambda: {"x": {"a": [1]}}, {"a": 3}, "must be a pair"),
        (lambda: {"x": {"a": [1]}}, {"a": (0, [1, 2])}, "differ by partner"),
        (lambda: {"x": {"a": result_of([[[1]]])}}, {"a": (0, [1, 2])}, "each of the 1 partners"),
        (lambda: {m: {"a": result_of([[[1]]], names=[m])} for m in "xy"}, None, "On 'a', the results of 'x' and 'y'"),
        (
            lambda: {f"{i}": {"a": je.evaluate(KEY, Echo(), Constant(), [Constant(i)])} for i in (1, 2)},
            None,
            "opponents differ",
        ),
        (lambda: [result_of([[[1]]])], None, "dict by method"),
    ],
)
def test_bad_input(cells, bounds, message):
    with pytest.raises((ValueError, TypeError), match=message):
        je.Study(cells(), bounds=bounds)


def test_a_saved_study_is_the_same(learning, tmp_path):
    learning.save(tmp_path / "study.npz")
    learning.save(tmp_path / "table.tex")
    assert je.load_study(tmp_path / "study.npz").table().to_latex() == (tmp_path / "table.tex").read_text()


def test_a_file_of_version_1_opens():
    study = je.load_study(Path(__file__).with_name("study_version_1.npz"))
    assert (study.methods, study.games) == (("ours", "published"), ("a",))
    assert study.scores("ours", checkpoint=10).tolist() == [[0.25], [0.5]]
    assert study.scores("published").tolist() == [[0.5], [0.75], [1]]


def test_a_file_of_version_2_opens():
    study = je.load_study(Path(__file__).with_name("study_version_2.npz"))
    assert study.scores("ours", checkpoint="last").tolist() == [[0.75, 0.5], [0.25, 1]]
    assert study.scores("ours", checkpoint=10).tolist() == [[0.5, 0], [0.25, 0.5]]
    assert_allclose(study.table(checkpoint=10).columns[2].values, [3, np.nan, np.nan])
    assert study._grid.trained_apart


@pytest.mark.slow
@pytest.mark.oldest
def test_the_figures_show_the_studys_numbers_in_one_colour(learning):
    first, _, overall = report.plot_learning(learning).axes
    assert first.lines[0].get_xdata().tolist() == STEPS
    assert_allclose(first.lines[0].get_ydata(), LEARNING[0].mean((0, 2, 3, 4)), rtol=1e-5)
    assert first.lines[1].get_ydata()[0] == 2
    iqm = learning.aggregate(checkpoint=200)["ours"]
    band = overall.collections[0].get_paths()[0].vertices
    assert_allclose(np.unique(band[band[:, 0] == 200, 1]), [iqm.low, iqm.high], rtol=1e-5)

    bar, iqm = report.plot_aggregates(learning).axes[1].patches[1], learning.aggregate()["_$old$"]
    assert_allclose([bar.get_x(), bar.get_x() + bar.get_width()], [iqm.low, iqm.high], rtol=1e-5)
    chances = report.plot_improvement(learning, "ours")
    assert chances.patches[0].get_x() == pytest.approx(float(learning.compare("ours", "_$old$").improvement.low))
    profile = report.plot_profiles(learning, [0.6]).lines[1]
    assert profile.get_ydata()[0] == pytest.approx((2 / 3 + 1 / 2) / 2)

    colours = [first.lines[1].get_color(), bar.get_facecolor(), chances.patches[0].get_facecolor(), profile.get_color()]
    assert len({plt.matplotlib.colors.to_hex(colour) for colour in colours}) == 1
    assert [text.get_text() for text in first.figure.legends[0].texts] == ["ours", "_$old$"]


def test_games_with_other_steps_share_a_curve_by_share_of_training():
    study = je.Study({"ours": {"a": trained(LEARNING[0]), "b": trained(LEARNING[1], [1, 2, 4])}}, bounds=(0, 1))
    assert report.plot_learning(study).axes[-1].lines[0].get_xdata().tolist() == [0.25, 0.5, 1]


@pytest.mark.slow
def test_a_result_has_a_line_for_each_setting():
    ax = report.plot_learning(je.stack({0.1: trained(LEARNING[0]), 0.2: trained(LEARNING[1])}, "rate"))
    assert [text.get_text() for text in ax.get_legend().texts] == ["rate 0.1", "rate 0.2"]
    assert_allclose(ax.lines[1].get_ydata(), LEARNING[1].mean((0, 2, 3, 4)), rtol=1e-5)
