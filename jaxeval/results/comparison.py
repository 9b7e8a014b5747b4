"""Two agents side by side."""

import dataclasses
from typing import Any

import jax
import numpy as np

from jaxeval import stats
from jaxeval._errors import BadType, BadValue
from jaxeval._io.table import Column, ShownAsTable, Table
from jaxeval._io.text import counted
from jaxeval._tracing.checks import allowing_nans
from jaxeval.results import axes, parts
from jaxeval.results.alike import OF_THE_AGENT, have_other_pools, parties_of_pool, require_alike, unread_aspects
from jaxeval.results.gaps import Gap, compare_gaps
from jaxeval.results.notes import episode_notes, interval_notes, unit_text
from jaxeval.results.protocol import Stopping
from jaxeval.results.result import Result
from jaxeval.results.scores import metric_title, overall, random_source_of, scores_of
from jaxeval.results.tables import Rows
from jaxeval.stats.scores import SEED, Scores


@dataclasses.dataclass(frozen=True, repr=False)
class Comparison(ShownAsTable):
    """The first result minus the second. Print it for a table.

    Attributes:
        difference: the difference of the overall means, with its own interval.
        by_case: `[case]` the differences, with simultaneous intervals: equal agents seldom differ in any case.
            Two different pools have none.
        win_rate: the share of (unit, case) pairs in which the first is ahead; a tie counts half. Seeds are not
            paired, so each meets all of the other's.
        results: the two results.
        num_runs: the runs of each case in the first.
        stopping: why `compare_until` stopped; None if the runs were fixed beforehand.
    """

    difference: stats.Interval
    by_case: stats.Interval
    win_rate: jax.Array
    results: tuple[Result, Result]
    num_runs: int
    stopping: Stopping | None
    _table: Table
    _names: tuple[str, str]
    _metric: str | None

    def table(self) -> Table:
        """Returns both means and their difference, for each case, group and seat."""
        return self._table


@allowing_nans()
def compare(
    first: Result | Gap,
    second: Result | Gap,
    metric: str | None = None,
    *,
    names: tuple[str, str] | None = None,
    population: bool = False,
    confidence: float = 0.95,
    allow_unlike: bool = False,
) -> Any:
    """Compares two results of the same cases. Evaluate both with one key, for common random numbers.

    Runs are paired. Training seeds are independent, and their numbers may differ. It runs on the host; under `jit`,
    use `stats.paired_difference` on the scores.

    Args:
        first: the result of one agent, or the `Gap` of one method.
        second: the result of the other.
        metric: the name of a metric or of a field; None for the return.
        names: what the table calls the two. By default, their classes.
        population: treats the pool as a random draw from a population. Two different pools are then compared as
            independent samples of tasks.
        confidence: the level of the intervals.
        allow_unlike: compares results whose games or opponents differ, and says so in the table. Else they are refused.

    Returns:
        A `Comparison`: the first minus the second, overall and by case. Of two gaps, a `Gap`.

    Example:
        ```python
        import jax
        import jaxeval as je
        from jaxeval.envs import kuhn

        key, env, pool = jax.random.key(0), kuhn.KuhnPoker(), kuhn.eval_pool()
        results = [je.evaluate(key, env, agent, pool, num_runs=100) for agent in (kuhn.nash(), kuhn.best_fixed(pool))]
        print(je.compare(*results).difference)
        ```
    """
    if isinstance(first, Gap) and isinstance(second, Gap) and metric is None:
        return compare_gaps(first, second, names or ("first", "second"), confidence, allow_unlike)
    if not (isinstance(first, Result) and isinstance(second, Result)):
        raise BadType(
            "compare takes two results, or two gaps without a metric. Of a cross-play, pass a row or its gap."
        )
    if not isinstance(metric, str | None):
        raise BadType("Each result has values of its own, so metric must be a name. Put an array among its metrics.")
    ours, theirs = scores_of(first, metric), scores_of(second, metric)
    if names is None:
        classes = first.protocol.agent, second.protocol.agent
        names = classes if classes[0] != classes[1] else ("first", "second")
    if population and have_other_pools(first, second):
        return _between_pools((first, second), (ours, theirs), metric, names, confidence, allow_unlike)

    pairing_notes = _pairing_notes(first, second, metric, allow_unlike)
    stopping = first.stopping or second.stopping
    difference, rows = [(first, ours), (second, theirs)], Rows(first.replace(stopping=stopping), population, confidence)
    table = rows.table([(names[0], difference[:1]), (names[1], difference[1:]), ("difference", difference)], {}, [])
    notes = list(table.notes)
    if rows.joint_confidence > confidence:
        notes.append("The intervals of the differences by row are simultaneous (Bonferroni).")
    notes += [f"{names[1]}: {note}" for note in interval_notes(second, population) if note not in notes and second.axes]
    for name, result in zip(names, (first, second), strict=True):
        notes += [f"{name}: {note}" for note in episode_notes(result)]
    are_cut = [bool(np.all(np.asarray(result.truncated))) for result in (first, second)]
    if are_cut[0] != are_cut[1]:
        notes.append(f"{names[are_cut[1]]}: all episodes were truncated, and count with their return so far.")
    if stopping is not None and stopping.reason == "difference" and stopping.metric == metric:
        is_ahead = bool(rows.overall(difference).estimate > 0)
        notes.append(f"{names[not is_ahead]} has the higher {metric_title(metric)}.")
    unit = " and ".join(dict.fromkeys(unit_text(result, population) for result in (first, second)))
    title = f"{names[0]} minus {names[1]} on {first.protocol.env}: {metric_title(metric)}"

    has_seeds = SEED in (*first.axes, *second.axes)
    win_rate = stats.probability_of_improvement if has_seeds else stats.paired_win_rate
    return Comparison(
        difference=rows.overall(difference).interval(confidence),
        by_case=rows.by_case(difference).interval(rows.joint_confidence_by_case),
        win_rate=win_rate(ours.by_unit(), theirs.by_unit()),
        results=(first, second),
        num_runs=first.returns.shape[-2],
        stopping=stopping,
        _table=dataclasses.replace(table, title=title, unit=unit, notes=(*notes, *pairing_notes)),
        _names=names,
        _metric=metric,
    )


def _between_pools(
    results: tuple[Result, Result],
    scores: tuple[Scores, Scores],
    metric: str | None,
    names: tuple[str, str],
    confidence: float,
    allow_unlike: bool,
) -> Comparison:
    """Compares two samples of tasks, such as training levels and held-out ones. No member pairs with another."""
    samples = [parts.with_members(result, np.array([0]), result.cases.seats) for result in results]
    of_the_pools = [*parties_of_pool(results[0]), "names", "pools", "numbers of runs", "share_randomness"]
    notes = require_alike(
        *samples,
        may_differ=[*unread_aspects(metric), *OF_THE_AGENT, *of_the_pools],
        which="The results",
        way_out="Evaluate both the same way, apart from the pool.",
        allow_unlike=allow_unlike,
    )
    if axes.further_axes(results[0]):
        raise BadValue("Two pools are compared at one checkpoint or setting. Pick one entry of each axis with select.")
    ours, theirs = map(overall, results, scores, ("first", "second"))
    figures = [ours.interval(confidence), theirs.interval(confidence)]
    figures.append(ours.estimate().minus(theirs.estimate()).interval(confidence))

    noun, rows = results[0].cases.noun, jax.tree.map(lambda *leaves: np.stack(leaves), *figures)
    unit = " and ".join(counted(len(one.unit.labels), noun) for one in (ours, theirs))
    notes = [f"The pools differ, so they count as independent samples. Intervals are over {unit}.", *notes]
    notes += [f"{name}: {note}" for name, result in zip(names, results, strict=True) for note in episode_notes(result)]
    columns = Column("pool", [*names, "difference"]), Column.of(metric_title(metric), rows)
    title = f"{names[0]} minus {names[1]} on {results[0].protocol.env}: {metric_title(metric)}"
    return Comparison(
        difference=figures[-1],
        by_case=jax.tree.map(lambda leaf: leaf[:0], rows),
        win_rate=stats.probability_of_improvement(ours.by_unit(), theirs.by_unit()),
        results=results,
        num_runs=results[0].returns.shape[-2],
        stopping=None,
        _table=Table(title, columns, tuple(notes), confidence, unit, num_totals=1),
        _names=names,
        _metric=metric,
    )


def _pairing_notes(first: Result, second: Result, metric: str | None, allow_unlike: bool) -> list[str]:
    """Says what the two had in common, which must include the game and the opponents unless that is waived."""
    has_seeds = SEED in (*first.axes, *second.axes)
    notes = require_alike(
        first,
        second,
        may_differ=[*unread_aspects(metric), *OF_THE_AGENT, *["numbers of runs"] * has_seeds],
        which="The results cannot be paired: they",
        way_out="Evaluate both the same way, or give stats.bootstrap a tuple of their scores for an unpaired "
        "comparison. For two samples of tasks, pass population=True. To compare each agent with copies of itself, "
        "evaluate with opponents='self'.",
        allow_unlike=allow_unlike,
    )
    if has_seeds:
        return [*notes, "Seeds are independent, and not paired."]
    if not np.array_equal(random_source_of(first), random_source_of(second)):
        return [*notes, "No common random numbers, since the keys, the runs or the places of the cases differ."]
    is_unlike = any(note.startswith("Not like for like") for note in notes)
    return notes if is_unlike else ["Paired, with common random numbers.", *notes]
