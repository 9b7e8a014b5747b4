"""`league`, `worst`, the rules for stopping, and other libraries' games on the command line."""

import csv

import pytest
from numpy.testing import assert_allclose

import jaxeval as je
from jaxeval.cli import main
from jaxeval.envs import kuhn


def main_with(command, out):
    main([*command.split(), "--out", str(out)])


def rows_of(command, tmp_path):
    main_with(command, tmp_path / "table.csv")
    with (tmp_path / "table.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


@pytest.mark.slow
def test_a_league_is_printed_saved_and_shown_again(tmp_path, capsys):
    main_with("league kuhn nash random --runs 20", tmp_path / "all.npz")
    printed = capsys.readouterr().out
    assert printed.index("nash") < printed.index("random")
    assert je.load_cross_play(tmp_path / "all.npz").agents == ("nash", "random")
    main(["show", str(tmp_path / "all.npz")])
    assert "nash" in capsys.readouterr().out


@pytest.mark.slow
def test_run_and_compare_stop_when_sure(tmp_path, capsys):
    main_with("run kuhn --agent nash --episodes 1 --half-width 0.1", tmp_path / "result.npz")
    result = je.load_result(tmp_path / "result.npz")
    assert result.stopping.reason == "half_width"
    assert result.interval().high - result.interval().low <= 0.2
    capsys.readouterr()
    main(["compare", "nash", "random", "--suite", "kuhn", "--episodes", "1"])
    assert "confidence sequence" in " ".join(capsys.readouterr().out.split())


@pytest.mark.slow
def test_the_worst_opponent_stands_beside_the_pool(tmp_path):
    command = "worst kuhn --agent best-fixed --episodes 1 --runs 4000 --search-runs 2000 --generations 20 --vary xi eta"
    worst, *_, usual = rows_of(command, tmp_path)
    agent = kuhn.best_fixed(kuhn.eval_pool())
    corners = kuhn.expected_return(agent, kuhn.opponent([0, 0, 1, 1], [0, 1, 0, 1]))
    found = kuhn.expected_return(agent, kuhn.opponent(float(worst["xi"]), float(worst["eta"])))
    assert_allclose(found, corners.min(), atol=0.005)
    assert_allclose(float(usual["return"]), kuhn.expected_return(agent, kuhn.eval_pool()).mean(), atol=0.03)


@pytest.mark.sweep
def test_the_hardest_push_topples_a_random_pole_soonest(tmp_path):
    rows = rows_of("worst gymnax:CartPole-v1 --runs 200 --generations 10 --vary Force-Mag=1:30", tmp_path)
    assert float(rows[0]["force_mag"]) > 25
    assert float(rows[0]["return"]) < float(rows[-1]["return"])


@pytest.mark.slow
def test_a_game_of_pgx_is_played_and_drawn(tmp_path):
    (row,) = rows_of("run pgx:tic_tac_toe --runs 4000", tmp_path)
    assert_allclose(float(row["return"]), 187 / 630, atol=0.06)  # The first player's edge in random play.
    main(["watch", "pgx:tic_tac_toe", "--svg", str(tmp_path / "game.svg")])
    assert "<svg" in (tmp_path / "game.svg").read_text()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("league kuhn nash nash", "different names"),
        ("league kuhn nash random --method alpha-rank", "--alpha"),
        ("league point random random", "several players"),
        ("worst predator-prey", "no parameters to search"),
        ("worst kuhn --vary xi=1:0", "LOW below HIGH"),
        ("worst kuhn --vary bet-quen", "Did you mean 'bet-queen'"),
        ("worst kuhn --agent best-response", "Choose one agent"),
        ("run kuhn --seconds 3", "--half-width"),
        ("run pgx:tic_tac", "pgx cannot make"),
    ],
)
def test_bad_flags_get_one_line(command, message, capsys):
    with pytest.raises(SystemExit):
        main(command.split())
    assert message in capsys.readouterr().err
