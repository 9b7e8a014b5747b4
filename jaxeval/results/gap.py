"""Self-play against cross-play, as zero-shot coordination reports it."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from jaxeval._errors import BadValue
from jaxeval._io.table import Column, ShownAsTable, Table
from jaxeval._io.text import counted
from jaxeval.results.axes import further_axes
from jaxeval.results.notes import episode_notes
from jaxeval.results.scores import Scores, metric_title
from jaxeval.results.tables import spread_notes
from jaxeval.stats.intervals import Bounds, Interval, Source, bounds_of_difference, interval_from_sources
from jaxeval.stats.moments import average


@dataclasses.dataclass(frozen=True, repr=False)
class Gap(ShownAsTable):
    """How the members of one pool do with themselves and with each other. Print it for a table.

    Cells that share a member depend on each other, so `n` members are `n` units, and not `n (n - 1)`.

    Attributes:
        self_play: the mean of the diagonal.
        cross_play: the mean of all other cells. Its interval needs three members.
        difference: the first less the second.
    """

    self_play: Interval
    cross_play: Interval
    difference: Interval
    _table: Table

    def table(self) -> Table:
        """Returns the three figures."""
        return self._table


def gap_of(by_pair: Scores, metric: str | None, confidence: float) -> Gap:
    """Takes scores whose cases are `[agent, opponent]`."""
    result = by_pair.result
    if further_axes(result) or by_pair.means.ndim > 4:
        raise BadValue("gap needs one number for each pair. Select one entry of each axis, and a scalar metric.")
    by_run = average(by_pair.means, 0)
    count, bounds = by_run.shape[1], (by_pair.bounds[0].min(), by_pair.bounds[1].max())
    own_by_run = jnp.diagonal(by_run, 0, 1, 2).mean(1)
    others_by_run = jnp.mean(by_run, (1, 2), where=~np.eye(count, dtype=bool))
    cells = average(by_run, 0)
    own, others = jnp.diag(cells), _jackknife_values(cells)

    def interval(by_member: jax.Array, by_run: jax.Array, bounds: Bounds) -> Interval:
        # Runs with keys of their own for each pair leave their error in the spread of the members.
        is_shared = result.protocol.share_randomness or result.keyed_as is not None
        sources = [Source(by_member, bounds), Source(by_run, bounds, is_unit=False, counts=is_shared)]
        return interval_from_sources(average(by_run), sources, confidence, bounds)

    found = {
        "self-play": interval(own, own_by_run, bounds),
        "cross-play": interval(others, others_by_run, bounds),
        "difference": interval(own - others, own_by_run - others_by_run, bounds_of_difference(bounds, bounds)),
    }
    rows = jax.tree.map(lambda *leaves: np.stack(leaves), *found.values())
    title, members = metric_title(metric), counted(count, "member")
    notes = [f"Intervals are over {members}, by a jackknife. The claim is about the method that made them."]
    if count < 3:
        notes.append("Two members make one pair, so cross-play has no interval. Add a third.")
    notes += [*episode_notes(result), *spread_notes(title, rows)]
    columns = Column("partner", list(found)), Column(title, rows.estimate, rows.low, rows.high)
    table = Table(f"Self-play and cross-play on {result.protocol.env}", columns, tuple(notes), confidence, members)
    return Gap(found["self-play"], found["cross-play"], found["difference"], table)


def _jackknife_values(cells: jax.Array) -> jax.Array:
    """Returns `[member]` values that have the mean of the cells off the diagonal, and show its error."""
    count, is_other = len(cells), ~np.eye(len(cells), dtype=bool)
    by_member = jnp.mean((cells + cells.T) / 2, 1, where=is_other)
    mean = by_member.mean()
    # Leaving out a member moves the mean by 2 / (n - 2) of its gap from it. A pseudo-value is n - 1 times that.
    return mean + (by_member - mean) * (2 * (count - 1) / (count - 2) if count > 2 else jnp.nan)
