"""Changes of opponent between episodes."""

import dataclasses
from collections.abc import Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from jaxeval._arguments import is_concrete, positive_int
from jaxeval.core.keys import Purpose, RunKeys


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Schedule:
    """Segments of fixed `lengths`, which sum to the episodes. In segment `j`, case `i` meets opponent `(i + j) % N`."""

    lengths: Sequence[int]

    def __post_init__(self) -> None:
        if np.ndim(self.lengths) != 1:
            raise TypeError(f"Schedule takes a list of segment lengths, such as [50, 50], got {self.lengths!r}.")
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
            raise ValueError(f"RandomPeriod needs low <= high, got low={self.low} and high={self.high}.")


GIVEN_INDICES = "given indices"
Switching: TypeAlias = Schedule | RandomPeriod | jax.Array | np.ndarray


def checked_switching(switching: Any, shape: tuple[int, int, int], num_opponents: int) -> Switching:
    """Returns `switching` if it fits a result of `shape`, which is `[case, run, episode]`."""
    if isinstance(switching, RandomPeriod):
        return switching
    if isinstance(switching, Schedule):
        if sum(switching.lengths) != shape[2]:
            raise ValueError(
                f"The schedule {list(switching.lengths)} sums to {sum(switching.lengths)} episodes, but num_episodes "
                f"is {shape[2]}. Change one to match the other."
            )
        return switching
    indices = switching if isinstance(switching, jax.Array) else np.asarray(switching)
    fits = indices.ndim == 3 and all(given in (1, wanted) for given, wanted in zip(indices.shape, shape, strict=True))
    if not fits or not jnp.issubdtype(indices.dtype, jnp.integer):
        raise ValueError(
            f"switching must be a Schedule, a RandomPeriod or integer opponent indices of shape [case, run, episode] "
            f"= {shape}, in which an axis may be 1. Got dtype {indices.dtype} and shape {indices.shape}."
        )
    if is_concrete(indices):
        values = np.asarray(indices)
        if values.min() < 0 or values.max() >= num_opponents:
            raise ValueError(
                f"switching holds indices from {values.min()} to {values.max()}, but the pool has {num_opponents} "
                f"opponents: keep them from 0 to {num_opponents - 1}."
            )
    return indices


def describe_switching(switching: Switching) -> str:
    return repr(switching) if isinstance(switching, Schedule | RandomPeriod) else GIVEN_INDICES


def opponents_met(
    switching: Switching, keys: RunKeys, case: jax.Array, run: jax.Array, num_episodes: int, num_opponents: int
) -> jax.Array:
    """Returns the `[episode]` opponent indices of one run.

    Indices that are the same for every run do not depend on `run`, so their weights stay batched by case alone.
    """
    episodes = jnp.arange(num_episodes)
    if isinstance(switching, Schedule):
        offsets = jnp.searchsorted(np.cumsum(switching.lengths), episodes, side="right")
    elif isinstance(switching, RandomPeriod):

        def draw_length(segment: jax.Array) -> jax.Array:
            length = jax.random.randint(keys(Purpose.SWITCH, segment), (), switching.low, switching.high + 1, jnp.int32)
            return jnp.minimum(length, num_episodes)

        ends = jnp.cumsum(jax.vmap(draw_length)(episodes[:: switching.low]))
        offsets = jnp.searchsorted(ends, episodes, side="right") % 2
    else:
        given = jnp.asarray(switching, jnp.int32)
        row = given[case if given.shape[0] > 1 else 0, run if given.shape[1] > 1 else 0]
        return jnp.broadcast_to(row, (num_episodes,))
    return ((case + offsets) % num_opponents).astype(jnp.int32)
