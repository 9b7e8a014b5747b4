"""The bootstrap's random indices."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp

from jaxeval._random import below, is_threefry


def draw_indices(key: jax.Array, shape: tuple[int, ...], count: int) -> jax.Array:
    """Returns uniform indices below `count`. Under `vmap`, each key gives what it gives alone."""

    # Flat, because a short last axis keeps the compiler from using vector instructions.
    def draw(key: jax.Array) -> jax.Array:
        size = math.prod(shape)
        if count <= 256:
            # One random word where randint takes two. No index is favoured by more than 1 part in 65,536.
            return (((jax.random.bits(key, (size,), jnp.uint32) >> 8) * count) >> 24).astype(jnp.int32)
        return below(key, count, size)

    return jax.lax.optimization_barrier(_key_by_key(draw, key)).reshape(shape)


def split_key(key: jax.Array, count: int) -> jax.Array:
    return _key_by_key(lambda key: jax.random.split(key, count), key)


def _key_by_key(draw: Callable[[jax.Array], jax.Array], key: jax.Array) -> jax.Array:
    """Under `vmap`, the rbg generators would draw a whole batch from its first key."""
    return draw(key) if is_threefry(key) else jax.custom_batching.sequential_vmap(draw)(key)
