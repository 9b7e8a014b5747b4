"""A league in a file: interrupted, killed, grown by several processes, with retired agents and with more runs."""

import shutil
import subprocess
import sys
import time
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxeval as je
from jaxeval.cli import main
from jaxeval.engine import league_jobs
from jaxeval.leagues.players import Players
from tests.fakes import Constant, after_an_upgrade
from tests.ratings.test_growing import AGENTS, DUEL, FEW, assert_same, league
from tests.support import KEY

pytestmark = pytest.mark.slow
DIVERGED = Constant(jnp.int32(-1))
SCRIPT = """
import sys, time
from jaxeval.leagues import growing
from jaxeval.leagues.players import Players
from tests.ratings.test_growing import AGENTS, FEW, league

def slowly(*arguments, play=Players.play):
    for one in play(*arguments):
        yield one
        time.sleep(float(sys.argv[3]))

Players.play, growing._SECONDS_BETWEEN_SAVES = slowly, 0
league(FEW | {name: AGENTS[name] for name in sys.argv[2].split()}, file=sys.argv[1])
"""


@pytest.fixture
def file(tmp_path):
    return tmp_path / "league.npz"


def only(*names):
    return {name: AGENTS[name] for name in names}


def start(file, names, pause):
    return subprocess.Popen([sys.executable, "-c", SCRIPT, file, names, str(pause)], cwd=Path(__file__).parents[2])


@pytest.mark.parametrize("num_runs_before", [0, 25])
def test_an_interrupted_league_goes_on(num_runs_before, file, monkeypatch):
    agents, counts, play = dict(list(AGENTS.items())[:12]), [], Players.play
    if num_runs_before:
        league(agents, file=file, num_runs=num_runs_before)

    def interrupted(*arguments):
        for positions, block in play(*arguments):
            counts.append(len(positions))
            if len(counts) == 3:
                raise KeyboardInterrupt
            yield positions, block

    monkeypatch.setattr(league_jobs, "_pairs_in_a_job", lambda job, num_pairs: 13)
    monkeypatch.setattr(Players, "play", interrupted)
    with pytest.raises(KeyboardInterrupt, match="resumes from there"):
        league(agents, file=file)
    assert "by bradley_terry" in str(je.load_cross_play(file).ratings())
    finished = league(agents, file=file)
    assert sum(counts[3:]) == 12 * 11 - 26
    assert_same(finished, league(agents))
    assert_same(je.load_cross_play(file), finished)


@pytest.mark.sweep
def test_a_killed_league_goes_on(file):
    names = [f"v{index}" for index in range(1, 10)]
    process = start(file, " ".join(names), 60)
    while not file.exists() and process.poll() is None:
        time.sleep(0.05)
    process.kill()
    process.wait()
    assert len(je.load_cross_play(file).agents) < 13
    assert_array_equal(league(FEW | only(*names), file=file).wins, league(FEW | only(*names)).wins)


def test_two_processes_keep_each_others_games(file):
    assert [process.wait() for process in [start(file, name, 1) for name in ("v1", "v2")]] == [0, 0]
    played = je.load_cross_play(file)
    for name in ("v1", "v2"):
        assert_array_equal(played.select([*FEW, name]).wins, league(FEW | only(name)).wins)


@pytest.mark.parametrize("opponents_each", [None, 1])
def test_a_diverged_agent_is_refused_and_all_else_is_kept(opponents_each, file):
    league(FEW, file=file, opponents_each=opponents_each)
    with pytest.raises(ValueError, match=r"cannot take 'diverged'.*has all other games"):
        league(FEW | {"diverged": DIVERGED} | only("v70", "v71"), file=file, opponents_each=opponents_each)
    assert_array_equal(
        je.load_cross_play(file).wins, league(FEW | only("v70", "v71"), opponents_each=opponents_each).wins
    )


def test_a_league_with_invalid_games_is_mended_by_select():
    played = league({"diverged": DIVERGED} | FEW)
    with pytest.raises(ValueError, match="with select"):
        played.ratings()
    assert_array_equal(played.select(list(FEW)).ratings().rating.estimate, league(FEW).ratings().rating.estimate)


@pytest.mark.sweep
def test_a_retired_agent_keeps_its_games_while_the_others_play_more(file):
    before = league(FEW, file=file)
    active = only("v0", "v40", "v60", "v70")
    played, at_once = league(active, file=file, num_runs=100), league(active, num_runs=100)
    assert played.agents == ("v0", "v20", "v40", "v60", "v70")
    assert_same(played.select(list(active)), at_once)
    assert_same(je.load_cross_play(file), played)
    assert (played.wins + played.losses)[:2].tolist() == [[0, 80, 200, 200, 200], [80, 0, 80, 80, 0]]
    assert_array_equal(played.matrix().low[1, :4], before.matrix().low[1])
    assert_array_equal(played.matrix().low[0, 2:], at_once.matrix().low[0, 1:])

    board = played.ratings(anchor="v0")
    plain = je.ratings.bradley_terry(played.wins).elo
    assert_allclose(board.rating.estimate, plain - plain[0], atol=1)
    assert "from 40 to 100 deals" in str(board)
    assert "up to 100 runs" in str(played)
    assert_array_equal(je.replay(KEY, DUEL, FEW, of=played, case=0, run=3).returns[0, 0], played.result.returns[0, 3])
    assert_same(league(FEW | only("v70"), file=file, num_runs=100), league(FEW | only("v70"), num_runs=100))


def test_newcomers_meet_only_those_that_still_play(file):
    league(dict(list(AGENTS.items())[:10]), file=file, opponents_each=3)
    active = only("v0", "v8", "v9", "v10", "v11")
    played = league(active, file=file, opponents_each=3)
    assert np.flatnonzero((played.wins + played.losses)[10, :10]).tolist() == [0, 8, 9]
    assert_same(league(active, file=file, opponents_each=3), played)


def test_an_agent_without_an_opponent_at_hand_is_not_taken_for_checked():
    earlier = after_an_upgrade(league(FEW))
    assert "Not checked: the code of 'v60'" in str(league(only("v60", "v70"), earlier=earlier).ratings())


def test_select_keeps_the_rows_of_a_cross_play():
    played = je.cross_play(KEY, DUEL, FEW, FEW, num_runs=5)
    assert_array_equal(played.select(["v40", "v0"]).matrix().estimate, played.matrix().estimate[np.ix_([2, 0], [2, 0])])
    against_others = je.cross_play(KEY, DUEL, FEW, only("v1", "v2"), num_runs=5)
    assert_array_equal(against_others.select(["v60"]).row("v60").returns, against_others.row("v60").returns)


@pytest.mark.sweep
def test_the_command_retires_an_agent(file, capsys):
    main(f"league kuhn nash random thompson --runs 20 --episodes 1 --out {file}".split())
    main(f"league kuhn nash random best-fixed --runs 30 --anchor thompson --out {file}".split())
    assert "4 agents on KuhnPoker by least_squares, from 20 to 30 deals" in capsys.readouterr().out


@pytest.mark.parametrize(("version", "games"), [("4", [0, 80, 80, 0]), ("5_uneven", [0, 20, 20, 0])])
def test_a_file_of_each_version_grows(version, games, file):
    shutil.copy(Path(__file__).with_name(f"cross_play_version_{version}.npz"), file)
    played = league(only("v0", "v40", "v60"), file=file, num_runs=50)
    assert (played.wins + played.losses)[1, [1, 0, 2, 3]].tolist() == games
    assert_array_equal(played.select(["v0", "v40", "v60"]).wins, league(only("v0", "v40", "v60"), num_runs=50).wins)
