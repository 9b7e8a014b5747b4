"""Endings, limits, views and metrics, on single steps whose outcome follows from the rules."""

import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import struct
from gymnax.environments import environment

import jaxeval as je
from jaxeval.adapters import from_function, from_gymnax, from_jaxmarl, from_pgx
from tests.adapters.own_games import HighCard, TeamWalk, Walk
from tests.adapters.sweep import backgammon_view, bridge_with_one_deal
from tests.support import KEY

TERMINATED, TRUNCATED = (True, False), (False, True)


def flags(outcome):
    return bool(outcome.terminated), bool(outcome.truncated)


def ending(env, moves):
    """Returns the step on which the game says it is over when every seat plays `moves`, and its two flags then."""
    state = env.reset(KEY)
    for step, move in enumerate(moves[: env.max_steps], 1):
        state, outcome = env.step(KEY, state, (jnp.int32(move),) * env.num_players)
        if any(flags(outcome)):
            return step, flags(outcome)
    return None


class WalkWithProperty(TeamWalk):
    max_steps = property(lambda self: self._max_steps)


@pytest.mark.slow
@pytest.mark.parametrize(
    "game",
    [
        TeamWalk(lambda self: self.max_steps, max_steps=4),
        TeamWalk(lambda self: self.episode_length, episode_length=4),
        TeamWalk(lambda self: self.horizon, horizon=4, max_steps=None),
        TeamWalk(lambda self: self.num_inner_steps, num_inner_steps=4),
        TeamWalk(lambda self: self.config["time_limit"], config={"time_limit": 4}, horizon=2),
        TeamWalk(lambda self: self.config.max_steps, config=types.SimpleNamespace(max_steps=4)),
        WalkWithProperty(lambda self: self.max_steps, _max_steps=4),
    ],
)
def test_a_jaxmarl_limit_is_found_and_told_from_the_rules(game):
    env = from_jaxmarl(game)
    assert env.max_steps in (4, 5)
    assert ending(env, [0, 0, 1, 1]) == (4, TRUNCATED)
    assert ending(env, [0, 1, 1, 1]) == (4, TERMINATED)
    assert ending(env, [1, 1, 1]) == (3, TERMINATED)
    assert jax.tree.structure(env) == jax.tree.structure(from_jaxmarl(game))


def test_a_limit_that_cannot_be_raised_still_truncates():
    assert ending(from_jaxmarl(TeamWalk(lambda self: 4, max_steps=4)), [0] * 4) == (4, TRUNCATED)


def test_a_game_without_a_limit_is_decided_on_the_evaluators_last_step():
    env = from_jaxmarl(TeamWalk(lambda self: 10**6, horizon=2))
    assert env.max_steps == 10_000
    assert ending(env.replace(max_steps=3), [1, 1, 1]) == (3, TERMINATED)


@pytest.mark.slow
def test_a_kill_on_the_last_step_of_smax_terminates():
    env = from_jaxmarl("HeuristicEnemySMAX", max_steps=3, enemy_shoots=False)
    assert (env.num_players, env.max_steps) == (5, 4)

    @jax.jit
    def step_at(time, enemy_health):
        state = env.reset(KEY)
        units = state.inner.state
        units = units.replace(step=time, unit_health=units.unit_health.at[5:].set(enemy_health))
        return env.step(KEY, state._replace(inner=state.inner.replace(state=units), time=time), (4,) * 5)[1]

    endings = [flags(step_at(time, health)) for time in (2, 3) for health in (0.0, 1.0)]
    assert endings == [TERMINATED, (False, False), TERMINATED, TRUNCATED]


@pytest.mark.sweep
def test_mabrax_ends_at_its_episode_length_without_a_reset():
    pytest.importorskip("brax")
    with pytest.warns(DeprecationWarning, match="MABrax"):
        env = from_jaxmarl("hopper_3x1", episode_length=3, action_repeat=2)
    result = je.evaluate(KEY, env, je.RandomAgent(), je.RandomAgent(), record=True)
    assert (env.max_steps, result.lengths.item(), result.truncated.item(), result.metrics) == (2, 2, True, {})
    first, _, last = result.trajectory.obs[0][0, 0, 0]
    assert (first != last).any()


@struct.dataclass
class HorizonParams(environment.EnvParams):
    horizon: int = 5


class WalkToHorizon(Walk):
    default_params = HorizonParams()

    def out_of_time(self, state, params):
        return state.time >= params.horizon

    if hasattr(Walk, "is_truncated"):
        is_truncated = out_of_time


@pytest.mark.parametrize("game", [Walk(), WalkToHorizon()])
def test_a_gymnax_limit_is_found_and_told_from_the_rules(game):
    env = from_gymnax(game)
    assert ending(env, [0] * 5) == (5, TRUNCATED)
    step, (terminated, _) = ending(env, [0, 0, 1, 1, 1])
    assert (step, terminated) == (5, True)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Breakout-MinAtar", "SpaceInvaders-MinAtar"])
def test_a_game_runs_out_of_time_though_its_state_says_terminal(name):
    env = from_gymnax(name, max_steps_in_episode=1)
    assert flags(jax.jit(lambda: env.step(KEY, env.reset(KEY), (jnp.int32(0),))[1])()) == TRUNCATED


@pytest.mark.slow
def test_an_entry_is_a_metric_once_its_meaning_is_known():
    def metrics(**options):
        found = je.evaluate(KEY, from_gymnax(Walk(), **options), from_function(lambda obs: 0)).metrics
        return {name: value.item() for name, value in found.items()}

    assert metrics() == {"success": 1}
    assert metrics(reductions={"is_success": "max", "early": "sum"}) == {"success": 1, "is_success": 1, "early": 3}
    team = from_jaxmarl(TeamWalk())
    assert team.max_metrics == tuple(team.step(KEY, team.reset(KEY), (1, 1))[1].metrics) == ("success",)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_storm_splits_its_observation_by_agent():
    env = from_jaxmarl("storm", num_agents=2)
    state = jax.eval_shape(env.reset, KEY)
    whole = jax.eval_shape(env.game.reset, KEY)[0]
    shapes = {"observations": whole["observations"].shape[1:], "inventory": (5,)}
    assert [jax.tree.map(jnp.shape, obs) for obs in state.obs] == [shapes, shapes]


@pytest.mark.slow
def test_storm_2p_plays_the_actions_it_is_given():
    import jaxmarl

    def step_env(game, key, state, actions):
        first, second = actions  # As the game unpacks them.
        return (0, 0), state, (first, second), {"__all__": False}, {}

    game = jaxmarl.make("storm_2p")
    game.step_env, game.reset = types.MethodType(step_env, game), lambda key: ((0, 0), None)
    env = from_jaxmarl(game)
    assert env.step(KEY, env.reset(KEY), (4, 2))[1].reward.tolist() == [4, 2]


@pytest.mark.slow
def test_jaxnav_allows_all_its_discrete_actions():
    env = from_jaxmarl("jaxnav", num_agents=1, act_type="Discrete")
    mask = jax.jit(lambda state: env.legal_actions(state, 0))(blank_state(env))
    assert mask.tolist() == [True] * 15


def blank_state(env):
    return jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), jax.eval_shape(env.reset, KEY))


@pytest.mark.slow
def test_a_waiting_backgammon_player_sees_its_own_board():
    env = from_pgx("backgammon")
    state = blank_state(env)._replace(players=np.arange(2))
    inner = state.inner.replace(_board=jnp.arange(28), observation=np.zeros(34, np.int32))
    mover, waiting = (env.observe(state._replace(inner=inner), seat) for seat in (0, 1))
    np.testing.assert_array_equal(mover[:28], np.arange(28))
    np.testing.assert_array_equal(waiting, jax.jit(backgammon_view)(inner, 1))


@pytest.mark.slow
def test_each_bridge_player_sees_its_own_vulnerability():
    env = from_pgx(bridge_with_one_deal())
    state = blank_state(env)._replace(players=np.arange(4))
    state = state._replace(inner=state.inner.replace(_shuffled_players=np.arange(4), _vul_NS=np.True_))
    north, east = jax.jit(lambda state: [env.observe(state, seat)[:4] for seat in (0, 1)])(state)
    assert (north.tolist(), east.tolist()) == ([False, True, True, False], [True, False, False, True])


@pytest.mark.slow
def test_an_own_pgx_game_shows_each_seat_its_card_and_lasts_its_five_moves():
    env = from_pgx(HighCard())
    state = env.reset(KEY)
    assert [env.observe(state, seat) for seat in (0, 1)] == [11, 10]
    result = je.evaluate(KEY, env, je.RandomAgent(), je.RandomAgent())
    assert (result.seat_returns.ravel().tolist(), result.truncated.item()) == ([3 * 11, 2 * 10], False)


def test_a_pgx_game_that_reads_the_player_keeps_its_view():
    class ShowsTheTurn(HighCard):
        def _observe(self, state, player_id):
            return jnp.int32(player_id == state.current_player)

    env = from_pgx(ShowsTheTurn())
    assert [env.observe(env.reset(KEY), seat) for seat in (0, 1)] == [1, 0]
