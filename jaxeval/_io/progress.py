"""The progress bar of a compiled call."""

from typing import Any

from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn


class _ProgressBar:
    """Opens at the first report and closes at the last, so one compiled program serves any number of calls."""

    def __init__(self) -> None:
        self._bar: Progress | None = None

    def __call__(self, share_done: Any) -> None:
        if self._bar is None:
            # Reports come from the device's thread, which must neither redirect the user's streams nor outlive it.
            self._bar = Progress(
                *Progress.get_default_columns(),
                TimeElapsedColumn(),
                console=Console(stderr=True),
                auto_refresh=False,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._bar.add_task("Evaluating", total=1)
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], completed=float(share_done), refresh=True)
        if self._bar.finished:
            self._bar.stop()
            self._bar = None


show_progress = _ProgressBar()
