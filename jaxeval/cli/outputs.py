"""The files that `--out` and `--plot` write."""

import dataclasses
import functools
import operator
import os
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax

from jaxeval import Env, Result, report
from jaxeval._io.extras import import_extra
from jaxeval._io.files import atomic_write
from jaxeval._libraries import derives_from


@dataclasses.dataclass(frozen=True)
class Outputs:
    """Checks the paths when it is made, so that no long evaluation ends with nowhere to go."""

    out: Path | None
    plot: Path | None
    can_save_result: bool = False

    def __post_init__(self) -> None:
        table_types = (".npz",) * self.can_save_result + (".csv", ".md", ".tex")
        check_path("--out", self.out, table_types)
        check_path("--plot", self.plot, (".png", ".pdf", ".svg"))
        if self.plot is not None:
            import_extra("matplotlib", "plot")

    def write(
        self,
        table: report.Table,
        results: Mapping[str, Result],
        metric: str | None = None,
        yardsticks: Mapping[str, Any] | None = None,
        population: bool = False,
    ) -> None:
        first = next(iter(results.values()))
        episodes, options = first.returns.shape[-1], dict[str, Any](yardsticks=yardsticks, population=population)
        if episodes > 1:
            draw = functools.partial(report.plot_adaptation, results, metric, window=max(1, episodes // 20), **options)
        else:
            draw = functools.partial(report.plot_cases, results, metric, **options)
        self.write_any(table, first, draw)

    def write_any(self, table: report.Table, whole: Any, draw: Callable[..., Any]) -> None:
        """Saves the table, or the `whole` as .npz; prints the table; and saves what `draw(ax=...)` draws."""
        if self.out is not None:
            (whole if self.out.suffix.lower() == ".npz" else table).save(self.out)
        print(table)
        if self.plot is not None:
            figure = import_extra("matplotlib.figure", "plot").Figure((6.4, 4), layout="constrained")
            draw(ax=figure.subplots())
            with atomic_write(self.plot) as file:
                figure.savefig(file, format=self.plot.suffix[1:].lower(), dpi=150)


def show_episode(env: Env, states: Any, gif: Path | None) -> None:
    if gif is None:
        report.step_through(env, states)
    else:
        report.save_gif(gif, env, states)


def save_svg(env: Any, states: Any, path: Path) -> None:
    if not derives_from(getattr(env, "game", None), "pgx"):
        raise ValueError("--svg is for the games of pgx. Use --gif.")
    whole = jax.vmap(env.library_state)(states)
    frames = [jax.tree.map(operator.itemgetter(step), whole) for step in range(len(whole.rewards))]
    with tempfile.TemporaryDirectory() as folder, atomic_write(path) as file:
        import_extra("pgx", "pgx").save_svg_animation(frames, draft := Path(folder, "game.svg"))
        file.write(draft.read_bytes())


def check_path(flag: str, path: Path | None, suffixes: tuple[str, ...]) -> None:
    if path is None:
        return
    if path.suffix.lower() not in suffixes or path.is_dir():
        raise ValueError(f"{flag} takes a file that ends in {', '.join(suffixes)}, got {path}.")
    folder = next(parent for parent in path.expanduser().resolve().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise ValueError(f"{flag} {path} cannot be written, since {folder} is not a folder that you may write to.")
