"""A result knows its game and its opponents by value."""

import subprocess
import sys
import warnings

import jax
import numpy as np
import pytest
from flax import struct

import jaxeval as je
from jaxeval._io.fingerprints import settings_digest
from jaxeval.adapters import from_function
from tests.fakes import Constant, Counting, Echo
from tests.support import KEY


def play(opponents, env=Echo(), agent=Constant(), **options):  # noqa: B008
    return je.evaluate(KEY, env, agent, opponents, num_runs=2, **options)


def pool(*actions, **options):
    return je.Pool.of([Constant(action) for action in actions], **options)


def stated(first, second):
    """Returns the warnings, having checked that the table repeats them in place of its claim of a pairing."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        notes = je.compare(first, second).table().notes
    messages = [str(one.message) for one in caught if one.category is UserWarning]
    assert set(messages) <= set(notes)
    assert not (messages and any("Paired" in note for note in notes))
    return " ".join(messages)


def test_other_agents_are_what_a_comparison_is_for():
    assert stated(play(pool(1, 2)), play(pool(1, 2), agent=Constant(5))) == ""


def test_other_weights_are_stated_also_under_jit_and_from_a_file(tmp_path):
    jitted = jax.jit(play)
    jitted(pool(1, 3)).save(tmp_path / "a.npz")
    assert stated(jitted(pool(1, 2)), play(pool(1, 2))) == ""
    assert "opponents differ in 1 of 2 cases, the first being '1'" in stated(
        play(pool(1, 2)), je.load_result(tmp_path / "a.npz")
    )
    assert "opponents differ in 2 of 2" in stated(play(pool(1, 2)), play(pool(2, 1)))


def test_other_games_are_stated():
    assert "games differ in 2 of 2" in stated(play(pool(1, 2)), play(pool(1, 2), Echo(bonus=0.5)))
    assert "games differ" in stated(play(pool(1, 2)), play(pool(1, 2), Echo(max_steps=2)))


def test_the_same_values_in_another_form_are_the_same():
    lone, in_a_mixed_pool = (
        play(Constant(1), Echo(bonus=0)),
        play(je.Pool.of([Constant(1), Counting()], group=["", "x"])),
    )
    assert stated(lone, in_a_mixed_pool.by_group()[""]) == ""


def test_under_switching_the_whole_pool_counts():
    parts = (play(pool(1, last, group=["a", "b"]), switching=je.Schedule([1])).by_group()["a"] for last in (2, 3))
    assert "opponents differ" in stated(*parts)


class Holder(je.Agent):
    held: object = struct.field(pytree_node=False)


class Foreign:
    def __init__(self, size):
        self.table = np.arange(size)


def adding(amount):
    return from_function(lambda obs: obs + amount)


def with_a_class_attribute(value):
    return type("Made", (Constant,), {"hidden": value})()


MAKERS = [adding, with_a_class_attribute, lambda n: Holder(Foreign(n)), lambda n: Holder(frozenset("abcde"[:n]))]


@pytest.mark.parametrize("make", MAKERS)
def test_settings_count_by_value(make):
    assert settings_digest(make(3)) == settings_digest(make(3)) != settings_digest(make(4))


def test_code_counts():
    assert settings_digest(from_function(lambda obs: obs + 1)) != settings_digest(from_function(lambda obs: obs - 1))


def test_another_process_finds_the_same_digests():
    program = f"from {__name__} import *; print([settings_digest(make(5)) for make in MAKERS])"
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert printed == f"{[settings_digest(make(5)) for make in MAKERS]}\n"
