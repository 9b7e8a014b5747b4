"""A result knows its game and its opponents by value."""

import importlib.metadata
import subprocess
import sys

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxeval as je
from jaxeval.adapters import from_function, from_linen
from tests.fakes import Constant, Counting, Echo, after_an_upgrade
from tests.support import KEY


def play(opponents, env=Echo(), agent=Constant(), **options):  # noqa: B008
    return je.evaluate(KEY, env, agent, opponents, num_runs=2, **options)


def pool(*actions, **options):
    return je.Pool.of([Constant(action) for action in actions], **options)


def stated(first, second):
    """Returns the refusal, having checked that a table which is asked for all the same repeats it."""
    notes = je.compare(first, second, allow_unlike=True).table().notes
    if not (unlike := " ".join(note for note in notes if note.startswith("Not like for like"))):
        assert je.compare(first, second).table().notes == notes
        return ""
    assert not any("Paired" in note for note in notes)
    with pytest.raises(ValueError, match=r"are not alike.*allow_unlike=True"):
        je.compare(first, second)
    return unlike


@pytest.mark.slow
def test_other_agents_are_what_a_comparison_is_for():
    assert stated(play(pool(1, 2)), play(pool(1, 2), agent=Constant(5))) == ""


@pytest.mark.slow
def test_other_weights_are_stated_also_under_jit_and_from_a_file(tmp_path):
    jitted = jax.jit(play)
    jitted(pool(1, 3)).save(tmp_path / "a.npz")
    assert stated(jitted(pool(1, 2)), play(pool(1, 2))) == ""
    assert "opponents differ in 1 of 2 cases, the first being '1'" in stated(
        play(pool(1, 2)), je.load_result(tmp_path / "a.npz")
    )
    assert "opponents differ in 2 of 2" in stated(play(pool(1, 2)), play(pool(2, 1)))


@pytest.mark.slow
def test_other_games_are_stated():
    assert "games differ in 2 of 2" in stated(play(pool(1, 2)), play(pool(1, 2), Echo(bonus=0.5)))
    assert "games differ" in stated(play(pool(1, 2)), play(pool(1, 2), Echo(max_steps=2)))


@pytest.mark.slow
def test_the_same_values_in_another_form_are_the_same():
    lone, in_a_mixed_pool = (
        play(Constant(1), Echo(bonus=0)),
        play(je.Pool.of([Constant(1), Counting()], group=["", "x"])),
    )
    assert stated(lone, in_a_mixed_pool.by_group()[""]) == ""


@pytest.mark.slow
def test_under_switching_the_whole_pool_counts():
    parts = (play(pool(1, last, group=["a", "b"]), switching=je.Schedule([1])).by_group()["a"] for last in (2, 3))
    assert "opponents differ" in stated(*parts)


def reading(weight):
    return from_function(lambda obs: weight)


@pytest.mark.slow
def test_weights_in_a_closure_count_by_value():
    one, two = (jnp.int32(weight) for weight in (1, 2))
    first, same, other = (play([reading(one), reading(last)]) for last in (two, two + 0, one))
    assert stated(first, same) == ""
    assert "opponents differ in 1 of 2 cases, the first being '1'" in stated(first, other)
    with pytest.raises(ValueError, match="the opponents differ"):
        je.concatenate([first, play([reading(one), reading(one)], first_run=2)])
    alone, joined = (
        play([reading(two)], share_randomness=True),
        play(je.Pool.of([reading(two), reading(one)], group=["", "x"]), share_randomness=True),
    )
    assert stated(alone, joined.by_group()[""]) == ""


@pytest.mark.slow
def test_code_counts_by_what_it_computes():
    first, same, other = (
        play(from_function(policy)) for policy in (lambda x: x + 1, lambda obs: obs + 1, lambda x: x + 2)
    )
    assert stated(first, same) == ""
    assert "opponents differ" in stated(first, other)


@pytest.mark.slow
def test_other_recordings_do_not_join():
    scales = [jnp.float32(scale) for scale in (1, 2)]
    parts = [play(pool(1), record=lambda s, x=x: x * s.rewards, first_run=2 * i) for i, x in enumerate(scales)]
    with pytest.raises(ValueError, match="the recordings differ"):
        je.concatenate(parts)


def test_after_an_upgrade_code_is_unknown_and_weights_still_count():
    older, newer = after_an_upgrade(play(pool(1, 2))), play(pool(1, 2))
    tables = [
        je.compare(older, newer),
        je.stack([older, newer], "seed"),
        je.concatenate([older, play(pool(1, 2), first_run=2)]),
        je.Study({"older": {"echo": older}, "newer": {"echo": newer}}),
        je.Study({"both": {"echo": je.stack([older, newer], "seed")}}),
    ]
    assert ["Not checked" in " ".join(one.table().notes) for one in tables] == [True] * 5
    assert "Not checked" not in str(je.stack([newer, newer], "seed"))
    assert "opponents differ" in stated(older, play(pool(1, 3)))


def test_the_digests_of_an_older_release_say_nothing():
    older = play(pool(1, 2)).replace(digests=np.ones((2, 2, 3), np.uint32))
    assert "is unknown" in str(je.compare(older, play(pool(1, 3))))
    assert je.concatenate([older, play(pool(1, 2), first_run=2)]).digests is None


@pytest.mark.slow
def test_discounted_returns_need_one_discount():
    results = [play(pool(1, 2), discount=discount) for discount in (0, 0.9)]
    assert je.compare(*results).difference.estimate == 0
    with pytest.raises(ValueError, match=r"discounts, 0\.0 against 0\.9"):
        je.compare(*results, "discounted_return")


def calling(number):
    def policy(obs):
        return np.int32(number)

    return from_function(lambda obs: jax.pure_callback(policy, obs, obs, vmap_method="sequential"))


def exported(number):
    return from_function(jax.export.export(jax.jit(lambda: jnp.int32(number)))().call, call=lambda policy, _: policy())


@pytest.mark.slow
@pytest.mark.parametrize("make", [calling, exported])
def test_code_that_cannot_be_read_is_never_known_to_be_the_same(make):
    assert "Not checked: whether the opponents had" in str(je.compare(play(make(1)), play(make(2))))


@pytest.mark.slow
def test_a_debug_print_and_disable_jit_change_no_origin():
    def policy(obs):
        return jax.lax.fori_loop(0, 2, lambda _, action: jax.nn.relu(action + 1), obs)

    compiled = play(from_function(policy), Echo(max_steps=1))
    with jax.disable_jit():
        eager = play(from_function(policy), Echo(max_steps=1))
    printing = play(from_function(lambda obs: jax.debug.print("{}", obs) or policy(obs)), Echo(max_steps=1))
    for other in (eager, printing):
        assert je.compare(compiled, other).table().notes[-1] == "Paired, with common random numbers."


@pytest.mark.slow
def test_every_call_that_joins_results_refuses_other_discounts_and_switches():
    joins = [
        lambda a, b: je.compare(a, b, "discounted_return"),
        lambda a, b: je.stack([a, b], "seed"),
        lambda a, b: je.Study({"a": {"echo": a}, "b": {"echo": b}}, metric="discounted_return"),
    ]
    first, *others = (
        play(pool(1, 2), discount=discount, switching=np.full((1, 1, 1), met))
        for discount, met in ((0.5, 0), (0.9, 0), (0.5, 1))
    )
    for join in joins:
        join(first, first)
        for other, cause in zip(others, ("discounts", "other indices"), strict=True):
            with pytest.raises(ValueError, match=cause):
                join(first, other)


def test_every_entry_of_an_axis_is_checked_whatever_the_numbers_of_seeds():
    def sweep(strengths, num_seeds):
        by_strength = je.stack([play(pool(1, 2), Echo(bonus=one)) for one in strengths], "strength", allow_unlike=True)
        return je.stack([by_strength] * num_seeds, "seed")

    je.compare(sweep([0.0, 0.1], 4), sweep([0.0, 0.1], 5))
    for other in ([0.0, 1.0], [0.1, 0.0]):
        with pytest.raises(ValueError, match="the games differ"):
            je.compare(sweep([0.0, 0.1], 4), sweep(other, 5))


@pytest.mark.slow
def test_the_opponents_of_a_team_do_not_depend_on_the_other_teams():
    both, alone = (play(Constant(1), Echo(num_players=3), seat=seats) for seats in ([(0,), (0, 1)], [(0, 1)]))
    assert stated(both.by_seat()[0, 1], alone) == ""


@pytest.mark.slow
def test_a_result_records_the_version_of_its_games_library():
    env = je.wrappers.sticky_actions(je.adapters.from_jaxmarl("switch_riddle"), 0.0)
    versions = je.prepare(KEY, env, je.RandomAgent(), "self").protocol.versions
    assert f"jaxmarl {importlib.metadata.version('jaxmarl')}," in versions


def digests():
    network = nn.Sequential([lambda obs: jnp.ones(2) * obs, nn.Dense(4), nn.relu, nn.Dense(100)])
    return play(from_linen(network, network.init(KEY, 0))).digests.tolist()


@pytest.mark.slow
def test_another_process_finds_the_same_digests():
    program = f"import tests.conftest, {__name__} as test; print(test.digests())"
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert printed == f"{digests()}\n"
