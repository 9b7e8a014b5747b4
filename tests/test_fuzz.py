"""Damaged files either load or give an error that names them. JAXEVAL_FUZZ sets the tries for each reader."""

import copy
import json
import os
import random
import re
from pathlib import Path

import numpy as np
import pytest

import jaxeval as je
from jaxeval import baselines
from jaxeval.envs import overcooked
from tests.baselines.test_files import AGENT_VERSION_1
from tests.envs.overcooked.test_files import as_csv, games, trial_rows
from tests.envs.overcooked.test_layouts import LAYOUT
from tests.report.test_archive import VERSION_1
from tests.studies.test_sources import CSV

TESTS = Path(__file__).parent
TRIES = int(os.environ.get("JAXEVAL_FUZZ", "60"))
VALUES = [None, True, -1, 0, 2.5, 10**30, float("nan"), "", "onion", [], [[]], [1, "a"], {}, {"array": "returns"}]
WORDS = [*map(repr, VALUES), *"\"',;:[]{}\n\0", "1e999", "é", "X" * 99]


def reworded(text, rng):
    words = re.split(r"(\w+)", text)
    for _ in range(rng.randint(1, 2)):
        words[rng.randrange(len(words))] = rng.choice([*WORDS, rng.choice(words)])
    return "".join(words)


def regrafted(tree, rng):
    """Replaces or removes one node of a JSON tree."""
    parent = tree = copy.deepcopy(tree)
    while True:
        key = rng.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
        if not (parent[key] and isinstance(parent[key], dict | list)) or rng.random() < 0.1:
            break
        parent = parent[key]
    if rng.random() < 0.2:
        del parent[key]
    else:
        parent[key] = rng.choice(VALUES)
    return tree


def survives(path, write, read):
    refusals = []
    for seed in range(TRIES):
        write(random.Random(seed))
        try:
            read(path)
        except Exception as error:
            refusals.append((seed, error))
    assert [one for one in refusals if not (isinstance(one[1], ValueError) and path.name in str(one[1]))] == []
    assert refusals


def test_layouts(tmp_path):
    path, text = tmp_path / "a.layout", LAYOUT.replace("None", '{"DISH_PICKUP_REWARD": 3}, "cook_time": 5')
    survives(path, lambda rng: path.write_bytes(reworded(text, rng).encode()), overcooked.Overcooked.from_layout)


@pytest.mark.slow
def test_trajectories(tmp_path):
    overcooked.write_trajectories(path := tmp_path / "a.json", games()[2:])
    content = json.loads(path.read_text())
    survives(path, lambda rng: path.write_text(json.dumps(regrafted(content, rng))), overcooked.read_trajectories)


@pytest.mark.slow
def test_scores(tmp_path):
    path = tmp_path / "a.csv"
    survives(path, lambda rng: path.write_bytes(reworded(CSV, rng).encode()), lambda path: repr(je.load_study(path)))


@pytest.mark.slow
def test_marl_evals_json(tmp_path):
    steps = {f"step_{i}": {"step_count": i, "return": [1, 2]} for i in range(2)}
    path, content = tmp_path / "a.json", {"env": {"task": {"ippo": {"seed_0": steps, "seed_1": steps}}}}
    survives(
        path, lambda rng: path.write_text(json.dumps(regrafted(content, rng))), lambda path: repr(je.load_study(path))
    )


@pytest.mark.slow
def test_human_trials(tmp_path):
    path, text = tmp_path / "a.csv", as_csv([row | {"score_total": 0} for row in trial_rows()[:6]])
    survives(path, lambda rng: path.write_bytes(reworded(text, rng).encode()), overcooked.read_human_trials)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("original", "read"),
    [
        (VERSION_1, lambda path: str(je.load_result(path))),
        (TESTS / "report" / "result_version_4.npz", lambda path: str(je.load_result(path))),
        (TESTS / "ratings" / "cross_play_version_4.npz", lambda path: str(je.load_cross_play(path))),
        (TESTS / "studies" / "study_version_1.npz", lambda path: str(je.load_study(path))),
        (TESTS / "studies" / "study_version_2.npz", lambda path: repr(je.load_study(path))),
        (AGENT_VERSION_1, baselines.load_agent),
    ],
    ids=["first result", "result", "cross-play", "first study", "study", "agent"],
)
def test_archives(tmp_path, original, read):
    with np.load(original) as file:
        arrays, path = dict(file), tmp_path / "a.npz"
    header = json.loads(str(arrays["header"]))
    survives(path, lambda rng: np.savez(path, **arrays | {"header": json.dumps(regrafted(header, rng))}), read)
