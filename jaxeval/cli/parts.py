"""Plays an evaluation on all devices; a long one in parts, which are saved so that it can go on after a stop."""

import contextlib
import dataclasses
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

from jaxeval import Evaluation, Refusal, Result, concatenate, load_result
from jaxeval._errors import BadValue
from jaxeval._pools import kinds_of
from jaxeval._tracing.likeness import SHARE_THAT_MUST_AGREE, agreement, likeness
from jaxeval.cli.setup import Setup

_STEPS_PER_DEVICE_IN_A_PART = 2**25
_RUNS_TO_PLAY_AGAIN = 64


class Parts:
    """The runs of an evaluation, in parts of `size`. Only the first process reads and writes them."""

    def __init__(self, setup: Setup, num_runs: int, batch_size: int | None, out: Path | None, size: int | None) -> None:
        if size is not None and (size < 1 or out is None):
            raise BadValue(f"--save-every takes a positive number of runs, and needs --out. Got {size} and {out}.")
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
            result = self._play(self._prepare(shows_progress and jax.process_count() == 1), 0, self.num_runs)
            return result if self.leads else None
        evaluation = self._prepare(shows_progress=False)
        done, parts = self._saved(evaluation, self.folder)
        paths = self._paths(self.folder)
        left = range(done, len(paths))
        try:
            for index in track(left, "Evaluating", console=Console(stderr=True), disable=not shows_progress):
                # The last part is played in full too, so that all share one compilation.
                parts.append(self._play(evaluation, index * self.size, self.size))
                if self.leads:
                    parts[-1].save(paths[index])
                done += 1
        except KeyboardInterrupt as interrupt:
            kept = f"{min(done * self.size, self.num_runs):,} of {self.num_runs:,} runs"
            interrupt.add_note(f"{kept} are kept in {self.folder}; the same command resumes from there.")
            raise
        return _joined(parts, self.num_runs) if self.leads else None

    def remove(self) -> None:
        if self.folder is not None:
            for pattern in ("*.npz", "settings", ".*.partial"):
                for path in self.folder.glob(pattern):
                    if pattern != "*.npz" or path.stem.isdigit():
                        path.unlink()
            with contextlib.suppress(OSError):  # Whatever else is in it is not ours.
                self.folder.rmdir()

    def _paths(self, folder: Path) -> list[Path]:
        return [folder / f"{index}.npz" for index in range(math.ceil(self.num_runs / self.size))]

    def _prepare(self, shows_progress: bool) -> Evaluation:
        mesh = Mesh(jax.devices(), "devices") if jax.device_count() > 1 else None
        return self.setup.prepare(mesh=mesh, batch_size=self.batch_size, progress=shows_progress)

    def _play(self, evaluation: Evaluation, first_run: int, num_runs: int) -> Result:
        result = self.setup.named(evaluation.play(first_run=first_run, num_runs=num_runs))
        return result.gathered() if jax.process_count() > 1 else result

    def _usual_size(self) -> int:
        setup = self.setup
        max_steps = kinds_of(setup.env, "env")[0].max_steps
        steps_per_run = len(setup.pool) * max(setup.episodes, 1) * max_steps
        return jax.device_count() * math.ceil(_STEPS_PER_DEVICE_IN_A_PART / steps_per_run)

    def _saved(self, evaluation: Evaluation, folder: Path) -> tuple[int, list[Result]]:
        """Returns how many parts are there already, and in the first process those parts. It takes over their size."""
        paths = (folder / f"{index}.npz" for index in itertools.count())
        parts = [load_result(path) for path in itertools.takewhile(Path.exists, paths)] if self.leads else []
        found = np.array([len(parts), parts[0].returns.shape[1] if parts else self.size], np.int32)
        count, self.size = multihost_utils.broadcast_one_to_all(found).tolist()
        if not count:
            return 0, []
        again = self._play(evaluation, 0, min(self.size, _RUNS_TO_PLAY_AGAIN))
        difference = _difference(again, parts) if self.leads else None
        if multihost_utils.broadcast_one_to_all(np.int32(difference is not None)):
            raise BadValue(
                f"{folder} holds parts of an evaluation with other settings, weights or code. {difference or ''} Use "
                "those again, or delete the folder to start afresh."
            )
        count = min(count, len(self._paths(folder)))
        if self.leads:
            print(f"Going on after {min(count * self.size, self.num_runs):,} saved runs.", file=sys.stderr)
        return count, parts[:count]


def _joined(parts: list[Result], num_runs: int) -> Result:
    """All parts are known to belong together, whether or not their digests can show it."""
    whole = concatenate(parts).select(run=range(num_runs))
    return whole.replace(protocol=dataclasses.replace(whole.protocol, warnings=()))


def _difference(again: Result, parts: list[Result]) -> str | None:
    """Says how the saved `parts` differ from an evaluation whose first runs were just played `again`."""
    num_runs = again.returns.shape[1]
    for part in parts:
        following = dataclasses.replace(part.protocol, first_run=num_runs)
        try:
            concatenate([again, part.select(run=0).replace(protocol=following)])
        except Refusal as refusal:
            return str(refusal).partition(" Make each")[0]
    is_known = not likeness(again.digests, parts[0].digests).unchecked
    if is_known or agreement(parts[0].select(run=range(num_runs)), again).min() >= SHARE_THAT_MUST_AGREE:
        return None
    return "Their first runs now give other episodes."
