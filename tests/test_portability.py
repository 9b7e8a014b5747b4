"""Programs lower for accelerators without a host callback or a float64, and other precisions give right numbers."""

import collections

import flax.linen as nn
import jax
import jax.export
import jax.numpy as jnp
import numpy as np
import pytest

import jaxeval as je
from jaxeval import ratings, stats
from jaxeval._jax_versions import enable_x64
from jaxeval.adapters import from_linen
from jaxeval.baselines import PPO, PaceAgent, train
from jaxeval.envs import kuhn, overcooked, po_overcooked, point, predator_prey, rotated_point
from tests.baselines.test_pace import SMALL, shaken
from tests.support import KEY, assert_matches

pytestmark = pytest.mark.slow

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
        """Returns the program for each platform."""
        traced = jax.jit(function).trace(KEY)
        programs = [traced.lower(lowering_platforms=(platform,)) for platform in ("cuda", "tpu")]
        for text in (program.as_text() for program in programs):
            assert "stablehlo.while" in text
            assert [word for word in ("callback", "stablehlo.send", "xf64>", "<f64>") if word in text] == []
        return programs

    return check


def operations_in_a_step(program):
    """Counts by name what lies within two loops or more: that of the episodes, and that of their steps."""
    module, counts = program.compiler_ir(), collections.Counter()
    functions = {one.name.value: one for one in module.body.operations if one.operation.name == "func.func"}

    def visit(operation, depth):
        if operation.name != "stablehlo.case" or len(operation.regions) > 1:  # A choice by platform leaves one region.
            counts[operation.name.removeprefix("stablehlo.")] += depth >= 2
        if operation.name == "func.call":
            visit(functions[operation.attributes["callee"].value].operation, depth)
        for inner in (one for region in operation.regions for block in region for one in block):
            visit(inner.operation, depth + (operation.name == "stablehlo.while"))

    visit(functions["main"].operation, 0)
    return counts


# Regression bounds on the branches, inner loops, scatters and gathers of a step with a history. One loop is the block
# of steps between two looks at whether all games have ended.
MOST_IN_A_STEP = {
    "kuhn": (0, 0, 4, 0),
    "overcooked": (0, 1, 4, 44),
    "generated kitchens": (0, 1, 4, 71),
    "po-overcooked": (0, 1, 4, 0),
    "predator-prey": (0, 1, 4, 4),
    "rotated point": (0, 1, 6, 0),
    "point": (0, 1, 6, 0),
}


@pytest.mark.parametrize("name", GAMES)
@pytest.mark.sweep_after(3)
def test_games_lower(name, assert_portable):
    players, history = GAMES[name](), je.HistorySpec(3, "drop_oldest", drop_ratio=0.5)
    options = {"num_episodes": 2, "num_runs": 2, "history": history, "return_history": True}

    def play(key):
        return (result := je.evaluate(key, *players, **options)).summary(), result.history

    for program in assert_portable(play):
        counts = operations_in_a_step(program)
        found = counts["case"] + counts["if"], counts["while"], counts["scatter"], counts["gather"]
        assert counts["select"] > 0
        assert np.all(np.array(found) <= MOST_IN_A_STEP[name]), found


def test_streaming_lowers(assert_portable):
    programs = assert_portable(lambda key: je.evaluate(key, *GAMES["point"](), num_runs=9, driver="streaming").returns)
    assert [operations_in_a_step(program)["case"] for program in programs] == [0, 0]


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


@pytest.mark.oldest
@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_an_evaluation_with_its_intervals_and_ratings_exports(platform):
    def figures(key):
        pool = kuhn.eval_pool()
        played = je.cross_play(key, kuhn.KuhnPoker(), pool, pool, num_runs=4)
        by_seed = played.with_axes("seed")
        found = [by_seed.interval(), by_seed.interval(population=True), stats.confidence_sequence(by_seed.scores())]
        found.append(stats.bootstrap(key, stats.worst_case, by_seed.scores(), num_replicates=100))
        if jax.__version_info__ >= (0, 8):
            payoffs = played.matrix().estimate
            found += [ratings.bradley_terry(played.wins), ratings.maximal_lotteries(played.wins)]
            found += [ratings.nash_averaging(payoffs), ratings.alpha_rank(payoffs, alpha=1.0)]
            found.append(ratings.population_scores(payoffs))
        return jax.tree.leaves(found)

    exported = jax.export.export(jax.jit(figures), platforms=[platform])(KEY)
    assert exported.platforms == (platform,)
    assert "callback" not in exported.mlir_module()


@pytest.mark.sweep
def test_a_ppo_update_lowers(assert_portable):
    env, ppo = kuhn.KuhnPoker(), PPO(1, num_episodes=4, num_runs=2, bonus=0.1)
    agent = shaken(lambda: PaceAgent.create(KEY, env, **SMALL))
    assert_portable(lambda key: jax.tree.leaves(train(key, env, agent, kuhn.eval_pool(), ppo)))


@pytest.mark.sweep
def test_double_precision_with_a_legacy_key():
    with enable_x64(True):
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
