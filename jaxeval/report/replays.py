"""Turns a replay into the plain data from which a page plays it."""

import functools
import io
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from jaxeval._errors import BadValue, Unsupported
from jaxeval._io.extras import import_extra
from jaxeval._io.pages import data_url
from jaxeval._io.text import printable
from jaxeval._libraries import derives_from
from jaxeval.core.step import Step
from jaxeval.report.viewer import action_text, game_on_host, unstacked
from jaxeval.results.notes import describe_fault
from jaxeval.results.protocol import team_of
from jaxeval.results.result import Result
from jaxeval.results.tables import noun_of

_BYTES_FOR_FRAMES, _WIDEST_PICTURE, _MOST_CHANCES = 1_300_000, 480, 8


def episodes_of(title: str, given: Any, env: Any) -> list[dict[str, Any]]:
    """Takes a replay, or a pair of one and the index of an episode."""
    result, index = given if isinstance(given, tuple) and len(given) == 2 else (given, None)
    if not isinstance(result, Result) or result.returns.shape[:-1] != (1, 1) or not isinstance(result.trajectory, Step):
        raise BadValue("replays takes results of one run with all its steps. Make each with jaxeval.replay.")
    result, game = jax.device_get(result), None if env is None else game_on_host(env, result)
    indices = range(result.returns.shape[-1]) if index is None else [index]
    return [_episode(title, result, game, one, _BYTES_FOR_FRAMES / len(indices)) for one in indices]


def _episode(title: str, result: Result, game: Any, index: int, room: float) -> dict[str, Any]:
    shown = _frames(game, unstacked(result.states(0, 0, index)), room)
    length, protocol = int(result.trajectory.valid[0, 0, index].sum()), result.protocol
    steps = jax.tree.map(lambda leaf: leaf[0, 0, index, :length], result.trajectory.replace(state=None, obs=None))
    team = team_of(result.seats[0])
    if result.invalid[0, 0, index] and result.faults is not None:
        is_first = not result.invalid[0, 0, :index].any()
        shown["note"] += " This episode is invalid. " + describe_fault(*result.faults[0, 0]) * is_first

    def of_seat(seat: int) -> dict[str, Any]:
        name = functools.partial(action_text, names=getattr(game, "action_names", None))
        moves = [jax.tree.map(lambda leaf, step=step: leaf[step], steps.actions[seat]) for step in range(length)]
        logits = _logits_of(steps.extras, seat, len(team)) if seat in team else None
        acted, rewards = steps.acted[:, seat], steps.rewards[:, seat].astype(float)
        return {
            "name": printable(protocol.seat_title(seat)) + ", the agent" * (seat in team),
            "actions": [name(move) if has_moved else "" for move, has_moved in zip(moves, acted, strict=True)],
            "rewards": [f"{reward:zg}" for reward in rewards],
            "returns": [f"{total:zg}" for total in itertools.accumulate(rewards, initial=0.0)],
            "chances": []
            if logits is None
            else [_likeliest(one, name) if acted[step] else None for step, one in enumerate(logits)],
        }

    where = [f"{noun_of(result)} {result.names[0]}"] * (steps.acted.shape[1] > 1 or result.cases.pool_size > 1)
    where += [f"run {protocol.first_run}", *[f"episode {index}"] * (result.returns.shape[-1] > 1)]
    title = f"{title}{': ' * bool(title)}return {result.returns[0, 0, index]:zg} ({', '.join(where)})"
    return shown | {"title": title, "seats": list(map(of_seat, range(steps.acted.shape[1])))}


def _frames(game: Any, states: Sequence[Any], room: float) -> dict[str, Any]:
    """Returns the distinct frames and the index of each step's. If they would not fit, only every few steps get one."""
    ways: list[tuple[str, Callable[[Any], str]]] = []
    if game is not None:
        ways = [("picture", functools.partial(_picture, game)), ("text", functools.partial(_text, game))]
    for kind, draw in ways:
        try:
            stride = math.ceil(len(draw(states[len(states) // 2])) * len(states) / room) or 1
        except Unsupported:
            continue
        drawn = [draw(state) for state in states[:-1:stride]]
        by_step = [*(drawn[step // stride] for step in range(len(states) - 1)), draw(states[-1])]
        index_of = {frame: index for index, frame in enumerate(dict.fromkeys(by_step))}
        note = f"To keep the page small, the game is drawn only at every {stride} steps." * (stride > 1)
        return {"kind": kind, "frames": list(index_of), "frame_of": [index_of[one] for one in by_step], "note": note}
    note = "To draw the game, pass env." if game is None else "This game defines neither render_rgb nor render_text."
    return {"kind": "none", "frames": [""], "frame_of": [0] * len(states), "note": note}


def _picture(game: Any, state: Any) -> str:
    if derives_from(getattr(game, "game", None), "pgx"):
        return data_url("svg+xml", game.library_state(state).to_svg().encode())
    image = import_extra("PIL.Image", "plot").fromarray(game.render_rgb(state))
    image.thumbnail((_WIDEST_PICTURE, _WIDEST_PICTURE))
    image.save(content := io.BytesIO(), "WEBP", lossless=True)
    return data_url("webp", content.getvalue())


def _text(game: Any, state: Any) -> str:
    return "\n".join(map(printable, game.render_text(state).splitlines()))


def _logits_of(extras: Any, seat: int, team_size: int) -> np.ndarray | None:
    """Returns `[step, action]` if the agent recorded them. In a pool of several kinds, the other kinds have zeros."""
    extras = extras.get(seat) if team_size > 1 and isinstance(extras, dict) else extras
    named = [(getattr(path[-1], "key", None), leaf) for path, leaf in jax.tree.leaves_with_path(extras) if path]
    found = [leaf for name, leaf in named if name == "logits" and leaf.ndim == 2]
    is_alone = isinstance(extras, dict) and "logits" in extras
    return next((one for one in found if one.any() or is_alone), None)


def _likeliest(logits: np.ndarray, name: Callable[[Any], str]) -> list[tuple[str, float]] | None:
    if np.isnan(logits).any() or not np.isfinite(logits.max()):
        return None
    from scipy import special  # It is slow to import.

    chances = special.softmax(logits.astype(float))
    return [(name(action), round(chances[action], 3)) for action in sorted(np.argsort(-chances)[:_MOST_CHANCES])]
