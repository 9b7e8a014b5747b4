"""`Study`: several methods on several games."""

import contextlib
import functools
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import jax
import numpy as np

from jaxeval._errors import BadType, BadValue
from jaxeval._io import archive
from jaxeval._io.extras import import_extra
from jaxeval._io.table import ShownAsTable, Table
from jaxeval._tracing.checks import allowing_nans, methods_allow_nans
from jaxeval._tracing.programs import traced
from jaxeval.results import axes
from jaxeval.results.alike import require_alike, unread_aspects
from jaxeval.results.result import Result
from jaxeval.results.scores import metric_title
from jaxeval.stats.extremes import chooses_tasks, widened_for_choice
from jaxeval.stats.intervals import Interval
from jaxeval.studies import aggregates, files, tables
from jaxeval.studies.aggregates import Statistic
from jaxeval.studies.bootstrap import Replicated, Sample
from jaxeval.studies.cells import OF_A_METHOD, Cell, cell_of_result, cell_of_scores
from jaxeval.studies.comparison import StudyComparison

if TYPE_CHECKING:
    import pandas


@methods_allow_nans
class Study(ShownAsTable):
    """Methods by games, with the training seed as the unit and each game weighing the same. Print it for a table.

    Methods that take `checkpoint=` use the last by default. It may be a label, or "best" for the one that each seed
    does best with on half of its runs, scored on the others.

    Args:
        cells: by method and then by game, a `Result` or an array with a score for each seed. A result may have the axes
            "seed" and "checkpoint". The numbers of seeds may differ.
        bounds: by game, the returns that score 0 and 1; or one pair for all. Each is a number, an array by partner, or
            a result such as a random agent's. Returns of several games add up only with bounds.
        metric: the name of a metric, to study in place of the return.
        allow_unlike: takes results of one game whose games or partners differ in their parameters.

    Attributes:
        methods: their names, in order.
        games: likewise.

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
        allow_unlike: bool = False,
    ) -> None:
        games = _games_of(cells)
        by_game = _bounds_by_game(bounds, games)
        made: dict[str, dict[str, Cell]] = {str(method): {} for method in cells}
        for game in games:
            results = {method: own[game] for method, own in cells.items() if isinstance(own[game], Result)}
            for method, own in cells.items():
                with about(method, game):
                    if method in results:
                        cell = cell_of_result(own[game], metric, by_game[game])
                    else:
                        cell = cell_of_scores(own[game], by_game[game], metric, next(iter(results.values()), None))
                made[str(method)][str(game)] = cell
            for method, notes in _notes_on_likeness(game, results, metric, allow_unlike).items():
                made[str(method)][str(game)] = made[str(method)][str(game)].with_notes(notes)
        self._start(made, is_normalized=bounds is not None, metric=metric_title(metric))

    def scores(self, method: str, *, checkpoint: Any = None) -> np.ndarray:
        """Returns the `[seed, game]` normalised scores of one method, as rliable and `jaxeval.stats` take them."""
        self._require_one_scale()
        return aggregates.as_matrices(self._sample(method, checkpoint).scores)[0]

    def aggregate(
        self, statistic: Statistic = "iqm", *, checkpoint: Any = None, confidence: float = 0.95
    ) -> dict[str, Interval]:
        """Returns an `Interval` for each method by name, over all its games.

        Args:
            statistic: "iqm", "mean", "median", "optimality_gap", or a function of `[seed, game]` normalised scores.
            checkpoint: a label, or "best". By default, the last.
            confidence: the level of the intervals.
        """
        return {method: self._aggregate([method], statistic, checkpoint, confidence) for method in self.methods}

    def compare(
        self, first: str, second: str, statistic: Statistic = "iqm", *, checkpoint: Any = None, confidence: float = 0.95
    ) -> StudyComparison:
        """Returns the difference of two methods' aggregates and the probability of improvement, also by game.

        Args:
            first: the name of one method.
            second: that of the other.
            statistic: the aggregate, as for `aggregate`.
            checkpoint: a label, or "best". By default, the last.
            confidence: the level of the intervals.
        """
        if first == second:
            raise BadValue(f"compare needs two methods, got {first!r} twice. Choose from {axes.listed(self.methods)}.")
        return StudyComparison.of(self, (first, second), statistic, checkpoint, confidence)

    def table(
        self,
        statistic: Statistic = "iqm",
        *,
        checkpoint: Any = None,
        normalized: bool = False,
        confidence: float = 0.95,
    ) -> Table:
        """Returns games by methods, over the aggregate. The best of a row is marked, with all that may be as good.

        Args:
            statistic: the aggregate, as for `aggregate`.
            checkpoint: a label, or "best". By default, the last.
            normalized: shows scores in the rows of the games, in place of returns.
            confidence: the level of the intervals.
        """
        return tables.study_table(self, statistic, checkpoint, normalized, confidence)

    def to_pandas(self) -> "pandas.DataFrame":
        """Returns a row for each method, game, seed and checkpoint, with its mean return and its normalised score."""
        rows = []
        for method, cells in self._cells.items():
            for game, cell in cells.items():
                for seed, returns, scores in zip(
                    cell.seeds or [None], cell.returns.mean(1), cell.scores.mean(1), strict=True
                ):
                    by_checkpoint = zip(cell.checkpoints or [None], returns, scores, strict=True)
                    rows += [(method, game, seed, *row) for row in by_checkpoint]
        headers = [
            "method",
            "game",
            "seed",
            "checkpoint",
            self._metric,
            "normalized" if self._metric == "score" else "score",
        ]
        frame = import_extra("pandas", "pandas").DataFrame(rows, columns=headers)
        return frame if self._is_normalized else frame.iloc[:, :-1]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the study for `load_study`, atomically; or if the path ends in `.csv`, `.md` or `.tex`, its table."""
        if Path(path).suffix.lower() in (".csv", ".md", ".tex"):
            return self.table().save(path)
        archive.write(
            path, files.FORMAT, {"cells": self._cells, "is_normalized": self._is_normalized, "metric": self._metric}
        )

    @classmethod
    def _load(cls, path: str | os.PathLike[str]) -> Self:
        study = cls.__new__(cls)
        study._start(**archive.read(path, files.FORMAT, files.check))
        return study

    def _start(self, cells: dict[str, dict[str, Cell]], is_normalized: bool, metric: str) -> None:
        self._cells, self._is_normalized, self._metric = cells, is_normalized, metric
        self.methods, self.games = tuple(cells), tuple(next(iter(cells.values())))

    @property
    def _has_one_scale(self) -> bool:
        return self._is_normalized or len(self.games) == 1

    def _require_one_scale(self) -> None:
        if not self._has_one_scale:
            raise BadValue(
                "The returns of different games do not add up. Give the study bounds, as in "
                f"bounds={{{self.games[0]!r}: (low, high), ...}}, or bounds=(0, 1) if they are normalised already."
            )

    def _sample(self, method: str, checkpoint: Any) -> Sample:
        if method not in self._cells:
            raise BadValue(f"There is no method {method!r}. Choose from {axes.listed(self.methods)}.")
        if checkpoint is not None and not any(
            cell.checkpoints for own in self._cells.values() for cell in own.values()
        ):
            raise BadValue("The study has no checkpoints. Leave out checkpoint, or name that axis with with_axes.")
        cells = {}
        for game, cell in self._cells[method].items():
            with about(method, game):
                cells[game] = cell.at(checkpoint)
        return Sample(method, cells)

    def _aggregate(self, methods: list[str], statistic: Statistic, checkpoint: Any, confidence: float) -> Interval:
        """Returns that of one method, or of the first of two less that of the second."""
        function = aggregates.on_scores_by_game(statistic)
        self._require_one_scale()
        if statistic == "optimality_gap" and not self._is_normalized:
            raise BadValue("The optimality gap is the shortfall from a score of 1. Give the study bounds.")
        samples = [self._sample(method, checkpoint) for method in methods]
        found = functools.reduce(Replicated.less, (sample.replicated(function) for sample in samples)).interval(
            confidence
        )
        if not callable(statistic) and len(samples) == 1:
            found = aggregates.within_limits(found, statistic, samples[0])
        if callable(statistic):
            matrices = [aggregates.as_matrices(sample.scores)[0] for sample in samples]
            if _chooses_games(statistic, matrices[0]):
                overall = statistic if len(samples) == 1 else lambda x, y: statistic(x) - statistic(y)
                found = jax.device_get(widened_for_choice(found, overall, matrices, confidence))
        return found


@contextlib.contextmanager
def about(method: Any, game: Any) -> Iterator[None]:
    """Names the cell in a refusal."""
    try:
        yield
    except (BadValue, BadType) as error:
        raise type(error)(f"The cell of {method!r} on {game!r} is of no use. {error}") from error


def _chooses_games(statistic: Any, scores: np.ndarray) -> bool:
    try:
        return any(chooses_tasks(traced(statistic, scores)))
    except (TypeError, IndexError):  # It is written in NumPy, and so calls none of the functions that choose.
        return False


def _games_of(cells: Any) -> list[Any]:
    if not isinstance(cells, Mapping) or not cells or not all(isinstance(own, Mapping) for own in cells.values()):
        raise BadType("A study takes a dict by method of dicts by game, as in Study({'ppo': {'kuhn': result}}).")
    games = list(dict.fromkeys(game for own in cells.values() for game in own))
    missing = [f"{method!r} on {game!r}" for method, own in cells.items() for game in games if game not in own]
    if missing or not games:
        more = f" and {len(missing) - 10:,} more" if len(missing) > 10 else ""
        raise BadValue(
            f"Every method needs every game, but there is no cell for {', '.join(missing[:10]) or 'any'}{more}. "
            "Add those, or leave out the game or the method."
        )
    return games


def _bounds_by_game(bounds: Any, games: list[Any]) -> dict[Any, Any]:
    by_game = bounds if isinstance(bounds, Mapping) else dict.fromkeys(games, bounds)
    if missing := [game for game in games if game not in by_game]:
        raise BadValue(f"bounds has nothing for {axes.listed(missing)}. It has {axes.listed(list(by_game))}.")
    for game in games if bounds is not None else ():
        pair = by_game[game]
        if not (isinstance(pair, tuple | list) or np.ndim(pair) > 0) or len(pair) != 2:
            raise BadValue(f"The bounds of {game!r} must be a pair: the return that scores 0, and that which scores 1.")
    return {game: None if bounds is None else tuple(by_game[game]) for game in games}


def _notes_on_likeness(
    game: Any, results: Mapping[str, Result], metric: str | None, allow_unlike: bool
) -> dict[str, list[str]]:
    """Checks each method's result against the first."""
    return {
        method: require_alike(
            next(iter(results.values())),
            result,
            may_differ=[*unread_aspects(metric), *OF_A_METHOD],
            which=f"On {game!r}, the results of {next(iter(results))!r} and {method!r}",
            way_out="Evaluate both the same way, with the same partners.",
            allow_unlike=allow_unlike,
        )
        for method, result in list(results.items())[1:]
    }
