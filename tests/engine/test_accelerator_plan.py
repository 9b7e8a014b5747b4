"""An accelerator's choices, played on a CPU. None may change an episode."""

import types
from unittest import mock

import chex
import jax
import numpy as np
import pytest

import jaxeval as je
from jaxeval import baselines, prepared, ratings
from jaxeval._arguments import is_concrete
from jaxeval.engine import budget, tuning
from jaxeval.envs import kuhn, po_overcooked
from tests.engine.test_against_plain_python import Hasher, random_game
from tests.support import KEY
from tests.test_portability import operations_in_a_step

pytestmark = pytest.mark.slow

KUHN = kuhn.KuhnPoker()


def as_on_a_gpu(monkeypatch, **costs):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(tuning, "_ACCELERATOR", tuning._ACCELERATOR._replace(**costs))
    if costs:
        jax.clear_caches()


def test_with_branches_and_streaming(monkeypatch):
    game = random_game(np.random.default_rng(0), 2, 70, seats_end_apart=True)

    def play():
        return je.evaluate(KEY, game, Hasher(1, "run"), Hasher(2, "episode"), num_episodes=3, num_runs=20)

    on_a_cpu = play()
    as_on_a_gpu(monkeypatch, branch_bytes=1, fewest_lanes=4)
    chex.assert_trees_all_equal(play(), on_a_cpu)


def test_a_league_and_a_stopping_rule_fill_the_device(monkeypatch):
    pool = kuhn.train_pool()

    def play():
        with mock.patch.object(prepared, "play", wraps=prepared.play) as spy:
            played = je.league(KEY, KUHN, pool, num_runs=20).result
            stopped = je.evaluate_until(KEY, KUHN, kuhn.nash(), pool[0], half_width=0.1, max_runs=2**15)
        return played.returns, stopped.returns, sum(is_concrete(call.args[0].key) for call in spy.call_args_list)

    *on_a_cpu, num_calls = play()
    as_on_a_gpu(monkeypatch)
    *found, fewer_calls = play()
    chex.assert_trees_all_equal(found, on_a_cpu)
    assert fewer_calls <= 4 < num_calls


@pytest.mark.parametrize("name", ["kuhn", "po-overcooked"])
def test_a_step_of_pace_has_no_branch_and_no_loop_on_data(name, monkeypatch):
    env, pool = (
        (KUHN, kuhn.eval_pool()) if name == "kuhn" else (po_overcooked.POOvercooked(), po_overcooked.eval_pool())
    )
    as_on_a_gpu(monkeypatch)
    agent = baselines.pretrained(f"{name}-pace")
    traced = jax.jit(lambda key: je.evaluate(key, env, agent, pool, num_episodes=2, num_runs=1000).returns).trace(KEY)
    counts = operations_in_a_step(traced.lower(lowering_platforms=("cuda",)))
    # A game of over 16 steps is played in blocks, each of which is one loop of a known length.
    assert (counts["case"] + counts["if"], counts["while"], counts["optimization_barrier"]) == (
        0,
        env.max_steps > 16,
        0,
    )


def test_without_a_cpu_device_there_is_no_callback_and_ratings_work(monkeypatch):
    devices = jax.local_devices

    def only_the_default(backend=None):
        if backend is not None:
            raise RuntimeError("Unknown backend")
        return devices()

    monkeypatch.setattr(jax, "local_devices", only_the_default)
    program = jax.jit(lambda key: je.evaluate(key, KUHN, kuhn.nash(), "self", num_runs=7, progress=True).returns)
    assert "callback" not in program.lower(KEY).as_text()
    np.testing.assert_allclose(ratings.maximal_lotteries(np.array([[0, 3], [1, 0]])).lottery, [1, 0], atol=1e-6)


def test_memory_in_use_is_counted_and_the_hosts_is_not():
    def device(**figures):
        return types.SimpleNamespace(platform="gpu", memory_stats=lambda: figures or None)

    assert budget.share_that_is_free(device(bytes_limit=80, bytes_in_use=60)) == 0.25
    assert (budget.share_that_is_free(device()), budget.memory_limit(device(), None)) == (1, np.inf)
