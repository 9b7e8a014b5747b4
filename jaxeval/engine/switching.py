"""Works out whom each episode of a run is played against."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxeval._arguments import is_concrete
from jaxeval._errors import BadValue
from jaxeval.core.switching import RandomPeriod, Schedule, Switching
from jaxeval.engine.keys import Purpose, Streams, key_for


def checked_switching(switching: Any, shape: tuple[int, int, int], num_opponents: int) -> Switching:
    """Returns `switching` if it fits a result of `shape`, which is `[case, run, episode]`."""
    if isinstance(switching, RandomPeriod):
        return switching
    if isinstance(switching, Schedule):
        if sum(switching.lengths) != shape[2]:
            raise BadValue(
                f"The schedule {list(switching.lengths)} sums to {sum(switching.lengths)} episodes, but num_episodes "
                f"is {shape[2]}. Change one to match the other."
            )
        return switching
    indices = switching if isinstance(switching, jax.Array) else np.asarray(switching)
    fits = indices.ndim == 3 and all(given in (1, wanted) for given, wanted in zip(indices.shape, shape, strict=True))
    if not fits or not jnp.issubdtype(indices.dtype, jnp.integer):
        raise BadValue(
            f"switching must be a Schedule, a RandomPeriod or integer opponent indices of shape [case, run, episode] "
            f"= {shape}, in which an axis may be 1. Got dtype {indices.dtype} and shape {indices.shape}."
        )
    if is_concrete(indices):
        values = np.asarray(indices)
        if values.min() < 0 or values.max() >= num_opponents:
            raise BadValue(
                f"switching holds indices from {values.min()} to {values.max()}, but the pool has {num_opponents} "
                f"opponents: keep them from 0 to {num_opponents - 1}."
            )
    return indices


def opponents_met(
    switching: Switching, streams: Streams, case: jax.Array, run: jax.Array, num_episodes: int, num_opponents: int
) -> jax.Array:
    """Returns the `[episode]` opponent indices of one run.

    Indices that are the same for every run do not depend on `run`, so their weights stay batched by case alone.
    """
    episodes = jnp.arange(num_episodes)
    if isinstance(switching, Schedule):
        offsets = jnp.searchsorted(np.cumsum(switching.lengths), episodes, side="right")
    elif isinstance(switching, RandomPeriod):

        def draw_length(segment: jax.Array) -> jax.Array:
            key = key_for(streams, Purpose.SWITCH, segment)
            length = jax.random.randint(key, (), switching.low, switching.high + 1, jnp.int32)
            return jnp.minimum(length, num_episodes)

        ends = jnp.cumsum(jax.vmap(draw_length)(episodes[:: switching.low]))
        offsets = jnp.searchsorted(ends, episodes, side="right") % 2
    else:
        given = jnp.asarray(switching, jnp.int32)
        row = given[case if given.shape[0] > 1 else 0, run if given.shape[1] > 1 else 0]
        return jnp.broadcast_to(row, (num_episodes,))
    return ((case + offsets) % num_opponents).astype(jnp.int32)
