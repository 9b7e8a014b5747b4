"""The progress bar of an evaluation."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn


@contextlib.contextmanager
def progress_bar(total: int, shown: bool) -> Iterator[Callable[[], None]]:
    """Yields a function that counts one of `total` as done, from any thread."""
    if not shown:
        yield lambda: None
        return
    with _new_bar(total) as bar:
        yield lambda: bar.update(bar.task_ids[0], advance=1, refresh=True)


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
