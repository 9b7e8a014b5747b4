import json
import os
import subprocess
import sys
from unittest import mock

import pytest

import jaxeval as je
from jaxeval import baselines
from jaxeval._jax_versions import can_cache_on_disk
from jaxeval.cli import main
from jaxeval.cli.parts import Parts
from jaxeval.engine import host
from jaxeval.envs import overcooked
from tests.support import KEY


def mean_row(printed):
    return [line for line in printed.splitlines() if line.startswith("mean")][-1].split()


@pytest.mark.slow
def test_the_main_job(cache_home):
    finished = subprocess.run([sys.executable, "-m", "jaxeval", "run", "kuhn"], capture_output=True, text=True)
    assert (finished.returncode, finished.stderr) == (0, "")
    _, mean, low, high, *yardsticks = mean_row(finished.stdout)
    assert yardsticks == ["-0.0556", "0.0214", "0.0769"]
    assert abs(float(mean) - 0.0559) < float(high[:-1]) - float(low[1:-1]) < 0.01
    assert any((cache_home / "jaxeval" / "compiled").glob("*play_*")) == can_cache_on_disk("cpu")


@pytest.mark.slow
def test_an_agent_from_a_module_in_the_current_folder(tmp_path, monkeypatch, capsys):
    source = (
        "from jaxeval.envs import kuhn\nbold = lambda: kuhn.opponent(*[1] * 6)\nmeek = lambda: kuhn.opponent(*[0] * 6)"
    )
    (tmp_path / "my_players.py").write_text(source)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    main(["run", "kuhn", "--agent", "my_players:bold", "--pool", "my_players:meek", "--runs", "1", "--seat", "all"])
    printed = capsys.readouterr().out
    assert float(mean_row(printed)[-1]) == 1
    assert "no interval" in printed


@pytest.mark.slow
def test_yardsticks_follow_the_opponents_that_were_met(capsys):
    flags = "--switching 1,3 --episodes 4 --runs 2 --history 3 --when-full drop_oldest --drop-ratio 0.5"
    main(["run", "Kuhn", *flags.split()])
    first_row = capsys.readouterr().out.splitlines()[3].split()
    assert float(first_row[-1]) == pytest.approx((0.127769 + 3 * 0.083647) / 4, abs=1e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("kun", "Did you mean 'kuhn'"),
        ("kuhn --agent bays", "Did you mean 'bayes'"),
        ("kuhn --agent nowhere:make", "no module 'nowhere'"),
        ("kuhn --agent json:make", "has no function 'make'"),
        ("kuhn --out result.xlsx", "ends in .npz, .csv"),
        (f"kuhn --plot {os.devnull}/curve.png", "cannot be written"),
        ("kuhn --runs 0", "positive integer"),
        ("kuhn --seed 4294967296", "--seed must be"),
        ("kuhn --switching 5,5", "sums to 10"),
        ("kuhn --switching often", "such as 50,50"),
    ],
)
def test_bad_flags(arguments, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["run", *arguments.split()])
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("suite", "value", "tolerance"), [("po-overcooked", 10.51, 0.4), ("predator-prey", -2.19, 0.2)]
)
@pytest.mark.sweep
def test_the_other_games_of_pace(suite, value, tolerance, capsys):
    main(["run", suite, "--runs", "30"])
    assert float(mean_row(capsys.readouterr().out)[1]) == pytest.approx(value, abs=tolerance)


@pytest.mark.slow
def test_watch_shows_an_episode_of_the_run(tmp_path, capsys):
    main(["run", "kuhn", "--agent", "random", "--runs", "9", "--episodes", "5", "--out", str(tmp_path / "a.npz")])
    main(["watch", "kuhn", "--agent", "random", "--episodes", "5", "--case", "3", "--run", "2", "--episode", "4"])
    printed = capsys.readouterr().out
    assert "Step 0 of" in printed
    assert printed.endswith(f"opponent 3: return {je.load_result(tmp_path / 'a.npz').returns[3, 2, 4]:g}\n")


@pytest.mark.sweep
def test_overcooked_is_a_benchmark_at_once(capsys):
    main(["run", "overcooked", "--layout", "forced_coordination", "--runs", "3"])
    printed = capsys.readouterr().out
    assert "Overcooked forced_coordination" in printed
    assert all(float(line.split()[1]) >= 20 for line in printed.splitlines()[3:13])


def test_replay_lists_and_shows_a_file(tmp_path, capsys):
    env, path = overcooked.Overcooked.from_layout("cramped_room", horizon=4), tmp_path / "games.json"
    result = je.evaluate(KEY, env, je.RandomAgent(), je.RandomAgent(), num_runs=2, record=True)
    overcooked.write_trajectories(path, overcooked.Trajectory.from_result(result))
    main(["replay", str(path)])
    assert "game 1: cramped_room, 4 steps, return 0" in capsys.readouterr().out
    main(["replay", str(path), "--game", "1"])
    assert "Step 3 of 3" in capsys.readouterr().out


@pytest.mark.sweep
def test_a_trained_agent_runs_from_its_file(tmp_path, capsys):
    files = ["--out", str(tmp_path / "a.npz"), "--log", str(tmp_path / "a.jsonl")]
    main(["train", "rotated-point", "--agent", "generalist", "--updates", "2", *files])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.jsonl", "a.npz"]
    assert [json.loads(line)["update"] for line in (tmp_path / "a.jsonl").read_text().splitlines()] == [1, 2]
    assert baselines.origin_of(tmp_path / "a.npz").startswith("jaxeval train rotated-point --agent generalist")
    with pytest.raises(SystemExit):
        main(["run", "kuhn", "--agent", str(tmp_path / "a.npz")])
    assert "shape (4,) and actions (2,), but this game has (13,) and 2" in capsys.readouterr().err


@pytest.mark.slow
def test_a_trained_agent_is_a_pool_of_one_without_yardsticks(capsys):
    main(["run", "kuhn", "--agent", "nash", "--pool", "kuhn-generalist", "--episodes", "1", "--runs", "2"])
    printed = capsys.readouterr().out
    assert "pool kuhn-generalist" in printed
    assert "best response" not in printed


def test_a_second_run_towards_one_file_is_refused_at_its_start(tmp_path, monkeypatch, capsys):
    command = ["run", "kuhn", "--agent", "random", "--runs", "9", "--episodes", "5", "--out", str(tmp_path / "a.npz")]
    play = Parts.play

    def start_another(parts):
        with pytest.raises(SystemExit, match="2"):
            main(command)
        return play(parts)

    monkeypatch.setattr(Parts, "play", start_another)
    main(command)
    assert "Another process is working on" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["a.npz"]


@pytest.mark.slow
def test_a_progress_bar_keeps_no_program_out_of_the_cache(monkeypatch, capsys):
    lower, programs = host.play_piece.lower, []
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    spy = mock.Mock(wraps=host.play_piece, lower=lambda *given: programs.append(lower(*given)) or programs[-1])
    monkeypatch.setattr(host, "play_piece", spy)
    main(["run", "kuhn", "--agent", "random", "--runs", "9", "--episodes", "5"])
    assert "100%" in capsys.readouterr().err
    assert "callback" not in programs[0].as_text()  # JAX caches every program that has none.


def test_an_interrupt_says_in_one_line_what_was_kept(tmp_path, monkeypatch, capsys):
    play, flags = Parts._play, ["--agent", "random", "--runs", "18", "--episodes", "5", "--save-every", "9"]

    def only_the_first(parts, evaluation, first_run, num_runs):
        if first_run:
            raise KeyboardInterrupt
        return play(parts, evaluation, first_run, num_runs)

    monkeypatch.setattr(Parts, "_play", only_the_first)
    monkeypatch.setattr(sys, "argv", ["jaxeval", "run", "kuhn", *flags, "--out", str(tmp_path / "a.npz")])
    with pytest.raises(SystemExit, match="130"):
        main()
    (line,) = capsys.readouterr().err.strip().splitlines()
    assert "interrupted. 9 of 18 runs are kept in" in line
