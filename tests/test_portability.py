"""Programs lower for accelerators without a host callback or a float64, and other precisions give right numbers."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxeval as je
from jaxeval import stats
from jaxeval.adapters import from_linen
from jaxeval.baselines import PPO, PaceAgent, train
from jaxeval.envs import kuhn, overcooked, po_overcooked, point, predator_prey, rotated_point
from tests.baselines.test_pace import SMALL, shaken
from tests.support import KEY, assert_matches

GAMES = {
    "kuhn": lambda: (kuhn.KuhnPoker(), kuhn.BayesianAgent(), kuhn.eval_pool()),
    "overcooked": lambda: (
        overcooked.Overcooked.from_layout("cramped_room"),
        overcooked.GreedyHuman(),
        overcooked.eval_pool(),
    ),
    "generated kitchens": lambda: (
        overcooked.generate((5, 4), observation="features"),
        je.RandomAgent(),
        je.RandomAgent(),
    ),
    "po-overcooked": lambda: (po_overcooked.POOvercooked(), je.RandomAgent(), po_overcooked.eval_pool()),
    "predator-prey": lambda: (predator_prey.PredatorPrey(), predator_prey.lookout(), predator_prey.eval_pool()),
    "rotated point": lambda: (rotated_point.eval_pool(), rotated_point.informed(), None),
    "point": lambda: (point.train_pool(), je.RandomAgent(), None),
}


@pytest.fixture
def assert_portable(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")

    def check(function):
        text = jax.export.export(jax.jit(function), platforms=["cuda", "tpu"])(KEY).mlir_module()
        assert "stablehlo.while" in text
        assert [word for word in ("callback", "stablehlo.send", "xf64>", "<f64>") if word in text] == []

    return check


@pytest.mark.parametrize("name", GAMES)
def test_games_lower(name, assert_portable):
    players, history = GAMES[name](), je.HistorySpec(3, "drop_oldest", drop_ratio=0.5)
    assert_portable(lambda key: je.evaluate(key, *players, num_episodes=2, num_runs=2, history=history).summary())


def test_statistics_lower(assert_portable):
    def figures(key):
        x = jax.random.normal(key, (10, 26))
        return jax.tree.leaves(
            [
                [stats.bootstrap(key, statistic, x, num_replicates=5000) for statistic in (stats.iqm, stats.median)],
                [stats.probability_of_improvement(x, x), stats.performance_profile(x, x[0]), stats.lower_tail_mean(x)],
                [stats.mean_interval(x), stats.episodes_to_reach(x, 0.0, 3), stats.br_prox(x, x[0])],
                stats.switch_response(x[None], x[None] > 0, window=1, span=2),
            ]
        )

    assert_portable(figures)


def test_a_ppo_update_lowers(assert_portable):
    env, ppo = kuhn.KuhnPoker(), PPO(1, num_episodes=4, num_runs=2, bonus=0.1)
    agent = shaken(lambda: PaceAgent.create(KEY, env, **SMALL))
    assert_portable(lambda key: jax.tree.leaves(train(key, env, agent, kuhn.eval_pool(), ppo)))


def test_double_precision_with_a_legacy_key():
    with jax.enable_x64(True):
        key, history = jax.random.PRNGKey(0), je.HistorySpec(100, "drop_oldest")
        options = {"num_episodes": 100, "num_runs": 300, "history": history, "switching": je.RandomPeriod(100, 200)}
        result = je.evaluate(key, *GAMES["kuhn"](), **options)
        assert_matches(result.scores().mean(1), 0.0559, 0.0001)
        offset = 1e12 + np.arange(8.0)
        assert stats.bootstrap(key, stats.iqm, offset, num_replicates=10).estimate == 1e12 + 3.5
        for game in GAMES.values():
            players = game()
            assert jax.eval_shape(lambda: je.evaluate(key, *players, history=history, record=True)).returns.ndim == 3  # noqa: B023


def test_bfloat16_weights():
    layer, chances = nn.Dense(2, dtype=jnp.bfloat16, param_dtype=jnp.bfloat16), jax.nn.sigmoid(jnp.ones(6))
    params = {"kernel": np.zeros((13, 2), jnp.bfloat16), "bias": np.array([0, 1], jnp.bfloat16)}
    agents = je.Pool.of([from_linen(layer, params)] * 10)
    result = je.evaluate(KEY, kuhn.KuhnPoker(), agents, kuhn.eval_pool(), num_episodes=100, num_runs=100)
    assert result.returns.dtype == jnp.float32
    assert_matches(
        result.scores().mean(1), kuhn.expected_return(kuhn.Strategy(chances, chances), kuhn.eval_pool()).mean()
    )
