"""Plays an evaluation on all devices; a long one in parts, which are saved so that it can go on after a stop."""

import contextlib
import itertools
import math
import sys
from pathlib import Path

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh
from rich.console import Console
from rich.progress import track

from jaxeval import Result, concatenate, load_result
from jaxeval._io.files import atomic_write
from jaxeval._io.fingerprints import fingerprint
from jaxeval._pools import kinds_of
from jaxeval.cli.setup import Setup

_STEPS_PER_DEVICE_IN_A_PART = 2**25


class Parts:
    """The runs of an evaluation, in parts of `size`. Only the first process reads and writes them."""

    def __init__(self, setup: Setup, num_runs: int, batch_size: int | None, out: Path | None, size: int | None) -> None:
        if size is not None and (size < 1 or out is None):
            raise ValueError(f"--save-every takes a positive number of runs, and needs --out. Got {size} and {out}.")
        self.setup, self.num_runs, self.batch_size = setup, num_runs, batch_size
        self.size = num_runs if out is None else size or self._usual_size()
        is_long = out is not None and self.size < num_runs
        self.folder = out.expanduser().with_name(f"{out.name}.parts") if out is not None and is_long else None
        self.leads = jax.process_index() == 0

    def play(self) -> Result | None:
        """Returns the whole result, in the first process."""
        shows_progress = self.leads and sys.stderr.isatty()
        if self.folder is None:
            # A bar is part of the compiled program, which has to be the same on every host.
            result = self._play(0, self.num_runs, progress=shows_progress and jax.process_count() == 1)
            return result if self.leads else None
        paths = self._paths(self.folder)
        done = self._num_saved(self.folder, paths)
        parts = [load_result(path) for path in paths[:done] if self.leads]
        left = range(done, len(paths))
        try:
            for index in track(left, "Evaluating", console=Console(stderr=True), disable=not shows_progress):
                # The last part is played in full too, so that all share one compilation.
                parts.append(self._play(index * self.size, self.size, progress=False))
                if self.leads:
                    parts[-1].save(paths[index])
                done += 1
        except KeyboardInterrupt as interrupt:
            kept = f"{min(done * self.size, self.num_runs):,} of {self.num_runs:,} runs"
            interrupt.add_note(f"{kept} are kept in {self.folder}; the same command goes on from there.")
            raise
        return self._joined(parts) if self.leads else None

    def remove(self) -> None:
        if self.folder is not None:
            for path in (*self._paths(self.folder), self.folder / "settings", *self.folder.glob(".*.partial")):
                path.unlink()
            with contextlib.suppress(OSError):  # Whatever else is in it is not ours.
                self.folder.rmdir()

    def _paths(self, folder: Path) -> list[Path]:
        return [folder / f"{index}.npz" for index in range(math.ceil(self.num_runs / self.size))]

    def _play(self, first_run: int, num_runs: int, progress: bool) -> Result:
        mesh = Mesh(jax.devices(), "devices") if jax.device_count() > 1 else None
        options = {"first_run": first_run, "num_runs": num_runs, "batch_size": self.batch_size, "progress": progress}
        result = self.setup.play(mesh=mesh, **options)
        return result.gathered() if jax.process_count() > 1 else result

    def _usual_size(self) -> int:
        setup = self.setup
        max_steps = kinds_of(setup.env, "env")[0].max_steps
        steps_per_run = len(setup.pool) * max(setup.episodes, 1) * max_steps
        return jax.device_count() * math.ceil(_STEPS_PER_DEVICE_IN_A_PART / steps_per_run)

    def _num_saved(self, folder: Path, paths: list[Path]) -> int:
        """Returns how many parts are there already, having checked that they are of this evaluation."""
        setup, stamp, found = self.setup, folder / "settings", 0
        settings = repr(setup.flags), self.num_runs, self.size, setup.suite.env, setup.agent, setup.pool
        ours = fingerprint(lambda: setup.play().replace(digests=None), *settings, jax.__version__)
        if self.leads and stamp.exists():
            found = sum(1 for _ in itertools.takewhile(Path.exists, paths)) if stamp.read_text() == ours else -1
        elif self.leads and folder.exists() and any(not file.name.startswith(".") for file in folder.iterdir()):
            found = -1
        if (found := int(multihost_utils.broadcast_one_to_all(np.int32(found)))) < 0:
            raise ValueError(
                f"{folder} holds parts of an evaluation with other settings, weights, code, devices or versions. "
                "Use those again, or delete the folder to start afresh."
            )
        if self.leads:
            with atomic_write(stamp) as file:
                file.write(ours.encode())
        if self.leads and found:
            print(f"Going on after {min(found * self.size, self.num_runs):,} saved runs.", file=sys.stderr)
        return found

    def _joined(self, parts: list[Result]) -> Result:
        whole = concatenate(parts)
        cut = jax.tree.map(lambda leaf: leaf[:, : self.num_runs], whole.replace(labels=None, key_data=None))
        return cut.replace(labels=whole.labels, key_data=whole.key_data)
