"""The files that `--out` and `--plot` write."""

import dataclasses
import functools
import itertools
import os
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxeval import Env, Result, report
from jaxeval._errors import BadValue, InvalidEpisodes
from jaxeval._io import archive
from jaxeval._io.extras import import_extra
from jaxeval._io.files import atomic_write
from jaxeval._io.pages import is_page
from jaxeval._io.table import SUFFIXES
from jaxeval._io.text import counted


@dataclasses.dataclass(frozen=True)
class Outputs:
    """Checks the paths when it is made, so that no long evaluation ends with nowhere to go.

    Attributes:
        holds: what an `.npz` file for `out` would hold, such as "result"; None if the command saves only tables.
        inputs: the command's arguments that may name files which it reads.
    """

    out: Path | None
    plot: Path | None
    holds: str | None = None
    inputs: Sequence[Any] = ()

    def __post_init__(self) -> None:
        check_path("--out", self.out, (".npz", *SUFFIXES) if self.holds else SUFFIXES, self.inputs, self.holds)
        check_path("--plot", self.plot, (".png", ".pdf", ".svg"), self.inputs)
        if self.plot is not None or self.wants_page:
            import_extra("matplotlib", "plot").use("agg")  # The figures go to files, also where there is no screen.
        if self.wants_page:
            import_extra("jinja2", "plot")

    @property
    def wants_page(self) -> bool:
        return self.out is not None and is_page(self.out)

    def write(
        self,
        table: report.Table,
        results: Mapping[str, Result],
        metric: str | None = None,
        yardsticks: Mapping[str, Any] | None = None,
        population: bool = False,
        **for_a_page: Any,
    ) -> None:
        first = next(iter(results.values()))
        episodes, options = first.returns.shape[-1], dict[str, Any](yardsticks=yardsticks, population=population)
        if episodes > 1:
            draw = functools.partial(report.plot_adaptation, results, metric, window=max(1, episodes // 20), **options)
        else:
            draw = functools.partial(report.plot_cases, results, metric, **options)
        is_unfinished = first.stopping is not None and first.stopping.reason == "interrupted"
        (self._beside_what_exists() if is_unfinished else self).write_any(table, first, draw, **for_a_page)

    def save_whole(self, whole: Any) -> None:
        if self.out is not None and self.out.suffix.lower() == ".npz":
            whole.save(self.out)

    def write_any(self, table: report.Table, whole: Any, draw: Callable[..., Any], **for_a_page: Any) -> None:
        """Saves the table, or the `whole` as .npz or as a page; prints the table; and saves what `draw()` draws."""
        try:
            if self.out is not None and self.wants_page:
                parts: dict[str, Any] = {"subject": table if whole is None else whole, "summary": table} | for_a_page
                report.save_html(self.out, **parts)
            elif self.out is not None and self.out.suffix.lower() != ".npz":
                table.save(self.out)
            elif whole is not None:
                self.save_whole(whole)
        except OSError as error:
            raise OSError(f"--out {self.out} could not be written: {error.strerror or error}.") from None
        finally:
            print(table)
        if self.plot is not None:
            save_figure(self.plot, draw().figure)

    def _beside_what_exists(self) -> "Outputs":
        """Returns other paths where these exist, so that an interrupted evaluation replaces no finished one."""

        def beside(path: Path | None) -> Path | None:
            if path is None or not path.expanduser().exists():
                return path
            names = (path.with_suffix(f".interrupted-{number}{path.suffix}") for number in itertools.count(1))
            free = next(name for name in names if not name.expanduser().exists())
            print(f"jaxeval: interrupted. {path} stays as it is, and what was played goes to {free}.", file=sys.stderr)
            return free

        return dataclasses.replace(self, out=beside(self.out), plot=beside(self.plot))


def save_figure(path: Path, figure: Any) -> None:
    with atomic_write(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=200)
    import_extra("matplotlib.pyplot", "plot").close(figure)


def require_valid(*results: Result) -> None:
    """Ends a command with the status 1, once it has printed and saved all."""
    if count := sum(int(np.sum(np.asarray(result.invalid))) for result in results):
        raise InvalidEpisodes(f"{counted(count, 'episode')} had an illegal action or a reward that is not finite.")


def show_episode(env: Env, states: Any, gif: Path | None) -> None:
    if gif is None:
        report.step_through(env, states)
    else:
        report.save_gif(gif, env, states)


def check_path(
    flag: str, path: Path | None, suffixes: tuple[str, ...], inputs: Sequence[Any] = (), holds: str | None = None
) -> None:
    """Refuses a file that cannot be written, that is among the `inputs`, or that has other content than it `holds`."""
    if path is None:
        return
    target = path.expanduser().resolve()
    if path.suffix.lower() not in suffixes or target.is_dir():
        raise BadValue(f"{flag} takes a file that ends in {', '.join(suffixes)}, got {path}.")
    if target.exists():
        read = (Path(one).expanduser() for one in inputs if one is not None)
        if any(os.path.exists(one) and target.samefile(one) for one in read):
            raise BadValue(f"{flag} {path} is one of this command's inputs, which it would destroy. Choose another.")
        if path.suffix.lower() == ".npz" and target.stat().st_size and archive.format_of(target) != f"jaxeval {holds}":
            content = archive.format_of(target) or "file of another program, or a damaged one"
            raise BadValue(
                f"{flag} {path} would put a jaxeval {holds} in the place of a {content}. Choose another, or delete it."
            )
    folder = next(parent for parent in target.parents if parent.exists())
    try:
        tempfile.TemporaryFile(dir=folder).close()  # Only an attempt tells, as on a file system that is read-only.
    except OSError as error:
        raise BadValue(f"{flag} {path} cannot be written in {folder}: {error.strerror}. Choose another.") from None
