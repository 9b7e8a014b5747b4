"""Generated kitchens."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxeval as je
from jaxeval.envs import overcooked as oc
from jaxeval.envs.overcooked import Overcooked
from jaxeval.envs.overcooked.codes import RECIPES
from jaxeval.envs.overcooked.recipes import order_dicts
from tests.envs.overcooked.support import take
from tests.support import KEY


def growing(episode):
    return {"inner_shape": (4 + episode, 5), "prop_empty": jnp.where(episode == 1, 0.4, 0.99)}


def first_state(step):
    return step.state.kitchen


@pytest.mark.sweep
def test_a_new_kitchen_each_episode_follows_the_schedule():
    orders = {"generate_all_orders": {"n": 3}, "generate_bonus_orders": {"min_size": 1}, "cook_time": 5}
    game = oc.generate((6, 5), feature_types="PODST", schedule=growing, horizon=150, **orders)
    result = je.evaluate(KEY, game, oc.GreedyHuman(), oc.still(), num_episodes=4, num_runs=12, record=first_state)
    kitchens = take(jax.device_get(result.trajectory), (0, slice(None), slice(None), 0))
    floor = (kitchens.terrain == 0).sum(-1)
    assert np.all(floor[:, [0, 2]] == [6, 12])
    assert floor[:, 1].min() == 4  # The least that exceeds 0.4 of 9 cells.
    assert len({terrain.tobytes() for terrain in kitchens.terrain[:, 2]}) == 12
    assert np.asarray(result.returns)[0, :, 2].mean() > 40
    # The fourth kitchen would not fit in the outer shape.
    assert np.asarray(result.invalid)[0].tolist() == [[False, False, False, True]] * 12

    for index in np.ndindex(12, 3):
        kitchen = take(kitchens, index)
        menu, rows = kitchen.menu, [list(row) for row in kitchen.rows()]
        assert (menu.orders.sum(), menu.bonus_orders.sum()) == (3, 1)
        assert np.all(np.sum(RECIPES, 1)[menu.orders] >= 2)
        for seat, (x, y) in enumerate(map(kitchen.coordinates, kitchen.start_cells)):
            rows[y][x] = str(seat + 1)
        keys = {"start_all_orders": order_dicts(menu.orders), "start_bonus_orders": order_dicts(menu.bonus_orders)}
        jax.tree.map(
            np.testing.assert_array_equal, Overcooked.from_grid(rows, cook_time=5, **keys).start.kitchen, kitchen
        )
        on_floor = kitchen.terrain == 0
        assert np.all(kitchen.distances[on_floor][:, kitchen.terrain != 2] < 255)


@pytest.mark.slow
def test_a_layout_keeps_its_terrain_and_gets_a_place_and_starts():
    kitchens = jax.device_get(oc.generate((8, 4), layout="cramped_room", num_kitchens=60, key=KEY).start.kitchen)
    seen = {tuple(take(kitchens, index).rows()) for index in range(60)}
    rows = ["XXPXX", "O   O", "X   X", "XDXSX"]
    assert seen == {tuple("X" * shift + row + "X" * (3 - shift) for row in rows) for shift in range(3)}
    assert np.all(np.take_along_axis(kitchens.terrain, kitchens.start_cells, 1) == 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inner_shape": (7, 4)}, "must fit in outer_shape"),
        ({"inner_shape": (3, 3)}, "room for two players"),
        ({"prop_empty": 1}, "prop_empty must be below 1"),
        ({"feature_types": "POS"}, "must have P, D, S"),
        ({"num_kitchens": 3}, "both num_kitchens and key"),
        ({"schedule": lambda episode: {"prop_emtpy": 0.5}}, "Did you mean 'prop_empty'"),
        ({"generate_all_orders": {"n": 3}}, "n is 3, but only 2 recipes fit"),
        ({"generate_all_orders": {"ingredients": ["tomato"]}}, "no dispenser"),
        ({"generate_all_orders": {}, "recipe_times": [5]}, "contradicts"),
        ({"generate_all_orders": {}, "old_dynamics": True}, "every order needs three"),
        ({"counter_goals": [(0, 0)]}, "no fixed cells"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        oc.generate((6, 5), **options)
