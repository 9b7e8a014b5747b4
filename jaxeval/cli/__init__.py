"""The `jaxeval` command."""

import gc
import site
import sys
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path

import tyro

from jaxeval import Refusal
from jaxeval._errors import InvalidEpisodes
from jaxeval.cli.cache import keep_compiled_programs
from jaxeval.cli.compare import compare
from jaxeval.cli.league import league
from jaxeval.cli.replay import replay
from jaxeval.cli.run import run, watch
from jaxeval.cli.saved import show
from jaxeval.cli.study import study
from jaxeval.cli.train import train
from jaxeval.cli.worst import worst

_COMMANDS: dict[str, Callable[..., None]] = {
    "run": run,
    "watch": watch,
    "show": show,
    "compare": compare,
    "study": study,
    "league": league,
    "worst": worst,
    "train": train,
    "replay": replay,
}


def main(args: Sequence[str] | None = None) -> None:
    """Runs one command. Bad input ends in a one-line message; a fault in any code keeps its traceback.

    The status is 1 for invalid episodes or a failed gate, 2 for bad input, and 130 after an interrupt.
    """
    if args is None:
        keep_compiled_programs()
        gc.freeze()  # Spares the collector every object of the imports, while tracing and at the exit.
    try:
        tyro.extras.subcommand_cli_from_dict(_COMMANDS, prog="jaxeval", args=args)
    except KeyboardInterrupt as interrupt:
        if args is not None:
            raise
        print("jaxeval: interrupted.", *getattr(interrupt, "__notes__", ["Nothing was saved."]), file=sys.stderr)
        raise SystemExit(130) from None
    except (Refusal, OSError) as error:
        if _passed_through_users_code(error):
            raise
        print(f"jaxeval: {error}", *getattr(error, "__notes__", ()), file=sys.stderr)
        raise SystemExit(1 if isinstance(error, InvalidEpisodes) else 2) from None


def _passed_through_users_code(error: Exception) -> bool:
    """Says whether a frame lies outside jaxeval and the installed packages. Its author then needs the traceback."""
    files = [Path(frame.filename) for frame in traceback.extract_tb(error.__traceback__)]
    installed = sys.prefix, sys.base_prefix, *site.getsitepackages(), site.getusersitepackages()
    known = Path(__file__).parents[1], *map(Path, installed)
    return any(file.is_absolute() and not any(map(file.is_relative_to, known)) for file in files)
