"""Scores from data frames, CSV files, marl-eval's JSON and papers."""

import io
import json

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from numpy.testing import assert_allclose

import jaxeval as je
from jaxeval import report
from tests.fakes import result_of

CSV = """method,game,seed,checkpoint,score
ours,maze,0,1000,1.5
ours,maze,0,2000,4.5
ours,maze,1,1000,2.5
ours,maze,1,2000,6.5
PPO,maze,0,2000,3
PPO,maze,1,2000,1
"""
OURS = {"ours": {"a": [7, 9, 8], "b": [60, 75, 70]}}
BOUNDS = {"a": (0, 10), "b": (0, 100)}


def from_text(tmp_path, text, name="scores.csv", encoding="utf-8", **options):
    (tmp_path / name).write_bytes(text.encode(encoding))
    return je.load_study(tmp_path / name, **options)


def test_a_frame_gives_scores_and_curves():
    study = je.Study.from_pandas(pd.read_csv(io.StringIO(CSV)).sample(frac=1, random_state=0), bounds=(0, 10))
    assert sorted(np.ravel(study.scores("ours"))) == [0.45, 0.65]
    lines = report.plot_learning(study).axes[0].lines
    assert [[1000, 2], [2000, 5.5]] in [line.get_xydata().tolist() for line in lines]


@pytest.mark.parametrize(
    "changed",
    [
        CSV,
        CSV.replace(",", ";").replace(".", ",").replace("4,5", "4,500"),
        CSV.replace(",", "\t"),
        CSV.replace(",", ", ").replace("\n", "\r\n"),
        "\ufeff" + CSV.replace("method,game,seed,checkpoint,score", "Method,GAME,Seed,Step,Score"),
        "Results of March\n\n" + CSV.replace("PPO", ",,,,\n\nPPO", 1),
        pd.read_csv(io.StringIO(CSV), dtype={"seed": float}).to_csv(),
        CSV.replace("000", "e3"),
    ],
    ids=["clean", "semicolons", "tabs", "spaces", "capitals", "title", "index", "exponents"],
)
def test_a_file_as_people_save_it(changed, tmp_path):
    study = from_text(tmp_path, changed)
    assert study.to_pandas().to_numpy().tolist() == pd.read_csv(io.StringIO(CSV)).to_numpy().tolist()


def test_a_minus_sign_from_a_paper_is_read(tmp_path):
    text = CSV.replace("6.5", "\N{MINUS SIGN}6.5")
    with_commas = text.replace(",", ";").replace(".", ",")
    frame = pd.read_csv(io.StringIO(text))
    for study in (from_text(tmp_path, text), from_text(tmp_path, with_commas), je.Study.from_pandas(frame)):
        assert sorted(np.ravel(study.scores("ours"))) == [-6.5, 4.5]


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        (CSV + "ours,maze,1,2000,6.5\n", "rows 5 and 8 are both of 'ours' on 'maze'"),
        (CSV.replace(",", ";").replace(".", ",").replace("000", ".000"), "row 2: checkpoint is '1.000', whose point"),
        (CSV.replace("6.5", '"-1,234"'), "row 5: score is '-1,234', whose comma may mark thousands"),
        (CSV.replace("PPO", "ppo", 1), "has 'ppo' and 'PPO'"),
        (CSV.replace("6.5", "crashed"), "row 5.*'crashed'"),
        (CSV.replace("6.5", ""), "row 5: seed 1 of 'ours' on 'maze' has no score"),
        (CSV.replace("PPO,maze,1", "PPO,,1"), "row 7 has no game"),
        (CSV.replace("PPO,maze,1", "PPO,maze,"), "have no seed"),
        (CSV.replace("PPO,maze", "PPO,race"), "no cell for 'ours' on 'race'"),
        (CSV.replace("method", "algorithm"), "method"),
        (CSV.splitlines()[0], "no rows"),
    ],
)
def test_a_bad_file_is_refused_with_its_row(changed, message, tmp_path):
    with pytest.raises(ValueError, match=rf"(?s){message}"):
        from_text(tmp_path, changed)


@pytest.mark.slow
def test_a_studys_frame_gives_its_estimates_again(tmp_path):
    returns = np.random.default_rng(0).normal(size=(2, 3, 2, 4, 1))
    cells = {
        game: {seed: result_of(one, seed=seed) for seed, one in enumerate(own)}
        for game, own in zip("ab", returns, strict=True)
    }
    study = je.Study(
        {"ours": cells, "paper": {"a": None, "b": je.Published(1, 0.5, 4)}}, bounds={"a": (0, [1, 3]), "b": (-2, 2)}
    )
    study.to_pandas().to_csv(tmp_path / "scores.csv")
    for again in (je.Study.from_pandas(study.to_pandas()), je.load_study(tmp_path / "scores.csv")):
        for normalized in (False, True):
            ours, theirs = (one.table(normalized=normalized).to_pandas() for one in (study, again))
            assert_allclose(theirs[["ours", "paper", "paper low"]], ours[["ours", "paper", "paper low"]], rtol=1e-5)


def test_marl_evals_json(tmp_path):
    def run(scores):
        steps = {f"step_{i}": {"step_count": 10 * i, "return": [x - 1, x + 1], "win_rate": [0.5]} for i, x in scores}
        return steps | {"absolute_metrics": {"return": [99]}}

    runs = {"seed_0": run([(2, 5), (1, 3)]), "seed_1": run([(1, 4), (2, 8)])}
    text = json.dumps({"smax": {"3m": {"ippo": runs}}})
    study = from_text(tmp_path, text, "log.json")
    assert (study.games, study.scores("ippo").tolist()) == (("3m",), [[5], [8]])
    assert study.scores("ippo", checkpoint=10).tolist() == [[3], [4]]
    assert from_text(tmp_path, text, "log.json", metric="win_rate").scores("ippo").tolist() == [[0.5], [0.5]]
    with pytest.raises(ValueError, match="no metric 'wins'"):
        from_text(tmp_path, text, "log.json", metric="wins")


def test_a_published_number_has_students_interval():
    study = je.Study(OURS, bounds=BOUNDS).with_methods({"paper": {"a": je.Published(9.0, std=0.4, num_seeds=5)}})
    column = study.table().columns[2]
    assert_allclose([column.low[0], column.high[0]], scipy.stats.t.interval(0.95, 4, 9, 0.4 / 5**0.5), rtol=1e-5)
    assert np.isnan(column.values[1:]).all()
    assert [line.split()[-1] for line in str(study).splitlines()[4:7:2]] == ["-", "-"]
    assert np.isnan(study.aggregate()["paper"].estimate)


def test_several_sources_make_one_study(tmp_path):
    (tmp_path / "paper.csv").write_text("method,game,score,std,num_seeds\npaper,maze,5,1,10\nblog,maze,2,,\n")
    (tmp_path / "ours.csv").write_text(CSV)
    table = je.load_study([tmp_path / "ours.csv", tmp_path / "paper.csv"]).table().to_pandas()
    assert_allclose(table[["ours", "PPO", "paper", "blog"]].iloc[0].astype(float), [5.5, 2, 5, 2])
    with pytest.raises(ValueError, match="Two sources have 'ours' on 'maze'"):
        je.load_study([tmp_path / "ours.csv"] * 2)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: je.Study({"paper": {"a": (9.0, 0.4)}}), "Published"),
        (lambda: je.Study(OURS, metric=np.ones(3)), "must be a name"),
        (lambda: je.Published(9.0, 0.4), "only with num_seeds"),
        (lambda: je.Study(OURS).with_methods({"paper": {"c": je.Published(1)}}), "no game 'c'"),
        (lambda: je.Study(OURS).with_methods(OURS), "'ours' already"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(je.Refusal, match=message):
        make()
