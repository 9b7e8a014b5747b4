"""Studies from folders of results, in Python and on the command line."""

import itertools

import numpy as np
import pytest

import jaxeval as je
from jaxeval.cli import main
from tests.fakes import result_of

PATTERN = "runs/{method}/{game}/{seed}/{checkpoint}.npz"


def save_runs(pattern=PATTERN):
    """A return is the seed, plus a hundredth of the step, plus 100 for the method "ours"."""
    for method, game, seed, step in itertools.product(("ours", "ppo"), ("big_room", "ring"), (2, 10, 11), (900, 1000)):
        returns = np.full((2, 2, 1), seed + step / 100 + 100 * (method == "ours"))
        result_of(returns, seed=seed).save(pattern.format(method=method, game=game, seed=seed, checkpoint=step))


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("pattern", [PATTERN, "[a]/{method}/{game}_{seed}-{checkpoint}.NPZ"])
def test_a_folder_gives_the_study(pattern):
    save_runs(pattern)
    study = je.load_study(pattern.lower(), bounds=(0, 100))
    assert (study.methods, study.games) == (("ours", "ppo"), ("big_room", "ring"))
    assert study.scores("ppo").tolist() == [[0.12] * 2, [0.2] * 2, [0.21] * 2]
    assert study.scores("ours", checkpoint=900)[0, 0] == 1.11


def test_files_may_hold_the_seeds():
    je.stack([result_of([[[seed]]], seed=seed) for seed in range(3)], "seed").save("runs/ours.npz")
    study = je.load_study("./runs/{method}.npz")
    assert (study.games, study.scores("ours").tolist()) == (("Echo",), [[0], [1], [2]])


def remove(folder):
    for path in folder.rglob("*.npz"):
        path.unlink()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spoil", "pattern", "message"),
    [
        (lambda runs: remove(runs / "ppo/ring"), PATTERN, "no cell for 'ppo' on 'ring'"),
        (lambda runs: (runs / "ppo/ring/10/900.npz").write_bytes(b"PK"), PATTERN, "ring/10/900.npz is truncated"),
        (lambda runs: (runs / "ppo/ring/10/last.npz").touch(), PATTERN, "last.npz nearly fits"),
        (lambda runs: None, "runs/{method}/{game}/{seed}/*.npz", "fill the same place"),
        (lambda runs: None, "runs/{method}/{env}/{seed}/900.npz", "has {env}, but knows only"),
        (lambda runs: None, "logs/{method}.npz", "No file fits"),
        (lambda runs: None, "runs", "Say what the parts"),
        (lambda runs: (runs / "my_ppo_ring.npz").touch(), "runs/{method}_{game}.npz", "can be read as"),
    ],
)
def test_nothing_is_skipped(spoil, pattern, message, tmp_path):
    save_runs()
    spoil(tmp_path / "runs")
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        je.load_study(pattern)


def test_the_command_prints_the_table_and_writes_the_figures(tmp_path, capsys):
    save_runs()
    main(["study", PATTERN, "--bounds", "ring=0,100", "big_room=0,200", "--checkpoint", "900", "--out", "table.tex"])
    assert "Checkpoint 900" in capsys.readouterr().out
    assert r"ring & $\mathbf{117}$" in (tmp_path / "table.tex").read_text()
    figures = sorted((tmp_path / "study-figures").iterdir())
    assert [path.name for path in figures] == ["aggregates.pdf", "improvement.pdf", "learning.pdf"]
    assert all(path.read_bytes().startswith(b"%PDF") for path in figures)
    with pytest.raises(SystemExit):
        main(["study", PATTERN, "--bounds", "ring=100"])
    assert "GAME=LOW,HIGH" in capsys.readouterr().err
