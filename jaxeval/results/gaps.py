"""Self-play against cross-play, as zero-shot coordination reports it: the figures of one method, and of two."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, Self

import jax
import numpy as np

from jaxeval._errors import BadValue
from jaxeval._io.table import Column, ShownAsTable, Table
from jaxeval.results.alike import OF_THE_AGENT, require_alike
from jaxeval.results.result import Result
from jaxeval.results.tables import spread_notes
from jaxeval.stats.intervals import Interval

ROWS = ("self-play", "cross-play", "difference")
# Each method has partners of its own.
_MAY_DIFFER = (*OF_THE_AGENT, "opponents", "names", "pools", "numbers of runs", "share_randomness", "discounts")


@dataclasses.dataclass(frozen=True, repr=False)
class Gap(ShownAsTable):
    """How the members of one pool do with themselves and with each other. Print it for a table.

    Cells that share a member depend on each other, so `n` members are `n` units, and not `n (n - 1)`. From `compare`,
    each figure is that of the first method minus that of the second.

    Attributes:
        self_play: the mean of the diagonal.
        cross_play: the mean of all other cells. Its interval needs three members.
        difference: self-play minus cross-play.
    """

    self_play: Interval
    cross_play: Interval
    difference: Interval
    _table: Table
    _at_level: Callable[[float], Sequence[Interval]]
    _sample: Result

    def table(self) -> Table:
        """Returns the three figures."""
        return self._table

    @classmethod
    def _of(cls, at_level: Callable[[float], Sequence[Interval]], sample: Result, blank: Table, header: str) -> Self:
        """Takes a function from the confidence to the figures, one pair's result, and the table without its columns."""
        self_play, cross_play, difference = at_level(blank.confidence)
        rows = jax.tree.map(lambda *leaves: np.stack(leaves), self_play, cross_play, difference)
        columns, notes = (Column("partner", ROWS), Column.of(header, rows)), (*blank.notes, *spread_notes(header, rows))
        return cls(
            self_play,
            cross_play,
            difference,
            dataclasses.replace(blank, columns=columns, notes=notes),
            at_level,
            sample,
        )


def notes_on_likeness(gaps: dict[str, Gap], allow_unlike: bool) -> list[str]:
    """Refuses methods that played other games, seats or metrics."""
    (name, first), *others = gaps.items()
    notes = []
    for other, gap in others:
        which, headers = (
            f"The cross-plays of {name!r} and {other!r}",
            [one._table.columns[1].header for one in (first, gap)],
        )
        if headers[0] != headers[1]:
            raise BadValue(f"{which} show {headers[0]} and {headers[1]}. Give gap the same metric for both.")
        options: dict[str, Any] = {"which": which, "way_out": "Play both the same way.", "allow_unlike": allow_unlike}
        notes += require_alike(first._sample, gap._sample, may_differ=_MAY_DIFFER, **options)
    return list(dict.fromkeys(notes))


def compare_gaps(first: Gap, second: Gap, names: tuple[str, str], confidence: float, allow_unlike: bool) -> Gap:
    """The members of two methods are independent, so the margins add up in squares."""

    def at_level(level: float) -> list[Interval]:
        return list(map(_minus, *(jax.device_get(gap._at_level(level)) for gap in (first, second))))

    unit = " and ".join(dict.fromkeys(gap._table.unit for gap in (first, second)))
    notes = (
        f"Intervals are over {unit}, which are not paired.",
        *notes_on_likeness(dict(zip(names, (first, second), strict=True)), allow_unlike),
    )
    blank = Table(f"{first._table.title}: {names[0]} minus {names[1]}", (), notes, confidence, unit)
    return Gap._of(at_level, first._sample, blank, first._table.columns[1].header)


def _minus(ours: Interval, theirs: Interval) -> Interval:
    estimate = ours.estimate - theirs.estimate
    low = estimate - np.hypot(ours.estimate - ours.low, theirs.high - theirs.estimate)
    high = estimate + np.hypot(ours.high - ours.estimate, theirs.estimate - theirs.low)
    return Interval(estimate, low, high, ours.no_spread | theirs.no_spread)
