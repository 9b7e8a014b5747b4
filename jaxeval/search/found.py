"""What `find_worst` returns."""

from typing import TYPE_CHECKING

import jax
import numpy as np
from flax import struct

from jaxeval import Result
from jaxeval._arguments import is_concrete
from jaxeval._errors import BadValue
from jaxeval._io.table import Column, Table
from jaxeval._io.text import counted, printable
from jaxeval.report.figure_style import add_legend, axes_or_new, literal, style_of
from jaxeval.stats import Interval

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Found(struct.PyTreeNode):
    """The worst case that a search found, and a few others. Print it for a table.

    Attributes:
        params: `[parameter]` the winner.
        result: what `play` gives for the winner alone, with a key that the search has not used.
        score: the mean of that result, with its interval. This is the figure to report.
        cases: `[case, parameter]` bad cases that lie well apart, the winner first.
        case_scores: `[case]` their means over ten further calls of `play`, with intervals over those calls.
        scores: `[generation, candidate]` what the search saw; NaN where invalid. The lowest of them is too low.
        num_invalid: how many of those candidates had an invalid episode or no finite score.
        low: `[parameter]` the box, with `high`.
        high: see `low`.
        names: of the parameters.
        metric: what was made lowest.
    """

    params: jax.Array
    result: Result
    score: Interval
    cases: jax.Array
    case_scores: Interval
    scores: jax.Array
    num_invalid: jax.Array
    low: jax.Array
    high: jax.Array
    names: tuple[str, ...] = struct.field(pytree_node=False)
    metric: str = struct.field(pytree_node=False)

    def table(self) -> Table:
        """Returns the winner with its `score`, then the other cases, each with its parameters."""
        if not self._is_one_search:
            raise BadValue("A table is for one search, outside jit. Pick one with jax.tree.map.")
        cases = np.asarray(self.cases)
        cases = cases[np.isfinite(cases).all(1) | (np.arange(len(cases)) == 0)]
        estimate, low, high = (
            np.append(getattr(self.score, end), np.asarray(getattr(self.case_scores, end))[1 : len(cases)])
            for end in ("estimate", "low", "high")
        )
        rows = ["worst", *(f"other {index}" for index in range(1, len(cases)))]
        columns = (Column("case", rows), Column(self.metric, estimate, low, high), *map(Column, self.names, cases.T))
        runs, protocol = counted(self.result.returns.shape[-2], "fresh run"), self.result.protocol
        notes = [f"The worst case's interval is over {runs}, and the others' over ten further batches of runs."]
        notes.append("A search is local: the true worst case may be worse.")
        if self.num_invalid:
            notes.append(f"Invalid: {self.num_invalid:,} of {self.scores.size:,} candidates, none of which could win.")
        if np.any(self.result.invalid):
            notes.append("The winner met an invalid episode only in its fresh runs. Search with more runs.")
        title = f"The worst of {self.scores.size:,} candidates for {protocol.agent} on {protocol.env}"
        return Table(title, columns, (*notes, *protocol.warnings), 0.95, runs)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draws each generation's scores, and the winner's fresh score with its band."""
        ax, scores = axes_or_new(ax), np.ma.masked_invalid(np.asarray(self.scores))
        generations = np.arange(len(scores)) + 1
        (median,) = ax.plot(generations, np.ma.median(scores, 1))
        spread = ax.fill_between(
            generations, scores.min(1), scores.max(1), color=median.get_color(), alpha=0.2, linewidth=0
        )
        fresh = ax.axhline(float(self.score.estimate), color=style_of(1)["color"], linestyle="--")
        ax.axhspan(float(self.score.low), float(self.score.high), color=fresh.get_color(), alpha=0.15, linewidth=0)
        ax.set_xlabel("generation")
        ax.set_ylabel(printable(self.metric), **literal())
        add_legend(ax, {"median": median, "all candidates": spread, "winner, fresh runs": fresh})
        return ax

    @property
    def _is_one_search(self) -> bool:
        return isinstance(self.params, jax.Array | np.ndarray) and is_concrete(self.params) and self.params.ndim == 1

    def __repr__(self) -> str:
        return str(self.table()) if self._is_one_search else f"Found(params={self.params!r})"

    def _repr_html_(self) -> str | None:
        return self.table()._repr_html_() if self._is_one_search else None
