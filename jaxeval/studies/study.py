"""`Study`: several methods on several games."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from jaxeval._errors import BadType, BadValue, Refusal
from jaxeval._io import pages
from jaxeval._io.rows import frame_columns
from jaxeval._io.table import SUFFIXES, ShownAsTable, Table
from jaxeval._tracing.checks import allowing_nans, methods_allow_nans
from jaxeval.results import axes
from jaxeval.stats.intervals import Interval
from jaxeval.stats.stratified import Sample
from jaxeval.studies import aggregates, files, frames, sources, tables
from jaxeval.studies.aggregates import Statistic
from jaxeval.studies.comparison import StudyComparison
from jaxeval.studies.grid import Grid

if TYPE_CHECKING:
    import pandas


@methods_allow_nans
class Study(ShownAsTable):
    """Methods by games, with the training seed as the unit and each game weighing the same. Print it for a table.

    Methods that take `checkpoint=` use the last by default, which every seed of every method must have reached. It may
    also be a step; "last" for each seed's own last; `slice(first, last)` for each seed's mean over those steps; or
    "best" for the one that each seed does best with on half of its runs, scored on the others.

    Args:
        cells: by method and then by game: a `Result`, which may have the axes "seed" and "checkpoint"; a list or a
            dict by seed of results or scores; a dict by seed of dicts of scores by step; `Published`; or None for a
            dash. The seeds and their steps may differ.
        bounds: by game, the returns that score 0 and 1; or one pair for all. Each is a number, an array by partner, a
            result such as a random agent's, or best responses. Returns of several games add up only with bounds.
        metric: the name of a metric, to study in place of the return.
        higher_is_better: which way is better, for a metric without bounds that is not a return, `success` or `won`.
        trained_apart: says that each game has trained agents of its own, which gives narrower aggregates. By default,
            seeds with the same label count as one agent in all games, which is valid in either case.
        by: "group" or "partner" gives each of those a row and the same weight, in place of each game.
        allow_unlike: takes results of one game whose games or partners differ in their parameters.

    Example:
        ```python
        import jaxeval as je

        cells = {"ours": {"maze": [7, 9, 8], "race": [60, 75, 70]}, "PPO": {"maze": [4, 6, 5], "race": [50, 65, 40]}}
        study = je.Study(cells, bounds={"maze": (0, 10), "race": (0, 100)})
        print(study.table().to_latex())
        ```
    """

    @allowing_nans()
    def __init__(
        self,
        cells: Mapping[str, Mapping[str, Any]],
        *,
        bounds: Mapping[str, tuple[Any, Any]] | tuple[Any, Any] | None = None,
        metric: str | None = None,
        higher_is_better: bool | None = None,
        trained_apart: bool = False,
        by: Literal["game", "group", "partner"] = "game",
        allow_unlike: bool = False,
    ) -> None:
        self._grid = Grid.of(cells, bounds, metric, higher_is_better, trained_apart, by, allow_unlike)

    @classmethod
    def from_pandas(
        cls,
        frame: Any,
        *,
        bounds: Mapping[str, tuple[Any, Any]] | tuple[Any, Any] | None = None,
        metric: str | None = None,
        higher_is_better: bool | None = None,
        trained_apart: bool = False,
    ) -> Self:
        """Makes a study from a data frame with a row for each score. That of `to_pandas` gives the same estimates.

        Args:
            frame: with the columns method, game, seed and score, and perhaps checkpoint or step. A row without a seed
                is a published number, which may have std and num_seeds; without a score too, it is a dash.
            bounds: by game, the scores that count as 0 and 1; or one pair for all.
            metric: the column to read in place of "score".
            higher_is_better: which way is better, where neither the bounds nor the metric say so.
            trained_apart: says that each game has trained agents of its own.
        """
        if not hasattr(frame, "columns") or not isinstance(metric, str | None):
            raise BadType("from_pandas takes a data frame, and as metric the name of a column.")
        source = frames.source_of(frame_columns(frame, frames.KEYS), metric)
        options = {"bounds": bounds, "higher_is_better": higher_is_better, "trained_apart": trained_apart}
        return cls._of(sources.grid_of([source], options))

    @property
    def methods(self) -> tuple[str, ...]:
        """Their names, in order."""
        return self._grid.methods

    @property
    def games(self) -> tuple[str, ...]:
        """The names of the rows, in order."""
        return self._grid.games

    def with_methods(self, cells: Mapping[str, Mapping[str, Any]], *, allow_unlike: bool = False) -> Self:
        """Returns the study with further methods, such as a paper's. A game that one lacks gets a dash.

        Args:
            cells: by method and then by game, in any form that `Study` takes.
            allow_unlike: takes results whose games or partners differ in their parameters from those of the study.
        """
        return self._of(self._grid.with_methods(cells, allow_unlike))

    def scores(self, method: str, *, checkpoint: Any = None) -> np.ndarray:
        """Returns the `[seed, game]` normalised scores of one method, as rliable and `jaxeval.stats` take them.

        Args:
            method: its name.
            checkpoint: a step, a slice of steps, "last" or "best". By default, the last that all share.
        """
        self._grid.require_one_scale()
        points = self._grid.at(checkpoint, [method])[method]
        if len(points) < len(self.games) or any(
            one.cell.is_published and one.cell.returns.size > 1 for one in points.values()
        ):
            raise BadValue(f"{method!r} does not have a score for each seed of each game. Use to_pandas or aggregate.")
        return aggregates.as_matrices(Sample([point.scores for point in points.values()]).by_game)[0]

    def aggregate(
        self, statistic: Statistic = "iqm", *, checkpoint: Any = None, confidence: float = 0.95
    ) -> dict[str, Interval]:
        """Returns an `Interval` for each method by name, over all its games.

        Args:
            statistic: "iqm", "mean", "median", "optimality_gap", or a function of `[seed, game]` normalised scores.
            checkpoint: a step, a slice of steps, "last" or "best". By default, the last that all share.
            confidence: the level of the intervals.
        """
        points = self._grid.at(checkpoint)
        return {one: aggregates.interval_of(self._grid, {one: points[one]}, statistic, confidence) for one in points}

    def compare(
        self, first: str, second: str, statistic: Statistic = "iqm", *, checkpoint: Any = None, confidence: float = 0.95
    ) -> StudyComparison:
        """Returns the difference of two methods' aggregates and the probability of improvement, also by game.

        Args:
            first: the name of one method.
            second: that of the other.
            statistic: the aggregate, as for `aggregate`.
            checkpoint: a step, a slice of steps, "last" or "best". By default, the last that all share.
            confidence: the level of the intervals.
        """
        if first == second:
            raise BadValue(f"compare needs two methods, got {first!r} twice. Choose from {axes.listed(self.methods)}.")
        return StudyComparison.of(self._grid, (first, second), statistic, checkpoint, confidence)

    def table(
        self,
        statistic: Statistic = "iqm",
        *,
        checkpoint: Any = None,
        normalized: bool = False,
        confidence: float = 0.95,
    ) -> Table:
        """Returns games by methods, over the aggregate. It marks the best of a row, and all that may be as good.

        Args:
            statistic: the aggregate, as for `aggregate`.
            checkpoint: a step, a slice of steps, "last" or "best". By default, the last that all share.
            normalized: shows scores in the rows of the games, in place of returns.
            confidence: the level of the intervals.
        """
        return tables.study_table(self._grid, statistic, checkpoint, normalized, confidence)

    def to_pandas(self) -> "pandas.DataFrame":
        """Returns a row for each method, game, seed and checkpoint, with its mean return and its normalised score."""
        return frames.frame_of(self._grid)

    def save(self, path: str | os.PathLike[str], *, checkpoint: Any = None) -> None:
        """Writes the study, its page or its table, atomically.

        Args:
            path: `.npz` for `load_study`; `.html` for a page; or `.csv`, `.json`, `.md` or `.tex` for the table.
            checkpoint: for a page or a table: a step, a slice of steps, "last" or "best".
        """
        if pages.is_page(path):
            return pages.write_page(path, pages.page_of(self, self.table(checkpoint=checkpoint)))
        if Path(path).suffix.lower() in SUFFIXES:
            return self.table(checkpoint=checkpoint).save(path)
        files.write(path, self._grid)

    @classmethod
    def _of(cls, grid: Grid) -> Self:
        study = cls.__new__(cls)
        study._grid = grid
        return study

    def __str__(self) -> str:
        return str(self.table())

    def __repr__(self) -> str:
        try:
            return str(self)
        except Refusal as refusal:  # A debugger or a notebook must be able to show any study.
            return f"Study of {axes.listed(self.methods)}, without a table by default. {refusal}"
