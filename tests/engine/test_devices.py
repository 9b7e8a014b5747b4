import os
import socket
import subprocess
import sys
from pathlib import Path

import chex
import jax
import numpy as np
import pytest

import jaxeval as je
from jaxeval.cli import main
from tests.engine.test_against_plain_python import Hasher, random_game
from tests.fakes import CoinFlipper, Echo, after_an_upgrade
from tests.support import KEY

pytestmark = pytest.mark.slow

COMMAND = ["run", "kuhn", "--agent", "random", "--episodes", "3", "--runs", "5"]


def start(*arguments):
    command = [sys.executable, "-m", "tests.engine.on_devices", *map(str, arguments)]
    direct = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    return subprocess.Popen(
        command, cwd=Path(__file__).parents[2], env=direct, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def outputs(*processes):
    try:
        printed = [process.communicate(timeout=240) for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0] * len(processes), printed
    return [out for out, _ in printed]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    main([*COMMAND, "--out", str(path := tmp_path_factory.mktemp("unbroken") / "a.npz")])
    return je.load_result(path)


@pytest.mark.oldest
def test_any_mesh_gives_the_result_of_one_device():
    assert outputs(start("one_host")) == [""]


def test_two_hosts_give_the_result_of_one_and_one_prints(unbroken, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    flags = [["--save-every", 2, "--out", tmp_path / f"{index}.npz"] for index in range(2)]
    first, second = outputs(*(start("one_of_two_hosts", index, port, *COMMAND, *flags[index]) for index in range(2)))
    assert ("95% interval" in first, "95% interval" in second) == (True, False)
    assert [path.name for path in tmp_path.iterdir()] == ["0.npz"]
    chex.assert_trees_all_equal(je.load_result(tmp_path / "0.npz"), unbroken)


def test_a_stopped_evaluation_goes_on_from_its_parts(unbroken, tmp_path, monkeypatch, capsys):
    command, play, played = [*COMMAND, "--save-every", "2", "--out", str(tmp_path / "a.npz")], je.Evaluation.play, []

    def stop_once(evaluation, **options):
        played.extend([options["first_run"]] if options else [])
        if options and played == [0, 2]:
            raise KeyboardInterrupt
        return play(evaluation, **options)

    monkeypatch.setattr(je.Evaluation, "play", stop_once)
    with pytest.raises(KeyboardInterrupt):
        main(command)
    with pytest.raises(SystemExit):
        main([*command, "--seed", "1"])
    assert "other settings" in capsys.readouterr().err
    part = je.load_result(saved := tmp_path / "a.npz.parts" / "0.npz")
    upgraded = after_an_upgrade(part)
    upgraded.replace(returns=part.returns + 1).save(saved)
    with pytest.raises(SystemExit):
        main(command)
    assert "give other episodes" in capsys.readouterr().err
    upgraded.save(saved)
    main(command)
    assert played == [0, 2, 0, 0, 0, 2, 4]  # Each later start plays the first runs again, to check them.
    assert [path.name for path in tmp_path.iterdir()] == ["a.npz"]
    chex.assert_trees_all_equal(je.load_result(tmp_path / "a.npz").replace(digests=unbroken.digests), unbroken)


def test_first_run_continues_a_sample():
    def play(**options):
        return je.evaluate(KEY, Echo(), CoinFlipper(), CoinFlipper(), **options).seat_returns

    np.testing.assert_array_equal(play(num_runs=20, first_run=30), play(num_runs=50)[:, 30:])


@pytest.mark.parametrize("max_steps", [5, 35])
def test_the_loop_for_accelerators_gives_the_same_result(max_steps, monkeypatch):
    games = [random_game(np.random.default_rng(seed), 2, max_steps, seats_end_apart=True) for seed in range(20)]

    def play():
        return je.evaluate(KEY, games, Hasher(1, "run"), Hasher(2, "episode"), num_episodes=3, record=True)

    on_a_cpu = play()
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    chex.assert_trees_all_equal(play(), on_a_cpu)
