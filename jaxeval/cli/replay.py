"""`jaxeval replay`: checks and shows Overcooked-AI's recordings."""

from pathlib import Path
from typing import Annotated, Any

import tyro

from jaxeval._errors import BadValue
from jaxeval._io.text import printable
from jaxeval.cli.outputs import check_path, show_episode
from jaxeval.envs import overcooked


def replay(
    file: Annotated[Path, tyro.conf.arg(metavar="FILE")],
    /,
    game: int | None = None,
    gif: Path | None = None,
    layouts: Path | None = None,
    old_dynamics: bool = False,
) -> None:
    """Check every step of Overcooked-AI's trajectories or human trials, and list the games or show one.

    Args:
        file: a .json file of trajectories, or a table of human trials.
        game: step through this game, counted from 0.
        gif: save that game, or the first, as a .gif file.
        layouts: a folder of .layout files, for kitchens that are not built in.
        old_dynamics: the file was recorded with pots that start by themselves. The keys of 2019 imply it.
    """
    check_path("--gif", gif, (".gif",))
    read = overcooked.read_trajectories if file.suffix.lower() == ".json" else overcooked.read_human_trials
    rules: dict[str, Any] = {"old_dynamics": True} if old_dynamics else {}
    games = read(file, layouts=layouts, **rules)
    if game is None and gif is None:
        for index, one in enumerate(games):
            name = printable(one.metadata["layout_name"])
            print(f"game {index}: {name}, {len(one):,} steps, return {one.rewards.sum():g}, replays exactly")
    elif 0 <= (index := game or 0) < len(games):
        show_episode(games[index].env, games[index].states, gif)
    else:
        raise BadValue(f"{file} has {len(games)} games, so --game must be below that, got {game}.")
