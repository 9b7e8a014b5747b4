"""Policies that run in Python, beside their twins in JAX."""

import gc
import os
import random
import signal
import threading
import time
import traceback
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import Mesh
from numpy.testing import assert_allclose, assert_array_equal

import jaxeval as je
from jaxeval.adapters import Gaussian, by_seat, from_function, from_python
from jaxeval.engine import tuning
from jaxeval.envs import kuhn
from tests.fakes import Constant, Counter, Counting, Echo
from tests.support import KEY, compilations

pytestmark = pytest.mark.slow
KUHN, WEIGHTS = kuhn.KuhnPoker(), np.random.default_rng(0).normal(size=(13, 2)).astype(np.float32)


def linear(obs):
    return obs @ WEIGHTS


def recurrent(memory, obs):
    return memory + obs @ WEIGHTS, memory


class Spaced(Counter):
    space: object = None

    def action_space(self, seat):
        return self.space

    def step(self, key, state, actions):
        total = sum(jnp.sum(leaf * (1 + jnp.arange(leaf.size))) for leaf in jax.tree.leaves(actions))
        return state + 1, je.Outcome(jnp.float32(total)[None], state >= 2)


class Tally:
    """Plays ten times the episodes that it has begun, plus its decisions in this one."""

    def __init__(self):
        self.count = 0

    def reset(self):
        self.count = self.count // 10 * 10 + 10

    def __call__(self, obs):
        self.count += 1
        return self.count


class Dice:
    def __init__(self, seed):
        self.own = random.Random(seed).randrange(2)

    def __call__(self, obs):
        return self.own ^ (random.random() < 0.2) ^ (np.random.random() < 0.2)


@pytest.mark.oldest
@pytest.mark.parametrize(
    "options", [{}, {"batch_size": 7}, {"driver": "streaming", "batch_size": 16}, {"progress": True}]
)
@pytest.mark.sweep_after(2)
def test_it_plays_the_episodes_of_its_twin_and_is_asked_once_for_each_move(options):
    rows, sizes = [], {"seat": "all", "num_runs": 30, "num_episodes": 2}

    def counted(obs):
        assert type(obs) is np.ndarray
        rows.append(len(obs))
        return linear(obs)

    ours = je.evaluate(KEY, KUHN, from_python(counted), kuhn.eval_pool()[:3], **sizes, **options)
    assert_array_equal(
        ours.returns, je.evaluate(KEY, KUHN, from_function(linear), kuhn.eval_pool()[:3], **sizes).returns
    )
    assert (sum(rows), min(rows) > 0) == (ours.lengths.sum(), True)


@pytest.mark.parametrize(
    ("policy", "options"),
    [
        (linear, {"epsilon": 0.3}),
        (
            lambda obs: (obs @ WEIGHTS, 0),
            {"outputs": lambda out: out[0], "inputs": lambda t: t.obs[::-1], "greedy": True},
        ),
        (lambda obs, seat: obs[..., 7 + seat] > 0, {"call": lambda policy, t: policy(t.obs, seat=t.seat)}),
        (
            recurrent,
            {"memory": np.zeros(2, np.float32), "memory_span": "run", "steps_off_turn": True, "step_at_end": True},
        ),
        (recurrent, {"memory": lambda seat: np.float32([seat, 0]), "steps_off_turn": False}),
    ],
)
@pytest.mark.sweep_after(3)
def test_the_options_mean_the_same(policy, options):
    pool = [adapter(policy, **options) for adapter in (from_python, from_function)]
    result = je.evaluate(KEY, KUHN, kuhn.nash(), pool, seat="all", num_runs=50, num_episodes=4, share_randomness=True)
    assert_array_equal(result.returns[::2], result.returns[1::2])


@pytest.mark.parametrize(
    ("space", "output"),
    [
        (je.MultiDiscrete((2, 3)), lambda x: (x * np.float32([0, 1]), x * np.float32([1, 0, 2]))),
        (je.Box(0.0, 4.0, (2,)), lambda x: Gaussian(x * np.float32([1, -1]), np.float32(-1), squashed=True)),
        ({"a": je.Discrete(3), "b": je.Box(-9.0, 9.0, (1,))}, lambda x: {"a": x * np.float32([1, 0, 2]), "b": x}),
    ],
)
def test_any_action_space(space, output):
    options = {"inputs": lambda t: jnp.float32(t.obs)[None], "rescale": isinstance(space, je.Box)}
    ours, twin = (
        je.evaluate(KEY, Spaced(space=space), adapter(output, **options), num_runs=20)
        for adapter in (from_python, from_function)
    )
    assert_allclose(ours.returns, twin.returns, rtol=1e-6)


@pytest.mark.parametrize("options", [{}, {"batch_size": 3}, {"driver": "streaming", "batch_size": 2}])
@pytest.mark.sweep_after(2)
def test_each_run_and_seat_has_an_object_of_its_own(options):
    agent = from_python(Tally, per_run=True)
    result = je.evaluate(KEY, Echo(), agent, [agent, Constant(1)], seat="all", num_runs=5, num_episodes=2, **options)
    assert (result.returns == np.array([11 + 12 + 13, 21 + 22 + 23])).all()
    assert (result.seat_returns[0, ..., 1] == result.returns[0]).all()


@pytest.mark.parametrize("part", [lambda shared: shared, lambda shared: shared.__call__])
def test_one_object_for_all_runs_is_refused(part):
    shared = Tally()
    with pytest.raises(ValueError, match="gave one Tally twice"):
        je.evaluate(KEY, Counter(), from_python(lambda: part(shared), per_run=True), num_runs=5)


def test_an_opponent_that_is_switched_in_is_a_new_object():
    pool = [from_python(Tally, per_run=True), Constant(1)]
    result = je.evaluate(KEY, Echo(), Constant(), pool, num_episodes=4, switching=je.Schedule([2, 1, 1]))
    assert result.seat_returns[:, 0, :, 1].tolist() == [[36, 66, 3, 36], [3, 3, 36, 3]]


def test_a_scripts_randomness_follows_from_the_key():
    setup, before = (KEY, KUHN, from_python(Dice, per_run=True), kuhn.nash()), random.getstate()
    result = je.evaluate(*setup, num_runs=64, num_episodes=3)
    assert random.getstate() == before
    assert len(np.unique(result.returns[0], axis=0)) > 10
    assert_array_equal(je.evaluate(*setup, num_runs=64, num_episodes=3, batch_size=10).returns, result.returns)
    assert_array_equal(je.replay(*setup, of=result, case=0, run=9).returns[0, 0], result.returns[0, 9])
    assert_array_equal(jax.jit(lambda: je.evaluate(*setup, num_runs=64, num_episodes=3).returns)(), result.returns)


def test_the_objects_go_when_the_evaluation_ends():
    made = weakref.WeakSet()

    def make():
        made.add(own := Tally())
        return own

    je.evaluate(KEY, Counter(), from_python(make, per_run=True), num_runs=5)
    gc.collect()
    assert not made


def test_in_a_league_a_team_and_a_rule_for_stopping(tmp_path):
    def agents(adapter):
        return {"a": adapter(linear), "nash": kuhn.nash(), "random": je.RandomAgent()}

    je.league(KEY, KUHN, dict(list(agents(from_python).items())[:2]), num_runs=40, file=tmp_path / "league.npz")
    ours = je.league(KEY, KUHN, agents(from_python), num_runs=40, file=tmp_path / "league.npz")
    assert_array_equal(ours.result.returns, je.league(KEY, KUHN, agents(from_function), num_runs=40).result.returns)
    with pytest.raises(ValueError, match="of 'a' have changed"):
        je.league(KEY, KUHN, agents(lambda policy: from_python(lambda obs: -policy(obs))), num_runs=40, earlier=ours)

    team = from_python(Tally, per_run=True), Counting()
    assert je.evaluate(KEY, Echo(num_players=3), team, Constant(), seat=(2, 0)).seat_returns.ravel().tolist() == [
        3,
        0,
        36,
    ]
    stopped = [
        je.evaluate_until(KEY, KUHN, agents(one)["a"], kuhn.nash(), half_width=0.3, max_runs=9999)
        for one in (from_python, from_function)
    ]
    assert_array_equal(*(one.returns for one in stopped))


def test_a_second_call_compiles_nothing_and_no_two_threads_enter(monkeypatch):
    inside = []

    def lonely(obs):
        assert not inside
        inside.append(time.sleep(0.01))
        inside.clear()
        return np.asarray(jnp.asarray(obs) @ WEIGHTS)  # It may call JAX itself.

    monkeypatch.setattr(tuning, "LEAST_WORK_PER_WORKER", 1)
    first = je.evaluate(KEY, KUHN, from_python(lonely), "self", num_runs=102)
    with compilations() as compiled:
        assert_array_equal(je.evaluate(KEY, KUHN, from_python(lonely), "self", num_runs=102).returns, first.returns)
    assert compiled == []


def failing(obs):
    return {0: obs * 0, 1: obs * 0}[int(obs[0])]


@pytest.mark.oldest
@pytest.mark.parametrize(
    ("policy", "error", "message"),
    [
        (failing, KeyError, "policy failing for seat 1, at its step 2 of episode 0, in the case 'odd'"),
        (lambda obs: np.zeros((len(obs), 3)), ValueError, r"(?s)shape \(4, 3\).*logits of shape \(4, 100\).*'odd'"),
        (lambda obs: 1, ValueError, "first axis is for the games"),
        (lambda obs: (obs, obs), TypeError, "outputs="),
    ],
)
def test_an_error_keeps_its_type_and_names_the_agent_and_the_step(policy, error, message, capfd):
    with pytest.raises(error, match=message) as caught:
        je.evaluate(KEY, Echo(), Constant(), {"plain": Constant(), "odd": from_python(policy)}, num_runs=4)
    assert (policy is not failing) or traceback.extract_tb(caught.tb)[-1].name == "failing"
    assert not capfd.readouterr().err


def test_nan_makes_the_episode_invalid():
    result = je.evaluate(KEY, KUHN, kuhn.nash(), {"diverged": from_python(lambda obs: linear(obs) * np.nan)})
    assert "(opponent diverged), run 0, episode 0. On step 1, seat 1" in str(result)


def test_ctrl_c_stops_a_slow_policy(request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # A job in the background ignores it.
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    calls = []

    def slow(obs):
        if len(calls) == 2:
            threading.Timer(0, os.kill, (os.getpid(), signal.SIGINT)).start()
        calls.append(time.sleep(0.05))
        return 0 * obs

    with pytest.raises(KeyboardInterrupt):
        je.evaluate(KEY, Counter(length=1000, max_steps=1000), from_python(slow))
    assert len(calls) < 100


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: je.evaluate(KEY, KUHN, from_python(linear), "self", mesh=Mesh(jax.devices(), "a")), "Leave out mesh"),
        (
            lambda: je.evaluate(KEY, KUHN, from_function(lambda obs: np.asarray(obs)[:2]), "self"),
            "from_python or from_torch",
        ),
        (lambda: from_python(Tally), "per_run=True"),
        (lambda: from_python(Tally, per_run=True, memory=0), "keeps its own state"),
        (lambda: je.evaluate(KEY, Echo(), by_seat({0: Constant()}), "self"), "has to play seat 1"),
    ],
)
def test_what_cannot_work_is_refused(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_each_seat_has_its_own_policy_and_settings():
    agent = by_seat({1: from_python(Tally, per_run=True), 0: Counting(), 2: Counting(memory_span="run")})
    result = je.evaluate(KEY, Echo(num_players=3), agent, Constant(), seat="all", num_episodes=2)
    assert result.returns[:, 0].tolist() == [[3, 3], [36, 66], [3, 12]]


def test_the_exploitability_of_any_agent_without_memory():
    chances = jax.nn.softmax(WEIGHTS[[0, 0, 0, 1, 1, 1]] + WEIGHTS[[7, 8, 9] * 2])[:, 1]
    best, uniform = np.float32(chances > 0.5), np.full(6, 0.5)
    for agent, table, error in (
        (from_python(linear), chances, 1e-6),
        (from_function(linear, epsilon=0.2), 0.8 * best + 0.1, 1e-6),
        (by_seat([from_function(linear, greedy=True)] * 2), best, 1e-6),
        (je.RandomAgent(), uniform, 2e-3),
    ):
        np.testing.assert_allclose(*map(kuhn.exploitability, (agent, kuhn.Strategy(table, table))), atol=error)
    with pytest.raises(ValueError, match="no fixed chances"):
        kuhn.exploitability(kuhn.BayesianAgent())
