"""Two methods of a study side by side."""

import dataclasses
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from jaxeval._io.table import Column, ShownAsTable, Table
from jaxeval.stats.intervals import Interval, simultaneous
from jaxeval.studies import aggregates
from jaxeval.studies.aggregates import NO_FIGURE, chance_of_beating
from jaxeval.studies.grid import Grid
from jaxeval.studies.tables import seeds_text, stacked, step_columns, study_notes


class OnOneGame(NamedTuple):
    """The difference of two methods' mean scores on a game, and the probability of improvement there."""

    difference: Interval
    improvement: Interval


@dataclasses.dataclass(frozen=True, repr=False)
class StudyComparison(ShownAsTable):
    """The first method against the second. Their seeds are independent. Print it for a table.

    Attributes:
        by_game: each game's `difference` of mean scores, and its `improvement`. Their intervals are simultaneous.
    """

    by_game: dict[str, OnOneGame]
    _overall: OnOneGame
    _grid: Grid
    _table: Table

    @property
    def difference(self) -> Interval:
        """The aggregate of the first minus that of the second. For several games it needs bounds."""
        self._grid.require_one_scale()
        return self._overall.difference

    @property
    def improvement(self) -> Interval:
        """The chance that a seed of the first beats one of the second, on a random game. A tie counts half."""
        for game in self._grid.games:
            self._grid.sign(game)
        return self._overall.improvement

    def table(self) -> Table:
        """Returns both figures for each game, and overall."""
        return self._table

    @classmethod
    def of(cls, grid: Grid, methods: tuple[str, str], statistic: Any, checkpoint: Any, confidence: float) -> Self:
        points, level = grid.at(checkpoint, methods), simultaneous(confidence, len(grid.games))
        has_direction = all(grid.direction(game, normalized=True) is not None for game in grid.games)
        by_game = dict.fromkeys(grid.games, OnOneGame(NO_FIGURE, NO_FIGURE))
        for game in (game for game in grid.games if all(game in own for own in points.values())):
            ours, theirs = (own[game].scores.estimate() for own in points.values())
            chance = chance_of_beating(grid, points, level, [game]) if has_direction else NO_FIGURE
            by_game[game] = OnOneGame(jax.device_get(ours.minus(theirs).interval(level)), chance)
        overall = OnOneGame(
            aggregates.interval_of(grid, points, statistic, confidence) if grid.has_one_scale else NO_FIGURE,
            chance_of_beating(grid, points, confidence) if has_direction else NO_FIGURE,
        )

        differences, chances = map(stacked, zip(*by_game.values(), overall, strict=True))
        columns = [Column(grid.by, [*grid.games, "all"]), Column.of("difference", differences)]
        notes = [f"The intervals of the {grid.by}s are simultaneous (Bonferroni)."]
        if has_direction:
            columns.append(Column.of("improvement", chances))
            notes.insert(
                0, f"The probability of improvement: that a seed of {methods[0]!r} beats one of {methods[1]!r}."
            )
        if np.isfinite(overall.difference.estimate):
            notes.append(f"The last difference is that of the {aggregates.title_of(statistic)}.")
        columns += step_columns(grid, points, checkpoint, num_totals=1).values()
        title = f"{methods[0]} minus {methods[1]}: {'normalised ' * grid.is_normalized}{grid.title}"
        table = Table(title, tuple(columns), (*notes, *study_notes(grid, points)), confidence, seeds_text(points), 1)
        return cls(by_game, overall, grid, table)
