"""Exit statuses and JSON, as continuous integration uses them."""

import json

import numpy as np
import pytest

from jaxeval.cli import main
from tests.fakes import result_of

pytestmark = pytest.mark.slow
NOISE = np.random.default_rng(0).normal(size=(2, 1, 100, 1))
FACTORY = """
import json
import jax
from jaxeval.envs import kuhn

def load(path):
    return kuhn.Strategy(*map(jax.numpy.array, json.load(open(path))))
"""


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def status_of(capsys, command):
    try:
        main(command.split())
    except SystemExit as stop:
        return stop.code, capsys.readouterr().err
    return 0, capsys.readouterr().err


@pytest.mark.parametrize(
    ("shift", "flags", "status", "message"),
    [
        (0, "--gate 1", 0, "is passed"),
        (-16, "--gate 1", 1, "new is worse by more than 1"),
        (-1, "--gate 1", 1, "more runs are needed"),
        (-16, "", 0, ""),
        (-16, "--gate 1 --metric cost --higher-is-better False", 0, "is passed"),
        (16, "--gate 1 --metric cost --higher-is-better False", 1, "is worse"),
        (0, "--gate 1 --metric cost", 2, "unknown whether more 'cost' is better"),
        (np.nan, "", 1, "illegal action or a reward"),
    ],
)
def test_the_status_of_a_comparison(shift, flags, status, message, capsys):
    for name, returns in {"new": NOISE[0] + shift, "old": NOISE[1]}.items():
        result_of(returns, {"cost": returns}).save(f"{name}.npz")
    found, printed = status_of(capsys, f"compare new.npz old.npz {flags}")
    assert (found, message in printed) == (status, True)


def test_a_failed_gate_still_writes_its_table(capsys, tmp_path):
    result_of(NOISE[0] - 16).save("new.npz")
    result_of(NOISE[0]).save("old.npz")
    assert status_of(capsys, "compare new.npz old.npz --gate 1 --out table.json")[0] == 1
    assert json.loads((tmp_path / "table.json").read_text())["rows"][-1]["difference"] == pytest.approx(-16)


@pytest.mark.parametrize(
    ("agents", "status", "message"), [("nash random", 0, "passed"), ("random nash", 1, "is worse")]
)
def test_a_gate_plays_until_it_knows(agents, status, message, capsys):
    found, printed = status_of(capsys, f"compare {agents} --suite kuhn --episodes 5 --gate 0.01")
    assert (found, message in printed) == (status, True)


def test_a_checkpoint_with_nan_weights_is_saved_and_fails(capsys, tmp_path, monkeypatch):
    (tmp_path / "gated.py").write_text(FACTORY)
    monkeypatch.syspath_prepend(tmp_path)
    for chance, status in ((0.5, 0), (np.nan, 1)):
        (tmp_path / "weights.json").write_text(json.dumps([[chance] * 6] * 2))
        command = f"run kuhn --agent gated:load:weights.json --runs 9 --episodes 5 --out {status}.npz"
        assert status_of(capsys, command)[0] == status
        assert (tmp_path / f"{status}.npz").exists()
