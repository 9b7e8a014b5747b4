"""Finds a checkpoint among the steps of each seed: the last, one by its label, a window, or the best."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxeval._errors import BadType, BadValue
from jaxeval.results import axes
from jaxeval.stats.scores import CHECKPOINT, RUN, Scores
from jaxeval.studies.cells import Cell

BEST, LAST = "best", "last"
TOLERANCE = 0.02
"""Steps that differ by at most this share are one checkpoint, since jobs seldom save at exactly the same step."""
_MOST_SHIFT = 0.2  # Of a window, by which missing checkpoints may move the centre of one seed's.


class Point(NamedTuple):
    """A cell at one checkpoint.

    Attributes:
        returns: with an axis of runs, and one of seeds if the cell has them.
        scores: those returns, normalised.
        steps: which were used, as text; "" for a cell without checkpoints.
        cell: the whole.
    """

    returns: Scores
    scores: Scores
    steps: str
    cell: Cell


def point_of(cell: Cell, checkpoint: Any, draw: Any, everyone: Sequence[Cell]) -> Point:
    """Takes any `checkpoint` of `Study.table` but "best". `draw` names the seeds. Advice must suit `everyone`."""
    if cell.steps is None:
        return _weighted(cell, np.ones((len(cell.returns), 1)), "", draw)
    if isinstance(checkpoint, slice):
        is_used = _window(cell, checkpoint, everyone)
        return _weighted(
            cell, is_used / is_used.sum(1, keepdims=True), f"{steps_text(cell, cell.steps[is_used])}, averaged", draw
        )
    if checkpoint is None or _is_word(checkpoint, LAST, cell):
        if checkpoint is None:
            _require_reached(cell, last_steps(cell).max(), everyone)
        positions = np.isfinite(cell.steps).sum(1) - 1
    else:
        positions = _positions_at(cell, _step_of(cell, checkpoint), everyone)
    is_used = np.arange(cell.steps.shape[1]) == positions[:, None]
    return _weighted(cell, is_used, steps_text(cell, cell.steps[is_used]), draw)


def best_points(cells: Mapping[str, Cell], signs: Mapping[str, int], draw: Any) -> dict[str, Point]:
    """Has each seed choose one checkpoint for all these games, on half of the runs. Returns the other half.

    `signs` makes higher scores better in each game.
    """
    oriented = {game: cell.labelled(signs[game] * cell.scores, True, draw) for game, cell in cells.items()}
    winners = {game: scores.winners(CHECKPOINT) for game, scores in oriented.items()}
    positions = {game: one.positions for game, one in winners.items()}
    if len(cells) > 1:
        positions = _common_winners(cells, {game: one.means for game, one in winners.items()})
    points = {}
    for game, cell in cells.items():
        chosen = winners[game]._replace(positions=positions[game].reshape(winners[game].positions.shape))
        both = (
            cell.labelled(values, is_score, draw) for values, is_score in ((cell.returns, False), (cell.scores, True))
        )
        returns, scores = (one.of_winners(CHECKPOINT, chosen) for one in both)
        runs = range(len(scores.axis(RUN).labels))
        points[game] = Point(returns.with_axis(RUN, labels=runs), scores.with_axis(RUN, labels=runs), BEST, cell)
    return points


def asks_for_best(checkpoint: Any, cell: Cell) -> bool:
    return cell.steps is not None and _is_word(checkpoint, BEST, cell)


def last_steps(cell: Cell) -> np.ndarray:
    """Returns `[seed]` those of a cell with checkpoints."""
    assert cell.steps is not None
    return np.nanmax(cell.steps, 1)


def are_one(first: Any, second: Any) -> Any:
    return np.abs(first - second) <= TOLERANCE * np.maximum(np.abs(first), np.abs(second))


def steps_text(cell: Cell, steps: np.ndarray) -> str:
    ends = dict.fromkeys((steps.min(), steps.max()))
    return " to ".join(str(cell.step_names[int(one) - 1]) if cell.step_names else f"{one:.12g}" for one in ends)


def short_seeds(cell: Cell, step: float) -> str:
    """Names the seeds that ended before a step, with their files; "" if there is none."""
    lasts = last_steps(cell)
    short = np.flatnonzero((lasts < step) & ~are_one(lasts, step)).tolist()
    named = [f"{_seed_text(cell, index)} ends at step {lasts[index]:.12g}" for index in short[:3]]
    return ", ".join(named) + f" and {len(short) - 3:,} more end early" * (len(short) > 3)


def _seed_text(cell: Cell, index: int) -> str:
    name = "the agent" if cell.seeds is None else f"seed {cell.seeds[index]!r}"
    return name if cell.files is None else f"{name} ({cell.files[index]})"


def _is_word(checkpoint: Any, word: str, cell: Cell) -> bool:
    return isinstance(checkpoint, str) and checkpoint == word and word not in (cell.step_names or ())


def _weighted(cell: Cell, weights: np.ndarray, steps: str, draw: Any) -> Point:
    """Takes the `[seed, position]` weight of each checkpoint."""
    used = np.flatnonzero(weights.any(0))

    def at(values: np.ndarray) -> np.ndarray:
        return np.sum(values[..., used] * weights[:, None, used], -1, where=weights[:, None, used] > 0)

    return Point(cell.labelled(at(cell.returns), False, draw), cell.labelled(at(cell.scores), True, draw), steps, cell)


def _step_of(cell: Cell, label: Any) -> float:
    if cell.step_names is not None:
        return axes.position_of(CHECKPOINT, cell.step_names, label) + 1.0
    if not isinstance(step := axes.as_label(label), numbers.Real):
        raise BadType(f"checkpoint is a step, 'last', 'best' or slice(first, last). Got {label!r}.")
    return float(step)


def _nearest(steps: np.ndarray, step: float) -> tuple[np.ndarray, np.ndarray]:
    """Returns the `[seed]` positions nearest to a step, and whether they count as that step."""
    positions = np.nanargmin(np.abs(steps - step), 1)
    return positions, are_one(steps[np.arange(len(steps)), positions], step)


def _positions_at(cell: Cell, step: float, everyone: Sequence[Cell]) -> np.ndarray:
    assert cell.steps is not None
    positions, are_there = _nearest(cell.steps, step)
    if not are_there.all():
        who = "There is no" if not are_there.any() else f"For {_seed_text(cell, int(are_there.argmin()))}, there is no"
        raise BadValue(f"{who} checkpoint {step:.12g}. {choices(everyone)}")
    return positions


def _require_reached(cell: Cell, step: float, everyone: Sequence[Cell]) -> None:
    if short := short_seeds(cell, step):
        raise BadValue(
            f"Not every seed reached step {step:.12g}: {short}. {choices(everyone)} Or remove the short seed."
        )


def choices(cells: Sequence[Cell]) -> str:
    """Names the checkpoints that work for all these cells."""
    all_steps = [cell.steps for cell in cells if cell.steps is not None and cell.step_names is None]
    candidates = min((row for steps in all_steps for row in steps), key=np.nanmax, default=np.zeros(0))
    own_last = "checkpoint='last' for each seed's own last step"
    for step in candidates[np.isfinite(candidates)][::-1]:
        if all(_nearest(steps, step)[1].all() for steps in all_steps):
            return f"The last step that all seeds have is {step:.12g}: pass checkpoint={step:.12g}, or {own_last}."
    return f"No step is common to all seeds: pass {own_last}, or a window, as in checkpoint=slice(first, last)."


def _window(cell: Cell, window: slice, everyone: Sequence[Cell]) -> np.ndarray:
    """Returns `[seed, position]` flags. A step just outside counts if it is the one that stands for that end."""
    assert cell.steps is not None
    if window.step is not None:
        raise BadValue(f"A window of checkpoints is slice(first, last), with both ends. Got {window}.")
    first = np.nanmin(cell.steps) if window.start is None else _step_of(cell, window.start)
    last = last_steps(cell).max() if window.stop is None else _step_of(cell, window.stop)
    if first > last:
        raise BadValue(f"The window starts at step {first:.12g}, after its end at {last:.12g}. Give an earlier start.")
    _require_reached(cell, last, everyone)
    is_used, seeds = (first <= cell.steps) & (cell.steps <= last), np.arange(len(cell.steps))
    gaps = np.diff(cell.steps, append=np.nan)
    half_gaps = np.fmin.reduce(gaps, 1, initial=np.inf) / 2
    for end in (first, last):
        positions, are_there = _nearest(cell.steps, end)
        is_used[seeds, positions] |= are_there & (np.abs(cell.steps[seeds, positions] - end) < half_gaps)
    if not is_used.any(1).all():
        raise BadValue(
            f"There is no checkpoint of {_seed_text(cell, int(is_used.any(1).argmin()))} in the window. Widen it."
        )
    centres = np.mean(cell.steps, 1, where=is_used)
    offsets = np.abs(centres - np.median(centres))
    if offsets.max() > max(_MOST_SHIFT * (last - first), TOLERANCE * last):
        raise BadValue(
            f"The checkpoints of {_seed_text(cell, int(offsets.argmax()))} in the window centre on step "
            f"{centres[offsets.argmax()]:.12g}, and the others' on {np.median(centres):.12g}, so their means are of "
            f"different parts of the training. Widen the window. {choices(everyone)}"
        )
    return is_used


def _common_winners(cells: Mapping[str, Cell], means: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Returns, by game, the `[seed]` positions of the step at which the sum of a seed's `means` is highest."""
    positions = {game: np.zeros(len(cell.returns), int) for game, cell in cells.items()}
    rows_by_seed: dict[Any, dict[str, int]] = {}
    for game, cell in cells.items():
        for row, seed in enumerate(cell.seeds or [None]):
            rows_by_seed.setdefault(seed, {})[game] = row
    for seed, rows in rows_by_seed.items():
        steps = {game: cells[game].steps[row] for game, row in rows.items()}  # type: ignore[index]
        steps = {game: own[np.isfinite(own)] for game, own in steps.items()}
        candidates, places = next(iter(steps.values())), {}
        totals = np.zeros(len(candidates))
        for game, own in steps.items():
            places[game] = np.round(np.interp(candidates, own, np.arange(len(own)))).astype(int)
            found = means[game].reshape(len(positions[game]), -1)[rows[game], places[game]]
            totals += np.where(are_one(own[places[game]], candidates), found, -np.inf)
        if np.isneginf(totals).all():
            raise BadValue(
                f"Seed {seed!r} has no step that all games share, so it has no one best checkpoint. If each game "
                "trained its own agents, pass trained_apart=True."
            )
        for game, row in rows.items():
            positions[game][row] = places[game][totals.argmax()]
    return positions
