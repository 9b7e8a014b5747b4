"""Changes of opponent between episodes."""

import dataclasses
from collections.abc import Sequence
from typing import TypeAlias

import jax
import numpy as np

from jaxeval._arguments import positive_int
from jaxeval._errors import BadType, BadValue


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Schedule:
    """Segments of fixed `lengths`, which sum to the episodes. In segment `j`, case `i` meets opponent `(i + j) % N`."""

    lengths: Sequence[int]

    def __post_init__(self) -> None:
        if np.ndim(self.lengths) != 1:
            raise BadType(f"Schedule takes a list of segment lengths, such as [50, 50], got {self.lengths!r}.")
        object.__setattr__(self, "lengths", tuple(positive_int("A length in a Schedule", n) for n in self.lengths))


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class RandomPeriod:
    """Case `i` alternates between opponents `i` and `(i + 1) % N`, for `low` to `high` episodes at a time.

    Each segment of each run draws its own length, uniformly and with both ends included.
    """

    low: int
    high: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "low", positive_int("RandomPeriod.low", self.low))
        object.__setattr__(self, "high", positive_int("RandomPeriod.high", self.high))
        if self.low > self.high:
            raise BadValue(f"RandomPeriod needs low <= high, got low={self.low} and high={self.high}.")


GIVEN_INDICES = "given indices"
Switching: TypeAlias = Schedule | RandomPeriod | jax.Array | np.ndarray


def describe_switching(switching: Switching) -> str:
    return repr(switching) if isinstance(switching, Schedule | RandomPeriod) else GIVEN_INDICES
