"""The `jaxeval` command."""

import gc
import os
import sys
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path

import jax
import tyro

from jaxeval.cli.compare import compare
from jaxeval.cli.league import league
from jaxeval.cli.replay import replay
from jaxeval.cli.run import run, watch
from jaxeval.cli.saved import show
from jaxeval.cli.train import train
from jaxeval.cli.worst import worst

_CACHE_BYTES = 2**30
_COMMANDS: dict[str, Callable[..., None]] = {
    "run": run,
    "watch": watch,
    "show": show,
    "compare": compare,
    "league": league,
    "worst": worst,
    "train": train,
    "replay": replay,
}


def main(args: Sequence[str] | None = None) -> None:
    """Runs one command. Bad input ends in a one-line message; a fault in the user's own code keeps its traceback."""
    if args is None:
        _keep_compiled_programs()
        gc.freeze()  # Spares the collector every object of the imports, while tracing and at the exit.
    try:
        tyro.extras.subcommand_cli_from_dict(_COMMANDS, prog="jaxeval", args=args)
    except KeyboardInterrupt as interrupt:
        if args is not None:
            raise
        print("jaxeval: interrupted.", *getattr(interrupt, "__notes__", ["Nothing was saved."]), file=sys.stderr)
        raise SystemExit(130) from None
    except (ValueError, TypeError, OSError, ImportError, NotImplementedError) as error:
        if not isinstance(error, OSError) and not _raised_here(error):
            raise
        print(f"jaxeval: {error}", *getattr(error, "__notes__", ()), file=sys.stderr)
        raise SystemExit(2) from None


def _keep_compiled_programs() -> None:
    """Turns on JAX's persistent cache, so that a command compiles only the first time that it meets a job."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        caches = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
        jax.config.update("jax_compilation_cache_dir", str(caches / "jaxeval" / "compiled"))
        if jax.config.values["jax_compilation_cache_max_size"] < 0:
            jax.config.update("jax_compilation_cache_max_size", _CACHE_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def _raised_here(error: Exception) -> bool:
    innermost = traceback.extract_tb(error.__traceback__)[-1]
    return Path(innermost.filename).is_relative_to(Path(__file__).parents[1])
