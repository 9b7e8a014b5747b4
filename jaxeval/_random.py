"""Draws that equal those of `jax.random` to the bit, each as one pass over the data.

On a CPU, JAX loops over Threefry's rounds and goes through memory each time, which can be most of a small game's work.
Without the barriers, it would repeat a hash in everything that reads it.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxeval._devices import cpu_barrier

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_KEY_PARITY = np.uint32(0x1BD11BDA)


def is_threefry(key: jax.Array) -> bool:
    return jax.random.key_impl(key) == "threefry2x32"


def has_plain_counters(key: jax.Array) -> bool:
    """Says whether JAX would draw word `i` from `key` as the hash of the counter `i`."""
    return is_threefry(key) and jax.threefry_partitionable.value


def fold_in(key: jax.Array, number: ArrayLike) -> jax.Array:
    """Returns `jax.random.fold_in(key, number)`, as a typed key."""
    if not is_threefry(key):
        return jax.random.fold_in(key, number)
    words = cpu_barrier(threefry(*_words(key), jnp.asarray(number).astype(jnp.uint32)))
    return jax.random.wrap_key_data(jnp.stack(words), impl="threefry2x32")


def uniform(key: jax.Array, dtype: jax.typing.DTypeLike = jnp.float32) -> jax.Array:
    """Returns `jax.random.uniform(key, dtype=dtype)`."""
    if not has_plain_counters(key) or dtype != jnp.float32:
        return jax.random.uniform(key, dtype=dtype)
    mantissa = cpu_barrier(jnp.bitwise_xor(*threefry(*_words(key), jnp.uint32(0)))) >> 9
    return jax.lax.bitcast_convert_type(mantissa | np.uint32(0x3F800000), jnp.float32) - 1


def below(key: jax.Array, count: ArrayLike, size: int | None = None) -> jax.Array:
    """Returns `jax.random.randint(key, shape, 0, count)` as int32, for one number or `[size]`."""
    if not has_plain_counters(key):
        return jax.random.randint(key, () if size is None else (size,), 0, count, jnp.int32)
    counters = jnp.uint32(0) if size is None else jnp.arange(size, dtype=jnp.uint32)
    halves = (cpu_barrier(threefry(*_words(key), jnp.uint32(half))) for half in range(2))
    high, low = (jnp.bitwise_xor(*threefry(*words, counters)) for words in halves)
    span = jnp.maximum(count, 1).astype(jnp.uint32)
    carry = jax.lax.rem(jnp.square(jax.lax.rem(np.uint32(2**16), span)), span)
    return cpu_barrier(jax.lax.rem(jax.lax.rem(high, span) * carry + jax.lax.rem(low, span), span).astype(jnp.int32))


@jax.jit
def threefry(first: jax.Array, second: jax.Array, counters: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Returns both words of Threefry-2x32-20 (Salmon et al., 2011) for each counter, under a key of two words."""
    schedule = (first, second, first ^ second ^ _KEY_PARITY)
    left, right = jnp.broadcast_arrays(first, counters + second)
    for group in range(1, 6):
        for distance in _ROTATIONS[(group - 1) % 2]:
            left = jax.lax.add(left, right)
            high = jax.lax.shift_left(right, np.uint32(distance))
            low = jax.lax.shift_right_logical(right, np.uint32(32 - distance))
            right = jax.lax.bitwise_xor(jax.lax.bitwise_or(high, low), left)
        left, right = left + schedule[group % 3], right + (schedule[(group + 1) % 3] + np.uint32(group))
    return left, right


def _words(key: jax.Array) -> tuple[jax.Array, jax.Array]:
    first, second = jax.random.key_data(key)
    return cpu_barrier((first, second))
