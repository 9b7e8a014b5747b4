"""Overcooked-AI's JSON for trajectories."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxeval._errors import BadValue
from jaxeval._io.files import atomic_write
from jaxeval._io.inputs import PathLike, as_list, as_number, entry, located, open_text, parse_json
from jaxeval.envs.overcooked.game import build_game
from jaxeval.envs.overcooked.grids import parse_grid
from jaxeval.envs.overcooked.layouts import GRIDS, RULE_KEYS, SHAPING, UNUSED_SHAPING, overridden
from jaxeval.envs.overcooked.recipes import menu_keys, plain
from jaxeval.envs.overcooked.recordings import (
    READER_OPTIONS,
    named_grid,
    named_rules,
    parse_joint_action,
    require_same_orders,
    spell_action,
)
from jaxeval.envs.overcooked.rules_2019 import ORDER_LIST, dated
from jaxeval.envs.overcooked.state_dicts import MAX_TIMESTEP, state_from_dict
from jaxeval.envs.overcooked.trajectories import Trajectory, stack_states

_MAX_MEBIBYTES = 512
_REQUIRED = ("ep_states", "ep_actions", "ep_rewards", "mdp_params")
_TOTALS = ("ep_returns", "ep_lengths")


def read_trajectories(
    path: PathLike, *, layouts: PathLike | None = None, check: bool = True, **overrides: Any
) -> list[Trajectory]:
    """Reads the games in a file of Overcooked-AI's `save_traj_as_json` or its web demo, or of `write_trajectories`.

    Args:
        path: the file.
        layouts: a folder of `.layout` files. Overcooked-AI records neither values nor times, so they come from the
            layout that a game names, unless that is built in.
        check: whether to replay each game, and to compare its recorded return and length.
        **overrides: keys of the layout, such as `old_dynamics`, which Overcooked-AI does not record either. A game
            or a layout with the keys of 2019 implies it.
    """
    overridden({}, overrides, READER_OPTIONS)
    with open_text(path, _MAX_MEBIBYTES) as file:
        content = parse_json(file.read())
        if isinstance(content, dict) and "ep_observations" in content:
            content.setdefault("ep_states", content["ep_observations"])
        num_games = len(as_list("ep_states", entry(content, "ep_states")))
        keys = [*_REQUIRED, *(key for key in ("env_params", *_TOTALS) if key in content)]
        columns = {key: as_list(f"{key}, with an entry for each game,", entry(content, key), num_games) for key in keys}
    games = []
    for index in range(num_games):
        source, recorded = f"{path}, game {index}", {key: column[index] for key, column in columns.items()}
        with located(source):
            game = _parse_game(recorded, layouts, overrides, source)
            games.append(game)
        if check:
            game.check()
            with located(source):
                _check_totals(recorded, game)
    return games


def write_trajectories(path: PathLike, trajectories: Sequence[Trajectory]) -> None:
    """Writes games so that Overcooked-AI's `load_traj_from_json` opens them, adding the rules that it leaves out.

    Args:
        path: a `.json` file.
        trajectories: the games to write.
    """
    games = as_list("trajectories", trajectories)
    content = {
        "ep_states": [list(game.state_dicts()) for game in games],
        "ep_actions": [[list(map(spell_action, joint)) for joint in game.actions] for game in games],
        "ep_rewards": [list(map(plain, game.rewards)) for game in games],
        "ep_dones": [[False] * (len(game) - 1) + [True] for game in games],
        "ep_returns": [plain(game.rewards.sum(dtype=float)) for game in games],
        "ep_lengths": [len(game) for game in games],
        "mdp_params": [_mdp_params(game) for game in games],
        "env_params": [
            {"start_state_fn": None, "horizon": game.env.horizon, "info_level": 0, "num_mdp": 1} for game in games
        ],
    }
    with atomic_write(path) as file:
        file.write(json.dumps(content).encode())


def _parse_game(
    recorded: Mapping[str, Any], layouts: PathLike | None, overrides: Mapping[str, Any], source: str
) -> Trajectory:
    params, described = recorded["mdp_params"], as_list("ep_states", recorded["ep_states"])
    if not described:
        raise BadValue("The game has no steps.")
    joints, paid = (as_list(f"{key}, like ep_states,", recorded[key], len(described)) for key in _REQUIRED[1:3])
    with located("mdp_params"):
        name = str(entry(params, "layout_name"))
        if "terrain" in params:
            grid = parse_grid(params["terrain"], entry(params, "start_player_positions"))
        else:  # The web demo only names its kitchen.
            grid = named_grid(name, layouts)
    described = list(map(_with_objects_listed, described))
    if all(isinstance(state, Mapping) and "timestep" not in state for state in described):  # As in 2019.
        described = [{**state, "timestep": step} for step, state in enumerate(described)]
    rules = dated({key: params[key] for key in RULE_KEYS if key in params} | {"start_state": described[0]})
    # Only our own files record the dynamics. They record every other rule too, as did the files of 2019.
    is_complete = "old_dynamics" in params or {ORDER_LIST, "cook_time", "delivery_reward"} <= rules.keys()
    named = {} if is_complete else named_rules(name, grid, layouts, overrides, described[0])
    rules = named | rules
    if "start_all_orders" in named:
        # The states carry the orders. This list only says which recipes the layout's values and times belong to.
        rules["start_all_orders"] = named["start_all_orders"]
    settings = recorded.get("env_params", {"horizon": len(described)})
    horizon = min(as_number("horizon", entry(settings, "horizon")), MAX_TIMESTEP)
    env = build_game(grid, overridden(rules, overrides, READER_OPTIONS), horizon)
    states, actions, rewards = [], [], []
    for step, (state, joint, reward) in enumerate(zip(described, joints, paid, strict=True)):
        with located(f"step {step}"):
            states.append(state_from_dict(state, env.start.kitchen))
            require_same_orders(state, described[0])
            actions.append(parse_joint_action(joint, env.num_players))
            rewards.append(as_number("The reward", reward))
    metadata = {"source": source, "layout_name": name}
    return Trajectory(env, stack_states(states), np.array(actions, np.int32), np.array(rewards, np.float32), metadata)


def _with_objects_listed(state: Any) -> Any:
    """The web demo keeps them by their position."""
    objects = state.get("objects") if isinstance(state, Mapping) else None
    return {**state, "objects": list(objects.values())} if isinstance(objects, Mapping) else state


def _check_totals(recorded: Mapping[str, Any], game: Trajectory) -> None:
    for key, total in zip(_TOTALS, (game.rewards.sum(dtype=float), len(game)), strict=True):
        # Overcooked-AI cuts a return down to a whole number when it saves it.
        if key in recorded and not np.isclose([total, np.trunc(total)], as_number(key, recorded[key]), 1e-6).any():
            raise BadValue(f"{key} says {recorded[key]}, but the steps add up to {total:g}.")


def _mdp_params(game: Trajectory) -> dict[str, Any]:
    kitchen = game.env.start.kitchen
    starts = [list(kitchen.coordinates(int(cell))) for cell in kitchen.start_cells]
    marked = [list(row) for row in kitchen.rows()]
    for seat, (x, y) in enumerate(starts):
        marked[y][x] = str(seat + 1)
    # Overcooked-AI names a kitchen that has no file after its rows.
    spelt = "|".join(map("".join, marked))
    name = next((name for name, grid in GRIDS.items() if grid == spelt), spelt)
    return {
        "layout_name": game.metadata.get("layout_name", name),
        "terrain": [list(row) for row in kitchen.rows()],
        "start_player_positions": starts,
        "rew_shaping_params": dict(zip(SHAPING, map(plain, kitchen.shaping), strict=True)) | UNUSED_SHAPING,
        "old_dynamics": bool(kitchen.old_dynamics),
        **menu_keys(kitchen.menu),
        **({ORDER_LIST: None} if kitchen.menu.unmixed else {}),
    }
