"""The `jaxeval` command."""

import contextlib
import gc
import os
import sys
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path

import jax
import tyro

from jaxeval.cli.replay import replay
from jaxeval.cli.run import run, watch
from jaxeval.cli.saved import compare, show
from jaxeval.cli.train import train

_MOST_CPU_DEVICES = 32
_COMMANDS: dict[str, Callable[..., None]] = {
    "run": run,
    "watch": watch,
    "show": show,
    "compare": compare,
    "train": train,
    "replay": replay,
}


def main(args: Sequence[str] | None = None) -> None:
    """Runs one command. Bad input ends in a one-line message; a fault in the user's own code keeps its traceback."""
    if args is None:
        _use_every_core()
        _keep_compiled_programs()
        gc.freeze()  # Spares the collector every object of the imports, while tracing and at the exit.
    try:
        tyro.extras.subcommand_cli_from_dict(_COMMANDS, prog="jaxeval", args=args)
    except (ValueError, TypeError, OSError, ImportError, NotImplementedError) as error:
        if not isinstance(error, OSError) and not _raised_here(error):
            raise
        print(f"jaxeval: {error}", *getattr(error, "__notes__", ()), file=sys.stderr)
        raise SystemExit(2) from None


def _use_every_core() -> None:
    """Makes a device of each CPU core, since light policies do not keep one device's threads busy."""
    chosen = "JAX_NUM_CPU_DEVICES" in os.environ or "host_platform_device_count" in os.environ.get("XLA_FLAGS", "")
    if sys.argv[1:2] == ["run"] and not chosen:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        with contextlib.suppress(RuntimeError):  # The program that called us has started JAX already.
            jax.config.update("jax_num_cpu_devices", min(cores, _MOST_CPU_DEVICES))


def _keep_compiled_programs() -> None:
    """Turns on JAX's persistent cache, so that a command compiles only the first time that it meets a job."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        caches = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
        jax.config.update("jax_compilation_cache_dir", str(caches / "jaxeval"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def _raised_here(error: Exception) -> bool:
    innermost = traceback.extract_tb(error.__traceback__)[-1]
    return Path(innermost.filename).is_relative_to(Path(__file__).parents[1])
