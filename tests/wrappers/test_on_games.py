"""Every wrapper that applies, stacked on our games and on a game of each library."""

import contextlib

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxeval as je
from jaxeval import adapters, search, wrappers
from jaxeval.envs import kuhn, overcooked, po_overcooked, point, predator_prey
from tests.support import KEY, sampled

ALL = {"observation_noise", "action_noise", "random_actions", "sticky_actions", "action_delay", "random_openings"}
DISCRETE = ALL - {"action_noise"}
MASKED = DISCRETE - {"action_delay"}


GAMES = {
    "kuhn": (kuhn.KuhnPoker, MASKED),
    "point": (lambda: point.Point(horizon=8), ALL),
    "overcooked": (
        lambda: overcooked.Overcooked.from_layout("cramped_room", horizon=8, observation="features"),
        DISCRETE,
    ),
    "po-overcooked": (po_overcooked.POOvercooked, DISCRETE),
    "predator-prey": (lambda: predator_prey.PredatorPrey(horizon=8), DISCRETE),
    "gymnax": (lambda: adapters.from_gymnax("Pendulum-v1", max_steps=8), ALL),
    "pgx": (lambda: adapters.from_pgx("tic_tac_toe"), MASKED - {"observation_noise"}),
    "jaxmarl": (lambda: adapters.from_jaxmarl("MPE_simple_spread_v3", max_steps=8), DISCRETE),
    "brax": (lambda: adapters.from_brax("fast", max_steps=8), ALL),
    "jumanji": (lambda: adapters.from_jumanji("Maze-v0", max_steps=8), MASKED - {"observation_noise"}),
    "xminigrid": (lambda: adapters.from_xminigrid("MiniGrid-Empty-5x5", max_steps=8), DISCRETE - {"observation_noise"}),
    "navix": (lambda: adapters.from_navix("Navix-Empty-5x5-v0", max_steps=8), DISCRETE - {"observation_noise"}),
    "playground": (lambda: adapters.from_playground("PointMass", max_steps=4), ALL),
}


def stacked(env, strength):
    """Returns the game in every wrapper that takes it, and their names."""
    applied = set()
    for name in sorted(ALL):
        with contextlib.suppress(TypeError, ValueError):
            env = getattr(wrappers, name)(
                env, np.ceil(strength) if name in ("action_delay", "random_openings") else strength
            )
            applied.add(name)
    return wrappers.lenient(wrappers.measured(env, steps=lambda *_: 1)), applied


def shown(step):
    return step.obs, step.state


@pytest.mark.slow
@pytest.mark.parametrize("name", sampled(GAMES, "kuhn", "point", "jaxmarl"))
@pytest.mark.sweep_after(1)
def test_strength_0_gives_the_bare_episodes_and_more_gives_others(name):
    make, expected = GAMES[name]
    if name == "playground":
        pytest.importorskip("mujoco_playground")
    env = make()
    (calm, applied), (disturbed, _) = stacked(env, 0), stacked(env, 0.5)
    assert applied == expected

    seat = (0, 1) if env.num_players > 2 else 0
    options = {"seat": seat, "num_runs": 4, "num_episodes": 2, "share_randomness": True, "record": shown}
    players = je.RandomAgent(), "self" if env.num_players > 1 else None
    bare, swept = (je.evaluate(KEY, games, *players, **options) for games in (env, [calm, disturbed]))
    assert not swept.invalid.any()
    assert swept.metrics["steps"].min() > 0

    def numbers(result, case):
        leaves = jax.tree.leaves((result.seat_returns, result.lengths, result.truncated, result.trajectory))
        arrays = [leaf[case] for leaf in leaves if not jax.numpy.issubdtype(leaf.dtype, jax.dtypes.prng_key)]
        return np.concatenate([np.ravel(array).astype(float) for array in arrays])

    assert_allclose(numbers(swept, 0), numbers(bare, 0), atol=1e-4, rtol=1e-4)
    assert not np.allclose(numbers(swept, 1), numbers(bare, 0), atol=1e-2)


@pytest.mark.sweep
def test_a_partner_that_reads_the_state_still_cooks():
    env = wrappers.sticky_actions(overcooked.Overcooked.from_layout("cramped_room", horizon=100), 0.1)
    je.testing.check_env(env, num_runs=2)
    result = je.evaluate(KEY, env, overcooked.GreedyHuman(), "self", num_runs=4, record=True)
    assert result.returns.mean() > 0
    assert env.render_text(jax.tree.map(lambda leaf: leaf[0], result.states())) == env.env.render_text(env.env.start)


@pytest.mark.slow
def test_a_search_finds_the_worst_strength():
    agent = adapters.from_function(lambda obs: jax.numpy.ones(2))

    def play(key, strengths):
        def disturbed(own):
            return wrappers.action_delay(point.Point(horizon=10), own[0])

        return je.evaluate(key, je.Pool.stacked(jax.vmap(disturbed)(strengths)), agent, num_runs=2)

    assert search.find_worst(KEY, play, [0], [4], num_generations=10, num_candidates=8).params[0] > 3.5
