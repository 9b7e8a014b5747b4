"""The progress bar of an evaluation."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from rich.console import Console
from rich.markup import escape
from rich.progress import Progress, TimeElapsedColumn


@contextlib.contextmanager
def progress_bar(total: int, shown: bool) -> Iterator[Callable[..., None]]:
    """Yields a function that counts some of `total` as done and may set the label, from any thread."""
    with _new_bar(total) if shown else contextlib.nullcontext() as bar:

        def advance(count: int = 1, label: str | None = None) -> None:
            if bar is not None:
                bar.update(bar.task_ids[0], advance=count, description=label and escape(label), refresh=True)

        yield advance


class _BarOfAProgram:
    """Opens at the first report and closes at the last, so one compiled program serves any number of calls."""

    def __init__(self) -> None:
        self._bar: Progress | None = None

    def __call__(self, share_done: Any) -> None:
        if self._bar is None:
            self._bar = _new_bar(1)
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], completed=float(share_done), refresh=True)
        if self._bar.finished:
            self._bar.stop()
            self._bar = None


def _new_bar(total: int) -> Progress:
    # Reports come from other threads, which must neither redirect the user's streams nor outlive the call.
    quiet: dict[str, Any] = {"auto_refresh": False, "redirect_stdout": False, "redirect_stderr": False}
    bar = Progress(*Progress.get_default_columns(), TimeElapsedColumn(), console=Console(stderr=True), **quiet)
    bar.add_task("Evaluating", total=total)
    return bar


show_progress = _BarOfAProgram()
