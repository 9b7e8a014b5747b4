"""The tables of human trials that Overcooked-AI published for 2019 and 2020."""

import functools
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from jaxeval._errors import BadType, BadValue
from jaxeval._io.inputs import PathLike, as_list, entry, located, open_text, parse_json
from jaxeval._io.rows import Row, cell_flag, cell_number, csv_rows, frame_rows
from jaxeval.envs.overcooked.game import Overcooked, build_game
from jaxeval.envs.overcooked.grids import parse_grid
from jaxeval.envs.overcooked.layouts import overridden
from jaxeval.envs.overcooked.literals import parse_literal
from jaxeval.envs.overcooked.recordings import READER_OPTIONS, named_rules, parse_joint_action, require_same_orders
from jaxeval.envs.overcooked.rules_2019 import ORDER_LIST, dated
from jaxeval.envs.overcooked.state_dicts import state_from_dict
from jaxeval.envs.overcooked.trajectories import Trajectory, stack_states

_MAX_MEBIBYTES = 2048
_IS_HUMAN = ("player_0_is_human", "player_1_is_human")
_PLAYER_IDS = ("player_0_id", "player_1_id")
_REQUIRED = ("state", "joint_action", "reward", "score", "layout", "layout_name")
_OF_A_TRIAL = ("trial_id", *_IS_HUMAN)
_OPTIONAL = (*_OF_A_TRIAL, "workerid_num", "score_total", "cur_gameloop_total", *_PLAYER_IDS)
_REWARD_SCALE_2019 = 4  # A soup earned 5 points then, and pays 20 in the layouts.

# A table repeats a few dozen joint actions.
_parse_repeated = functools.lru_cache(256)(parse_literal)


def read_human_trials(
    table: Any, *, layouts: PathLike | None = None, check: bool = True, **overrides: Any
) -> list[Trajectory]:
    """Returns a trajectory for each trial, having checked that its scores add up.

    A trial with digits in its grid and timestep 0 in every state is from 2019. It gets the old dynamics, its layout's
    orders, the row number as its timestep, and its rewards times 4, so that a soup pays 20 as it does in the game.

    Args:
        table: the path of a CSV file, or a data frame, such as a half in the package `overcooked-ai`.
        layouts: a folder of `.layout` files, for the values and times of the kitchens that are not built in.
        check: whether to replay each trial.
        **overrides: keys of the layout, and `observation`, `num_pots` or `counter_goals`.
    """
    overridden({}, overrides, READER_OPTIONS)
    if isinstance(table, str | os.PathLike):
        name = str(table)
        with open_text(table, _MAX_MEBIBYTES) as file:
            trials = _by_trial(csv_rows(file, _REQUIRED, _OPTIONAL))
    elif hasattr(table, "columns"):
        name = "The frame"
        with located(name):
            trials = _by_trial(frame_rows(table, _REQUIRED, _OPTIONAL))
    else:
        raise BadType(f"table must be the path of a CSV file or a data frame, got {type(table).__name__}.")
    games = []
    for trial_id in list(trials):
        rows = trials.pop(trial_id)
        with located(name):
            game = _parse_trial(rows, layouts, overrides)
        game.metadata.update(trial_id=trial_id, source=f"{name}, trial {trial_id} (from {rows[0][0]})")
        if check:
            game.check()
        games.append(game)
    return games


def cloning_data(trials: Sequence[Trajectory], observation: str = "features") -> list[tuple[np.ndarray, np.ndarray]]:
    """Returns `[step, ...]` observations and `[step]` actions for each human seat, or each seat if that is unknown.

    Args:
        trials: from `read_human_trials` or `read_trajectories`.
        observation: "features", or "lossless" for the planes.
    """
    episodes = []
    for trial in as_list("trials", trials):
        seen, is_human = trial.observations(observation), trial.metadata.get("is_human", [True] * trial.env.num_players)
        episodes += [(seen[:, seat], trial.actions[:, seat]) for seat in np.flatnonzero(is_human)]
    return episodes


def _by_trial(rows: Iterable[Row]) -> dict[str, list[Row]]:
    trials: dict[str, list[Row]] = {}
    for place, cells in rows:
        column = "workerid_num" if "workerid_num" in cells and "trial_id" not in cells else "trial_id"
        if column == "workerid_num":
            # The halves of Carroll et al. have only games between people, and count other steps than their rows.
            cells = dict.fromkeys(_IS_HUMAN, True) | cells | {"trial_id": f"{cells['layout_name']} {cells[column]}"}
            cells.pop("cur_gameloop_total", None)
        for missing in (name for name in _OF_A_TRIAL if name not in cells):
            raise BadValue(f"The column {missing!r} is missing. It takes {', '.join(_OF_A_TRIAL)}; or workerid_num.")
        if str(cells[column]) in ("", "nan", "None"):
            raise BadValue(f"{place} has no {column}. Fill it in, or delete the row.")
        trials.setdefault(str(cells["trial_id"]), []).append((place, cells))
    if not trials:
        raise BadValue("The table has no rows.")
    return trials


def _parse_trial(rows: list[Row], layouts: PathLike | None, overrides: Mapping[str, Any]) -> Trajectory:
    described = []
    for place, cells in rows:
        with located(f"{place}, state"):
            described.append(_state(cells["state"]))
            entry(described[-1], "players")
    place, first = rows[0]
    marks_starts = "1" in str(first["layout"])
    if from_2019 := marks_starts and not any(state.get("timestep") for state in described):
        described = [{**state, "timestep": step} for step, state in enumerate(described)]
    with located(place):
        env = _game(first, described[0], len(rows), from_2019, layouts, overrides)
        metadata = {
            "layout_name": str(first["layout_name"]),
            "is_human": tuple(cell_flag(column, first[column]) for column in _IS_HUMAN),
            "player_ids": tuple(str(first[column]) if column in first else None for column in _PLAYER_IDS),
        }
    states, actions = [], []
    for (place, cells), state in zip(rows, described, strict=True):
        with located(place):
            states.append(state_from_dict(state, env.start.kitchen))
            require_same_orders(state, described[0])
            actions.append(parse_joint_action(_literal(cells, "joint_action"), env.num_players))
    rewards = np.array(_checked_rewards(rows), np.float32) * (_REWARD_SCALE_2019 if from_2019 else 1)
    return Trajectory(env, stack_states(states), np.array(actions, np.int32), rewards, metadata)


def _state(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    return parse_literal(cell) if cell.lstrip("{ ").startswith("'") else parse_json(cell)


def _game(
    cells: Mapping[str, Any],
    state: dict[str, Any],
    length: int,
    from_2019: bool,
    layouts: PathLike | None,
    overrides: Mapping[str, Any],
) -> Overcooked:
    players = as_list("players", state["players"], len(_IS_HUMAN))
    grid = parse_grid(_literal(cells, "layout"), [entry(player, "position") for player in players])
    # The states of 2019 were given all nine orders afterwards, so these say nothing.
    named = named_rules(str(cells["layout_name"]), grid, layouts, overrides, None if from_2019 else state)
    keys = dated(overridden(named, overrides, READER_OPTIONS))
    if from_2019:
        keys = {"old_dynamics": True} | ({} if ORDER_LIST in keys else {"start_all_orders": [["onion"] * 3]}) | keys
        state = state | {"all_orders": keys.get("start_all_orders"), "bonus_orders": keys.get("start_bonus_orders")}
    horizon = int(cell_number("timestep", state.get("timestep", 0))) + length
    return build_game(grid, keys | {"start_state": state}, horizon)


def _literal(cells: Mapping[str, Any], column: str) -> Any:
    with located(column):
        return _parse_repeated(cells[column]) if isinstance(cells[column], str) else cells[column]


def _checked_rewards(rows: list[Row]) -> list[float]:
    rewards, score = [], 0.0
    for place, cells in rows:
        with located(place):
            rewards.append(cell_number("reward", cells["reward"]))
            score += rewards[-1]
            _require_total(cells, "score", score, "the rewards of its trial so far")
    for place, cells in rows:
        with located(place):
            _require_total(cells, "score_total", score, "the rewards of its trial")
            _require_total(cells, "cur_gameloop_total", len(rows), "the rows of its trial")
    return rewards


def _require_total(cells: Mapping[str, Any], column: str, total: float, what: str) -> None:
    if column in cells and not math.isclose(cell_number(column, cells[column]), total, rel_tol=1e-6):
        raise BadValue(f"{column} is {cells[column]}, but {what} add up to {total:g}. Rows may be missing or moved.")
