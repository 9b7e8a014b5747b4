"""Dead jobs, lost files, and seeds that saved at steps of their own."""

import os
import shutil

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxeval as je
from jaxeval import report
from tests.fakes import result_of

PATTERN = "runs/{method}/{seed}/{checkpoint}.npz"


@pytest.fixture(autouse=True)
def runs(tmp_path, monkeypatch):
    """Three seeds score 10, 20 and 30 plus their index at the steps 100, 200 and 300."""
    monkeypatch.chdir(tmp_path)
    for seed in range(3):
        for step in (100, 200, 300):
            result_of([[[step / 10 + seed - 1], [step / 10 + seed + 1]]], seed=seed).save(
                f"runs/ours/{seed}/{step}.npz"
            )
    yield tmp_path / "runs"
    plt.close("all")


def mean_at(checkpoint=None):
    return je.load_study(PATTERN).aggregate("mean", checkpoint=checkpoint)["ours"].estimate


def logs(steps, score=lambda step: step, num_seeds=2):
    return {seed: {step: score(step) for step in steps} for seed in range(num_seeds)}


def test_a_dead_job_is_named_with_the_ways_out(runs):
    (runs / "ours/1/300.npz").unlink()
    with pytest.raises(ValueError, match=r"seed 1 \(runs/ours/1/200.npz\) ends at step 200.*checkpoint=200"):
        mean_at()
    assert "without a table by default" in repr(je.load_study(PATTERN))
    assert [mean_at(200), mean_at(slice(100, 200))] == [21, 16]
    assert mean_at("last") == pytest.approx((30 + 21 + 32) / 3)
    with pytest.raises(ValueError, match="seed 1"):
        mean_at(slice(200, 300))
    assert report.plot_learning(je.load_study(PATTERN)).axes[0].lines[0].get_xydata().tolist() == [[100, 11], [200, 21]]


def test_a_lost_early_file_does_not_touch_the_end(runs):
    (runs / "ours/1/100.npz").unlink()
    assert mean_at() == 31
    with pytest.raises(ValueError, match=r"For seed 1 .* no checkpoint 100"):
        mean_at(100)


def test_steps_within_two_percent_are_one_checkpoint(runs):
    (runs / "ours/0/300.npz").rename(runs / "ours/0/304.npz")
    (runs / "ours/1/300.npz").rename(runs / "ours/1/302.npz")
    assert [mean_at(), mean_at(300), mean_at(slice(200, 300)), mean_at(slice(200, None))] == [31, 31, 26, 26]
    (runs / "ours/0/304.npz").rename(runs / "ours/0/310.npz")
    with pytest.raises(ValueError, match="Not every seed reached step 310"):
        mean_at()


def test_a_copy_is_no_further_seed(runs):
    shutil.copytree(runs / "ours/2", runs / "ours/3")
    with pytest.raises(ValueError, match=r"runs/ours/3/100.npz is a copy of runs/ours/2/100.npz"):
        mean_at()


def test_a_folder_that_cannot_be_read_is_named(runs, monkeypatch):
    def scandir(path, listed=os.scandir):
        if path.endswith("locked"):
            raise PermissionError(13, "Permission denied")
        return listed(path)

    (runs / "locked").mkdir()
    assert "No result fits the pattern in 'runs/locked'" in str(je.load_study(PATTERN))
    monkeypatch.setattr(os, "scandir", scandir)  # The root user may read anything.
    with pytest.raises(ValueError, match="runs/locked cannot be read"):
        mean_at()


def test_the_table_names_a_cell_with_a_seed_less():
    cells = {"a": [1, 2, 3, 4], "b": {0: 1, 1: 2, 3: 4}}
    assert "ours on b has 3 seeds, and lacks seed 2." in str(je.Study({"ours": cells}, bounds=(0, 1)))


def test_unequal_training_must_be_asked_for_and_then_shows_everywhere():
    study = je.Study({"long": {"a": logs([100, 1000])}, "short": {"a": logs([50, 100])}})
    for call in (study.table, study.aggregate, lambda: study.compare("long", "short")):
        with pytest.raises(ValueError, match="'short' ends at step 100 and 'long' at 1000"):
            call()
    assert study.compare("long", "short", checkpoint=100).difference.estimate == 0
    for table in (study.table(checkpoint="last"), study.compare("long", "short", checkpoint="last").table()):
        assert table.to_pandas()[["long step", "short step"]].iloc[0].tolist() == ["1000", "100"]
    texts = report.plot_aggregates(study, checkpoint="last").findobj(plt.Text)
    assert any("1000" in text.get_text() and "long" in text.get_text() for text in texts)


@pytest.mark.slow
def test_the_aggregate_curve_joins_games_by_step():
    cells = {"a": logs([1, 10, 100, 1000]), "b": logs([250, 500, 750, 1000], lambda step: 3 * step)}
    figure = report.plot_learning(je.Study({"ours": cells}, bounds=(0, 1000)))
    assert_allclose(figure.axes[-1].lines[0].get_xydata(), [[step, step / 500] for step in (250, 500, 750, 1000)])


@pytest.mark.slow
def test_one_agent_has_one_best_checkpoint_for_all_games():
    def game(scores):
        by_step = {step: result_of([[[score], [score]]]) for step, score in zip((1, 2), scores, strict=True)}
        return {seed: je.stack(by_step, "checkpoint") for seed in range(2)}

    cells = {"ours": {"a": game([0.9, 0.1]), "b": game([0.1, 0.9])}}
    for trained_apart, expected in ((False, 0.5), (True, 0.9)):
        study = je.Study(cells, bounds=(0, 1), trained_apart=trained_apart)
        assert study.aggregate("mean", checkpoint="best")["ours"].estimate == pytest.approx(expected)


def test_uneven_steps_are_saved(runs):
    (runs / "ours/1/300.npz").unlink()
    je.load_study(PATTERN).save("study.npz")
    assert np.ravel(je.load_study("study.npz").scores("ours", checkpoint="last")).tolist() == [30, 21, 32]
    with pytest.raises(ValueError, match=r"runs/ours/1/200\.npz"):
        je.load_study("study.npz").table()
