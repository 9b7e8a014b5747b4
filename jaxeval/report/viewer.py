"""Shows an episode of any game that can draw itself: as an animation, or step by step in the terminal."""

import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxeval._arguments import is_int
from jaxeval._errors import BadType, BadValue
from jaxeval._io.extras import import_extra
from jaxeval._io.files import atomic_write
from jaxeval._io.text import printable
from jaxeval._libraries import derives_from
from jaxeval._pools import pooled
from jaxeval.core.env import Env
from jaxeval.core.pool import Pool
from jaxeval.core.step import Step
from jaxeval.results.result import Result


def save_gif(path: str | os.PathLike[str], env: Env, states: Any, *, steps_per_second: float = 5) -> None:
    """Writes an episode as a looping GIF, drawn by `env.render_rgb`.

    Args:
        path: the file.
        env: the game. With a replay, it may be the whole pool of tasks.
        states: a result of `replay`, or `[step]` states from `Result.states`.
        steps_per_second: up to 50.
    """
    if not 0 < steps_per_second <= 50:
        raise BadValue(f"A GIF shows more than 0 and up to 50 steps a second, got {steps_per_second}.")
    image, env = import_extra("PIL.Image", "plot"), game_on_host(env, states)
    frames = (image.fromarray(env.render_rgb(state)) for episode in _episodes(states) for state in episode)
    with atomic_write(path) as file:
        next(frames).save(file, "GIF", save_all=True, append_images=frames, duration=1000 / steps_per_second, loop=0)


def save_svg(path: str | os.PathLike[str], env: Env, states: Any) -> None:
    """Writes an episode of a pgx game as an animated SVG, since pgx draws no pixels. The arguments are `save_gif`'s.

    Args:
        path: an `.svg` file.
        env: the game.
        states: a result of `replay`, or `[step]` states from `Result.states`.
    """
    game: Any = game_on_host(env, states)
    if not derives_from(getattr(game, "game", None), "pgx"):
        raise BadValue("Only the games of pgx draw an SVG. Save a GIF, with report.save_gif or --gif.")
    frames = [game.library_state(state) for episode in _episodes(states) for state in episode]
    with tempfile.TemporaryDirectory() as folder, atomic_write(path) as file:
        draft = Path(folder, "game.svg")
        import_extra("pgx", "pgx").save_svg_animation(frames, draft)
        file.write(draft.read_bytes())


def step_through(env: Env, states: Any) -> None:
    """Prints a replay, or `[step]` states, by `env.render_text`. In a terminal it waits for a key between steps.

    Args:
        env: the game. With a replay, it may be the whole pool of tasks.
        states: a result of `replay`, or `[step]` states from `Result.states`.
    """
    episodes, env, index = _episodes(states), game_on_host(env, states), 0
    frames = [(number, *frame) for number, episode in enumerate(episodes) for frame in enumerate(episode)]
    while index < len(frames):
        number, step, state = frames[index]
        heading = f"Step {index} of {len(frames) - 1}" + (f", in episode {number}" if len(episodes) > 1 else "")
        print(
            heading + _last_moves(states, number, step),
            *map(printable, env.render_text(state).splitlines()),
            "",
            sep="\n",
        )
        answer = _ask() if sys.stdin.isatty() else ""
        if answer == "q":
            return
        index = (
            min(int(answer), len(frames) - 1) if answer.isdecimal() else max(index + (-1 if answer == "b" else 1), 0)
        )


def _last_moves(result: Any, episode: int, step: int) -> str:
    """Says what led to a state, if a replay has recorded that."""
    steps = getattr(result, "trajectory", None)
    if not (step and isinstance(steps, Step)):
        return ""
    at = 0, 0, episode, step - 1
    actions = jax.tree.map(lambda leaf: leaf[at], steps.actions)
    return "".join(f"; seat {seat} played {action_text(actions[seat])}" for seat in np.flatnonzero(steps.acted[at]))


def action_text(action: Any, names: Sequence[str] | None = None) -> str:
    if names is not None and is_int(action) and 0 <= action < len(names):
        return printable(str(names[action]))
    return str(jax.tree.map(lambda leaf: np.array2string(np.asarray(leaf), precision=3, threshold=8), action))


def game_on_host(env: Any, states: Any) -> Env:
    if isinstance(states, Result) and isinstance(env, Pool | list | dict):
        env = pooled(env, "env")[int(states.cases.pool_indices[0])]
    if not hasattr(env, "render_text"):
        raise BadType(f"env must be one game, got a {type(env).__name__}. From a pool of tasks, pass tasks[case].")
    return jax.device_get(env)


def _ask() -> str:
    try:
        return input("Enter: next, b: back, a number: go there, q: quit > ").strip().lower()
    except EOFError:
        return "q"


def _episodes(states: Any) -> list[list[Any]]:
    if not isinstance(states, Result):
        return [unstacked(states)]
    if states.returns.shape[:-1] != (1, 1):
        raise BadValue("A viewer shows one run. Pick an episode with result.states(), or a run with replay.")
    return [unstacked(states.states(0, 0, episode)) for episode in range(states.returns.shape[-1])]


def unstacked(states: Any) -> list[Any]:
    leaves, structure = jax.tree.flatten(jax.device_get(states))
    counts = {np.shape(leaf)[:1] for leaf in leaves}
    if len(counts) != 1 or counts & {(), (0,)}:
        raise BadValue("states need one leading axis of steps on every leaf. Get them from result.states().")
    return [jax.tree.unflatten(structure, [leaf[step] for leaf in leaves]) for step in range(len(leaves[0]))]
