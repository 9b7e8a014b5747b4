"""Worked examples of the rules, the ways to start, and the pictures."""

import collections

import jax
import numpy as np
import pytest

import jaxeval as je
from jaxeval._jax_versions import enable_x64
from jaxeval.envs import overcooked as oc
from jaxeval.envs.overcooked import Overcooked
from jaxeval.envs.overcooked.codes import DISH, INGREDIENTS, ONION, SOUP
from tests.envs.overcooked.support import OOO, STAY, USE, E, N, S, W, fired, roll_out, take
from tests.support import KEY, assert_matches, compilations

# Player 1 turns to each fixture without moving. Player 2 has a room of its own.
BOOTH = ["XPXXX", "O1D2X", "XSXXX", "XXXXX"]
FILL = [W, USE, N, USE]


def solo(actions):
    return [[action, STAY] for action in actions] + [[STAY, STAY]] * (40 - len(actions))


@pytest.mark.slow
@pytest.mark.parametrize("old_dynamics", [False, True])
def test_a_soup_from_onion_to_hatch(old_dynamics):
    """The third onion goes in at step 11, and the pot starts then or by hand at step 12. It takes 5 steps."""
    env = Overcooked.from_grid(BOOTH, start_all_orders=OOO, cook_time=5, old_dynamics=old_dynamics, horizon=40)
    _, outcomes = roll_out(env, solo([*FILL * 3, USE, E, USE, N, USE, USE, S, USE]))
    assert np.flatnonzero(outcomes.metrics["soup_pickup"][:, 0]).tolist() == [16 if old_dynamics else 17]
    assert outcomes.reward[19].tolist() == [20, 20]
    assert outcomes.reward.sum() == 40
    assert outcomes.metrics["shaped_reward"].sum(0).tolist() == [3 * 3 + 3 + 5, 0]
    assert fired(outcomes.metrics)[3][0] == {"potting_onion", "optimal_onion_potting", "viable_onion_potting"}
    assert len(outcomes.metrics) == 27
    assert np.flatnonzero(outcomes.terminated).tolist() == [39]


@pytest.mark.parametrize(
    ("keys", "pay"),
    [
        ({}, 20),
        ({"start_all_orders": OOO}, 0),
        ({"onion_value": 7, "tomato_value": 1}, 14),
        ({"onion_value": 7, "tomato_value": 0}, 20),
        ({"delivery_reward": 2.5, "start_bonus_orders": [["onion"] * 2], "order_bonus": 3}, 7.5),
        ({"start_all_orders": [["tomato"], ["onion"] * 2], "recipe_values": [1, 9]}, 9),
        ({"start_bonus_orders": [["onion"] * 2], "order_bonus": float("inf")}, float("inf")),
    ],
)
def test_pay_for_two_onions(keys, pay):
    env = Overcooked.from_grid(BOOTH, cook_time=1, horizon=40, **keys)
    assert roll_out(env, solo([*FILL * 2, USE, E, USE, N, USE, S, USE]))[1].reward[:, 0].sum() == pay


@pytest.mark.slow
def test_a_collision_stops_bystanders_but_a_queue_moves():
    env = Overcooked.from_grid(["XXPXXX", "O12 3X", "X4   X", "XDXSXX"])
    start = env.start.cells
    played, _ = roll_out(env, [[STAY, E, W, E], [E, W, STAY, E], [E, E, S, E]])
    assert played.states.cells[:2].tolist() == [start.tolist()] * 2
    assert played.states.facing[0].tolist() == [N, E, W, E]
    assert (played.states.cells[2] - start).tolist() == [4, 4, 1, 4]
    planes = jax.jit(env.observe, static_argnums=1)(env.start, 2)
    assert (planes[4, 1, 0], planes[..., 0].sum(), planes[..., 1].sum()) == (1, 1, 3)


@pytest.mark.slow
def test_random_starts_have_the_stated_distribution():
    env = Overcooked.from_layout("cramped_room", random_start_pos=True, rnd_obj_prob_thresh=0.6)
    starts = jax.device_get(jax.jit(jax.vmap(env.reset))(jax.random.split(KEY, 6000)))
    pairs = collections.Counter(map(tuple, starts.cells.tolist()))
    floor = np.flatnonzero(env.start.kitchen.terrain == 0)
    assert set(pairs) == {(a, b) for a in floor for b in floor if a != b}
    assert max(abs(count - 200) for count in pairs.values()) < 4 * 200**0.5
    for flags, chance in ((starts.held == DISH, 0.12), (starts.held == ONION, 0.36), (starts.held >= SOUP, 0.12)):
        assert_matches(flags, chance)
    pot = 2 * 4
    assert np.count_nonzero(starts.items) == np.count_nonzero(starts.items[:, pot])
    assert_matches(starts.time_left[:, pot] == 20, 0.36)
    for soup, chance in ((("onion",) * 3, 1 / 3), (("onion",) * 2, 1 / 6), (("onion", "tomato", "tomato"), 1 / 9)):
        assert_matches(starts.items[:, pot] == INGREDIENTS.index(soup), 0.6 * chance)


def test_a_mix_draws_a_kitchen_for_each_game():
    games = [Overcooked.from_layout(name, outer_shape=(6, 5)) for name in ("cramped_room", "coordination_ring") * 2]
    starts = jax.jit(jax.vmap(Overcooked.mix(games, [1, 3, 0, 0]).reset))(jax.random.split(KEY, 2000))
    drawn = [np.all(starts.kitchen.distances == game.start.kitchen.distances, (1, 2)) for game in games[:2]]
    assert np.all(drawn[0] ^ drawn[1])
    assert np.all(starts.cells[drawn[1]] == games[1].start.cells)
    assert_matches(drawn[0], 0.25)
    with pytest.raises(ValueError, match=r"shape \(5, 4\).*shape \(6, 5\).*outer_shape="):
        Overcooked.mix([games[0], Overcooked.from_layout("cramped_room")])
    with pytest.raises(ValueError, match="weights must have 4 entries"):
        Overcooked.mix(games, [1, 2])


@pytest.mark.slow
def test_kitchens_of_one_shape_compile_once_and_x64_works():
    cooks = oc.fixed_plan([*FILL, "interact", "east", USE, N, USE, S, USE])

    def returns(*values):
        tasks = [Overcooked.from_grid(BOOTH, cook_time=1, delivery_reward=value) for value in values[:2]]
        tasks.append(Overcooked.from_layout("cramped_room", old_dynamics=values[2]))
        assert len(je.Pool.of(tasks).kinds) == 1
        return np.asarray(je.evaluate(KEY, tasks, cooks, oc.still()).returns).ravel().tolist()

    with enable_x64(True):
        assert returns(1, 2, False) == [1, 2, 0]
        with compilations() as compiled:
            assert returns(5, 7, True) == [5, 7, 0]
    assert not compiled


def test_everything_traces_under_x64():
    game = oc.generate((6, 5), observation="features", rnd_obj_prob_thresh=0.5, generate_all_orders={"n": 2})
    players = oc.mixture([oc.Cook(), oc.GreedyHuman(), oc.GreedyHuman(1.0, 1.0), oc.random_player()])
    with enable_x64(True):
        result = jax.eval_shape(lambda: je.evaluate(KEY, game, players, oc.still(), record=True))
    assert result.trajectory.obs[0].shape == (1, 1, 1, 401, 96)


def test_replacing_what_is_no_field_lists_the_fields():
    with pytest.raises(TypeError, match="fields of Overcooked are: horizon, "):
        Overcooked.from_layout("cramped_room").replace(max_steps=10)


def test_pictures():
    env = Overcooked.from_grid(BOOTH, start_all_orders=OOO, start_bonus_orders=OOO, horizon=40)
    state = take(roll_out(env, solo([*FILL * 2, USE, E, USE]))[0].states, 10).replace(kitchen=env.start.kitchen)
    assert [line.split() for line in env.render_text(state).splitlines()] == [
        ["X", "P[oo]17", "X", "X", "X"],
        ["O", "1>d", "D", "2^", "X"],
        ["X", "S", "X", "X", "X"],
        ["X"] * 5,
        ["step", "11,", "orders:", "ooo*"],
    ]
    before, after = env.render_rgb(env.start), env.render_rgb(state)
    assert (after.shape, after.dtype) == ((4 * 48, 5 * 48, 3), np.uint8)
    assert np.argwhere((before != after).reshape(4, 48, 5, 48, 3).any((1, 3, 4))).tolist() == [[0, 1], [1, 1]]
