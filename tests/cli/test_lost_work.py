"""No command loses work, and none hides a bug."""

import errno
import sys
import warnings

import jax
import numpy as np
import pytest

import jaxeval as je
from jaxeval import baselines
from jaxeval._io.files import sole_writer
from jaxeval.cli import cache, main
from jaxeval.cli.setup import Setup

RUN = ["run", "kuhn", "--agent", "random", "--runs", "9", "--episodes", "5"]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def refusal(capsys, *arguments):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    return capsys.readouterr()


def test_no_input_and_no_other_kind_of_file_is_written_over(tmp_path, capsys):
    baselines.save_agent("mine.npz", baselines.pretrained("kuhn-generalist"))
    np.savez("data.npz", x=1)
    main([*RUN, "--out", "result.npz"])
    (tmp_path / "link.npz").symlink_to("mine.npz")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for command, message in [
        ("run kuhn --agent mine.npz --out ./mine.npz", "inputs"),
        ("run kuhn --pool mine.npz --out link.npz", "inputs"),
        ("run kuhn --out mine.npz", "a jaxeval result in the place of a jaxeval agent"),
        ("run kuhn --out data.npz", "another program"),
        ("league kuhn nash random --out result.npz", "a jaxeval cross-play in the place of a jaxeval result"),
        ("train kuhn --out result.npz", "a jaxeval agent in the place of a jaxeval result"),
    ]:
        assert message in refusal(capsys, *command.split()).err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    main([*RUN, "--out", "result.npz"])


def test_an_interrupted_run_replaces_no_finished_one(tmp_path, monkeypatch, capsys):
    main([*RUN, "--out", "a.npz"])

    def only_one_call(evaluation, first_run=0, num_runs=9, play=je.Evaluation.play):
        if first_run:
            raise KeyboardInterrupt
        return play(evaluation, num_runs=9)

    monkeypatch.setattr(je.Evaluation, "play", only_one_call)
    main([*RUN, "--runs", "99", "--half-width", "1e-9", "--out", "a.npz"])
    assert je.load_result("a.npz").stopping is None
    assert je.load_result("a.interrupted-1.npz").stopping.reason == "interrupted"
    assert "a.npz stays as it is" in capsys.readouterr().err


def test_a_leagues_games_are_saved_before_they_are_rated(monkeypatch):
    def interrupt(*arguments, **settings):
        raise KeyboardInterrupt

    monkeypatch.setattr(je.CrossPlay, "ratings", interrupt)
    with pytest.raises(KeyboardInterrupt, match=r"jaxeval show all\.npz"):
        main(["league", "kuhn", "nash", "random", "--runs", "20", "--out", "all.npz"])
    assert je.load_cross_play("all.npz").agents == ("nash", "random")


def test_a_folder_that_cannot_be_written_is_refused_at_the_start(monkeypatch, capsys):
    monkeypatch.delattr(Setup, "prepare")
    assert "/proc/a.npz cannot be written in /proc" in refusal(capsys, *RUN, "--out", "/proc/a.npz").err


def test_a_late_failure_to_save_still_prints_the_table(monkeypatch, capsys):
    def full(result, path):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(je.Result, "save", full)
    monkeypatch.setattr("jaxeval.cli._passed_through_users_code", lambda error: False)  # As this file is.
    printed = refusal(capsys, *RUN, "--out", "a.npz")
    assert "95% interval" in printed.out
    assert "--out a.npz could not be written: No space left" in printed.err


def test_a_lock_without_flock_says_what_to_delete(tmp_path, monkeypatch):
    def unsupported(*arguments):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr("fcntl.flock", unsupported)
    refused = pytest.raises(BlockingIOError, match=r"was killed, delete .*\.a\.npz\.lock")
    with warnings.catch_warnings(action="ignore"), sole_writer("a.npz"), refused, sole_writer("a.npz"):
        pass


@pytest.mark.parametrize(
    "body", ["raise ValueError('mine')", "je.Pool.of([])", "open('missing')", "a, b = [1]"], ids=str
)
def test_a_bug_in_the_users_code_keeps_its_traceback(body, tmp_path, monkeypatch):
    (tmp_path / "buggy.py").write_text(f"import jaxeval as je\ndef make():\n    {body}\n")
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.delitem(sys.modules, "buggy", raising=False)
    with pytest.raises((ValueError, FileNotFoundError)):
        main(["run", "kuhn", "--agent", "buggy:make"])


def test_a_bug_in_jaxeval_keeps_its_traceback(monkeypatch):
    monkeypatch.setattr("jaxeval.engine.pairing._as_pools", range)
    with pytest.raises(TypeError, match="cannot be interpreted as an integer"):
        main(RUN)


def test_a_damaged_entry_of_the_cache_is_replaced(tmp_path):
    def compile_afresh():
        jax.jit(lambda x: x * 12345 + 6)(np.float32(1))

    from jax.experimental.compilation_cache import compilation_cache

    usual = jax.config.values["jax_compilation_cache_dir"]
    try:
        jax.config.update("jax_compilation_cache_dir", str(tmp_path))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        compilation_cache.reset_cache()
        compile_afresh()
        (entry,) = tmp_path.glob("*-cache")
        entry.write_bytes(b"damaged")
        with warnings.catch_warnings():
            cache._replace_damaged_entries(tmp_path)
            compile_afresh()
        assert entry.stat().st_size > 100
    finally:
        jax.config.update("jax_compilation_cache_dir", usual)
        compilation_cache.reset_cache()
