"""Layout files, grids and their errors."""

import jax
import numpy as np
import pytest

from jaxeval.envs import overcooked as oc
from jaxeval.envs.overcooked import Overcooked

LAYOUT = '''{
    "grid": """XXPXX
               O  2O
               X1  X
               XDXSX""",
    "start_all_orders": [{"ingredients": ["onion", "onion", "onion"]}],
    "rew_shaping_params": None,
}
'''


def load(tmp_path, text, **options):
    path = tmp_path / "mine.layout"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return Overcooked.from_layout(path, **options)


@pytest.mark.parametrize(
    "text",
    [
        LAYOUT,
        "\ufeff\n  # My kitchen\n  " + LAYOUT.replace("\n", "\r\n"),
        LAYOUT.replace("    ", "\t").replace('"""XX', '"""\n XX').replace('X"""', 'X\n   """'),
        LAYOUT.upper(),
        LAYOUT.lower(),
        LAYOUT.replace("None,", 'null, "author": "me", "num_items_for_soup": 3'),
        '{"grid": ["XXPXX", "O  2O", "X1  X", "XDXSX"], "start_all_orders": [["onion", "onion", "onion"]]}',
    ],
)
def test_spellings_of_one_layout(tmp_path, text):
    jax.tree.map(np.testing.assert_array_equal, load(tmp_path, text), Overcooked.from_layout("cramped_room"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("X1  X", "X1 X", "Grid row 3, 'X1 X', has 4 cells, but row 1 has 5"),
        ("X1  X", "X1 ?X", r"Grid row 3.*unknown character '\?' in column 4"),
        ("XDXSX", "XD SX", "Grid row 4.*border open in column 3"),
        ("XDXSX", "XXXSX", "no dish dispenser"),
        ("O  2O", "X  2X", "no onion or tomato dispenser"),
        ("O  2O", "O  1O", "Grid row 3.*player 1 a second time"),
        ("O  2O", "O  3O", "none left out"),
        ("XXPXX", "X" * 33, "3 to 32 cells"),
        ("None,", 'None, "cook_time": 5, "recipe_times": [5]', "cook_time and recipe_times contradict"),
        ("None,", 'None, "onion_value": 5', "onion_value and tomato_value go together"),
        ("None,", 'None, "recipe_values": [1, 2]', "2 entries, but start_all_orders lists 1"),
        ("None,", 'None, "cook_time": 2.5', "whole number"),
        ("None,", 'None, "start_bonus_orders": [["tomato"]]', "not among all orders"),
        ("None,", 'None, "max_num_ingredients": 4', "A pot takes three"),
        ("None,", 'None, "cook_tmie": 5', "Did you mean 'cook_time'"),
        ("None,", 'None, "grid": ""', "'grid' occurs again in line 7"),
        ("None,", 'None, "start_state": {"players": []}', "start_state: players must have 2 entries"),
        ("None", '{"PLACEMENT_IN_POT_REW": 1}', "'DISH_PICKUP_REWARD' is missing"),
        ('"onion"]', '"onions"]', "Did you mean 'onion'"),
        ("}],", "}]", "not a Python literal in line"),
        ("None", "[" * 30 + "]" * 30, "nested more than 20 deep in line 7"),
        pytest.param("None", "[" * 5000, "nested", id="brackets"),
        pytest.param("None", "-" * 50_000 + "1", "nested", id="signs"),
        pytest.param("None", " " * 2**20 + "None", "the limit is 1 MiB", id="size"),
    ],
)
def test_bad_files(tmp_path, old, new, message):
    with pytest.raises(ValueError, match=f"mine.layout: .*{message}"):
        load(tmp_path, LAYOUT.replace(old, new))


def test_code_in_a_file_is_not_run(tmp_path):
    witness = tmp_path / "witness"
    with pytest.raises(ValueError, match="Line 7 holds code"):
        load(tmp_path, LAYOUT.replace("None", f"open({str(witness)!r}, 'w')"))
    assert not witness.exists()


def test_bad_names_and_options(tmp_path):
    with pytest.raises(ValueError, match="Did you mean 'cramped_room'"):
        Overcooked.from_layout("cramped_rom")
    with pytest.raises(ValueError, match="Did you mean 'rnd_obj_prob_thresh'"):
        load(tmp_path, LAYOUT, rnd_obj_prob=0.5)
    with pytest.raises(FileNotFoundError, match=r"Did you mean 'mine\.layout'"):
        Overcooked.from_layout(tmp_path / "mien.layout")
    with pytest.raises(ValueError, match="every order needs three"):
        Overcooked.from_layout("cramped_room", old_dynamics=True, start_all_orders=[])
    with pytest.raises(ValueError, match="not a counter"):
        Overcooked.from_layout("cramped_room", counter_goals=[(2, 0)])
    with pytest.raises(ValueError, match="not UTF-8"):
        load(tmp_path, LAYOUT.encode("utf-16"))


def test_none_removes_a_key(tmp_path):
    text = LAYOUT.replace("None,", 'None, "recipe_times": [7], "order_bonus": float("inf")')
    menu = load(tmp_path, text, recipe_times=None, cook_time=3).start.kitchen.menu
    assert (set(menu.times.tolist()), menu.order_bonus) == ({3}, np.inf)


@pytest.mark.parametrize(("legacy_tick", "tick"), [(0, -1), (4, 4), (25, 20)])
def test_a_given_start_with_a_legacy_soup(legacy_tick, tick):
    players = [{"position": place, "orientation": [1, 0], "held_object": None} for place in ([2, 1], [2, 2])]
    soup = {"name": "soup", "position": [2, 0], "state": ["tomato", 2, legacy_tick]}
    env = Overcooked.from_layout("cramped_room", start_state={"players": players, "objects": [soup]})
    described = oc.state_to_dict(env.start)
    assert (described["players"], len(described["all_orders"])) == (players, 9)
    assert [part["name"] for part in described["objects"][0]["_ingredients"]] == ["tomato"] * 2
    assert described["objects"][0]["cooking_tick"] == tick
