"""The extremes: one of everything, many kinds, many calls, and a kill in the middle of a save."""

import gc
import signal
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxeval as je
from jaxeval.adapters import from_function
from tests.fakes import Constant, Counter, Echo, result_of
from tests.support import KEY, compilations, sampled

pytestmark = pytest.mark.slow


def test_one_of_everything(tmp_path):
    options = {"history": je.HistorySpec(1), "switching": je.Schedule([1]), "batch_size": 1, "record": True}
    je.evaluate(KEY, Echo(max_steps=1), Constant(7), [Constant()], **options).save(tmp_path / "one.npz")
    result = je.load_result(tmp_path / "one.npz")
    assert (str(result.interval()), result.summary()["reward"]) == ("7 (no interval)", 7)
    assert "no interval" in str(je.compare(result, result))


def test_twenty_kinds_in_one_pool():
    result = je.evaluate(KEY, [Counter(length=99, max_steps=steps) for steps in range(1, 21)], Constant(2))
    assert result.returns.ravel().tolist() == list(range(2, 42, 2))


@pytest.mark.parametrize("count", sampled([50, 1000], 50))
@pytest.mark.sweep
def test_many_calls_compile_nothing_and_keep_nothing(count):
    def call(index):
        action = jnp.int32(index % 99)
        result = je.evaluate(
            jax.random.key(index), Echo(), from_function(lambda obs: action), {f"new {index}": Constant()}
        )
        assert result.returns.item() == 3 * (index % 99)

    def held():
        gc.collect()
        return len(jax.live_arrays())

    call(0)
    before = held()
    with compilations() as compiled:
        for index in range(count):
            call(index)
    assert (compiled, held()) == ([], before)


KILLED_WHILE_SAVING = """
import os, signal, sys, numpy, jaxeval
def half_a_file(file, **arrays):
    file.write(b"PK half")
    file.flush()
    os.kill(os.getpid(), signal.SIGKILL)
result, numpy.savez = jaxeval.load_result(sys.argv[1]), half_a_file
result.save(sys.argv[1])
"""


def test_a_kill_during_a_save_leaves_the_old_file(tmp_path):
    result_of([[[1, 2]]]).save(path := tmp_path / "result.npz")
    assert subprocess.run([sys.executable, "-c", KILLED_WHILE_SAVING, path]).returncode == -signal.SIGKILL
    np.testing.assert_array_equal(je.load_result(path).returns, [[[1, 2]]])
