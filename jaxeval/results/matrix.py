"""What `cross_play` returns."""

import dataclasses

import numpy as np
from flax import struct

from jaxeval import stats
from jaxeval._io.table import Column, Table
from jaxeval.results.protocol import Seat, seat_text
from jaxeval.results.result import Result, has_table, layout_of, metric_title, notes_of, scores_of
from jaxeval.stats.moments import average

_MOST_COLUMNS = 12


class CrossPlay(struct.PyTreeNode):
    """Every agent with every opponent. Print it for a table.

    Attributes:
        result: every episode. A case is named after its opponent, and its group is its agent.
        agents: the names of the rows.
        opponents: the names of the columns.
    """

    result: Result
    agents: tuple[str, ...] = struct.field(pytree_node=False)
    opponents: tuple[str, ...] = struct.field(pytree_node=False)

    def matrix(
        self, metric: str | None = None, *, seat: Seat | None = None, confidence: float = 0.95
    ) -> stats.Interval:
        """Returns the `[agent, opponent]` means of the agent's return or of a metric, in one seat or in all."""
        seats, scores = self.result.cases.seats, scores_of(self.result, metric)
        if seat is not None and seat not in seats:
            raise ValueError(f"The agents played the seats {seats}, not {seat!r}. Call cross_play with seat='all'.")
        means = scores.means
        cells = means.reshape(len(means), len(seats), len(self.agents), len(self.opponents), *means.shape[2:])
        cells = average(cells, 1) if seat is None else cells[:, seats.index(seat)]
        return layout_of(self.result, confidence=confidence).by_case(scores._replace(means=cells))

    def table(self, metric: str | None = None, *, seat: Seat | None = None, confidence: float = 0.95) -> Table:
        """Returns `matrix` with a row for each agent and a column for each opponent."""
        cells = self.matrix(metric, seat=seat, confidence=confidence)
        if cells.estimate.ndim > 2:
            raise ValueError(f"A table needs one number for each pair, but there are {cells.estimate.shape[2:]}.")
        columns = map(Column, self.opponents, *(np.asarray(x).T for x in (cells.estimate, cells.low, cells.high)))
        layout = layout_of(self.result, confidence=confidence)
        seats = " and ".join(map(seat_text, self.result.cases.seats if seat is None else [seat]))
        title = f"Cross-play on {layout.protocol.env}: {metric_title(metric)}, with the row's agent in seat {seats}"
        notes = (*layout.notes(), *notes_of(self.result))
        return Table(title, (Column("agent", self.agents), *columns), notes, confidence, layout.unit_text)

    def __str__(self) -> str:
        return str(self._screenful()) if self._is_one_table else repr(self)

    def _repr_html_(self) -> str | None:
        return self._screenful()._repr_html_() if self._is_one_table else None

    @property
    def _is_one_table(self) -> bool:
        return has_table(self.result) and "checkpoint" not in self.result.axes

    def _screenful(self) -> Table:
        """Returns the table without its intervals, and with no more columns than fit."""
        table, cells = self.table(), self.matrix()
        notes, reach = list(table.notes), np.maximum(cells.high - cells.estimate, cells.estimate - cells.low)
        if np.isfinite(reach).any():
            notes.append(f"No 95% interval reaches further than {np.nanmax(reach):.2g}; table() has them all.")
        if len(self.opponents) > _MOST_COLUMNS:
            notes.append(f"Showing the first {_MOST_COLUMNS} of {len(self.opponents):,} opponents.")
        columns = tuple(Column(column.header, column.values) for column in table.columns[: 1 + _MOST_COLUMNS])
        return dataclasses.replace(table, columns=columns, notes=tuple(notes))

    def __repr__(self) -> str:
        return f"CrossPlay({len(self.agents)} agents x {len(self.opponents)} opponents)"
