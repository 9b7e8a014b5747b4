"""Scores with labelled axes: the one type between episodes and tables.

An axis is *fixed*, as opponents or checkpoints usually are, or *drawn*, as runs and training seeds are. A claim is
about the mean over the drawn axes, and its interval has a source of error for each. Which draws are shared is data
here, so every road to a claim gives the same interval.
"""

import dataclasses
import functools
import operator
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxeval._arguments import is_concrete
from jaxeval._errors import BadValue
from jaxeval.stats.intervals import Interval, Source
from jaxeval.stats.means import Mean
from jaxeval.stats.moments import library_for, mean_over

SEED, RUN, CHECKPOINT = "seed", "run", "checkpoint"


@dataclasses.dataclass(frozen=True)
class Axis:
    """One axis of `Scores`.

    Attributes:
        name: such as "seed" or "case".
        labels: one for each entry.
        draw: None if the axis is fixed. Else it names the random draw, and entries with the same `draw` and label are
            one outcome of it, in any scores: one trained agent, or one stream of random numbers.
        shared_along: by the name of another axis, whether its entries all met these same outcomes. If they did not,
            their spread shows this axis's error too. The flags may be traced.
        is_normal: as in `Source`.
    """

    name: str
    labels: Sequence[Any]
    draw: Hashable = None
    shared_along: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    is_normal: bool = False


class Winners(NamedTuple):
    """A choice of the best entry along an axis.

    Attributes:
        positions: the winner for each entry of the axes that chose apart. Any other axis has the size 1.
        means: what they were chosen by, with the same axes and that of the choice.
        held_out: by name, the first run and the first seed that had no part in the choice, if not all had.
    """

    positions: Any
    means: Any
    held_out: dict[str, int]


@dataclasses.dataclass(frozen=True)
class Scores:
    """Values with named axes and bounds. They are NumPy's where that spares compiling, and may be traced.

    Attributes:
        values: `[*axes, ...]`. Any further axes, such as those of a metric, are fixed.
        bounds: `[2, *axes, ...]` the least and the greatest that each can be. An axis may have the size 1.
        axes: the first drawn one is the *unit* of intervals.
        is_sequential: whether the number of runs depended on the data, so that only a confidence sequence holds.
    """

    values: Any
    bounds: Any
    axes: tuple[Axis, ...]
    is_sequential: bool = False

    @property
    def names(self) -> list[str]:
        return [axis.name for axis in self.axes]

    @property
    def unit(self) -> Axis:
        return next(axis for axis in self.axes if axis.draw is not None)

    def axis(self, name: str) -> Axis:
        return self.axes[self.names.index(name)]

    def labels(self, name: str) -> Sequence[Any] | None:
        """Returns None if there is no such axis."""
        return self.axis(name).labels if name in self.names else None

    def with_axis(self, name: str, **changes: Any) -> Self:
        axes = (dataclasses.replace(axis, **changes) if axis.name == name else axis for axis in self.axes)
        return dataclasses.replace(self, axes=tuple(axes))

    def select(self, name: str, positions: int | Sequence[int] | np.ndarray) -> Self:
        """Takes entries of an axis. One position drops the axis."""
        place, axis = self.names.index(name), self.axis(name)
        index = positions if isinstance(positions, int) else np.asarray(positions)

        def take(array: Any, along: int) -> Any:
            return array.take(index if array.shape[along] > 1 else index * 0, along)

        kept = []
        if not isinstance(positions, int):
            kept.append(dataclasses.replace(axis, labels=tuple(axis.labels[position] for position in positions)))
        return self._with(name, take(self.values, place), take(self.bounds, place + 1), kept)

    def mean(self, name: str) -> Self:
        """Averages a fixed axis away."""
        place = self.names.index(name)
        return self._with(name, mean_over(self.values, place), self.bounds.mean(place + 1), [])

    def pooled(self, name: str, grid: np.ndarray) -> Self:
        """Makes each column of `[part, entry]` positions along a fixed axis one entry, which is their mean."""
        place = self.names.index(name)
        values = mean_over(self.values.take(grid, place), place)
        bounds = self.bounds.take(grid if self.bounds.shape[place + 1] > 1 else grid * 0, place + 1).mean(place + 1)
        return self._with(name, values, bounds, [Axis(name, range(grid.shape[1]))])

    def drawn(self, name: str, identities: np.ndarray, draw: Hashable) -> Self:
        """Makes a fixed axis the unit. Entries with one of the `identities`, which count from 0, are one outcome."""
        place, counts = self.names.index(name), np.bincount(identities)

        def by_identity(array: Any, along: int) -> Any:
            moved = library_for(array).moveaxis(array, along, 0)
            if len(counts) == len(identities) or len(moved) == 1:
                return moved
            sizes = counts.reshape(-1, *[1] * (moved.ndim - 1)).astype(moved.dtype)
            if isinstance(moved, np.ndarray):
                return np.add.reduceat(moved[np.argsort(identities)], np.cumsum(counts) - counts) / sizes
            return jax.ops.segment_sum(moved, identities, len(counts)) / sizes

        values, bounds = by_identity(self.values, place), by_identity(self.bounds, place + 1).swapaxes(0, 1)
        others = (axis for axis in self.axes if axis.name != name)
        return type(self)(values, bounds, (Axis(name, range(len(counts)), draw), *others))

    def normalized(self, zero: Any, one: Any, along: str | None = None) -> Self:
        """Scales the values so that `zero` becomes 0 and `one` becomes 1. Those may differ `along` an axis."""
        shape = [-1 if name == along else 1 for name in self.names]
        zero, span = np.reshape(zero, shape), np.reshape(np.subtract(one, zero), shape)
        bounds = np.sort((self.bounds - zero[None]) / span[None], 0)
        return dataclasses.replace(self, values=(self.values - zero) / span, bounds=bounds)

    def winners(self, name: str) -> Winners:
        """Chooses the highest entry of an axis on data that a later figure can leave out, so that it has no bias.

        Each seed chooses its checkpoint on half of its runs. Along any other axis, half of the seeds choose for all;
        if the seeds share their runs, on half of those.
        """
        splits_seeds = SEED in self.names and name not in (CHECKPOINT, SEED)
        shares_runs = self.axis(RUN).shared_along.get(SEED, False)
        splits_runs = not splits_seeds or (is_concrete(shares_runs) and shares_runs and len(self.axis(RUN).labels) > 1)
        values, held_out = self.values, {}
        for split in [RUN] * bool(splits_runs) + [SEED] * splits_seeds:
            held_out[split] = len(self.axis(split).labels) // 2
            if not held_out[split]:
                raise BadValue(
                    f"The best {name} is chosen on half of the {split}s and scored on the others, so it needs two or "
                    f"more, and a log of scores has one. Evaluate more {split}s, or pick a {name} by its label."
                )
            values = values.take(np.arange(held_out[split]), self.names.index(split))
        for averaged in [RUN] + [SEED] * splits_seeds:
            place = self.names.index(averaged)
            values = library_for(values).expand_dims(mean_over(values, place), place)
        library = library_for(values)  # NaN stands for an entry that a seed lacks.
        values = library.where(library.isnan(values), -np.inf, values)
        return Winners(values.argmax(self.names.index(name), keepdims=True), values, held_out)

    def of_winners(self, name: str, winners: Winners) -> Self:
        """Returns the held-out scores of the winners, without that axis."""
        held = self
        for split, first in winners.held_out.items():
            held = held.select(split, range(first, len(self.axis(split).labels)))
        place = self.names.index(name)
        values = np.take_along_axis(held.values, winners.positions, place).squeeze(place)
        return held._with(name, values, np.stack([held.bounds[0].min(place), held.bounds[1].max(place)]), [])

    def by_unit(self) -> Any:
        """Returns `[unit, *fixed axes, ...]` the mean of each unit."""
        return self.means_along(self.unit)

    def counts(self, axis: Axis) -> Any:
        """Says whether a drawn axis is a source of error of its own. The answer may be traced."""
        others = [one.name for one in self.axes if one.draw is not None and one is not axis]
        return functools.reduce(operator.and_, (axis.shared_along.get(name, True) for name in others), True)

    def estimate(self) -> Mean:
        """Returns the `[*fixed axes, ...]` mean over the drawn axes, with its sources of error."""
        sources: dict[Hashable, Source] = {}
        drawn = [place for place, axis in enumerate(self.axes) if axis.draw is not None]
        for place in drawn:
            axis = self.axes[place]
            if is_concrete(counts := self.counts(axis)) and not counts:
                continue
            samples = self.means_along(axis)
            if not is_concrete(counts):
                samples = jnp.where(counts, samples, samples[:1])
            ends = self.bounds.mean(tuple(other + 1 for other in drawn if other != place), keepdims=True)
            bounds = ends[0].min(tuple(drawn)), ends[1].max(tuple(drawn))
            sources[axis.draw, axis.labels] = Source(samples, bounds, axis is self.unit, counts, axis.is_normal)
        unit = sources[self.unit.draw, self.unit.labels]
        return Mean(mean_over(unit.samples, 0), sources, unit.bounds, self.is_sequential and self.unit.name == RUN)

    def interval(self, confidence: float) -> Interval:
        return self.estimate().interval(confidence)

    def means_along(self, axis: Axis) -> Any:
        """Returns `[entry, *fixed axes, ...]` for a drawn axis: the mean over the other drawn ones."""
        others = tuple(place for place, one in enumerate(self.axes) if one.draw is not None and one is not axis)
        kept = [one.name for place, one in enumerate(self.axes) if place not in others]
        means = mean_over(self.values, others) if others else self.values
        return library_for(means).moveaxis(means, kept.index(axis.name), 0)

    def _with(self, name: str, values: Any, bounds: Any, in_its_place: Sequence[Axis]) -> Self:
        place = self.names.index(name)
        axes = (*self.axes[:place], *in_its_place, *self.axes[place + 1 :])
        return type(self)(values, bounds, axes, self.is_sequential)
