"""Trajectory files and tables of human trials."""

import csv
import functools
import io
import json

import jax
import numpy as np
import pytest

import jaxeval as je
from jaxeval.envs import overcooked as oc
from jaxeval.envs.overcooked import Overcooked
from jaxeval.envs.overcooked.recordings import spell_action
from tests.envs.overcooked.support import OOO, STAY, USE, E, N, S, W, take
from tests.support import KEY

GRID = ["XXPXX", "O  2O", "X1  X", "XDXSX"]
MENU = {"start_all_orders": [*OOO, ["onion"]], "start_bonus_orders": OOO, "recipe_values": [2.5, 1], "cook_time": 4}
# In cramped_room, seat 0 cooks one soup and serves it at step 41, under either dynamics.
PLAN = [N, *[W, USE, E, N, USE] * 3, USE, W, S, USE, N, E, N, *[STAY] * 13, USE, S, E, S, STAY, USE, STAY, STAY]


@functools.cache
def games():
    """Returns that game under the new dynamics, under the old, and with another menu."""
    tasks = [Overcooked.from_layout("cramped_room", horizon=len(PLAN), old_dynamics=old) for old in (False, True)]
    tasks.append(Overcooked.from_grid(GRID, horizon=len(PLAN), **MENU))
    return oc.Trajectory.from_result(je.evaluate(KEY, tasks, oc.fixed_plan(PLAN), oc.still(), record=True))


def assert_same(got, expected):
    assert list(got.state_dicts()) == list(expected.state_dicts())
    np.testing.assert_array_equal(got.actions, expected.actions)
    np.testing.assert_array_equal(got.rewards, expected.rewards)


@pytest.mark.slow
def test_round_trip(tmp_path):
    assert [(len(game), game.rewards[41]) for game in games()] == [(44, 20), (44, 20), (44, 5)]
    oc.write_trajectories(tmp_path / "games.json", games())
    for got, expected in zip(oc.read_trajectories(tmp_path / "games.json"), games(), strict=True):
        assert_same(got, expected)
        jax.tree.map(np.testing.assert_array_equal, got.env.start.kitchen, expected.env.start.kitchen)
        assert got.env.render_text(take(got.states, 41)) == expected.env.render_text(take(expected.states, 41))


def edited(tmp_path, edit, game=0):
    """Returns the path of a game as the original writes it, after `edit` has changed the content."""
    oc.write_trajectories(path := tmp_path / "game.json", [games()[game]])
    content = json.loads(path.read_text())
    for key in ("old_dynamics", "order_bonus", "recipe_values", "cook_time"):
        content["mdp_params"][0].pop(key, None)
    edit(content)
    path.write_text(json.dumps(content))
    return path


def put(*path):
    def edit(content):
        functools.reduce(lambda node, key: node[key], path[:-2], content)[path[-2]] = path[-1]

    return edit


@pytest.mark.slow
@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (put("ep_rewards", 0, 7, 20), "differs at step 7: the reward is recorded as 20, but .* gives 0"),
        (put("ep_rewards", 0, 43, 20), "differs at step 43: the reward"),
        (put("ep_actions", 0, 3, 1, [0, 1]), r"step 3: players\[1\].position .* \[3, 1\], but .* \[3, 2\]"),
        (put("ep_states", 0, 20, "objects", 0, "cooking_tick", 9), r"step 19: the object at \[2, 0\].*cooking_tick 9"),
        (put("ep_states", 0, 3, "players", 0, "held_object", None), r"step 2: players\[0\].held_object .* onion"),
        (put("ep_states", 0, 9, "timestep", 3), "step 8: timestep"),
        (put("ep_states", 0, 9, "all_orders", []), "step 9: all_orders or bonus_orders differ"),
        (put("ep_states", 0, 9, "players", 0, "position", [0, 0]), "step 9: .*floor cell of its own"),
        (put("ep_actions", 0, 5, 0, "jump"), "step 5: An action is 'interact' or"),
        (put("ep_returns", 0, 40), "ep_returns says 40, but the steps add up to 20"),
        (put("ep_rewards", 0, [0]), "ep_rewards, like ep_states, must have 44 entries"),
        (lambda content: content.pop("ep_actions"), "'ep_actions' is missing"),
        (put("mdp_params", 0, "layout_name", "mine"), "'mine' is not built in. Pass layouts="),
        (put("mdp_params", 0, "layout_name", "scenario3"), "not the recorded one"),
    ],
)
def test_bad_trajectories(tmp_path, edit, message):
    with pytest.raises(ValueError, match=f"game.json.*{message}"):
        oc.read_trajectories(edited(tmp_path, edit))


def test_rules_that_the_original_leaves_out(tmp_path):
    path = edited(tmp_path, lambda content: None, game=1)
    with pytest.raises(ValueError, match=r"step 15: the object at \[2, 0\].*new dynamics"):
        oc.read_trajectories(path)
    assert len(oc.read_trajectories(path, check=False)[0]) == 44
    assert_same(oc.read_trajectories(path, old_dynamics=True)[0], games()[1])

    # The file lists its orders in another sequence than the recording, and its values follow the file's.
    (tmp_path / "mine.layout").write_text(repr({"grid": GRID, **MENU}))
    path = edited(tmp_path, put("mdp_params", 0, "layout_name", "mine"), game=2)
    assert_same(oc.read_trajectories(path, layouts=tmp_path)[0], games()[2])


@pytest.mark.parametrize(
    ("text", "message"), [("[" * 100_000, "nested too deeply"), ("{", "line 1")], ids=["deep", "cut"]
)
def test_bad_json(tmp_path, text, message):
    (tmp_path / "game.json").write_text(text)
    with pytest.raises(ValueError, match=f"game.json.*{message}"):
        oc.read_trajectories(tmp_path / "game.json")


def trial_rows():
    """Returns the first game in the form of 2020, and the second in that of 2019."""
    rows = []
    for game, year in zip(games(), (2020, 2019), strict=False):
        rewards = game.rewards / (4 if year == 2019 else 1)
        for step, state in enumerate(game.state_dicts()):
            joint = list(map(spell_action, game.actions[step]))
            row = {
                "state": state,
                "joint_action": json.dumps(joint),
                "layout": json.dumps(game.env.start.kitchen.rows()),
            }
            if year == 2019:
                row = {"state": state | {"timestep": 0, "all_orders": []}, "layout": repr(GRID)}
                row["joint_action"] = repr(joint).upper()
            row |= {"state": json.dumps(row["state"]), "layout_name": "cramped_room", "trial_id": year}
            row |= {"reward": rewards[step], "score": rewards[: step + 1].sum(), "score_total": rewards.sum()}
            rows.append(row | {"player_0_is_human": True, "player_1_is_human": year == 2019})
    return rows


def as_csv(rows, delimiter=","):
    writer = csv.DictWriter(text := io.StringIO(), sorted(rows[0]), delimiter=delimiter)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def read_csv(tmp_path, text):
    (tmp_path / "trials.csv").write_bytes(text.encode())
    return oc.read_human_trials(tmp_path / "trials.csv")


@pytest.mark.slow
@pytest.mark.parametrize(
    "spell",
    [
        as_csv,
        lambda rows: as_csv(rows, "\t").replace("True", "TRUE").replace("joint_action", "Joint Action"),
        lambda rows: "\ufeffMy trials;;\r\n\r\n" + as_csv(rows, ";").replace(".0", ",0").replace("\r\n", "\r\n;;\r\n"),
        lambda rows: as_csv(rows[:44]) + as_csv(rows[44:]),
    ],
)
def test_trials_of_both_years(tmp_path, spell):
    trials = read_csv(tmp_path, spell(trial_rows()))
    assert [trial.metadata["trial_id"] for trial in trials] == ["2020", "2019"]
    for trial, game in zip(trials, games()[:2], strict=True):
        assert_same(trial, game)


@pytest.mark.slow
def test_the_halves_in_the_package_of_overcooked_ai(tmp_path):
    """A worker's number comes again in another kitchen. The people's return is the sum of the file's own rewards."""
    from tests.envs.overcooked import original

    frame = pytest.importorskip("pandas").read_pickle(original.HUMAN_DATA / "clean_test_trials.pickle")
    frame = frame[(frame.workerid_num == 15) & (frame.cur_gameloop < 150)]
    expected = {f"{name} 15": 4 * own.reward.sum() for name, own in frame.groupby("layout_name")}
    assert len(expected) >= 3
    frame.to_csv(tmp_path / "half.csv", sep=";")
    for table in (frame, tmp_path / "half.csv"):
        trials = oc.read_human_trials(table)
        assert {one.metadata["trial_id"]: one.metrics()["sparse_reward"].sum() for one in trials} == expected
    with pytest.raises(ValueError, match=r"'trial_id' is missing.*workerid_num"):
        oc.read_human_trials(frame.drop(columns="workerid_num"))


def test_a_frame_gives_features_and_actions_of_the_human_seats():
    frame = pytest.importorskip("pandas").DataFrame(trial_rows())
    episodes = oc.cloning_data(oc.read_human_trials(frame))
    assert [actions.tolist() for _, actions in episodes] == [PLAN, PLAN, [STAY] * 44]
    assert [features.shape for features, _ in episodes] == [(44, 96)] * 3
    assert [features[0, -4:].tolist() for features, _ in episodes[1:]] == [[2, -1, 1, 2], [-2, 1, 3, 1]]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (put(5, "score", 20), "row 7: score is 20, but the rewards of its trial so far add up to 0"),
        (put(50, "score_total", 20), "row 52: score_total is 20, but the rewards of its trial add up to 5"),
        (put(5, "reward", "1,000"), "row 7: reward is '1,000', whose comma"),
        (put(5, "state", "{"), "row 7, state: .* not valid JSON"),
        (put(5, "joint_action", "[[0, 0]]"), "row 7: A joint action must have 2 entries"),
        (put(5, "trial_id", ""), "row 7 has no trial_id"),
        (put(0, "player_0_is_human", "perhaps"), "row 2: player_0_is_human must be True or False"),
        (lambda rows: rows.pop(48), r"trial 2019 \(from row 46\) differs at step 3"),
        (lambda rows: [row.update(rewards=row.pop("reward")) for row in rows], "'reward' is missing.*'rewards' meant"),
    ],
)
def test_bad_trials(tmp_path, edit, message):
    edit(rows := trial_rows())
    with pytest.raises(ValueError, match=f"trials.csv.*{message}"):
        read_csv(tmp_path, as_csv(rows))


@pytest.mark.slow
def test_a_result_without_steps_is_refused():
    with pytest.raises(ValueError, match="record=True"):
        oc.Trajectory.from_result(jax.eval_shape(je.evaluate, KEY, games()[0].env, oc.still(), oc.still()))


def test_a_trajectory_of_the_web_demo_only_names_its_kitchen(tmp_path):
    def state(facing, held=None):
        onion = held and {"name": held, "position": [1, 1]}
        first = {
            "position": [1, 2] if facing is None else [1, 1],
            "orientation": facing or [0, -1],
            "held_object": onion,
        }
        second = {"position": [3, 1], "orientation": [0, -1]}
        return {"players": [first, second], "objects": {}, "order_list": None, "pot_explosion": False}

    content = {
        "ep_states": [[state(None), state([0, -1]), state([-1, 0]), state([-1, 0], "onion")]],
        "ep_actions": [[[[0, -1], [0, 0]], [3, 4], ["INTERACT", [0, 0]], [4, 4]]],
        "ep_rewards": [[0, 0, 0, 0]],
        "mdp_params": [
            {"layout_name": "cramped_room", "num_items_for_soup": 3, "cook_time": 20, "start_order_list": None}
        ],
    }
    (path := tmp_path / "demo.json").write_text(json.dumps(content))
    (game,) = oc.read_trajectories(path)
    assert (game.actions[:, 0].tolist(), bool(game.env.start.kitchen.old_dynamics)) == ([0, 3, 5, 4], True)
    path.write_text(json.dumps(content).replace("cramped_room", "my_room"))
    with pytest.raises(ValueError, match=r"has no terrain.*Pass layouts="):
        oc.read_trajectories(path)
