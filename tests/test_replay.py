"""Any run of any result can be played again, with its own players only."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jaxeval as je
from jaxeval.adapters import from_function
from jaxeval.envs import kuhn
from tests.fakes import Constant, Echo, after_an_upgrade
from tests.pins.samples import Dice, Roller
from tests.support import KEY

MIXED = je.Pool.of({"a": Roller("run"), "b": je.RandomAgent(), "c": Roller("run")}, labels=[7, 8, 9])
KUHN, STRATEGIES = kuhn.KuhnPoker(), {"x": kuhn.nash(), "y": kuhn.opponent(0.1, 0.9), "z": kuhn.opponent(0.8, 0.2)}
SIZES = {"num_runs": 3, "num_episodes": 12}


def given_history():
    spec = je.HistorySpec(3)
    return je.evaluate(KEY, Dice(), Roller(), MIXED, num_runs=3, history=spec, return_history=True).history


def assert_replays(of, *setup, places=((-1, -1),), **options):
    saved = getattr(of, "result", of)
    for case, run in np.mod(places, saved.returns.shape[:2]).tolist():
        again = je.replay(*setup, of=of, case=case, run=run, **options)
        assert_array_equal(again.trajectory.rewards.sum(3)[0, 0], saved.seat_returns[case, run])
        assert (again.names, again.seats) == ((saved.names[case],), (saved.seats[case],))


@pytest.mark.parametrize(
    "options",
    [
        lambda: {"seat": "all", "first_run": 10, "switching": je.RandomPeriod(1, 2)},
        pytest.param(lambda: {"share_randomness": True, "history": je.HistorySpec(2)}, marks=pytest.mark.slow),
        pytest.param(lambda: {"switching": np.arange(36).reshape(3, 3, 4) % 5 % 3}, marks=pytest.mark.slow),
        pytest.param(lambda: {"history": given_history(), "discount": 0.5}, marks=pytest.mark.slow),
        pytest.param(lambda: {"seat": [(0,), (1, 2)]}, marks=pytest.mark.slow),
    ],
)
@pytest.mark.sweep_after(2)
def test_a_replay_has_the_episodes_of_its_run(options, tmp_path):
    options = options() | {"num_runs": 3, "num_episodes": 4}
    setup = KEY, Dice(3 if isinstance(options.get("seat"), list) else 2), Roller("run"), MIXED
    whole = je.evaluate(*setup, **options)
    whole.save(tmp_path / "whole.npz")
    case, contents = len(whole.names) - 1, {}
    if isinstance(options.get("history"), je.History):
        contents = {"history": options["history"]}
        with pytest.raises(ValueError, match="Pass it again as history="):
            je.replay(*setup, case=case, run=2, of=whole)
    part = whole.select(opponent="c", seat=whole.seats[case], run=2)
    for given in (options, {"of": je.load_result(tmp_path / "whole.npz")} | contents):
        again = je.replay(*setup, case=case, run=2, **given)
        jax.tree.map(assert_array_equal, *(one.replace(trajectory=None, digests=None) for one in (again, part)))
        assert_array_equal(again.trajectory.rewards.sum(3), part.seat_returns)


@pytest.mark.slow
def test_parts_are_indexed_as_they_stand():
    setup = KEY, KUHN, kuhn.nash(), STRATEGIES
    whole = je.evaluate(*setup, seat="all", **SIZES)
    part = whole.select(opponent=["z", "x"], seat=1, run=range(1, 3))
    assert_replays(part, *setup, places=[(0, 0), (1, 1), part.worst()[0][:2]])
    assert_replays(part, *setup[:3], dict(reversed(STRATEGIES.items())))
    assert_replays(je.stack({10: whole, 20: whole}, "checkpoint").best("checkpoint"), *setup)
    again = je.replay(*setup, of=whole.relative_to("x"), case=1, run=0)
    assert_array_equal(again.returns[0, 0], whole.returns[1, 0])


@pytest.mark.slow
def test_one_seed_of_a_pool_of_agents():
    seeds = je.evaluate(KEY, KUHN, list(STRATEGIES.values()), kuhn.nash(), **SIZES).with_axes("seed")
    for agent in (list(STRATEGIES.values()), STRATEGIES["y"]):
        assert_replays(seeds.select(seed=1), KEY, KUHN, agent, kuhn.nash())
    with pytest.raises(ValueError, match="Pick one entry of each with select"):
        je.replay(KEY, KUHN, STRATEGIES["y"], kuhn.nash(), of=seeds, case=0, run=0)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"paired": True, "seat": "all"}, {"switching": je.Schedule([6, 6])}])
@pytest.mark.sweep_after(1)
def test_a_cross_play(options):
    opponents = kuhn.eval_pool()[:2]
    played = je.cross_play(KEY, KUHN, STRATEGIES, opponents, **SIZES, **options)
    assert_replays(played, KEY, KUHN, STRATEGIES, opponents, places=[(2, 0), (-1, 2)])
    assert_replays(played.row("y"), KEY, KUHN, STRATEGIES["y"], opponents)


@pytest.mark.slow
def test_a_saved_league_that_has_grown_since(tmp_path):
    je.league(KEY, KUHN, STRATEGIES, **SIZES).save(tmp_path / "league.npz")
    played, grown = je.load_cross_play(tmp_path / "league.npz"), {"new": kuhn.nash()} | STRATEGIES
    assert_replays(played, KEY, KUHN, grown, places=[(0, 0), (3, 1), played.result.worst()[0][:2]])
    with pytest.raises(ValueError, match="by 'z', who was not passed"):
        je.replay(KEY, KUHN, {"x": kuhn.nash(), "y": kuhn.nash()}, of=played, case=5, run=0)


@pytest.mark.slow
def test_other_players_are_refused_and_another_return_is_reported():
    def closure(action):
        weight = np.int32([action])
        return from_function(lambda obs: (weight + 0 * obs)[0])

    given = {"key": KEY, "env": Echo(), "agent": closure(1), "opponents": Constant(2)}
    result = je.evaluate(**given)
    for change, cause in [
        ({"key": jax.random.key(1)}, "another key"),
        ({"env": Echo(bonus=1.0)}, "The games differ"),
        ({"agent": closure(2)}, "The agents differ"),
        ({"opponents": Constant(3)}, "The opponents differ"),
        ({"agent": closure(2), "of": after_an_upgrade(result)}, r"returns \[6\.\] against \[3\.\].*may have changed"),
        ({"seat": 1}, "takes seat from the result"),
    ]:
        with pytest.raises(je.Refusal, match=cause):
            je.replay(**given | {"of": result} | change, case=0, run=0)
    assert_replays(after_an_upgrade(result), *given.values())
    with pytest.warns(UserWarning, match="differs from the stored run"):
        again = je.replay(**given, of=result.replace(returns=result.returns + 1), case=0, run=0)
    assert "differs from the stored run" in str(again)


def test_a_prepared_evaluation_plays_any_runs_with_the_weights_that_it_was_given():
    table = np.zeros(4, np.int32)
    setup = KEY, Dice(), from_function(lambda obs: jax.numpy.asarray(table)[0]), je.RandomAgent()
    whole, evaluation = je.evaluate(*setup, num_runs=6), je.prepare(*setup, num_runs=3)
    table[0] = 1
    parts = je.concatenate([evaluation.play(first_run=3), evaluation.play()])
    jax.tree.map(assert_array_equal, parts, whole)


def test_cross_play_has_the_checks_and_the_options_of_evaluate():
    with pytest.raises(TypeError, match="no option 'runs'"):
        je.cross_play(KEY, KUHN, STRATEGIES, STRATEGIES, runs=3)
    pool, options = [Constant(1), Constant(2), Constant(3)], {"switching": je.Schedule([1, 1]), "num_episodes": 2}
    played = je.cross_play(KEY, Echo(max_steps=1), pool[:2], pool, record=lambda step: step.actions[1], **options)
    assert_array_equal(played.result.trajectory[:, 0, :, 0], [[1, 2], [2, 3], [3, 1]] * 2)
    assert_array_equal(played.result.opponents[:, 0], [[0, 1], [1, 2], [2, 0]] * 2)
    with pytest.raises(ValueError, match="Leave out switching"):
        played.ratings()
