"""One method on one game: the score of each seed at each of its own steps, from results or from plain numbers."""

import dataclasses
import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxeval._arguments import positive_int
from jaxeval._errors import BadType, BadValue, InvalidEpisodes
from jaxeval.results import axes
from jaxeval.results.fields import CASE
from jaxeval.results.notes import episode_notes
from jaxeval.results.result import Result
from jaxeval.results.scores import random_source_of, scores_of, values_of
from jaxeval.stats.intervals import UNBOUNDED
from jaxeval.stats.scores import CHECKPOINT, RUN, SEED, Axis, Scores
from jaxeval.studies.bounds import Scale

_MOST_PUBLISHED_SEEDS = 1000


@dataclasses.dataclass(frozen=True)
class Published:
    """A number from a paper, as a cell of a `Study`. Its interval is Student's; without `std` it has none.

    Aggregates and the probability of improvement need each seed's score, so they take the seeds to be normal.

    Attributes:
        mean: over the training seeds.
        std: the sample standard deviation over those seeds. For a standard error, pass that times `sqrt(num_seeds)`.
        num_seeds: how many there were. `std` needs it.
    """

    mean: float
    std: float | None = None
    num_seeds: int | None = None

    def __post_init__(self) -> None:
        given = [self.mean] if self.std is None else [self.mean, self.std]
        if not all(isinstance(one, numbers.Real) and math.isfinite(one) for one in given) or (self.std or 0) < 0:
            raise BadValue(
                f"Published takes a finite mean, and a std of 0 or more. Got {self.mean!r} and {self.std!r}."
            )
        if self.std is not None and self.num_seeds is None:
            raise BadValue("A std gives an interval only with num_seeds. Give that too, or leave out std.")
        if self.std is not None and positive_int("num_seeds", self.num_seeds, least=2) > _MOST_PUBLISHED_SEEDS:
            raise BadValue(f"num_seeds counts training runs, up to {_MOST_PUBLISHED_SEEDS:,}. Got {self.num_seeds:,}.")


class Logged(NamedTuple):
    """One seed's `[step]` scores from a table. `steps` rise, or are None for a single score."""

    values: np.ndarray
    steps: np.ndarray | None = None


@dataclasses.dataclass(frozen=True)
class Cell:
    """What a study keeps and saves: the means over the partners and the episodes of each run.

    Attributes:
        returns: `[seed, run, position]` as the game pays them. NaN follows the last step of a seed.
        scores: those returns, normalised by partner. Without bounds they are the returns.
        limits: `[2, 2]` the least and the greatest return that is possible, and then score.
        seeds: their labels; None for one agent, which stands for itself and not for a way to train.
        steps: `[seed, position]` rising, and padded with NaN; None without checkpoints.
        step_names: the labels of the checkpoints if those are no numbers. The `steps` then count from 1.
        shares_runs: whether the seeds met the same random numbers.
        is_published: whether the seeds only stand in for a mean and a deviation.
        files: for each seed, where its last score came from; or None.
        notes: what a table should say of it.
        is_sequential: whether it has no seeds, and a rule for stopping chose its number of runs.
    """

    returns: np.ndarray
    scores: np.ndarray
    limits: np.ndarray
    seeds: tuple[Any, ...] | None
    steps: np.ndarray | None = None
    step_names: tuple[Any, ...] | None = None
    shares_runs: bool = False
    is_published: bool = False
    files: tuple[str, ...] | None = None
    notes: tuple[str, ...] = ()
    is_sequential: bool = False

    def labelled(self, values: np.ndarray, normalized: bool, draw: Any) -> Scores:
        """Gives its axes and limits to `[seed, run]` or `[seed, run, checkpoint]` values. `draw` names the seeds."""
        axes = [Axis(SEED, self.seeds or (), draw, is_normal=self.is_published)]
        axes.append(Axis(RUN, range(values.shape[1]), RUN, {SEED: self.shares_runs}))
        axes += [Axis(CHECKPOINT, range(size)) for size in values.shape[2:]]
        scores = Scores(
            values, self.limits[int(normalized)].reshape(2, *[1] * values.ndim), tuple(axes), self.is_sequential
        )
        return scores.select(SEED, 0) if self.seeds is None else scores

    def in_order(self, labels: Sequence[Any]) -> "Cell":
        """Returns the cell with its seeds in the order in which they stand among `labels`."""
        if self.seeds is None:
            return self
        place_of = {label: place for place, label in enumerate(labels)}
        order = sorted(range(len(self.seeds)), key=lambda index: place_of[self.seeds[index]])  # type: ignore[index]
        if order == list(range(len(order))):
            return self
        by_seed = {name: getattr(self, name) for name in ("returns", "scores", "steps", "seeds", "files")}
        changes: dict[str, Any] = {
            name: tuple(one[index] for index in order) if isinstance(one, tuple) else one[order]
            for name, one in by_seed.items()
            if one is not None
        }
        return dataclasses.replace(self, **changes)

    def with_notes(self, notes: Sequence[str]) -> "Cell":
        return dataclasses.replace(self, notes=tuple(dict.fromkeys([*self.notes, *notes])))


def cell_of(given: Any, metric: str | None, scale: Scale) -> Cell:
    """Takes any form of a cell but None."""
    if isinstance(given, Result):
        return _of_result(given, metric, scale)
    if isinstance(given, Published):
        return _of_published(given, scale)
    if isinstance(given, list) and results_in(given):
        given = dict(enumerate(given))
    if isinstance(given, Mapping) and given:
        return _of_seeds(given, metric, scale)
    values = np.asarray(given)
    if isinstance(given, tuple) or values.dtype.kind not in "biuf" or values.ndim != 1 or not len(values):
        is_array = values.dtype.kind in "biuf" and not isinstance(given, tuple)
        raise BadType(
            "A cell is a Result, a list with a score or a result for each seed, or a dict by seed. Got "
            f"{f'the shape {values.shape}' if is_array else f'a {type(given).__name__}'}. For a number from a paper, "
            "write Published(mean, std=, num_seeds=); for a cross-play of seeds, its with_axes('seed')."
        )
    return _of_logs({seed: Logged(values[seed, None]) for seed in range(len(values))}, scale)


def results_in(given: Any) -> list[Result]:
    parts = given.values() if isinstance(given, Mapping) else given if isinstance(given, list) else [given]
    return [one for one in parts if isinstance(one, Result)]


def _of_result(result: Result, metric: str | None, scale: Scale) -> Cell:
    axes.require_named(result)
    labels = axes.labels_of(result)
    if others := [name for name in labels if name not in (SEED, CHECKPOINT)]:
        raise BadValue(f"It has the axis {others[0]!r}. Pick one entry with select or best, or make each a method.")
    if values_of(result, metric).shape != result.returns.shape:
        raise BadValue(f"The metric {metric!r} is not one number per episode. Study another.")
    by_case = scores_of(result, metric)
    by_case = dataclasses.replace(by_case, values=np.asarray(by_case.values, float), bounds=np.asarray(by_case.bounds))
    if not np.isfinite(by_case.values).all():
        raise InvalidEpisodes(" ".join(["Some episodes have no score.", *episode_notes(result)]))

    steps, step_names = None, None
    if (checkpoints := labels.get(CHECKPOINT)) is not None:
        if all(isinstance(label, numbers.Real) for label in checkpoints):
            by_case = by_case.select(CHECKPOINT, np.argsort(np.array(checkpoints)))
            steps = np.sort(np.array(checkpoints, float))
        else:
            steps, step_names = np.arange(1.0, len(checkpoints) + 1), checkpoints
    normalized = by_case.normalized(*scale.ends_for(result), along=CASE)
    both = [one.mean(CASE) for one in (by_case, normalized)]
    shape = len(labels.get(SEED, [None])), result.returns.shape[-2], -1

    notes = [*scale.notes_on(result, normalized), *result.protocol.warnings]
    if result.choice:
        notes.append(f"The best {result.choice.axis} was chosen on {result.choice.made_on}.")
    if 0 < np.mean(np.asarray(result.truncated)) < 1:
        notes.append("Some episodes were truncated, and count with their return so far.")
    return Cell(
        is_sequential=result.stopping is not None and SEED not in labels,
        returns=both[0].values.reshape(shape),
        scores=both[1].values.reshape(shape),
        limits=np.array([[one.bounds[0].min(), one.bounds[1].max()] for one in both]),
        seeds=labels.get(SEED),
        steps=None if steps is None else np.tile(steps, (shape[0], 1)),
        step_names=step_names,
        shares_runs=bool(by_case.axis(RUN).shared_along[SEED]),
        notes=tuple(notes),
    )


def _of_seeds(by_seed: Mapping[Any, Any], metric: str | None, scale: Scale) -> Cell:
    labels = axes.as_labels(SEED, list(by_seed), len(by_seed)) or ()
    if not results_in(by_seed):
        return _of_logs(dict(zip(labels, map(_as_logged, by_seed.values()), strict=True)), scale)
    results = list(by_seed.values())
    if not all(isinstance(one, Result) and SEED not in one.axes for one in results):
        raise BadType(
            "A dict by seed holds a result for each, without an axis of seeds; or else plain scores for each."
        )
    cells = [_of_result(result, metric, scale) for result in results]
    for label, cell in zip(labels, cells, strict=True):
        traits = [(one.returns.shape[1], one.steps is None, one.step_names) for one in (cells[0], cell)]
        if traits[0] != traits[1]:
            raise BadValue(
                f"The seeds {labels[0]!r} and {label!r} differ in their numbers of runs, or in how their checkpoints "
                "are named. Evaluate them the same way."
            )
    keys = [set(np.ravel(random_source_of(result)).tolist()) for result in results]
    limits = np.array([cell.limits for cell in cells])
    return Cell(
        returns=_padded([cell.returns[0] for cell in cells]),
        scores=_padded([cell.scores[0] for cell in cells]),
        limits=np.stack([limits[..., 0].min(0), limits[..., 1].max(0)], -1),
        seeds=labels,
        steps=None if cells[0].steps is None else _padded([cell.steps[0] for cell in cells]),  # type: ignore[index]
        step_names=cells[0].step_names,
        shares_runs=len(set().union(*keys)) < sum(map(len, keys)),
    ).with_notes([note for cell in cells for note in cell.notes])


def _as_logged(given: Any) -> Logged:
    if isinstance(given, Logged):
        return given
    by_step = dict(sorted(given.items())) if isinstance(given, Mapping) else {0: given}
    if not by_step or not all(
        np.ndim(x) == 0 and np.asarray(x).dtype.kind in "biuf" for x in (*by_step, *by_step.values())
    ):
        raise BadType(f"A seed has a result, a score, or a dict of scores by step. Got a {type(given).__name__}.")
    steps = np.array(list(by_step), float) if isinstance(given, Mapping) else None
    return Logged(np.array(list(by_step.values()), float), steps)


def _of_logs(by_seed: Mapping[Any, Logged], scale: Scale) -> Cell:
    for seed, (values, steps) in by_seed.items():
        if not np.isfinite(values).all():
            where = "" if steps is None else f" at step {steps[np.isfinite(values).argmin()]:.12g}"
            raise BadValue(f"The score of seed {seed!r}{where} is not finite. Fix it, or leave it out.")
    all_steps = [one.steps for one in by_seed.values() if one.steps is not None]
    if 0 < len(all_steps) < len(by_seed):
        raise BadValue("Some of its seeds have checkpoints and some have none. Give each score its step.")
    (zero,), (one,) = scale.ends_for(None)
    returns = _padded([np.asarray(one.values, float) for one in by_seed.values()])[:, None]
    limits = np.array([UNBOUNDED] * 2)
    return Cell(
        returns, (returns - zero) / (one - zero), limits, tuple(by_seed), _padded(all_steps) if all_steps else None
    )


def _of_published(given: Published, scale: Scale) -> Cell:
    """Its seeds are the normal distribution's quantiles, scaled to have exactly that mean and deviation."""
    from scipy import special  # It is slow to import.

    values = np.array([given.mean], float)
    if given.std is not None and given.num_seeds is not None:
        quantiles = special.ndtri((np.arange(given.num_seeds) + 0.5) / given.num_seeds)
        values = given.mean + given.std * quantiles / quantiles.std(ddof=1)
    return dataclasses.replace(cell_of(values, None, scale), is_published=True)


def _padded(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Stacks arrays whose last axes differ in length."""
    whole = np.full((len(arrays), *arrays[0].shape[:-1], max(one.shape[-1] for one in arrays)), np.nan)
    for row, array in zip(whole, arrays, strict=True):
        row[..., : array.shape[-1]] = array
    return whole
