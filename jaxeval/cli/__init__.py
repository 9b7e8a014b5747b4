"""The `jaxeval` command."""

import sys
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path

import tyro

from jaxeval.cli.run import run, watch
from jaxeval.cli.saved import compare, show
from jaxeval.cli.train import train

_COMMANDS: dict[str, Callable[..., None]] = {
    "run": run,
    "watch": watch,
    "show": show,
    "compare": compare,
    "train": train,
}


def main(args: Sequence[str] | None = None) -> None:
    """Runs one command. Bad input ends in a one-line message; a fault in the user's own code keeps its traceback."""
    try:
        tyro.extras.subcommand_cli_from_dict(_COMMANDS, prog="jaxeval", args=args)
    except (ValueError, TypeError, OSError, ImportError, NotImplementedError) as error:
        if not isinstance(error, OSError) and not _raised_here(error):
            raise
        print(f"jaxeval: {error}", file=sys.stderr)
        raise SystemExit(2) from None


def _raised_here(error: Exception) -> bool:
    innermost = traceback.extract_tb(error.__traceback__)[-1]
    return Path(innermost.filename).is_relative_to(Path(__file__).parents[1])
