"""One method on one game: what a study keeps of a result, and how it is normalised."""

import dataclasses
import numbers
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from jaxeval._errors import BadType, BadValue
from jaxeval._tracing.likeness import weights_of_agents
from jaxeval.results import axes
from jaxeval.results.alike import OF_THE_AGENT, require_alike, unread_aspects
from jaxeval.results.axes import CHECKPOINT, SEED
from jaxeval.results.notes import episode_notes
from jaxeval.results.result import Result
from jaxeval.results.scores import Mean, arranged, episode_bounds, random_source_of, seeds_share_key, values_of
from jaxeval.stats.intervals import UNBOUNDED, Source, is_outside

BEST = "best"
OF_A_METHOD = (*OF_THE_AGENT, "further axes", "numbers of runs", "share_randomness")
"""What may differ between the results of two methods on one game."""

_OF_A_BOUND = (*OF_A_METHOD, "pools", "numbers of episodes", "switching", "opponents met", "baselines")


@dataclasses.dataclass(frozen=True)
class Cell:
    """The means over the partners and the episodes of each run.

    Attributes:
        returns: `[seed, run, checkpoint]` as the game pays them.
        scores: likewise, normalised by partner. Without bounds they are the returns.
        limits: `[2, 2]` the least and the greatest return that is possible, and then score.
        seeds: their labels; None for one agent, which stands for itself and not for a way to train.
        checkpoints: their labels, in the order of training; None without such an axis.
        random_source: names the random numbers, if all seeds met the same; else None.
        agents: a digest of each seed's weights, or None if they are not known.
        note: what a table should say of it.
    """

    returns: np.ndarray
    scores: np.ndarray
    limits: np.ndarray
    seeds: tuple[Any, ...] | None
    checkpoints: tuple[Any, ...] | None
    random_source: int | None = None
    agents: tuple[int, ...] | None = None
    note: str = ""

    def at(self, checkpoint: Any) -> Self:
        """Returns the cell of one checkpoint: by label, the last for None, or each seed's "best"."""
        if self.checkpoints is None:
            return self
        if isinstance(checkpoint, str) and checkpoint == BEST and BEST not in self.checkpoints:
            return self._best()
        position = -1 if checkpoint is None else axes.position_of(CHECKPOINT, self.checkpoints, checkpoint)
        returns, scores = self.returns[..., [position]], self.scores[..., [position]]
        return dataclasses.replace(self, returns=returns, scores=scores, checkpoints=(self.checkpoints[position],))

    def with_notes(self, sentences: Iterable[str]) -> Self:
        remarks = [self.note, *(one[0].lower() + one[1:].rstrip(".") for one in sentences)]
        return dataclasses.replace(self, note="; ".join(filter(None, remarks)))

    def mean(self, *, normalized: bool) -> Mean:
        """Returns the `[checkpoint]` mean, with its sources of error."""
        values = self.scores if normalized else self.returns
        low, high = self.limits[int(normalized)].tolist()
        sources = {} if self.seeds is None else {"seeds": Source(values.mean(1), (low, high))}
        if self.random_source is not None:
            sources["runs"] = Source(values.mean(0), (low, high), is_unit=self.seeds is None)
        return Mean(values.mean((0, 1)), sources, (low, high), is_sequential=False)

    def _best(self) -> Self:
        """As `Result.best`: each seed chooses on half of its runs, and holds the others."""
        half = self.scores.shape[1] // 2
        if half == 0:
            raise BadValue("The best checkpoint is chosen on half of the runs, so it needs two or more. Evaluate more.")
        winners = self.scores[:, :half].mean(1).argmax(-1)[:, None, None]
        returns, scores = (np.take_along_axis(one[:, half:], winners, -1) for one in (self.returns, self.scores))
        return dataclasses.replace(self, returns=returns, scores=scores, checkpoints=(BEST,))


def cell_of_result(result: Result, metric: str | None, bounds: tuple[Any, Any] | None) -> Cell:
    axes.require_named(result)
    labels = axes.labels_of(result)
    if others := [name for name in labels if name not in (SEED, CHECKPOINT)]:
        raise BadValue(f"It has the axis {others[0]!r}. Pick one entry with select or best, or make each a method.")
    values = _episodes(result, metric)
    checkpoints = labels.get(CHECKPOINT)
    # [seed, run, case, checkpoint]
    by_case = values.mean(3, float) if checkpoints else values.mean(3, float)[..., None]
    if checkpoints and all(isinstance(label, numbers.Real) for label in checkpoints):
        order = np.argsort(np.array(checkpoints))
        by_case, checkpoints = by_case[..., order], tuple(checkpoints[position] for position in order)

    limits = np.broadcast_to(np.asarray(episode_bounds(result, metric), float), (*result.returns.shape[:-2], 2))
    limits = limits.reshape(-1, len(result.cases), 2)
    limits = np.stack([limits[..., 0].min(0), limits[..., 1].max(0)])  # [2, case]
    if is_outside(by_case, (limits[0, :, None], limits[1, :, None])).any():
        limits = np.broadcast_to(np.array(UNBOUNDED)[:, None], limits.shape)
    notes = _notes_on_bounds(bounds, result, metric)
    low, high = _ends_by_case(bounds, result, metric)
    scores = (by_case - low[:, None]) / (high - low)[:, None]

    shares_key = SEED not in labels or bool(seeds_share_key(result))
    remarks = [f"the best {result.choice.axis} was chosen on {result.choice.made_on}"] if result.choice else []
    if np.any(np.asarray(result.truncated)):
        remarks.append("episodes that were truncated count as they stood")
    return Cell(
        returns=by_case.mean(2),
        scores=scores.mean(2),
        limits=np.stack([limits.mean(1), ((limits - low) / (high - low)).mean(1)]),
        seeds=labels.get(SEED),
        checkpoints=checkpoints,
        random_source=int(np.ravel(random_source_of(result))[0]) if shares_key else None,
        agents=_agents_by_seed(result),
        note="; ".join(remarks),
    ).with_notes([*notes, *result.protocol.warnings])


def cell_of_scores(given: Any, bounds: tuple[Any, Any] | None, metric: str | None, like: Result | None) -> Cell:
    """Takes `[seed]` returns from elsewhere. `like` is a result of the same game, if there is one."""
    returns = np.asarray(given)
    if returns.dtype.kind not in "biuf" or returns.ndim != 1 or not len(returns):
        got = f"the shape {returns.shape}" if returns.dtype.kind in "biuf" else f"a {type(given).__name__}"
        raise BadType(
            f"A cell is a Result, or an array with one score for each seed. Got {got}. One published number can go in "
            "as [score], and gets no interval."
        )
    if not np.isfinite(returns).all():
        raise BadValue(f"The score of seed {np.isfinite(returns).argmin()} is not finite. Mend it, or leave it out.")
    low, high = _ends_by_case(bounds, like, metric)
    if np.ptp(low) or np.ptp(high):
        raise BadValue("It has no scores by partner, but the bounds differ by partner. Give the game two numbers.")
    returns = returns.astype(float)[:, None, None]
    scores = (returns - low[0]) / (high[0] - low[0])
    return Cell(returns, scores, np.array([UNBOUNDED] * 2), tuple(range(len(returns))), None)


def _episodes(result: Result, metric: str | None) -> np.ndarray:
    """Returns `[seed, run, case, episode, ...]` finite values."""
    values = np.asarray(values_of(result, metric))
    if values.shape != result.returns.shape:
        raise BadValue(f"The metric {metric!r} is not one number an episode. Study another.")
    if not np.isfinite(values).all():
        raise BadValue(" ".join(["Some episodes have no score.", *episode_notes(result)]))
    return arranged(values, result.axes)


def _agents_by_seed(result: Result) -> tuple[int, ...] | None:
    words = weights_of_agents(result.digests)
    if words is None or SEED not in result.axes:
        return None
    by_seed = np.moveaxis(words[..., 0], result.axes.index(SEED), 0)
    return tuple(by_seed.reshape(len(by_seed), -1)[:, -1].tolist())


def _notes_on_bounds(bounds: tuple[Any, Any] | None, result: Result, metric: str | None) -> list[str]:
    """Checks the results among the bounds against that of the cell."""
    options: dict[str, Any] = {"which": "It and the result that is its bound", "way_out": "Evaluate both alike."}
    may_differ, ends = [*unread_aspects(metric), *_OF_A_BOUND], [end for end in bounds or () if isinstance(end, Result)]
    return list({note: None for end in ends for note in require_alike(result, end, may_differ=may_differ, **options)})


def _ends_by_case(bounds: tuple[Any, Any] | None, result: Result | None, metric: str | None) -> tuple[Any, Any]:
    """Returns the `[case]` returns that score 0 and 1."""
    low, high = np.broadcast_arrays(*(_end_by_case(end, result, metric) for end in bounds or (0, 1)))
    is_bad = ~(np.isfinite(low) & np.isfinite(high) & (low < high))
    if is_bad.any():
        case = is_bad.argmax()
        where = f" for {result.cases.titles[case]!r}" if result is not None and len(low) > 1 else ""
        raise BadValue(
            f"Its bounds must be finite, with the lower first, but are {low[case]:g} and {high[case]:g}{where}."
        )
    return low, high


def _end_by_case(end: Any, result: Result | None, metric: str | None) -> np.ndarray:
    if isinstance(end, Result):
        axes.require_named(end)
        if axes.further_axes(end):
            raise BadValue("A result that is a bound may have no axis but seeds. Pick one entry with select.")
        return _episodes(end, metric).mean((0, 1, 3), float)
    if np.asarray(end).dtype.kind not in "biuf":
        raise BadType(
            f"Its bound is a {type(end).__name__}. Give a number, an array or a result, such as responses.result."
        )
    values = np.atleast_1d(np.asarray(end, float))
    if result is None:
        return values
    if values.shape not in ((1,), (result.cases.num_members,), (len(result.cases),)):
        raise BadValue(
            f"A bound has the shape {values.shape}. Give a number, a result, or one number for each of the "
            f"{result.cases.num_members} partners."
        )
    return np.resize(values, len(result.cases))
