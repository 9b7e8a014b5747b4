"""The bootstrap's random indices."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_KEY_PARITY = np.uint32(0x1BD11BDA)


def draw_indices(key: jax.Array, shape: tuple[int, ...], count: int) -> jax.Array:
    """Returns uniform indices below `count`. Under `vmap`, each key gives what it gives alone."""

    # Flat, because a short last axis keeps the compiler from using vector instructions.
    def draw(key: jax.Array) -> jax.Array:
        size = math.prod(shape)
        if count <= 256:
            # One random word where randint takes two. No index is favoured by more than 1 part in 65,536.
            return (((jax.random.bits(key, (size,), jnp.uint32) >> 8) * count) >> 24).astype(jnp.int32)
        if _is_threefry(key) and jax.threefry_partitionable.value and count < 2**16 and size < 2**32:
            return _randint_in_one_pass(key, size, count)
        return jax.random.randint(key, (size,), 0, count, jnp.int32)

    return jax.lax.optimization_barrier(_key_by_key(draw, key)).reshape(shape)


def split_key(key: jax.Array, count: int) -> jax.Array:
    return _key_by_key(lambda key: jax.random.split(key, count), key)


def _is_threefry(key: jax.Array) -> bool:
    return jax.random.key_impl(key) == "threefry2x32"


def _key_by_key(draw: Callable[[jax.Array], jax.Array], key: jax.Array) -> jax.Array:
    """Under `vmap`, the rbg generators would draw a whole batch from its first key."""
    return draw(key) if _is_threefry(key) else jax.custom_batching.sequential_vmap(draw)(key)


def _randint_in_one_pass(key: jax.Array, size: int, count: int) -> jax.Array:
    """Returns what `jax.random.randint` does. On a CPU that loops over Threefry's rounds, through memory each time."""
    counters, span = jnp.arange(size, dtype=jnp.uint32), np.uint32(count)
    high, low = (_threefry(words, counters) for words in jax.random.key_data(jax.random.split(key)))
    return jax.lax.rem(jax.lax.rem(high, span) * np.uint32(2**32 % count) + jax.lax.rem(low, span), span).astype("i4")


def _threefry(key_words: jax.Array, counters: jax.Array) -> jax.Array:
    """Returns a random word for each counter: both halves of Threefry-2x32-20 (Salmon et al., 2011), combined."""
    schedule = (key_words[0], key_words[1], key_words[0] ^ key_words[1] ^ _KEY_PARITY)
    left, right = schedule[0], counters + schedule[1]
    for group in range(1, 6):
        for distance in _ROTATIONS[(group - 1) % 2]:
            left = left + right
            right = (right << distance | right >> 32 - distance) ^ left
        left, right = left + schedule[group % 3], right + (schedule[(group + 1) % 3] + group)
    return left ^ right
